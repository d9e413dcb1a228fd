//! What the expression of an instruction has beyond a rule's `from`: `imm`, and an access to memory.

use callpipe_core::Result;
use callpipe_ir::{MemoryType, Op, Shape};

use super::{Checker, check_count};
use crate::form::{Expression, Form, Kind};
use crate::syntax::Term;
use crate::types::TypeSet;

/// The name of an instruction's constant.
pub const IMMEDIATE: &str = "imm";

/// What the checker knows of the instruction in hand.
pub(super) struct Operands<'a> {
    names: &'a [&'a str],
    has_access: bool,
}

/// Checks an expression whose names are among `names`.
pub(crate) fn form<'a>(term: &'a Term<'a>, names: &'a [&'a str]) -> Result<Form> {
    let mut choices = Vec::new();
    term.collect_choices(&mut choices);
    if let Some(choice) = choices.first() {
        let message = "an instruction does one thing, so it cannot have `|`";
        return Err(choice.error(message).into());
    }
    check_words(term, true)?;
    let mut checker = Checker::new(0);
    checker.instruction = Some(Operands {
        names,
        has_access: false,
    });
    let mut from = checker.expression(term)?;
    if checker.names.is_empty() || from.operands.is_empty() {
        let message = "expected an operation on at least one register";
        return Err(term.error(message).into());
    }
    from.walk_mut(&mut shift_for_product);
    checker.lay_out(term, &mut from)?;
    checker.settle_open_types()?;
    checker.finish(from.clone(), from, Vec::new(), term)
}

/// Selection sees a product by a power of two as a shift.
fn shift_for_product(expression: &mut Expression) {
    if let Kind::Operation {
        op: op @ Op::Mul, ..
    } = &mut expression.kind
        && !expression.is_constant
        && let Kind::Integer(factor @ 2..) = &mut expression.operands[1].kind
        && factor.count_ones() == 1
    {
        (*op, *factor) = (Op::Shl, factor.ilog2().into());
    }
}

/// Refuses what rules may have, and instructions may not.
fn check_words(term: &Term, is_outermost: bool) -> Result<()> {
    let word = term.word.split(':').next().unwrap_or_default();
    let is_float = |op: Op| {
        matches!(op.shape(), Shape::Float(_) | Shape::FloatCompare)
            || op.shape() == Shape::Convert && !matches!(op, Op::SExt | Op::ZExt | Op::Trunc)
    };
    let problem = match Op::from_name(word) {
        _ if word == "nsw" => "`nsw` gives poison, and an instruction always has a result".into(),
        Some(op) if is_float(op) => format!("an instruction has only integers, so no `{op}`"),
        Some(Op::Freeze) => "an instruction has no poison to `freeze`".into(),
        Some(Op::Store) if !is_outermost => "`store` has no result, so it must be outermost".into(),
        _ => {
            let mut operands = term.operands.iter().flatten();
            return operands.try_for_each(|operand| check_words(operand, false));
        }
    };
    Err(term.error(problem).into())
}

impl<'a> Checker<'a> {
    pub(super) fn operand(&mut self, term: &Term, name: &str) -> Result<Expression> {
        let names = self.instruction.as_ref().map_or(&[][..], |it| it.names);
        if !names.contains(&name) {
            let error = term.error(format!("this format has no operand `{name}`"));
            return Err(error.help(format!("it has {}", names.join(", "))).into());
        }
        match name {
            IMMEDIATE => Ok(self.leaf(Kind::Immediate, TypeSet::WORDS)),
            _ => self.name(term, name),
        }
    }

    /// `(load:TYPE address)` or `(store:TYPE address value)`
    pub(super) fn access(
        &mut self,
        term: &'a Term<'a>,
        op: Op,
        annotation: Option<&str>,
        terms: &'a [Term<'a>],
    ) -> Result<Expression> {
        if let Some(instruction) = &mut self.instruction
            && std::mem::replace(&mut instruction.has_access, true)
        {
            let message = "an instruction has at most one `load` or `store`";
            return Err(term.error(message).into());
        }
        let ty = self.inference.fresh(TypeSet::WORDS);
        let stated = annotation.and_then(MemoryType::from_name);
        match stated.map(MemoryType::value_type) {
            Some(value) if TypeSet::WORDS.contains(value) => {
                self.restrict(term, ty, TypeSet::of(value))?
            }
            _ if annotation == Some("ptr") => self.make_pointer(term, ty)?,
            _ => {
                let error = term.error(format!("`{op}` needs an integer type, as in `{op}:i32`"));
                let help = "the types are s8, u8, s16, u16, i32, i64 and ptr";
                return Err(error.help(help).into());
            }
        }
        self.stated_access = stated;
        check_count(term, op.name(), terms, 1 + usize::from(op == Op::Store))?;
        let mut operands = vec![self.expression(&terms[0])?];
        self.make_pointer(&terms[0], operands[0].ty)?;
        if let Some(term) = terms.get(1) {
            operands.push(self.expression(term)?);
            self.unify(term, operands[1].ty, ty)?;
        }
        Ok(Expression {
            kind: Kind::Operation { op, nsw: false },
            operands,
            ty,
            is_constant: false,
            position: None,
        })
    }
}
