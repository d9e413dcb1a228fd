//! Where the shadow is, and what its bytes mean. `c/checked/checks.h` says the same in C.
//!
//! The shadow of an address differs from it in the top bit. On RV32 the program has the lower half
//! of the address space. On RV64 it has the first and the last quarter, since its stack is at the top.

use std::ops::Range;

use callpipe_machine::memory::Memory;

/// Why a byte may not be touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It lies between objects.
    Gap = 1,
    /// It belongs to a block that has been freed.
    Freed = 2,
    /// It belongs to a local variable whose block has ended.
    OutOfScope = 3,
    /// It belongs to a local variable whose function has returned.
    Returned = 4,
}

/// New blocks and variables are full of this byte. A pointer that is made of it points nowhere, so
/// one that the program forgets to set faults, and no old pointer is left to hide a leak.
pub const UNSET: u8 = 0xbe;

/// The bit that turns an address into that of its shadow, given the size of the address space.
pub fn mirror_bit(space: u64) -> u64 {
    space / 2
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

/// Marks the bytes, or with `None` lets the program touch them.
pub fn set(memory: &mut Memory, range: Range<u64>, mark: Option<Mark>) {
    let start = range.start ^ mirror_bit(memory.size());
    if region(memory).contains(&start)
        && let Ok(shadow) = memory.bytes_mut(start, range.end - range.start)
    {
        shadow.fill(mark.map_or(0, |mark| mark as u8));
    }
}

/// The first of these bytes that the program may not read.
pub fn first_forbidden(memory: &Memory, address: u64, size: u64) -> Option<u64> {
    let unmapped = memory.bytes(address, size).err().map(|fault| fault.address);
    let mapped = unmapped.map_or(size, |end| end - address);
    let Some(shadow) = of(memory, address, mapped) else {
        return (size > 0).then_some(address);
    };
    let marked = shadow.iter().position(|&byte| byte != 0);
    marked.map(|offset| address + offset as u64).or(unmapped)
}
