//! Initialisers (C17 6.7.9), flattened into values at offsets.
//!
//! Inside each pair of braces a cursor marks the subobject that is next. The cursor is a path,
//! since inner braces may be left out: a value that does not suit an aggregate goes to its first
//! member, and finishing the last member moves on in the enclosing aggregate. A designator sets
//! the path afresh.

use smallvec::{SmallVec, smallvec};

use super::Checker;
use super::build::Setup;
use super::conversion::Purpose;
use super::pieces::{Progress, Subobject};
use crate::arithmetic::Basic;
use crate::ast::{self, Designator};
use crate::list::List;
use crate::qualifiers::Qualifiers;
use crate::report::Fallible;
use crate::typed::{Definition, ExprId, ExprKind, GlobalScope, Piece};
use crate::types::{Class, FieldId, Length, Type, TypeKind};

/// `[0 ... n] = x` makes a piece for each element.
const MAX_PIECES: u128 = 1 << 25;
/// A local array with more constant pieces than this is copied from a constant.
const MAX_STORED_CONSTANTS: usize = 16;

/// One step of the cursor: an aggregate, and which of its elements or fields is next.
#[derive(Clone, Copy)]
struct Step {
    whole: Subobject,
    index: u64,
}

type Cursor = SmallVec<[Step; 4]>;

impl Checker<'_> {
    /// Checks an initialiser. Also gives the type, whose length the initialiser may decide.
    pub(super) fn initializer(
        &mut self,
        mut ty: Type,
        value: ast::ExprId,
    ) -> Fallible<(Type, List<Piece>)> {
        let data = self.unit.types[ty];
        if !data.is_complete && data.class != Class::Array {
            return Err(self.incomplete("this variable", ty).into());
        }
        let (mut progress, whole) = (
            Progress {
                first: self.pieces.len(),
                ..Progress::default()
            },
            Subobject {
                ty,
                offset: 0,
                bits: None,
            },
        );
        if let ast::ExprKind::Braces(items) = self.ast.exprs[value].kind {
            self.braces(whole, items, &mut progress)?;
        } else {
            let inferred = self
                .inferred
                .take()
                .filter(|&(written, _)| written == value);
            let expr =
                inferred.map_or_else(|| self.expression(value), |(_, checked)| Ok(checked))?;
            if data.class == Class::Array && !self.fills(whole, expr) {
                let help = if self.unit.string_literal(expr).is_some() {
                    "this string's characters have another type than its elements"
                } else {
                    "list its elements in braces"
                };
                return Err(self
                    .error(format!(
                        "this cannot initialise the array `{}`",
                        self.spell(ty)
                    ))
                    .help(help)
                    .into());
            }
            self.fill(whole, expr, &mut progress)?;
        }
        if progress.is_out_of_order {
            self.resolve_overrides(&progress);
        }
        if let TypeKind::Array(element, Length::Unknown) = data.kind {
            let length = self.fixed_length(element, progress.length.into())?;
            ty = self.unit.types.array_of(element, length);
        } else if progress.extent > 0 {
            self.extend_flexible_array(&progress)?;
        }
        let pieces = self.unit.pieces.list(&self.pieces[progress.first..]);
        self.pieces.truncate(progress.first);
        Ok((ty, self.copy_from_constant(ty, pieces)))
    }

    /// GNU C lets a static struct grow to hold its flexible array; the last piece marks its end.
    fn extend_flexible_array(&mut self, progress: &Progress) -> Fallible<()> {
        if !self.in_static_initializer {
            return self.fail("a flexible array member can be initialised only in a static object");
        }
        if progress.reached.div_ceil(8) < progress.extent.into() {
            let value = self.number(0, Type::CHAR);
            self.pieces.push(Piece {
                offset: progress.extent - 1,
                bits: None,
                value,
            });
        }
        Ok(())
    }

    fn copy_from_constant(&mut self, ty: Type, pieces: List<Piece>) -> List<Piece> {
        let listed = &self.unit.pieces[pieces];
        let is_worthwhile = listed.len() > MAX_STORED_CONSTANTS
            && self.unit.types[ty].size <= 64 * listed.len() as u64;
        if self.in_static_initializer
            || !is_worthwhile
            || listed
                .iter()
                .any(|piece| self.unit.number(piece.value).is_none())
        {
            return pieces;
        }
        let constant = self.unit.types.stripped(ty);
        let constant = self.unit.types.qualified(constant, Qualifiers::CONST);
        let global = self.new_global(
            None,
            constant,
            GlobalScope::Private,
            Definition::Data(pieces),
        );
        let global = self.global(global);
        let value = self.load(global);
        self.unit.pieces.list(&[Piece {
            offset: 0,
            bits: None,
            value,
        }])
    }

    /// C17 6.5.2.5.
    pub(super) fn compound_literal(&mut self, ty: Type, value: ast::ExprId) -> Fallible<ExprId> {
        let origin = self.origin;
        if self.unit.types.variable_size(ty).is_some() {
            return self.fail("a compound literal cannot have a variable length");
        }
        if self.function.is_none() || self.in_static_initializer {
            let global = self.new_global(None, ty, GlobalScope::Private, Definition::Tentative);
            return self
                .initialize_global(global, value)
                .map(|()| self.global(global));
        }
        let (ty, pieces) = self.initializer(ty, value)?;
        (self.origin, self.effects) = (origin, self.effects + 1);
        let local = self.temporary(ty);
        Ok(self.node(ExprKind::Literal(local, pieces), ty))
    }

    fn has_subobjects(&self, ty: Type) -> bool {
        matches!(
            self.unit.types.class(ty),
            Class::Array | Class::Vector | Class::Record
        )
    }

    fn braces(
        &mut self,
        whole: Subobject,
        items: List<ast::ExprId>,
        progress: &mut Progress,
    ) -> Fallible<()> {
        let items = &self.ast.expr_lists[items];
        self.reset(whole, progress);
        let is_one_value = match (self.unit.types[whole.ty].kind, items) {
            (TypeKind::Array(element, _), &[only]) => {
                matches!(self.ast.exprs[only].kind, ast::ExprKind::String(_))
                    && self.unit.types.class(element) == Class::Integer
            }
            _ => !self.has_subobjects(whole.ty),
        };
        if is_one_value {
            for &excess in items.iter().skip(1) {
                self.excess(excess);
            }
            return match items.first().map(|&item| (item, self.ast.exprs[item].kind)) {
                Some((_, ast::ExprKind::Braces(items))) => self.braces(whole, items, progress),
                Some((item, _)) => self
                    .expression(item)
                    .and_then(|expr| self.fill(whole, expr, progress)),
                None => Ok(()),
            };
        }
        let mut cursor: Cursor = smallvec![Step { whole, index: 0 }];
        for &item in items {
            let ast::Expr { kind, origin } = self.ast.exprs[item];
            self.origin = origin;
            if let ast::ExprKind::Designated(designators, value) = kind {
                cursor.truncate(1);
                self.designated(
                    &mut cursor,
                    &self.ast.designators[designators],
                    value,
                    progress,
                )?;
            } else {
                self.next_value(&mut cursor, item, progress)?;
            }
        }
        Ok(())
    }

    fn excess(&mut self, item: ast::ExprId) {
        self.origin = self.ast.exprs[item].origin;
        self.warn("there are more initial values than the object has room for");
    }

    fn field_at(&self, step: Step) -> Option<FieldId> {
        self.unit
            .types
            .fields_of(self.unit.types.record(step.whole.ty)?)
            .nth(step.index as usize)
    }

    /// The subobject that `step` points at, unless it is past the end.
    fn enter(&mut self, step: &mut Step, progress: &mut Progress) -> Option<Subobject> {
        let whole = step.whole;
        if let Some((ty, length)) = self.unit.types.elements(whole.ty) {
            let size = self.unit.types[ty].size;
            let offset = whole.offset.saturating_add(step.index.saturating_mul(size));
            match length {
                Length::Fixed(length) if step.index >= length => return None,
                Length::Fixed(_) => {}
                _ => progress.reach_element(step.index + 1, offset.saturating_add(size)),
            }
            return Some(Subobject {
                ty,
                offset,
                bits: None,
            });
        }
        let mut field = self.unit.types.fields[self.field_at(*step)?];
        while field.is_padding() {
            step.index += 1;
            field = self.unit.types.fields[self.field_at(*step)?];
        }
        if field.is_in_union
            && progress
                .active
                .insert((whole.offset, whole.ty.unqualified()), step.index)
                .is_some_and(|old| old != step.index)
        {
            self.reset(whole, progress);
        }
        Some(Subobject {
            ty: field.ty,
            offset: whole.offset + field.offset,
            bits: field.bits,
        })
    }

    /// Moves past the subobject just initialised. A union takes only one.
    fn advance(&self, cursor: &mut Cursor) {
        let step = cursor.last_mut().expect("the cursor is never empty");
        step.index = if self.unit.types.is_union(step.whole.ty) {
            u32::MAX.into()
        } else {
            step.index + 1
        };
    }

    /// The next subobject, leaving finished aggregates on the way.
    fn next_subobject(
        &mut self,
        cursor: &mut Cursor,
        progress: &mut Progress,
    ) -> Option<Subobject> {
        loop {
            let found = self.enter(cursor.last_mut()?, progress);
            if found.is_some() || cursor.len() == 1 {
                return found;
            }
            cursor.pop();
            self.advance(cursor);
        }
    }

    fn next_value(
        &mut self,
        cursor: &mut Cursor,
        item: ast::ExprId,
        progress: &mut Progress,
    ) -> Fallible<()> {
        let Some(mut target) = self.next_subobject(cursor, progress) else {
            self.excess(item);
            return Ok(());
        };
        if let ast::ExprKind::Braces(items) = self.ast.exprs[item].kind {
            self.braces(target, items, progress)?;
        } else {
            let expr = self.expression(item)?;
            while self.has_subobjects(target.ty) && !self.fills(target, expr) {
                let mut step = Step {
                    whole: target,
                    index: 0,
                };
                // As in gcc, an aggregate with no room uses up a value.
                let Some(inner) = self.enter(&mut step, progress) else {
                    self.advance(cursor);
                    self.excess(item);
                    return Ok(());
                };
                cursor.push(step);
                target = inner;
            }
            self.fill(target, expr, progress)?;
        }
        self.advance(cursor);
        Ok(())
    }

    /// Points the cursor's last step where the first designator says, and goes on with the rest.
    fn designated(
        &mut self,
        cursor: &mut Cursor,
        designators: &[Designator],
        value: ast::ExprId,
        progress: &mut Progress,
    ) -> Fallible<()> {
        let (depth, ty) = (cursor.len() - 1, cursor[cursor.len() - 1].whole.ty);
        let (mut rest, mut copies) = (&designators[1..], 0);
        cursor[depth].index = match designators[0] {
            Designator::Member(name, origin) => {
                self.origin = origin;
                let field = self.find_member(ty, name)?;
                if self.unit.types.fields[field].name.is_none() {
                    rest = designators;
                }
                let first = self
                    .field_at(Step {
                        index: 0,
                        ..cursor[depth]
                    })
                    .expect("it has this member, at least");
                (field.as_u32() - first.as_u32()).into()
            }
            Designator::Index(index) => self.designated_index(ty, index)?,
            Designator::Range(first, last) => {
                let (first, last) = (
                    self.designated_index(ty, first)?,
                    self.designated_index(ty, last)?,
                );
                copies = last
                    .checked_sub(first)
                    .ok_or_else(|| self.error("this range of elements is empty"))?;
                first
            }
        };
        let (first_piece, step) = (self.pieces.len(), cursor[depth]);
        let element = self
            .enter(&mut cursor[depth], progress)
            .expect("the designator is in range");
        if rest.is_empty() {
            self.next_value(cursor, value, progress)?;
        } else {
            cursor.push(Step {
                whole: element,
                index: 0,
            });
            self.designated(cursor, rest, value, progress)?;
        }
        if copies > 0 {
            let replaces = rest.is_empty() && cursor.len() == depth + 1;
            self.repeat(first_piece, step, copies, replaces, progress)?;
            cursor[depth].index += copies;
            let shift = copies * self.unit.types[element.ty].size;
            cursor[depth + 1..]
                .iter_mut()
                .for_each(|inner| inner.whole.offset += shift);
        }
        Ok(())
    }

    fn designated_index(&mut self, array: Type, index: ast::ExprId) -> Fallible<u64> {
        let (index, _) = self.integer_constant(index, "the index in a designator")?;
        match self.unit.types[array].kind {
            TypeKind::Array(_, Length::Fixed(length)) if (0..length.into()).contains(&index) => {
                Ok(index as u64)
            }
            TypeKind::Array(element, Length::Unknown) if index >= 0 => self
                .fixed_length(element, index as u128 + 1)
                .map(|_| index as u64),
            TypeKind::Array(..) => self.fail(format!(
                "the index {index} is outside the array `{}`",
                self.spell(array)
            )),
            _ => self.fail(format!(
                "an index can designate only in an array, not in `{}`",
                self.spell(array)
            )),
        }
    }

    /// Gives the `copies` elements after `step` the pieces just made, which are evaluated once.
    fn repeat(
        &mut self,
        first_piece: usize,
        step: Step,
        copies: u64,
        replaces: bool,
        progress: &mut Progress,
    ) -> Fallible<()> {
        let mut model = self.pieces[first_piece..].to_vec();
        if self.pieces.len() as u128 + u128::from(copies) * model.len().max(1) as u128 > MAX_PIECES
        {
            return self.fail(format!(
                "ranges make this initialiser longer than the limit of {MAX_PIECES} values"
            ));
        }
        if !self.in_static_initializer {
            let mut setup = Setup::new();
            for piece in model
                .iter_mut()
                .filter(|piece| self.unit.string_literal(piece.value).is_none())
                .collect::<Vec<_>>()
            {
                piece.value = self.stable(piece.value, &mut setup);
            }
            self.pieces[first_piece..].copy_from_slice(&model);
            self.preparations.extend(setup);
        }
        for copy in 1..=copies {
            let element = self
                .enter(
                    &mut Step {
                        index: step.index + copy,
                        ..step
                    },
                    progress,
                )
                .expect("the range is inside the array");
            if replaces {
                self.reset(element, progress);
            }
            for piece in &model {
                self.add_piece(
                    Piece {
                        offset: piece.offset + copy * self.unit.types[element.ty].size,
                        ..*piece
                    },
                    progress,
                );
            }
        }
        Ok(())
    }

    /// Whether `expr` initialises all of the aggregate `target`, not just its first scalar.
    fn fills(&self, target: Subobject, expr: ExprId) -> bool {
        let types = &self.unit.types;
        match (types[target.ty].kind, types[self.type_of(expr)].kind) {
            (TypeKind::Array(element, _), TypeKind::Array(character, _))
                if self.unit.string_literal(expr).is_some() =>
            {
                let is_narrow = |ty: Type| {
                    types[ty].class == Class::Integer
                        && types[ty].basic.to_unsigned() == Basic::UnsignedChar
                };
                is_narrow(element) && is_narrow(character)
                    || types.are_compatible_unqualified(element, character)
            }
            (TypeKind::Array(..), _) => {
                let is_literal = matches!(self.unit.exprs[expr].kind, ExprKind::Global(id) if self.unit.globals[id].identifier.is_none());
                is_literal && types.are_compatible_unqualified(target.ty, self.type_of(expr))
            }
            (one, other) => one == other,
        }
    }

    /// The contents of a compound literal or a `const` object, which gcc accepts as a constant.
    fn known_pieces(&self, expr: ExprId) -> Option<List<Piece>> {
        match self.unit.exprs[expr].kind {
            ExprKind::Load(object) => self.known_pieces(object),
            ExprKind::Global(id)
                if let global = &self.unit.globals[id]
                    && let Definition::Data(pieces) = global.definition =>
            {
                (global.identifier.is_none() || global.ty.is(Qualifiers::CONST)).then_some(pieces)
            }
            _ => None,
        }
    }

    fn fill(&mut self, target: Subobject, expr: ExprId, progress: &mut Progress) -> Fallible<()> {
        let Subobject { ty, offset, bits } = target;
        let value = match (
            self.unit.types[ty].kind,
            self.unit.types[self.type_of(expr)].kind,
        ) {
            (TypeKind::Array(element, room), TypeKind::Array(_, Length::Fixed(length)))
                if self.fills(target, expr) =>
            {
                self.reset(target, progress);
                let used = match room {
                    Length::Fixed(room) => {
                        if length > room + 1 {
                            self.warn(format!("the string is too long for `{}`", self.spell(ty)));
                        }
                        length.min(room)
                    }
                    _ => {
                        progress
                            .reach_element(length, offset + length * self.unit.types[element].size);
                        length
                    }
                };
                let part = self
                    .unit
                    .types
                    .array_of(element.unqualified(), Length::Fixed(used));
                self.node(ExprKind::Load(expr), part)
            }
            (TypeKind::Array(..), _) => {
                return self.fail(format!(
                    "this string cannot initialise `{}`",
                    self.spell(ty)
                ));
            }
            _ => self
                .value_of(expr)
                .and_then(|value| self.convert_for(Purpose::Initialization, value, ty))?,
        };
        if let ExprKind::Complex(real, imaginary) = self.unit.exprs[value].kind
            && self.in_static_initializer
        {
            let ty = self.type_of(real);
            self.fill(Subobject { ty, ..target }, real, progress)?;
            return self.fill(
                Subobject {
                    ty,
                    offset: offset + self.unit.types[ty].size,
                    bits,
                },
                imaginary,
                progress,
            );
        }
        if !self.in_static_initializer
            || self.class_of(value) == Class::Array && self.unit.string_literal(value).is_some()
        {
            self.add_piece(
                Piece {
                    offset,
                    bits,
                    value,
                },
                progress,
            );
        } else if let Some(pieces) = self.known_pieces(value) {
            self.reset(target, progress);
            for index in 0..self.unit.pieces[pieces].len() {
                let piece = self.unit.pieces[pieces][index];
                self.add_piece(
                    Piece {
                        offset: offset + piece.offset,
                        ..piece
                    },
                    progress,
                );
            }
        } else if self.unit.number(value).is_some()
            || bits.is_none() && self.unit.static_value(value).is_some()
        {
            self.add_piece(
                Piece {
                    offset,
                    bits,
                    value,
                },
                progress,
            );
        } else {
            let error =
                self.error("the initial value of a global or `static` variable must be a constant");
            return Err(error
                .help("it is set before the program starts; assign to it in a function instead")
                .into());
        }
        Ok(())
    }
}
