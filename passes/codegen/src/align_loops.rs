//! The `align-loops` pass: starts each busy loop at a round address, so that a processor which
//! fetches code in aligned pieces needs fewer of them for a round.
//!
//! The padding may be run on the way in, so a loop must go round often enough to make up for it.
//! The pass belongs after the last that moves blocks.

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};

use crate::{FRAMED, Frequencies, Function, Header, Module};

/// A block is aligned if jumps back to it run this often for each call of its function.
const BUSY: f32 = 2.0;

struct AlignLoops;

register!(Registration::function_pass::<AlignLoops>());

impl FunctionPass for AlignLoops {
    const ABOUT: About =
        About::new("align-loops", "Starts busy loops at round addresses").requires(&[FRAMED]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, _: &Context) -> Result<()> {
        let jumps_back = |(block, data): (_, &crate::BlockData)| {
            data.successors.iter().any(|edge| edge.block <= block)
        };
        if !function.blocks.iter().any(jumps_back) {
            return Ok(());
        }
        let frequencies = Frequencies::new(function);
        for block in function.blocks.keys() {
            let (mut from_below, mut from_above) = (0.0, 0.0);
            for &(from, edge) in frequencies.flow.predecessors(block) {
                let side = match from >= block {
                    true => &mut from_below,
                    false => &mut from_above,
                };
                *side += frequencies.of_edge(from, edge as usize);
            }
            function[block].is_aligned = from_below >= BUSY && from_below >= BUSY * from_above;
        }
        Ok(())
    }
}
