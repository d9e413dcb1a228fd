//! The artifact `outcome`: what a program did.

use std::fmt::{self, Write};

use callpipe_core::{Artifact, Json, Printer, Session, Statistics};
use serde_json::json;

use crate::crash::Frame;
use crate::ending::Ending;
use crate::profile::Profile;
use crate::timing;

/// The end of a run.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The program's own status; 128 and the signal for a fault; 124 for a limit.
    pub exit_code: u8,
    /// Whether it exited, crashed or was stopped.
    pub ending: Ending,
    /// The fault or limit in words.
    pub problem: Option<String>,
    /// After a fault or limit, the calls that were under way, the innermost first.
    pub backtrace: Vec<Frame>,
    /// How many mistakes the checkers reported. With any, `exit_code` is not 0.
    pub findings: u64,
    /// Standard output, if it was captured.
    pub output: Vec<u8>,
    /// Standard error, if it was captured.
    pub error_output: Vec<u8>,
    /// How many instructions completed; unknown for a program that ran on the host.
    pub instructions: Option<u64>,
    /// The processor time of a program that ran on the host.
    pub run_seconds: Option<f64>,
    /// How many of those were the embedded C library's; unknown for a foreign executable.
    pub library_instructions: Option<u64>,
    /// Where they were spent, if `execute.profile` asked.
    pub profile: Option<Profile>,
    /// The cycles that they took, if `execute.timing` asked.
    pub timing: Option<timing::Report>,
    /// Some steps as fields of the JSON form, if `execute.record` asked.
    pub recording: Statistics,
}

impl Artifact for Outcome {
    const KIND: &'static str = "outcome";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        for (name, bytes) in [
            ("standard output", &self.output),
            ("standard error", &self.error_output),
        ] {
            if !bytes.is_empty() {
                writeln!(out, "{name}")?;
                for line in String::from_utf8_lossy(bytes).lines() {
                    writeln!(out, "  | {line}")?;
                }
            }
        }
        if let Some(problem) = &self.problem {
            writeln!(out, "{problem}")?;
        }
        for calls in self.backtrace.chunk_by(|a, b| a.address == b.address) {
            out.mark(calls[0].origin);
            write!(out, "  in {}", calls[0])?;
            if let Some(place) = out.sources().place(calls[0].origin) {
                write!(out, " at {}:{}:{}", place.file, place.line, place.column)?;
            }
            writeln!(
                out,
                "{}",
                if calls.len() > 1 { ", recursively" } else { "" }
            )?;
        }
        out.mark(callpipe_core::Origin::NONE);
        if self.findings > 0 {
            writeln!(out, "findings      {}", self.findings)?;
        }
        writeln!(out, "exit status   {}", self.exit_code)?;
        // The time is left out, so that the text is the same in every run.
        let Some(instructions) = self.instructions else {
            return Ok(());
        };
        write!(out, "instructions  {instructions}")?;
        match self.library_instructions {
            Some(library @ 1..) => {
                writeln!(
                    out,
                    " ({} in the program, {library} in the C library)",
                    instructions - library
                )
            }
            _ => writeln!(out),
        }?;
        self.timing
            .iter()
            .try_for_each(|timing| write!(out, "{timing}"))
    }

    fn to_json(&self, _: &Session) -> Json {
        let backtrace = self.backtrace.iter().map(|frame| {
            let place = &frame.line;
            json!({
                "address": frame.address,
                "function": frame.function,
                "in_library": frame.in_library,
                "file": place.as_ref().map(|place| &*place.file),
                "line": place.as_ref().map(|place| place.line),
            })
        });
        let signal = match self.ending {
            Ending::Fault(fault) => Some(fault.signal().to_string()),
            _ => None,
        };
        let mut fields = Statistics::new();
        self.statistics(&mut fields);
        fields.extend([
            (
                "output".into(),
                String::from_utf8_lossy(&self.output).into(),
            ),
            (
                "error_output".into(),
                String::from_utf8_lossy(&self.error_output).into(),
            ),
            ("signal".into(), signal.into()),
            ("problem".into(), self.problem.clone().into()),
            ("findings".into(), self.findings.into()),
            ("backtrace".into(), backtrace.collect()),
        ]);
        fields.extend(self.recording.clone());
        fields.into()
    }

    fn statistics(&self, into: &mut Statistics) {
        into.insert("exit_code".into(), self.exit_code.into());
        into.insert("instructions".into(), self.instructions.into());
        into.insert(
            "library_instructions".into(),
            self.library_instructions.into(),
        );
        if let Some(seconds) = self.run_seconds {
            into.insert("run_seconds".into(), seconds.into());
        }
        if let Some(timing) = &self.timing {
            into.insert("cycles".into(), timing.cycles.into());
            into.insert("timing".into(), timing.to_json());
        }
        if let Some(profile) = &self.profile {
            into.insert("profile".into(), profile.to_json());
        }
    }
}
