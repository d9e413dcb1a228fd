//! The pass `execute`: runs a process under Linux or a simulator's environment, and explains how it ended.

use std::io::{self, BufWriter};

use callpipe_core::{
    About, Context, Diagnostic, Error, Origin, Pass, Registration, Result, register,
};
use callpipe_debug::convention::StrictCheck;
use callpipe_debug::gdb::{self, Debuggee};
use callpipe_debug::{AlignmentCheck, Counts, MemoryTrace, Recorder, Trace, Unwinder};
use callpipe_guest::memory::{Access, MapError, Memory, MemoryFault, PAGE_SIZE};
use callpipe_guest::{
    DEFAULT_MEMORY, Ending, Fault, Interrupts, Limit, Outcome, Signal, crash_report,
};
use callpipe_linux::{Heap, Kernel};
use callpipe_load::{Library, Process, SourceMap, Symbols, Verdict};
use callpipe_riscv::isa::{custom, reg};
use callpipe_simulator::hart::vector::Vlen;
use callpipe_simulator::timing::{FiveStage, Model, Processor};
use callpipe_simulator::{Engine, LibraryCode, Linux, Machine, Personality};
use rustix::process::{Resource, getrlimit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// The bits in a vector register: a power of two from 128 to 65536. Unset, it is 128.
    pub vlen: Option<u32>,
    /// Writes each instruction to standard error, with its effects and its source line.
    #[serde(default)]
    pub trace: bool,
    /// Counts the instructions of each function, source line, loop and block.
    #[serde(default)]
    pub profile: bool,
    /// Keeps this many of the first steps, with their effects, in the JSON of the outcome.
    pub record: Option<u32>,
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

    fn run(mut process: Process, options: &ExecuteOptions, cx: &Context) -> Result<Outcome> {
        let cannot_run = |why: &dyn std::fmt::Display| {
            Error::new(format!("cannot run `{}`: {why}", process.executable.name))
        };
        let bits = process.hart.xlen.bits();
        let mut memory = Memory::new(bits).map_err(|error| {
            cannot_run(&format!(
                "the host refuses to reserve its address space: {error}"
            ))
        })?;
        memory.set_limit(
            options
                .max_memory
                .unwrap_or(DEFAULT_MEMORY)
                .saturating_add(process.heap.stack_size),
        );
        let heap = Heap {
            limit_stops: options.max_memory.is_some(),
            ..process.heap
        };
        let mut linux =
            Linux::new(Kernel::new(cx.guest(), bits, heap).map_err(|error| cannot_run(&error))?);
        linux.kernel.show_program(&process.path, &process.own_files);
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
        let recorder =
            (options.record).map(|steps| Recorder::new(steps, &machine.hart, &options.processor));
        let mut recorder = recorder.transpose().map_err(Error::new)?;
        let lines = SourceMap::new(&process, cx.sources());
        let mut check = (options.check_convention).then(|| StrictCheck::new(&process, &lines));
        let mut run = |machine: &mut Machine, personality: &mut dyn Personality| {
            let watchers = (&mut counts, &mut timer, &mut check, &mut recorder);
            run_to_end(&process, machine, personality, watchers, options, cx)
                .map_err(|error| cannot_run(&error))
        };
        let verdict: Verdict = match (filled, &process.environment) {
            (Ok(()), None) => run(&mut machine, &mut linux)?.into(),
            (Ok(()), Some(environment)) => {
                let mut simulator = environment.start(&process, &lines, &mut linux);
                let ending = run(&mut machine, &mut *simulator)?;
                simulator.finish(ending, &mut machine)
            }
            (Err(MapError::OverLimit), _) => Ending::Limit(Limit::Memory).into(),
            (Err(_), _) => return Err(cannot_run(&"the host has too little memory")),
        };
        let (violations, diagnostics) = check.map(StrictCheck::finish).unwrap_or_default();
        for found in diagnostics.into_iter().chain(verdict.diagnostics) {
            cx.report(found);
        }
        let (ending, findings) = (verdict.ending, verdict.findings + violations);

        for what in linux.kernel.refusals() {
            let message = format!("the program asked for {what}, which callpipe does not provide");
            cx.report(Diagnostic::warning(Origin::NONE, message));
        }
        let problem = (verdict.problem).or_else(|| describe(ending, &process, &machine, options));
        if problem.is_some() || options.profile {
            let mapped = linux.kernel.mapped_code().filter_map(Library::mapped);
            process.libraries.extend(mapped);
        }
        let lines = SourceMap::new(&process, cx.sources());
        let mut frames = Vec::new();
        if let Some(reported) = verdict.backtrace {
            frames = reported;
        } else if let Some((what, detail)) = &problem {
            // These come of a system call, and the program counter has moved past it.
            let after_call = matches!(
                ending,
                Ending::Fault(Fault::Signal(_)) | Ending::Limit(Limit::Memory | Limit::Output)
            );
            if after_call && machine.hart.instructions > 0 {
                machine.hart.pc = machine.hart.pc.wrapping_sub(4);
            }
            frames = if filled.is_ok() {
                Unwinder::new(&process).backtrace(&machine.hart, &machine.memory, &lines)
            } else {
                Vec::new()
            };
            // As in a shell, a closed pipe ends a program without comment; and so does being asked to.
            if !matches!(
                ending,
                Ending::Fault(Fault::Signal(Signal::PIPE) | Fault::Killed)
            ) {
                cx.report(crash_report(what, detail, &frames));
            }
        }
        let captured = linux.kernel.finish();
        Ok(Outcome {
            exit_code: ending.exit_code().max((findings > 0).into()),
            ending,
            problem: problem.map(|(what, detail)| format!("{what}: {detail}")),
            backtrace: frames,
            findings,
            profile: counts.map(|counts| counts.profile(&Symbols::of(&process), &lines)),
            timing: timer.map(|timer| timer.report()),
            recording: recorder
                .map(|recorder| recorder.to_json(&Symbols::of(&process), &lines))
                .unwrap_or_default(),
            output: captured.output,
            error_output: captured.error,
            instructions: Some(machine.hart.instructions),
            run_seconds: None,
            library_instructions: process
                .executable
                .library
                .as_ref()
                .map(|_| machine.hart.library_instructions),
        })
    }
}

/// Runs the program on an engine; or step by step, if anything is to see each instruction.
fn run_to_end(
    process: &Process,
    machine: &mut Machine,
    personality: &mut dyn Personality,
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
    let mut trace =
        (options.trace).then(|| Trace::new(BufWriter::new(io::stderr()), process, cx.sources()));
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
    let mut witnesses = (&mut (&mut alignment, &mut traces), recorder);
    let mut watchers = (&mut (&mut witnesses, check), &mut (counts, &mut *timer));
    if let Some(port) = guest.debugger_port {
        let connection = gdb::accept(port).map_err(|why| {
            io::Error::other(format!("cannot wait for GDB on port {port}: {why}"))
        })?;
        let debuggee = Debuggee::new(process, machine, personality, limit, &mut watchers);
        if let Some(ending) = debuggee.serve(connection)? {
            return Ok(ending);
        }
    }
    machine.interrupts = guest.receives_interrupts.then(Interrupts::catch).flatten();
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
    // Only a misaligned access pauses the program, or a trace that nobody reads any more.
    let fault = match alignment.and_then(|check| check.found) {
        Some(address) => Fault::MisalignedAtomic(address),
        None => Fault::Signal(Signal::PIPE),
    };
    Ok(ending.unwrap_or(Ending::Fault(fault)))
}

/// The name of what went wrong, and the particulars; `None` for a normal exit.
fn describe(
    ending: Ending,
    process: &Process,
    machine: &Machine,
    options: &ExecuteOptions,
) -> Option<(&'static str, String)> {
    let limit = |detail| ("limit reached", detail);
    Some(match ending {
        Ending::Exit(_) => return None,
        Ending::Limit(Limit::Instructions | Limit::Time) => limit(format!(
            "{} instructions have run (`execute.max-instructions`)",
            machine.hart.instructions
        )),
        Ending::Limit(Limit::Memory) => {
            let bytes = options.max_memory.unwrap_or(DEFAULT_MEMORY);
            limit(match getrlimit(Resource::As).current {
                Some(host) if host <= bytes => {
                    format!("the program does not fit in {host} bytes of addresses (`ulimit -v`)")
                }
                _ => format!("the program needs more than {bytes} bytes (`execute.max-memory`)"),
            })
        }
        Ending::Limit(Limit::Output) => limit(Limit::too_much_output()),
        Ending::Fault(Fault::Memory(fault)) => (
            "segmentation fault",
            describe_access(fault, process, machine),
        ),
        Ending::Fault(Fault::MisalignedAtomic(address)) if options.trap_misaligned => (
            "bus error",
            format!("access to {address:#x}, which is not aligned"),
        ),
        Ending::Fault(Fault::MisalignedAtomic(address)) => (
            "bus error",
            format!("atomic access to {address:#x}, which is not aligned"),
        ),
        Ending::Fault(Fault::IllegalInstruction(bits)) => {
            let digits = 2 * usize::from(callpipe_riscv::isa::instruction_length(bits as u16));
            let mut detail = format!("0x{bits:0digits$x} at {:#x}", machine.hart.pc);
            if custom::OPCODES.contains(&(bits & 0x7f)) {
                detail +=
                    ", a custom instruction that is not among this pipeline's `[instructions]`";
            }
            ("illegal instruction", detail)
        }
        Ending::Fault(Fault::Breakpoint) => {
            ("breakpoint", format!("`ebreak` at {:#x}", machine.hart.pc))
        }
        Ending::Fault(Fault::Interrupt) => (
            "interrupted",
            format!(
                "Ctrl-C came after {} instructions",
                machine.hart.instructions
            ),
        ),
        Ending::Fault(Fault::Killed) => ("killed", "the debugger ended the program".into()),
        Ending::Fault(Fault::Signal(signal)) => signal.as_problem(),
    })
}

fn describe_access(
    MemoryFault { address, access }: MemoryFault,
    process: &Process,
    machine: &Machine,
) -> String {
    let (verb, lacking) = match access {
        Access::Read => ("load from", "readable"),
        Access::Write => ("store to", "writable"),
        Access::Execute => ("jump to", "executable"),
    };
    let stack_end = process
        .hart
        .register(reg::SP)
        .next_multiple_of(PAGE_SIZE)
        .saturating_sub(process.heap.stack_size);
    let stack_pointer = machine.hart.register(reg::SP);
    let why = if machine.memory.is_mapped(address..address.saturating_add(1)) && address != u64::MAX
    {
        format!("which is not {lacking}")
    } else if address < PAGE_SIZE {
        "through a null pointer".into()
    } else if (process.heap.mappings_top..stack_end).contains(&address)
        && stack_pointer < stack_end + PAGE_SIZE
    {
        "beyond the end of the stack (stack overflow)".into()
    } else {
        "which is not mapped".into()
    };
    format!("{verb} {address:#x}, {why}")
}
