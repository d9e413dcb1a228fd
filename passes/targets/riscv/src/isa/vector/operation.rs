//! What vector instructions do, in the few terms that cover all of them.
//!
//! The *first* operand is `vs2`, and the *second* is `vs1` or the scalar in its place. Whether they
//! are signed, and how wide, is not part of an operation: `vadd`, `vwaddu` and `vredsum` all add.

/// The work of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// `vsetvli` and its kin.
    Configure,
    /// Arithmetic on each integer or mask bit.
    Integer(Integer),
    /// Arithmetic on each floating-point number.
    Float(Float),
    /// Something in which one element depends on others.
    Across(Across),
    /// A load.
    Load(Addressing),
    /// A store.
    Store(Addressing),
}

/// A comparison of the first operand with the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Relation {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// Which multiply-add is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fused {
    /// Whether the destination is a factor and the first operand the addend, not the reverse.
    pub scales_destination: bool,
    /// Whether the product is subtracted.
    pub negates_product: bool,
    /// Whether the addend is.
    pub negates_addend: bool,
}

/// An operation on integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Integer {
    Add,
    Subtract,
    ReverseSubtract,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    AndNot,
    OrNot,
    Nand,
    Nor,
    Xnor,
    ShiftLeft,
    ShiftRight,
    Multiply,
    MultiplyHigh,
    Divide,
    Remainder,
    MultiplyAdd(Fused),
    Compare(Relation),
    /// With the carry from `v0`. A result that is a mask is the carry out.
    AddWithCarry,
    SubtractWithBorrow,
    /// The second operand where `v0` is set, and otherwise the first.
    Merge,
    First,
    Second,
    SaturatingAdd,
    SaturatingSubtract,
    AveragingAdd,
    AveragingSubtract,
    /// The product of two fractions, rounded and saturated.
    FractionalMultiply,
    /// A shift right that rounds, and saturates if the result is narrower.
    ScalingShift,
}

/// An operation on floating-point numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Float {
    Add,
    Subtract,
    ReverseSubtract,
    Multiply,
    Divide,
    ReverseDivide,
    MultiplyAdd(Fused),
    Minimum,
    Maximum,
    CopySign,
    CopyOppositeSign,
    MultiplySigns,
    Compare(Relation),
    SquareRoot,
    EstimateReciprocal,
    EstimateReciprocalRoot,
    Classify,
    ToInteger,
    TruncateToInteger,
    FromInteger,
    Convert,
    ConvertToOdd,
}

/// An operation that moves or counts elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Across {
    SlideUp,
    SlideDown,
    /// A slide by one, with a scalar for the element that comes free.
    PushUp,
    PushDown,
    Gather,
    Compress,
    /// A copy of this many registers, whatever the vector length.
    CopyWhole(u8),
    ToScalar,
    FromScalar,
    CountOnes,
    FindFirst,
    SetBeforeFirst,
    SetIncludingFirst,
    SetOnlyFirst,
    /// For each element, how many mask bits before it are set.
    Iota,
    Index,
}

/// Where a load or store finds its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// One after another.
    Unit,
    /// The same, but a fault after the first element only shortens the vector length.
    FaultOnlyFirst,
    /// A distance apart that is in a register.
    Strided,
    /// At offsets that are in a vector.
    Indexed,
    /// Whole registers, whatever the vector length.
    Whole,
    /// A bit for each element.
    Mask,
}

/// The widths of an instruction's elements, in terms of the selected element width, SEW.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// All have SEW bits.
    Single,
    /// The result has twice as many.
    Widening,
    /// The result and the first operand do.
    Wide,
    /// The first operand does.
    Narrowing,
    /// The first operand has this many times fewer.
    Extension(u8),
    /// The result is a mask.
    Test,
    /// All are masks.
    Logic,
    /// The first operand is a mask.
    FromMask,
    /// The second operand is a mask.
    ByMask,
    /// The second operand has 16 bits.
    ByHalves,
    /// The second operand and the result are element 0 of a register.
    Reduction,
    /// The same, and they have twice as many bits.
    WideReduction,
    /// There is only element 0 of a register.
    Scalar,
}

impl Shape {
    /// The bits in an element of the result, the first operand and the second. A mask has one.
    #[inline]
    pub fn widths(self, sew: u32) -> [u32; 3] {
        match self {
            Shape::Single | Shape::Reduction | Shape::Scalar => [sew; 3],
            Shape::Widening => [2 * sew, sew, sew],
            Shape::Wide => [2 * sew, 2 * sew, sew],
            Shape::Narrowing => [sew, 2 * sew, sew],
            Shape::Extension(factor) => [sew, sew / u32::from(factor), sew],
            Shape::Test => [1, sew, sew],
            Shape::Logic => [1; 3],
            Shape::FromMask => [sew, 1, sew],
            Shape::ByMask => [sew, sew, 1],
            Shape::ByHalves => [sew, sew, 16],
            Shape::WideReduction => [2 * sew, sew, 2 * sew],
        }
    }

    /// Whether all the elements are folded into one.
    #[inline]
    pub fn reduces(self) -> bool {
        matches!(self, Shape::Reduction | Shape::WideReduction)
    }
}
