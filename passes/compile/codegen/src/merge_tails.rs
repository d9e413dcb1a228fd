//! The `merge-tails` pass: makes blocks that end alike share that ending.
//!
//! It trades a jump for size; epilogues are the commonest case. A shared instruction keeps the
//! source line of only one of its copies.
//!
//! ```text
//!   A; X; Y; ret          A; L: X; Y; ret
//!   B; X; Y; ret    =>    B; j L
//! ```

use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::{Block, BlockData, Edge, FRAMED, Function, Header, Instruction, Kind, Module};

struct MergeTails;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// The fewest instructions that are worth a jump, with the one that ends the block.
    min_length: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { min_length: 3 }
    }
}

register!(Registration::function_pass::<MergeTails>());

impl FunctionPass for MergeTails {
    const ABOUT: About = About::new(
        "merge-tails",
        "Tail merging (cross-jumping): makes blocks that end alike share their ending",
    )
    .requires(&[FRAMED]);
    type On = Module;
    type Options = Options;

    fn run(function: &mut Function, _: &Header, options: &Options, cx: &Context) -> Result<()> {
        // Each cut is a place, and the earlier copy of what follows it, unless this is the first.
        let matches = find_matches(function, options.min_length);
        for &((block, start), _) in &matches {
            let tail = &function[block].instructions[start..];
            cx.changed(tail[0].origin, "tails", || {
                format!(
                    "replaced {} instructions with a jump to their copy",
                    tail.len()
                )
            });
        }
        let owned = matches.iter().map(|&(_, tail)| (tail, None));
        let mut cuts: Vec<_> = matches
            .iter()
            .map(|&(place, tail)| (place, Some(tail)))
            .chain(owned)
            .collect();
        // In each block from the end, so that a cut leaves the earlier instructions where they were.
        cuts.sort_by_key(|&((block, start), _)| (block, std::cmp::Reverse(start)));
        cuts.dedup();
        let mut tails = FxHashMap::default();
        for (place @ (block, start), earlier) in cuts {
            let own = split(function, block, start);
            tails.insert(place, own);
            // What the variables hold there depends on the way in.
            function[own]
                .instructions
                .iter_mut()
                .for_each(|it| it.notes = 0);
            function[block].successors[0].block = earlier.map_or(own, |earlier| tails[&earlier]);
        }
        if !function.blocks.is_empty() {
            function.skip_empty_blocks();
            function.remove_unreachable_blocks();
        }
        Ok(())
    }
}

/// A block, and the index of an instruction in it.
type Place = (Block, usize);

/// For each block that has one, its longest ending that an earlier block has too, and where.
fn find_matches(function: &Function, min_length: usize) -> Vec<(Place, Place)> {
    // An ending is its first instruction followed by a shorter ending, so each is found in one step.
    let mut first_seen = FxHashMap::default();
    let mut matches = Vec::new();
    for (block, data) in function.blocks.iter().filter(|(_, data)| {
        matches!(
            data.terminator().kind,
            Kind::Jump | Kind::Return | Kind::Unreachable
        )
    }) {
        let mut rest = data.successors.first().map(|edge| (edge.block, usize::MAX));
        let mut longest = None;
        for (index, each) in data.instructions.iter().enumerate().rev() {
            let registers: SmallVec<[_; 4]> = each
                .operands
                .iter()
                .map(|operand| operand.register())
                .collect();
            let place = *first_seen
                .entry((
                    rest,
                    each.kind,
                    each.opcode,
                    each.variant,
                    each.immediate,
                    registers,
                ))
                .or_insert((block, index));
            if place.0 != block && data.instructions.len() - index >= min_length {
                longest = Some(((block, index), place));
            }
            rest = Some(place);
        }
        matches.extend(longest);
    }
    matches
}

/// Moves the instructions of `block` from `start` on to a new block, which it jumps to.
fn split(function: &mut Function, block: Block, start: usize) -> Block {
    let (instructions, successors) = (
        function[block].instructions.split_off(start),
        std::mem::take(&mut function[block].successors),
    );
    let origin = instructions[0].origin;
    let tail = function.blocks.push(BlockData {
        instructions,
        successors,
        ..BlockData::default()
    });
    function[block]
        .instructions
        .push(Instruction::new(Kind::Jump, 0, &[]).at(origin));
    function[block].successors = smallvec![Edge {
        block: tail,
        args: smallvec![],
        weight: 1.0,
        is_measured: false,
    }];
    tail
}
