//! What optimised code assumes where paths join.
//!
//! A fact may be assumed if it holds on most of the ways in. The other edges get *guards*, which test
//! for it and otherwise fall back on baseline code. So a loop's pointers are checked once, before it,
//! and a rare path does not spoil what a frequent one knows. The emitter guards whatever it cannot
//! see to hold, so nothing here can make code wrong.

use callpipe_riscv::isa::Xlen;

use super::allocation::Uses;
use super::facts::{Facts, Summary, only};
use super::flow::Flow;
use super::region::{End, Region};
use super::state::{FLOATS, INTEGERS};
use crate::hart::{Action, Instruction, Integer, Precision};

/// The share of arrivals that may need a guard, for a fact that is about to be tested anyway.
const LIKELY_GUARDS: f32 = 0.4;

/// The same for a fact that nothing suggests. It is a share of the arrivals from outside a loop.
const DOUBTFUL_GUARDS: f32 = 0.02;

/// What an edge with less than this chance leads to is not worth a guard.
const RARE: f32 = 0.1;

/// Moves back over an instruction the facts that would be of use.
fn demand_before(wanted: &mut Summary, instruction: &Instruction) {
    use Integer::*;
    let (uses, first) = (Uses::of(instruction), only(instruction.rs1));
    let (read, written) = (uses.reads[INTEGERS], uses.writes[INTEGERS]);
    let is_address = (wanted.near | wanted.small) & written != 0;
    *wanted = wanted.without(Summary {
        near: written,
        small: written,
        words: written,
        boxed: uses.writes[FLOATS],
    });
    match instruction.action {
        Action::Load { .. } | Action::Store { .. } => wanted.near |= first,
        Action::FloatLoad(_) | Action::FloatStore(_) => wanted.near |= first,
        Action::Float(_, Precision::Single) => wanted.boxed |= uses.reads[FLOATS],
        Action::Branch(_) | Action::Integer { word: true, .. } => wanted.words |= read,
        Action::Integer { operation, .. } => match operation {
            Add | Subtract if is_address => wanted.near |= read,
            ShiftWordAdd(_) if is_address => wanted.near |= only(instruction.rs2),
            ShiftAdd(_) | ShiftLeft if is_address => {
                wanted.near |= only(instruction.rs2);
                wanted.small |= first;
            }
            _ => {}
        },
        _ => {}
    }
}

/// The facts that would be of use at the start of each block.
fn demands(region: &Region, flow: &Flow) -> Vec<u128> {
    let mut demands = vec![0; region.blocks.len()];
    // Each sweep carries them round one more loop.
    for _ in 0..3 {
        for &index in flow.order.iter().rev() {
            let block = &region.blocks[index];
            let later = block.successors().filter(|&(_, chance)| match block.end {
                End::Call(..) => false,
                End::Hub => chance >= RARE / 10.0,
                _ => chance >= RARE,
            });
            let mut wanted = Summary::from_bits(later.fold(0, |bits, (it, _)| bits | demands[it]));
            (region.whole(block).rev()).for_each(|it| demand_before(&mut wanted, it));
            demands[index] = wanted.bits();
        }
    }
    demands
}

/// Whether a block can be reached in more than one way.
pub(super) fn is_join(region: &Region, flow: &Flow, index: usize) -> bool {
    let block = &region.blocks[index];
    flow.predecessors[index].len() != 1 || block.is_entry || matches!(block.end, End::Hub)
}

/// What is assumed at each join. It starts from everything, and only ever gives facts up.
pub(super) fn assumptions(region: &Region, flow: &Flow, xlen: Xlen) -> Vec<Option<Summary>> {
    let (demands, nothing) = (demands(region, flow), Summary::NOTHING.bits());
    // RV32 has no use for bounds, and its registers' upper halves could not be tested.
    let possible = match xlen {
        Xlen::Rv64 => u128::MAX,
        Xlen::Rv32 => u128::MAX << 96,
    };
    let count = region.blocks.len();
    let at_first = |index| is_join(region, flow, index).then_some(possible | nothing);
    let mut assumed = Vec::from_iter((0..count).map(at_first));
    let mut before = vec![Facts::new(Summary::NOTHING); count];
    let (mut after, mut is_stale) = (vec![None; count], vec![true; count]);
    while is_stale.contains(&true) {
        for &index in &flow.order {
            if !std::mem::take(&mut is_stale[index]) {
                continue;
            }
            let block = &region.blocks[index];
            if let Some(bits) = &mut assumed[index] {
                let kept = *bits & !lacking(region, flow, index, demands[index], &after) | nothing;
                if std::mem::replace(bits, kept) == kept && after[index].is_some() {
                    continue;
                }
                before[index] = Facts::new(Summary::from_bits(kept));
            }
            let mut facts = before[index].clone();
            region.whole(block).for_each(|it| facts.advance(it));
            if let End::Call(..) = block.end {
                facts = Facts::new(Summary::NOTHING);
            }
            after[index] = Some(facts.summary().bits());
            for (successor, _) in block.successors() {
                is_stale[successor] = true;
                if assumed[successor].is_none() {
                    before[successor] = facts.clone();
                }
            }
        }
    }
    Vec::from_iter(assumed.into_iter().map(|bits| bits.map(Summary::from_bits)))
}

/// The facts that too many of the ways into a block lack, given what holds after each block.
fn lacking(
    region: &Region,
    flow: &Flow,
    index: usize,
    wanted: u128,
    after: &[Option<u128>],
) -> u128 {
    let block = &region.blocks[index];
    let wanted = if block.is_cautious { 0 } else { wanted };
    let (frequency, inflow) = (flow.frequency[index], flow.inflow(index));
    let from_outside = block
        .is_entry
        .then_some((0, f32::from(flow.is_start[index]), inflow));
    let edges = flow.predecessors[index]
        .iter()
        .filter_map(|&(from, chance)| {
            let among = if flow.goes_back(from, index) {
                frequency
            } else {
                inflow
            };
            Some((after[from]?, flow.frequency[from] * chance, among))
        });
    let (mut lacking, mut shares) = (0, [0.0; 128]);
    for (holding, weight, among) in edges.chain(from_outside) {
        lacking |= !holding & !wanted;
        let mut missing = !holding & wanted;
        while missing != 0 {
            let bit = missing.trailing_zeros() as usize;
            missing &= missing - 1;
            // The first set is `near` and the last `boxed`.
            shares[bit] += match bit {
                ..32 | 96.. => weight / frequency / LIKELY_GUARDS,
                _ => weight / among.max(1e-30) / DOUBTFUL_GUARDS,
            };
            lacking |= u128::from(shares[bit] > 1.0) << bit;
        }
    }
    lacking
}
