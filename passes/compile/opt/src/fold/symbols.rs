//! Arithmetic on the addresses of symbols and stack slots, which are constants but not numbers.

use callpipe_ir::Op::*;
use callpipe_ir::{Constant, Function, Header, Inst, Linkage, Type, evaluate};

use super::instruction::Simpler::{self, Number, Value};

pub fn simplify(function: &mut Function, inst: Inst, header: &Header) -> Option<Simpler> {
    let (op, &[left, right]) = (function[inst].op, &function[inst].args[..]) else {
        return None;
    };
    let ty = function.type_of(left);
    let compare = |a: i64, b: i64| evaluate(op, ty, Type::I32, &[a.into(), b.into()]).map(Number);
    let is_never_null = |name| {
        let symbol = function.symbol(header, name);
        symbol.is_some_and(|symbol| symbol.linkage != Linkage::Weak)
    };
    let (a, b) = match (
        op,
        function.as_constant(left)?,
        function.as_constant(right)?,
    ) {
        (Add | PtrAdd, Constant::Symbol(..) | Constant::Slot(..), Constant::Number(bytes)) => {
            return Some(Value(function.before(inst).offset(left, bytes as i64)));
        }
        (Eq | Ne, Constant::Slot(_, 0..), Constant::Number(0)) => return compare(1, 0),
        (Eq | Ne, Constant::Symbol(name, 0..), Constant::Number(0)) if is_never_null(name) => {
            return compare(1, 0);
        }
        (_, Constant::Symbol(first, a), Constant::Symbol(second, b)) if first == second => (a, b),
        (_, Constant::Slot(first, a), Constant::Slot(second, b)) if first == second => (a, b),
        _ => return None,
    };
    // Both are offsets into one object.
    match op {
        Sub => Some(Number(a.wrapping_sub(b).into())),
        _ if op.is_comparison() && a.min(b) >= 0 => compare(a, b),
        _ => None,
    }
}
