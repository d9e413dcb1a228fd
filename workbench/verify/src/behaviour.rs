//! Runs a program, interpreted or compiled, and compares what it does.

use callpipe_core::plan::Stage;
use callpipe_core::{Diagnostic, Error, FileChanges, Name, Origin, Result};
use callpipe_interpret::{Bodies, End, Sample, Settings, hollow_out};
use callpipe_ir::Platform;
use callpipe_machine::Ending;
use callpipe_machine::memory::PAGE_SIZE;

use crate::chain::{Chain, each};
use crate::program::{Form, Program, Unit};

/// The most characters of a line of output that a report quotes.
const MAX_QUOTED: usize = 100;

/// A way to run a program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Judge {
    /// Exact about what IR means, and independent of the back end.
    Interpreter,
    /// Quick, and takes any form.
    Machine,
}

/// What a program did, on a throw-away view of the user's folders.
pub struct Run {
    pub end: End,
    pub output: Vec<u8>,
    pub error_output: Vec<u8>,
    pub files: FileChanges,
    pub steps: u64,
    pub samples: Vec<Sample>,
}

/// Lenient settings, as optimised IR needs.
pub fn settings(max_steps: u64) -> Settings {
    Settings {
        is_source: false,
        is_strict: false,
        max_steps,
        shift: 0,
        filler: 0xaa,
        sampled: None,
    }
}

impl Chain<'_> {
    /// Runs `program` with the functions that `is_interpreted` picks, by file and name, as IR.
    pub(crate) fn interpret_some(
        &self,
        program: &Program,
        settings: &Settings,
        is_interpreted: impl Fn(usize, Name) -> bool + Sync,
    ) -> Result<Run> {
        let pointer = self.session.target().service::<Platform>()?.pointer_type;
        let numbered: Vec<_> = program.iter().enumerate().collect();
        let split = each(&numbered, |&(file, unit)| {
            let Some(module) = unit.ir() else {
                return Ok((unit.clone(), None));
            };
            let (mut shell, bodies) =
                hollow_out(module, file, pointer, |name| is_interpreted(file, name))?;
            if settings.shift != 0 {
                // It moves all code and data that follow.
                let padding = format!(".text\n.zero {}", PAGE_SIZE + 16);
                shell.header.assembly.push((padding, Origin::NONE));
            }
            Ok((Unit::new(Form::Ir(shell)), Some(bodies)))
        })?;
        let (shells, bodies): (Program, Vec<_>) = split.into_iter().unzip();
        let bodies: Vec<_> = bodies.into_iter().flatten().collect();
        self.link_and_run(&shells, &self.tail[..1], &bodies, settings)
    }

    pub(crate) fn interpret(&self, program: &Program, settings: &Settings) -> Result<Run> {
        self.interpret_some(program, settings, |_, _| true)
    }

    /// Whether `program` does as `expected` with other addresses and other rubbish in memory.
    pub(crate) fn is_stable(&self, program: &Program, expected: &Expected, judge: Judge) -> bool {
        let settings = Settings {
            filler: 0,
            shift: 259 * PAGE_SIZE,
            ..settings(expected.max_steps)
        };
        let is_interpreted = |_, _| judge == Judge::Interpreter;
        let run = self.interpret_some(program, &settings, is_interpreted);
        expected.difference(run).is_none()
    }

    pub(crate) fn link_and_run(
        &self,
        program: &Program,
        tail: &[&Stage],
        bodies: &[Bodies],
        settings: &Settings,
    ) -> Result<Run> {
        let no_view = |why| Error::new(format!("cannot copy the program's files: {why}"));
        let (session, view) = self.session.with_view().map_err(no_view)?;
        let ran = callpipe_interpret::run(self.link(program, tail)?, bodies, settings, &session)?;
        Ok(Run {
            end: ran.end,
            output: ran.output,
            error_output: ran.error_output,
            files: view.changes().map_err(no_view)?,
            steps: ran.steps,
            samples: ran.samples,
        })
    }

    pub(crate) fn run(&self, program: &Program, judge: Judge, max_steps: u64) -> Result<Run> {
        let settings = &settings(max_steps);
        match judge {
            Judge::Interpreter => self.interpret(program, settings),
            Judge::Machine => self.link_and_run(program, &self.tail[..1], &[], settings),
        }
    }
}

/// What a program should do.
pub struct Expected {
    pub ending: Ending,
    pub run: Run,
    /// After this many steps, a version of it is taken to hang.
    pub max_steps: u64,
}

/// How a run differs from what was expected.
pub struct Difference {
    pub origin: Origin,
    pub text: String,
}

impl Expected {
    /// What was compared, for a program in which no fault was found.
    pub fn summary(&self) -> String {
        let bytes = self.run.output.len() + self.run.error_output.len();
        let files = match self.run.files.len() {
            0 => String::new(),
            1 => ", changes 1 file alike,".into(),
            count => format!(", changes {count} files alike,"),
        };
        let mut text = format!(
            "no fault found: as IR and as machine code, the program prints the same {bytes} bytes{files} and {}",
            describe(self.ending)
        );
        if bytes == 0 && files.is_empty() && self.ending == Ending::Exit(0) {
            text +=
                "\nit shows nothing else, so any result that it does not test itself is unchecked";
        }
        text
    }

    pub fn difference(&self, run: Result<Run>) -> Option<Difference> {
        let at = |what: &str, said: Diagnostic| Difference {
            origin: said.origin,
            text: format!("{what}: {}", said.message),
        };
        let run = match run {
            Ok(run) => run,
            Err(error) => {
                let unknown = || Diagnostic::error(Origin::NONE, "a pass failed");
                let said = error.into_diagnostic().unwrap_or_else(unknown);
                return Some(at("the program cannot be built", said));
            }
        };
        let text = match run.end {
            End::Undefined(said) => return Some(at("the program has undefined behaviour", *said)),
            End::StackOverflow => "the program overflows its stack".into(),
            End::Process(ending) if !is_same(ending, self.ending) => {
                let (now, before) = (describe(ending), describe(self.ending));
                format!("the program {now}, where the source {before}")
            }
            End::Process(_) => first_difference("output", &self.run.output, &run.output)
                .or_else(|| {
                    first_difference("error output", &self.run.error_output, &run.error_output)
                })
                .or_else(|| file_difference(&self.run.files, &run.files))?,
        };
        let origin = Origin::NONE;
        Some(Difference { origin, text })
    }
}

/// Faults are the same if their signals are, wherever they happen.
fn is_same(a: Ending, b: Ending) -> bool {
    match (a, b) {
        (Ending::Fault(a), Ending::Fault(b)) => a.signal() == b.signal(),
        _ => a == b,
    }
}

fn describe(ending: Ending) -> String {
    match ending {
        Ending::Exit(status) => format!("exits with {status}"),
        Ending::Fault(fault) => format!("is killed by {}", fault.signal()),
        Ending::Limit(_) => "does not end".into(),
    }
}

fn file_difference(expected: &FileChanges, actual: &FileChanges) -> Option<String> {
    let mut paths = expected.keys().chain(actual.keys());
    let path = paths.find(|&path| expected.get(path) != actual.get(path))?;
    let [expected, actual] = [expected, actual].map(|it| it.get(path).map_or("untouched", |it| it));
    Some(format!(
        "the file {path:?} is {actual}, and should be {expected}"
    ))
}

fn first_difference(stream: &str, expected: &[u8], actual: &[u8]) -> Option<String> {
    if expected == actual {
        return None;
    }
    let same = expected
        .iter()
        .zip(actual)
        .take_while(|(a, b)| a == b)
        .count();
    let lines = || expected[..same].split(|&byte| byte == b'\n');
    let column = lines().next_back().map_or(0, <[u8]>::len);
    let start = same - column.min(MAX_QUOTED / 2);
    let quote = |all: &[u8]| match all[start..].split_inclusive(|&byte| byte == b'\n').next() {
        Some(line) => format!("\"{}\"", line[..line.len().min(MAX_QUOTED)].escape_ascii()),
        None => "missing".into(),
    };
    let (number, expected, actual) = (lines().count(), quote(expected), quote(actual));
    Some(format!(
        "line {number} of the {stream} is {actual}, and should be {expected}"
    ))
}
