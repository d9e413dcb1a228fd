//! Choosing an optimised region: the baseline blocks around a hot one that have ever run.
//!
//! Small callees are copied in, and indirect jumps get edges to the targets that they have had.
//! If the search meets an earlier region, it goes on from that one's roots too. So a function is
//! translated whole again when a path that it lacked becomes hot.

use callpipe_guest::memory::Memory;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::gateway::Gateway;
use super::profile::{Counters, Profile, Record};
use super::region::{Block, Edge, End, Inlined, Region, Target, is_return};
use crate::hart::{Action, DISCARD, Hart, Instruction};

/// The most instructions in a region, give or take a callee.
const MAX_INSTRUCTIONS: usize = 8192;

/// The most instructions of a callee that is inlined, and the most such calls within each other.
const MAX_CALLEE: usize = 200;
const MAX_DEPTH: usize = 2;

/// The chance of an edge that has never been taken.
const UNSEEN: f32 = 1e-5;

/// The most that is believed of one that was first taken by optimised code.
const MAX_LATE: f32 = 0.15;

/// Where a region is chosen from.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub hart: &'a Hart,
    pub memory: &'a Memory,
    pub profile: &'a Profile,
    pub gateway: &'a Gateway,
    /// The runs that make a block hot.
    pub threshold: u32,
}

struct Selection<'a> {
    source: Source<'a>,
    region: Region,
    /// Each block's number, by its address and its call.
    numbers: FxHashMap<(u64, usize), usize>,
    roots: Vec<u64>,
    hub: Option<usize>,
    /// What `is_small` has found.
    callees: FxHashMap<(u64, u8), bool>,
}

/// The region for the hot block at `hart.pc`, and the blocks that are its roots, the oldest first.
pub(super) fn select(source: Source) -> (Region, Vec<usize>) {
    let hot = source.hart.pc;
    let mut selection = Selection {
        source,
        region: Region::new(source.hart, source.profile.blocks[&hot].in_library),
        numbers: FxHashMap::default(),
        roots: vec![hot],
        hub: None,
        callees: FxHashMap::default(),
    };
    let (mut followed, mut started) = (0, 0);
    while let Some(&root) = selection.roots.get(started) {
        selection.include(root, 0);
        started += 1;
        while followed < selection.region.blocks.len() {
            selection.follow(followed);
            followed += 1;
        }
    }
    selection.join_unseen();
    if let Some(hub) = selection.hub {
        let edges = &mut selection.region.blocks[hub].edges;
        let runs: f32 = edges.iter().map(|edge| edge.chance).sum();
        edges.iter_mut().for_each(|edge| edge.chance /= runs);
    }
    let roots = selection.roots[1..].iter().chain([&hot]);
    let roots = roots.filter_map(|&pc| selection.numbers.get(&(pc, 0)).copied());
    let roots = roots.collect();
    (selection.region, roots)
}

impl Region {
    /// Whether blocks may have been left out for want of room.
    pub fn is_full(&self) -> bool {
        self.instructions.len() + self.blocks.len() >= MAX_INSTRUCTIONS
    }
}

impl Selection<'_> {
    /// The record of a block that the region may hold, with its counters and its runs.
    fn counted(&self, pc: u64) -> Option<(Record, Counters, u64)> {
        let record = *self.source.profile.blocks.get(&pc)?;
        let counters = self.source.gateway.counters(record.counters);
        let runs = record.runs(counters, self.source.threshold);
        (record.in_library == self.region.in_library && runs > 0)
            .then_some((record, counters, runs))
    }

    /// The number of the block at `pc`, which is added if it is new.
    fn include(&mut self, pc: u64, call: usize) -> Option<usize> {
        if let Some(&number) = self.numbers.get(&(pc, call)) {
            return Some(number);
        }
        let (record, counters, runs) = self.counted(pc).filter(|_| !self.region.is_full())?;
        let Source { hart, memory, .. } = self.source;
        let number = self.region.blocks.len();
        self.numbers.insert((pc, call), number);
        let start = pc;
        let block = self.region.add_block(start, call, hart, |pc| {
            (pc < record.end_pc || pc == start)
                .then(|| Instruction::fetch(memory, pc, hart.xlen, &hart.custom).ok())
        });
        let other = (counters.other as f32 / runs as f32).min(1.0);
        match &mut block.end {
            End::Branch(_) => {
                // How often optimised code took the way that it has is not known.
                let late = (counters.detail as f32 / runs as f32).min(MAX_LATE);
                // The run that made a block hot was counted, but took neither way.
                let is_taken = u64::from(counters.other) + u64::from(record.alarms) < runs;
                let other = if is_taken { other.max(late) } else { 1.0 };
                let other = other.min(1.0 - late);
                (block.edges[0].chance, block.edges[1].chance) = (other, 1.0 - other);
            }
            End::JumpRegister(last, usual) | End::Call(last, usual)
                if last.action == Action::JumpRegister && !is_return(last) && other < 0.3 =>
            {
                *usual = Some(counters.detail & !1)
            }
            _ => {}
        }
        if call == 0 {
            // A block that is hot for the second time is reached in some way that has no edge.
            (block.is_entry, block.is_cautious) = (record.promotions > 1, record.is_cautious);
            let roots = record
                .owner
                .map(|it| &self.source.profile.roots[it as usize]);
            for &root in roots.into_iter().flatten() {
                if !self.roots.contains(&root) {
                    self.roots.push(root);
                }
            }
        }
        Some(number)
    }

    /// Includes the blocks that have run after this one.
    fn follow(&mut self, number: usize) {
        let Block { pc, call, end, .. } = self.region.blocks[number];
        match end {
            End::Hub | End::Case => return,
            End::Call(last, _) if self.inline(number, last) => return,
            End::JumpRegister(last, _) if call == 0 && last.rd == DISCARD && !is_return(&last) => {
                return self.switch(number, pc, last);
            }
            End::JumpRegister(last, _) => {
                let inlined = self.region.calls(call).next().copied();
                if let Some(inlined) = inlined
                    && is_return(&last)
                {
                    let (block, next) = (&mut self.region.blocks[number], inlined.call.next());
                    let target = Target::Outside(next, inlined.parent);
                    block.end = End::Return(last, next);
                    block.edges = smallvec![Edge {
                        target,
                        chance: 1.0
                    }];
                }
            }
            _ => {}
        }
        for index in 0..self.region.blocks[number].edges.len() {
            let Edge { target, chance } = self.region.blocks[number].edges[index];
            if let Target::Outside(next, call) = target
                && chance > 0.0
                // A tail call is to a function that has a region of its own.
                && !(call == 0 && self.source.profile.functions.contains(&next))
                && let Some(successor) = self.include(next, call)
            {
                self.region.blocks[number].edges[index].target = Target::Block(successor);
            }
        }
    }

    /// Keeps within the region the edges that were not followed, but lead to a block that it has.
    fn join_unseen(&mut self) {
        for edge in self.region.blocks.iter_mut().flat_map(|it| &mut it.edges) {
            if let Target::Outside(pc, call) = edge.target
                && let Some(&number) = self.numbers.get(&(pc, call))
            {
                (edge.target, edge.chance) = (Target::Block(number), edge.chance.max(UNSEEN));
            }
        }
    }

    /// Turns a direct call into a jump to a copy of its callee, if that pays.
    fn inline(&mut self, number: usize, last: Instruction) -> bool {
        let Block { pc, call, .. } = self.region.blocks[number];
        let is_warm = |pc| {
            (self.counted(pc)).is_some_and(|(.., runs)| runs > u64::from(self.source.threshold / 8))
        };
        let outer = Vec::from_iter(self.region.calls(call).map(|it| it.call.immediate));
        if last.action != Action::Jump
            || !is_warm(pc)
            || !is_warm(last.next())
            || outer.len() == MAX_DEPTH
            || outer.contains(&last.immediate)
            || self.region.instructions.len() > MAX_INSTRUCTIONS / 2
        {
            return false;
        }
        let callee = (last.immediate, last.rd);
        let is_small =
            (self.callees.get(&callee).copied()).unwrap_or_else(|| self.is_small(callee));
        self.callees.insert(callee, is_small);
        if !is_small {
            return false;
        }
        let parent = call;
        self.region.inlined.push(Inlined { call: last, parent });
        let Some(callee) = self.include(last.immediate, self.region.inlined.len()) else {
            return false;
        };
        let block = &mut self.region.blocks[number];
        (block.end, block.edges[0].target) = (End::Jump(last), Target::Block(callee));
        true
    }

    /// Whether what has run of a function is short, and ends only by returning through `link`.
    fn is_small(&self, (function, link): (u64, u8)) -> bool {
        let mut trial = Selection {
            source: self.source,
            region: Region::new(self.source.hart, self.region.in_library),
            numbers: FxHashMap::default(),
            roots: Vec::new(),
            hub: None,
            callees: FxHashMap::default(),
        };
        trial.include(function, 1);
        let mut followed = 0;
        while let Some(block) = trial.region.blocks.get(followed) {
            let is_simple = match block.end {
                End::JumpRegister(last, _) => is_return(&last) && last.rs1 == link,
                end => !matches!(end, End::Step(_)),
            };
            for edge in block.edges.clone() {
                if let Target::Outside(pc, call) = edge.target
                    && edge.chance > 0.0
                    && trial.include(pc, call).is_none()
                    && edge.chance > 0.01
                {
                    return false;
                }
            }
            followed += 1;
            if !is_simple || trial.region.instructions.len() + followed > MAX_CALLEE {
                return false;
            }
        }
        followed > 0
    }

    /// Leads an indirect jump to the hub, if it has had targets other than functions.
    fn switch(&mut self, number: usize, pc: u64, last: Instruction) {
        let Some((record, counters, _)) = self.counted(pc) else {
            return;
        };
        let profile = self.source.profile;
        let targets = profile.targets.get(&record.counters).into_iter().flatten();
        for &target in targets.chain([&counters.detail]) {
            if !profile.functions.contains(&target)
                && let Some(successor) = self.include(target, 0)
            {
                let target = Target::Block(self.add_case(successor));
                let block = &mut self.region.blocks[number];
                block.end = End::Switch(last);
                block.edges = smallvec![Edge {
                    target,
                    chance: 1.0
                }];
            }
        }
    }

    /// Lets the hub lead to a block, and returns the hub.
    fn add_case(&mut self, successor: usize) -> usize {
        let pc = self.region.blocks[successor].pc;
        let runs = self.counted(pc).map_or(0, |(.., runs)| runs);
        let blocks = &mut self.region.blocks;
        let hub = *self.hub.get_or_insert_with(|| {
            blocks.push(Block::empty(pc, 0, End::Hub));
            blocks.len() - 1
        });
        if !(blocks[hub].successors()).any(|(case, _)| blocks[case].pc == pc) {
            // Baseline code may jump to any case, and must find its way back.
            blocks[successor].is_entry = true;
            blocks[hub].is_cautious |= blocks[successor].is_cautious;
            let (target, case) = (Target::Block(successor), Target::Block(blocks.len()));
            let edges = smallvec![Edge {
                target,
                chance: 1.0
            }];
            blocks.push(Block {
                edges,
                ..Block::empty(pc, 0, End::Case)
            });
            // These become chances when all are known.
            blocks[hub].edges.push(Edge {
                target: case,
                chance: runs as f32,
            });
        }
        hub
    }
}
