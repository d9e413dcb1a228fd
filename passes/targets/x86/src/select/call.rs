//! The caller's side of the calling convention.

use callpipe_codegen::select::{Parts, Selector as _, Values};
use callpipe_codegen::{Class, Immediate, Instruction, Kind, Operand, Register};
use callpipe_core::Name;
use callpipe_ir::{self as ir, Constant, Parameter, Type, Value};
use iced_x86::Mnemonic;
use smallvec::SmallVec;

use super::{Selector, plain, x87};
use crate::abi::{Convention, INTEGER_ARGUMENTS, Passing, Piece, Returning};
use crate::backend::{Address, Arg, R10, RAX, RDI, RSP, Via, mark_ymm};
use crate::features::Feature;
use crate::target::STACK_ALIGN;

/// Inputs of a call or a return, each with the register that it must be in.
pub type Inputs = SmallVec<[Operand; 8]>;

pub fn input(value: Register, place: Register) -> Operand {
    Operand::read(value).in_register(place)
}

impl Selector<'_> {
    pub(super) fn call(&mut self, instruction: &ir::Instruction) -> Parts {
        let signature = (instruction.signature()).expect("the verifier has seen the detail");
        let convention = Convention::new(signature, self.has(Feature::Avx));
        let usual_stack = self.make_room(&convention);
        let values = &instruction.args[1..];
        let arguments = || (signature.parameters.iter().zip(&convention.parameters)).zip(values);
        // Copying an argument may call `memcpy`, so registers are loaded only after that.
        for ((parameter, passing), &value) in arguments() {
            if let Passing::Stack(offset) = *passing {
                self.pass_on_stack(parameter, value, Address::new(RSP, offset));
            }
        }
        let mut inputs = Inputs::new();
        if convention.result == Returning::Memory {
            inputs.push(input(self.register(values[0]), RDI));
        }
        for ((parameter, passing), &value) in arguments() {
            match (parameter, passing) {
                (Parameter::Scalar(_), Passing::Registers(pieces)) => {
                    self.scalar_into_pieces(value, pieces, &mut inputs)
                }
                (_, Passing::Registers(pieces))
                    if let (Some(vector), [piece]) = (self.carried(value), &pieces[..]) =>
                {
                    inputs.push(input(vector, piece.register))
                }
                (Parameter::Aggregate(_), Passing::Registers(pieces)) => {
                    let from = self.address(value);
                    self.load_pieces(from, pieces, &mut inputs);
                }
                _ => {}
            }
        }
        // A variadic function is told how many SSE registers it has to save.
        if signature.fixed.is_some() {
            inputs.push(input(self.integer_constant(convention.sse.into()), RAX));
        }

        let mut call = match self.ir.as_constant(instruction.args[0]) {
            Some(Constant::Symbol(name, 0)) => self.direct_call(name),
            // Neither register holds an argument, and an epilogue before a tail call keeps both.
            _ => {
                let callee = self.register(instruction.args[0]);
                let mut call = plain(Mnemonic::Call, 8, &[callee.into()]).pack(Kind::Call);
                call.operands[0] = input(callee, signature.fixed.map_or(RAX, |_| R10));
                call
            }
        };
        mark_ymm(
            &mut call,
            convention.passes_ymm(),
            convention.result.is_ymm(),
        );
        call.operands.extend(inputs);
        let returned = match &convention.result {
            Returning::Registers(pieces) => self.receive(pieces, &mut call),
            _ => Parts::new(),
        };
        self.push_call(call);
        if let Some(saved) = usual_stack {
            self.push(Instruction::copy(RSP, saved));
        }
        match (signature.result, convention.result) {
            (Some(Type::F80), _) => return self.pop_long_double(),
            (Some(ty), _) => return self.scalar_of_pieces(ty, returned),
            (None, Returning::Registers(pieces)) if !pieces.is_empty() => {
                if self.carry(values[0], &returned) {
                    return Parts::new();
                }
                let to = self.address(values[0]);
                self.store_pieces(to, &pieces, &returned);
            }
            (None, Returning::X87(count)) => {
                let to = self.address(values[0]);
                for index in 0..count {
                    self.effect(Mnemonic::Fstp, x87::BYTES, &[to.plus(16 * index).into()]);
                }
            }
            _ => {}
        }
        Parts::new()
    }

    /// Arguments that need more alignment than the stack has get room of their own. Then this gives
    /// the stack pointer to go back to.
    fn make_room(&mut self, convention: &Convention) -> Option<Register> {
        self.out.outgoing_bytes = self.out.outgoing_bytes.max(convention.stack_bytes as u64);
        (convention.stack_align > STACK_ALIGN).then(|| {
            self.out.has_frame_pointer = true;
            let saved = self.copy_of(RSP);
            let aligned = self.and_number(saved, -i64::from(convention.stack_align));
            self.push(Instruction::copy(RSP, aligned));
            saved
        })
    }

    fn pass_on_stack(&mut self, parameter: &Parameter, value: Value, to: Address) {
        match parameter {
            &Parameter::Scalar(ty) => self.store_value(ty.into(), to, value),
            Parameter::Aggregate(layout) | Parameter::Result(layout) => {
                let from = self.address(value);
                self.copy_memory(to, from, layout.size);
            }
        }
    }

    fn direct_call(&self, name: Name) -> Instruction {
        let via = match self.is_position_independent() && !self.binds_locally(name) {
            true => Via::Stub,
            false => Via::Direct,
        };
        let target = Arg::Target(Immediate::Symbol(name, 0), via);
        plain(Mnemonic::Call, 8, &[target]).pack(Kind::Call)
    }

    /// Calls a function of the C library whose arguments are words and whose result is not needed.
    pub(super) fn call_library(&mut self, name: &str, args: &[Register]) {
        let mut call = self.direct_call(Name::new(name));
        let places = args.iter().zip(INTEGER_ARGUMENTS);
        (call.operands).extend(places.map(|(&arg, place)| input(arg, place)));
        self.push_call(call);
    }

    /// New registers for `pieces`, as outputs of `instruction`.
    pub(super) fn receive(&mut self, pieces: &[Piece], instruction: &mut Instruction) -> Parts {
        let receive = |piece: &Piece| {
            let register = self.new_result(piece.register.class(), piece.bytes.max(8) as u8);
            (instruction.operands).push(Operand::write(register).in_register(piece.register));
            register
        };
        pieces.iter().map(receive).collect()
    }

    pub(super) fn scalar_into_pieces(
        &mut self,
        value: Value,
        pieces: &[Piece],
        inputs: &mut Inputs,
    ) {
        let mut parts = self.parts(value);
        if self.ir.type_of(value) == Type::F128 {
            parts = [self.join_words(&parts)][..].into();
        }
        inputs.extend((parts.iter().zip(pieces)).map(|(&part, piece)| input(part, piece.register)));
    }

    pub(super) fn scalar_of_pieces(&mut self, ty: Type, registers: Parts) -> Parts {
        match (ty, registers[0].class()) {
            (Type::F128, Class::Float) => self.split_words(registers[0]),
            _ => registers,
        }
    }

    pub(super) fn load_pieces(&mut self, from: Address, pieces: &[Piece], inputs: &mut Inputs) {
        for piece in pieces {
            let loaded =
                self.load_bytes(piece.register.class(), from.plus(piece.offset), piece.bytes);
            inputs.push(input(loaded, piece.register));
        }
    }

    pub(super) fn store_pieces(&mut self, to: Address, pieces: &[Piece], registers: &[Register]) {
        for (piece, &register) in pieces.iter().zip(registers) {
            self.store_bytes(to.plus(piece.offset), piece.bytes, register);
        }
    }
}
