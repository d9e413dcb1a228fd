//! Runs a process whose stubs the interpreter stands behind.

use callpipe_core::{Diagnostic, Error, Name, Result, Session};
use callpipe_ir::Block;
use callpipe_machine::hart::{Fault, Hart};
use callpipe_machine::linux::Kernel;
use callpipe_machine::memory::Memory;
use callpipe_machine::{Ending, Engine, Limit, Linux, Machine, Personality, Process};
use callpipe_riscv::target::Processor;
use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::Bodies;
use crate::boundary::Allocator;
use crate::code::Code;
use crate::frames::{Interpreter, Stop, undefined};
use crate::objects::Objects;
use crate::shell::{RETURN_STUB, TRAP_STUB};

/// The most that a program may map.
const MAX_MEMORY: u64 = 4 << 30;

/// How far the clock moves with each system call.
const NANOSECONDS_PER_CALL: u64 = 10_000;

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

/// Runs `process`, which was linked from the shells of `modules`. With no modules, it is all
/// machine code. The session's guest must capture its output.
///
/// In a repeatable guest the clock counts system calls, not instructions, so that a program sees
/// the same times however it was compiled.
pub fn run(
    process: &Process,
    modules: &[Bodies],
    settings: &Settings,
    session: &Session,
) -> Result<Run> {
    let cannot_run = |why: &dyn std::fmt::Display| {
        Error::new(format!("cannot run `{}`: {why}", process.executable.name))
    };
    let processor = *session.target().service::<Processor>()?;
    let bits = process.hart.xlen.bits();
    let mut memory = Memory::new(bits).map_err(|why| cannot_run(&why))?;
    memory.set_limit(MAX_MEMORY);
    let filled = process.fill(&mut memory);
    filled.map_err(|_| cannot_run(&"it needs too much memory"))?;
    let kernel =
        Kernel::new(&session.guest, bits, process.heap.clone()).map_err(|why| cannot_run(&why))?;

    let tables = read_tables(process, modules, &memory)
        .ok_or_else(|| cannot_run(&"the linker has dropped the interpreter's tables"))?;
    let mut objects = Objects::new(processor.word_type(), settings.is_strict, settings.filler);
    for (module, addresses) in modules.iter().zip(&tables) {
        // An empty object may share its address with the next.
        for &(name, size) in module.sizes.iter().filter(|&&(_, size)| size > 0) {
            objects.create(addresses[&name], size, Some(name));
        }
    }
    let mut codes = Vec::new();
    for (number, (module, addresses)) in modules.iter().zip(&tables).enumerate() {
        codes.extend(module.functions.iter().map(|(stub, function)| {
            let is_sampled = settings.sampled == Some((number, function.name));
            Code::new(function, addresses[stub], addresses, &objects, is_sampled)
        }));
    }
    let address_of = |name| tables.iter().find_map(|table| table.get(&Name::new(name)));
    // A program that asks how large a block really is may use all of it.
    let tracks_heap = address_of("malloc_usable_size").is_none();
    let allocators = Allocator::ALL.into_iter().filter(|_| tracks_heap);
    let allocators = allocators.filter_map(|(name, kind)| Some((*address_of(name)?, kind)));
    let mut host = Host {
        linux: Linux::new(kernel),
        system_calls: 0,
        stop: None,
        interpreter: Interpreter {
            settings,
            processor,
            functions: codes.iter().map(|code| (code.address, code)).collect(),
            allocators: allocators.collect(),
            return_stub: address_of(RETURN_STUB).map_or(u64::MAX, |&address| address),
            trap_stub: address_of(TRAP_STUB).map_or(u64::MAX, |&address| address),
            objects,
            frames: Vec::new(),
            registers: Vec::new(),
            stack_pointer: 0,
            stack_objects: Vec::new(),
            calls: 0,
            steps: 0,
            samples: Vec::new(),
            visits: Default::default(),
        },
    };
    let mut machine = Machine::new(process.hart.clone(), memory);
    let ending = machine.run(Engine::fastest(), &mut host, Some(settings.max_steps));
    let end = match host.stop {
        None => End::Process(ending.map_err(|why| cannot_run(&why))?),
        Some(Stop::OutOfSteps) => End::Process(Ending::Limit(Limit::Instructions)),
        Some(Stop::OutOfStack) => End::StackOverflow,
        Some(Stop::Undefined(what)) => {
            End::Undefined(with_callers(*what, &host.interpreter).into())
        }
    };
    let captured = host.linux.kernel.finish();
    Ok(Run {
        end,
        output: captured.output,
        error_output: captured.error,
        steps: host.interpreter.steps + machine.hart.instructions,
        samples: host.interpreter.samples,
    })
}

/// The address of each symbol that each module names.
fn read_tables(
    process: &Process,
    modules: &[Bodies],
    memory: &Memory,
) -> Option<Vec<FxHashMap<Name, u64>>> {
    let file = object::File::parse(&process.executable.bytes[..]).ok()?;
    let named = file
        .symbols()
        .filter_map(|symbol| Some((symbol.name().ok()?, symbol.address())));
    let symbols: FxHashMap<_, _> = named.collect();
    let word = (process.hart.xlen.bits() / 8).into();
    let table = |module: &Bodies| {
        module.addresses(
            symbols.get(module.table.as_str())? + process.bias,
            word,
            memory,
        )
    };
    modules.iter().map(table).collect()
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

/// Linux, with the interpreter behind the faults of stubs.
struct Host<'a> {
    linux: Linux,
    system_calls: u64,
    interpreter: Interpreter<'a>,
    stop: Option<Stop>,
}

impl Personality for Host<'_> {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.system_calls += 1;
        // The kernel reads the time from the count of instructions.
        let time = self.system_calls * NANOSECONDS_PER_CALL;
        let instructions = std::mem::replace(&mut hart.instructions, time);
        let ending = self.linux.call(hart, memory);
        hart.instructions = instructions;
        ending
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let interpreter = &mut self.interpreter;
        let step = match interpreter.functions.get(&hart.pc) {
            Some(code) => interpreter
                .enter_from_machine(code, hart, memory)
                .map(|()| 0),
            None if hart.pc == interpreter.return_stub => {
                interpreter.return_from_machine(hart, memory)
            }
            None => {
                let ending = self.linux.fault(fault, hart, memory)?;
                let (Fault::Memory(access), Some(caller)) = (fault, interpreter.frames.last())
                else {
                    return Some(ending);
                };
                let message = format!("this call crashes at the address {:#x}", access.address);
                Err(undefined(caller.code.steps[caller.step].origin(), message))
            }
        };
        let ran = step.and_then(|step| interpreter.execute(step, hart, memory));
        self.stop = Some(ran.err()?);
        Some(Ending::Fault(fault))
    }
}
