//! The System V calling convention (psABI 3.2.3, "Parameter Passing"). Caller, callee and `va_arg`
//! all read it from here, so they cannot disagree.
//!
//! A value of up to 16 bytes is cut into *eightbytes*, and each gets a class from the scalars that
//! lie in it. It travels in registers only if there is one of the right class for every eightbyte.
//! With AVX, a vector of 32 bytes has a register too, unless it is passed through `...`.

use callpipe_codegen::Register;
use callpipe_ir::{Aggregate, MemoryType, Parameter, Signature, Type};
use smallvec::SmallVec;

use crate::backend::{R8, R9, RAX, RCX, RDI, RDX, RSI, YMM, xmm};

/// The integer registers that carry arguments, in order.
pub const INTEGER_ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];

/// This many SSE registers carry arguments, from `%xmm0` on.
pub const SSE_ARGUMENTS: u8 = 8;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Only padding.
    Nothing,
    Integer,
    Sse,
    /// The upper half of the SSE register before it.
    SseUp,
    X87,
    /// The exponent of a `long double`.
    X87Up,
    Memory,
}

impl Class {
    fn merge(self, other: Class) -> Class {
        use Class::*;
        match (self, other) {
            _ if self == other => self,
            (Nothing, class) | (class, Nothing) => class,
            (Memory, _) | (_, Memory) => Memory,
            (Integer, _) | (_, Integer) => Integer,
            (X87 | X87Up, _) | (_, X87 | X87Up) => Memory,
            _ => Sse,
        }
    }
}

/// How an aggregate lists a vector of 32 bytes: each of these continues into the next eightbyte.
const WIDE_VECTOR: [(u32, MemoryType); 2] = [(0, MemoryType::F128), (8, MemoryType::F128)];

/// What the convention needs to know of a scalar or an aggregate.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The size in bytes.
    pub size: u64,
    /// The alignment in bytes.
    pub align: u32,
    classes: [Class; 2],
}

impl Layout {
    /// The layout of a scalar.
    pub fn of_scalar(ty: Type) -> Self {
        Self {
            size: ty.bytes().into(),
            align: ty.bytes(),
            classes: classify(&[(0, ty.into())]),
        }
    }

    /// The layout of a struct, a union, a vector or a complex number.
    pub fn of_aggregate(aggregate: &Aggregate) -> Self {
        Self {
            size: aggregate.size,
            align: aggregate.align,
            classes: match aggregate.size > 16 || aggregate.is_opaque {
                true => [Class::Memory; 2],
                false => classify(&aggregate.fields),
            },
        }
    }

    /// The layout of what a parameter passes, where `%ymm` registers may be used or not.
    fn of(parameter: &Parameter, has_ymm: bool) -> Self {
        match parameter {
            Parameter::Scalar(ty) => Self::of_scalar(*ty),
            Parameter::Aggregate(layout) | Parameter::Result(layout)
                if has_ymm
                    && layout.size == u64::from(YMM)
                    && !layout.is_opaque
                    && layout.fields == WIDE_VECTOR =>
            {
                Self {
                    classes: [Class::Sse, Class::SseUp],
                    ..Self::of_aggregate(layout)
                }
            }
            Parameter::Aggregate(layout) | Parameter::Result(layout) => Self::of_aggregate(layout),
        }
    }

    /// Its pieces in the next of these registers, or `None` if it must go in memory.
    fn pieces(self, integers: &[Register], mut next_sse: u8) -> Option<Pieces> {
        let (mut pieces, mut integers) = (Pieces::new(), integers.iter());
        for (offset, class) in [0, 8].into_iter().zip(self.classes) {
            let register = match class {
                Class::Nothing => continue,
                Class::Integer => *integers.next()?,
                Class::SseUp if self.classes[0] == Class::Sse => {
                    pieces[0].bytes = self.size.max(16) as u32;
                    continue;
                }
                Class::Sse | Class::SseUp if next_sse < SSE_ARGUMENTS => {
                    next_sse += 1;
                    xmm(next_sse - 1)
                }
                _ => return None,
            };
            pieces.push(Piece {
                offset,
                bytes: (self.size as u32).saturating_sub(offset).min(8),
                register,
            });
        }
        Some(pieces)
    }

    /// Its pieces if it were the first argument.
    pub fn pieces_alone(self) -> Option<Pieces> {
        self.pieces(&INTEGER_ARGUMENTS, 0)
    }
}

fn classify(fields: &[(u32, MemoryType)]) -> [Class; 2] {
    let mut classes = [Class::Nothing; 2];
    for &(offset, ty) in fields {
        let own: &[Class] = match ty {
            MemoryType::F32 | MemoryType::F64 => &[Class::Sse],
            MemoryType::F128 => &[Class::Sse, Class::SseUp],
            MemoryType::F80 => &[Class::X87, Class::X87Up],
            MemoryType::I128 => &[Class::Integer, Class::Integer],
            _ => &[Class::Integer],
        };
        if offset % ty.bytes().next_power_of_two() != 0 {
            return [Class::Memory; 2];
        }
        for (class, &own) in classes.iter_mut().skip(offset as usize / 8).zip(own) {
            *class = class.merge(own);
        }
    }
    classes
}

/// A part of a value that travels in one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Where it starts within the value.
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
    /// Where it goes.
    pub register: Register,
}

/// The pieces of one value; none if it is empty.
pub type Pieces = SmallVec<[Piece; 2]>;

/// How one argument is passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Passing {
    /// In registers.
    Registers(Pieces),
    /// As a copy at this offset from the stack pointer at the call.
    Stack(i64),
}

/// How the result comes back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Returning {
    /// In registers.
    Registers(Pieces),
    /// As this many `long double`s on the x87 stack, the first on top.
    X87(u32),
    /// At an address that the caller passes in `%rdi`, and gets back in `%rax`.
    Memory,
}

impl Returning {
    /// Whether it is in a `%ymm` register.
    pub fn is_ymm(&self) -> bool {
        matches!(self, Self::Registers(pieces) if has_ymm(pieces))
    }
}

fn has_ymm(pieces: &Pieces) -> bool {
    pieces.iter().any(|piece| piece.bytes == u32::from(YMM))
}

/// Where everything goes for one signature.
pub struct Convention {
    /// One for each of the signature's parameters. A [`Parameter::Result`] passes nothing itself.
    pub parameters: SmallVec<[Passing; 6]>,
    /// The result, whether the signature has it as a scalar or as a parameter.
    pub result: Returning,
    /// How many integer registers the arguments take.
    pub integers: usize,
    /// How many SSE registers they take.
    pub sse: u8,
    /// The bytes that they take on the stack.
    pub stack_bytes: i64,
    /// The largest alignment of those.
    pub stack_align: u32,
}

impl Convention {
    /// Applies the convention. `has_avx` is whether the processor has `%ymm` registers.
    pub fn new(signature: &Signature, has_avx: bool) -> Self {
        let result = returning(signature, has_avx);
        let mut convention = Self {
            parameters: SmallVec::new(),
            integers: usize::from(result == Returning::Memory),
            result,
            sse: 0,
            stack_bytes: 0,
            stack_align: 8,
        };
        for (index, parameter) in signature.parameters.iter().enumerate() {
            let is_named = signature.fixed.is_none_or(|fixed| index < fixed);
            let passing = match parameter {
                Parameter::Result(_) => Passing::Registers(Pieces::new()),
                _ => convention.pass(Layout::of(parameter, has_avx && is_named)),
            };
            convention.parameters.push(passing);
        }
        convention
    }

    /// Whether an argument is in a `%ymm` register.
    pub fn passes_ymm(&self) -> bool {
        let is_ymm = |it: &Passing| matches!(it, Passing::Registers(pieces) if has_ymm(pieces));
        self.parameters.iter().any(is_ymm)
    }

    fn pass(&mut self, layout: Layout) -> Passing {
        if let Some(pieces) = layout.pieces(&INTEGER_ARGUMENTS[self.integers..], self.sse) {
            for piece in &pieces {
                match piece.register.class() {
                    callpipe_codegen::Class::Int => self.integers += 1,
                    callpipe_codegen::Class::Float => self.sse += 1,
                }
            }
            return Passing::Registers(pieces);
        }
        self.stack_align = self.stack_align.max(layout.align);
        let offset = (self.stack_bytes as u64).next_multiple_of(layout.align.into());
        // `frame` refuses a size that is anywhere near this.
        let end = offset.saturating_add(layout.size).min(1 << 40);
        self.stack_bytes = end.next_multiple_of(8) as i64;
        Passing::Stack(offset as i64)
    }
}

fn returning(signature: &Signature, has_avx: bool) -> Returning {
    let layout = match (signature.parameters.first(), signature.result) {
        (Some(parameter @ Parameter::Result(aggregate)), _) => {
            if aggregate.is_complex && aggregate.fields.first() == Some(&(0, MemoryType::F80)) {
                return Returning::X87(2);
            }
            Layout::of(parameter, has_avx)
        }
        (_, Some(ty)) => Layout::of_scalar(ty),
        _ => return Returning::Registers(Pieces::new()),
    };
    match layout.pieces(&[RAX, RDX], 0) {
        Some(pieces) => Returning::Registers(pieces),
        None if layout.classes == [Class::X87, Class::X87Up] => Returning::X87(1),
        None => Returning::Memory,
    }
}
