//! Which registers hold each IR value.
//!
//! Before `ssa`, a variable has registers of its own that each assignment overwrites. A clock that
//! ticks with every IR instruction tells whether they still hold what an earlier one read.

use callpipe_core::Origin;
use callpipe_ir::{self as ir, Constant, Definition, Op, Type, Value};
use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Parts, Selection, Selector, Stack};
use crate::debug::{Location, Variables};
use crate::{Immediate, Instruction, Kind, Operand, Register, Role};

/// A constant is made again, not kept in a register, after this many IR instructions.
const CONSTANT_LIFETIME: u32 = 24;

/// The bits of `value`, turned by `count` modulo its width.
pub struct Rotation {
    /// What is turned.
    pub value: Value,
    /// Whether its bits move up.
    pub is_left: bool,
    /// By how many places.
    pub count: Value,
}

#[derive(Clone, Copy, Default)]
struct Held {
    register: Option<Register>,
    /// When the value was last defined, assigned or made.
    time: u32,
}

#[derive(Default)]
pub(super) struct Holdings {
    values: Vec<Held>,
    /// The values that take more than one register.
    wide: FxHashMap<Value, Parts>,
    /// By index: the registers that belong to variables, and so may change.
    is_mutable: Vec<bool>,
    constant_indices: FxHashMap<SmallVec<[u64; 4]>, u32>,
    now: u32,
    block_start: u32,
    /// Constants made before this time are not reused.
    horizon: u32,
    /// The index of the first register made for the instruction in hand.
    first_new_register: usize,
}

impl Holdings {
    pub fn new(function: &ir::Function) -> Self {
        Self {
            values: vec![Held::default(); function.value_bound()],
            ..Self::default()
        }
    }

    fn hold(&mut self, value: Value, parts: &[Register]) {
        self.values[value.index()] = Held {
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

impl<'a> Selection<'a> {
    /// Passes on which virtual registers hold the values of variables, for a debugger.
    pub(super) fn keep_values(&mut self, values: ir::debug::Values) {
        let mut variables = Variables::default();
        for (value, roles) in values.roles() {
            let is_one_word = matches!(
                self.ir.type_of(value),
                Type::I32 | Type::I64 | Type::F32 | Type::F64
            ) && !self.held.wide.contains_key(&value);
            let holder = match self.ir.as_constant(value) {
                _ if !is_one_word => None,
                Some(Constant::Number(bits)) => Some(Location::Number(bits as i64)),
                Some(_) => None,
                None => self.held.values[value.index()]
                    .register
                    .map(Location::Register),
            };
            (variables.holders).extend(roles.iter().filter_map(|&role| Some((role, holder?))));
        }
        variables.states = values.into_states();
        self.out.variables = Some(Box::new(variables));
    }

    pub(super) fn start_block(&mut self) {
        self.forget_constants();
        self.held.block_start = self.held.now;
    }

    #[inline]
    pub(super) fn start_instruction(&mut self, origin: Origin) {
        self.origin = origin;
        self.held.now += 1;
        self.held.first_new_register = self.out.register_bound();
    }

    /// The time on the clock.
    #[inline]
    pub fn now(&self) -> u32 {
        self.held.now
    }

    /// When `value` was last defined or assigned.
    #[inline]
    pub fn time_of(&self, value: Value) -> u32 {
        self.held.values[value.index()].time
    }

    /// Whether a constant that was made at `time` may be used again.
    #[inline]
    pub fn may_reuse(&self, time: u32) -> bool {
        time >= self.held.horizon
    }

    /// Has later instructions make their constants again, which is cheaper than keeping them
    /// across a call.
    #[inline]
    pub fn forget_constants(&mut self) {
        self.held.now += 1;
        self.held.horizon = self.held.now;
    }

    /// Whether `register` belongs to a variable, and so may change.
    #[inline]
    pub fn is_mutable(&self, register: Register) -> bool {
        self.held.is_mutable(register)
    }

    /// The operation that made `value`, if its operands still hold what they held then.
    #[inline]
    pub fn look_through(&self, value: Value) -> Option<(Op, &'a [Value])> {
        let (op, args) = self.ir.operation(value)?;
        let is_unchanged = |&arg: &Value| {
            !self.ir.is_variable(arg)
                || self.is_in_this_block(value) && self.time_of(arg) <= self.time_of(value)
        };
        args.iter().all(is_unchanged).then_some((op, args))
    }

    /// Whether the instruction that made `value` is in the block in hand.
    #[inline]
    pub fn is_in_this_block(&self, value: Value) -> bool {
        self.time_of(value) >= self.held.block_start
    }

    /// The number that `value` is, if that fits 64 bits.
    #[inline]
    pub fn number(&self, value: Value) -> Option<i64> {
        self.ir.as_number(value)?.try_into().ok()
    }

    /// The rotation that `op` makes of two values, if they are its halves.
    pub fn rotation(&self, op: Op, first: Value, second: Value) -> Option<Rotation> {
        let (value, up, down) = match (self.look_through(first)?, self.look_through(second)?) {
            ((Op::Shl, &[a, up]), (Op::LShr, &[b, down]))
            | ((Op::LShr, &[b, down]), (Op::Shl, &[a, up]))
                if a == b && matches!(op, Op::Or | Op::Xor | Op::Add) =>
            {
                (a, up, down)
            }
            _ => return None,
        };
        let width = i64::from(self.ir.type_of(value).bits());
        // The count without what keeps its remainder by the width, and whether that is a mask.
        let bare = |mut count: Value| {
            let mut is_masked = false;
            for _ in 0..3 {
                count = match self.look_through(count) {
                    Some((Op::SExt | Op::ZExt | Op::Trunc, &[inner])) => inner,
                    Some((Op::And, &[inner, mask])) if self.number(mask) == Some(width - 1) => {
                        is_masked = true;
                        inner
                    }
                    _ => break,
                };
            }
            (count, is_masked)
        };
        let is_the_rest = |rest, count| match (self.number(rest), self.number(count)) {
            (Some(rest), Some(count)) => rest > 0 && count > 0 && rest == width - count,
            // With a mask, both counts may be zero, and then the halves overlap.
            _ => match (self.look_through(bare(rest).0), bare(rest).1) {
                (Some((Op::Sub, &[all, taken])), is_masked) if bare(taken).0 == bare(count).0 => {
                    match op {
                        Op::Or => self.number(all).is_some_and(|all| all % width == 0),
                        _ => !is_masked && taken == count && self.number(all) == Some(width),
                    }
                }
                _ => false,
            },
        };
        let is_left = is_the_rest(down, up);
        (is_left || is_the_rest(up, down)).then_some(Rotation {
            value,
            is_left,
            count: if is_left { up } else { down },
        })
    }

    /// The address of `bits` among the function's constants.
    pub fn pooled(&mut self, bits: u64) -> Immediate {
        self.pooled_words(&[bits])
    }

    /// The same for a power of two of words, which are aligned to their size.
    pub fn pooled_words(&mut self, words: &[u64]) -> Immediate {
        let (out, entry) = (
            &mut self.out,
            self.held.constant_indices.entry(words.into()),
        );
        Immediate::Constant(*entry.or_insert_with(|| {
            let start = out.constants.len().next_multiple_of(words.len());
            out.constants.resize(start, 0);
            out.constants.extend(words);
            out.constant_align = out.constant_align.max(8 * words.len() as u32);
            start as u32
        }))
    }

    /// Makes the last instruction write `to` instead of `from`, if `from` was made just for this.
    fn redirect_last_result(&mut self, from: Register, to: Register) -> bool {
        let writes_it =
            |operand: &&mut Operand| operand.register() == from && operand.role() == Role::Def;
        let last = self.code.last_mut();
        let Some(operand) = last.and_then(|last| last.operands.iter_mut().find(writes_it)) else {
            return false;
        };
        let is_new = from.index() >= self.held.first_new_register;
        if is_new {
            operand.set_register(to);
            // `from` may have been remembered as holding a constant.
            self.forget_constants();
        }
        is_new
    }
}

/// Gets values into registers.
pub trait Values<'a>: Selector<'a> {
    /// Appends an instruction to the block in hand.
    #[inline]
    fn push(&mut self, instruction: Instruction) {
        let origin = self.origin;
        self.code.push(instruction.at(origin));
    }

    /// Appends a call.
    fn push_call(&mut self, call: Instruction) {
        self.push(call);
        self.forget_constants();
    }

    /// How many registers a value of `ty` takes.
    #[inline]
    fn part_count(&self, ty: Type) -> usize {
        self.registers_for(ty).1
    }

    /// The register of a value that takes one; of a wider one, that of its low word.
    fn register(&mut self, value: Value) -> Register {
        let (ir, Held { register, time }) = (self.ir, self.held.values[value.index()]);
        let is_fresh = self.may_reuse(time) && time + CONSTANT_LIFETIME > self.now();
        if let Some(register) = register
            && (is_fresh || !ir.is_constant(value))
        {
            return register;
        }
        let ty = ir.type_of(value);
        let parts = match ir.definition(value) {
            Definition::Constant(Constant::Number(bits)) => self.literal(ty, bits),
            Definition::Constant(Constant::Symbol(name, offset)) => {
                smallvec![self.symbol_address(name, offset)]
            }
            Definition::Constant(Constant::Slot(slot, offset)) => {
                smallvec![self.slot_address(slot, offset)]
            }
            Definition::Constant(Constant::Undefined) => {
                let parts = self.new_parts(ty);
                for &part in &parts {
                    let output = [Operand::write(part)];
                    self.push(Instruction::new(Kind::Undefined, 0, &output));
                }
                parts
            }
            _ => self.new_parts(ty),
        };
        if ir.is_variable(value) {
            let bound = self.out.register_bound();
            self.held.is_mutable.resize(bound, false);
            for part in &parts {
                self.held.is_mutable[part.index()] = true;
            }
        }
        self.held.hold(value, &parts);
        parts[0]
    }

    /// The registers of `value`, low word first.
    fn parts(&mut self, value: Value) -> Parts {
        let first = self.register(value);
        if self.part_count(self.ir.type_of(value)) == 1 {
            smallvec![first]
        } else {
            self.held.wide[&value].clone()
        }
    }

    /// Unused registers for a value of `ty`.
    fn new_parts(&mut self, ty: Type) -> Parts {
        let (class, count) = self.registers_for(ty);
        let parts: Parts = (0..count).map(|_| self.out.new_register(class)).collect();
        if let Some(bytes) = self.bytes_in_register(ty) {
            for &part in &parts {
                self.out.set_bytes(part, bytes);
            }
        }
        parts
    }

    /// Emits a move to a new register.
    fn copy_of(&mut self, register: Register) -> Register {
        let copy = self.out.new_register(register.class());
        self.push(Instruction::copy(copy, register));
        copy
    }

    /// Records that `parts` hold `result`, the result of the instruction in hand.
    fn define(&mut self, result: Value, parts: &[Register]) {
        let is_variable = self.ir.is_variable(result);
        if !is_variable && !parts.iter().any(|&part| self.held.is_mutable(part)) {
            return self.held.hold(result, parts);
        }
        // A variable's register may change before these are read, even while they are assigned.
        let keep = |&part: &Register| {
            if self.held.is_mutable(part) && (!is_variable || parts.len() > 1) {
                self.copy_of(part)
            } else {
                part
            }
        };
        let parts: Parts = parts.iter().map(keep).collect();
        if !is_variable {
            return self.held.hold(result, &parts);
        }
        let variable = self.parts(result);
        self.held.values[result.index()].time = self.now();
        if let ([to], [from]) = (&variable[..], &parts[..])
            && self.redirect_last_result(*from, *to)
        {
            return;
        }
        for (&to, &from) in variable.iter().zip(&parts) {
            self.push(self.assignment(to, from));
        }
    }
}

impl<'a, S: Selector<'a>> Values<'a> for S {}
