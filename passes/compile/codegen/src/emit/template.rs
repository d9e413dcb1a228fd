//! Puts the operands into the text of an `asm` statement, and parses that.

use callpipe_asm::parse_inline;
use callpipe_core::{Context, Error, Name, Result};

use super::Emitter;
use crate::{AssemblyOperand, Backend, Immediate, Instruction, Replacement};

impl Emitter<'_> {
    pub(super) fn inline_assembly(
        &mut self,
        instruction: &Instruction,
        backend: &dyn Backend,
        cx: &Context,
    ) -> Result<()> {
        let Immediate::Assembly(index) = instruction.immediate else {
            unreachable!("`asm` names its text")
        };
        let assembly = &self.function.assembly[index as usize];
        self.announce();
        for &(output, input) in &assembly.ties {
            backend.emit(
                &Instruction::copy(instruction.register(output), instruction.register(input)),
                self,
            );
        }
        let operand = |number: &str, letter| {
            let operand = match *assembly.replacements.get(number.parse::<usize>().ok()?)? {
                Replacement::Register(index, bytes) => {
                    AssemblyOperand::Register(instruction.register(index), bytes)
                }
                Replacement::Memory(base, displacement, bytes) => {
                    let base = base.map(|index| instruction.register(index));
                    AssemblyOperand::Memory(base, displacement, bytes)
                }
                Replacement::Text(ref text) => return Some(text.clone()),
                Replacement::Constant(constant) => AssemblyOperand::Constant(constant),
            };
            backend.assembly_operand(operand, letter)
        };

        let (mut text, mut rest) = (String::new(), assembly.template.as_str());
        while let Some((before, after)) = rest.split_once('%') {
            text.push_str(before);
            let letter = after.chars().next().filter(|first| !first.is_ascii_digit());
            rest = &after[letter.map_or(0, char::len_utf8)..];
            match letter {
                Some('%') => text.push('%'),
                Some('=') => text += &unique_number(self.function.name, index).to_string(),
                _ => {
                    let number;
                    (number, rest) =
                        rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
                    let bad = || {
                        Error::at(
                            instruction.origin,
                            format!(
                                "`%{}` is no operand of this `asm`, or has a letter that is not supported",
                                &after[..after.len() - rest.len()]
                            ),
                        )
                    };
                    text += &operand(number, letter).ok_or_else(bad)?;
                }
            }
        }
        parse_inline((text + rest).as_bytes(), &mut self.chunk, cx)
    }
}

/// The value of `%=`. Functions are emitted apart, so it is made from the function's name.
fn unique_number(function: Name, statement: u32) -> u32 {
    use std::hash::BuildHasher;
    (rustc_hash::FxBuildHasher.hash_one((function.as_str(), statement)) >> 33) as u32
}
