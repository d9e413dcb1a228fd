//! Natural loops: a header, and the blocks that reach a back edge to it without passing it.
//!
//! A cycle that can be entered at two blocks has no such header, and counts only for
//! [`Loops::with_side_entries`].

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use super::{ControlFlow, Dominators};
use crate::Block;

/// One of a function's [`Loops`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

struct LoopData {
    header: Block,
    parent: Option<Loop>,
    depth: u32,
    blocks: Vec<Block>,
}

/// The loops of a function, and how they nest.
pub struct Loops {
    loops: PrimaryMap<Loop, LoopData>,
    innermost: SecondaryMap<Block, PackedOption<Loop>>,
}

impl Loops {
    /// Finds the loops.
    pub fn new(flow: &ControlFlow, dominators: &Dominators) -> Self {
        Self::find(flow, usize::MAX, |header, block| {
            dominators.dominates(header, block)
        })
        .expect("no nest is that deep")
    }

    /// Finds the cycles with several ways in too (Havlak, 1997). The header is the way that a
    /// depth-first search takes first. That serves estimates, but not moving code.
    /// In a tangle of `goto`s such loops nest very deeply and say nothing, so then it gives `None`.
    pub fn with_side_entries(flow: &ControlFlow) -> Option<Self> {
        const DEEPEST: usize = 16;
        Self::find(flow, DEEPEST, |header, block| {
            flow.is_ancestor(header, block)
        })
    }

    fn find(
        flow: &ControlFlow,
        deepest: usize,
        encloses: impl Fn(Block, Block) -> bool,
    ) -> Option<Self> {
        let mut found = Self {
            loops: PrimaryMap::new(),
            innermost: SecondaryMap::new(),
        };

        let mut work = Vec::new();
        // Inner headers come later in reverse postorder, so inner loops are found first.
        for &header in flow.reverse_postorder().iter().rev() {
            let predecessors = |block| {
                let all = flow.predecessors(block).iter().map(|&(from, _)| from);
                all.filter(|&from| encloses(header, from))
            };
            work.extend(predecessors(header));
            if work.is_empty() {
                continue;
            }
            let this = found.loops.push(LoopData {
                header,
                parent: None,
                depth: 1,
                blocks: Vec::new(),
            });
            found.innermost[header] = this.into();
            while let Some(block) = work.pop() {
                let Some((depth, outermost)) = found.around(block).enumerate().last() else {
                    found.innermost[block] = this.into();
                    work.extend(predecessors(block));
                    continue;
                };
                if depth >= deepest {
                    return None;
                } else if outermost != this {
                    found.loops[outermost].parent = Some(this);
                    work.extend(predecessors(found.header(outermost)));
                }
            }
        }
        for each in found.loops.keys().rev() {
            found.loops[each].depth = found
                .parent(each)
                .map_or(1, |parent| found.loops[parent].depth + 1);
        }
        for &block in flow.reverse_postorder() {
            let mut around = found.innermost(block);
            while let Some(each) = around {
                found.loops[each].blocks.push(block);
                around = found.parent(each);
            }
        }
        Some(found)
    }

    /// The blocks of `each` and of the loops inside it, in reverse postorder.
    pub fn blocks(&self, each: Loop) -> &[Block] {
        &self.loops[each].blocks
    }

    /// The loop that `block` is the header of.
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.innermost(block)
            .filter(|&each| self.header(each) == block)
    }

    /// Every loop, each before the loops around it.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = Loop> + ExactSizeIterator + use<> {
        self.loops.keys()
    }

    /// The block through which `each` is entered.
    pub fn header(&self, each: Loop) -> Block {
        self.loops[each].header
    }

    /// The loop right around `each`.
    pub fn parent(&self, each: Loop) -> Option<Loop> {
        self.loops[each].parent
    }

    /// The smallest loop that holds `block`.
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.innermost[block].expand()
    }

    /// The loops that hold `block`, from the inside out.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Loop> + '_ {
        std::iter::successors(self.innermost(block), |&each| self.parent(each))
    }

    /// Whether `block` is in `each`, or in a loop inside it.
    pub fn contains(&self, each: Loop, block: Block) -> bool {
        self.around(block).any(|around| around == each)
    }

    /// How many loops hold `block`.
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block)
            .map_or(0, |each| self.loops[each].depth)
    }
}
