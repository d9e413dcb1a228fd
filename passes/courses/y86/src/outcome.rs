//! The artifact `outcome`: the report of `yis`, and whatever was measured.

use std::fmt::{self, Write};

use callpipe_core::{Artifact, Json, Printer, Session, Statistics};
use serde_json::json;

use crate::instruction::REGISTERS;
use crate::pipe::Pipe;
use crate::step::{State, Stop};

pub struct Outcome {
    pub output: String,
    exit_code: u8,
    instructions: u64,
    pub pipe: Option<Pipe>,
    /// The file, line and count of each line that ran.
    pub profile: Option<Vec<(String, u32, u64)>>,
    pub first_registers: Json,
    pub steps: Vec<Json>,
}

/// In the words of `yis`.
pub fn describe(stop: Stop) -> String {
    match stop {
        Stop::Halt => "Halted".into(),
        Stop::FetchAddress => "Invalid instruction address".into(),
        Stop::DataAddress(address) => format!("Invalid data address {address:#x}"),
        Stop::StackAddress(address) => format!("Invalid stack address {address:#x}"),
        Stop::Operation(byte) => format!("Invalid instruction {byte:02x}"),
        Stop::Register => "Invalid register ID 0xf".into(),
    }
}

impl Outcome {
    /// The end of a run that went from `first` to `last`; with no `stop`, it reached its limit.
    pub fn new(first: &State, last: &State, steps: u64, stop: Option<Stop>) -> Self {
        // A fault gives the status of its signal on Linux.
        let (status, exit_code) = match stop {
            None => ("AOK", 124),
            Some(Stop::Halt) => ("HLT", 0),
            Some(Stop::Operation(_) | Stop::Register) => ("INS", 128 + 4),
            Some(_) => ("ADR", 128 + 11),
        };
        let State { pc, flags, .. } = last;
        let change = |name: &str, old, new| {
            (old != new).then(|| format!("{name}:\t{old:#018x}\t{new:#018x}\n"))
        };
        let registers = (0..REGISTERS.len()).filter_map(|index| {
            change(
                REGISTERS[index],
                first.registers[index],
                last.registers[index],
            )
        });
        let words = (0..first.memory.len() as u64).step_by(8);
        let words = words.filter_map(|address| {
            change(
                &format!("{address:#06x}"),
                first.load(address)?,
                last.load(address)?,
            )
        });

        let fault = stop.filter(|&stop| stop != Stop::Halt);
        let mut output = fault.map_or(String::new(), |fault| {
            format!("PC = {pc:#x}, {}\n", describe(fault))
        });
        output +=
            &format!("Stopped in {steps} steps at PC = {pc:#x}.  Status '{status}', CC {flags}\n");
        output += &format!(
            "Changes to registers:\n{}\nChanges to memory:\n{}",
            String::from_iter(registers),
            String::from_iter(words)
        );
        Self {
            output,
            exit_code,
            instructions: steps,
            pipe: None,
            profile: None,
            first_registers: Json::Null,
            steps: Vec::new(),
        }
    }

    fn cpi(&self, pipe: &Pipe) -> f64 {
        pipe.cycles() as f64 / self.instructions.max(1) as f64
    }

    /// The profile, and the last line of `psim`, as far as they were asked for.
    pub fn measurements(&self) -> String {
        let lines = self
            .profile
            .iter()
            .flatten()
            .map(|(file, line, count)| format!("{count:>12}  {file}:{line}\n"));
        let cpi = self.pipe.iter().map(|pipe| {
            format!(
                "CPI: {} cycles/{} instructions = {:.2}\n",
                pipe.cycles(),
                self.instructions,
                self.cpi(pipe)
            )
        });
        lines.chain(cpi).collect()
    }
}

impl Artifact for Outcome {
    const KIND: &'static str = "outcome";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        write!(out, "{}{}", self.output, self.measurements())
    }

    fn to_json(&self, _: &Session) -> Json {
        let mut fields = Statistics::new();
        self.statistics(&mut fields);
        fields.insert("output".into(), self.output.clone().into());
        fields.insert("first_registers".into(), self.first_registers.clone());
        fields.insert("steps".into(), self.steps.clone().into());
        fields.into()
    }

    fn statistics(&self, into: &mut Statistics) {
        into.insert("exit_code".into(), self.exit_code.into());
        into.insert("instructions".into(), self.instructions.into());
        if let Some(pipe) = &self.pipe {
            into.insert("cycles".into(), pipe.cycles().into());
            into.insert(
                "timing".into(),
                json!({ "cpi": self.cpi(pipe), "stalls": pipe.stalls }),
            );
        }
        if let Some(profile) = &self.profile {
            let lines = profile.iter().map(
                |(file, line, count)| json!({ "file": file, "line": line, "instructions": count }),
            );
            into.insert("profile".into(), json!({ "lines": Json::from_iter(lines) }));
        }
    }
}
