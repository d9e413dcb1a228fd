//! Instructions as text.

use std::fmt::{self, Write};

use super::names::ROUNDING_MODES;
use super::{
    Class, DYNAMIC_ROUNDING, Decoded, FLOAT_REGISTER_NAMES, Field, ORDERING_SUFFIXES, Op,
    REGISTER_NAMES, Xlen, csr_name, reg, vector,
};

/// Writes a mnemonic and its operands in GNU syntax.
///
/// `value` writes the constant, offset or target, so that a caller can show a symbol there.
pub fn write_instruction(
    out: &mut dyn Write,
    mnemonic: &str,
    fields: &[Field],
    operands: &Decoded,
    value: &mut dyn FnMut(&mut dyn Write, Field) -> fmt::Result,
) -> fmt::Result {
    let integer = |number: u8| REGISTER_NAMES[usize::from(number & 31)];
    let float = |number: u8| FLOAT_REGISTER_NAMES[usize::from(number & 31)];
    let suffix = match fields.last() {
        Some(Field::Ordering) => ORDERING_SUFFIXES[usize::from(operands.rm & 3)],
        _ => "",
    };
    out.write_str(mnemonic)?;
    out.write_str(suffix)?;
    let mut separator = &"        "[(mnemonic.len() + suffix.len()).min(7)..];
    for &field in fields {
        let is_implied = match field {
            Field::Rounding => operands.rm == DYNAMIC_ROUNDING,
            Field::ExactRounding | Field::Ordering => true,
            _ => false,
        };
        if is_implied {
            continue;
        }
        out.write_str(separator)?;
        separator = ", ";
        match field {
            Field::Rd => out.write_str(integer(operands.rd))?,
            Field::Rs1 => out.write_str(integer(operands.rs1))?,
            Field::Rs2 => out.write_str(integer(operands.rs2))?,
            Field::Rs3 => out.write_str(integer(operands.rs3))?,
            Field::Fd => out.write_str(float(operands.rd))?,
            Field::Fs1 | Field::FsBoth => out.write_str(float(operands.rs1))?,
            Field::Fs2 => out.write_str(float(operands.rs2))?,
            Field::Fs3 => out.write_str(float(operands.rs3))?,
            Field::CsrImm => write!(out, "{}", operands.rs1)?,
            Field::Rounding => out.write_str(ROUNDING_MODES[usize::from(operands.rm & 7)])?,
            Field::AtomicAddress => write!(out, "({})", integer(operands.rs1))?,
            Field::LoadAddress | Field::StoreAddress => {
                value(out, field)?;
                write!(out, "({})", integer(operands.rs1))?;
            }
            Field::Csr => match csr_name(operands.imm as u16) {
                Some(name) => out.write_str(name)?,
                None => write!(out, "{:#x}", operands.imm)?,
            },
            Field::FenceSets => write!(
                out,
                "{}, {}",
                fence_set(operands.imm >> 4),
                fence_set(operands.imm)
            )?,
            _ => value(out, field)?,
        }
    }
    Ok(())
}

fn fence_set(bits: i32) -> String {
    if bits & 15 == 0 {
        return "0".into();
    }
    "iorw"
        .char_indices()
        .filter(|(index, _)| bits & (8 >> index) != 0)
        .map(|(_, letter)| letter)
        .collect()
}

/// The pseudo-instruction that a reader would have written, if there is one.
fn familiar_spelling(real: &Decoded, xlen: Xlen) -> Decoded {
    match *real {
        Decoded {
            op: Op::Addi,
            rd: 1..,
            rs1: reg::ZERO,
            ..
        } => Decoded {
            op: Op::Li,
            ..*real
        },
        Decoded {
            op: Op::Add,
            rs1: reg::ZERO,
            length: 2,
            ..
        } => Decoded {
            op: Op::Mv,
            rs1: real.rs2,
            ..*real
        },
        _ => {
            let word = real.encode(xlen);
            // Aliases that only swap the operands would hide the real instruction for no gain.
            let is_shorter = |op: &Op| op.row().fields.len() < real.op.row().fields.len();
            let aliases = Op::ALL
                .iter()
                .copied()
                .filter(|op| op.row().class == Class::Alias);
            aliases
                .filter(|op| op.fixed_bits(xlen) & 0x7f == word & 0x7f && op.exists_on(xlen))
                .filter(is_shorter)
                .map(|op| Decoded::extract(op, word, xlen))
                .find(|alias| alias.encode(xlen) == word)
                .unwrap_or(*real)
        }
    }
}

/// The text of a decoded instruction at `address`, with pseudo-instructions where one fits.
///
/// ```
/// use callpipe_riscv::isa::{Xlen, decode, disassemble};
/// let text = |bits| disassemble(&decode(bits, Xlen::Rv64).unwrap(), 0x1000, Xlen::Rv64);
/// assert_eq!(text(0x00813503), "ld      a0, 8(sp)");
/// assert_eq!(text(0xc119), "beqz    a0, 0x1006");
/// ```
pub fn disassemble(decoded: &Decoded, address: u64, xlen: Xlen) -> String {
    if decoded.op == Op::Vector {
        return vector::familiar_text(decoded.imm as u32).unwrap_or_default();
    }
    disassemble_exactly(&familiar_spelling(decoded, xlen), address, xlen)
}

/// The text of an instruction at `address`, under its own mnemonic.
pub fn disassemble_exactly(shown: &Decoded, address: u64, xlen: Xlen) -> String {
    if shown.op == Op::Vector {
        return vector::text(shown.imm as u32).unwrap_or_default();
    }
    let row = shown.op.row();
    let mut text = String::new();
    let mut value = |out: &mut dyn Write, field| match field {
        Field::BranchTarget | Field::JumpTarget => {
            let target = address.wrapping_add_signed(shown.imm.into());
            write!(out, "{:#x}", target & u64::MAX >> (64 - xlen.bits()))
        }
        Field::Upper => write!(out, "{:#x}", shown.imm as u32 >> 12),
        _ => write!(out, "{}", shown.imm),
    };
    write_instruction(&mut text, row.mnemonic, row.fields, shown, &mut value)
        .expect("writing to a string cannot fail");
    text
}
