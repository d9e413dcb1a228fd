//! Applies relocations (psABI 4.4).
//!
//! Each type stores one number in whole bytes: an address, that of a slot, or the distance of either
//! from some base.

use callpipe_asm::object::Relocation;
use callpipe_link::{Addresses, GotEntry, Reference};
use object::elf::*;

#[inline]
pub(super) fn reference(kind: RelocationType) -> Reference {
    match kind {
        R_X86_64_PLT32 | R_X86_64_PLTOFF64 => Reference::Call,
        R_X86_64_GOTPCREL
        | R_X86_64_GOTPCRELX
        | R_X86_64_REX_GOTPCRELX
        | R_X86_64_GOTPCREL64
        | R_X86_64_GOT32
        | R_X86_64_GOT64 => Reference::Slot(GotEntry::Address),
        R_X86_64_GOTTPOFF => Reference::Slot(GotEntry::ThreadOffset),
        R_X86_64_TLSGD => Reference::Slot(GotEntry::ModuleAndOffset),
        R_X86_64_TLSLD => Reference::Slot(GotEntry::OwnModule),
        R_X86_64_64 => Reference::Pointer,
        R_X86_64_32 | R_X86_64_32S | R_X86_64_16 | R_X86_64_8 => Reference::Address,
        R_X86_64_PC64 | R_X86_64_PC32 | R_X86_64_PC16 | R_X86_64_PC8 | R_X86_64_GOTOFF64 => {
            Reference::Distance
        }
        R_X86_64_TPOFF32 | R_X86_64_TPOFF64 => Reference::ThreadOffset,
        _ => Reference::Other,
    }
}

/// How many bytes a relocation changes.
#[inline]
pub(crate) fn relocation_size(kind: RelocationType) -> usize {
    match kind {
        R_X86_64_NONE | R_X86_64_TLSDESC_CALL => 0,
        R_X86_64_8 | R_X86_64_PC8 => 1,
        R_X86_64_16 | R_X86_64_PC16 => 2,
        R_X86_64_64 | R_X86_64_PC64 | R_X86_64_GOT64 | R_X86_64_GOTOFF64 | R_X86_64_GOTPC64
        | R_X86_64_GOTPCREL64 | R_X86_64_PLTOFF64 | R_X86_64_DTPOFF64 | R_X86_64_TPOFF64 => 8,
        _ => 4,
    }
}

#[inline]
pub(super) fn apply(
    relocation: &Relocation,
    bytes: &mut [u8],
    addresses: &Addresses,
) -> Result<(), String> {
    let kind = RelocationType(relocation.kind);
    let target = match (kind, reference(kind)) {
        (_, Reference::Slot(entry)) => addresses.got_slot(relocation.symbol, entry).unwrap_or(0),
        (R_X86_64_GOTPC32 | R_X86_64_GOTPC64, _) => addresses.got,
        _ => addresses.of(relocation.symbol),
    };
    let base = match kind {
        R_X86_64_NONE => return Ok(()),
        R_X86_64_64 | R_X86_64_32 | R_X86_64_32S | R_X86_64_16 | R_X86_64_8 => 0,
        R_X86_64_PC32
        | R_X86_64_PLT32
        | R_X86_64_PC64
        | R_X86_64_PC16
        | R_X86_64_PC8
        | R_X86_64_GOTPCREL
        | R_X86_64_GOTPCRELX
        | R_X86_64_REX_GOTPCRELX
        | R_X86_64_GOTPCREL64
        | R_X86_64_GOTPC32
        | R_X86_64_GOTPC64
        | R_X86_64_GOTTPOFF
        | R_X86_64_TLSGD
        | R_X86_64_TLSLD => addresses.section + u64::from(relocation.offset),
        R_X86_64_GOT32 | R_X86_64_GOT64 | R_X86_64_GOTOFF64 | R_X86_64_PLTOFF64 => addresses.got,
        R_X86_64_TPOFF32 | R_X86_64_TPOFF64 => addresses.thread_pointer,
        R_X86_64_DTPOFF32 | R_X86_64_DTPOFF64 => addresses.thread_local_start,
        _ => {
            let name = NAMES_R_X86_64.name(kind);
            let name = name.map_or_else(|| kind.0.to_string(), String::from);
            return Err(format!("has the type {name}, which is not supported"));
        }
    };
    let value = (target.wrapping_sub(base) as i64).wrapping_add(relocation.addend);
    let size = relocation_size(kind);
    if size < 8 {
        let half = 1 << (8 * size - 1);
        let range = match kind {
            // The processor extends this one with zeros, and nothing extends the next two.
            R_X86_64_32 => 0..2 * half,
            R_X86_64_16 | R_X86_64_8 => -half..2 * half,
            _ => -half..half,
        };
        if !range.contains(&value) {
            let (least, greatest) = (range.start, range.end - 1);
            return Err(format!(
                "is out of reach: it needs {value}, and its place holds {least} to {greatest}"
            ));
        }
    }
    let place = bytes[relocation.offset as usize..].get_mut(..size);
    let place = place.ok_or("runs past the end of the section")?;
    place.copy_from_slice(&value.to_le_bytes()[..size]);
    Ok(())
}
