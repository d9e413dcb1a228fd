//! Loads and stores of lanes that lie side by side. None touches a byte beyond its vector.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Register};
use callpipe_ir::{Lane, Op, Type, Value, VectorType};
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::{Selector, XMM, computing};
use crate::backend::{Address, Arg, memory_move};
use crate::features::Feature;

/// A vector as the last operand of an instruction, which may read it from memory.
pub struct Source {
    pub parts: Parts,
    /// Where it is, and the size of each part.
    memory: Option<(Address, u8)>,
}

impl Source {
    pub fn in_registers(parts: Parts) -> Self {
        Self {
            parts,
            memory: None,
        }
    }

    pub fn is_in_memory(&self) -> bool {
        self.memory.is_some()
    }

    pub fn arg(&self, part: usize) -> Arg {
        match self.memory {
            Some((address, bytes)) => address.plus(part as i64 * i64::from(bytes)).into(),
            None => self.parts[part].into(),
        }
    }
}

fn masked_move(lane: Lane) -> Mnemonic {
    match lane.bits() {
        32 => Mnemonic::Vmaskmovps,
        _ => Mnemonic::Vmaskmovpd,
    }
}

impl Selector<'_> {
    /// The address of the load that made `value`, if the instruction in hand may do it.
    pub(super) fn pending_vector_load(&self, value: Value) -> Option<Value> {
        match self.absorb(value)? {
            (Op::VLoad, &[address, _]) if self.carriers.contains_key(&address) => None,
            (Op::VLoad, &[address, _]) if self.may_load_again(value) => Some(address),
            _ => None,
        }
    }

    pub(super) fn vector_source(&mut self, value: Value) -> Source {
        let ty = self.ir.vector_type_of(value);
        // Without AVX, an operand in memory must be aligned.
        let may_fold = self.has(Feature::Avx) && ty.bytes() >= XMM.into();
        let address = self.pending_vector_load(value).filter(|_| may_fold);
        Source {
            parts: self.parts(value),
            memory: address.map(|address| (self.address(address), self.part_bytes(ty))),
        }
    }

    /// The register that stands in for the object at `address`, if there is one.
    pub(in crate::select) fn carried(&self, address: Value) -> Option<Register> {
        self.carriers.get(&address).copied().flatten()
    }

    /// Lets the one register in `parts` stand in for the object at `address`, if that needs no memory.
    pub(in crate::select) fn carry(&mut self, address: Value, parts: &[Register]) -> bool {
        if !self.carriers.contains_key(&address) {
            return false;
        }
        let register = match self.is_mutable(parts[0]) {
            true => self.copy_of(parts[0]),
            false => parts[0],
        };
        self.carriers.insert(address, Some(register));
        true
    }

    /// The parts of a mask, with any lanes beyond the vector's turned off.
    fn exact_mask(&mut self, mask: Value) -> Parts {
        let (ty, parts) = (self.ir.vector_type_of(mask), self.parts(mask));
        if ty.bytes() >= XMM.into() {
            return parts;
        }
        let own = self.constant_lanes(self.format(ty), (0..ty.count()).map(|_| -1));
        smallvec![self.two(Mnemonic::Pand, XMM, parts[0], own)]
    }

    pub(super) fn load_vector(
        &mut self,
        ty: VectorType,
        from: Value,
        mask: Option<Value>,
    ) -> Parts {
        if let Some(register) = self.carried(from) {
            return smallvec![register];
        }
        let (from, bytes) = (self.address(from), self.part_bytes(ty));
        let masks = mask.map(|mask| self.exact_mask(mask));
        let size = ty.bytes().min(bytes.into()) as u8;
        let count = self.vector_parts(ty);
        let load = |index: usize| {
            let from = from.plus(index as i64 * i64::from(bytes));
            let operation = match &masks {
                Some(masks) => {
                    let args = [masks[index].into(), from.into()];
                    computing(masked_move(ty.lane()), bytes, &args)
                }
                None if size < 4 => {
                    let word = self.load_bytes(Class::Int, from, size.into());
                    return self.float_of_bits(Type::F32, word);
                }
                None => {
                    computing(memory_move(Class::Float, size), bytes, &[from.into()]).reading(size)
                }
            };
            self.packed(operation)
        };
        (0..count).map(load).collect()
    }

    pub(super) fn store_vector(&mut self, to: Value, value: Value, mask: Option<Value>) {
        let (masks, parts) = (mask.map(|mask| self.exact_mask(mask)), self.parts(value));
        if self.carry(to, &parts) {
            return;
        }
        let (ty, to) = (self.ir.vector_type_of(value), self.address(to));
        let Some(masks) = masks else {
            return self.store_parts(to, ty, &parts);
        };
        let bytes = self.part_bytes(ty);
        for (index, (part, mask)) in (0..).zip(parts.into_iter().zip(masks)) {
            let to = to.plus(index * i64::from(bytes));
            let args = [to.into(), mask.into(), part.into()];
            self.effect(masked_move(ty.lane()), bytes, &args);
        }
    }

    pub(super) fn store_parts(&mut self, to: Address, ty: VectorType, parts: &[Register]) {
        let size = ty.bytes().min(self.part_bytes(ty).into()) as u8;
        for (index, &part) in (0..).zip(parts) {
            let part = match size {
                ..4 => self.bits_of(Type::F32, part),
                _ => part,
            };
            self.store_low(to.plus(index * i64::from(size)), size, part);
        }
    }
}
