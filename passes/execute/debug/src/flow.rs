//! The control-flow graph of what has run, with its basic blocks and natural loops.
//!
//! It is made from the jumps that were seen, so it needs neither symbols nor a compiler's help.
//! A call does not end a block. Whatever is called hangs from a made-up entry.

use std::collections::BTreeMap;

use callpipe_ir::Block;
use callpipe_ir::analysis::{ControlFlow, Dominators, Graph, Loops};
use callpipe_riscv::isa::reg;
use callpipe_simulator::stepping::{Class, Step};
use rustc_hash::{FxHashMap, FxHashSet};

/// The ways in which a run has gone from one instruction to another.
#[derive(Default)]
pub struct Transfers {
    /// For each instruction, the address after it, and whether it ends a block.
    shapes: FxHashMap<u64, (u64, bool)>,
    /// How often each jump or branch has led to each address.
    jumps: FxHashMap<(u64, u64), u64>,
    callees: FxHashSet<u64>,
}

/// A basic block, or a loop by its header.
pub struct Part {
    pub address: u64,
    /// How often the instruction there has run.
    pub runs: u64,
    /// How often it was reached from outside.
    pub entries: u64,
    /// How many instructions have run in it, not counting those of its callees.
    pub instructions: u64,
}

impl Transfers {
    /// Notes that `step` has led to the address `to`.
    #[inline]
    pub fn note(&mut self, step: &Step, to: u64, is_first_run: bool) {
        let jumps = matches!(step.class, Class::Jump | Class::IndirectJump);
        let is_call = jumps && step.decoded.rd != 0;
        let ends_block = step.class == Class::Branch || jumps && !is_call;
        let is_return = step.class == Class::IndirectJump && step.decoded.rs1 == reg::RA;
        if is_first_run {
            self.shapes.insert(step.address, (step.next(), ends_block));
        }
        if is_call {
            self.callees.insert(to);
        } else if ends_block && !is_return {
            *self.jumps.entry((step.address, to)).or_default() += 1;
        }
    }

    /// The blocks and the loops, given the count of each instruction in the order of the addresses.
    pub fn blocks_and_loops(&self, counts: &[(u64, u64)]) -> (Vec<Part>, Vec<Part>) {
        let graph = self.graph(counts);
        let flow = ControlFlow::new(&graph);
        let loops = Loops::new(&flow, &Dominators::new(&flow));
        let part = |block: Block| &graph.blocks[block.as_u32() as usize - 1];
        let each_loop = loops.all().map(|each| {
            let header = loops.header(each);
            let repeats: u64 = (flow.predecessors(header).iter())
                .filter(|&&(from, _)| loops.contains(each, from))
                .map(|&(from, edge)| graph.edges[from.as_u32() as usize][edge as usize].1)
                .sum();
            let inside = loops.blocks(each).iter();
            Part {
                entries: part(header).runs.saturating_sub(repeats),
                instructions: inside.map(|&block| part(block).instructions).sum(),
                ..*part(header)
            }
        });
        let loops = each_loop.collect();
        (graph.blocks, loops)
    }

    fn graph(&self, counts: &[(u64, u64)]) -> Executed {
        let targets: FxHashSet<_> = self.jumps.keys().map(|&(_, to)| to).collect();
        let (mut blocks, mut edges) = (Vec::<Part>::new(), vec![Vec::new()]);
        let mut block_at = BTreeMap::new();
        // The address into which the last instruction falls, and how often that instruction ran.
        let mut falling = None::<(u64, u64)>;
        for &(address, runs) in counts {
            let fallen = falling.filter(|&(next, _)| next == address);
            let is_called = self.callees.contains(&address);
            if fallen.is_none() || is_called || targets.contains(&address) {
                let block = Block::from_u32(edges.len() as u32);
                if is_called || fallen.is_none() && !targets.contains(&address) {
                    edges[0].push((block, runs));
                }
                if let Some((_, count)) = fallen {
                    edges[blocks.len()].push((block, count));
                }
                edges.push(Vec::new());
                block_at.insert(address, block);
                blocks.push(Part {
                    address,
                    runs,
                    entries: runs,
                    instructions: 0,
                });
            }
            blocks.last_mut().expect("one has begun").instructions += runs;
            let (next, ends_block) = self.shapes[&address];
            falling = (!ends_block).then_some((next, runs));
        }
        for (&(from, to), &count) in &self.jumps {
            // A jump that faults leads to no block.
            if let Some((&to, (_, from))) =
                block_at.get(&to).zip(block_at.range(..=from).next_back())
            {
                edges[from.as_u32() as usize].push((to, count));
            }
        }
        Executed { blocks, edges }
    }
}

struct Executed {
    /// The blocks from number 1 on. Number 0 is the made-up entry.
    blocks: Vec<Part>,
    /// For each block, where it has led and how often.
    edges: Vec<Vec<(Block, u64)>>,
}

impl Graph for Executed {
    fn entry(&self) -> Block {
        Block::from_u32(0)
    }

    fn block_bound(&self) -> usize {
        self.edges.len()
    }

    fn edge_count(&self, block: Block) -> usize {
        self.edges[block.as_u32() as usize].len()
    }

    fn successor(&self, block: Block, edge: usize) -> Block {
        self.edges[block.as_u32() as usize][edge].0
    }
}
