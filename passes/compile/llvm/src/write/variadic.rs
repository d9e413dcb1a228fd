//! Spells out `va_arg`, as clang does. LLVM's own instruction takes only some scalars.

use callpipe_codegen::Class;
use callpipe_ir::{Access, Builder, Detail, Function, Inst, Op, Type, Value};
use callpipe_riscv::abi::is_passed_by_reference;
use callpipe_x86::abi::{INTEGER_ARGUMENTS, Layout, SSE_ARGUMENTS};

use crate::machine::Machine;

/// A part of an argument: its offset and size in that, and where it is now.
type Found = (u32, u64, Value);

pub fn expand_va_arg(function: &mut Function, inst: Inst, machine: Machine) {
    let instruction = function[inst].clone();
    let scalar = instruction.result.map(|result| function.type_of(result));
    let layout = match (&instruction.detail, scalar) {
        (Detail::Aggregate(aggregate), _) => Layout::of_aggregate(aggregate),
        (_, ty) => Layout::of_scalar(ty.expect("`va_arg` has a result")),
    };
    let (mut builder, list) = (function.before(inst), instruction.args[0]);
    let found = match machine {
        _ if layout.size == 0 => Vec::new(),
        Machine::X86(_) => next_on_x86(&mut builder, list, layout),
        Machine::Riscv(processor) => {
            let is_indirect = is_passed_by_reference(layout.size, processor);
            let (size, align) = if is_indirect {
                (8, 8)
            } else {
                (layout.size, layout.align)
            };
            let (mut place, next) = next_on_stack(&mut builder, list, size, align);
            builder.store(Access::new(Type::I64), list, next);
            if is_indirect {
                place = builder.load(Access::new(Type::I64), place);
            }
            vec![(0, layout.size, place)]
        }
    };
    if let Some(ty) = scalar {
        let access = Access {
            is_unaligned: ty.bytes() > 8,
            ..Access::new(ty)
        };
        let value = builder.load(access, found[0].2);
        return function.replace(inst, value);
    }
    for (offset, bytes, from) in found {
        let to = builder.offset(instruction.args[1], offset.into());
        builder.copy_memory(to, from, bytes, 1);
    }
    function.remove(inst);
}

/// Where an argument on the stack is, given the address of the pointer to those, and what is past it.
fn next_on_stack(builder: &mut Builder, pointer: Value, size: u64, align: u32) -> (Value, Value) {
    let mut place = builder.load(Access::new(Type::I64), pointer);
    if align > 8 {
        let zero = builder.number(Type::I64, 0);
        let negated = builder.binary(Op::Sub, zero, place);
        let padding = builder.binary_with(Op::And, negated, align - 1);
        place = builder.binary(Op::PtrAdd, place, padding);
    }
    (
        place,
        builder.offset(place, size.next_multiple_of(8) as i64),
    )
}

/// The argument is in the save area if that has enough registers left of each class that it needs,
/// and otherwise on the stack (psABI 3.5.7).
fn next_on_x86(builder: &mut Builder, list: Value, layout: Layout) -> Vec<Found> {
    let (word, int) = (Access::new(Type::I64), Access::new(Type::I32));
    let (overflow_area, save_area) = (builder.offset(list, 8), builder.offset(list, 16));
    let (on_stack, past_it) = next_on_stack(builder, overflow_area, layout.size, layout.align);
    let Some(pieces) = layout.pieces_alone() else {
        builder.store(word, overflow_area, past_it);
        return vec![(0, layout.size, on_stack)];
    };
    let integers_end = 8 * INTEGER_ARGUMENTS.len() as i32;
    let sse_end = integers_end + 16 * i32::from(SSE_ARGUMENTS);
    let (mut fits, mut banks) = (builder.number(Type::I32, 1), Vec::new());
    for (class, field, step, end) in [
        (Class::Int, 0, 8, integers_end),
        (Class::Float, 4, 16, sse_end),
    ] {
        let own = Vec::from_iter(
            pieces
                .iter()
                .filter(|piece| piece.register.class() == class),
        );
        if !own.is_empty() {
            let field = builder.offset(list, field);
            let offset = builder.load(int, field);
            let next = builder.binary_with(Op::Add, offset, step * own.len() as i32);
            let has_room = builder.binary_with(Op::ULe, next, end);
            fits = builder.binary(Op::And, fits, has_room);
            banks.push((field, step, own, offset, next));
        }
    }
    let (save_area, mut found) = (builder.load(word, save_area), Vec::new());
    for (field, step, pieces, offset, next) in banks {
        let wide = builder.resize(offset, Type::I64, false);
        let first = builder.binary(Op::PtrAdd, save_area, wide);
        for (index, piece) in (0..).zip(pieces) {
            let saved = builder.offset(first, index * i64::from(step));
            let stacked = builder.offset(on_stack, piece.offset.into());
            let place = builder.op(Op::Select, &[fits, saved, stacked]);
            found.push((piece.offset, piece.bytes.into(), place));
        }
        let next = builder.op(Op::Select, &[fits, next, offset]);
        builder.store(int, field, next);
    }
    let unmoved = builder.load(word, overflow_area);
    let next = builder.op(Op::Select, &[fits, unmoved, past_it]);
    builder.store(word, overflow_area, next);
    found
}
