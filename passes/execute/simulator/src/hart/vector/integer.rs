//! Integer, fixed-point and mask arithmetic.
//!
//! Operands have been extended to 64 bits, and packing cuts the result to its width. What needs the
//! exact value is computed in 128.

use std::cmp::Ordering;

use callpipe_riscv::isa::vector::{Integer, Relation, Shape};

use super::{Task, VectorUnit};

pub(super) fn holds(relation: Relation, order: Option<Ordering>) -> bool {
    let Some(order) = order else {
        return relation == Relation::NotEqual;
    };
    match relation {
        Relation::Equal => order.is_eq(),
        Relation::NotEqual => order.is_ne(),
        Relation::Less => order.is_lt(),
        Relation::LessOrEqual => order.is_le(),
        Relation::Greater => order.is_gt(),
        Relation::GreaterOrEqual => order.is_ge(),
    }
}

/// Shifts right and rounds as `vxrm` says: half up, half to even, down, or to odd.
fn shift_rounding(value: i128, amount: u32, mode: u8) -> i128 {
    let (kept, half) = (value >> amount, 1 << amount >> 1);
    let lost = value - (kept << amount);
    let is_odd = kept & 1 == 1;
    let goes_up = match mode {
        _ if lost == 0 => false,
        0 => lost >= half,
        1 => lost > half || lost == half && is_odd,
        2 => false,
        _ => !is_odd,
    };
    kept + i128::from(goes_up)
}

#[inline(always)]
fn exact(value: u64, is_signed: bool) -> i128 {
    match is_signed {
        true => (value as i64).into(),
        false => value.into(),
    }
}

impl VectorUnit {
    pub(super) fn integer(&mut self, operation: Integer, task: &Task) {
        use Integer::*;
        self.unpack(task);
        if matches!(operation, AddWithCarry | SubtractWithBorrow | Merge) {
            self.unpack_carries(task);
        }
        let (lanes, mode) = (&mut self.scratch.lanes, self.rounding);
        let [is_signed, is_second_signed] = task.row.signs;
        let (x, y) = (|a| exact(a, is_signed), |b| exact(b, is_second_signed));
        let width = task.groups.first.width;
        let amount = |b: u64| b as u32 & (width - 1);
        let round = |value, amount| shift_rounding(value, amount, mode);
        // The carry out is the bit above the sum.
        let carried = if task.row.shape == Shape::Test {
            width
        } else {
            0
        };
        let mut saturate = |value: i128| {
            let count = 1 << task.groups.result.width;
            let least = if is_signed { -count / 2 } else { 0 };
            let nearest = value.clamp(least, least + count - 1);
            self.saturated |= nearest != value;
            nearest as u64
        };
        match operation {
            Add => lanes.each(|a, b, _| a.wrapping_add(b)),
            Subtract => lanes.each(|a, b, _| a.wrapping_sub(b)),
            ReverseSubtract => lanes.each(|a, b, _| b.wrapping_sub(a)),
            Minimum => lanes.each(|a, b, _| if x(a) < y(b) { a } else { b }),
            Maximum => lanes.each(|a, b, _| if x(a) > y(b) { a } else { b }),
            And => lanes.each(|a, b, _| a & b),
            Or => lanes.each(|a, b, _| a | b),
            Xor => lanes.each(|a, b, _| a ^ b),
            AndNot => lanes.each(|a, b, _| a & !b),
            OrNot => lanes.each(|a, b, _| a | !b),
            Nand => lanes.each(|a, b, _| !(a & b)),
            Nor => lanes.each(|a, b, _| !(a | b)),
            Xnor => lanes.each(|a, b, _| !(a ^ b)),
            ShiftLeft => lanes.each(|a, b, _| a << amount(b)),
            ShiftRight if is_signed => lanes.each(|a, b, _| (a as i64 >> amount(b)) as u64),
            ShiftRight => lanes.each(|a, b, _| a >> amount(b)),
            Multiply => lanes.each(|a, b, _| a.wrapping_mul(b)),
            MultiplyHigh => lanes.each(|a, b, _| (x(a).wrapping_mul(y(b)) >> width) as u64),
            Divide => lanes.each(|a, b, _| x(a).checked_div(y(b)).unwrap_or(-1) as u64),
            Remainder => lanes.each(|a, b, _| x(a).checked_rem(y(b)).unwrap_or(x(a)) as u64),
            MultiplyAdd(how) => lanes.each(|a, b, old| {
                let (factor, addend) = if how.scales_destination {
                    (old, a)
                } else {
                    (a, old)
                };
                match how.negates_product {
                    true => addend.wrapping_sub(factor.wrapping_mul(b)),
                    false => addend.wrapping_add(factor.wrapping_mul(b)),
                }
            }),
            Compare(relation) => {
                lanes.each(|a, b, _| holds(relation, Some(x(a).cmp(&y(b)))).into())
            }
            AddWithCarry => lanes.each(|a, b, carry| ((x(a) + y(b) + x(carry)) >> carried) as u64),
            SubtractWithBorrow => {
                lanes.each(|a, b, borrow| ((x(a) - y(b) - x(borrow)) >> carried) as u64)
            }
            Merge => lanes.each(|a, b, choice| if choice == 0 { a } else { b }),
            First => lanes.each(|a, _, _| a),
            Second => lanes.each(|_, b, _| b),
            SaturatingAdd => lanes.each(|a, b, _| saturate(x(a) + y(b))),
            SaturatingSubtract => lanes.each(|a, b, _| saturate(x(a) - y(b))),
            AveragingAdd => lanes.each(|a, b, _| round(x(a) + y(b), 1) as u64),
            AveragingSubtract => lanes.each(|a, b, _| round(x(a) - y(b), 1) as u64),
            FractionalMultiply => lanes.each(|a, b, _| saturate(round(x(a) * y(b), width - 1))),
            ScalingShift => lanes.each(|a, b, _| saturate(round(x(a), amount(b)))),
        }
        self.pack(task);
    }
}
