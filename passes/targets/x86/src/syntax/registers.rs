//! The names and the numbers of registers.

use iced_x86::Register;

use super::forms::{pad, unpad};

// `NAMES` has each register's name, and `SORTED` the registers in the order of those.
include!(concat!(env!("OUT_DIR"), "/registers.rs"));

/// The name without its `%`. The registers that the assembler does not know have an empty one.
pub fn register_name(register: Register) -> &'static str {
    unpad(&NAMES[register as usize])
}

/// The register with this name, which has no `%`.
pub fn register_named(name: &str) -> Option<Register> {
    lookup(name.trim_end_matches("(0)").as_bytes())
}

pub(super) fn lookup(name: &[u8]) -> Option<Register> {
    let key = u64::from_be_bytes(pad(name)?);
    let key_of = |&register: &Register| u64::from_be_bytes(NAMES[register as usize]);
    Some(SORTED[SORTED.binary_search_by_key(&key, key_of).ok()?])
}

/// The number by which debuggers know a whole register (psABI, figure 3.36).
pub const fn dwarf_number(register: Register) -> Option<u16> {
    const FIRST_EIGHT: [u16; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    const fn after(first: Register, register: Register) -> u16 {
        (register as u16).wrapping_sub(first as u16)
    }
    Some(match register {
        Register::RIP => 16,
        _ if let number @ ..8 = after(Register::RAX, register) => FIRST_EIGHT[number as usize],
        _ if let number @ ..8 = after(Register::R8, register) => 8 + number,
        _ if let number @ ..16 = after(Register::XMM0, register) => 17 + number,
        _ if let number @ ..8 = after(Register::ST0, register) => 33 + number,
        _ => return None,
    })
}
