//! The signals that can end a guest.

use std::fmt;

/// A signal, by Linux's number (1 to 64).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(u8);

impl Signal {
    /// `SIGINT`.
    pub const INTERRUPT: Signal = Signal(2);
    /// `SIGQUIT`.
    pub const QUIT: Signal = Signal(3);
    /// `SIGILL`.
    pub const ILLEGAL_INSTRUCTION: Signal = Signal(4);
    /// `SIGTRAP`.
    pub const TRAP: Signal = Signal(5);
    /// `SIGABRT`.
    pub const ABORT: Signal = Signal(6);
    /// `SIGBUS`.
    pub const BUS: Signal = Signal(7);
    /// `SIGKILL`.
    pub const KILL: Signal = Signal(9);
    /// `SIGSEGV`.
    pub const SEGMENTATION: Signal = Signal(11);
    /// `SIGPIPE`.
    pub const PIPE: Signal = Signal(13);
    /// `SIGALRM`.
    pub const ALARM: Signal = Signal(14);
    /// `SIGCHLD`.
    pub const CHILD: Signal = Signal(17);
    /// `SIGCONT`.
    pub const CONTINUE: Signal = Signal(18);
    /// `SIGSTOP`.
    pub const STOP: Signal = Signal(19);
    /// `SIGTSTP`.
    pub const SUSPEND: Signal = Signal(20);
    /// `SIGVTALRM`.
    pub const VIRTUAL_ALARM: Signal = Signal(26);
    /// `SIGPROF`.
    pub const PROFILE: Signal = Signal(27);
    /// `SIGSYS`.
    pub const BAD_CALL: Signal = Signal(31);

    /// The number.
    pub const fn number(self) -> u8 {
        self.0
    }

    /// The signal with this number, if there is one.
    pub fn new(number: u32) -> Option<Signal> {
        (1..=64).contains(&number).then_some(Signal(number as u8))
    }

    /// Whether the default action stops the process until it is continued.
    pub fn stops(self) -> bool {
        matches!(self.0, 19..=22)
    }

    /// Whether the default action leaves the process alive.
    pub fn is_harmless(self) -> bool {
        matches!(self.0, 17..=23 | 28)
    }

    /// What to call the death of a program that was sent this signal, and the particulars.
    pub fn as_problem(self) -> (&'static str, String) {
        let what = if self == Signal::ABORT {
            "aborted"
        } else {
            "killed"
        };
        (what, format!("the program received {self}"))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
                     CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
        match names.split(' ').nth(usize::from(self.0) - 1) {
            Some(name) => write!(f, "SIG{name}"),
            None => write!(f, "signal {}", self.0),
        }
    }
}
