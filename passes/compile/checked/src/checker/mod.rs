//! The `supervise` pass, and the checker that it puts between a program and Linux.
//!
//! The checker serves the calls of `c/checked/checks.h`, looks at the buffers that system calls
//! are given, and passes all else on. It runs only when asked, never between instructions.

mod clocks;
mod heap;
mod leaks;
mod objects;
mod races;
mod report;
mod stacks;
mod system_calls;
mod threads;
mod values;

use std::ops::{DerefMut, Range};

use callpipe_core::{
    About, Context, Diagnostic, NoOptions, Note, Origin, Pass, Registration, Result, register,
};
use callpipe_machine::hart::{Fault, Hart};
use callpipe_machine::linux::Signal;
use callpipe_machine::memory::{Access, Memory, MemoryFault, PAGE_SIZE};
use callpipe_machine::{
    Ending, Environment, Frame, Limit, Linux, Machine, Personality, Process, Simulator, SourceMap,
    Symbols, Turn, Verdict,
};
use callpipe_riscv::isa::reg;
use rustc_hash::FxHashMap;

use crate::shadow::{self, Mark, omitted};
use heap::{Heap, Pages};
use objects::{SecondStack, Variable};
use races::Races;
use report::{Finding, Touch};
use stacks::Stacks;
use threads::Threads;

const START: u64 = 0x7c00;
const DECLARE: u64 = START + 1;
const FAILED: u64 = START + 2;
const EXHAUSTED: u64 = START + 3;
const ALLOCATE: u64 = START + 4;
const REALLOCATE: u64 = START + 5;
const FREE: u64 = START + 6;
const SIZE: u64 = START + 7;
const OMIT: u64 = START + 8;
const SOURCE: u64 = START + 9;
const DECIDED: u64 = START + 10;
const ARITHMETIC: u64 = START + 11;
const BOUND: u64 = START + 12;
const OVERLAP: u64 = START + 13;
const WATCH: u64 = START + 14;
const ACCESS: u64 = START + 15;
const SYNCHRONISE: u64 = START + 16;

/// The `supervise` pass.
pub struct Supervise;

register!(Registration::pass::<Supervise>());

impl Pass for Supervise {
    const ABOUT: About = About::new(
        "supervise",
        "Attaches the checker that an instrumented program reports to",
    )
    .only_for("riscv");
    type In = Process;
    type Out = Process;
    type Options = NoOptions;

    fn run(mut process: Process, _: &NoOptions, cx: &Context) -> Result<Process> {
        // A stripped file may have checks all the same, so the checker is attached in any case.
        if !Symbols::of(&process).has("__check_start") {
            let name = &process.executable.name;
            let message = format!("`{name}` has no sign of memory checks, and may run unchecked");
            let help =
                "memory checks are added when C is compiled; give the `.c` files if there are any";
            cx.report(Diagnostic::warning(Origin::NONE, message).help(help));
        }
        process.environment = Some(Box::new(Supervise));
        Ok(process)
    }
}

impl Environment for Supervise {
    fn name(&self) -> &'static str {
        "the memory checker"
    }

    fn start<'a>(
        &'a self,
        process: &'a Process,
        lines: &'a SourceMap<'a>,
        linux: &'a mut Linux,
    ) -> Box<dyn Simulator + 'a> {
        Box::new(Checker::new(process, lines, Box::new(linux)))
    }

    fn start_again<'a>(
        &'a self,
        process: &'a Process,
        lines: &'a SourceMap<'a>,
        linux: Linux,
    ) -> Box<dyn Simulator + 'a> {
        Box::new(Checker::new(process, lines, Box::new(Box::new(linux))))
    }
}

/// The first process's is lent by `execute`, and any other's is the checker's own.
type HeldLinux<'a> = Box<dyn DerefMut<Target = Linux> + 'a>;

struct Checker<'a> {
    process: &'a Process,
    linux: HeldLinux<'a>,
    stacks: Stacks<'a>,
    heap: Heap,
    /// The global variables, and at the very end perhaps a local one that an index has left.
    declared: Vec<Variable>,
    /// The variables that unset values come from, by the numbers that stand for them.
    sources: FxHashMap<u32, Variable>,
    /// The families of checks that are turned off.
    omitted: u64,
    /// The first output of unset bytes.
    warning: Option<Diagnostic>,
    /// It is there once the program has shown that it has checks.
    second_stack: Option<SecondStack>,
    threads: Threads,
    races: Races,
    /// The function that empties the program's output buffers, and exits.
    last_words: u64,
    stopped: Option<Stopped>,
}

/// The program as it was at its mistake.
struct Stopped {
    finding: Finding,
    ending: Ending,
    frames: Vec<Frame>,
    hart: Hart,
}

/// Why a call does not return.
enum Stop {
    Found(Box<Finding>),
    Ended(Ending),
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Stop {
        Stop::Found(finding.into())
    }
}

impl From<Ending> for Stop {
    fn from(ending: Ending) -> Stop {
        Stop::Ended(ending)
    }
}

/// Maps the shadow, which does not count against the program's limit.
fn map_shadow(memory: &mut Memory) -> Result<(), Ending> {
    let region = shadow::region(memory);
    memory.set_limit(memory.limit().saturating_add(region.end - region.start));
    let is_mapped = memory.is_free(region.clone())
        && memory.map_on_demand(region).is_ok()
        && (shadow::withheld(memory).into_iter()).all(|range| memory.withhold(range).is_ok());
    is_mapped.then_some(()).ok_or(Ending::Limit(Limit::Memory))
}

impl<'a> Checker<'a> {
    fn new(process: &'a Process, lines: &'a SourceMap<'a>, linux: HeldLinux<'a>) -> Self {
        Checker {
            process,
            linux,
            stacks: Stacks::new(process, lines),
            heap: Heap::default(),
            declared: Vec::new(),
            sources: FxHashMap::default(),
            omitted: 0,
            warning: None,
            second_stack: None,
            threads: Threads::default(),
            races: Races::default(),
            last_words: 0,
            stopped: None,
        }
    }

    fn serve(&mut self, number: u64, hart: &Hart, memory: &mut Memory) -> Result<u64, Stop> {
        let [a, b, c, d, e] = arguments(hart);
        match number {
            START => {
                map_shadow(memory)?;
                let addresses = b..b.saturating_add(c);
                self.second_stack = Some(SecondStack { addresses });
                self.last_words = d;
                self.threads = Threads::new(a..a.saturating_add(e.min(PAGE_SIZE)));
                Ok(0)
            }
            DECLARE => {
                let end = a.saturating_add(b);
                shadow::mark(memory, end..end.saturating_add(d), Mark::Gap);
                if c != 0 {
                    self.declared.push(Variable {
                        start: a,
                        size: b,
                        description: c,
                        declared_before: e,
                    });
                }
                Ok(0)
            }
            FAILED => {
                let touch = Touch {
                    start: a,
                    size: b,
                    is_write: c != 0,
                };
                Err(self
                    .explain_touch(touch, Some(d).filter(|&start| start != 0), memory)
                    .into())
            }
            EXHAUSTED => Err(report::too_large_for_stack(a, objects::text_at(b, memory)).into()),
            ALLOCATE => {
                let made = self.stacks.record(hart, memory);
                let pages = &mut Pages::new(&mut self.linux, memory);
                Ok(self.heap.allocate(a, b, c != 0, made, pages)?.unwrap_or(0))
            }
            REALLOCATE | FREE => {
                let Some(id) = self.heap.living(a, memory) else {
                    return Err(self.explain_free(a, memory).into());
                };
                self.observe_free(a..a + self.heap[id].size, hart, memory)?;
                let stack = self.stacks.record(hart, memory);
                if number == FREE {
                    self.heap.free(id, stack, memory);
                    return Ok(0);
                }
                let pages = &mut Pages::new(&mut self.linux, memory);
                Ok(self.heap.reallocate(id, b, stack, pages)?.unwrap_or(0))
            }
            OMIT => {
                (self.omitted, self.heap.omits_unset) = (a, a & omitted::UNSET != 0);
                Ok(0)
            }
            SOURCE => {
                let variable = Variable {
                    start: 0,
                    size: 0,
                    description: b,
                    declared_before: c,
                };
                self.sources.insert(a as u32, variable);
                Ok(0)
            }
            DECIDED => Err(self
                .explain_unset(a as u32, &objects::text_at(b, memory), memory)
                .into()),
            ARITHMETIC => match values::judge_arithmetic(a, b, memory) {
                Some(finding) => Err(finding.into()),
                None => Ok(0),
            },
            BOUND => Err(values::out_of_bounds([a, b, c, d], memory).into()),
            OVERLAP => Err(values::overlap((a, b), (c, d)).into()),
            SIZE => Ok(self
                .heap
                .living(a, memory)
                .map_or(0, |id| self.heap[id].size)),
            WATCH => {
                self.watch(memory);
                Ok(0)
            }
            ACCESS => {
                let touch = Touch {
                    start: a,
                    size: b,
                    is_write: c != 0,
                };
                self.observe(touch, d, hart, memory)?;
                Ok(0)
            }
            SYNCHRONISE => {
                self.synchronise([a, b, c], hart, memory);
                Ok(0)
            }
            _ => Ok(0),
        }
    }

    /// Notes the first mistake, and lets the program send out what it has printed.
    fn stop(
        &mut self,
        finding: Finding,
        ending: Ending,
        hart: &mut Hart,
        memory: &Memory,
    ) -> Option<Ending> {
        /// The last words run at the far end of the stack, which seldom holds a frame.
        const ROOM: u64 = 16 << 10;
        if self.stopped.is_some() {
            return Some(self.end(ending, hart));
        }
        let frames = self.stacks.backtrace(hart, memory);
        self.stopped = Some(Stopped {
            finding,
            ending,
            frames,
            hart: hart.clone(),
        });
        self.linux.kernel.end_other_threads();
        hart.pc = self.last_words;
        hart.set_register(reg::SP, self.stack().start + ROOM);
        None
    }

    /// However the last words end, a debugger and the outcome see the program at its mistake.
    fn end(&self, ending: Ending, hart: &mut Hart) -> Ending {
        let Some(stopped) = &self.stopped else {
            return ending;
        };
        hart.pc = stopped.hart.pc;
        (1..32).for_each(|number| hart.set_register(number, stopped.hart.register(number)));
        stopped.ending
    }

    /// The addresses of the ordinary stack.
    fn stack(&self) -> Range<u64> {
        let first_pointer = self.process.hart.register(reg::SP);
        let mut segments = self.process.segments.iter().map(|segment| segment.pages());
        segments
            .find(|pages| pages.contains(&first_pointer))
            .unwrap_or(0..0)
    }
}

fn arguments(hart: &Hart) -> [u64; 5] {
    std::array::from_fn(|index| hart.register(reg::A0 + index as u8))
}

impl Personality for Checker<'_> {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let done = match (hart.register(reg::A7), &self.second_stack) {
            (number @ START, None) | (number @ DECLARE..=SYNCHRONISE, Some(_)) => self
                .serve(number, hart, memory)
                .map(|result| hart.set_register(reg::A0, result)),
            (number, Some(_)) => self.call_linux(number, hart, memory),
            (_, None) => return self.linux.call(hart, memory),
        };
        match done.err()? {
            Stop::Ended(ending) => Some(self.end(ending, hart)),
            Stop::Found(finding) => {
                // Back to the `ecall`. The program's own handler for the signal gets no say.
                hart.pc -= 4;
                self.stop(
                    *finding,
                    Ending::Fault(Fault::Signal(Signal::ABORT)),
                    hart,
                    memory,
                )
            }
        }
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        if let Fault::Memory(MemoryFault { address, access }) = fault
            && access != Access::Execute
            && self.second_stack.is_some()
            && shadow::region(memory).contains(&address)
        {
            // The host has no room for more of the shadow, which is no mistake of the program's.
            return Some(self.end(Ending::Limit(Limit::Memory), hart));
        }
        let ending = self.linux.fault(fault, hart, memory)?;
        match fault {
            Fault::Memory(MemoryFault { address, access })
                if access != Access::Execute && self.second_stack.is_some() =>
            {
                let finding = self.explain_fault(address, access == Access::Write, hart, memory);
                self.stop(finding, ending, hart, memory)
            }
            _ => Some(self.end(ending, hart)),
        }
    }

    fn interrupt(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.linux.interrupt(hart, memory)
    }

    fn receive(&mut self, signal: Signal, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.linux.receive(signal, hart, memory)
    }
}

impl Simulator for Checker<'_> {
    fn linux(&mut self) -> Option<&mut Linux> {
        Some(&mut self.linux)
    }

    fn begin_turn(&mut self, hart: &mut Hart, memory: &mut Memory) -> Turn {
        let before = (self.linux.kernel.thread_id(), hart.thread);
        let turn = self.linux.begin_turn(hart, memory);
        match self.follow_thread(before, memory) {
            Some(()) => turn,
            None => Turn::Ended(Ending::Limit(Limit::Memory)),
        }
    }

    fn holders(&self, lock: u64, memory: &Memory) -> Vec<Note> {
        self.describe_holders(lock, memory)
    }

    fn fork<'b>(&self, linux: Linux) -> Box<dyn Simulator + 'b>
    where
        Self: 'b,
    {
        Box::new(Checker {
            process: self.process,
            linux: Box::new(Box::new(linux)),
            stacks: self.stacks.clone(),
            heap: self.heap.clone(),
            declared: self.declared.clone(),
            sources: self.sources.clone(),
            omitted: self.omitted,
            warning: None,
            second_stack: self.second_stack.clone(),
            threads: self.threads.after_fork(),
            races: Races::default(),
            last_words: self.last_words,
            stopped: None,
        })
    }

    fn finish(&mut self, ending: Ending, machine: &mut Machine) -> Verdict {
        match (self.stopped.take(), ending) {
            (
                Some(Stopped {
                    finding,
                    ending,
                    frames,
                    ..
                }),
                _,
            ) => Verdict {
                diagnostics: vec![finding.diagnostic(&frames)],
                problem: Some((finding.what, finding.detail)),
                backtrace: Some(frames),
                ..ending.into()
            },
            (None, Ending::Exit(_)) => Verdict {
                diagnostics: (self.warning.take().into_iter())
                    .chain(self.report_leaks(&machine.hart, &machine.memory))
                    .collect(),
                ..ending.into()
            },
            (None, _) => ending.into(),
        }
    }
}
