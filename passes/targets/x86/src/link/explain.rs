//! Works out a relocation's value step by step, for people.
//!
//! The working starts from the symbol, as a reader's would. It is given only if it arrives at what
//! the patched bytes really hold: a reference through the GOT or to thread-local data does not.

use callpipe_asm::Patch;
use object::elf::*;

pub(crate) fn explain(patch: &Patch) -> Option<Vec<(&'static str, String)>> {
    let (value, address) = (patch.value, patch.address);
    let (number, step) = match RelocationType(patch.kind) {
        R_X86_64_PC32 | R_X86_64_PLT32 => {
            let distance = value.wrapping_sub(address) as i64;
            let sign = if distance < 0 { "-" } else { "" };
            let size = distance.unsigned_abs();
            let sum = format!("{value:#x} - {address:#x} = {sign}{size:#x}");
            (distance as u64, ("distance", sum))
        }
        R_X86_64_32 | R_X86_64_32S | R_X86_64_64 => (value, ("address", format!("{value:#x}"))),
        _ => return None,
    };
    let bytes = format!(
        "{}, the lowest first",
        crate::syntax::hexadecimal(patch.after)
    );
    (number.to_le_bytes().starts_with(patch.after)).then(|| vec![step, ("bytes", bytes)])
}
