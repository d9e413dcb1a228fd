//! What a machine instruction computes, written as the `from` of a rule.
//!
//! ```text
//! (load:i32 (add rs1 (shl rs2 2)))
//! ```
//!
//! A [`Computation`] is that text, checked. On a machine with registers of some width it has a
//! [`Meaning`], which a simulator executes. A [`Matcher`] finds the IR that it can stand for.

mod formula;
mod matcher;
mod obligations;

use callpipe_core::pipeline::Node;
use callpipe_core::{Diagnostic, Error, Origin, Result};
use callpipe_ir::{MemoryType, Op, Type};

use crate::check::computation;
use crate::form::{Expression, Form, Kind};
use crate::syntax::Term;
use crate::types::Assignment;
pub use computation::IMMEDIATE;
pub use formula::{Formula, Inputs, Source};
pub use matcher::{Found, Matcher};

/// The values of `imm`: twelve bits, signed.
const IMMEDIATES: std::ops::Range<i32> = -2048..2048;

/// An expression of up to three registers and a constant, with at most one access to memory.
#[derive(Clone, Debug)]
pub struct Computation {
    label: String,
    origin: Origin,
    form: Form,
    /// For each of the form's names, which of the registers it is.
    registers: Vec<usize>,
}

/// A [`Computation`] with every type settled. It has a result for all inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meaning {
    /// The result, or what is stored.
    pub value: Formula,
    /// The load or store.
    pub access: Option<MemoryAccess>,
}

/// The load or store of a [`Meaning`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    /// Whether it stores, and so has no result.
    pub is_store: bool,
    /// What it moves.
    pub ty: MemoryType,
    /// Where.
    pub address: Formula,
}

impl Computation {
    /// Reads a string. `names` are the registers in order, and perhaps [`IMMEDIATE`] after them.
    pub fn read(label: &str, string: Node, names: &[&str]) -> Result<Self> {
        let term = Term::parse(string)?;
        let form = computation::form(&term, names)?;
        let number = |name: &str| names.iter().position(|&known| known == name);
        Ok(Self {
            label: label.into(),
            origin: term.origin(),
            registers: Vec::from_iter(form.names.iter().filter_map(|it| number(&it.name))),
            form,
        })
    }

    /// Whether it reads the register with this index.
    pub fn reads(&self, register: usize) -> bool {
        self.registers.contains(&register)
    }

    /// Whether it has `imm`.
    pub fn has_immediate(&self) -> bool {
        has_immediate(&self.form.from)
    }

    /// `load` or `store`, if it has one.
    pub fn access(&self) -> Option<Op> {
        self.find_access().map(|(op, _)| op)
    }

    fn find_access(&self) -> Option<(Op, &Expression)> {
        let mut found = None;
        self.form.from.walk(&mut |part| {
            if let Kind::Operation { op, .. } = part.kind
                && matches!(op, Op::Load | Op::Store)
            {
                found = Some((op, part));
            }
        });
        found
    }

    /// What it does where registers and addresses have the type `word`.
    pub fn meaning(&self, word: Type) -> Result<Meaning> {
        let Some(types) = self.assignments(word).pop() else {
            let message = format!(
                "this needs more than the integers of up to {} bits that the registers hold",
                word.bits()
            );
            return Err(Error::at(self.origin, message));
        };
        let meaning = self.meaning_at(&types)?;
        let address = meaning.access.as_ref().map(|access| &access.address);
        for formula in address.into_iter().chain([&meaning.value]) {
            if let Err((op, help)) = formula.check_defined(None) {
                let message = format!("this `{op}` has no result for some operands");
                return Err(Diagnostic::error(self.origin, message).help(help).into());
            }
        }
        Ok(meaning)
    }

    /// The choices of types that fit the registers. The last is the widest, and so the machine's.
    fn assignments(&self, word: Type) -> Vec<Assignment> {
        let mut all = self.form.typing.assignments(word);
        all.retain(|types| types.iter().all(|&ty| ty == Type::I32 || ty == word));
        all.sort_by_key(|types| types.iter().filter(|&&ty| ty == word).count());
        all
    }

    fn meaning_at(&self, types: &Assignment) -> Result<Meaning> {
        let (mut value, mut access) = (&self.form.from, None);
        if let Some((op, part)) = self.find_access() {
            value = part.operands.get(1).unwrap_or(value);
            access = Some(MemoryAccess {
                is_store: op == Op::Store,
                ty: self.form.access.unwrap_or(types[part.ty].into()),
                address: self.formula(&part.operands[0], types)?,
            });
        }
        let value = self.formula(value, types)?;
        Ok(Meaning { value, access })
    }

    fn formula(&self, expression: &Expression, types: &Assignment) -> Result<Formula> {
        let mut operands = Vec::new();
        let source = match expression.kind {
            Kind::Name(index) => Source::Register(self.registers[index]),
            Kind::Immediate => Source::Immediate,
            Kind::Operation { op: Op::Load, .. } => Source::Loaded,
            Kind::Operation { op, .. } if !expression.is_constant || has_immediate(expression) => {
                for operand in &expression.operands {
                    operands.push(self.formula(operand, types)?);
                }
                Source::Operation(op)
            }
            _ => Source::Number((expression.fold(types, &|_| 0)).ok_or_else(|| {
                Error::at(
                    self.origin,
                    "a constant in this expression may have no value",
                )
            })?),
        };
        Ok(Formula {
            source,
            ty: types[expression.ty],
            operands,
        })
    }
}

fn has_immediate(expression: &Expression) -> bool {
    expression.kind == Kind::Immediate || expression.operands.iter().any(has_immediate)
}
