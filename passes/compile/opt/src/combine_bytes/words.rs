//! A value that is put together from the bytes of one word, in memory or in another value.

use callpipe_analysis::PassContext;
use callpipe_ir::{Block, Effect, Function, Inst, Op, Type, Value};
use smallvec::SmallVec;

use super::trace::{Byte, Field, Trace, is_reversed, remove_unused, reverse};
use super::{Span, word_access};

/// The loads of one word lie within this many instructions before the one that joins them.
const REACH: usize = 100;

/// Goes backwards, so that the widest word is met first.
pub fn combine(function: &mut Function, block: Block, cx: &PassContext) {
    let joins: Vec<_> = (function.insts(block))
        .filter(|&inst| is_join(function, inst))
        .collect();
    for inst in joins.into_iter().rev() {
        if !function.is_removed(inst) {
            rewrite(function, inst, cx);
        }
    }
}

fn is_join(function: &Function, inst: Inst) -> bool {
    let instruction = &function[inst];
    let is_moved = |&arg: &Value| matches!(function.operation(arg), Some((Op::Shl | Op::Mul, _)));
    let may_join = match instruction.op {
        Op::Or => true,
        Op::Xor | Op::Add => instruction.args.iter().any(is_moved),
        _ => false,
    };
    may_join && function.type_of(instruction.args[0]) != Type::I128
}

fn rewrite(function: &mut Function, join: Inst, cx: &PassContext) -> Option<()> {
    let (result, origin) = (function[join].result?, function[join].origin);
    let mut trace = Trace::new(function);
    let (all, steps) = (trace.bytes(result), trace.steps);
    // The word may have been moved up, with zeros below it.
    let low = all.iter().position(|&byte| byte != Byte::Zero)?;
    let bytes = &all[low..=all.iter().rposition(|&byte| byte != Byte::Zero)?];
    let widest = function.pointer_type().bytes() as usize;
    if steps.is_empty() || !matches!(bytes.len(), 2 | 4 | 8) || bytes.len() > widest {
        return None;
    }
    let mut loads = SmallVec::new();
    let word = match Field::of(bytes) {
        Some(field) if field.is_reversed && cx.costs.has_byte_swap && field.value != result => {
            cx.changed(origin, "byte-swaps", || "this reverses bytes".into());
            field.extract(&mut function.before(join))
        }
        None if cx.costs.has_unaligned_access => {
            let word = load_word(function, join, bytes, &mut loads, cx)?;
            cx.changed(origin, "loads", || {
                format!("{} bytes are now one load", bytes.len())
            });
            word
        }
        _ => return None,
    };
    let ty = function.type_of(result);
    let mut builder = function.before(join);
    let mut value = builder.resize(word, ty, false);
    if low > 0 {
        value = builder.binary_with(Op::Shl, value, 8 * low as u32);
    }
    function.replace(join, value);
    remove_unused(function, steps.into_iter().chain(loads));
    Some(())
}

/// Loads `bytes` at once, if they are neighbours in memory, and lists the `loads` that gave them.
fn load_word(
    function: &mut Function,
    join: Inst,
    bytes: &[Byte],
    loads: &mut SmallVec<[Inst; 8]>,
    cx: &PassContext,
) -> Option<Value> {
    let (mut places, mut lowest) = (SmallVec::<[i128; 8]>::new(), None::<(Span, Inst)>);
    for &byte in bytes {
        let Byte::Of(value, index) = byte else {
            return None;
        };
        let load = (function.defining_inst(value)).filter(|&it| function[it].op == Op::Load)?;
        let span = Span::of(function, load).filter(|span| usize::from(index) < span.bytes)?;
        match lowest {
            Some((other, _)) if other.base != span.base => return None,
            Some((other, _)) if other.offset <= span.offset => {}
            _ => lowest = Some((span, load)),
        }
        places.push(span.offset + i128::from(index));
        if !loads.contains(&load) {
            loads.push(load);
        }
    }
    let (is_reversed, (span, lowest)) = (is_reversed(&places)?, lowest?);
    if is_reversed && !cx.costs.has_byte_swap || places.iter().min() != Some(&span.offset) {
        return None;
    }
    let (last, address) = (last_of(function, loads, join)?, function[lowest].args[0]);
    let mut builder = function.after(last);
    let word = builder.load(word_access(bytes.len()), address);
    Some(match is_reversed {
        true => reverse(&mut builder, word, bytes.len()),
        false => word,
    })
}

/// The last of `loads`, if they all come shortly before `join` with no write between them.
fn last_of(function: &Function, loads: &[Inst], join: Inst) -> Option<Inst> {
    let earlier = std::iter::successors(Some(join), |&inst| function.previous(inst));
    let (mut last, mut missing) = (None, loads.len());
    for inst in earlier.take(REACH) {
        if loads.contains(&inst) {
            (last, missing) = (last.or(Some(inst)), missing - 1);
            if missing == 0 {
                return last;
            }
        } else if last.is_some() && function[inst].effect() == Effect::Writes {
            break;
        }
    }
    None
}
