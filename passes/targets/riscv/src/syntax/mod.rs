//! RISC-V assembly language: what the assembler's passes need to know about this target.
//!
//! An [`Instruction`] holds an [`Op`] as its opcode, `rd`, `rs1`, `rs2` and `rs3` as its registers,
//! `rm` as its variant, a [`Modifier`], and the number of a [`CompressedForm`] as its encoding.
//!
//! [`CompressedForm`]: crate::isa::CompressedForm

mod attributes;
mod directives;
mod encode;
mod expand;
mod instruction;
mod parse;
mod vector;

use std::fmt::{self, Write};
use std::sync::OnceLock;

use callpipe_asm::object::{Machine, Section};
use callpipe_asm::{
    AssemblerService, BitField, DataRelocations, Disassembled, Expansion, FrameConventions, Habits,
    Instruction, InstructionSet, Mode, Operands, Patch, Site, Spelled, SyntaxError, Unwind,
};
use callpipe_core::{Service, Target, register};
use object::elf;

use crate::isa::custom::{CustomSet, Encoding};
use crate::isa::{self, Decoded, Extension, Field, Isa, Op, Xlen, reg};
pub(crate) use attributes::{attributes_section, read_attributes};
pub(crate) use encode::fill_with_nops;
pub use encode::split_constant;
pub use expand::constant_sequence;
pub use instruction::{Build, Modifier, instruction};
pub use vector::vector_instruction;

/// DWARF numbers the floating-point registers after the others (psABI, "DWARF Register Numbers").
pub(crate) const FIRST_DWARF_FLOAT: u8 = 32;
pub(crate) const FIRST_DWARF_VECTOR: u8 = 96;

/// Whether a standard instruction or pseudo-instruction is written so.
pub(crate) fn is_standard_mnemonic(mnemonic: &[u8]) -> bool {
    parse::Spellings::new().has(mnemonic) || !isa::vector::VectorOp::spelled(mnemonic).is_empty()
}

struct Assembler {
    isa: Isa,
    custom: CustomSet,
    /// The bits of `e_flags` that name the floating-point calling convention.
    float_abi: u32,
    /// For each operation, the real instruction that it is with all its operands zero.
    templates: Vec<Decoded>,
    /// Built on first use, since compiled code is never parsed.
    spellings: OnceLock<parse::Spellings>,
}

impl Assembler {
    fn service(target: &Target) -> AssemblerService {
        let isa: Isa = target
            .march
            .parse()
            .expect("the target has checked its `march`");
        let float_abi = match target.abi.bytes().last() {
            Some(b'd') => elf::EF_RISCV_FLOAT_ABI_DOUBLE.0,
            Some(b'f') => elf::EF_RISCV_FLOAT_ABI_SINGLE.0,
            _ => elf::EF_RISCV_FLOAT_ABI_SOFT.0,
        };
        let template = |&op: &Op| match op.row().class {
            isa::Class::Alias => {
                isa::decode(op.fixed_bits(isa.xlen), isa.xlen).unwrap_or(Decoded::new(op))
            }
            _ => Decoded::new(op),
        };
        let templates = Op::ALL.iter().map(template).collect();
        AssemblerService(Box::new(Assembler {
            isa,
            custom: CustomSet::of(target),
            float_abi,
            templates,
            spellings: OnceLock::new(),
        }))
    }

    fn custom_encoding(&self, instruction: &Instruction) -> &Encoding {
        &self.custom.all()[usize::from(instruction.variant)].encoding
    }
}

register!(Service::new(Some("riscv"), &Assembler::service));

impl InstructionSet for Assembler {
    fn default_mode(&self) -> Mode {
        Mode {
            features: self.isa.to_bits(),
            relax: true,
            position_independent: false,
        }
    }

    fn habits(&self) -> Habits {
        Habits {
            starts_long: true,
            bits_width: 9,
            patches_instructions: true,
        }
    }

    fn word_size(&self) -> u8 {
        4
    }

    fn align_counts_powers(&self) -> bool {
        true
    }

    fn parse(
        &self,
        mnemonic: &[u8],
        operands: &mut Operands,
        _: Mode,
    ) -> Option<Result<Instruction, SyntaxError>> {
        for (number, custom) in (0..).zip(self.custom.all()) {
            if custom.encoding.name.as_str().as_bytes() == mnemonic {
                return Some(parse::custom(number, &custom.encoding.fields, operands));
            }
        }
        if mnemonic.starts_with(b"v") {
            return vector::parse(mnemonic, operands);
        }
        self.spellings
            .get_or_init(parse::Spellings::new)
            .parse(mnemonic, operands)
    }

    fn mnemonics(&self) -> Vec<&'static str> {
        let scalar = Op::ALL
            .iter()
            .filter(|op| !matches!(op, Op::Vector | Op::Custom));
        let custom = self.custom.all().iter().map(|it| it.encoding.name.as_str());
        let vector = isa::vector::VectorOp::all().map(|op| op.row().mnemonic.as_str());
        scalar
            .map(|op| op.mnemonic())
            .chain(vector)
            .chain(custom)
            .collect()
    }

    fn parse_directive(
        &self,
        name: &[u8],
        operands: &mut Operands,
    ) -> Option<Result<(), SyntaxError>> {
        directives::parse(name, operands)
    }

    fn print(&self, instruction: &Instruction, value: Spelled, out: &mut dyn Write) -> fmt::Result {
        match instruction.op().row().class {
            isa::Class::Vector => vector::print(instruction, out),
            isa::Class::Custom => {
                let operands = instruction::operands_of(instruction, 0);
                self.custom_encoding(instruction)
                    .write(&operands, &value, out)
            }
            _ => instruction::print(instruction, &value, out),
        }
    }

    fn mode_directives(&self, from: Mode, to: Mode) -> Vec<String> {
        directives::mode_directives(from, to)
    }

    fn expand(&self, instruction: &Instruction, out: &mut Expansion) -> Result<(), String> {
        expand::expand(instruction, &self.templates, out)
    }

    fn settle_branch(
        &self,
        branch: &Instruction,
        size: u8,
    ) -> (Instruction, Option<(u8, Instruction)>) {
        expand::settle_branch(branch, size, self.isa.xlen)
    }

    fn instruction_alignment(&self, mode: Mode) -> u32 {
        // Earlier code may be compressed even where the mode no longer allows it.
        if Isa::from_bits(mode.features | self.isa.to_bits()).has(Extension::C) {
            2
        } else {
            4
        }
    }

    fn encode(&self, instruction: &Instruction, site: &mut Site) -> Result<(), String> {
        if instruction.opcode == Op::Custom as u16 {
            return encode::encode_custom(
                instruction,
                self.custom_encoding(instruction),
                self.isa.xlen,
                site,
            );
        }
        encode::encode(instruction, self.isa.xlen, site)
    }

    fn fill_with_nops(&self, bytes: &mut [u8]) {
        fill_with_nops(bytes);
    }

    fn data_relocations(&self, size: u8) -> DataRelocations {
        let (absolute, add, subtract) = match size {
            0 => (None, elf::R_RISCV_SET_ULEB128, elf::R_RISCV_SUB_ULEB128),
            1 => (None, elf::R_RISCV_ADD8, elf::R_RISCV_SUB8),
            2 => (None, elf::R_RISCV_ADD16, elf::R_RISCV_SUB16),
            4 => (
                Some(elf::R_RISCV_32.0),
                elf::R_RISCV_ADD32,
                elf::R_RISCV_SUB32,
            ),
            _ => (
                Some(elf::R_RISCV_64.0),
                elf::R_RISCV_ADD64,
                elf::R_RISCV_SUB64,
            ),
        };
        DataRelocations {
            absolute,
            relative: (size == 4).then_some(elf::R_RISCV_32_PCREL.0),
            difference: Some((add.0, subtract.0)),
        }
    }

    fn alignment_relocation(&self) -> Option<u32> {
        Some(elf::R_RISCV_ALIGN.0)
    }

    fn dwarf_register(&self, name: &[u8]) -> Option<u16> {
        let float = || isa::parse_float_register(name).map(|number| number + FIRST_DWARF_FLOAT);
        let vector = || isa::vector::parse_register(name).map(|number| number + FIRST_DWARF_VECTOR);
        isa::parse_register(name)
            .or_else(float)
            .or_else(vector)
            .map(u16::from)
    }

    fn frame_conventions(&self) -> FrameConventions {
        FrameConventions {
            return_column: reg::RA.into(),
            slot_step: -4,
            at_entry: &[Unwind::Cfa(reg::SP as u16, 0)],
        }
    }

    fn relocation_name(&self, kind: u32) -> Option<&'static str> {
        elf::NAMES_R_RISCV.name(elf::RelocationType(kind))
    }

    fn relocation_directive(&self, kind: u32) -> (&'static str, &'static str) {
        if kind == elf::R_RISCV_TLS_DTPREL32.0 {
            (".dtprelword", "")
        } else {
            (".dtpreldword", "")
        }
    }

    fn relocation_size(&self, kind: u32) -> usize {
        crate::link::relocation_size(elf::RelocationType(kind))
    }

    fn is_thread_local(&self, kind: u32) -> bool {
        matches!(
            elf::RelocationType(kind),
            elf::R_RISCV_TPREL_HI20
                | elf::R_RISCV_TPREL_LO12_I
                | elf::R_RISCV_TPREL_LO12_S
                | elf::R_RISCV_TLS_GOT_HI20
                | elf::R_RISCV_TLS_GD_HI20
                | elf::R_RISCV_TLS_DTPREL32
                | elf::R_RISCV_TLS_DTPREL64
        )
    }

    fn is_relaxation_marker(&self, kind: u32) -> bool {
        kind == elf::R_RISCV_RELAX.0
    }

    fn machine(&self, features: u32) -> Machine {
        let compressed = if Isa::from_bits(features).has(Extension::C) {
            elf::EF_RISCV_RVC.0
        } else {
            0
        };
        Machine {
            number: elf::EM_RISCV.0,
            is_64_bit: self.isa.xlen == Xlen::Rv64,
            flags: self.float_abi | compressed,
        }
    }

    fn attributes(&self, features: u32) -> Option<Section> {
        Some(attributes_section(Isa::from_bits(features)))
    }

    fn disassemble(&self, bytes: &[u8], address: u64, machine: Machine) -> Disassembled {
        let xlen = if machine.is_64_bit {
            Xlen::Rv64
        } else {
            Xlen::Rv32
        };
        let length = usize::from(isa::instruction_length(bytes[0].into())).min(bytes.len());
        let word = bytes[..length]
            .iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u32::from(byte));
        let decoded = self.custom.decode(word, xlen).filter(|decoded| {
            usize::from(decoded.length) == length && machine.number == elf::EM_RISCV.0
        });
        let text = |spell: fn(&Decoded, u64, Xlen) -> String| {
            decoded.map_or_else(
                || "(not an instruction)".into(),
                |decoded| {
                    (self.custom.text(&decoded)).unwrap_or_else(|| spell(&decoded, address, xlen))
                },
            )
        };
        let is_jump = |decoded: &Decoded| expand::has_target(decoded.op);
        Disassembled {
            length,
            bits: format!("{word:00$x}", 2 * length),
            text: text(isa::disassemble),
            exact_text: text(isa::disassemble_exactly),
            target: decoded
                .filter(is_jump)
                .map(|jump| address.wrapping_add_signed(jump.imm.into())),
        }
    }

    fn pair_target(&self, bytes: &[u8], address: u64, machine: Machine) -> Option<u64> {
        let (xlen, mask) = match machine.is_64_bit {
            true => (Xlen::Rv64, u64::MAX),
            false => (Xlen::Rv32, u32::MAX.into()),
        };
        let decode =
            |at: usize| isa::decode(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?), xlen);
        let (upper, lower) = (decode(0)?, decode(4)?);
        let adds_offset = |field: &Field| matches!(field, Field::LoadAddress | Field::StoreAddress);
        let completes = lower.op == Op::Addi || lower.op.row().fields.iter().any(adds_offset);
        let distance = i64::from(upper.imm) + i64::from(lower.imm);
        (upper.op == Op::Auipc && completes && lower.rs1 == upper.rd)
            .then(|| address.wrapping_add_signed(distance) & mask)
    }

    fn bit_fields(&self, bits: &str) -> Vec<BitField> {
        u32::from_str_radix(bits, 16).map_or_else(
            |_| Vec::new(),
            |word| self.custom.bit_fields(word, self.isa.xlen),
        )
    }

    fn explain_patch(&self, patch: &Patch, all: &[Patch]) -> Vec<(&'static str, String)> {
        crate::link::explain(patch, all).unwrap_or_default()
    }
}
