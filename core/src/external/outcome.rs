//! The result of running a program with a command, such as QEMU, in the place of `execute`.

use std::fmt::{self, Write};
use std::process::ExitStatus;

use serde_json::json;

use crate::{Artifact, Json, Printer, Session, Statistics};

/// What a program did under an external command. Nothing counted its instructions.
#[derive(Clone, Debug)]
pub struct CommandOutcome {
    /// The command's status, or 128 and the signal that ended it.
    pub exit_code: u8,
    /// Standard output, if it was captured.
    pub output: Vec<u8>,
    /// Standard error, if it was captured.
    pub error_output: Vec<u8>,
}

impl CommandOutcome {
    pub(super) fn new(status: ExitStatus, output: Vec<u8>, error_output: Vec<u8>) -> Self {
        let signal = cfg_select! {
            unix => std::os::unix::process::ExitStatusExt::signal(&status),
            _ => None::<i32>,
        };
        let code = (status.code().or(signal.map(|signal| 128 + signal))).unwrap_or(128);
        Self {
            exit_code: code as u8,
            output,
            error_output,
        }
    }
}

impl Artifact for CommandOutcome {
    const KIND: &'static str = "command-outcome";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        for (name, bytes) in [("output", &self.output), ("error", &self.error_output)] {
            if !bytes.is_empty() {
                writeln!(out, "standard {name}")?;
            }
            for line in String::from_utf8_lossy(bytes).lines() {
                writeln!(out, "  | {line}")?;
            }
        }
        writeln!(out, "exit status   {}", self.exit_code)
    }

    fn to_json(&self, _: &Session) -> Json {
        json!({
            "exit_code": self.exit_code,
            "output": String::from_utf8_lossy(&self.output),
            "error_output": String::from_utf8_lossy(&self.error_output),
        })
    }

    fn statistics(&self, into: &mut Statistics) {
        into.insert("exit_code".into(), self.exit_code.into());
    }
}
