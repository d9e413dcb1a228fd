//! What `select` can do with whole registers, and in about how many instructions.

use std::sync::Arc;

use callpipe_analysis::{VectorOperation, VectorUnit};
use callpipe_ir::{Lane, LaneOp};

use super::instructions::{by_width, instruction, uniform_shift};
use crate::features::{Feature, Features};

pub fn vector_unit(features: Features) -> VectorUnit {
    VectorUnit {
        register_bytes: features.vector_bytes().into(),
        is_scalable: false,
        registers: 14,
        widest: 8,
        cost: Arc::new(move |operation| cost(operation, features)),
    }
}

fn cost(operation: VectorOperation, features: Features) -> Option<u32> {
    use VectorOperation::*;
    let has = |feature| features.has(feature);
    match operation {
        Each(op, lane) => each(op, lane, features),
        UniformShift(op, lane) if uniform_shift(op, lane).is_some() => Some(1),
        UniformShift(LaneOp::AShr, _) => Some(4),
        UniformShift(..) => Some(2),
        Convert(op, from, to) => convert(op, from, to, features),
        Contiguous(_) => Some(1),
        // A masked load is quick everywhere, but a masked store is slow on AMD's processors.
        Masked(lane) => (has(Feature::Avx) && lane.bits() >= 32).then_some(4),
        // On many processors the gathers of AVX2 are no quicker than a load for each lane.
        Strided(_) | Gather(_) => None,
        Shuffle(lane) if lane.bits() >= 32 => Some(if has(Feature::Avx2) { 2 } else { 1 }),
        Shuffle(_) if has(Feature::Avx2) => Some(4),
        Shuffle(_) => has(Feature::Ssse3).then_some(3),
        // Floats must be joined in order.
        Reduce(_, lane) if lane.is_float() => None,
        Reduce(op, lane) => {
            let steps = (u32::from(features.vector_bytes()) / lane.bytes()).ilog2() + 1;
            Some(steps * (1 + each(op, lane, features)?))
        }
    }
}

fn each(op: LaneOp, lane: Lane, features: Features) -> Option<u32> {
    use LaneOp::*;
    let of = |op| each(op, lane, features);
    let has = |op| instruction(op, lane, features).is_some();
    Some(match op {
        FDiv | FSqrt => 6,
        Mul if lane == Lane::I32 && has(Mul) => 2,
        _ if has(op) => 1,
        FMulAdd => features.has(Feature::Fma).then_some(1)?,
        FNeg | FAbs | FEq | FNe | FLt | FLe | FGt | FGe | FUnordered => 1,
        FCopySign => 3,
        Select if features.has(Feature::Avx) => 2,
        Select => 3,
        Mul => by_width(lane, [6, 1, 6, 8]),
        UMulHigh if lane == Lane::I32 => 7,
        SMulHigh if lane == Lane::I32 => 7 + 6 * u32::from(!features.has(Feature::Sse41)),
        AShr if has(LShr) => 4,
        Eq => 3,
        SGt => 6,
        SLt => of(SGt)?,
        Ne => of(Eq)? + 1,
        SLe | SGe => of(SGt)? + 1,
        ULe | UGe if has(UMin) => 2,
        ULt | UGt => of(SGt)? + 2,
        ULe | UGe => of(SGt)? + 3,
        SMin | SMax => of(SGt)? + of(Select)?,
        UMin | UMax => of(UGt)? + of(Select)?,
        Abs => of(SGt)? + 2,
        UAddSat | USubSat => of(UMin)? + 2,
        SAddSat | SSubSat => 2 * of(SGt)? + of(Select)? + 5,
        UAverage => 4,
        _ => return None,
    })
}

fn convert(op: LaneOp, from: Lane, to: Lane, features: Features) -> Option<u32> {
    use LaneOp::*;
    Some(match (op, from, to) {
        (SExt | ZExt, ..) if features.has(Feature::Sse41) => 1,
        (ZExt, ..) if to.bits() == 2 * from.bits() => 1,
        (ZExt | SExt, ..) => 2,
        (Trunc, Lane::I64, Lane::I32) => 1,
        (Trunc, Lane::I32, Lane::I16) if !features.has(Feature::Sse41) => 3,
        (Trunc, ..) => 2,
        (SToF, Lane::I32, Lane::F32) | (FToS, Lane::F32, Lane::I32) => 1,
        (FConvert, ..) | (SToF, Lane::I32, _) | (FToS, _, Lane::I32) => 2,
        (UToF, Lane::I32, Lane::F32) => 6,
        (UToF, Lane::I32, _) => 3,
        _ => return None,
    })
}
