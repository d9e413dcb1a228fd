//! Explains how a process has ended.

use callpipe_core::{Context, Diagnostic, Note, Origin};
use callpipe_debug::Unwinder;
use callpipe_guest::memory::{Access, Memory, MemoryFault, PAGE_SIZE, Permissions};
use callpipe_guest::{DEFAULT_MEMORY, Ending, Fault, Frame, Limit, Signal, crash_report, place_of};
use callpipe_load::{Process, Simulator, SourceMap, Verdict};
use callpipe_riscv::isa::{custom, reg};
use callpipe_simulator::hart::Hart;
use callpipe_simulator::{Linux, Machine};

use crate::ExecuteOptions;
use crate::member::linux_of;

/// The bits of `ecall`.
const ECALL: u64 = 0x73;

/// How a process has ended, in words.
pub(crate) struct Conclusion {
    pub ending: Ending,
    pub problem: Option<(&'static str, String)>,
    pub backtrace: Vec<Frame>,
    pub findings: u64,
    /// What to tell the user.
    pub diagnostics: Vec<Diagnostic>,
}

impl Conclusion {
    /// `linux` is the process's, if it has one.
    pub fn new(
        verdict: Verdict,
        process: &Process,
        machine: &mut Machine,
        linux: Option<&Linux>,
        options: &ExecuteOptions,
        cx: &Context,
    ) -> Conclusion {
        let (ending, mut diagnostics) = (verdict.ending, verdict.diagnostics);
        let instructions = linux.map_or(machine.hart.instructions, |it| {
            it.kernel.total_instructions()
        });
        let problem =
            (verdict.problem).or_else(|| describe(ending, process, machine, instructions, options));
        let backtrace = match (verdict.backtrace, &problem) {
            (Some(reported), _) => reported,
            (None, None) => Vec::new(),
            (None, Some((what, detail))) => {
                let Machine { hart, memory, .. } = machine;
                // These may come of a system call, and then the program counter has moved past it.
                if matches!(ending, Ending::Fault(Fault::Signal(_)) | Ending::Limit(_))
                    && ending != Ending::Limit(Limit::Instructions)
                    && memory.load(hart.pc.wrapping_sub(4), 4) == Ok(ECALL)
                {
                    hart.pc -= 4;
                }
                let process =
                    process.with_mapped(linux.iter().flat_map(|it| it.kernel.mapped_code()));
                let lines = SourceMap::new(&process, cx.sources());
                let frames = Unwinder::new(&process).backtrace(hart, memory, &lines);
                // As in a shell, a closed pipe ends a program without comment; and so does being asked to.
                if !matches!(
                    ending,
                    Ending::Fault(Fault::Signal(Signal::PIPE) | Fault::Killed)
                ) {
                    diagnostics.push(crash_report(what, detail, &frames));
                }
                frames
            }
        };
        Conclusion {
            ending,
            problem,
            backtrace,
            findings: verdict.findings,
            diagnostics,
        }
    }

    /// The end of a run in which each of `waiters` waits for another.
    pub fn of_deadlock(waiters: Vec<Waiter>) -> Conclusion {
        const MAX_NAMED: usize = 16;
        let mut diagnostic = Diagnostic::fault(Origin::NONE, format!("deadlock: {DEADLOCK}"));
        for Waiter {
            what,
            frames,
            holders,
            ..
        } in waiters.iter().take(MAX_NAMED)
        {
            let (origin, place) = place_of(frames);
            diagnostic = diagnostic.note(origin, format!("{what}{place}"));
            diagnostic.notes.extend_from_slice(holders);
        }
        if let more @ 1.. = waiters.len().saturating_sub(MAX_NAMED) {
            diagnostic = diagnostic.note(Origin::NONE, format!("and {more} more threads wait"));
        }
        Conclusion {
            ending: Ending::Limit(Limit::Deadlock),
            problem: Some(("deadlock", DEADLOCK.into())),
            backtrace: (waiters.into_iter().next()).map_or(Vec::new(), |first| first.frames),
            findings: 0,
            diagnostics: vec![diagnostic],
        }
    }
}

const DEADLOCK: &str = "every thread is waiting, and nothing is left to wake one";

/// A thread that cannot go on.
pub(crate) struct Waiter {
    what: String,
    frames: Vec<Frame>,
    /// The address of the futex, if it waits for one.
    futex: u64,
    holders: Vec<Note>,
}

impl Waiter {
    /// The threads of a process, numbered from 1 for its first. `whose` names the process.
    pub fn all(
        process: &Process,
        simulator: &mut dyn Simulator,
        (hart, memory): (&Hart, &Memory),
        whose: &str,
        cx: &Context,
    ) -> Vec<Waiter> {
        let linux = linux_of(simulator);
        let process = process.with_mapped(linux.kernel.mapped_code());
        let lines = SourceMap::new(&process, cx.sources());
        let mut unwinder = Unwinder::new(&process);
        let waiter = |(id, hart): (_, &Hart)| {
            let cause = linux.kernel.describe_wait(id).unwrap_or_default();
            Waiter {
                what: format!("thread {}{whose} waits {cause}", hart.thread + 1),
                frames: unwinder.backtrace(hart, memory, &lines),
                futex: hart.register(reg::A0),
                holders: Vec::new(),
            }
        };
        let mut waiters = Vec::from_iter(linux.threads(hart).into_iter().map(waiter));
        for waiter in &mut waiters {
            waiter.holders = simulator.holders(waiter.futex, memory);
        }
        waiters
    }
}

/// The name of what went wrong, and the particulars; `None` for a normal exit.
fn describe(
    ending: Ending,
    process: &Process,
    machine: &Machine,
    instructions: u64,
    options: &ExecuteOptions,
) -> Option<(&'static str, String)> {
    let limit = |detail| ("limit reached", detail);
    Some(match ending {
        Ending::Exit(_) => return None,
        Ending::Limit(Limit::Instructions | Limit::Time) => limit(format!(
            "{instructions} instructions have run (`execute.max-instructions`)"
        )),
        Ending::Limit(Limit::Memory) => {
            let bytes = options.max_memory.unwrap_or(DEFAULT_MEMORY);
            limit(match callpipe_core::host::address_limit() {
                Some(host) if host <= bytes => {
                    format!("the program does not fit in {host} bytes of addresses (`ulimit -v`)")
                }
                _ => format!("the program needs more than {bytes} bytes (`execute.max-memory`)"),
            })
        }
        Ending::Limit(which @ (Limit::Processes | Limit::Threads)) => {
            let schedule = options.schedule();
            limit(which.too_many(schedule.max_processes, schedule.max_threads, "execute"))
        }
        Ending::Limit(Limit::Deadlock) => ("deadlock", DEADLOCK.into()),
        Ending::Limit(Limit::Output) => limit(Limit::too_much_output()),
        Ending::Fault(Fault::Memory(fault)) => (
            "segmentation fault",
            describe_access(fault, process, machine),
        ),
        Ending::Fault(Fault::MisalignedAtomic(address)) if options.trap_misaligned => (
            "bus error",
            format!("access to {address:#x}, which is not aligned"),
        ),
        Ending::Fault(Fault::MisalignedAtomic(address)) => (
            "bus error",
            format!("atomic access to {address:#x}, which is not aligned"),
        ),
        Ending::Fault(Fault::IllegalInstruction(bits)) => {
            let digits = 2 * usize::from(callpipe_riscv::isa::instruction_length(bits as u16));
            let mut detail = format!("0x{bits:0digits$x} at {:#x}", machine.hart.pc);
            if custom::OPCODES.contains(&(bits & 0x7f)) {
                detail +=
                    ", a custom instruction that is not among this pipeline's `[instructions]`";
            }
            ("illegal instruction", detail)
        }
        Ending::Fault(Fault::Breakpoint) => {
            ("breakpoint", format!("`ebreak` at {:#x}", machine.hart.pc))
        }
        Ending::Fault(Fault::Interrupt) => (
            "interrupted",
            format!("Ctrl-C came after {instructions} instructions"),
        ),
        Ending::Fault(Fault::Killed) => ("killed", "the debugger ended the program".into()),
        Ending::Fault(Fault::Signal(signal)) => signal.as_problem(),
    })
}

fn describe_access(
    MemoryFault { address, access }: MemoryFault,
    process: &Process,
    machine: &Machine,
) -> String {
    let (verb, lacking) = match access {
        Access::Read => ("load from", "readable"),
        Access::Write => ("store to", "writable"),
        Access::Execute => ("jump to", "executable"),
    };
    let stack_end = process
        .hart
        .register(reg::SP)
        .next_multiple_of(PAGE_SIZE)
        .saturating_sub(process.heap.stack_size);
    let stack_pointer = machine.hart.register(reg::SP);
    // A thread's stack ends in pages that allow nothing.
    let area = machine
        .memory
        .areas(address..address.saturating_add(1))
        .next();
    let why = if area.is_some_and(|area| area.permissions == Permissions::NONE)
        && machine.hart.thread != 0
        && address.abs_diff(stack_pointer) < 16 * PAGE_SIZE
    {
        "beyond the end of the thread's stack (stack overflow)".into()
    } else if machine.memory.is_mapped(address..address.saturating_add(1)) && address != u64::MAX {
        format!("which is not {lacking}")
    } else if address < PAGE_SIZE {
        "through a null pointer".into()
    } else if (process.heap.mappings_top..stack_end).contains(&address)
        && stack_pointer < stack_end + PAGE_SIZE
    {
        "beyond the end of the stack (stack overflow)".into()
    } else {
        "which is not mapped".into()
    };
    format!("{verb} {address:#x}, {why}")
}
