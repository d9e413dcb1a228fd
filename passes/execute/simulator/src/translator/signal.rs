//! Turns a host segmentation fault in translated code into an exit from it, and a floating-point
//! trap into the end of a [`Watch`].
//!
//! The handler belongs to the process, and what it needs to know to the thread, so any number of
//! threads can run guests. A fault anywhere else goes to the handler that was there before.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use callpipe_guest::memory::Mapping;
use libc::{c_int, c_void, siginfo_t};

use super::frame::{MXCSR_FLAGS, MXCSR_MASK_SHIFT, Watch};
use super::gateway::LEFT_BY_FAULT;

/// The host addresses that the handler needs. Pairs are a start and an end.
#[derive(Clone, Copy)]
pub(super) struct Recovery {
    pub code: [u64; 2],
    pub exit: u64,
    pub stack_guard: [u64; 2],
    pub stack_bottom: u64,
    pub watch: *mut Watch,
}

thread_local! {
    static RUNNING: Cell<Option<Recovery>> = const { Cell::new(None) };
    static SEGMENT_BASE: Cell<*mut u8> = const { Cell::new(ptr::null_mut()) };
    static SIGNAL_STACK: OnceCell<SignalStack> = const { OnceCell::new() };
}

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGFPE];

static PREVIOUS_HANDLERS: OnceLock<[libc::sigaction; 2]> = OnceLock::new();

/// Calls `run` with `gs` at the guest's memory and faults in its code caught.
pub(super) fn with_guest<T>(
    recovery: Recovery,
    memory_base: *mut u8,
    run: impl FnOnce() -> T,
) -> T {
    const ARCH_SET_GS: c_int = 0x1001;
    if SEGMENT_BASE.replace(memory_base) != memory_base {
        // SAFETY: the x86-64 psABI leaves `gs` to applications, and nothing else here uses it.
        let result = unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SET_GS, memory_base) };
        assert_eq!(result, 0, "any user address is a valid segment base");
    }
    RUNNING.set(Some(recovery));
    let result = run();
    RUNNING.set(None);
    result
}

/// Installs the handler, and gives this thread a stack for it: the return stack may be full.
pub(super) fn prepare_thread() -> io::Result<()> {
    let install = |signal| {
        // SAFETY: all zeros is a valid `sigaction`, and the handler has the type that
        // `SA_SIGINFO` calls for. With these arguments the call cannot fail.
        unsafe {
            let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
            action.sa_sigaction = handle as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(signal, &action, &mut previous);
            previous
        }
    };
    PREVIOUS_HANDLERS.get_or_init(|| SIGNALS.map(install));
    let mut current = NO_STACK;
    // SAFETY: this only reads the current setting.
    unsafe { libc::sigaltstack(ptr::null(), &mut current) };
    if current.ss_flags & libc::SS_DISABLE != 0 {
        let stack = SignalStack::install()?;
        SIGNAL_STACK.with(|cell| drop(cell.set(stack)));
    }
    Ok(())
}

const NO_STACK: libc::stack_t = libc::stack_t {
    ss_sp: ptr::null_mut(),
    ss_flags: libc::SS_DISABLE,
    ss_size: 0,
};

/// An alternate signal stack, for a thread to which Rust's runtime has given none.
struct SignalStack {
    _pages: Mapping,
}

impl SignalStack {
    fn install() -> io::Result<SignalStack> {
        const SIZE: usize = 64 << 10;
        let pages = Mapping::zeroed(SIZE)?;
        let stack = libc::stack_t {
            ss_sp: pages.at(0).cast(),
            ss_flags: 0,
            ss_size: SIZE,
        };
        // SAFETY: the pages stay mapped until `drop` has withdrawn them.
        match unsafe { libc::sigaltstack(&stack, ptr::null_mut()) } {
            0 => Ok(SignalStack { _pages: pages }),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        // SAFETY: no handler is running on the stack, or this code would not be.
        unsafe { libc::sigaltstack(&NO_STACK, ptr::null_mut()) };
    }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structures to a handler with `SA_SIGINFO`.
    let (is_fault, address, state) = unsafe {
        let state = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        ((*info).si_code > 0, (*info).si_addr() as u64, state)
    };
    let registers = &mut state.gregs;
    let within = |[start, end]: [u64; 2], address| (start..end).contains(&address);
    let pc = registers[libc::REG_RIP as usize];
    match RUNNING
        .get()
        .filter(|recovery| is_fault && within(recovery.code, pc as u64))
    {
        Some(recovery) if signal == libc::SIGFPE => {
            // SAFETY: the kernel has saved the floating-point state, and the frame of the code that
            // was interrupted is alive. Integer division cannot be the cause: it is checked first.
            let (mxcsr, watch) = unsafe { (&mut (*state.fpregs).mxcsr, &mut *recovery.watch) };
            // Whichever of these flags are new, the instruction will raise again.
            *mxcsr = *mxcsr & !MXCSR_FLAGS | MXCSR_FLAGS << MXCSR_MASK_SHIFT;
            *watch = Watch {
                is_on: false,
                traps_left: watch.traps_left.saturating_sub(1),
            };
        }
        Some(recovery) if within(recovery.stack_guard, address) => {
            registers[libc::REG_RSP as usize] = recovery.stack_bottom as i64;
        }
        Some(recovery) => {
            registers[libc::REG_RAX as usize] = LEFT_BY_FAULT.into();
            registers[libc::REG_RCX as usize] = pc;
            registers[libc::REG_RIP as usize] = recovery.exit as i64;
        }
        None => pass_on(signal, info, context),
    }
}

fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // Before it is recorded there is only returning, to fault again.
    let Some(previous) = PREVIOUS_HANDLERS.get() else {
        return;
    };
    let previous = &previous[usize::from(signal == SIGNALS[1])];
    type Full = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    // SAFETY: the flags say which type the handler has. `sigaction` and `raise` may be called
    // from a handler; the signal then arrives again when this one returns.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Full>(handler)(signal, info, context)
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
