//! The callee's side of the calling convention.

use callpipe_codegen::select::{Stack, Values};
use callpipe_codegen::{self as machine, Class, Immediate, Instruction, Kind, Register};
use callpipe_ir::{Parameter, Value};
use smallvec::{SmallVec, smallvec};

use super::call::Transfers;
use super::memory::Address;
use super::{Parts, Selector};
use crate::abi::{ARGUMENT_REGISTERS, Convention, Passing, Piece, Place};
use crate::backend::SP;
use crate::isa::{Op, reg};
use crate::target::STACK_ALIGN;

/// What the start of a function leaves for `return` and `va_start`.
#[derive(Default)]
pub struct Entry {
    result: Outcome,
    /// Where the first variadic argument is, from the stack pointer at the call.
    pub variadic_offset: i64,
}

#[derive(Clone, Default)]
enum Outcome {
    /// There is no result, or the function writes it through its first parameter.
    #[default]
    Nothing,
    Scalar(SmallVec<[Piece; 2]>),
    /// A scalar that goes to the address in this register.
    LargeScalar(Register),
    /// An aggregate that the function builds in this slot, of this alignment.
    Aggregate(machine::Slot, u32, SmallVec<[Piece; 2]>),
}

impl Selector<'_> {
    /// Defines the function's parameters.
    pub(super) fn take_arguments(&mut self) {
        let signature = self.ir.signature();
        let convention = Convention::new(signature, self.processor);
        let mut arrival = Instruction::new(Kind::Arguments, 0, &[]);
        self.entry.result = match &convention.result {
            None => Outcome::Nothing,
            Some(Passing::Pieces(pieces)) => Outcome::Scalar(pieces.clone()),
            Some(Passing::ByReference(place)) => {
                Outcome::LargeScalar(self.take_word(*place, &mut arrival))
            }
        };
        let values = self.ir.parameters(self.ir.entry());
        for ((parameter, passing), &value) in signature
            .parameters
            .iter()
            .zip(&convention.parameters)
            .zip(values)
        {
            let parts = self.parameter(parameter, passing, &mut arrival);
            self.define(value, &parts);
        }
        if signature.fixed.is_some() {
            self.save_variadic_registers(&convention, &mut arrival);
        }
        let arrival = arrival.at(self.origin);
        self.code.insert(0, arrival);
    }

    fn take_word(&mut self, place: Place, arrival: &mut Instruction) -> Register {
        self.take_from_place(
            &[Piece {
                offset: 0,
                bytes: self.processor.word_bytes(),
                place,
            }],
            arrival,
        )[0]
    }

    fn parameter(
        &mut self,
        parameter: &Parameter,
        passing: &Passing,
        arrival: &mut Instruction,
    ) -> Parts {
        match (parameter, passing) {
            (&Parameter::Scalar(ty), Passing::Pieces(pieces)) => match pieces[0].place {
                Place::Stack(offset) => {
                    self.load(ty, Address::new(SP, Immediate::Incoming(offset)))
                }
                Place::Register(_) => {
                    let registers = self.take_from_place(pieces, arrival);
                    self.scalar_of_pieces(ty, registers)
                }
            },
            (_, &Passing::ByReference(place)) => {
                let address = self.take_word(place, arrival);
                if let &Parameter::Scalar(ty) = parameter {
                    self.load(ty, Address::new(address, 0))
                } else {
                    smallvec![address]
                }
            }
            (Parameter::Aggregate(layout) | Parameter::Result(layout), Passing::Pieces(pieces)) => {
                let slot = self.new_slot(layout.size, layout.align);
                let address = self.aligned_address(slot, layout.align);
                if let Parameter::Result(_) = parameter {
                    self.entry.result = Outcome::Aggregate(slot, layout.align, pieces.clone());
                } else {
                    let (registers, to) = (
                        self.take_from_place(pieces, arrival),
                        self.object_in(slot, layout.align),
                    );
                    self.store_pieces(to, pieces, &registers);
                }
                smallvec![address]
            }
        }
    }

    fn object_in(&mut self, slot: machine::Slot, align: u32) -> Address {
        let address = if align <= STACK_ALIGN {
            Address::of_slot(slot)
        } else {
            Address::new(self.aligned_address(slot, align), 0)
        };
        self.aligned_to(address, align)
    }

    /// Stores the unused argument registers right below the stack arguments, so that `va_arg` sees
    /// one array.
    fn save_variadic_registers(&mut self, convention: &Convention, arrival: &mut Instruction) {
        let word = i64::from(self.processor.word_bytes());
        let offset_of = |index: u8| (i64::from(index) - i64::from(ARGUMENT_REGISTERS)) * word;
        for index in convention.int_registers..ARGUMENT_REGISTERS {
            let register = self.take_word(
                Place::Register(Register::real(Class::Int, reg::A0 + index)),
                arrival,
            );
            self.store_word(
                Address::new(SP, Immediate::Incoming(offset_of(index))),
                register,
            );
        }
        self.out.variadic_bytes = offset_of(convention.int_registers).unsigned_abs();
        self.entry.variadic_offset = offset_of(convention.int_registers) + convention.stack_bytes;
    }

    pub(super) fn give_result(&mut self, value: Option<Value>) -> Instruction {
        let mut transfers = Transfers::new();
        match (self.entry.result.clone(), value) {
            (Outcome::Scalar(pieces), Some(value)) => {
                self.take_apart(
                    &Parameter::Scalar(self.ir.type_of(value)),
                    value,
                    &pieces,
                    &mut transfers,
                );
            }
            (Outcome::LargeScalar(address), Some(value)) => {
                let parts = self.parts(value);
                self.store(self.ir.type_of(value), Address::new(address, 0), &parts);
            }
            (Outcome::Aggregate(slot, align, pieces), _) => {
                let from = self.object_in(slot, align);
                transfers.extend(
                    self.load_pieces(from, &pieces)
                        .into_iter()
                        .zip(pieces.iter().map(|piece| piece.place)),
                );
            }
            _ => {}
        }
        let mut ret = Instruction::new(Kind::Return, Op::Ret as u16, &[]);
        self.put_in_place(&transfers, &mut ret);
        ret
    }
}
