//! Writing a region's code: its blocks, the state on the edges between them and the ways out.
//!
//! Both tiers go through here. Optimised code has a [`Plan`], and baseline code has counters.
//!
//! # Counting
//! Updating the counter in every block would be costly, so it may lag by an amount that is known
//! statically. The first frequent edge into a block fixes that block's lag, and only an edge that
//! arrives with another has to adjust the counter: once for a loop, and once where two paths join.
//! Where an edge closes a cycle or leaves the region, the same subtraction tests for the limit.
//!
//! The library's share costs nothing within a region: one of the library's adds the counter to the
//! share when control comes in, and subtracts it when control leaves.

mod control;
mod custom;
mod edges;
mod float;
mod integer;
mod memory;
mod operands;
mod placement;
mod status;
mod vector;

use callpipe_riscv::isa::Xlen;
use dynasmrt::{DynasmApi, dynasm};

use super::allocation::{Allocator, Uses};
use super::code::Draft;
use super::facts::{Facts, Summary, members};
use super::flow::Flow;
use super::frame::field;
use super::gateway::Routines;
use super::profile::Record;
use super::region::{End, MAX_BLOCK, Region};
use super::state::{CONVENTION, Class, State};
use super::{Settings, Site, Then, Translations, speculation};
use crate::hart::{Action, Instruction};
use edges::{Arrival, Exit, Guard};

/// A block starts with a test for the limit if this many instructions may have run since the last,
/// or if the counter lags by as many.
const UNCHECKED: usize = 256;

/// So this bounds both.
pub(super) const MAX_UNCHECKED: usize = UNCHECKED + MAX_BLOCK + 1;

/// A loop that repeats a few times starts at a multiple of this, and so takes fewer fetches.
const LOOP_ALIGNMENT: u32 = 32;

/// A translated region.
pub(super) struct Emitted {
    pub code: Draft,
    /// What is to follow in the frame's data.
    pub data: Vec<u64>,
    /// The guest address and the offset of each new entry.
    pub entries: Vec<(u64, u32)>,
}

/// What has been worked out about an optimised region.
pub(super) struct Plan<'a> {
    flow: &'a Flow,
    allocator: Allocator<'a>,
    /// For each join.
    assumed: Vec<Option<Summary>>,
    /// Whether each block starts with a test for the limit.
    is_far: Vec<bool>,
}

impl<'a> Plan<'a> {
    pub fn new(region: &'a Region, flow: &'a Flow, xlen: Xlen) -> Plan<'a> {
        let count = region.blocks.len();
        let (mut unchecked, mut is_far) = (vec![0; count], vec![false; count]);
        for &index in &flow.order {
            let block = &region.blocks[index];
            is_far[index] = unchecked[index] > UNCHECKED;
            let before = if is_far[index] { 0 } else { unchecked[index] };
            if !matches!(block.end, End::Call(..) | End::Switch(_)) {
                let after = before + region.whole(block).count();
                (block.successors())
                    .for_each(|(next, _)| unchecked[next] = unchecked[next].max(after));
            }
        }
        Plan {
            flow,
            allocator: Allocator::new(region, flow),
            assumed: speculation::assumptions(region, flow, xlen),
            is_far,
        }
    }
}

/// Where a region's code and data go.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub routines: Routines,
    pub code: u32,
    /// As a distance from `rbp`.
    pub data: i32,
}

/// All that is known at one point of the code.
#[derive(Clone)]
struct Point {
    state: State,
    facts: Facts,
    /// The instructions that have run but are not yet in the counter.
    lag: i32,
}

impl Point {
    fn between_regions() -> Point {
        Point {
            state: State::BETWEEN_REGIONS,
            facts: Facts::new(Summary::NOTHING),
            lag: 0,
        }
    }
}

/// Code that goes after the blocks, out of the way. Jumps to it are given by their ends.
enum Cold {
    Exit {
        jump: u32,
        site: u32,
    },
    /// A branch whose edge needs code of its own, by its block and its number.
    Edge {
        jump: u32,
        point: Box<Point>,
        edge: (usize, usize),
    },
    /// The way into a block from other regions.
    Entry(usize),
    /// The way out for an edge's guards.
    Failure {
        guards: Vec<Guard>,
        point: Box<Point>,
        exit: Exit,
    },
    /// An indirect call that did not go where it usually does, and the direct call's end.
    Call {
        jump: u32,
        returns_to: u32,
        return_address: u64,
    },
    /// Replaces a NaN, and comes back.
    Nan(float::NanResult),
    /// Has a multiply-add stepped if need be, or else comes back.
    NanAddend(float::NanAddend),
    /// Brings the guest's flags up to date, and comes back.
    RefreshFlags {
        jump: u32,
    },
    /// Sets the guest's flags to `cl`, or else to what was last read, and comes back.
    ChangeFlags {
        jump: u32,
        from_cl: bool,
    },
}

struct Emitter<'a> {
    draft: Draft,
    data: Vec<u64>,
    destination: Destination,
    settings: Settings,
    translations: &'a mut Translations,
    region: &'a Region,
    plan: Option<&'a Plan<'a>>,
    /// What each block of optimised code starts with.
    arrivals: Vec<Option<Arrival>>,
    /// The end of each jump to a block, with that block.
    jumps: Vec<(u32, usize)>,
    /// The same for jumps to a guest address outside.
    links: Vec<(u32, u64)>,
    entries: Vec<(u64, u32)>,
    cold: Vec<Cold>,
    /// The switches' table: where it is in `data`, and its length.
    table: Option<(usize, usize)>,

    // The state before the current instruction.
    block: usize,
    pc: u64,
    state: State,
    facts: Facts,
    lag: i32,
    /// A register that has been given a home for the instruction to write, but is not there yet.
    unborn: Option<(Class, u8)>,
    /// A guest register that lives in the frame, and that the last instruction left in `rax`.
    in_rax: Option<u8>,
    /// The same, for the next instruction.
    stays_in_rax: Option<u8>,
    /// A host register, and the offset at which the flags say whether it is zero.
    tested: Option<(u8, u32)>,

    /// The sites of the current instruction that go on after it.
    resuming: Vec<u32>,
}

pub(super) fn emit(
    region: &Region,
    plan: Option<&Plan>,
    settings: Settings,
    destination: Destination,
    translations: &mut Translations,
) -> Emitted {
    let count = region.blocks.len();
    let Point { state, facts, lag } = Point::between_regions();
    let mut emitter = Emitter {
        draft: Draft::new(destination.code),
        data: Vec::new(),
        destination,
        settings,
        translations,
        region,
        plan,
        arrivals: vec![None; plan.map_or(0, |_| count)],
        jumps: Vec::new(),
        links: Vec::new(),
        entries: Vec::new(),
        cold: Vec::new(),
        table: None,
        block: 0,
        pc: 0,
        state,
        facts,
        lag,
        unborn: None,
        in_rax: None,
        stays_in_rax: None,
        tested: None,
        resuming: Vec::new(),
    };
    let layout = plan.map_or_else(|| (0..count).collect(), |plan| plan.flow.layout(region));
    let mut offsets = vec![0; count];
    for (position, &index) in layout.iter().enumerate() {
        emitter.block = index;
        offsets[index] = match plan {
            Some(plan) => emitter.begin_optimised(plan),
            None => emitter.begin_baseline(),
        };
        let body = region.body(&region.blocks[index]);
        for (position, instruction) in body.iter().enumerate() {
            let instruction_now = emitter.begin_instruction(instruction, position);
            emitter.instruction(&instruction_now);
            emitter.end_instruction(instruction);
        }
        emitter.end_block(layout.get(position + 1).copied());
    }
    emitter.cold_code();
    emitter.fill_table(&offsets);
    emitter.link_outside();
    for (jump, block) in emitter.jumps {
        emitter.draft.aim(jump, offsets[block]);
    }
    Emitted {
        code: emitter.draft,
        data: emitter.data,
        entries: emitter.entries,
    }
}

impl Emitter<'_> {
    fn is_rv64(&self) -> bool {
        self.settings.xlen == Xlen::Rv64
    }

    fn point(&self) -> Point {
        Point {
            state: self.state.clone(),
            facts: self.facts.clone(),
            lag: self.lag,
        }
    }

    /// Goes on from a point that other code jumps to.
    fn resume_at(&mut self, point: Point) {
        (self.state, self.facts, self.lag) = (point.state, point.facts, point.lag);
        (self.in_rax, self.stays_in_rax, self.tested) = (None, None, None);
    }

    /// The distance from `rbp` of a word of the region's data.
    fn data_at(&self, index: usize) -> i32 {
        self.destination.data + 8 * index as i32
    }

    /// Starts a block that counts its runs, and returns its offset.
    fn begin_baseline(&mut self) -> u32 {
        let (block, head) = (&self.region.blocks[self.block], self.draft.here());
        let counters = self.data_at(self.data.len());
        self.data.extend([self.settings.threshold.into(), 0]);
        self.count_run(block.pc, counters);
        let record = Record {
            end_pc: block.end_pc,
            in_library: self.region.in_library,
            head,
            body: self.draft.here(),
            counters,
            earlier_runs: 0,
            alarms: 0,
            promotions: 0,
            is_cautious: false,
            owner: None,
        };
        self.translations.profile.blocks.insert(block.pc, record);
        self.entries.push((block.pc, head));
        self.pc = block.pc;
        self.resume_at(Point::between_regions());
        self.open_library();
        head
    }

    /// Counts a run of the baseline block at `pc`, and leaves if that makes it hot.
    fn count_run(&mut self, pc: u64, counters: i32) {
        dynasm!(self.draft.ops; dec DWORD [rbp + counters]; jz DWORD 0);
        self.exit_through(Site {
            then: Then::Promote,
            ..Site::between_regions(pc)
        });
    }

    /// Starts a block in the state that an edge into it has chosen, and returns its offset.
    fn begin_optimised(&mut self, plan: &Plan) -> u32 {
        let (index, block) = (self.block, &self.region.blocks[self.block]);
        if self.arrivals[index].is_none() {
            self.entry(index, Some(index));
        } else if block.is_entry {
            self.cold.push(Cold::Entry(index));
        }
        let arrival = self.arrivals[index].as_mut().expect("an edge leads here");
        arrival.is_final = true;
        let point = arrival.point.clone();
        if plan.flow.frequency[index] > 4.0 * plan.flow.inflow(index) {
            self.draft.align(LOOP_ALIGNMENT);
        }
        let offset = self.draft.here();
        self.resume_at(point);
        self.pc = block.pc;
        if plan.is_far[index] || self.lag > UNCHECKED as i32 {
            self.check_limit(0);
        }
        offset
    }

    fn open_library(&mut self) {
        if self.region.in_library {
            dynasm!(self.draft.ops; add [rbp + field!(hart.library_instructions)], r15);
        }
    }

    /// Brings the instruction's registers where it needs them, and returns its simplest form.
    fn begin_instruction(&mut self, instruction: &Instruction, position: usize) -> Instruction {
        self.pc = instruction.pc;
        self.in_rax = self.stays_in_rax.take();
        let instruction = self.with_constants(instruction);
        self.place_registers(&instruction, Uses::of(&instruction), position);
        instruction
    }

    fn end_instruction(&mut self, instruction: &Instruction) {
        self.unborn = None;
        if !self.resuming.is_empty() {
            let then = Then::Resume {
                length: instruction.length,
                offset: self.draft.here(),
                map: self.map_number(),
            };
            for site in self.resuming.drain(..) {
                self.translations.sites[site as usize].then = then;
            }
            (self.stays_in_rax, self.tested) = (None, None);
        }
        self.facts.advance(instruction);
        self.lag += 1;
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let is_translated = match instruction.action {
            Action::Constant | Action::Fence => {
                self.stays_in_rax = self.in_rax.filter(|&guest| guest != instruction.rd);
                if instruction.action == Action::Constant {
                    self.constant(instruction.rd, instruction.immediate);
                }
                return;
            }
            Action::Load { size, signed } => return self.load(instruction, size, signed),
            Action::Store { size } => return self.store(instruction, size),
            Action::FloatLoad(precision) => return self.float_load(instruction, precision),
            Action::FloatStore(precision) => return self.float_store(instruction, precision),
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
            dynasm!(self.draft.ops; jmp DWORD 0);
            self.step_and_resume();
            match instruction.action {
                // The environment may change any register. All come back whole and in their places.
                Action::Call => self.state = State::new(self.state.map),
                action => self
                    .state
                    .overwrite(action.writes_float().into(), instruction.rd),
            }
        }
    }

    /// The current map's index in `Translations::maps`.
    fn map_number(&mut self) -> u32 {
        let (maps, mut map) = (&mut self.translations.maps, self.state.map);
        if let Some((class, guest)) = self.unborn {
            map[class].evict(guest);
        }
        if map == CONVENTION {
            return 0;
        } else if maps.last() != Some(&map) {
            maps.push(map);
        }
        maps.len() as u32 - 1
    }

    /// The state before the current instruction.
    fn site_here(&mut self, then: Then) -> Site {
        let (state, constants) = (&self.state, &mut self.translations.constants);
        let first_constant = constants.len() as u32;
        constants.extend(members(state.unwritten).map(|it| (it, state.constants[usize::from(it)])));
        Site {
            pc: self.pc,
            uncounted: self.lag,
            constants: [first_constant, constants.len() as u32],
            unfinished: state.unfinished,
            map: self.map_number(),
            in_library: self.region.in_library,
            then,
        }
    }

    fn site(&mut self, then: Then) -> u32 {
        let site = self.site_here(then);
        self.add_site(site)
    }

    fn add_site(&mut self, site: Site) -> u32 {
        self.translations.sites.push(site);
        self.translations.sites.len() as u32 - 1
    }

    /// Makes the jump that was just written leave through a new site.
    fn exit_through(&mut self, site: Site) -> u32 {
        let (jump, site) = (self.draft.here(), self.add_site(site));
        self.cold.push(Cold::Exit { jump, site });
        site
    }

    /// The same for the state before the current instruction.
    fn exit_to(&mut self, then: Then) -> u32 {
        let site = self.site_here(then);
        self.exit_through(site)
    }

    /// Makes the jump that was just written have the instruction stepped, and come back after it.
    fn step_and_resume(&mut self) {
        let site = self.exit_to(Then::Step);
        self.resuming.push(site);
    }

    fn set_lag(&mut self, lag: i32) {
        if lag != self.lag {
            self.count_until(lag);
        }
    }

    /// Sets the lag, and leaves if the limit is near.
    fn check_limit(&mut self, lag: i32) {
        self.count_until(lag);
        dynasm!(self.draft.ops; jl DWORD 0);
        self.exit_to(Then::Dispatch);
    }

    fn count_until(&mut self, lag: i32) {
        let counted = self.lag - lag;
        match i8::try_from(counted) {
            Ok(counted) => dynasm!(self.draft.ops; sub r15, BYTE counted),
            Err(_) => dynasm!(self.draft.ops; sub r15, counted),
        }
        self.lag = lag;
    }

    fn jump_to(&mut self, offset: u32) {
        dynasm!(self.draft.ops; jmp DWORD 0);
        self.draft.aim_last(offset);
    }

    fn exit_stub(&mut self, jump: u32, site: u32) {
        self.draft.land(jump);
        dynasm!(self.draft.ops; mov eax, site as i32);
        self.jump_to(self.destination.routines.exit);
    }

    /// Points the jumps to other regions at their entries, or for now at ways out.
    fn link_outside(&mut self) {
        for (jump, pc) in std::mem::take(&mut self.links) {
            // Baseline blocks are in order, and each passes control on if it is ever replaced.
            let own = self.entries.binary_search_by_key(&pc, |entry| entry.0);
            if let (None, Ok(index)) = (self.plan, own) {
                self.draft.aim(jump, self.entries[index].1);
                continue;
            }
            self.translations.links.entry(pc).or_default().push(jump);
            match self.translations.entries.get(&pc) {
                Some(&entry) => self.draft.aim(jump, entry),
                None => {
                    let site = self.add_site(Site::between_regions(pc));
                    self.exit_stub(jump, site);
                }
            }
        }
    }

    fn cold_code(&mut self) {
        // What may well run comes first, to be near the blocks.
        let mut exits = Vec::new();
        while let Some(cold) = self.cold.pop() {
            match cold {
                Cold::Exit { jump, site } => exits.push((jump, site)),
                Cold::Edge { jump, point, edge } => {
                    self.resume_at(*point);
                    self.cold_edge(jump, edge);
                }
                Cold::Entry(block) => self.entry(block, None),
                Cold::Failure {
                    guards,
                    point,
                    exit,
                } => {
                    self.resume_at(*point);
                    self.fail(&guards, exit);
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
                Cold::NanAddend(case) => self.check_factors(case),
                Cold::RefreshFlags { jump } => {
                    self.draft.land(jump);
                    dynasm!(self.draft.ops; call DWORD 0);
                    self.draft.aim_last(self.destination.routines.refresh_flags);
                    self.jump_to(jump);
                }
                Cold::ChangeFlags { jump, from_cl } => {
                    self.draft.land(jump);
                    if from_cl {
                        dynasm!(self.draft.ops; mov [rbp + field!(hart.flags)], cl);
                    }
                    dynasm!(self.draft.ops
                        ; mov BYTE [rbp + field!(watch.is_on)], 0
                        ; vldmxcsr [rbp + field!(clean_mxcsr)]
                    );
                    self.jump_to(jump);
                }
            }
        }
        for (jump, site) in exits {
            self.exit_stub(jump, site);
        }
    }
}
