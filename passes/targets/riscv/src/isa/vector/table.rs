//! The vector instructions, by family. The numbers are those of the V specification's "Vector
//! Instruction Listing".

use super::operation::{Across, Addressing, Float, Fused, Integer, Operation, Relation, Shape};
use super::{Operand, Row, UNMASKED};

/// The major opcodes.
pub(super) const LOAD: u32 = 0x07;
pub(super) const STORE: u32 = 0x27;
pub(super) const ARITHMETIC: u32 = 0x57;

/// Each of the specification's spaces OPI, OPM and OPF has a `funct3` for a second operand that is
/// a vector, and adds 4 for one that is a scalar.
const I: u32 = 0;
const F: u32 = 1;
const M: u32 = 2;
const IMMEDIATE: u32 = 3;
const SCALAR: u32 = 4;

/// Whether the first and the second operand are signed.
type Signs = [bool; 2];
const S: Signs = [true, true];
const U: Signs = [false, false];
const SU: Signs = [true, false];
const US: Signs = [false, true];

const fn fused(scales_destination: bool, negates_product: bool, negates_addend: bool) -> Fused {
    Fused {
        scales_destination,
        negates_product,
        negates_addend,
    }
}

const MACC: Fused = fused(false, false, false);
const MSAC: Fused = fused(false, false, true);
const NMSAC: Fused = fused(false, true, false);
const NMACC: Fused = fused(false, true, true);
const MADD: Fused = fused(true, false, false);
const MSUB: Fused = fused(true, false, true);
const NMSUB: Fused = fused(true, true, false);
const NMADD: Fused = fused(true, true, true);

/// A name, its space and `funct6`, and a letter for each kind of second operand that it takes:
/// `v`, `x`, `f`, `i`, or `u` for an unsigned immediate.
type Family<T> = (&'static str, u32, u32, &'static str, T, Shape, Signs);

#[rustfmt::skip]
const INTEGER: &[Family<Integer>] = {
    use {Integer::*, Relation::*, Shape::*};
    &[
        ("vadd",      I, 0x00, "vxi", Add, Single, S),
        ("vsub",      I, 0x02, "vx",  Subtract, Single, S),
        ("vrsub",     I, 0x03, "xi",  ReverseSubtract, Single, S),
        ("vminu",     I, 0x04, "vx",  Minimum, Single, U),
        ("vmin",      I, 0x05, "vx",  Minimum, Single, S),
        ("vmaxu",     I, 0x06, "vx",  Maximum, Single, U),
        ("vmax",      I, 0x07, "vx",  Maximum, Single, S),
        ("vand",      I, 0x09, "vxi", And, Single, U),
        ("vor",       I, 0x0a, "vxi", Or, Single, U),
        ("vxor",      I, 0x0b, "vxi", Xor, Single, U),
        ("vadc",      I, 0x10, "vxi", AddWithCarry, Single, U),
        ("vmadc",     I, 0x11, "vxi", AddWithCarry, Test, U),
        ("vsbc",      I, 0x12, "vx",  SubtractWithBorrow, Single, U),
        ("vmsbc",     I, 0x13, "vx",  SubtractWithBorrow, Test, U),
        ("vmerge",    I, 0x17, "vxi", Merge, Single, U),
        ("vfmerge",   F, 0x17, "f",   Merge, Single, U),
        ("vmseq",     I, 0x18, "vxi", Compare(Equal), Test, U),
        ("vmsne",     I, 0x19, "vxi", Compare(NotEqual), Test, U),
        ("vmsltu",    I, 0x1a, "vx",  Compare(Less), Test, U),
        ("vmslt",     I, 0x1b, "vx",  Compare(Less), Test, S),
        ("vmsleu",    I, 0x1c, "vxi", Compare(LessOrEqual), Test, U),
        ("vmsle",     I, 0x1d, "vxi", Compare(LessOrEqual), Test, S),
        ("vmsgtu",    I, 0x1e, "xi",  Compare(Greater), Test, U),
        ("vmsgt",     I, 0x1f, "xi",  Compare(Greater), Test, S),
        ("vsaddu",    I, 0x20, "vxi", SaturatingAdd, Single, U),
        ("vsadd",     I, 0x21, "vxi", SaturatingAdd, Single, S),
        ("vssubu",    I, 0x22, "vx",  SaturatingSubtract, Single, U),
        ("vssub",     I, 0x23, "vx",  SaturatingSubtract, Single, S),
        ("vsll",      I, 0x25, "vxu", ShiftLeft, Single, U),
        ("vsmul",     I, 0x27, "vx",  FractionalMultiply, Single, S),
        ("vsrl",      I, 0x28, "vxu", ShiftRight, Single, U),
        ("vsra",      I, 0x29, "vxu", ShiftRight, Single, S),
        ("vssrl",     I, 0x2a, "vxu", ScalingShift, Single, U),
        ("vssra",     I, 0x2b, "vxu", ScalingShift, Single, S),
        ("vnsrl",     I, 0x2c, "vxu", ShiftRight, Narrowing, U),
        ("vnsra",     I, 0x2d, "vxu", ShiftRight, Narrowing, S),
        ("vnclipu",   I, 0x2e, "vxu", ScalingShift, Narrowing, U),
        ("vnclip",    I, 0x2f, "vxu", ScalingShift, Narrowing, S),
        ("vwredsumu", I, 0x30, "v",   Add, WideReduction, U),
        ("vwredsum",  I, 0x31, "v",   Add, WideReduction, S),
        ("vredsum",   M, 0x00, "v",   Add, Reduction, U),
        ("vredand",   M, 0x01, "v",   And, Reduction, U),
        ("vredor",    M, 0x02, "v",   Or, Reduction, U),
        ("vredxor",   M, 0x03, "v",   Xor, Reduction, U),
        ("vredminu",  M, 0x04, "v",   Minimum, Reduction, U),
        ("vredmin",   M, 0x05, "v",   Minimum, Reduction, S),
        ("vredmaxu",  M, 0x06, "v",   Maximum, Reduction, U),
        ("vredmax",   M, 0x07, "v",   Maximum, Reduction, S),
        ("vaaddu",    M, 0x08, "vx",  AveragingAdd, Single, U),
        ("vaadd",     M, 0x09, "vx",  AveragingAdd, Single, S),
        ("vasubu",    M, 0x0a, "vx",  AveragingSubtract, Single, U),
        ("vasub",     M, 0x0b, "vx",  AveragingSubtract, Single, S),
        ("vmandn",    M, 0x18, "v",   AndNot, Logic, U),
        ("vmand",     M, 0x19, "v",   And, Logic, U),
        ("vmor",      M, 0x1a, "v",   Or, Logic, U),
        ("vmxor",     M, 0x1b, "v",   Xor, Logic, U),
        ("vmorn",     M, 0x1c, "v",   OrNot, Logic, U),
        ("vmnand",    M, 0x1d, "v",   Nand, Logic, U),
        ("vmnor",     M, 0x1e, "v",   Nor, Logic, U),
        ("vmxnor",    M, 0x1f, "v",   Xnor, Logic, U),
        ("vdivu",     M, 0x20, "vx",  Divide, Single, U),
        ("vdiv",      M, 0x21, "vx",  Divide, Single, S),
        ("vremu",     M, 0x22, "vx",  Remainder, Single, U),
        ("vrem",      M, 0x23, "vx",  Remainder, Single, S),
        ("vmulhu",    M, 0x24, "vx",  MultiplyHigh, Single, U),
        ("vmul",      M, 0x25, "vx",  Multiply, Single, S),
        ("vmulhsu",   M, 0x26, "vx",  MultiplyHigh, Single, SU),
        ("vmulh",     M, 0x27, "vx",  MultiplyHigh, Single, S),
        ("vmadd",     M, 0x29, "vx",  MultiplyAdd(MADD), Single, S),
        ("vnmsub",    M, 0x2b, "vx",  MultiplyAdd(NMSUB), Single, S),
        ("vmacc",     M, 0x2d, "vx",  MultiplyAdd(MACC), Single, S),
        ("vnmsac",    M, 0x2f, "vx",  MultiplyAdd(NMSAC), Single, S),
        ("vwaddu",    M, 0x30, "vx",  Add, Widening, U),
        ("vwadd",     M, 0x31, "vx",  Add, Widening, S),
        ("vwsubu",    M, 0x32, "vx",  Subtract, Widening, U),
        ("vwsub",     M, 0x33, "vx",  Subtract, Widening, S),
        ("vwaddu",    M, 0x34, "vx",  Add, Wide, U),
        ("vwadd",     M, 0x35, "vx",  Add, Wide, S),
        ("vwsubu",    M, 0x36, "vx",  Subtract, Wide, U),
        ("vwsub",     M, 0x37, "vx",  Subtract, Wide, S),
        ("vwmulu",    M, 0x38, "vx",  Multiply, Widening, U),
        ("vwmulsu",   M, 0x3a, "vx",  Multiply, Widening, SU),
        ("vwmul",     M, 0x3b, "vx",  Multiply, Widening, S),
        ("vwmaccu",   M, 0x3c, "vx",  MultiplyAdd(MACC), Widening, U),
        ("vwmacc",    M, 0x3d, "vx",  MultiplyAdd(MACC), Widening, S),
        ("vwmaccus",  M, 0x3e, "x",   MultiplyAdd(MACC), Widening, SU),
        ("vwmaccsu",  M, 0x3f, "vx",  MultiplyAdd(MACC), Widening, US),
    ]
};

#[rustfmt::skip]
const FLOAT: &[Family<Float>] = {
    use {Float::*, Relation::*, Shape::*};
    &[
        ("vfadd",      F, 0x00, "vf", Add, Single, U),
        ("vfredusum",  F, 0x01, "v",  Add, Reduction, U),
        ("vfsub",      F, 0x02, "vf", Subtract, Single, U),
        ("vfredosum",  F, 0x03, "v",  Add, Reduction, U),
        ("vfmin",      F, 0x04, "vf", Minimum, Single, U),
        ("vfredmin",   F, 0x05, "v",  Minimum, Reduction, U),
        ("vfmax",      F, 0x06, "vf", Maximum, Single, U),
        ("vfredmax",   F, 0x07, "v",  Maximum, Reduction, U),
        ("vfsgnj",     F, 0x08, "vf", CopySign, Single, U),
        ("vfsgnjn",    F, 0x09, "vf", CopyOppositeSign, Single, U),
        ("vfsgnjx",    F, 0x0a, "vf", MultiplySigns, Single, U),
        ("vmfeq",      F, 0x18, "vf", Compare(Equal), Test, U),
        ("vmfle",      F, 0x19, "vf", Compare(LessOrEqual), Test, U),
        ("vmflt",      F, 0x1b, "vf", Compare(Less), Test, U),
        ("vmfne",      F, 0x1c, "vf", Compare(NotEqual), Test, U),
        ("vmfgt",      F, 0x1d, "f",  Compare(Greater), Test, U),
        ("vmfge",      F, 0x1f, "f",  Compare(GreaterOrEqual), Test, U),
        ("vfdiv",      F, 0x20, "vf", Divide, Single, U),
        ("vfrdiv",     F, 0x21, "f",  ReverseDivide, Single, U),
        ("vfmul",      F, 0x24, "vf", Multiply, Single, U),
        ("vfrsub",     F, 0x27, "f",  ReverseSubtract, Single, U),
        ("vfmadd",     F, 0x28, "vf", MultiplyAdd(MADD), Single, U),
        ("vfnmadd",    F, 0x29, "vf", MultiplyAdd(NMADD), Single, U),
        ("vfmsub",     F, 0x2a, "vf", MultiplyAdd(MSUB), Single, U),
        ("vfnmsub",    F, 0x2b, "vf", MultiplyAdd(NMSUB), Single, U),
        ("vfmacc",     F, 0x2c, "vf", MultiplyAdd(MACC), Single, U),
        ("vfnmacc",    F, 0x2d, "vf", MultiplyAdd(NMACC), Single, U),
        ("vfmsac",     F, 0x2e, "vf", MultiplyAdd(MSAC), Single, U),
        ("vfnmsac",    F, 0x2f, "vf", MultiplyAdd(NMSAC), Single, U),
        ("vfwadd",     F, 0x30, "vf", Add, Widening, U),
        ("vfwredusum", F, 0x31, "v",  Add, WideReduction, U),
        ("vfwsub",     F, 0x32, "vf", Subtract, Widening, U),
        ("vfwredosum", F, 0x33, "v",  Add, WideReduction, U),
        ("vfwadd",     F, 0x34, "vf", Add, Wide, U),
        ("vfwsub",     F, 0x36, "vf", Subtract, Wide, U),
        ("vfwmul",     F, 0x38, "vf", Multiply, Widening, U),
        ("vfwmacc",    F, 0x3c, "vf", MultiplyAdd(MACC), Widening, U),
        ("vfwnmacc",   F, 0x3d, "vf", MultiplyAdd(NMACC), Widening, U),
        ("vfwmsac",    F, 0x3e, "vf", MultiplyAdd(MSAC), Widening, U),
        ("vfwnmsac",   F, 0x3f, "vf", MultiplyAdd(NMSAC), Widening, U),
    ]
};

#[rustfmt::skip]
const ACROSS: &[Family<Across>] = {
    use {Across::*, Shape::*};
    &[
        ("vrgather",     I, 0x0c, "vxu", Gather, Single, U),
        ("vrgatherei16", I, 0x0e, "v",   Gather, ByHalves, U),
        ("vslideup",     I, 0x0e, "xu",  SlideUp, Single, U),
        ("vslidedown",   I, 0x0f, "xu",  SlideDown, Single, U),
        ("vslide1up",    M, 0x0e, "x",   PushUp, Single, U),
        ("vslide1down",  M, 0x0f, "x",   PushDown, Single, U),
        ("vfslide1up",   F, 0x0e, "f",   PushUp, Single, U),
        ("vfslide1down", F, 0x0f, "f",   PushDown, Single, U),
    ]
};

/// An instruction with fewer than two sources: its name, `funct3`, `funct6`, and the number in the
/// place of `vs1`.
type Unary = (
    &'static str,
    u32,
    u32,
    u32,
    &'static [Operand],
    Operation,
    Shape,
);

#[rustfmt::skip]
const UNARY: &[Unary] = {
    use {Across::*, Operand::*, Shape::{ByMask, FromMask, Logic, Narrowing, Scalar, Single, Widening}};
    use Operation::{Across as A, Float as R, Integer as Z};
    const USUAL: &[Operand] = &[Vd, Vs2, Mask];
    &[
        ("vmv.v.v",          I,          0x17, 0,  &[Vd, Vs1], Z(Integer::Second), Single),
        ("vmv.v.x",          I + SCALAR, 0x17, 0,  &[Vd, Rs1], Z(Integer::Second), Single),
        ("vmv.v.i",          IMMEDIATE,  0x17, 0,  &[Vd, Signed], Z(Integer::Second), Single),
        ("vfmv.v.f",         F + SCALAR, 0x17, 0,  &[Vd, Fs1], Z(Integer::Second), Single),
        ("vmv.x.s",          M,          0x10, 0,  &[Rd, Vs2], A(ToScalar), Scalar),
        ("vfmv.f.s",         F,          0x10, 0,  &[Fd, Vs2], A(ToScalar), Scalar),
        ("vmv.s.x",          M + SCALAR, 0x10, 0,  &[Vd, Rs1], A(FromScalar), Scalar),
        ("vfmv.s.f",         F + SCALAR, 0x10, 0,  &[Vd, Fs1], A(FromScalar), Scalar),
        ("vmv1r.v",          IMMEDIATE,  0x27, 0,  &[Vd, Vs2], A(CopyWhole(1)), Single),
        ("vmv2r.v",          IMMEDIATE,  0x27, 1,  &[Vd, Vs2], A(CopyWhole(2)), Single),
        ("vmv4r.v",          IMMEDIATE,  0x27, 3,  &[Vd, Vs2], A(CopyWhole(4)), Single),
        ("vmv8r.v",          IMMEDIATE,  0x27, 7,  &[Vd, Vs2], A(CopyWhole(8)), Single),
        ("vcompress.vm",     M,          0x17, 0,  &[Vd, Vs2, Vs1], A(Compress), ByMask),
        ("vcpop.m",          M,          0x10, 16, &[Rd, Vs2, Mask], A(CountOnes), Logic),
        ("vfirst.m",         M,          0x10, 17, &[Rd, Vs2, Mask], A(FindFirst), Logic),
        ("vmsbf.m",          M,          0x14, 1,  USUAL, A(SetBeforeFirst), Logic),
        ("vmsof.m",          M,          0x14, 2,  USUAL, A(SetOnlyFirst), Logic),
        ("vmsif.m",          M,          0x14, 3,  USUAL, A(SetIncludingFirst), Logic),
        ("viota.m",          M,          0x14, 16, USUAL, A(Iota), FromMask),
        ("vid.v",            M,          0x14, 17, &[Vd, Mask], A(Index), Single),
        ("vfsqrt.v",         F,          0x13, 0,  USUAL, R(Float::SquareRoot), Single),
        ("vfrsqrt7.v",       F,          0x13, 4,  USUAL, R(Float::EstimateReciprocalRoot), Single),
        ("vfrec7.v",         F,          0x13, 5,  USUAL, R(Float::EstimateReciprocal), Single),
        ("vfclass.v",        F,          0x13, 16, USUAL, R(Float::Classify), Single),
        ("vfwcvt.f.f.v",     F,          0x12, 12, USUAL, R(Float::Convert), Widening),
        ("vfncvt.f.f.w",     F,          0x12, 20, USUAL, R(Float::Convert), Narrowing),
        ("vfncvt.rod.f.f.w", F,          0x12, 21, USUAL, R(Float::ConvertToOdd), Narrowing),
    ]
};

/// Other names: each with the real instruction, the number in the place of `vs1`, and its operands.
#[rustfmt::skip]
const ALIASES: &[(&str, &str, u32, &[Operand])] = {
    use Operand::*;
    const SWAPPED: &[Operand] = &[Vd, Vs1, Vs2, Mask];
    const ONE_MORE: &[Operand] = &[Vd, Vs2, SignedPlusOne, Mask];
    &[
        ("vneg.v", "vrsub.vx", 0, &[Vd, Vs2, Mask]),        ("vnot.v", "vxor.vi", 31, &[Vd, Vs2, Mask]),
        ("vwcvt.x.x.v", "vwadd.vx", 0, &[Vd, Vs2, Mask]),   ("vwcvtu.x.x.v", "vwaddu.vx", 0, &[Vd, Vs2, Mask]),
        ("vncvt.x.x.w", "vnsrl.wx", 0, &[Vd, Vs2, Mask]),
        ("vfneg.v", "vfsgnjn.vv", 0, &[Vd, Sources, Mask]), ("vfabs.v", "vfsgnjx.vv", 0, &[Vd, Sources, Mask]),
        ("vmmv.m", "vmand.mm", 0, &[Vd, Sources]),          ("vmnot.m", "vmnand.mm", 0, &[Vd, Sources]),
        ("vmclr.m", "vmxor.mm", 0, &[All]),                 ("vmset.m", "vmxnor.mm", 0, &[All]),
        ("vmsgt.vv", "vmslt.vv", 0, SWAPPED),               ("vmsgtu.vv", "vmsltu.vv", 0, SWAPPED),
        ("vmsge.vv", "vmsle.vv", 0, SWAPPED),               ("vmsgeu.vv", "vmsleu.vv", 0, SWAPPED),
        ("vmfgt.vv", "vmflt.vv", 0, SWAPPED),               ("vmfge.vv", "vmfle.vv", 0, SWAPPED),
        // No unsigned number is one less than zero, so these two come before the next four.
        ("vmsltu.vi", "vmsne.vv", 0, &[Vd, Sources, Zero, Mask]),
        ("vmsgeu.vi", "vmseq.vv", 0, &[Vd, Sources, Zero, Mask]),
        ("vmslt.vi", "vmsle.vi", 0, ONE_MORE),              ("vmsltu.vi", "vmsleu.vi", 0, ONE_MORE),
        ("vmsge.vi", "vmsgt.vi", 0, ONE_MORE),              ("vmsgeu.vi", "vmsgtu.vi", 0, ONE_MORE),
        ("vl1r.v", "vl1re8.v", 0, &[Vd, Base]),             ("vl2r.v", "vl2re8.v", 0, &[Vd, Base]),
        ("vl4r.v", "vl4re8.v", 0, &[Vd, Base]),             ("vl8r.v", "vl8re8.v", 0, &[Vd, Base]),
        // The names in drafts of the specification.
        ("vle1.v", "vlm.v", 0, &[Vd, Base]),                ("vse1.v", "vsm.v", 0, &[Vd, Base]),
        ("vpopc.m", "vcpop.m", 0, &[Rd, Vs2, Mask]),        ("vmcpy.m", "vmand.mm", 0, &[Vd, Sources]),
        ("vmandnot.mm", "vmandn.mm", 0, &[Vd, Vs2, Vs1]),   ("vmornot.mm", "vmorn.mm", 0, &[Vd, Vs2, Vs1]),
        ("vfredsum.vs", "vfredusum.vs", 0, &[Vd, Vs2, Vs1, Mask]),
        ("vfwredsum.vs", "vfwredusum.vs", 0, &[Vd, Vs2, Vs1, Mask]),
    ]
};

/// The bits of an arithmetic instruction that has no mask.
fn arithmetic(funct3: u32, funct6: u32, vs1: u32) -> u32 {
    funct6 << 26 | UNMASKED | vs1 << 15 | funct3 << 12 | ARITHMETIC
}

fn add_families<T: Copy>(rows: &mut Vec<Row>, families: &[Family<T>], kind: fn(T) -> Operation) {
    use {Integer::*, Operand::*};
    for &(name, space, funct6, letters, operation, shape, signs) in families {
        for letter in letters.chars() {
            let (funct3, second, letter) = match letter {
                'v' => (space, Vs1, letter),
                'x' => (space + SCALAR, Rs1, letter),
                'f' => (space + SCALAR, Fs1, letter),
                'i' => (IMMEDIATE, Signed, letter),
                _ => (IMMEDIATE, Unsigned, 'i'),
            };
            let name = match shape {
                Shape::Wide | Shape::Narrowing => format!("{name}.w{letter}"),
                Shape::Reduction | Shape::WideReduction => format!("{name}.vs"),
                Shape::Logic => format!("{name}.mm"),
                _ => format!("{name}.v{letter}"),
            };
            let (operation, bits) = (kind(operation), arithmetic(funct3, funct6, 0));
            let mut add = |name: String, operands: &[Operand]| {
                rows.push(Row::new(name, bits, operands, operation, shape, signs))
            };
            match operation {
                Operation::Integer(AddWithCarry | SubtractWithBorrow | Merge) => {
                    add(format!("{name}m"), &[Vd, Vs2, second, V0]);
                    if shape == Shape::Test {
                        add(name, &[Vd, Vs2, second]);
                    }
                }
                _ if operation.accumulates() => add(name, &[Vd, second, Vs2, Mask]),
                _ if shape == Shape::Logic => add(name, &[Vd, Vs2, second]),
                _ => add(name, &[Vd, Vs2, second, Mask]),
            }
        }
    }
}

/// Adds the extensions, and the conversions to and from integers. An odd code is a signed one.
fn add_conversions(rows: &mut Vec<Row>) {
    let mut add = |name, space, code: u32, operation, shape| {
        let operands = [Operand::Vd, Operand::Vs2, Operand::Mask];
        let takes_float = matches!(operation, Operation::Float(it) if it != Float::FromInteger);
        let (bits, is_signed) = (arithmetic(space, 0x12, code), code % 2 == 1);
        let signs = [is_signed && !takes_float, is_signed];
        rows.push(Row::new(name, bits, &operands, operation, shape, signs));
    };
    for (odd, extension, integer) in [(0, "vzext", "xu"), (1, "vsext", "x")] {
        for (code, factor) in [(2, 8), (4, 4), (6, 2)] {
            let (name, copy) = (format!("{extension}.vf{factor}"), Integer::First);
            let shape = Shape::Extension(factor);
            add(name, M, code + odd, Operation::Integer(copy), shape);
        }
        for (base, name, suffix, shape) in [
            (0, "vfcvt", 'v', Shape::Single),
            (8, "vfwcvt", 'v', Shape::Widening),
            (16, "vfncvt", 'w', Shape::Narrowing),
        ] {
            for (code, types, operation) in [
                (0, format!("{integer}.f"), Float::ToInteger),
                (2, format!("f.{integer}"), Float::FromInteger),
                (6, format!("rtz.{integer}.f"), Float::TruncateToInteger),
            ] {
                let (name, code) = (format!("{name}.{types}.{suffix}"), base + code + odd);
                add(name, F, code, Operation::Float(operation), shape);
            }
        }
    }
}

/// Adds the loads, or the stores. A segment is a record of several fields, each for a register.
fn add_accesses(rows: &mut Vec<Row>, opcode: u32) {
    use Addressing::{FaultOnlyFirst, Indexed, Strided, Unit, Whole};
    use Operand::*;
    let is_load = opcode == LOAD;
    let (verb, operation): (_, fn(_) -> _) = match is_load {
        true => ("vl", Operation::Load),
        false => ("vs", Operation::Store),
    };
    for (width, code) in [(8, 0), (16, 5), (32, 6), (64, 7)] {
        for fields in 1..=8_u32 {
            let mut add = |name: String, addressing, mode: u32, variant: u32, rest: &[Operand]| {
                let bits = (fields - 1) << 29 | mode << 26 | variant << 20 | code << 12 | opcode;
                let (name, operands) = (format!("{verb}{name}.v"), [&[Vd, Base], rest].concat());
                let (bits, operation) = (bits | UNMASKED, operation(addressing));
                rows.push(Row::new(name, bits, &operands, operation, Shape::Single, U));
            };
            let seg = match fields {
                1 => String::new(),
                _ => format!("seg{fields}"),
            };
            add(format!("{seg}e{width}"), Unit, 0, 0, &[Mask]);
            add(format!("s{seg}e{width}"), Strided, 2, 0, &[Rs2, Mask]);
            add(format!("ux{seg}ei{width}"), Indexed, 1, 0, &[Vs2, Mask]);
            add(format!("ox{seg}ei{width}"), Indexed, 3, 0, &[Vs2, Mask]);
            if is_load {
                add(format!("{seg}e{width}ff"), FaultOnlyFirst, 0, 16, &[Mask]);
            }
            if fields.is_power_of_two() && is_load {
                add(format!("{fields}re{width}"), Whole, 0, 8, &[]);
            } else if fields.is_power_of_two() && width == 8 {
                add(format!("{fields}r"), Whole, 0, 8, &[]);
            }
            if (fields, width) == (1, 8) {
                add("m".into(), Addressing::Mask, 0, 11, &[]);
            }
        }
    }
}

/// Every instruction, and after them every alias.
pub(super) fn rows() -> Vec<Row> {
    use Operand::*;
    let mut rows = Vec::new();
    for (name, funct6, operands) in [
        ("vsetvli", 0x00, [Rd, Rs1, Type]),
        ("vsetivli", 0x30, [Rd, Unsigned, ShortType]),
        ("vsetvl", 0x20, [Rd, Rs1, Rs2]),
    ] {
        let (bits, operation) = (arithmetic(7, funct6, 0) & !UNMASKED, Operation::Configure);
        let row = Row::new(name.into(), bits, &operands, operation, Shape::Single, U);
        rows.push(row);
    }
    add_families(&mut rows, INTEGER, Operation::Integer);
    add_families(&mut rows, FLOAT, Operation::Float);
    add_families(&mut rows, ACROSS, Operation::Across);
    for &(name, funct3, funct6, code, operands, operation, shape) in UNARY {
        let bits = arithmetic(funct3, funct6, code);
        rows.push(Row::new(name.into(), bits, operands, operation, shape, U));
    }
    add_conversions(&mut rows);
    add_accesses(&mut rows, LOAD);
    add_accesses(&mut rows, STORE);
    for &(name, real, vs1, operands) in ALIASES {
        let real = rows.iter().find(|row| row.mnemonic == real);
        let real = real.expect("an alias names an instruction");
        let (name, bits) = (name.into(), real.bits | vs1 << 15);
        rows.push(Row {
            is_alias: true,
            ..Row::new(name, bits, operands, real.operation, real.shape, real.signs)
        });
    }
    rows
}
