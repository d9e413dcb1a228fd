//! The intrinsics that are `asm` statements, since they have an effect or an unusual operand.
//!
//! In `(asm "text" "=a" "r" x "~rdx")` each constraint is followed by its operand, and a `~` marks a
//! clobber. The first output is the result, and an output without an operand starts unset. The
//! operand of `m` is an address. As in gcc, `%v` is the `v` of AVX where the function has that.

use std::sync::Arc;

use callpipe_ir::{Access, AsmOperand, Detail, InlineAsm, Instruction, Op, StackSlot, Type, Value};

use super::cpu;
use super::expand::{Expansion, Term};
use crate::features::Feature;

impl Expansion<'_, '_> {
    pub fn assembly(&mut self) -> Term {
        let prefix = if self.features.has(Feature::Avx) {
            "v"
        } else {
            ""
        };
        let template = self.token().trim_matches('"').replace("%v", prefix);
        let (mut operands, mut clobbers) = (Vec::new(), Vec::new());
        while !self.is_at(')') {
            let constraint = self.token().trim_matches('"');
            match constraint.strip_prefix('~') {
                Some("xmm") => clobbers.extend((0..16).map(|number| format!("xmm{number}"))),
                Some(register) => clobbers.push(register.into()),
                None if self.is_at('"') || self.is_at(')') => operands.push((constraint, None)),
                None => {
                    let term = self.term(false);
                    let ty = self.result.filter(|_| matches!(term, Term::Number(_)));
                    operands.push((constraint, Some(self.typed(term, ty.unwrap_or(Type::I32)))));
                }
            }
        }
        let result = self.statement(template, &operands, clobbers, self.result);
        result.map_or(Term::Nothing, Term::Value)
    }

    pub fn ask_processor(&mut self, question: &str, index: usize) -> Value {
        let template = match question {
            "supports" => cpu::supports(index),
            _ => cpu::made_by(index),
        };
        let clobbers = cpu::CLOBBERS.map(String::from).into();
        let answer = self.statement(template, &[("=a", None)], clobbers, Some(Type::I32));
        answer.expect("it has an output")
    }

    /// Where the program may change the rounding mode, a vector of floats passes through an empty
    /// statement. What is computed between two of those stays where it is written.
    pub fn in_order(&mut self, value: Value) -> Value {
        match self.code.type_of(value) {
            Type::Vector(ty) if self.code.is_strict && ty.lane().is_float() => {
                let same = self.statement(String::new(), &[("+x", Some(value))], Vec::new(), None);
                same.expect("it has an output")
            }
            _ => value,
        }
    }

    /// Gives the first output that is not the caller's memory. One that starts unset is a `ty`.
    fn statement(
        &mut self,
        template: String,
        written: &[(&str, Option<Value>)],
        clobbers: Vec<String>,
        ty: Option<Type>,
    ) -> Option<Value> {
        let (mut operands, mut args, mut result) = (Vec::new(), Vec::new(), None);
        for &(constraint, value) in written {
            let ty = value.map(|value| self.code.type_of(value)).or(ty);
            let ty = ty.expect("an unset output is the result");
            let operand = AsmOperand {
                constraint: constraint.into(),
                ty: ty.into(),
            };
            let arg = match value {
                Some(value) if operand.is_memory() || !operand.is_by_address() => value,
                _ => {
                    let address = match value {
                        Some(value) => self.keep(value),
                        None => self.room_for(ty),
                    };
                    result = result.or(operand.is_output().then_some((address, ty)));
                    address
                }
            };
            operands.push(operand);
            args.push(arg);
        }
        let detail = Detail::Asm(Arc::new(InlineAsm {
            template,
            operands,
            clobbers,
        }));
        self.code
            .emit(Instruction::new(Op::Asm, &args).with(detail));
        result.map(|(address, ty)| match ty {
            Type::Vector(ty) => self.load(ty, address, None),
            _ => self.code.load(Access::new(ty), address),
        })
    }

    fn room_for(&mut self, ty: Type) -> Value {
        let origin = self.code.origin;
        let slot = self.code.add_slot(StackSlot {
            size: ty.bytes().into(),
            align: ty.bytes().min(16),
            name: None,
            origin,
        });
        self.code.slot_address(slot)
    }

    /// The address of a copy of `value`.
    pub fn keep(&mut self, value: Value) -> Value {
        let address = self.room_for(self.code.type_of(value));
        self.store(address, value, None);
        address
    }
}
