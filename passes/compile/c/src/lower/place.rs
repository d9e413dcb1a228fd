//! Where objects are, and how they are read and written.

use callpipe_ir::{
    Access, AliasClass, Detail, Instruction, MemoryType, Op, Ordering, Terminator, Value,
};

use super::Lowering;
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::typed::{ExprId, ExprKind, Piece};
use crate::types::{BitRange, Class, Type};

#[derive(Clone, Copy)]
pub(super) enum Place {
    Variable(Value),
    Memory(Memory),
}

#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub address: Value,
    /// Bytes still to be added to `address`, so that `a.b.c` takes one addition.
    offset: u64,
    /// The place is known to be `phase` bytes past a multiple of `modulus`, a power of two.
    modulus: u32,
    phase: u32,
    pub bits: Option<BitRange>,
    /// See [`AliasClass::member`].
    member: u16,
    /// It is reached through a union or the like, so its type promises nothing about overlap.
    may_alias: bool,
}

impl Place {
    pub fn object(address: Value, align: u32) -> Place {
        Place::Memory(Memory::at(address, align))
    }
}

impl Memory {
    pub fn at(address: Value, align: u32) -> Memory {
        Memory {
            address,
            offset: 0,
            modulus: align,
            phase: 0,
            bits: None,
            member: 0,
            may_alias: false,
        }
    }

    /// What the place is known to be a multiple of.
    pub fn align(self) -> u32 {
        1 << (self.modulus | self.phase).trailing_zeros()
    }

    /// The memory `bytes` further on.
    pub fn plus(self, bytes: u64) -> Memory {
        let phase = self.phase.wrapping_add(bytes as u32) & (self.modulus - 1);
        Memory {
            offset: self.offset.wrapping_add(bytes),
            phase,
            member: 0,
            ..self
        }
    }

    /// The last multiple of `size` up to here, and how far back that is, if it is known.
    pub fn aligned_down(self, size: u32) -> Option<(Memory, u32)> {
        let skipped = self.phase % size;
        (size <= self.modulus).then(|| (self.plus(u64::from(skipped).wrapping_neg()), skipped))
    }

    /// Forgets any alignment beyond `align`.
    fn at_most(self, align: u32) -> Memory {
        let modulus = self.modulus.min(align);
        Memory {
            modulus,
            phase: self.phase & (modulus - 1),
            ..self
        }
    }
}

impl Lowering<'_> {
    /// Finds the object that `id` designates. An aggregate value counts as one.
    #[inline]
    pub(super) fn place(&mut self, id: ExprId) -> Place {
        match self.unit.exprs[id].kind {
            ExprKind::Local(local) => self.local_place(local),
            ExprKind::Literal(local, pieces) => self.literal(local, pieces),
            _ => Place::Memory(self.computed_memory(id)),
        }
    }

    pub(super) fn memory(&mut self, id: ExprId) -> Memory {
        match self.place(id) {
            Place::Memory(memory) => memory,
            Place::Variable(_) => {
                unreachable!("aggregates, and objects whose address is taken, are in memory")
            }
        }
    }

    fn computed_memory(&mut self, id: ExprId) -> Memory {
        let expr = self.unit.exprs[id];
        let data = &self.types[expr.ty];
        let at = Memory::at;
        let memory = match expr.kind {
            ExprKind::Global(global) => {
                let global = &self.unit.globals[global];
                let mut address = self.builder.address_of(
                    global
                        .name
                        .expect("what an emitted function mentions has a name"),
                );
                if global.is_thread_local {
                    address = self.builder.op(Op::ThreadAddress, &[address]);
                }
                at(
                    address,
                    global
                        .properties
                        .align
                        .unwrap_or(1)
                        .max(self.types.align(expr.ty)),
                )
            }
            ExprKind::Dereference(pointer) => match self.unit.exprs[pointer].kind {
                ExprKind::Address(object) => self.memory(object),
                ExprKind::Binary(BinaryOp::Add, base, bytes)
                    if let ExprKind::Address(array) = self.unit.exprs[base].kind =>
                {
                    self.element(id, array, bytes)
                }
                ExprKind::Binary(BinaryOp::Add, base, bytes)
                    if let Some(bytes) = self.unit.number(bytes) =>
                {
                    Memory {
                        offset: bytes as u64,
                        ..at(self.value(base), self.types.align(expr.ty))
                    }
                }
                // `*(int *)&f` breaks the rules so openly that it is meant.
                ExprKind::Convert(inner)
                    if matches!(self.unit.exprs[inner].kind, ExprKind::Address(_)) =>
                {
                    Memory {
                        may_alias: true,
                        ..at(self.value(inner), self.types.align(expr.ty))
                    }
                }
                _ => at(self.value(pointer), self.types.align(expr.ty)),
            },
            ExprKind::Member(record, field) => {
                self.pass_on_addressed(id, record);
                let (whole, field) = (self.memory(record), &self.types.fields[field]);
                // A bit-field's unit must not reach outside its struct.
                let whole = if field.bits.is_some() {
                    whole.at_most(self.types.align(self.unit.type_of(record).unqualified()))
                } else {
                    whole
                };
                let member = u16::try_from(field.offset + 1).unwrap_or(0);
                Memory {
                    bits: field.bits,
                    member,
                    may_alias: whole.may_alias || field.is_in_union,
                    ..whole.plus(field.offset)
                }
            }
            ExprKind::Part {
                complex,
                is_imaginary,
            } => self
                .memory(complex)
                .plus(u64::from(is_imaginary) * data.size),
            ExprKind::Load(object) if !self.unit.type_of(object).is_observable() => {
                self.memory(object)
            }
            _ => Memory {
                may_alias: true,
                ..at(self.value(id), self.types.align(expr.ty))
            },
        };
        Memory {
            may_alias: memory.may_alias || data.may_alias,
            ..memory
        }
    }

    /// An element keeps what is known of its array, which may be packed or in a union.
    fn element(&mut self, id: ExprId, array_id: ExprId, bytes: ExprId) -> Memory {
        let (ty, addressed) = (self.unit.type_of(id), self.addressed);
        let (size, align) = (self.types[ty].size, self.types.align(ty));
        // Bytes may be storage for anything, and a single element may stand for a flexible array.
        let whole = self.unit.exprs[array_id].ty;
        let stays_inside =
            align > 1 && self.types.class(whole) == Class::Array && self.types[whole].size > size;
        self.pass_on_addressed(id, array_id);
        let array = self.memory(array_id);
        let member = if stays_inside { array.member } else { 0 };
        let known = self.unit.number(bytes);
        let bytes = match known {
            Some(bytes) => self.builder.number(self.platform.pointer_type, bytes),
            None => self.value(bytes),
        };
        if self.options.for_checks {
            self.addressed = addressed;
            self.state_index(id, array_id, bytes);
        }
        if let Some(bytes) = known {
            return Memory {
                member,
                ..array.plus(bytes as u64)
            };
        }
        let is_fixed = self.builder.is_constant(array.address);
        let (base, offset) = if is_fixed {
            (self.address(array), 0)
        } else {
            (array.address, array.offset)
        };
        Memory {
            address: self.builder.binary(Op::PtrAdd, base, bytes),
            offset,
            member,
            ..array.at_most(align)
        }
    }

    pub(super) fn address(&mut self, memory: Memory) -> Value {
        self.builder.offset(
            memory.address,
            self.platform.pointer_type.wrap(memory.offset.into()) as i64,
        )
    }

    /// The part of an object of type `whole` that a piece of its initialiser sets.
    pub(super) fn piece_of(&self, place: Place, piece: &Piece, whole: Type) -> Place {
        let Place::Memory(memory) = place else {
            return place;
        };
        let memory = memory.at_most(self.types.align(whole)).plus(piece.offset);
        Place::Memory(Memory {
            bits: piece.bits,
            may_alias: self.types.class(whole).is_aggregate(),
            ..memory
        })
    }

    /// How to touch a `ty` at `memory`, moving `moved`.
    pub(super) fn access(&self, memory: Memory, ty: Type, moved: MemoryType) -> Access {
        let data = &self.types[ty];
        let is_typed = self.options.strict_aliasing
            && !self.unit.caution.no_strict_aliasing
            && !memory.may_alias
            && !data.may_alias
            && memory.bits.is_none();
        // Signed and unsigned twins may overlap, and characters may overlap anything (C17 6.5p7).
        let scalar = match data.class {
            Class::Pointer => 1,
            Class::Float => 2 + self.types.format(ty) as u8,
            Class::Integer if data.size > 1 => 8 + data.basic.to_unsigned() as u8,
            _ => 0,
        };
        Access {
            ty: moved,
            is_unaligned: memory.align() < moved.bytes(),
            restrict: 0,
            is_volatile: ty.is(Qualifiers::VOLATILE),
            ordering: ty.is(Qualifiers::ATOMIC).then_some(Ordering::Sequential),
            alias: if is_typed {
                AliasClass {
                    scalar,
                    member: memory.member,
                }
            } else {
                AliasClass::ANY
            },
        }
    }

    /// The integer that an atomic object is handled as.
    fn atomic_bits(&self, ty: Type) -> MemoryType {
        MemoryType::int(
            self.types[ty].size as u32,
            self.types[ty].is_signed && self.types.class(ty) == Class::Integer,
        )
    }

    fn value_to_bits(&mut self, value: Value, ty: Type) -> Value {
        let bits = self.atomic_bits(ty);
        match self.types.class(ty) {
            Class::Float => self.builder.convert(Op::Bitcast, bits.value_type(), value),
            class if class.is_aggregate() => self.builder.load(
                Access {
                    is_unaligned: true,
                    ..Access::new(bits)
                },
                value,
            ),
            _ => value,
        }
    }

    fn bits_to_value(&mut self, bits: Value, ty: Type) -> Value {
        match self.types.class(ty) {
            Class::Float => self
                .builder
                .convert(Op::Bitcast, self.types.ir_type(ty), bits),
            class if class.is_aggregate() => {
                let (address, access) = (self.scratch(ty), Access::new(self.atomic_bits(ty)));
                self.builder.store(access, address, bits);
                address
            }
            _ => bits,
        }
    }

    /// The value of the object of type `ty` at `place`.
    #[inline]
    pub(super) fn load(&mut self, place: Place, ty: Type) -> Value {
        let memory = match place {
            Place::Variable(variable) => return variable,
            Place::Memory(memory) if memory.bits.is_some() => {
                return self.load_bit_field(memory, ty);
            }
            Place::Memory(memory) => memory,
        };
        let address = self.address(memory);
        if ty.is(Qualifiers::ATOMIC) {
            let access = self.access(memory, ty, self.atomic_bits(ty));
            let bits = self.builder.load(access, address);
            return self.bits_to_value(bits, ty);
        }
        match self
            .types
            .memory_type(ty)
            .map(|moved| self.access(memory, ty, moved))
        {
            Some(access) => {
                let value = self.builder.load(access, address);
                self.without_padding(value, ty)
            }
            None if memory.align() < self.types.align(ty) || self.types.has_volatile_part(ty) => {
                self.copy_out(memory, ty)
            }
            None => address,
        }
    }

    pub(super) fn store(&mut self, place: Place, ty: Type, value: Value) {
        let memory = match place {
            Place::Variable(variable) => return self.builder.assign(variable, value),
            Place::Memory(memory) if memory.bits.is_some() => {
                return self.store_bit_field(memory, ty, value);
            }
            Place::Memory(memory) => memory,
        };
        let address = self.address(memory);
        let (moved, value) = match self.types.memory_type(ty) {
            _ if ty.is(Qualifiers::ATOMIC) => (self.atomic_bits(ty), self.value_to_bits(value, ty)),
            Some(moved) => (moved, value),
            None => return self.copy(memory, Memory::at(value, self.types.align(ty)), ty),
        };
        let access = self.access(memory, ty, moved);
        self.builder.store(access, address, value);
    }

    /// Evaluates `id` and stores it at `place`. If nothing else can reach that memory (`is_private`),
    /// a call writes its result there itself.
    pub(super) fn compute_into(&mut self, place: Place, id: ExprId, is_private: bool) {
        let (expr, origin) = (self.unit.exprs[id], self.builder.origin);
        match (place, expr.kind) {
            (Place::Memory(to), _) if !self.types.class(expr.ty).is_aggregate() => {
                let value = self.value_to_store(id, to.bits.is_none());
                self.builder.origin = origin;
                self.store(place, expr.ty, value);
            }
            (Place::Memory(to), _) if self.copied_as_vector(expr.ty).is_some() => {
                let vector = self.vector(id);
                self.builder.origin = origin;
                self.store_vector(to, vector);
            }
            (Place::Memory(to), ExprKind::Call(callee, arguments))
                if is_private && to.align() >= self.types.align(expr.ty) =>
            {
                let address = self.address(to);
                self.call(id, callee, arguments, Some(address));
            }
            (Place::Memory(to), _) => {
                let from = self.memory(id);
                self.builder.origin = origin;
                self.copy(to, from, expr.ty);
            }
            (Place::Variable(variable), _) => {
                let value = self.value(id);
                self.builder.origin = origin;
                self.builder.assign_only_use(variable, value);
            }
        }
    }

    /// The value of `id`. With `may_be_wide`, a narrowing that a store does anyway is left out.
    pub(super) fn value_to_store(&mut self, id: ExprId, may_be_wide: bool) -> Value {
        let expr = self.unit.exprs[id];
        let is_integer = |ty| self.types.class(ty) == Class::Integer && !self.types.is_bool(ty);
        match expr.kind {
            ExprKind::Convert(operand)
                if may_be_wide
                    && is_integer(expr.ty)
                    && self.types[expr.ty].size < 4
                    && is_integer(self.unit.type_of(operand)) =>
            {
                let value = self.value(operand);
                self.builder
                    .resize(value, self.types.ir_type(expr.ty), false)
            }
            _ => self.value(id),
        }
    }

    pub(super) fn copy(&mut self, to: Memory, from: Memory, ty: Type) {
        if let Some(ty) = self.copied_as_vector(ty) {
            let vector = self.load_vector(from, ty);
            return self.store_vector(to, vector);
        }
        let (size, align) = (self.types[ty].size, to.align().min(from.align()));
        let (to, from) = (self.address(to), self.address(from));
        match size {
            0 => {}
            _ if self.types.has_volatile_part(ty) => self.copy_volatile(to, from, size, align),
            _ => self.builder.copy_memory(to, from, size, align),
        }
    }

    /// An optimiser may drop or merge a `memcopy`, so a volatile object is copied by a loop.
    fn copy_volatile(&mut self, to: Value, from: Value, size: u64, align: u32) {
        let pointer = self.platform.pointer_type;
        let unit = 1 << (size | u64::from(align) | u64::from(pointer.bytes())).trailing_zeros();
        let access = Access {
            is_volatile: true,
            ..Access::new(MemoryType::int(unit, false))
        };
        let (offset, zero) = (
            self.builder.add_variable(pointer, None),
            self.builder.number(pointer, 0),
        );
        let (again, done) = (self.new_block(), self.new_block());
        self.builder.assign(offset, zero);
        self.begin(again);
        let [to, from] = [to, from].map(|base| self.builder.binary(Op::PtrAdd, base, offset));
        let value = self.builder.load(access, from);
        self.builder.store(access, to, value);
        let next = self.builder.binary_with(Op::Add, offset, unit);
        self.builder.assign_only_use(offset, next);
        let has_more = self.builder.binary_with(Op::Ne, offset, size);
        self.terminate(Terminator::branch(has_more, again, done));
        self.begin(done);
    }

    /// The address of a new copy of an aggregate.
    fn copy_out(&mut self, from: Memory, ty: Type) -> Value {
        let copy = self.scratch(ty);
        self.copy(Memory::at(copy, self.types.align(ty)), from, ty);
        copy
    }

    /// Assigns, and gives the object's new value if that `is_wanted`.
    pub(super) fn assign(&mut self, target: ExprId, source: ExprId, is_wanted: bool) -> Value {
        let (ty, origin) = (self.unit.type_of(target), self.builder.origin);
        if self.types.class(ty).is_aggregate() && !ty.is(Qualifiers::ATOMIC) {
            let to;
            if self.copied_as_vector(ty).is_some() {
                let vector = self.vector(source);
                (to, self.builder.origin) = (self.memory(target), origin);
                self.store_vector(to, vector);
            } else {
                let from = self.memory(source);
                (to, self.builder.origin) = (self.memory(target), origin);
                self.copy(to, from, ty);
            }
            return if is_wanted {
                self.copy_out(to, ty)
            } else {
                to.address
            };
        }
        if let ExprKind::Local(local) = self.unit.exprs[target].kind
            && let place @ Place::Variable(variable) = self.local_place(local)
        {
            self.compute_into(place, source, false);
            return variable;
        }
        // The value comes first, so that the address need not survive a call in it.
        let value = self.value_to_store(source, !is_wanted);
        let place = self.place(target);
        self.builder.origin = origin;
        self.store(place, ty, value);
        if is_wanted {
            self.as_stored(place, ty, value)
        } else {
            value
        }
    }

    /// A compound assignment, `++` or `--`.
    pub(super) fn update(
        &mut self,
        target: ExprId,
        new: ExprId,
        gives_previous: bool,
        is_wanted: bool,
    ) -> Value {
        let (ty, origin, place) = (
            self.unit.type_of(target),
            self.builder.origin,
            self.place(target),
        );
        let place = match place {
            Place::Memory(memory) if memory.bits.is_none() => Place::Memory(Memory {
                address: self.address(memory),
                offset: 0,
                ..memory
            }),
            place => place,
        };
        self.builder.origin = origin;
        if let Place::Memory(memory) = place
            && ty.is(Qualifiers::ATOMIC)
        {
            return self.update_atomically(memory, ty, new, gives_previous);
        }
        let mut old = self.load(place, ty);
        if gives_previous && is_wanted {
            old = self.snapshot(old, ty);
        }
        let outer = self.previous.replace(old);
        let value = self.value_to_store(new, !is_wanted && matches!(place, Place::Memory(_)));
        (self.previous, self.builder.origin) = (outer, origin);
        if let Place::Variable(variable) = place {
            self.builder.assign_only_use(variable, value);
            return if gives_previous { old } else { variable };
        }
        self.store(place, ty, value);
        if gives_previous || !is_wanted {
            old
        } else {
            self.as_stored(place, ty, value)
        }
    }

    /// A value that later assignments do not change.
    pub(super) fn snapshot(&mut self, value: Value, ty: Type) -> Value {
        if self.types.class(ty).is_aggregate() {
            let ty = self.types.value_type(ty);
            return self.copy_out(Memory::at(value, self.types.align(ty)), ty);
        }
        if self.builder.is_variable(value) {
            self.builder.op(Op::Copy, &[value])
        } else {
            value
        }
    }

    /// Computes the new value and swaps it in, again and again until nothing came between.
    fn update_atomically(
        &mut self,
        memory: Memory,
        ty: Type,
        new: ExprId,
        gives_previous: bool,
    ) -> Value {
        let (access, [again, done]) = (
            self.access(memory, ty, self.atomic_bits(ty)),
            [self.new_block(), self.new_block()],
        );
        self.begin(again);
        let old_bits = self.builder.load(access, memory.address);
        let old = self.bits_to_value(old_bits, ty);
        let outer = self.previous.replace(old);
        let value = self.value(new);
        self.previous = outer;
        let swap = Instruction::new(
            Op::CompareSwap,
            &[memory.address, old_bits, self.value_to_bits(value, ty)],
        );
        let found = self
            .builder
            .define(access.ty.value_type(), swap.with(Detail::Access(access)));
        let was_unchanged = self.builder.binary(Op::Eq, found, old_bits);
        self.terminate(Terminator::branch(was_unchanged, done, again));
        self.begin(done);
        if gives_previous { old } else { value }
    }
}
