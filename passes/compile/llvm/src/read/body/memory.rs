//! Addresses, loads, stores and atomic operations.

use callpipe_core::{Name, Result};
use callpipe_ir::{
    self as ir, Access, Detail, Edge, Instruction, MemoryType, Op, Ordering, StackSlot, Terminator,
    Value,
};

use super::{Body, Parts, Typed};
use crate::read::operand::{Step, steps};
use crate::read::types::{Scalar, Type, container};

/// An address, and how it is to be accessed.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: Value,
    pub align: u32,
    pub is_volatile: bool,
    pub ordering: Option<Ordering>,
}

impl Place {
    pub fn plain(address: Value, align: u32) -> Self {
        Self {
            address,
            align,
            is_volatile: false,
            ordering: None,
        }
    }

    fn access(self, ty: MemoryType, offset: u64) -> Access {
        let align = 1 << (offset | u64::from(self.align)).trailing_zeros();
        Access {
            is_unaligned: align < ty.bytes().next_power_of_two(),
            is_volatile: self.is_volatile,
            ordering: self.ordering,
            ..Access::new(ty)
        }
    }
}

/// The accesses that move a scalar, each with its offset: for an `i24`, two bytes and then one.
fn accesses(scalar: Scalar) -> impl Iterator<Item = (u32, MemoryType)> {
    let (mut offset, size) = (0, scalar.bits().div_ceil(8));
    std::iter::from_fn(move || {
        let ty = match scalar {
            _ if offset == size => return None,
            Scalar::Float(ty) => ty.into(),
            Scalar::Int(_) => MemoryType::int(1 << (size - offset).ilog2(), false),
        };
        offset += ty.bytes();
        Some((offset - ty.bytes(), ty))
    })
}

impl Body<'_, '_> {
    pub(super) fn slot(&mut self, size: u64, align: u32, name: Option<Name>) -> Value {
        let origin = self.builder.origin;
        let slot = self.builder.add_slot(StackSlot {
            size,
            align,
            name,
            origin,
        });
        self.builder.slot_address(slot)
    }

    /// Takes `, align N` if that is next.
    fn stated_alignment(&mut self, ty: &Type) -> Result<u32> {
        if self.cursor.peek_second().is("align") && self.cursor.eat(",") {
            self.cursor.advance();
            return self.cursor.alignment();
        }
        Ok(ty.align())
    }

    pub(super) fn alloca(&mut self, name: Option<Name>) -> Result<Typed> {
        let ty = self.cursor.ty()?;
        let mut count = self.builder.number(ir::Type::I64, 1);
        if self.cursor.eat_comma_before_operand() {
            let stated = self.typed()?;
            let Type::Int(bits @ ..=128) = stated.ty else {
                return Err(self.unsuited("alloca", &stated.ty));
            };
            count = self.resize(stated.parts[0], bits, 64, false);
        }
        let align = self.stated_alignment(&ty)?;
        let size = (self.builder.as_number(count)).map(|n| ty.size().saturating_mul(n as u64));
        let address = match size {
            Some(size @ ..0x8000_0000) if self.is_in_first_block() => self.slot(size, align, name),
            _ => {
                let size = self.builder.binary_with(Op::Mul, count, ty.size());
                let alloca = Instruction::new(Op::Alloca, &[size]).with(Detail::Align(align));
                self.builder.define(ir::Type::I64, alloca)
            }
        };
        Ok(Typed::new(Type::Pointer, [address]))
    }

    /// `getelementptr`. With or without `inbounds`, its result reaches only the object that its base
    /// does, which is what `ptradd` means.
    pub(super) fn element_address(&mut self, element: &Type, operands: &[Typed]) -> Result<Typed> {
        let vector = operands.iter().find(|it| matches!(it.ty, Type::Vector(..)));
        let ty = vector.map_or(Type::Pointer, |it| it.ty.with_lane(Type::Pointer));
        let fits = |it: &Typed| {
            matches!(it.ty.lane().scalar(), Some(Scalar::Int(_)))
                && [1, ty.scalar_count()].contains(&it.ty.scalar_count())
        };
        let malformed = |this: &Self| this.error("these operands do not suit `getelementptr`");
        let ([base, indices @ ..], true) = (operands, operands.iter().all(fits)) else {
            return Err(malformed(self));
        };
        let numbers = indices.iter().map(|it| self.builder.as_number(it.parts[0]));
        let (Some(steps), Type::Pointer) = (steps(element, numbers), base.ty.lane()) else {
            return Err(malformed(self));
        };
        let mut parts = Parts::new();
        for lane in 0..ty.scalar_count() as usize {
            let of_lane = |it: &Typed| it.parts[lane % it.parts.len()];
            let (mut address, mut offset) = (of_lane(base), 0i64);
            for (step, index) in steps.iter().zip(indices) {
                let bits = index.ty.lane().bits().expect("it is an integer");
                let (index, size) = match *step {
                    Step::Field(own) => (self.builder.number(ir::Type::I64, 1), own),
                    Step::Scaled(size) => (self.resize(of_lane(index), bits, 64, true), size),
                };
                if let Some(number) = self.builder.as_number(index) {
                    offset = offset.wrapping_add((number as i64).wrapping_mul(size as i64));
                    continue;
                }
                let bytes = match size {
                    1 => index,
                    _ => self.builder.binary_with(Op::Mul, index, size),
                };
                // A number is no object, and `null` plus an address is how some code makes a pointer.
                let is_number = self.builder.as_number(address).is_some();
                let op = if is_number { Op::Add } else { Op::PtrAdd };
                address = self.builder.binary(op, address, bytes);
            }
            parts.push(self.builder.offset(address, offset));
        }
        Ok(Typed { ty, parts })
    }

    pub(super) fn load_scalar(&mut self, place: Place, offset: u64, scalar: Scalar) -> Value {
        let mut joined = None;
        for (own, ty) in accesses(scalar) {
            let offset = offset + u64::from(own);
            let address = self.builder.offset(place.address, offset as i64);
            let piece = self.builder.load(place.access(ty, offset), address);
            let piece = self.builder.resize(piece, scalar.container(), false);
            let piece = self.shift(Op::Shl, piece, 8 * own);
            joined = Some(joined.map_or(piece, |low| self.builder.binary(Op::Or, low, piece)));
        }
        let value = joined.expect("a scalar has bytes");
        match scalar.bits() % 8 {
            0 => value,
            _ => self.wrap(value, scalar.bits()),
        }
    }

    pub(super) fn store_scalar(&mut self, place: Place, offset: u64, scalar: Scalar, value: Value) {
        for (own, ty) in accesses(scalar) {
            let offset = offset + u64::from(own);
            let address = self.builder.offset(place.address, offset as i64);
            let piece = self.shift(Op::LShr, value, 8 * own);
            let piece = self.builder.resize(piece, ty.value_type(), false);
            self.builder.store(place.access(ty, offset), address, piece);
        }
    }

    pub(super) fn through_memory(&mut self, value: Value, from: Scalar, to: Scalar) -> Value {
        let place = Place::plain(self.slot(16, 16, None), 16);
        self.store_scalar(place, 0, from, value);
        self.load_scalar(place, 0, to)
    }

    /// The type in which a `ty` is loaded and stored: an integer for a vector whose lanes share bytes.
    fn stored_type(&self, ty: &Type) -> Result<Type> {
        if let (true, Some(bits)) = (ty.is_bit_vector(), ty.bits()) {
            return Ok(Type::Int(bits));
        }
        ty.for_each_part(
            (0, self.builder.origin),
            &mut |_, part| match part.is_bit_vector() {
                true => {
                    Err(self.unsupported(format_args!("`{part}` within an aggregate in memory")))
                }
                false => Ok(()),
            },
        )?;
        Ok(ty.clone())
    }

    /// Parses what follows the operands of an access: its orderings if it is atomic, and its alignment.
    fn place(&mut self, address: Value, ty: &Type, is_volatile: bool) -> Result<Place> {
        let ordering = self.ordering()?;
        let align = self.stated_alignment(ty)?;
        let is_whole = |scalar: Scalar| scalar.bits().is_power_of_two() && scalar.bits() >= 8;
        let is_possible = ty.scalar().is_some_and(is_whole) && u64::from(align) >= ty.size();
        if ordering.is_some() && !is_possible {
            let what = format!("an atomic access of `{ty}` that is aligned to {align}");
            return Err(self.unsupported(what));
        }
        Ok(Place {
            address,
            align,
            is_volatile,
            ordering,
        })
    }

    /// Takes any orderings, and returns one that is as strong as each.
    fn ordering(&mut self) -> Result<Option<Ordering>> {
        if self.cursor.eat("syncscope") {
            self.cursor.skip_enclosed("(", ")")?;
        }
        let mut strongest = None;
        loop {
            let ordering = match self.cursor.peek().word() {
                "unordered" | "monotonic" => Ordering::Relaxed,
                word if let Some(ordering) = Ordering::from_name(word) => ordering,
                _ => return Ok(strongest),
            };
            self.cursor.advance();
            strongest = Some(match (strongest, ordering) {
                (Some(first), Ordering::Relaxed) => first,
                (Some(first), second) if first != second => Ordering::Sequential,
                _ => ordering,
            });
        }
    }

    pub(super) fn load(&mut self) -> Result<Typed> {
        self.cursor.eat("atomic");
        let is_volatile = self.cursor.eat("volatile");
        let ty = self.cursor.ty()?;
        self.cursor.expect(",")?;
        let address = self.single(&Type::Pointer)?;
        let (place, stored) = (
            self.place(address, &ty, is_volatile)?,
            self.stored_type(&ty)?,
        );
        let scalars = stored.scalars(self.builder.origin)?;
        let load = |(offset, scalar)| self.load_scalar(place, offset, scalar);
        let value = Typed::new(stored, scalars.into_iter().map(load));
        self.cast("bitcast", value, ty)
    }

    pub(super) fn store(&mut self) -> Result<Typed> {
        self.cursor.eat("atomic");
        let is_volatile = self.cursor.eat("volatile");
        let value = self.typed()?;
        self.cursor.expect(",")?;
        let address = self.single(&Type::Pointer)?;
        let place = self.place(address, &value.ty, is_volatile)?;
        let stored = self.stored_type(&value.ty)?;
        let Typed { ty, parts } = self.cast("bitcast", value, stored)?;
        for ((offset, scalar), part) in ty.scalars(self.builder.origin)?.into_iter().zip(parts) {
            self.store_scalar(place, offset, scalar, part);
        }
        Ok(Typed::void())
    }

    /// Copies or fills `count` bytes by volatile accesses, which our `memcopy` and `memset` lack.
    pub(super) fn volatile_loop(
        &mut self,
        to: Value,
        count: Value,
        mut byte_at: impl FnMut(&mut Self, Value) -> Value,
    ) {
        let [test, step, done] = [(); 3].map(|()| self.builder.add_block());
        let index = self.builder.add_parameter(test, ir::Type::I64);
        let zero = self.builder.number(ir::Type::I64, 0);
        self.builder
            .terminate(Terminator::jump(Edge::new(test, [zero])));
        self.builder.switch_to(test);
        let is_left = self.builder.binary(Op::ULt, index, count);
        self.builder
            .terminate(Terminator::branch(is_left, step, done));
        self.builder.switch_to(step);
        let byte = byte_at(self, index);
        let place = self.volatile_byte(to, index);
        self.store_scalar(place, 0, Scalar::Int(8), byte);
        let next = self.builder.binary_with(Op::Add, index, 1);
        self.builder
            .terminate(Terminator::jump(Edge::new(test, [next])));
        self.builder.switch_to(done);
    }

    pub(super) fn volatile_byte(&mut self, base: Value, index: Value) -> Place {
        Place {
            is_volatile: true,
            ..Place::plain(self.builder.binary(Op::PtrAdd, base, index), 1)
        }
    }

    pub(super) fn fence(&mut self) -> Result<Typed> {
        self.ordering()?;
        self.builder.emit(Instruction::new(Op::Fence, &[]));
        Ok(Typed::void())
    }

    /// The place of an atomic operation on a `ty`, which is then known to be one scalar.
    fn atomic_place(
        &mut self,
        address: Value,
        ty: &Type,
        is_volatile: bool,
    ) -> Result<(Place, Scalar)> {
        let place = self.place(address, ty, is_volatile)?;
        match (place.ordering, ty.scalar()) {
            (Some(_), Some(scalar)) => Ok((place, scalar)),
            _ => Err(self.cursor.expected("an ordering")),
        }
    }

    fn atomic(&mut self, op: Op, place: Place, bits: u32, values: &[Value]) -> Value {
        let access = place.access(MemoryType::int(bits / 8, false), 0);
        let mut instruction = Instruction::new(op, &[place.address]).with(Detail::Access(access));
        instruction.args.extend_from_slice(values);
        self.builder.define(container(bits), instruction)
    }

    pub(super) fn compare_exchange(&mut self) -> Result<Typed> {
        self.cursor.eat("weak");
        let is_volatile = self.cursor.eat("volatile");
        let address = self.single(&Type::Pointer)?;
        let (expected, new) = (self.next_typed()?, self.next_typed()?);
        self.check_type(&new, &expected.ty)?;
        let (place, scalar) = self.atomic_place(address, &new.ty, is_volatile)?;
        let values = [expected.parts[0], new.parts[0]];
        let old = self.atomic(Op::CompareSwap, place, scalar.bits(), &values);
        let has_stored = self.builder.binary(Op::Eq, old, values[0]);
        let ty = Type::structure(None, vec![new.ty, Type::Int(1)], false);
        Ok(Typed::new(ty, [old, has_stored]))
    }

    pub(super) fn atomic_update(&mut self) -> Result<Typed> {
        let is_volatile = self.cursor.eat("volatile");
        let operation = self.cursor.advance().word();
        let address = self.single(&Type::Pointer)?;
        let Typed { ty, parts } = self.next_typed()?;
        let (place, scalar) = self.atomic_place(address, &ty, is_volatile)?;
        let (bits, mut operand) = (scalar.bits(), self.as_integer(parts[0]));
        let op = match operation {
            "xchg" => Some(Op::AtomicSwap),
            "sub" => {
                let zero = self.builder.number(container(bits), 0);
                operand = self.integer(Op::Sub, bits, zero, operand);
                Some(Op::AtomicAdd)
            }
            _ => Op::from_name(&format!("atomic_{operation}")),
        };
        let old = match op {
            Some(op) => self.atomic(op, place, bits, &[operand]),
            None => self.update_in_loop(operation, place, scalar, parts[0])?,
        };
        Ok(Typed::new(ty, [self.with_bits(scalar, old)]))
    }

    /// An `atomicrmw` for which we have no operation. It returns the bits of the old value.
    fn update_in_loop(
        &mut self,
        operation: &str,
        place: Place,
        scalar: Scalar,
        operand: Value,
    ) -> Result<Value> {
        let [again, done] = [(); 2].map(|()| self.builder.add_block());
        self.builder.terminate(Terminator::jump(again));
        self.builder.switch_to(again);
        let relaxed = Place {
            ordering: Some(Ordering::Relaxed),
            ..place
        };
        let seen = self.load_scalar(relaxed, 0, Scalar::Int(scalar.bits()));
        let old = self.with_bits(scalar, seen);
        let new = match (operation, scalar) {
            ("nand", Scalar::Int(bits)) => {
                let (both, ones) = (
                    self.builder.binary(Op::And, old, operand),
                    self.number(scalar, -1),
                );
                Some(self.integer(Op::Xor, bits, both, ones))
            }
            ("max" | "min", _) => {
                self.numeric(&format!("s{operation}"), scalar, scalar, &[old, operand])
            }
            ("umax" | "umin", _) => self.numeric(operation, scalar, scalar, &[old, operand]),
            ("fadd", Scalar::Float(_)) => Some(self.builder.binary(Op::FAdd, old, operand)),
            ("fsub", Scalar::Float(_)) => Some(self.builder.binary(Op::FSub, old, operand)),
            ("fmax" | "fmin", Scalar::Float(ty)) => {
                Some(self.call_math(operation, &[old, operand], ty))
            }
            _ => None,
        };
        let new = new.ok_or_else(|| self.unsupported(format_args!("`atomicrmw {operation}`")))?;
        let new = self.as_integer(new);
        let found = self.atomic(Op::CompareSwap, place, scalar.bits(), &[seen, new]);
        let has_stored = self.builder.binary(Op::Eq, found, seen);
        self.builder
            .terminate(Terminator::branch(has_stored, done, again));
        self.builder.switch_to(done);
        Ok(seen)
    }
}
