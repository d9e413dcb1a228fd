//! The `split-slots` pass, scalar replacement of aggregates: moves the fields of local objects
//! from memory into values.
//!
//! A slot qualifies if its address is only ever loaded from, stored to, copied or filled, at
//! offsets that are known. Accesses that overlap, as in a union, share one integer or
//! one vector.
//!
//! ```text
//!   slot $point size 8 align 4
//!   store i32 $point, %x
//!   store i32 $point+4, %y        =>     return %y
//!   %1: i32 = load i32 $point+4
//!   return %1
//! ```

mod vectors;

use std::ops::Range;

use callpipe_analysis::{PassContext, User, options, ssa_pass};
use callpipe_ir::{
    Access, Builder, Constant, Function, Inst, MemoryType, Op, Slot, Type, Value, VectorType,
};
use cranelift_entity::SecondaryMap;

use crate::accesses::{load, store};

ssa_pass!(
    "split-slots",
    "Scalar replacement of aggregates (SROA): keeps the fields of local structs and arrays in registers",
    run,
    Options
);

options! {
    /// A copy or fill of more bytes than this keeps its slots in memory.
    copied_bytes: u16 = 96,
}

/// Some bytes of a slot that are one value.
#[derive(Clone)]
struct Field {
    bytes: Range<i64>,
    content: Content,
    variable: Option<Value>,
}

impl Field {
    fn new(offset: i64, content: Content) -> Self {
        Self {
            bytes: offset..offset + i64::from(content.bytes()),
            content,
            variable: None,
        }
    }

    fn is_vector(&self) -> bool {
        matches!(self.content, Content::Vector(_))
    }
}

/// What an access moves, or a field holds.
#[derive(Clone, Copy)]
enum Content {
    Scalar(MemoryType),
    Vector(VectorType),
}

impl Content {
    /// That of a plain load or store.
    fn of(function: &Function, inst: Inst) -> Option<Self> {
        match (function[inst].op, function[inst].access()) {
            (Op::Load | Op::Store, Some(access)) if access.is_plain() => {
                Some(Self::Scalar(access.ty))
            }
            _ => vectors::moved_whole(function, inst).map(Self::Vector),
        }
    }

    fn value_type(self) -> Type {
        match self {
            Self::Scalar(ty) => ty.value_type(),
            Self::Vector(ty) => ty.into(),
        }
    }

    fn bytes(self) -> u32 {
        match self {
            Self::Scalar(ty) => ty.bytes(),
            Self::Vector(ty) => ty.bytes(),
        }
    }
}

/// Vectors are followed through this many copies in a row from slot to slot.
const MOST_VECTOR_COPIES: usize = 8;

/// The fields of each slot in order, or `None` for one that must stay in memory.
type Fields = SecondaryMap<Slot, Option<Vec<Field>>>;

fn run(function: &mut Function, cx: &PassContext<Options>) {
    // A second return finds memory as it was left, but values as they were at the first.
    if function.slot_bound() == 0 || !function.calls_returning_twice(cx.header).is_empty() {
        return;
    }
    let mut found = Survey::new(function, Some(cx.options.copied_bytes));
    // A copy between two slots that have no fields yet would be done in words.
    for _ in 0..MOST_VECTOR_COPIES {
        let has_vector = |&address: &Value| {
            let fields = place(function, address).and_then(|it| found.fields[it.0].as_ref());
            fields.is_some_and(|fields| fields.iter().any(Field::is_vector))
        };
        let mut copies = found.copies.clone();
        copies.retain(|&(inst, _)| function[inst].args.iter().any(has_vector));
        if copies.is_empty() {
            break;
        }
        for (inst, length) in copies {
            expand(function, inst, length, &found.fields);
        }
        found = Survey::new(function, Some(cx.options.copied_bytes));
    }
    let mut has_expanded = false;
    for &(inst, length) in &found.copies {
        has_expanded |= expand(function, inst, length, &found.fields);
    }
    if has_expanded {
        found = Survey::new(function, None);
    }
    let Survey {
        mut fields,
        mut accesses,
        ..
    } = found;
    accesses.retain(|&(_, slot, _)| fields[slot].is_some());
    accesses.sort_unstable_by_key(|&(inst, slot, _)| (slot, inst));
    for &(inst, slot, offset) in &accesses {
        let (Some(content), Some(fields)) = (Content::of(function, inst), &mut fields[slot]) else {
            function.remove(inst);
            continue;
        };
        let index = fields.partition_point(|field| field.bytes.end <= offset);
        let (field, name) = (&mut fields[index], function[slot].name);
        let ty = field.content.value_type();
        let variable = *(field.variable).get_or_insert_with(|| function.add_variable(ty, name));
        let offset = offset - field.bytes.start;
        match (content, field.content) {
            (Content::Scalar(ty), Content::Scalar(whole)) => {
                replace_access(function, inst, ty, offset, (variable, whole))
            }
            _ => vectors::replace_access(function, inst, content, offset, variable),
        }
    }
    for of_one_slot in accesses.chunk_by(|a, b| a.1 == b.1) {
        cx.changed(function[of_one_slot[0].1].origin, "split", || {
            "this object now lives in values".into()
        });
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

/// The length of a copy or fill, if it could become loads and stores.
fn simple_length(function: &Function, inst: Inst) -> Option<u16> {
    match (function[inst].op, &function[inst].args[..]) {
        (Op::MemSet, &[_, byte, _]) if function.as_number(byte).is_none() => None,
        (Op::MemCopy | Op::MemSet, &[.., length]) => function.as_number(length)?.try_into().ok(),
        _ => None,
    }
}

/// What a function does with its slots.
struct Survey {
    fields: Fields,
    /// The loads, stores and `expire`s of slots, each with its offset.
    accesses: Vec<(Inst, Slot, i64)>,
    /// The copies and fills, of up to `longest_copy` bytes, that touch a slot. Each has its length.
    copies: Vec<(Inst, i64)>,
}

impl Survey {
    fn new(function: &Function, longest_copy: Option<u16>) -> Self {
        let mut found = Self {
            fields: Fields::with_default(Some(Vec::new())),
            accesses: Vec::new(),
            copies: Vec::new(),
        };
        for (address, constant) in function.constants() {
            let Constant::Slot(slot, offset) = constant else {
                continue;
            };
            let Some(fields) = &mut found.fields[slot] else {
                continue;
            };
            let is_inside = |length: i64| {
                u64::try_from(offset)
                    .is_ok_and(|offset| offset + length as u64 <= function[slot].size.min(1 << 40))
            };
            let is_understood = |user| {
                let User::Inst(inst) = user else {
                    return false;
                };
                match (
                    function[inst].op,
                    Content::of(function, inst),
                    simple_length(function, inst),
                ) {
                    (Op::Expire, ..) => found.accesses.push((inst, slot, offset)),
                    (_, Some(content), _)
                        if is_inside(content.bytes().into())
                            && !function[inst].args[1..].contains(&address) =>
                    {
                        fields.push(Field::new(offset, content));
                        found.accesses.push((inst, slot, offset));
                    }
                    (.., Some(length))
                        if Some(length) <= longest_copy && is_inside(length.into()) =>
                    {
                        found.copies.push((inst, length.into()))
                    }
                    _ => return false,
                }
                true
            };
            if !function.users(address).into_iter().all(is_understood) {
                found.fields[slot] = None;
            }
        }
        for fields in found.fields.values_mut() {
            *fields = fields.take().and_then(merge_overlaps);
        }
        found.copies.sort_unstable();
        found.copies.dedup();
        found
    }
}

fn merge_overlaps(mut fields: Vec<Field>) -> Option<Vec<Field>> {
    fields.sort_by_key(|field| (field.bytes.start, -field.bytes.end));
    let (mut merged, mut rest) = (Vec::new(), &fields[..]);
    while let [first, ..] = rest {
        let parts;
        (parts, rest) = rest.split_at(rest.partition_point(|it| it.bytes.start < first.bytes.end));
        let size = first.content.bytes();
        merged.push(if parts.iter().any(|it| it.bytes.end > first.bytes.end) {
            return None;
        } else if parts.iter().any(Field::is_vector) {
            vectors::merged(parts)?
        } else if parts.iter().all(|it| it.bytes == first.bytes) {
            first.clone()
        } else if size <= 8 {
            Field::new(
                first.bytes.start,
                Content::Scalar(MemoryType::int(size, false)),
            )
        } else {
            return None;
        });
    }
    Some(merged)
}

/// Turns a copy or fill into loads and stores, field by field, if that may free a slot.
fn expand(function: &mut Function, inst: Inst, length: i64, fields: &Fields) -> bool {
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
    if sides.is_empty() {
        return false;
    }
    let (word, align) = (function.pointer_type().bytes(), function[inst].alignment());
    let mut builder = function.before(inst);
    let mut offset = 0;
    while offset < length {
        let ahead = sides.iter().flat_map(|&(fields, start)| {
            fields
                .iter()
                .map(move |field| (field.bytes.start - start - offset, field.content))
        });
        let next_field = ahead
            .filter(|&(distance, ty)| {
                distance >= 0 && offset + distance + i64::from(ty.bytes()) <= length
            })
            .min_by_key(|&(distance, _)| distance);
        let content = match next_field {
            Some((0, content)) => content,
            _ => {
                let gap = next_field.map_or(length - offset, |(distance, _)| distance) as u32;
                let size = 1 << gap.min(word).ilog2().min(offset.trailing_zeros());
                Content::Scalar(MemoryType::int(size, false))
            }
        };
        let ty = match content {
            Content::Scalar(ty) => ty,
            Content::Vector(ty) => ty.lane().memory_type(),
        };
        let access = Access {
            is_unaligned: align < ty.bytes() || offset % i64::from(ty.bytes()) != 0,
            ..Access::new(ty)
        };
        let value = match builder.as_number(from) {
            Some(byte) if op == Op::MemSet => builder.number(
                content.value_type(),
                ty.wrap(i128::from_ne_bytes([byte as u8; 16])),
            ),
            _ => {
                let from = builder.offset(from, offset);
                load(&mut builder, access, content.value_type(), from)
            }
        };
        let to = builder.offset(to, offset);
        store(&mut builder, access, to, value);
        offset += i64::from(content.bytes());
    }
    function.remove(inst);
    true
}

/// Replaces an access that starts `offset` bytes into a variable, which holds a `whole`.
fn replace_access(
    function: &mut Function,
    inst: Inst,
    ty: MemoryType,
    offset: i64,
    (variable, whole): (Value, MemoryType),
) {
    let stored = function[inst].args.get(1).copied();
    let (shift, is_whole) = (offset * 8, ty.bytes() == whole.bytes());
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
            let mut value = reinterpret(&mut builder, value, whole.value_type());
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
