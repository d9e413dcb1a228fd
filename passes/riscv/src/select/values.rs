//! Which registers hold each IR value, and how constants get into registers.

use callpipe_codegen::{
    self as machine, Class, Immediate, Instruction, Kind, Operand, Register, Role,
};
use callpipe_ir::{self as ir, Constant, Definition, Op as Ir, Type, Value};
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Parts, Selector};
use crate::backend::{SP, ZERO, fits_immediate};
use crate::isa::Op;
use crate::syntax::{Modifier, constant_sequence};
use crate::target::STACK_ALIGN;

/// A constant is made again, not kept in a register, after this many IR instructions.
const CONSTANT_LIFETIME: u32 = 24;

/// A longer `li` than this is slower than a load.
const LONGEST_LI: usize = 3;

#[derive(Clone, Copy, Default)]
struct Held {
    register: Option<Register>,
    /// When the value was last defined, assigned or made, counted in IR instructions.
    time: u32,
}

#[derive(Default)]
pub struct Values {
    held: Vec<Held>,
    /// The values that take more than one register.
    wide: FxHashMap<Value, Parts>,
    slots: SecondaryMap<ir::Slot, Option<machine::Slot>>,
    /// By index: the registers that belong to variables, and so may change.
    is_mutable: Vec<bool>,
    /// The results of recent `lui`s.
    uppers: SmallVec<[(Immediate, Register); 8]>,
    constant_indices: FxHashMap<u64, u32>,
    now: u32,
    block_start: u32,
    /// Constants made before this time are not reused.
    horizon: u32,
    /// The index of the first register made for the instruction in hand.
    first_new_register: usize,
}

impl Values {
    pub fn new(function: &ir::Function) -> Self {
        Self {
            held: vec![Held::default(); function.value_bound()],
            ..Self::default()
        }
    }

    pub fn start_block(&mut self) {
        self.forget_constants();
        self.block_start = self.now;
    }

    pub fn start_instruction(&mut self, register_bound: usize) {
        self.now += 1;
        self.first_new_register = register_bound;
    }

    /// Making a constant again is cheaper than keeping it across a call.
    pub fn forget_constants(&mut self) {
        self.now += 1;
        self.horizon = self.now;
        self.uppers.clear();
    }

    fn hold(&mut self, value: Value, parts: &[Register]) {
        self.held[value.index()] = Held {
            register: Some(parts[0]),
            time: self.now,
        };
        if parts.len() > 1 {
            self.wide.insert(value, parts.into());
        }
    }

    fn is_mutable(&self, register: Register) -> bool {
        self.is_mutable.get(register.index()) == Some(&true)
    }
}

impl<'a> Selector<'a> {
    pub(super) fn part_count(&self, ty: Type) -> usize {
        if self.processor.has_float(ty) {
            1
        } else {
            ty.bytes().div_ceil(self.processor.word_bytes()) as usize
        }
    }

    /// The register of a value that takes one; of a wider one, that of its low word.
    pub(super) fn register(&mut self, value: Value) -> Register {
        let Held { register, time } = self.values.held[value.index()];
        let is_fresh = time >= self.values.horizon && time + CONSTANT_LIFETIME > self.values.now;
        if let Some(register) = register.filter(|_| is_fresh || !self.ir.is_constant(value)) {
            return register;
        }
        let ty = self.ir.type_of(value);
        let parts = match self.ir.definition(value) {
            Definition::Constant(constant) => self.constant(ty, constant),
            _ => self.new_parts(ty),
        };
        if self.ir.is_variable(value) {
            self.values
                .is_mutable
                .resize(self.out.register_bound(), false);
            parts
                .iter()
                .for_each(|part| self.values.is_mutable[part.index()] = true);
        }
        self.values.hold(value, &parts);
        parts[0]
    }

    /// The registers of `value`.
    pub(super) fn parts(&mut self, value: Value) -> Parts {
        let first = self.register(value);
        if self.part_count(self.ir.type_of(value)) == 1 {
            smallvec![first]
        } else {
            self.values.wide[&value].clone()
        }
    }

    pub(super) fn new_parts(&mut self, ty: Type) -> Parts {
        let class = if self.processor.has_float(ty) {
            Class::Float
        } else {
            Class::Int
        };
        (0..self.part_count(ty))
            .map(|_| self.out.new_register(class))
            .collect()
    }

    /// A virtual register with the contents of `register`, for where `zero` will not do.
    pub(super) fn allocatable(&mut self, register: Register) -> Register {
        if register == ZERO {
            self.compute(Kind::Pure, Op::Li, &[], 0.into(), 0)
        } else {
            register
        }
    }

    pub(super) fn copy_of(&mut self, register: Register) -> Register {
        let copy = self.out.new_register(register.class());
        self.push(Instruction::copy(copy, register));
        copy
    }

    /// Records that `parts` hold `result`, the result of the instruction in hand.
    pub(super) fn define(&mut self, result: Value, parts: &[Register]) {
        let is_variable = self.ir.is_variable(result);
        // A variable's register may change before these are read, even while they are assigned.
        let needs_copy =
            |this: &Self, part| this.values.is_mutable(part) && (!is_variable || parts.len() > 1);
        let parts: Parts = parts
            .iter()
            .map(|&part| {
                if needs_copy(self, part) {
                    self.copy_of(part)
                } else {
                    part
                }
            })
            .collect();
        if !is_variable {
            return self.values.hold(result, &parts);
        }
        let variable = self.parts(result);
        self.values.held[result.index()].time = self.values.now;
        if let ([to], [from]) = (&variable[..], &parts[..])
            && self.redirect_last_result(*from, *to)
        {
            return;
        }
        for (&to, &from) in variable.iter().zip(&parts) {
            let instruction = if from == ZERO {
                crate::backend::computing(Kind::Pure, Op::Li, to, &[])
            } else {
                Instruction::copy(to, from)
            };
            self.push(instruction);
        }
    }

    /// Makes the last instruction write `to` instead of `from`, if `from` was made just for this.
    fn redirect_last_result(&mut self, from: Register, to: Register) -> bool {
        let writes_it =
            |operand: &&mut Operand| operand.register() == from && operand.role() == Role::Def;
        let Some(operand) = self
            .code
            .last_mut()
            .and_then(|last| last.operands.iter_mut().find(writes_it))
        else {
            return false;
        };
        let is_new = from.index() >= self.values.first_new_register;
        if is_new {
            operand.set_register(to);
            // `from` may have been remembered as holding a constant.
            self.values.forget_constants();
        }
        is_new
    }

    /// The operation that made `value`, if its operands still hold what they held then.
    pub(super) fn look_through(&self, value: Value) -> Option<(Ir, &'a [Value])> {
        let (op, args) = self.ir.operation(value)?;
        let made = self.values.held[value.index()].time;
        let is_unchanged = |&arg: &Value| {
            !self.ir.is_variable(arg)
                || self.is_in_this_block(value) && self.values.held[arg.index()].time <= made
        };
        args.iter().all(is_unchanged).then_some((op, args))
    }

    /// Whether the instruction that made `value` is in the block in hand.
    pub(super) fn is_in_this_block(&self, value: Value) -> bool {
        self.values.held[value.index()].time >= self.values.block_start
    }

    /// The number that `value` is, if that fits 64 bits.
    pub(super) fn number(&self, value: Value) -> Option<i64> {
        self.ir.as_number(value)?.try_into().ok()
    }

    /// The number that `value` is, if that fits an instruction.
    pub(super) fn immediate(&self, value: Value) -> Option<i64> {
        self.number(value).filter(|&number| fits_immediate(number))
    }

    fn constant(&mut self, ty: Type, constant: Constant) -> Parts {
        match constant {
            Constant::Number(bits) if self.processor.has_float(ty) => {
                smallvec![self.float_constant(ty, bits as i64)]
            }
            Constant::Number(number) => {
                let (bits, word) = (self.word_bits() as usize, self.processor.word_type());
                (0..self.part_count(ty))
                    .map(|part| self.integer_constant(word.wrap(number >> (part * bits)) as i64))
                    .collect()
            }
            Constant::Symbol(name, offset) => smallvec![self.symbol_address(name, offset)],
            Constant::Slot(slot, offset) => smallvec![self.slot_address(slot, offset)],
            Constant::Undefined => {
                let parts = self.new_parts(ty);
                parts.iter().for_each(|&part| {
                    self.push(Instruction::new(
                        Kind::Undefined,
                        0,
                        &[Operand::write(part)],
                    ))
                });
                parts
            }
        }
    }

    pub(super) fn integer_constant(&mut self, number: i64) -> Register {
        if number == 0 {
            ZERO
        } else if i32::try_from(number).is_ok()
            || constant_sequence(number, self.processor.isa.xlen).len() <= LONGEST_LI
        {
            self.compute(Kind::Pure, Op::Li, &[], number.into(), 0)
        } else {
            self.load_constant(Op::Ld, number as u64)
        }
    }

    fn float_constant(&mut self, ty: Type, bits: i64) -> Register {
        match (ty, bits) {
            (Type::F32, _) => {
                let bits = self.integer_constant(bits);
                self.op(Op::FmvWX, &[bits])
            }
            (_, 0) => self.op(Op::FcvtDW, &[ZERO]),
            _ => self.load_constant(Op::Fld, bits as u64),
        }
    }

    fn load_constant(&mut self, load: Op, bits: u64) -> Register {
        let constants = &mut self.out.constants;
        let index = *self.values.constant_indices.entry(bits).or_insert_with(|| {
            constants.push(bits);
            constants.len() as u32 - 1
        });
        // What it reads never changes, so it counts as pure.
        let modifier = if self.is_position_independent() {
            Modifier::Whole
        } else {
            Modifier::None
        };
        self.compute(
            Kind::Pure,
            load,
            &[ZERO],
            Immediate::Constant(index),
            modifier as u8,
        )
    }

    /// A register with the `%hi` of an address.
    pub(super) fn upper(&mut self, address: Immediate) -> Register {
        if let Some(&(_, register)) = self
            .values
            .uppers
            .iter()
            .find(|&&(known, _)| known == address)
        {
            return register;
        }
        let register = self.compute(Kind::Pure, Op::Lui, &[], address, Modifier::Hi as u8);
        if self.values.uppers.len() == self.values.uppers.inline_size() {
            self.values.uppers.remove(0);
        }
        self.values.uppers.push((address, register));
        register
    }

    pub(super) fn add_number(&mut self, base: Register, number: i64) -> Register {
        match self.processor.word_type().wrap(number.into()) as i64 {
            0 => base,
            number if fits_immediate(number) => self.op_with(Op::Addi, base, number),
            number => {
                let number = self.integer_constant(number);
                self.op(Op::Add, &[base, number])
            }
        }
    }

    /// The machine's slot for one of the IR.
    pub(super) fn slot(&mut self, slot: ir::Slot) -> machine::Slot {
        let known = self.values.slots[slot];
        let made = known.unwrap_or_else(|| self.new_slot(self.ir[slot].size, self.ir[slot].align));
        *self.values.slots[slot].insert(made)
    }

    /// Passes on where a variable is, as [`Selector::aligned_address`] finds it.
    pub(super) fn keep_home(&mut self, home: ir::debug::Home) {
        let align = self.ir[home.slot].align;
        let home = machine::Home {
            key: home.key,
            slot: self.slot(home.slot),
            offset: align.saturating_sub(STACK_ALIGN).into(),
            align: if align > STACK_ALIGN { align } else { 1 },
            is_indirect: home.is_indirect,
        };
        self.out.homes.push(home);
    }

    fn slot_address(&mut self, slot: ir::Slot, offset: i64) -> Register {
        let (align, slot) = (self.ir[slot].align, self.slot(slot));
        if align <= STACK_ALIGN && is_near(offset) {
            return self.op_with(Op::Addi, SP, Immediate::Slot(slot, offset));
        }
        let base = self.aligned_address(slot, align);
        self.add_number(base, offset)
    }

    /// The address of the object in a slot from [`Selector::new_slot`].
    pub(super) fn aligned_address(&mut self, slot: machine::Slot, align: u32) -> Register {
        let last_choice = self.op_with(
            Op::Addi,
            SP,
            Immediate::Slot(slot, align.saturating_sub(STACK_ALIGN).into()),
        );
        if align > STACK_ALIGN {
            self.and_number(last_choice, -i64::from(align))
        } else {
            last_choice
        }
    }
}

/// Whether a symbol or slot plus `offset` is sure to stay within the reach of `lui`.
pub fn is_near(offset: i64) -> bool {
    offset.unsigned_abs() < 1 << 24
}
