//! Writing a region's code: its blocks, the state on the edges between them and the ways out.
//!
//! # Counting
//! Updating the counter in every block would be costly, so it may lag by an amount that is known
//! statically. The first edge into a block fixes that block's lag, and only an edge that arrives
//! with another has to adjust the counter: once for a loop, and once where two paths join.
//!
//! The library's share costs nothing within a region: one of the library's adds the counter to the
//! share when control comes in, and subtracts it when control leaves.

mod control;
mod custom;
mod float;
mod integer;
mod memory;
mod operands;
mod status;
mod vector;

use callpipe_riscv::isa::Xlen;
use callpipe_riscv::isa::custom::CustomSet;
use dynasmrt::{DynasmApi, dynasm};

use super::allocation::RegisterMap;
use super::code::Draft;
use super::facts::{self, Facts, only};
use super::frame::{field, float_slot, integer_slot};
use super::gateway::Routines;
use super::region::{End, Region, Target};
use super::{Settings, Site, Then, Translations};
use crate::hart::{Action, Instruction};
use crate::interpreter::Interpreter;

/// A translated region.
pub(super) struct Emitted {
    pub code: Draft,
    /// The guest address and the offset of each new entry.
    pub entries: Vec<(u64, u32)>,
}

/// Code that goes after the blocks, out of the way. Jumps to it are given by their ends.
enum Cold {
    Exit {
        jump: u32,
        site: u32,
    },
    /// A taken branch whose edge needs code of its own.
    Edge {
        jump: u32,
        map: u32,
        target: Target,
    },
    /// An indirect call that did not go where it usually does, and the direct call's end.
    Call {
        jump: u32,
        returns_to: u32,
        return_address: u64,
    },
    /// Replaces a NaN, and comes back.
    Nan(float::NanResult),
    /// Brings the guest's flags up to date, and comes back.
    RefreshFlags {
        jump: u32,
    },
    /// Sets the guest's flags to `cl`, and comes back.
    ChangeFlags {
        jump: u32,
    },
}

struct Emitter<'a> {
    draft: Draft,
    settings: Settings,
    routines: Routines,
    translations: &'a mut Translations,
    profile: &'a Interpreter,
    in_library: bool,
    custom: &'a CustomSet,
    block_maps: &'a [u32],
    /// By how much the counter lags at the start of each block.
    block_lags: Vec<Option<u32>>,
    /// The end of each jump to a block, with that block.
    jumps: Vec<(u32, usize)>,
    cold: Vec<Cold>,

    // The state before the current instruction.
    pc: u64,
    map_index: u32,
    map: RegisterMap,
    lag: u32,
    facts: Facts,
    /// Host registers whose upper half is not yet the sign of the lower, by guest register.
    unextended: u32,
    /// A guest register that lives in the frame, and that the last instruction left in `rax`.
    in_rax: Option<u8>,
    /// The same, for the next instruction.
    stays_in_rax: Option<u8>,

    /// The sites of the current instruction that go on after it.
    resuming: Vec<u32>,
}

pub(super) fn emit(
    region: &Region,
    block_maps: &[u32],
    profile: &Interpreter,
    settings: Settings,
    routines: Routines,
    start: u32,
    translations: &mut Translations,
) -> Emitted {
    let summaries = facts::analyse(region);
    let mut emitter = Emitter {
        draft: Draft::new(start),
        settings,
        routines,
        translations,
        profile,
        in_library: region.in_library,
        custom: &region.custom,
        block_maps,
        block_lags: vec![None; region.blocks.len()],
        jumps: Vec::new(),
        cold: Vec::new(),
        pc: 0,
        map_index: 0,
        map: RegisterMap::CONVENTION,
        lag: 0,
        facts: Facts::new(summaries[0]),
        unextended: 0,
        in_rax: None,
        stays_in_rax: None,

        resuming: Vec::new(),
    };
    let mut is_loop_head = vec![false; region.blocks.len()];
    for index in 0..region.blocks.len() {
        region
            .successors(index)
            .filter(|&next| next <= index)
            .for_each(|head| is_loop_head[head] = true);
    }

    let (mut offsets, mut entries) = (Vec::new(), Vec::new());
    for (index, block) in region.blocks.iter().enumerate() {
        offsets.push(emitter.draft.here());
        if block.is_entry && matches!(block.end, End::Continue(Target::Block(_))) {
            entries.push((block.pc, emitter.draft.here()));
        }
        emitter.begin_block(index, block.pc, Facts::new(summaries[index]));
        if block.is_entry && region.in_library {
            dynasm!(emitter.draft.ops; add [rbp + field!(hart.library_instructions)], r15);
        }
        if settings.checks_limit && (block.is_entry || is_loop_head[index]) {
            dynasm!(emitter.draft.ops; test r15, r15; js DWORD 0);
            emitter.exit_to(Then::Dispatch);
        }
        emitter.body(region.body(block));
        emitter.end_block(block.end, index + 1);
    }
    emitter.cold_code();
    for (jump, block) in emitter.jumps {
        emitter.draft.aim(jump, offsets[block]);
    }
    Emitted {
        code: emitter.draft,
        entries,
    }
}

impl Emitter<'_> {
    fn is_rv64(&self) -> bool {
        self.settings.xlen == Xlen::Rv64
    }

    fn begin_block(&mut self, index: usize, pc: u64, facts: Facts) {
        self.assume_map(self.block_maps[index]);
        self.lag = *self.block_lags[index].get_or_insert(0);
        (self.pc, self.facts, self.stays_in_rax) = (pc, facts, None);
    }

    fn body(&mut self, mut instructions: &[Instruction]) {
        while let [first, rest @ ..] = instructions {
            self.begin_instruction(first);
            let fused = rest.first().is_some_and(|second| self.fuse(first, second));
            if !fused {
                self.instruction(first);
            }
            let (done, rest) = instructions.split_at(1 + usize::from(fused));
            done.iter()
                .for_each(|instruction| self.end_instruction(instruction));
            instructions = rest;
        }
    }

    fn begin_instruction(&mut self, instruction: &Instruction) {
        self.pc = instruction.pc;
        self.in_rax = self.stays_in_rax.take();
    }

    fn end_instruction(&mut self, instruction: &Instruction) {
        let then = Then::Resume {
            length: instruction.length,
            offset: self.draft.here(),
        };
        for site in self.resuming.drain(..) {
            self.translations.sites[site as usize].then = then;
            self.stays_in_rax = None;
        }
        self.facts.advance(instruction);

        self.lag += 1;
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let is_translated = match instruction.action {
            Action::Constant => return self.constant(instruction.rd, instruction.immediate),
            Action::Load { size, signed } => return self.load(instruction, size, signed),
            Action::Store { size } => return self.store(instruction, size),
            Action::FloatLoad(precision) => return self.float_load(instruction, precision),
            Action::FloatStore(precision) => return self.float_store(instruction, precision),
            Action::Fence => return,
            Action::Vector { op, .. } => return self.vector(instruction, op),
            Action::Integer {
                operation,
                word,
                immediate,
            } => return self.integer(instruction, operation, word, immediate),
            Action::Atomic { operation, size } => return self.atomic(instruction, operation, size),
            Action::Float(operation, precision) => self.float(instruction, operation, precision),
            Action::Csr { update, immediate } => self.access_status(instruction, update, immediate),
            Action::Custom(number) => self.custom(instruction, number),
            _ => false,
        };
        if !is_translated {
            self.extend_all();
            dynasm!(self.draft.ops; jmp DWORD 0);
            self.step_and_resume();
        }
    }

    /// Records the state before the current instruction.
    fn site(&mut self, then: Then) -> u32 {
        self.add_site(Site {
            pc: self.pc,
            uncounted: self.lag,
            map: self.map_index,
            unextended: self.unextended,
            in_library: self.in_library,
            then,
        })
    }

    fn add_site(&mut self, site: Site) -> u32 {
        self.translations.sites.push(site);
        self.translations.sites.len() as u32 - 1
    }

    /// Makes the jump that was just written leave through a new site.
    fn exit_to(&mut self, then: Then) -> u32 {
        let site = self.site(then);
        self.cold.push(Cold::Exit {
            jump: self.draft.here(),
            site,
        });
        site
    }

    /// Makes the jump that was just written have the instruction stepped, and come back after it.
    fn step_and_resume(&mut self) {
        let site = self.resuming_site();
        self.cold.push(Cold::Exit {
            jump: self.draft.here(),
            site,
        });
    }

    fn resuming_site(&mut self) -> u32 {
        let site = self.site(Then::Step);
        self.resuming.push(site);
        site
    }

    fn adjust_lag_for(&mut self, target: Target) {
        let lag = match target {
            Target::Block(index) => *self.block_lags[index].get_or_insert(self.lag),
            Target::Outside(_) => 0,
        };
        self.set_lag(lag);
    }

    fn set_lag(&mut self, lag: u32) {
        let counted = self.lag as i32 - lag as i32;
        match i8::try_from(counted) {
            Ok(0) => {}
            Ok(counted) => dynasm!(self.draft.ops; sub r15, BYTE counted),
            Err(_) => dynasm!(self.draft.ops; sub r15, counted),
        }
        self.lag = lag;
    }

    fn assume_map(&mut self, index: u32) {
        (self.map_index, self.map) = (index, self.translations.maps[index as usize]);
    }

    fn change_map(&mut self, index: u32) {
        if index == self.map_index {
            return;
        }
        let old = self.map;
        self.assume_map(index);
        let new = self.map;
        for (guest, host) in old.integers.not_in(&new.integers) {
            dynasm!(self.draft.ops; mov [BYTE rbp + integer_slot(guest)], Rq(host));
        }
        for (guest, host) in new.integers.not_in(&old.integers) {
            self.copy(
                self.is_rv64(),
                host,
                operands::Value::Slot(integer_slot(guest)),
            );
        }
        for (guest, host) in old.floats.not_in(&new.floats) {
            dynasm!(self.draft.ops; vmovsd QWORD [rbp + float_slot(guest)], Rx(host));
        }
        for (guest, host) in new.floats.not_in(&old.floats) {
            dynasm!(self.draft.ops; vmovsd Rx(host), QWORD [rbp + float_slot(guest)]);
        }
    }

    fn jump_to(&mut self, offset: u32) {
        dynasm!(self.draft.ops; jmp DWORD 0);
        self.draft.aim_last(offset);
    }

    fn cold_code(&mut self) {
        while let Some(cold) = self.cold.pop() {
            match cold {
                Cold::Exit { jump, site } => {
                    self.draft.land(jump);
                    dynasm!(self.draft.ops; mov eax, site as i32);
                    self.jump_to(self.routines.exit);
                }
                Cold::Call {
                    jump,
                    returns_to,
                    return_address,
                } => {
                    self.draft.land(jump);
                    self.call_rax(return_address);
                    self.translations
                        .returns
                        .insert(self.draft.here(), return_address);
                    self.jump_to(returns_to);
                }
                Cold::Nan(result) => self.replace_nan(result),
                Cold::RefreshFlags { jump } => {
                    self.draft.land(jump);
                    dynasm!(self.draft.ops; call DWORD 0);
                    self.draft.aim_last(self.routines.refresh_flags);
                    self.jump_to(jump);
                }
                Cold::ChangeFlags { jump } => {
                    self.draft.land(jump);
                    dynasm!(self.draft.ops
                        ; mov [rbp + field!(hart.flags)], cl
                        ; mov BYTE [rbp + field!(watch.is_on)], 0
                        ; vldmxcsr [rbp + field!(clean_mxcsr)]
                    );
                    self.jump_to(jump);
                }
                Cold::Edge { jump, map, target } => {
                    self.draft.land(jump);
                    self.assume_map(map);
                    // The counter was adjusted before the branch.
                    self.lag = match target {
                        Target::Block(index) => self.block_lags[index].unwrap_or(0),
                        Target::Outside(_) => 0,
                    };
                    self.go_to(target, None);
                }
            }
        }
    }

    /// Notes that a register is about to get a whole new value.
    fn forget(&mut self, register: u8) {
        self.unextended &= !only(register);
    }
}
