//! Adds instructions to a function.

use std::ops::{Deref, DerefMut};

use callpipe_core::Origin;

use crate::{
    Access, Block, Constant, Detail, Function, Inst, Instruction, MemoryType, Op, Shape, Signature,
    Terminator, Type, Value,
};

/// A position in a [`Function`] at which instructions are added. It dereferences to the function.
///
/// ```
/// use callpipe_core::Origin;
/// use callpipe_ir::{Function, Op, Signature, Terminator, Type};
///
/// let signature = Signature::scalars(&[Type::I32], Some(Type::I32));
/// let mut function = Function::new("twice".into(), signature, Type::I64, Origin::NONE);
/// let entry = function.entry();
/// let x = function.parameters(entry)[0];
/// let mut builder = function.at_end(entry);
/// let doubled = builder.binary_with(Op::Shl, x, 1);
/// builder.terminate(Terminator::ret(Some(doubled)));
/// assert!(function.to_string().contains("shl %1, 1"));
/// ```
pub struct Builder<'a> {
    function: &'a mut Function,
    block: Block,
    before: Option<Inst>,
    /// The origin that new instructions get.
    pub origin: Origin,
    /// Whether new operations that see the floating-point environment are
    /// [strict](Instruction::is_strict).
    pub is_strict: bool,
}

impl Deref for Builder<'_> {
    type Target = Function;

    fn deref(&self) -> &Function {
        self.function
    }
}

impl DerefMut for Builder<'_> {
    fn deref_mut(&mut self) -> &mut Function {
        self.function
    }
}

impl<'a> Builder<'a> {
    pub(crate) fn new(
        function: &'a mut Function,
        block: Block,
        before: Option<Inst>,
        origin: Origin,
    ) -> Self {
        Self {
            function,
            block,
            before,
            origin,
            is_strict: false,
        }
    }

    /// The block that instructions go into.
    pub fn block(&self) -> Block {
        self.block
    }

    /// Goes on at the end of `block`.
    pub fn switch_to(&mut self, block: Block) {
        (self.block, self.before) = (block, None);
    }

    /// Ends the current block.
    pub fn terminate(&mut self, terminator: Terminator) {
        self.function
            .set_terminator(self.block, terminator.at(self.origin));
    }

    /// Adds an instruction that has no result, or whose result is already set.
    pub fn emit(&mut self, instruction: Instruction) -> Inst {
        self.function.insert(
            Instruction {
                origin: self.origin,
                is_strict: instruction.is_strict
                    || self.is_strict && instruction.op.sees_float_environment(),
                ..instruction
            },
            self.block,
            self.before,
        )
    }

    /// Adds an instruction with a new result of type `ty`.
    pub fn define(&mut self, ty: Type, instruction: Instruction) -> Value {
        let result = self.add_result(ty);
        self.emit(Instruction {
            result: Some(result),
            ..instruction
        });
        result
    }

    /// Adds arithmetic, a comparison, `copy` or `select`, whose operands decide its type.
    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let ty = match op.shape() {
            Shape::IntCompare | Shape::FloatCompare => Type::I32,
            Shape::Pointers { .. } => self.pointer_type(),
            _ => self.type_of(args[args.len() - 1]),
        };
        self.define(ty, Instruction::new(op, args))
    }

    /// As [`Builder::op`], with two operands.
    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        self.op(op, &[left, right])
    }

    /// As [`Builder::binary`], with a number on the right.
    pub fn binary_with(&mut self, op: Op, left: Value, right: impl Into<i128>) -> Value {
        let right = self.function.number(self.function.type_of(left), right);
        self.binary(op, left, right)
    }

    /// Adds `add`, `sub` or `mul` whose signed overflow gives poison.
    pub fn binary_no_wrap(&mut self, op: Op, left: Value, right: Value) -> Value {
        self.define(
            self.type_of(left),
            Instruction {
                no_signed_wrap: true,
                ..Instruction::new(op, &[left, right])
            },
        )
    }

    /// Adds a conversion to `ty`.
    pub fn convert(&mut self, op: Op, ty: Type, value: Value) -> Value {
        self.define(ty, Instruction::new(op, &[value]))
    }

    /// An integer extended or truncated to `ty`. Adds nothing for a number or the same type.
    pub fn resize(&mut self, value: Value, ty: Type, is_signed: bool) -> Value {
        let from = self.type_of(value);
        match self.as_number(value) {
            _ if from == ty => value,
            Some(number) => self.number(
                ty,
                if is_signed {
                    number
                } else {
                    from.unsigned(number) as i128
                },
            ),
            None if from.bits() > ty.bits() => self.convert(Op::Trunc, ty, value),
            None => self.convert(if is_signed { Op::SExt } else { Op::ZExt }, ty, value),
        }
    }

    /// What loading a `ty` would give back after `value` was stored as one.
    pub fn narrow(&mut self, value: Value, ty: MemoryType) -> Value {
        match (self.as_number(value), ty) {
            (Some(number), _) => self
                .function
                .number(self.function.type_of(value), ty.wrap(number)),
            (_, MemoryType::S8) => self.op(Op::SExt8, &[value]),
            (_, MemoryType::S16) => self.op(Op::SExt16, &[value]),
            (_, MemoryType::U8) => self.binary_with(Op::And, value, 0xff),
            (_, MemoryType::U16) => self.binary_with(Op::And, value, 0xffff),
            _ => value,
        }
    }

    /// `address` plus `bytes`. Adds nothing for no bytes, a symbol or a slot.
    pub fn offset(&mut self, address: Value, bytes: i64) -> Value {
        let ty = self.type_of(address);
        match self.as_constant(address) {
            _ if bytes == 0 => address,
            Some(Constant::Symbol(name, offset)) => {
                self.constant(ty, Constant::Symbol(name, offset.wrapping_add(bytes)))
            }
            Some(Constant::Slot(slot, offset)) => {
                self.constant(ty, Constant::Slot(slot, offset.wrapping_add(bytes)))
            }
            _ => self.binary_with(Op::PtrAdd, address, bytes),
        }
    }

    /// Whether `value` is in an inclusive range, and its distance from the start if that is computed.
    pub fn is_in_range(&mut self, value: Value, low: i64, high: i64) -> (Value, Value) {
        let distance = if low == 0 || low == high {
            value
        } else {
            self.binary_with(Op::Sub, value, low)
        };
        let test = match low == high {
            true => self.binary_with(Op::Eq, value, low),
            false => self.binary_with(Op::ULe, distance, i128::from(high) - i128::from(low)),
        };
        (test, distance)
    }

    /// Adds a load.
    pub fn load(&mut self, access: Access, address: Value) -> Value {
        self.define(
            access.ty.value_type(),
            Instruction::new(Op::Load, &[address]).with(Detail::Access(access)),
        )
    }

    /// Adds a store.
    pub fn store(&mut self, access: Access, address: Value, value: Value) {
        self.emit(Instruction::new(Op::Store, &[address, value]).with(Detail::Access(access)));
    }

    /// Adds a `memcopy` of a known size.
    pub fn copy_memory(&mut self, to: Value, from: Value, bytes: u64, align: u32) {
        let bytes = self.function.number(self.function.pointer_type(), bytes);
        self.emit(Instruction::new(Op::MemCopy, &[to, from, bytes]).with(Detail::Align(align)));
    }

    /// Adds a call, and returns its scalar result if it has one.
    pub fn call(&mut self, callee: Value, signature: Signature, args: &[Value]) -> Option<Value> {
        let result = signature.result.map(|ty| self.add_result(ty));
        let mut call =
            Instruction::new(Op::Call, &[callee]).with(Detail::Call(Box::new(signature)));
        call.args.extend_from_slice(args);
        self.emit(Instruction { result, ..call });
        result
    }

    /// Sets `variable` to `value`.
    pub fn assign(&mut self, variable: Value, value: Value) {
        self.emit(Instruction {
            result: Some(variable),
            ..Instruction::new(Op::Copy, &[value])
        });
    }

    /// As [`Builder::assign`], where nothing else uses `value` or ever will. If the instruction just
    /// added made `value`, it assigns `variable` itself, and no copy is needed.
    pub fn assign_only_use(&mut self, variable: Value, value: Value) {
        let just_added = self
            .before
            .map_or(self.last(self.block), |before| self.previous(before));
        match self.defining_inst(value) {
            Some(inst) if Some(inst) == just_added => self.set_result(inst, variable),
            _ => self.assign(variable, value),
        }
    }
}
