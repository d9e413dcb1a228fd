//! The pass `execute`: runs a process under Linux or a simulator's environment, and explains how it ended.

use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::time::Duration;

use callpipe_core::{
    About, Context, Diagnostic, Error, Origin, Pass, Registration, Result, register,
};
use callpipe_debug::convention::StrictCheck;
use callpipe_debug::gdb::{self, Debuggee};
use callpipe_debug::{AlignmentCheck, Counts, MemoryTrace, Recorder, Trace, Window};
use callpipe_guest::memory::{MapError, Memory};
use callpipe_guest::{
    DEFAULT_MEMORY, Ending, Fault, Interrupts, LINGER, Limit, Outcome, Signal, crash_report,
};
use callpipe_linux::{Heap, Kernel, Schedule};
use callpipe_load::{Process, Simulator, SourceMap, Symbols, Verdict};
use callpipe_simulator::hart::vector::Vlen;
use callpipe_simulator::timing::{FiveStage, Model, Processor};
use callpipe_simulator::{Engine, LibraryCode, Linux, Machine, Personality};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_arena::Arena;

use crate::conclusion::Conclusion;
use crate::family::{Family, Relatives};
use crate::member::Program;

/// The options of `execute`.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ExecuteOptions {
    /// How instructions are run. Unset, it is the translator wherever the host can use it.
    pub engine: Option<Engine>,
    /// Stops the program with status 124 after this many instructions.
    pub max_instructions: Option<u64>,
    /// Stops the program with status 124 when it maps more than this many bytes besides its
    /// stack. Unset, allocations beyond 4 GiB fail and the program goes on.
    pub max_memory: Option<u64>,
    /// Stops the program with status 124 when it wants more processes at once. Unset, it is 256.
    pub max_processes: Option<u32>,
    /// The same for the threads of all processes together. Unset, it is 2048.
    pub max_threads: Option<u32>,
    /// How long other processes may go on after the first has ended. Unset, it is 3.
    pub linger_seconds: Option<f64>,
    /// A folder in the sandbox that the program also sees as `/bin`, for it to run what is there.
    pub bin: Option<PathBuf>,
    /// The average number of instructions that a thread runs before the next. Unset, it is 100000.
    pub turn: Option<u32>,
    /// Chooses another interleaving of threads and processes, with shorter turns. Unset, it is 0.
    pub seed: Option<u64>,
    /// The bits in a vector register: a power of two from 128 to 65536. Unset, it is 128.
    pub vlen: Option<u32>,
    /// Writes each instruction to standard error, with its effects and its source line.
    #[serde(default)]
    pub trace: bool,
    /// Counts the instructions of each function, source line, loop and block.
    #[serde(default)]
    pub profile: bool,
    /// Keeps this many steps, with their effects, in the JSON of the outcome.
    pub record: Option<u32>,
    /// With `record`: how many steps to pass over first. Unset, it is 0.
    pub record_from: Option<u64>,
    /// With `record`: waits further for a step in one of these, each `FILE:LINE` or `FILE`.
    #[serde(default)]
    pub record_at: Vec<String>,
    /// With `record`: waits further for that, or for a step with at most this many calls under way.
    pub record_depth: Option<u32>,
    /// With `record`: stops the program with status 124 after the last step that is kept.
    #[serde(default)]
    pub record_stops: bool,
    /// Reports where hand-written code breaks the calling convention, and then never exits 0.
    #[serde(default)]
    pub check_convention: bool,
    /// Makes any misaligned load or store a bus error.
    #[serde(default)]
    pub trap_misaligned: bool,
    /// Counts cycles on a model of a processor, which the options that follow describe.
    pub timing: Option<Model>,
    /// The processor that `timing` models.
    #[serde(flatten)]
    pub processor: Processor,
}

impl ExecuteOptions {
    pub(crate) fn schedule(&self) -> Schedule {
        let usual = Schedule::default();
        Schedule {
            turn: self.turn.unwrap_or(usual.turn),
            seed: self.seed.unwrap_or(usual.seed),
            max_processes: self.max_processes.unwrap_or(usual.max_processes),
            max_threads: self.max_threads.unwrap_or(usual.max_threads),
            ..usual
        }
    }

    /// Whether anything is to see each instruction.
    fn watches(&self, cx: &Context) -> bool {
        (self.trace || self.profile || self.check_convention || self.trap_misaligned)
            || (self.record.is_some() || self.timing.is_some())
            || (cx.guest().debugger_port.is_some() || cx.guest().memory_trace.is_some())
    }

    fn linger(&self) -> Result<Duration> {
        let linger = self.linger_seconds.map(Duration::try_from_secs_f64);
        (linger.unwrap_or(Ok(LINGER)))
            .map_err(|_| Error::new("`execute.linger-seconds` must be a time of 0 or more"))
    }

    /// An empty memory for the process, with its limit.
    pub(crate) fn memory_for(&self, process: &Process) -> io::Result<Memory> {
        let mut memory = Memory::new(process.hart.xlen.bits())?;
        let limit = self.max_memory.unwrap_or(DEFAULT_MEMORY);
        memory.set_limit(limit.saturating_add(process.heap.stack_size));
        Ok(memory)
    }

    /// The watcher that `record` asks for.
    fn recorder(&self, process: &Process, cx: &Context) -> Result<Option<Recorder>> {
        let Some(steps) = self.record else {
            let starts = self.record_from.is_some() || self.record_depth.is_some();
            if starts || self.record_stops || !self.record_at.is_empty() {
                let message = "options describe a recording, but `execute.record` is not set";
                return Err(Error::new(message));
            }
            return Ok(None);
        };
        let mut addresses = Vec::new();
        for place in &self.record_at {
            let code = Window::code_of(place, process, cx.sources());
            if code.is_empty() {
                let message = format!("no code comes from `{place}`, so no recording starts there");
                cx.report(Diagnostic::warning(Origin::NONE, message));
            }
            addresses.extend(code);
        }
        let window = Window {
            from: self.record_from.unwrap_or(0),
            at: (!self.record_at.is_empty()).then_some(addresses),
            depth: self.record_depth.map(|depth| depth as usize),
            pauses: self.record_stops,
        };
        let recorder = Recorder::new(steps, window, &process.hart, &self.processor);
        recorder.map(Some).map_err(Error::new)
    }

    /// The watcher that `timing` asks for.
    pub fn timer(&self) -> Result<Option<FiveStage>> {
        match self.timing {
            Some(Model::FiveStage) => FiveStage::new(&self.processor)
                .map(Some)
                .map_err(Error::new),
            None if self.processor == Processor::default() => Ok(None),
            None => Err(Error::new(
                "options describe a processor, but `execute.timing` is not set",
            )),
        }
    }
}

/// Runs a process.
pub struct Execute;

register!(Registration::pass::<Execute>());

impl Pass for Execute {
    const ABOUT: About = About::new("execute", "Runs the process, in a sandbox.").only_for("riscv");
    type In = Process;
    type Out = Outcome;
    type Options = ExecuteOptions;

    fn run(process: Process, options: &ExecuteOptions, cx: &Context) -> Result<Outcome> {
        let cannot_run = |why: &dyn std::fmt::Display| {
            Error::new(format!("cannot run `{}`: {why}", process.executable.name))
        };
        let bits = process.hart.xlen.bits();
        let mut memory = options.memory_for(&process).map_err(|error| {
            cannot_run(&format!(
                "the host refuses to reserve its address space: {error}"
            ))
        })?;
        let heap = Heap {
            limit_stops: options.max_memory.is_some(),
            ..process.heap
        };
        let mut linux =
            Linux::new(Kernel::new(cx.guest(), bits, heap).map_err(|error| cannot_run(&error))?);
        linux.kernel.show_program(&process.path, &process.own_files);
        if let Some(folder) = &options.bin {
            (linux.kernel.show_as_bin(cx.guest(), folder)).map_err(|error| cannot_run(&error))?;
        }
        let filled = process.fill(&mut memory);

        let mut machine = Machine::new(process.hart.clone(), memory);
        if let Some(bits) = options.vlen {
            machine.hart.set_vlen(Vlen::new(bits).ok_or_else(|| {
                Error::new(format!(
                    "`execute.vlen` must be a power of two from 128 to 65536, not {bits}"
                ))
            })?);
        }
        machine.library = LibraryCode::new(process.library_code());
        let (mut counts, mut timer) = (options.profile.then(Counts::default), options.timer()?);
        let mut recorder = options.recorder(&process, cx)?;
        let lines = SourceMap::new(&process, cx.sources());
        let mut check = (options.check_convention).then(|| StrictCheck::new(&process, &lines));
        let linger = options.linger()?;
        let (processes, maps) = (Arena::new(), Arena::new());
        let mut relatives = Relatives::default();
        let mut run = |machine: &mut Machine, personality: &mut dyn Personality, is_linux| {
            let watchers = (&mut counts, &mut timer, &mut check, &mut recorder);
            run_to_end(
                &process,
                machine,
                (personality, is_linux),
                watchers,
                options,
                cx,
            )
            .map_err(|error| cannot_run(&error))
        };
        let conclusion = match filled {
            Ok(()) => {
                let mut started;
                let first: &mut dyn Simulator = match &process.environment {
                    Some(environment) => {
                        started = environment.start(&process, &lines, &mut linux);
                        &mut *started
                    }
                    None => &mut linux,
                };
                let ending = if first.linux().is_some() {
                    let program = Program {
                        process: &process,
                        lines: &lines,
                    };
                    let mut family =
                        Family::new(first, program, (&processes, &maps), linger, options, cx);
                    let ending = run(&mut machine, &mut family, true)?;
                    relatives = family
                        .finish(&machine)
                        .map_err(|error| cannot_run(&error))?;
                    ending
                } else {
                    run(&mut machine, first, false)?
                };
                relatives.conclusion.take().unwrap_or_else(|| {
                    let verdict = first.finish(ending, &mut machine);
                    let linux = first.linux().map(|linux| &*linux);
                    Conclusion::new(verdict, &process, &mut machine, linux, options, cx)
                })
            }
            Err(MapError::OverLimit) => {
                let verdict = Verdict {
                    backtrace: Some(Vec::new()),
                    ..Ending::Limit(Limit::Memory).into()
                };
                let mut conclusion =
                    Conclusion::new(verdict, &process, &mut machine, None, options, cx);
                let problem = conclusion.problem.iter();
                conclusion.diagnostics = problem
                    .map(|(what, detail)| crash_report(what, detail, &[]))
                    .collect();
                conclusion
            }
            Err(_) => return Err(cannot_run(&"the host has too little memory")),
        };
        let (violations, mut diagnostics) = check.map(StrictCheck::finish).unwrap_or_default();
        diagnostics.append(&mut relatives.diagnostics);
        for what in linux.kernel.refusals() {
            let message = format!("the program asked for {what}, which callpipe does not provide");
            diagnostics.push(Diagnostic::warning(Origin::NONE, message));
        }
        if relatives.instructions > 0 && options.watches(cx) {
            let message = format!(
                "only the first program was watched; the {} instructions of those that it started \
                 were counted, but not traced, profiled, timed or debugged",
                relatives.instructions
            );
            diagnostics.push(Diagnostic::warning(Origin::NONE, message));
        }
        for found in diagnostics.into_iter().chain(conclusion.diagnostics) {
            cx.report(found);
        }
        let Conclusion {
            ending,
            problem,
            backtrace,
            ..
        } = conclusion;
        let findings = conclusion.findings + relatives.findings + violations;

        let with_mapped =
            (options.profile).then(|| process.with_mapped(linux.kernel.mapped_code()));
        let process = with_mapped.as_ref().unwrap_or(&process);
        let lines = SourceMap::new(process, cx.sources());
        let captured = linux.kernel.finish();
        Ok(Outcome {
            exit_code: ending.exit_code().max((findings > 0).into()),
            ending,
            problem: problem.map(|(what, detail)| format!("{what}: {detail}")),
            backtrace,
            findings,
            profile: counts.map(|counts| counts.profile(&Symbols::of(process), &lines)),
            timing: timer.map(|timer| timer.report()),
            recording: recorder
                .map(|recorder| recorder.to_json(&Symbols::of(process), &lines))
                .unwrap_or_default(),
            output: captured.output,
            error_output: captured.error,
            instructions: Some(machine.hart.instructions + relatives.instructions),
            run_seconds: None,
            library_instructions: process
                .executable
                .library
                .as_ref()
                .map(|_| machine.hart.library_instructions + relatives.library_instructions),
        })
    }
}

/// Runs the program on an engine; or step by step, if anything is to see each instruction.
fn run_to_end(
    process: &Process,
    machine: &mut Machine,
    (personality, is_linux): (&mut dyn Personality, bool),
    (counts, timer, check, recorder): (
        &mut Option<Counts>,
        &mut Option<FiveStage>,
        &mut Option<StrictCheck>,
        &mut Option<Recorder>,
    ),
    options: &ExecuteOptions,
    cx: &Context,
) -> io::Result<Ending> {
    let (limit, guest) = (options.max_instructions, cx.guest());
    let mut trace = (options.trace).then(|| {
        Trace::new(
            BufWriter::new(callpipe_core::host::standard_error()),
            process,
            cx.sources(),
        )
    });
    let mut alignment = options.trap_misaligned.then(AlignmentCheck::default);
    let accesses = guest.memory_trace.as_ref().map(|path| {
        let unwritable =
            |why| io::Error::other(format!("cannot write `{}`: {why}", path.display()));
        std::fs::File::create(path)
            .map(BufWriter::new)
            .map_err(unwritable)
    });
    let mut accesses = accesses.transpose()?.map(MemoryTrace::new);
    let has_witnesses = trace.is_some()
        || accesses.is_some()
        || counts.is_some()
        || check.is_some()
        || recorder.is_some()
        || alignment.is_some();
    let mut traces = (&mut trace, &mut accesses);
    let mut witnesses = (&mut (&mut alignment, &mut traces), &mut *recorder);
    let mut watchers = (&mut (&mut witnesses, check), &mut (counts, &mut *timer));
    if let Some(port) = guest.debugger_port {
        if callpipe_core::host::IS_BROWSER {
            return Err(io::Error::other("the GDB server cannot run in a browser"));
        }
        let connection = gdb::accept(port).map_err(|why| {
            io::Error::other(format!("cannot wait for GDB on port {port}: {why}"))
        })?;
        let debuggee = Debuggee::new(process, machine, personality, limit, &mut watchers);
        if let Some(ending) = debuggee.serve(connection)? {
            return Ok(ending);
        }
    }
    let catch = if is_linux {
        Interrupts::catch_all
    } else {
        Interrupts::catch
    };
    machine.interrupts = guest.receives_interrupts.then(catch).flatten();
    let ending = if has_witnesses {
        machine.watch(personality, limit, &mut watchers)
    } else if let Some(timer) = timer {
        // Timing alone has a loop of its own, since it is used on long runs.
        machine.watch(personality, limit, timer)
    } else {
        return machine.run(
            options.engine.unwrap_or_else(Engine::fastest),
            personality,
            limit,
        );
    };
    accesses.map_or(Ok(()), MemoryTrace::finish)?;
    if ending.is_none() && recorder.as_ref().is_some_and(Recorder::has_paused) {
        return Ok(Ending::Limit(Limit::Instructions));
    }
    // Otherwise only a misaligned access pauses the program, or a trace that nobody reads any more.
    let fault = match alignment.and_then(|check| check.found) {
        Some(address) => Fault::MisalignedAtomic(address),
        None => Fault::Signal(Signal::PIPE),
    };
    Ok(ending.unwrap_or(Ending::Fault(fault)))
}
