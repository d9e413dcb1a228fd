//! The values that are known before the program starts (C17 6.6p7 to p9).
//!
//! Arithmetic on numbers has been folded as the tree was built. What remains is addresses, which
//! only the linker can finish.

use callpipe_core::Name;

use super::{ExprId, ExprKind, GlobalId, Unit};
use crate::arithmetic::wrap;
use crate::operator::BinaryOp;
use crate::types::Class;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Global(GlobalId),
    Label(Name),
}

#[derive(Clone, Copy)]
pub(crate) enum Static {
    Number(i128),
    Address(Base, i64),
    /// GNU C's `&&one - &&other`.
    Distance(Name, Name),
}

impl Static {
    fn plus(self, bytes: i128) -> Option<Static> {
        match self {
            Static::Number(number) => Some(Static::Number(number.wrapping_add(bytes))),
            Static::Address(base, offset) => {
                Some(Static::Address(base, offset.wrapping_add(bytes as i64)))
            }
            Static::Distance(..) => (bytes == 0).then_some(self),
        }
    }
}

impl Unit {
    /// The value of a scalar expression, if a static object can be initialised with it.
    pub(crate) fn static_value(&self, mut id: ExprId) -> Option<Static> {
        let (ty, mut addend) = (self.types[self.type_of(id)], 0i128);
        while let ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract), left, right) =
            self.exprs[id].kind
            && let Some(number) = self.number(right).filter(|_| ty.class != Class::Float)
        {
            addend = op.apply(addend, number, 128, true)?;
            id = left;
        }
        let value = match self.exprs[id].kind {
            ExprKind::Small(_) | ExprKind::Large(_) => Static::Number(self.number(id)?),
            _ if ty.class == Class::Float => return None,
            ExprKind::Address(object) => self.static_address(object)?,
            ExprKind::LabelAddress(name) => Static::Address(Base::Label(name), 0),
            ExprKind::Convert(operand)
                if self.types.class(self.type_of(operand)) != Class::Float =>
            {
                match self.static_value(operand)? {
                    _ if self.types.is_bool(self.type_of(id)) => return None,
                    Static::Address(..) if ty.bits != self.types.model.pointer_bits => return None,
                    Static::Distance(..) if !matches!(ty.bits, 32 | 64) => return None,
                    value => value,
                }
            }
            ExprKind::Binary(op, left, right)
                if op == BinaryOp::Subtract || op == BinaryOp::Add =>
            {
                match (op, self.static_value(right)?, self.static_value(left)?) {
                    (BinaryOp::Add, Static::Number(number), other)
                    | (BinaryOp::Add, other, Static::Number(number)) => other.plus(number)?,
                    (BinaryOp::Add, ..) => return None,
                    (_, Static::Number(number), other) => other.plus(number.wrapping_neg())?,
                    (_, Static::Address(base, start), Static::Address(other, end))
                        if base == other =>
                    {
                        Static::Number(end.wrapping_sub(start).into())
                    }
                    (
                        _,
                        Static::Address(Base::Label(minus), 0),
                        Static::Address(Base::Label(plus), 0),
                    ) => Static::Distance(plus, minus),
                    _ => return None,
                }
            }
            _ => return None,
        };
        match value.plus(addend)? {
            Static::Number(number) if ty.class != Class::Float => {
                Some(Static::Number(wrap(number, ty.bits, ty.is_signed)))
            }
            value => Some(value),
        }
    }

    /// The address of the object or function that `id` designates, if it never changes.
    pub(crate) fn static_address(&self, id: ExprId) -> Option<Static> {
        let expr = self.exprs[id];
        match expr.kind {
            ExprKind::Global(global) if !self.globals[global].is_thread_local => {
                Some(Static::Address(Base::Global(global), 0))
            }
            ExprKind::Dereference(pointer) => self.static_value(pointer),
            ExprKind::Member(record, field) => self
                .static_address(record)?
                .plus(self.types.fields[field].offset.into()),
            ExprKind::Part {
                complex,
                is_imaginary,
            } => self
                .static_address(complex)?
                .plus(i128::from(is_imaginary) * i128::from(self.types[expr.ty].size)),
            _ => None,
        }
    }
}
