//! Moving guest registers between the frame and their homes, and doing what has been put off.

use dynasmrt::{DynasmApi, dynasm};
use smallvec::SmallVec;

use super::Emitter;
use super::operands::Value::{Constant, Register, Slot};
use crate::hart::{Action, FloatOperation, Instruction, Integer, Precision};
use crate::translator::allocation::Uses;
use crate::translator::facts::{members, only};
use crate::translator::frame::{RCX, float_slot, integer_slot};
use crate::translator::state::{Class, FLOATS, INTEGERS, State};
use crate::translator::widening::COPY;

impl Emitter<'_> {
    /// The instruction with what is known of its operands put into its immediate.
    pub(super) fn with_constants(&self, instruction: &Instruction) -> Instruction {
        use Integer::*;
        let mut folded = *instruction;
        let known = |guest| self.state.constant(guest).map(|value| value as i64 as u64);
        match instruction.action {
            Action::Integer {
                operation,
                word,
                immediate,
            } => {
                let commutes = matches!(operation, Add | And | Or | Xor | Multiply);
                if commutes && !immediate && known(folded.rs1).is_some() {
                    (folded.rs1, folded.rs2) = (folded.rs2, folded.rs1);
                }
                let second = match immediate {
                    true => Some(folded.immediate),
                    false => known(folded.rs2),
                };
                let Some(second) = second else { return folded };
                if let Some(first) = known(folded.rs1) {
                    folded.immediate = operation.apply(word, first, second);
                    (folded.action, folded.rs1, folded.rs2) = (Action::Constant, 0, 0);
                    return folded;
                }
                let (operation, second) = match operation {
                    Add | And | Or | Xor | Less | LessUnsigned | Multiply => (operation, second),
                    Subtract if second as i32 != i32::MIN => (Add, second.wrapping_neg()),
                    ShiftLeft | ShiftRight | ShiftRightSigned => {
                        (operation, second % if word { 32 } else { 64 })
                    }
                    _ => return folded,
                };
                (folded.immediate, folded.rs2) = (second, 0);
                folded.action = Action::Integer {
                    operation,
                    word,
                    immediate: true,
                };
            }
            Action::Load { .. } | Action::Store { .. } if instruction.rounding != COPY => {
                let address = known(folded.rs1).map(|base| base.wrapping_add(folded.immediate));
                if let Some(address) = address.filter(|&address| address < 1 << 31) {
                    (folded.rs1, folded.immediate) = (0, address);
                }
            }
            _ => {}
        }
        folded
    }

    /// Gives homes to those of the instruction's registers that deserve them, and finishes its
    /// sources as far as it needs.
    pub(super) fn place_registers(
        &mut self,
        instruction: &Instruction,
        mut uses: Uses,
        position: usize,
    ) {
        let (rs1, rs2) = (only(instruction.rs1), only(instruction.rs2));
        // These take a constant as it is.
        uses.reads[INTEGERS] &= !match instruction.action {
            Action::Branch(_) | Action::JumpRegister => self.state.known,
            Action::Store { .. } if instruction.rounding != COPY => self.state.known & rs2 & !rs1,
            _ => 0,
        };
        let (may_move, tolerated) = match instruction.action {
            Action::Float(FloatOperation::InjectSign(_) | FloatOperation::ToBits, _) => {
                (true, None)
            }
            Action::Float(operation, precision) => {
                let is_other = operation == FloatOperation::FromOtherPrecision;
                (true, Some(precision as usize ^ usize::from(is_other)))
            }
            Action::Integer { .. } | Action::Branch(_) => (true, None),
            Action::Load { .. } | Action::Store { .. } => (true, None),
            Action::FloatLoad(_) | Action::FloatStore(_) => (true, None),
            _ => (false, None),
        };
        if let Some(plan) = self.plan.filter(|_| may_move) {
            for class in [INTEGERS, FLOATS] {
                for guest in members(uses.all(class) & !self.state.map[class].housed) {
                    let map_at = |block: usize| {
                        let arrival = self.arrivals[block].as_ref().filter(|it| it.is_final)?;
                        Some(&arrival.point.state.map)
                    };
                    let (register, place) = ((class, guest), (self.block, position));
                    if let Some(victim) =
                        plan.allocator
                            .victim(register, place, &uses, &self.state, map_at)
                    {
                        self.exchange(class, guest, victim, uses.reads[class] & only(guest) != 0);
                    }
                }
            }
        }
        self.write_constants(uses.reads[INTEGERS]);
        // Arithmetic does not mind which quiet NaN it gets.
        for precision in [Precision::Single, Precision::Double] {
            let pending = self.state.unfinished.uncanonical[precision as usize];
            if tolerated != Some(precision as usize) && pending & uses.reads[FLOATS] != 0 {
                // One test serves for two.
                let other = members(pending & !uses.reads[FLOATS])
                    .last()
                    .map_or(0, only);
                self.canonicalise(uses.reads[FLOATS] | other, precision);
            }
        }
    }

    /// Gives `guest` the home of `victim`.
    fn exchange(&mut self, class: Class, guest: u8, victim: u8, is_read: bool) {
        if self.state.dirty(class) & only(victim) != 0 {
            self.save(class, victim);
        }
        if class == INTEGERS {
            self.state.unfinished.unextended &= !only(victim);
        }
        let host = self.state.map[class].evict(victim);
        self.state.saved[class] &= !only(victim);
        self.state.map[class].house(guest, host);
        if !is_read {
            self.unborn = Some((class, guest));
        } else if class == FLOATS || self.state.unwritten & only(guest) == 0 {
            self.restore(class, guest);
        }
    }

    /// Stores a register from its home.
    fn save(&mut self, class: Class, guest: u8) {
        let host = self.state.map[class].of(guest).expect("it has a home");
        if class == INTEGERS {
            self.value(guest);
            dynasm!(self.draft.ops; mov [BYTE rbp + integer_slot(guest)], Rq(host));
        } else {
            self.canonicalise(only(guest), Precision::Single);
            self.canonicalise(only(guest), Precision::Double);
            dynasm!(self.draft.ops; vmovsd QWORD [rbp + float_slot(guest)], Rx(host));
        }
        self.state.saved[class] |= only(guest);
    }

    /// Loads a register into its home.
    fn restore(&mut self, class: Class, guest: u8) {
        let host = self.state.map[class].of(guest).expect("it has a home");
        match class {
            INTEGERS => self.copy(self.is_rv64(), host, Slot(integer_slot(guest))),
            _ => dynasm!(self.draft.ops; vmovsd Rx(host), QWORD [rbp + float_slot(guest)]),
        }
        self.state.saved[class] |= only(guest);
    }

    /// Writes the constants of these registers that have been put off. This leaves `rax` alone.
    pub(super) fn write_constants(&mut self, registers: u32) {
        for guest in members(self.state.unwritten & registers) {
            match (
                self.state.map[INTEGERS].of(guest),
                self.state.constants[usize::from(guest)],
            ) {
                (Some(host), 0) => dynasm!(self.draft.ops; xor Rd(host), Rd(host)),
                (Some(host), value) => self.copy(self.is_rv64(), host, Constant(value)),
                (None, _) => self.store_constant(guest),
            }
        }
        self.state.unwritten &= !registers;
    }

    fn store_constant(&mut self, guest: u8) {
        let (slot, value) = (
            integer_slot(guest),
            self.state.constants[usize::from(guest)],
        );
        dynasm!(self.draft.ops; mov QWORD [BYTE rbp + slot], value);
    }

    /// Does what no join lets be put off.
    pub(super) fn finish_for_join(&mut self) {
        self.write_constants(u32::MAX);
        self.canonicalise(u32::MAX, Precision::Single);
        self.canonicalise(u32::MAX, Precision::Double);
    }

    /// Makes the state one that [fits](State::fits) `join`. This leaves `rax` alone.
    pub(super) fn conform(&mut self, join: &State) {
        for guest in members(self.state.unfinished.unextended & !join.unfinished.unextended) {
            self.value(guest);
        }
        for class in [INTEGERS, FLOATS] {
            let (old, new) = (self.state.map[class], join.map[class]);
            for guest in members(self.state.dirty(class) & (!new.housed | join.saved[class])) {
                self.save(class, guest);
            }
            if old == new {
                continue;
            }
            let present = old.housed & ![self.state.unwritten, 0][class];
            let absent = !old.housed & ![self.state.unwritten, 0][class];
            let staying = new.pairs().filter(|&(guest, _)| present & only(guest) != 0);
            let moves = staying.filter_map(|(guest, to)| Some((old.of(guest)?, to)));
            self.move_all(class, moves.filter(|(from, to)| from != to).collect());
            self.state.map[class] = new;
            self.state.saved[class] &= new.housed;
            members(new.housed & absent).for_each(|guest| self.restore(class, guest));
        }
        for guest in members(self.state.unwritten & join.saved[INTEGERS]) {
            self.store_constant(guest);
            self.state.saved[INTEGERS] |= only(guest);
        }
        self.finish_for_join();
    }

    /// Copies between host registers as if all at once. Each pair is a source and a destination.
    fn move_all(&mut self, class: Class, mut moves: SmallVec<[(u8, u8); 16]>) {
        while !moves.is_empty() {
            let is_free = |&(_, to): &(u8, u8)| moves.iter().all(|&(from, _)| from != to);
            let (from, to) = match moves.iter().position(is_free) {
                Some(index) => moves.swap_remove(index),
                // They form cycles, and a scratch register breaks one.
                None => {
                    let scratch = [RCX, 0][class];
                    (std::mem::replace(&mut moves[0].0, scratch), scratch)
                }
            };
            match class {
                INTEGERS => self.copy(true, to, Register(from)),
                _ => self.copy_float(to, from),
            }
        }
    }
}
