//! Vectors in SSE or AVX registers.
//!
//! A vector that is longer than a register is held in several, its *parts*, and each instruction is
//! repeated for each. A shorter one lies at the low end of a register, and the rest may hold anything.
//! `vscale` is 1. What [`costs`] does not list, `legalize` has already taken apart.

mod arithmetic;
pub mod carriers;
mod convert;
pub mod costs;
mod instructions;
mod lanes;
mod machine;
mod memory;
mod ranges;
mod shuffle;
mod sums;

use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Immediate, Kind, Operand, Register};
use callpipe_ir::{self as ir, Detail, Lane, LaneOp, Op, Value, VectorType};
use iced_x86::Mnemonic;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Selector, computing, is_pure};
use crate::backend::{Address, Arg, Operation, Shape, Via};
use crate::features::Feature;

/// The size of an SSE register. Most instructions of AVX treat each half of this size by itself.
const XMM: u8 = 16;

/// How one register is divided.
#[derive(Clone, Copy)]
struct Format {
    lane: Lane,
    /// 16 or 32.
    bytes: u8,
}

impl Format {
    fn with(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }

    /// The same with integers for any floats.
    fn int(self) -> Self {
        self.with(Lane::int(self.lane.bits()))
    }

    /// The bits of a lane with only its sign set.
    fn sign(self) -> i128 {
        1 << (self.lane.bits() - 1)
    }
}

/// All of an instruction but its result.
type Computation = (u16, u64, Immediate, SmallVec<[Operand; 4]>);

/// The register that each recent computation has left its result in, and when. Sequences for
/// neighbouring parts and lanes share many steps, and this lets each be written as if it were alone.
pub type Computed = FxHashMap<Computation, (Register, u32)>;

/// The last steps that all sequences come down to.
impl<'a> Selector<'a> {
    fn format(&self, ty: VectorType) -> Format {
        Format {
            lane: ty.lane(),
            bytes: self.part_bytes(ty),
        }
    }

    /// The size of each register of a `ty`.
    pub(super) fn part_bytes(&self, ty: VectorType) -> u8 {
        (ty.bytes()).clamp(XMM.into(), self.features.vector_bytes().into()) as u8
    }

    /// How many registers a `ty` takes.
    pub(super) fn vector_parts(&self, ty: VectorType) -> usize {
        ty.bytes().div_ceil(self.part_bytes(ty).into()) as usize
    }

    /// Emits an operation that defines an SSE register, unless the same has just been emitted.
    fn packed(&mut self, operation: Operation) -> Register {
        let is_repeatable = |arg: &Arg| !arg.registers().any(|own| self.is_mutable(own));
        if !is_pure(&operation) || !operation.args.iter().all(is_repeatable) {
            return self.compute(Class::Float, operation);
        }
        let bare = operation.pack(Kind::Pure);
        let key = (bare.opcode, bare.variant, bare.immediate, bare.operands);
        if let Some(&(register, time)) = self.computed.get(&key)
            && self.may_reuse(time)
        {
            return register;
        }
        let register = self.compute(Class::Float, operation);
        self.computed.insert(key, (register, self.selection.now()));
        register
    }

    /// An instruction that, without AVX, overwrites `a`.
    fn two(&mut self, mnemonic: Mnemonic, bytes: u8, a: Register, b: impl Into<Arg>) -> Register {
        let args = [a.into(), b.into()];
        self.packed(Operation::new(Shape::Update, mnemonic, bytes, &args))
    }

    /// The same with a literal besides.
    fn two_with(
        &mut self,
        mnemonic: Mnemonic,
        bytes: u8,
        (a, b): (Register, impl Into<Arg>),
        literal: i32,
    ) -> Register {
        let args = [a.into(), b.into(), literal.into()];
        self.packed(Operation::new(Shape::Update, mnemonic, bytes, &args))
    }

    /// An instruction that rearranges one register as a literal says.
    fn one_with(&mut self, mnemonic: Mnemonic, bytes: u8, a: Register, literal: i32) -> Register {
        self.packed(computing(mnemonic, bytes, &[a.into(), literal.into()]))
    }

    /// A register with these 16 or 32 bytes.
    fn constant_bytes(&mut self, bytes: &[u8]) -> Register {
        let size = bytes.len() as u8;
        let operation = if bytes.iter().all(|&byte| byte == 0) {
            computing(Mnemonic::Pxor, size, &[])
        } else if bytes.iter().all(|&byte| byte == 0xff) {
            computing(Mnemonic::Pcmpeqd, size, &[])
        } else {
            let words = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            let place = self.pooled_words(&Vec::from_iter(words));
            let from = Address::fixed(place, Via::Direct);
            computing(Mnemonic::Movups, size, &[from.into()])
        };
        self.packed(operation)
    }

    /// A register with these numbers in its first lanes, and zeros in any others.
    fn constant_lanes(
        &mut self,
        format: Format,
        lanes: impl IntoIterator<Item = i128>,
    ) -> Register {
        let width = format.lane.bytes() as usize;
        let all = (lanes.into_iter()).flat_map(|lane| lane.to_le_bytes().into_iter().take(width));
        let bytes = all.chain(std::iter::repeat(0)).take(format.bytes.into());
        self.constant_bytes(&Vec::from_iter(bytes))
    }

    /// A register with `number` in every lane.
    fn repeated(&mut self, format: Format, number: i128) -> Register {
        self.constant_lanes(format, std::iter::repeat(number))
    }

    fn upper_half(&mut self, whole: Register) -> Register {
        let args = [whole.into(), 1.into()];
        let mnemonic = match self.has(Feature::Avx2) {
            true => Mnemonic::Vextracti128,
            false => Mnemonic::Vextractf128,
        };
        self.packed(computing(mnemonic, XMM, &args).reading(2 * XMM))
    }

    fn join_halves(&mut self, low: Register, high: Register) -> Register {
        let args = [low.into(), high.into(), 1.into()];
        let mnemonic = match self.has(Feature::Avx2) {
            true => Mnemonic::Vinserti128,
            false => Mnemonic::Vinsertf128,
        };
        let join = Operation::new(Shape::Update, mnemonic, 2 * XMM, &args);
        self.packed(join.reading(XMM))
    }

    /// The 16 bytes of a vector that hold its byte at `offset`.
    fn half_at(&mut self, parts: &[Register], part_bytes: u8, offset: u32) -> Register {
        let part = parts[(offset / u32::from(part_bytes)) as usize];
        match offset % u32::from(part_bytes) >= XMM.into() {
            true => self.upper_half(part),
            false => part,
        }
    }

    /// A register that starts with the bytes of a vector from `offset` to the next multiple of 16.
    fn bytes_from(&mut self, parts: &[Register], part_bytes: u8, offset: u32) -> Register {
        let half = self.half_at(parts, part_bytes, offset);
        match offset as i32 % 16 {
            0 => half,
            8 => self.one_with(Mnemonic::Pshufd, XMM, half, 0b11_10_11_10),
            bytes @ (4 | 12) => self.one_with(Mnemonic::Pshufd, XMM, half, bytes / 4),
            bytes => self.two(Mnemonic::Psrldq, XMM, half, bytes),
        }
    }

    /// The `each` that made `value`, if its operands still hold what they held then.
    fn lane_operation(&self, value: Value) -> Option<(LaneOp, &'a [Value])> {
        let (Op::Each, args) = self.look_through(value)? else {
            return None;
        };
        Some((self.ir[self.ir.defining_inst(value)?].lane_op()?, args))
    }

    pub(super) fn vector_literal(&mut self, ty: VectorType, number: i128) -> Parts {
        smallvec![self.repeated(self.format(ty), number); self.vector_parts(ty)]
    }

    /// Any instruction of [`ir::Shape::Vector`] that `legalize` has left.
    pub(super) fn vector_instruction(&mut self, instruction: &ir::Instruction) -> Parts {
        let args = &instruction.args[..];
        let ty = (instruction.result).and_then(|result| self.ir.type_of(result).as_vector());
        match (instruction.op, &instruction.detail, ty) {
            (Op::Each, &Detail::Lanes(op), Some(ty)) if op.shape() == ir::Shape::Convert => {
                self.convert_vector(op, ty, args[0])
            }
            (Op::Each, &Detail::Lanes(op), _) => {
                (self.partial_sums(instruction)).unwrap_or_else(|| self.each(op, args))
            }
            (Op::Reduce, &Detail::Lanes(op), _) => smallvec![self.reduce(op, args[0], args[1])],
            (Op::Shuffle, Detail::Shuffle(picks), Some(ty)) => self.shuffle(ty, args, picks),
            (Op::Splat, _, Some(ty)) => self.splat(ty, args[0]),
            (Op::Iota, _, Some(ty)) => self.iota(ty),
            (Op::Pack, _, Some(ty)) => self.pack(ty, args),
            (Op::Extract, ..) => smallvec![self.extract(args[0], args[1])],
            (Op::Reinterpret, ..) => self.parts(args[0]),
            (Op::VLoad, _, Some(ty)) => self.load_vector(ty, args[0], instruction.lane_mask()),
            (Op::VStore, ..) => {
                self.store_vector(args[0], args[2], instruction.lane_mask());
                Parts::new()
            }
            (op, ..) => unreachable!("`legalize` leaves no such `{op}`"),
        }
    }
}
