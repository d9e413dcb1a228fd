//! Linux on RISC-V: which registers carry a system call, and how a signal handler is entered.

use callpipe_guest::memory::{Memory, MemoryFault, PAGE_SIZE, Permissions};
use callpipe_guest::{Ending, Limit, Signal};
use callpipe_linux::{Delivery, Handler, Kernel, Reply, Sender, Stop, USER_ID};
use callpipe_riscv::isa::reg;

use crate::hart::vector::csr;
use crate::hart::{Fault, Hart, NO_RESERVATION};
use crate::machine::Personality;

/// The result of a system call that Ctrl-C has cut short: `-EINTR`.
const INTERRUPTED: i64 = -4;

/// `li a7, 139; ecall`: a handler returns to this call of `rt_sigreturn`.
const RETURN_FROM_HANDLER: [u32; 2] = [0x08b0_0893, 0x0000_0073];

/// The personality of Linux programs.
#[derive(Debug)]
pub struct Linux {
    /// The part that knows no registers.
    pub kernel: Kernel,
    /// Where `RETURN_FROM_HANDLER` is mapped, once a handler has needed it.
    trampoline: Option<u64>,
    /// The count of instructions at which Ctrl-C last cut a system call short.
    interrupted_at: Option<u64>,
}

/// The offsets in `struct rt_sigframe` (`arch/riscv/kernel/signal.c`): a `siginfo_t`, and then a
/// `ucontext_t` with the blocked signals and the registers.
struct SignalFrame {
    word: u64,
    blocked: u64,
    /// `pc`, in the place of `x0`, and the other 31.
    integers: u64,
    /// The 32 registers and `fcsr`.
    floats: u64,
    /// If the program has used vectors: four control registers, `vlenb`, and a pointer to the
    /// registers, which follow. Before them is a header with `VECTORS` and their size.
    vectors: u64,
    size: u64,
}

impl SignalFrame {
    const CONTEXT: u64 = 128;
    const VECTORS: u64 = 0x5346_5457;
    const CONTROLS: [u64; 5] = [csr::VSTART, csr::VL, csr::VTYPE, csr::VCSR, csr::VLENB];

    fn new(hart: &Hart) -> SignalFrame {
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

    fn save(
        &self,
        at: u64,
        handler: &Handler,
        fault: Option<Fault>,
        process_id: u64,
        hart: &Hart,
        memory: &mut Memory,
    ) -> Result<(), MemoryFault> {
        // The first code of each fault's signal fits, but for a page that is mapped.
        let (code, address) = match fault {
            None => (handler.sender as u64, 0),
            Some(Fault::Memory(MemoryFault { address, .. })) => (
                1 + u64::from(memory.areas(address..address.saturating_add(1)).count() > 0),
                address,
            ),
            Some(_) => (1, hart.pc),
        };
        memory.bytes_mut(at, self.size)?.fill(0);
        memory.store(at, 4, handler.signal.number().into())?;
        memory.store(at + 8, 4, code)?;
        memory.store(at + 12_u64.next_multiple_of(self.word), self.word, address)?;
        if fault.is_none() && handler.sender != Sender::Kernel {
            let sender = at + 12_u64.next_multiple_of(self.word);
            memory.store(sender, 4, process_id)?;
            memory.store(sender + 4, 4, USER_ID.into())?;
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
    fn restore(&self, at: u64, hart: &mut Hart, memory: &Memory) -> Result<u64, MemoryFault> {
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

impl Linux {
    /// The personality for a process.
    pub fn new(kernel: Kernel) -> Linux {
        Linux {
            kernel,
            trampoline: None,
            interrupted_at: None,
        }
    }

    fn deliver(
        &mut self,
        delivery: Delivery,
        fault: Option<Fault>,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Option<Ending> {
        let fatal = match delivery {
            Delivery::Fatal(signal) => signal,
            Delivery::Handler(handler) => match self.enter_handler(&handler, fault, hart, memory) {
                Some(()) => return None,
                None => Signal::SEGMENTATION,
            },
        };
        Some(Ending::Fault(
            fault
                .filter(|fault| fault.signal() == fatal)
                .unwrap_or(Fault::Signal(fatal)),
        ))
    }

    fn enter_handler(
        &mut self,
        handler: &Handler,
        fault: Option<Fault>,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Option<()> {
        let frame = SignalFrame::new(hart);
        let current = hart.register(reg::SP);
        let other_stack = handler
            .stack
            .as_ref()
            .filter(|stack| !stack.contains(&current));
        let at = other_stack
            .map_or(current, |stack| stack.end)
            .checked_sub(frame.size)?
            & !15;
        frame
            .save(at, handler, fault, self.kernel.process_id(), hart, memory)
            .ok()?;
        hart.set_register(reg::RA, self.trampoline(memory)?);
        hart.set_register(reg::SP, at);
        for (register, argument) in (reg::A0..).zip([
            handler.signal.number().into(),
            at,
            at + SignalFrame::CONTEXT,
        ]) {
            hart.set_register(register, argument);
        }
        hart.pc = handler.address & !1;
        Some(())
    }

    fn trampoline(&mut self, memory: &mut Memory) -> Option<u64> {
        if self.trampoline.is_none() {
            let start = self.kernel.find_room(memory, PAGE_SIZE)?;
            memory
                .map(start..start + PAGE_SIZE, Permissions::READ_WRITE)
                .ok()?;
            memory
                .write(
                    start,
                    RETURN_FROM_HANDLER.map(u32::to_le_bytes).as_flattened(),
                )
                .ok()?;
            memory
                .protect(
                    start..start + PAGE_SIZE,
                    Permissions::READ | Permissions::EXECUTE,
                )
                .ok()?;
            self.trampoline = Some(start);
        }
        self.trampoline
    }
}

impl Personality for Linux {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let mut arguments = [0; 6];
        (reg::A0..)
            .zip(&mut arguments)
            .for_each(|(number, argument)| *argument = hart.register(number));
        hart.reservation = NO_RESERVATION;
        self.kernel.set_progress(hart.instructions);
        match self.kernel.call(memory, hart.register(reg::A7), arguments) {
            // The call is made again, unless a handler for the signal decides otherwise.
            Reply::Value(INTERRUPTED) => {
                hart.pc -= 4;
                self.interrupted_at = Some(hart.instructions);
            }
            Reply::Value(value) => hart.set_register(reg::A0, value as u64),
            Reply::SignalReturn => {
                match SignalFrame::new(hart).restore(hart.register(reg::SP), hart, memory) {
                    Ok(blocked) => self.kernel.set_blocked_signals(blocked),
                    Err(fault) => return Some(Ending::Fault(Fault::Memory(fault))),
                }
            }
            Reply::Stop(Stop::Exit(status)) => return Some(Ending::Exit(status)),
            Reply::Stop(Stop::MemoryLimit) => return Some(Ending::Limit(Limit::Memory)),
            Reply::Stop(Stop::OutputLimit) => return Some(Ending::Limit(Limit::Output)),
        }
        let delivery = self.kernel.next_signal()?;
        self.deliver(delivery, None, hart, memory)
    }

    fn receive(&mut self, signal: Signal, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let was_asleep = self.kernel.is_asleep();
        self.kernel.raise(signal);
        let delivery = self.kernel.next_signal()?;
        if let Delivery::Handler(handler) = &delivery
            && self.interrupted_at.take() == Some(hart.instructions)
            && (was_asleep || !handler.restarts_calls)
        {
            hart.pc += 4;
            hart.set_register(reg::A0, INTERRUPTED as u64);
        }
        self.deliver(delivery, None, hart, memory)
    }

    fn interrupt(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let ending = self.receive(Signal::INTERRUPT, hart, memory);
        ending.map(|_| Ending::Fault(Fault::Interrupt))
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let delivery = self.kernel.fault_signal(fault.signal());
        self.deliver(delivery, Some(fault), hart, memory)
    }
}
