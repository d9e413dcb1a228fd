//! What is left once an instruction has the shape of a rule: its types, its conditions, and the
//! rewrite itself.

use std::cell::Cell;

use callpipe_analysis::{Costs, User};
use callpipe_ir::{Builder, Function, Inst, Instruction, MemoryType, Value};
use smallvec::SmallVec;

use crate::form::{Condition, Expression, Form, Kind, MOST_POSITIONS, Test};
use crate::predicate::Predicate;
use crate::types::Assignment;

/// The function in which rules are being tried on one instruction.
pub(crate) struct Subject<'a> {
    pub function: &'a Function,
    costs: &'a Costs,
    /// Several rules in a row tend to ask for the known bits of the same value.
    last_known: Cell<Option<(Value, u128)>>,
}

/// A rule with a value for each position of its pattern.
pub(crate) struct Match<'a> {
    form: &'a Form,
    values: [Value; MOST_POSITIONS],
    types: Assignment,
}

impl<'a> Subject<'a> {
    pub fn new(function: &'a Function, costs: &'a Costs) -> Self {
        Self {
            function,
            costs,
            last_known: Cell::new(None),
        }
    }

    /// The match, if a rule whose tests these values have passed applies to them.
    pub fn try_form<'r>(
        &self,
        form: &'r Form,
        values: &[Value; MOST_POSITIONS],
    ) -> Option<Match<'r>> {
        let function = self.function;
        let mut types = form.typing.first();
        let typed = || form.pattern.iter().zip(values);
        for (&(_, class), &value) in typed() {
            types[class] = function.type_of(value);
        }
        // `to` may have unified types that the instructions need not have alike.
        if typed().any(|(&(_, class), &value)| types[class] != function.type_of(value))
            || !form.typing.allows(&types, function.pointer_type())
        {
            return None;
        }
        let found = Match {
            form,
            values: *values,
            types,
        };
        for (position, expression) in &form.computed {
            if function.as_number(values[*position]) != Some(found.fold(function, expression)?) {
                return None;
            }
        }
        for condition in &form.conditions {
            if !self.holds(&found, condition)? {
                return None;
            }
        }
        let applies = found.is_defined(function, &form.to)
            && !found.is_already(function, &form.to, values[0]);
        applies.then_some(found)
    }

    /// Gives `None` if a constant expression is undefined, wherever it is in the condition.
    fn holds(&self, found: &Match, condition: &Condition) -> Option<bool> {
        Some(match condition {
            Condition::All(parts) => parts
                .iter()
                .try_fold(true, |all, part| Some(all & self.holds(found, part)?))?,
            Condition::Any(parts) => parts
                .iter()
                .try_fold(false, |any, part| Some(any | self.holds(found, part)?))?,
            Condition::Not(opposite) => !self.holds(found, opposite)?,
            Condition::Compare(comparison) => found.fold(self.function, comparison)? != 0,
            Condition::Ask(predicate, operands) => self.answer(found, *predicate, operands)?,
        })
    }

    fn answer(&self, found: &Match, predicate: Predicate, operands: &[Expression]) -> Option<bool> {
        let function = self.function;
        let ty = found.types[operands[0].ty];
        let value = found.values[operands[0].position.unwrap_or_default()];
        let number = || found.fold(function, operands.last()?);
        Some(match predicate {
            Predicate::NonNegative => self.possible_bits(value) >> (ty.bits() - 1) == 0,
            Predicate::KnownZero => ty.unsigned(number()?) & self.possible_bits(value) == 0,
            Predicate::AtMost => ty.unsigned(number()?) >= self.possible_bits(value),
            Predicate::Differs => ty.unsigned(number()?) & !self.possible_bits(value) != 0,
            Predicate::FitsS8 => function.fits(value, MemoryType::S8),
            Predicate::FitsS16 => function.fits(value, MemoryType::S16),
            Predicate::SingleUse => is_used_once(function, value),
            Predicate::HasNsw => has_nsw(function, value),
            Predicate::Immediate => self.costs.is_immediate(number()?),
        })
    }

    fn possible_bits(&self, value: Value) -> u128 {
        if let Some((known, bits)) = self.last_known.get()
            && known == value
        {
            return bits;
        }
        let bits = self.function.known_bits(value).max();
        self.last_known.set(Some((value, bits)));
        bits
    }
}

fn is_used_once(function: &Function, value: Value) -> bool {
    // A constant has no list of users, so counting them would search the function.
    if function.is_constant(value) {
        return false;
    }
    let uses = match function.users(value)[..] {
        [User::Inst(user)] => function[user]
            .args
            .iter()
            .filter(|&&it| it == value)
            .count(),
        [User::Terminator(block)] => function
            .terminator(block)
            .uses()
            .filter(|&it| it == value)
            .count(),
        _ => 0,
    };
    uses == 1
}

fn has_nsw(function: &Function, value: Value) -> bool {
    let inst = function.defining_inst(value);
    inst.is_some_and(|inst| function[inst].no_signed_wrap)
}

impl Match<'_> {
    fn fold(&self, function: &Function, constant: &Expression) -> Option<i128> {
        let capital = |position: usize| {
            function
                .as_number(self.values[position])
                .expect("the tree has tested it")
        };
        constant.fold(&self.types, &capital)
    }

    /// Whether all the constants in `expression` have a value.
    fn is_defined(&self, function: &Function, expression: &Expression) -> bool {
        if expression.is_constant {
            return self.fold(function, expression).is_some();
        }
        let mut operands = expression.operands.iter();
        operands.all(|operand| self.is_defined(function, operand))
    }

    /// Whether `value` is computed just as `expression` says. Operands match both ways, so a rule
    /// that only puts them in order matches its own result.
    fn is_already(&self, function: &Function, expression: &Expression, value: Value) -> bool {
        match expression.kind {
            _ if function.type_of(value) != self.types[expression.ty] => false,
            _ if expression.is_constant => {
                function.as_number(value) == self.fold(function, expression)
            }
            Kind::Operation { op, nsw } => function.operation(value).is_some_and(|(own, args)| {
                let mut pairs = expression.operands.iter().zip(args);
                (own, has_nsw(function, value)) == (op, nsw)
                    && pairs.all(|(operand, &arg)| self.is_already(function, operand, arg))
            }),
            _ => self.existing(function, expression) == Some(value),
        }
    }

    /// The matched value that `expression` repeats. One with an `nsw` that the rule does not mention
    /// will not do, since it may be poison where the rule's is not.
    fn existing(&self, function: &Function, expression: &Expression) -> Option<Value> {
        let value = self.values[expression.position?];
        let Kind::Operation { .. } = expression.kind else {
            return Some(value);
        };
        let mut is_exact = value != self.values[0];
        expression.walk(&mut |part| {
            if let Some(position) = part.position {
                is_exact &= function.type_of(self.values[position]) == self.types[part.ty];
            }
            if let Kind::Operation { op, nsw: false } = part.kind {
                let plain = Test::Operation {
                    op,
                    needs_nsw: false,
                };
                let mut inner = self.form.pattern.iter().zip(self.values).skip(1);
                is_exact &=
                    !inner.any(|(&(test, _), value)| test == plain && has_nsw(function, value));
            }
        });
        is_exact.then_some(value)
    }

    /// Makes `inst` compute `to`.
    pub fn apply(&self, function: &mut Function, inst: Inst) {
        let to = &self.form.to;
        let builder = &mut function.before(inst);
        match to.kind {
            Kind::Operation { op, nsw }
                if !to.is_constant && self.existing(builder, to).is_none() =>
            {
                let args = self.build_operands(builder, to);
                function.rewrite(inst, op, &args);
                function.instruction_mut(inst).no_signed_wrap = nsw;
            }
            _ => {
                let value = self.build(builder, to);
                function.replace(inst, value);
            }
        }
    }

    /// Adds what computes `to`.
    pub fn result(&self, builder: &mut Builder) -> Value {
        self.build(builder, &self.form.to)
    }

    fn build_operands(
        &self,
        builder: &mut Builder,
        expression: &Expression,
    ) -> SmallVec<[Value; 3]> {
        let operands = expression.operands.iter();
        operands
            .map(|operand| self.build(builder, operand))
            .collect()
    }

    fn build(&self, builder: &mut Builder, expression: &Expression) -> Value {
        let ty = self.types[expression.ty];
        match expression.kind {
            _ if let Some(value) = self.existing(builder, expression) => value,
            Kind::Operation { op, nsw } if !expression.is_constant => {
                let args = self.build_operands(builder, expression);
                builder.define(
                    ty,
                    Instruction {
                        no_signed_wrap: nsw,
                        ..Instruction::new(op, &args)
                    },
                )
            }
            _ => {
                let number = self.fold(builder, expression);
                builder.number(ty, number.expect("a match has checked its constants"))
            }
        }
    }
}
