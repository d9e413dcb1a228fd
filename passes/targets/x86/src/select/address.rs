//! What one operand can stand for: a number, an address of up to four terms, or a load.
//!
//! ```text
//!   %1 = shl %i, 2;  %2 = add %p, %1;  %3 = add %2, 8;  %4 = load %3;  add %s, %4
//!     =>     addl 8(%p,%i,4), %s
//! ```

use callpipe_codegen::Immediate;
use callpipe_codegen::select::{Values, is_near};
use callpipe_ir::{self as ir, Constant, Definition, MemoryType, Op, Value};
use cranelift_entity::EntityRef;

use super::Selector;
use crate::backend::{Address, Arg, RSP, Via};

/// How many additions deep an address is taken apart.
const DEPTH: u32 = 3;

/// A load moves into a user this many IR instructions on, at most. That keeps its address alive.
const LOAD_REACH: u32 = 12;

/// How a value is used.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    count: u8,
    /// Whether any use is not as the address of a load or a store.
    is_operand: bool,
    /// Whether any is in another block than the value's definition.
    is_far: bool,
    /// Whether any extends its sign.
    pub is_extended: bool,
}

pub fn survey(function: &ir::Function) -> Vec<Uses> {
    let mut all = vec![Uses::default(); function.value_bound()];
    for &block in function.blocks() {
        let mut note = |value: Value, is_address: bool| {
            if let Some(inst) = function.defining_inst(value) {
                let uses = &mut all[value.index()];
                uses.count = uses.count.saturating_add(1);
                uses.is_operand |= !is_address;
                uses.is_far |= function.block_of(inst) != block;
            }
        };
        for inst in function.insts(block) {
            let is_access = matches!(
                function[inst].op,
                Op::Load | Op::Store | Op::VLoad | Op::VStore | Op::Prefetch
            );
            for (position, &arg) in function[inst].args.iter().enumerate() {
                note(arg, is_access && position == 0);
            }
        }
        (function.terminator(block).uses()).for_each(|value| note(value, false));
        for inst in function
            .insts(block)
            .filter(|&inst| function[inst].op == Op::SExt)
        {
            all[function[inst].args[0].index()].is_extended = true;
        }
    }
    all
}

/// An address whose registers are still values of the IR.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    /// Each with its scale. At most one scale is not 1.
    terms: [Option<(Value, u8)>; 2],
    /// A symbol, or a place in the frame.
    anchor: Option<Immediate>,
    offset: i64,
}

impl Sum {
    fn with_term(mut self, value: Value, scale: u8) -> Option<Self> {
        match self.terms {
            [None, _] => self.terms[0] = Some((value, scale)),
            [Some((_, other)), None] if other == 1 || scale == 1 => {
                self.terms[1] = Some((value, scale))
            }
            _ => return None,
        }
        self.if_it_fits()
    }

    fn with_anchor(self, anchor: Immediate) -> Option<Self> {
        let anchor = Some(self.anchor.is_none().then_some(anchor)?);
        Self { anchor, ..self }.if_it_fits()
    }

    /// A place in the frame needs the base for the stack pointer.
    fn if_it_fits(self) -> Option<Self> {
        (self.terms[1].is_none() || !self.is_in_frame()).then_some(self)
    }

    fn is_in_frame(&self) -> bool {
        matches!(
            self.anchor,
            Some(Immediate::Slot(..) | Immediate::Incoming(_))
        )
    }

    fn with_offset(self, offset: i64) -> Option<Self> {
        let offset = self
            .offset
            .checked_add(offset)
            .filter(|&sum| is_near(sum))?;
        Some(Self { offset, ..self })
    }

    /// How many additions and shifts it stands for.
    pub fn steps(&self) -> usize {
        let terms = self.terms.iter().flatten();
        let parts = terms
            .map(|&(_, scale)| 1 + usize::from(scale > 1))
            .sum::<usize>();
        (parts + usize::from(self.anchor.is_some() || self.offset != 0)).saturating_sub(1)
    }
}

impl<'a> Selector<'a> {
    /// Whether just one instruction needs `value`, and that is in the block in hand with it.
    pub(super) fn is_private(&self, value: Value) -> bool {
        let uses = self.uses[value.index()];
        uses.count == 1 && !uses.is_far && self.is_in_this_block(value)
    }

    /// Whether nothing reads `value`.
    pub(super) fn is_unused(&self, value: Value) -> bool {
        self.ir.defining_inst(value).is_some() && self.uses[value.index()].count == 0
    }

    /// The operation that made `value`, if the instruction in hand may as well do its work.
    pub(super) fn absorb(&self, value: Value) -> Option<(Op, &'a [Value])> {
        self.is_private(value).then(|| self.look_through(value))?
    }

    /// Whether a sum is better computed from the operands of `value` than from `value`.
    fn may_open(&self, value: Value, op: Op, args: &[Value], is_access: bool) -> bool {
        let uses = self.uses[value.index()];
        let is_only_address = is_access && !uses.is_operand;
        match op {
            _ if self.is_private(value) => true,
            // A stepped pointer's old value would have to outlive its new one.
            Op::Add if is_access && self.ir.as_number(args[1]).is_some() => {
                is_only_address || !matches!(self.ir.definition(args[0]), Definition::Parameter(_))
            }
            Op::Add => is_only_address && !uses.is_far,
            _ => is_access && !uses.is_far,
        }
    }

    fn add_constant(&mut self, sum: Sum, constant: Constant) -> Option<Sum> {
        let (anchor, offset) = match constant {
            Constant::Number(number) => return sum.with_offset(number.try_into().ok()?),
            Constant::Slot(slot, offset) => (self.place_in(slot, 0)?, offset),
            Constant::Symbol(name, offset) if !self.is_position_independent() => {
                (Immediate::Symbol(name, 0), offset)
            }
            _ => return None,
        };
        sum.with_anchor(anchor)?.with_offset(offset)
    }

    /// `sum` plus `value`, if an address has room for that.
    fn add_value(&mut self, sum: Sum, value: Value, depth: u32, is_access: bool) -> Option<Sum> {
        let opened = match (self.ir.as_constant(value), self.look_through(value)) {
            (Some(constant), _) => self.add_constant(sum, constant),
            (_, Some((op @ (Op::Add | Op::Shl | Op::Mul), args)))
                if depth > 0 && self.may_open(value, op, args, is_access) =>
            {
                self.add_operation(sum, op, args, depth - 1, is_access)
            }
            (_, Some(_)) => None,
            _ => (self.frame_parameters.get(&value)).and_then(|&place| sum.with_anchor(place)),
        };
        opened.or_else(|| sum.with_term(value, 1))
    }

    fn add_operation(
        &mut self,
        sum: Sum,
        op: Op,
        args: &[Value],
        depth: u32,
        is_access: bool,
    ) -> Option<Sum> {
        match (op, self.number(args[1])) {
            (Op::Shl, Some(bits @ 1..=3)) => sum.with_term(args[0], 1 << bits),
            (Op::Mul, Some(scale @ (1 | 2 | 4 | 8))) => sum.with_term(args[0], scale as u8),
            (Op::Mul, Some(factor @ (3 | 5 | 9))) => {
                (sum.with_term(args[0], 1)?).with_term(args[0], factor as u8 - 1)
            }
            // Taking the first operand apart may leave no room for the second.
            (Op::Add, _) => [depth, 0].into_iter().find_map(|first_depth| {
                let sum = self.add_value(sum, args[0], first_depth, is_access)?;
                self.add_value(sum, args[1], depth, is_access)
            }),
            _ => None,
        }
    }

    /// What `op` computes, as an address for `lea`.
    pub(super) fn as_sum(&mut self, op: Op, args: &[Value]) -> Option<Sum> {
        self.add_operation(Sum::default(), op, args, DEPTH - 1, false)
    }

    pub(super) fn address_of_sum(&mut self, sum: Sum) -> Address {
        let start = sum.anchor.unwrap_or(Immediate::Number(0));
        let mut address = Address::fixed(start, Via::Direct).plus(sum.offset);
        address.base = sum.is_in_frame().then_some(RSP);
        for (value, scale) in sum.terms.into_iter().flatten() {
            let register = Some(self.register(value));
            match (address.base, scale) {
                (None, 1) => address.base = register,
                _ => (address.index, address.scale) = (register, scale),
            }
        }
        address
    }

    /// The address that `value` is, which [`Address::plus`] can step through.
    pub(super) fn address(&mut self, value: Value) -> Address {
        if let Some(Constant::Symbol(name, offset)) = self.ir.as_constant(value)
            && let Some(address) = self.symbol_access(name, offset)
        {
            return address;
        }
        match self.add_value(Sum::default(), value, DEPTH, true) {
            Some(sum) if sum.anchor.is_some() || sum.terms[0].is_some() => self.address_of_sum(sum),
            _ => Address::new(self.register(value), 0),
        }
    }

    /// The type and address of the load that made `value`, if the instruction in hand may do it.
    pub(super) fn pending_load(&self, value: Value) -> Option<(MemoryType, Value)> {
        let (Op::Load, &[address]) = self.absorb(value)? else {
            return None;
        };
        let access = self.ir[self.ir.defining_inst(value)?].access()?;
        (access.is_plain() && self.may_load_again(value)).then_some((access.ty, address))
    }

    /// Whether the load that made `value` is near, and would give the same now.
    pub(super) fn may_load_again(&self, value: Value) -> bool {
        let time = self.time_of(value);
        time > self.last_write && time + LOAD_REACH > self.now()
    }

    /// The memory that holds all of `value`, if that need not be loaded first.
    pub(super) fn memory_arg(&mut self, value: Value) -> Option<Arg> {
        let (ty, address) = self.pending_load(value)?;
        (ty == self.ir.type_of(value).into()).then(|| self.address(address).into())
    }

    /// The integer that `value` is, if that fits an instruction.
    pub(super) fn small_number(&self, value: Value) -> Option<i32> {
        let number = self.number(value)?.try_into().ok()?;
        (!self.ir.type_of(value).is_float()).then_some(number)
    }

    pub(super) fn number_arg(&mut self, number: i64) -> Arg {
        match number.try_into() {
            Ok(small) => Arg::Literal(small),
            Err(_) => self.integer_constant(number).into(),
        }
    }

    pub(super) fn register_or_literal(&mut self, value: Value) -> Arg {
        match self.small_number(value) {
            Some(number) => number.into(),
            None => self.register(value).into(),
        }
    }

    pub(super) fn register_or_memory(&mut self, value: Value) -> Arg {
        (self.memory_arg(value)).unwrap_or_else(|| self.register(value).into())
    }

    /// `value` as the second operand of arithmetic.
    pub(super) fn source(&mut self, value: Value) -> Arg {
        (self.memory_arg(value)).unwrap_or_else(|| self.register_or_literal(value))
    }

    /// The operands of a commutative operation, with any that needs no register second.
    pub(super) fn register_first(&self, left: Value, right: Value) -> (Value, Value) {
        let rank = |value| match self.small_number(value) {
            Some(_) => 2,
            None => u8::from(self.pending_load(value).is_some()),
        };
        match rank(left) > rank(right) {
            true => (right, left),
            false => (left, right),
        }
    }
}
