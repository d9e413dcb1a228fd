//! `__builtin_object_size`, which bounds the bytes from a pointer to the end of its object, and the
//! checked functions that take such a bound.
//!
//! The pointer is followed back through casts, offsets and members, and through the variables that
//! keep their first value, to a declaration or an allocation. Which variables those are is known
//! only at the end of the function, so a question waits until then. "Unknown" is always a right
//! answer: all ones for an upper bound, and zero for a lower one.

use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;

use super::Checker;
use super::build::Setup;
use super::call::Arguments;
use super::wrapper::AskedSize;
use crate::ast;
use crate::operator::BinaryOp;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{ExprId, ExprKind, GlobalId, Intrinsic, LocalId, Piece, StmtId, StmtKind};
use crate::types::{Class, FieldId, Type};

/// How far a pointer, or the expression for a size, is followed.
const MAX_STEPS: usize = 64;

/// Which upper bound is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Measure {
    /// The pointer must stay within the innermost array, not just within the whole object.
    is_subobject: bool,
    /// The answer need not be a constant.
    is_dynamic: bool,
}

pub(super) struct SizeQuestion {
    pointer: ExprId,
    measure: Measure,
    /// The node that is to become the answer.
    answer: ExprId,
}

/// What a function does with its variables.
#[derive(Default)]
struct Variables {
    /// Those that are never changed, with their initial values unless they are parameters.
    settled: FxHashMap<LocalId, Option<ExprId>>,
    /// The sizes that only the caller could tell.
    asked: Vec<AskedSize>,
}

/// Where following a pointer has ended.
enum Source {
    /// At the start of an object with this size.
    Object(ExprId),
    /// At a parameter, which has this many bytes after it and any number before.
    Parameter(ExprId),
}

impl Checker<'_> {
    pub(super) fn object_size(
        &mut self,
        name: Symbol,
        written: &[ast::ExprId],
        is_dynamic: bool,
    ) -> Fallible<ExprId> {
        let [pointer, kind] = self.leading(name, written)?;
        let effects = self.effects;
        let pointer = self.unevaluated(|this| this.value(pointer))?;
        let has_effects = self.effects != effects;
        let (kind, _) = self.integer_constant(kind, "the second argument")?;
        Ok(match kind {
            0 | 1 if has_effects => self.unknown_size(),
            0 | 1 => {
                let is_subobject = kind == 1;
                self.ask_size(
                    pointer,
                    Measure {
                        is_subobject,
                        is_dynamic,
                    },
                )
            }
            2 | 3 => self.size(0),
            _ => return self.fail("the second argument must be from 0 to 3"),
        })
    }

    fn unknown_size(&mut self) -> ExprId {
        self.small(-1, self.unit.types.size_type)
    }

    /// An expression for the bound, which may be settled only at the end of the function.
    pub(super) fn ask_size(&mut self, pointer: ExprId, measure: Measure) -> ExprId {
        if let Some(size) = self.bound(pointer, measure, &mut Variables::default()) {
            return size;
        }
        let unknown = self.unknown_size();
        if self.must_fold() {
            return unknown;
        }
        let answer = self.node(ExprKind::Convert(unknown), self.unit.types.size_type);
        let question = SizeQuestion {
            pointer,
            measure,
            answer,
        };
        self.state().size_questions.push(question);
        answer
    }

    /// Answers the questions of the function whose nodes begin at those given, and tells which
    /// sizes of its parameters' objects it would have liked to know.
    pub(super) fn answer_size_questions(
        &mut self,
        first_expr: ExprId,
        first_stmt: StmtId,
    ) -> Vec<AskedSize> {
        let questions = std::mem::take(&mut self.state().size_questions);
        if questions.is_empty() {
            return Vec::new();
        }
        let mut variables = self.survey_variables(first_expr, first_stmt);
        for question in questions {
            let size = self.bound(question.pointer, question.measure, &mut variables);
            let size = size.unwrap_or_else(|| self.unknown_size());
            self.unit.exprs[question.answer].kind = self.unit.exprs[size].kind;
        }
        variables.asked
    }

    fn survey_variables(&mut self, first_expr: ExprId, first_stmt: StmtId) -> Variables {
        let parameters = self.state().parameters.iter().map(|&local| (local, None));
        let mut settled: FxHashMap<_, _> = parameters.collect();
        for stmt in self.unit.stmts.values().skip(first_stmt.index()) {
            if let StmtKind::Initialize(local, pieces) = stmt.kind
                && let [Piece { value, .. }] = self.unit.pieces[pieces]
            {
                settled.insert(local, Some(value));
            }
        }
        let mut changed = EntitySet::new();
        for expr in self.unit.exprs.values().skip(first_expr.index()) {
            if let ExprKind::Assign(target, _) | ExprKind::Update { target, .. } = expr.kind {
                changed.extend(self.enclosing_local(target));
            }
        }
        settled.retain(|&id, _| {
            let local = &self.frame.locals[id];
            !changed.contains(id) && !local.is_address_taken && !local.ty.is_observable()
        });
        Variables {
            settled,
            asked: Vec::new(),
        }
    }

    /// The most bytes that can follow `pointer` in its object.
    fn bound(
        &mut self,
        pointer: ExprId,
        measure: Measure,
        variables: &mut Variables,
    ) -> Option<ExprId> {
        let size = match self.follow(pointer, measure, variables)? {
            (Source::Object(size), None)
            | (Source::Object(size) | Source::Parameter(size), Some(0)) => size,
            (Source::Object(size), Some(offset @ 1..)) => match self.unit.number(size) {
                Some(size) => self.size((size - offset).max(0) as u64),
                None => size,
            },
            // Less is left than at the start, so this is still a bound.
            (Source::Parameter(size), Some(1..)) => size,
            _ => return None,
        };
        Some(size)
    }

    /// Where `pointer` comes from, and how far it has moved since, if that is a constant.
    fn follow(
        &mut self,
        pointer: ExprId,
        measure: Measure,
        variables: &mut Variables,
    ) -> Option<(Source, Option<i128>)> {
        // `id` is a pointer or, after an `Address`, the object that one points to.
        let (mut id, mut offset) = (pointer, Some(0));
        for _ in 0..MAX_STEPS {
            let ty = self.type_of(id);
            let size = match self.unit.exprs[id].kind {
                ExprKind::Convert(inner) if self.class_of(inner) == Class::Pointer => {
                    id = inner;
                    continue;
                }
                ExprKind::Dereference(_) if measure.is_dynamic && self.is_allocated_array(id) => {
                    self.size_of(ty).ok()?
                }
                ExprKind::Address(inner) | ExprKind::Dereference(inner) => {
                    id = inner;
                    continue;
                }
                ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract), base, bytes)
                    if self.class_of(base) == Class::Pointer =>
                {
                    let step = self
                        .unit
                        .number(bytes)
                        .map(|bytes| i128::from(bytes as i64));
                    offset = offset
                        .zip(step)
                        .and_then(|(offset, step)| op.apply(offset, step, 128, true));
                    id = base;
                    continue;
                }
                ExprKind::Member(record, field) => {
                    if !(measure.is_subobject && self.is_bounded_array(record, field)) {
                        let start = i128::from(self.unit.types.fields[field].offset);
                        (id, offset) = (record, offset.map(|offset| offset + start));
                        continue;
                    }
                    self.size(self.unit.types[ty].size)
                }
                ExprKind::Load(object) if self.unit.types.class(ty) == Class::Pointer => {
                    let ExprKind::Local(local) = self.unit.exprs[object].kind else {
                        return None;
                    };
                    let Some(value) = *variables.settled.get(&local)? else {
                        let size = self.passed_size(local, measure, variables)?;
                        return Some((Source::Parameter(size), offset));
                    };
                    id = value;
                    continue;
                }
                ExprKind::Local(_) | ExprKind::Literal(..) => self.size(self.unit.types[ty].size),
                ExprKind::Global(_) if self.has_whole_size(ty) => {
                    self.size(self.unit.types[ty].size)
                }
                ExprKind::Intrinsic(Intrinsic::Alloca, arguments) => {
                    self.repeatable(self.unit.expr_lists[arguments][0], measure, variables)?
                }
                ExprKind::Call(callee, arguments)
                    if self.unit.types.class(ty) == Class::Pointer =>
                {
                    let arguments = Arguments::from_slice(&self.unit.expr_lists[arguments]);
                    self.allocated_size(
                        self.unit.direct_callee(callee)?,
                        &arguments,
                        measure,
                        variables,
                    )?
                }
                _ => return None,
            };
            return Some((Source::Object(size), offset));
        }
        None
    }

    /// Whether `object` names a variable-length array, rather than what some pointer leads to.
    fn is_allocated_array(&self, object: ExprId) -> bool {
        let ExprKind::Dereference(pointer) = self.unit.exprs[object].kind else {
            return false;
        };
        self.type_of(pointer) == self.void_pointer
            && self
                .unit
                .types
                .variable_size(self.type_of(object))
                .is_some()
    }

    /// Whether a member is an array that programs keep within. One at the end of its struct, or in
    /// a union, often stands for whatever room there is.
    fn is_bounded_array(&self, record: ExprId, field: FieldId) -> bool {
        let (types, member) = (&self.unit.types, &self.unit.types.fields[field]);
        let last = types
            .record(self.type_of(record))
            .and_then(|tag| types.fields_of(tag).last());
        types.class(member.ty) == Class::Array
            && types[member.ty].size > 0
            && !member.is_in_union
            && last != Some(field)
    }

    /// Whether a static object of the type ends where the type does. An initialiser can lengthen a
    /// flexible array, and an array of no length stands for what follows it.
    fn has_whole_size(&self, mut ty: Type) -> bool {
        let types = &self.unit.types;
        while let Some(last) = types.record(ty).and_then(|tag| types.fields_of(tag).last()) {
            ty = types.fields[last].ty;
        }
        types[ty].is_complete && types[ty].size > 0 && types.class(ty) != Class::Function
    }

    /// The size that the call of a wrapper has passed for one of its parameters.
    fn passed_size(
        &mut self,
        parameter: LocalId,
        measure: Measure,
        variables: &mut Variables,
    ) -> Option<ExprId> {
        let function = self.function.as_ref()?;
        let index = function.parameters.iter().position(|&it| it == parameter)?;
        if !variables.asked.contains(&(index, measure)) {
            variables.asked.push((index, measure));
        }
        let sizes = &function.passed.as_ref()?.sizes;
        let &(_, size) = sizes.iter().find(|(asked, _)| *asked == (index, measure))?;
        Some(self.read(size))
    }

    fn allocated_size(
        &mut self,
        function: GlobalId,
        arguments: &[ExprId],
        measure: Measure,
        variables: &Variables,
    ) -> Option<ExprId> {
        let (first, second) = self.unit.globals[function].properties.size_arguments?;
        let size = self.repeatable(*arguments.get(usize::from(first))?, measure, variables)?;
        let Some(second) = second else {
            return Some(size);
        };
        let count = self.repeatable(*arguments.get(usize::from(second))?, measure, variables)?;
        Some(self.operate(BinaryOp::Multiply, size, count))
    }

    /// `size` as a `size_t`, if evaluating it again is allowed and gives the same number.
    fn repeatable(
        &mut self,
        size: ExprId,
        measure: Measure,
        variables: &Variables,
    ) -> Option<ExprId> {
        let mut parts = vec![size];
        for _ in 0..MAX_STEPS {
            let Some(part) = parts.pop() else {
                return Some(self.convert(size, self.unit.types.size_type));
            };
            match self.unit.exprs[part].kind {
                _ if self.class_of(part) != Class::Integer => return None,
                ExprKind::Small(_) | ExprKind::Large(_) => {}
                _ if !measure.is_dynamic => return None,
                ExprKind::Local(local) if variables.settled.contains_key(&local) => {}
                ExprKind::Load(inner) | ExprKind::Convert(inner) => parts.push(inner),
                ExprKind::Binary(BinaryOp::Add | BinaryOp::Multiply, left, right) => {
                    parts.extend([left, right])
                }
                _ => return None,
            }
        }
        None
    }

    /// `__builtin___strcpy_chk` and its kin, whose last argument is the size of the destination. The
    /// `plain` function serves if that is unknown, or no less than the number of bytes to write.
    pub(super) fn checked_call(
        &mut self,
        checked: GlobalId,
        plain: &str,
        arguments: &[ExprId],
    ) -> Fallible<ExprId> {
        let (size_type, mut setup) = (self.unit.types.size_type, Setup::new());
        let mut arguments = Arguments::from_slice(arguments);
        for argument in &mut arguments {
            *argument = self.stable(*argument, &mut setup);
        }
        let (&size, rest) = arguments.split_last().expect("the caller has counted them");
        let needed = match rest {
            // `strncat` writes after what is there already.
            &[_, _, length] if plain != "strncat" => self.cast(length, size_type)?,
            _ => self.unknown_size(),
        };
        let size = self.cast(size, size_type)?;
        let fits = self.operate(BinaryOp::LessEqual, needed, size);
        let plain = self
            .library_function(plain)
            .expect("the library has the plain function too");
        let call = match self.truth(fits) {
            Some(true) => self.call_global(plain, rest)?,
            Some(false) => self.call_global(checked, &arguments)?,
            None => {
                let plain = self.call_global(plain, rest)?;
                let checked = self.call_global(checked, &arguments)?;
                self.choose(fits, plain, checked)
            }
        };
        Ok(self.after(&setup, call))
    }
}
