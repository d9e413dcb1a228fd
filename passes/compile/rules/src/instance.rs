//! A rule as two functions of the IR, so that whatever compares functions can judge it.
//!
//! An analysis speaks of a value only where that is not poison, and no instruction can tell poison
//! from a number. Testing the promise would so leave out the case in which the value is poison and
//! the rule fires all the same. That case gets an instance of its own.

use callpipe_core::Origin;
use callpipe_ir::{Builder, Effect, Function, Instruction, Op, Signature, Terminator, Type, Value};

use crate::Rule;
use crate::form::{Condition, Expression, Form, Kind};
use crate::types::Assignment;

/// Something that is right if all its instances are.
pub trait Claim: Sync {
    /// What reports call it.
    fn label(&self) -> &str;

    /// Where it is written.
    fn origin(&self) -> Origin;

    /// What must be proved, on a target whose addresses have the type `pointer`.
    fn instances(&self, pointer: Type) -> Vec<Instance>;
}

impl Claim for Rule {
    fn label(&self) -> &str {
        self.label()
    }

    fn origin(&self) -> Origin {
        self.origin()
    }

    fn instances(&self, pointer: Type) -> Vec<Instance> {
        self.instances(pointer)
    }
}

/// A rule at one choice of types. It is right if `after` refines `before`.
#[derive(Clone)]
pub struct Instance {
    /// Which case this is, such as `i32`, `i32 to i64` or `i64, slt, x is poison`.
    pub types: String,
    /// Takes the rule's names, and returns `from`. Its behaviour is undefined unless all that the
    /// rule assumes is true.
    pub before: Function,
    /// Takes the same, and returns `to`.
    pub after: Function,
    /// The positions of the parameters that stand for capitals, which are never poison.
    pub constants: Vec<usize>,
}

/// One instance for each subset of the names that analyses are asked about, in which those are poison.
pub(crate) fn all_of(
    form: &Form,
    types: &Assignment,
    pointer: Type,
    origin: Origin,
) -> Vec<Instance> {
    let mut subsets = vec![Vec::new()];
    for condition in &form.conditions {
        condition.walk(&mut |test| {
            if let Condition::Ask(predicate, operands) = test
                && let (true, Kind::Name(index)) = (predicate.is_fact(), operands[0].kind)
                && !subsets.contains(&vec![index])
            {
                let with_it: Vec<_> = subsets
                    .iter()
                    .map(|old| [old, &[index][..]].concat())
                    .collect();
                subsets.extend(with_it);
            }
        });
    }
    let instance = |poisoned: &Vec<usize>| {
        let case = Case {
            form,
            types,
            poisoned,
            pointer,
            origin,
        };
        let capitals = form
            .names
            .iter()
            .enumerate()
            .filter(|(_, name)| name.is_capital);
        Instance {
            types: case.describe(),
            before: case.function("before", |writer| {
                writer.assume_conditions();
                writer.expression(&form.from)
            }),
            after: case.function("after", |writer| writer.expression(&form.to)),
            constants: capitals.map(|(index, _)| index).collect(),
        }
    };
    subsets.iter().map(instance).collect()
}

struct Case<'a> {
    form: &'a Form,
    types: &'a Assignment,
    /// The indices of the names that are poison.
    poisoned: &'a [usize],
    pointer: Type,
    origin: Origin,
}

impl Case<'_> {
    fn describe(&self) -> String {
        let form = self.form;
        // From the innermost value outwards, as values flow. A comparison's `i32` tells nothing.
        let mut classes = Vec::new();
        form.from.walk(&mut |part| {
            if !matches!(part.kind, Kind::Operation { op, .. } if op.is_comparison())
                && !classes.contains(&part.ty)
            {
                classes.push(part.ty);
            }
        });
        let types = classes
            .iter()
            .rev()
            .map(|&class| self.types[class].to_string());
        let separator = if form.typing.conversions.is_empty() {
            " and "
        } else {
            " to "
        };
        let mut facts = vec![Vec::from_iter(types).join(separator)];
        facts.extend(form.variant.clone());
        facts.extend(
            (self.poisoned.iter()).map(|&index| format!("{} is poison", form.names[index].name)),
        );
        facts.join(", ")
    }

    fn function(&self, name: &str, body: impl FnOnce(&mut Writer) -> Value) -> Function {
        let names = &self.form.names;
        let parameters: Vec<_> = names.iter().map(|name| self.types[name.ty]).collect();
        let signature = Signature::scalars(&parameters, Some(self.types[self.form.from.ty]));
        let mut function = Function::new(name.into(), signature, self.pointer, self.origin);
        let entry = function.entry();
        let mut values = function.parameters(entry).to_vec();
        for (&value, name) in values.iter().zip(names) {
            function.set_name(value, Some(name.name.as_str().into()));
        }
        let mut builder = function.at_end(entry);
        for &index in self.poisoned {
            values[index] = builder.binary_with(Op::Shl, values[index], parameters[index].bits());
        }
        let mut writer = Writer {
            case: self,
            builder,
            values,
        };
        let result = body(&mut writer);
        writer.builder.terminate(Terminator::ret(Some(result)));
        function
    }
}

struct Writer<'a> {
    case: &'a Case<'a>,
    builder: Builder<'a>,
    /// The value of each name.
    values: Vec<Value>,
}

impl Writer<'_> {
    /// Goes on only if `test` is true. If it is poison, the branch is as undefined as the other way.
    fn assume(&mut self, test: Value) {
        let (holds, fails) = (self.builder.add_block(), self.builder.add_block());
        self.builder
            .terminate(Terminator::branch(test, holds, fails));
        self.builder.switch_to(fails);
        self.builder.terminate(Terminator::unreachable());
        self.builder.switch_to(holds);
    }

    fn assume_conditions(&mut self) {
        let form = self.case.form;
        let mut expressions = vec![&form.from, &form.to];
        for condition in &form.conditions {
            condition.walk(&mut |test| match test {
                Condition::Compare(comparison) => expressions.push(comparison),
                Condition::Ask(_, operands) => expressions.extend(operands),
                _ => {}
            });
        }
        for expression in expressions {
            expression.walk(&mut |part| self.assume_defined(part));
        }
        for condition in &form.conditions {
            if let Some(test) = self.consequence(condition, true) {
                self.assume(test);
            }
        }
    }

    /// Assumes that `part`, if it is a constant operation, has a value.
    fn assume_defined(&mut self, part: &Expression) {
        use Op::*;
        let test = match part.kind {
            _ if !part.is_constant => return,
            Kind::Log2 => {
                let power = self.expression(&part.operands[0]);
                let below = self.builder.binary_with(Sub, power, 1);
                let lowest_and_below = self.builder.binary(Xor, power, below);
                self.builder.binary(UGt, lowest_and_below, below)
            }
            Kind::Operation { op, nsw }
                if nsw
                    || op.effect() == Effect::Traps
                    || matches!(op, Shl | LShr | AShr | Clz | Ctz | FToS | FToU) =>
            {
                let value = self.expression(part);
                self.builder.binary(Eq, value, value)
            }
            _ => return,
        };
        self.assume(test);
    }

    /// What is sure to be true when the matcher finds `condition` to be `outcome`, if anything is.
    fn consequence(&mut self, condition: &Condition, outcome: bool) -> Option<Value> {
        match condition {
            Condition::Not(opposite) => self.consequence(opposite, !outcome),
            Condition::All(parts) | Condition::Any(parts) => {
                let each: Vec<_> = parts
                    .iter()
                    .map(|part| self.consequence(part, outcome))
                    .collect();
                let (op, known) = match matches!(condition, Condition::All(_)) == outcome {
                    true => (Op::And, each.into_iter().flatten().collect()),
                    false => (Op::Or, each.into_iter().collect::<Option<Vec<_>>>()?),
                };
                known
                    .into_iter()
                    .reduce(|a, b| self.builder.binary(op, a, b))
            }
            Condition::Compare(comparison) => {
                let value = self.expression(comparison);
                Some(if outcome {
                    value
                } else {
                    self.builder.binary_with(Op::Eq, value, 0)
                })
            }
            // An analysis that says no only does not know.
            Condition::Ask(predicate, _) if !outcome || !predicate.is_fact() => None,
            Condition::Ask(predicate, operands) => match operands[0].kind {
                Kind::Name(index) if self.case.poisoned.contains(&index) => None,
                _ => {
                    let operands = self.operands(operands);
                    Some(predicate.meaning(&mut self.builder, &operands))
                }
            },
        }
    }

    fn operands(&mut self, operands: &[Expression]) -> Vec<Value> {
        operands
            .iter()
            .map(|operand| self.expression(operand))
            .collect()
    }

    fn expression(&mut self, expression: &Expression) -> Value {
        let ty = self.case.types[expression.ty];
        let args = self.operands(&expression.operands);
        match expression.kind {
            Kind::Name(index) => self.values[index],
            Kind::Operation { op, nsw } => self.builder.define(
                ty,
                Instruction {
                    no_signed_wrap: nsw,
                    ..Instruction::new(op, &args)
                },
            ),
            Kind::Log2 => self.trailing_zeros(args[0]),
            _ => {
                let number = expression.fold(self.case.types, &|_| unreachable!("it has no names"));
                self.builder
                    .number(ty, number.expect("a literal has a value"))
            }
        }
    }

    /// `ctz`, which the IR has only for the halves of an `i128`.
    fn trailing_zeros(&mut self, value: Value) -> Value {
        let builder = &mut self.builder;
        if builder.type_of(value) != Type::I128 {
            return builder.op(Op::Ctz, &[value]);
        }
        let shifted = builder.binary_with(Op::LShr, value, 64);
        let [low, high] = [value, shifted].map(|half| builder.convert(Op::Trunc, Type::I64, half));
        let [of_low, of_high] = [low, high].map(|half| builder.op(Op::Ctz, &[half]));
        let past_low = builder.binary_with(Op::Add, of_high, 64);
        let count = builder.op(Op::Select, &[low, of_low, past_low]);
        builder.convert(Op::ZExt, Type::I128, count)
    }
}
