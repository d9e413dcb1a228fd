//! Chooses a signature of ours that puts everything where LLVM's back end would.
//!
//! A front end for LLVM has already cut C's aggregates into scalars, each of which takes the next
//! register of its class. So most parameters are scalars here too.

use std::sync::Arc;

use callpipe_core::{Origin, Result};
use callpipe_ir::{self as ir, Aggregate, Parameter, Signature};

use super::attributes::{Marks, Passed};
use super::cursor::unsupported;
use super::types::{Scalar, Type, container};
use crate::machine::Machine;

/// The parameters of a function, or the arguments of a call.
pub struct Prototype {
    pub result: Passed,
    pub parameters: Vec<Passed>,
    /// How many of those come before `...`, if that is there.
    pub fixed: Option<usize>,
    /// Whether both sides of each call are in this module, so that any convention will do.
    pub is_internal: bool,
}

/// A part of a value that travels as one of our scalars.
#[derive(Clone, Copy)]
pub struct Piece {
    /// The part is `count` of these; several only for a vector in an SSE register.
    pub scalar: Scalar,
    pub count: usize,
    pub carrier: ir::Type,
    pub is_sign_extended: bool,
}

pub enum Passing {
    Pieces(Vec<Piece>),
    /// `byval`, where our convention makes the copy.
    OnStack,
    /// `byval`, where the caller makes a copy of this size and alignment, and passes its address.
    ByAddress(u64, u32),
}

pub enum Returning {
    Nothing,
    /// As the scalar result.
    Piece(Piece),
    /// As the fields of an aggregate result, which comes before the other parameters.
    Fields(Vec<Piece>, Arc<Aggregate>),
    /// The function writes to its `sret` parameter, and x86-64 wants that address back. It is not our
    /// `result`, whose address must not escape, as that of a C++ object may.
    FirstParameter,
}

pub struct Convention {
    pub signature: Signature,
    pub parameters: Vec<Passing>,
    pub result: Returning,
}

impl Convention {
    pub fn new(prototype: &Prototype, machine: Machine, origin: Origin) -> Result<Self> {
        let chooser = Chooser {
            machine,
            is_internal: prototype.is_internal,
            origin,
        };
        let mut signature = Signature::default();
        let result = chooser.returning(prototype)?;
        match &result {
            Returning::Nothing => {}
            Returning::Piece(piece) => signature.result = Some(piece.carrier),
            Returning::Fields(_, layout) => {
                signature.parameters.push(Parameter::Result(layout.clone()));
            }
            Returning::FirstParameter => signature.result = Some(ir::Type::I64),
        }
        let mut parameters = Vec::with_capacity(prototype.parameters.len());
        for (index, passed) in prototype.parameters.iter().enumerate() {
            if prototype.fixed == Some(index) {
                signature.fixed = Some(signature.parameters.len());
            }
            parameters.push(chooser.passing(passed, &mut signature)?);
        }
        if prototype.fixed.is_some() {
            signature.fixed.get_or_insert(signature.parameters.len());
        }
        Ok(Self {
            signature,
            parameters,
            result,
        })
    }
}

struct Chooser {
    machine: Machine,
    is_internal: bool,
    origin: Origin,
}

fn in_memory(size: u64, align: u32) -> Aggregate {
    Aggregate {
        size,
        align,
        fields: Vec::new(),
        is_opaque: true,
        is_complex: false,
    }
}

impl Chooser {
    /// Refuses a type that C's convention does not cover, if the other side may not be ours.
    fn require_internal(&self, ty: &Type) -> Result<()> {
        if self.is_internal {
            return Ok(());
        }
        let what = format!("passing or returning `{ty}` in a function that is not internal");
        Err(unsupported(self.origin, what))
    }

    fn passing(&self, passed: &Passed, signature: &mut Signature) -> Result<Passing> {
        let (Some(copied), Type::Pointer) = (&passed.marks.copied, &passed.ty) else {
            let pieces = self.pieces(passed)?;
            let carriers = pieces.iter().map(|piece| Parameter::Scalar(piece.carrier));
            signature.parameters.extend(carriers);
            return Ok(Passing::Pieces(pieces));
        };
        let (size, align) = (copied.size(), passed.marks.align.unwrap_or(copied.align()));
        let (parameter, passing) = match self.machine {
            Machine::X86(_) => (
                Parameter::Aggregate(in_memory(size, align).into()),
                Passing::OnStack,
            ),
            Machine::Riscv(_) => (
                Parameter::Scalar(ir::Type::I64),
                Passing::ByAddress(size, align),
            ),
        };
        signature.parameters.push(parameter);
        Ok(passing)
    }

    fn returning(&self, prototype: &Prototype) -> Result<Returning> {
        let pieces = self.pieces(&prototype.result)?;
        let is_result = |first: &Passed| first.marks.is_result && first.ty == Type::Pointer;
        let has_sret = prototype.parameters.first().is_some_and(is_result);
        let is_x87 = |piece: Piece| piece.carrier == ir::Type::F80;
        let (stride, is_opaque, is_complex) = match pieces[..] {
            [] if has_sret && self.machine.is_x86() => return Ok(Returning::FirstParameter),
            [] => return Ok(Returning::Nothing),
            [piece] => return Ok(Returning::Piece(piece)),
            // With an eightbyte to itself, each gets a register to itself.
            [first, second] if first.carrier.bytes().max(second.carrier.bytes()) <= 8 => {
                (8, false, false)
            }
            [first, second] if is_x87(first) && is_x87(second) => (16, false, true),
            _ => (self.require_internal(&prototype.result.ty)).map(|()| (16, true, false))?,
        };
        let field = |(index, piece): (u32, &Piece)| (index * stride, piece.carrier.into());
        let layout = Aggregate {
            size: pieces.len() as u64 * u64::from(stride),
            align: stride,
            fields: (0..).zip(&pieces).map(field).collect(),
            is_opaque,
            is_complex,
        };
        Ok(Returning::Fields(pieces, layout.into()))
    }

    fn pieces(&self, Passed { ty, marks }: &Passed) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        ty.for_each_part((0, self.origin), &mut |_, part| {
            let scalars = part.scalars(self.origin)?;
            match (part, part.bits()) {
                _ if scalars.len() == 1 => {}
                (Type::Vector(..), Some(bits @ ..=128))
                    if self.machine.is_x86() && !part.is_bit_vector() =>
                {
                    pieces.push(Piece {
                        scalar: scalars[0].1,
                        count: scalars.len(),
                        carrier: match bits {
                            ..=32 => ir::Type::F32,
                            33..=64 => ir::Type::F64,
                            _ => ir::Type::F128,
                        },
                        is_sign_extended: false,
                    });
                    return Ok(());
                }
                _ => self.require_internal(part)?,
            }
            pieces.extend(scalars.iter().map(|&(_, scalar)| self.piece(scalar, marks)));
            Ok(())
        })?;
        Ok(pieces)
    }

    fn piece(&self, scalar: Scalar, marks: &Marks) -> Piece {
        let mut piece = Piece {
            scalar,
            count: 1,
            carrier: scalar.container(),
            is_sign_extended: marks.is_sign_extended,
        };
        // On RISC-V our `i32` fills its register with its sign. LLVM's does only if it says so.
        if let (Machine::Riscv(_), Scalar::Int(bits @ ..=32)) = (self.machine, scalar)
            && !(marks.is_sign_extended || marks.is_zero_extended && bits < 32)
        {
            piece.carrier = container(64);
            piece.is_sign_extended = bits == 32 && !marks.is_zero_extended;
        }
        piece
    }
}
