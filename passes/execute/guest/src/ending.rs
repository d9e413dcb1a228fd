//! How a run can end, on any processor.

use std::time::Duration;

use crate::memory::MemoryFault;
use crate::signal::Signal;

/// The most that is kept of a guest's standard output and error together, when they are captured.
pub const MAX_CAPTURED: usize = 1 << 30;

/// Without `max-memory`, allocations beyond this fail, as they would on a small computer.
pub const DEFAULT_MEMORY: u64 = 4 << 30;

/// The most processes that a run may have at once, unless an option says otherwise.
pub const MAX_PROCESSES: u32 = 256;

/// The same for threads, in all processes together.
pub const MAX_THREADS: u32 = 2048;

/// How long other processes may go on after the first has ended, unless an option says otherwise.
pub const LINGER: Duration = Duration::from_secs(3);

/// A way in which a program crashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A load, store or fetch that the page does not allow.
    Memory(MemoryFault),
    /// An atomic access to this address, which is not aligned; or any access, where all must be.
    MisalignedAtomic(u64),
    /// These bits, which are no instruction that a user program may run.
    IllegalInstruction(u32),
    /// An instruction that asks for a debugger.
    Breakpoint,
    /// A signal of which no more is known, such as that of `abort`, or one that the host has sent.
    Signal(Signal),
    /// Ctrl-C, which comes between two instructions.
    Interrupt,
    /// A debugger's `kill`, which does too.
    Killed,
}

impl Fault {
    /// The signal that Linux sends for it.
    pub fn signal(self) -> Signal {
        match self {
            Fault::Memory(_) => Signal::SEGMENTATION,
            Fault::MisalignedAtomic(_) => Signal::BUS,
            Fault::IllegalInstruction(_) => Signal::ILLEGAL_INSTRUCTION,
            Fault::Breakpoint => Signal::TRAP,
            Fault::Signal(signal) => signal,
            Fault::Interrupt => Signal::INTERRUPT,
            Fault::Killed => Signal::KILL,
        }
    }
}

/// A limit that a guest can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The number of instructions.
    Instructions,
    /// The amount of mapped memory.
    Memory,
    /// The amount of captured output.
    Output,
    /// The time, for a program that runs on the host.
    Time,
    /// The number of processes.
    Processes,
    /// The number of threads.
    Threads,
    /// Every thread is waiting for another, so the run would take for ever.
    Deadlock,
}

impl Limit {
    /// [`Limit::Processes`] or [`Limit::Threads`] in words, for the options of `pass`.
    pub fn too_many(self, processes: u32, threads: u32, pass: &str) -> String {
        let (most, what) = match self {
            Limit::Processes => (processes, "processes"),
            _ => (threads, "threads"),
        };
        format!("the program wants more than {most} {what} at once (`{pass}.max-{what}`)")
    }

    /// [`Limit::Output`] in words.
    pub fn too_much_output() -> String {
        format!("the program wrote more than {MAX_CAPTURED} bytes")
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The program exited with this status.
    Exit(u8),
    /// The program crashed.
    Fault(Fault),
    /// The program was stopped.
    Limit(Limit),
}

impl Ending {
    /// The status that a shell would report; for a limit, that of `timeout`.
    pub fn exit_code(self) -> u8 {
        match self {
            Ending::Exit(status) => status,
            Ending::Fault(fault) => 128 + fault.signal().number(),
            Ending::Limit(_) => 124,
        }
    }
}
