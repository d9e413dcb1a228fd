//! The loops of a function, an order in which to visit its blocks, and what is live where.
//!
//! None of this is taken from the analyses that passes use, so that a fault in one of those cannot
//! prove itself right.

use std::cell::RefCell;
use std::rc::Rc;

use callpipe_core::Origin;
use callpipe_ir::{Block, Effect, Function, Inst, Op, Value};
use cranelift_entity::{EntityRef, SecondaryMap};
use fixedbitset::FixedBitSet;
use petgraph::graph::DiGraph;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A strongly connected part of the function. It may have several entries.
pub struct Loop {
    pub header: Block,
    pub blocks: Vec<Block>,
}

/// A place in a function: the start of a block, or just after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point {
    pub block: Block,
    pub after: Option<Inst>,
}

pub struct Shape<'a> {
    pub function: &'a Function,
    /// Outer ones come before those inside them.
    pub loops: Vec<Loop>,
    /// Each edge leads to a later block, or back to the header of a loop. The blocks of a loop are
    /// together. This is Bourdoncle's *weak topological order*.
    pub position: SecondaryMap<Block, u32>,
    /// The loops around each block, outermost first.
    pub around: SecondaryMap<Block, SmallVec<[usize; 4]>>,
    /// With the block's parameters.
    live_in: SecondaryMap<Block, FixedBitSet>,
    live: RefCell<FxHashMap<Point, Rc<[Value]>>>,
}

impl<'a> Shape<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut shape = Self {
            function,
            loops: Vec::new(),
            position: SecondaryMap::new(),
            around: SecondaryMap::new(),
            live_in: SecondaryMap::new(),
            live: RefCell::default(),
        };
        let mut order = Vec::new();
        shape.arrange(function.control_flow().reverse_postorder(), &mut order);
        for (&block, position) in order.iter().zip(0..) {
            shape.position[block] = position;
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &block in order.iter().rev() {
                let live = shape.uses_after(Point { block, after: None });
                has_changed |= live != shape.live_in[block];
                shape.live_in[block] = live;
            }
        }
        shape
    }

    /// Adds `blocks`, which are in reverse postorder, to `order`.
    fn arrange(&mut self, blocks: &[Block], order: &mut Vec<Block>) {
        let mut graph = DiGraph::<Block, ()>::new();
        let nodes: FxHashMap<_, _> = blocks
            .iter()
            .map(|&block| (block, graph.add_node(block)))
            .collect();
        for block in blocks {
            for &next in self
                .function
                .terminator(*block)
                .successors()
                .filter_map(|next| nodes.get(&next))
            {
                graph.add_edge(nodes[block], next, ());
            }
        }
        let mut components = petgraph::algo::kosaraju_scc(&graph);
        for component in &mut components {
            component.sort_unstable();
        }
        components.sort_unstable();
        for component in components {
            let blocks: Vec<_> = component.iter().map(|&node| graph[node]).collect();
            order.push(blocks[0]);
            if blocks.len() > 1 || graph.contains_edge(component[0], component[0]) {
                for &block in &blocks {
                    self.around[block].push(self.loops.len());
                }
                self.loops.push(Loop {
                    header: blocks[0],
                    blocks: blocks.clone(),
                });
                self.arrange(&blocks[1..], order);
            }
        }
    }

    /// The instruction that computes `value`, if running it again later must give the same. Such
    /// a value is worked out where it is used, so it is all one to a proof where it was computed.
    pub fn formula(&self, value: Value) -> Option<Inst> {
        let inst = self.function.defining_inst(value)?;
        let instruction = &self.function[inst];
        let reads_variables = instruction
            .args
            .iter()
            .any(|&arg| self.function.is_variable(arg));
        (instruction.effect() == Effect::Pure && instruction.op != Op::Freeze && !reads_variables)
            .then_some(inst)
    }

    fn uses_after(&self, point: Point) -> FixedBitSet {
        let function = self.function;
        let mut live = FixedBitSet::with_capacity(function.value_bound());
        let terminator = function.terminator(point.block);
        for edge in &terminator.edges {
            let mut onward = self.live_in[edge.block].clone();
            onward.grow(function.value_bound());
            for parameter in function.parameters(edge.block) {
                onward.remove(parameter.index());
            }
            live.union_with(&onward);
        }
        live.extend(terminator.uses().map(Value::index));
        let mut cursor = function.last(point.block);
        while let Some(inst) = cursor.filter(|&inst| Some(inst) != point.after) {
            if let Some(result) = function[inst].result {
                live.remove(result.index());
            }
            live.extend(function[inst].args.iter().map(|arg| arg.index()));
            cursor = function.previous(inst);
        }
        live
    }

    /// The values that are used after `point`, with those of which their formulas are made; sorted.
    pub fn live(&self, point: Point) -> Rc<[Value]> {
        let mut known = self.live.borrow_mut();
        let live = known.entry(point).or_insert_with(|| {
            let mut live = if point.after.is_some() {
                self.uses_after(point)
            } else {
                self.live_in[point.block].clone()
            };
            let mut work: Vec<_> = live.ones().map(Value::new).collect();
            while let Some(value) = work.pop() {
                let args = self
                    .formula(value)
                    .map_or(&[][..], |inst| &self.function[inst].args);
                work.extend(args.iter().filter(|arg| !live.put(arg.index())));
            }
            live.ones()
                .map(Value::new)
                .filter(|&value| !self.function.is_constant(value))
                .collect()
        });
        live.clone()
    }

    /// Whether `value` follows from the values that are `live`, by a short formula.
    pub fn is_known(&self, value: Value, live: &[Value]) -> bool {
        const MAX_OPERATIONS: usize = 12;
        let (mut work, mut operations) = (vec![value], 0);
        while let Some(value) = work.pop() {
            match self.formula(value) {
                _ if self.function.is_constant(value) || live.binary_search(&value).is_ok() => {
                    continue;
                }
                Some(inst) if operations < MAX_OPERATIONS => work.extend(&self.function[inst].args),
                _ => return false,
            }
            operations += 1;
        }
        true
    }

    /// The places in the source of the code of a loop.
    pub fn origins(&self, each: &Loop) -> FxHashSet<Origin> {
        let function = self.function;
        let of_block = |&block: &Block| {
            function
                .insts(block)
                .map(|inst| function[inst].origin)
                .chain([function.terminator(block).origin])
        };
        each.blocks
            .iter()
            .flat_map(of_block)
            .filter(|origin| !origin.is_none())
            .collect()
    }
}
