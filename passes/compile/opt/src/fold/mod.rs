//! The `fold` pass: computes what is known, and rewrites the rest into its simplest form.
//!
//! It looks only at what is on its worklist: at first everything, and on later runs what other passes
//! have edited. Blocks are visited in reverse postorder, so operands are folded before their users.
//! Only the edges that can still be taken count towards a block's parameters, so a constant
//! condition carries on through the code that it guards.
//!
//! ```text
//!   %1: i32 = add 2, 3
//!   %2: i32 = mul %x, %1      =>     %1: i32 = mul %x, 5
//!   %3: i32 = sub %2, 0              return %1
//!   return %3
//! ```

mod instruction;
mod memory;
mod rules;
mod symbols;
mod vectors;

use callpipe_analysis::{ControlFlow, PassContext, Worklist, options, ssa_pass};
use callpipe_ir::{Block, Constant, Function, Op, Shape};
use cranelift_entity::{EntitySet, SecondaryMap};

use instruction::MAX_REWRITES;

ssa_pass!(
    "fold",
    "Constant folding and algebraic simplification, of instructions and branches",
    run,
    Options
);

options! {
    /// The most sweeps over a function. What a back edge brings is seen in the next one.
    sweeps: usize = 4,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    if function.is_at_bookmark("fold", cx.header) {
        return;
    }
    let mut worklist = Worklist::new("fold", function, cx.header);
    for _ in 0..cx.options.sweeps {
        let revision = function.revision();
        sweep(function, &mut worklist, cx);
        if function.revision() == revision {
            break;
        }
        worklist.follow_edits(function);
    }
}

/// Which edges can be taken, as far as the sweep has come.
struct Reach<'a> {
    flow: &'a ControlFlow,
    blocks: EntitySet<Block>,
    /// The one edge that a block is known to take.
    decided: SecondaryMap<Block, Option<u32>>,
}

impl Reach<'_> {
    fn is_taken(&self, (from, edge): (Block, u32)) -> bool {
        self.blocks.contains(from) && self.decided[from].is_none_or(|taken| taken == edge)
    }

    /// Nothing is known yet of an edge from further on.
    fn may_be_taken(&self, edge: (Block, u32), to: Block) -> bool {
        self.flow.position(edge.0) >= self.flow.position(to) || self.is_taken(edge)
    }
}

fn sweep(function: &mut Function, worklist: &mut Worklist, cx: &PassContext<Options>) {
    let flow = function.control_flow();
    let mut reach = Reach {
        flow: &flow,
        blocks: EntitySet::with_capacity(function.block_bound()),
        decided: SecondaryMap::new(),
    };
    let (mut simplified, mut ends) = (0, Vec::new());
    for &block in flow.reverse_postorder() {
        let edges = flow.predecessors(block);
        if !edges.is_empty() && !edges.iter().any(|&edge| reach.may_be_taken(edge, block)) {
            continue;
        }
        // If only back edges are left, what they bring is defined further on, and the loop is dead.
        if !function.parameters(block).is_empty() && edges.iter().any(|&edge| reach.is_taken(edge))
        {
            fold_parameters(function, block, &reach);
            worklist.follow_edits(function);
        }
        reach.blocks.insert(block);
        if !worklist.take_block(block) {
            continue;
        }
        let mut cursor = function.first(block);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            if worklist.take_inst(inst) && instruction::fold(function, inst, cx) {
                simplified += 1;
                worklist.follow_edits(function);
                worklist.take_inst(inst);
            }
        }
        let terminator = function.terminator(block);
        if let Some(operand) = terminator.operand {
            if let Some(taken) = function
                .as_number(operand)
                .and_then(|number| terminator.edge_taken(number))
            {
                reach.decided[block] = Some(taken as u32);
            }
            ends.push(block);
        }
    }
    cx.count("simplified", simplified);

    // Edges change last, so that the control flow stays cached during the sweep.
    for block in ends {
        match reach.decided[block] {
            Some(taken) => {
                cx.changed(
                    function.terminator(block).origin,
                    "branches-decided",
                    || "this always goes one way".into(),
                );
                function.terminator_mut(block).always_take(taken as usize);
            }
            None => fold_branch(function, block, cx),
        }
    }
    function.remove_unreachable_blocks();
}

/// Replaces each parameter that gets the same value along all edges that can be taken.
fn fold_parameters(function: &mut Function, block: Block, reach: &Reach) {
    let mut replaced = Vec::new();
    for position in 0..function.parameters(block).len() {
        let parameter = function.parameters(block)[position];
        let edges = reach
            .flow
            .predecessors(block)
            .iter()
            .filter(|&&edge| reach.may_be_taken(edge, block));
        let args = edges
            .map(|&(from, edge)| function.terminator(from).edges[edge as usize].args[position]);
        let mut others = args.filter(|&arg| arg != parameter);
        let Some(first) = others.next() else { continue };
        // Copying a block gives each copy its own `p + 8`. As a parameter, that would take a
        // register, and hide which field it is.
        let field = |arg| match function.operation(arg) {
            Some((Op::PtrAdd, &[base, offset])) if function.is_constant(offset) => {
                Some([base, offset])
            }
            _ => None,
        };
        let value = if others.clone().all(|other| other == first) {
            first
        } else if let Some(operands) = field(first)
            && others.all(|other| field(other) == Some(operands))
        {
            function
                .after_definition(parameter)
                .op(Op::PtrAdd, &operands)
        } else {
            continue;
        };
        function.replace_uses(parameter, value);
        replaced.push(parameter);
    }
    if !replaced.is_empty() {
        replaced.sort_unstable();
        function.retain_parameters(block, |parameter| {
            replaced.binary_search(&parameter).is_err()
        });
    }
}

/// A branch tests for zero by itself.
fn fold_branch(function: &mut Function, block: Block, cx: &PassContext<Options>) {
    let mut rewrites = 0;
    while let Some(condition) = function.terminator(block).condition() {
        match function.operation(condition) {
            Some((op @ (Op::Eq | Op::Ne), &[tested, zero]))
                if function.as_constant(zero) == Some(Constant::Number(0)) =>
            {
                function.set_operand(block, tested);
                if op == Op::Eq {
                    function.terminator_mut(block).swap_edges();
                }
            }
            Some((Op::SExt | Op::ZExt, &[tested])) => function.set_operand(block, tested),
            Some((op, _)) if op.shape() == Shape::Int(2) && rewrites < MAX_REWRITES => {
                let rules = rules::file_for(Op::Ne).expect("`ne` has rules").set();
                if rules.rewrite_branch(function, block, cx.costs).is_none() {
                    break;
                }
                rewrites += 1;
            }
            _ => break,
        }
    }
}
