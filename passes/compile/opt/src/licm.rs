//! The `licm` pass, loop-invariant code motion: computes before a loop what is the same in every
//! round.
//!
//! ```text
//!   for (…) a[i] = x * y;      =>     t = x * y; for (…) a[i] = t;
//! ```
//!
//! A hoisted value takes a register for the whole loop. So in a large loop, only what runs in every
//! round is moved, and what costs no instruction of its own never is.

use callpipe_ir::analysis::{Aliases, Loop};
use callpipe_ir::{Block, Effect, Function, Header, Inst, Op};

use crate::preheaders::{
    add_preheaders, is_invariant, last_common_block, last_sure_block, preheader,
};

crate::simple_pass!("licm", "Moves what does not change out of loops", run);

/// In a loop of up to this many instructions and no calls, code moves out of any block.
const SMALL_LOOP: usize = 120;

/// With more writes than this in a loop, its loads are not looked at.
const MOST_WRITES: usize = 64;

fn run(function: &mut Function, header: &Header) {
    if function.loops().all().len() > 0 {
        add_preheaders(function);
        let aliases = Aliases::new(function, header);
        function
            .loops()
            .all()
            .for_each(|each| hoist(function, header, &aliases, each));
    }
}

fn hoist(function: &mut Function, header: &Header, aliases: &Aliases, each: Loop) {
    let (dominators, loops) = (function.dominators(), function.loops());
    let (target, last_common) = (preheader(function, each), last_common_block(function, each));
    let insts: Vec<Inst> = loops
        .blocks(each)
        .iter()
        .flat_map(|&block| function.insts(block))
        .collect();
    let writes: Vec<Inst> = insts
        .iter()
        .copied()
        .filter(|&inst| function.effect(inst, header) == Effect::Writes)
        .collect();
    let is_small =
        insts.len() <= SMALL_LOOP && writes.iter().all(|&inst| function[inst].op != Op::Call);
    // What comes before any way out of the loop is sure to run, so it may trap earlier too.
    let last_sure = last_sure_block(function, each);
    let mut may_have_stopped = false;

    for inst in insts {
        let (block, instruction) = (function.block_of(inst), &function[inst]);
        let effect = function.effect(inst, header);
        may_have_stopped |= effect == Effect::Writes
            && !aliases.sets_only_errno(function, inst)
            && (instruction.op != Op::Store
                || instruction
                    .access()
                    .is_some_and(|access| !access.is_plain()));

        if effect == Effect::Writes
            || is_free(function, inst)
            || !(is_small || dominators.dominates(block, last_common))
        {
            continue;
        }
        if !instruction
            .args
            .iter()
            .all(|&arg| is_hoistable_operand(function, each, arg))
        {
            continue;
        }
        let is_sure_to_run = !may_have_stopped && dominators.dominates(block, last_sure);
        let can_move = match (effect, aliases.source(function, inst)) {
            (Effect::Pure, _) => true,
            (Effect::Traps, _) => is_sure_to_run,
            (_, Some(source)) => {
                (is_sure_to_run || aliases.is_always_valid(function, &source))
                    && writes.len() <= MOST_WRITES
                    && writes
                        .iter()
                        .all(|&write| !aliases.may_write(function, write, &source))
            }
            _ => instruction.op == Op::Call && is_sure_to_run && writes.is_empty(),
        };
        if can_move {
            move_out(function, each, inst, target);
        }
    }
}

/// Whether the instruction will probably become part of its user.
fn is_free(function: &Function, inst: Inst) -> bool {
    let instruction = &function[inst];
    let is_offset = |value| {
        function.type_of(value) == function.pointer_type()
            && function
                .as_number(value)
                .is_some_and(|number| number.unsigned_abs() < 2048)
    };
    instruction.op.is_comparison()
        || instruction.op == Op::SExt
        || instruction.op == Op::Add && is_offset(instruction.args[1])
}

/// A free instruction moves only along with a user that does.
fn is_hoistable_operand(function: &Function, each: Loop, value: callpipe_ir::Value) -> bool {
    let comes_along = |inst| {
        is_free(function, inst)
            && function[inst]
                .args
                .iter()
                .all(|&arg| is_invariant(function, each, arg))
    };
    is_invariant(function, each, value) || function.defining_inst(value).is_some_and(comes_along)
}

fn move_out(function: &mut Function, each: Loop, inst: Inst, target: Block) {
    for arg in function[inst].args.clone() {
        if let Some(free) = function
            .defining_inst(arg)
            .filter(|_| !is_invariant(function, each, arg))
        {
            function.move_to(free, target, None);
        }
    }
    function.move_to(inst, target, None);
}
