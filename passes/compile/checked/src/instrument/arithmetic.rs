//! The checks of arithmetic and of indices.
//!
//! [`Arithmetic`] says what can go wrong with an operation. Here each hazard gets a quick test. If
//! that fires, the checker is given the operands, and has the last word by the interpreter's rules.

use callpipe_ir::analysis::User;
use callpipe_ir::undefined::{Arithmetic, Hazard};
use callpipe_ir::{Access, Builder, Function, Inst, Op, Type, Value, evaluate};

use super::decisions::derives;
use super::runtime;
use super::walk::Walk;

/// What an instruction with a result computes.
pub fn arithmetic_of(function: &Function, inst: Inst) -> Arithmetic {
    let instruction = &function[inst];
    let type_of = |value: Option<Value>| value.map_or(Type::I32, |it| function.type_of(it));
    Arithmetic {
        op: instruction.op,
        no_signed_wrap: instruction.no_signed_wrap,
        from: type_of(instruction.args.last().copied()),
        to: type_of(instruction.result),
    }
}

impl Walk<'_> {
    /// Keeps an instruction that does not touch memory.
    pub fn arithmetic(&mut self, inst: Inst) {
        let instruction = &self.builder[inst];
        let Some(result) = instruction.result.filter(|_| derives(instruction.op)) else {
            return self.keep(inst);
        };
        let operands = [
            instruction.args[0],
            instruction.args[instruction.args.len() - 1],
        ];
        let arithmetic = arithmetic_of(&self.builder, inst);
        let is_scaled_index = arithmetic.no_signed_wrap && scales_index(&self.builder, inst);
        let mut is_kept = false;
        for &hazard in arithmetic.hazards() {
            if !self.options.looks_for(hazard) {
                continue;
            }
            if hazard == Hazard::Overflow {
                // The test needs the wrapped result.
                self.builder.instruction_mut(inst).no_signed_wrap = false;
                self.keep(inst);
                is_kept = true;
            }
            if !is_scaled_index
                && let Some(test) = test(&mut self.builder, arithmetic, hazard, operands, result)
            {
                self.refer(test, arithmetic, hazard, operands);
            }
        }
        if !is_kept {
            self.keep(inst);
        }
        self.derive(inst);
    }

    /// Asks the checker about an operation if `test` is not zero.
    fn refer(&mut self, test: Value, arithmetic: Arithmetic, hazard: Hazard, operands: [Value; 2]) {
        let Arithmetic { op, from, to, .. } = arithmetic;
        let ask = |walk: &mut Self| {
            let room = walk.scratch();
            for (offset, operand) in [0, 16].into_iter().zip(operands) {
                let address = walk.builder.offset(room, offset);
                walk.builder.store(Access::new(from), address, operand);
            }
            let flag = if hazard == Hazard::Overflow {
                " nsw"
            } else {
                ""
            };
            let text = format!("{op} {from} {to}{flag}");
            let text = walk.descriptions.address(&mut walk.builder, text);
            runtime::call(&mut walk.builder, "__check_arithmetic", &[text, room]);
        };
        let ask_if = |walk: &mut Self, test| match (op, to) {
            (Op::Mul, Type::I128) => walk.when(Some(test), ask),
            _ => walk.fail_if(test, ask),
        };
        if hazard == Hazard::ZeroDivisor || operands.iter().all(|&it| self.is_set(it)) {
            return ask_if(self, test);
        }
        // An operand that was never set is reported if the result comes to matter.
        self.when(Some(test), |walk| {
            let masks: Vec<_> = operands.iter().filter_map(|&it| walk.mask(it)).collect();
            let unset = (masks.into_iter()).reduce(|a, b| walk.builder.binary(Op::Or, a, b));
            let is_set = (walk.builder).binary_with(Op::Eq, unset.expect("one is doubtful"), 0);
            ask_if(walk, is_set);
        });
    }

    /// Replaces a `bound` with its check.
    pub fn bound(&mut self, inst: Inst) {
        let args = self.builder[inst].args.clone();
        self.builder.remove(inst);
        let (value, low, high) = (args[0], args[1], args[2]);
        let is_wanted = match self.builder.as_number(args[3]) {
            Some(0) => self.options.conversions,
            _ => self.options.bounds,
        };
        if is_wanted {
            let [distance, range] = [value, high].map(|it| self.builder.binary(Op::Sub, it, low));
            let is_outside = self.builder.binary(Op::UGt, distance, range);
            self.fail_if(is_outside, |walk| {
                runtime::call(&mut walk.builder, "__check_bound", &args);
            });
        }
    }
}

/// Whether `inst` only turns an index into bytes, so that the check of the address covers it.
fn scales_index(function: &Function, inst: Inst) -> bool {
    let instruction = &function[inst];
    let is_address = |user: &User| matches!(*user, User::Inst(user) if matches!(function[user].op, Op::PtrAdd | Op::Bound));
    instruction.op == Op::Mul
        && function.is_constant(instruction.args[1])
        && (instruction.result).is_some_and(|result| {
            let users = function.users(result);
            !users.is_empty() && users.iter().all(is_address)
        })
}

/// A value that is not zero if the hazard strikes, unless it plainly cannot.
fn test(
    builder: &mut Builder,
    arithmetic: Arithmetic,
    hazard: Hazard,
    [a, b]: [Value; 2],
    result: Value,
) -> Option<Value> {
    let (ty, known) = (arithmetic.to, builder.as_number(b));
    let least = -1_i128 << (ty.bits() - 1);
    Some(match hazard {
        Hazard::Overflow => return overflows(builder, arithmetic.op, [a, b], result),
        Hazard::ZeroDivisor if known.is_some_and(|divisor| divisor != 0) => return None,
        Hazard::ZeroDivisor => builder.binary_with(Op::Eq, b, 0),
        Hazard::Quotient if known.is_some_and(|divisor| divisor != -1) => return None,
        Hazard::Quotient => {
            let is_least = builder.binary_with(Op::Eq, a, least);
            let is_minus_one = builder.binary_with(Op::Eq, b, -1);
            builder.binary(Op::And, is_least, is_minus_one)
        }
        Hazard::ShiftCount if known.is_some_and(|it| (0..ty.bits().into()).contains(&it)) => {
            return None;
        }
        Hazard::ShiftCount => builder.binary_with(Op::UGe, b, ty.bits()),
        Hazard::Conversion => {
            let float = arithmetic.from;
            let compute = |op, from, args: &[i128]| evaluate(op, from, float, args);
            let (low, half) = match arithmetic.op {
                Op::FToS => (least, 1_i128 << (ty.bits() - 2)),
                _ => (0, least),
            };
            let (low, one) = (compute(Op::SToF, ty, &[low])?, compute(Op::SToF, ty, &[1])?);
            let half = compute(Op::UToF, ty, &[half])?;
            let high = compute(Op::FAdd, float, &[half, half])?;
            // The fraction is cut off, so anything short of the next integer will do.
            let below = compute(Op::FSub, float, &[low, one])?;
            let is_above =
                builder.binary_with(if below == low { Op::FGe } else { Op::FGt }, a, below);
            let is_below = builder.binary_with(Op::FLt, a, high);
            let fits = builder.binary(Op::And, is_above, is_below);
            builder.binary_with(Op::Eq, fits, 0)
        }
    })
}

fn overflows(builder: &mut Builder, op: Op, [a, b]: [Value; 2], result: Value) -> Option<Value> {
    let ty = builder.type_of(result);
    let fits_word = ty.bits() < builder.pointer_type().bits();
    let (a, b) = match op {
        Op::Add if builder.is_constant(a) => (b, a),
        _ => (a, b),
    };
    Some(match (op, builder.as_number(b)) {
        (Op::Shl, _) => {
            let most = builder.number(ty, !(-1_i128 << (ty.bits() - 1)));
            let most = builder.binary(Op::LShr, most, b);
            builder.binary(Op::UGt, a, most)
        }
        (_, Some(0)) => return None,
        (Op::Add | Op::Sub, Some(step)) => {
            let rises = (step > 0) == (op == Op::Add);
            builder.binary(if rises { Op::SLt } else { Op::SGt }, result, a)
        }
        _ if fits_word => {
            let [a, b, result] = [a, b, result].map(|it| builder.resize(it, Type::I64, true));
            let exact = builder.binary(op, a, b);
            builder.binary(Op::Ne, exact, result)
        }
        (Op::Add | Op::Sub, _) => {
            let should_fall =
                builder.binary_with(if op == Op::Add { Op::SLt } else { Op::SGt }, b, 0);
            let has_fallen = builder.binary(Op::SLt, result, a);
            builder.binary(Op::Ne, should_fall, has_fallen)
        }
        // Only a product with a long factor can overflow, and those are left to the checker.
        _ if ty == Type::I128 => {
            let [a, b] = [a, b].map(|factor| {
                let short = builder.resize(factor, Type::I64, true);
                let short = builder.resize(short, ty, true);
                builder.binary(Op::Ne, short, factor)
            });
            builder.binary(Op::Or, a, b)
        }
        _ => {
            let high = builder.binary(Op::SMulHigh, a, b);
            let sign = builder.binary_with(Op::AShr, result, ty.bits() - 1);
            builder.binary(Op::Ne, high, sign)
        }
    })
}
