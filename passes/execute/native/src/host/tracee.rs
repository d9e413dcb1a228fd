//! A process or thread under ptrace: its stops, its registers and its memory.
//!
//! Only the thread that started the process may use it.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::time::Duration;

use callpipe_guest::memory::PAGE_SIZE;
use libc::{c_int, c_long, c_uint, user_regs_struct};

/// The general registers, as the kernel gives them.
pub type Registers = user_regs_struct;

/// The x87's and SSE's registers, as `fxsave` lays them out.
pub type FloatRegisters = libc::user_fpregs_struct;

/// The instruction `syscall`.
const SYSCALL: u16 = 0x050f;

/// Why a process is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The filter has stopped a system call before it began.
    Call,
    /// The system call that was being followed has ended.
    Returned,
    /// The program has been loaded.
    Loaded,
    /// It has made another task.
    Born,
    /// A signal has stopped its process.
    Suspended,
    /// It is new, or its process has been continued.
    Roused,
    /// This signal is about to be delivered.
    Signal(c_int),
    Exited(u8),
    Killed(c_int),
}

/// The cause of a signal.
#[derive(Clone, Copy)]
pub struct Cause {
    /// `si_code`: above 0 if the kernel sent it.
    pub code: c_int,
    /// For a fault, the address that was used.
    pub address: u64,
    /// If a process has sent it, that one's number.
    pub sender: Option<c_int>,
}

/// A system call that has not begun.
#[derive(Clone, Copy)]
pub struct Call {
    pub number: c_long,
    pub arguments: [u64; 6],
}

impl Call {
    pub fn new(number: c_long, given: &[u64]) -> Self {
        let mut arguments = [0; 6];
        arguments[..given.len()].copy_from_slice(given);
        Self { number, arguments }
    }

    pub fn of(registers: &Registers) -> Self {
        let Registers {
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..
        } = *registers;
        Self::new(registers.orig_rax as c_long, &[rdi, rsi, rdx, r10, r8, r9])
    }
}

/// The processor time of a process, which any thread may read.
#[derive(Clone, Copy)]
pub struct Clock(libc::pid_t);

impl Clock {
    /// Zero once the process is gone.
    pub fn read(self) -> Duration {
        // SAFETY: all zeros is valid for both, and the calls write nowhere else.
        unsafe {
            let (mut clock, mut time): (libc::clockid_t, libc::timespec) = std::mem::zeroed();
            if libc::clock_getcpuclockid(self.0, &mut clock) == 0 {
                libc::clock_gettime(clock, &mut time);
            }
            Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
        }
    }
}

/// The process is killed when this is dropped.
pub struct Tracee {
    number: c_int,
    /// How it ended, once it has.
    pub end: Option<Stop>,
    /// Whether it is stopped under ptrace, as opposed to running by itself.
    pub is_traced: bool,
    time_at_entry: Duration,
    time_at_end: Duration,
}

fn check(result: c_long) -> io::Result<c_long> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

/// The number of a child or tracee of this thread that has something to report.
pub fn first_to_report(may_wait: bool) -> Option<c_int> {
    let flags = libc::WEXITED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    let flags = flags | if may_wait { 0 } else { libc::WNOHANG };
    // SAFETY: all zeros is a valid `siginfo_t`, and the call writes nowhere else.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, flags);
        Some(info.si_pid()).filter(|&number| number != 0)
    }
}

impl Tracee {
    /// A child of this thread, or a task that it traces.
    pub fn of_task(number: c_int) -> Self {
        Self {
            number,
            end: None,
            is_traced: true,
            time_at_entry: Duration::ZERO,
            time_at_end: Duration::ZERO,
        }
    }

    pub fn number(&self) -> c_int {
        self.number
    }

    /// Sends a signal to its process, unless it has ended.
    pub fn signal_process(&self, signal: c_int) {
        if self.end.is_none() {
            // SAFETY: it has not been reaped, so the number is still its own.
            unsafe { libc::kill(self.number, signal) };
        }
    }

    /// The task that it has made, or the number that it had before its `execve`.
    pub fn event_task(&self) -> io::Result<c_int> {
        // SAFETY: that is the type of this request.
        unsafe { self.get::<libc::c_ulong>(libc::PTRACE_GETEVENTMSG) }.map(|number| number as c_int)
    }

    /// A file of the process under `/proc`.
    pub fn proc_file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.number()).into()
    }

    /// Lets a new child, which stops itself once, get as far as the program's first instruction.
    pub fn run_to_entry(&mut self) -> io::Result<()> {
        let mut stop = self.wait()?;
        let options = libc::PTRACE_O_EXITKILL
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE;
        // Only a task that has been seized can be stopped and continued as a shell would expect.
        self.is_traced = (self.request(libc::PTRACE_DETACH, libc::SIGSTOP as usize)).is_ok();
        if self.is_traced {
            self.request(libc::PTRACE_SEIZE, options as usize)?;
        }
        self.signal_process(libc::SIGCONT);
        if !self.is_traced {
            return Ok(());
        }
        stop = if self.end.is_none() {
            self.wait()?
        } else {
            stop
        };
        while self.end.is_none() && stop != Stop::Loaded {
            // Linux sends this when it has given up the old program and cannot load the new.
            let is_fatal = stop == Stop::Signal(libc::SIGSEGV);
            stop = self.resume(if is_fatal { libc::SIGSEGV } else { 0 })?;
        }
        self.time_at_entry = self.clock().read();
        Ok(())
    }

    /// A request whose last argument is a number.
    fn request(&self, request: c_uint, data: usize) -> io::Result<()> {
        // SAFETY: these requests use no memory of ours.
        check(unsafe { libc::ptrace(request, self.number(), 0usize, data) }).map(drop)
    }

    /// # Safety
    /// `request` must fill in a whole `T`.
    unsafe fn get<T>(&self, request: c_uint) -> io::Result<T> {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: by the caller's promise.
        unsafe {
            check(libc::ptrace(
                request,
                self.number(),
                0usize,
                value.as_mut_ptr(),
            ))?;
            Ok(value.assume_init())
        }
    }

    pub fn registers(&self) -> io::Result<Registers> {
        // SAFETY: that is the type of this request.
        unsafe { self.get(libc::PTRACE_GETREGS) }
    }

    pub fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        // SAFETY: the kernel only reads the structure.
        check(unsafe { libc::ptrace(libc::PTRACE_SETREGS, self.number(), 0usize, registers) })
            .map(drop)
    }

    /// All zeros if the process has been killed, which whatever is done next will tell.
    pub fn float_registers(&self) -> FloatRegisters {
        // SAFETY: that is the type of this request, and all zeros is valid for it.
        unsafe {
            self.get(libc::PTRACE_GETFPREGS)
                .unwrap_or(std::mem::zeroed())
        }
    }

    pub fn set_float_registers(&self, registers: &FloatRegisters) -> io::Result<()> {
        // SAFETY: the kernel only reads the structure.
        let set = unsafe { libc::ptrace(libc::PTRACE_SETFPREGS, self.number(), 0usize, registers) };
        check(set).map(drop)
    }

    /// The cause of the signal at which the process has stopped.
    pub fn cause(&self) -> io::Result<Cause> {
        // SAFETY: that is the type of this request, and any bits are a valid address.
        unsafe {
            let info: libc::siginfo_t = self.get(libc::PTRACE_GETSIGINFO)?;
            let (code, address) = (info.si_code, info.si_addr() as u64);
            let sender = (code <= 0).then(|| info.si_pid());
            Ok(Cause {
                code,
                address,
                sender,
            })
        }
    }

    /// If the process `real` has sent the signal that this has stopped for, makes `sender` the
    /// number that a handler finds in `si_pid`.
    pub fn rename_sender(&self, real: c_int, sender: c_int) -> io::Result<()> {
        // The places of `si_code` and `si_pid`, which the `libc` crate gives no way to change.
        const CODE: usize = 2;
        const SENDER: usize = 4;
        // SAFETY: both requests use a `siginfo_t`, which has the size of the array.
        unsafe {
            let mut info: [c_int; 32] = self.get(libc::PTRACE_GETSIGINFO)?;
            if [libc::SI_USER, libc::SI_TKILL].contains(&info[CODE]) && info[SENDER] == real {
                info[SENDER] = sender;
                check(libc::ptrace(
                    libc::PTRACE_SETSIGINFO,
                    self.number(),
                    0usize,
                    info.as_ptr(),
                ))?;
            }
        }
        Ok(())
    }

    pub fn wait(&mut self) -> io::Result<Stop> {
        match self.end {
            Some(end) => Ok(end),
            None => Ok(self.report(0)?.expect("the call has waited")),
        }
    }

    /// The same, if it has stopped already.
    pub fn poll(&mut self) -> io::Result<Option<Stop>> {
        match self.report(libc::WNOHANG) {
            // A thread loses its number in `execve`, as its process is about to report.
            Err(error) if error.raw_os_error() == Some(libc::ECHILD) => Ok(None),
            reported => reported,
        }
    }

    fn report(&mut self, flags: c_int) -> io::Result<Option<Stop>> {
        // SAFETY: all zeros is a valid `rusage`.
        let (mut status, mut usage): (c_int, libc::rusage) = unsafe { std::mem::zeroed() };
        loop {
            let flags = flags | libc::WUNTRACED | libc::__WALL;
            // SAFETY: both pointers are to values of the right types.
            let waited = unsafe { libc::wait4(self.number(), &mut status, flags, &mut usage) };
            match check(waited.into()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
                Ok(0) => return Ok(None),
                Ok(_) => break,
            }
        }
        if libc::WIFSTOPPED(status) {
            return Ok(Some(match (status >> 16, libc::WSTOPSIG(status)) {
                (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Call,
                (libc::PTRACE_EVENT_EXEC, _) => Stop::Loaded,
                (_, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Returned,
                (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Roused,
                (libc::PTRACE_EVENT_STOP, _) => Stop::Suspended,
                (1.., _) => Stop::Born,
                (_, signal) => Stop::Signal(signal),
            }));
        }
        let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
        self.time_at_end = time(usage.ru_utime) + time(usage.ru_stime);
        Ok(Some(*self.end.insert(match libc::WIFEXITED(status) {
            true => Stop::Exited(libc::WEXITSTATUS(status) as u8),
            false => Stop::Killed(libc::WTERMSIG(status)),
        })))
    }

    /// Lets it go on by `request`, with `signal` unless that is 0.
    pub fn release(&self, request: c_uint, signal: c_int) {
        if self.end.is_none() {
            // This fails only if the process is not traced or has been killed, which waiting tells.
            _ = self.request(request, signal as usize);
        }
    }

    fn go_on(&mut self, request: c_uint, signal: c_int) -> io::Result<Stop> {
        self.release(request, signal);
        self.wait()
    }

    /// Runs to the next stop, delivering `signal` unless that is 0.
    pub fn resume(&mut self, signal: c_int) -> io::Result<Stop> {
        self.go_on(libc::PTRACE_CONT, signal)
    }

    /// Has the kernel perform `call` in the place of the one that `stopped` shows.
    /// [`Tracee::reply`] or [`Tracee::repeat`] must follow.
    pub fn perform(&mut self, stopped: &Registers, call: Call) -> io::Result<i64> {
        self.substitute(stopped, call)?;
        self.finish_call()
    }

    /// The same, but leaves it stopped before the call.
    pub fn substitute(&self, stopped: &Registers, call: Call) -> io::Result<()> {
        let [rdi, rsi, rdx, r10, r8, r9] = call.arguments;
        let orig_rax = call.number as u64;
        self.set_registers(&Registers {
            orig_rax,
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            r9,
            ..*stopped
        })
    }

    /// Runs to the end of the system call that is under way, and gives its result.
    pub fn finish_call(&mut self) -> io::Result<i64> {
        match self.go_on(libc::PTRACE_SYSCALL, 0)? {
            Stop::Returned => Ok(self.registers()?.rax as i64),
            _ => Err(rustix::io::Errno::SRCH.into()),
        }
    }

    /// Gives the call that `stopped` shows its result, whether or not another was performed.
    pub fn reply(&self, stopped: &Registers, result: i64) -> io::Result<()> {
        // These never reach a program: they tell the kernel to start an interrupted call again.
        let restarts = (-516..=-512).contains(&result);
        let orig_rax = if restarts { stopped.orig_rax } else { u64::MAX };
        let rax = result as u64;
        self.set_registers(&Registers {
            orig_rax,
            rax,
            ..*stopped
        })
    }

    /// Makes the program ask again for the call that `stopped` shows.
    pub fn repeat(&self, stopped: &Registers) -> io::Result<()> {
        let rip = stopped.rip.wrapping_sub(size_of_val(&SYSCALL) as u64);
        self.reply(&Registers { rip, ..*stopped }, stopped.orig_rax as i64)
    }

    /// Writes a `syscall` instruction at `address`, even in a page that is read-only.
    pub fn make_gate(&self, address: u64) -> io::Result<()> {
        Ok(self.force(address, &SYSCALL.to_le_bytes())?)
    }

    /// Makes the stopped process perform `call` at `gate`. Its registers are left changed.
    pub fn inject(&mut self, gate: u64, call: Call) -> io::Result<u64> {
        // The filter stops this call, and `perform` then replaces it.
        self.reply(
            &Registers {
                rip: gate,
                ..self.registers()?
            },
            libc::SYS_getppid,
        )?;
        let mut postponed = Vec::new();
        while let Stop::Signal(signal) = self.resume(0)? {
            if self.cause()?.code > 0 && [libc::SIGSEGV, libc::SIGILL].contains(&signal) {
                return Err(io::Error::other("its system calls are not filtered"));
            }
            postponed.push(signal);
        }
        let result = self.perform(&self.registers()?, call)?;
        for signal in postponed {
            self.signal_process(signal);
        }
        u64::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))
    }

    /// Fills as much of `buffer` as is readable from `address` on, and says how much that is.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let iov_len = buffer.len();
        let [ours, theirs] = [buffer.as_mut_ptr().cast(), address as *mut _]
            .map(|iov_base| libc::iovec { iov_base, iov_len });
        // SAFETY: the kernel writes only to `buffer`, and checks the other address itself.
        let read = unsafe { libc::process_vm_readv(self.number(), &ours, 1, &theirs, 1, 0) };
        read.max(0) as usize
    }

    pub fn read_word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, &mut bytes) == bytes.len()).then_some(u64::from_le_bytes(bytes))
    }

    /// The path at `address`, without its terminator.
    pub fn read_path(&self, address: u64) -> rustix::io::Result<Vec<u8>> {
        let mut bytes = vec![0; PAGE_SIZE as usize];
        let read = self.read(address, &mut bytes);
        match bytes[..read].iter().position(|&byte| byte == 0) {
            Some(length) => bytes.truncate(length),
            None if read < bytes.len() => return Err(rustix::io::Errno::FAULT),
            None => return Err(rustix::io::Errno::NAMETOOLONG),
        }
        Ok(bytes)
    }

    /// Writes where the program itself could.
    pub fn write(&self, address: u64, bytes: &[u8]) -> rustix::io::Result<()> {
        let iov_len = bytes.len();
        let [ours, theirs] = [bytes.as_ptr() as *mut _, address as *mut _]
            .map(|iov_base| libc::iovec { iov_base, iov_len });
        // SAFETY: the kernel only reads `bytes`, and checks the other address itself.
        let written = unsafe { libc::process_vm_writev(self.number(), &ours, 1, &theirs, 1, 0) };
        match written == iov_len as isize {
            true => Ok(()),
            false => Err(rustix::io::Errno::FAULT),
        }
    }

    /// Writes whole words, even in pages that are read-only.
    pub fn force(&self, address: u64, bytes: &[u8]) -> rustix::io::Result<()> {
        for (at, piece) in (address..).step_by(8).zip(bytes.chunks(8)) {
            let mut word = [0; 8];
            word[..piece.len()].copy_from_slice(piece);
            let word = u64::from_le_bytes(word);
            // SAFETY: this request uses no memory of ours.
            check(unsafe { libc::ptrace(libc::PTRACE_POKEDATA, self.number, at, word) })
                .map_err(|_| rustix::io::Errno::FAULT)?;
        }
        Ok(())
    }

    pub fn write_words(&self, address: u64, words: &[u64]) -> rustix::io::Result<()> {
        let bytes = words.iter().flat_map(|word| word.to_le_bytes());
        self.write(address, &Vec::from_iter(bytes))
    }

    pub fn clock(&self) -> Clock {
        Clock(self.number())
    }

    /// Ends the process if it has not ended, and gives its processor time since it was loaded.
    pub fn kill(&mut self) -> Duration {
        self.signal_process(libc::SIGKILL);
        while self.end.is_none() && self.wait().is_ok() {}
        self.time_at_end.saturating_sub(self.time_at_entry)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        self.kill();
    }
}
