//! What only the source knows, stated in the IR for the pass `instrument`.

use callpipe_ir::{Constant, Detail, Instruction, Op, Value};

use super::Lowering;
use super::place::Place;
use crate::operator::BinaryOp;
use crate::typed::{ExprId, ExprKind, LocalId};
use crate::types::{Class, Type};

impl Lowering<'_> {
    /// A declaration without an initialiser takes the object's value away (C17 6.2.4p6).
    pub(super) fn state_unset(&mut self, id: LocalId) {
        let (ty, pointer) = (self.frame.locals[id].ty, self.platform.pointer_type);
        if !self.options.for_checks || self.flow.is_closed || self.types[ty].size == 0 {
            return;
        }
        self.builder.origin = self.frame.locals[id].origin;
        match self.local_place(id) {
            Place::Variable(variable) => {
                let ty = self.builder.type_of(variable);
                let undefined = self.builder.constant(ty, Constant::Undefined);
                self.builder.assign(variable, undefined);
            }
            Place::Memory(memory) => {
                let undefined = self.builder.constant(pointer, Constant::Undefined);
                let size = self.builder.number(pointer, self.types[ty].size);
                let fill = Instruction::new(Op::MemSet, &[memory.address, undefined, size]);
                self.builder.emit(fill.with(Detail::Align(memory.align())));
            }
        }
    }

    /// Bounds the offset of `element` in `array`, where leaving the array need not leave the object.
    pub(super) fn state_index(&mut self, element: ExprId, array: ExprId, bytes: Value) {
        let (whole, pointer) = (self.unit.type_of(array), self.platform.pointer_type);
        let is_part = match self.unit.exprs[array].kind {
            ExprKind::Member(..) => true,
            // A whole variable-length array is reached through a pointer too.
            ExprKind::Dereference(pointer) => {
                self.types.variable_size(whole).is_none()
                    || matches!(self.unit.exprs[pointer].kind, ExprKind::Binary(..))
            }
            _ => false,
        };
        if !is_part || self.types.class(whole) != Class::Array || self.may_be_flexible(array) {
            return;
        }
        let [total, size] = [whole, self.unit.type_of(element)].map(|ty| self.size_value(ty));
        if self.builder.as_number(total) == Some(0) {
            return;
        }
        self.builder.origin = self.unit.exprs[element].origin;
        let last = match self.addressed == Some(element) {
            true => total,
            false => self.builder.binary(Op::Sub, total, size),
        };
        let zero = self.builder.number(pointer, 0);
        (self.builder).emit(Instruction::new(Op::Bound, &[bytes, zero, last, size]));
    }

    fn size_value(&mut self, ty: Type) -> Value {
        match self.types.variable_size(ty) {
            Some(local) => {
                let place = self.local_place(local);
                self.load(place, self.frame.locals[local].ty)
            }
            None => (self.builder).number(self.platform.pointer_type, self.types[ty].size),
        }
    }

    /// Whether an array is a last member that programs use as a flexible one: it has a single
    /// element, or it ends what a pointer points to, which may have been given more room.
    fn may_be_flexible(&self, array: ExprId) -> bool {
        let (types, ty) = (self.types, self.unit.type_of(array));
        let is_single =
            (types.elements(ty)).is_some_and(|(of, _)| types[of].size == types[ty].size);
        let mut part = array;
        while let ExprKind::Member(record, field) = self.unit.exprs[part].kind {
            let whole = self.unit.type_of(record);
            let last = (types.record(whole)).and_then(|tag| types.fields_of(tag).last());
            if last != Some(field) && !types.is_union(whole) {
                return false;
            }
            if is_single {
                return true;
            }
            part = record;
        }
        let ExprKind::Dereference(pointer) = self.unit.exprs[part].kind else {
            return false;
        };
        let is_element = matches!(self.unit.exprs[pointer].kind,
            ExprKind::Binary(BinaryOp::Add, base, _)
                if matches!(self.unit.exprs[base].kind, ExprKind::Address(_)));
        part != array && !is_element
    }

    /// `&` may be applied one past the end, and so to any part of the element there.
    pub(super) fn pass_on_addressed(&mut self, part: ExprId, whole: ExprId) {
        if self.addressed == Some(part) {
            self.addressed = Some(whole);
        }
    }

    /// Bounds an `i32` that a float has been converted to on its way to the narrower `ty`.
    pub(super) fn state_converted(&mut self, value: Value, ty: Type) {
        let (bits, pointer) = (self.types[ty].bits, self.platform.pointer_type);
        if !self.options.for_checks || bits >= 32 {
            return;
        }
        let low = -i64::from(self.types[ty].is_signed) << (bits - 1);
        let [low, high, zero] =
            [low, low + (1 << bits) - 1, 0].map(|number| self.builder.number(pointer, number));
        let value = self.builder.resize(value, pointer, true);
        (self.builder).emit(Instruction::new(Op::Bound, &[value, low, high, zero]));
    }
}
