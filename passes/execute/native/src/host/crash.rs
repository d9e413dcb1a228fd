//! Says why a process was stopped, and in which calls.

use std::path::Path;

use callpipe_core::Sources;
use callpipe_guest::memory::{PAGE_SIZE, Permissions};
use callpipe_guest::{DEFAULT_MEMORY, Ending, Frame, Limit, Signal};
use callpipe_link::Executable;
use callpipe_load::{SourceMap, Symbols};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use object::{Object, ObjectSegment};

use super::maps::{Mapping, mappings};
use super::tracee::Tracee;
use super::unwind::Unwinder;
use crate::Limits;

/// The name of what went wrong, and the particulars; `None` for a normal exit.
pub fn describe(ending: Ending, tracee: &Tracee, limits: Limits) -> Option<(&'static str, String)> {
    let reached = |detail| Some(("limit reached", detail));
    let signal = match ending {
        Ending::Exit(_) => return None,
        Ending::Fault(fault) => fault.signal(),
        Ending::Limit(Limit::Memory) => {
            let bytes = limits.memory.unwrap_or(DEFAULT_MEMORY);
            return reached(format!(
                "the program needs more than {bytes} bytes (`execute-native.max-memory`)"
            ));
        }
        Ending::Limit(Limit::Output) => return reached(Limit::too_much_output()),
        Ending::Limit(which @ (Limit::Processes | Limit::Threads)) => {
            return reached(which.too_many(limits.processes, limits.threads, "execute-native"));
        }
        Ending::Limit(_) => {
            let seconds = limits.time.unwrap_or_default().as_secs_f64();
            return reached(format!(
                "the program has run for {seconds} s (`execute-native.max-seconds`)"
            ));
        }
    };
    Some(describe_fault(signal, tracee).unwrap_or_else(|| signal.as_problem()))
}

/// `None` for a signal that was sent, and has no more to tell.
fn describe_fault(signal: Signal, tracee: &Tracee) -> Option<(&'static str, String)> {
    if signal == Signal::BAD_CALL && tracee.end.is_some() {
        let detail = "`int $0x80` is the way into a 32-bit kernel; use `syscall`";
        return Some(("bad system call", detail.into()));
    }
    if signal == Signal::INTERRUPT {
        return Some(("interrupted", signal.as_problem().1));
    }
    let cause = tracee.cause().ok().filter(|cause| cause.code > 0)?;
    let (registers, address) = (tracee.registers().ok()?, cause.address);
    Some(match signal.number().into() {
        libc::SIGBUS if cause.code == libc::SI_KERNEL => (
            "bus error",
            "an address from `%rsp` or `%rbp` is not canonical".into(),
        ),
        libc::SIGSEGV if cause.code == libc::SI_KERNEL => (
            "segmentation fault",
            "general protection fault (an address that is not canonical, a misaligned SSE \
             operand, or a privileged instruction)"
                .into(),
        ),
        libc::SIGSEGV => (
            "segmentation fault",
            describe_access(address, registers.rip, registers.rsp, &mappings(tracee)),
        ),
        libc::SIGBUS => ("bus error", format!("nothing lies behind {address:#x}")),
        // `FPE_INTDIV`
        libc::SIGFPE if cause.code == 1 => (
            "arithmetic fault",
            "integer division by zero, or a quotient that does not fit".into(),
        ),
        libc::SIGFPE => ("arithmetic fault", "a floating-point trap".into()),
        libc::SIGILL => ("illegal instruction", describe_illegal(address, tracee)),
        libc::SIGTRAP => ("breakpoint", format!("before {:#x}", registers.rip)),
        _ => return None,
    })
}

/// An instruction that is well formed, and not meant to trap, is one that this processor lacks.
fn describe_illegal(address: u64, tracee: &Tracee) -> String {
    let mut bytes = [0; 15];
    let length = tracee.read(address, &mut bytes);
    let instruction = Decoder::new(64, &bytes[..length], DecoderOptions::NONE).decode();
    match instruction.cpuid_features() {
        [.., feature] if instruction.flow_control() == FlowControl::Next => format!(
            "at {address:#x}, which needs a processor with {feature:?}; build with a lower `-march`"
        ),
        _ => format!("at {address:#x}"),
    }
}

fn describe_access(address: u64, pc: u64, stack_pointer: u64, mappings: &[Mapping]) -> String {
    /// How far from the stack pointer a function is taken to use its frame.
    const NEAR: u64 = 1 << 16;
    let holder = |address| mappings.iter().find(|it| it.addresses.contains(&address));
    let is_in_frame = address.abs_diff(stack_pointer) < NEAR
        || holder(stack_pointer).is_none() && address > stack_pointer;
    // The kernel does not tell a tracer which way the data went, but only a store fails on a page
    // that can be read.
    let (verb, why) = match holder(address) {
        Some(_) if address == pc => ("jump to", "which is not executable"),
        Some(it) if it.permissions != Permissions::NONE => ("store to", "which is not writable"),
        // A thread's stack ends in pages that allow nothing.
        Some(_) if is_in_frame => ("access to", "beyond the end of the stack (stack overflow)"),
        Some(_) => ("access to", "which is not readable"),
        None if address == pc && address < PAGE_SIZE => ("jump to", "through a null pointer"),
        None if address == pc => ("jump to", "which is not mapped"),
        None if address < PAGE_SIZE => ("access to", "through a null pointer"),
        None if is_in_frame => ("access to", "beyond the end of the stack (stack overflow)"),
        None => ("access to", "which is not mapped"),
    };
    format!("{verb} {address:#x}, {why}")
}

/// What was added to the addresses of a file whose code is at `code`.
fn bias(file: &Executable, code: &Mapping) -> Option<u64> {
    let parsed = object::File::parse(&file.bytes[..]).ok()?;
    let mut segments = parsed.segments().collect::<Vec<_>>().into_iter();
    let segment = segments.rfind(|it| it.file_range().0 / PAGE_SIZE == code.offset / PAGE_SIZE)?;
    let linked = segment.address() / PAGE_SIZE * PAGE_SIZE;
    Some(code.addresses.start.wrapping_sub(linked))
}

/// The files whose code is mapped, each with what was added to its addresses.
fn read_libraries(code: &[Mapping]) -> Vec<(u64, Executable)> {
    // A program may map any number of files, of any size.
    let mut bytes_left: u64 = 256 << 20;
    let read = |mapping: &Mapping| {
        let path = Some(Path::new(&mapping.name)).filter(|path| path.is_absolute())?;
        let size = path.metadata().ok().filter(|data| data.is_file())?.len();
        bytes_left = bytes_left.checked_sub(size.max(1 << 20))?;
        let file = Executable::foreign(&mapping.name, std::fs::read(path).ok()?);
        Some((bias(&file, mapping)?, file))
    };
    code.iter().filter_map(read).collect()
}

/// The calls under way in a process that is stopped, the innermost first.
fn backtrace(executable: &Executable, tracee: &Tracee, sources: &Sources) -> Vec<Frame> {
    let Ok(registers) = tracee.registers() else {
        return Vec::new();
    };
    let mut code = mappings(tracee);
    code.retain(|mapping| mapping.permissions.contains(Permissions::EXECUTE));
    let is_own = |mapping: &&Mapping| mapping.name.starts_with("/memfd:");
    let own = code.iter().find(is_own).and_then(|it| bias(executable, it));
    let libraries = read_libraries(&code);
    let mut files = vec![(executable, own.unwrap_or(0))];
    files.extend(libraries.iter().map(|(bias, file)| (file, *bias)));

    let symbols = Symbols::of_files(files.iter().copied());
    let addresses = Unwinder::new(tracee, &files, &symbols).addresses(&registers);
    let lines = SourceMap::of_files(files, sources);
    let frame = |address: u64| {
        let linked = address.wrapping_sub(own.unwrap_or(0));
        let mut embedded = executable.library.iter().flatten();
        let holder = code.iter().find(|it| it.addresses.contains(&address));
        let is_system = holder.is_some_and(|it| it.name.contains("/libc.so"));
        Frame {
            address,
            function: symbols.name_at(address).map(Into::into),
            origin: lines.origin_at(address),
            line: lines.line_at(address),
            in_library: is_system || embedded.any(|range| range.contains(&linked)),
        }
    };
    Frame::shorten(addresses).into_iter().map(frame).collect()
}

impl super::Process {
    /// The calls under way in the current task, for a run that began with `first`.
    pub(super) fn backtrace(&self, first: &Executable, sources: &Sources) -> Vec<Frame> {
        match self.task.program.is_first {
            true => backtrace(first, &self.tracee, sources),
            // Any other program is a file, and is read as a library is.
            false => backtrace(&Executable::foreign("", Vec::new()), &self.tracee, sources),
        }
    }
}
