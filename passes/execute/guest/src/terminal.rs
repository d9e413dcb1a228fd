//! The modes of the user's terminal, which a guest may borrow for as long as it runs.
//!
//! A guest chooses how keys are read and echoed, and how line ends are written. It cannot change the
//! line's speed, framing or discipline. It can switch the key for a signal off but not move it: the
//! terminal's own answer to a query could then signal processes outside the run.
//!
//! Guests speak in Linux's numbers, which are translated, since the host may have others.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::{mem, ptr};

use libc::c_int;
use rustix::io::Result;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{
    InputModes as In, LocalModes as Local, OptionalActions, OutputModes as Out,
    SpecialCodeIndex as Key, Termios, tcgetattr, tcsetattr,
};

/// Linux's `struct termios`: four words of flags, the line discipline and 19 control characters.
pub type Modes = [u8; 36];

const FIRST_KEY: usize = 17;

#[rustfmt::skip]
const INPUT: [(u32, In); 13] = [
    (0o1, In::IGNBRK), (0o2, In::BRKINT), (0o4, In::IGNPAR), (0o10, In::PARMRK), (0o20, In::INPCK),
    (0o40, In::ISTRIP), (0o100, In::INLCR), (0o200, In::IGNCR), (0o400, In::ICRNL),
    (0o2000, In::IXON), (0o4000, In::IXANY), (0o20000, In::IMAXBEL), (0o40000, In::IUTF8),
];

#[rustfmt::skip]
const OUTPUT: [(u32, Out); 5] = [
    (0o1, Out::OPOST), (0o4, Out::ONLCR), (0o10, Out::OCRNL), (0o20, Out::ONOCR),
    (0o40, Out::ONLRET),
];

/// Every terminal is shown as 38,400 baud with 8 bits and no parity, as a pseudo-terminal is.
const CONTROL: u32 = 0o277;

#[rustfmt::skip]
const LOCAL: [(u32, Local); 10] = [
    (0o1, Local::ISIG), (0o2, Local::ICANON), (0o10, Local::ECHO), (0o20, Local::ECHOE),
    (0o40, Local::ECHOK), (0o100, Local::ECHONL), (0o200, Local::NOFLSH), (0o1000, Local::ECHOCTL),
    (0o4000, Local::ECHOKE), (0o100000, Local::IEXTEN),
];

#[rustfmt::skip]
const KEYS: [(usize, Key); 16] = [
    (0, Key::VINTR), (1, Key::VQUIT), (2, Key::VERASE), (3, Key::VKILL), (4, Key::VEOF),
    (5, Key::VTIME), (6, Key::VMIN), (8, Key::VSTART), (9, Key::VSTOP), (10, Key::VSUSP),
    (11, Key::VEOL), (12, Key::VREPRINT), (13, Key::VDISCARD), (14, Key::VWERASE),
    (15, Key::VLNEXT), (16, Key::VEOL2),
];

/// The modes of those of callpipe's standard streams that are terminals.
type Streams = [Option<(BorrowedFd<'static>, Termios)>; 3];

/// What they were before a guest changed them, or null. A signal handler reads this, so it has no
/// lock, and what it points to is never freed.
static ORIGINAL: AtomicPtr<Streams> = AtomicPtr::new(ptr::null_mut());

/// One run's use of the terminal. When it is dropped, the modes are put back.
#[derive(Debug, Default)]
pub struct Terminal {
    has_borrowed: bool,
}

impl Terminal {
    /// What a warning calls the part of a request that [`Terminal::set`] has left out.
    pub const REFUSED: &str = "a change to the terminal's line settings or signal keys";

    /// The modes of a terminal.
    pub fn get(terminal: BorrowedFd) -> Result<Modes> {
        Ok(encode(&tcgetattr(terminal)?))
    }

    /// When an `ioctl` request takes effect, if it is one that sets the modes. Those that take a
    /// `termios2` count too, since that begins with a `termios`.
    pub fn timing_of(request: u32) -> Option<OptionalActions> {
        match request {
            0x5402 | 0x402c_542b => Some(OptionalActions::Now),
            0x5403 | 0x402c_542c => Some(OptionalActions::Drain),
            0x5404 | 0x402c_542d => Some(OptionalActions::Flush),
            _ => None,
        }
    }

    /// Sets the modes of one of callpipe's standard streams. False if some are not a guest's to
    /// change, and have been left alone.
    pub fn set(&mut self, stream: BorrowedFd, when: OptionalActions, new: &Modes) -> Result<bool> {
        let mut modes = tcgetattr(stream)?;
        let mut streams = self.borrow().iter().flatten();
        let original = streams.find(|(it, _)| it.as_raw_fd() == stream.as_raw_fd());
        let original = original.ok_or(rustix::io::Errno::NOTTY)?;
        let [input, output, _, local] = [0, 4, 8, 12]
            .map(|at| u32::from_le_bytes([new[at], new[at + 1], new[at + 2], new[at + 3]]));
        for (bit, flag) in INPUT {
            modes.input_modes.set(flag, input & bit != 0);
        }
        for (bit, flag) in OUTPUT {
            modes.output_modes.set(flag, output & bit != 0);
        }
        for (bit, flag) in LOCAL {
            modes.local_modes.set(flag, local & bit != 0);
        }
        for (index, key) in KEYS {
            let wanted = new[FIRST_KEY + index];
            let signals = [Key::VINTR, Key::VQUIT, Key::VSUSP].contains(&key);
            if !signals || wanted == 0 || wanted == original.1.special_codes[key] {
                modes.special_codes[key] = wanted;
            }
        }
        tcsetattr(stream, when, &modes)?;
        Ok(encode(&modes) == *new)
    }

    /// The original modes, which are noted if this is the first change.
    fn borrow(&mut self) -> &'static Streams {
        if let Some(original) = original() {
            return original;
        }
        self.has_borrowed = true;
        let original: &Streams = Box::leak(Box::new(current()));
        ORIGINAL.store(ptr::from_ref(original).cast_mut(), SeqCst);
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            restore_on(signal);
        }
        original
    }

    /// Does `work` so that it may change the terminal even if callpipe is not in the foreground.
    pub fn even_in_background<T>(work: impl FnOnce() -> T) -> T {
        // SAFETY: the sets are initialised before they are read, and the mask is put back.
        unsafe {
            let (mut blocked, mut usual): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
            libc::sigaddset(&mut blocked, libc::SIGTTOU);
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut usual);
            let result = work();
            libc::pthread_sigmask(libc::SIG_SETMASK, &usual, ptr::null_mut());
            result
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.has_borrowed {
            restore();
            ORIGINAL.store(ptr::null_mut(), SeqCst);
        }
    }
}

/// Gives the shell the original modes while `pause` lasts.
pub(crate) fn hand_back_during(pause: impl FnOnce()) {
    let borrowed = original().map(|_| current());
    restore();
    pause();
    // After `bg`, this stops callpipe until it is in the foreground again.
    borrowed.iter().for_each(apply);
}

fn encode(modes: &Termios) -> Modes {
    fn word<Flag: Copy>(table: &[(u32, Flag)], is_set: impl Fn(Flag) -> bool) -> u32 {
        let set = table.iter().filter(|&&(_, flag)| is_set(flag));
        set.map(|(bit, _)| bit).sum()
    }
    let words = [
        word(&INPUT, |flag| modes.input_modes.contains(flag)),
        word(&OUTPUT, |flag| modes.output_modes.contains(flag)),
        CONTROL,
        word(&LOCAL, |flag| modes.local_modes.contains(flag)),
    ];
    let mut bytes = [0; 36];
    bytes[..16].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    for (index, key) in KEYS {
        bytes[FIRST_KEY + index] = modes.special_codes[key];
    }
    bytes
}

fn current() -> Streams {
    [stdin(), stdout(), stderr()].map(|stream| Some((stream, tcgetattr(stream).ok()?)))
}

fn original() -> Option<&'static Streams> {
    // SAFETY: the pointer is null, or to a leaked value that is never written again.
    unsafe { ORIGINAL.load(SeqCst).as_ref() }
}

fn apply(streams: &Streams) {
    for (stream, modes) in streams.iter().flatten() {
        // A terminal that has hung up needs no modes.
        _ = tcsetattr(stream, OptionalActions::Now, modes);
    }
}

fn restore() {
    if let Some(original) = original() {
        Terminal::even_in_background(|| apply(original));
    }
}

/// If the signal would end callpipe, has it put the modes back first. With none to put back the
/// handler acts as the default does, so it can stay.
fn restore_on(signal: c_int) {
    extern "C" fn handle(signal: c_int) {
        restore();
        // SAFETY: this has no preconditions. The action is the default one again.
        unsafe { libc::raise(signal) };
    }
    // SAFETY: all zeros is a valid `sigaction`, and the handler makes only calls that one may.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = handle as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}
