//! Sums whose lanes are only ever added up.
//!
//! It does not matter which lane of such a sum a term goes to. That lets `pmaddwd` and `psadbw`, which
//! add neighbouring lanes as they widen them, do the work of a dot product or a sum of bytes.

use callpipe_codegen::select::{Parts, Values};
use callpipe_ir::analysis::User;
use callpipe_ir::{self as ir, Function, Lane, LaneOp, Op, Value, VectorType};
use iced_x86::Mnemonic;

use super::memory::Source;
use super::{Selector, XMM};

/// A sum is followed through this many values at most.
const MOST_VALUES: usize = 48;

/// Whether all that comes of `sum` is the total of its lanes.
fn is_only_totalled(function: &Function, sum: Value) -> bool {
    let (mut found, mut done) = (vec![sum], 0);
    while let Some(&value) = found.get(done) {
        done += 1;
        if function.is_variable(value) || found.len() > MOST_VALUES {
            return false;
        }
        for user in function.users(value) {
            let next: Vec<_> = match user {
                User::Terminator(block) => function.passed_to(block, value).collect(),
                User::Inst(inst) => match (function[inst].op, function[inst].lane_op()) {
                    (Op::Reduce, Some(LaneOp::Add)) => continue,
                    (Op::Each, Some(LaneOp::Add)) => function[inst].result.into_iter().collect(),
                    _ => return false,
                },
            };
            for value in next {
                if !found.contains(&value) {
                    found.push(value);
                }
            }
        }
    }
    true
}

/// An instruction, and the two vectors of narrow lanes that it takes. `None` stands for a constant.
type Terms = (Mnemonic, VectorType, Value, Option<Value>);

impl Selector<'_> {
    /// The result of an `each`, if it adds terms to such a sum that one of the two instructions makes.
    pub(super) fn partial_sums(&mut self, instruction: &ir::Instruction) -> Option<Parts> {
        let (LaneOp::Add, &[a, b]) = (instruction.lane_op()?, &instruction.args[..]) else {
            return None;
        };
        let (sum, (mnemonic, narrow, first, second)) = [(a, b), (b, a)]
            .into_iter()
            .find_map(|(sum, terms)| Some((sum, self.terms(terms)?)))?;
        if narrow.bytes() < XMM.into() || !is_only_totalled(self.ir, instruction.result?) {
            return None;
        }
        let first = self.narrow_parts(first, narrow);
        let second = match second {
            Some(second) if self.ir.vector_type_of(second) == narrow => self.vector_source(second),
            Some(second) => Source::in_registers(self.narrow_parts(second, narrow)),
            None => {
                let neutral = (mnemonic == Mnemonic::Pmaddwd).into();
                Source::in_registers(self.vector_literal(narrow, neutral))
            }
        };
        let (format, mut parts) = (self.format(self.ir.vector_type_of(sum)), self.parts(sum));
        for (index, (part, a)) in parts.iter_mut().zip(first).enumerate() {
            let terms = self.two(mnemonic, self.part_bytes(narrow), a, second.arg(index));
            // If they fill half a register, the instruction has cleared the other half.
            self.out.set_bytes(terms, format.bytes);
            *part = self.apply(LaneOp::Add, format, *part, terms);
        }
        Some(parts)
    }

    /// `value` from before any extensions that keep each lane the same signed number.
    fn unextended(&self, mut value: Value) -> Value {
        loop {
            value = match self.lane_operation(value) {
                Some((LaneOp::SExt, &[inner])) => inner,
                Some((LaneOp::ZExt, &[inner])) if self.range(inner).low >= 0 => inner,
                _ => return value,
            };
        }
    }

    /// The bytes that `value` is, without their signs.
    fn as_bytes(&self, value: Value) -> Option<Value> {
        match self.lane_operation(self.unextended(value))? {
            (LaneOp::ZExt, &[bytes]) if self.ir.vector_type_of(bytes).lane() == Lane::I8 => {
                Some(bytes)
            }
            _ => None,
        }
    }

    /// The two vectors whose lesser lanes `value` takes from their greater ones.
    fn as_distance(&self, value: Value) -> Option<[Value; 2]> {
        let (LaneOp::Sub, &[greater, lesser]) = self.lane_operation(value)? else {
            return None;
        };
        match (self.lane_operation(greater)?, self.lane_operation(lesser)?) {
            ((LaneOp::UMax, &[a, b]), (LaneOp::UMin, same)) if same == [a, b] || same == [b, a] => {
                Some([a, b])
            }
            _ => None,
        }
    }

    /// What [`Self::narrow_parts`] makes the lanes of `value` from, if they fit 16 bits with a sign.
    pub(super) fn as_words(&self, value: Value) -> Option<Value> {
        let inner = self.unextended(value);
        let is_narrow = self.ir.vector_type_of(inner).lane().bits() <= 16;
        (self.range(value).fits(Lane::I16, true)
            && (is_narrow || self.ir.is_constant(inner) || self.as_bytes(inner).is_some()))
        .then_some(inner)
    }

    pub(super) fn narrow_parts(&mut self, value: Value, ty: VectorType) -> Parts {
        match (self.ir.as_number(value), self.as_bytes(value)) {
            _ if self.ir.vector_type_of(value) == ty => self.parts(value),
            (Some(number), _) => self.vector_literal(ty, number),
            (_, Some(bytes)) => self.extend_lanes(bytes, ty, false),
            _ => self.extend_lanes(value, ty, true),
        }
    }

    fn terms(&self, value: Value) -> Option<Terms> {
        let ty = self.ir.vector_type_of(value);
        let (bytes, words) = (ty.with_lane(Lane::I8), ty.with_lane(Lane::I16));
        if let Some(terms) = self.as_bytes(value) {
            return Some(match self.as_distance(terms) {
                Some([a, b]) => (Mnemonic::Psadbw, bytes, a, Some(b)),
                None => (Mnemonic::Psadbw, bytes, terms, None),
            });
        }
        let operation = self.lane_operation(self.unextended(value));
        if let Some((LaneOp::Abs, &[difference])) = operation
            && let Some((LaneOp::Sub, &[a, b])) = self.lane_operation(self.unextended(difference))
            && let (Some(a), Some(b)) = (self.as_bytes(a), self.as_bytes(b))
        {
            return Some((Mnemonic::Psadbw, bytes, a, Some(b)));
        }
        match self.lane_operation(value)? {
            _ if ty.lane() != Lane::I32 => None,
            (LaneOp::Mul, &[a, b]) => {
                let (a, b) = (self.as_words(a)?, self.as_words(b)?);
                Some((Mnemonic::Pmaddwd, words, a, Some(b)))
            }
            _ => Some((Mnemonic::Pmaddwd, words, self.as_words(value)?, None)),
        }
    }
}
