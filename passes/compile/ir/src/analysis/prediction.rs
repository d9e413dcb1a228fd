//! Which way a terminator goes: by the weights of its edges, or else by a guess from it alone
//! (after Ball and Larus, 1993).

use smallvec::{SmallVec, smallvec};

use crate::{Block, Exit, Function, Op};

impl Function {
    /// How likely each edge of `block` is to be taken, beside the others.
    pub fn edge_weights(&self, block: Block) -> SmallVec<[f32; 2]> {
        let terminator = self.terminator(block);
        if terminator.edges.iter().all(|edge| edge.weight > 0) {
            return terminator
                .edges
                .iter()
                .map(|edge| edge.weight as f32)
                .collect();
        }
        let first = match (&terminator.exit, terminator.operand) {
            (
                Exit::Branch {
                    likely: Some(likely),
                },
                _,
            ) => {
                if *likely {
                    0.95
                } else {
                    0.05
                }
            }
            // Values are seldom equal, pointers seldom null, and numbers seldom negative.
            (Exit::Branch { .. }, Some(condition)) => match self.operation(condition) {
                Some((Op::Eq | Op::FEq, _)) => 0.35,
                Some((Op::Ne | Op::FNe, _)) => 0.65,
                Some((Op::SLt | Op::SLe, &[_, bound])) if self.as_number(bound) == Some(0) => 0.3,
                Some((Op::SGt | Op::SGe, &[_, bound])) if self.as_number(bound) == Some(0) => 0.7,
                Some((op, _)) if op.is_comparison() || op == Op::And => 0.5,
                _ if self.type_of(condition) == self.pointer_type() => 0.65,
                _ => 0.5,
            },
            _ => return smallvec![1.0; terminator.edges.len()],
        };
        smallvec![first, 1.0 - first]
    }
}
