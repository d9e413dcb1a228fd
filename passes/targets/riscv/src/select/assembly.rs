//! What the constraints of `asm` statements mean.

use callpipe_codegen::select::{Constraints, Parts, Place};
use callpipe_codegen::{Class, Immediate, Register};
use callpipe_ir::{AsmType, Type, Value};

use super::Selector;
use crate::backend::fits_immediate;
use crate::isa::{parse_float_register, parse_register, vector};

impl<'a> Constraints<'a> for Selector<'a> {
    const JUMP: &'static str = "j";

    fn number_template(operand: usize, number: usize) -> String {
        format!("li %{operand}, {number}")
    }

    fn register_named(&self, name: &str) -> Option<Register> {
        match name.parse() {
            Ok(number @ 0..32) => return Some(Register::real(Class::Int, number)),
            Ok(number @ 32..64) => return Some(Register::real(Class::Float, number - 32)),
            _ => {}
        }
        let int = parse_register(name.as_bytes()).map(|number| Register::real(Class::Int, number));
        int.or_else(|| {
            parse_float_register(name.as_bytes()).map(|number| Register::real(Class::Float, number))
        })
    }

    /// No vector is kept in a register across an `asm` statement.
    fn is_harmless_clobber(&self, name: &str) -> bool {
        vector::parse_register(name.as_bytes()).is_some()
            || matches!(name, "vl" | "vtype" | "vxrm" | "vxsat")
    }

    fn constraint(&self, letters: &str, ty: AsmType) -> Option<Place> {
        (letters.contains('f') && self.processor.has_float(ty.value_type()))
            .then_some(Place::Any(Class::Float))
    }

    fn accepts(&self, letter: char, constant: Immediate) -> bool {
        match (letter, constant) {
            ('I', Immediate::Number(number)) => fits_immediate(number),
            ('J', Immediate::Number(0))
            | ('K', Immediate::Number(0..32))
            | ('S', Immediate::Symbol(..)) => true,
            _ => false,
        }
    }

    fn load_from(&mut self, ty: AsmType, address: Value) -> Parts {
        let from = self.area(address);
        self.load(ty.scalar(), from)
    }

    fn store_to(&mut self, ty: AsmType, address: Value, parts: &[Register]) {
        let to = self.area(address);
        self.store(ty.scalar(), to, parts);
    }

    fn moved_to(&mut self, class: Class, ty: Type, parts: Parts) -> Parts {
        match class {
            Class::Int => self.words_in(ty, parts),
            Class::Float => parts,
        }
    }
}
