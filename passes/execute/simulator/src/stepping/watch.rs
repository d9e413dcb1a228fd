//! The loop that shows steps to a watcher.
//!
//! Each instruction is decoded once, and remembers which came after it. Most need nothing from the
//! environment, and those run in an inner loop that does not look for limits or signals.

use std::ops::ControlFlow;

use callpipe_guest::{Ending, Limit};
use rustc_hash::FxHashMap;

use super::{Class, Step, Watcher};
use crate::hart::{Action, Hart, Instruction, Trap, fetch_bits, unsigned};
use crate::interpreter::{Performer, performer};
use crate::machine::{Machine, Personality};

/// The most decoded steps that are kept before all are dropped: about 64 MiB.
const MAX_KEPT: usize = 1 << 19;

/// The most instructions between two looks for Ctrl-C.
const BETWEEN_INTERRUPTS: u64 = 1 << 12;

/// A decoded instruction.
#[derive(Clone, Debug)]
struct Kept {
    step: Step,
    instruction: Instruction,
    perform: Performer,
    in_library: bool,
    /// Its address, if it is *plain*: a standard scalar instruction that neither calls on the
    /// environment nor changes the code. Otherwise no instruction's address.
    plain_at: u64,
    /// The number of the last step that came after this one out of turn.
    successor: u32,
}

impl Kept {
    /// Works out the address of a standard scalar access.
    #[inline(always)]
    fn aim(&mut self, hart: &Hart) {
        if let Some(access) = &mut self.step.access {
            let base = hart.x[usize::from(self.instruction.rs1 % 32)];
            access.address = unsigned(hart.xlen, base.wrapping_add(self.instruction.immediate));
        }
    }

    /// The same for any instruction.
    fn preview(&mut self, hart: &mut Hart) {
        let operands = self.instruction.operands();
        match (self.instruction.action, &mut self.step.access) {
            (Action::Custom(number), Some(access)) => {
                access.address = (hart.custom_address(number, operands)).expect("it has an access")
            }
            (Action::Vector { op, .. }, _) => {
                let scalars = hart.scalars_of(op, operands);
                hart.preview_vector(op, self.step.word, scalars);
            }
            _ => self.aim(hart),
        }
    }
}

/// The instructions that have been watched, in the order in which they first ran.
#[derive(Debug, Default)]
pub(crate) struct KeptSteps {
    steps: Vec<Kept>,
    numbers: FxHashMap<u64, u32>,
    code_version: u64,
    /// The number of the step that was found last.
    latest: usize,
}

impl KeptSteps {
    /// The step at `hart.pc`, if there is an instruction.
    fn find(&mut self, machine: &Machine) -> Option<&mut Kept> {
        if self.code_version != machine.memory.code_version() || self.steps.len() > MAX_KEPT {
            self.code_version = machine.memory.code_version();
            self.steps.clear();
            self.numbers.clear();
        }
        let number = match self.numbers.get(&machine.hart.pc) {
            Some(&number) => number,
            None => {
                let number = self.steps.len() as u32;
                self.steps.push(machine.decode()?);
                self.numbers.insert(machine.hart.pc, number);
                number
            }
        };
        if let Some(kept) = self.steps.get_mut(self.latest)
            && number as usize != self.latest + 1
        {
            kept.successor = number;
        }
        self.latest = number as usize;
        self.steps.get_mut(self.latest)
    }
}

impl Machine {
    #[cold]
    fn decode(&self) -> Option<Kept> {
        let (pc, xlen, custom) = (self.hart.pc, self.hart.xlen, &self.hart.custom);
        let instruction = Instruction::fetch(&self.memory, pc, xlen, custom).ok()?;
        let word = fetch_bits(&self.memory, pc).ok()?;
        let decoded = custom.decode(word, xlen)?;
        let step = Step::new(&instruction, word, decoded, custom.get(&decoded));
        let is_special = matches!(step.class, Class::EnvironmentCall | Class::Vector)
            || matches!(
                instruction.action,
                Action::Custom(_) | Action::FenceInstructions
            );
        Some(Kept {
            step,
            plain_at: if is_special { u64::MAX } else { pc },
            instruction,
            perform: performer(instruction.action),
            in_library: self.library.contains(pc),
            successor: 0,
        })
    }

    /// Runs as [`Machine::run`] does, showing each instruction to `watcher`. `None` means that the
    /// watcher has paused the program, which another call takes up again.
    pub fn watch(
        &mut self,
        personality: &mut dyn Personality,
        limit: Option<u64>,
        watcher: &mut impl Watcher,
    ) -> Option<Ending> {
        let mut kept = std::mem::take(&mut self.kept_steps);
        let ending = self.watch_with(&mut kept, personality, limit.unwrap_or(u64::MAX), watcher);
        self.kept_steps = kept;
        ending
    }

    fn watch_with(
        &mut self,
        kept: &mut KeptSteps,
        personality: &mut dyn Personality,
        limit: u64,
        watcher: &mut impl Watcher,
    ) -> Option<Ending> {
        // A handler that faults at once is entered again and again, and completes no instruction.
        let mut faults_in_a_row = 0;
        let inspected = personality.inspected_instructions();
        loop {
            if let Some(ending) = self.take_interrupt(personality) {
                return Some(ending);
            }
            let count = self.hart.instructions;
            if count >= limit || faults_in_a_row > limit {
                return Some(Ending::Limit(Limit::Instructions));
            }
            if count >= self.hart.timer {
                match personality.timer(&mut self.hart, &mut self.memory) {
                    None => continue,
                    ending => return ending,
                }
            }
            let mut flow = ControlFlow::Continue(());
            let ending = match kept.find(self) {
                // There is no instruction here, which the plain step explains.
                None => self.step(personality),
                Some(first) if first.plain_at == self.hart.pc && count >= inspected => {
                    let until = limit.min(self.hart.timer).min(count + BETWEEN_INTERRUPTS);
                    let result = self.watch_plain(kept, until, watcher).continue_value()?;
                    (result.err()).and_then(|trap| self.conclude(Err(trap), false, personality))
                }
                Some(kept) => {
                    kept.preview(&mut self.hart);
                    let step = &kept.step;
                    (watcher.before(step, &self.hart, &self.memory)).continue_value()?;
                    let mut result = Ok(());
                    if count < inspected {
                        result = personality.inspect(step, &self.hart).map_err(Trap::Fault);
                    }
                    let result = result.and_then(|()| {
                        (kept.perform)(&mut self.hart, &kept.instruction, &mut self.memory)
                    });
                    let ending = self.conclude(result, kept.in_library, personality);
                    if self.hart.instructions != count {
                        flow = watcher.retired(step, &self.hart, &self.memory);
                    }
                    ending
                }
            };
            if ending.is_some() || flow.is_break() {
                return ending;
            }
            faults_in_a_row = if self.hart.instructions == count {
                faults_in_a_row + 1
            } else {
                0
            };
        }
    }

    /// Runs plain steps from the one that was found last, until one faults or is not guessed.
    #[inline(never)]
    fn watch_plain(
        &mut self,
        kept: &mut KeptSteps,
        until: u64,
        watcher: &mut impl Watcher,
    ) -> ControlFlow<(), Result<(), Trap>> {
        let Machine { hart, memory, .. } = self;
        let (steps, mut number) = (&mut kept.steps[..], kept.latest);
        let mut current = &mut steps[number];
        for _ in hart.instructions..until {
            kept.latest = number;
            current.aim(hart);
            watcher.before(&current.step, hart, memory)?;
            if let Err(trap) = (current.perform)(hart, &current.instruction, memory) {
                return ControlFlow::Continue(Err(trap));
            }
            hart.library_instructions += u64::from(current.in_library);
            watcher.retired(&current.step, hart, memory)?;
            // A guess is only confirmed by the address, so the host need not wait for that.
            let successor = current.successor as usize;
            number += 1;
            if (steps.get(number)).is_none_or(|next| next.plain_at != hart.pc) {
                number = successor;
            }
            match steps.get_mut(number) {
                Some(next) if next.plain_at == hart.pc => current = next,
                _ => break,
            }
        }
        ControlFlow::Continue(Ok(()))
    }
}
