//! `machine`: one instruction that the IR has no operation for.
//!
//! Its text is a mnemonic of SSE or AVX, or one on general registers, and then any immediate, as in
//! `palignr 8`. The operands come in Intel's order, without the destination. A suffix says more:
//!
//! | Suffix | Means |
//! |---|---|
//! | `.e`, `.b`, `.a` | It sets the flags, and the result is 1 if that condition holds |
//! | `.byte`, `.word` | Its last operand is so narrow |

use callpipe_asm::Value as Constant;
use callpipe_codegen::select::{Parts, Values};
use callpipe_codegen::{Class, Register};
use callpipe_core::{Error, Result};
use callpipe_ir::{self as ir, AsmType, Type};
use iced_x86::Mnemonic;
use smallvec::smallvec;

use super::{Selector, XMM};
use crate::backend::{Arg, Condition, Operation, RAX, RDX, Shape, YMM, named};
use crate::features::Feature;
use crate::syntax::{self, Modifier, Operand};

/// The class and the size of the one register that holds a `ty`.
fn register_for(ty: Type) -> Option<(Class, u8)> {
    match (ty, ty.bytes()) {
        (Type::I32 | Type::I64, bytes) => Some((Class::Int, bytes as u8)),
        (Type::Vector(_), ..=16) => Some((Class::Float, XMM)),
        (Type::Vector(_), 32) => Some((Class::Float, YMM)),
        _ => None,
    }
}

impl Selector<'_> {
    pub(in crate::select) fn machine(
        &mut self,
        text: &str,
        inputs: &[(Type, Parts)],
        ty: Type,
    ) -> Result<Parts> {
        let types = Vec::from_iter(inputs.iter().map(|input| input.0));
        let Some(mut operation) = self.operation_for(text, &types, ty) else {
            let message = format!("this processor has no `{text}` for operands of these types");
            return Err(Error::at(self.origin, message));
        };
        // Without AVX2, a vector of 32 bytes is held in halves between instructions.
        for (index, (_, parts)) in inputs.iter().enumerate() {
            let register = match parts[..] {
                [low, high] => self.join_halves(low, high),
                _ => parts[0],
            };
            operation.args.insert(index, register.into());
        }
        let result = match (operation.shape, ty) {
            (Shape::Set, _) => self.set(operation),
            (_, Type::Vector(_)) => self.packed(operation),
            (shape, _) => {
                let result = self.compute(Class::Int, operation);
                // No register is to spare if the result were to overwrite the second operand.
                if shape == Shape::Update {
                    self.fix_operands(&[(0, RAX), (1, RAX), (2, RDX)]);
                }
                result
            }
        };
        Ok(match self.part_count(ty) {
            1 => smallvec![result],
            _ => smallvec![result, self.upper_half(result)],
        })
    }

    /// The form in which `scalarise` leaves one: all its vectors, and its result, are in memory.
    pub(in crate::select) fn machine_in_memory(
        &mut self,
        asm: &ir::InlineAsm,
        args: &[ir::Value],
    ) -> Result<()> {
        let mut inputs = Vec::new();
        for (operand, &arg) in asm.operands.iter().zip(args).skip(1) {
            let parts = match operand.ty {
                AsmType::Vector(ty) => self.load_vector(ty, arg, None),
                AsmType::Scalar(_) => self.parts(arg),
            };
            inputs.push((operand.ty.value_type(), parts));
        }
        let ty = asm.operands[0].ty;
        let parts = self.machine(&asm.template, &inputs, ty.value_type())?;
        if !self.carry(args[0], &parts) {
            let to = self.address(args[0]);
            match ty {
                AsmType::Vector(ty) => self.store_parts(to, ty, &parts),
                AsmType::Scalar(ty) => self.store(ty, to, &parts),
            }
        }
        Ok(())
    }

    /// The operation with any immediate, but no registers yet, if there is an encoding for it.
    fn operation_for(&self, text: &str, inputs: &[Type], result: Type) -> Option<Operation> {
        let (name, immediate) = match text.split_once(' ') {
            Some((name, number)) => (name, Some(number.parse::<u8>().ok()?)),
            None => (text, None),
        };
        let (name, suffix) = name.split_once('.').unwrap_or((name, ""));
        let (mnemonic, result) = (syntax::mnemonic_named(name)?, register_for(result)?);
        let mut inputs: Vec<_> =
            (inputs.iter().map(|&ty| register_for(ty))).collect::<Option<_>>()?;
        let (has_avx, last) = (self.has(Feature::Avx), inputs.last_mut()?);
        let mut condition = None;
        match (suffix, last.0) {
            ("", _) => {}
            ("byte", Class::Int) => last.1 = 1,
            ("word", Class::Int) => last.1 = 2,
            ("e", _) => condition = Some(Condition::Equal),
            ("b", _) => condition = Some(Condition::Below),
            ("a", _) => condition = Some(Condition::Above),
            _ => return None,
        }
        let source_bytes = last.1;
        let encodes = |registers: &[(Class, u8)]| {
            let name = |&(class, bytes)| Operand::Register(named(Register::real(class, 1), bytes));
            let number = immediate.map(|it| Constant::constant(it.into()));
            let number = number.map(|it| Operand::Immediate(it, Modifier::None));
            let operands =
                Vec::from_iter(number.into_iter().chain(registers.iter().rev().map(name)));
            let twin = if has_avx {
                syntax::vex_twin(mnemonic)
            } else {
                mnemonic
            };
            syntax::has_form(twin, &operands)
        };
        let has_three_operands = has_avx && result.0 == Class::Float;
        let (shape, fits) = match inputs[..] {
            _ if !has_avx && inputs.iter().chain([&result]).any(|it| it.1 == YMM) => return None,
            [a, b] if condition.is_some() && result == (Class::Int, 4) && immediate.is_none() => {
                (Shape::Set, a == b && encodes(&[a, b]))
            }
            _ if condition.is_some() => return None,
            [a] if encodes(&[result, a]) => (Shape::Compute, true),
            [a] => (
                Shape::Update,
                a == result && a.0 == Class::Float && !has_avx && encodes(&[a]),
            ),
            [a, _] if a != result => return None,
            [a, b] if has_three_operands => (Shape::Update, encodes(&[a, a, b])),
            [a, b] if a.0 == Class::Float || mnemonic == Mnemonic::Crc32 => {
                (Shape::Update, encodes(&[a, b]))
            }
            [a, b] => (Shape::Compute, a == b && encodes(&[a, a, b])),
            _ => return None,
        };
        let literal = immediate.map(|number| Arg::Literal(number.into()));
        fits.then(|| Operation {
            condition: condition.unwrap_or(Condition::Equal),
            ..Operation::new(shape, mnemonic, result.1, literal.as_slice()).reading(source_bytes)
        })
    }
}
