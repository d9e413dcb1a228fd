//! Loads, stores, block copies and the stack pointer.
//!
//! Accesses need not be aligned: Linux on RISC-V guarantees that misaligned ones work.

use callpipe_codegen::select::{Stack, Values};
use callpipe_codegen::{self as machine, Immediate, Kind, Register};
use callpipe_ir::{self as ir, Constant, MemoryType, Op as Ir, Value};

use super::{Parts, Selector};
use crate::backend::{SP, ZERO, fits_immediate};
use crate::isa::Op;
use crate::syntax::Modifier;

/// A longer copy or fill than this many stores calls the library.
const MOST_INLINE_STORES: u64 = 12;

/// Room kept in an offset for the later words of one access or block copy.
const OFFSET_HEADROOM: i64 = 128;

/// What a load or store names: a register and an offset.
#[derive(Clone, Copy)]
pub struct Address {
    base: Register,
    offset: Immediate,
}

impl Address {
    pub fn new(base: Register, offset: impl Into<Immediate>) -> Self {
        Self {
            base,
            offset: offset.into(),
        }
    }

    pub fn of_slot(slot: machine::Slot) -> Self {
        Self::new(SP, Immediate::Slot(slot, 0))
    }

    /// A little further on. Only a lone access has a `%lo` as its offset, and that never moves.
    pub fn plus(self, bytes: u32) -> Self {
        let bytes = i64::from(bytes);
        let offset = match self.offset {
            Immediate::Number(offset) => Immediate::Number(offset + bytes),
            Immediate::Slot(slot, offset) => Immediate::Slot(slot, offset + bytes),
            Immediate::Incoming(offset) => Immediate::Incoming(offset + bytes),
            other => other,
        };
        Self { offset, ..self }
    }

    fn variant(self) -> u8 {
        (if matches!(self.offset, Immediate::Symbol(..)) {
            Modifier::Lo
        } else {
            Modifier::None
        }) as u8
    }
}

impl Selector<'_> {
    /// The address of several accesses, which [`Address::plus`] can step through.
    pub(super) fn area(&mut self, address: Value) -> Address {
        self.address_with_room(address, OFFSET_HEADROOM)
    }

    fn address_with_room(&mut self, address: Value, room: i64) -> Address {
        match (self.ir.as_constant(address), self.look_through(address)) {
            (Some(Constant::Slot(slot, offset)), _) => {
                if let Some(place) = self.place_in(slot, offset) {
                    return Address::new(SP, place);
                }
            }
            (Some(Constant::Symbol(name, offset)), _) if room == 0 => {
                if let Some(address) = self.symbol_access(name, offset) {
                    return address;
                }
            }
            (_, Some((Ir::Add, &[base, offset]))) => {
                if let Some(offset) = self
                    .immediate(offset)
                    .filter(|offset| fits_immediate(offset + room))
                {
                    return Address::new(self.register(base), offset);
                }
            }
            _ => {}
        }
        Address::new(self.register(address), 0)
    }

    /// The load and store for one register's worth of `ty`.
    fn memory_ops(&self, ty: MemoryType) -> (Op, Op) {
        match ty {
            MemoryType::S8 => (Op::Lb, Op::Sb),
            MemoryType::U8 => (Op::Lbu, Op::Sb),
            MemoryType::S16 => (Op::Lh, Op::Sh),
            MemoryType::U16 => (Op::Lhu, Op::Sh),
            MemoryType::F32 if self.processor.has_float(ty.value_type()) => (Op::Flw, Op::Fsw),
            MemoryType::F64 if self.processor.has_float(ty.value_type()) => (Op::Fld, Op::Fsd),
            _ if ty.bytes().min(self.processor.word_bytes()) == 4 => (Op::Lw, Op::Sw),
            _ => (Op::Ld, Op::Sd),
        }
    }

    fn load_as(&mut self, kind: Kind, ty: MemoryType, from: Address) -> Parts {
        let (load, word) = (self.memory_ops(ty).0, self.processor.word_bytes());
        let words = (0..self.part_count(ty.value_type()) as u32).map(|part| from.plus(part * word));
        words
            .map(|from| self.compute(kind, load, &[from.base], from.offset, from.variant()))
            .collect()
    }

    pub(super) fn load(&mut self, ty: impl Into<MemoryType>, from: Address) -> Parts {
        self.load_as(Kind::Read, ty.into(), from)
    }

    pub(super) fn store(
        &mut self,
        ty: impl Into<MemoryType> + Copy,
        to: Address,
        parts: &[Register],
    ) {
        for (index, &part) in (0..).zip(parts) {
            let to = to.plus(index * self.processor.word_bytes());
            self.effect(
                self.memory_ops(ty.into()).1,
                &[part, to.base],
                to.offset,
                to.variant(),
            );
        }
    }

    pub(super) fn load_word(&mut self, from: Address) -> Register {
        self.load(self.processor.word_type(), from)[0]
    }

    pub(super) fn store_word(&mut self, to: Address, word: Register) {
        self.store(self.processor.word_type(), to, &[word]);
    }

    /// A load, a store or an atomic operation.
    pub(super) fn access(&mut self, instruction: &ir::Instruction) -> Parts {
        let access = instruction
            .access()
            .expect("the verifier has seen the detail");
        if !matches!(instruction.op, Ir::Load | Ir::Store) {
            return self.atomic_update(instruction, access);
        }
        let is_lone = self.part_count(access.ty.value_type()) == 1;
        let address = self.address_with_room(
            instruction.args[0],
            if is_lone { 0 } else { OFFSET_HEADROOM },
        );
        self.fence_before(instruction.op, access.ordering);
        let mut loaded = Parts::new();
        if let Some(&value) = instruction.args.get(1) {
            let parts = if access.ty.bytes() <= 4 {
                [self.low_half(value)][..].into()
            } else {
                self.parts(value)
            };
            self.store(access.ty, address, &parts);
        } else {
            loaded = self.load_as(
                if access.is_plain() {
                    Kind::Read
                } else {
                    Kind::Effect
                },
                access.ty,
                address,
            );
        }
        self.fence_after(instruction.op, access.ordering);
        loaded
    }

    /// The offsets and types of the fewest accesses that cover `bytes`.
    fn chunks(&self, bytes: u32) -> impl Iterator<Item = (u32, MemoryType)> + use<> {
        let (word, mut offset) = (self.processor.word_bytes(), 0);
        std::iter::from_fn(move || {
            let size = 1 << (bytes - offset).min(word).checked_ilog2()?;
            offset += size;
            Some((offset - size, MemoryType::int(size, false)))
        })
    }

    /// Loads up to a word's worth of bytes, and touches no others.
    pub(super) fn load_bytes(&mut self, from: Address, bytes: u32) -> Register {
        self.chunks(bytes).fold(ZERO, |so_far, (offset, ty)| {
            let from = from.plus(offset);
            let load = if ty == MemoryType::I32 && bytes > 4 {
                Op::Lwu
            } else {
                self.memory_ops(ty).0
            };
            let chunk = self.compute(Kind::Read, load, &[from.base], from.offset, 0);
            let placed = if offset == 0 {
                chunk
            } else {
                self.op_with(Op::Slli, chunk, i64::from(offset) * 8)
            };
            self.op_or_zero(Op::Or, so_far, placed)
        })
    }

    /// Stores the low bytes of a word, and touches no others.
    pub(super) fn store_bytes(&mut self, to: Address, bytes: u32, word: Register) {
        for (offset, ty) in self.chunks(bytes) {
            let chunk = if offset == 0 {
                word
            } else {
                self.op_with(Op::Srli, word, i64::from(offset) * 8)
            };
            self.store(ty, to.plus(offset), &[chunk]);
        }
    }

    pub(super) fn address_register(&mut self, address: Address) -> Register {
        match address.offset {
            Immediate::Number(0) if address.base != SP => address.base,
            offset => self.op_with(Op::Addi, address.base, offset),
        }
    }

    fn is_short(&self, bytes: u64) -> bool {
        bytes <= MOST_INLINE_STORES * u64::from(self.processor.word_bytes())
    }

    pub(super) fn copy_memory(&mut self, to: Address, from: Address, bytes: u64) {
        if !self.is_short(bytes) {
            let args = [
                self.address_register(to),
                self.address_register(from),
                self.integer_constant(bytes as i64),
            ];
            return self.call_library("memcpy", &args);
        }
        for (offset, ty) in self.chunks(bytes as u32) {
            let chunk = self.load(ty, from.plus(offset));
            self.store(ty, to.plus(offset), &chunk);
        }
    }

    fn fill_memory(&mut self, to: Address, byte: u8, bytes: u32) {
        let pattern = self.integer_constant(
            self.processor
                .word_type()
                .wrap(i128::from_ne_bytes([byte; 16])) as i64,
        );
        self.chunks(bytes)
            .for_each(|(offset, ty)| self.store(ty, to.plus(offset), &[pattern]));
    }

    /// The operations whose operands are all addresses and sizes.
    pub(super) fn memory_operation(&mut self, instruction: &ir::Instruction) -> Option<Register> {
        let args = &instruction.args[..];
        let short_size = args
            .get(2)
            .and_then(|&size| self.number(size))
            .map(|size| size as u64)
            .filter(|&size| self.is_short(size));
        match (
            instruction.op,
            short_size,
            args.get(1).and_then(|&byte| self.number(byte)),
        ) {
            (Ir::MemCopy, Some(bytes), _) => {
                let (to, from) = (self.area(args[0]), self.area(args[1]));
                self.copy_memory(to, from, bytes);
            }
            (Ir::MemSet, Some(bytes), Some(byte)) => {
                let to = self.area(args[0]);
                self.fill_memory(to, byte as u8, bytes as u32);
            }
            (op @ (Ir::MemCopy | Ir::MemSet), ..) => {
                let args = [0, 1, 2].map(|index| self.register(args[index]));
                self.call_library(
                    if op == Ir::MemCopy {
                        "memcpy"
                    } else {
                        "memset"
                    },
                    &args,
                );
            }
            (Ir::Fence, ..) => self.full_fence(),
            (Ir::Expire | Ir::Prefetch, ..) => {}
            (Ir::VaStart, ..) => self.va_start(args[0]),
            (Ir::VaArgAggregate, ..) => self.va_arg_aggregate(instruction),
            (Ir::ThreadAddress, ..) => return Some(self.thread_address(args[0])),
            (Ir::ReturnAddress, ..) => return Some(self.return_address()),
            _ => return self.stack_operation(instruction),
        }
        None
    }

    /// A function with a frame pointer always saves `ra`, before any other register.
    fn return_address(&mut self) -> Register {
        self.out.has_frame_pointer = true;
        let depth = self.out.variadic_bytes as i64 + i64::from(self.processor.word_bytes());
        self.load_word(Address::new(SP, Immediate::Incoming(-depth)))
    }
}
