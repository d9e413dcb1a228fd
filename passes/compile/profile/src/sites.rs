//! What is counted in a function, in the order in which a profile lists it.

use callpipe_ir::{Block, Exit, Function, Inst, Op};

/// The places of one function that have counters.
pub struct Sites {
    /// The blocks that choose among several edges. Each of those edges is counted. Fewer counters
    /// would do if flow were conserved, but `exit` and `longjmp` leave blocks by no edge.
    pub branches: Vec<Block>,
    /// How many edges those have in all.
    pub edge_count: usize,
    /// The calls through a pointer.
    pub indirect_calls: Vec<Inst>,
    /// A hash of the control flow, which tells whether a profile still fits.
    pub shape: u32,
}

impl Sites {
    pub fn of(function: &Function) -> Self {
        let edges = |block: &Block| function.terminator(*block).edges.len();
        let blocks = function.blocks().iter().copied();
        let branches = Vec::from_iter(blocks.filter(|block| edges(block) > 1));
        let is_indirect = |&inst: &Inst| is_indirect_call(function, inst);
        Self {
            edge_count: branches.iter().map(edges).sum(),
            branches,
            indirect_calls: function.all_insts().filter(is_indirect).collect(),
            shape: shape(function),
        }
    }
}

fn is_indirect_call(function: &Function, inst: Inst) -> bool {
    function[inst].op == Op::Call && function.callee(inst).is_none()
}

/// Types, offsets and the numbers that branches compare with stay out, as they differ between targets.
fn shape(function: &Function) -> u32 {
    let mut positions = vec![0; function.block_bound()];
    for (position, block) in (0..).zip(function.blocks()) {
        positions[block.as_u32() as usize] = position;
    }
    let mut hasher = blake3::Hasher::new();
    for &block in function.blocks() {
        let terminator = function.terminator(block);
        let calls = (function.insts(block)).filter(|&inst| is_indirect_call(function, inst));
        let mut numbers = vec![calls.count() as i64, terminator.edges.len() as i64];
        numbers.extend((terminator.successors()).map(|to| positions[to.as_u32() as usize]));
        if let Exit::Switch(cases) = &terminator.exit {
            numbers.extend((cases.iter()).flat_map(|case| [case.low, case.high, case.edge as i64]));
        }
        for number in numbers {
            hasher.update(&number.to_le_bytes());
        }
        let test = terminator.condition().and_then(|it| function.operation(it));
        hasher.update(test.map_or("", |(op, _)| direction(op)).as_bytes());
    }
    let hash = hasher.finalize();
    u32::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash is longer"))
}

/// What a comparison asks, whatever the type of its operands.
fn direction(op: Op) -> &'static str {
    match op {
        Op::Eq | Op::FEq => "=",
        Op::SLt | Op::SLe | Op::ULt | Op::ULe | Op::FLt | Op::FLe => "<",
        Op::SGt | Op::SGe | Op::UGt | Op::UGe | Op::FGt | Op::FGe => ">",
        _ => "",
    }
}
