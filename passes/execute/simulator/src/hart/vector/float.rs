//! Floating-point arithmetic on vectors, in terms of [`crate::float`].

use std::cmp::Ordering;

use callpipe_riscv::isa::vector::{Float, Relation};

use super::integer::holds;
use super::lanes::Lanes;
use super::{Task, VectorUnit, estimate};
use crate::float::{Arithmetic, Double, Environment, Format, Rounding, Single, flag};

impl VectorUnit {
    pub(super) fn float(&mut self, operation: Float, task: &Task, mut environment: Environment) {
        let (groups, lanes) = (task.groups, self.unpack(task));
        let width = match operation {
            Float::FromInteger => groups.result.width,
            Float::ToInteger | Float::TruncateToInteger => groups.first.width,
            // A widening operation is the wide one, on operands that have first been converted.
            _ if groups.result.width > groups.first.width.min(groups.second.width) => {
                let is_binary = operation != Float::Convert && !task.row.shape.reduces();
                widen(
                    lanes,
                    [groups.first.width == 32, is_binary],
                    &mut environment,
                );
                64
            }
            _ => groups.first.width,
        };
        match width {
            32 => compute::<Single>(operation, task, lanes, &mut environment),
            _ => compute::<Double>(operation, task, lanes, &mut environment),
        }
        self.pack(task);
    }
}

/// Makes `double`s of the active elements of the first operand, the second, or both.
fn widen(lanes: &mut Lanes, wanted: [bool; 2], environment: &mut Environment) {
    for (values, is_wanted) in [&mut lanes.first, &mut lanes.second]
        .into_iter()
        .zip(wanted)
    {
        if !is_wanted {
            continue;
        }
        for (index, value) in values.iter_mut().enumerate() {
            if !Single::is_nan(*value) {
                *value = Single::widen(*value).to_bits();
            } else if lanes.active.get(index) != Some(&0) {
                *value = environment.convert::<Single, Double>(*value);
            }
        }
    }
}

#[inline(always)]
fn rounded<F: Format>(environment: &mut Environment, what: Arithmetic, operands: [u64; 3]) -> u64 {
    (environment.compute_on_host::<F>(what, operands))
        .unwrap_or_else(|| environment.compute::<F>(what, operands))
}

fn compute<F: Format>(operation: Float, task: &Task, lanes: &mut Lanes, env: &mut Environment) {
    use Arithmetic::{Add, Divide, Multiply, MultiplyAdd, SquareRoot};
    let (is_signed, result_width) = (task.row.signs[1], task.groups.result.width);
    match operation {
        Float::Add => lanes.each(|a, b, _| rounded::<F>(env, Add, [a, b, 0])),
        Float::Subtract => lanes.each(|a, b, _| rounded::<F>(env, Add, [a, b ^ F::SIGN, 0])),
        Float::ReverseSubtract => lanes.each(|a, b, _| rounded::<F>(env, Add, [b, a ^ F::SIGN, 0])),
        Float::Multiply => lanes.each(|a, b, _| rounded::<F>(env, Multiply, [a, b, 0])),
        Float::Divide => lanes.each(|a, b, _| rounded::<F>(env, Divide, [a, b, 0])),
        Float::ReverseDivide => lanes.each(|a, b, _| rounded::<F>(env, Divide, [b, a, 0])),
        Float::SquareRoot => lanes.each(|a, _, _| rounded::<F>(env, SquareRoot, [a, 0, 0])),
        Float::MultiplyAdd(how) => {
            let [product_sign, addend_sign] =
                [how.negates_product, how.negates_addend].map(|it| u64::from(it) * F::SIGN);
            lanes.each(|a, b, old| {
                let (factor, addend) = if how.scales_destination {
                    (old, a)
                } else {
                    (a, old)
                };
                rounded::<F>(
                    env,
                    MultiplyAdd,
                    [b ^ product_sign, factor, addend ^ addend_sign],
                )
            })
        }
        Float::Minimum => lanes.each(|a, b, _| env.extreme::<F>(a, b, Ordering::Less)),
        Float::Maximum => lanes.each(|a, b, _| env.extreme::<F>(a, b, Ordering::Greater)),
        Float::CopySign => lanes.each(|a, b, _| a & !F::SIGN | b & F::SIGN),
        Float::CopyOppositeSign => lanes.each(|a, b, _| a & !F::SIGN | !b & F::SIGN),
        Float::MultiplySigns => lanes.each(|a, b, _| a ^ b & F::SIGN),
        Float::Compare(relation) => {
            let is_quiet = matches!(relation, Relation::Equal | Relation::NotEqual);
            lanes.each(|a, b, _| holds(relation, env.compare::<F>(a, b, is_quiet)).into())
        }
        Float::EstimateReciprocal => lanes.each(|a, _, _| estimate::reciprocal::<F>(a, env)),
        Float::EstimateReciprocalRoot => {
            lanes.each(|a, _, _| estimate::reciprocal_root::<F>(a, env))
        }
        Float::Classify => lanes.each(|a, _, _| F::classify(a)),
        Float::ToInteger | Float::TruncateToInteger => {
            if operation == Float::TruncateToInteger {
                env.rounding = Rounding::TowardZero;
            }
            let count = 1_i128 << result_width;
            let least = if is_signed { -count / 2 } else { 0 };
            lanes.each(|a, _, _| env.float_to_integer::<F>(a, least..=least + count - 1) as u64)
        }
        Float::FromInteger if is_signed => {
            lanes.each(|a, _, _| env.integer_to_float::<F>((a as i64).into()))
        }
        Float::FromInteger => lanes.each(|a, _, _| env.integer_to_float::<F>(a.into())),
        Float::Convert if result_width == 64 => lanes.each(|a, _, _| a),
        Float::Convert => lanes.each(|a, _, _| env.convert::<F, Single>(a)),
        Float::ConvertToOdd => lanes.each(|a, _, _| {
            let mut truncating = Environment {
                rounding: Rounding::TowardZero,
                flags: &mut 0,
            };
            let result = truncating.convert::<F, Single>(a);
            *env.flags |= *truncating.flags;
            result | u64::from(*truncating.flags & flag::INEXACT != 0)
        }),
    }
}
