//! The report of a crash: the calls that were under way, as a diagnostic at the user's own line.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use callpipe_core::{Diagnostic, Origin};

/// The most callers that a crash report names.
const MAX_NOTES: usize = 6;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    /// The file's name.
    pub file: Arc<str>,
    /// The line, from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

/// A call that is under way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The instruction that was running: in all but the innermost frame, a call.
    pub address: u64,
    /// The symbol that it belongs to.
    pub function: Option<String>,
    /// Its source.
    pub origin: Origin,
    /// Its source line, which may be known from a line table where there is no origin.
    pub line: Option<SourceLine>,
    /// Whether it is the embedded C library's.
    pub in_library: bool,
}

impl Frame {
    /// The addresses of a backtrace that are worth reporting. A run of equal ones is cut to two.
    pub fn shorten(addresses: impl IntoIterator<Item = u64>) -> Vec<u64> {
        const MAX_REPORTED: usize = 256;
        let mut kept = Vec::new();
        for address in addresses {
            if kept.len() == MAX_REPORTED {
                break;
            } else if !kept.ends_with(&[address; 2]) {
                kept.push(address);
            }
        }
        kept
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.function {
            Some(function) => write!(f, "`{function}`")?,
            None => write!(f, "{:#x}", self.address)?,
        }
        // Whoever shows an origin shows its line.
        match self.line.as_ref().filter(|_| self.origin.is_none()) {
            Some(line) => write!(f, " at {line}"),
            None => Ok(()),
        }
    }
}

fn innermost_own(frames: &[Frame]) -> usize {
    (frames.iter().position(|frame| !frame.in_library)).unwrap_or(0)
}

/// The innermost line that is the user's, and words such as " in `main`" for it.
pub fn place_of(frames: &[Frame]) -> (Origin, String) {
    let own = innermost_own(frames);
    let place = match frames.get(own) {
        Some(caller) if own > 0 => {
            let mut names = frames[..own].iter().rev().flat_map(|frame| &frame.function);
            let called = names
                .next()
                .map_or("the C library".into(), |name| format!("`{name}`"));
            format!(" in {called}, called from {caller}")
        }
        Some(frame) if frame.function.is_some() => format!(" in {frame}"),
        _ => String::new(),
    };
    let origin = frames.get(own).map_or(Origin::NONE, |frame| frame.origin);
    (origin, place)
}

/// Points at the innermost line that is the user's, and names the calls around it.
pub fn crash_report(what: &str, detail: &str, frames: &[Frame]) -> Diagnostic {
    let (own, (origin, place)) = (innermost_own(frames), place_of(frames));
    let mut diagnostic = Diagnostic::fault(origin, format!("{what}{place}: {detail}"));
    let callers = frames.get(own + 1..).unwrap_or_default();
    let callers = callers
        .chunk_by(|a, b| a.address == b.address)
        .filter(|calls| !calls[0].in_library);
    for calls in callers.take(MAX_NOTES) {
        let again = if calls.len() > 1 { ", recursively" } else { "" };
        diagnostic = diagnostic.note(calls[0].origin, format!("called from {}{again}", calls[0]));
    }
    diagnostic
}

/// Says that a run has ended `count` processes, which had outlived its first by `linger`.
pub fn stragglers_warning(count: usize, linger: Duration, pass: &str) -> Diagnostic {
    let who = match count {
        1 => "1 process was".into(),
        _ => format!("{count} processes were"),
    };
    let message = format!("{who} left behind by the program, and killed");
    let help = format!(
        "`wait` for each child; others get {} s to end (`{pass}.linger-seconds`)",
        linger.as_secs_f64()
    );
    Diagnostic::warning(Origin::NONE, message).help(help)
}
