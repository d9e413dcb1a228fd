//! Linux as one sandboxed process sees it.
//!
//! A [`Kernel`] takes a call's number and arguments and the guest's [`Memory`], and answers with a
//! [`Reply`]. It never sees a register, so anything that runs code in guest memory can use it.
//! Numbers, flags and structures are the generic ones (`include/uapi/asm-generic`), which RISC-V
//! uses unchanged. A 32-bit guest gets the modern set: `statx`, `llseek`, `mmap2` and the `time64`
//! calls, and none of those with 32-bit times.

mod clock;
mod descriptors;
mod directories;
mod errno;
mod files;
mod locks;
mod mappings;
mod sandbox;
mod signals;
mod status;
mod system;
mod umask;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use callpipe_core::Guest;
use callpipe_guest::memory::Memory;
pub use callpipe_guest::{MAX_CAPTURED, Signal};

use clock::Clock;
pub use clock::FIXED_DATE;
use descriptors::Descriptors;
use errno::{Errno, Failure, Result, fail, linux_number};
use mappings::CodeMapping;
pub use mappings::{Heap, MappedCode};
pub use sandbox::{HostPath, OWN_PATH, Purpose, Reach, Sandbox, Start};
use signals::Signals;
pub use signals::{Delivery, Handler, Sender};
pub use system::{FIXED_PROCESS_ID, USER_ID, random_bytes, system_names};
use umask::Umask;

/// Why a guest does not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It asked to exit with this status.
    Exit(u8),
    /// It asked for memory beyond the limit of its [`Memory`].
    MemoryLimit,
    /// It wrote more than [`MAX_CAPTURED`] bytes.
    OutputLimit,
}

/// What comes of a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The result, or a negated error number. Ask for [`Kernel::next_signal`] before going on.
    Value(i64),
    /// `rt_sigreturn`: whoever entered the signal handler must restore what it saved.
    SignalReturn,
    /// The guest is finished.
    Stop(Stop),
}

/// What a guest wrote to its standard streams, if they were captured.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captured {
    /// Standard output.
    pub output: Vec<u8>,
    /// Standard error.
    pub error: Vec<u8>,
}

/// The state that Linux keeps for one process.
#[derive(Debug)]
pub struct Kernel {
    /// The size of a pointer in bytes.
    word: u64,
    repeatable: bool,
    entropy_drawn: u64,
    heap: Heap,
    program_break: u64,
    code_mappings: Vec<CodeMapping>,
    sandbox: Sandbox,
    descriptors: Descriptors,
    umask: Umask,
    clock: Clock,
    signals: Signals,
    captured: Captured,
    refusals: Vec<String>,
}

impl Kernel {
    /// A process with the streams and folders that `guest` grants.
    pub fn new(guest: &Guest, pointer_bits: u32, heap: Heap) -> io::Result<Kernel> {
        Ok(Kernel {
            word: u64::from(pointer_bits / 8),
            repeatable: guest.repeatable,
            entropy_drawn: 0,
            program_break: heap.start,
            heap,
            code_mappings: Vec::new(),
            sandbox: Sandbox::new(guest)?,
            descriptors: Descriptors::standard(guest),
            umask: Umask::default(),
            clock: Clock::new(guest.repeatable),
            signals: Signals::default(),
            captured: Captured::default(),
            refusals: Vec::new(),
        })
    }

    /// Lets the guest learn the path of its program, and read `files` at their host paths.
    pub fn show_program(&mut self, path: &Path, files: &[PathBuf]) {
        self.sandbox.show_program(path, files);
    }

    /// Tells a repeatable clock how many instructions have run; each takes a nanosecond.
    pub fn set_progress(&mut self, instructions: u64) {
        self.clock.instructions = instructions;
    }

    /// What the guest asked for and this kernel does not do, each named once.
    pub fn refusals(&self) -> &[String] {
        &self.refusals
    }

    /// Ends the process: closes its files and removes its `/tmp`.
    pub fn finish(self) -> Captured {
        self.captured
    }

    /// Performs a system call. Bits of an argument beyond the pointer width are ignored.
    pub fn call(&mut self, memory: &mut Memory, number: u64, arguments: [u64; 6]) -> Reply {
        const RT_SIGRETURN: u64 = 139;
        if number == RT_SIGRETURN {
            return Reply::SignalReturn;
        }
        let mask = u64::MAX >> (64 - 8 * self.word);
        let result = self.dispatch(memory, number, arguments.map(|argument| argument & mask));
        // truncate, ftruncate, openat and the four kinds of write can change the size of a file.
        if matches!(number, 45 | 46 | 56 | 64 | 66 | 68 | 70) && memory.follow_files().is_err() {
            return Reply::Stop(Stop::MemoryLimit);
        }
        reply(result)
    }

    /// `read`, or with a position `pread`, into a buffer that is not the guest's.
    pub fn read_bytes(&mut self, descriptor: u64, into: &mut [u8], position: Option<u64>) -> Reply {
        reply(self.read_into(descriptor, into, position))
    }

    /// `write`, of bytes that are not the guest's.
    pub fn write_bytes(&mut self, descriptor: u64, bytes: &[u8]) -> Reply {
        reply(self.write_from(descriptor, bytes, None))
    }

    /// `lseek`, whatever the width of the guest.
    pub fn seek(&mut self, descriptor: u64, offset: i64, whence: u64) -> Reply {
        reply(self.lseek(descriptor, offset as u64, whence))
    }

    /// `nanosleep`.
    pub fn sleep(&mut self, duration: Duration) -> Reply {
        reply(self.pass_time(duration))
    }

    fn dispatch(&mut self, memory: &mut Memory, number: u64, arguments: [u64; 6]) -> Result {
        let [a, b, c, d, e, f] = arguments;
        let wide = self.word == 8;
        // A file offset takes two arguments on a 32-bit guest, the low half first.
        let offset = |low: u64, high: u64| if wide { low } else { high << 32 | low };
        match (number, wide) {
            (17, _) => self.getcwd(memory, a, b),
            (23, _) => self.descriptors.duplicate(a, 0, false),
            (59, _) => self.pipe2(memory, a, b),
            (24, _) => self.descriptors.dup3(a, b, c),
            (25, _) => self.fcntl(memory, a, b, c),
            (29, _) => self.ioctl(memory, a, b, c),
            (32, _) => self.flock(a, b),
            (34, _) => self.mkdirat(memory, a, b, c),
            (35, _) => self.unlinkat(memory, a, b, c),
            (36, _) => self.symlinkat(memory, a, b, c),
            (37, _) => self.linkat(memory, (a, b), (c, d), e),
            (45, _) => self.truncate(memory, a, offset(b, c)),
            (46, _) => self.ftruncate(a, offset(b, c)),
            (48, _) => self.faccessat(memory, a, b, c, 0),
            (49, _) => self.chdir(memory, a),
            (50, _) => self.fchdir(a),
            (52, _) => self.fchmod(a, b),
            (53, _) => self.fchmodat(memory, a, b, c),
            (54, _) => self.fchownat(memory, (a, b), [c, d], e),
            (55, _) => self.fchown(a, [b, c]),
            (56, _) => self.openat(memory, a, b, c, d),
            (57, _) => self.descriptors.close(a),
            (61, _) => self.getdents64(memory, a, b, c),
            (62, true) => self.lseek(a, b, c),
            (62, false) => {
                let position = self.lseek(a, offset(c, b), e)?;
                write_fields(memory, d, 8, &[position])
            }
            (63, _) => self.read(memory, a, b, c, None),
            (64, _) => self.write(memory, a, b, c, None),
            (65, _) => self.vectored(memory, Kernel::read, [a, b, c], None),
            (66, _) => self.vectored(memory, Kernel::write, [a, b, c], None),
            (67, _) => self.read(memory, a, b, c, Some(offset(d, e))),
            (68, _) => self.write(memory, a, b, c, Some(offset(d, e))),
            (69, _) => self.vectored(memory, Kernel::read, [a, b, c], Some(offset(d, e))),
            (70, _) => self.vectored(memory, Kernel::write, [a, b, c], Some(offset(d, e))),
            (78, _) => self.readlinkat(memory, a, b, c, d),
            (79, true) => self.status_at(memory, a, b, d)?.write_stat(memory, c),
            (80, true) => self.status_of(a)?.write_stat(memory, b),
            (82 | 83, _) => self.fsync(a),
            (88, true) | (412, false) => self.utimensat(memory, a, b, c, d),
            (93 | 94, _) => Err(Failure::Stop(Stop::Exit(a as u8))),
            // set_tid_address, getpid and gettid.
            (96 | 172 | 178, _) => Ok(self.process_id()),
            (98, true) | (422, false) => self.futex(memory, a, b, c),
            // set_robust_list and sched_yield matter only to other threads; fadvise is a hint.
            (99 | 124 | 223, _) => Ok(0),
            (101, true) => self.clock_nanosleep(memory, clock::MONOTONIC, 0, a, b),
            (113, true) | (403, false) => self.clock_gettime(memory, a, b),
            (114, true) | (406, false) => self.clock_getres(memory, a, b),
            (115, true) | (407, false) => self.clock_nanosleep(memory, a, b, c, d),
            (123, _) => self.sched_getaffinity(memory, b, c),
            (129, _) => self.kill(a, b, Sender::Process),
            (130, _) => self.kill(a, b, Sender::Thread),
            (131, _) => self.kill(b, c, Sender::Thread),
            (132, _) => self.sigaltstack(memory, a, b),
            (134, _) => self.rt_sigaction(memory, a, b, c),
            (135, _) => self.rt_sigprocmask(memory, a, b, c),
            (136, _) => self.rt_sigpending(memory, a),
            (153, _) => self.times(memory, a),
            (160, _) => self.uname(memory, a),
            (163, true) => self.prlimit64(memory, a, 0, b),
            (165, _) => self.getrusage(memory, a, b),
            (166, _) => Ok(self.umask.replace(a)),
            (169, true) => self.gettimeofday(memory, a, b),
            (173, _) => Ok(1),
            // The real and effective user and group.
            (174..=177, _) => Ok(USER_ID.into()),
            (179, _) => self.sysinfo(memory, a),
            (214, _) => self.brk(memory, a),
            (215, _) => self.munmap(memory, a, b),
            (216, _) => self.mremap(memory, a, b, c, d, e),
            (222, true) => self.mmap(memory, [a, b, c, d], e, f),
            (222, false) => self.mmap(memory, [a, b, c, d], e, f * 4096),
            (226, _) => self.mprotect(memory, a, b, c),
            (227, _) => self.msync(memory, a, b, c),
            (233, _) => self.madvise(memory, a, b, c),
            // riscv_flush_icache.
            (259, _) => {
                memory.invalidate_code();
                Ok(0)
            }
            // wait4 and waitid.
            (95 | 260, _) => fail(Errno::CHILD),
            (261, _) => self.prlimit64(memory, b, c, d),
            (276, _) => self.renameat2(memory, (a, b), (c, d), e),
            (278, _) => self.getrandom(memory, a, b),
            (291, _) => self.status_at(memory, a, b, c)?.write_statx(memory, e),
            (439, _) => self.faccessat(memory, a, b, c, d),
            // C libraries probe for riscv_hwprobe, rseq and clone3, and do without them.
            (258 | 293 | 435, _) => fail(Errno::NOSYS),
            _ => self.refuse(&describe_unsupported(number, a), Errno::NOSYS),
        }
    }

    /// Fails a call for a reason that the user should hear of.
    fn refuse<T>(&mut self, what: &str, errno: Errno) -> Result<T> {
        const MAX_REFUSALS: usize = 16;
        if self.refusals.len() < MAX_REFUSALS && !self.refusals.iter().any(|known| known == what) {
            self.refusals.push(what.to_owned());
        }
        fail(errno)
    }
}

fn reply(result: Result) -> Reply {
    match result {
        Ok(value) => Reply::Value(value as i64),
        Err(Failure::Error(errno)) => Reply::Value(-linux_number(errno)),
        Err(Failure::Stop(stop)) => Reply::Stop(stop),
    }
}

fn describe_unsupported(number: u64, first_argument: u64) -> String {
    const CLONE_THREAD: u64 = 0x1_0000;
    let what = match number {
        72 | 73 | 413 | 414 => "`select` or `poll`",
        102 | 103 | 107..=111 => "a timer",
        198..=212 | 242 => "a socket",
        220 if first_argument & CLONE_THREAD != 0 => "a thread",
        220 | 221 | 281 => "another process",
        _ => return format!("system call {number}"),
    };
    format!("{what} (system call {number})")
}

/// Reads a structure of `N` fields of `size` bytes each.
fn read_fields<const N: usize>(memory: &Memory, address: u64, size: u64) -> Result<[u64; N]> {
    let mut fields = [0; N];
    for (index, field) in (0..).zip(&mut fields) {
        *field = memory.load(address + index * size, size)?;
    }
    Ok(fields)
}

/// Writes a structure whose fields have `size` bytes each, and returns the 0 that means success.
fn write_fields(memory: &mut Memory, address: u64, size: u64, fields: &[u64]) -> Result {
    for (index, &field) in (0..).zip(fields) {
        memory.store(address + index * size, size, field)?;
    }
    Ok(0)
}
