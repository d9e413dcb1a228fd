//! What the constraints of `asm` statements mean.

use callpipe_codegen::select::{Constraint, Constraints, Parts};
use callpipe_codegen::{Class, Immediate, Register};
use callpipe_core::{Error, Result};
use callpipe_ir::{self as ir, Detail, MemoryType, Type, Value};
use smallvec::smallvec;

use super::{Selector, is_sse};
use crate::backend::{RAX, RBX, RCX, RDI, RDX, RSI, containing};
use crate::syntax;

/// Keeps the first of each `{att|intel}`, which is how gcc offers two syntaxes in one template.
fn att_alternatives(template: &str) -> String {
    let mut pieces = template.split('{');
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_once('}') {
            Some((choices, rest)) => text.extend(choices.split('|').take(1).chain([rest])),
            None => text.extend(["{", piece]),
        }
    }
    text
}

impl Selector<'_> {
    pub(super) fn assembly(&mut self, instruction: &ir::Instruction) -> Result<()> {
        let Detail::Asm(asm) = &instruction.detail else {
            unreachable!("the verifier has seen the detail")
        };
        // The first is the pair `%rdx:%rax`, and the second a flag as an output.
        let is_unsupported =
            |letters: &&str| letters.contains(['A', '@']) && !letters.starts_with('{');
        let mut constraints = asm.operands.iter().map(|operand| operand.letters());
        if let Some(letters) = constraints.find(is_unsupported) {
            let message = format!("the `asm` constraint `{letters}` is not supported");
            return Err(Error::at(self.origin, message));
        }
        self.inline_assembly(instruction)?;
        if let Some(last) = self
            .out
            .assembly
            .last_mut()
            .filter(|_| !asm.operands.is_empty())
        {
            last.template = att_alternatives(&last.template);
        }
        Ok(())
    }
}

impl<'a> Constraints<'a> for Selector<'a> {
    fn register_named(&self, name: &str) -> Option<Register> {
        containing(syntax::register_named(name.trim_start_matches('%'))?)
    }

    fn is_harmless_clobber(&self, name: &str) -> bool {
        let name = name.trim_start_matches('%');
        ["flags", "fpsr", "dirflag", "st"].contains(&name)
            || name.starts_with("st(")
            || name.starts_with("mm")
    }

    fn constraint(&self, letters: &str, ty: Type) -> Option<Constraint> {
        let mut choices = Vec::new();
        for letter in letters.chars() {
            match letter {
                'a' => choices.push(RAX),
                'b' => choices.push(RBX),
                'c' => choices.push(RCX),
                'd' => choices.push(RDX),
                'S' => choices.push(RSI),
                'D' => choices.push(RDI),
                // The four that have a high byte.
                'Q' => choices.extend([RAX, RBX, RCX, RDX]),
                'q' | 'r' | 'l' => return Some(Constraint::Any(Class::Int)),
                'x' | 'v' if is_sse(ty) => return Some(Constraint::Any(Class::Float)),
                _ => {}
            }
        }
        match choices[..] {
            [] => None,
            [register] => Some(Constraint::Fixed(register)),
            _ => Some(Constraint::OneOf(choices.into_iter().collect())),
        }
    }

    fn accepts(&self, letter: char, constant: Immediate) -> bool {
        let Immediate::Number(number) = constant else {
            return false;
        };
        match letter {
            'I' => (0..32).contains(&number),
            'J' => (0..64).contains(&number),
            'K' => i8::try_from(number).is_ok(),
            'N' => u8::try_from(number).is_ok(),
            'e' => i32::try_from(number).is_ok(),
            'Z' => u32::try_from(number).is_ok(),
            _ => false,
        }
    }

    fn load_from(&mut self, ty: MemoryType, address: Value) -> Parts {
        let from = self.address(address);
        self.load(ty, from)
    }

    fn store_to(&mut self, ty: MemoryType, address: Value, register: Register) {
        let to = self.address(address);
        self.store(ty, to, &[register]);
    }

    fn words_of(&mut self, ty: Type, parts: Parts) -> Parts {
        match is_sse(ty) {
            true => smallvec![self.bits_of(ty, parts[0])],
            false => parts,
        }
    }
}
