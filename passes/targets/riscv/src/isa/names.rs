//! The names of registers, rounding modes and control registers.

use std::ops::Range;
use std::sync::LazyLock;

/// The numbers of the integer registers that have a fixed role in the psABI.
pub mod reg {
    /// Always zero.
    pub const ZERO: u8 = 0;
    /// The return address.
    pub const RA: u8 = 1;
    /// The stack pointer.
    pub const SP: u8 = 2;
    /// The global pointer.
    pub const GP: u8 = 3;
    /// The thread pointer.
    pub const TP: u8 = 4;
    /// The temporary that `tail` overwrites.
    pub const T1: u8 = 6;
    /// The frame pointer, also called `s0`.
    pub const FP: u8 = 8;
    /// The first argument and the result.
    pub const A0: u8 = 10;
    /// The number of a Linux system call.
    pub const A7: u8 = 17;
}

/// The psABI's names for `x0` to `x31`.
pub const REGISTER_NAMES: [&str; 32] = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4",
    "a5", "a6", "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4",
    "t5", "t6",
];

/// The psABI's names for `f0` to `f31`.
pub const FLOAT_REGISTER_NAMES: [&str; 32] = [
    "ft0", "ft1", "ft2", "ft3", "ft4", "ft5", "ft6", "ft7", "fs0", "fs1", "fa0", "fa1", "fa2",
    "fa3", "fa4", "fa5", "fa6", "fa7", "fs2", "fs3", "fs4", "fs5", "fs6", "fs7", "fs8", "fs9",
    "fs10", "fs11", "ft8", "ft9", "ft10", "ft11",
];

/// The rounding mode that defers to the `frm` register.
pub const DYNAMIC_ROUNDING: u8 = 7;

/// Indexed by the `rm` field; 5 and 6 are reserved.
pub(super) const ROUNDING_MODES: [&str; 8] = ["rne", "rtz", "rdn", "rup", "rmm", "5", "6", "dyn"];

/// What follows the mnemonic of an atomic instruction, indexed by its `aq` and `rl` bits.
pub const ORDERING_SUFFIXES: [&str; 4] = ["", ".rl", ".aq", ".aqrl"];

/// The registers of user, supervisor and machine mode (the privileged manual, section 2.2).
#[rustfmt::skip]
const CSRS: &[(&str, u16)] = &[
    ("fflags", 0x001), ("frm", 0x002), ("fcsr", 0x003),
    ("vstart", 0x008), ("vxsat", 0x009), ("vxrm", 0x00a), ("vcsr", 0x00f),
    ("vl", 0xc20), ("vtype", 0xc21), ("vlenb", 0xc22),
    ("cycle", 0xc00), ("time", 0xc01), ("instret", 0xc02),
    ("cycleh", 0xc80), ("timeh", 0xc81), ("instreth", 0xc82),
    ("sstatus", 0x100), ("sie", 0x104), ("stvec", 0x105), ("scounteren", 0x106),
    ("sscratch", 0x140), ("sepc", 0x141), ("scause", 0x142), ("stval", 0x143), ("sip", 0x144),
    ("satp", 0x180), ("senvcfg", 0x10a), ("stimecmp", 0x14d), ("stimecmph", 0x15d),
    ("mstatus", 0x300), ("misa", 0x301), ("medeleg", 0x302), ("mideleg", 0x303), ("mie", 0x304),
    ("mtvec", 0x305), ("mcounteren", 0x306), ("mscratch", 0x340), ("mepc", 0x341),
    ("mcause", 0x342), ("mtval", 0x343), ("mip", 0x344),
    ("menvcfg", 0x30a), ("menvcfgh", 0x31a), ("mstatush", 0x310), ("mcountinhibit", 0x320),
    ("mtinst", 0x34a), ("mtval2", 0x34b), ("mseccfg", 0x747), ("mseccfgh", 0x757),
    ("tselect", 0x7a0), ("tdata1", 0x7a1), ("tdata2", 0x7a2), ("tdata3", 0x7a3),
    ("dcsr", 0x7b0), ("dpc", 0x7b1), ("dscratch0", 0x7b2), ("dscratch1", 0x7b3),
    ("mcycle", 0xb00), ("minstret", 0xb02), ("mcycleh", 0xb80), ("minstreth", 0xb82),
    ("mconfigptr", 0xf15),
    ("mvendorid", 0xf11), ("marchid", 0xf12), ("mimpid", 0xf13), ("mhartid", 0xf14),
];

/// The registers that come in rows: what stands before and after the index, the number that the
/// index 0 would have, and the indices.
#[rustfmt::skip]
const CSR_ROWS: [(&str, &str, u16, Range<u16>); 7] = [
    ("pmpcfg", "", 0x3a0, 0..16), ("pmpaddr", "", 0x3b0, 0..64), ("mhpmevent", "", 0x320, 3..32),
    ("hpmcounter", "", 0xc00, 3..32), ("hpmcounter", "h", 0xc80, 3..32),
    ("mhpmcounter", "", 0xb00, 3..32), ("mhpmcounter", "h", 0xb80, 3..32),
];

static ALL_CSRS: LazyLock<Vec<(String, u16)>> = LazyLock::new(|| {
    let rows = CSR_ROWS.into_iter().flat_map(|(stem, end, base, indices)| {
        indices.map(move |index| (format!("{stem}{index}{end}"), base + index))
    });
    let single = CSRS.iter().map(|&(name, number)| (name.into(), number));
    single.chain(rows).collect()
});

/// Finds a register by its name with one multiplication. Assembly is mostly registers, and which
/// comes next is too hard to predict for a series of comparisons.
struct RegisterTable([(u64, u8); 256]);

/// A multiplier under which no two names of a table share a slot, as building it checks.
const SPREAD: u64 = 0x196a_8d84_5ec8_e9d7;

/// A short name as a number, which is never zero.
#[inline]
const fn pack(mut name: &[u8]) -> u64 {
    let mut key = 1;
    while let [first, rest @ ..] = name {
        (key, name) = (key << 8 | *first as u64, rest);
    }
    key
}

impl RegisterTable {
    const fn new(names: [&str; 32], prefix: u8) -> RegisterTable {
        let mut table = RegisterTable([(0, 0); 256]);
        let mut number = 0;
        while number < 32 {
            table = table.with(names[number as usize].as_bytes(), number);
            let (tens, ones) = (b'0' + number / 10, b'0' + number % 10);
            table = if number < 10 {
                table.with(&[prefix, ones], number)
            } else {
                table.with(&[prefix, tens, ones], number)
            };
            number += 1;
        }
        table
    }

    const fn slot(key: u64) -> usize {
        (key.wrapping_mul(SPREAD) >> 56) as usize
    }

    const fn with(mut self, name: &[u8], number: u8) -> RegisterTable {
        let slot = &mut self.0[Self::slot(pack(name))];
        assert!(slot.0 == 0, "two names share a slot");
        *slot = (pack(name), number);
        self
    }

    #[inline]
    fn get(&self, name: &[u8]) -> Option<u8> {
        let key = if name.len() <= 4 {
            pack(name)
        } else {
            return None;
        };
        let (found, number) = self.0[Self::slot(key)];
        (found == key).then_some(number)
    }
}

/// The number of an integer register, from its psABI name or its `x` name.
#[inline]
pub fn parse_register(name: &[u8]) -> Option<u8> {
    static TABLE: RegisterTable = RegisterTable::new(REGISTER_NAMES, b'x').with(b"fp", reg::FP);
    TABLE.get(name)
}

/// The number of a floating-point register, from its psABI name or its `f` name.
#[inline]
pub fn parse_float_register(name: &[u8]) -> Option<u8> {
    static TABLE: RegisterTable = RegisterTable::new(FLOAT_REGISTER_NAMES, b'f');
    TABLE.get(name)
}

/// The `rm` field for a name such as `rtz`.
pub fn parse_rounding_mode(name: &[u8]) -> Option<u8> {
    let mode = ROUNDING_MODES
        .iter()
        .position(|mode| mode.as_bytes() == name)?;
    (!matches!(mode, 5 | 6)).then_some(mode as u8)
}

/// The number of a control and status register.
pub fn parse_csr(name: &[u8]) -> Option<u16> {
    ALL_CSRS
        .iter()
        .find(|csr| csr.0.as_bytes() == name)
        .map(|csr| csr.1)
}

/// The name of a control and status register.
pub fn csr_name(number: u16) -> Option<&'static str> {
    ALL_CSRS
        .iter()
        .find(|csr| csr.1 == number)
        .map(|csr| &csr.0[..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_register_name_parses_to_its_number() {
        for number in 0..32u8 {
            let index = usize::from(number);
            assert_eq!(
                parse_register(REGISTER_NAMES[index].as_bytes()),
                Some(number)
            );
            assert_eq!(
                parse_float_register(FLOAT_REGISTER_NAMES[index].as_bytes()),
                Some(number)
            );
        }
        assert_eq!(parse_register(b"x32"), None);
    }
}
