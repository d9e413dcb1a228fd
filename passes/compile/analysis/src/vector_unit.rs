//! What a target can do with vectors, and at what cost.

use std::fmt;
use std::sync::Arc;

use callpipe_ir::{Lane, LaneOp};

/// A kind of work on vectors, for asking what it costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorOperation {
    /// An `each` whose last operand has these lanes. It is no conversion.
    Each(LaneOp, Lane),
    /// A shift of all lanes by one amount.
    UniformShift(LaneOp, Lane),
    /// An `each` that converts the first lane to the second.
    Convert(LaneOp, Lane, Lane),
    /// A `vload` or `vstore` of lanes that lie side by side.
    Contiguous(Lane),
    /// The same with a mask.
    Masked(Lane),
    /// A `vload` or `vstore` with any other stride, with or without a mask.
    Strided(Lane),
    /// A `gather`.
    Gather(Lane),
    /// A `shuffle` that reverses a register, or takes its lanes from two.
    Shuffle(Lane),
    /// A `reduce`.
    Reduce(LaneOp, Lane),
}

/// A target's vector registers and instructions.
#[derive(Clone)]
pub struct VectorUnit {
    /// The size of a register; if it is scalable, the size for each unit of `vscale`.
    pub register_bytes: u32,
    /// Whether loops should use scalable types. One instruction then handles a vector of
    /// [several registers](VectorUnit::widest); otherwise it is repeated for each.
    pub is_scalable: bool,
    /// How many registers can hold values.
    pub registers: u32,
    /// The most registers that one value may fill.
    pub widest: u32,
    /// About how many simple instructions an operation is worth, for each register of its widest
    /// lanes. It is `None` if the lanes would be handled one by one, which a scalable vector's
    /// cannot be.
    pub cost: Arc<dyn Fn(VectorOperation) -> Option<u32> + Send + Sync>,
}

impl fmt::Debug for VectorUnit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} registers of {} bytes",
            self.registers, self.register_bytes
        )
    }
}
