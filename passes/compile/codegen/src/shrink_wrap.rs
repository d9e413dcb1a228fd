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

use callpipe_ir::analysis::ControlFlow;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::liveness::live_out;
use crate::{Backend, Block, Frequencies, Function, Immediate, Instruction, Kind};

crate::machine_pass!(
    "shrink-wrap",
    "Moves the prologue to the paths that need it",
    run
);

/// Each way into the region costs a copy of the prologue.
const MOST_PROLOGUES: usize = 4;

/// The longest returning block that is copied for a path outside the region.
const MOST_COPIED: usize = 8;

/// It is not worth the moves if the prologue would still run more often than this.
const MOST_FREQUENT: f32 = 0.9;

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

fn run(function: &mut Function, _: &dyn Backend) {
    let mut region = SecondaryMap::with_capacity(function.blocks.len());
    function
        .blocks
        .iter()
        .for_each(|(block, data)| region[block] = data.instructions.iter().any(needs_frame));
    if region[function.entry()]
        || function.has_frame_pointer
        || function.calls_returns_twice
        || function.late_prologue.is_some()
        || !region.values().any(|&is_in| is_in)
    {
        return;
    }
    close_forwards(function, &mut region);
    let frequencies = Frequencies::new(function);
    let is_plain_return = |function: &Function, block: Block| {
        let instructions = &function[block].instructions;
        function[block].terminator().kind == Kind::Return
            && instructions.len() <= MOST_COPIED
            && !instructions.iter().any(needs_frame)
    };
    let entries = loop {
        let entries: Vec<_> = function
            .edges_into(&region)
            .filter(|&(from, edge)| {
                !is_plain_return(function, function[from].successors[edge].block)
            })
            .collect();
        let Some(&(latest, _)) = entries
            .iter()
            .max_by_key(|&&(from, _)| frequencies.flow.position(from))
            .filter(|_| entries.len() > MOST_PROLOGUES)
        else {
            break entries;
        };
        region[latest] = true;
        close_forwards(function, &mut region);
    };
    let frequency: f32 = entries
        .iter()
        .map(|&(from, edge)| frequencies.of_edge(from, edge))
        .sum();
    if region[function.entry()] || frequency > MOST_FREQUENT {
        return;
    }

    let mut borders = Vec::new();
    for (from, edge) in function.edges_into(&region).collect::<Vec<_>>() {
        let between = function.split_edge(from, edge);
        if !entries.contains(&(from, edge)) && function.return_after(between, MOST_COPIED).is_some()
        {
            function.copy_return_into(between);
        } else {
            borders.push(between);
        }
    }
    function.late_prologue = split_values(function, &region, &borders).map(|()| frequency);
    function.remove_unreachable_blocks();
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
