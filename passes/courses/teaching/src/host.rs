//! What both simulators need: streams and files, and the ways in which a run ends.
//!
//! Files are opened by the machine's kernel, so the program stays in the same sandbox as any other.

use std::ops::Range;
use std::time::Duration;

use callpipe_machine::hart::{Fault, Hart};
use callpipe_machine::linux::{Kernel, Reply, Signal, Stop};
use callpipe_machine::memory::{Access, Memory, MemoryFault, Permissions};
use callpipe_machine::stepping::Step;
use callpipe_machine::{Ending, Machine, SourceMap, Verdict};
use callpipe_riscv::isa::{Op, decode};

/// The first instructions, which are inspected one at a time for what pages cannot show. That
/// takes a few milliseconds, and is twice what Venus runs by default.
pub(crate) const CHECKED_INSTRUCTIONS: u64 = 1_000_000;

/// The flags of Linux's `open`.
pub(crate) mod open {
    pub const READ: u64 = 0;
    pub const WRITE: u64 = 1;
    pub const READ_WRITE: u64 = 2;
    pub const CREATE: u64 = 0o100;
    pub const TRUNCATE: u64 = 0o1000;
    pub const APPEND: u64 = 0o2000;
}

/// The numbers of Linux's calls.
pub(crate) mod linux {
    pub const GETCWD: u64 = 17;
    pub const OPENAT: u64 = 56;
    pub const CLOSE: u64 = 57;
}

/// Why a call has no result.
pub(crate) enum Halt {
    End(Ending),
    Memory(MemoryFault),
    /// Ctrl-C has cut it short.
    Interrupted,
}

impl From<MemoryFault> for Halt {
    fn from(fault: MemoryFault) -> Halt {
        Halt::Memory(fault)
    }
}

pub(crate) type Served<T = ()> = Result<T, Halt>;

/// What a personality answers for a call.
pub(crate) fn ending_of(served: Served, hart: &mut Hart) -> Option<Ending> {
    let ending = match served.err()? {
        Halt::End(ending) => return Some(ending),
        Halt::Memory(fault) => Some(Ending::Fault(Fault::Memory(fault))),
        Halt::Interrupted => None,
    };
    // The call has not happened.
    hart.pc -= 4;
    ending
}

/// A call's result; `None` if it failed.
pub(crate) fn result_of(reply: Reply) -> Served<Option<u64>> {
    const INTERRUPTED: i64 = -4;
    const BROKEN_PIPE: i64 = -32;
    Err(Halt::End(match reply {
        Reply::Value(INTERRUPTED) => return Err(Halt::Interrupted),
        Reply::Value(BROKEN_PIPE) => Ending::Fault(Fault::Signal(Signal::PIPE)),
        Reply::Value(value) => return Ok(value.try_into().ok()),
        Reply::Stop(Stop::Limit(limit)) => Ending::Limit(limit),
        _ => unreachable!("no call that a simulator makes ends in {reply:?}"),
    }))
}

/// A register as the simulators' calls read it.
pub(crate) fn word(hart: &Hart, register: u8) -> i32 {
    hart.register(register) as i32
}

/// The string that a register points at.
pub(crate) fn string<'m>(hart: &Hart, register: u8, memory: &'m Memory) -> Served<&'m [u8]> {
    Ok(memory.c_string(hart.register(register), u64::MAX)?)
}

/// Goes on after an instruction that the processor has left to the simulator.
pub(crate) fn skip(hart: &mut Hart) {
    (hart.pc, hart.instructions) = (hart.pc + 4, hart.instructions + 1);
}

/// Carries out an instruction on a control register that the processor lacks, if it is one for that.
pub(crate) fn access_csr(bits: u32, register: &mut u64, hart: &mut Hart) -> bool {
    let Some(decoded) = decode(bits, hart.xlen) else {
        return false;
    };
    let (old, constant, value) = (*register, decoded.rs1.into(), hart.register(decoded.rs1));
    *register = match decoded.op {
        Op::Csrrw => value,
        Op::Csrrs => old | value,
        Op::Csrrc => old & !value,
        Op::Csrrwi => constant,
        Op::Csrrsi => old | constant,
        Op::Csrrci => old & !constant,
        _ => return false,
    };
    hart.set_register(decoded.rd, old);
    skip(hart);
    true
}

/// Carries out a store to code. Code is never left writable, so that what has been translated
/// from it cannot go stale unseen.
pub(crate) fn store_to_code(pages: Range<u64>, hart: &mut Hart, memory: &mut Memory) -> bool {
    let code = Permissions::READ | Permissions::EXECUTE;
    let is_open = (memory.protect(pages.clone(), code | Permissions::WRITE)).is_ok();
    let stored = hart.step(memory);
    memory.protect(pages, code).is_ok() && is_open && stored.is_ok()
}

pub(crate) struct Host<'a> {
    pub kernel: &'a mut Kernel,
    pub lines: &'a SourceMap<'a>,
    /// The addresses of the code.
    pub text: Range<u64>,
    pub problem: Option<(&'static str, String)>,
    pub findings: u64,
    /// The address of the latest inspected instruction, and the count that it leads to.
    latest: Option<(u64, u64)>,
}

impl<'a> Host<'a> {
    pub fn new(kernel: &'a mut Kernel, lines: &'a SourceMap<'a>, text: Range<u64>) -> Self {
        Host {
            kernel,
            lines,
            text,
            problem: None,
            findings: 0,
            latest: None,
        }
    }

    /// Ends the run, at a call that cannot be served.
    pub fn refuse<T>(&mut self, why: impl Into<String>) -> Served<T> {
        self.problem = Some(("bad `ecall`", why.into()));
        Err(Halt::End(Ending::Fault(Fault::Signal(Signal::BAD_CALL))))
    }

    /// Writes all the bytes, and says whether it could.
    pub fn write(&mut self, descriptor: u64, mut bytes: &[u8]) -> Served<bool> {
        while !bytes.is_empty() {
            match result_of(self.kernel.write_bytes(descriptor, bytes))? {
                Some(count @ 1..) => bytes = &bytes[count as usize..],
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    pub fn print(&mut self, text: impl AsRef<[u8]>) -> Served {
        match self.write(1, text.as_ref())? {
            true => Ok(()),
            false => self.refuse("standard output cannot be written"),
        }
    }

    /// Writes to standard error. If that is closed, there is nowhere to say so.
    pub fn complain(&mut self, text: &str) {
        _ = self.write(2, text.as_bytes());
    }

    /// The time since 1970.
    pub fn now(&mut self, hart: &Hart) -> Duration {
        self.kernel.set_progress(hart.instructions);
        self.kernel.now()
    }

    /// Opens the file whose name is at an address.
    pub fn open(&mut self, name: u64, flags: u64, memory: &mut Memory) -> Served<Option<u64>> {
        const WORKING_DIRECTORY: u64 = -100_i64 as u64;
        let arguments = [WORKING_DIRECTORY, name, flags, 0o666, 0, 0];
        result_of(self.kernel.call(memory, linux::OPENAT, arguments))
    }

    pub fn close(&mut self, descriptor: u64, memory: &mut Memory) -> Served<Option<u64>> {
        result_of((self.kernel).call(memory, linux::CLOSE, [descriptor, 0, 0, 0, 0, 0]))
    }

    /// The file, the line and the text of an instruction.
    pub fn place(&self, address: u64) -> (String, String) {
        let line = self.lines.line_at(address);
        (
            line.map_or_else(|| format!("{address:#x}"), |line| line.to_string()),
            self.lines.text_at(address).unwrap_or_default(),
        )
    }

    /// Notes an instruction, to blame it if it jumps astray. Says whether it is new, and not one
    /// that is tried again after a fault.
    #[inline]
    pub fn see(&mut self, step: &Step, hart: &Hart) -> bool {
        let seen = (step.address, hart.instructions + 1);
        self.latest.replace(seen) != Some(seen)
    }

    /// Tells a fault that comes of leaving the code, where only zeros or no pages are.
    pub fn classify(&self, fault: Fault, hart: &Hart) -> Fault {
        match fault {
            Fault::IllegalInstruction(_) if !self.text.contains(&hart.pc) => {
                Fault::Memory(MemoryFault {
                    address: hart.pc,
                    access: Access::Execute,
                })
            }
            _ => fault,
        }
    }

    /// The verdict, with a stray jump explained and, if it is known, pointed at.
    pub fn verdict(&mut self, ending: Ending, machine: &mut Machine, advice: &str) -> Verdict {
        if let Ending::Fault(Fault::Memory(MemoryFault { address, access })) = ending
            && access == Access::Execute
        {
            let detail = format!("jump to {address:#x}, which is outside the code{advice}");
            self.problem.get_or_insert(("segmentation fault", detail));
            let hart = &mut machine.hart;
            let jump = self.latest.filter(|&(_, count)| count == hart.instructions);
            hart.pc = jump.map_or(hart.pc, |(address, _)| address);
        }
        Verdict {
            problem: self.problem.take(),
            findings: self.findings,
            ..ending.into()
        }
    }
}
