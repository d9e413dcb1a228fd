//! A function's values, constants and stack slots.

use callpipe_core::{Name, Origin};

use super::{
    Block, Constant, Definition, Function, Inst, Slot, Source, StackSlot, Value, ValueData,
};
use crate::{Op, Type};

/// Values and slots.
impl Function {
    /// One more than the largest index of a value, for sizing side tables.
    pub fn value_bound(&self) -> usize {
        self.values.len()
    }

    /// The type of `value`.
    pub fn type_of(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// The type of each value that has been made, whether or not it is still used.
    pub fn value_types(&self) -> impl Iterator<Item = Type> + '_ {
        self.values.values().map(|data| data.ty)
    }

    /// Where `value` comes from.
    #[inline]
    pub fn definition(&self, value: Value) -> Definition {
        match self.values[value].source {
            Source::Result(inst) => Definition::Result(inst),
            Source::Parameter(block, _) => Definition::Parameter(block),
            Source::Variable => Definition::Variable,
            Source::Number(number) => Definition::Constant(Constant::Number(number.into())),
            Source::Symbol(name) => Definition::Constant(Constant::Symbol(name, 0)),
            Source::Constant(index) => Definition::Constant(
                self.constants
                    .get_index(index as usize)
                    .expect("constants stay")
                    .0
                    .1,
            ),
        }
    }

    /// The instruction whose result `value` is.
    #[inline]
    pub fn defining_inst(&self, value: Value) -> Option<Inst> {
        if let Source::Result(inst) = self.values[value].source {
            Some(inst)
        } else {
            None
        }
    }

    /// The block that defines `value`, unless that is a constant or a variable.
    #[inline]
    pub fn defining_block(&self, value: Value) -> Option<Block> {
        match self.values[value].source {
            Source::Result(inst) => Some(self.block_of(inst)),
            Source::Parameter(block, _) => Some(block),
            _ => None,
        }
    }

    /// The source text that `value` stands for, or some that is near it.
    pub fn origin_of(&self, value: Value) -> Origin {
        match self.values[value].source {
            Source::Result(inst) => self[inst].origin,
            Source::Parameter(block, _) => self.terminator(block).origin,
            _ => self.origin,
        }
    }

    /// The operation and operands that make `value`, for matching patterns.
    ///
    /// ```
    /// use callpipe_ir::{Function, Op};
    ///
    /// let mut function = Function::parse(
    ///     "function @f(i32 %x, i32 %y) -> i32 {
    ///        %1: i32 = add %x, %y
    ///        %2: i32 = sub %1, %y
    ///        return %2
    ///      }",
    /// )?;
    /// // (x + y) - y is x.
    /// let inst = function.last(function.entry()).unwrap();
    /// if let (Op::Sub, &[sum, taken]) = (function[inst].op, &function[inst].args[..])
    ///     && let Some((Op::Add, &[x, added])) = function.operation(sum)
    ///     && added == taken
    /// {
    ///     function.rewrite(inst, Op::Copy, &[x]);
    /// }
    /// assert!(function.to_string().contains("copy %x"));
    /// # Ok::<(), callpipe_core::Error>(())
    /// ```
    #[inline]
    pub fn operation(&self, value: Value) -> Option<(Op, &[Value])> {
        self.defining_inst(value)
            .map(|inst| (self[inst].op, &self[inst].args[..]))
    }

    /// An address as a value and the number that is added to it, which may be 0.
    pub fn base_and_offset(&self, address: Value) -> (Value, i64) {
        match self.operation(address) {
            Some((Op::PtrAdd | Op::Add, &[base, offset]))
                if let Some(offset) = self.as_number(offset) =>
            {
                (base, offset as i64)
            }
            _ => (address, 0),
        }
    }

    /// The constant that `value` is.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<Constant> {
        if let Definition::Constant(constant) = self.definition(value) {
            Some(constant)
        } else {
            None
        }
    }

    /// The integer, or the bits of the float, that `value` is; sign-extended.
    #[inline]
    pub fn as_number(&self, value: Value) -> Option<i128> {
        if let Some(Constant::Number(number)) = self.as_constant(value) {
            Some(number)
        } else {
            None
        }
    }

    /// Whether `value` is a constant.
    #[inline]
    pub fn is_constant(&self, value: Value) -> bool {
        matches!(
            self.values[value].source,
            Source::Number(_) | Source::Symbol(_) | Source::Constant(_)
        )
    }

    /// Whether `value` is a variable.
    #[inline]
    pub fn is_variable(&self, value: Value) -> bool {
        matches!(self.values[value].source, Source::Variable)
    }

    /// The function that `inst` calls, if it is a direct call.
    #[inline]
    pub fn callee(&self, inst: Inst) -> Option<Name> {
        match (self[inst].op, self[inst].args.first()) {
            (Op::Call, Some(&callee)) => match self.as_constant(callee)? {
                Constant::Symbol(name, 0) => Some(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// The source variable that `value` holds.
    pub fn name_of(&self, value: Value) -> Option<Name> {
        self.values[value].name
    }

    /// Records which source variable `value` holds. It changes no meaning, so it is no edit.
    pub fn set_name(&mut self, value: Value, name: Option<Name>) {
        self.values[value].name = name;
    }

    /// Adds a variable, which is undefined until an instruction assigns it.
    pub fn add_variable(&mut self, ty: Type, name: Option<Name>) -> Value {
        self.values.push(ValueData {
            ty,
            source: Source::Variable,
            name,
        })
    }

    /// Adds a value for an instruction to define. [`Builder`] calls this for you.
    pub fn add_result(&mut self, ty: Type) -> Value {
        self.values.push(ValueData {
            ty,
            source: Source::Result(self.insts.next_key()),
            name: None,
        })
    }

    /// The value of `constant` as a `ty`.
    pub fn constant(&mut self, ty: Type, constant: Constant) -> Value {
        let constant = if let Constant::Number(number) = constant {
            Constant::Number(ty.wrap(number))
        } else {
            constant
        };
        let source = match constant {
            Constant::Number(number) if let Ok(small) = number.try_into() => Source::Number(small),
            Constant::Symbol(name, 0) => Source::Symbol(name),
            _ => Source::Constant(self.constants.len() as u32),
        };
        *self.constants.entry((ty, constant)).or_insert_with(|| {
            self.values.push(ValueData {
                ty,
                source,
                name: None,
            })
        })
    }

    /// The integer `number`, or the float with those bits, as a `ty`.
    pub fn number(&mut self, ty: Type, number: impl Into<i128>) -> Value {
        self.constant(ty, Constant::Number(number.into()))
    }

    /// The address of a symbol.
    pub fn address_of(&mut self, name: Name) -> Value {
        self.constant(self.pointer_type, Constant::Symbol(name, 0))
    }

    /// The address of a stack slot.
    pub fn slot_address(&mut self, slot: Slot) -> Value {
        self.constant(self.pointer_type, Constant::Slot(slot, 0))
    }

    /// Adds an object to the frame. One whose address nothing uses takes no room.
    pub fn add_slot(&mut self, slot: StackSlot) -> Slot {
        self.slots.push(slot)
    }

    /// Each constant that has been made, whether or not it is still used.
    pub fn constants(&self) -> impl Iterator<Item = (Value, Constant)> + '_ {
        (self.constants.iter()).map(|(&(_, constant), &value)| (value, constant))
    }

    /// One more than the largest index of a slot, for sizing side tables.
    pub fn slot_bound(&self) -> usize {
        self.slots.len()
    }
}
