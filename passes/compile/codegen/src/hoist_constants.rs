//! The `hoist-constants` pass: makes the numbers and addresses that a loop needs before the loop.
//!
//! `select` makes each constant right where it is used. Hoisting one can do no harm, because
//! `regalloc` makes it at each use again if it finds no register for it.

use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use callpipe_ir::SSA;
use callpipe_ir::analysis::Loop;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Block, Function, Header, Immediate, Kind, Module, Register};

struct HoistConstants;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// A constant moves if its uses run more than this percentage as often as its new place.
    threshold: u32,
    /// It leaves an outer loop only if that makes fewer calls than this in 100 iterations.
    max_calls: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threshold: 140,
            max_calls: 10,
        }
    }
}

register!(Registration::function_pass::<HoistConstants>());

impl FunctionPass for HoistConstants {
    const ABOUT: About = About::new(
        "hoist-constants",
        "Constant hoisting: materialises each constant once, before the loops that use it",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = Options;

    fn run(function: &mut Function, _: &Header, options: &Options, cx: &Context) -> Result<()> {
        // Outside a loop, a constant moves only in a function that calls nothing.
        let mut blocks = function.blocks.iter();
        let may_loop =
            blocks.any(|(block, data)| data.successors.iter().any(|edge| edge.block <= block));
        let is_leaf = || function.instructions().all(|each| each.kind != Kind::Call);
        if may_loop || !function.blocks.is_empty() && is_leaf() {
            hoist(function, options, cx);
        }
        Ok(())
    }
}

fn hoist(function: &mut Function, options: &Options, cx: &Context) {
    let [threshold, max_calls] = [options.threshold, options.max_calls].map(|it| it as f32 / 100.0);
    let frequencies = function.frequencies();
    let loops = &frequencies.loops;
    let before: FxHashMap<_, _> = loops
        .all()
        .map(|each| (each, frequencies.before(each)))
        .collect();
    // Across a call that is likely to run, a constant would take a callee-saved register.
    let mut calls = SecondaryMap::<Loop, f32>::new();
    let mut all_calls = 0.0;
    for (block, data) in &function.blocks {
        let frequency = frequencies.of(block)
            * data
                .instructions
                .iter()
                .filter(|instruction| instruction.kind == Kind::Call)
                .count() as f32;
        for each in loops.around(block) {
            calls[each] += frequency;
        }
        all_calls += frequency;
    }
    let destination = |block: Block| {
        let is_quiet = |each: Loop| calls[each] < max_calls * frequencies.of(loops.header(each));
        let outermost = loops
            .around(block)
            .enumerate()
            .take_while(|&(depth, each)| depth == 0 || is_quiet(each))
            .last();
        match outermost {
            Some((_, each)) => before[&each],
            None => (all_calls == 0.0).then(|| function.entry()),
        }
    };

    type Key = (Block, u16, u64, Immediate);
    let mut indices = FxHashMap::<Key, usize>::default();
    let mut groups: Vec<(Block, &crate::Instruction, f32, Vec<Register>)> = Vec::new();
    for (block, data) in &function.blocks {
        let Some(target) = destination(block) else {
            continue;
        };
        for made in data
            .instructions
            .iter()
            .filter(|made| made.is_constant() && made.kind == Kind::Pure)
        {
            let index = *indices
                .entry((target, made.opcode, made.variant, made.immediate))
                .or_insert_with(|| {
                    groups.push((target, made, 0.0, Vec::new()));
                    groups.len() - 1
                });
            groups[index].2 += frequencies.of(block);
            groups[index].3.push(made.register(0));
        }
    }
    groups.retain(|&(target, _, frequency, _)| frequency > threshold * frequencies.of(target));
    for (_, made, _, members) in &groups {
        cx.changed(made.origin, "constants", || {
            format!(
                "made this constant once, ahead of its uses ({} in all)",
                members.len()
            )
        });
    }
    let shared: FxHashMap<_, _> = groups
        .iter()
        .flat_map(|(_, made, _, members)| members.iter().map(|&member| (member, made.register(0))))
        .collect();
    let hoisted: Vec<_> = groups
        .into_iter()
        .map(|(target, made, ..)| (target, made.clone()))
        .collect();
    if hoisted.is_empty() {
        return;
    }

    let entry = function.entry();
    for data in function.blocks.values_mut() {
        data.instructions
            .retain(|made| !(made.is_constant() && shared.contains_key(&made.register(0))));
        data.replace_registers(|register| *shared.get(&register).unwrap_or(&register));
    }
    // The entry may use a constant itself, so there each goes just before its first use.
    let mut first_uses = FxHashMap::default();
    for (index, user) in function[entry].instructions.iter().enumerate().rev() {
        first_uses.extend(user.uses().map(|used| (used, index)));
    }
    let mut early = Vec::new();
    for (target, made) in hoisted {
        let instructions = &mut function[target].instructions;
        match first_uses.get(&made.register(0)) {
            Some(&index) if target == entry => early.push((index, made)),
            _ => instructions.insert(instructions.len() - 1, made),
        }
    }
    if !early.is_empty() {
        let instructions = &mut function[entry].instructions;
        early.extend(instructions.drain(..).enumerate());
        early.sort_by_key(|&(index, _)| index);
        instructions.extend(early.into_iter().map(|(_, instruction)| instruction));
    }
}
