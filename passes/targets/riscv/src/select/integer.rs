//! Integer arithmetic on values that fit one register.

use callpipe_codegen::select::{Rotation, Values};
use callpipe_codegen::{Kind, Register};
use callpipe_ir::{Op as Ir, Type, Value};
use smallvec::smallvec;

use super::{Parts, Selector};
use crate::backend::{ZERO, fits_immediate, op_of};
use crate::isa::{Extension, Op};

/// The instruction for a whole register, and the one for an `i32` on RV64.
fn register_forms(op: Ir) -> (Op, Op) {
    match op {
        Ir::Add => (Op::Add, Op::Addw),
        Ir::Sub => (Op::Sub, Op::Subw),
        Ir::Mul => (Op::Mul, Op::Mulw),
        Ir::SDiv => (Op::Div, Op::Divw),
        Ir::UDiv => (Op::Divu, Op::Divuw),
        Ir::SRem => (Op::Rem, Op::Remw),
        Ir::URem => (Op::Remu, Op::Remuw),
        Ir::Shl => (Op::Sll, Op::Sllw),
        Ir::LShr => (Op::Srl, Op::Srlw),
        Ir::AShr => (Op::Sra, Op::Sraw),
        Ir::Clz => (Op::Clz, Op::Clzw),
        Ir::Ctz => (Op::Ctz, Op::Ctzw),
        Ir::Popcount => (Op::Cpop, Op::Cpopw),
        _ => unreachable!("`{op}` is not one instruction"),
    }
}

impl Selector<'_> {
    pub(super) fn arithmetic(&mut self, op: Ir, ty: Type, args: &[Value]) -> Register {
        if let Some(field) = self.extract_field(op, ty, args) {
            return field;
        }
        let is_half = self.is_half_word(ty);
        let (mut left, mut right) = (args[0], args[args.len() - 1]);
        if self.ir.as_number(left).is_some() && op.swapped().is_some() {
            (left, right) = (right, left);
        }
        let addend = if op == Ir::Sub {
            self.number(right).map(i64::wrapping_neg)
        } else {
            self.number(right)
        };
        match (op, self.number(right)) {
            (_, None)
                if self.has(Extension::Zbb)
                    && let Some(rotation) = self.rotation(op, left, right) =>
            {
                self.rotate(ty, rotation)
            }
            (Ir::Add | Ir::Sub, Some(_)) if addend.is_some_and(fits_immediate) => {
                let left = self.low_half(left);
                self.op_with(
                    if is_half { Op::Addiw } else { Op::Addi },
                    left,
                    addend.unwrap_or(0),
                )
            }
            (Ir::Shl | Ir::LShr | Ir::AShr, Some(amount)) => {
                self.shift(op, ty, left, amount & i64::from(ty.bits() - 1))
            }
            (Ir::Mul, Some(factor @ 1..)) if factor.count_ones() == 1 => {
                self.shift(Ir::Shl, ty, left, factor.ilog2().into())
            }
            (Ir::And, Some(mask)) => {
                // A mask that clears the upper half does not care what was there.
                let left = if mask >= 0 {
                    self.low_half(left)
                } else {
                    self.register(left)
                };
                self.mask(left, mask)
            }
            (Ir::And | Ir::Or | Ir::Xor, _) => self.bitwise(op, left, right),
            (Ir::SExt8 | Ir::SExt16, _) => {
                let value = self.low_half(left);
                self.sign_extend(value, if op == Ir::SExt8 { 8 } else { 16 })
            }
            (Ir::SMulHigh | Ir::UMulHigh, _) => {
                self.multiply_high(op == Ir::SMulHigh, is_half, left, right)
            }
            (Ir::ByteSwap, _) => {
                let value = self.low_half(left);
                let swapped = self.op(Op::Rev8, &[value]);
                if is_half {
                    self.op_with(Op::Srai, swapped, 32)
                } else {
                    swapped
                }
            }
            _ => {
                if let Some(sum) = (op == Ir::Add && !is_half)
                    .then(|| self.scaled_add(left, right))
                    .flatten()
                {
                    return sum;
                }
                let (whole, half) = register_forms(op);
                let mut from: Parts = args.iter().map(|&arg| self.low_half(arg)).collect();
                if matches!(op, Ir::Shl | Ir::LShr | Ir::AShr) {
                    from[1] = self.shift_amount(right, ty);
                }
                let kind = if op.effect() == callpipe_ir::Effect::Pure {
                    Kind::Pure
                } else {
                    Kind::Read
                };
                self.compute(kind, if is_half { half } else { whole }, &from, 0.into(), 0)
            }
        }
    }

    /// The register of `value`, for an instruction that reads only 32 bits of an `i32`.
    pub(super) fn low_half(&mut self, value: Value) -> Register {
        match self.look_through(value) {
            Some((Ir::Trunc, &[wider])) => self.register(wider),
            _ => self.register(value),
        }
    }

    fn rotate(&mut self, ty: Type, rotation: Rotation) -> Register {
        let (is_half, value) = (self.is_half_word(ty), self.low_half(rotation.value));
        if let Some(count) = self.number(rotation.count) {
            let right = match rotation.is_left {
                true => i64::from(ty.bits()) - count,
                false => count,
            };
            return self.op_with(if is_half { Op::Roriw } else { Op::Rori }, value, right);
        }
        let op = match (rotation.is_left, is_half) {
            (true, true) => Op::Rolw,
            (true, false) => Op::Rol,
            (false, true) => Op::Rorw,
            (false, false) => Op::Ror,
        };
        let count = self.shift_amount(rotation.count, ty);
        self.op(op, &[value, count])
    }

    /// A shift reads only as many bits of its amount as it needs.
    fn shift_amount(&mut self, amount: Value, ty: Type) -> Register {
        let used = i64::from(ty.bits() - 1);
        match self.look_through(amount) {
            Some((Ir::ZExt | Ir::SExt | Ir::Trunc, &[inner])) => self.shift_amount(inner, ty),
            Some((Ir::And, &[inner, mask]))
                if self.number(mask).is_some_and(|mask| mask & used == used) =>
            {
                self.low_half(inner)
            }
            _ => self.register(amount),
        }
    }

    fn shift(&mut self, op: Ir, ty: Type, value: Value, amount: i64) -> Register {
        if let (Ir::Shl, 1..=32, Some((Ir::ZExt, &[narrow]))) =
            (op, amount, self.look_through(value))
            && self.is_zero_extended_by_shifts(value)
        {
            let narrow = self.low_half(narrow);
            if self.has(Extension::Zba) {
                return self.op_with(Op::SlliUw, narrow, amount);
            }
            let raised = self.op_with(Op::Slli, narrow, 32);
            return self.op_with(Op::Srli, raised, 32 - amount);
        }
        let (whole, half) = match op {
            Ir::Shl => (Op::Slli, Op::Slliw),
            Ir::LShr => (Op::Srli, Op::Srliw),
            _ => (Op::Srai, Op::Sraiw),
        };
        let value = self.low_half(value);
        self.op_with(
            if self.is_half_word(ty) { half } else { whole },
            value,
            amount,
        )
    }

    /// Whether the `zext` that made `value` cost instructions of its own, just now.
    fn is_zero_extended_by_shifts(&mut self, value: Value) -> bool {
        let register = self.register(value);
        let makes_it = |made: &&callpipe_codegen::Instruction| made.defs().next() == Some(register);
        self.code
            .iter()
            .rev()
            .take(8)
            .find(makes_it)
            .is_some_and(|made| matches!(op_of(made), Op::Srli | Op::ZextW))
    }

    fn bitwise(&mut self, op: Ir, left: Value, right: Value) -> Register {
        let (with_register, with_immediate, with_inverse) = match op {
            Ir::And => (Op::And, Op::Andi, Op::Andn),
            Ir::Or => (Op::Or, Op::Ori, Op::Orn),
            _ => (Op::Xor, Op::Xori, Op::Xnor),
        };
        let inverse_of = |this: &Self, value| match this.look_through(value) {
            Some((Ir::Xor, &[inner, mask]))
                if this.has(Extension::Zbb) && this.number(mask) == Some(-1) =>
            {
                Some(inner)
            }
            _ => None,
        };
        let (op, left, right) = match (
            self.immediate(right),
            inverse_of(self, left),
            inverse_of(self, right),
        ) {
            (Some(number), ..) => {
                let left = self.register(left);
                return if (op, number) == (Ir::Xor, -1) {
                    self.op(Op::Not, &[left])
                } else {
                    self.op_with(with_immediate, left, number)
                };
            }
            (_, Some(inner), _) => (with_inverse, right, inner),
            (_, _, Some(inner)) => (with_inverse, left, inner),
            _ => (with_register, left, right),
        };
        let from = [self.register(left), self.register(right)];
        self.op(op, &from)
    }

    pub(super) fn mask(&mut self, value: Register, mask: i64) -> Register {
        if fits_immediate(mask) {
            return self.op_with(Op::Andi, value, mask);
        }
        if mask == 0xffff && self.has(Extension::Zbb) {
            return self.op(Op::ZextH, &[value]);
        }
        if mask > 0 && mask & mask.wrapping_add(1) == 0 {
            return self.zero_extend(value, mask.count_ones().into());
        }
        let mask = self.integer_constant(mask);
        self.op(Op::And, &[value, mask])
    }

    fn zero_extend(&mut self, value: Register, bits: i64) -> Register {
        if bits == 32 && self.has(Extension::Zba) {
            return self.op(Op::ZextW, &[value]);
        }
        let raised = self.op_with(Op::Slli, value, self.word_bits() - bits);
        self.op_with(Op::Srli, raised, self.word_bits() - bits)
    }

    fn sign_extend(&mut self, value: Register, bits: i64) -> Register {
        if self.has(Extension::Zbb) {
            return self.op(if bits == 8 { Op::SextB } else { Op::SextH }, &[value]);
        }
        let raised = self.op_with(Op::Slli, value, self.word_bits() - bits);
        self.op_with(Op::Srai, raised, self.word_bits() - bits)
    }

    /// Zba's `sh1add` to `sh3add`, if either operand is shifted that far.
    fn scaled_add(&mut self, left: Value, right: Value) -> Option<Register> {
        if !self.has(Extension::Zba) {
            return None;
        }
        let scaled = |(scaled, base): (Value, Value)| {
            let (op, &[index, by]) = self.look_through(scaled)? else {
                return None;
            };
            match (op, self.number(by)?) {
                (Ir::Shl, amount @ 1..=3) => Some((index, amount, base)),
                (Ir::Mul, factor @ (2 | 4 | 8)) => Some((index, factor.ilog2().into(), base)),
                _ => None,
            }
        };
        let (index, amount, base) = [(left, right), (right, left)]
            .into_iter()
            .find_map(scaled)?;
        let (index, forms) = match self.look_through(index) {
            Some((Ir::ZExt, &[narrow])) => (
                self.low_half(narrow),
                [Op::Sh1addUw, Op::Sh2addUw, Op::Sh3addUw],
            ),
            _ => (self.register(index), [Op::Sh1add, Op::Sh2add, Op::Sh3add]),
        };
        let base = self.register(base);
        Some(self.op(forms[amount as usize - 1], &[index, base]))
    }

    fn multiply_high(
        &mut self,
        is_signed: bool,
        is_half: bool,
        left: Value,
        right: Value,
    ) -> Register {
        let from = [self.register(left), self.register(right)];
        let product = match (is_half, is_signed) {
            (false, _) => return self.op(if is_signed { Op::Mulh } else { Op::Mulhu }, &from),
            (true, true) => self.op(Op::Mul, &from),
            (true, false) => {
                let raised = from.map(|register| self.op_with(Op::Slli, register, 32));
                self.op(Op::Mulhu, &raised)
            }
        };
        self.op_with(Op::Srai, product, 32)
    }

    /// `sext`, `zext` and `trunc`.
    pub(super) fn resize(&mut self, op: Ir, to: Type, value: Value) -> Parts {
        let mut parts = self.parts(value);
        match op {
            Ir::Trunc if self.is_half_word(to) => {
                parts = smallvec![self.op(Op::SextW, &parts[..1])]
            }
            Ir::ZExt if self.is_half_word(self.ir.type_of(value)) => {
                parts[0] = self.zero_extend_half(value, parts[0])
            }
            _ => {}
        }
        let needs_sign = op == Ir::SExt && parts.len() < self.part_count(to);
        let fill = if needs_sign {
            self.op_with(Op::Srai, parts[parts.len() - 1], self.word_bits() - 1)
        } else {
            ZERO
        };
        parts.resize(self.part_count(to), fill);
        parts
    }

    fn zero_extend_half(&mut self, value: Value, register: Register) -> Register {
        if let Some(unsigned) = (!self.ir.is_variable(value))
            .then(|| self.load_unsigned_too(register))
            .flatten()
        {
            return unsigned;
        }
        let value = self.low_half(value);
        self.zero_extend(value, 32)
    }
}
