//! What is put on the stack when a signal handler is entered, and taken off when it returns.

use callpipe_guest::memory::{Memory, MemoryFault};
use callpipe_linux::Handler;

use crate::hart::vector::csr;
use crate::hart::{Fault, Hart};

/// The offsets in `struct rt_sigframe` (`arch/riscv/kernel/signal.c`): a `siginfo_t`, and then a
/// `ucontext_t` with the blocked signals and the registers.
pub(crate) struct SignalFrame {
    word: u64,
    blocked: u64,
    /// `pc`, in the place of `x0`, and the other 31.
    integers: u64,
    /// The 32 registers and `fcsr`.
    floats: u64,
    /// If the program has used vectors: four control registers, `vlenb`, and a pointer to the
    /// registers, which follow. Before them is a header with `VECTORS` and their size.
    vectors: u64,
    pub size: u64,
}

impl SignalFrame {
    pub const CONTEXT: u64 = 128;
    const VECTORS: u64 = 0x5346_5457;
    const CONTROLS: [u64; 5] = [csr::VSTART, csr::VL, csr::VTYPE, csr::VCSR, csr::VLENB];

    pub fn new(hart: &Hart) -> SignalFrame {
        let word = u64::from(hart.xlen.bits() / 8);
        let blocked = SignalFrame::CONTEXT + 5 * word;
        let integers = (blocked + 128).next_multiple_of(16);
        let floats = integers + 32 * word;
        let vectors = floats + 528;
        // A header of zeros follows the vectors.
        let more =
            (hart.vectors.as_ref()).map_or(0, |unit| 6 * word + unit.bytes().len() as u64 + 8);
        SignalFrame {
            word,
            blocked,
            integers,
            floats,
            vectors,
            size: vectors + more,
        }
    }

    pub fn save(
        &self,
        at: u64,
        handler: &Handler,
        fault: Option<Fault>,
        hart: &Hart,
        memory: &mut Memory,
    ) -> Result<(), MemoryFault> {
        memory.bytes_mut(at, self.size)?.fill(0);
        handler.info.write(memory, at, self.word)?;
        if let Some(fault) = fault {
            // The first code of each fault's signal fits, but for a page that is mapped.
            let (code, address) = match fault {
                Fault::Memory(MemoryFault { address, .. }) => (
                    1 + u64::from(memory.areas(address..address.saturating_add(1)).count() > 0),
                    address,
                ),
                _ => (1, hart.pc),
            };
            memory.store(at + 8, 4, code)?;
            memory.store(at + 12_u64.next_multiple_of(self.word), self.word, address)?;
        }
        memory.store(at + self.blocked, 8, handler.blocked_before)?;
        for (index, number) in (0..).zip(0..32) {
            let integer = if number == 0 {
                hart.pc
            } else {
                hart.register(number)
            };
            memory.store(at + self.integers + index * self.word, self.word, integer)?;
            memory.store(at + self.floats + index * 8, 8, hart.f[usize::from(number)])?;
        }
        if let Some(unit) = &hart.vectors {
            let (start, word) = (at + self.vectors, self.word);
            memory.store(start - 8, 4, SignalFrame::VECTORS)?;
            memory.store(start - 4, 4, self.size - self.vectors)?;
            let controls = SignalFrame::CONTROLS.map(|number| unit.control(number, hart.xlen));
            for (index, value) in
                (0..).zip(controls.into_iter().flatten().chain([start + 6 * word]))
            {
                memory.store(start + index * word, word, value)?;
            }
            memory.write(start + 6 * word, unit.bytes())?;
        }
        memory.store(at + self.floats + 256, 4, hart.float_status())
    }

    /// Restores the registers, and returns the signals to block.
    pub fn restore(&self, at: u64, hart: &mut Hart, memory: &Memory) -> Result<u64, MemoryFault> {
        memory.bytes(at, self.vectors)?;
        let (start, word) = (at + self.vectors, self.word);
        if memory.load(start - 8, 4)? == SignalFrame::VECTORS {
            let (unit, control) = (hart.vectors_mut(), |index| {
                memory.load(start + index * word, word)
            });
            unit.configure(control(1)?, control(2)?);
            unit.set_control(csr::VSTART, control(0)?);
            unit.set_control(csr::VCSR, control(3)?);
            let saved = memory.bytes(start + 6 * word, unit.bytes().len() as u64)?;
            unit.bytes_mut().copy_from_slice(saved);
        }
        hart.pc = memory.load(at + self.integers, self.word)? & !1;
        for (index, number) in (0..).zip(0..32) {
            hart.set_register(
                number,
                memory.load(at + self.integers + index * self.word, self.word)?,
            );
            hart.f[usize::from(number)] = memory.load(at + self.floats + index * 8, 8)?;
        }
        hart.set_float_status(memory.load(at + self.floats + 256, 4)?);
        memory.load(at + self.blocked, 8)
    }
}
