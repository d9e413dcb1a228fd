//! Runs a process whose stubs the interpreter stands behind.

use callpipe_core::{Diagnostic, Error, Name, Result, Session};
use callpipe_ir::{Block, Type};
use callpipe_link::Executable;
use callpipe_machine::hart::Fault;
use callpipe_machine::linux::Captured;
use callpipe_machine::memory::Memory;
use callpipe_machine::{Ending, Limit};
use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::code::Code;
use crate::frames::{Interpreter, Stop, undefined};
use crate::heap::Allocator;
use crate::objects::Objects;
use crate::shell::{RETURN_STUB, TRAP_STUB};
use crate::{Bodies, targets};

/// The most callers that a report names.
const MAX_CALLERS: usize = 6;

/// How to run a program.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether the IR says just what the source does. Then a signed overflow is undefined
    /// behaviour at once. Otherwise it may be speculative, and only using its result is.
    pub is_source: bool,
    /// Whether each access must stay within the object from which its pointer was derived, and
    /// the library must be given defined values. Optimised code may rightly do otherwise.
    pub is_strict: bool,
    /// The most IR instructions to run, and the most machine instructions.
    pub max_steps: u64,
    /// How far the stack and the heap are moved from their usual places: a number of whole pages.
    pub shift: u64,
    /// The byte that uninitialised memory holds.
    pub filler: u8,
    /// The function of which to take [`Sample`]s: the position of its module, and its name.
    pub sampled: Option<(usize, Name)>,
}

/// The values of a function at the end of one visit to a block.
pub struct Sample {
    /// The block.
    pub block: Block,
    /// Which visit it is, from 1.
    pub visit: u64,
    /// The latest bits of each value, by its index. Those not computed yet are arbitrary.
    pub values: Vec<i128>,
}

/// How a run ended.
#[derive(Clone, Debug)]
pub enum End {
    /// As a process does.
    Process(Ending),
    /// At undefined behaviour.
    Undefined(Box<Diagnostic>),
    /// Interpreted calls used up the stack.
    StackOverflow,
}

/// What a program did.
pub struct Run {
    /// How it ended.
    pub end: End,
    /// Its standard output.
    pub output: Vec<u8>,
    /// Its standard error.
    pub error_output: Vec<u8>,
    /// How many IR and machine instructions ran.
    pub steps: u64,
    /// See [`Settings::sampled`].
    pub samples: Vec<Sample>,
}

/// Runs `executable`, which was linked from the shells of `modules`. With no modules, it is all
/// machine code. The session's guest must capture its output.
///
/// In a repeatable guest the clock counts system calls, not instructions, so that a program sees
/// the same times however it was compiled.
pub fn run(
    executable: Executable,
    modules: &[Bodies],
    settings: &Settings,
    session: &Session,
) -> Result<Run> {
    match session.target().family {
        callpipe_riscv::target::FAMILY => {
            targets::riscv::run(executable, modules, settings, session)
        }
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        callpipe_x86::target::FAMILY => targets::x86::run(executable, modules, settings, session),
        _ => {
            let why = format!("this host cannot interpret for `{}`", session.target().name);
            Err(cannot_run(&executable, why))
        }
    }
}

pub(crate) fn cannot_run(executable: &Executable, why: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot run `{}`: {why}", executable.name))
}

/// What a target reports of a run.
pub(crate) struct Ended {
    /// How the process ended, or why the interpreter stopped it.
    pub ending: Result<Ending, Stop>,
    pub captured: Captured,
    pub machine_steps: u64,
}

/// The bodies of a program, with the address of each symbol that each module names.
pub(crate) struct Linked<'a> {
    modules: &'a [Bodies],
    tables: Vec<FxHashMap<Name, u64>>,
    pointer: Type,
}

impl<'a> Linked<'a> {
    /// Reads the tables of `executable`, which has been loaded into `memory` at `bias`.
    pub fn read(
        executable: &Executable,
        bias: u64,
        modules: &'a [Bodies],
        pointer: Type,
        memory: &Memory,
    ) -> Result<Self> {
        let file = object::File::parse(&executable.bytes[..]);
        let file = file.map_err(|why| cannot_run(executable, why))?;
        let named = file
            .symbols()
            .filter_map(|symbol| Some((symbol.name().ok()?, symbol.address())));
        let symbols: FxHashMap<_, _> = named.collect();
        let table = |module: &Bodies| {
            let start = symbols.get(module.table.as_str())? + bias;
            module.addresses(start, pointer.bytes().into(), memory)
        };
        let tables = modules.iter().map(table).collect::<Option<_>>();
        let why = "the linker has dropped the interpreter's tables";
        let tables = tables.ok_or_else(|| cannot_run(executable, why))?;
        Ok(Self {
            modules,
            tables,
            pointer,
        })
    }

    /// Makes an interpreter, and has `drive` run the process with it.
    pub fn interpret(
        &self,
        settings: &Settings,
        drive: impl FnOnce(&mut Interpreter) -> Result<Ended>,
    ) -> Result<Run> {
        let each = || self.modules.iter().zip(&self.tables);
        let mut objects = Objects::new(self.pointer, settings.is_strict, settings.filler);
        for (module, addresses) in each() {
            // An empty object may share its address with the next.
            for &(name, size) in module.sizes.iter().filter(|&&(_, size)| size > 0) {
                objects.create(addresses[&name], size, Some(name));
            }
        }
        let mut codes = Vec::new();
        for (number, (module, addresses)) in each().enumerate() {
            codes.extend(module.functions.iter().map(|(stub, function)| {
                let is_sampled = settings.sampled == Some((number, function.name));
                Code::new(
                    function,
                    &module.returning_twice,
                    addresses[stub],
                    addresses,
                    &objects,
                    is_sampled,
                )
            }));
        }
        let address_of = |name| {
            self.tables
                .iter()
                .find_map(|table| table.get(&Name::new(name)))
        };
        // A program that asks how large a block really is may use all of it.
        let tracks_heap = address_of("malloc_usable_size").is_none();
        let tracked: &[_] = if tracks_heap { &Allocator::ALL } else { &[] };
        let allocators = tracked
            .iter()
            .filter_map(|&(name, kind)| Some((*address_of(name)?, kind)));
        let mut interpreter = Interpreter {
            settings,
            word: self.pointer.bytes(),
            functions: codes.iter().map(|code| (code.address, code)).collect(),
            allocators: allocators.collect(),
            return_stub: address_of(RETURN_STUB).map_or(u64::MAX, |&address| address),
            trap_stub: address_of(TRAP_STUB).map_or(u64::MAX, |&address| address),
            objects,
            frames: Vec::new(),
            registers: Vec::new(),
            stack_pointer: 0,
            stack_objects: Vec::new(),
            nans_have_signs: false,
            needs_wide_register: |_| false,
            calls: 0,
            steps: 0,
            samples: Vec::new(),
            visits: Default::default(),
        };
        let ended = drive(&mut interpreter)?;
        Ok(Run {
            end: end(ended.ending, &interpreter)?,
            output: ended.captured.output,
            error_output: ended.captured.error,
            steps: interpreter.steps + ended.machine_steps,
            samples: interpreter.samples,
        })
    }
}

fn end(ending: Result<Ending, Stop>, interpreter: &Interpreter) -> Result<End> {
    let stop = match (ending, interpreter.frames.last()) {
        (Ok(Ending::Fault(Fault::Memory(access))), Some(caller)) => {
            let message = format!("this call crashes at the address {:#x}", access.address);
            undefined(caller.code.steps[caller.step].origin(), message)
        }
        (Ok(ending), _) => return Ok(End::Process(ending)),
        (Err(stop), _) => stop,
    };
    Ok(match stop {
        Stop::Unsupported(what) => return Err((*what).into()),
        Stop::OutOfSteps => End::Process(Ending::Limit(Limit::Instructions)),
        Stop::OutOfStack => End::StackOverflow,
        Stop::Undefined(what) => End::Undefined(with_callers(*what, interpreter).into()),
    })
}

fn with_callers(mut diagnostic: Diagnostic, interpreter: &Interpreter) -> Diagnostic {
    let mut frames = interpreter.frames.iter().rev();
    if let Some(frame) = frames.next() {
        diagnostic.message = format!("in `{}`, {}", frame.code.function.name, diagnostic.message);
    }
    frames.take(MAX_CALLERS).fold(diagnostic, |all, frame| {
        let origin = frame.code.steps[frame.step].origin();
        all.note(
            origin,
            format!("called from `{}`", frame.code.function.name),
        )
    })
}
