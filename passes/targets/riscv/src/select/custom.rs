//! Uses a pipeline's own instructions where they save others.
//!
//! Each instruction of the IR is first selected as usual. What that costs is then known, with all
//! that the selector has folded: it is the machine instructions behind the result that nothing else
//! needs. If a custom instruction is fewer, its result is taken, and the last sweep drops the rest.

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{self as machine, Class, Instruction, Kind, Operand, Register};
use callpipe_core::{Context, Service, Target, register};
use callpipe_ir::analysis::User;
use callpipe_ir::{self as ir, Effect, Inst, Op as Ir, Type, Value};
use callpipe_rules::{Found, Matcher};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Selector, unsigned_loads};
use crate::backend::{self, fits_immediate};
use crate::isa::Op;
use crate::isa::custom::{CustomSet, Declaration};
use crate::target::FAMILY;

/// The most instructions that a load is moved past.
const LOAD_REACH: usize = 32;

type Insts = SmallVec<[Inst; 4]>;

/// The target's custom instructions, ready to be looked for.
pub(super) struct Patterns {
    set: CustomSet,
    matcher: Matcher,
}

register!(Service::new(Some(FAMILY), &Patterns::new));

impl Patterns {
    fn new(target: &Target) -> Self {
        let mut matcher = Matcher::default();
        for declared in target.parts::<Declaration>() {
            (matcher.add(&declared.computation, Type::int(target.pointer_bits)))
                .expect("the target has checked its instructions");
        }
        let set = CustomSet::of(target);
        Self { set, matcher }
    }

    pub fn is_empty(&self) -> bool {
        self.set.all().is_empty()
    }

    /// Counts each use under the instruction's name.
    pub fn count_uses(&self, function: &machine::Function, cx: &Context) {
        for used in function
            .instructions()
            .filter(|it| it.opcode == Op::Custom as u16)
        {
            let name = self.set.all()[used.variant as usize].encoding.name;
            cx.changed(used.origin, name.as_str(), || format!("used `{name}`"));
        }
    }
}

/// Turns each product by a power of two into a shift, which is how patterns have it.
pub(super) fn shift_for_products(function: &mut ir::Function) {
    for inst in Vec::from_iter(function.all_insts()) {
        let (Ir::Mul, &[a, b]) = (function[inst].op, &function[inst].args[..]) else {
            continue;
        };
        let (value, factor) = if function.is_constant(a) {
            (b, a)
        } else {
            (a, b)
        };
        let ty = function.type_of(value);
        if let Some(factor @ 2..) = function.as_number(factor)
            && factor.count_ones() == 1
            && ty.bits() <= function.pointer_type().bits()
        {
            let count = function.number(ty, factor.ilog2());
            function.rewrite(inst, Ir::Shl, &[value, count]);
        }
    }
}

/// For each register, the machine instruction that made it.
pub(super) type Makers = FxHashMap<Register, Maker>;

pub(super) struct Maker {
    /// What it was selected for.
    owner: Inst,
    reads: Parts,
    is_constant: bool,
}

impl Selector<'_> {
    /// Selects `inst`, with a custom instruction if that pays.
    pub(super) fn with_custom(&mut self, inst: Inst) -> callpipe_core::Result<Parts> {
        let (length, first) = (self.code.len(), self.out.register_bound());
        let mut parts = self.standard(inst)?;
        self.note_makers(inst, length, first);
        let all = self.patterns.matcher.find(self.ir, inst);
        let best = (all.iter().rev())
            .filter_map(|found| Some((self.saving(inst, found, &parts)?, found)))
            .max_by_key(|&(saving, _)| saving);
        if let Some((saving, found)) = best
            && saving > (0, 0)
        {
            if parts.is_empty() {
                // The sweep would keep a store.
                self.code.pop();
            }
            let (length, first) = (self.code.len(), self.out.register_bound());
            parts = self.custom(found);
            self.note_makers(inst, length, first);
        }
        Ok(parts)
    }

    /// Notes what has been emitted since the code had that length, and `first` was the next register.
    fn note_makers(&mut self, owner: Inst, length: usize, first: usize) {
        let start = length.saturating_sub(unsigned_loads::REACH);
        for made in &self.selection.code[start..] {
            for register in made
                .defs()
                .filter(|it| it.is_virtual() && it.index() >= first)
            {
                let maker = Maker {
                    owner,
                    reads: made.uses().collect(),
                    is_constant: made.is_constant(),
                };
                self.makers.insert(register, maker);
            }
        }
    }

    /// How many instructions and how many constants `found` saves over the code that gave `parts`,
    /// if it may be used. Constants only break a tie, since they may be made outside the loop.
    fn saving(&mut self, inst: Inst, found: &Found, parts: &[Register]) -> Option<(i32, i32)> {
        let (covered, dying) = self.cover(inst, found)?;
        let (mut instructions, mut constants) = (-1 - i32::from(found.needs_extension), 0);
        let mut reached = Parts::from(parts);
        if parts.is_empty() {
            reached.extend(self.code.last()?.uses());
            instructions += 1;
        }
        let mut next = 0;
        while let Some(register) = reached.get(next) {
            next += 1;
            match self.makers.get(register) {
                Some(maker) if maker.is_constant => constants += 1,
                Some(maker) if covered.contains(&maker.owner) => {
                    instructions += i32::from(dying.contains(&maker.owner));
                    for &read in &maker.reads {
                        if !reached.contains(&read) {
                            reached.push(read);
                        }
                    }
                }
                _ => {}
            }
        }
        // An operand costs an instruction if the usual code does without a register for it.
        for &(value, ty) in found.registers.iter().flatten() {
            match self.number(value) {
                Some(0) => {}
                Some(number) if fits_immediate(number) && constants <= 0 => instructions -= 1,
                _ if self.ir.is_constant(value) => constants -= 1,
                _ => instructions -= i32::from(!reached.contains(&self.operand(value, ty))),
            }
        }
        // Only a plain `lw` can become an `lwu`, where two shifts are needed otherwise.
        if let (Ir::Load, Some(result)) = (self.ir[inst].op, self.ir[inst].result)
            && self.is_half_word(self.ir.type_of(result))
        {
            let extends =
                |user: &User| matches!(*user, User::Inst(it) if self.ir[it].op == Ir::ZExt);
            instructions -= 2 * i32::from(self.ir.users(result).iter().any(extends));
        }
        Some((instructions, constants))
    }

    /// The instructions of the IR that `found` does, and those of them that it makes needless.
    fn cover(&self, inst: Inst, found: &Found) -> Option<(Insts, Insts)> {
        let (mut covered, mut dying): (Insts, Insts) = (smallvec![inst], smallvec![inst]);
        for &value in &found.inner {
            self.look_through(value)?;
            let inner = self.ir.defining_inst(value)?;
            let users = self.ir.users(value);
            // The load and the store of `a[i]++` can do without their address only together.
            let may_share = users.len() == 2 && self.absorbs_address(inst, value);
            let is_dying = |user: &User| match *user {
                User::Inst(it) => {
                    dying.contains(&it) || may_share && self.absorbs_address(it, value)
                }
                _ => false,
            };
            if self.is_in_this_block(value) && users.iter().all(is_dying) {
                dying.push(inner);
            }
            covered.push(inner);
        }
        for &part in &covered {
            let Some(access) = self.ir[part].access() else {
                continue;
            };
            let is_too_loose = access.is_unaligned && self.is_strictly_aligned;
            if is_too_loose || !dying.contains(&part) || !self.is_unwritten_between(part, inst) {
                return None;
            }
        }
        Some((covered, dying))
    }

    /// Whether `inst` is an access to `address` that a custom instruction can make without it.
    fn absorbs_address(&self, inst: Inst, address: Value) -> bool {
        let absorbs = |found: &Found| found.inner.first() == Some(&address);
        self.ir[inst].access().is_some()
            && self.ir[inst].args[0] == address
            && (self.patterns.matcher.find(self.ir, inst).iter()).any(absorbs)
    }

    fn is_unwritten_between(&self, first: Inst, last: Inst) -> bool {
        let mut onward =
            std::iter::successors(Some(first), |&inst| self.ir.next(inst)).take(LOAD_REACH);
        onward.find(|&inst| inst == last || self.ir[inst].effect() == Effect::Writes) == Some(last)
    }

    fn operand(&mut self, value: Value, read_as: Type) -> Register {
        match read_as {
            Type::I32 => self.low_half(value),
            _ => self.register(value),
        }
    }

    /// Emits the instruction, with its result first and then its registers by their numbers.
    fn custom(&mut self, found: &Found) -> Parts {
        let kind = backend::custom::kind(&self.patterns.set.all()[found.index]);
        let mut made =
            Instruction::new(kind, Op::Custom as u16, &[]).with(i64::from(found.immediate));
        made.variant = found.index as u64;
        let result = (kind != Kind::Effect).then(|| self.out.new_register(Class::Int));
        made.operands.extend(result.map(Operand::write));
        for &(value, ty) in found.registers.iter().flatten() {
            made.operands.push(Operand::read(self.operand(value, ty)));
        }
        self.push(made);
        match result {
            Some(low) if found.needs_extension => smallvec![self.op(Op::SextW, &[low])],
            _ => result.into_iter().collect(),
        }
    }
}
