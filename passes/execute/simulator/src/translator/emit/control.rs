//! The ends of blocks: branches, jumps, calls and returns.
//!
//! ```text
//! jal f        mov [ra], 0x1004          ret        mov rax, [ra]
//!              call f                               ret
//!              cmp rax, 0x1004
//!              jne wrong_return
//! ```
//!
//! The host's stack only predicts where a return goes. What decides is the guest's register. In the
//! same way a switch's table only guesses, by some bits of the target, and each case tests them all.

use std::mem::offset_of;

use dynasmrt::{DynasmApi, dynasm};

use super::edges::Exit;
use super::operands::Value::{Constant, Register};
use super::{Cold, Emitter, Point};
use crate::hart::{Action, Condition, Instruction, signed};
use crate::translator::frame::{RAX, RCX, TARGETS, field};
use crate::translator::gateway::begin_lookup;
use crate::translator::profile::Counters;
use crate::translator::region::{End, Target, is_return};
use crate::translator::state::State;
use crate::translator::{Then, facts};

/// The most rows in the table of a region's switches.
const MAX_TABLE: usize = 1 << 13;

impl Emitter<'_> {
    /// Writes the end of the current block. `next` is the one that follows it in the code.
    pub(super) fn end_block(&mut self, next: Option<usize>) {
        let block = &self.region.blocks[self.block];
        match block.end.instruction() {
            Some(last) => _ = self.begin_instruction(last, block.body.len()),
            None => self.in_rax = None,
        }
        match block.end {
            End::Continue => self.go_to(block.edges[0].target, next),
            End::Branch(branch) if self.plan.is_none() => self.counted_branch(&branch, next),
            End::Branch(branch) => self.branch(&branch, next),
            End::Jump(jump) => {
                self.link(&jump);
                self.go_to(block.edges[0].target, next);
            }
            End::Return(jump, address) => {
                self.expect_return(&jump, address);
                self.link(&jump);
                self.go_to(block.edges[0].target, next);
            }
            End::JumpRegister(jump, usual) => {
                self.target_to_rax(&jump);
                self.leave_region();
                if is_return(&jump) {
                    return dynasm!(self.draft.ops; ret);
                } else if let Some(usual) = usual {
                    self.compare_rax(usual);
                    dynasm!(self.draft.ops; je DWORD 0);
                    self.aim_outside(usual);
                } else if self.plan.is_none() {
                    self.note_jump(block.pc);
                }
                self.jump_to_rax();
            }
            End::Call(call, usual) => {
                self.call(&call, usual);
                match block.edges[0].target {
                    Target::Outside(pc, 0) => self.jump_outside(pc, next),
                    target => {
                        self.resume_at(Point::between_regions());
                        self.open_library();
                        self.go_to(target, next);
                    }
                }
            }
            End::Switch(jump) => self.switch(&jump),
            End::Hub => {
                block
                    .successors()
                    .for_each(|(case, _)| self.offer(case, true));
                // What comes here is for none of the cases.
                let is_switch = |end| matches!(end, End::Switch(_));
                let switch = self.region.blocks.iter().find(|it| is_switch(it.end));
                self.note_jump(switch.expect("a switch leads here").pc);
                self.exit(Exit::Rax, None);
            }
            End::Case => {
                let (hub, _) = self.plan.expect("it is optimised").flow.predecessors[self.block][0];
                self.compare_rax(block.pc);
                dynasm!(self.draft.ops; jne DWORD 0);
                self.jumps.push((self.draft.here(), hub));
                self.go_to(block.edges[0].target, next);
            }
            End::Step(pc) => {
                self.pc = pc;
                dynasm!(self.draft.ops; jmp DWORD 0);
                self.exit_to(Then::Step);
            }
        }
    }

    /// The distance from `rbp` of the counters of the baseline block at `pc`.
    pub(super) fn counters_of(&self, pc: u64) -> i32 {
        self.translations.profile.blocks[&pc].counters
    }

    /// Other regions take the anchors to be near and the limit to be far. The counter is set for
    /// when `own` more instructions have run.
    pub(super) fn check_before_leaving(&mut self, own: i32) {
        for anchor in facts::members(facts::ANCHORS) {
            if self.is_rv64() && !self.facts.is_near(anchor) {
                self.write_constants(facts::only(anchor));
                let value = self.value(anchor);
                let host = self.in_register(true, value, RCX);
                self.check_range(host);
                self.facts.note_address(anchor);
            }
        }
        self.check_limit(-own);
    }

    /// Sets the flags for a branch, and returns x86's number for the condition that takes it.
    fn compare_for(&mut self, branch: &Instruction) -> u8 {
        let Action::Branch(condition) = branch.action else {
            unreachable!("a block ends in a branch only at one");
        };
        // Each has a twin for when the operands change places.
        let [usual, swapped] = match condition {
            Condition::Equal => [0x4, 0x4],
            Condition::NotEqual => [0x5, 0x5],
            Condition::Less => [0xc, 0xf],
            Condition::GreaterOrEqual => [0xd, 0xe],
            Condition::LessUnsigned => [0x2, 0x7],
            Condition::GreaterOrEqualUnsigned => [0x3, 0x6],
        };
        let (first, second, code) = match self.state.constant(branch.rs1) {
            Some(_) => (branch.rs2, branch.rs1, swapped),
            None => (branch.rs1, branch.rs2, usual),
        };
        // Sign extension keeps both orders.
        let is_word = |guest| self.facts.is_word(guest) || self.state.constant(guest).is_some();
        let wide = self.is_rv64() && !(is_word(first) && is_word(second));
        let (a, b) = (self.operand(wide, first), self.operand(wide, second));
        let is_tested = matches!((a, self.tested), (Register(host), Some(tested)) if tested == (host, self.draft.here()));
        if !(is_tested && b == Constant(0) && usual == swapped) {
            self.compare(wide, a, b);
        }
        code
    }

    fn branch(&mut self, branch: &Instruction, next: Option<usize>) {
        let edges = &self.region.blocks[self.block].edges;
        let follows =
            |number: usize| next.is_some_and(|it| edges[number].target == Target::Block(it));
        // The edge that the host's branch takes.
        let far = usize::from(follows(0) || !follows(1) && edges[1].chance >= edges[0].chance);
        let is_checked = self.prepare_edge(edges[far]);
        let condition = self.compare_for(branch);
        self.draft.jump_if(condition ^ u8::from(far == 0));
        self.lag += 1;
        self.aim_along(far, is_checked);
        self.take_branch(edges[1 - far].target, next);
    }

    /// Takes one of a branch's edges. Only this can tell the profile of one that leaves the region.
    pub(super) fn take_branch(&mut self, target: Target, next: Option<usize>) {
        if let Target::Outside(..) = target {
            let counters = self.counters_of(self.region.blocks[self.block].pc);
            dynasm!(self.draft.ops; inc QWORD [rbp + counters + offset_of!(Counters, detail) as i32]);
        }
        self.go_to(target, next);
    }

    fn counted_branch(&mut self, branch: &Instruction, next: Option<usize>) {
        let counters = self.counters_of(self.region.blocks[self.block].pc);
        self.check_before_leaving(1);
        self.lag += 1;
        self.leave_region();
        let condition = self.compare_for(branch);
        self.draft.jump_if(condition);
        self.aim_outside(branch.immediate);
        dynasm!(self.draft.ops; inc DWORD [rbp + counters + offset_of!(Counters, other) as i32]);
        self.jump_outside(branch.next(), next);
    }

    fn call(&mut self, call: &Instruction, usual: Option<u64>) {
        if call.action == Action::Jump {
            self.translations.profile.functions.insert(call.immediate);
            self.check_before_leaving(1);
            self.link(call);
            self.leave_region();
            dynasm!(self.draft.ops; call DWORD 0);
            self.aim_outside(call.immediate);
        } else {
            self.target_to_rax(call);
            self.leave_region();
            // A test and a direct call are much quicker than a lookup and an indirect one.
            if let Some(usual) = usual {
                self.compare_rax(usual);
                dynasm!(self.draft.ops; jne DWORD 0);
                let jump = self.draft.here();
                dynasm!(self.draft.ops; call DWORD 0);
                self.aim_outside(usual);
                self.cold.push(Cold::Call {
                    jump,
                    returns_to: self.draft.here(),
                    return_address: call.next(),
                });
            } else {
                self.call_rax(call.next());
            }
        }
        self.check_return(call.next());
    }

    /// What follows a `call`. A return brings the guest's target in `rax`.
    pub(super) fn check_return(&mut self, address: u64) {
        self.translations.returns.insert(self.draft.here(), address);
        self.compare_rax(address);
        dynasm!(self.draft.ops; jne DWORD 0);
        self.draft.aim_last(self.destination.routines.wrong_return);
    }

    /// Has a return stepped unless it goes to `address`.
    fn expect_return(&mut self, jump: &Instruction, address: u64) {
        let expected = signed(self.settings.xlen, address) as i64;
        let link = self.operand(self.is_rv64(), jump.rs1);
        match i32::try_from(expected) {
            Ok(expected) if link == Constant(expected) => return,
            Ok(expected) => self.compare(self.is_rv64(), link, Constant(expected)),
            Err(_) => {
                self.copy(true, RAX, link);
                self.compare_rax(address);
            }
        }
        dynasm!(self.draft.ops; jne DWORD 0);
        self.exit_to(Then::Step);
    }

    /// If the first row of the table is not the one, this calls the longer search instead.
    pub(super) fn call_rax(&mut self, return_address: u64) {
        begin_lookup(&mut self.draft);
        dynasm!(self.draft.ops; je DWORD 0);
        let found = self.draft.here();
        dynasm!(self.draft.ops; call DWORD 0);
        self.draft.aim_last(self.destination.routines.probe);
        self.translations
            .returns
            .insert(self.draft.here(), return_address);
        dynasm!(self.draft.ops; jmp DWORD 0);
        let returned = self.draft.here();
        self.draft.land(found);
        dynasm!(self.draft.ops; call QWORD [rbp + rcx * 8 + TARGETS]);
        self.draft.land(returned);
    }

    fn compare_rax(&mut self, address: u64) {
        match i32::try_from(address) {
            Ok(address) => dynasm!(self.draft.ops; cmp rax, address),
            Err(_) => dynasm!(self.draft.ops; mov rcx, QWORD address as i64; cmp rax, rcx),
        }
    }

    /// Finishes a jump but for going anywhere.
    fn link(&mut self, jump: &Instruction) {
        self.constant(jump.rd, signed(self.settings.xlen, jump.next()));
        self.facts.advance(jump);
        (self.lag, self.in_rax) = (self.lag + 1, None);
    }

    /// Does an indirect jump as far as having its target in `rax`.
    fn target_to_rax(&mut self, jump: &Instruction) {
        self.check_before_leaving(1);
        if !self.is_rv64() {
            // The upper half of `rax` has to be cleared, which a fresh load does.
            self.in_rax = None;
        }
        self.write_constants(facts::only(jump.rs1));
        let base = self.value(jump.rs1);
        self.add_into(self.is_rv64(), RAX, base, Constant(jump.immediate as i32));
        self.link(jump);
        if self.plan.is_none() && !is_return(jump) {
            let counters = self.counters_of(self.region.blocks[self.block].pc);
            let last = counters + offset_of!(Counters, detail) as i32;
            dynasm!(self.draft.ops
                ; xor ecx, ecx
                ; cmp rax, [rbp + last]
                ; setne cl
                ; add [rbp + counters + offset_of!(Counters, other) as i32], ecx
                ; mov [rbp + last], rax
            );
        }
    }

    /// Lets the jump of the block at `pc` be credited with the target, if the lookup finds none.
    fn note_jump(&mut self, pc: u64) {
        let counters = self.counters_of(pc);
        dynasm!(self.draft.ops
            ; mov DWORD [rbp + field!(last_jump.counters)], counters
            ; mov [rbp + field!(last_jump.target)], rax
        );
    }

    fn switch(&mut self, jump: &Instruction) {
        let block = &self.region.blocks[self.block];
        let (hub, _) = block.successors().next().expect("a switch has a hub");
        self.target_to_rax(jump);
        self.arrive(hub, false);
        let (start, rows) = *self.table.get_or_insert_with(|| {
            let cases = self.region.blocks[hub].successors();
            let targets = Vec::from_iter(cases.map(|(case, _)| self.region.blocks[case].pc));
            let collides = |rows: usize| {
                let mut is_taken = vec![false; rows];
                (targets.iter())
                    .any(|&pc| std::mem::replace(&mut is_taken[pc as usize / 2 % rows], true))
            };
            let mut rows = 1;
            while rows < MAX_TABLE && collides(rows) {
                rows *= 2;
            }
            self.data.resize(self.data.len() + rows, 0);
            (self.data.len() - rows, rows)
        });
        let table = self.data_at(start);
        dynasm!(self.draft.ops
            ; mov ecx, eax
            ; and ecx, 2 * (rows as i32 - 1)
            ; jmp QWORD [rbp + rcx * 4 + table]
        );
    }

    /// Writes the switches' table, now that the blocks have their offsets.
    pub(super) fn fill_table(&mut self, offsets: &[u32]) {
        let Some((start, rows)) = self.table else {
            return;
        };
        let address = |block: usize| self.destination.routines.base + u64::from(offsets[block]);
        let (blocks, table) = (&self.region.blocks, &mut self.data[start..][..rows]);
        let hub = blocks.iter().position(|it| matches!(it.end, End::Hub));
        let hub = hub.expect("a switch has a hub");
        table.fill(address(hub));
        for (case, _) in blocks[hub].successors() {
            table[blocks[case].pc as usize / 2 % rows] = address(case);
        }
    }

    pub(super) fn jump_to_rax(&mut self) {
        begin_lookup(&mut self.draft);
        dynasm!(self.draft.ops; jne DWORD 0);
        self.draft.aim_last(self.destination.routines.probe);
        dynasm!(self.draft.ops; jmp QWORD [rbp + rcx * 8 + TARGETS]);
    }

    /// Goes on at a guest address, in the state between regions.
    pub(super) fn jump_outside(&mut self, pc: u64, next: Option<usize>) {
        if self.plan.is_some() || next.is_none_or(|next| self.region.blocks[next].pc != pc) {
            dynasm!(self.draft.ops; jmp DWORD 0);
            self.aim_outside(pc);
        }
    }

    /// Points the jump or call that was just written at another region.
    fn aim_outside(&mut self, pc: u64) {
        self.links.push((self.draft.here(), pc));
    }

    /// Brings the state to that between regions, without touching `rax`.
    pub(super) fn leave_region(&mut self) {
        self.set_lag(0);
        self.conform(&State::BETWEEN_REGIONS);
        if self.region.in_library {
            dynasm!(self.draft.ops; sub [rbp + field!(hart.library_instructions)], r15);
        }
    }
}
