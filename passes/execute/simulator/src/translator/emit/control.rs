//! The ends of blocks: branches, jumps, calls and returns.
//!
//! ```text
//! jal f        mov [ra], 0x1004          ret        mov rax, [ra]
//!              call f                               ret
//!              cmp rax, 0x1004
//!              jne wrong_return
//! ```
//!
//! The host's stack only predicts where a return goes. What decides is the guest's register.

use dynasmrt::{DynasmApi, dynasm};

use super::operands::Value;
use super::{Cold, Emitter};
use crate::hart::{Action, Condition, Instruction, signed};
use crate::translator::frame::{RAX, RCX, TARGETS, field};
use crate::translator::gateway::begin_lookup;
use crate::translator::region::{End, Target, is_return};
use crate::translator::{Site, Then, facts};

impl Emitter<'_> {
    pub(super) fn end_block(&mut self, end: End, next_block: usize) {
        self.extend_all();
        if let Some(last) = end.instruction() {
            self.begin_instruction(last);
        }
        if end.leaves_region() {
            self.check_anchors(end);
        }
        self.lag += u32::from(end.instruction().is_some());
        match end {
            End::Continue(target) => self.go_to(target, Some(next_block)),
            End::Branch {
                branch,
                taken,
                otherwise,
            } => {
                self.branch(&branch, taken);
                self.go_to(otherwise, Some(next_block));
            }
            End::Jump(jump, target) => {
                self.link(&jump);
                self.go_to(target, Some(next_block));
            }
            End::JumpRegister(jump) if is_return(&jump) => {
                self.prepare_jump_register(&jump);
                dynasm!(self.draft.ops; ret);
            }
            End::JumpRegister(jump) => {
                self.prepare_jump_register(&jump);
                if let Some(usual) = self.compare_with_usual_target(&jump) {
                    dynasm!(self.draft.ops; je DWORD 0);
                    self.aim_last_at(Target::Outside(usual));
                }
                self.jump_to_rax();
            }
            End::Call(call) => self.call(&call),
            End::Step(pc) => {
                self.pc = pc;
                dynasm!(self.draft.ops; jmp DWORD 0);
                self.exit_to(Then::Step);
            }
        }
    }

    /// Other regions take the anchors to be near, so they must be on the way out.
    fn check_anchors(&mut self, end: End) {
        let is_rv64 = self.is_rv64();
        for anchor in facts::members(facts::ANCHORS).filter(|_| is_rv64) {
            if !self.facts.is_near(anchor) {
                if let End::Continue(Target::Outside(pc)) = end {
                    self.pc = pc;
                }
                let value = self.value(anchor);
                let host = self.in_register(true, value, RCX);
                self.check_range(host);
            }
        }
    }

    fn branch(&mut self, branch: &Instruction, taken: Target) {
        let Action::Branch(condition) = branch.action else {
            unreachable!("a block ends in a branch only at one");
        };
        self.adjust_lag_for(taken);
        let (a, b) = (self.value(branch.rs1), self.value(branch.rs2));
        self.compare(self.is_rv64(), a, b);
        match condition {
            Condition::Equal => dynasm!(self.draft.ops; je DWORD 0),
            Condition::NotEqual => dynasm!(self.draft.ops; jne DWORD 0),
            Condition::Less => dynasm!(self.draft.ops; jl DWORD 0),
            Condition::GreaterOrEqual => dynasm!(self.draft.ops; jge DWORD 0),
            Condition::LessUnsigned => dynasm!(self.draft.ops; jb DWORD 0),
            Condition::GreaterOrEqualUnsigned => dynasm!(self.draft.ops; jae DWORD 0),
        }
        let is_direct = match taken {
            Target::Block(index) => self.block_maps[index] == self.map_index,
            Target::Outside(_) => self.map_index == 0 && !self.in_library,
        };
        if is_direct {
            self.aim_last_at(taken);
        } else {
            self.cold.push(Cold::Edge {
                jump: self.draft.here(),
                map: self.map_index,
                target: taken,
            });
        }
    }

    fn call(&mut self, call: &Instruction) {
        if call.action == Action::Jump {
            self.link(call);
            self.leave_region();
            dynasm!(self.draft.ops; call DWORD 0);
            self.aim_last_at(Target::Outside(call.immediate));
        } else {
            self.prepare_jump_register(call);
            if let Some(usual) = self.compare_with_usual_target(call) {
                dynasm!(self.draft.ops; jne DWORD 0);
                let jump = self.draft.here();
                dynasm!(self.draft.ops; call DWORD 0);
                self.aim_last_at(Target::Outside(usual));
                self.cold.push(Cold::Call {
                    jump,
                    returns_to: self.draft.here(),
                    return_address: call.next(),
                });
            } else {
                self.call_rax(call.next());
            }
        }

        // A return brings the guest's target in `rax`.
        self.translations
            .returns
            .insert(self.draft.here(), call.next());
        self.compare_rax(call.next());
        dynasm!(self.draft.ops; jne DWORD 0);
        self.draft.aim_last(self.routines.wrong_return);
    }

    /// If the first row of the table is not the one, this calls the longer search instead.
    pub(super) fn call_rax(&mut self, return_address: u64) {
        begin_lookup(&mut self.draft);
        dynasm!(self.draft.ops; je DWORD 0);
        let found = self.draft.here();
        dynasm!(self.draft.ops; call DWORD 0);
        self.draft.aim_last(self.routines.probe);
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

    /// A test and a direct jump are much quicker than a lookup and an indirect one.
    fn compare_with_usual_target(&mut self, jump: &Instruction) -> Option<u64> {
        let usual = self.profile.usual_target(jump.pc)?;
        self.compare_rax(usual);
        Some(usual)
    }

    fn link(&mut self, jump: &Instruction) {
        self.constant(jump.rd, signed(self.settings.xlen, jump.next()));
    }

    /// Puts the target in `rax`, links, and leaves the region.
    fn prepare_jump_register(&mut self, jump: &Instruction) {
        if !self.is_rv64() {
            // The upper half of `rax` has to be cleared, which a fresh load does.
            self.in_rax = None;
        }
        let base = self.value(jump.rs1);
        self.add_into(
            self.is_rv64(),
            RAX,
            base,
            Value::Constant(jump.immediate as i32),
        );
        self.link(jump);
        self.leave_region();
    }

    fn jump_to_rax(&mut self) {
        begin_lookup(&mut self.draft);
        dynasm!(self.draft.ops; jne DWORD 0);
        self.draft.aim_last(self.routines.probe);
        dynasm!(self.draft.ops; jmp QWORD [rbp + rcx * 8 + TARGETS]);
    }

    /// Takes an edge, without a jump if it leads to the block that comes next.
    pub(super) fn go_to(&mut self, target: Target, next_block: Option<usize>) {
        match target {
            Target::Block(index) => {
                self.adjust_lag_for(target);
                self.change_map(self.block_maps[index]);
                if next_block == Some(index) {
                    return;
                }
            }
            Target::Outside(_) => self.leave_region(),
        }
        dynasm!(self.draft.ops; jmp DWORD 0);
        self.aim_last_at(target);
    }

    /// Points the jump or call that was just written at a block or at another region.
    fn aim_last_at(&mut self, target: Target) {
        let jump = self.draft.here();
        match target {
            Target::Block(index) => self.jumps.push((jump, index)),
            Target::Outside(pc) => match self.translations.entries.get(&pc) {
                Some(&entry) => self.draft.aim_last(entry),
                None => {
                    let site = self.add_site(Site::between_regions(pc));
                    self.cold.push(Cold::Exit { jump, site });
                    self.translations.unlinked.entry(pc).or_default().push(jump);
                }
            },
        }
    }

    /// Brings the state to that between regions, without touching `rax`.
    fn leave_region(&mut self) {
        self.set_lag(0);
        self.change_map(0);
        if self.in_library {
            dynasm!(self.draft.ops; sub [rbp + field!(hart.library_instructions)], r15);
        }
    }
}
