//! The `split-slots` pass: moves the fields of local objects from memory into values.
//!
//! A slot qualifies if its address is only ever loaded from, stored to, copied or filled, at
//! offsets that are known. Accesses that overlap, as in a union, share one integer.
//!
//! ```text
//!   slot $point size 8 align 4
//!   store i32 $point, %x
//!   store i32 $point+4, %y        =>     return %y
//!   %1: i32 = load i32 $point+4
//!   return %1
//! ```

use std::ops::Range;

use callpipe_ir::{
    Access, Builder, Constant, Function, Header, Inst, MemoryType, Op, Slot, Type, Value,
};
use cranelift_entity::SecondaryMap;

crate::simple_pass!(
    "split-slots",
    "Keeps the fields of local structs and arrays in registers",
    run
);

/// A longer copy or fill keeps its slots in memory.
const MOST_COPIED_BYTES: i128 = 96;

/// Some bytes of a slot that are one value.
#[derive(Clone)]
struct Field {
    bytes: Range<i64>,
    ty: MemoryType,
    variable: Option<Value>,
}

/// The fields of each slot in order, or `None` for one that must stay in memory.
type Fields = SecondaryMap<Slot, Option<Vec<Field>>>;

fn run(function: &mut Function, _: &Header) {
    if function.slot_bound() == 0 {
        return;
    }
    let (mut fields, copies) = survey(function, true);
    if copies
        .into_iter()
        .filter(|&inst| expand(function, inst, &fields))
        .count()
        > 0
    {
        fields = survey(function, false).0;
    }
    let is_split = |function: &Function, inst: Inst| {
        function[inst]
            .args
            .first()
            .and_then(|&address| place(function, address))
            .filter(|&(slot, _)| fields[slot].is_some())
    };
    let accesses: Vec<_> = function
        .all_insts()
        .filter_map(|inst| Some((inst, is_split(function, inst)?)))
        .collect();
    for &(inst, (slot, offset)) in &accesses {
        match (function[inst].access(), &mut fields[slot]) {
            (Some(access), Some(fields)) => {
                let index = fields.partition_point(|field| field.bytes.end <= offset);
                replace_access(function, inst, access.ty, offset, slot, &mut fields[index]);
            }
            _ => function.remove(inst),
        }
    }
    if !accesses.is_empty() {
        function.remove_variables();
    }
}

fn place(function: &Function, address: Value) -> Option<(Slot, i64)> {
    if let Constant::Slot(slot, offset) = function.as_constant(address)? {
        Some((slot, offset))
    } else {
        None
    }
}

/// The length of a copy or fill that could become loads and stores.
fn short_length(function: &Function, inst: Inst) -> Option<i64> {
    let instruction = &function[inst];
    let is_simple = instruction.op == Op::MemCopy
        || instruction.op == Op::MemSet && function.as_number(instruction.args[1]).is_some();
    let length = is_simple
        .then(|| function.as_number(instruction.args[2]))
        .flatten()?;
    (0..=MOST_COPIED_BYTES)
        .contains(&length)
        .then_some(length as i64)
}

/// The fields of each slot, and the short copies and fills that touch a slot.
fn survey(function: &Function, allows_copies: bool) -> (Fields, Vec<Inst>) {
    let mut fields = Fields::with_default(Some(Vec::new()));
    let mut copies = Vec::new();
    for &block in function.blocks() {
        for inst in function.insts(block) {
            let instruction = &function[inst];
            for (index, (slot, offset)) in instruction
                .args
                .iter()
                .enumerate()
                .filter_map(|(index, &arg)| Some((index, place(function, arg)?)))
            {
                let is_inside = |length: i64| {
                    u64::try_from(offset).is_ok_and(|offset| {
                        offset + length as u64 <= function[slot].size.min(1 << 40)
                    })
                };
                match (instruction.op, instruction.access(), &mut fields[slot]) {
                    (Op::Expire, ..) => {}
                    (Op::Load | Op::Store, Some(access), Some(fields))
                        if index == 0
                            && access.is_plain()
                            && is_inside(access.ty.bytes().into()) =>
                    {
                        fields.push(Field {
                            bytes: offset..offset + i64::from(access.ty.bytes()),
                            ty: access.ty,
                            variable: None,
                        });
                    }
                    _ if allows_copies && short_length(function, inst).is_some_and(is_inside) => {
                        copies.push(inst)
                    }
                    (.., fields) => *fields = None,
                }
            }
        }
        function
            .terminator(block)
            .uses()
            .filter_map(|used| place(function, used))
            .for_each(|(slot, _)| fields[slot] = None);
    }
    fields
        .values_mut()
        .for_each(|fields| *fields = fields.take().and_then(merge_overlaps));
    copies.dedup();
    (fields, copies)
}

fn merge_overlaps(mut fields: Vec<Field>) -> Option<Vec<Field>> {
    fields.sort_by_key(|field| (field.bytes.start, -field.bytes.end));
    let mut is_possible = true;
    fields.dedup_by(|next, field| {
        let overlaps = next.bytes.start < field.bytes.end;
        if overlaps && next.bytes != field.bytes {
            is_possible &= next.bytes.end <= field.bytes.end && field.ty.bytes() <= 8;
            if is_possible {
                field.ty = MemoryType::int(field.ty.bytes(), false);
            }
        }
        overlaps
    });
    is_possible.then_some(fields)
}

/// Turns a copy or fill into loads and stores, field by field, if that may free a slot.
fn expand(function: &mut Function, inst: Inst, fields: &Fields) -> bool {
    let (op, to, from) = (
        function[inst].op,
        function[inst].args[0],
        function[inst].args[1],
    );
    let sides: Vec<_> = [to, from]
        .into_iter()
        .filter_map(|address| place(function, address))
        .filter_map(|(slot, start)| Some((fields[slot].as_ref()?, start)))
        .collect();
    let Some(length) = short_length(function, inst).filter(|_| !sides.is_empty()) else {
        return false;
    };
    let (word, align) = (function.pointer_type().bytes(), function[inst].alignment());
    let mut builder = function.before(inst);
    let mut offset = 0;
    while offset < length {
        let ahead = sides.iter().flat_map(|&(fields, start)| {
            fields
                .iter()
                .map(move |field| (field.bytes.start - start - offset, field.ty))
        });
        let next_field = ahead
            .filter(|&(distance, ty)| {
                distance >= 0 && offset + distance + i64::from(ty.bytes()) <= length
            })
            .min_by_key(|&(distance, _)| distance);
        let ty = match next_field {
            Some((0, ty)) => ty,
            _ => {
                let gap = next_field.map_or(length - offset, |(distance, _)| distance) as u32;
                MemoryType::int(
                    1 << gap.min(word).ilog2().min(offset.trailing_zeros()),
                    false,
                )
            }
        };
        let access = Access {
            is_unaligned: align < ty.bytes(),
            ..Access::new(ty)
        };
        let value = match builder.as_number(from).filter(|_| op == Op::MemSet) {
            Some(byte) => builder.number(
                ty.value_type(),
                ty.wrap(i128::from_ne_bytes([byte as u8; 16])),
            ),
            None => {
                let from = builder.offset(from, offset);
                builder.load(access, from)
            }
        };
        let to = builder.offset(to, offset);
        builder.store(access, to, value);
        offset += i64::from(ty.bytes());
    }
    function.remove(inst);
    true
}

fn replace_access(
    function: &mut Function,
    inst: Inst,
    ty: MemoryType,
    offset: i64,
    slot: Slot,
    field: &mut Field,
) {
    let name = function[slot].name;
    let variable = *field
        .variable
        .get_or_insert_with(|| function.add_variable(field.ty.value_type(), name));
    let stored = function[inst].args.get(1).copied();
    let (shift, is_whole) = (
        (offset - field.bytes.start) * 8,
        ty.bytes() == field.ty.bytes(),
    );
    let mut builder = function.before(inst);
    match stored {
        None => {
            let shifted = if shift == 0 {
                variable
            } else {
                builder.binary_with(Op::LShr, variable, shift)
            };
            let value = reinterpret(&mut builder, shifted, ty.value_type());
            let value = builder.narrow(value, ty);
            function.rewrite(inst, Op::Copy, &[value]);
        }
        Some(value) => {
            let mut value = reinterpret(&mut builder, value, field.ty.value_type());
            if !is_whole {
                let mask = ((1i128 << (ty.bytes() * 8)) - 1) << shift;
                let placed = builder.binary_with(Op::Shl, value, shift);
                let (new, old) = (
                    builder.binary_with(Op::And, placed, mask),
                    builder.binary_with(Op::And, variable, !mask),
                );
                value = builder.binary(Op::Or, old, new);
            }
            builder.assign(variable, value);
            function.remove(inst);
        }
    }
}

/// The low bits of `value` as a `ty`.
fn reinterpret(builder: &mut Builder, mut value: Value, ty: Type) -> Value {
    let from = builder.type_of(value);
    if from == ty {
        return value;
    }
    if from.is_float() {
        value = builder.convert(Op::Bitcast, Type::int(from.bits()), value);
    }
    value = builder.resize(value, Type::int(ty.bits()), false);
    if ty.is_float() {
        builder.convert(Op::Bitcast, ty, value)
    } else {
        value
    }
}
