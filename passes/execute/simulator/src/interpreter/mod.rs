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

use crate::hart::{
    Action, Condition, DISCARD, FloatOperation, Hart, Instruction, Integer, Register, signed,
};
use crate::library::LibraryCode;
use handlers::{Exit, Head, JumpCache, Slot};
use kinds::{Kind, MAX_GROUP, STACK_REACH, Shortcut};
pub(crate) use kinds::{Performer, performer};

/// The most instructions in a trace. Traces overlap, so this also bounds what is decoded twice.
const MAX_TRACE: u8 = 64;

/// In a first tier, a trace of this many instructions ends at its next branch.
const SHORT_TRACE: u8 = 6;

/// The most instructions between two returns to `run_slots`. That bounds the stack, should the compiler
/// leave a handler's last call a call.
const SLICE: i64 = if cfg!(some_calls_stay) { 1024 } else { 8192 };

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
    /// As `TraceWriter::latest` after it.
    latest: [u8; 2],
}

pub(crate) struct Interpreter {
    xlen: Xlen,
    threshold: Option<i32>,
    slots: Vec<Slot>,
    details: Vec<Detail>,
    /// The first slot of the trace for each address.
    traces: FxHashMap<u64, u32>,
    jump_cache: Box<JumpCache>,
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
        }
    }

    /// Forgets all decoded code.
    pub fn flush(&mut self) {
        self.slots.clear();
        self.details.clear();
        self.traces.clear();
        *self.jump_cache = JumpCache::EMPTY;
    }

    /// Runs without taking `hart.instructions` beyond `limit`. Code that `is_translated` is hot at once.
    pub fn run(
        &mut self,
        hart: &mut Hart,
        memory: &mut Memory,
        library: &LibraryCode,
        limit: u64,
        is_translated: &dyn Fn(u64) -> bool,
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
            let start = self.trace_at(hart, memory, library, is_translated);
            if let Some(jump) = unlinked.take() {
                self.link(jump, start);
            }
            let (exit, slot) = self.run_slots(start, hart, memory, fuel);
            let detail = self.details[slot];
            match exit {
                Exit::OutOfFuel => hart.pc = detail.pc,
                Exit::Unlinked => {
                    hart.pc = detail.pc;
                    unlinked = Some(self.slots[slot].immediate as usize);
                }
                Exit::UnknownTarget => {
                    let target = self.trace_at(hart, memory, library, is_translated);
                    *self.jump_cache.row(hart.pc) = (hart.pc, target);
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

    fn trace_at(
        &mut self,
        hart: &Hart,
        memory: &Memory,
        library: &LibraryCode,
        is_translated: &dyn Fn(u64) -> bool,
    ) -> usize {
        if let Some(&start) = self.traces.get(&hart.pc) {
            return start as usize;
        }
        let start = self.slots.len();
        match is_translated(hart.pc) {
            // A counter at zero never falls through, so it is a whole trace.
            true => {
                TraceWriter::new(self, false).push(Kind::COUNT, Instruction::marker(hart.pc, 0))
            }
            false => self.decode_trace(hart, memory, library),
        }
        self.traces.insert(hart.pc, start as u32);
        start
    }

    fn decode_trace(&mut self, hart: &Hart, memory: &Memory, library: &LibraryCode) {
        let mut pc = hart.pc;
        let (in_library, stretch) = library.stretch(pc);
        let (xlen, threshold) = (self.xlen, self.threshold);
        let mut trace = TraceWriter::new(self, in_library);
        // Some simulators start a program with `sp` at the very top of its memory.
        trace.has_stack = (memory.bytes(hart.x[usize::from(reg::SP)], STACK_REACH + 1)).is_ok();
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
                break trace.jump(
                    Instruction {
                        action: Action::Jump,
                        ..Instruction::marker(pc, pc)
                    },
                    0,
                );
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
    /// Makes every later entry to the trace at `pc`, if there is one, pause as hot.
    pub fn mark_hot(&mut self, pc: u64) {
        if let Some(&start) = self.traces.get(&pc) {
            self.slots[start as usize].immediate = 0;
        }
    }
}

/// Appends the slots of one trace.
struct TraceWriter<'a> {
    interpreter: &'a mut Interpreter,
    position: u8,
    in_library: bool,
    /// Whether accesses just above `sp` are likely to find memory.
    has_stack: bool,
    /// The registers that hold the latest integer and `double`, or `DISCARD`.
    latest: [u8; 2],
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
            has_stack: false,
            latest: [DISCARD; 2],
            kinds: Vec::with_capacity(MAX_TRACE.into()),
            jumps: Vec::new(),
        }
    }

    /// Adds an instruction, and returns the address at which the trace can go on.
    fn add(&mut self, instruction: Instruction) -> Option<u64> {
        let link = signed(self.interpreter.xlen, instruction.next());
        match instruction.action {
            Action::Branch(_) => {
                self.jump(instruction, 1);
                return Some(instruction.next());
            }
            // The link is a slot of its own, so it must not overwrite the target's register.
            Action::Jump | Action::JumpRegister if instruction.rd != instruction.rs1 => {
                if instruction.rd != DISCARD {
                    self.constant(instruction, link);
                }
                match (instruction.action, self.interpreter.threshold) {
                    // A first tier has to count the entries to each function and loop.
                    // And a trace's first slot has to stand for its first address.
                    (Action::Jump, None) if !self.kinds.is_empty() => {
                        return Some(instruction.immediate);
                    }
                    (Action::Jump, _) => self.jump(instruction, 1),
                    _ => {
                        self.push_transfer(instruction, 1);
                        self.push(Kind::STEP, Instruction::marker(instruction.pc, 0));
                        let last = self.interpreter.slots.last_mut();
                        // Targets are even.
                        last.expect("a slot has been pushed").head = Head { target: 1 };
                    }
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
            _ => {
                self.push_fitting(instruction);
                return Some(instruction.next());
            }
        }
        None
    }

    fn constant(&mut self, instruction: Instruction, value: u64) {
        let constant = |immediate| Instruction {
            action: Action::Constant,
            rs1: reg::ZERO,
            immediate,
            ..instruction
        };
        match i32::try_from(value as i64) {
            Ok(_) => self.push_fitting(constant(value)),
            Err(_) => self.push(
                Kind::FAR_ADDRESS,
                constant(value.wrapping_sub(instruction.pc)),
            ),
        }
    }

    /// Pushes the instruction as the kind that does it most quickly.
    fn push_fitting(&mut self, mut instruction: Instruction) {
        let action = instruction.action;
        let latest = |operand| self.latest[usize::from(action.reads_float(operand))];
        if instruction.rs2 == latest(1) && commutes(action) {
            (instruction.rs1, instruction.rs2) = (instruction.rs2, instruction.rs1);
        }
        let sources = [instruction.rs1, instruction.rs2, instruction.rs3];
        let forwarded = (0..3).filter(|&operand| sources[operand] == latest(operand));
        let is_on_stack = self.has_stack
            && instruction.rs1 == reg::SP
            && instruction.rd != reg::SP
            && instruction.immediate <= STACK_REACH - 8;
        let kind = (is_on_stack.then_some(Shortcut::Stack).into_iter())
            .chain(forwarded.map(|operand| Shortcut::Latest(operand as u8)))
            .chain([Shortcut::None])
            .find_map(|shortcut| Kind::of(action, shortcut));
        self.push(kind.unwrap_or(Kind::GENERAL), instruction);
    }

    fn push(&mut self, kind: Kind, instruction: Instruction) {
        self.kinds.push(kind);
        let (action, rd) = (instruction.action, instruction.rd);
        let latest = &mut self.latest[usize::from(action.writes_float())];
        if kinds::keeps_integer(action) || kinds::keeps_float(action) {
            *latest = rd;
        } else if *latest == rd {
            *latest = DISCARD;
        }
        let is_float = matches!(instruction.action, Action::Float(..));
        self.interpreter.slots.push(Slot {
            head: Head {
                handler: kind.handler(),
            },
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
            latest: self.latest,
        });
    }

    /// Pushes a slot that leaves the trace and itself counts as `own` instructions.
    fn push_transfer(&mut self, instruction: Instruction, own: u8) {
        self.push_fitting(instruction);
        let slot = self
            .interpreter
            .slots
            .last_mut()
            .expect("a slot has been pushed");
        slot.rest = handlers::Rest::counts(self.position + own, self.in_library);
    }

    fn jump(&mut self, instruction: Instruction, own: u8) {
        self.jumps
            .push((self.interpreter.slots.len(), instruction.immediate));
        self.push_transfer(instruction, own);
    }

    /// Gives each slot the group that gets from it to the end of the trace in the fewest dispatches.
    fn form_groups(&mut self) {
        let (kinds, slots) = (&self.kinds, &mut self.interpreter.slots);
        let first = slots.len() - kinds.len();
        // The dispatches that the rest of the trace needs from each of the next few slots on.
        let mut needed = [0; MAX_GROUP];
        for (index, slot) in slots[first..].iter_mut().enumerate().rev() {
            let mut fewest = needed[0];
            for (handler, &after) in kinds::groups(&kinds[index..]).zip(&needed[1..]) {
                if after <= fewest {
                    (slot.head.handler, fewest) = (handler, after);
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

/// Whether `rs1` and `rs2` can change places.
fn commutes(action: Action) -> bool {
    use {FloatOperation as F, Integer as I};
    matches!(
        action,
        Action::Branch(Condition::Equal | Condition::NotEqual)
            | Action::Float(F::Add | F::Multiply | F::MultiplyAdd { .. } | F::Equal, _)
            | Action::Integer {
                operation: I::Add | I::And | I::Or | I::Xor | I::Multiply,
                immediate: false,
                ..
            }
    )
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
