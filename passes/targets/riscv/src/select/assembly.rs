//! What the constraints of `asm` statements mean.

use callpipe_codegen::select::{Constraint, Constraints, Parts};
use callpipe_codegen::{Class, Immediate, Register};
use callpipe_ir::{MemoryType, Type, Value};

use super::Selector;
use crate::backend::fits_immediate;
use crate::isa::{parse_float_register, parse_register, vector};

impl<'a> Constraints<'a> for Selector<'a> {
    fn register_named(&self, name: &str) -> Option<Register> {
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

    fn constraint(&self, letters: &str, ty: Type) -> Option<Constraint> {
        (letters.contains('f') && self.processor.has_float(ty))
            .then_some(Constraint::Any(Class::Float))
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

    fn load_from(&mut self, ty: MemoryType, address: Value) -> Parts {
        let from = self.area(address);
        self.load(ty, from)
    }

    fn store_to(&mut self, ty: MemoryType, address: Value, register: Register) {
        let to = self.area(address);
        self.store(ty, to, &[register]);
    }

    fn words_of(&mut self, ty: Type, parts: Parts) -> Parts {
        self.words_in(ty, parts)
    }
}
