//! Pass 1: the length of an instruction (Intel's manual, volume 2, chapter 2).
//!
//! The form gives the least. Each of these adds to it: a prefix, a register that needs REX, an
//! address that needs the byte for scale, index and base (SIB), and a displacement.

use callpipe_asm::{BranchForm, Expansion, Instruction as Packed, Value};
use iced_x86::Register;

use super::class::{ABSOLUTE, NEAR, R32, SHORT};
use super::forms::{Extension, Form, register_class};
use super::packed::Unpack;
use super::{Modifier, Prefix, encode};

const fn short_or_near(prefix: u8, near: u8) -> [BranchForm; 2] {
    let short = prefix + 2;
    [
        BranchForm {
            size: short,
            backward: short as i32 - 128,
            forward: short as i32 + 127,
        },
        BranchForm {
            size: prefix + near,
            backward: i32::MIN,
            forward: i32::MAX,
        },
    ]
}

/// Without and with a prefix: the sizes of `jmp`, and those of a conditional jump.
static JUMPS: [[[BranchForm; 2]; 2]; 2] = [
    [short_or_near(0, 5), short_or_near(0, 6)],
    [short_or_near(1, 5), short_or_near(1, 6)],
];

/// Bit `n` is set if register `n` of iced needs a REX prefix.
const NEEDS_REX: u128 = {
    const fn eight(first: Register) -> u128 {
        0xff << first as u32
    }
    use Register::*;
    eight(SPL) | eight(R8L) | eight(R8W) | eight(R8D) | eight(R8) | eight(XMM8)
};

fn near_form(short: &Form) -> Option<&'static Form> {
    let mut forms = Form::of(short.mnemonic).iter();
    forms.find(|form| form.accepts[0] == NEAR)
}

#[inline]
pub(super) fn expand(instruction: &Packed, out: &mut Expansion) -> Result<(), String> {
    let form = instruction.form();
    if form.accepts[0] == SHORT
        && let Some(near) = near_form(form)
    {
        let prefix = usize::from(instruction.prefix() != Prefix::None);
        let sizes = &JUMPS[prefix][usize::from(near.length - 5)];
        // A stub may take the place of even a near target, and a plain number is an address.
        let may_be_short =
            instruction.modifier(0) == Modifier::None && instruction.value.symbol.is_some();
        out.push_branch(*instruction, &sizes[usize::from(!may_be_short)..]);
        return Ok(());
    }
    let displacement = instruction.displacement(out.halves(instruction.value));
    let displacement = displacement.map(|value| displacement_bytes(instruction, value));
    let length = match form.extension {
        Extension::Vex => encode::with_bytes(instruction, displacement, |bytes| bytes.len() as u8)?,
        _ => length(instruction, displacement),
    };
    out.push(*instruction, length);
    Ok(())
}

pub(super) fn settle_jump(jump: &Packed, size: u8) -> Packed {
    let near = (size > 3).then(|| near_form(jump.form())).flatten();
    Packed {
        opcode: near.map_or(jump.opcode, Form::number),
        ..*jump
    }
}

/// The low three bits of the number of a register of 32 or 64 bits.
#[inline]
fn low_bits(register: Register) -> u8 {
    (register as u8).wrapping_sub(Register::EAX as u8) & 7
}

/// How many bytes hold the displacement.
#[inline]
pub(super) fn displacement_bytes(instruction: &Packed, displacement: Value) -> u8 {
    match (instruction.base(), displacement.as_constant()) {
        (Register::None, _) if instruction.form().accepts.contains(&ABSOLUTE) => 8,
        (Register::None | Register::RIP | Register::EIP, _) => 4,
        // What would mean `(%rbp)` stands for `(%rip)`, so that one needs a displacement of zero.
        (base, Some(0)) if low_bits(base) != low_bits(Register::RBP) => 0,
        (_, Some(-128..=127)) => 1,
        _ => 4,
    }
}

/// Whether the address is computed in 32 bits, which a prefix must say.
#[inline]
pub(super) fn has_narrow_address(instruction: &Packed) -> bool {
    let (base, index) = (instruction.base(), instruction.index());
    (register_class(base) | register_class(index)) & R32 != 0 || base == Register::EIP
}

/// Whether an instruction without a VEX prefix has a REX prefix.
#[inline]
pub(super) fn has_rex(instruction: &Packed) -> bool {
    let needs_rex = |&register: &u8| NEEDS_REX.unbounded_shr(register.into()) & 1 != 0;
    instruction.form().extension == Extension::HasRex
        || instruction.registers.iter().any(needs_rex)
        || instruction.address.iter().any(needs_rex)
}

/// The length of an instruction without a VEX prefix, given that of any displacement.
#[inline]
fn length(instruction: &Packed, displacement: Option<u8>) -> u8 {
    let form = instruction.form();
    let address = displacement.map_or(0, |displacement| {
        let prefixes = u8::from(instruction.segment() != Register::None)
            + u8::from(has_narrow_address(instruction));
        let has_sib = match instruction.base() {
            // The length of that form includes its address.
            _ if displacement == 8 => return prefixes,
            Register::None => true,
            Register::RIP | Register::EIP => false,
            // What would mean `(%rsp)` announces the SIB byte.
            base => {
                instruction.index() != Register::None || low_bits(base) == low_bits(Register::RSP)
            }
        };
        prefixes + u8::from(has_sib) + displacement
    });
    form.length
        + u8::from(instruction.prefix() != Prefix::None)
        + u8::from(form.extension == Extension::MayNeedRex && has_rex(instruction))
        + address
}
