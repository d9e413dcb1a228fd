//! The interpreter: predecoded, threaded code.
//!
//! Decoding costs far more than executing, so it is done once. A *trace* is the instructions from
//! some address onwards, past branches and through direct jumps, each turned into a [`Slot`] that
//! holds its operands and a pointer to its handler. A handler ends by jumping to the next slot's
//! handler; there is no central loop. A taken branch goes straight to the slots of its target's
//! trace, once it has been *linked* on first use.
//!
//! Instructions are counted only where a trace is left, since each slot knows its position. What
//! is rare or can fail is not finished here: the run pauses, and the caller uses `Hart::step`.
//!
//! With a threshold, the interpreter is the translator's first tier: traces count their entries,
//! and the run pauses at one that has become hot.

mod handlers;
mod kinds;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::{DYNAMIC_ROUNDING, Xlen, reg};
use rustc_hash::FxHashMap;

use crate::hart::{Action, DISCARD, Hart, Instruction, Register, signed};
use crate::library::LibraryCode;
use handlers::{Exit, JumpCache, Slot};
use kinds::{Kind, MAX_GROUP};
pub(crate) use kinds::{Performer, performer};

/// The most instructions in a trace. Traces overlap, so this also bounds what is decoded twice.
const MAX_TRACE: u8 = 64;

/// In a first tier, a trace of this many instructions ends at its next branch.
const SHORT_TRACE: u8 = 6;

/// The most instructions between two returns to `run`. That bounds the stack, should the compiler
/// leave a handler's last call a call.
const SLICE: u64 = 8192;

/// The most slots kept before all are dropped: 128 MiB, with their details.
const MAX_SLOTS: usize = 1 << 22;

/// Why the interpreter returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// The next instruction needs `Hart::step`, or the limit is near.
    Step,
    /// The next instruction starts a trace that has reached the threshold.
    Hot,
}

/// What is known about a slot beyond what its usual path needs.
#[derive(Clone, Copy)]
struct Detail {
    pc: u64,
    action: Action,
    /// How many instructions of the trace come before it.
    position: u8,
    in_library: bool,
}

/// Finds the majority among a jump's targets, if there is one (Boyer and Moore's vote).
#[derive(Default)]
struct Poll {
    leader: u64,
    lead: u64,
    votes: u64,
}

impl Poll {
    fn vote(&mut self, target: u64) {
        if self.lead == 0 {
            self.leader = target;
        }
        self.lead = if self.leader == target {
            self.lead + 1
        } else {
            self.lead - 1
        };
        self.votes += 1;
    }
}

pub(crate) struct Interpreter {
    xlen: Xlen,
    threshold: Option<i32>,
    slots: Vec<Slot>,
    details: Vec<Detail>,
    /// The first slot of the trace for each address.
    traces: FxHashMap<u64, u32>,
    jump_cache: Box<JumpCache>,
    /// In a first tier, a poll for each indirect jump, and the polls' numbers by address.
    polls: Vec<Poll>,
    poll_numbers: FxHashMap<u64, usize>,
}

impl Interpreter {
    pub fn new(xlen: Xlen, threshold: Option<i32>) -> Interpreter {
        Interpreter {
            xlen,
            threshold,
            slots: Vec::new(),
            details: Vec::new(),
            traces: FxHashMap::default(),
            jump_cache: Box::new(JumpCache::EMPTY),
            polls: Vec::new(),
            poll_numbers: FxHashMap::default(),
        }
    }

    /// Forgets all decoded code.
    pub fn flush(&mut self) {
        self.slots.clear();
        self.details.clear();
        self.traces.clear();
        *self.jump_cache = JumpCache::EMPTY;
        self.polls.clear();
        self.poll_numbers.clear();
    }

    /// Runs without taking `hart.instructions` beyond `limit`.
    pub fn run(
        &mut self,
        hart: &mut Hart,
        memory: &mut Memory,
        library: &LibraryCode,
        limit: u64,
    ) -> Pause {
        let mut unlinked = None;
        loop {
            // Fuel is looked at only between traces, so a whole trace must fit on top of it.
            let Some(fuel) = (limit - hart.instructions).checked_sub(MAX_TRACE.into()) else {
                return Pause::Step;
            };
            if self.slots.len() > MAX_SLOTS {
                self.flush();
                unlinked = None;
            }
            let start = self.trace_at(hart, memory, library);
            if let Some(jump) = unlinked.take() {
                self.link(jump, start);
            }
            let (exit, slot) = self.run_slots(start, hart, memory, fuel.min(SLICE));
            let detail = self.details[slot];
            match exit {
                Exit::OutOfFuel => hart.pc = detail.pc,
                Exit::Unlinked => {
                    hart.pc = detail.pc;
                    unlinked = Some(self.slots[slot].immediate as usize);
                }
                Exit::UnknownTarget => {
                    let target = self.trace_at(hart, memory, library);
                    self.jump_cache.insert(hart.pc, target);
                }
                Exit::Hot => {
                    hart.pc = detail.pc;
                    return Pause::Hot;
                }
                Exit::Step => {
                    hart.pc = detail.pc;
                    hart.instructions += u64::from(detail.position);
                    hart.library_instructions +=
                        u64::from(detail.position * u8::from(detail.in_library));
                    return Pause::Step;
                }
            }
        }
    }

    fn link(&mut self, jump: usize, target: usize) {
        self.slots[jump].immediate = (target as i32 - jump as i32) * size_of::<Slot>() as i32;
    }

    fn trace_at(&mut self, hart: &Hart, memory: &Memory, library: &LibraryCode) -> usize {
        if let Some(&start) = self.traces.get(&hart.pc) {
            return start as usize;
        }
        let start = self.slots.len();
        self.decode_trace(hart, memory, library);
        self.traces.insert(hart.pc, start as u32);
        start
    }

    fn decode_trace(&mut self, hart: &Hart, memory: &Memory, library: &LibraryCode) {
        let mut pc = hart.pc;
        let (in_library, stretch) = library.stretch(pc);
        let (xlen, threshold) = (self.xlen, self.threshold);
        let mut trace = TraceWriter::new(self, in_library);
        if let Some(threshold) = threshold {
            trace.push(Kind::COUNT, Instruction::marker(pc, threshold as u64));
        }
        let mut previous = None;
        loop {
            // In a first tier most code runs a few times, so decoding ahead would be wasted.
            let has_branched =
                previous.is_some_and(|last: Instruction| matches!(last.action, Action::Branch(_)));
            let is_enough = trace.position == MAX_TRACE
                || threshold.is_some() && has_branched && trace.position >= SHORT_TRACE;
            if is_enough || trace.position > 0 && !stretch.contains(&pc) {
                break trace.jump(Kind::JUMP, Instruction::marker(pc, pc), 0);
            }
            let Ok(instruction) = Instruction::fetch(memory, pc, xlen, &hart.custom) else {
                break trace.push(Kind::STEP, Instruction::marker(pc, 0));
            };
            let Some(next) = trace.add(instruction.after(previous.as_ref(), xlen)) else {
                break;
            };
            trace.position += 1;
            (pc, previous) = (next, Some(instruction));
        }
        trace.finish();
    }
}

#[cfg(translator)]
impl Interpreter {
    /// Whether a trace has been entered at `pc`.
    pub fn has_reached(&self, pc: u64) -> bool {
        self.traces.contains_key(&pc)
    }

    /// The target that the indirect jump at `pc` has had most of the time.
    pub fn usual_target(&self, pc: u64) -> Option<u64> {
        let poll = &self.polls[*self.poll_numbers.get(&pc)?];
        (2 * poll.lead > poll.votes).then_some(poll.leader)
    }

    /// Makes every later entry to a trace at `pc` pause as hot.
    pub fn mark_hot(&mut self, pc: u64) {
        if let Some(&start) = self.traces.get(&pc) {
            self.slots[start as usize].immediate = 0;
        } else {
            // A counter at zero never falls through, so it is a whole trace.
            self.traces.insert(pc, self.slots.len() as u32);
            TraceWriter::new(self, false).push(Kind::COUNT, Instruction::marker(pc, 0));
        }
    }
}

/// Appends the slots of one trace.
struct TraceWriter<'a> {
    interpreter: &'a mut Interpreter,
    position: u8,
    in_library: bool,
    /// The kinds of the slots so far.
    kinds: Vec<Kind>,
    /// The slots that have a direct target, with that target.
    jumps: Vec<(usize, u64)>,
}

impl<'a> TraceWriter<'a> {
    fn new(interpreter: &'a mut Interpreter, in_library: bool) -> Self {
        TraceWriter {
            interpreter,
            position: 0,
            in_library,
            kinds: Vec::with_capacity(MAX_TRACE.into()),
            jumps: Vec::new(),
        }
    }

    /// Adds an instruction, and returns the address at which the trace can go on.
    fn add(&mut self, instruction: Instruction) -> Option<u64> {
        let link = signed(self.interpreter.xlen, instruction.next());
        match instruction.action {
            Action::Branch(_) => {
                self.jump(Kind::of(instruction.action), instruction, 1);
                return Some(instruction.next());
            }
            // The link is a slot of its own, so it must not overwrite the target's register.
            Action::Jump | Action::JumpRegister if instruction.rd != instruction.rs1 => {
                if instruction.action == Action::JumpRegister
                    && self.interpreter.threshold.is_some()
                {
                    self.poll(instruction);
                }
                if instruction.rd != DISCARD {
                    self.constant(instruction, link);
                }
                match (instruction.action, self.interpreter.threshold) {
                    // A first tier has to count the entries to each function and loop.
                    // And a trace's first slot has to stand for its first address.
                    (Action::Jump, None) if !self.kinds.is_empty() => {
                        return Some(instruction.immediate);
                    }
                    (Action::Jump, _) => self.jump(Kind::JUMP, instruction, 1),
                    _ => self.push_transfer(Kind::JUMP_REGISTER, instruction, 1),
                }
            }
            // The counters are up to date only between runs.
            Action::Csr { .. } if matches!(instruction.immediate, 0xc00..=0xc02 | 0xc80..=0xc82) => {
                self.push(Kind::STEP, instruction)
            }
            Action::Jump
            | Action::JumpRegister
            | Action::FenceInstructions
            | Action::Call
            | Action::Breakpoint => self.push(Kind::STEP, instruction),
            Action::Constant => {
                self.constant(instruction, instruction.immediate);
                return Some(instruction.next());
            }
            Action::Float(operation, _)
                if operation.rounds() && instruction.rounding != DYNAMIC_ROUNDING =>
            {
                self.push(Kind::GENERAL, instruction);
                return Some(instruction.next());
            }
            action => {
                self.push(Kind::of(action), instruction);
                return Some(instruction.next());
            }
        }
        None
    }

    /// Has the targets of an indirect jump recorded, unless it is a return or has an offset.
    fn poll(&mut self, jump: Instruction) {
        if jump.rs1 != reg::RA && jump.immediate == 0 {
            let Interpreter {
                polls,
                poll_numbers,
                ..
            } = self.interpreter;
            let number = *poll_numbers.entry(jump.pc).or_insert_with(|| {
                polls.push(Poll::default());
                polls.len() - 1
            });
            self.push(
                Kind::POLL,
                Instruction {
                    immediate: number as u64,
                    ..jump
                },
            );
        }
    }

    fn constant(&mut self, instruction: Instruction, value: u64) {
        let (kind, immediate) = match i32::try_from(value as i64) {
            Ok(_) => (Kind::ADD_IMMEDIATE, value),
            Err(_) => (Kind::FAR_ADDRESS, value.wrapping_sub(instruction.pc)),
        };
        self.push(
            kind,
            Instruction {
                action: Action::MOVE,
                rs1: reg::ZERO,
                immediate,
                ..instruction
            },
        );
    }

    fn push(&mut self, kind: Kind, instruction: Instruction) {
        self.kinds.push(kind);
        let is_float = matches!(instruction.action, Action::Float(..));
        self.interpreter.slots.push(Slot {
            handler: kind.handler(),
            immediate: if is_float {
                instruction.rounding.into()
            } else {
                instruction.immediate as i32
            },
            rs1: Register::new(instruction.rs1),
            rs2: Register::new(instruction.rs2),
            rest: handlers::Rest::registers(instruction.rd, instruction.rs3),
        });
        let (position, in_library) = (self.position, self.in_library);
        self.interpreter.details.push(Detail {
            pc: instruction.pc,
            action: instruction.action,
            position,
            in_library,
        });
    }

    /// Pushes a slot that leaves the trace and itself counts as `own` instructions.
    fn push_transfer(&mut self, kind: Kind, instruction: Instruction, own: u8) {
        self.push(kind, instruction);
        let slot = self
            .interpreter
            .slots
            .last_mut()
            .expect("a slot has been pushed");
        slot.rest = handlers::Rest::counts(self.position + own, self.in_library);
    }

    fn jump(&mut self, kind: Kind, instruction: Instruction, own: u8) {
        self.jumps
            .push((self.interpreter.slots.len(), instruction.immediate));
        self.push_transfer(kind, instruction, own);
    }

    /// Gives each slot the group that gets from it to the end of the trace in the fewest dispatches.
    fn form_groups(&mut self) {
        let (kinds, slots) = (&self.kinds, &mut self.interpreter.slots);
        let first = slots.len() - kinds.len();
        // The dispatches that the rest of the trace needs from each of the next few slots on.
        let mut needed = [0; MAX_GROUP];
        for (index, slot) in slots[first..].iter_mut().enumerate().rev() {
            let mut fewest = needed[0];
            for length in 2..=MAX_GROUP.min(kinds.len() - index) {
                if needed[length - 1] <= fewest
                    && let Some(handler) = kinds::group(&kinds[index..][..length])
                {
                    (slot.handler, fewest) = (handler, needed[length - 1]);
                }
            }
            needed.rotate_right(1);
            needed[0] = fewest + 1;
        }
    }

    /// Forms the groups, and points each jump at a slot that will have it linked.
    fn finish(mut self) {
        self.form_groups();
        for (jump, target) in std::mem::take(&mut self.jumps) {
            let stub = self.interpreter.slots.len();
            self.push(Kind::UNLINKED, Instruction::marker(target, jump as u64));
            self.interpreter.link(jump, stub);
        }
    }
}

impl Instruction {
    /// The details of a slot that stands for no instruction.
    fn marker(pc: u64, immediate: u64) -> Instruction {
        let action = Action::Fence;
        Instruction {
            pc,
            immediate,
            action,
            rd: DISCARD,
            rs1: 0,
            rs2: 0,
            rs3: 0,
            rounding: 0,
            length: 0,
        }
    }
}
