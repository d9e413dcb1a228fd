//! What takes the place of Linux for a program that was written for a teaching simulator.
//!
//! A loader puts an [`Environment`] in the process, and `execute` starts it. So every option of
//! `execute` serves such a program too, and its files and streams are still the sandbox's.

use callpipe_core::{Diagnostic, Note};
use callpipe_guest::memory::Memory;
use callpipe_guest::{Ending, Frame};
use callpipe_simulator::hart::Hart;
use callpipe_simulator::{Linux, Machine, Personality, Turn};

use crate::process::Process;
use crate::source_map::SourceMap;

/// The settings of a simulator, as the loader has chosen them.
pub trait Environment: Send + Sync {
    /// The simulator's name.
    fn name(&self) -> &'static str;

    /// Prepares for a run. `linux` has the streams, the files and the clock.
    fn start<'a>(
        &'a self,
        process: &'a Process,
        lines: &'a SourceMap<'a>,
        linux: &'a mut Linux,
    ) -> Box<dyn Simulator + 'a>;

    /// The same for a program that another has started with `execve`.
    fn start_again<'a>(
        &'a self,
        _process: &'a Process,
        _lines: &'a SourceMap<'a>,
        linux: Linux,
    ) -> Box<dyn Simulator + 'a> {
        Box::new(linux)
    }
}

/// An [`Environment`] during one run.
pub trait Simulator: Personality {
    /// Has the last word on the run.
    fn finish(&mut self, ending: Ending, machine: &mut Machine) -> Verdict;

    /// The [`Linux`] that it passes calls on to. With one, the program can have threads and children.
    fn linux(&mut self) -> Option<&mut Linux> {
        None
    }

    /// Does [`Linux::begin_turn`], after which `hart.thread` may be another.
    fn begin_turn(&mut self, hart: &mut Hart, memory: &mut Memory) -> Turn {
        (self.linux()).map_or(Turn::Begun, |linux| linux.begin_turn(hart, memory))
    }

    /// Says who holds the lock whose word is at that address, for the report of a deadlock.
    fn holders(&self, _lock: u64, _memory: &Memory) -> Vec<Note> {
        Vec::new()
    }

    /// What serves the copy of the process that `fork` has made, given its `Linux`.
    fn fork<'a>(&self, linux: Linux) -> Box<dyn Simulator + 'a>
    where
        Self: 'a,
    {
        Box::new(linux)
    }
}

impl Simulator for Linux {
    fn finish(&mut self, ending: Ending, _: &mut Machine) -> Verdict {
        ending.into()
    }

    fn linux(&mut self) -> Option<&mut Linux> {
        Some(self)
    }
}

/// How a run ended, in the view of whatever served it.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// The ending.
    pub ending: Ending,
    /// The name of a fault and its particulars, where Linux's words would not fit.
    pub problem: Option<(&'static str, String)>,
    /// How many mistakes were reported without stopping the program.
    pub findings: u64,
    /// What else to tell the user.
    pub diagnostics: Vec<Diagnostic>,
    /// The calls under way, if one of `diagnostics` is already the report of `problem`.
    pub backtrace: Option<Vec<Frame>>,
}

impl From<Ending> for Verdict {
    fn from(ending: Ending) -> Verdict {
        Verdict {
            ending,
            problem: None,
            findings: 0,
            diagnostics: Vec::new(),
            backtrace: None,
        }
    }
}
