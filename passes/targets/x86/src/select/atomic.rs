//! Atomic updates. Each is a full barrier, which serves for every memory order.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Kind, Register};
use callpipe_ir::{self as ir, MemoryType, Op, Value};
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::Selector;
use crate::backend::{Address, Operation, RAX, RDX, Shape};

impl Selector<'_> {
    fn as_word(&mut self, value: Value) -> Register {
        match self.register(value) {
            float if float.class() == Class::Float => self.bits_of(self.ir.type_of(value), float),
            word => word,
        }
    }

    /// Also does a sequentially consistent store, as an exchange.
    pub(super) fn atomic_update(&mut self, instruction: &ir::Instruction, ty: MemoryType) -> Parts {
        let (args, bytes) = (&instruction.args[..], ty.bytes() as u8);
        let memory = Address::new(self.register(args[0]), 0).into();
        let value = self.as_word(args[args.len() - 1]).into();
        let mnemonic = match instruction.op {
            Op::AtomicAdd => Mnemonic::Xadd,
            Op::AtomicAnd => Mnemonic::And,
            Op::AtomicOr => Mnemonic::Or,
            Op::AtomicXor => Mnemonic::Xor,
            Op::CompareSwap => Mnemonic::Cmpxchg,
            _ => Mnemonic::Xchg,
        };
        let is_bitwise = matches!(mnemonic, Mnemonic::And | Mnemonic::Or | Mnemonic::Xor);
        if is_bitwise && instruction.result.is_some_and(|old| self.is_unused(old)) {
            let update = Operation::new(Shape::Locked, mnemonic, bytes, &[memory, value]);
            self.push(update.pack(Kind::Effect));
            return smallvec![self.integer_constant(0)];
        }

        let old = self.out.new_register(Class::Int);
        let mut exchange =
            Operation::new(Shape::Exchange, mnemonic, bytes, &[memory, value]).giving(old);
        let other_place = match mnemonic {
            Mnemonic::Cmpxchg => {
                exchange.args.push(self.as_word(args[1]).into());
                (3, RAX)
            }
            _ if is_bitwise => {
                exchange.results.push(self.out.new_register(Class::Int));
                (1, RDX)
            }
            _ => (2, RAX),
        };
        self.push(exchange.pack(Kind::Effect));
        self.fix_operands(&[(0, RAX), other_place]);
        smallvec![match ty {
            MemoryType::S8 | MemoryType::S16 => self.extend(Mnemonic::Movsx, 4, bytes, old),
            MemoryType::U8 | MemoryType::U16 => self.extend(Mnemonic::Movzx, 4, bytes, old),
            MemoryType::F32 | MemoryType::F64 => self.float_of_bits(ty.value_type(), old),
            _ => old,
        }]
    }
}
