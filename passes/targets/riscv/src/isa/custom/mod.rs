//! The instructions that a pipeline file adds, each in a table `[instructions.NAME]`.
//!
//! They are all [`Op::Custom`], with their place in the [`CustomSet`] where other operations have a
//! rounding mode. What one does is an expression in the language of the rewrite rules, which
//! `select` looks for and the simulator evaluates.

mod table;

use std::fmt::{self, Write};
use std::sync::Arc;

use callpipe_asm::BitField;
use callpipe_core::{Name, Target};
use callpipe_ir::Type;
pub use callpipe_rules::{Formula, Inputs, Meaning, MemoryAccess, Source};

use super::fields::Format;
use super::{Decoded, Field, Op, Xlen, anatomy, write_instruction};
pub use table::Declaration;

/// The major opcodes that no standard extension will use (unprivileged manual, "RV32/64G
/// Instruction Set Listings"): *custom-0* to *custom-3*.
pub const OPCODES: [u32; 4] = [0x0b, 0x2b, 0x5b, 0x7b];

/// How an instruction is written and encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoding {
    /// The mnemonic.
    pub name: Name,
    /// The operands, in the order in which they are written.
    pub fields: Vec<Field>,
    /// The instruction with every operand zero.
    bits: u32,
}

impl Encoding {
    fn format(&self) -> Format {
        Format::of(&self.fields)
    }

    /// The bits that hold no operand. No operand depends on the register width.
    fn mask(&self) -> u32 {
        !self.format().mask(Xlen::Rv64)
    }

    /// The instruction with these operands.
    pub fn encode(&self, operands: &Decoded) -> u32 {
        self.bits | self.format().insert(operands, Xlen::Rv64)
    }

    /// Writes the instruction with these registers, and `value` for its constant.
    pub fn write(
        &self,
        operands: &Decoded,
        value: &dyn fmt::Display,
        out: &mut dyn Write,
    ) -> fmt::Result {
        let mut value = |out: &mut dyn Write, _| write!(out, "{value}");
        write_instruction(out, self.name.as_str(), &self.fields, operands, &mut value)
    }
}

/// An instruction of a [`CustomSet`].
#[derive(Debug, PartialEq, Eq)]
pub struct Custom {
    /// Its name and bits.
    pub encoding: Encoding,
    /// What it does.
    pub meaning: Meaning,
    /// The cycles for which it stays in the execute stage.
    pub cycles: u16,
}

/// The custom instructions of a processor. Cloning it is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CustomSet(Option<Arc<[Custom]>>);

impl CustomSet {
    /// The target's instructions, in the order of their names.
    pub fn of(target: &Target) -> Self {
        Self::at_width(target, target.pointer_bits)
    }

    /// Those that have a meaning with registers of this width, which a program's may not be the target's.
    pub fn at_width(target: &Target, bits: u32) -> Self {
        let all = Vec::from_iter(target.parts::<Declaration>().filter_map(|declared| {
            Some(Custom {
                meaning: declared.computation.meaning(Type::int(bits)).ok()?,
                encoding: declared.encoding.clone(),
                cycles: declared.cycles,
            })
        }));
        Self((!all.is_empty()).then(|| all.into()))
    }

    /// All of them.
    #[inline]
    pub fn all(&self) -> &[Custom] {
        self.0.as_deref().unwrap_or_default()
    }

    /// The instruction that `decoded` is, if it is a custom one.
    pub fn get(&self, decoded: &Decoded) -> Option<&Custom> {
        match decoded.op {
            Op::Custom => self.all().get(usize::from(decoded.rm)),
            _ => None,
        }
    }

    /// As [`decode`](super::decode), on a processor that has these instructions too.
    #[inline]
    pub fn decode(&self, word: u32, xlen: Xlen) -> Option<Decoded> {
        super::decode(word, xlen).or_else(|| {
            let mut numbered = (0..).zip(self.all().iter().map(|custom| &custom.encoding));
            let (rm, encoding) = numbered.find(|(_, it)| word & it.mask() == it.bits)?;
            let operands = encoding.format().extract(Op::Custom, word, xlen);
            Some(Decoded { rm, ..operands })
        })
    }

    /// The text of `decoded`, if it is a custom instruction.
    pub fn text(&self, decoded: &Decoded) -> Option<String> {
        let (encoding, mut text) = (&self.get(decoded)?.encoding, String::new());
        encoding.write(decoded, &decoded.imm, &mut text).ok()?;
        Some(text)
    }

    /// As [`disassemble`](super::disassemble), for these instructions too.
    pub fn disassemble(&self, decoded: &Decoded, address: u64, xlen: Xlen) -> String {
        (self.text(decoded)).unwrap_or_else(|| super::disassemble(decoded, address, xlen))
    }

    /// As [`bit_fields`](super::bit_fields), for these instructions too.
    pub fn bit_fields(&self, word: u32, xlen: Xlen) -> Vec<BitField> {
        match self.decode(word, xlen) {
            Some(decoded) if let Some(Custom { encoding, .. }) = self.get(&decoded) => {
                anatomy::fields_of(decoded, encoding.name.as_str(), |it| encoding.encode(it))
            }
            _ => super::bit_fields(word, xlen),
        }
    }
}
