//! Vector types, and the operations on their lanes.
//!
//! Work on vectors has operations of its own, such as `each add`. A pass that looks for `add` or
//! `load` thus never meets a vector, and needs no case for one.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::types::keywords;
use crate::{Builder, Detail, Instruction, MemoryType, Op, Shape, Type, Value};

keywords! {
    /// The type of one element of a vector. Unlike a value, it may be narrower than 32 bits.
    Lane {
        /// An 8-bit integer.
        I8 = "i8",
        /// A 16-bit integer.
        I16 = "i16",
        /// A 32-bit integer.
        I32 = "i32",
        /// A 64-bit integer.
        I64 = "i64",
        /// IEEE binary32.
        F32 = "f32",
        /// IEEE binary64.
        F64 = "f64",
    }
}

impl Lane {
    /// The integer lane of this many bits, which must be 8, 16, 32 or 64.
    pub fn int(bits: u32) -> Self {
        match bits {
            8 => Self::I8,
            16 => Self::I16,
            32 => Self::I32,
            64 => Self::I64,
            _ => panic!("no lane has {bits} bits"),
        }
    }

    /// The lane that holds a `ty`, if there is one.
    pub fn of(ty: impl Into<MemoryType>) -> Option<Self> {
        use MemoryType::*;
        match ty.into() {
            S8 | U8 => Some(Self::I8),
            S16 | U16 => Some(Self::I16),
            I32 => Some(Self::I32),
            I64 => Some(Self::I64),
            F32 => Some(Self::F32),
            F64 => Some(Self::F64),
            I128 | F80 | F128 => None,
        }
    }

    /// The width in bits.
    pub fn bits(self) -> u32 {
        match self {
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    /// The width in bytes.
    pub fn bytes(self) -> u32 {
        self.bits() / 8
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// How one lane is loaded by itself. A narrow one is zero-extended.
    pub fn memory_type(self) -> MemoryType {
        match self {
            Self::F32 => MemoryType::F32,
            Self::F64 => MemoryType::F64,
            _ => MemoryType::int(self.bytes(), false),
        }
    }

    /// The type of one lane as a value by itself.
    pub fn scalar(self) -> Type {
        self.memory_type().value_type()
    }
}

/// The type of a vector: `v8i32` has 8 lanes, and the *scalable* `nxv4i32` has 4 times `vscale`.
///
/// ```
/// use callpipe_ir::{Lane, VectorType};
///
/// let ty = VectorType::fixed(Lane::F32, 8);
/// assert_eq!((ty.to_string(), ty.bytes()), ("v8f32".into(), 32));
/// assert_eq!(VectorType::from_name("nxv2i64"), Some(VectorType::scalable(Lane::I64, 2)));
/// ```
// The lane, the logarithm of the count and the scalable flag share a byte, since every value has a type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct VectorType(u8);

impl VectorType {
    /// The most lanes that a type may name.
    pub const MAX_LANES: u32 = 1024;
    const SCALABLE: u8 = 0x80;

    /// A vector of `count` lanes, which must be a power of two.
    pub fn fixed(lane: Lane, count: u32) -> Self {
        assert!(count.is_power_of_two() && count <= Self::MAX_LANES);
        Self((count.ilog2() as u8) << 3 | lane as u8)
    }

    /// A vector of `count` times `vscale` lanes.
    pub fn scalable(lane: Lane, count: u32) -> Self {
        Self(Self::fixed(lane, count).0 | Self::SCALABLE)
    }

    /// The type of this name.
    pub fn from_name(name: &str) -> Option<Self> {
        let fixed = name.strip_prefix("nx");
        let rest = fixed.unwrap_or(name).strip_prefix('v')?;
        let (count, lane) = rest.split_at(rest.find(['i', 'f'])?);
        let (count, lane) = (count.parse::<u32>().ok()?, Lane::from_name(lane)?);
        let make = if fixed.is_some() {
            Self::scalable
        } else {
            Self::fixed
        };
        (count.is_power_of_two() && count <= Self::MAX_LANES).then(|| make(lane, count))
    }

    /// The type of each lane.
    pub fn lane(self) -> Lane {
        Lane::ALL[usize::from(self.0 & 7)]
    }

    /// The number of lanes; if it is scalable, the number for each unit of `vscale`.
    pub fn count(self) -> u32 {
        1 << (self.0 >> 3 & 15)
    }

    /// Whether its length is the machine's choice.
    pub fn is_scalable(self) -> bool {
        self.0 & Self::SCALABLE != 0
    }

    /// The size of [`VectorType::count`] lanes.
    pub fn bytes(self) -> u32 {
        self.count() * self.lane().bytes()
    }

    /// As many lanes, of another type.
    #[must_use]
    pub fn with_lane(self, lane: Lane) -> Self {
        Self(self.0 & !7 | lane as u8)
    }

    /// Another number of the same lanes.
    #[must_use]
    pub fn with_count(self, count: u32) -> Self {
        Self(Self::fixed(self.lane(), count).0 | self.0 & Self::SCALABLE)
    }

    /// What comparing two of these gives: integers of the same width, each all ones or zero.
    #[must_use]
    pub fn mask(self) -> Self {
        self.with_lane(Lane::int(self.lane().bits()))
    }
}

impl fmt::Display for VectorType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = if self.is_scalable() { "nx" } else { "" };
        out.pad(&format!("{scale}v{}{}", self.count(), self.lane()))
    }
}

impl fmt::Debug for VectorType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl From<VectorType> for Type {
    fn from(ty: VectorType) -> Self {
        Type::Vector(ty)
    }
}

macro_rules! lane_operations {
    (
        scalar: $($same:ident $name:literal)*;
        $($own:ident $own_name:literal $count:literal $doc:literal;)*
    ) => {
        keywords! {
            /// What `each` does in every lane, or what `reduce` joins the lanes with.
            LaneOp {
                $(#[doc = concat!("As `", $name, "`, in the width of the lane.")] $same = $name,)*
                $(#[doc = $doc] $own = $own_name,)*
            }
        }

        impl LaneOp {
            /// The operation that does `op` in every lane.
            pub fn of(op: Op) -> Option<Self> {
                match op {
                    $(Op::$same => Some(Self::$same),)*
                    _ => None,
                }
            }

            /// The operation that does the same to one value.
            pub fn scalar(self) -> Option<Op> {
                match self {
                    $(Self::$same => Some(Op::$same),)*
                    _ => None,
                }
            }

            /// The operands and result of one lane.
            pub fn shape(self) -> Shape {
                match self {
                    $(Self::$same => Op::$same.shape(),)*
                    $(Self::$own => Shape::Int($count),)*
                }
            }
        }
    };
}

lane_operations! {
    scalar:
    Select "select" Add "add" Sub "sub" Mul "mul" SMulHigh "smulh" UMulHigh "umulh"
    And "and" Or "or" Xor "xor" Shl "shl" LShr "lshr" AShr "ashr"
    Eq "eq" Ne "ne" SLt "slt" SLe "sle" SGt "sgt" SGe "sge" ULt "ult" ULe "ule" UGt "ugt" UGe "uge"
    FAdd "fadd" FSub "fsub" FMul "fmul" FDiv "fdiv" FMulAdd "fma"
    FNeg "fneg" FAbs "fabs" FSqrt "fsqrt" FCopySign "fcopysign"
    FEq "feq" FNe "fne" FLt "flt" FLe "fle" FGt "fgt" FGe "fge" FUnordered "funordered"
    SExt "sext" ZExt "zext" Trunc "trunc" FConvert "fconvert"
    SToF "stof" UToF "utof" FToS "ftos" FToU "ftou";

    SMin "smin" 2 "The lesser, signed.";
    SMax "smax" 2 "The greater, signed.";
    UMin "umin" 2 "The lesser, unsigned.";
    UMax "umax" 2 "The greater, unsigned.";
    Abs "abs" 1 "The magnitude. That of the least number is itself.";
    SAddSat "saddsat" 2 "The signed sum, or the nearest number that fits.";
    UAddSat "uaddsat" 2 "The unsigned sum, or the nearest number that fits.";
    SSubSat "ssubsat" 2 "The signed difference, or the nearest number that fits.";
    USubSat "usubsat" 2 "The unsigned difference, or zero.";
    UAverage "uavg" 2 "Half of the unsigned sum, rounded up.";
}

impl LaneOp {
    /// Whether it compares, and so gives a [mask](VectorType::mask).
    pub fn is_comparison(self) -> bool {
        self.scalar().is_some_and(Op::is_comparison)
    }

    /// Whether `reduce` takes it.
    pub fn reduces(self) -> bool {
        use LaneOp::*;
        matches!(
            self,
            Add | Mul | And | Or | Xor | SMin | SMax | UMin | UMax | FAdd | FMul
        )
    }

    /// Whether it is a conversion that can make a `to` of a `from`.
    pub fn converts(self, from: Lane, to: Lane) -> bool {
        match self {
            Self::SExt | Self::ZExt | Self::Trunc => {
                let (narrow, wide) = if self == Self::Trunc {
                    (to, from)
                } else {
                    (from, to)
                };
                !from.is_float() && !to.is_float() && narrow.bits() < wide.bits()
            }
            _ => {
                from.bits().min(to.bits()) >= 32
                    && (self.scalar()).is_some_and(|op| op.converts(from.scalar(), to.scalar()))
            }
        }
    }
}

impl Instruction {
    /// What an `each` or a `reduce` does with lanes.
    pub fn lane_op(&self) -> Option<LaneOp> {
        match self.detail {
            Detail::Lanes(op) => Some(op),
            _ => None,
        }
    }

    /// How a `vload`, `vstore` or `gather` touches the memory of each lane.
    pub fn lane_access(&self) -> Option<crate::Access> {
        match self.detail {
            Detail::LaneAccess(access) => Some(access),
            _ => None,
        }
    }

    /// The mask of a `vload` or `vstore`, if it has one.
    pub fn lane_mask(&self) -> Option<Value> {
        match self.op {
            Op::VLoad => self.args.get(2).copied(),
            Op::VStore => self.args.get(3).copied(),
            _ => None,
        }
    }
}

impl crate::Function {
    /// The type of `value`, which must be a vector.
    pub fn vector_type_of(&self, value: Value) -> VectorType {
        self.type_of(value).as_vector().expect("it is a vector")
    }

    /// Whether the function may work with vectors. It may be so because of code that is gone.
    pub fn has_vectors(&self) -> bool {
        self.value_types().any(Type::is_vector)
            || self
                .all_insts()
                .any(|inst| matches!(self[inst].op, Op::VScale | Op::Machine))
    }

    /// Whether the lanes of a `vload` or `vstore` lie side by side, in order.
    pub fn is_contiguous(&self, inst: crate::Inst) -> bool {
        let instruction = &self[inst];
        matches!(instruction.op, Op::VLoad | Op::VStore)
            && self.as_number(instruction.args[1])
                == instruction.lane_access().map(|it| it.ty.bytes().into())
    }
}

/// Vectors.
impl Builder<'_> {
    /// Adds an `each` that is no conversion.
    pub fn each(&mut self, op: LaneOp, args: &[Value]) -> Value {
        let ty = self.vector_type_of(args[args.len() - 1]);
        let ty = if op.is_comparison() { ty.mask() } else { ty };
        self.define(
            ty.into(),
            Instruction::new(Op::Each, args).with(Detail::Lanes(op)),
        )
    }

    /// Adds an `each` that converts the lanes of `vector`.
    pub fn convert_lanes(&mut self, op: LaneOp, lane: Lane, vector: Value) -> Value {
        let ty = self.vector_type_of(vector).with_lane(lane);
        self.define(
            ty.into(),
            Instruction::new(Op::Each, &[vector]).with(Detail::Lanes(op)),
        )
    }

    /// A vector of integers extended or truncated to `lane`. Adds nothing if they have that type.
    pub fn resize_lanes(&mut self, vector: Value, lane: Lane, is_signed: bool) -> Value {
        let from = self.vector_type_of(vector).lane();
        match from.bits().cmp(&lane.bits()) {
            std::cmp::Ordering::Equal => vector,
            std::cmp::Ordering::Greater => self.convert_lanes(LaneOp::Trunc, lane, vector),
            _ if is_signed => self.convert_lanes(LaneOp::SExt, lane, vector),
            _ => self.convert_lanes(LaneOp::ZExt, lane, vector),
        }
    }

    /// A vector with `scalar` in every lane. Adds nothing for a number.
    pub fn splat(&mut self, ty: VectorType, scalar: Value) -> Value {
        match self.as_number(scalar) {
            Some(number) => self.number(ty.into(), number),
            None => self.define(ty.into(), Instruction::new(Op::Splat, &[scalar])),
        }
    }

    /// The number of lanes in a `ty`, as an integer of the width of an address.
    pub fn lane_count(&mut self, ty: VectorType) -> Value {
        let pointer = self.pointer_type();
        if !ty.is_scalable() {
            return self.number(pointer, ty.count());
        }
        let scale = self.op(Op::VScale, &[]);
        self.binary_with(Op::Mul, scale, ty.count())
    }

    /// Adds an `extract` of the lane with a known number.
    pub fn extract(&mut self, vector: Value, index: u32) -> Value {
        let (ty, index) = (self.vector_type_of(vector), self.number(Type::I32, index));
        self.define(
            ty.lane().scalar(),
            Instruction::new(Op::Extract, &[vector, index]),
        )
    }

    /// Adds a `shuffle`, with a lane for each of `picks`.
    pub fn shuffle(&mut self, first: Value, second: Value, picks: Vec<u16>) -> Value {
        let ty = self.vector_type_of(first).with_count(picks.len() as u32);
        let detail = Detail::Shuffle(picks.into());
        self.define(
            ty.into(),
            Instruction::new(Op::Shuffle, &[first, second]).with(detail),
        )
    }

    /// Adds a `reduce`.
    pub fn reduce(&mut self, op: LaneOp, start: Value, vector: Value) -> Value {
        let instruction = Instruction::new(Op::Reduce, &[start, vector]).with(Detail::Lanes(op));
        self.define(self.type_of(start), instruction)
    }

    /// Adds a `vload` or a `gather`, whose lanes are each loaded as `access` says.
    pub fn load_lanes(
        &mut self,
        op: Op,
        ty: VectorType,
        access: crate::Access,
        args: &[Value],
    ) -> Value {
        self.define(
            ty.into(),
            Instruction::new(op, args).with(lane_access(access, ty)),
        )
    }

    /// Adds a `vstore` of `args`: the address, the stride, the vector and perhaps a mask.
    pub fn store_lanes(&mut self, access: crate::Access, args: &[Value]) {
        let detail = lane_access(access, self.vector_type_of(args[2]));
        self.emit(Instruction::new(Op::VStore, args).with(detail));
    }
}

fn lane_access(access: crate::Access, ty: VectorType) -> Detail {
    Detail::LaneAccess(crate::Access {
        ty: ty.lane().memory_type(),
        restrict: 0,
        ..access
    })
}
