//! Reduces a value as far as the assembler can.

use super::{Part, SymbolTable};
use crate::object::Definition;
use crate::{BinaryOperator, Binding, Symbol, Value};

/// `plus - minus + addend`: the most that relocations can express. The symbols are indices into
/// the symbol table, with zero for none.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
pub(crate) struct Term {
    pub plus: u32,
    pub minus: u32,
    pub addend: i64,
}

impl Term {
    /// The address of a symbol.
    pub fn of(symbol: u32) -> Term {
        Term {
            plus: symbol,
            ..Term::default()
        }
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.plus == 0 && self.minus == 0).then_some(self.addend)
    }
}

/// When the difference of two labels of one section counts as a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Folding {
    /// Always, as if the linker changed nothing.
    Everywhere,
    /// Only if the linker cannot delete anything between them.
    Safe,
}

impl SymbolTable {
    #[inline]
    pub(crate) fn evaluate(
        &self,
        value: Value,
        part: &Part,
        folding: Folding,
    ) -> Result<Term, &'static str> {
        let term = match value.symbol {
            None => Term::default(),
            Some(Symbol::Named(name)) => self.term_of(self.by_name[&name]),
            Some(Symbol::Local(label)) => self.term_of(part.first_label + label.0),
            Some(Symbol::Expression(index)) => self.evaluate_expression(index, part, folding)?,
        };
        Ok(Term {
            addend: term.addend.wrapping_add(value.addend),
            ..term
        })
    }

    #[inline]
    fn term_of(&self, index: u32) -> Term {
        let symbol = &self.entries[index as usize];
        let itself = Term::of(index);
        match symbol.definition {
            Definition::Absolute if symbol.binding != Binding::Weak => Term {
                addend: symbol.value as i64,
                ..Term::default()
            },
            Definition::Undefined => self
                .unresolved_equates
                .get(&index)
                .copied()
                .unwrap_or(itself),
            _ => itself,
        }
    }

    fn evaluate_expression(
        &self,
        index: u32,
        part: &Part,
        folding: Folding,
    ) -> Result<Term, &'static str> {
        let expression = part.expressions[index as usize];
        let left = self.evaluate(expression.left, part, folding)?;
        let right = self.evaluate(expression.right, part, folding)?;
        match (
            expression.operator.ok_or("expected one value")?,
            left.as_constant().zip(right.as_constant()),
        ) {
            (operator, Some((left, right))) => Ok(Term {
                addend: operator.apply(left, right)?,
                ..Term::default()
            }),
            (BinaryOperator::Add, _) => self.add(left, right, folding),
            (BinaryOperator::Subtract, _) => self.add(
                left,
                Term {
                    plus: right.minus,
                    minus: right.plus,
                    addend: right.addend.wrapping_neg(),
                },
                folding,
            ),
            _ => Err("only `+` and `-` work on addresses and distances that the linker decides"),
        }
    }

    fn add(&self, left: Term, right: Term, folding: Folding) -> Result<Term, &'static str> {
        let mut addend = left.addend.wrapping_add(right.addend);
        let (mut added, mut subtracted) = ([left.plus, right.plus], [left.minus, right.minus]);
        for plus in &mut added {
            for minus in &mut subtracted {
                if let Some(distance) = self.distance(*minus, *plus, folding) {
                    (addend, *plus, *minus) = (addend.wrapping_add(distance), 0, 0);
                }
            }
        }
        match (added, subtracted) {
            ([plus, 0] | [0, plus], [minus, 0] | [0, minus]) => Ok(Term {
                plus,
                minus,
                addend,
            }),
            _ => Err("the linker can add only one address to a value, and subtract only one"),
        }
    }

    pub(super) fn distance(&self, from: u32, to: u32, folding: Folding) -> Option<i64> {
        let (start, end) = (&self.entries[from as usize], &self.entries[to as usize]);
        if from == to {
            return Some(0);
        }
        let section = start
            .section()
            .filter(|&section| end.section() == Some(section))?;
        let points_before = |offset| {
            self.shrink_points[section].partition_point(|&point| u64::from(point) < offset)
        };
        let is_final = folding == Folding::Everywhere
            || points_before(start.value) == points_before(end.value);
        is_final.then_some(end.value.wrapping_sub(start.value) as i64)
    }
}
