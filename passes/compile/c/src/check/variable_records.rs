//! GNU C's structs and unions with members of variable length.
//!
//! What follows such a member has an offset that only the running program knows. So there the layout
//! starts afresh, from a *base* that is computed where the type is declared, as the whole size is.

use super::Checker;
use crate::operator::BinaryOp::{Add, BitAnd, Greater};
use crate::report::Fallible;
use crate::typed::{ExprId, ExprKind, LocalId};
use crate::types::{Layout, Type};

impl Checker<'_> {
    /// Whether a member that has been placed has a variable length.
    pub(super) fn has_variable_size(&self, layout: &Layout) -> bool {
        let last = layout.fields.last();
        layout.base.is_some()
            || last.is_some_and(|it| self.unit.types.variable_size(it.ty).is_some())
    }

    /// Ends the part of `layout` that has been placed. Gives the local that will hold its size,
    /// rounded up to `align`.
    pub(super) fn close_part(&mut self, layout: &mut Layout, align: u32) -> Fallible<LocalId> {
        let mut end = self.size(layout.take_size());
        if let Some(size) = layout
            .fields
            .last()
            .and_then(|it| self.unit.types.variable_size(it.ty))
        {
            // In a union, it lies beside the other members.
            let size = self.read(size);
            end = self.join_sizes(layout, end, size);
        }
        if let Some(base) = layout.base {
            let base = self.read(base);
            end = self.join_sizes(layout, base, end);
        }
        let end = self.operate_with(Add, end, align as i32 - 1);
        let end = self.operate_with(BitAnd, end, -(align as i32));
        let local = self.temporary(self.unit.types.size_type);
        let assignment = self.write(local, end);
        self.preparations.push(assignment);
        Ok(local)
    }

    fn join_sizes(&mut self, layout: &Layout, first: ExprId, second: ExprId) -> ExprId {
        if !layout.is_union {
            return self.operate(Add, first, second);
        }
        let is_larger = self.operate(Greater, first, second);
        self.choose(is_larger, first, second)
    }

    /// `record` as it would be if it started `base` bytes further on.
    pub(super) fn rebased(&mut self, record: ExprId, base: LocalId) -> ExprId {
        let unaligned = self.unit.types.variant(self.type_of(record), Some(1), true);
        let (address, bytes) = (self.address_as(record, Type::VOID), self.read(base));
        let address = self.node(ExprKind::Binary(Add, address, bytes), self.void_pointer);
        self.node(ExprKind::Dereference(address), unaligned)
    }

    /// Refuses a struct that would have to be copied as a whole, if its size is not fixed.
    pub(super) fn require_fixed_size(&self, ty: Type) -> Fallible<()> {
        match self.unit.types.variable_size(ty) {
            Some(_) => Err(self
                .error("copying or passing a struct of variable length is not supported")
                .help("use `memcpy`, or a pointer")
                .into()),
            None => Ok(()),
        }
    }

    /// Evaluates an operand of `sizeof` or `typeof` whose type varies, without reading it.
    pub(super) fn evaluated(&mut self, operand: ExprId) -> Fallible<ExprId> {
        match self.unit.types.record(self.type_of(operand)) {
            Some(_) if self.designates(operand) => Ok(self.address(operand)),
            _ => self.value_of(operand),
        }
    }
}
