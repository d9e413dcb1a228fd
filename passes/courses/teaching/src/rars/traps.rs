//! RARS's own control registers: its clock, and those for trap handlers in user mode, which come
//! from the withdrawn "N" extension.
//!
//! The processor knows neither these control registers nor `uret`. It faults on them as illegal
//! instructions, and they are carried out here.

use std::ops::Range;

use callpipe_asm::Instruction;
use callpipe_machine::hart::Hart;
use callpipe_riscv::isa::{Op, decode};
use callpipe_riscv::syntax::{Build, instruction};

use crate::host::{self, Host};

pub(crate) const URET: u32 = 0x0020_0073;

const REGISTERS: [(&str, u16); 8] = [
    ("ustatus", 0x00),
    ("utvec", 0x05),
    ("uepc", 0x41),
    ("ucause", 0x42),
    ("utval", 0x43),
    ("uie", 0x04),
    ("uscratch", 0x40),
    ("uip", 0x44),
];

// Places in `REGISTERS`.
const STATUS: usize = 0;
const VECTOR: usize = 1;
const RETURN_ADDRESS: usize = 2;
const CAUSE: usize = 3;
const VALUE: usize = 4;

// The bits of `ustatus`.
const ENABLED: u64 = 1;
const WAS_ENABLED: u64 = 0x10;

/// The number of one of the control registers for traps.
pub(crate) fn register_number(name: &str) -> Option<u16> {
    REGISTERS.iter().find(|it| it.0 == name).map(|it| it.1)
}

/// RARS's `time` counts milliseconds, and the processor's does not. So the program reads this
/// register and the next, for the upper half, from the range that is free for custom use.
const CLOCK: u32 = 0xcc0;

/// The instruction, or if it reads `time` or `timeh`, one that reads [`CLOCK`].
pub(crate) fn redirect_clock(written: Instruction) -> Instruction {
    let is_read = matches!(written.op(), Op::Csrr | Op::Csrrs) && written.registers[1] == 0;
    let csr = written.value.as_constant().filter(|_| is_read);
    let half = match (written.op(), csr) {
        (Op::Rdtime, _) | (_, Some(0xc01)) => 0,
        (Op::Rdtimeh, _) | (_, Some(0xc81)) => 1,
        _ => return written,
    };
    instruction(Op::Csrr, &written.registers[..1], i64::from(CLOCK + half))
}

/// Carries out an instruction, if it is one that [`redirect_clock`] has made.
pub(super) fn read_clock(bits: u32, hart: &mut Hart, host: &mut Host) -> bool {
    let read = decode(bits, hart.xlen).filter(|it| it.op == Op::Csrrs && it.rs1 == 0);
    let (Some(read), Some(half @ 0..2)) = (read, (bits >> 20).checked_sub(CLOCK)) else {
        return false;
    };
    hart.set_register(read.rd, (host.now(hart).as_millis() >> (32 * half)) as u64);
    host::skip(hart);
    true
}

/// The values of `ucause`.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Fetch = 1,
    IllegalInstruction = 2,
    MisalignedLoad = 4,
    Load = 5,
    MisalignedStore = 6,
    Store = 7,
    Call = 8,
}

#[derive(Default)]
pub(super) struct Traps([u64; REGISTERS.len()]);

impl Traps {
    /// Goes to the program's handler for the instruction at `hart.pc`, if it has enabled one.
    pub fn enter(&mut self, cause: Cause, value: u64, hart: &mut Hart, text: &Range<u64>) -> bool {
        let Traps(registers) = self;
        let handler = registers[VECTOR] & !3;
        if registers[STATUS] & ENABLED == 0 || !text.contains(&handler) {
            return false;
        }
        (registers[CAUSE], registers[VALUE]) = (cause as u64, value);
        registers[RETURN_ADDRESS] = std::mem::replace(&mut hart.pc, handler);
        registers[STATUS] = WAS_ENABLED;
        true
    }

    /// Carries out an instruction, if it is one of those for traps.
    pub fn emulate(&mut self, bits: u32, hart: &mut Hart) -> bool {
        let Traps(registers) = self;
        if bits == URET {
            registers[STATUS] = u64::from(registers[STATUS] & WAS_ENABLED != 0);
            (hart.pc, hart.instructions) = (registers[RETURN_ADDRESS] & !1, hart.instructions + 1);
            return true;
        }
        let index = REGISTERS
            .iter()
            .position(|it| u32::from(it.1) == bits >> 20);
        let is_done = index.is_some_and(|it| host::access_csr(bits, &mut registers[it], hart));
        registers[STATUS] &= ENABLED | WAS_ENABLED;
        is_done
    }
}
