//! The `shrink-wrap` pass: lets the paths that need no frame run without one.
//!
//! ```text
//!   prologue; if (!p) { epilogue; return; } …      =>     if (!p) return; prologue; …
//! ```
//!
//! The blocks that call or use a slot, and all that follow them, are the *framed region*. This pass
//! gives the paths outside it their own returns, and splits each value at the region's border, so
//! that only its inner part asks for a callee-saved register. `frame` then puts a prologue on each
//! edge into the region.

use std::collections::BTreeSet;

use callpipe_core::{About, Context, FunctionPass, Registration, Result, register};
use callpipe_ir::SSA;
use callpipe_ir::analysis::ControlFlow;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::liveness::live_out;
use crate::{Block, Function, Header, Immediate, Instruction, Kind, Module};

struct ShrinkWrap;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// The most edges into the framed region, on each of which values are moved. With more, the
    /// region starts earlier.
    max_entries: usize,
    /// The longest returning block that is copied for a path without a frame.
    copy_limit: usize,
    /// The prologue stays if it would still be expected to run in more than this many of 100 calls.
    max_frequency: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_entries: 4,
            copy_limit: 8,
            max_frequency: 90,
        }
    }
}

register!(Registration::function_pass::<ShrinkWrap>());

impl FunctionPass for ShrinkWrap {
    const ABOUT: About = About::new(
        "shrink-wrap",
        "Shrink-wrapping: moves the prologue to the paths that need it",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = Options;

    fn run(function: &mut Function, _: &Header, options: &Options, cx: &Context) -> Result<()> {
        if !function.blocks.is_empty() {
            wrap(function, options, cx);
        }
        Ok(())
    }
}

/// Whether `instruction` needs its function to have a frame, whatever registers it uses.
pub(crate) fn needs_frame(instruction: &Instruction) -> bool {
    matches!(instruction.kind, Kind::Call | Kind::Assembly)
        || matches!(
            instruction.immediate,
            Immediate::Slot(..) | Immediate::Incoming(_)
        )
}

/// Adds to `region` every block that can follow one in it.
pub(crate) fn close_forwards(function: &Function, region: &mut SecondaryMap<Block, bool>) {
    let mut work: Vec<_> = function
        .blocks
        .keys()
        .filter(|&block| region[block])
        .collect();
    while let Some(block) = work.pop() {
        work.extend(
            function[block]
                .successors
                .iter()
                .map(|edge| edge.block)
                .filter(|&next| !std::mem::replace(&mut region[next], true)),
        );
    }
}

/// The edges into `region`, but for those that lead only to a return.
/// While there are too many, the region takes in the last block that one comes from.
fn limit_entries(
    function: &Function,
    flow: &ControlFlow,
    region: &mut SecondaryMap<Block, bool>,
    options: &Options,
) -> BTreeSet<(Block, usize)> {
    let is_plain_return = |block: Block| {
        let instructions = &function[block].instructions;
        function[block].terminator().kind == Kind::Return
            && instructions.len() <= options.copy_limit
            && !instructions.iter().any(needs_frame)
    };
    let entry = |from, edge| (flow.position(from), from, edge);
    let mut entries = BTreeSet::new();
    for (from, edge) in function.edges_into(region) {
        if !is_plain_return(function[from].successors[edge].block) {
            entries.insert(entry(from, edge));
        }
    }
    while entries.len() > options.max_entries {
        let mut work = Vec::from_iter(entries.last().map(|&(_, latest, _)| latest));
        while let Some(block) = work.pop() {
            if std::mem::replace(&mut region[block], true) {
                continue;
            }
            for (index, edge) in function[block].successors.iter().enumerate() {
                entries.remove(&entry(block, index));
                work.push(edge.block);
            }
            if !is_plain_return(block) {
                let outside = flow
                    .predecessors(block)
                    .iter()
                    .filter(|&&(from, _)| !region[from]);
                entries.extend(outside.map(|&(from, edge)| entry(from, edge as usize)));
            }
        }
    }
    entries
        .into_iter()
        .map(|(_, from, edge)| (from, edge))
        .collect()
}

fn wrap(function: &mut Function, options: &Options, cx: &Context) {
    let mut region = SecondaryMap::with_capacity(function.blocks.len());
    for (block, data) in &function.blocks {
        region[block] = data.instructions.iter().any(needs_frame);
    }
    if region[function.entry()]
        || function.has_frame_pointer
        || function.calls_returns_twice
        || function.late_prologue.is_some()
        || !region.values().any(|&is_in| is_in)
    {
        return;
    }
    close_forwards(function, &mut region);
    let frequencies = function.frequencies();
    let entries = limit_entries(function, &frequencies.flow, &mut region, options);
    let frequency: f32 = entries
        .iter()
        .map(|&(from, edge)| frequencies.of_edge(from, edge))
        .sum();
    if region[function.entry()] || frequency > options.max_frequency as f32 / 100.0 {
        cx.remark(function.origin, || {
            format!(
                "kept the prologue of `{}`, which too many calls need",
                function.name
            )
        });
        return;
    }

    let mut borders = Vec::new();
    for (from, edge) in function.edges_into(&region).collect::<Vec<_>>() {
        let between = function.split_edge(from, edge);
        if !entries.contains(&(from, edge))
            && function.return_after(between, options.copy_limit).is_some()
        {
            function.copy_return_into(between);
        } else {
            borders.push(between);
        }
    }
    function.late_prologue = split_values(function, &region, &borders).map(|()| frequency);
    function.remove_unreachable_blocks();
    if function.late_prologue.is_some() {
        cx.changed(function.origin, "functions", || {
            let (name, percent) = (function.name, frequency * 100.0);
            format!(
                "delayed the prologue of `{name}`, which an estimated {percent:.0}% of calls need"
            )
        });
    }
}

fn split_values(
    function: &mut Function,
    region: &SecondaryMap<Block, bool>,
    borders: &[Block],
) -> Option<()> {
    let live = live_out(function, &ControlFlow::new(function))?;
    let mut inner = FxHashMap::default();
    for &border in borders {
        let origin = function[border].terminator().origin;
        let split = |function: &mut Function, to, from| {
            function[border].instructions.insert(
                0,
                Instruction {
                    kind: Kind::Split,
                    ..Instruction::copy(to, from)
                }
                .at(origin),
            );
        };
        for &outer in &live[border] {
            let inner = *inner
                .entry(outer)
                .or_insert_with(|| function.new_register(outer.class()));
            split(function, inner, outer);
        }
        for index in 0..function[border].successors[0].args.len() {
            let outer = function[border].successors[0].args[index];
            let arg = function.new_register(outer.class());
            function[border].successors[0].args[index] = arg;
            split(function, arg, outer);
        }
    }
    for (_, data) in function
        .blocks
        .iter_mut()
        .filter(|&(block, _)| region[block])
    {
        data.replace_registers(|register| *inner.get(&register).unwrap_or(&register));
    }
    Some(())
}
