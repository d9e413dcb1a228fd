//! The pass `execute`: runs a process until it stops, and prints the report of `yis`.

use std::io::{self, BufWriter, Write};

use callpipe_core::{
    About, Context, Diagnostic, Error, Json, Origin, Pass, Registration, Result, register,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::instruction::{Code, Instruction, REGISTERS};
use crate::outcome::{Outcome, describe};
use crate::pipe::{Passage, Pipe, Stalls};
use crate::process::Process;
use crate::step::{Effects, State, Stop};

/// Each recorded step takes some kilobytes.
const MOST_RECORDED: u64 = 100_000;

struct Execute;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Model {
    /// PIPE.
    #[serde(alias = "pipe")]
    FiveStage,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// Stops the program with status 124 after this many steps.
    max_instructions: u64,
    /// Writes each instruction to standard error, with its effects and its source line.
    trace: bool,
    /// Counts the instructions of each source line.
    profile: bool,
    /// Writes the cycles and CPI of the book's PIPE to standard error.
    timing: Option<Model>,
    /// Keeps the state after each of the first steps, up to this many, in the outcome's JSON.
    record: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_instructions: 10_000,
            trace: false,
            profile: false,
            timing: None,
            record: 0,
        }
    }
}

register!(Registration::pass::<Execute>());

impl Pass for Execute {
    const ABOUT: About = About::new("execute", "Runs a Y86-64 process, and reports what changed")
        .only_for(crate::FAMILY);
    type In = Process;
    type Out = Outcome;
    type Options = Options;

    fn run(process: Process, options: &Options, cx: &Context) -> Result<Outcome> {
        let guest = cx.guest();
        if guest.debugger_port.is_some() || !guest.arguments.is_empty() {
            return Err(Error::new(
                "a Y86-64 program takes no arguments, and GDB does not know its machine",
            ));
        } else if options.record > MOST_RECORDED {
            return Err(Error::new(format!(
                "`execute.record` can be at most {MOST_RECORDED}"
            )));
        }
        let counts = vec![0; process.origins.len()];
        let mut run = Run {
            process: &process,
            options,
            cx,
            state: process.state.clone(),
            pipe: Pipe::default(),
            counts,
            steps: 0,
            recorded: Vec::new(),
            callees: Vec::new(),
        };
        let cannot_write = |why| Error::new(format!("cannot write what the program did: {why}"));
        let mut errors = BufWriter::new(callpipe_core::host::standard_error());
        let stop = run.until_it_stops(&mut errors).map_err(cannot_write)?;

        let profile = options.profile.then(|| run.profile());
        let mut outcome = Outcome::new(&process.state, &run.state, run.steps, stop);
        (outcome.profile, outcome.steps) = (profile, run.recorded);
        outcome.first_registers = registers_of(&process.state);
        outcome.pipe = options.timing.map(|Model::FiveStage| run.pipe);
        if !guest.capture_output {
            errors.flush().map_err(cannot_write)?;
            io::stdout()
                .write_all(outcome.output.as_bytes())
                .map_err(cannot_write)?;
            write!(errors, "{}", outcome.measurements()).map_err(cannot_write)?;
        }
        let origin = process
            .origins
            .get(run.state.pc as usize)
            .copied()
            .unwrap_or(Origin::NONE);
        match stop {
            Some(Stop::Halt) => {}
            Some(stop) => cx.report(Diagnostic::fault(origin, describe(stop).to_lowercase())),
            None => {
                let message = format!(
                    "limit reached: the program has not halted after {} steps",
                    run.steps
                );
                cx.report(
                    Diagnostic::fault(origin, message)
                        .help("`--set execute.max-instructions=N` allows more"),
                );
            }
        }
        Ok(outcome)
    }
}

struct Run<'a> {
    process: &'a Process,
    options: &'a Options,
    cx: &'a Context<'a>,
    state: State,
    pipe: Pipe,
    /// How often each address has run.
    counts: Vec<u64>,
    steps: u64,
    recorded: Vec<Json>,
    /// While steps are recorded, the target of each call that has not returned.
    callees: Vec<u64>,
}

impl Run<'_> {
    /// `None` if the limit comes first.
    fn until_it_stops(&mut self, trace: &mut impl Write) -> io::Result<Option<Stop>> {
        while self.steps < self.options.max_instructions {
            let (address, registers, flags) =
                (self.state.pc, self.state.registers, self.state.flags);
            let instruction = self.state.fetch();
            let result = instruction.and_then(|instruction| self.state.perform(instruction));
            let (instruction, effects) = (instruction.ok(), result.unwrap_or_default());
            let stalls = self.pipe.stalls;
            let passage = self.pipe.advance(instruction, effects.falls_through);
            self.counts
                .get_mut(address as usize)
                .into_iter()
                .for_each(|count| *count += 1);
            self.steps += 1;
            if self.steps <= self.options.record {
                self.record(address, instruction, effects, passage, stalls);
            }
            if self.options.trace {
                let changed = REGISTERS
                    .iter()
                    .zip(registers)
                    .zip(self.state.registers)
                    .filter(|((_, old), new)| old != new);
                let mut changes =
                    Vec::from_iter(changed.map(|((name, _), new)| format!("{name} = {new:#x}")));
                changes.extend(
                    effects
                        .stored
                        .map(|stored| format!("[{:#x}] = {:#x}", stored.address, stored.new)),
                );
                changes.extend((flags != self.state.flags).then(|| self.state.flags.to_string()));
                let place = self
                    .place(address)
                    .map_or(String::new(), |(file, line)| format!("{file}:{line}"));
                writeln!(
                    trace,
                    "{address:#05x}  {:28}  {:40}  {place}",
                    text_of(instruction),
                    changes.join(", ")
                )?;
            }
            if let Err(stop) = result {
                return Ok(Some(stop));
            }
        }
        Ok(None)
    }

    fn place(&self, address: u64) -> Option<(String, u32)> {
        let place = self
            .cx
            .sources()
            .place(*self.process.origins.get(address as usize)?)?;
        Some((place.file.to_string(), place.line))
    }

    fn record(
        &mut self,
        address: u64,
        instruction: Option<Instruction>,
        effects: Effects,
        passage: Passage,
        earlier: Stalls,
    ) {
        let stored = effects.stored.map(|stored| json!({ "address": stored.address, "old": hex(stored.old), "new": hex(stored.new) }));
        let (file, line) = self.place(address).unzip();
        let function = self.process.labels.get(self.callees.last().unwrap_or(&0));
        let flow = match instruction.map(|instruction| instruction.code) {
            Some(Code::Call) => {
                self.callees.push(self.state.pc);
                Some("call")
            }
            Some(Code::Return) => {
                self.callees.pop();
                Some("return")
            }
            _ => None,
        };
        self.recorded.push(json!({
            "address": address,
            "text": text_of(instruction),
            "file": file,
            "line": line,
            "flow": flow,
            "function": function,
            "registers": registers_of(&self.state),
            "memory": Json::from_iter(stored),
            "stages": passage,
            "stalls": Json::from_iter(self.pipe.stalls.since(earlier)),
        }));
    }

    /// The file, line and count of each line that ran.
    fn profile(&self) -> Vec<(String, u32, u64)> {
        let ran = (0..).zip(&self.counts).filter(|&(_, &count)| count > 0);
        ran.filter_map(|(address, &count)| {
            self.place(address).map(|(file, line)| (file, line, count))
        })
        .collect()
    }
}

fn hex(number: u64) -> String {
    format!("{number:#x}")
}

fn registers_of(state: &State) -> Json {
    let others = [
        ("pc", state.pc),
        ("ZF", state.flags.zero.into()),
        ("SF", state.flags.sign.into()),
        ("OF", state.flags.overflow.into()),
    ];
    let all = REGISTERS.into_iter().zip(state.registers).chain(others);
    all.map(|(name, value)| (name, hex(value))).collect()
}

fn text_of(instruction: Option<Instruction>) -> String {
    instruction.map_or("(no instruction)".into(), |instruction| {
        instruction.to_string()
    })
}
