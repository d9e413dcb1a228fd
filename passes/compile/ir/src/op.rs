//! The table of operations. A new operation is a row here and a case in `evaluate` and `select`.

use serde::{Deserialize, Serialize};

use crate::Type;
use crate::types::keywords;

/// The operands and result that an operation has. `T` is the type of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// `T`, of any type.
    Copy,
    /// This many integers of type `T`.
    Int(u8),
    /// This many floats of type `T`.
    Float(u8),
    /// Two integers of one type; the result is an `i32`, 0 or 1.
    IntCompare,
    /// Two floats of one type; the result is an `i32`, 0 or 1.
    FloatCompare,
    /// One value of another type.
    Convert,
    /// An integer of any type, then two of `T`.
    Select,
    /// An address, then this many values of the type in the [`Access`](crate::Access).
    Access {
        /// How many values follow the address.
        values: u8,
        /// Whether the result is the value in memory; otherwise there is none.
        loads: bool,
    },
    /// This many pointer-sized integers.
    Pointers {
        /// How many.
        count: u8,
        /// Whether the result is an address; otherwise there is none.
        returns: bool,
    },
    /// The address of a `va_list`; the result has any type.
    VaArg,
    /// The callee, then what the [`Signature`](crate::Signature) lists.
    Call,
    /// What the [`InlineAsm`](crate::InlineAsm) lists.
    Asm,
    /// Vectors, as the operation's description says.
    Vector,
}

/// What an operation does besides giving its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Nothing: it may be moved anywhere or dropped.
    Pure,
    /// It may be dropped, but not run where the program would not have run it.
    Traps,
    /// As `Traps`, and the result depends on memory or on the stack pointer.
    Reads,
    /// It must run, in order.
    Writes,
}

macro_rules! operations {
    ($($variant:ident $name:literal $shape:expr, $effect:ident, $doc:literal;)*) => {
        keywords! {
            /// An operation.
            Op { $(#[doc = $doc] $variant = $name,)* }
        }

        impl Op {
            /// The operands and result.
            #[inline]
            pub fn shape(self) -> Shape {
                use Shape::*;
                match self { $(Op::$variant => $shape,)* }
            }

            /// What it does besides giving its result. See also
            /// [`Instruction::effect`](crate::Instruction::effect), which knows about `volatile`.
            pub fn effect(self) -> Effect {
                match self { $(Op::$variant => Effect::$effect,)* }
            }

            /// What it means, in a sentence.
            pub fn description(self) -> &'static str {
                match self { $(Op::$variant => $doc,)* }
            }
        }
    };
}

operations! {
    Copy "copy" Copy, Pure, "The operand.";
    Freeze "freeze" Copy, Pure, "The operand, with any bit that is undefined or poison fixed at one value.";
    Opaque "opaque" Copy, Pure, "The operand, which passes do not look through. It keeps a choice of form from being undone.";
    Select "select" Select, Pure, "The second operand if the first is not zero, otherwise the third.";

    Add "add" Int(2), Pure, "The sum. With `nsw`, signed overflow gives poison.";
    PtrAdd "ptradd" Int(2), Pure, "An address plus a number of bytes. It reaches only the object that the address does.";
    Sub "sub" Int(2), Pure, "The difference. With `nsw`, signed overflow gives poison.";
    Mul "mul" Int(2), Pure, "The low half of the product. With `nsw`, signed overflow gives poison.";
    SMulHigh "smulh" Int(2), Pure, "The high half of the signed product; not for `i128`.";
    UMulHigh "umulh" Int(2), Pure, "The high half of the unsigned product; not for `i128`.";
    SDiv "sdiv" Int(2), Traps, "The signed quotient, rounded towards zero.";
    UDiv "udiv" Int(2), Traps, "The unsigned quotient.";
    SRem "srem" Int(2), Traps, "The signed remainder, with the sign of the dividend.";
    URem "urem" Int(2), Traps, "The unsigned remainder.";
    And "and" Int(2), Pure, "Bitwise and.";
    Or "or" Int(2), Pure, "Bitwise or.";
    Xor "xor" Int(2), Pure, "Bitwise exclusive or.";
    Shl "shl" Int(2), Pure, "Shift left. Shifting by the width or more gives poison. With `nsw`, so does a negative operand or signed overflow.";
    LShr "lshr" Int(2), Pure, "Shift right, filling with zeros.";
    AShr "ashr" Int(2), Pure, "Shift right, filling with the sign bit.";
    SExt8 "sext8" Int(1), Pure, "The low 8 bits, sign-extended. To zero-extend, use `and`.";
    SExt16 "sext16" Int(1), Pure, "The low 16 bits, sign-extended.";
    Clz "clz" Int(1), Pure, "The number of leading zero bits, poison for zero; not for `i128`.";
    Ctz "ctz" Int(1), Pure, "The number of trailing zero bits, poison for zero; not for `i128`.";
    Popcount "popcount" Int(1), Pure, "The number of one bits; not for `i128`.";
    ByteSwap "bswap" Int(1), Pure, "The bytes in reverse order; not for `i128`.";

    Eq "eq" IntCompare, Pure, "Equal.";
    Ne "ne" IntCompare, Pure, "Not equal.";
    SLt "slt" IntCompare, Pure, "Less, signed.";
    SLe "sle" IntCompare, Pure, "Less or equal, signed.";
    SGt "sgt" IntCompare, Pure, "Greater, signed.";
    SGe "sge" IntCompare, Pure, "Greater or equal, signed.";
    ULt "ult" IntCompare, Pure, "Less, unsigned.";
    ULe "ule" IntCompare, Pure, "Less or equal, unsigned.";
    UGt "ugt" IntCompare, Pure, "Greater, unsigned.";
    UGe "uge" IntCompare, Pure, "Greater or equal, unsigned.";

    FAdd "fadd" Float(2), Pure, "The sum.";
    FSub "fsub" Float(2), Pure, "The difference.";
    FMul "fmul" Float(2), Pure, "The product.";
    FDiv "fdiv" Float(2), Pure, "The quotient.";
    FMulAdd "fma" Float(3), Pure, "The product of the first two plus the third, rounded once.";
    FNeg "fneg" Float(1), Pure, "The operand with its sign flipped.";
    FAbs "fabs" Float(1), Pure, "The operand with its sign cleared.";
    FSqrt "fsqrt" Float(1), Pure, "The square root. It does not set `errno`.";
    FCopySign "fcopysign" Float(2), Pure, "The first operand with the sign of the second.";

    FEq "feq" FloatCompare, Pure, "Equal; false for a NaN.";
    FNe "fne" FloatCompare, Pure, "Not equal; true for a NaN.";
    FLt "flt" FloatCompare, Pure, "Less; false for a NaN.";
    FLe "fle" FloatCompare, Pure, "Less or equal; false for a NaN.";
    FGt "fgt" FloatCompare, Pure, "Greater; false for a NaN.";
    FGe "fge" FloatCompare, Pure, "Greater or equal; false for a NaN.";
    FUnordered "funordered" FloatCompare, Pure, "Whether either operand is a NaN.";

    SExt "sext" Convert, Pure, "A narrower integer, sign-extended.";
    ZExt "zext" Convert, Pure, "A narrower integer, zero-extended.";
    Trunc "trunc" Convert, Pure, "The low bits of a wider integer.";
    FConvert "fconvert" Convert, Pure, "A float of another width.";
    SToF "stof" Convert, Pure, "A signed integer as a float.";
    UToF "utof" Convert, Pure, "An unsigned integer as a float.";
    FToS "ftos" Convert, Pure, "A float as a signed integer, rounded towards zero; poison if out of range.";
    FToU "ftou" Convert, Pure, "A float as an unsigned integer, rounded towards zero; poison if out of range.";
    Bitcast "bitcast" Convert, Pure, "The bits of a float as an integer of the same width, or the reverse.";

    Load "load" Access { values: 0, loads: true }, Reads, "The value at an address.";
    Store "store" Access { values: 1, loads: false }, Writes, "Writes the second operand at the address in the first.";
    AtomicSwap "atomic_swap" Access { values: 1, loads: true }, Writes, "Stores, and gives the old value.";
    AtomicAdd "atomic_add" Access { values: 1, loads: true }, Writes, "Adds to memory, and gives the old value.";
    AtomicAnd "atomic_and" Access { values: 1, loads: true }, Writes, "Ands into memory, and gives the old value.";
    AtomicOr "atomic_or" Access { values: 1, loads: true }, Writes, "Ors into memory, and gives the old value.";
    AtomicXor "atomic_xor" Access { values: 1, loads: true }, Writes, "Xors into memory, and gives the old value.";
    CompareSwap "compare_swap" Access { values: 2, loads: true }, Writes, "Stores the third operand if memory holds the second, and gives the old value.";
    Fence "fence" Pointers { count: 0, returns: false }, Writes, "Orders all memory accesses.";
    MemCopy "memcopy" Pointers { count: 3, returns: false }, Writes, "Copies bytes: to, from, count. The areas are apart or the same. Takes an alignment.";
    MemSet "memset" Pointers { count: 3, returns: false }, Writes, "Fills bytes: to, byte, count. Takes an alignment.";
    Prefetch "prefetch" Pointers { count: 2, returns: false }, Writes, "Says that an address, which need not be valid, will soon be read; then how long to keep it in the cache, from 0 to 3.";

    Each "each" Vector, Pure, "The operation that it names, in every lane of its operands.";
    Splat "splat" Vector, Pure, "A vector with the operand in every lane.";
    Iota "iota" Vector, Pure, "A vector whose lanes count up from 0.";
    Pack "pack" Vector, Pure, "A vector of fixed length, with an operand for each lane.";
    Extract "extract" Vector, Pure, "The lane of a vector that the second operand numbers, zero-extended; poison if there is none.";
    Shuffle "shuffle" Vector, Pure, "The lanes that it lists, of two vectors of fixed length laid end to end.";
    Reduce "reduce" Vector, Pure, "The first operand, joined with each lane of the second in order by the operation that it names.";
    Reinterpret "reinterpret" Vector, Pure, "The bytes of a vector as another of the same size; lanes are little-endian.";
    Machine "machine" Vector, Pure, "The result of the target's own instruction that it names, which depends only on the operands.";
    VScale "vscale" Pointers { count: 0, returns: true }, Pure, "The power of two that the machine multiplies the length of a scalable vector by.";
    VLoad "vload" Vector, Reads, "Loads lanes: address, stride in bytes, and perhaps a mask. A lane that is masked off is zero, and is not read.";
    VStore "vstore" Vector, Writes, "Stores lanes in order: address, stride in bytes, vector, and perhaps a mask.";
    Gather "gather" Vector, Reads, "Loads the elements of the array at an address that a vector of signed indices names.";

    Endless "endless" Pointers { count: 0, returns: false }, Writes, "Does nothing, but counts as an effect, so a loop that holds one may run for ever.";
    RestrictScope "restrict_scope" Pointers { count: 0, returns: false }, Writes, "Ends the promises that the `restrict` numbers of accesses make, and begins new ones.";
    Bound "bound" Pointers { count: 4, returns: false }, Writes, "Says, for run-time checks, that the first operand lies from the second to the third. It is an offset into an array whose elements have the size in the fourth, or if that is 0, a converted float.";
    Expire "expire" Pointers { count: 1, returns: false }, Writes, "Ends the lifetime of a stack slot, until its address is next mentioned.";
    Alloca "alloca" Pointers { count: 1, returns: true }, Writes, "Takes this many bytes from the stack. Takes an alignment.";
    StackSave "stack_save" Pointers { count: 0, returns: true }, Reads, "The stack pointer.";
    StackRestore "stack_restore" Pointers { count: 1, returns: false }, Writes, "Frees what `alloca` took since this `stack_save`.";
    FrameAddress "frame_address" Pointers { count: 0, returns: true }, Reads, "The address of this call's frame.";
    ReturnAddress "return_address" Pointers { count: 0, returns: true }, Reads, "The address that this call returns to.";
    ThreadAddress "thread_address" Pointers { count: 1, returns: true }, Pure, "This thread's copy of a thread-local symbol.";

    Call "call" Call, Writes, "Calls the first operand with the rest.";
    VaStart "va_start" Pointers { count: 1, returns: false }, Writes, "Sets up the `va_list` at an address.";
    VaArg "va_arg" VaArg, Writes, "The next argument of the `va_list` at an address.";
    VaArgAggregate "va_arg_aggregate" Pointers { count: 2, returns: false }, Writes, "Copies the next argument of a `va_list`, an aggregate, to the second address.";
    Asm "asm" Asm, Writes, "Inline assembly.";
}

impl Op {
    /// The operation that gives the same result with the first two operands exchanged.
    pub fn swapped(self) -> Option<Op> {
        use Op::*;
        match self {
            Add | Mul | SMulHigh | UMulHigh | And | Or | Xor | Eq | Ne => Some(self),
            FAdd | FMul | FMulAdd | FEq | FNe | FUnordered => Some(self),
            _ => self.partner(&[
                (SLt, SGt),
                (SLe, SGe),
                (ULt, UGt),
                (ULe, UGe),
                (FLt, FGt),
                (FLe, FGe),
            ]),
        }
    }

    /// The comparison that gives the opposite result.
    pub fn inverted(self) -> Option<Op> {
        use Op::*;
        self.partner(&[
            (Eq, Ne),
            (SLt, SGe),
            (SLe, SGt),
            (ULt, UGe),
            (ULe, UGt),
            (FEq, FNe),
        ])
    }

    /// Whether it compares, and so gives 0 or 1.
    pub fn is_comparison(self) -> bool {
        matches!(self.shape(), Shape::IntCompare | Shape::FloatCompare)
    }

    /// Whether it only states a fact for the optimiser, and becomes no code.
    pub fn is_marker(self) -> bool {
        matches!(
            self,
            Op::Endless | Op::RestrictScope | Op::Expire | Op::Bound
        )
    }

    /// Whether it counts as an effect only so that it is kept, and neither reads nor writes memory.
    pub fn is_inert(self) -> bool {
        matches!(self, Op::Endless | Op::Prefetch | Op::Bound)
    }

    /// Whether the rounding mode can change its result, or it can raise a floating-point exception.
    pub fn sees_float_environment(self) -> bool {
        use Op::*;
        self.shape() == Shape::FloatCompare
            || matches!(self, FAdd | FSub | FMul | FDiv | FMulAdd | FSqrt | FConvert)
            || matches!(self, SToF | UToF | FToS | FToU | Call)
    }

    /// Whether it is a conversion that can make a `to` of a `from`.
    pub fn converts(self, from: Type, to: Type) -> bool {
        match (self, from.is_float(), to.is_float()) {
            _ if from.is_vector() || to.is_vector() => false,
            (Op::SExt | Op::ZExt, false, false) => from.bits() < to.bits(),
            (Op::Trunc, false, false) => from.bits() > to.bits(),
            (Op::FConvert, true, true) => from != to,
            (Op::SToF | Op::UToF, false, true) | (Op::FToS | Op::FToU, true, false) => true,
            (Op::Bitcast, ..) => from != to && from.bits() == to.bits(),
            _ => false,
        }
    }

    fn partner(self, pairs: &[(Op, Op)]) -> Option<Op> {
        pairs
            .iter()
            .find_map(|&(a, b)| (a == self).then_some(b).or((b == self).then_some(a)))
    }
}
