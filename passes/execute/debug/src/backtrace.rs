//! Finding the calls that are under way, from the code alone.
//!
//! Optimised code has no frame pointers, and an executable need not have unwinding tables. But a
//! function's own instructions say how far it has moved `sp` and where it has put `ra`. So each
//! function is run *abstractly* from its start, with values such as "`sp` at entry, less 32", up to
//! the instruction in question. Where paths disagree the value is unknown, and the backtrace ends
//! rather than guess. Each return address is also checked to follow a call.

use std::collections::BTreeMap;
use std::ops::Range;

use callpipe_core::Origin;
use callpipe_guest::Frame;
use callpipe_guest::memory::Memory;
use callpipe_load::{Process, SourceMap, Symbols};
use callpipe_riscv::isa::{Xlen, reg};
use callpipe_simulator::LibraryCode;
use callpipe_simulator::hart::{Action, DISCARD, Hart, Instruction, Integer};
use rustc_hash::FxHashMap;

/// A runaway recursion has many thousands.
const MAX_FRAMES: usize = 1 << 20;

/// The largest function, in bytes, that is analysed.
const MAX_FUNCTION: u64 = 1 << 20;

/// What a register holds, in terms of the function's entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Unknown,
    Constant(u64),
    /// The first `sp` plus this.
    Stack(u64),
    /// What that register first held.
    First(u8),
}

/// The registers that unwinding has to recover, besides `sp`.
const TRACKED: [u8; 2] = [reg::RA, reg::FP];

#[derive(Clone, PartialEq, Eq)]
struct State {
    registers: [Value; 33],
    /// Where each of `TRACKED` is saved, from the first `sp`.
    saved: [Option<u64>; 2],
}

impl State {
    fn at_entry() -> State {
        let mut registers = std::array::from_fn(|number| Value::First(number as u8));
        registers[0] = Value::Constant(0);
        registers[usize::from(reg::SP)] = Value::Stack(0);
        State {
            registers,
            saved: [None; 2],
        }
    }

    fn meet(&self, other: &State) -> State {
        let agreed = |a, b| if a == b { a } else { Value::Unknown };
        State {
            registers: std::array::from_fn(|index| {
                agreed(self.registers[index], other.registers[index])
            }),
            saved: std::array::from_fn(|index| {
                self.saved[index].filter(|&at| other.saved[index] == Some(at))
            }),
        }
    }

    fn advance(&mut self, instruction: &Instruction) {
        use Value::{Constant, First, Stack, Unknown};
        let [a, b] =
            [instruction.rs1, instruction.rs2].map(|number| self.registers[usize::from(number)]);
        let slot = match a {
            Stack(offset) => Some(offset.wrapping_add(instruction.immediate)),
            _ => None,
        };
        let result = match instruction.action {
            Action::Constant => Constant(instruction.immediate),
            Action::Integer {
                operation,
                word,
                immediate,
            } => {
                match (
                    a,
                    if immediate {
                        Constant(instruction.immediate)
                    } else {
                        b
                    },
                    operation,
                ) {
                    (Constant(a), Constant(b), _) => Constant(operation.apply(word, a, b)),
                    (Stack(a), Constant(b), Integer::Add | Integer::Subtract)
                    | (Constant(b), Stack(a), Integer::Add) => Stack(operation.apply(word, a, b)),
                    _ => Unknown,
                }
            }
            Action::Store { .. } => {
                if let Some(index) = TRACKED.iter().position(|&register| b == First(register)) {
                    self.saved[index] = self.saved[index].or(slot);
                }
                return;
            }
            Action::Load { .. } if slot.is_some() => {
                match self.saved.iter().position(|&at| at == slot) {
                    Some(index) => First(TRACKED[index]),
                    None => Unknown,
                }
            }
            Action::Jump | Action::JumpRegister if instruction.rd != DISCARD => {
                // A call keeps `sp` and the saved registers; of those only `fp` matters here.
                let clobbered = (1..32).filter(|number| ![reg::SP, reg::FP].contains(number));
                clobbered.for_each(|number| self.registers[usize::from(number)] = Unknown);
                return;
            }
            action if action.writes_float() => return,
            _ => Unknown,
        };
        self.registers[usize::from(instruction.rd)] = result;
    }
}

/// The state before each instruction of a function that can be reached.
fn analyse(function: &Range<u64>, memory: &Memory, hart: &Hart) -> BTreeMap<u64, State> {
    let fetch = |pc| {
        Instruction::fetch(memory, pc, hart.xlen, &hart.custom)
            .ok()
            .filter(|_| function.contains(&pc))
    };
    let mut states = BTreeMap::<u64, State>::new();
    let mut work = vec![(function.start, State::at_entry())];
    // The state at a jump through a table, and how far the search for its cases has come.
    let (mut at_switch, mut searched) = (None, function.start);
    loop {
        while let Some((pc, arriving)) = work.pop() {
            let mut state = states
                .get(&pc)
                .map_or(arriving.clone(), |known| known.meet(&arriving));
            if !function.contains(&pc) || states.insert(pc, state.clone()).as_ref() == Some(&state)
            {
                continue;
            }
            let Some(instruction) = fetch(pc) else {
                continue;
            };
            state.advance(&instruction);
            let is_tail_call = state.registers[usize::from(reg::SP)] == Value::Stack(0)
                && state.saved[0].is_some();
            match (instruction.action, instruction.rd) {
                (Action::Jump, DISCARD) => work.push((instruction.immediate, state)),
                (Action::JumpRegister, DISCARD) if instruction.rs1 == reg::RA || is_tail_call => {}
                (Action::JumpRegister, DISCARD) => {
                    at_switch = Some(at_switch.map_or(state.clone(), |other| state.meet(&other)));
                }
                (Action::Branch(_), _) => work.extend([
                    (instruction.immediate, state.clone()),
                    (instruction.next(), state),
                ]),
                _ => work.push((instruction.next(), state)),
            }
        }
        // Code that nothing leads to must be a case of such a jump.
        while let Some(instruction) = fetch(searched).filter(|_| states.contains_key(&searched)) {
            searched = instruction.next();
        }
        match at_switch.clone().filter(|_| fetch(searched).is_some()) {
            Some(state) => work.push((searched, state)),
            None => return states,
        }
    }
}

/// The registers that are known in one frame. `ra` is known only in the innermost.
#[derive(Clone, Copy)]
struct Position {
    pc: u64,
    sp: u64,
    tracked: [Option<u64>; 2],
}

/// The call that would return to `address`.
fn call_before(address: u64, memory: &Memory, hart: &Hart) -> Option<Instruction> {
    let candidates = [4, 2].map(|length| {
        Instruction::fetch(
            memory,
            address.wrapping_sub(length),
            hart.xlen,
            &hart.custom,
        )
        .ok()
    });
    candidates.into_iter().flatten().find(|call| {
        matches!(call.action, Action::Jump | Action::JumpRegister)
            && call.rd == reg::RA
            && call.next() == address
    })
}

/// The position in the caller, but with the return address as its `pc`.
fn caller(position: Position, state: &State, memory: &Memory, xlen: Xlen) -> Option<Position> {
    let first_sp = match [reg::SP, reg::FP].map(|number| state.registers[usize::from(number)]) {
        [Value::Stack(offset), _] => position.sp.wrapping_sub(offset),
        [_, Value::Stack(offset)] => position.tracked[1]?.wrapping_sub(offset),
        _ => return None,
    };
    let [ra, fp] = std::array::from_fn(|index| {
        let is_unchanged =
            state.registers[usize::from(TRACKED[index])] == Value::First(TRACKED[index]);
        let from_stack = || {
            memory
                .load(
                    first_sp.wrapping_add(state.saved[index]?),
                    (xlen.bits() / 8).into(),
                )
                .ok()
        };
        position.tracked[index]
            .filter(|_| is_unchanged)
            .or_else(from_stack)
    });
    (first_sp >= position.sp).then_some(Position {
        pc: ra?,
        sp: first_sp,
        tracked: [None, fp],
    })
}

/// Finds the calls under way in a process. It remembers what it learns of the code, so that a
/// further backtrace through the same calls takes a few loads for each.
#[derive(Clone)]
pub struct Unwinder<'a> {
    process: &'a Process,
    symbols: Symbols<'a>,
    library: LibraryCode,
    /// The analysis of each function, by its start.
    functions: FxHashMap<u64, BTreeMap<u64, State>>,
    /// The state at each instruction that a backtrace has passed.
    states: FxHashMap<u64, Option<Box<State>>>,
    /// The call before each return address.
    calls: FxHashMap<u64, Option<u64>>,
}

impl<'a> Unwinder<'a> {
    /// An unwinder that knows nothing yet.
    pub fn new(process: &'a Process) -> Self {
        Unwinder {
            process,
            symbols: Symbols::of(process),
            library: LibraryCode::new(process.library_code()),
            functions: FxHashMap::default(),
            states: FxHashMap::default(),
            calls: FxHashMap::default(),
        }
    }

    fn outer(&mut self, position: Position, memory: &Memory, hart: &Hart) -> Option<Position> {
        let pc = position.pc;
        let state = self.states.entry(pc).or_insert_with(|| {
            let state = match self.symbols.function_at(pc) {
                Some((range, _)) if range.end - range.start <= MAX_FUNCTION => {
                    let function = self.functions.entry(range.start);
                    let states = function.or_insert_with(|| analyse(range, memory, hart));
                    states.get(&pc).cloned()
                }
                // A call through a bad pointer has done nothing but set `ra`.
                None if memory.code(pc, 2).is_err() => Some(State::at_entry()),
                _ => None,
            };
            state.map(Box::new)
        });
        let outer = caller(position, state.as_ref()?, memory, hart.xlen)?;
        let find_call = || Some(call_before(outer.pc, memory, hart)?.pc);
        let pc = (*self.calls.entry(outer.pc).or_insert_with(find_call))?;
        Some(Position { pc, ..outer })
    }

    /// The address of the instruction that is running and then of each call, as far as is asked.
    pub fn addresses(&mut self, hart: &Hart, memory: &Memory) -> impl Iterator<Item = u64> {
        let innermost = Position {
            pc: hart.pc,
            sp: hart.register(reg::SP),
            tracked: TRACKED.map(|number| Some(hart.register(number))),
        };
        let mut last = None;
        let positions = std::iter::from_fn(move || {
            last = Some(match last {
                Some(inner) => self.outer(inner, memory, hart)?,
                None => innermost,
            });
            last
        });
        positions.map(|position| position.pc).take(MAX_FRAMES)
    }

    /// The calls under way, the innermost first.
    pub fn backtrace(&mut self, hart: &Hart, memory: &Memory, lines: &SourceMap) -> Vec<Frame> {
        let addresses = Frame::shorten(self.addresses(hart, memory));
        let frame = |address| self.frame(address, memory, lines);
        addresses.into_iter().map(frame).collect()
    }

    /// What is known of the instruction at `address`.
    pub fn frame(&self, address: u64, memory: &Memory, lines: &SourceMap) -> Frame {
        let is_code = memory.code(address, 2).is_ok();
        let origin = if is_code {
            (self.process.executable).origin_at(address.wrapping_sub(self.process.bias))
        } else {
            Origin::NONE
        };
        Frame {
            address,
            function: self.symbols.name_at(address).map(Into::into),
            origin,
            line: lines.line_at(address).filter(|_| is_code),
            in_library: self.library.contains(address),
        }
    }
}
