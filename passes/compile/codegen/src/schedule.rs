//! The `schedule` pass: puts other work between a load and the instruction that needs its result,
//! which in a pipelined processor would otherwise wait a cycle.
//!
//! ```text
//!   lw a, 0(p); addi b, a, 1; lw c, 4(p)      =>     lw a, 0(p); lw c, 4(p); addi b, a, 1
//! ```
//!
//! It runs before registers are allocated, when only true dependences limit the order. Each move
//! keeps one more value alive for a moment, so it moves nothing that does not save a stall.

use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use callpipe_ir::SSA;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Function, Header, Instruction, Kind, Module};

struct Schedule;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// The most instructions that one may move past.
    reach: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { reach: 8 }
    }
}

register!(Registration::function_pass::<Schedule>());

impl FunctionPass for Schedule {
    const ABOUT: About = About::new(
        "schedule",
        "Local instruction scheduling: fills the delay between a load and its use",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = Options;

    fn run(function: &mut Function, _: &Header, options: &Options, cx: &Context) -> Result<()> {
        for block in function.blocks.values_mut() {
            let code = &mut block.instructions[..];
            for user in 1..code.len() {
                if !stalls(&code[user - 1], &code[user]) {
                    continue;
                }
                let load = code[user - 1].origin;
                if fill_from_below(code, user, options.reach)
                    || fill_from_above(code, user, options.reach)
                {
                    cx.changed(load, "filled-delays", || {
                        "put other work between this load and its use".into()
                    });
                }
            }
        }
        Ok(())
    }
}

fn stalls(first: &Instruction, second: &Instruction) -> bool {
    first.kind == Kind::Read
        && first
            .defs()
            .any(|loaded| second.uses().any(|used| used == loaded))
}

/// Moves a later instruction up to just before `user`, and says whether one could be.
fn fill_from_below(code: &mut [Instruction], user: usize, reach: usize) -> bool {
    let fits = |&filler: &usize| {
        let opens_gap = stalls(&code[filler - 1], &code[filler + 1]);
        !stalls(&code[user - 1], &code[filler])
            && !opens_gap
            && code[user..filler]
                .iter()
                .all(|passed| can_swap(passed, &code[filler]))
    };
    let Some(filler) = (user + 1..code.len() - 1).take(reach).find(fits) else {
        return false;
    };
    code[user..=filler].rotate_right(1);
    true
}

/// Moves an earlier instruction down to just after the load, and says whether one could be.
fn fill_from_above(code: &mut [Instruction], user: usize, reach: usize) -> bool {
    let fits = |&filler: &usize| {
        let opens_gap = filler > 0 && stalls(&code[filler - 1], &code[filler + 1]);
        !stalls(&code[filler], &code[user])
            && !opens_gap
            && code[filler + 1..user]
                .iter()
                .all(|passed| can_swap(&code[filler], passed))
    };
    let Some(filler) = (0..user - 1).rev().take(reach).find(fits) else {
        return false;
    };
    code[filler..user].rotate_left(1);
    true
}

fn can_swap(first: &Instruction, second: &Instruction) -> bool {
    let kinds_allow = matches!(
        (first.kind, second.kind),
        (Kind::Pure, Kind::Pure | Kind::Read | Kind::Effect)
            | (Kind::Read, Kind::Pure | Kind::Read)
            | (Kind::Effect, Kind::Pure)
    );
    let touches_result = |a: &Instruction, b: &Instruction| {
        a.defs()
            .any(|result| b.uses().chain(b.defs()).any(|other| other == result))
    };
    // The step of an induction variable stays after the uses of its old value, so that both
    // share a register.
    let shares_input = || {
        second.kind == Kind::Pure
            && second
                .uses()
                .any(|input| input.is_virtual() && first.uses().any(|other| other == input))
    };
    kinds_allow
        && !touches_result(first, second)
        && !touches_result(second, first)
        && !shares_input()
}
