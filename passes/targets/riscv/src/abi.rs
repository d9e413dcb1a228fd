//! The calling convention: where each argument and result goes (psABI, "Procedure Calling
//! Convention"). Caller and callee both read it from here, so they cannot disagree.

use callpipe_codegen::{Class, Register};
use callpipe_ir::{Aggregate, MemoryType, Parameter, Signature, Type};
use smallvec::{SmallVec, smallvec};

use crate::isa::reg;
use crate::target::{Processor, STACK_ALIGN};

/// Each class has this many argument registers, numbered from that of `a0`.
pub const ARGUMENT_REGISTERS: u8 = 8;

/// Where a word or a float goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In this register.
    Register(Register),
    /// At this offset from the stack pointer at the call.
    Stack(i64),
}

/// A part of a value that travels in one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Where it starts within the value.
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
    /// Where it goes.
    pub place: Place,
}

impl Piece {
    /// The type that it has in a floating-point register, if it goes in one.
    pub fn float_type(&self) -> Option<Type> {
        let is_float =
            matches!(self.place, Place::Register(register) if register.class() == Class::Float);
        is_float.then_some(if self.bytes == 4 {
            Type::F32
        } else {
            Type::F64
        })
    }
}

/// How one value is passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Passing {
    /// In at most two pieces; none if it is empty.
    Pieces(SmallVec<[Piece; 2]>),
    /// As the address of a copy.
    ByReference(Place),
}

/// Where everything goes for one signature.
pub struct Convention {
    /// One for each of the signature's parameters. For a [`Parameter::Result`], pieces say where
    /// the result comes back, and a reference says where its address goes.
    pub parameters: SmallVec<[Passing; 6]>,
    /// For a scalar result.
    pub result: Option<Passing>,
    /// How many integer argument registers are taken.
    pub int_registers: u8,
    /// The bytes of arguments on the stack.
    pub stack_bytes: i64,
}

/// Whether a value of this size is too large to pass in pieces by the integer convention.
pub fn is_passed_by_reference(size: u64, processor: Processor) -> bool {
    size > 2 * u64::from(processor.word_bytes())
}

impl Convention {
    /// Applies the convention to `signature`.
    pub fn new(signature: &Signature, processor: Processor) -> Self {
        let fresh = || Assigner {
            processor,
            ints: 0,
            floats: 0,
            stack_bytes: 0,
        };
        let mut arguments = fresh();
        // A result goes where a first argument would; if that is by reference, it takes `a0`.
        let returned =
            |value: &Parameter, arguments: &mut Assigner| match fresh().assign(value, true) {
                Passing::ByReference(_) => Passing::ByReference(arguments.word(1)),
                pieces => pieces,
            };
        let result = signature
            .result
            .map(|ty| returned(&Parameter::Scalar(ty), &mut arguments));
        let parameters = signature
            .parameters
            .iter()
            .enumerate()
            .map(|(index, parameter)| match parameter {
                Parameter::Result(_) => returned(parameter, &mut arguments),
                _ => arguments.assign(parameter, signature.fixed.is_none_or(|fixed| index < fixed)),
            });
        Self {
            parameters: parameters.collect(),
            result,
            int_registers: arguments.ints,
            stack_bytes: arguments.stack_bytes,
        }
    }
}

struct Assigner {
    processor: Processor,
    ints: u8,
    floats: u8,
    stack_bytes: i64,
}

impl Assigner {
    fn assign(&mut self, parameter: &Parameter, is_named: bool) -> Passing {
        let (size, align, in_floats) = match parameter {
            Parameter::Scalar(ty) => {
                let in_floats = is_named
                    .then(|| self.in_float_registers(&[(0, (*ty).into())], ty.bytes().into()));
                (ty.bytes().into(), ty.bytes(), in_floats)
            }
            Parameter::Aggregate(layout) | Parameter::Result(layout) => {
                let Aggregate {
                    size,
                    align,
                    ref fields,
                    is_opaque,
                    ..
                } = **layout;
                (
                    size,
                    align,
                    (is_named && !is_opaque).then(|| self.in_float_registers(fields, size)),
                )
            }
        };
        in_floats
            .flatten()
            .unwrap_or_else(|| self.in_words(size, align, is_named))
    }

    /// "Hardware Floating-point Calling Convention": one or two floats, or a float and an integer.
    fn in_float_registers(&mut self, fields: &[(u32, MemoryType)], size: u64) -> Option<Passing> {
        let is_float = |ty: MemoryType| ty.value_type().is_float();
        let floats = fields.iter().filter(|&&(_, ty)| is_float(ty)).count();
        let widest = |ty| {
            if is_float(ty) {
                self.processor.float_abi_bytes
            } else {
                self.processor.word_bytes()
            }
        };
        let fits = floats > 0
            && fields.len() <= 2
            && fields.iter().all(|&(_, ty)| ty.bytes() <= widest(ty))
            && self.floats + floats as u8 <= ARGUMENT_REGISTERS
            && self.ints + (fields.len() - floats) as u8 <= ARGUMENT_REGISTERS;
        let piece = |&(offset, ty): &(u32, MemoryType)| {
            let place = if is_float(ty) {
                self.floats += 1;
                Place::Register(Register::real(Class::Float, reg::A0 + self.floats - 1))
            } else {
                self.word(1)
            };
            Piece {
                offset,
                bytes: ty.bytes().min(size as u32 - offset),
                place,
            }
        };
        fits.then(|| Passing::Pieces(fields.iter().map(piece).collect()))
    }

    /// "Integer Calling Convention".
    fn in_words(&mut self, size: u64, align: u32, is_named: bool) -> Passing {
        if is_passed_by_reference(size, self.processor) {
            return Passing::ByReference(self.word(1));
        }
        let (size, word) = (size as u32, self.processor.word_bytes());
        if !is_named && align > word && size > 0 {
            self.ints = self.ints.next_multiple_of(2);
        }
        // In gcc's code even an empty struct aligns the stack for what follows it.
        if size == 0 && is_named {
            self.align_stack(align);
        }
        let mut pieces = smallvec![];
        for offset in (0..size).step_by(word as usize) {
            let place = self.word(if offset == 0 { align } else { 1 });
            pieces.push(Piece {
                offset,
                bytes: word.min(size - offset),
                place,
            });
        }
        Passing::Pieces(pieces)
    }

    fn word(&mut self, align: u32) -> Place {
        if self.ints < ARGUMENT_REGISTERS {
            self.ints += 1;
            return Place::Register(Register::real(Class::Int, reg::A0 + self.ints - 1));
        }
        self.align_stack(align);
        let offset = self.stack_bytes;
        self.stack_bytes += i64::from(self.processor.word_bytes());
        Place::Stack(offset)
    }

    fn align_stack(&mut self, align: u32) {
        let align = u64::from(align.min(STACK_ALIGN));
        self.stack_bytes = (self.stack_bytes as u64).next_multiple_of(align) as i64;
    }
}
