//! Reads the integers and addresses of a nest as sums.
//!
//! Arithmetic in the IR wraps, and that of the model does not. They agree on 64 bits because
//! [`crate::checks`] limits the size of the parameters. On 32 bits they agree if each operation has
//! `nsw`. Otherwise the model assumes that the result is from 0 to 2³¹ - 1.

use callpipe_analysis::{Aliases, Comparison, Operand};
use callpipe_ir::{Block, Constant, Function, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;

use crate::invariants::Invariants;
use crate::sum::{Sum, Var};
use crate::tree::{Assumption, Base, Nest, Range};

/// The values that are looked at for one address or bound.
const STEPS: u32 = 200;

/// A sum that equals a value modulo its width, and whether it equals it as a signed number too.
type Reading = (Sum, bool);

pub struct Reader<'a> {
    pub function: &'a Function,
    pub aliases: &'a Aliases<'a>,
    pub nest: Nest,
    /// The loops around what is being read.
    pub around: Vec<Range>,
    /// The induction variables of those loops.
    pub indices: FxHashMap<Value, Sum>,
    pub invariants: Invariants<'a>,
    steps: u32,
}

impl<'a> Reader<'a> {
    /// For the nest that is made of `blocks`.
    pub fn new(function: &'a Function, aliases: &'a Aliases<'a>, blocks: &[Block]) -> Self {
        Self {
            function,
            aliases,
            nest: Nest::default(),
            around: Vec::new(),
            indices: FxHashMap::default(),
            invariants: Invariants::new(function, aliases, blocks),
            steps: 0,
        }
    }

    /// Notes that the model is right only if `sum` is not negative within the present loops.
    pub fn assume(&mut self, sum: Sum) {
        let around = self.around.clone();
        self.nest.assume(Assumption { around, sum });
    }

    /// The sum that equals an integer, when that is read as signed.
    pub fn signed(&mut self, value: Value) -> Option<Sum> {
        self.steps = 0;
        self.exact(value)
    }

    /// The sums of which `value` is the least, or else the greatest.
    pub fn extremes(&mut self, value: Value, is_least: bool, depth: u32) -> Option<Vec<Sum>> {
        let function = self.function;
        if depth > 0
            && let Some((Op::Select, &[condition, chosen, other])) = function.operation(value)
            && let test = Comparison::of_condition(function, condition)
            // A number is never the left of a comparison, so either operand may have to be.
            && let Some(test) = [(test, chosen, other), (test.inverted(), other, chosen)]
                .into_iter()
                .find_map(|(test, left, right)| {
                    test.about(left).filter(|it| it.right == Operand::new(function, right))
                })
            && match test.op {
                Op::SLt | Op::SLe => is_least,
                Op::SGt | Op::SGe => !is_least,
                _ => false,
            }
        {
            let mut sums = self.extremes(chosen, is_least, depth - 1)?;
            sums.extend(self.extremes(other, is_least, depth - 1)?);
            return Some(sums);
        }
        Some(vec![self.signed(value)?])
    }

    /// An address as where it starts from, and a number of bytes.
    pub fn address(&mut self, mut address: Value) -> Option<(Base, Sum)> {
        let (function, mut offset) = (self.function, Sum::default());
        self.steps = 0;
        loop {
            address = match function.operation(address) {
                // Two pointers that were made before the nest are better compared at run time.
                Some((Op::PtrAdd, &[base, bytes]))
                    if !self.invariants.is_outside(address)
                        || function.as_number(bytes).is_some() =>
                {
                    offset = offset + self.exact(bytes)?;
                    base
                }
                Some((Op::Copy, &[same])) => same,
                _ => break,
            };
        }
        let base = match function.as_constant(address) {
            Some(mut constant @ (Constant::Symbol(..) | Constant::Slot(..))) => {
                if let Constant::Symbol(_, bytes) | Constant::Slot(_, bytes) = &mut constant {
                    offset = offset + i128::from(std::mem::take(bytes));
                }
                Base::Constant(constant)
            }
            _ => Base::Value(self.invariants.representative(address)),
        };
        (self.invariants.has(address) && offset.is_modest()).then_some((base, offset))
    }

    fn exact(&mut self, value: Value) -> Option<Sum> {
        let (sum, is_exact) = self.wrapping(value)?;
        if !is_exact && self.function.type_of(value) == Type::I32 {
            self.assume(sum.clone());
            self.assume(Sum::from(i128::from(i32::MAX)) - &sum);
        }
        Some(sum)
    }

    fn wrapping(&mut self, value: Value) -> Option<Reading> {
        let function = self.function;
        self.steps += 1;
        if self.steps > STEPS || !matches!(function.type_of(value), Type::I32 | Type::I64) {
            return None;
        }
        if let Some(number) = function.as_number(value) {
            return Some((number.into(), true)).filter(|it: &Reading| it.0.is_modest());
        }
        if let Some(index) = self.indices.get(&value) {
            return Some((index.clone(), true));
        }
        let inst = function.defining_inst(value);
        if !self.invariants.has(value) {
            return self.result(inst?);
        }
        // Looking into an invariant relates it to others, as the length of a row is to a bound.
        let is_transparent = |inst: &Inst| {
            function[*inst].no_signed_wrap
                || matches!(function[*inst].op, Op::SExt | Op::ZExt | Op::Copy)
                || function.type_of(value) == Type::I64
                    && match (function[*inst].op, &function[*inst].args[..]) {
                        (Op::Add, &[_, added]) => function.as_number(added).is_some(),
                        (op, _) => matches!(op, Op::Mul | Op::Shl),
                    }
        };
        if let Some(reading) = inst.filter(is_transparent).and_then(|it| self.result(it)) {
            return Some(reading);
        }
        let value = self.invariants.representative(value);
        let parameters = &mut self.nest.parameters;
        let position = parameters.iter().position(|&other| other == value);
        let position = position.unwrap_or_else(|| {
            parameters.push(value);
            parameters.len() - 1
        });
        Some((Var::Parameter(position.try_into().ok()?).into(), true))
    }

    fn result(&mut self, inst: Inst) -> Option<Reading> {
        let instruction = &self.function[inst];
        let reading = match (instruction.op, &instruction.args[..]) {
            (Op::Copy, &[same]) => self.wrapping(same)?,
            (Op::Trunc, &[wide]) => (self.wrapping(wide)?.0, false),
            (Op::SExt, &[narrow]) => (self.exact(narrow)?, true),
            (Op::ZExt, &[narrow]) => {
                let sum = self.exact(narrow)?;
                self.assume(sum.clone());
                (sum, true)
            }
            (op @ (Op::Add | Op::Sub | Op::Mul | Op::Shl), &[left, right]) => {
                let ((left, a), (right, b)) = (self.wrapping(left)?, self.wrapping(right)?);
                let sum = match op {
                    Op::Add => left + right,
                    Op::Sub => left - right,
                    Op::Mul => left * right,
                    _ => left * (1 << right.as_number().filter(|it| (0..31).contains(it))?),
                };
                (sum, a && b && instruction.no_signed_wrap)
            }
            _ => return None,
        };
        reading.0.is_modest().then_some(reading)
    }

    /// The constraints on the nest's parameters that hold if `test` does.
    pub fn facts(&mut self, mut test: Comparison) -> Vec<Sum> {
        let (function, mut facts) = (self.function, Vec::new());
        for _ in 0..STEPS {
            let (Op::Ne, Operand::Number(0), Some((Op::And, &[rest, last]))) =
                (test.op, test.right, function.operation(test.left))
            else {
                break;
            };
            facts.extend(self.fact(Comparison::of_condition(function, last)));
            test = Comparison::of_condition(function, rest);
        }
        facts.extend(self.fact(test));
        facts
    }

    fn fact(&mut self, test: Comparison) -> Option<Sum> {
        let (sign, gap) = match test.op {
            Op::SGe => (1, 0),
            Op::SGt => (1, 1),
            Op::SLe => (-1, 0),
            Op::SLt => (-1, 1),
            _ => return None,
        };
        let sizes = |nest: &Nest| (nest.assumptions.len(), nest.parameters.len());
        let before = sizes(&self.nest);
        self.steps = 0;
        let left = self.wrapping(test.left);
        let right = match test.right {
            Operand::Number(number) => Some((number.into(), true)),
            Operand::Value(value) => self.wrapping(value),
        };
        let is_of_the_nest = sizes(&self.nest) == before;
        self.nest.assumptions.truncate(before.0);
        self.nest.parameters.truncate(before.1);
        match (left?, right?) {
            ((left, true), (right, true)) if is_of_the_nest => Some((left - right) * sign - gap),
            _ => None,
        }
    }
}
