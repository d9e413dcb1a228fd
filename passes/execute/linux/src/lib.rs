//! Linux as the sandboxed processes of one run see it.
//!
//! A [`Kernel`] takes a call's number and arguments and the guest's [`Memory`], and answers with a
//! [`Reply`]. It never sees a register, so anything that runs code in guest memory can use it.
//! Each process has its own; their threads take turns on one thread of the host.
//!
//! Numbers, flags and structures are the generic ones (`include/uapi/asm-generic`), which RISC-V
//! uses unchanged. A 32-bit guest gets the modern set: `statx`, `llseek`, `mmap2` and the `time64`
//! calls, and none of those with 32-bit times.

#[cfg(target_family = "wasm")]
extern crate callpipe_posix as rustix;

mod clock;
mod descriptors;
mod directories;
mod errno;
mod files;
mod futex;
mod locks;
mod mappings;
mod pipes;
mod polling;
mod processes;
mod replacement;
mod sandbox;
mod signals;
mod status;
mod system;
mod terminal;
mod timers;
mod turns;
mod umask;
mod waiting;
mod world;

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use callpipe_core::Guest;
use callpipe_guest::Limit;
use callpipe_guest::memory::Memory;
pub use callpipe_guest::{MAX_CAPTURED, Signal};

use clock::Clock;
pub use clock::FIXED_DATE;
use descriptors::Descriptors;
use errno::{Errno, Failure, Result, fail, linux_number};
use mappings::CodeMapping;
pub use mappings::{Heap, MappedCode};
pub use processes::Birth;
pub use replacement::Replacement;
#[cfg(not(target_family = "wasm"))]
pub use sandbox::{HostPath, Reach};
pub use sandbox::{OWN_PATH, Program, Purpose, Sandbox, Start};
pub use signals::{Delivery, Handler, SignalInfo};
pub use system::{FIXED_PROCESS_ID, USER_ID, random_bytes, system_names};
pub use turns::Schedule;
use umask::Umask;
use waiting::Wait;
pub use world::Id;
use world::World;

/// Why a guest does not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It asked to exit with this status.
    Exit(u8),
    /// It has reached a limit.
    Limit(Limit),
}

/// What comes of a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The result, or a negated error number. Ask for [`Kernel::next_signal`] before going on.
    Value(i64),
    /// `rt_sigreturn`: whoever entered the signal handler must restore what it saved.
    SignalReturn,
    /// The call cannot finish yet. It must be the next that its thread makes, unless a handler is
    /// entered first; see [`Kernel::choose_thread`].
    Wait,
    /// `sched_yield`: the result is 0, and the turn is over.
    Yield,
    /// `clone` asks for a thread; see [`Kernel::add_thread`].
    Thread(Birth),
    /// `clone` asks for a process; see [`Kernel::fork`].
    Fork(Birth),
    /// `execve` has found a program; see [`Kernel::take_replacement`].
    Replace,
    /// The thread has ended, and others are left.
    ThreadEnded,
    /// The process is finished.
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
    world: Rc<RefCell<World>>,
    process: Id,
    /// The thread whose turn it is.
    thread: Id,
    /// The count of instructions that was last told.
    progress: u64,
    /// While a call is made again, what it had been waiting for.
    resumed: Option<Wait>,
    heap: Heap,
    program_break: u64,
    code_mappings: Vec<CodeMapping>,
    sandbox: Sandbox,
    descriptors: Descriptors,
    umask: Umask,
    replacement: Option<Replacement>,
}

impl Kernel {
    /// A process with the streams and folders that `guest` grants.
    pub fn new(guest: &Guest, pointer_bits: u32, heap: Heap) -> io::Result<Kernel> {
        let id = match guest.repeatable {
            true => FIXED_PROCESS_ID as Id,
            false if callpipe_core::host::IS_BROWSER => FIXED_PROCESS_ID as Id,
            false => std::process::id(),
        };
        let world = World::new(id, Clock::new(guest.repeatable));
        Ok(Kernel {
            word: u64::from(pointer_bits / 8),
            repeatable: guest.repeatable,
            world: Rc::new(world.into()),
            process: id,
            thread: id,
            progress: 0,
            resumed: None,
            program_break: heap.start,
            heap,
            code_mappings: Vec::new(),
            sandbox: Sandbox::new(guest)?,
            descriptors: Descriptors::standard(guest),
            umask: Umask::default(),
            replacement: None,
        })
    }

    /// Lets the guest learn the path of its program, and read `files` at their host paths.
    pub fn show_program(&mut self, path: &Path, files: &[PathBuf]) {
        self.sandbox.show_program(path, files);
    }

    /// See [`Sandbox::show_as_bin`].
    pub fn show_as_bin(&mut self, guest: &Guest, folder: &Path) -> io::Result<()> {
        self.sandbox.show_as_bin(guest, folder)
    }

    /// Tells a repeatable clock how many instructions the program has run; each takes a nanosecond.
    pub fn set_progress(&mut self, instructions: u64) {
        // The count goes back by one when a call turns out to wait.
        let more = instructions.wrapping_sub(std::mem::replace(&mut self.progress, instructions));
        let world = &mut *self.world();
        world.clock.instructions = world.clock.instructions.wrapping_add(more);
        let own = &mut world.process(self.process).instructions;
        *own = own.wrapping_add(more);
    }

    /// What the guest asked for and this kernel does not do, each named once.
    pub fn refusals(&self) -> Vec<String> {
        self.world().refusals.clone()
    }

    /// Ends the run: closes its files and removes its `/tmp`.
    pub fn finish(self) -> Captured {
        std::mem::take(&mut self.world().captured)
    }

    /// Performs a system call. Bits of an argument beyond the pointer width are ignored.
    pub fn call(&mut self, memory: &mut Memory, number: u64, arguments: [u64; 6]) -> Reply {
        let mask = u64::MAX >> (64 - 8 * self.word);
        let arguments @ [a, b, c, d, e, _] = arguments.map(|argument| argument & mask);
        self.resumed = {
            let thread = &mut *self.thread();
            thread.blocked = thread.usual_blocked.take().unwrap_or(thread.blocked);
            thread.wait.take()
        };
        let result = match number {
            93 => self.exit_thread(memory, a as u8),
            124 => Ok(Reply::Yield),
            139 => Ok(Reply::SignalReturn),
            220 => self.clone_task([a, b, c, d, e]),
            221 => self.execve(memory, [a, b, c]),
            _ => (self.dispatch(memory, number, arguments)).map(|it| Reply::Value(it as i64)),
        };
        self.resumed = None;
        // truncate, ftruncate, openat and the four kinds of write can change the size of a file.
        if matches!(number, 45 | 46 | 56 | 64 | 66 | 68 | 70) && memory.follow_files().is_err() {
            return Reply::Stop(Stop::Limit(Limit::Memory));
        }
        result.unwrap_or_else(|failure| self.reply(Err(failure)))
    }

    fn reply(&self, result: Result) -> Reply {
        match result {
            Ok(value) => Reply::Value(value as i64),
            Err(Failure::Error(errno)) => Reply::Value(-linux_number(errno)),
            Err(Failure::Stop(stop)) => Reply::Stop(stop),
            Err(Failure::Wait(wait)) => {
                self.thread().wait = Some(*wait);
                Reply::Wait
            }
        }
    }

    /// `read`, or with a position `pread`, into a buffer that is not the guest's.
    pub fn read_bytes(&mut self, descriptor: u64, into: &mut [u8], position: Option<u64>) -> Reply {
        let result = self.read_into(descriptor, into, position);
        self.reply(result)
    }

    /// `write`, of bytes that are not the guest's.
    pub fn write_bytes(&mut self, descriptor: u64, bytes: &[u8]) -> Reply {
        let result = self.write_from(descriptor, bytes, None);
        self.reply(result)
    }

    /// `lseek`, whatever the width of the guest.
    pub fn seek(&mut self, descriptor: u64, offset: i64, whence: u64) -> Reply {
        let result = self.lseek(descriptor, offset as u64, whence);
        self.reply(result)
    }

    /// `nanosleep`, for a guest that is alone and has no handlers.
    pub fn sleep(&mut self, duration: Duration) -> Reply {
        let result = self.pass_time(duration);
        self.reply(result)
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
            (57, _) => self.close(a),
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
            (72, true) | (413, false) => self.pselect6(memory, arguments),
            (73, true) | (414, false) => self.ppoll(memory, [a, b, c, d]),
            (78, _) => self.readlinkat(memory, a, b, c, d),
            (79, true) => self.status_at(memory, a, b, d)?.write_stat(memory, c),
            (80, true) => self.status_of(a)?.write_stat(memory, b),
            (82 | 83, _) => self.fsync(a),
            (88, true) | (412, false) => self.utimensat(memory, a, b, c, d),
            (94, _) => Err(Failure::Stop(Stop::Exit(a as u8))),
            (95, _) => self.waitid(memory, [a, b, c, d, e]),
            // set_tid_address.
            (96, _) => {
                self.thread().end_notice = a;
                Ok(self.thread.into())
            }
            (98, true) | (422, false) => self.futex(memory, arguments),
            // glibc always calls set_robust_list, and fadvise is a hint.
            (99 | 223, _) => Ok(0),
            (101, true) => self.clock_nanosleep(memory, clock::MONOTONIC, 0, a, b),
            (102, _) => self.setitimer(memory, [a, 0, b]),
            (103, _) => self.setitimer(memory, [a, b, c]),
            (107, _) => self.timer_create(memory, [a, b, c]),
            (108, true) | (408, false) => self.timer_settime(memory, [a, 0, 0, b]),
            (110, true) | (409, false) => self.timer_settime(memory, [a, b, c, d]),
            (111, _) => self.timer_delete(a),
            (113, true) | (403, false) => self.clock_gettime(memory, a, b),
            (114, true) | (406, false) => self.clock_getres(memory, a, b),
            (115, true) | (407, false) => self.clock_nanosleep(memory, a, b, c, d),
            (123, _) => self.sched_getaffinity(memory, b, c),
            (129, _) => self.kill(a, b),
            (130, _) => self.tkill(a, b),
            (131, _) => self.tkill(b, c),
            (132, _) => self.sigaltstack(memory, a, b),
            (133, _) => self.rt_sigsuspend(memory, a),
            (134, _) => self.rt_sigaction(memory, a, b, c),
            (135, _) => self.rt_sigprocmask(memory, a, b, c),
            (136, _) => self.rt_sigpending(memory, a),
            (137, true) | (421, false) => self.rt_sigtimedwait(memory, [a, b, c]),
            (153, _) => self.times(memory, a),
            (154, _) => self.setpgid(a, b),
            (155, _) => self.ask_process(a, |process| process.group),
            (156, _) => self.ask_process(a, |process| process.session),
            (157, _) => self.setsid(),
            (160, _) => self.uname(memory, a),
            (163, true) => self.prlimit64(memory, a, 0, b),
            (165, _) => self.getrusage(memory, a, b),
            (166, _) => Ok(self.umask.replace(a)),
            (169, true) => self.gettimeofday(memory, a, b),
            (172, _) => Ok(self.process.into()),
            (173, _) => self.ask_process(0, |process| process.parent),
            // The real and effective user and group.
            (174..=177, _) => Ok(USER_ID.into()),
            (178, _) => Ok(self.thread.into()),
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
            (260, true) => self.wait4(memory, [a, b, c, d]),
            (261, _) => self.prlimit64(memory, b, c, d),
            (276, _) => self.renameat2(memory, (a, b), (c, d), e),
            (278, _) => self.getrandom(memory, a, b),
            (291, _) => self.status_at(memory, a, b, c)?.write_statx(memory, e),
            (439, _) => self.faccessat(memory, a, b, c, d),
            // C libraries probe for riscv_hwprobe, rseq and clone3, and do without them.
            (258 | 293 | 435, _) => fail(Errno::NOSYS),
            _ => self.refuse(&describe_unsupported(number), Errno::NOSYS),
        }
    }

    /// Fails a call for a reason that the user should hear of.
    fn refuse<T>(&mut self, what: &str, errno: Errno) -> Result<T> {
        const MAX_REFUSALS: usize = 16;
        let refusals = &mut self.world().refusals;
        if refusals.len() < MAX_REFUSALS && !refusals.iter().any(|known| known == what) {
            refusals.push(what.to_owned());
        }
        fail(errno)
    }
}

fn describe_unsupported(number: u64) -> String {
    match number {
        198..=212 | 242 => format!("a socket (system call {number})"),
        _ => format!("system call {number}"),
    }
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
