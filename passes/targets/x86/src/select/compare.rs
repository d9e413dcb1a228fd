//! Conditions, and their three uses: a branch, a truth value, and a choice between two values.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Kind, Register};
use callpipe_ir::{self as ir, MemoryType, Op, Type, Value};
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::{Selector, is_sse, size};
use crate::backend::{Arg, Condition, Operation, Shape};

/// A comparison and the condition that is tested after it, as a branch.
pub fn comparing(mnemonic: Mnemonic, bytes: u8, args: &[Arg], condition: Condition) -> Operation {
    Operation {
        condition,
        ..Operation::new(Shape::Branch, mnemonic, bytes, args)
    }
}

pub fn integer_condition(op: Op, may_be_negative: bool) -> Condition {
    match op {
        Op::Eq => Condition::Equal,
        Op::Ne => Condition::NotEqual,
        Op::SLt if may_be_negative => Condition::Less,
        Op::SLe if may_be_negative => Condition::LessOrEqual,
        Op::SGt if may_be_negative => Condition::Greater,
        Op::SGe if may_be_negative => Condition::GreaterOrEqual,
        Op::SLt | Op::ULt => Condition::Below,
        Op::SLe | Op::ULe => Condition::BelowOrEqual,
        Op::SGt | Op::UGt => Condition::Above,
        _ => Condition::AboveOrEqual,
    }
}

/// The condition for a comparison of floats, and its operands in the order that it needs. A NaN
/// looks like "below and equal", so only "above" is sure to fail for one.
pub fn float_condition(op: Op, left: Value, right: Value) -> (Condition, Value, Value) {
    match op {
        Op::FEq if left == right => (Condition::NoParity, left, right),
        Op::FNe if left == right => (Condition::Parity, left, right),
        Op::FEq => (Condition::FloatEqual, left, right),
        Op::FNe => (Condition::FloatNotEqual, left, right),
        Op::FGt => (Condition::Above, left, right),
        Op::FGe => (Condition::AboveOrEqual, left, right),
        Op::FLt => (Condition::Above, right, left),
        Op::FLe => (Condition::AboveOrEqual, right, left),
        _ => (Condition::Parity, left, right),
    }
}

/// Whether a comparison raises "invalid" for any NaN (C17 F.9.3).
pub fn is_ordered(condition: Condition) -> bool {
    matches!(condition, Condition::Above | Condition::AboveOrEqual)
}

impl Selector<'_> {
    /// The branch that is taken if the integer `condition` is not zero.
    pub(super) fn test(&mut self, condition: Value) -> Operation {
        let operation = self.look_through(condition);
        match operation.filter(|_| self.is_in_this_block(condition)) {
            Some((op, &[left, right]))
                if op.is_comparison() && self.ir.type_of(left).bits() <= 64 =>
            {
                self.comparison(op, left, right)
            }
            _ => self.test_for_zero(condition, Condition::NotEqual),
        }
    }

    fn test_for_zero(&mut self, value: Value, condition: Condition) -> Operation {
        let bytes = size(self.ir.type_of(value));
        let (mnemonic, bytes, args) = match (self.absorb(value), self.pending_load(value)) {
            _ if bytes == 16 => {
                let parts = self.parts(value);
                let any_bits = self.update(Mnemonic::Or, 8, parts[0], parts[1]);
                (Mnemonic::Cmp, 8, [any_bits.into(), 0.into()])
            }
            (_, Some((ty, address))) => {
                let args = [self.address(address).into(), 0.into()];
                (Mnemonic::Cmp, ty.bytes() as u8, args)
            }
            (Some((Op::And, &[left, right])), _) => return self.test_bits(left, right, condition),
            _ => (
                Mnemonic::Cmp,
                bytes,
                [self.register(value).into(), 0.into()],
            ),
        };
        comparing(mnemonic, bytes, &args, condition)
    }

    /// Compares `value & mask` with zero.
    fn test_bits(&mut self, value: Value, mask: Value, condition: Condition) -> Operation {
        let (value, mask) = self.register_first(value, mask);
        let bytes = size(self.ir.type_of(value));
        if let Some((bits, index)) =
            (self.single_bit(value, mask)).or_else(|| self.single_bit(mask, value))
        {
            let index = self.low_bits_of(index, (8 * u32::from(bytes)).ilog2());
            let args = [self.register(bits).into(), self.register(index).into()];
            let carry = match condition {
                Condition::NotEqual => Condition::Below,
                _ => Condition::AboveOrEqual,
            };
            return comparing(Mnemonic::Bt, bytes, &args, carry);
        }
        match self.number(mask) {
            Some(mask @ 0..=0xff) => {
                let low_byte = match self.pending_load(value) {
                    Some((_, address)) => self.address(address).into(),
                    None => self.register(value).into(),
                };
                let args = [low_byte, i32::from(mask as i8).into()];
                comparing(Mnemonic::Test, 1, &args, condition)
            }
            _ => {
                let args = self.two_operands(value, mask);
                comparing(Mnemonic::Test, bytes, &args, condition)
            }
        }
    }

    /// The value and the index of the one bit that `shifted & other` picks, if that index varies.
    fn single_bit(&self, shifted: Value, other: Value) -> Option<(Value, Value)> {
        let (op, &[first, index]) = self.absorb(shifted)? else {
            return None;
        };
        match op {
            _ if self.ir.is_constant(index) => None,
            Op::LShr | Op::AShr if self.number(other) == Some(1) => Some((first, index)),
            Op::Shl if self.number(first) == Some(1) => Some((other, index)),
            _ => None,
        }
    }

    /// Operands for `cmp` or `test`, of which at most one is in memory.
    fn two_operands(&mut self, left: Value, right: Value) -> [Arg; 2] {
        match self.source(right) {
            right @ Arg::Memory(_) => [self.register(left).into(), right],
            right => [self.register_or_memory(left), right],
        }
    }

    /// Compares two values that take a register each.
    fn comparison(&mut self, mut op: Op, mut left: Value, mut right: Value) -> Operation {
        let ty = self.ir.type_of(left);
        if ty.is_float() {
            let (condition, left, right) = float_condition(op, left, right);
            let mnemonic = match (ty, is_ordered(condition)) {
                (Type::F32, true) => Mnemonic::Comiss,
                (Type::F32, false) => Mnemonic::Ucomiss,
                (_, true) => Mnemonic::Comisd,
                (_, false) => Mnemonic::Ucomisd,
            };
            let args = [self.register(left).into(), self.register_or_memory(right)];
            return comparing(mnemonic, size(ty), &args, condition);
        }
        if self.ir.is_constant(left) {
            op = op.swapped().expect("every comparison has a mirror image");
            (left, right) = (right, left);
        }
        match (op, self.small_number(right), self.pending_load(left)) {
            (Op::Eq | Op::Ne, Some(0), _) => self.test_for_zero(left, integer_condition(op, true)),
            // A byte in memory is compared as it is. Extending keeps the order of both kinds.
            (_, number, Some((loaded, address)))
                if loaded.bytes() < 4 && self.ir.fits(right, loaded) =>
            {
                let is_signed = matches!(loaded, MemoryType::S8 | MemoryType::S16);
                let low_bits =
                    |number: i32| MemoryType::int(loaded.bytes(), true).wrap(number.into());
                let right = match number {
                    Some(number) => Arg::Literal(low_bits(number) as i32),
                    None => self.register(right).into(),
                };
                let (args, bytes) = ([self.address(address).into(), right], loaded.bytes() as u8);
                comparing(
                    Mnemonic::Cmp,
                    bytes,
                    &args,
                    integer_condition(op, is_signed),
                )
            }
            (_, number, _) => {
                let condition = match (op, number) {
                    (Op::SLt, Some(0)) => Condition::Sign,
                    (Op::SGe, Some(0)) => Condition::NoSign,
                    _ => integer_condition(op, true),
                };
                let args = self.two_operands(left, right);
                comparing(Mnemonic::Cmp, size(ty), &args, condition)
            }
        }
    }

    /// 1 if the branch would be taken, and otherwise 0.
    pub(super) fn set(&mut self, branch: Operation) -> Register {
        // A comparison on the x87 stack pops its operands, so it must run.
        let is_x87 = branch.args.is_empty();
        let set = Operation {
            shape: Shape::Set,
            bytes: 4,
            ..branch
        };
        match is_x87 {
            true => self.compute_as(Kind::Effect, Class::Int, set),
            false => self.compute(Class::Int, set),
        }
    }

    /// A comparison as a value.
    pub(super) fn truth(&mut self, op: Op, left: Value, right: Value) -> Register {
        let branch = match self.ir.type_of(left) {
            Type::I128 => self.wide_comparison(op, left, right),
            Type::F80 => self.x87_comparison(op, left, right),
            _ => self.comparison(op, left, right),
        };
        self.set(branch)
    }

    /// `if_true` if the branch would be taken, and otherwise `if_false`.
    pub(super) fn choose(
        &mut self,
        branch: &Operation,
        bytes: u8,
        if_true: Register,
        if_false: Register,
    ) -> Register {
        let mut choice = Operation {
            shape: Shape::Choose,
            bytes,
            ..branch.clone()
        };
        choice.args.extend([if_true.into(), if_false.into()]);
        self.compute(if_true.class(), choice)
    }

    /// `select`.
    pub(super) fn choose_value(
        &mut self,
        condition: Value,
        if_true: Value,
        if_false: Value,
    ) -> Parts {
        let ty = self.ir.type_of(if_true);
        if let Some(extreme) = self.minimum_or_maximum(condition, if_true, if_false) {
            return smallvec![extreme];
        }
        let mut branch = self.test(condition);
        // One `cmov` cannot test two flags.
        if let Condition::FloatEqual | Condition::FloatNotEqual = branch.condition {
            branch = self.test_for_zero(condition, Condition::NotEqual);
        }
        let bytes = match ty {
            Type::Vector(ty) => self.part_bytes(ty),
            _ => size(ty).min(8),
        };
        let pairs = self.parts(if_true).into_iter().zip(self.parts(if_false));
        pairs
            .map(|(if_true, if_false)| self.choose(&branch, bytes, if_true, if_false))
            .collect()
    }

    /// `minsd` is exactly `a < b ? a : b`, for NaNs and zeros too.
    fn minimum_or_maximum(&mut self, condition: Value, a: Value, b: Value) -> Option<Register> {
        let (op, args) = self.look_through(condition)?;
        let ty = self.ir.type_of(a);
        let op = match *args {
            _ if !is_sse(ty) || op.shape() != ir::Shape::FloatCompare => return None,
            [left, right] if (left, right) == (a, b) => op,
            [left, right] if (left, right) == (b, a) => op.swapped()?,
            _ => return None,
        };
        let mnemonic = match (op, ty) {
            (Op::FLt, Type::F32) => Mnemonic::Minss,
            (Op::FLt, _) => Mnemonic::Minsd,
            (Op::FGt, Type::F32) => Mnemonic::Maxss,
            (Op::FGt, _) => Mnemonic::Maxsd,
            _ => return None,
        };
        let (a, b) = (self.register(a), self.register(b));
        Some(self.update(mnemonic, size(ty), a, b))
    }
}
