//! The caller's side of the calling convention.

use callpipe_codegen::select::{Selector as _, Stack, Values};
use callpipe_codegen::{Class, Immediate, Instruction, Kind, Operand, Register};
use callpipe_core::Name;
use callpipe_ir::{self as ir, Constant, Parameter, Type, Value};
use smallvec::{SmallVec, smallvec};

use super::memory::Address;
use super::{Parts, Selector};
use crate::abi::{Convention, Passing, Piece, Place};
use crate::backend::SP;
use crate::isa::{Op, reg};

/// Values on their way to or from the places that the convention names.
pub type Transfers = SmallVec<[(Register, Place); 8]>;

impl Selector<'_> {
    pub(super) fn call(&mut self, instruction: &ir::Instruction) -> Parts {
        let signature = instruction
            .signature()
            .expect("the verifier has seen the detail");
        let convention = Convention::new(signature, self.processor);
        let arguments = || {
            signature
                .parameters
                .iter()
                .zip(&convention.parameters)
                .zip(&instruction.args[1..])
        };
        self.out.outgoing_bytes = self.out.outgoing_bytes.max(convention.stack_bytes as u64);

        // Copying an argument may itself call `memcpy`, so nothing goes to its place until all is ready.
        let mut transfers = Transfers::new();
        let mut result_pieces: &[Piece] = &[];
        for ((parameter, passing), &value) in arguments() {
            match (parameter, passing) {
                (Parameter::Result(_), Passing::Pieces(pieces)) => result_pieces = pieces,
                (Parameter::Result(_), Passing::ByReference(place)) => {
                    transfers.push((self.register(value), *place))
                }
                (_, Passing::ByReference(place)) => {
                    transfers.push((self.copy_to_stack(parameter, value), *place))
                }
                (_, Passing::Pieces(pieces)) => {
                    self.take_apart(parameter, value, pieces, &mut transfers)
                }
            }
        }
        let mut result_slot = None;
        match (&convention.result, signature.result) {
            (Some(Passing::Pieces(pieces)), _) => result_pieces = pieces,
            (Some(Passing::ByReference(place)), Some(ty)) => {
                let slot = *result_slot.insert(Address::of_slot(
                    self.new_slot(ty.bytes().into(), ty.bytes()),
                ));
                transfers.push((self.address_register(slot), *place));
            }
            _ => {}
        }

        let mut call = match self.ir.as_constant(instruction.args[0]) {
            Some(Constant::Symbol(name, 0)) => direct_call(name),
            _ => {
                let callee = self.register(instruction.args[0]);
                Instruction::new(Kind::Call, Op::JalrRa as u16, &[Operand::read(callee)])
            }
        };
        self.put_in_place(&transfers, &mut call);
        let returned = self.take_from_place(result_pieces, &mut call);
        self.push_call(call);

        match (signature.result, result_slot) {
            (Some(ty), Some(slot)) => self.load(ty, slot),
            (Some(ty), None) => self.scalar_of_pieces(ty, returned),
            (None, _) => {
                if !result_pieces.is_empty() {
                    let to = self.loose_area(instruction.args[1], 1);
                    self.store_pieces(to, result_pieces, &returned);
                }
                Parts::new()
            }
        }
    }

    /// Calls a function of the C library whose arguments are words and whose result is not needed.
    pub(super) fn call_library(&mut self, name: &str, args: &[Register]) {
        let call = self.library_call(name, args);
        self.push_call(call);
    }

    /// The instruction for such a call, with its arguments in place.
    pub(super) fn library_call(&mut self, name: &str, args: &[Register]) -> Instruction {
        let mut call = direct_call(Name::new(name));
        let places = (reg::A0..).map(|number| Place::Register(Register::real(Class::Int, number)));
        self.put_in_place(&args.iter().copied().zip(places).collect(), &mut call);
        call
    }

    /// Stores what goes on the stack, and makes the rest operands of `instruction`.
    pub(super) fn put_in_place(&mut self, transfers: &Transfers, instruction: &mut Instruction) {
        for &(register, place) in transfers {
            match place {
                Place::Register(fixed) => instruction
                    .operands
                    .push(Operand::read(self.allocatable(register)).in_register(fixed)),
                Place::Stack(offset) => {
                    let to = if crate::backend::fits_immediate(offset) {
                        Address::new(SP, offset)
                    } else {
                        // A sum with `sp` itself would pass for a constant, though `alloca` moves it.
                        let base = self.copy_of(SP);
                        Address::new(self.add_number(base, offset), 0)
                    };
                    self.store_word(to, register);
                }
            }
        }
    }

    /// New registers for `pieces`. Those that arrive in registers become outputs of `instruction`.
    pub(super) fn take_from_place(
        &mut self,
        pieces: &[Piece],
        instruction: &mut Instruction,
    ) -> Parts {
        let take = |piece: &Piece| match piece.place {
            Place::Register(fixed) => {
                let register = self.out.new_register(fixed.class());
                instruction
                    .operands
                    .push(Operand::write(register).in_register(fixed));
                register
            }
            Place::Stack(offset) => self.load_word(Address::new(SP, Immediate::Incoming(offset))),
        };
        pieces.iter().map(take).collect()
    }

    /// The address of a new copy of an argument, which the callee may change.
    fn copy_to_stack(&mut self, parameter: &Parameter, value: Value) -> Register {
        let (size, align) = match parameter {
            Parameter::Scalar(ty) => (ty.bytes().into(), ty.bytes()),
            Parameter::Aggregate(layout) | Parameter::Result(layout) => (layout.size, layout.align),
        };
        let slot = self.new_slot(size, align);
        let copy = self.aligned_address(slot, align);
        if let Parameter::Scalar(ty) = *parameter {
            let parts = self.parts(value);
            self.store(ty, Address::new(copy, 0), &parts);
        } else {
            let from = self.loose_area(value, 1);
            self.copy_memory(self.aligned_to(Address::new(copy, 0), align), from, size);
        }
        copy
    }

    /// Gets each piece of `value`, a scalar or the address of an aggregate, into a register.
    pub(super) fn take_apart(
        &mut self,
        parameter: &Parameter,
        value: Value,
        pieces: &[Piece],
        transfers: &mut Transfers,
    ) {
        let registers = match parameter {
            Parameter::Scalar(_) if pieces[0].float_type().is_some() => self.parts(value),
            Parameter::Scalar(_) => self.words(value),
            _ => {
                // It may be a member of a packed struct.
                let from = self.loose_area(value, 1);
                self.load_pieces(from, pieces)
            }
        };
        transfers.extend(
            registers
                .into_iter()
                .zip(pieces.iter().map(|piece| piece.place)),
        );
    }

    pub(super) fn load_pieces(&mut self, from: Address, pieces: &[Piece]) -> Parts {
        let load = |piece: &Piece| match piece.float_type() {
            Some(ty) => self.load(ty, from.plus(piece.offset))[0],
            None => self.load_bytes(from.plus(piece.offset), piece.bytes),
        };
        pieces.iter().map(load).collect()
    }

    pub(super) fn store_pieces(&mut self, to: Address, pieces: &[Piece], registers: &[Register]) {
        for (piece, &register) in pieces.iter().zip(registers) {
            match piece.float_type() {
                Some(ty) => self.store(ty, to.plus(piece.offset), &[register]),
                None => self.store_bytes(to.plus(piece.offset), piece.bytes, register),
            }
        }
    }

    /// The scalar whose pieces have arrived in `registers`.
    pub(super) fn scalar_of_pieces(&mut self, ty: Type, registers: Parts) -> Parts {
        match registers[0].class() {
            Class::Float => registers,
            // The convention leaves the upper half of a `float` in an integer register undefined.
            Class::Int
                if ty == Type::F32 && self.is_half_word(ty) && !self.processor.has_float(ty) =>
            {
                smallvec![self.op(Op::SextW, &registers)]
            }
            Class::Int => self.value_of_words(ty, registers),
        }
    }
}

fn direct_call(name: Name) -> Instruction {
    Instruction::new(Kind::Call, Op::Call as u16, &[]).with(Immediate::Symbol(name, 0))
}
