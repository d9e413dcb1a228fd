//! Bit-fields: loads and stores of whole units, with shifts and masks.
//!
//! A field is reached through the smallest aligned unit that holds it. In a packed struct there
//! may be none, and then it is reached byte by byte.

use callpipe_ir::{MemoryType, Op, Value};
use smallvec::{SmallVec, smallvec};

use super::Lowering;
use super::place::{Memory, Place};
use crate::types::{BitRange, Type};

/// A unit of memory, and the part of the field that lies in it.
struct Chunk {
    memory: Memory,
    ty: MemoryType,
    /// Where the part starts in the unit.
    in_unit: u32,
    /// Where the part starts in the field.
    in_field: u32,
    width: u32,
}

fn mask(width: u32) -> i128 {
    (u128::MAX >> (128 - width)) as i128
}

fn chunks(memory: Memory) -> SmallVec<[Chunk; 2]> {
    let BitRange { start, width } = memory.bits.expect("the place is a bit-field");
    let (start, width) = (u32::from(start), u32::from(width));
    for size in [1, 2, 4, 8] {
        if let Some((unit, skipped)) = memory
            .aligned_down(size)
            .filter(|&(_, skipped)| skipped * 8 + start + width <= size * 8)
        {
            return smallvec![Chunk {
                memory: unit,
                ty: MemoryType::int(size, false),
                in_unit: skipped * 8 + start,
                in_field: 0,
                width
            }];
        }
    }
    let byte = |index: u32| {
        let (first, end) = (start.max(index * 8), (start + width).min(index * 8 + 8));
        Chunk {
            memory: memory.plus(index.into()),
            ty: MemoryType::U8,
            in_unit: first % 8,
            in_field: first - start,
            width: end - first,
        }
    };
    (0..(start + width).div_ceil(8)).map(byte).collect()
}

impl Lowering<'_> {
    fn shift(&mut self, op: Op, value: Value, count: u32) -> Value {
        if count == 0 {
            value
        } else {
            self.builder.binary_with(op, value, count)
        }
    }

    /// The low `width` bits of `value`, extended.
    pub(super) fn keep_bits(&mut self, value: Value, width: u32, is_signed: bool) -> Value {
        let ty = self.builder.type_of(value);
        match self.builder.as_number(value) {
            _ if width >= ty.bits() => value,
            Some(number) => self
                .builder
                .number(ty, crate::arithmetic::wrap(number, width, is_signed)),
            None if !is_signed => self.builder.binary_with(Op::And, value, mask(width)),
            None if matches!(width, 8 | 16) && ty.bits() == 32 => {
                self.builder.narrow(value, MemoryType::int(width / 8, true))
            }
            None => {
                let raised = self.shift(Op::Shl, value, ty.bits() - width);
                self.shift(Op::AShr, raised, ty.bits() - width)
            }
        }
    }

    /// What the object at `place` holds after `value` is stored in it.
    pub(super) fn as_stored(&mut self, place: Place, ty: Type, value: Value) -> Value {
        match place {
            Place::Memory(Memory {
                bits: Some(bits), ..
            }) => self.keep_bits(value, bits.width.into(), self.types[ty].is_signed),
            _ => value,
        }
    }

    pub(super) fn load_bit_field(&mut self, memory: Memory, ty: Type) -> Value {
        let mut field = None;
        for chunk in chunks(memory) {
            let (access, address) = (
                self.access(chunk.memory, ty, chunk.ty),
                self.address(chunk.memory),
            );
            let unit = self.builder.load(access, address);
            let part = self.shift(Op::LShr, unit, chunk.in_unit);
            let part = self.builder.resize(part, self.types.ir_type(ty), false);
            let part = self.shift(Op::Shl, part, chunk.in_field);
            field = Some(field.map_or(part, |lower| self.builder.binary(Op::Or, lower, part)));
        }
        self.as_stored(
            Place::Memory(memory),
            ty,
            field.expect("a named bit-field has bits"),
        )
    }

    pub(super) fn store_bit_field(&mut self, memory: Memory, ty: Type, value: Value) {
        for chunk in chunks(memory) {
            let (access, address) = (
                self.access(chunk.memory, ty, chunk.ty),
                self.address(chunk.memory),
            );
            let unit_type = chunk.ty.value_type();
            let mut part = match self.builder.as_number(value) {
                Some(number) => self.builder.number(
                    unit_type,
                    (number >> chunk.in_field & mask(chunk.width)) << chunk.in_unit,
                ),
                None => {
                    let part = self.shift(Op::LShr, value, chunk.in_field);
                    let part = self.builder.resize(part, unit_type, false);
                    let part = self.keep_bits(part, chunk.width, false);
                    self.shift(Op::Shl, part, chunk.in_unit)
                }
            };
            if chunk.width < chunk.ty.bytes() * 8 {
                let unit = self.builder.load(access, address);
                let others =
                    self.builder
                        .binary_with(Op::And, unit, !(mask(chunk.width) << chunk.in_unit));
                part = if self.builder.as_number(part) == Some(0) {
                    others
                } else {
                    self.builder.binary(Op::Or, others, part)
                };
            }
            self.builder.store(access, address, part);
        }
    }
}
