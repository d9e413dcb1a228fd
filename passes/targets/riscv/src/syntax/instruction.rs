//! Builds and prints instructions.

use std::fmt::{self, Display, Write};

use callpipe_asm::{Instruction, Value};

use crate::isa::{
    CompressedForm, DYNAMIC_ROUNDING, Decoded, Field, Op, REGISTER_NAMES, write_instruction,
};

/// Which part of an address an instruction holds (assembly manual, "Assembler Relocation
/// Functions").
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    /// The value as it is.
    None,
    /// `%hi`: the upper 20 bits, rounded so that adding the signed lower 12 gives the whole.
    Hi,
    /// `%lo`: the lower 12 bits.
    Lo,
    /// `%pcrel_hi`: the upper part of the distance from this instruction.
    PcrelHi,
    /// `%pcrel_lo`: the lower part of the distance that the `auipc` at this label computes.
    PcrelLo,
    /// `%got_pcrel_hi`: as `%pcrel_hi`, of the symbol's slot in the global offset table.
    GotPcrelHi,
    /// `%tprel_hi`: the upper part of the offset from the thread pointer.
    TprelHi,
    /// `%tprel_lo`: its lower part.
    TprelLo,
    /// `%tprel_add`: marks the `add` of the thread pointer.
    TprelAdd,
    /// `%tls_ie_pcrel_hi`: as `%pcrel_hi`, of a slot that holds the offset from the thread pointer.
    TlsIePcrelHi,
    /// `%tls_gd_pcrel_hi`: as `%pcrel_hi`, of the argument for `__tls_get_addr`.
    TlsGdPcrelHi,
    /// A load or store of a symbol, as in `sw a0, total, t0`. Pass 1 first puts the upper part of
    /// the address in the base register.
    Whole,
    /// The `auipc` that `call` expands to.
    CallHi,
    /// The `jalr` that `call` expands to.
    CallLo,
    /// As `Hi`, but the whole value must fit: the `lui` that `li` expands to for a symbol.
    ExactHi,
}

/// Each modifier with its name. Those up to `Whole` can be written in assembly.
pub(super) const MODIFIERS: [(Modifier, &str); 15] = [
    (Modifier::None, ""),
    (Modifier::Hi, "hi"),
    (Modifier::Lo, "lo"),
    (Modifier::PcrelHi, "pcrel_hi"),
    (Modifier::PcrelLo, "pcrel_lo"),
    (Modifier::GotPcrelHi, "got_pcrel_hi"),
    (Modifier::TprelHi, "tprel_hi"),
    (Modifier::TprelLo, "tprel_lo"),
    (Modifier::TprelAdd, "tprel_add"),
    (Modifier::TlsIePcrelHi, "tls_ie_pcrel_hi"),
    (Modifier::TlsGdPcrelHi, "tls_gd_pcrel_hi"),
    (Modifier::Whole, ""),
    (Modifier::CallHi, "call_hi"),
    (Modifier::CallLo, "call_lo"),
    (Modifier::ExactHi, "hi"),
];

/// The place in [`Instruction::registers`] of the register that a field names.
#[inline]
pub(super) fn register_slot(field: Field) -> Option<usize> {
    match field {
        Field::Rd | Field::Fd => Some(0),
        Field::Rs1 | Field::Fs1 | Field::FsBoth | Field::CsrImm => Some(1),
        Field::LoadAddress | Field::StoreAddress | Field::AtomicAddress => Some(1),
        Field::Rs2 | Field::Fs2 => Some(2),
        Field::Rs3 | Field::Fs3 => Some(3),
        _ => None,
    }
}

/// An instruction from its registers, numbered 0 to 31 in the order in which they are written, and
/// its constant, offset or target (0 if it has none). The value of `lui` is the 20 bits as they are
/// written; that of `fence` is `predecessors << 4 | successors`.
///
/// ```
/// use callpipe_core::Name;
/// use callpipe_riscv::isa::{Op, reg};
/// use callpipe_riscv::syntax::{Build, Modifier, instruction};
/// let store = instruction(Op::Sd, &[reg::RA, reg::SP], 8); // sd ra, 8(sp)
/// let upper = instruction(Op::Lui, &[reg::A0], Name::new("x")).modified(Modifier::Hi);
/// assert_eq!((store.op(), upper.modifier()), (Op::Sd, Modifier::Hi));
/// ```
#[inline]
pub fn instruction(op: Op, registers: &[u8], value: impl Into<Value>) -> Instruction {
    let fields = op.row().fields;
    let mut built = Instruction {
        opcode: op as u16,
        value: value.into(),
        ..Instruction::default()
    };
    let slots = fields.iter().filter_map(|&field| register_slot(field));
    debug_assert_eq!(
        slots.clone().count(),
        registers.len(),
        "the registers of {op:?}"
    );
    for (slot, &register) in slots.zip(registers) {
        built.registers[slot] = register;
    }
    if fields.last() == Some(&Field::Rounding) {
        built.variant = DYNAMIC_ROUNDING;
    }
    built
}

/// The RISC-V view of an [`Instruction`].
pub trait Build {
    /// The operation.
    fn op(&self) -> Op;
    /// Which part of the value is meant.
    fn modifier(&self) -> Modifier;
    /// The same instruction with a modifier.
    fn modified(self, modifier: Modifier) -> Self;
    /// The same instruction with a rounding mode (1 is towards zero), or for an atomic one with
    /// `aq << 1 | rl`.
    fn with_variant(self, variant: u8) -> Self;
}

impl Build for Instruction {
    #[inline]
    fn op(&self) -> Op {
        Op::ALL[usize::from(self.opcode)]
    }

    #[inline]
    fn modifier(&self) -> Modifier {
        MODIFIERS[usize::from(self.modifier)].0
    }

    #[inline]
    fn modified(self, modifier: Modifier) -> Instruction {
        Instruction {
            modifier: modifier as u8,
            ..self
        }
    }

    #[inline]
    fn with_variant(self, variant: u8) -> Instruction {
        Instruction { variant, ..self }
    }
}

/// The operands as the instruction table wants them.
#[inline]
pub(super) fn operands_of(instruction: &Instruction, imm: i32) -> Decoded {
    let [rd, rs1, rs2, rs3] = instruction.registers;
    Decoded {
        op: instruction.op(),
        rd,
        rs1,
        rs2,
        rs3,
        rm: instruction.variant,
        imm,
        length: 4,
    }
}

pub(super) fn print(
    instruction: &Instruction,
    value: &dyn Display,
    out: &mut dyn Write,
) -> fmt::Result {
    let (mnemonic, fields) = match CompressedForm::from_number(instruction.encoding) {
        Some(form) => (form.mnemonic(), form.fields()),
        None => (instruction.op().mnemonic(), instruction.op().row().fields),
    };
    let operands = operands_of(instruction, instruction.value.addend as i32);
    let modifier = instruction.modifier();
    let mut write_value = |out: &mut dyn Write, field| match (
        MODIFIERS[modifier as usize].1,
        field,
        instruction.value.as_constant(),
    ) {
        ("", Field::BranchTarget | Field::JumpTarget, Some(offset)) => write!(out, ".{offset:+}"),
        ("", Field::Upper, Some(bits @ 0..)) => write!(out, "{bits:#x}"),
        ("", ..) => write!(out, "{value}"),
        (name, ..) => write!(out, "%{name}({value})"),
    };
    if modifier == Modifier::Whole {
        write_instruction(
            out,
            mnemonic,
            &[fields[0], Field::Wide],
            &operands,
            &mut write_value,
        )?;
        return if fields[0] == Field::Rd {
            Ok(())
        } else {
            write!(out, ", {}", REGISTER_NAMES[usize::from(operands.rs1)])
        };
    }
    write_instruction(out, mnemonic, fields, &operands, &mut write_value)?;
    if modifier == Modifier::TprelAdd {
        out.write_str(", ")?;
        write_value(out, Field::Wide)?;
    }
    Ok(())
}
