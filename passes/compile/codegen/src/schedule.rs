//! The `schedule` pass: puts other work between a load and the instruction that needs its result,
//! which in a pipelined processor would otherwise wait a cycle.
//!
//! ```text
//!   lw a, 0(p); addi b, a, 1; lw c, 4(p)      =>     lw a, 0(p); lw c, 4(p); addi b, a, 1
//! ```
//!
//! It runs before registers are allocated, when only true dependences limit the order. Each move
//! keeps one more value alive for a moment, so it moves nothing that does not save a stall.

use crate::{Backend, Function, Instruction, Kind};

crate::machine_pass!(
    "schedule",
    "Moves instructions apart to hide the delay of loads",
    run
);

/// How far an instruction moves at most.
const REACH: usize = 8;

fn run(function: &mut Function, _: &dyn Backend) {
    for block in function.blocks.values_mut() {
        let code = &mut block.instructions[..];
        for user in 1..code.len() {
            if stalls(&code[user - 1], &code[user]) && !fill_from_below(code, user) {
                fill_from_above(code, user);
            }
        }
    }
}

fn stalls(first: &Instruction, second: &Instruction) -> bool {
    first.kind == Kind::Read
        && first
            .defs()
            .any(|loaded| second.uses().any(|used| used == loaded))
}

/// Moves a later instruction up to just before `user`, and says whether one could be.
fn fill_from_below(code: &mut [Instruction], user: usize) -> bool {
    let fits = |&filler: &usize| {
        let opens_gap = stalls(&code[filler - 1], &code[filler + 1]);
        !stalls(&code[user - 1], &code[filler])
            && !opens_gap
            && code[user..filler]
                .iter()
                .all(|passed| can_swap(passed, &code[filler]))
    };
    let filler = (user + 1..code.len() - 1).take(REACH).find(fits);
    filler
        .map(|filler| code[user..=filler].rotate_right(1))
        .is_some()
}

/// Moves an earlier instruction down to just after the load.
fn fill_from_above(code: &mut [Instruction], user: usize) {
    let fits = |&filler: &usize| {
        let opens_gap = filler > 0 && stalls(&code[filler - 1], &code[filler + 1]);
        !stalls(&code[filler], &code[user])
            && !opens_gap
            && code[filler + 1..user]
                .iter()
                .all(|passed| can_swap(&code[filler], passed))
    };
    if let Some(filler) = (0..user - 1).rev().take(REACH).find(fits) {
        code[filler..user].rotate_left(1);
    }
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
    // The step of a counter stays after the uses of its old value, so that both share a register.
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
