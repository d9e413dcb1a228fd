//! Gives each loop one block that runs just before it is entered, for loop passes to fill.

use callpipe_ir::analysis::Loop;
use callpipe_ir::{Block, Definition, Edge, Exit, Function, Terminator, Value};
use cranelift_entity::SecondaryMap;

/// Adds a preheader to each loop that has none. `simplify-cfg` removes those that stay empty.
pub fn add_preheaders(function: &mut Function) {
    let (flow, loops) = (function.control_flow(), function.loops());
    let mut added = SecondaryMap::<Block, Option<Block>>::new();
    for each in loops.all() {
        let header = loops.header(each);
        let entries: Vec<_> = flow
            .predecessors(header)
            .iter()
            .filter(|&&(from, _)| !loops.contains(each, from))
            .collect();
        if matches!(entries[..], [&(only, _)] if function.terminator(only).exit == Exit::Jump) {
            continue;
        }
        let preheader = *added[header].insert(function.reserve_block());
        let origin = function.terminator(entries[0].0).origin;
        let args = if let [&(from, edge)] = entries[..] {
            std::mem::take(function.edge_args_mut(from, edge as usize))
        } else {
            let parameters = function.parameters(header).to_vec();
            parameters
                .into_iter()
                .map(|parameter| function.add_parameter(preheader, function.type_of(parameter)))
                .collect()
        };
        function.set_terminator(
            preheader,
            Terminator::jump(Edge {
                block: header,
                args,
            })
            .at(origin),
        );
        entries.into_iter().for_each(|&(from, edge)| {
            function.terminator_mut(from).edges[edge as usize].block = preheader
        });
    }
    function.set_blocks(
        function
            .blocks()
            .iter()
            .flat_map(|&block| added[block].into_iter().chain([block]))
            .collect(),
    );
}

/// The preheader of a loop, after [`add_preheaders`].
pub fn preheader(function: &Function, each: Loop) -> Block {
    function
        .dominators()
        .parent(function.loops().header(each))
        .expect("no edge leads to the entry block")
}

/// Whether `value` is defined outside a loop.
pub fn is_invariant(function: &Function, each: Loop, value: Value) -> bool {
    match function.definition(value) {
        Definition::Result(inst) => !function.loops().contains(each, function.block_of(inst)),
        Definition::Parameter(block) => !function.loops().contains(each, block),
        Definition::Constant(_) => true,
        Definition::Variable => false,
    }
}

/// The deepest block that runs in every round of a loop that goes on to the next.
pub fn last_common_block(function: &Function, each: Loop) -> Block {
    let (flow, dominators, loops) = (
        function.control_flow(),
        function.dominators(),
        function.loops(),
    );
    let latches = flow
        .predecessors(loops.header(each))
        .iter()
        .map(|&(from, _)| from)
        .filter(|&from| loops.contains(each, from));
    latches
        .reduce(|a, b| dominators.common(a, b))
        .expect("a loop has a back edge")
}

/// The deepest block that runs before a loop can be left by a branch.
pub fn last_sure_block(function: &Function, each: Loop) -> Block {
    let (dominators, loops) = (function.dominators(), function.loops());
    let leaves = |&block: &Block| {
        function
            .terminator(block)
            .successors()
            .any(|to| !loops.contains(each, to))
    };
    loops
        .blocks(each)
        .iter()
        .copied()
        .filter(leaves)
        .fold(last_common_block(function, each), |a, b| {
            dominators.common(a, b)
        })
}
