//! Natural loops: a header, and the blocks that reach a back edge to it without passing it.
//!
//! A cycle that can be entered at two blocks has no such header, and counts only for
//! [`Loops::with_side_entries`].

use std::ops::Range;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use super::{ControlFlow, Dominators};
use crate::Block;

/// One of a function's [`Loops`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

struct LoopData {
    header: Block,
    parent: Option<Loop>,
    depth: u32,
    height: u32,
    /// Its part of [`Loops::blocks`], which holds the parts of the loops inside it.
    span: Range<usize>,
}

/// The loops of a function, and how they nest.
pub struct Loops {
    loops: PrimaryMap<Loop, LoopData>,
    innermost: SecondaryMap<Block, PackedOption<Loop>>,
    blocks: Vec<Block>,
}

impl Loops {
    /// Finds the loops.
    pub fn new(flow: &ControlFlow, dominators: &Dominators) -> Self {
        Self::find(flow, |header, block| dominators.dominates(header, block))
    }

    /// Finds the cycles with several ways in too (Havlak, 1997). The header is the way that a
    /// depth-first search takes first. That serves estimates, but not moving code.
    /// In a tangle of `goto`s such loops nest very deeply and say nothing, so then it gives `None`.
    pub fn with_side_entries(flow: &ControlFlow) -> Option<Self> {
        const DEEPEST: u32 = 16;
        let found = Self::find(flow, |header, block| flow.is_ancestor(header, block));
        found
            .all()
            .all(|each| found.height(each) <= DEEPEST)
            .then_some(found)
    }

    pub(super) fn find(flow: &ControlFlow, encloses: impl Fn(Block, Block) -> bool) -> Self {
        let mut found = Self {
            loops: PrimaryMap::new(),
            innermost: SecondaryMap::new(),
            blocks: Vec::new(),
        };
        if !flow.has_cycle() {
            return found;
        }
        // A union-find forest, whose roots are the outermost loops so far.
        let mut above = PrimaryMap::<Loop, Loop>::new();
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
            let this = above.push(above.next_key());
            found.innermost[header] = this.into();
            let (mut size, mut height) = (1, 1);
            while let Some(block) = work.pop() {
                let Some(mut outermost) = found.innermost(block) else {
                    found.innermost[block] = this.into();
                    size += 1;
                    work.extend(predecessors(block));
                    continue;
                };
                while above[outermost] != outermost {
                    above[outermost] = above[above[outermost]];
                    outermost = above[outermost];
                }
                if outermost != this {
                    above[outermost] = this;
                    let inner = &mut found.loops[outermost];
                    inner.parent = Some(this);
                    size += inner.span.len();
                    height = height.max(inner.height + 1);
                    work.extend(predecessors(inner.header));
                }
            }
            found.loops.push(LoopData {
                header,
                parent: None,
                depth: 1,
                height,
                span: 0..size,
            });
        }
        found.lay_out(flow);
        found
    }

    /// Gives each loop its span, whose length it has already, and fills it.
    fn lay_out(&mut self, flow: &ControlFlow) {
        let mut filled = SecondaryMap::<Loop, usize>::new();
        for &block in flow.reverse_postorder() {
            let Some(each) = self.innermost(block) else {
                continue;
            };
            if self.header(each) == block {
                let size = self.loops[each].span.len();
                if let Some(parent) = self.parent(each) {
                    self.loops[each].depth = self.loops[parent].depth + 1;
                    filled[each] = filled[parent];
                    filled[parent] += size;
                } else {
                    filled[each] = self.blocks.len();
                    self.blocks.resize(filled[each] + size, block);
                }
                self.loops[each].span = filled[each]..filled[each] + size;
            }
            self.blocks[filled[each]] = block;
            filled[each] += 1;
        }
    }

    /// The blocks of `each` and of the loops inside it. The header is first, an inner loop's blocks
    /// are together, and in a natural loop each block comes after those that dominate it.
    pub fn blocks(&self, each: Loop) -> &[Block] {
        &self.blocks[self.loops[each].span.clone()]
    }

    /// How many levels of loops `each` is: 1 if none is inside it.
    pub fn height(&self, each: Loop) -> u32 {
        self.loops[each].height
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
        let start_of = |inner: Loop| self.loops[inner].span.start;
        self.innermost(block)
            .is_some_and(|inner| self.loops[each].span.contains(&start_of(inner)))
    }

    /// How many loops hold `block`.
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block)
            .map_or(0, |each| self.loops[each].depth)
    }
}
