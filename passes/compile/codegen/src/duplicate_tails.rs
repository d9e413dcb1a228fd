//! The `duplicate-tails` pass: replaces a frequent jump with a copy of the code that it leads to, up
//! to the next branch. That branch then does the jump's work too.
//!
//! ```text
//!      A; j L                    A; X; blt top
//!      …                  =>     …
//!   L: X; blt top             L: X; blt top
//! ```
//!
//! It belongs after `layout`, which decides what jumps there are, and lays the blocks out again.

use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use cranelift_entity::EntityRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::layout::lay_out;
use crate::{Block, FRAMED, Function, Header, Kind, Module};

struct DuplicateTails;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// The most instructions that are copied for one jump. It doubles in a loop.
    limit: usize,
    /// A jump stays if it is expected to run less often than this in 100 calls.
    min_frequency: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            limit: 5,
            min_frequency: 10,
        }
    }
}

register!(Registration::function_pass::<DuplicateTails>());

impl FunctionPass for DuplicateTails {
    const ABOUT: About = About::new(
        "duplicate-tails",
        "Tail duplication: replaces frequent jumps with copies of the code that they lead to",
    )
    .requires(&[FRAMED]);
    type On = Module;
    type Options = Options;

    fn run(function: &mut Function, _: &Header, options: &Options, cx: &Context) -> Result<()> {
        let jumps_away = |&block: &Block| {
            let data = &function[block];
            data.terminator().kind == Kind::Jump
                && data.successors[0].block.index() != block.index() + 1
        };
        let jumps: Vec<_> = function.blocks.keys().filter(jumps_away).collect();
        if jumps.is_empty() {
            return Ok(());
        }
        let frequencies = function.frequencies();
        let mut has_copied = false;
        for block in jumps
            .into_iter()
            .filter(|&block| frequencies.of(block) >= options.min_frequency as f32 / 100.0)
        {
            let is_in_loop = frequencies.loops.depth(block) > 0;
            let limit = options.limit.saturating_mul(1 + usize::from(is_in_loop));
            let Some(way) = way_to_branch(function, block, limit) else {
                continue;
            };
            cx.changed(function[block].terminator().origin, "jumps", || {
                let length: usize = way
                    .iter()
                    .map(|&next| function[next].instructions.len())
                    .sum();
                format!("replaced this jump with the {length} instructions that it led to")
            });
            for next in way {
                let copy = function[next].clone();
                let data = &mut function[block];
                data.instructions.pop();
                data.instructions.extend(copy.instructions);
                (data.successors, has_copied) = (copy.successors, true);
            }
        }
        if has_copied {
            function.remove_unreachable_blocks();
            lay_out(function);
        }
        Ok(())
    }
}

/// The blocks that follow `start` up to the first that branches, if they are short enough.
fn way_to_branch(function: &Function, start: Block, limit: usize) -> Option<Vec<Block>> {
    let (mut way, mut room, mut block) = (Vec::new(), limit, start);
    while function[block].terminator().kind == Kind::Jump {
        block = function[block].successors[0].block;
        let instructions = &function[block].instructions;
        room = room.checked_sub(instructions.len())?;
        // Its text may define a label.
        if block == start || instructions.iter().any(|each| each.kind == Kind::Assembly) {
            return None;
        }
        way.push(block);
    }
    (function[block].terminator().kind == Kind::Branch).then_some(way)
}
