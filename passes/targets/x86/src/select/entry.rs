//! The callee's side of the calling convention.

use callpipe_codegen::select::{Parts, Stack, Values};
use callpipe_codegen::{Immediate, Instruction, Kind, Register};
use callpipe_ir::{Aggregate, Parameter, Type, Value};
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::call::{Inputs, input};
use super::variadic::Unnamed;
use super::{Selector, plain, x87};
use crate::abi::{Convention, Passing, Piece, Returning};
use crate::backend::{Address, RAX, RDI, RSP, mark_ymm};
use crate::features::Feature;
use crate::target::STACK_ALIGN;

/// What the start of a function leaves for `return` and `va_start`.
#[derive(Default)]
pub struct Entry {
    result: Option<Returning>,
    /// Where the function builds the aggregate that it returns.
    aggregate: Option<Address>,
    pub unnamed: Option<Unnamed>,
}

pub fn incoming(offset: i64) -> Address {
    Address::new(RSP, Immediate::Incoming(offset))
}

impl Selector<'_> {
    /// Defines the function's parameters.
    pub(super) fn take_arguments(&mut self) {
        let signature = self.ir.signature();
        let convention = Convention::new(signature, self.has(Feature::Avx));
        let mut arrival = Instruction::new(Kind::Arguments, 0, &[]).at(self.origin);
        mark_ymm(&mut arrival, false, convention.passes_ymm());
        let parameters = signature.parameters.iter().zip(&convention.parameters);
        for ((parameter, passing), &value) in parameters.zip(self.ir.parameters(self.ir.entry())) {
            let parts = match parameter {
                Parameter::Result(layout) => {
                    let place = match convention.result {
                        Returning::Memory => Address::new(self.take_word(RDI, &mut arrival), 0),
                        _ => self.new_object(layout),
                    };
                    self.entry.aggregate = Some(place);
                    self.point_at(value, place)
                }
                _ => self.parameter(parameter, value, passing, &mut arrival),
            };
            self.define(value, &parts);
        }
        if signature.fixed.is_some() {
            self.entry.unnamed = Some(self.save_unnamed_arguments(&convention, &mut arrival));
        }
        self.entry.result = Some(convention.result);
        self.code.insert(0, arrival);
    }

    pub(super) fn take_word(&mut self, register: Register, arrival: &mut Instruction) -> Register {
        let piece = Piece {
            offset: 0,
            bytes: 8,
            register,
        };
        self.receive(&[piece], arrival)[0]
    }

    fn new_object(&mut self, layout: &Aggregate) -> Address {
        let slot = self.new_slot(layout.size, layout.align);
        match layout.align <= STACK_ALIGN {
            true => Address::of_slot(slot),
            false => Address::new(self.aligned_address(slot, layout.align), 0),
        }
    }

    /// The registers of a parameter that is the address of `place`.
    fn point_at(&mut self, parameter: Value, place: Address) -> Parts {
        if place.base == Some(RSP) && !self.ir.is_variable(parameter) {
            self.frame_parameters.insert(parameter, place.displacement);
        }
        smallvec![self.lea(place)]
    }

    fn parameter(
        &mut self,
        parameter: &Parameter,
        value: Value,
        passing: &Passing,
        arrival: &mut Instruction,
    ) -> Parts {
        match (parameter, passing) {
            (Parameter::Scalar(Type::F80), &Passing::Stack(offset)) => {
                self.long_double_at(incoming(offset))
            }
            (&Parameter::Scalar(ty), &Passing::Stack(offset)) => self.load(ty, incoming(offset)),
            (&Parameter::Scalar(ty), Passing::Registers(pieces)) => {
                let registers = self.receive(pieces, arrival);
                self.scalar_of_pieces(ty, registers)
            }
            // The copy that the caller made is the callee's to change.
            (_, &Passing::Stack(offset)) => self.point_at(value, incoming(offset)),
            (
                Parameter::Aggregate(layout) | Parameter::Result(layout),
                Passing::Registers(pieces),
            ) => {
                let (registers, place) = (self.receive(pieces, arrival), self.new_object(layout));
                if !self.carry(value, &registers) {
                    self.store_pieces(place, pieces, &registers);
                }
                self.point_at(value, place)
            }
        }
    }

    pub(super) fn give_result(&mut self, value: Option<Value>) -> Instruction {
        let mut inputs = Inputs::new();
        let result = self.entry.result.clone().expect("the entry comes first");
        let is_ymm = result.is_ymm();
        match (result, self.entry.aggregate, value) {
            (Returning::Memory, Some(place), _) => inputs.push(input(self.lea(place), RAX)),
            (Returning::Registers(pieces), Some(place), _) => {
                match self.carried(self.ir.parameters(self.ir.entry())[0]) {
                    Some(vector) => inputs.push(input(vector, pieces[0].register)),
                    None => self.load_pieces(place, &pieces, &mut inputs),
                }
            }
            (Returning::Registers(pieces), _, Some(value)) => {
                self.scalar_into_pieces(value, &pieces, &mut inputs)
            }
            (Returning::X87(count), Some(place), _) => (0..count).rev().for_each(|index| {
                self.effect(Mnemonic::Fld, x87::BYTES, &[place.plus(16 * index).into()])
            }),
            (Returning::X87(_), _, Some(value)) => {
                let parts = self.parts(value);
                self.push_long_double(&parts);
            }
            // The caller pops a result even if the function forgot to give one.
            (Returning::X87(_), ..) => self.effect(Mnemonic::Fldz, x87::BYTES, &[]),
            _ => {}
        }
        let mut ret = plain(Mnemonic::Ret, 8, &[]).pack(Kind::Return);
        mark_ymm(&mut ret, is_ymm, false);
        ret.operands.extend(inputs);
        ret
    }
}
