//! A worklist solver for dataflow problems, forwards or backwards.
//!
//! It starts optimistic: a path along which nothing has arrived yet takes no part in a join. So a
//! problem needs no fact that means "everything", and what holds around a loop is found.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;

use crate::{Block, Function};

/// The way in which facts flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the entry, along the edges.
    Forward,
    /// From the exits, against the edges. A loop that never ends counts as having an exit.
    Backward,
}

/// A dataflow problem. [`Solution::new`] ends if a fact can be weakened by
/// [`join`](Dataflow::join) only a finite number of times.
///
/// Liveness, which flows backwards and joins by union:
///
/// ```
/// use std::collections::BTreeSet;
///
/// use callpipe_ir::analysis::{Dataflow, Direction, Solution};
/// use callpipe_ir::{Block, Function, Value};
///
/// struct Liveness;
///
/// impl Dataflow for Liveness {
///     type Fact = BTreeSet<Value>;
///     const DIRECTION: Direction = Direction::Backward;
///
///     fn boundary(&self) -> Self::Fact {
///         BTreeSet::new()
///     }
///
///     fn join(&self, live: &mut Self::Fact, other: &Self::Fact) {
///         live.extend(other);
///     }
///
///     fn across_block(&self, function: &Function, block: Block, live: &mut Self::Fact) {
///         live.extend(function.terminator(block).uses());
///         for inst in function.insts(block).collect::<Vec<_>>().into_iter().rev() {
///             function[inst].result.map(|result| live.remove(&result));
///             live.extend(&function[inst].args);
///         }
///         live.retain(|value| !function.parameters(block).contains(value));
///         live.retain(|&value| !function.is_constant(value));
///     }
/// }
///
/// let function = Function::parse(
///     "function @wait(i64 %flag, i32 %once, i32 %result) -> i32 {
///        store i32 %flag, %once
///        jump b1
///      b1:
///        %1: i32 = load volatile i32 %flag
///        branch %1, b1, b2
///      b2:
///        return %result
///      }",
/// )?;
/// let &[flag, _, result] = function.parameters(function.entry()) else { panic!() };
/// let live = Solution::new(&function, &Liveness);
/// assert_eq!(live.at_end(function.blocks()[1]), Some(&[flag, result].into()));
/// assert_eq!(live.at_start(function.blocks()[2]), Some(&[result].into()));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub trait Dataflow {
    /// What is known at one point.
    type Fact: Clone + PartialEq;
    /// The way in which facts flow.
    const DIRECTION: Direction;

    /// What is known where the flow begins.
    fn boundary(&self) -> Self::Fact;

    /// Weakens `fact` so that it also covers the paths of `other`.
    fn join(&self, fact: &mut Self::Fact, other: &Self::Fact);

    /// Carries `fact` from one end of `block` to the other.
    fn across_block(&self, function: &Function, block: Block, fact: &mut Self::Fact);

    /// Carries `fact` over the edge of `from` with this index. This is where to learn from a
    /// branch, and to tie arguments to parameters.
    fn across_edge(
        &self,
        _function: &Function,
        _from: Block,
        _edge: usize,
        _fact: &mut Self::Fact,
    ) {
    }
}

/// The facts at both ends of each block. An unreachable block has none.
pub struct Solution<Fact: Clone> {
    starts: SecondaryMap<Block, Option<Fact>>,
    ends: SecondaryMap<Block, Option<Fact>>,
}

impl<Fact: Clone + PartialEq> Solution<Fact> {
    /// Iterates `problem` to its fixed point.
    pub fn new<P: Dataflow<Fact = Fact>>(function: &Function, problem: &P) -> Self {
        let flow = function.control_flow();
        let order = flow.reverse_postorder();
        let is_forward = P::DIRECTION == Direction::Forward;
        let mut inputs = SecondaryMap::<Block, Option<Fact>>::new();
        let mut outputs = SecondaryMap::new();
        // Positions in reverse postorder: taking the lowest, or backwards the highest, lets a
        // block wait for most of what flows into it.
        let mut work = BTreeSet::new();
        let is_root = |block: &&Block| match P::DIRECTION {
            Direction::Forward => **block == function.entry(),
            Direction::Backward => function.terminator(**block).edges.is_empty(),
        };
        for &root in order.iter().filter(is_root) {
            inputs[root] = Some(problem.boundary());
            work.insert(flow.position(root));
        }
        let mut endless = order.iter().rev().copied();
        loop {
            let next = if is_forward {
                work.pop_first()
            } else {
                work.pop_last()
            };
            let next = next.map(|position| order[position]);
            let Some(block) = next.or_else(|| endless.find(|&block| inputs[block].is_none()))
            else {
                break;
            };
            let mut fact = inputs[block]
                .get_or_insert_with(|| problem.boundary())
                .clone();
            problem.across_block(function, block, &mut fact);
            let mut send = |from, edge, receiver: Block| {
                let mut sent = fact.clone();
                problem.across_edge(function, from, edge, &mut sent);
                if let Some(known) = &inputs[receiver] {
                    problem.join(&mut sent, known);
                }
                if inputs[receiver].as_ref() != Some(&sent) {
                    inputs[receiver] = Some(sent);
                    work.insert(flow.position(receiver));
                }
            };
            if is_forward {
                for (edge, successor) in function.terminator(block).successors().enumerate() {
                    send(block, edge, successor);
                }
            } else {
                for &(from, edge) in flow.predecessors(block) {
                    send(from, edge as usize, from);
                }
            }
            outputs[block] = Some(fact);
        }
        let (starts, ends) = if is_forward {
            (inputs, outputs)
        } else {
            (outputs, inputs)
        };
        Self { starts, ends }
    }

    /// What holds before the first instruction of `block`.
    pub fn at_start(&self, block: Block) -> Option<&Fact> {
        self.starts[block].as_ref()
    }

    /// What holds at the terminator of `block`.
    pub fn at_end(&self, block: Block) -> Option<&Fact> {
        self.ends[block].as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The blocks that every path has gone through.
    struct OnEveryPath<const FORWARD: bool>;

    impl<const FORWARD: bool> Dataflow for OnEveryPath<FORWARD> {
        type Fact = BTreeSet<Block>;
        const DIRECTION: Direction = if FORWARD {
            Direction::Forward
        } else {
            Direction::Backward
        };

        fn boundary(&self) -> Self::Fact {
            BTreeSet::new()
        }

        fn join(&self, fact: &mut Self::Fact, other: &Self::Fact) {
            fact.retain(|block| other.contains(block));
        }

        fn across_block(&self, _: &Function, block: Block, fact: &mut Self::Fact) {
            fact.insert(block);
        }
    }

    #[test]
    fn it_finds_the_dominators_of_every_small_graph() {
        const BLOCKS: u32 = 3;
        for number in 0..BLOCKS.pow(2 * BLOCKS + 2) {
            let target = |digit: u32| 1 + number / BLOCKS.pow(digit) % BLOCKS;
            let branch = |block| {
                format!(
                    "branch %c, b{}, b{}\n",
                    target(2 * block),
                    target(2 * block + 1)
                )
            };
            let rest: String = (1..=BLOCKS)
                .map(|block| format!("b{block}:\n{}", branch(block)))
                .collect();
            let function =
                Function::parse(&format!("function @f(i32 %c) {{\n{}{rest}}}", branch(0))).unwrap();
            let (flow, dominators) = (function.control_flow(), function.dominators());
            let forwards = Solution::new(&function, &OnEveryPath::<true>);
            // No block returns, so going backwards has only endless loops to start from.
            let backwards = Solution::new(&function, &OnEveryPath::<false>);
            for &block in function.blocks() {
                let above = std::iter::successors(Some(block), |&block| dominators.parent(block));
                let expected = flow.is_reachable(block).then(|| above.collect());
                assert_eq!(forwards.at_end(block), expected.as_ref(), "{function}");
                assert_eq!(
                    backwards.at_start(block).is_some(),
                    flow.is_reachable(block)
                );
            }
        }
    }
}
