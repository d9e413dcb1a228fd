//! Live-range splitting: gives a web that has no register one for the length of a loop.
//!
//! The register is one that the loop does not mention. If a web lives in it all through the loop,
//! that web is *evicted*: stored on the way in, and loaded on the way out.

use std::ops::Range;

use callpipe_ir::analysis::{Loop, Loops};
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Options;
use super::assign::Assignment;
use super::webs::Webs;
use crate::{Block, Frequencies, Function, Register, RegisterFile, RegisterSet};

/// A loop with more levels than this is left whole, so that each block is looked at only a few times.
const MOST_LEVELS: u32 = 4;

/// The part of a web that lies in one loop.
pub struct Piece {
    pub web: usize,
    pub register: Register,
    /// Whether the loop sets it, so that its slot is out of date.
    pub is_written: bool,
    /// Whether the register holds another web, which the loop does not use.
    pub evicts: bool,
}

#[derive(Default)]
pub struct Pieces {
    pub all: Vec<Piece>,
    /// The indices of those that each block lies in.
    pub in_block: SecondaryMap<Block, SmallVec<[u32; 4]>>,
    /// The positions of each block.
    pub spans: SecondaryMap<Block, Range<u32>>,
}

/// What a register would do for a web in a loop.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// The loads and stores that it would save.
    saving: f32,
    is_written: bool,
}

#[derive(Default)]
struct Survey {
    /// The registers that each loop mentions or overwrites.
    taken: SecondaryMap<Loop, RegisterSet>,
    demands: FxHashMap<(Loop, usize), Demand>,
}

pub(super) fn split(
    function: &Function,
    frequencies: &Frequencies,
    webs: &Webs,
    assignment: &mut Assignment,
    registers: &RegisterFile,
    options: &Options,
) -> Pieces {
    let (loops, mut pieces) = (&frequencies.loops, Pieces::default());
    let mut homes = webs.all.iter().zip(&assignment.registers);
    if function.favours_size
        || loops.all().len() == 0
        || homes.all(|(web, home)| home.is_some() || web.ranges.is_empty() || web.weight <= 0.0)
    {
        return pieces;
    }
    let mut start = 0;
    for (block, data) in &function.blocks {
        let end = start + 2 * data.instructions.len() as u32;
        pieces.spans[block] = start..end;
        start = end;
    }
    let Survey { mut taken, demands } = survey(function, frequencies, webs, assignment, registers);
    let mut queue = Vec::new();
    for ((each, web), demand) in demands {
        let edges = frequencies.flow.predecessors(loops.header(each)).iter();
        let entries: f32 = edges
            .filter(|&&(from, _)| !loops.contains(each, from))
            .map(|&(from, edge)| frequencies.of_edge(from, edge as usize))
            .sum();
        let own_moves = entries * (1.0 + f32::from(u8::from(demand.is_written)));
        let gain = demand.saving * 100.0 / options.split_margin.max(1) as f32 - own_moves;
        if gain > 0.0 {
            queue.push((gain, web, each, entries, demand.is_written));
        }
    }
    queue.sort_unstable_by(|a, b| {
        (b.0.total_cmp(&a.0)).then((a.1, a.2.index()).cmp(&(b.1, b.2.index())))
    });

    let callee_saved: RegisterSet = registers.callee_saved.iter().copied().collect();
    let used: RegisterSet = assignment.registers.iter().flatten().copied().collect();
    let mut loops_of = FxHashMap::<usize, SmallVec<[Loop; 2]>>::default();
    for (gain, web, each, entries, is_written) in queue {
        let earlier = loops_of.entry(web).or_default();
        let is_around = |outer, inner| loops.contains(outer, loops.header(inner));
        if (earlier.iter()).any(|&other| is_around(other, each) || is_around(each, other)) {
            continue;
        }
        // A web that is live in a loop which does not mention it is live all through that loop.
        let occupied = assignment.occupied.at[pieces.spans[loops.header(each)].start as usize];
        // A constant has no slot, so the loop may be one that runs before the prologue.
        let may_need_frame = function.late_prologue.is_none() || webs.all[web].constant.is_none();
        let cost = |register: Register| {
            let (evicts, is_saved) = (occupied.contains(register), callee_saved.contains(register));
            match (evicts, is_saved && !used.contains(register)) {
                _ if (evicts || is_saved) && !may_need_frame => f32::INFINITY,
                (true, _) => 2.0 * entries,
                // `assign` has found that no web is worth a longer prologue.
                (_, true) => f32::INFINITY,
                _ => 0.0,
            }
        };
        let best = (registers.caller_saved.iter().copied())
            .chain(registers.callee_saved_for(function))
            .filter(|&it| it.class() == webs.all[web].class && !taken[each].contains(it))
            .map(|register| (register, cost(register)))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((register, _)) = best.filter(|&(_, cost)| cost < gain) else {
            continue;
        };

        earlier.push(each);
        for &block in loops.blocks(each) {
            pieces.in_block[block].push(pieces.all.len() as u32);
            let span = std::slice::from_ref(&pieces.spans[block]);
            assignment
                .occupied
                .add(span, [register].into_iter().collect());
            for around in low_loops(loops, block) {
                taken[around].insert(register);
            }
        }
        pieces.all.push(Piece {
            web,
            register,
            is_written,
            evicts: occupied.contains(register),
        });
    }
    pieces
}

fn low_loops(loops: &Loops, block: Block) -> impl Iterator<Item = Loop> + '_ {
    (loops.around(block)).take_while(|&each| loops.height(each) <= MOST_LEVELS)
}

fn survey(
    function: &Function,
    frequencies: &Frequencies,
    webs: &Webs,
    assignment: &Assignment,
    registers: &RegisterFile,
) -> Survey {
    let mut survey = Survey::default();
    let mut last_mentioned = vec![None; webs.all.len()];
    for (block, data) in &function.blocks {
        let around: SmallVec<[_; 4]> = low_loops(&frequencies.loops, block).collect();
        if around.is_empty() {
            continue;
        }
        let (mut taken, mut demanded) = (RegisterSet::default(), RegisterSet::default());
        let mut mention = |register: Register, is_use: bool| {
            let web = webs.index_of(register);
            if let Some(home) = assignment.registers[web] {
                return taken.insert(home);
            }
            // Within a block, `rewrite` tries to keep what it has loaded.
            let is_at_hand = last_mentioned[web].replace(block) == Some(block);
            let saving = match (&webs.all[web].constant, is_use) {
                (None, false) => 1.0,
                (None, true) if is_at_hand => 0.25,
                (None, true) => 1.0,
                (Some((_, cost)), false) => -cost,
                (Some(_), true) if is_at_hand => 0.0,
                (Some((_, cost)), true) => *cost,
            };
            for &each in &around {
                let demand = survey.demands.entry((each, web)).or_default();
                demand.saving += saving * frequencies.of(block);
                demand.is_written |= !is_use;
            }
        };
        for instruction in &data.instructions {
            demanded = (demanded.union(instruction.fixed_registers()))
                .union(registers.clobbers(instruction, function));
            for used in instruction.uses().filter(|it| it.is_virtual()) {
                mention(used, true);
            }
            for defined in instruction.defs().filter(|it| it.is_virtual()) {
                mention(defined, false);
            }
        }
        for edge in &data.successors {
            for (&parameter, &arg) in function[edge.block].parameters.iter().zip(&edge.args) {
                let web = webs.index_of(parameter);
                if web != webs.index_of(arg) || assignment.registers[web].is_some() {
                    mention(arg, true);
                    mention(parameter, false);
                }
            }
        }
        for each in around {
            survey.taken[each] = survey.taken[each].union(taken).union(demanded);
        }
    }
    survey
}
