//! x86-64 assembly language in AT&T's syntax: what the assembler's passes need to know of it.
//!
//! Most instructions have several encodings, or *forms*. Whoever makes a statement, the parser or
//! [`append`], picks the shortest form that its operands fit. Pass 1 works out the length from the
//! form and the operands, and chooses between short and near jumps. Pass 2 has `iced-x86` encode.

#[cfg(test)]
mod agreement;
mod class;
mod disassemble;
mod encode;
mod forms;
mod length;
mod operand;
mod packed;
mod padding;
mod parse;
mod print;
mod registers;
mod spelling;

use std::fmt::{self, Write};

use callpipe_asm::object::{Machine, Section};
use callpipe_asm::{
    AssemblerService, BitField, DataRelocations, Disassembled, Expansion, FrameConventions, Habits,
    Instruction as Packed, InstructionSet, Mode, Operands, Patch, SectionName, Site, Spelled,
    SyntaxError, Unwind,
};
use callpipe_core::{Service, Target, register};
use iced_x86::Register;
use object::elf::*;

use crate::target::FAMILY;
pub(crate) use disassemble::hexadecimal;
pub use forms::vex_twin;
pub(crate) use forms::{has_form, mnemonic_named};
pub use operand::{Address, Instruction, Modifier, Operand, Prefix};
pub use packed::append;
pub use registers::{dwarf_number, register_name, register_named};

struct Assembler;

fn service(_: &Target) -> AssemblerService {
    AssemblerService(Box::new(Assembler))
}

register!(Service::new(Some(FAMILY), &service));

/// The relocations that data can ask for, each with its directive, its size and its suffix.
const SUFFIXED_DATA: [(RelocationType, &str, &str); 4] = [
    (R_X86_64_DTPOFF32, ".long  ", "@dtpoff"),
    (R_X86_64_DTPOFF64, ".quad  ", "@dtpoff"),
    (R_X86_64_TPOFF32, ".long  ", "@tpoff"),
    (R_X86_64_TPOFF64, ".quad  ", "@tpoff"),
];

impl InstructionSet for Assembler {
    fn default_mode(&self) -> Mode {
        Mode {
            features: 0,
            relax: false,
            position_independent: false,
        }
    }

    fn habits(&self) -> Habits {
        Habits {
            starts_long: false,
            // Seven bytes, which few instructions pass.
            bits_width: 20,
            patches_instructions: false,
        }
    }

    fn word_size(&self) -> u8 {
        2
    }

    fn align_counts_powers(&self) -> bool {
        false
    }

    fn parse(
        &self,
        mnemonic: &[u8],
        operands: &mut Operands,
        _: Mode,
    ) -> Option<Result<Packed, SyntaxError>> {
        parse::instruction(mnemonic, operands)
    }

    fn mnemonics(&self) -> Vec<&'static str> {
        forms::Name::all().collect()
    }

    fn parse_directive(
        &self,
        name: &[u8],
        operands: &mut Operands,
    ) -> Option<Result<(), SyntaxError>> {
        match name {
            b".code64" => Some(Ok(())),
            b".att_syntax" => {
                operands.keyword(|word| (word == b"prefix").then_some(()));
                Some(Ok(()))
            }
            _ => None,
        }
    }

    fn print(&self, instruction: &Packed, value: Spelled, out: &mut dyn Write) -> fmt::Result {
        print::print(instruction, value, out)
    }

    fn mode_directives(&self, _: Mode, _: Mode) -> Vec<String> {
        Vec::new()
    }

    fn expand(&self, instruction: &Packed, out: &mut Expansion) -> Result<(), String> {
        length::expand(instruction, out)
    }

    fn settle_branch(&self, branch: &Packed, size: u8) -> (Packed, Option<(u8, Packed)>) {
        (length::settle_jump(branch, size), None)
    }

    fn instruction_alignment(&self, _: Mode) -> u32 {
        1
    }

    fn encode(&self, instruction: &Packed, site: &mut Site) -> Result<(), String> {
        encode::encode(instruction, site)
    }

    fn fill_with_nops(&self, bytes: &mut [u8]) {
        padding::fill_with_nops(bytes);
    }

    fn data_relocations(&self, size: u8) -> DataRelocations {
        let kinds = (size > 0).then(|| encode::plain_relocations(size));
        DataRelocations {
            absolute: kinds.map(|(absolute, _)| absolute.0),
            relative: kinds.map(|(_, relative)| relative.0),
            difference: None,
        }
    }

    fn alignment_relocation(&self) -> Option<u32> {
        None
    }

    fn dwarf_register(&self, name: &[u8]) -> Option<u16> {
        dwarf_number(registers::lookup(name)?)
    }

    fn frame_conventions(&self) -> FrameConventions {
        const STACK_POINTER: u16 = dwarf_number(Register::RSP).unwrap();
        const RETURN_ADDRESS: u16 = dwarf_number(Register::RIP).unwrap();
        FrameConventions {
            return_column: RETURN_ADDRESS,
            slot_step: -8,
            at_entry: &[
                Unwind::Cfa(STACK_POINTER, 8),
                Unwind::Saved(RETURN_ADDRESS, -8),
            ],
        }
    }

    fn relocation_name(&self, kind: u32) -> Option<&'static str> {
        NAMES_R_X86_64.name(RelocationType(kind))
    }

    fn relocation_directive(&self, kind: u32) -> (&'static str, &'static str) {
        let found = SUFFIXED_DATA.iter().find(|(known, ..)| known.0 == kind);
        let &(_, directive, suffix) = found.expect("data has only these relocations of its own");
        (directive, suffix)
    }

    fn suffixed_relocation(&self, suffix: &[u8], size: u8) -> Option<u32> {
        let found = SUFFIXED_DATA.iter().find(|(kind, _, known)| {
            known.as_bytes()[1..].eq_ignore_ascii_case(suffix)
                && self.relocation_size(kind.0) == usize::from(size)
        });
        found.map(|(kind, ..)| kind.0)
    }

    fn relocation_size(&self, kind: u32) -> usize {
        crate::link::relocation_size(RelocationType(kind))
    }

    fn is_thread_local(&self, kind: u32) -> bool {
        (R_X86_64_DTPMOD64.0..=R_X86_64_TPOFF32.0).contains(&kind)
    }

    fn is_relaxation_marker(&self, _: u32) -> bool {
        false
    }

    fn machine(&self, _: u32) -> Machine {
        Machine {
            number: EM_X86_64.0,
            is_64_bit: true,
            flags: 0,
        }
    }

    /// Without this note, GNU ld takes an object to need a stack that it can run.
    fn attributes(&self, _: u32) -> Option<Section> {
        let name = SectionName::standard(".note.GNU-stack");
        Some(Section::zeroed(name, 0, 1))
    }

    fn disassemble(&self, bytes: &[u8], address: u64, machine: Machine) -> Disassembled {
        disassemble::disassemble(bytes, address, machine)
    }

    fn bit_fields(&self, bits: &str) -> Vec<BitField> {
        disassemble::bit_fields(bits).unwrap_or_default()
    }

    fn explain_patch(&self, patch: &Patch, _: &[Patch]) -> Vec<(&'static str, String)> {
        crate::link::explain(patch).unwrap_or_default()
    }
}
