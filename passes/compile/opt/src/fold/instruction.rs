//! Simplifies one instruction: first by its constant operands, and then by the algebraic rules.

use callpipe_analysis::PassContext;
use callpipe_ir::{Constant, Function, Header, Inst, Op, Shape, Type, Value, fold_constants};
use smallvec::SmallVec;

use super::{Options, memory, rules, symbols, vectors};

/// An instruction settles in a few rewrites; this only guards against rules that undo each other.
pub const MAX_REWRITES: usize = 8;

/// What an instruction can become.
pub enum Simpler {
    /// Its result is this value, which exists already.
    Value(Value),
    /// Its result is this number.
    Number(i128),
    /// Another operation gives the same result, and overflows when this one does.
    Operation(Op, SmallVec<[Value; 3]>),
}

/// Simplifies or replaces `inst`, and says whether it did.
pub(super) fn fold(function: &mut Function, inst: Inst, cx: &PassContext<Options>) -> bool {
    let (Some(result), false) = (function[inst].result, function[inst].is_strict) else {
        return false;
    };
    let (ty, origin) = (function.type_of(result), function[inst].origin);
    for rewrites in 0..MAX_REWRITES {
        if let Some(simpler) = by_constants(function, inst, ty, cx.header) {
            apply(function, inst, ty, simpler);
            cx.remark(origin, || "simplified an instruction".into());
        } else if let Some(set) = rules::file_for(function[inst].op).map(|file| file.set())
            && let Some(index) = set.rewrite(function, inst, cx.costs)
        {
            cx.remark(origin, || {
                format!(
                    "simplified an instruction by `{}`",
                    set.rules()[index].label()
                )
            });
        } else {
            return rewrites > 0;
        }
        if function.is_removed(inst) {
            break;
        }
    }
    true
}

fn apply(function: &mut Function, inst: Inst, ty: Type, simpler: Simpler) {
    match simpler {
        Simpler::Value(value) => function.replace(inst, value),
        Simpler::Number(number) => {
            let value = function.number(ty, number);
            function.replace(inst, value);
        }
        Simpler::Operation(op, args) => {
            let no_signed_wrap = function[inst].no_signed_wrap;
            function.rewrite(inst, op, &args);
            function.instruction_mut(inst).no_signed_wrap = no_signed_wrap;
        }
    }
}

fn by_constants(function: &mut Function, inst: Inst, ty: Type, header: &Header) -> Option<Simpler> {
    let (op, args) = (function[inst].op, &function[inst].args[..]);
    let (&left, &right) = (args.first()?, args.last()?);
    match op.shape() {
        Shape::Copy => {
            let is_frozen = function.is_constant(left)
                || matches!(function.operation(left), Some((Op::Freeze, _)));
            return match op {
                Op::Copy => Some(Simpler::Value(left)),
                Op::Freeze if function.as_constant(left) == Some(Constant::Undefined) => {
                    Some(Simpler::Number(0))
                }
                Op::Freeze if is_frozen => Some(Simpler::Value(left)),
                _ => None,
            };
        }
        Shape::Access { .. } => return memory::load_of_constant(function, inst, header),
        // The rules are for scalars.
        Shape::Select if ty.is_vector() => {
            let chosen = 1 + usize::from(function.as_number(left)? == 0);
            return Some(Simpler::Value(args[chosen]));
        }
        Shape::Vector => return vectors::simplify(function, inst, ty),
        Shape::Call | Shape::Asm | Shape::VaArg | Shape::Pointers { .. } => return None,
        _ => {}
    }
    // An unset `char` must still be in range, and zero is in every range.
    let is_undefined = |&arg: &Value| function.as_constant(arg) == Some(Constant::Undefined);
    if let Some(index) = args.iter().position(is_undefined) {
        let mut args = SmallVec::from_slice(args);
        args[index] = function.number(function.type_of(args[index]), 0);
        return Some(Simpler::Operation(op, args));
    }
    if !function.is_constant(left) {
        return None;
    }
    let numbers = args.iter().map(|&arg| function.as_number(arg));
    if let Some(numbers) = numbers.collect::<Option<SmallVec<[i128; 3]>>>() {
        return fold_constants(op, function.type_of(right), ty, &numbers).map(Simpler::Number);
    }
    // Numbers go on the right, so that other passes have only one form to match.
    if let (Some(swapped), Some(_), 2) = (op.swapped(), function.as_number(left), args.len()) {
        return Some(Simpler::Operation(swapped, [right, left][..].into()));
    }
    symbols::simplify(function, inst, header)
}
