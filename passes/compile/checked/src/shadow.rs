//! Where the shadow is, and what its bytes mean. `c/checked/checks.h` says the same in C.
//!
//! The shadow of an address differs from it in the top bit. On RV32 the shadow is the upper half
//! of the address space, and on RV64 the middle half, since the stack is at the top. The program
//! has the first and the last quarter of what is left.

use std::ops::Range;

use callpipe_machine::memory::{MapError, Memory, Permissions};

/// The families of checks that the library and the checker take part in, as bits.
pub mod omitted {
    pub const MEMORY: u64 = 1;
    pub const LEAKS: u64 = 2;
    pub const OVERLAP: u64 = 4;
    pub const UNSET: u64 = 8;
    pub const RACES: u64 = 16;
}

/// Why a byte may not be touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It lies between objects.
    Gap = 0xa8,
    /// It belongs to a block that has been freed.
    Freed,
    /// It belongs to a local variable whose block has ended.
    OutOfScope,
    /// It belongs to a local variable whose function has returned.
    Returned,
}

/// The byte is set, but the program has threads, so each access is looked at.
pub const WATCHED: u8 = 0xac;

/// Nothing has been stored in the byte, unless it no longer holds [`UNSET`]. Any shadow that has no
/// name is the mask of the bits that are unset.
pub const UNTOUCHED: u8 = 0xad;

/// New blocks and variables are full of this byte. A pointer that is made of it points nowhere, so
/// one that the program forgets to set faults, and no old pointer is left to hide a leak.
pub const UNSET: u8 = 0xbe;

fn is_mark(shadow: u8) -> bool {
    shadow & !3 == Mark::Gap as u8
}

/// The bit that turns an address into that of its shadow, given the size of the address space.
pub fn mirror_bit(space: u64) -> u64 {
    space / 2
}

/// The addresses that the program may not have, since their shadow holds the sources instead.
pub fn withheld(memory: &Memory) -> [Range<u64>; 2] {
    let eighth = memory.size() / 8;
    let starts = match memory.size() == Memory::size_for(32) {
        true => [1, 2],
        false => [1, 6],
    };
    starts.map(|start| start * eighth..(start + 1) * eighth)
}

/// The address of the four bytes that say where the unset bits of the four around `address` come from.
pub fn source_of(memory: &Memory, address: u64) -> u64 {
    let quarters = if memory.size() == Memory::size_for(32) {
        3
    } else {
        1
    };
    (address & !3) ^ (memory.size() / 4 * quarters)
}

/// The addresses that the shadow takes.
pub fn region(memory: &Memory) -> Range<u64> {
    let half = mirror_bit(memory.size());
    let start = if memory.size() == Memory::size_for(32) {
        half
    } else {
        half / 2
    };
    start..start + half
}

/// The shadow of these bytes, if the program could have them.
pub fn of(memory: &Memory, address: u64, size: u64) -> Option<&[u8]> {
    let shadow = address ^ mirror_bit(memory.size());
    region(memory).contains(&shadow).then_some(())?;
    memory.bytes(shadow, size).ok()
}

/// Gives all these bytes one shadow.
pub fn fill(memory: &mut Memory, range: Range<u64>, shadow: u8) {
    let start = range.start ^ mirror_bit(memory.size());
    if region(memory).contains(&start)
        && let Ok(bytes) = memory.bytes_mut(start, range.end - range.start)
    {
        bytes.fill(shadow);
    }
}

/// Clears the shadow of whole pages, and gives its memory back to the host.
pub fn forget(memory: &mut Memory, pages: Range<u64>) -> Result<(), MapError> {
    for start in [
        pages.start ^ mirror_bit(memory.size()),
        source_of(memory, pages.start),
    ] {
        memory.map(
            start..start + (pages.end - pages.start),
            Permissions::READ_WRITE,
        )?;
    }
    Ok(())
}

/// Forbids these bytes.
pub fn mark(memory: &mut Memory, range: Range<u64>, mark: Mark) {
    fill(memory, range, mark as u8);
}

/// Says that aligned bytes which hold [`UNSET`] have no value, and which source is to blame.
pub fn leave_unset(memory: &mut Memory, range: Range<u64>, source: u32) {
    let size = (range.end - range.start).next_multiple_of(4);
    if let Ok(sources) = memory.bytes_mut(source_of(memory, range.start), size) {
        sources.as_chunks_mut().0.fill(source.to_le_bytes());
    }
    fill(memory, range, UNTOUCHED);
}

/// The source of the first of these bytes that is unset.
pub fn first_unset(memory: &Memory, address: u64, size: u64) -> Option<u32> {
    let mut each = of(memory, address, size)?
        .iter()
        .zip(memory.bytes(address, size).ok()?);
    let offset = each.position(|(&shadow, &byte)| match shadow {
        UNTOUCHED => byte == UNSET,
        _ => shadow != 0 && shadow != WATCHED && !is_mark(shadow),
    })?;
    let source = memory.load(source_of(memory, address + offset as u64), 4);
    source.ok().map(|source| source as u32)
}

/// The first of these bytes that the program may not read.
pub fn first_forbidden(memory: &Memory, address: u64, size: u64) -> Option<u64> {
    let unmapped = memory.bytes(address, size).err().map(|fault| fault.address);
    let mapped = unmapped.map_or(size, |end| end - address);
    let Some(shadow) = of(memory, address, mapped) else {
        return (size > 0).then_some(address);
    };
    let marked = shadow.iter().position(|&byte| is_mark(byte));
    marked.map(|offset| address + offset as u64).or(unmapped)
}
