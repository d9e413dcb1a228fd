//! Stores side by side, of numbers or of the bytes of one value.

use callpipe_analysis::PassContext;
use callpipe_ir::{Block, Effect, Function, Inst, Op, Value};
use smallvec::SmallVec;

use super::trace::{Field, Trace, remove_unused, remove_with_address};
use super::{Span, word_access};

/// Each store is compared with all the others of its run.
const LONGEST_RUN: usize = 32;

#[derive(Clone, Copy)]
struct Store {
    inst: Inst,
    span: Span,
    /// Its place in its run.
    order: usize,
}

/// A *run* is stores to different bytes at one base, with nothing between them that could see those
/// bytes. Each may so wait until the last.
pub fn merge(function: &mut Function, block: Block, cx: &PassContext) {
    let (mut run, mut cursor) = (Vec::<Store>::new(), function.first(block));
    while let Some(inst) = cursor {
        cursor = function.next(inst);
        if function[inst].effect() == Effect::Pure {
            continue;
        }
        let span = Span::of(function, inst);
        let is_apart = |span: Span| run.iter().all(|store| store.span.is_apart_from(span));
        if !span.is_some_and(is_apart) || run.len() == LONGEST_RUN {
            merge_run(function, &mut run, cx);
        }
        if let (Op::Store, Some(span)) = (function[inst].op, span) {
            let order = run.len();
            run.push(Store { inst, span, order });
        }
    }
    merge_run(function, &mut run, cx);
}

fn merge_run(function: &mut Function, run: &mut Vec<Store>, cx: &PassContext) {
    run.sort_unstable_by_key(|store| store.span.offset);
    let widest = function.pointer_type().bytes() as usize;
    let mut rest = &run[..];
    while rest.len() > 1 {
        let mut sizes = [8, 4, 2].into_iter().filter(|&bytes| bytes <= widest);
        let merged = sizes.find_map(|bytes| {
            let group = filling(rest, bytes)?;
            merge_group(function, group, bytes, cx).map(|()| group.len())
        });
        rest = &rest[merged.unwrap_or(1)..];
    }
    run.clear();
}

/// The first two or more of `stores`, if they fill just `bytes`.
fn filling(stores: &[Store], bytes: usize) -> Option<&[Store]> {
    let end = stores[0].span.offset + bytes as i128;
    let group = &stores[..=stores.iter().position(|store| store.span.end() == end)?];
    let filled: usize = group.iter().map(|store| store.span.bytes).sum();
    (group.len() > 1 && filled == bytes).then_some(group)
}

fn merge_group(
    function: &mut Function,
    group: &[Store],
    bytes: usize,
    cx: &PassContext,
) -> Option<()> {
    let (access, address) = (word_access(bytes), function[group[0].inst].args[0]);
    let last = group.iter().max_by_key(|store| store.order)?.inst;
    let mut steps = Vec::new();
    let value = match joined_number(function, group) {
        Some(number) => {
            let ty = access.ty.value_type();
            // Two instructions make any 32-bit number.
            let pays = cx.costs.is_immediate(ty.wrap(number)) || bytes == 4 && group.len() > 2;
            pays.then(|| function.number(ty, number))?
        }
        None => joined_field(function, group, &mut steps)
            .filter(|field| !field.is_reversed || cx.costs.has_byte_swap)?
            .extract(&mut function.before(last)),
    };
    cx.changed(function[last].origin, "stores", || {
        format!("{} stores are now one", group.len())
    });
    function.before(last).store(access, address, value);
    for store in group {
        remove_with_address(function, store.inst);
    }
    remove_unused(function, steps);
    Some(())
}

fn stored(function: &Function, store: &Store) -> Value {
    function[store.inst].args[1]
}

fn joined_number(function: &Function, group: &[Store]) -> Option<i128> {
    group.iter().rev().try_fold(0, |upper, store| {
        let (number, bits) = (
            function.as_number(stored(function, store))?,
            8 * store.span.bytes,
        );
        Some(upper << bits | number & ((1 << bits) - 1))
    })
}

/// Also lists the `steps` that took the field apart.
fn joined_field(function: &Function, group: &[Store], steps: &mut Vec<Inst>) -> Option<Field> {
    let mut bytes = SmallVec::<[_; 8]>::new();
    for store in group {
        let (value, mut trace) = (stored(function, store), Trace::new(function));
        if function.type_of(value).is_float() {
            return None;
        }
        bytes.extend_from_slice(&trace.bytes(value)[..store.span.bytes]);
        steps.extend(trace.steps);
    }
    Field::of(&bytes)
}
