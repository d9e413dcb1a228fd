//! How a process other than the first comes about: by `fork`, or by `execve`.

use std::collections::BTreeSet;

use callpipe_core::Context;
use callpipe_guest::memory::Memory;
use callpipe_link::Executable;
use callpipe_linux::{Birth, Id, Kernel};
use callpipe_load::{Process, Simulator, SourceMap};
use callpipe_riscv::isa::reg;
use callpipe_simulator::hart::Hart;
use callpipe_simulator::{Engines, LibraryCode, Linux, Machine};
use typed_arena::Arena;

use crate::ExecuteOptions;

/// `-ENOEXEC` and `-ENOMEM`.
const NOT_A_PROGRAM: i64 = -8;
const NO_MEMORY: i64 = -12;

/// A program, for explaining what its processes do.
#[derive(Clone, Copy)]
pub(crate) struct Program<'a> {
    pub process: &'a Process,
    pub lines: &'a SourceMap<'a>,
}

/// Where the programs that are started during a run are kept.
pub(crate) type Arenas<'a> = (&'a Arena<Process>, &'a Arena<SourceMap<'a>>);

/// A process that is not on the first machine.
pub(crate) struct Member<'a> {
    pub program: Program<'a>,
    pub machine: Machine,
    pub simulator: Box<dyn Simulator + 'a>,
    pub engines: Option<Engines>,
}

pub(crate) fn linux_of<'s>(simulator: &'s mut (dyn Simulator + '_)) -> &'s mut Linux {
    (simulator.linux()).expect("only a program that runs under Linux has a family")
}

/// Makes a child, and gives the parent's call its result.
pub(crate) fn fork<'a>(
    parent: &mut (dyn Simulator + 'a),
    program: Program<'a>,
    birth: Birth,
    hart: &mut Hart,
    memory: &mut Memory,
) -> Option<(Id, Member<'a>)> {
    hart.set_register(reg::A0, NO_MEMORY as u64);
    let (linux, child, copy) = linux_of(parent).fork(birth, hart, memory)?;
    let id = linux.kernel.process_id();
    hart.set_register(reg::A0, id.into());
    let mut machine = Machine::new(child, copy);
    machine.library = LibraryCode::new(program.process.library_code());
    let simulator = parent.fork(linux);
    Some((
        id,
        Member {
            program,
            machine,
            simulator,
            engines: None,
        },
    ))
}

/// Serves `execve`.
pub(crate) struct Loader<'a> {
    /// Each different program once, the first first.
    programs: Vec<Program<'a>>,
    arenas: Arenas<'a>,
    /// Why programs could not be loaded.
    pub failures: BTreeSet<String>,
    options: &'a ExecuteOptions,
    cx: &'a Context<'a>,
}

impl<'a> Loader<'a> {
    pub fn new(
        first: Program<'a>,
        arenas: Arenas<'a>,
        options: &'a ExecuteOptions,
        cx: &'a Context<'a>,
    ) -> Self {
        Loader {
            programs: vec![first],
            arenas,
            failures: BTreeSet::new(),
            options,
            cx,
        }
    }

    /// Prepares the program that an `execve` has asked for; or gives that call its error.
    fn load(
        &mut self,
        kernel: &mut Kernel,
        old: Program<'a>,
        hart: &mut Hart,
    ) -> Option<(Process, Machine)> {
        let asked = kernel.take_replacement()?;
        let name = asked.program.path.to_string_lossy();
        let is_own = asked.program.bytes.is_none();
        let executable = match asked.program.bytes {
            Some(bytes) => Executable::foreign(&name, bytes),
            None => old.process.executable.clone(),
        };
        hart.set_register(reg::A0, NOT_A_PROGRAM as u64);
        // Shells try any file, to see whether it is a script.
        if !executable.bytes.starts_with(b"\x7fELF") {
            return None;
        }
        let strings = [&asked.arguments[..], &asked.environment];
        let can_read = &mut |file: &_| is_own || kernel.can_read(file);
        let why = match Process::for_execve(executable, strings, can_read, self.cx) {
            Ok(mut process) if process.hart.xlen == hart.xlen => {
                hart.set_register(reg::A0, NO_MEMORY as u64);
                let mut memory = self.options.memory_for(&process).ok()?;
                process.fill(&mut memory).ok()?;
                process.path = asked.program.path;
                let mut machine = Machine::new(process.hart.clone(), memory);
                machine.hart.set_vlen(hart.vlen());
                machine.library = LibraryCode::new(process.library_code());
                return Some((process, machine));
            }
            Ok(_) => format!("`{name}` is for another register width"),
            Err(error) => error.into_diagnostic()?.message.to_string(),
        };
        self.failures.insert(format!("an `exec` has failed: {why}"));
        None
    }

    /// What the process of `kernel` becomes. `None` if the call has failed, and has its result.
    pub fn replace(
        &mut self,
        kernel: &mut Kernel,
        old: Program<'a>,
        hart: &mut Hart,
    ) -> Option<Member<'a>> {
        let (process, machine) = self.load(kernel, old, hart)?;
        let mut linux =
            Linux::new(kernel.replace_program(process.path.clone(), process.heap.clone()));
        linux.takes_turns = true;
        let is_same = |known: &&Program| known.process.executable.bytes == process.executable.bytes;
        let program = self
            .programs
            .iter()
            .find(is_same)
            .copied()
            .unwrap_or_else(|| {
                let process = &*self.arenas.0.alloc(process);
                let lines = self
                    .arenas
                    .1
                    .alloc(SourceMap::new(process, self.cx.sources()));
                self.programs.push(Program { process, lines });
                Program { process, lines }
            });
        let simulator = match &self.programs[0].process.environment {
            Some(environment) => environment.start_again(program.process, program.lines, linux),
            None => Box::new(linux),
        };
        Some(Member {
            program,
            machine,
            simulator,
            engines: None,
        })
    }
}
