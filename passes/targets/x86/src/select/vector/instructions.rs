//! The operations on lanes that are one instruction.

use callpipe_ir::{Lane, LaneOp};
use iced_x86::Mnemonic::{self, *};

use crate::features::{Feature, Features};

/// No instruction.
const NO: Mnemonic = INVALID;

/// For lanes of 8, 16, 32 and 64 bits. A shift moves each lane by an amount of its own.
fn row(op: LaneOp) -> [Mnemonic; 4] {
    match op {
        LaneOp::Add => [Paddb, Paddw, Paddd, Paddq],
        LaneOp::Sub => [Psubb, Psubw, Psubd, Psubq],
        LaneOp::Mul => [NO, Pmullw, Pmulld, NO],
        LaneOp::SMulHigh => [NO, Pmulhw, NO, NO],
        LaneOp::UMulHigh => [NO, Pmulhuw, NO, NO],
        LaneOp::And => [Pand; 4],
        LaneOp::Or => [Por; 4],
        LaneOp::Xor => [Pxor; 4],
        LaneOp::Shl => [NO, NO, Vpsllvd, Vpsllvq],
        LaneOp::LShr => [NO, NO, Vpsrlvd, Vpsrlvq],
        LaneOp::AShr => [NO, NO, Vpsravd, NO],
        LaneOp::Eq => [Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq],
        LaneOp::SGt => [Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq],
        LaneOp::SMin => [Pminsb, Pminsw, Pminsd, NO],
        LaneOp::SMax => [Pmaxsb, Pmaxsw, Pmaxsd, NO],
        LaneOp::UMin => [Pminub, Pminuw, Pminud, NO],
        LaneOp::UMax => [Pmaxub, Pmaxuw, Pmaxud, NO],
        LaneOp::Abs => [Pabsb, Pabsw, Pabsd, NO],
        LaneOp::SAddSat => [Paddsb, Paddsw, NO, NO],
        LaneOp::UAddSat => [Paddusb, Paddusw, NO, NO],
        LaneOp::SSubSat => [Psubsb, Psubsw, NO, NO],
        LaneOp::USubSat => [Psubusb, Psubusw, NO, NO],
        LaneOp::UAverage => [Pavgb, Pavgw, NO, NO],
        LaneOp::FAdd => [NO, NO, Addps, Addpd],
        LaneOp::FSub => [NO, NO, Subps, Subpd],
        LaneOp::FMul => [NO, NO, Mulps, Mulpd],
        LaneOp::FDiv => [NO, NO, Divps, Divpd],
        LaneOp::FSqrt => [NO, NO, Sqrtps, Sqrtpd],
        _ => [NO; 4],
    }
}

/// The extension that brought an instruction of the table, unless SSE2 has it.
fn extension(mnemonic: Mnemonic) -> Option<Feature> {
    match mnemonic {
        Pabsb | Pabsw | Pabsd => Some(Feature::Ssse3),
        Pmulld | Pcmpeqq | Pminsb | Pminsd | Pmaxsb | Pmaxsd | Pminuw | Pminud | Pmaxuw
        | Pmaxud => Some(Feature::Sse41),
        Pcmpgtq => Some(Feature::Sse42),
        Vpsllvd | Vpsllvq | Vpsrlvd | Vpsrlvq | Vpsravd => Some(Feature::Avx2),
        _ => None,
    }
}

/// The entry for `lane` in a row by width.
pub fn by_width<T: Copy>(lane: Lane, row: [T; 4]) -> T {
    row[lane.bytes().ilog2() as usize]
}

/// The instruction that does `op` in each lane, if the processor has one.
pub fn instruction(op: LaneOp, lane: Lane, features: Features) -> Option<Mnemonic> {
    let mnemonic = by_width(lane, row(op));
    (mnemonic != NO && extension(mnemonic).is_none_or(|it| features.has(it))).then_some(mnemonic)
}

/// The instruction that shifts all lanes by one amount. Every processor has the same.
pub fn uniform_shift(op: LaneOp, lane: Lane) -> Option<Mnemonic> {
    let row = match op {
        LaneOp::Shl => [NO, Psllw, Pslld, Psllq],
        LaneOp::LShr => [NO, Psrlw, Psrld, Psrlq],
        _ => [NO, Psraw, Psrad, NO],
    };
    Some(by_width(lane, row)).filter(|&mnemonic| mnemonic != NO)
}

/// The instruction that interleaves the low or the high lanes of two registers.
pub fn unpack(lane: Lane, is_high: bool) -> Mnemonic {
    match is_high {
        true => by_width(lane, [Punpckhbw, Punpckhwd, Punpckhdq, Punpckhqdq]),
        false => by_width(lane, [Punpcklbw, Punpcklwd, Punpckldq, Punpcklqdq]),
    }
}

/// The instruction of SSE4.1 that extends integers.
pub fn extend(from: Lane, to: Lane, is_signed: bool) -> Mnemonic {
    let [signed, unsigned] = match (from, to) {
        (Lane::I8, Lane::I16) => [Pmovsxbw, Pmovzxbw],
        (Lane::I8, Lane::I32) => [Pmovsxbd, Pmovzxbd],
        (Lane::I8, _) => [Pmovsxbq, Pmovzxbq],
        (Lane::I16, Lane::I32) => [Pmovsxwd, Pmovzxwd],
        (Lane::I16, _) => [Pmovsxwq, Pmovzxwq],
        _ => [Pmovsxdq, Pmovzxdq],
    };
    if is_signed { signed } else { unsigned }
}
