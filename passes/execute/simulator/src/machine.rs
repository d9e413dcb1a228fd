//! The loop that runs a guest: an engine as far as it goes, then one careful step.

use std::io;

use callpipe_guest::memory::Memory;
use callpipe_guest::{Ending, Interrupt, Interrupts, Limit, Signal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hart::{Fault, Hart, Trap};
use crate::interpreter::Interpreter;
use crate::library::LibraryCode;
use crate::stepping::{KeptSteps, Step};
#[cfg(translator)]
use crate::translator::{self, Translator};

/// The most instructions between two looks for Ctrl-C.
const BETWEEN_INTERRUPTS: u64 = 1 << 24;

/// A way of running instructions. Results, counts and faults are the same with either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    /// Translates hot code to the host's.
    Translator,
    /// Interprets predecoded instructions.
    Interpreter,
}

impl Engine {
    /// The translator on a host that can run its code, otherwise the interpreter.
    pub fn fastest() -> Engine {
        #[cfg(translator)]
        if translator::is_supported() {
            return Engine::Translator;
        }
        Engine::Interpreter
    }
}

/// The environment of a program: an operating system, or a teaching simulator's services.
/// Each method returns the ending, or `None` to go on at `hart.pc`.
pub trait Personality {
    /// Serves an `ecall`, which has been counted; `hart.pc` is the address after it.
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending>;

    /// Deals with a fault of the instruction at `hart.pc`.
    fn fault(&mut self, fault: Fault, _hart: &mut Hart, _memory: &mut Memory) -> Option<Ending> {
        Some(Ending::Fault(fault))
    }

    /// Deals with Ctrl-C, which has come before the instruction at `hart.pc`.
    fn interrupt(&mut self, _hart: &mut Hart, _memory: &mut Memory) -> Option<Ending> {
        Some(Ending::Fault(Fault::Interrupt))
    }

    /// Deals with any signal that [`Machine::interrupts`] has caught.
    fn pass_on(&mut self, _: Interrupt, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.interrupt(hart, memory)
    }

    /// Is called, again and again, while `hart.instructions` has reached `hart.timer`.
    fn timer(&mut self, hart: &mut Hart, _memory: &mut Memory) -> Option<Ending> {
        hart.timer = u64::MAX;
        None
    }

    /// Deals with a signal that a debugger sends.
    fn receive(&mut self, signal: Signal, _: &mut Hart, _: &mut Memory) -> Option<Ending> {
        Some(Ending::Fault(Fault::Signal(signal)))
    }

    /// How many of the program's first instructions to show to [`Personality::inspect`]. Those run
    /// one at a time, whatever the engine.
    fn inspected_instructions(&self) -> u64 {
        0
    }

    /// Applies rules that pages cannot express. A fault takes the place of the instruction.
    fn inspect(&mut self, _step: &Step, _hart: &Hart) -> Result<(), Fault> {
        Ok(())
    }
}

/// A processor with its memory.
#[derive(Debug)]
pub struct Machine {
    /// The processor.
    pub hart: Hart,
    /// The memory.
    pub memory: Memory,
    /// The code whose instructions are also counted as the library's.
    pub library: LibraryCode,
    /// How often the translator lets code be interpreted before it translates it. It optimises the
    /// code after twice the square of that.
    pub warm_up: u16,
    /// Ctrl-C, if it is to be this program's.
    pub interrupts: Option<Interrupts>,
    pub(crate) kept_steps: KeptSteps,
}

impl Machine {
    /// A machine with no library.
    pub fn new(hart: Hart, memory: Memory) -> Machine {
        // Translating a function takes about as long as interpreting it this many times.
        const WARM_UP: u16 = 100;
        Machine {
            hart,
            memory,
            library: LibraryCode::default(),
            warm_up: WARM_UP,
            interrupts: None,
            kept_steps: KeptSteps::default(),
        }
    }

    /// Executes one instruction, without an engine.
    pub fn step(&mut self, personality: &mut dyn Personality) -> Option<Ending> {
        let in_library = self.library.contains(self.hart.pc);
        let result = self.hart.step(&mut self.memory);
        self.conclude(result, in_library, personality)
    }

    /// Passes on Ctrl-C, if it has come.
    #[inline]
    pub(crate) fn take_interrupt(&mut self, personality: &mut dyn Personality) -> Option<Ending> {
        let interrupt = self.interrupts.as_ref()?.take()?;
        personality.pass_on(interrupt, &mut self.hart, &mut self.memory)
    }

    /// Finishes an instruction that the processor has tried.
    #[inline]
    pub(crate) fn conclude(
        &mut self,
        result: Result<(), Trap>,
        in_library: bool,
        personality: &mut dyn Personality,
    ) -> Option<Ending> {
        let (Machine { hart, memory, .. }, in_library) = (self, u64::from(in_library));
        match result {
            Ok(()) => {
                hart.library_instructions += in_library;
                None
            }
            Err(Trap::Call) => {
                let address = hart.pc;
                hart.pc += 4;
                hart.instructions += 1;
                hart.library_instructions += in_library;
                let ending = personality.call(hart, memory);
                // A call that waits is made again, and is counted when it has completed.
                if hart.timer == 0 && hart.pc == address && ending.is_none() {
                    hart.instructions -= 1;
                    hart.library_instructions -= in_library;
                }
                ending
            }
            Err(Trap::Fault(fault)) => personality.fault(fault, hart, memory),
        }
    }

    /// Runs until the program ends, or `hart.instructions` reaches `limit`.
    pub fn run(
        &mut self,
        engine: Engine,
        personality: &mut dyn Personality,
        limit: Option<u64>,
    ) -> io::Result<Ending> {
        let inspected = personality.inspected_instructions();
        if self.hart.instructions < inspected {
            let pause = limit.map_or(inspected, |limit| limit.min(inspected));
            match self.watch(personality, Some(pause), &mut ()) {
                Some(Ending::Limit(Limit::Instructions)) | None => {}
                Some(ending) => return Ok(ending),
            }
        }
        let mut engines = Engines::new(engine)?;
        loop {
            let ending = (self.run_turn(&mut engines, personality, limit)?)
                .or_else(|| self.take_interrupt(personality))
                .or_else(|| personality.timer(&mut self.hart, &mut self.memory));
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    /// The same, but gives `None` when `hart.timer` is reached. `engines` must serve no other machine.
    pub fn run_turn(
        &mut self,
        engines: &mut Engines,
        personality: &mut dyn Personality,
        limit: Option<u64>,
    ) -> io::Result<Option<Ending>> {
        let is_interruptible = self.interrupts.is_some();
        let limit = limit.unwrap_or(u64::MAX).max(self.hart.instructions);
        // A handler that faults at once is entered again and again, and completes no instruction.
        let mut faults_in_a_row = 0;
        #[cfg(translator)]
        engines
            .translator
            .iter_mut()
            .for_each(Translator::forget_place);
        while self.hart.instructions < self.hart.timer {
            let before = self.hart.instructions;
            let pause = if is_interruptible {
                before + BETWEEN_INTERRUPTS
            } else {
                limit
            };
            engines.run(self, limit.min(pause).min(self.hart.timer))?;
            if self.hart.instructions == limit || faults_in_a_row > limit {
                return Ok(Some(Ending::Limit(Limit::Instructions)));
            }
            // The step may be a system call that waits, so Ctrl-C is looked for just before it.
            if let Some(ending) = self.take_interrupt(personality) {
                return Ok(Some(ending));
            }
            if self.hart.instructions >= self.hart.timer {
                break;
            } else if let Some(ending) = self.step(personality) {
                return Ok(Some(ending));
            }
            faults_in_a_row = if self.hart.instructions == before {
                faults_in_a_row + 1
            } else {
                0
            };
        }
        Ok(None)
    }
}

/// The chosen engine. The translator needs the interpreter beside it, for the states that it
/// cannot run in.
pub struct Engines {
    #[cfg(translator)]
    engine: Engine,
    /// That of the memory, when its code was decoded.
    code_version: u64,
    interpreter: Option<Interpreter>,
    #[cfg(translator)]
    translator: Option<Translator>,
}

impl Engines {
    /// An engine that has seen no code.
    pub fn new(engine: Engine) -> io::Result<Engines> {
        if engine == Engine::Translator && Engine::fastest() != engine {
            let needs =
                "the translator needs Linux on an x86-64 processor with AVX, FMA, BMI1 and BMI2";
            return Err(io::Error::new(io::ErrorKind::Unsupported, needs));
        }
        Ok(Engines {
            #[cfg(translator)]
            engine,
            code_version: 0,
            interpreter: None,
            #[cfg(translator)]
            translator: None,
        })
    }

    fn flush(&mut self) {
        self.interpreter.iter_mut().for_each(Interpreter::flush);
        #[cfg(translator)]
        self.translator.iter_mut().for_each(Translator::flush);
    }

    /// Runs some instructions, perhaps none, and not beyond `limit`.
    fn run(&mut self, machine: &mut Machine, limit: u64) -> io::Result<()> {
        if self.code_version != machine.memory.code_version() {
            self.code_version = machine.memory.code_version();
            self.flush();
        }
        #[cfg(translator)]
        if self.engine == Engine::Translator {
            let (xlen, warm_up) = (machine.hart.xlen, machine.warm_up);
            (self.translator).get_or_insert_with(|| Translator::new(xlen, warm_up));
        }
        let Machine {
            hart,
            memory,
            library,
            ..
        } = machine;
        #[cfg(translator)]
        let limit = match &mut self.translator {
            Some(translator) if Translator::can_run(hart, limit) => {
                return translator.run(hart, memory, library, limit);
            }
            // Look again soon: the state may be back to one that it can run in.
            Some(_) => limit.min(hart.instructions + 10_000),
            None => limit,
        };
        let interpreter = self
            .interpreter
            .get_or_insert_with(|| Interpreter::new(hart.xlen, None));
        interpreter.run(hart, memory, library, limit, &|_| false);
        Ok(())
    }
}
