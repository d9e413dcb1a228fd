//! Rewrites what a processor cannot do into what it can, while it is still IR.
//!
//! Selection is then one machine block for each IR block, and the rewriting serves every target.

mod facts;
mod helpers;
mod second_returns;
mod vectors;

use callpipe_analysis::VectorUnit;
use callpipe_ir::{Block, Exit, Function, Header, Terminator, Type};

/// What the processor does in an instruction or a few.
pub struct Capabilities {
    /// The type that fills an integer register. Selection handles twice this width where no loop
    /// is needed.
    pub word: Type,
    /// Whether it multiplies.
    pub multiply: bool,
    /// Whether it divides.
    pub divide: bool,
    /// Whether it has `clz`, `ctz` and `bswap`.
    pub bit_scans: bool,
    /// Whether it has `popcount`.
    pub popcount: bool,
    /// The bytes of the narrowest value that it updates atomically, if it does so up to a word.
    pub atomics_from: Option<u32>,
    /// Whether it has `fma` for the floats that it computes with, `f80` aside.
    pub multiply_add: bool,
    /// The widest float that it computes with, or 0.
    pub float_bits: u32,
    /// What it does with vectors. Without that, each lane becomes a value of its own.
    pub vectors: Option<VectorUnit>,
}

impl Capabilities {
    fn is_wide(&self, ty: Type) -> bool {
        ty.bits() > self.word.bits()
    }

    fn is_soft(&self, ty: Type) -> bool {
        ty.is_float() && ty.bits() > self.float_bits
    }
}

/// After this:
///
/// - no operation is left that needs a helper function, or that only states a fact;
/// - no work on vectors of fixed length is left that the target's costs do not list, and none at
///   all if its vectors are scalable;
/// - every block can be reached;
/// - each `switch` [is a jump table](Function::is_jump_table);
/// - only a `jump` has arguments.
pub fn legalize(function: &mut Function, header: &Header, capabilities: &Capabilities) {
    function.remove_unreachable_blocks();
    // Only scalars can be kept safe for a second return.
    if capabilities.vectors.is_none()
        || function.has_vectors() && !function.calls_returning_twice(header).is_empty()
    {
        callpipe_analysis::transform::scalarise(function, 1);
    }
    second_returns::save_live_values(function, header);
    match &capabilities.vectors {
        Some(unit) if unit.is_scalable => callpipe_analysis::transform::scalarise_fixed(function),
        Some(unit) => vectors::expand(function, unit),
        None => {}
    }
    facts::remove(function);
    let mut order = Vec::with_capacity(function.blocks().len());
    for index in 0..function.blocks().len() {
        let block = function.blocks()[index];
        let mut cursor = function.first(block);
        while let Some(inst) = cursor {
            let previous = function.previous(inst);
            // What a rewrite adds may need rewriting in its turn.
            cursor = match helpers::rewrite(function, inst, capabilities) {
                true => previous.map_or(function.first(block), |previous| function.next(previous)),
                false => function.next(inst),
            };
        }
        order.push(block);
        split_edges_with_arguments(function, block, &mut order);
        if !function.is_jump_table(block) {
            try_cases_in_turn(function, block, &mut order);
        }
    }
    function.set_blocks(order);
    function.remove_unreachable_blocks();
}

/// The plainest way to do a `switch`, for a pipeline that lacks the pass of that name.
fn try_cases_in_turn(function: &mut Function, block: Block, order: &mut Vec<Block>) {
    let terminator = function.terminator(block);
    let (Exit::Switch(cases), Some(value)) = (&terminator.exit, terminator.operand) else {
        return;
    };
    let (cases, edges) = (cases.clone(), terminator.edges.clone());
    let mut builder = function.at_end(block);
    for case in cases {
        let (matches, _) = builder.is_in_range(value, case.low, case.high);
        let next = builder.reserve_block();
        builder.terminate(Terminator::branch(matches, edges[case.edge].clone(), next));
        builder.switch_to(next);
        order.push(next);
    }
    builder.terminate(Terminator::jump(edges[0].clone()));
}

fn split_edges_with_arguments(function: &mut Function, block: Block, order: &mut Vec<Block>) {
    let terminator = function.terminator(block);
    let (count, origin) = (
        if terminator.exit == Exit::Jump {
            0
        } else {
            terminator.edges.len()
        },
        terminator.origin,
    );
    for index in 0..count {
        if !function.terminator(block).edges[index].args.is_empty() {
            let between = function.reserve_block();
            let edge = function.redirect(block, index, between);
            function.set_terminator(between, Terminator::jump(edge).at(origin));
            order.push(between);
        }
    }
}
