//! The `regalloc` pass: the values that are used most choose their registers first.
//!
//! 1. `webs` finds the live range of each value, and coalesces those that a move connects.
//! 2. `assign` goes through the webs by priority. Each takes the cheapest of a free register, a
//!    caller-saved register that is saved around calls, and memory. A constant that gets no
//!    register is rematerialised: made again at each use.
//! 3. `split` gives a web in memory a register during a loop that uses it, and may evict one that
//!    the loop does not use.
//! 4. `rewrite` puts the registers in, and adds the moves, loads and stores.
//!
//! All costs are instructions, weighted by how often their blocks are expected to run.

mod assign;
mod occupancy;
mod rewrite;
mod split;
mod webs;

use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use callpipe_ir::SSA;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fast;
use crate::{ALLOCATED, BackendService, Function, Header, Module};
use assign::Assignment;
use webs::Webs;

struct Regalloc;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// What the first use of a callee-saved register costs, in hundredths of an instruction. Later
    /// values use it for nothing, so this is less than the save and restore that it takes.
    callee_saved_cost: u32,
    /// The length, in half instructions, past which a longer live range hardly lowers a priority.
    long_range: u32,
    /// A value in memory gets a register during a loop if that saves this percentage of the loads
    /// and stores that it adds around the loop.
    split_margin: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            callee_saved_cost: 120,
            long_range: 24,
            split_margin: 150,
        }
    }
}

register!(Registration::function_pass::<Regalloc>());

impl FunctionPass for Regalloc {
    const ABOUT: About = About::new(
        "regalloc",
        "Priority-based register allocation, with coalescing, splitting and rematerialisation",
    )
    .forbids(&[ALLOCATED])
    .provides(&[ALLOCATED])
    .removes(&[SSA]);
    type On = Module;
    type Options = Options;

    fn run(
        function: &mut Function,
        header: &Header,
        options: &Options,
        cx: &Context,
    ) -> Result<()> {
        let backend = BackendService::of(header.target_of(function.name, cx.target())?)?;
        if function.blocks.is_empty() {
            return Ok(());
        }
        // Coalesced values share a place, but `longjmp` can bring a dead one back to life.
        if !function.calls_returns_twice {
            let frequencies = function.frequencies();
            // These fail only on a vast function, or if many operands of `asm` are live at once.
            if let Some(webs) = Webs::new(function, &frequencies, backend)
                && let Some(mut assignment) =
                    assign::assign(function, &webs, backend.registers(), options)
            {
                report(function, &webs, &assignment, cx);
                let registers = backend.registers();
                let pieces = split::split(
                    function,
                    &frequencies,
                    &webs,
                    &mut assignment,
                    registers,
                    options,
                );
                cx.count("split", pieces.all.len());
                cx.count(
                    "evicted",
                    pieces.all.iter().filter(|piece| piece.evicts).count(),
                );
                rewrite::rewrite(
                    function,
                    &frequencies.flow,
                    &webs,
                    &assignment,
                    &pieces,
                    backend,
                );
                function.skip_empty_blocks();
                return Ok(());
            }
        }
        cx.changed(function.origin, "fallbacks", || {
            let why = match function.calls_returns_twice {
                true => "calls a function that returns twice",
                false => "has too many live values",
            };
            format!(
                "allocated `{}` as `regalloc-fast` does, because it {why}",
                function.name
            )
        });
        fast::allocate(function, backend, &fast::Options::default(), cx)
    }
}

fn report(function: &Function, webs: &Webs, assignment: &Assignment, cx: &Context) {
    let (mut spilled, mut rematerialised) = (0, 0);
    for (web, register) in webs.all.iter().zip(&assignment.registers) {
        if register.is_none() && !web.ranges.is_empty() && web.weight > 0.0 {
            match web.constant {
                Some(_) => rematerialised += 1,
                None => spilled += 1,
            }
        }
    }
    let saved = assignment.overwritten.iter().map(Vec::len).sum();
    cx.count("spilled", spilled);
    cx.count("rematerialised", rematerialised);
    cx.count("saved-across-calls", saved);
    if spilled + saved > 0 {
        cx.remark(function.origin, || {
            format!(
                "in `{}`, values spilled: {spilled}; saved across a call: {saved}",
                function.name
            )
        });
    }
}
