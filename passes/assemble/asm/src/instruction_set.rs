//! What the assembler needs to know about a target.

use std::fmt::{self, Write};

use callpipe_core::Target;

use crate::object::{Machine, Section};
use crate::{Expansion, Instruction, Mode, Operands, Site, Spelled, SyntaxError, Unwind};

/// One size of a branch, and how far it reaches from the branch's first byte.
#[derive(Clone, Copy, Debug)]
pub struct BranchForm {
    /// The size in bytes.
    pub size: u8,
    /// The most negative distance.
    pub backward: i32,
    /// The most positive distance.
    pub forward: i32,
}

/// Neighbouring bits of an instruction that mean one thing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BitField {
    /// What the processor's manual calls them.
    pub name: String,
    /// How many they are.
    pub width: u32,
    /// The operand or operation that they stand for, or nothing.
    pub meaning: String,
}

/// A relocation that the linker has applied.
#[derive(Clone, Copy, Debug)]
pub struct Patch<'a> {
    /// Its type.
    pub kind: u32,
    /// The address of its place.
    pub address: u64,
    /// The address of its symbol, with the addend.
    pub value: u64,
    /// The bytes of its place, once patched.
    pub after: &'a [u8],
}

/// The ELF relocation types for one size of data.
#[derive(Clone, Copy, Debug, Default)]
pub struct DataRelocations {
    /// Stores an address.
    pub absolute: Option<u32>,
    /// Stores an address less that of the place.
    pub relative: Option<u32>,
    /// Together store a difference: the first adds an address and the second subtracts one.
    pub difference: Option<(u32, u32)>,
}

/// What the psABI says of the tables for unwinding. Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug)]
pub struct FrameConventions {
    /// The column of the table that holds the return address.
    pub return_column: u16,
    /// What the offset of every saved register is a multiple of; negative, as stacks grow down.
    pub slot_step: i8,
    /// The rules at a function's first instruction.
    pub at_entry: &'static [Unwind],
}

/// The small ways in which the assembly languages and the listings of targets differ.
#[derive(Clone, Copy, Debug)]
pub struct Habits {
    /// Whether GNU as starts every branch in its longest form, rather than its shortest.
    pub starts_long: bool,
    /// The columns that a listing leaves for [`Disassembled::bits`].
    pub bits_width: usize,
    /// Whether the place of a relocation is an instruction, rather than a field within one.
    pub patches_instructions: bool,
}

/// One instruction read back from its bytes.
#[derive(Clone, Debug)]
pub struct Disassembled {
    /// Its size in bytes, which is never zero.
    pub length: usize,
    /// Its bits in hexadecimal, grouped as the target's manuals do.
    pub bits: String,
    /// Its mnemonic and operands.
    pub text: String,
    /// The same without pseudo-instructions, for one whose immediate is only a placeholder.
    pub exact_text: String,
    /// Where it branches or jumps to.
    pub target: Option<u64>,
}

/// The syntax and the encoding of a target's instructions.
pub trait InstructionSet: Send + Sync {
    /// The mode in which every file and every chunk starts.
    fn default_mode(&self) -> Mode;

    /// How its assembly language and its listings differ from others.
    fn habits(&self) -> Habits;

    /// The size of `.word` in bytes.
    fn word_size(&self) -> u8;

    /// Whether the operand of `.align` is a power of two rather than a number of bytes.
    fn align_counts_powers(&self) -> bool;

    /// Parses the operands of an instruction. `None` means that there is no such mnemonic.
    fn parse(
        &self,
        mnemonic: &[u8],
        operands: &mut Operands,
        mode: Mode,
    ) -> Option<Result<Instruction, SyntaxError>>;

    /// Every mnemonic, for suggestions.
    fn mnemonics(&self) -> Vec<&'static str>;

    /// Parses a directive of the target's own. `None` means that there is no such directive.
    fn parse_directive(
        &self,
        name: &[u8],
        operands: &mut Operands,
    ) -> Option<Result<(), SyntaxError>>;

    /// Writes an instruction; `value` is the text of its value.
    fn print(&self, instruction: &Instruction, value: Spelled, out: &mut dyn Write) -> fmt::Result;

    /// The directives that change one mode into another.
    fn mode_directives(&self, from: Mode, to: Mode) -> Vec<String>;

    /// Pass 1: appends the real instructions that an instruction stands for.
    fn expand(&self, instruction: &Instruction, out: &mut Expansion) -> Result<(), String>;

    /// Pass 1: the instructions for a branch in the form of that size. If there is a second one, it
    /// comes with its distance from the first.
    fn settle_branch(
        &self,
        branch: &Instruction,
        size: u8,
    ) -> (Instruction, Option<(u8, Instruction)>);

    /// The alignment that every instruction has, in bytes.
    fn instruction_alignment(&self, mode: Mode) -> u32;

    /// Pass 2: encodes a real instruction.
    fn encode(&self, instruction: &Instruction, site: &mut Site) -> Result<(), String>;

    /// Fills bytes with instructions that do nothing.
    fn fill_with_nops(&self, bytes: &mut [u8]);

    /// The relocations for data of that many bytes; zero stands for an unsigned LEB128 number.
    fn data_relocations(&self, size: u8) -> DataRelocations;

    /// The relocation that tells the linker to cut padding down to what alignment needs. Targets
    /// without linker relaxation have none.
    fn alignment_relocation(&self) -> Option<u32>;

    /// The DWARF number of the register with this name.
    fn dwarf_register(&self, name: &[u8]) -> Option<u16>;

    /// How the tables for unwinding describe this target.
    fn frame_conventions(&self) -> FrameConventions;

    /// The psABI's name for a relocation type.
    fn relocation_name(&self, kind: u32) -> Option<&'static str>;

    /// The directive that makes an [`Operation::Relocated`](crate::Operation::Relocated) of this
    /// type, and what follows its value.
    fn relocation_directive(&self, kind: u32) -> (&'static str, &'static str);

    /// The type of relocation that `@suffix` asks for, after a value in data of that many bytes.
    fn suffixed_relocation(&self, _suffix: &[u8], _size: u8) -> Option<u32> {
        None
    }

    /// How many bytes a type of relocation changes, at the least.
    fn relocation_size(&self, kind: u32) -> usize;

    /// Whether a type of relocation refers to a thread-local variable.
    fn is_thread_local(&self, kind: u32) -> bool;

    /// Whether a relocation only permits the linker to shorten the code at its place.
    fn is_relaxation_marker(&self, kind: u32) -> bool;

    /// The ELF header fields for a file that uses these features.
    fn machine(&self, features: u32) -> Machine;

    /// The section that tells other tools what code with these features needs, if the psABI defines one.
    fn attributes(&self, features: u32) -> Option<Section>;

    /// Reads back the instruction at the start of `bytes`, which are not empty.
    fn disassemble(&self, bytes: &[u8], address: u64, machine: Machine) -> Disassembled;

    /// The address that the first two instructions of `bytes` make between them, if they do.
    fn pair_target(&self, _bytes: &[u8], _address: u64, _machine: Machine) -> Option<u64> {
        None
    }

    /// The fields of the instruction whose [`Disassembled::bits`] these are, from left to right.
    fn bit_fields(&self, _bits: &str) -> Vec<BitField> {
        Vec::new()
    }

    /// The arithmetic behind a patch as named steps, if there is any to show. `all` holds the
    /// program's patches in the order of their addresses.
    fn explain_patch(&self, _patch: &Patch, _all: &[Patch]) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

/// The service by which a target provides its [`InstructionSet`].
pub struct AssemblerService(pub Box<dyn InstructionSet>);

impl AssemblerService {
    /// The target's instruction set.
    pub fn of(target: &Target) -> callpipe_core::Result<&dyn InstructionSet> {
        Ok(&*target.service::<AssemblerService>()?.0)
    }

    /// The same, for showing an artifact: whatever made or read it has already asked.
    pub fn of_artifact(target: &Target) -> &dyn InstructionSet {
        Self::of(target).expect("only a target with an assembler has machine code to show")
    }
}
