//! Pass 2: the bits of a real instruction, and the relocations for those that are not known.

use callpipe_asm::{Instruction, Resolved, Site};
use object::elf::{self, RelocationType};

use super::expand::has_target;
use super::instruction::{Build, Modifier, operands_of};
use crate::isa::custom::Encoding;
use crate::isa::{CompressedForm, Field, ImmediateLayout, Op, Xlen};

/// Splits a number into a multiple of 4096 and a signed 12-bit rest. Because the rest is signed,
/// the first part is rounded up whenever bit 11 is set.
#[inline]
pub fn split_constant(value: i64) -> (i64, i64) {
    let lower = value << 52 >> 52;
    (value.wrapping_sub(lower), lower)
}

/// Fills padding with `nop`, after a zero byte and a `c.nop` if its length calls for them.
pub fn fill_with_nops(bytes: &mut [u8]) {
    let (start, words) = bytes.as_rchunks_mut::<4>();
    start.copy_from_slice([&[][..], &[0], &[1, 0], &[0, 1, 0]][start.len()]);
    words.fill((Op::Nop.fixed_bits(Xlen::Rv32)).to_le_bytes());
}

/// The immediate for a constant as it is written, unless it is far out of range.
#[inline]
pub(super) fn constant_operand(op: Op, constant: i64, xlen: Xlen) -> Option<i32> {
    match op {
        Op::Lui | Op::Auipc => (0..1 << 20)
            .contains(&constant)
            .then_some((constant << 12) as i32),
        // On RV32, 0xffffffff is another way to write -1.
        _ if xlen == Xlen::Rv32 && u32::try_from(constant).is_ok() => Some(constant as i32),
        _ => constant.try_into().ok(),
    }
}

#[inline(always)]
fn checked_constant(op: Op, constant: i64, xlen: Xlen) -> Result<i32, String> {
    constant_operand(op, constant, xlen)
        .filter(|&imm| op.immediate(xlen).fits(imm.into()))
        .ok_or_else(|| misfit(op, constant, xlen))
}

/// Says why the operation cannot take the constant.
#[cold]
fn misfit(op: Op, constant: i64, xlen: Xlen) -> String {
    let (least, greatest) = if matches!(op, Op::Lui | Op::Auipc) {
        (0, 0xfffff)
    } else {
        op.immediate(xlen).range()
    };
    match has_target(op) {
        true if constant % 2 != 0 => format!("the target is {constant} bytes away, which is odd"),
        true => format!(
            "the target is {constant} bytes away, and `{}` reaches from {least} to {greatest}",
            op.mnemonic()
        ),
        false => format!(
            "{constant} does not fit: `{}` takes {least} to {greatest}",
            op.mnemonic()
        ),
    }
}

fn relocation_type(instruction: &Instruction) -> Option<RelocationType> {
    let op = instruction.op();
    let by_format = |load, store| {
        Some(if op.row().fields.last() == Some(&Field::StoreAddress) {
            store
        } else {
            load
        })
    };
    match instruction.modifier() {
        Modifier::None if !has_target(op) => None,
        Modifier::None => Some(match (op, instruction.encoding) {
            (Op::Jal, 0) => elf::R_RISCV_JAL,
            (Op::Jal, _) => elf::R_RISCV_RVC_JUMP,
            (_, 0) => elf::R_RISCV_BRANCH,
            (_, _) => elf::R_RISCV_RVC_BRANCH,
        }),
        Modifier::Hi | Modifier::ExactHi => Some(elf::R_RISCV_HI20),
        Modifier::Lo => by_format(elf::R_RISCV_LO12_I, elf::R_RISCV_LO12_S),
        Modifier::PcrelHi => Some(elf::R_RISCV_PCREL_HI20),
        Modifier::PcrelLo => by_format(elf::R_RISCV_PCREL_LO12_I, elf::R_RISCV_PCREL_LO12_S),
        Modifier::GotPcrelHi => Some(elf::R_RISCV_GOT_HI20),
        Modifier::TprelHi => Some(elf::R_RISCV_TPREL_HI20),
        Modifier::TprelLo => by_format(elf::R_RISCV_TPREL_LO12_I, elf::R_RISCV_TPREL_LO12_S),
        Modifier::TprelAdd => Some(elf::R_RISCV_TPREL_ADD),
        Modifier::TlsIePcrelHi => Some(elf::R_RISCV_TLS_GOT_HI20),
        Modifier::TlsGdPcrelHi => Some(elf::R_RISCV_TLS_GD_HI20),
        Modifier::CallHi => Some(elf::R_RISCV_CALL_PLT),
        Modifier::CallLo | Modifier::Whole => None,
    }
}

/// The immediate of an instruction that has a symbol or a modifier. Leaves a relocation if needed.
fn resolve(instruction: &Instruction, xlen: Xlen, site: &mut Site) -> Result<i32, String> {
    let op = instruction.op();
    let (symbol, addend, distance) =
        match (instruction.modifier(), site.resolve(instruction.value)?) {
            // The relocation of the `auipc` before it covers both.
            (Modifier::CallLo, _) => return Ok(0),
            (Modifier::None, Resolved::Constant(constant)) => {
                return checked_constant(op, constant, xlen);
            }
            (Modifier::Lo, Resolved::Constant(constant)) => {
                return Ok(split_constant(constant).1 as i32);
            }
            (modifier @ (Modifier::Hi | Modifier::ExactHi), Resolved::Constant(constant)) => {
                let upper = split_constant(constant).0;
                let fits = i32::try_from(upper).is_ok()
                    || (xlen == Xlen::Rv32
                        && (i32::MIN.into()..=u32::MAX.into()).contains(&constant));
                if modifier == Modifier::ExactHi && !fits {
                    return Err(format!(
                        "`li` can load {constant} only if it is defined before this line"
                    ));
                }
                return Ok(upper as i32);
            }
            (_, Resolved::Constant(constant)) => (0, constant, None),
            (
                _,
                Resolved::Address {
                    symbol,
                    addend,
                    distance,
                },
            ) => (symbol, addend, distance.filter(|_| has_target(op))),
        };
    if distance.is_none() || site.may_shrink() {
        let kind = relocation_type(instruction).ok_or(
            "expected a number; an address fits only in parts, such as `%hi(x)` and `%lo(x)`",
        )?;
        site.relocate(kind.0, symbol, addend);
    }
    if instruction.is_relaxable {
        site.relocate(elf::R_RISCV_RELAX.0, 0, 0);
    }
    checked_constant(op, distance.unwrap_or(0), xlen)
}

pub(super) fn encode_custom(
    instruction: &Instruction,
    encoding: &Encoding,
    xlen: Xlen,
    site: &mut Site,
) -> Result<(), String> {
    let Resolved::Constant(constant) = site.resolve(instruction.value)? else {
        return Err(format!(
            "`{}` takes a number, not an address",
            encoding.name
        ));
    };
    let imm = constant_operand(Op::Custom, constant, xlen);
    let Some(imm) = imm.filter(|&imm| ImmediateLayout::I.fits(imm.into())) else {
        let (name, (least, greatest)) = (encoding.name, ImmediateLayout::I.range());
        return Err(format!(
            "{constant} does not fit: `{name}` takes {least} to {greatest}"
        ));
    };
    let word = encoding.encode(&operands_of(instruction, imm));
    site.bytes(4).copy_from_slice(&word.to_le_bytes());
    Ok(())
}

#[inline]
pub(super) fn encode(instruction: &Instruction, xlen: Xlen, site: &mut Site) -> Result<(), String> {
    let imm = match instruction.value.as_constant() {
        Some(constant) if instruction.modifier == 0 => {
            checked_constant(instruction.op(), constant, xlen)?
        }
        _ => resolve(instruction, xlen, site)?,
    };
    let operands = operands_of(instruction, imm);
    match CompressedForm::from_number(instruction.encoding) {
        Some(form) => site
            .bytes(2)
            .copy_from_slice(&form.encode(&operands).to_le_bytes()),
        None => site
            .bytes(4)
            .copy_from_slice(&operands.encode(xlen).to_le_bytes()),
    }
    Ok(())
}
