//! Integer arithmetic on values that take one register.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Kind, Register};
use callpipe_ir::{MemoryType, Op, Type, Value};
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::{Selector, computing, size};
use crate::backend::{Address, Arg, Operation, RAX, RCX, RDX, Shape};
use crate::features::Feature;

/// The instruction that applies `op` to its destination and a source.
pub fn updating_mnemonic(op: Op) -> Option<Mnemonic> {
    Some(match op {
        Op::Add => Mnemonic::Add,
        Op::Sub => Mnemonic::Sub,
        Op::Mul => Mnemonic::Imul,
        Op::And => Mnemonic::And,
        Op::Or => Mnemonic::Or,
        Op::Xor => Mnemonic::Xor,
        _ => return None,
    })
}

/// The IR adds -1 where a person would subtract 1.
pub fn as_written(mnemonic: Mnemonic, source: Arg) -> (Mnemonic, Arg) {
    match (mnemonic, source) {
        // Only -128 fits a byte.
        (Mnemonic::Add, Arg::Literal(number @ -127..0)) => (Mnemonic::Sub, (-number).into()),
        _ => (mnemonic, source),
    }
}

/// A division that has been emitted.
pub struct Division {
    operands: (Mnemonic, Value, Value),
    results: [Register; 2],
    time: u32,
}

impl Selector<'_> {
    pub(super) fn integer_constant(&mut self, number: i64) -> Register {
        let (bytes, number) = match (u32::try_from(number), i32::try_from(number)) {
            (Ok(unsigned), _) => (4, Arg::Literal(unsigned as i32)),
            (_, Ok(negative)) => (8, Arg::Literal(negative)),
            _ => (8, Arg::Constant(number.into())),
        };
        self.compute(Class::Int, computing(Mnemonic::Mov, bytes, &[number]))
    }

    /// A value with the same low `bits` as `value`, from before any mask or extension above those.
    pub(super) fn low_bits_of(&self, value: Value, bits: u32) -> Value {
        let keeps_them =
            |mask| (self.number(mask)).is_some_and(|mask| mask.trailing_ones() >= bits);
        let inner = |&value: &Value| match self.absorb(value)? {
            (Op::And, &[inner, mask]) if keeps_them(mask) => Some(inner),
            (Op::SExt8, &[inner]) if bits <= 8 => Some(inner),
            (Op::SExt16, &[inner]) if bits <= 16 => Some(inner),
            (Op::SExt | Op::ZExt | Op::Trunc, &[inner]) if self.ir.type_of(inner) != Type::I128 => {
                Some(inner)
            }
            _ => None,
        };
        let deepest = std::iter::successors(Some(value), inner).take(4).last();
        deepest.filter(|_| bits <= 32).unwrap_or(value)
    }

    pub(super) fn arithmetic(&mut self, op: Op, ty: Type, args: &[Value]) -> Register {
        let bytes = size(ty);
        match op {
            Op::SDiv | Op::UDiv | Op::SRem | Op::URem => {
                let mnemonic = match op {
                    Op::SDiv | Op::SRem => Mnemonic::Idiv,
                    _ => Mnemonic::Div,
                };
                self.divide(mnemonic, bytes, args)[usize::from(matches!(op, Op::SRem | Op::URem))]
            }
            Op::SMulHigh | Op::UMulHigh => self.multiply_high(op == Op::SMulHigh, ty, args),
            Op::Shl => self.shift(Mnemonic::Sal, ty, args[0], args[1]),
            Op::LShr => self.shift(Mnemonic::Shr, ty, args[0], args[1]),
            Op::AShr => self.shift(Mnemonic::Sar, ty, args[0], args[1]),
            Op::SExt8 => self.extend_low(Mnemonic::Movsx, bytes, 1, args[0]),
            Op::SExt16 => self.extend_low(Mnemonic::Movsx, bytes, 2, args[0]),
            Op::Clz | Op::Ctz | Op::Popcount => self.count_bits(op, ty, args[0]),
            Op::ByteSwap => {
                let value = self.register(args[0]);
                self.update_alone(Mnemonic::Bswap, bytes, value)
            }
            Op::Sub => self.binary(op, ty, args[0], args[1]),
            _ => {
                let (left, right) = self.register_first(args[0], args[1]);
                (self.special_case(op, ty, left, right))
                    .unwrap_or_else(|| self.binary(op, ty, left, right))
            }
        }
    }

    fn binary(&mut self, op: Op, ty: Type, left: Value, right: Value) -> Register {
        if (op, self.number(left)) == (Op::Sub, Some(0)) {
            let right = self.register(right);
            return self.update_alone(Mnemonic::Neg, size(ty), right);
        }
        let mnemonic = updating_mnemonic(op).expect("the other operations have their own code");
        let (left, right) = (self.register(left), self.source(right));
        let (mnemonic, right) = as_written(mnemonic, right);
        self.update(mnemonic, size(ty), left, right)
    }

    /// A shorter or quicker way to do a commutative operation, if there is one.
    fn special_case(&mut self, op: Op, ty: Type, left: Value, right: Value) -> Option<Register> {
        let (bytes, number) = (size(ty), self.number(right));
        Some(match (op, number) {
            (Op::And, Some(0xff)) => self.extend_low(Mnemonic::Movzx, 4, 1, left),
            (Op::And, Some(0xffff)) => self.extend_low(Mnemonic::Movzx, 4, 2, left),
            (Op::And, Some(0xffff_ffff)) => self.extend_low(Mnemonic::Mov, 4, 4, left),
            (Op::And, Some(mask @ 0..=0xffff_ffff)) => {
                let left = self.register(left);
                self.update(Mnemonic::And, 4, left, mask as i32)
            }
            (Op::And, None) if self.has(Feature::Bmi) => {
                return (self.special_mask(bytes, left, right))
                    .or_else(|| self.special_mask(bytes, right, left));
            }
            (Op::Xor, Some(-1)) => {
                let left = self.register(left);
                self.update_alone(Mnemonic::Not, bytes, left)
            }
            (Op::Mul, Some(factor @ 2..)) if factor.count_ones() == 1 => {
                let left = self.register(left);
                self.shift_left(bytes, left, factor.ilog2() as i32)
            }
            (Op::Mul, Some(factor)) => return self.multiply(bytes, left, factor),
            (_, None) if let Some(rotation) = self.rotation(op, left, right) => {
                let mnemonic = match rotation.is_left {
                    true => Mnemonic::Rol,
                    false => Mnemonic::Ror,
                };
                self.shift(mnemonic, ty, rotation.value, rotation.count)
            }
            (Op::Add, _) => {
                let sum = self.as_sum(op, &[left, right])?;
                let is_plain = !self.ir.is_constant(left) && !self.ir.is_constant(right)
                    || self.small_number(right).is_some();
                if sum.steps() < 2 && is_plain {
                    return None;
                }
                let address = self.address_of_sum(sum);
                let is_a_number = address.base.or(address.index).is_none();
                (!is_a_number).then(|| self.extend(Mnemonic::Lea, bytes, 8, address))?
            }
            _ => return None,
        })
    }

    /// `value & ~other`, or `value` without its lowest bit, as one instruction of BMI.
    fn special_mask(&mut self, bytes: u8, value: Value, mask: Value) -> Option<Register> {
        let (op, &[other, number]) = self.absorb(mask)? else {
            return None;
        };
        let operation = match (op, self.number(number)?) {
            (Op::Xor, -1) => {
                let args = [self.register(other).into(), self.register_or_memory(value)];
                computing(Mnemonic::Andn, bytes, &args)
            }
            (Op::Add, -1) if other == value => {
                computing(Mnemonic::Blsr, bytes, &[self.register(value).into()])
            }
            _ => return None,
        };
        Some(self.compute(Class::Int, operation))
    }

    /// `lea` multiplies by 3, 5 or 9 in a third of the time that `imul` takes, and a shift with
    /// one addition or subtraction takes two thirds.
    fn multiply(&mut self, bytes: u8, value: Value, factor: i64) -> Option<Register> {
        let bits = factor.trailing_zeros().min(62);
        if let odd @ (3 | 5 | 9) = factor >> bits {
            let value = self.register(value);
            let product = self.scaled_sum(bytes, value, value, odd - 1);
            return Some(self.shift_left(bytes, product, bits as i32));
        }
        if let Some(near @ 8..=0x4000_0000) =
            (factor.checked_add(1)).filter(|it| it.count_ones() == 1)
        {
            let value = self.register(value);
            let more = self.shift_left(bytes, value, near.ilog2() as i32);
            return Some(self.update(Mnemonic::Sub, bytes, more, value));
        }
        if (17..0x4000_0000).contains(&factor) && (factor - 1).count_ones() == 1 {
            let value = self.register(value);
            let less = self.shift_left(bytes, value, factor.ilog2() as i32);
            return Some(self.update(Mnemonic::Add, bytes, less, value));
        }
        let args = [
            self.register_or_memory(value),
            i32::try_from(factor).ok()?.into(),
        ];
        Some(self.compute(Class::Int, computing(Mnemonic::Imul, bytes, &args)))
    }

    fn scaled_sum(&mut self, bytes: u8, base: Register, index: Register, scale: i64) -> Register {
        let sum = Address {
            index: Some(index),
            scale: scale as u8,
            ..Address::new(base, 0)
        };
        self.extend(Mnemonic::Lea, bytes, 8, sum)
    }

    fn shift_left(&mut self, bytes: u8, value: Register, bits: i32) -> Register {
        match bits {
            0 => value,
            1 => self.update(Mnemonic::Add, bytes, value, value),
            _ => self.update(Mnemonic::Sal, bytes, value, bits),
        }
    }

    /// The processor takes the count modulo the width, and without BMI2 only from `%cl`.
    fn shift(&mut self, mnemonic: Mnemonic, ty: Type, value: Value, count: Value) -> Register {
        let (bytes, value) = (size(ty), self.register(value));
        let is_rotation = matches!(mnemonic, Mnemonic::Rol | Mnemonic::Ror);
        match self
            .number(count)
            .map(|bits| bits as i32 & (ty.bits() as i32 - 1))
        {
            Some(bits) if mnemonic == Mnemonic::Sal => self.shift_left(bytes, value, bits),
            Some(bits @ 1..) if is_rotation && self.has(Feature::Bmi2) => {
                let bits = match mnemonic {
                    Mnemonic::Rol => ty.bits() as i32 - bits,
                    _ => bits,
                };
                let rotation = computing(Mnemonic::Rorx, bytes, &[value.into(), bits.into()]);
                self.compute(Class::Int, rotation)
            }
            Some(bits) => self.update(mnemonic, bytes, value, bits),
            None => {
                let count = self.register(self.low_bits_of(count, ty.bits().ilog2()));
                if self.has(Feature::Bmi2) && !is_rotation {
                    let mnemonic = match mnemonic {
                        Mnemonic::Sal => Mnemonic::Shlx,
                        Mnemonic::Shr => Mnemonic::Shrx,
                        _ => Mnemonic::Sarx,
                    };
                    let shift = computing(mnemonic, bytes, &[value.into(), count.into()]);
                    return self.compute(Class::Int, shift);
                }
                let shifted = self.update(mnemonic, bytes, value, count);
                self.fix_operands(&[(2, RCX)]);
                shifted
            }
        }
    }

    /// Demands real registers for operands of the last instruction, by their indices.
    pub(super) fn fix_operands(&mut self, places: &[(usize, Register)]) {
        let last = self.code.last_mut().expect("one has just been emitted");
        for &(index, register) in places {
            last.operands[index] = last.operands[index].in_register(register);
        }
    }

    /// One instruction gives both the quotient and the remainder, so the other may be there already.
    fn divide(&mut self, mnemonic: Mnemonic, bytes: u8, args: &[Value]) -> [Register; 2] {
        let operands = (mnemonic, args[0], args[1]);
        if let Some(last) = &self.last_division
            && last.operands == operands
            && self.may_reuse(last.time)
            && !args.iter().any(|&arg| self.ir.is_variable(arg))
        {
            return last.results;
        }
        let (dividend, divisor) = (self.register(args[0]), self.register_or_memory(args[1]));
        let results = self.double_width(mnemonic, bytes, dividend, divisor);
        self.last_division = Some(Division {
            operands,
            results,
            time: self.now(),
        });
        results
    }

    /// Multiplies into, or divides, the pair `%rdx:%rax`, and gives those two, low word first.
    pub(super) fn double_width(
        &mut self,
        mnemonic: Mnemonic,
        bytes: u8,
        left: Register,
        right: Arg,
    ) -> [Register; 2] {
        let results = [(); 2].map(|()| self.new_result(Class::Int, bytes));
        let mut operation = Operation::new(Shape::Double, mnemonic, bytes, &[left.into(), right]);
        operation.results = results.into();
        self.push(operation.pack(Kind::Read));
        self.fix_operands(&[(0, RAX), (1, RDX), (2, RAX)]);
        results
    }

    fn multiply_high(&mut self, is_signed: bool, ty: Type, args: &[Value]) -> Register {
        if ty == Type::I64 {
            let mnemonic = match is_signed {
                true => Mnemonic::Imul,
                false => Mnemonic::Mul,
            };
            let (left, right) = (self.register(args[0]), self.register(args[1]));
            return self.double_width(mnemonic, 8, right, left.into())[1];
        }
        let (left, right) = (
            self.widen(args[0], is_signed),
            self.widen(args[1], is_signed),
        );
        let product = self.update(Mnemonic::Imul, 8, left, right);
        self.update(Mnemonic::Shr, 8, product, 32)
    }

    fn count_bits(&mut self, op: Op, ty: Type, value: Value) -> Register {
        let mnemonic = match op {
            Op::Popcount => Mnemonic::Popcnt,
            Op::Clz if self.has(Feature::Lzcnt) => Mnemonic::Lzcnt,
            Op::Clz => Mnemonic::Bsr,
            _ if self.has(Feature::Bmi) => Mnemonic::Tzcnt,
            _ => Mnemonic::Bsf,
        };
        let value = self.register_or_memory(value);
        let position = self.extend(mnemonic, size(ty), size(ty), value);
        match mnemonic {
            Mnemonic::Bsr => self.update(Mnemonic::Xor, 4, position, ty.bits() as i32 - 1),
            _ => position,
        }
    }

    /// Extends the low `from` bytes of `value`, which come straight from memory if they can.
    fn extend_low(&mut self, mnemonic: Mnemonic, bytes: u8, from: u8, value: Value) -> Register {
        let source = match self.pending_load(value) {
            Some((ty, address)) if ty.bytes() >= from.into() => self.address(address).into(),
            _ => Arg::Register(self.register(value)),
        };
        self.extend(mnemonic, bytes, from, source)
    }

    /// An `i32` or `i64` as a whole word.
    pub(super) fn widen(&mut self, value: Value, is_signed: bool) -> Register {
        match (self.ir.type_of(value), self.number(value), is_signed) {
            (Type::I64, ..) => return self.register(value),
            (_, Some(number), true) => return self.integer_constant(number),
            _ => {}
        }
        let register = self.register(value);
        let is_zero_extended = self.is_zero_extended.get(register.index()) == Some(&true);
        match (is_signed, self.pending_load(value)) {
            (true, _) if self.sign_extended_loads.contains(&value) => register,
            (true, Some((ty @ (MemoryType::S8 | MemoryType::S16), _))) => {
                self.extend_low(Mnemonic::Movsx, 8, ty.bytes() as u8, value)
            }
            _ if is_zero_extended && (!is_signed || self.ir.is_non_negative(value)) => register,
            // A plain move takes no time, where an extension takes a cycle.
            (true, _) if !self.ir.is_non_negative(value) => {
                self.extend_low(Mnemonic::Movsxd, 8, 4, value)
            }
            _ => self.extend_low(Mnemonic::Mov, 4, 4, value),
        }
    }

    /// `sext`, `zext` or `trunc`.
    pub(super) fn resize(&mut self, op: Op, to: Type, value: Value) -> Parts {
        if op == Op::Trunc {
            return smallvec![self.register(value)];
        }
        let low = self.widen(value, op == Op::SExt);
        match (to, op) {
            (Type::I64, _) => smallvec![low],
            (_, Op::SExt) => smallvec![low, self.update(Mnemonic::Sar, 8, low, 63)],
            _ => smallvec![low, self.integer_constant(0)],
        }
    }
}
