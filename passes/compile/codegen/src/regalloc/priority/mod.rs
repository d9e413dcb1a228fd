//! The `regalloc` pass: the values that are used most choose their registers first.
//!
//! 1. `webs` finds where each value is live, and joins those that a move connects.
//! 2. `assign` goes through the webs by priority. Each takes the cheapest of a free register, a
//!    caller-saved register that is saved around calls, and memory. A constant that gets no
//!    register is made again at each use.
//! 3. `rewrite` puts the registers in, and adds the moves, loads and stores.
//!
//! All costs are instructions, weighted by how often their blocks are expected to run.

mod assign;
mod occupancy;
mod rewrite;
mod webs;

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe_ir::SSA;

use crate::{ALLOCATED, BackendService, Frequencies, Function, Header, Module};

struct Regalloc;

register!(Registration::function_pass::<Regalloc>());

impl FunctionPass for Regalloc {
    const ABOUT: About = About::new(
        "regalloc",
        "Assigns registers well, to the most used values first",
    )
    .forbids(&[ALLOCATED])
    .provides(&[ALLOCATED])
    .removes(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        let backend = BackendService::of(cx.target())?;
        // Joined values share a place, but `longjmp` can bring a dead one back to life.
        if !function.calls_returns_twice && !function.blocks.is_empty() {
            let frequencies = Frequencies::new(function);
            // These fail only on a vast function, or if many operands of `asm` are live at once.
            if let Some(webs) = webs::Webs::new(function, &frequencies, backend)
                && let Some(assignment) = assign::assign(function, &webs, backend.registers())
            {
                rewrite::rewrite(function, &frequencies.flow, &webs, &assignment, backend);
                function.skip_empty_blocks();
                return Ok(());
            }
        }
        super::fast::allocate(function, backend)
    }
}
