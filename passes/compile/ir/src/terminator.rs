//! How a basic block ends.

use callpipe_core::{Name, Origin};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::{Block, Type, Value};

/// A way to another block, with a value for each of that block's parameters.
///
/// Two edges are equal if taking either has the same effect, whatever their weights.
#[derive(Clone, Debug, Eq)]
pub struct Edge {
    /// Where it leads.
    pub block: Block,
    /// The values, all read before any parameter is set.
    pub args: SmallVec<[Value; 4]>,
    /// How often it is taken beside the other edges of its terminator, or 0 if that is not known.
    pub weight: u32,
}

impl Edge {
    /// An edge of unknown weight.
    pub fn new(block: Block, args: impl IntoIterator<Item = Value>) -> Self {
        Self {
            block,
            args: args.into_iter().collect(),
            weight: 0,
        }
    }
}

impl PartialEq for Edge {
    fn eq(&self, other: &Self) -> bool {
        self.block == other.block && self.args == other.args
    }
}

impl From<Block> for Edge {
    fn from(block: Block) -> Self {
        Self::new(block, [])
    }
}

/// A range of values for which a `switch` takes one edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    /// The first value, as a signed number.
    pub low: i64,
    /// The last value, no less than the first.
    pub high: i64,
    /// The index of the edge.
    pub edge: usize,
}

/// How a terminator chooses among its edges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// Takes the only edge.
    Jump,
    /// Takes the first edge if the operand, an integer, is not zero, and otherwise the second.
    Branch {
        /// Whether the first edge is the usual one, if the source says.
        likely: Option<bool>,
    },
    /// Takes the edge of the case that holds the operand, an `i32` or `i64`, or else the first
    /// edge. The cases are sorted and apart.
    Switch(Vec<Case>),
    /// Takes the edge whose label has the operand as its address; there is a label for each edge.
    /// A function has at most one of these, which all its computed `goto`s jump to.
    IndirectJump(Vec<Name>),
    /// Returns the operand, if there is one.
    Return,
    /// Stops the program with a signal.
    Trap,
    /// Is never reached.
    Unreachable,
}

/// The end of a basic block.
#[derive(Clone, Debug, PartialEq)]
pub struct Terminator {
    /// How it chooses an edge.
    pub exit: Exit,
    /// The value that it tests or returns.
    pub operand: Option<Value>,
    /// Where it can go. Several edges may lead to one block.
    pub edges: SmallVec<[Edge; 2]>,
    /// The source text that it stands for.
    pub origin: Origin,
}

impl Terminator {
    fn new(exit: Exit, operand: Option<Value>, edges: SmallVec<[Edge; 2]>) -> Self {
        Self {
            exit,
            operand,
            edges,
            origin: Origin::NONE,
        }
    }

    /// See [`Exit::Jump`].
    pub fn jump(edge: impl Into<Edge>) -> Self {
        let edge = Edge {
            weight: 0,
            ..edge.into()
        };
        Self::new(Exit::Jump, None, smallvec![edge])
    }

    /// See [`Exit::Branch`].
    pub fn branch(condition: Value, if_true: impl Into<Edge>, if_false: impl Into<Edge>) -> Self {
        Self::new(
            Exit::Branch { likely: None },
            Some(condition),
            [if_true.into(), if_false.into()].into(),
        )
    }

    /// A `switch` on `value` of type `ty`, from inclusive ranges that are apart, in any order.
    /// Only the low bits of the bounds count, so they may be signed or unsigned.
    pub fn switch(
        value: Value,
        ty: Type,
        ranges: impl IntoIterator<Item = (i128, i128, Block)>,
        default: Block,
    ) -> Self {
        let mut edges: SmallVec<[Edge; 2]> = smallvec![default.into()];
        let mut edge_of = rustc_hash::FxHashMap::from_iter([(default, 0)]);
        let mut cases = Vec::new();
        for (low, high, block) in ranges {
            let edge = *edge_of.entry(block).or_insert_with(|| {
                edges.push(block.into());
                edges.len() - 1
            });
            let (low, high) = (ty.wrap(low) as i64, ty.wrap(high) as i64);
            if low <= high {
                cases.push(Case { low, high, edge });
            } else {
                // An unsigned range that crosses the middle is two signed ones.
                let max = i64::MAX >> (64 - ty.bits());
                cases.extend([
                    Case {
                        low,
                        high: max,
                        edge,
                    },
                    Case {
                        low: !max,
                        high,
                        edge,
                    },
                ]);
            }
        }
        cases.sort_unstable_by_key(|case| case.low);
        Self::new(Exit::Switch(cases), Some(value), edges)
    }

    /// See [`Exit::IndirectJump`]. Each label must also be in [`Function::labels`](crate::Function::labels).
    pub fn indirect_jump(address: Value, targets: impl IntoIterator<Item = (Name, Block)>) -> Self {
        let (labels, edges) = targets
            .into_iter()
            .map(|(label, block)| (label, Edge::from(block)))
            .unzip();
        Self::new(Exit::IndirectJump(labels), Some(address), edges)
    }

    /// See [`Exit::Return`].
    pub fn ret(value: Option<Value>) -> Self {
        Self::new(Exit::Return, value, SmallVec::new())
    }

    /// See [`Exit::Trap`].
    pub fn trap() -> Self {
        Self::new(Exit::Trap, None, SmallVec::new())
    }

    /// See [`Exit::Unreachable`].
    pub fn unreachable() -> Self {
        Self::new(Exit::Unreachable, None, SmallVec::new())
    }

    /// The same with `origin`.
    #[must_use]
    pub fn at(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// The index of the edge that a branch or switch takes when its operand is `number`.
    pub fn edge_taken(&self, number: i128) -> Option<usize> {
        match &self.exit {
            Exit::Branch { .. } => Some(usize::from(number == 0)),
            Exit::Switch(cases) => {
                let case = cases.get(cases.partition_point(|case| i128::from(case.high) < number));
                Some(
                    case.filter(|case| i128::from(case.low) <= number)
                        .map_or(0, |case| case.edge),
                )
            }
            _ => None,
        }
    }

    /// The value that it tests, if it is a `branch`.
    pub fn condition(&self) -> Option<Value> {
        match self.exit {
            Exit::Branch { .. } => self.operand,
            _ => None,
        }
    }

    /// Whether it chooses among edges that all have weights.
    pub fn is_measured(&self) -> bool {
        self.edges.len() > 1 && self.edges.iter().all(|edge| edge.weight > 0)
    }

    /// Gives the edges weights in proportion to `counts`, or none if all of those are 0. An edge
    /// that was never taken weighs 1, which should be little beside one that was taken once. So the
    /// counts are multiplied by 1,000, or by the largest power of ten below that which fits.
    pub fn set_weights(&mut self, counts: &[u64]) {
        let most = u128::from(counts.iter().copied().max().unwrap_or(0));
        let mut divisor = 1;
        while most * 1000 / divisor > u32::MAX.into() {
            divisor *= 10;
        }
        for (edge, &count) in self.edges.iter_mut().zip(counts) {
            let weight = (u128::from(count) * 1000 / divisor) as u32;
            edge.weight = weight.max((most > 0).into());
        }
    }

    /// Exchanges the edges of a `branch`, for a condition that has been inverted.
    pub fn swap_edges(&mut self) {
        if let Exit::Branch { likely } = &mut self.exit {
            *likely = likely.map(|likely| !likely);
            self.edges.swap(0, 1);
        }
    }

    /// Makes it a jump along one of its edges.
    pub fn always_take(&mut self, edge: usize) {
        *self = Self::jump(self.edges[edge].clone()).at(self.origin);
    }

    /// The blocks that the edges lead to.
    pub fn successors(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator + '_ {
        self.edges.iter().map(|edge| edge.block)
    }

    /// The operand and the arguments of every edge.
    pub fn uses(&self) -> impl Iterator<Item = Value> + '_ {
        self.operand
            .into_iter()
            .chain(self.edges.iter().flat_map(|edge| edge.args.iter().copied()))
    }

    /// As [`Terminator::uses`], for changing them.
    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.operand
            .iter_mut()
            .chain(self.edges.iter_mut().flat_map(|edge| &mut edge.args))
    }
}
