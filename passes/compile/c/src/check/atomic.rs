//! gcc's `__atomic` and `__sync` functions, on which `<stdatomic.h>` is built.
//!
//! The hardware works on integers, so an object of any other type is handled as the unsigned
//! integer of its size.

use callpipe_ir::{Op, Ordering};

use super::Checker;
use super::build::Setup;
use super::conversion::Purpose;
use crate::arithmetic::Basic;
use crate::builtin::Atomic;
use crate::operator::BinaryOp;
use crate::qualifiers::Qualifiers;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{ExprId, ExprKind, Intrinsic};
use crate::types::{Class, Type};

/// The object that a call works on.
#[derive(Clone, Copy)]
struct Object {
    /// Its address, as a pointer to `bits`.
    address: ExprId,
    ty: Type,
    bits: Type,
}

impl Checker<'_> {
    fn is_lock_free(&self, size: u64) -> bool {
        size.is_power_of_two() && size * 8 <= self.unit.types.model.pointer_bits.into()
    }

    /// Refuses to touch an `_Atomic` object that would need a lock.
    #[inline]
    pub(super) fn check_atomic_access(&self, ty: Type) -> Fallible<()> {
        if ty.is(Qualifiers::ATOMIC) && !self.is_lock_free(self.unit.types[ty].size) {
            return self.fail(format!("atomic access to `{}` is not supported: its size is not that of a machine word or less", self.spell(ty)));
        }
        Ok(())
    }

    /// The order that argument `index` asks for. The strongest is right for any other.
    fn ordering(&self, arguments: &[ExprId], index: usize) -> Ordering {
        match arguments
            .get(index)
            .and_then(|&order| self.as_integer(order))
        {
            Some(0) => Ordering::Relaxed,
            Some(1 | 2) => Ordering::Acquire,
            Some(3) => Ordering::Release,
            Some(4) => Ordering::AcquireRelease,
            _ => Ordering::Sequential,
        }
    }

    fn atomic_object(&mut self, pointer: ExprId, as_byte: bool) -> Fallible<Object> {
        let Some(ty) = self.unit.types.pointee(self.type_of(pointer)) else {
            return self.fail(format!(
                "an atomic operation needs a pointer, not `{}`",
                self.spell(self.type_of(pointer))
            ));
        };
        let ty = if as_byte {
            Type::basic(Basic::UnsignedChar)
        } else {
            self.unit.types.value_type(ty)
        };
        if !self.unit.types[ty].is_complete {
            return Err(self.incomplete("the atomic object", ty).into());
        }
        self.check_atomic_access(ty.with(Qualifiers::ATOMIC))?;
        let bits = self
            .unit
            .types
            .model
            .integer(self.unit.types[ty].size as u32 * 8, false)
            .expect("the size is a machine word's or less");
        let bits = Type::basic(bits);
        let pointer_type = self.unit.types.pointer_to(bits);
        Ok(Object {
            address: self.convert(pointer, pointer_type),
            ty,
            bits,
        })
    }

    /// The bytes that `pointer` points to, as an integer object like `object`.
    fn bits_at(&mut self, pointer: ExprId, object: Object) -> Fallible<ExprId> {
        let target =
            self.unit
                .types
                .variant(object.bits, Some(self.unit.types.align(object.ty)), true);
        let ty = self.unit.types.pointer_to(target);
        let pointer = self.cast(pointer, ty)?;
        Ok(self.pointed_to(pointer))
    }

    fn operand_bits(&mut self, value: ExprId, object: Object, indirect: bool) -> Fallible<ExprId> {
        if indirect {
            let source = self.bits_at(value, object)?;
            return Ok(self.load(source));
        }
        if !matches!(
            self.unit.types.class(object.ty),
            Class::Integer | Class::Pointer
        ) {
            return self.fail(format!(
                "this atomic operation works on integers and pointers, not `{}`",
                self.spell(object.ty)
            ));
        }
        let is_offset =
            self.class_of(value) == Class::Integer && !self.unit.types.is_bool(object.ty);
        let value = if is_offset {
            value
        } else {
            self.convert_for(Purpose::Assignment, value, object.ty)?
        };
        Ok(self.convert(value, object.bits))
    }

    /// Gives `bits` as the call's value, or stores it through `indirect`.
    fn deliver(
        &mut self,
        bits: ExprId,
        object: Object,
        indirect: Option<ExprId>,
    ) -> Fallible<ExprId> {
        let Some(pointer) = indirect else {
            return self.cast(bits, object.ty);
        };
        let target = self.bits_at(pointer, object)?;
        let stored = self.store(target, bits);
        Ok(self.convert(stored, Type::VOID))
    }

    fn access(&mut self, op: Op, object: Object, values: &[ExprId], ordering: Ordering) -> ExprId {
        let ty = if op == Op::Store {
            Type::VOID
        } else {
            object.bits
        };
        self.intrinsic(
            Intrinsic::Atomic(op, ordering),
            &[&[object.address], values].concat(),
            ty,
        )
    }

    pub(super) fn atomic(
        &mut self,
        atomic: Atomic,
        name: Symbol,
        arguments: &[ExprId],
    ) -> Fallible<ExprId> {
        if let Atomic::Fence = atomic {
            let fence = self.operation(Op::Fence, &[], Type::VOID);
            return Ok(self.keeping_effects(arguments, fence));
        }
        let [first] = self.leading(name, arguments)?;
        if let Atomic::IsLockFree = atomic {
            let Some(size) = self.as_integer(first) else {
                return self.fail("the size must be an integer constant");
            };
            return Ok(self.number(self.is_lock_free(size as u64).into(), Type::BOOL));
        }
        let object =
            self.atomic_object(first, matches!(atomic, Atomic::TestAndSet | Atomic::Clear))?;
        let mut setup = Setup::new();
        let (result, used) = match atomic {
            Atomic::Load { indirect } => {
                let target = indirect
                    .then(|| self.leading(name, arguments).map(|[_, target]| target))
                    .transpose()?;
                let used = 1 + usize::from(indirect);
                let bits = self.access(Op::Load, object, &[], self.ordering(arguments, used));
                (self.deliver(bits, object, target)?, used)
            }
            Atomic::Store { indirect } => {
                let [_, value] = self.leading(name, arguments)?;
                let value = self.operand_bits(value, object, indirect)?;
                (
                    self.access(Op::Store, object, &[value], self.ordering(arguments, 2)),
                    2,
                )
            }
            Atomic::Exchange { indirect } => {
                let [_, value] = self.leading(name, arguments)?;
                let target = indirect
                    .then(|| self.leading(name, arguments).map(|[_, _, target]| target))
                    .transpose()?;
                let (value, used) = (
                    self.operand_bits(value, object, indirect)?,
                    2 + usize::from(indirect),
                );
                let bits = self.access(
                    Op::AtomicSwap,
                    object,
                    &[value],
                    self.ordering(arguments, used),
                );
                (self.deliver(bits, object, target)?, used)
            }
            Atomic::CompareExchange { indirect } => {
                let [_, expected, desired] = self.leading(name, arguments)?;
                let expected = self.stable(expected, &mut setup);
                let (expected, desired) = (
                    self.bits_at(expected, object)?,
                    self.operand_bits(desired, object, indirect)?,
                );
                let wanted = self.load(expected);
                let (found, matched) = self.compare_and_swap(object, wanted, desired, &mut setup);
                let (updated, no) = (self.store(expected, found), self.number(0, Type::BOOL));
                let (yes, no) = (self.number(1, Type::BOOL), self.after(&[updated], no));
                (self.choose(matched, yes, no), 3)
            }
            Atomic::CompareAndSwap { gives_bool } => {
                let [_, wanted, desired] = self.leading(name, arguments)?;
                let (wanted, desired) = (
                    self.operand_bits(wanted, object, false)?,
                    self.operand_bits(desired, object, false)?,
                );
                let (found, matched) = self.compare_and_swap(object, wanted, desired, &mut setup);
                (
                    if gives_bool {
                        self.convert(matched, Type::BOOL)
                    } else {
                        self.deliver(found, object, None)?
                    },
                    3,
                )
            }
            Atomic::Fetch { op, gives_new } => {
                let [_, value] = self.leading(name, arguments)?;
                let value = self.operand_bits(value, object, false)?;
                let value = self.stable(value, &mut setup);
                let bits = self.fetch(op, gives_new, object, value, self.ordering(arguments, 2))?;
                (self.deliver(bits, object, None)?, 2)
            }
            Atomic::TestAndSet => {
                let one = self.number(1, object.bits);
                let old = self.access(Op::AtomicSwap, object, &[one], self.ordering(arguments, 1));
                (self.convert(old, Type::BOOL), 1)
            }
            _ => {
                let zero = self.number(0, object.bits);
                (
                    self.access(Op::Store, object, &[zero], self.ordering(arguments, 1)),
                    1,
                )
            }
        };
        let result = self.after(&setup, result);
        Ok(self.keeping_effects(&arguments[used..], result))
    }

    /// Gives the value found, and whether it was the one wanted.
    fn compare_and_swap(
        &mut self,
        object: Object,
        wanted: ExprId,
        desired: ExprId,
        setup: &mut Setup,
    ) -> (ExprId, ExprId) {
        let wanted = self.stable(wanted, setup);
        let found = self.access(
            Op::CompareSwap,
            object,
            &[wanted, desired],
            Ordering::Sequential,
        );
        let found = self.stable(found, setup);
        (found, self.operate(BinaryOp::Equal, found, wanted))
    }

    fn fetch(
        &mut self,
        op: Option<BinaryOp>,
        gives_new: bool,
        object: Object,
        value: ExprId,
        ordering: Ordering,
    ) -> Fallible<ExprId> {
        let (instruction, operand) = match op {
            Some(BinaryOp::Add) => (Op::AtomicAdd, value),
            Some(BinaryOp::Subtract) => {
                let zero = self.int(0);
                let negated = self.binary(BinaryOp::Subtract, zero, value)?;
                (Op::AtomicAdd, self.convert(negated, object.bits))
            }
            Some(BinaryOp::BitAnd) => (Op::AtomicAnd, value),
            Some(BinaryOp::BitOr) => (Op::AtomicOr, value),
            Some(_) => (Op::AtomicXor, value),
            None => {
                let target = self.node(
                    ExprKind::Dereference(object.address),
                    object.bits.with(Qualifiers::ATOMIC),
                );
                let previous = self.node(ExprKind::Previous, object.bits);
                let both = self.binary(BinaryOp::BitAnd, previous, value)?;
                let inverted = self.complement(both);
                let value = self.convert(inverted, object.bits);
                self.effects += 1;
                return Ok(self.node(
                    ExprKind::Update {
                        target,
                        value,
                        gives_previous: !gives_new,
                    },
                    object.bits,
                ));
            }
        };
        let old = self.access(instruction, object, &[operand], ordering);
        op.filter(|_| gives_new)
            .map_or(Ok(old), |op| self.binary(op, old, value))
    }
}
