//! Loads, stores and block copies. No access needs to be aligned.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Kind, Register};
use callpipe_ir::{self as ir, MemoryType, Op, Ordering, Type, Value};
use cranelift_entity::EntityRef;
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::integer::{as_written, updating_mnemonic};
use super::{Selector, computing, is_sse};
use crate::backend::{Address, Arg, memory_move};

/// A longer copy or fill than this calls the library.
const MOST_INLINE_BYTES: u64 = 192;

/// A struct this small has often just been written member by member. A load that spans two stores
/// must wait until both have reached the cache, so it is copied in words.
const MOST_BYTES_BY_WORDS: u64 = 32;

/// The offsets and sizes of the fewest accesses of up to `widest` bytes that cover `bytes`. The last
/// may overlap the one before it.
fn chunks(bytes: u32, widest: u32) -> impl Iterator<Item = (u32, u8)> {
    let size = 1 << bytes.clamp(1, widest).ilog2();
    (0..bytes).step_by(size as usize).map(move |offset| {
        let own = (bytes - offset).next_power_of_two().min(size);
        (offset.min(bytes - own), own as u8)
    })
}

impl Selector<'_> {
    fn load_as(&mut self, kind: Kind, ty: MemoryType, from: Address) -> Parts {
        let (bytes, value) = (ty.bytes() as u8, ty.value_type());
        let class = match is_sse(value) {
            true => Class::Float,
            false => Class::Int,
        };
        let (mnemonic, result_bytes) = match ty {
            MemoryType::S8 | MemoryType::S16 => (Mnemonic::Movsx, 4),
            MemoryType::U8 | MemoryType::U16 => (Mnemonic::Movzx, 4),
            MemoryType::F80 => {
                self.effect(Mnemonic::Fld, bytes, &[from.into()]);
                return self.pop_long_double();
            }
            MemoryType::I128 | MemoryType::F128 => {
                let word = |offset| self.load_as(kind, MemoryType::I64, from.plus(offset))[0];
                return [0, 8].map(word)[..].into();
            }
            _ => (memory_move(class, bytes), bytes),
        };
        let load = computing(mnemonic, result_bytes, &[from.into()]).reading(bytes);
        smallvec![self.compute_as(kind, class, load)]
    }

    pub(super) fn load(&mut self, ty: impl Into<MemoryType>, from: Address) -> Parts {
        self.load_as(Kind::Read, ty.into(), from)
    }

    pub(super) fn load_word(&mut self, from: Address) -> Register {
        self.load(Type::I64, from)[0]
    }

    /// Stores the low `bytes` of a register, or a literal.
    pub(super) fn store_low(&mut self, to: Address, bytes: u8, value: impl Into<Arg>) {
        let value = value.into();
        let class = value.registers().next().map_or(Class::Int, Register::class);
        self.effect(memory_move(class, bytes), bytes, &[to.into(), value]);
    }

    pub(super) fn store(&mut self, ty: MemoryType, to: Address, parts: &[Register]) {
        match *parts {
            [low, _] if self.long_doubles.contains_key(&low) => {
                self.push_long_double(parts);
                self.effect(Mnemonic::Fstp, 10, &[to.into()]);
            }
            [low, high] => {
                self.store_low(to, 8, low);
                self.store_low(to.plus(8), ty.bytes() as u8 - 8, high);
            }
            _ => self.store_low(to, ty.bytes() as u8, parts[0]),
        }
    }

    /// Stores a value of the IR, straight from the instruction if it is a small constant.
    pub(super) fn store_value(&mut self, ty: MemoryType, to: Address, value: Value) {
        let number = self.ir.as_number(value).filter(|_| ty.bytes() <= 8);
        let signed = |number| MemoryType::int(ty.bytes(), true).wrap(number);
        match number.and_then(|number| i32::try_from(signed(number)).ok()) {
            Some(literal) => self.store_low(to, ty.bytes() as u8, literal),
            None => {
                let parts = self.parts(self.low_bits_of(value, ty.bytes() * 8));
                self.store(ty, to, &parts);
            }
        }
    }

    /// A load, a store or an atomic operation.
    pub(super) fn access(&mut self, instruction: &ir::Instruction) -> Parts {
        let access = (instruction.access()).expect("the verifier has seen the detail");
        let args = &instruction.args[..];
        match instruction.op {
            // The processor keeps every order but that of a store before a load.
            Op::Load if access.is_plain() => {
                let from = self.address(args[0]);
                return (self.load_extended(instruction, access.ty, from))
                    .unwrap_or_else(|| self.load(access.ty, from));
            }
            Op::Load => {
                let from = self.address(args[0]);
                return self.load_as(Kind::Effect, access.ty, from);
            }
            Op::Store if access.ordering != Some(Ordering::Sequential) => {}
            _ => return self.atomic_update(instruction, access.ty),
        }
        if !access.is_plain() || self.update_in_memory(access.ty, args[0], args[1]).is_none() {
            let to = self.address(args[0]);
            self.store_value(access.ty, to, args[1]);
        }
        Parts::new()
    }

    /// Loads a signed number as a whole word, if a `sext` will want that. It costs the load nothing,
    /// and its other users ignore the upper half.
    fn load_extended(
        &mut self,
        load: &ir::Instruction,
        ty: MemoryType,
        from: Address,
    ) -> Option<Parts> {
        let result = load.result.filter(|&result| !self.ir.is_variable(result))?;
        let mnemonic = match ty {
            _ if !self.uses[result.index()].is_extended => return None,
            MemoryType::I32 => Mnemonic::Movsxd,
            MemoryType::S8 | MemoryType::S16 => Mnemonic::Movsx,
            _ => return None,
        };
        let load = computing(mnemonic, 8, &[from.into()]).reading(ty.bytes() as u8);
        self.sign_extended_loads.insert(result);
        Some(smallvec![self.compute_as(Kind::Read, Class::Int, load)])
    }

    /// Emits `*address op= x` as one instruction, if that is what storing `value` amounts to.
    fn update_in_memory(&mut self, ty: MemoryType, address: Value, value: Value) -> Option<()> {
        let bits = ty.bytes() * 8;
        let value = Some(self.low_bits_of(value, bits)).filter(|_| self.is_private(value))?;
        let (op, &[left, right]) = self.absorb(value)? else {
            return None;
        };
        let mnemonic = updating_mnemonic(op).filter(|_| op != Op::Mul && bits <= 64)?;
        let is_old_value = |value| {
            (self.pending_load(value)).is_some_and(|(loaded, from)| {
                loaded.bytes() == ty.bytes() && self.is_same_address(from, address)
            })
        };
        let other = match (is_old_value(left), is_old_value(right)) {
            (true, _) => right,
            (_, true) if op != Op::Sub => left,
            _ => return None,
        };
        let change = match self.register_or_literal(other) {
            Arg::Literal(number) => {
                (MemoryType::int(ty.bytes(), true).wrap(number.into()) as i32).into()
            }
            register => register,
        };
        let (to, (mnemonic, change)) = (self.address(address), as_written(mnemonic, change));
        self.effect(mnemonic, ty.bytes() as u8, &[to.into(), change]);
        Some(())
    }

    /// Unoptimised code computes the address of a member afresh for each access.
    fn is_same_address(&self, a: Value, b: Value) -> bool {
        let [first, second] = [a, b].map(|address| self.look_through(address));
        a == b || matches!(first, Some((Op::Add, _))) && first == second
    }

    /// Loads up to 16 bytes into one register of `class`, and touches no others.
    pub(super) fn load_bytes(&mut self, class: Class, from: Address, bytes: u32) -> Register {
        if class == Class::Float {
            let bytes = 1 << bytes.ilog2();
            let load = computing(memory_move(class, bytes), bytes, &[from.into()]);
            return self.compute(class, load);
        }
        let mut whole = None;
        for (offset, size) in chunks(bytes, 8) {
            let mut chunk = self.load(MemoryType::int(size.into(), false), from.plus(offset))[0];
            if let Some(lower) = whole {
                chunk = self.update(Mnemonic::Sal, 8, chunk, offset as i32 * 8);
                chunk = self.update(Mnemonic::Or, 8, chunk, lower);
            }
            whole = Some(chunk);
        }
        whole.expect("a piece is not empty")
    }

    /// Stores the low bytes of a register, and touches no others.
    pub(super) fn store_bytes(&mut self, to: Address, bytes: u32, register: Register) {
        if register.class() == Class::Float {
            return self.store_low(to, 1 << bytes.ilog2(), register);
        }
        for (offset, size) in chunks(bytes, 8) {
            let chunk = match offset {
                0 => register,
                _ => self.update(Mnemonic::Shr, 8, register, offset as i32 * 8),
            };
            self.store_low(to.plus(offset), size, chunk);
        }
    }

    pub(super) fn copy_memory(&mut self, to: Address, from: Address, bytes: u64) {
        if bytes > MOST_INLINE_BYTES {
            let (to, from) = (self.lea(to), self.lea(from));
            let count = self.integer_constant(bytes as i64);
            return self.call_library("memcpy", &[to, from, count]);
        }
        let widest = if bytes > MOST_BYTES_BY_WORDS { 16 } else { 8 };
        for (offset, size) in chunks(bytes as u32, widest) {
            let class = if size == 16 { Class::Float } else { Class::Int };
            let chunk = self.load_bytes(class, from.plus(offset), size.into());
            self.store_low(to.plus(offset), size, chunk);
        }
    }

    fn fill_memory(&mut self, to: Address, byte: u8, bytes: u32) {
        let word = self.number_arg(i64::from_ne_bytes([byte; 8]));
        let zeros = (byte == 0 && bytes >= 16)
            .then(|| self.compute(Class::Float, computing(Mnemonic::Pxor, 16, &[])));
        for (offset, size) in chunks(bytes, if zeros.is_some() { 16 } else { 8 }) {
            let pattern = zeros.filter(|_| size == 16).map_or(word, Arg::from);
            self.store_low(to.plus(offset), size, pattern);
        }
    }

    pub(super) fn prefetch(&mut self, address: Value, locality: Value) {
        let mnemonic = match self.number(locality) {
            Some(0) => Mnemonic::Prefetchnta,
            Some(1) => Mnemonic::Prefetcht2,
            Some(2) => Mnemonic::Prefetcht1,
            _ => Mnemonic::Prefetcht0,
        };
        let address = self.address(address);
        self.effect(mnemonic, 1, &[address.into()]);
    }

    /// `memcopy` or `memset`.
    pub(super) fn block_operation(&mut self, op: Op, args: &[Value]) {
        let bytes = self.number(args[2]).map(|bytes| bytes as u64);
        match (op, bytes, self.number(args[1])) {
            (Op::MemCopy, Some(bytes), _) => {
                let (to, from) = (self.address(args[0]), self.address(args[1]));
                self.copy_memory(to, from, bytes);
            }
            (Op::MemSet, Some(bytes @ ..=MOST_INLINE_BYTES), Some(byte)) => {
                let to = self.address(args[0]);
                self.fill_memory(to, byte as u8, bytes as u32);
            }
            _ => {
                let args = [0, 1, 2].map(|index| self.register(args[index]));
                let name = if op == Op::MemSet { "memset" } else { "memcpy" };
                self.call_library(name, &args);
            }
        }
    }
}
