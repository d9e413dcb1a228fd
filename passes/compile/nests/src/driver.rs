//! Finds the nests of a function, lets a pass edit each as a tree, and writes back those it changed.
//!
//! It tries the outermost loops first, so that checks are made as seldom as can be. Where one has no
//! model, it tries the loops within.

use std::cell::LazyCell;

use callpipe_analysis::{Aliases, Loop, PassContext};
use callpipe_ir::{Attribute, Block, Effect, Exit, Function, Header, Inst, Op, Type};

use crate::checks::{Checks, is_unlikely};
use crate::lift::{Refusal, is_counted, lift};
use crate::subscripts::delinearise;
use crate::tree::{Array, Base, Nest, Node, references};
use crate::write::{Replacement, write};

/// The levels of a nest, with those of its tiles.
const LEVELS: u32 = 7;

/// The instructions of one loop and those within it.
const INSTRUCTIONS: usize = 1000;

/// The pairs of accesses that the solver is asked about, for one nest in one pass.
const FUEL: u32 = 20_000;

/// The nests of one function that a pass changes. Writing each takes time for the whole function.
const NESTS: usize = 64;

/// Which nests a pass wants, and how they are to be written.
pub struct Wanted {
    /// A quick test of whether the pass may have a use for a loop, or for one within it.
    pub loops: fn(&Function, Loop) -> bool,
    /// The most loops that follow each other and are taken as one nest.
    pub in_a_row: usize,
    /// See [`write`].
    pub numbers_each_loop: bool,
}

impl Wanted {
    /// Each loop that has another within it.
    pub const NESTS: Self = Self {
        loops: |function, each| function.loops().height(each) > 1,
        in_a_row: 1,
        numbers_each_loop: false,
    };
}

pub fn edit_nests<Options>(
    function: &mut Function,
    cx: &PassContext<Options>,
    wanted: &Wanted,
    edit: impl Fn(&mut Nest, &mut Vec<Node>),
) {
    // The model counts on 64 bits to keep its arithmetic exact.
    if function.pointer_type() != Type::I64 || function.loops().all().len() == 0 {
        return;
    }
    let replacements = plan(function, cx, wanted, &edit);
    if !replacements.is_empty() {
        function.forget_values();
        write(function, &replacements, wanted.numbers_each_loop);
    }
}

fn plan<Options>(
    function: &Function,
    cx: &PassContext<Options>,
    wanted: &Wanted,
    edit: &dyn Fn(&mut Nest, &mut Vec<Node>),
) -> Vec<Replacement> {
    let (loops, flow) = (function.loops(), function.control_flow());
    let aliases = LazyCell::new(|| Aliases::new(function, cx.header));
    let may_recur = LazyCell::new(|| may_recur(function, cx.header));
    let mut candidates: Vec<_> = loops
        .all()
        .filter(|&each| loops.height(each) <= LEVELS)
        .collect();
    candidates.sort_by_key(|&each| flow.position(loops.header(each)));
    let (mut replacements, mut is_done) = (Vec::new(), vec![false; function.block_bound()]);
    for each in candidates {
        let header = loops.header(each);
        if is_done[header.as_u32() as usize]
            || !(wanted.loops)(function, each)
            || replacements.len() == NESTS
        {
            continue;
        }
        let attempt = |row: &[Loop], blocks: &[Block]| {
            let mut lifted = lift(function, &aliases, row, blocks)?;
            let nest = &mut lifted.reader.nest;
            if may_touch_errno(function, &aliases, blocks) {
                return Err("it may access `errno`, which its calls set");
            }
            delinearise(nest, &mut lifted.body)?;
            nest.fuel.set(FUEL);
            let original = lifted.body.clone();
            if !references(&original).is_empty() {
                edit(nest, &mut lifted.body);
            }
            let is_temporary = |array: &Array| matches!(array.base, Base::Temporary(_));
            if nest.arrays.iter().any(is_temporary) && *may_recur {
                return Err("it would add an array to each frame of a function that may recur");
            }
            let notes = std::mem::take(&mut nest.notes);
            let is_changed = notes.iter().any(|note| note.counter.is_some());
            let checks = is_changed
                .then(|| Checks::new(&mut lifted, &original))
                .transpose()?;
            for note in notes {
                match note.counter {
                    Some(counter) => cx.changed(note.origin, counter, || note.text),
                    None => cx.remark(note.origin, || note.text),
                }
            }
            if let Some(checks) = checks.as_ref().filter(|checks| !checks.is_empty()) {
                cx.changed(function.terminator(header).origin, "checked", || {
                    format!(
                        "the new nest runs if {}, and otherwise the original",
                        checks.describe()
                    )
                });
            }
            Ok(checks.map(|checks| Replacement::new(lifted, checks, blocks.to_vec())))
        };
        let outcome = is_plain(function, cx.header, each).and_then(|()| {
            if is_unlikely(function, header) {
                return Ok(loops.blocks(each).to_vec());
            }
            let (mut row, mut blocks, mut ends) =
                in_a_row(function, cx.header, each, wanted.in_a_row);
            loop {
                blocks.truncate(ends.pop().expect("each loop has an end"));
                match attempt(&row, &blocks) {
                    Ok(replacement) => {
                        replacements.extend(replacement);
                        return Ok(blocks);
                    }
                    Err(refusal) if row.len() == 1 => return Err(refusal),
                    Err(_) => row.truncate(ends.len()),
                }
            }
        });
        match outcome {
            Ok(blocks) => blocks
                .iter()
                .for_each(|block| is_done[block.as_u32() as usize] = true),
            Err(refusal) => cx.remark(function.terminator(header).origin, || {
                format!("left this loop alone: {refusal}")
            }),
        }
    }
    replacements
}

/// Whether a call may lead back to `function`, so that a larger frame could overflow the stack.
///
/// A function pass sees no other bodies, so it suspects every callee outside the library. `main` is
/// taken to be called by no other function, since so many kernels are inlined there.
fn may_recur(function: &Function, header: &Header) -> bool {
    let is_main = function.name.as_str() == "main";
    let mut calls = (function.all_insts()).filter(|&inst| function[inst].op == Op::Call);
    calls.any(|call| {
        function.callee(call) == Some(function.name)
            || !(is_main || function.calls(call, header, Attribute::Library))
    })
}

/// Whether a loop is counted, and does nothing but arithmetic and plain loads and stores.
fn is_plain(function: &Function, header: &Header, each: Loop) -> Result<(), Refusal> {
    for (count, inst) in function.loop_insts(each).enumerate() {
        if count == INSTRUCTIONS {
            return Err("it is too large");
        }
        is_plain_inst(function, header, inst)?;
    }
    is_counted(function, each)
}

fn is_plain_inst(function: &Function, header: &Header, inst: Inst) -> Result<(), Refusal> {
    let instruction = &function[inst];
    // Calls that can set `errno` to only one value may run in any order.
    let is_square_root = || {
        function.calls(inst, header, Attribute::Math)
            && function
                .callee(inst)
                .is_some_and(|name| matches!(name.as_str(), "sqrt" | "sqrtf"))
    };
    match instruction.op {
        _ if instruction.is_strict => Err("it uses the floating-point environment"),
        Op::Load | Op::Store if instruction.access().is_some_and(|it| it.is_plain()) => Ok(()),
        Op::Call if is_square_root() => Ok(()),
        _ if function.effect(inst, header) <= Effect::Traps => Ok(()),
        Op::Call => Err("it makes a call"),
        _ => Err("it has an effect other than plain loads and stores"),
    }
}

fn may_touch_errno(function: &Function, aliases: &Aliases, blocks: &[Block]) -> bool {
    let insts = || blocks.iter().flat_map(|&block| function.insts(block));
    let is_integer = |inst: &Inst| {
        function[*inst]
            .access()
            .is_some_and(|it| !it.ty.value_type().is_float())
    };
    insts()
        .find(|&inst| aliases.sets_only_errno(function, inst))
        .is_some_and(|call| {
            let mut locations = insts()
                .filter(is_integer)
                .filter_map(|inst| aliases.location(function, inst));
            locations.any(|location| aliases.may_write(function, call, &location))
        })
}

/// The loop that runs straight after `each`, and the blocks between the two.
pub fn next_loop(function: &Function, each: Loop) -> Option<(Loop, Vec<Block>)> {
    let (loops, flow) = (function.loops(), function.control_flow());
    let header = loops.header(each);
    let mut block = function
        .terminator(header)
        .successors()
        .find(|&to| !loops.contains(each, to))?;
    let mut between = Vec::new();
    while flow.predecessors(block).len() == 1 && function.terminator(block).exit == Exit::Jump {
        between.push(block);
        block = function.terminator(block).edges[0].block;
    }
    let next = loops.headed_by(block)?;
    (!loops.contains(next, header) && function.entries(next).count() == 1)
        .then_some((next, between))
}

/// Up to `most` plain loops from `first` on, their blocks, and how many of those end with each.
fn in_a_row(
    function: &Function,
    header: &Header,
    first: Loop,
    most: usize,
) -> (Vec<Loop>, Vec<Block>, Vec<usize>) {
    let loops = function.loops();
    let (mut row, mut blocks) = (vec![first], loops.blocks(first).to_vec());
    let mut ends = vec![blocks.len()];
    while row.len() < most
        && let Some((next, between)) = next_loop(function, row[row.len() - 1])
        && loops.height(next) <= LEVELS
        && is_plain(function, header, next).is_ok()
        && (between
            .iter()
            .flat_map(|&block| function.insts(block))
            .enumerate())
        .all(|(count, inst)| count < INSTRUCTIONS && is_plain_inst(function, header, inst).is_ok())
    {
        row.push(next);
        blocks.extend(between.iter().chain(loops.blocks(next)));
        ends.push(blocks.len());
    }
    (row, blocks, ends)
}
