//! The `unroll` pass: repeats the body of a loop whose number of rounds is known.
//!
//! The rounds are counted by running the loop's test on its constants. A short loop is written out
//! in full, and `fold` then removes its tests. A longer one gets several bodies for each test.
//!
//! ```text
//!   for (i = 0; i < 3; i++) f(i);      =>     f(0); f(1); f(2);
//! ```

use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use callpipe_ir::analysis::Loop;
use callpipe_ir::{
    Block, Definition, Exit, Function, Header, Inst, Module, Op, SSA, Terminator, Value, evaluate,
};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::duplicate::{Copier, cost_within};

/// Counting stops after this many rounds.
const MOST_ROUNDS: usize = 1024;

/// The most instructions that a test and its counters may take.
const MOST_STEPS: usize = 8;

struct Unroll;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// The most instructions that a loop may become when it is written out in full.
    full: usize,
    /// The most instructions in the body of a loop that is unrolled in part.
    partial: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            full: 200,
            partial: 64,
        }
    }
}

register!(Registration::function_pass::<Unroll>());

impl FunctionPass for Unroll {
    const ABOUT: About = About::new(
        "unroll",
        "Repeats the body of a loop whose number of rounds is known",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = Options;

    fn run(function: &mut Function, _: &Header, options: &Options, cx: &Context) -> Result<()> {
        function.remove_unreachable_blocks();
        let loops = function.loops();
        let (mut plans, mut single_rounds) = (Vec::new(), Vec::new());
        for each in loops.all() {
            let Some(counted) = Counted::new(function, each) else {
                continue;
            };
            counted
                .idle_masks
                .iter()
                .for_each(|&mask| remove_mask(function, mask));
            if counted.rounds == 1 {
                single_rounds.push(counted);
                continue;
            }
            let size = |&block: &Block| {
                let calls = function
                    .insts(block)
                    .filter(|&inst| function[inst].op == Op::Call)
                    .count();
                // Beside a call, the loop's own few instructions hardly count.
                cost_within(function, block, options.full)
                    .filter(|_| loops.innermost(block) == Some(each))
                    .map(|cost| cost + 1 + 24 * calls)
            };
            let Some(size) = loops.blocks(each).iter().map(size).sum::<Option<usize>>() else {
                continue;
            };
            let divides = |factor: &usize| {
                counted.rounds.is_multiple_of(*factor) && factor * size <= options.partial
            };
            let bodies = if counted.rounds * size.saturating_sub(2).max(2) <= options.full {
                Some(counted.rounds)
            } else {
                (2..=8).rev().find(divides)
            };
            if let Some(bodies) = bodies {
                cx.remark(function.terminator(counted.latch).origin, || {
                    format!(
                        "made {bodies} bodies of a loop of {} rounds",
                        counted.rounds
                    )
                });
                plans.push((loops.blocks(each), counted, bodies));
            }
        }
        for Counted {
            latch, back_edge, ..
        } in single_rounds
        {
            function.terminator_mut(latch).always_take(1 - back_edge);
        }
        if !plans.is_empty() {
            let mut copier = Copier::new(
                function,
                plans.iter().flat_map(|(blocks, ..)| blocks.iter().copied()),
            );
            plans.iter().for_each(|(blocks, counted, bodies)| {
                repeat(&mut copier, blocks, counted, *bodies)
            });
            copier.finish();
        }
        Ok(())
    }
}

/// A loop with one way in and one back edge, whose test there fails in a known round.
struct Counted {
    latch: Block,
    back_edge: usize,
    rounds: usize,
    /// Instructions that narrow a counter, as for a `char`, and never change it.
    idle_masks: Vec<Inst>,
}

impl Counted {
    fn new(function: &Function, each: Loop) -> Option<Self> {
        let (flow, header) = (function.control_flow(), function.loops().header(each));
        let [(entry, entry_edge), (latch, back_edge)] = *flow.predecessors(header) else {
            return None;
        };
        let (terminator, back_edge) = (function.terminator(latch), back_edge as usize);
        let condition = terminator
            .operand
            .filter(|_| matches!(terminator.exit, Exit::Branch { .. }))?;
        let (starts, nexts) = (
            &function.terminator(entry).edges[entry_edge as usize].args,
            &terminator.edges[back_edge].args,
        );

        let mut slice = Slice {
            function,
            header,
            nexts,
            steps: Vec::new(),
            counters: Vec::new(),
        };
        slice.add(condition, MOST_STEPS)?;
        let mut index = 0;
        while let Some(&position) = slice.counters.get(index) {
            slice.add(slice.nexts[position], MOST_STEPS)?;
            index += 1;
        }
        let parameters = function.parameters(header);
        let mut known = FxHashMap::default();
        let mut idle_masks: Vec<_> = slice
            .steps
            .iter()
            .copied()
            .filter(|&step| matches!(function[step].op, Op::And | Op::SExt8 | Op::SExt16))
            .collect();
        for round in 1..=MOST_ROUNDS {
            let number = |known: &FxHashMap<Value, i128>, value| {
                function
                    .as_number(value)
                    .or_else(|| known.get(&value).copied())
            };
            let args = if round == 1 { starts } else { nexts };
            let counts: SmallVec<[_; 2]> = slice
                .counters
                .iter()
                .map(|&position| Some((parameters[position], number(&known, args[position])?)))
                .collect::<Option<_>>()?;
            known.extend(counts);
            for &step in &slice.steps {
                let (args, result) = (&function[step].args, function[step].result?);
                let numbers: SmallVec<[_; 3]> = args
                    .iter()
                    .map(|&arg| number(&known, arg))
                    .collect::<Option<_>>()?;
                let answer = evaluate(
                    function[step].op,
                    function.type_of(*args.last()?),
                    function.type_of(result),
                    &numbers,
                )?;
                idle_masks.retain(|&mask| mask != step || answer == numbers[0]);
                known.insert(result, answer);
            }
            if terminator.edge_taken(number(&known, condition)?) != Some(back_edge) {
                let leaves = !function
                    .loops()
                    .contains(each, terminator.edges[1 - back_edge].block);
                return leaves.then_some(Self {
                    latch,
                    back_edge,
                    rounds: round,
                    idle_masks,
                });
            }
        }
        None
    }
}

/// The instructions and header parameters that a loop's test depends on.
struct Slice<'a> {
    function: &'a Function,
    header: Block,
    nexts: &'a [Value],
    /// Each after its operands.
    steps: Vec<Inst>,
    /// Positions among the header's parameters.
    counters: Vec<usize>,
}

impl Slice<'_> {
    fn add(&mut self, value: Value, depth: usize) -> Option<()> {
        match self.function.definition(value) {
            Definition::Result(inst) if !self.steps.contains(&inst) => {
                let depth = depth
                    .checked_sub(1)
                    .filter(|_| self.steps.len() < MOST_STEPS)?;
                self.function[inst]
                    .args
                    .iter()
                    .try_for_each(|&arg| self.add(arg, depth))?;
                self.steps.push(inst);
            }
            Definition::Parameter(_) => {
                let position = self.function.parameter_position(self.header, value)?;
                if !self.counters.contains(&position) {
                    self.counters.push(position);
                }
            }
            _ => {}
        }
        Some(())
    }
}

fn remove_mask(function: &mut Function, mask: Inst) {
    let counter = function[mask].args[0];
    function.rewrite(mask, Op::Copy, &[counter]);
}

/// Chains `bodies` copies of the loop, the original first. Only the last keeps its test.
fn repeat(copier: &mut Copier, blocks: &[Block], counted: &Counted, bodies: usize) {
    let (header, last) = (blocks[0], blocks[blocks.len() - 1]);
    let mut ends = vec![(header, counted.latch)];
    for _ in 1..bodies {
        let copies: FxHashMap<_, _> = blocks
            .iter()
            .map(|&block| (block, copier.copy(block, last)))
            .collect();
        for block in blocks {
            let edges = copier
                .function
                .terminator_mut(copies[block])
                .edges
                .iter_mut()
                .filter(|edge| edge.block != header);
            edges.for_each(|edge| edge.block = *copies.get(&edge.block).unwrap_or(&edge.block));
        }
        ends.push((copies[&header], copies[&counted.latch]));
    }
    for (index, &(_, latch)) in ends.iter().enumerate() {
        let terminator = copier.function.terminator_mut(latch);
        let edge = match ends.get(index + 1) {
            Some(&(block, _)) => callpipe_ir::Edge {
                block,
                ..terminator.edges[counted.back_edge].clone()
            },
            None if bodies == counted.rounds => terminator.edges[1 - counted.back_edge].clone(),
            None => break,
        };
        *terminator = Terminator::jump(edge).at(terminator.origin);
    }
}
