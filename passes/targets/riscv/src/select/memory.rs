//! Loads, stores, block copies and the stack pointer.
//!
//! By default accesses need not be aligned: Linux on RISC-V guarantees that misaligned ones work.
//! Under `strict-align`, an [`Address`] knows how far it is aligned, and what is wider goes in pieces.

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
    /// The widest access that may be made there, if there is a limit.
    align: Option<u32>,
}

impl Address {
    pub fn new(base: Register, offset: impl Into<Immediate>) -> Self {
        Self {
            base,
            offset: offset.into(),
            align: None,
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
        Self {
            offset,
            align: self.align.map(|align| align_after(align, bytes)),
            ..self
        }
    }

    fn limit(self, bytes: u32) -> u32 {
        self.align.map_or(bytes, |align| align.min(bytes))
    }

    fn variant(self) -> u8 {
        (if matches!(self.offset, Immediate::Symbol(..)) {
            Modifier::Lo
        } else {
            Modifier::None
        }) as u8
    }
}

/// The alignment of what lies `offset` bytes after something that has the alignment `align`.
fn align_after(align: u32, offset: i64) -> u32 {
    1 << (i64::from(align) | offset).trailing_zeros()
}

impl Selector<'_> {
    /// `address`, which is known to be a multiple of `align` and of no more.
    pub(super) fn aligned_to(&self, address: Address, align: u32) -> Address {
        Address {
            align: self.is_strictly_aligned.then_some(align),
            ..address
        }
    }

    /// As [`Self::area`], where the IR promises no more alignment than `align`. A slot or a symbol
    /// may be seen to have more.
    pub(super) fn loose_area(&mut self, address: Value, align: u32) -> Address {
        let seen = match self.ir.as_constant(address) {
            _ if !self.is_strictly_aligned => 1,
            Some(Constant::Slot(slot, offset)) => align_after(self.ir[slot].align, offset),
            Some(Constant::Symbol(name, offset)) => (self.ir.symbol(self.header, name))
                .filter(|symbol| symbol.is_definitive())
                .map_or(1, |symbol| align_after(symbol.align, offset)),
            _ => 1,
        };
        let area = self.area(address);
        self.aligned_to(area, align.max(seen))
    }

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

    /// Whether the instructions that move a `ty` need more alignment than `address` has.
    fn is_too_loose(&self, ty: MemoryType, address: Address) -> bool {
        let bytes = ty.bytes() / self.part_count(ty.value_type()) as u32;
        address.limit(bytes) < bytes
    }

    /// Whether a `ty` is the low bytes of one integer register.
    fn is_plain_integer(&self, ty: MemoryType) -> bool {
        !ty.value_type().is_float() && self.part_count(ty.value_type()) == 1
    }

    /// A new slot, by way of which any other type goes to or from a place that is too loose for it.
    fn staging_slot(&mut self, ty: MemoryType) -> Address {
        Address::of_slot(self.new_slot(ty.bytes().into(), ty.bytes()))
    }

    fn load_in_pieces(&mut self, kind: Kind, ty: MemoryType, from: Address) -> Parts {
        if self.is_plain_integer(ty) {
            let is_signed = ty != MemoryType::U16;
            return [self.gather(kind, from, ty.bytes(), is_signed)][..].into();
        }
        let slot = self.staging_slot(ty);
        self.copy_chunks(kind, slot, from, ty.bytes());
        self.load(ty, slot)
    }

    fn store_in_pieces(&mut self, ty: MemoryType, to: Address, parts: &[Register]) {
        if self.is_plain_integer(ty) {
            return self.store_bytes(to, ty.bytes(), parts[0]);
        }
        let slot = self.staging_slot(ty);
        self.store(ty, slot, parts);
        self.copy_chunks(Kind::Read, to, slot, ty.bytes());
    }

    fn load_as(&mut self, kind: Kind, ty: MemoryType, from: Address) -> Parts {
        if self.is_too_loose(ty, from) {
            return self.load_in_pieces(kind, ty, from);
        }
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
        if self.is_too_loose(ty.into(), to) {
            return self.store_in_pieces(ty.into(), to, parts);
        }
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
        // An atomic access in pieces would not be atomic, so it is left to trap.
        let address =
            if self.is_strictly_aligned && access.is_unaligned && access.ordering.is_none() {
                self.loose_area(instruction.args[0], 1)
            } else {
                let room = if is_lone { 0 } else { OFFSET_HEADROOM };
                self.address_with_room(instruction.args[0], room)
            };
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

    /// The offsets and types of the fewest accesses that cover `bytes`, each at most `widest`.
    fn chunks(bytes: u32, widest: u32) -> impl Iterator<Item = (u32, MemoryType)> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let size = 1 << (bytes - offset).min(widest).checked_ilog2()?;
            offset += size;
            Some((offset - size, MemoryType::int(size, false)))
        })
    }

    /// The bytes in the widest integer that can be moved to or from `address`.
    fn widest(&self, address: Address) -> u32 {
        address.limit(self.processor.word_bytes())
    }

    /// Loads up to a word's worth of bytes, and touches no others.
    pub(super) fn load_bytes(&mut self, from: Address, bytes: u32) -> Register {
        // Four bytes come sign-extended, as from one `lw`.
        self.gather(Kind::Read, from, bytes, bytes == 4)
    }

    fn gather(&mut self, kind: Kind, from: Address, bytes: u32, is_signed: bool) -> Register {
        Self::chunks(bytes, self.widest(from)).fold(ZERO, |so_far, (offset, ty)| {
            let (from, is_last) = (from.plus(offset), offset + ty.bytes() == bytes);
            let load = if ty == MemoryType::I32 && !is_last {
                Op::Lwu
            } else {
                let ty = MemoryType::int(ty.bytes(), is_signed && is_last);
                self.memory_ops(ty).0
            };
            let chunk = self.compute(kind, load, &[from.base], from.offset, 0);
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
        for (offset, ty) in Self::chunks(bytes, self.widest(to)) {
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

    fn is_short_at(&self, bytes: u64, address: Address) -> bool {
        bytes <= MOST_INLINE_STORES * u64::from(self.widest(address))
    }

    pub(super) fn copy_memory(&mut self, to: Address, from: Address, bytes: u64) {
        if !self.is_short_at(bytes, to) || !self.is_short_at(bytes, from) {
            let args = [
                self.address_register(to),
                self.address_register(from),
                self.integer_constant(bytes as i64),
            ];
            return self.call_library("memcpy", &args);
        }
        self.copy_chunks(Kind::Read, to, from, bytes as u32);
    }

    fn copy_chunks(&mut self, kind: Kind, to: Address, from: Address, bytes: u32) {
        for (offset, ty) in Self::chunks(bytes, self.widest(to).min(self.widest(from))) {
            let chunk = self.load_as(kind, ty, from.plus(offset));
            self.store(ty, to.plus(offset), &chunk);
        }
    }

    fn fill_memory(&mut self, to: Address, byte: u8, bytes: u32) {
        if !self.is_short_at(bytes.into(), to) {
            let [byte, bytes] = [byte.into(), bytes.into()].map(|it| self.integer_constant(it));
            let to = self.address_register(to);
            return self.call_library("memset", &[to, byte, bytes]);
        }
        let pattern = self.integer_constant(
            self.processor
                .word_type()
                .wrap(i128::from_ne_bytes([byte; 16])) as i64,
        );
        Self::chunks(bytes, self.widest(to))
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
                let [to, from] =
                    [0, 1].map(|it| self.loose_area(args[it], instruction.alignment()));
                self.copy_memory(to, from, bytes);
            }
            (Ir::MemSet, Some(bytes), Some(byte)) => {
                let to = self.loose_area(args[0], instruction.alignment());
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
