//! Identities of `ptradd`. None may take an address from one object to another.

use callpipe_ir::Constant;
use callpipe_ir::Op::*;

use super::rules::Simpler::{self, Value};
use super::rules::Subject;

pub fn simplify(it: &mut Subject) -> Option<Simpler> {
    let (base, offset) = (it.left, it.right);
    match (it.builder.as_constant(base), it.builder.as_number(offset)) {
        (_, Some(0)) => Some(Value(base)),
        (Some(Constant::Number(_)), _) => it.becomes(Add, &[offset, base]),
        (Some(_), Some(b)) => Some(Value(it.builder.offset(base, b as i64))),
        (None, Some(b)) => match it.with_number(base)? {
            (inner @ (PtrAdd | Add), x, a) => it.becomes_with(inner, x, a + b),
            _ => None,
        },
        (_, None) => match it.builder.operation(offset)? {
            (Sub, &[kept, gone]) if gone == base => Some(Value(kept)),
            _ => None,
        },
    }
}
