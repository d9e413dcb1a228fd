//! The processes of a run, taking turns.
//!
//! The first process runs on the machine that `execute` has made, where watchers and a debugger can
//! see it. To that machine a [`Family`] is just its personality. Whenever the first's turn is over,
//! the family runs one turn of another process, each of which has a machine of its own.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use callpipe_core::{Context, Diagnostic, Origin};
use callpipe_guest::memory::Memory;
use callpipe_guest::{Ending, Fault, Interrupt, Limit, Signal, stragglers_warning};
use callpipe_linux::{Id, Kernel, Schedule};
use callpipe_load::Simulator;
use callpipe_simulator::hart::Hart;
use callpipe_simulator::{Engine, Engines, Machine, Personality, Request, Turn};

use crate::ExecuteOptions;
use crate::conclusion::{Conclusion, Waiter};
use crate::member::{Arenas, Loader, Member, Program, fork, linux_of};

/// The most that is said about processes other than the first.
const MAX_DIAGNOSTICS: usize = 16;

/// What has become of all but the first program.
#[derive(Default)]
pub(crate) struct Relatives {
    /// The end of the run, unless the first program's is that.
    pub conclusion: Option<Conclusion>,
    pub diagnostics: Vec<Diagnostic>,
    pub findings: u64,
    pub instructions: u64,
    pub library_instructions: u64,
}

pub(crate) struct Family<'a, 'r> {
    first: &'r mut (dyn Simulator + 'a),
    first_id: Id,
    /// Whether the first machine's program has ended or been replaced.
    is_first_gone: bool,
    /// How the first process has ended, and when the time of the others is up.
    aftermath: Option<(Ending, Duration)>,
    members: BTreeMap<Id, Member<'a>>,
    /// The process that has had the last turn.
    last: Id,
    program: Program<'a>,
    loader: Loader<'a>,
    relatives: Relatives,
    failure: Option<io::Error>,
    linger: Duration,
    options: &'a ExecuteOptions,
    cx: &'a Context<'a>,
}

impl<'a, 'r> Family<'a, 'r> {
    pub fn new(
        first: &'r mut (dyn Simulator + 'a),
        program: Program<'a>,
        arenas: Arenas<'a>,
        linger: Duration,
        options: &'a ExecuteOptions,
        cx: &'a Context<'a>,
    ) -> Self {
        let linux = linux_of(first);
        linux.takes_turns = true;
        linux.kernel.set_schedule(Schedule {
            hears_terminal: cx.guest().receives_interrupts,
            ..options.schedule()
        });
        let first_id = linux.kernel.process_id();
        Family {
            first,
            first_id,
            is_first_gone: false,
            aftermath: None,
            members: BTreeMap::new(),
            last: first_id,
            program,
            loader: Loader::new(program, arenas, options, cx),
            relatives: Relatives::default(),
            failure: None,
            linger,
            options,
            cx,
        }
    }

    /// Ends whatever processes are left. `machine` is the first.
    pub fn finish(mut self, machine: &Machine) -> io::Result<Relatives> {
        if !self.is_first_gone {
            self.kernel().set_progress(machine.hart.instructions);
        }
        for member in std::mem::take(&mut self.members).into_values() {
            self.count(&member.machine.hart);
        }
        for warning in std::mem::take(&mut self.loader.failures) {
            self.tell(Diagnostic::warning(Origin::NONE, warning));
        }
        self.failure.map_or(Ok(self.relatives), Err)
    }

    fn kernel(&mut self) -> &mut Kernel {
        &mut linux_of(self.first).kernel
    }

    fn count(&mut self, hart: &Hart) {
        self.relatives.instructions += hart.instructions;
        self.relatives.library_instructions += hart.library_instructions;
    }

    fn tell(&mut self, diagnostic: Diagnostic) {
        if self.relatives.diagnostics.len() < MAX_DIAGNOSTICS {
            self.relatives.diagnostics.push(diagnostic);
        }
    }

    /// Takes note of how the first machine's program has ended, if it has.
    fn after_first(&mut self, ending: Option<Ending>, hart: &mut Hart) -> Option<Ending> {
        let ending = ending?;
        self.kernel().set_progress(hart.instructions);
        self.kernel().end_process(ending);
        (self.is_first_gone, hart.timer) = (true, 0);
        self.begin_aftermath(ending)
    }

    /// Gives the ending of the first process back, unless others may now have time to end too.
    fn begin_aftermath(&mut self, ending: Ending) -> Option<Ending> {
        let is_abrupt = matches!(ending, Ending::Limit(_) | Ending::Fault(Fault::Interrupt));
        if is_abrupt || self.members.is_empty() {
            return Some(ending);
        }
        self.aftermath = Some((ending, self.kernel().uptime().saturating_add(self.linger)));
        None
    }

    fn end_aftermath(&mut self) -> Option<Ending> {
        if !self.members.is_empty() {
            let warning = stragglers_warning(self.members.len(), self.linger, "execute");
            self.relatives.diagnostics.push(warning);
        }
        self.aftermath.map(|(ending, _)| ending)
    }

    /// Runs one turn of a member, of at most `allowance` instructions. Gives the end of the run.
    fn run_member(&mut self, id: Id, allowance: Option<u64>) -> io::Result<Option<Ending>> {
        let mut member = self.members.remove(&id).expect("it has a turn");
        let program = member.program;
        let Member {
            machine,
            simulator,
            engines,
            ..
        } = &mut member;
        let engines = match engines {
            Some(engines) => engines,
            None => engines.insert(Engines::new(
                self.options.engine.unwrap_or_else(Engine::fastest),
            )?),
        };
        let ending = match begin_turn(&mut **simulator, &mut machine.hart, &mut machine.memory) {
            Some(ending) => Some(ending),
            None => {
                let limit = allowance.map(|more| machine.hart.instructions.saturating_add(more));
                machine.run_turn(engines, &mut **simulator, limit)?
            }
        };
        let Machine { hart, memory, .. } = machine;
        linux_of(&mut **simulator)
            .kernel
            .set_progress(hart.instructions);
        if let Some(ending) = ending {
            return Ok(self.bury(id, member, ending));
        }
        let request = linux_of(&mut **simulator).request.take();
        match request {
            Some(Request::Fork(birth)) => {
                let child = fork(&mut **simulator, program, birth, hart, memory);
                self.members.extend(child);
            }
            Some(Request::Replace) => {
                let linux = linux_of(&mut **simulator);
                if let Some(new) = self.loader.replace(&mut linux.kernel, program, hart) {
                    self.count(hart);
                    member = new;
                }
            }
            None => {}
        }
        self.members.insert(id, member);
        Ok(None)
    }

    /// Explains the end of a member. Gives the end of the run, if it is that too.
    fn bury(&mut self, id: Id, mut member: Member<'a>, ending: Ending) -> Option<Ending> {
        let verdict = member.simulator.finish(ending, &mut member.machine);
        let (ending, is_finding) = (verdict.ending, verdict.problem.is_some());
        self.count(&member.machine.hart);
        let linux = linux_of(&mut *member.simulator);
        let decides = id == self.first_id || matches!(ending, Ending::Limit(_));
        // Its parent hears of any other signal, and has most likely sent it.
        let was_sent = matches!(ending, Ending::Fault(Fault::Interrupt))
            || matches!(ending, Ending::Fault(Fault::Signal(signal)) if signal != Signal::ABORT);
        let conclusion = (decides || !was_sent).then(|| {
            let (process, machine) = (member.program.process, &mut member.machine);
            Conclusion::new(
                verdict,
                process,
                machine,
                Some(linux),
                self.options,
                self.cx,
            )
        });
        linux.kernel.end_process(ending);
        let conclusion = conclusion?;
        if decides {
            self.relatives.conclusion = Some(conclusion);
            return self.begin_aftermath(ending);
        }
        self.relatives.findings += conclusion.findings + u64::from(is_finding);
        for diagnostic in conclusion.diagnostics {
            self.tell(diagnostic.note(Origin::NONE, format!("this was in the child process {id}")));
        }
        None
    }

    /// Serves what the first program has asked for, if anything.
    fn serve_first(&mut self, hart: &mut Hart, memory: &mut Memory) {
        let program = self.program;
        match linux_of(self.first).request.take() {
            Some(Request::Fork(birth)) => {
                self.members
                    .extend(fork(self.first, program, birth, hart, memory));
            }
            Some(Request::Replace) => {
                let kernel = &mut linux_of(self.first).kernel;
                if let Some(member) = self.loader.replace(kernel, program, hart) {
                    self.members.insert(self.first_id, member);
                    self.is_first_gone = true;
                }
            }
            None => {}
        }
    }

    fn deadlock(&mut self, hart: &Hart, memory: &Memory) -> Ending {
        let is_alone = self.members.is_empty();
        let whose = |id| match is_alone {
            true => String::new(),
            false => format!(" of process {id}"),
        };
        let mut waiters = Vec::new();
        if !self.is_first_gone {
            waiters = Waiter::all(
                self.program.process,
                self.first,
                (hart, memory),
                &whose(self.first_id),
                self.cx,
            );
        }
        for (&id, member) in &mut self.members {
            let (process, simulator) = (member.program.process, &mut *member.simulator);
            let state = (&member.machine.hart, &member.machine.memory);
            waiters.extend(Waiter::all(process, simulator, state, &whose(id), self.cx));
        }
        (self
            .relatives
            .conclusion
            .insert(Conclusion::of_deadlock(waiters)))
        .ending
    }
}

fn begin_turn(
    simulator: &mut dyn Simulator,
    hart: &mut Hart,
    memory: &mut Memory,
) -> Option<Ending> {
    // Another process may have changed the size of a file that this one has mapped.
    if memory.follow_files().is_err() {
        return Some(Ending::Limit(Limit::Memory));
    }
    match simulator.begin_turn(hart, memory) {
        Turn::Begun => None,
        Turn::Ended(ending) => Some(ending),
    }
}

impl Personality for Family<'_, '_> {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let ending = self.first.call(hart, memory);
        self.after_first(ending, hart)
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let ending = self.first.fault(fault, hart, memory);
        self.after_first(ending, hart)
    }

    fn receive(&mut self, signal: Signal, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let ending = self.first.receive(signal, hart, memory);
        self.after_first(ending, hart)
    }

    fn pass_on(
        &mut self,
        interrupt: Interrupt,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Option<Ending> {
        if self.aftermath.is_some() && !interrupt.signal.stops() {
            return self.end_aftermath();
        }
        linux_of(self.first).pass_on(interrupt, hart, memory)
    }

    fn timer(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        hart.timer = 0;
        if !self.is_first_gone {
            self.kernel().set_progress(hart.instructions);
            self.serve_first(hart, memory);
        }
        let (last, end) = (self.last, self.aftermath.map(|(_, end)| end));
        if end.is_some_and(|end| self.members.is_empty() || self.kernel().uptime() >= end) {
            return self.end_aftermath();
        }
        let Some(id) = self.kernel().next_process(last) else {
            return match self.kernel().idle(end) {
                true => None,
                false if end.is_some() => self.end_aftermath(),
                false => Some(self.deadlock(hart, memory)),
            };
        };
        self.last = id;
        let total = self.kernel().total_instructions();
        let allowance = (self.options.max_instructions).map(|most| most.saturating_sub(total));
        if self.members.contains_key(&id) {
            return self.run_member(id, allowance).unwrap_or_else(|error| {
                self.failure = Some(error);
                Some(Ending::Fault(Fault::Killed))
            });
        } else if allowance == Some(0) {
            return Some(Ending::Limit(Limit::Instructions));
        }
        let ending = begin_turn(self.first, hart, memory);
        if let Some(more) = allowance {
            hart.timer = hart.timer.min(hart.instructions.saturating_add(more));
        }
        self.after_first(ending, hart)
    }
}
