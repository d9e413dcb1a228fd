//! Works out a relocation's value step by step, for people.
//!
//! The working starts from the symbol, as a reader's would. It is given only if it arrives at what
//! the patched instruction really holds: a reference through the GOT or to thread-local data does not.

use callpipe_asm::Patch;
use object::elf::*;

use crate::isa::ImmediateLayout as Layout;
use crate::syntax::split_constant;

type Working = Vec<(&'static str, String)>;

fn hex(value: i64) -> String {
    let sign = if value < 0 { "-" } else { "" };
    format!("{sign}{:#x}", value.unsigned_abs())
}

/// The immediate of the patch's first or second instruction.
fn immediate(patch: &Patch, index: usize, layout: &Layout) -> Option<i64> {
    let word = patch.after.as_chunks::<4>().0.get(index)?;
    Some(layout.gather(u32::from_le_bytes(*word)).into())
}

fn distance(patch: &Patch) -> (i64, (&'static str, String)) {
    let distance = patch.value.wrapping_sub(patch.address) as i64;
    let (value, address) = (patch.value, patch.address);
    let sum = format!("{value:#x} - {address:#x} = {}", hex(distance));
    (distance, ("distance", sum))
}

fn split(value: i64) -> Working {
    let (upper, lower) = split_constant(value);
    let (top, bottom) = (value >> 12, value & 0xfff);
    let (low, high) = match lower {
        ..0 => (
            format!("{bottom:#05x} has bit 11 set, so it counts as {lower}"),
            format!(
                "{} + 1 = {}, a carry that makes up for that",
                hex(top),
                hex(top + 1)
            ),
        ),
        _ => (
            format!("{bottom:#05x} has bit 11 clear, so it counts as {lower}"),
            format!("{}, with no carry", hex(top)),
        ),
    };
    let sign = if lower < 0 { '-' } else { '+' };
    let sum = format!(
        "{} {sign} {} = {}",
        hex(upper),
        hex(lower.abs()),
        hex(value)
    );
    vec![("%lo", low), ("%hi", high), ("sum", sum)]
}

/// The steps by which `patch` came about. `all` is in the order of the addresses.
pub(crate) fn explain(patch: &Patch, all: &[Patch]) -> Option<Working> {
    let kind = RelocationType(patch.kind);
    let holds_upper = |value| immediate(patch, 0, &Layout::U) == Some(split_constant(value).0);
    let holds_lower = |value, index| {
        let is_store = matches!(kind, R_RISCV_LO12_S | R_RISCV_PCREL_LO12_S);
        let layout = if is_store { &Layout::S } else { &Layout::I };
        immediate(patch, index, layout) == Some(split_constant(value).1)
    };
    let relative = |(distance, line)| [vec![line], split(distance)].concat();
    let (absolute, own) = (patch.value as i64, distance(patch));
    match kind {
        R_RISCV_HI20 => holds_upper(absolute).then(|| split(absolute)),
        R_RISCV_LO12_I | R_RISCV_LO12_S => holds_lower(absolute, 0).then(|| split(absolute)),
        R_RISCV_PCREL_HI20 => holds_upper(own.0).then(|| relative(own)),
        R_RISCV_CALL | R_RISCV_CALL_PLT => {
            (holds_upper(own.0) && holds_lower(own.0, 1)).then(|| relative(own))
        }
        // Its symbol is the label of the `auipc`, whose own relocation names the real target.
        R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => {
            let auipc = all.get(all.partition_point(|other| other.address < patch.value))?;
            let theirs = distance(auipc);
            holds_lower(theirs.0, 0).then(|| relative(theirs))
        }
        R_RISCV_JAL => (immediate(patch, 0, &Layout::J)? == own.0).then(|| vec![own.1]),
        R_RISCV_BRANCH => (immediate(patch, 0, &Layout::B)? == own.0).then(|| vec![own.1]),
        R_RISCV_RVC_JUMP | R_RISCV_RVC_BRANCH => {
            let half = u16::from_le_bytes(*patch.after.first_chunk()?);
            let is_jump = kind == R_RISCV_RVC_JUMP;
            let layout = if is_jump { Layout::CJ } else { Layout::CB };
            (i64::from(layout.gather(half.into())) == own.0).then(|| vec![own.1])
        }
        R_RISCV_GPREL_I | R_RISCV_GPREL_S => {
            let is_store = kind == R_RISCV_GPREL_S;
            let offset = immediate(patch, 0, if is_store { &Layout::S } else { &Layout::I })?;
            let (gp, offset) = (hex(absolute.wrapping_sub(offset)), hex(offset));
            Some(vec![(
                "from gp",
                format!("{} - {gp} = {offset}", hex(absolute)),
            )])
        }
        _ => None,
    }
}
