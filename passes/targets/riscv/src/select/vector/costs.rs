//! What the vector extension can do, and in how many instructions.

use std::sync::Arc;

use callpipe_analysis::{VectorOperation, VectorUnit};
use callpipe_ir::LaneOp;

use super::work::REGISTER_BITS;
use crate::isa::Extension;
use crate::target::Processor;

/// The vectors of `processor`. The subsets for embedded processors have none that code is made for.
pub fn vector_unit(processor: Processor) -> Option<VectorUnit> {
    processor.isa.has(Extension::V).then(|| VectorUnit {
        register_bytes: REGISTER_BITS / 8,
        is_scalable: true,
        // `v0` is for masks.
        registers: 31,
        widest: 8,
        cost: Arc::new(cost),
    })
}

fn cost(operation: VectorOperation) -> Option<u32> {
    use {LaneOp::*, VectorOperation::*};
    Some(match operation {
        Shuffle(_) | Reduce(Mul | FMul, _) => return None,
        Reduce(..) | Each(FUnordered, _) | Gather(_) => 3,
        Each(Abs, _) | Masked(_) | Strided(_) => 2,
        // Each step halves the lanes, after a `vsetvli`.
        Convert(Trunc, from, to) => 2 * (from.bits() / to.bits()).ilog2(),
        Each(..) | UniformShift(..) | Convert(..) | Contiguous(_) => 1,
    })
}
