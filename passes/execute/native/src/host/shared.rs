//! A process whose memory is also callpipe's, so that an interpreter can run some of its functions.
//!
//! The interpreter works in a [`Memory`], at the speed of the host's own loads and stores. Here one
//! file in memory lies behind both that and the low 32 GiB of the process. The program, its stack
//! and its heap are moved there before it starts. The simulator's [`Kernel`] then serves the calls
//! that change the memory map, and the process is made to follow with `mprotect`.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use callpipe_core::{Context, Result};
use callpipe_guest::memory::{
    ADDRESS_SPACE, Access, Area, Memory, MemoryFault, PAGE_SIZE, Permissions,
};
use callpipe_guest::{DEFAULT_MEMORY, Ending, Fault, Signal};
use callpipe_link::Executable;
use callpipe_linux::{Captured, Heap, Kernel, Reply};
use callpipe_load::Layout;
use libc::*;
use rustc_hash::FxHashSet;
use rustix::fs::{MemfdFlags, memfd_create};

use super::cpu::Cpu;
use super::maps::{Mapping, mappings};
use super::process::{Process, Sharing};
use super::repeatable::auxiliary_vector;
use super::tracee::{Call, Registers, Tracee};
use crate::{Limits, cannot_run};

/// Linux maps nothing below this.
const LOWEST: u64 = 1 << 16;

/// The calls that change the memory map, each with its number in the generic table.
pub(super) const MEMORY_CALLS: [(c_long, u64); 6] = [
    (SYS_brk, 214),
    (SYS_munmap, 215),
    (SYS_mremap, 216),
    (SYS_mmap, 222),
    (SYS_mprotect, 226),
    (SYS_madvise, 233),
];

/// A static program that has been loaded, and has not started.
pub struct SharedProcess {
    process: Process,
    space: Space,
}

/// What a [`SharedProcess`] did.
pub struct SharedRun {
    /// How it ended; `None` if the caller stopped it.
    pub ending: Option<Ending>,
    /// What it wrote.
    pub captured: Captured,
    /// Its processor time.
    pub time: Duration,
}

struct Space {
    memory: Memory,
    kernel: Kernel,
    /// The areas as the process has them, in order.
    mirrored: Vec<Area>,
    /// The address of a `syscall` instruction outside the shared range.
    gate: u64,
}

impl SharedProcess {
    /// Loads `executable` with its stack and heap moved by `shift`. It is taken to hang once it has
    /// used `patience` of processor time without coming to a stub.
    pub fn start(
        executable: &Executable,
        shift: u64,
        patience: Duration,
        cx: &Context,
    ) -> Result<Self> {
        let cannot_run = |why: io::Error| cannot_run(executable, why);
        let file = memfd_create("callpipe-memory", MemfdFlags::CLOEXEC);
        let file = file.map_err(|why| cannot_run(why.into()))?;
        let sharing = Sharing {
            file: file.as_fd(),
            patience,
        };
        let mut process = Process::start(executable, Limits::default(), None, Some(sharing), cx)?;
        let descriptor = file.as_raw_fd() as u64;
        let memory = Memory::shared(file).map_err(|why| {
            let need = "sharing its memory takes 256 GiB of address space (`ulimit -v`)";
            crate::cannot_run(executable, format!("{need}: {why}"))
        })?;
        let space = Space::take_over(&mut process.tracee, memory, descriptor, shift, cx);
        Ok(Self {
            process,
            space: space.map_err(cannot_run)?,
        })
    }

    /// The program's memory.
    pub fn memory(&self) -> &Memory {
        &self.space.memory
    }

    /// Runs the program. Whenever it comes to an invalid instruction at one of `stubs`, `take_over`
    /// sets the registers with which it goes on, and says whether it does.
    pub fn run(
        mut self,
        stubs: &FxHashSet<u64>,
        mut take_over: impl FnMut(&mut Cpu, &mut Memory) -> bool,
    ) -> io::Result<SharedRun> {
        let (process, space) = (&mut self.process, &mut self.space);
        let mut signal = 0;
        let ending = loop {
            process.notices.stretch.fetch_add(1, Relaxed);
            let stop = process.run_to_signal(signal, &mut |tracee| space.serve(tracee))?;
            process.notices.stretch.fetch_add(1, Relaxed);
            signal = match stop {
                Ok(signal) => signal,
                Err(ending) => break Some(ending),
            };
            let mut cpu = Cpu::of(&process.tracee)?;
            if signal == SIGILL && stubs.contains(&cpu.pc()) {
                if !take_over(&mut cpu, &mut space.memory) {
                    break None;
                }
                cpu.write_back()?;
                signal = 0;
            } else if let Some(ending) = process.ending_by(signal) {
                break Some(with_address(ending, &process.tracee));
            }
        };
        let finished = self.process.finish();
        Ok(SharedRun {
            ending: finished.limit.map(Ending::Limit).or(ending),
            captured: finished.captured,
            time: finished.time,
        })
    }
}

/// Tells a bad access from a `SIGSEGV` that was sent.
fn with_address(ending: Ending, tracee: &Tracee) -> Ending {
    match tracee.cause() {
        Ok(cause)
            if cause.code > 0 && ending == Ending::Fault(Fault::Signal(Signal::SEGMENTATION)) =>
        {
            let (address, access) = (cause.address, Access::Read);
            Ending::Fault(Fault::Memory(MemoryFault { address, access }))
        }
        _ => ending,
    }
}

/// Copies the pages that the kernel has loaded at `mapping` to the same addresses of `memory`.
fn copy_mapping(mapping: &Mapping, tracee: &Tracee, memory: &mut Memory) -> Option<()> {
    let Range { start, end } = mapping.addresses;
    memory.map(start..end, Permissions::READ_WRITE).ok()?;
    // One with no file is still all zeros.
    if !mapping.name.is_empty() {
        tracee.read(start, memory.bytes_mut(start, end - start).ok()?);
    }
    memory.protect(start..end, mapping.permissions).ok()
}

/// Copies the first stack to the top of `stack`, and returns the new stack pointer.
fn copy_stack(
    old: &Mapping,
    stack: Range<u64>,
    tracee: &Tracee,
    memory: &mut Memory,
) -> Option<u64> {
    let used = tracee.registers().ok()?.rsp..old.addresses.end;
    let moved = |address: u64| stack.end - (used.end - address);
    memory.map(stack.clone(), old.permissions).ok()?;
    tracee.read(
        used.start,
        memory
            .bytes_mut(moved(used.start), used.end - used.start)
            .ok()?,
    );
    // The vectors come first, and point at the strings after them.
    let &(last_entry, _) = auxiliary_vector(tracee)?.last()?;
    for address in (used.start..last_entry + 16).step_by(8).map(moved) {
        let word = memory.load(address, 8).ok()?;
        if used.contains(&word) {
            memory.store(address, 8, moved(word)).ok()?;
        }
    }
    Some(moved(used.start))
}

impl Space {
    /// Moves a process that has just been loaded into `memory`, whose file it has as `descriptor`.
    fn take_over(
        tracee: &mut Tracee,
        mut memory: Memory,
        descriptor: u64,
        shift: u64,
        cx: &Context,
    ) -> io::Result<Self> {
        if !tracee.is_traced || tracee.end.is_some() {
            return Err(io::Error::other(
                "it cannot be stopped at its first instruction",
            ));
        }
        let (entry, all) = (tracee.registers()?, mappings(tracee));
        let own = Vec::from_iter(all.iter().filter(|it| it.addresses.end <= ADDRESS_SPACE));
        if !own.iter().any(|it| it.addresses.contains(&entry.rip)) {
            let why = "it is dynamic or position-independent; link it with `-static`";
            return Err(io::Error::other(why));
        }
        let layout = Layout::below(ADDRESS_SPACE).shifted(shift);
        let heap = Heap {
            start: own[own.len() - 1].addresses.end + shift,
            mappings_top: layout.mappings_top,
            stack_size: layout.stack_size,
            limit_stops: false,
        };
        memory.set_limit(DEFAULT_MEMORY);
        let mut copy_all = || {
            own.iter()
                .try_for_each(|it| copy_mapping(it, tracee, &mut memory))?;
            let old = all.iter().find(|it| it.addresses.contains(&entry.rsp))?;
            let stack = layout.stack_top - layout.stack_size..layout.stack_top;
            copy_stack(old, stack, tracee, &mut memory)
        };
        let rsp = copy_all().ok_or_else(|| io::Error::other("it needs too much memory"))?;

        // The first gate is written over the program's own code, which is about to be replaced.
        tracee.finish_call()?;
        tracee.make_gate(entry.rip)?;
        let map = |arguments: [u64; 5]| Call::new(SYS_mmap, &arguments);
        let (code, private) = (PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS);
        let gate = map([0, PAGE_SIZE, code as u64, private as u64, u64::MAX]);
        let gate = tracee.inject(entry.rip, gate)?;
        tracee.make_gate(gate)?;
        let shared = (MAP_SHARED | MAP_FIXED | MAP_NORESERVE) as u64;
        let mut whole = map([LOWEST, ADDRESS_SPACE - LOWEST, 0, shared, descriptor]);
        whole.arguments[5] = LOWEST;
        tracee.inject(gate, whole)?;
        tracee.inject(gate, Call::new(SYS_close, &[descriptor]))?;

        let kernel = Kernel::new(cx.guest(), 64, heap)?;
        let mut space = Self {
            memory,
            kernel,
            mirrored: Vec::new(),
            gate,
        };
        space.mirror(tracee)?;
        tracee.reply(&Registers { rsp, ..entry }, 0)?;
        Ok(space)
    }

    /// Gives each page of the process the permissions that it now has in `memory`.
    fn mirror(&mut self, tracee: &mut Tracee) -> io::Result<()> {
        let mut wanted = Vec::from_iter(self.memory.areas(0..ADDRESS_SPACE));
        wanted.reverse();
        let all = wanted.iter().chain(&self.mirrored);
        let mut edges = Vec::from_iter(all.flat_map(|area| [area.range.start, area.range.end]));
        edges.sort_unstable();
        edges.dedup();
        let at = |areas: &[Area], address| {
            let next = areas.get(areas.partition_point(|area| area.range.end <= address));
            let holder = next.filter(|area| area.range.start <= address);
            holder.map_or(Permissions::NONE, |area| area.permissions)
        };
        for &[start, end] in edges.array_windows() {
            let new = at(&wanted, start);
            if new != at(&self.mirrored, start) {
                let protect = Call::new(SYS_mprotect, &[start, end - start, new.bits().into()]);
                tracee.inject(self.gate, protect)?;
            }
        }
        self.mirrored = wanted;
        Ok(())
    }

    /// Serves the call at which the process has stopped, and says so, if it is about memory.
    fn serve(&mut self, tracee: &mut Tracee) -> io::Result<bool> {
        let stopped = tracee.registers()?;
        let Call { number, arguments } = Call::of(&stopped);
        let Some(&(_, generic)) = MEMORY_CALLS.iter().find(|(own, _)| *own == number) else {
            return Ok(false);
        };
        let result = if number == SYS_mmap && arguments[3] & MAP_ANONYMOUS as u64 == 0 {
            self.map_file(generic, arguments, tracee)
        } else {
            self.call(generic, arguments)
        };
        self.mirror(tracee)?;
        tracee.reply(&stopped, result).map(|()| true)
    }

    fn call(&mut self, number: u64, arguments: [u64; 6]) -> i64 {
        match self.kernel.call(&mut self.memory, number, arguments) {
            Reply::Value(value) => value,
            _ => -i64::from(ENOMEM),
        }
    }

    /// As in the simulator, a mapped file is a copy, and one that could be written back is refused.
    /// The process reads it, since the descriptor is its own.
    fn map_file(&mut self, mmap: u64, arguments: [u64; 6], tracee: &mut Tracee) -> i64 {
        let [hint, size, rights, flags, descriptor, offset] = arguments;
        if flags & MAP_SHARED as u64 != 0 && rights & PROT_WRITE as u64 != 0 {
            return -i64::from(ENODEV);
        }
        let (writable, flags) = (
            (PROT_READ | PROT_WRITE) as u64,
            flags | MAP_ANONYMOUS as u64,
        );
        let result = self.call(mmap, [hint, size, writable, flags, u64::MAX, 0]);
        let Ok(start) = u64::try_from(result) else {
            return result;
        };
        let read = Call::new(SYS_pread64, &[descriptor, start, size, offset]);
        let pages = start..(start + size).next_multiple_of(PAGE_SIZE);
        let rights = Permissions::from_bits(rights);
        match self
            .mirror(tracee)
            .and_then(|()| tracee.inject(self.gate, read))
        {
            Ok(_) if self.memory.protect(pages.clone(), rights).is_ok() => result,
            failed => {
                _ = self.memory.unmap(pages);
                -i64::from(
                    failed
                        .err()
                        .and_then(|why| why.raw_os_error())
                        .unwrap_or(ENOMEM),
                )
            }
        }
    }
}
