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

/// How to get from the registers at one instruction to those in the caller.
#[derive(Clone, Copy)]
struct Rule {
    /// The first `sp` is `fp`, or else `sp`, less the offset.
    is_from_fp: bool,
    offset: u64,
    /// For each of `TRACKED`: whether it still has its first value, and where that is saved.
    is_unchanged: [bool; 2],
    saved: [Option<u64>; 2],
}

impl Rule {
    fn at(state: &State) -> Option<Rule> {
        let value = |register: u8| state.registers[usize::from(register)];
        let (is_from_fp, offset) = match [reg::SP, reg::FP].map(value) {
            [Value::Stack(offset), _] => (false, offset),
            [_, Value::Stack(offset)] => (true, offset),
            _ => return None,
        };
        Some(Rule {
            is_from_fp,
            offset,
            is_unchanged: TRACKED.map(|register| value(register) == Value::First(register)),
            saved: state.saved,
        })
    }

    /// The position in the caller, with the return address as its `pc`.
    #[inline]
    fn caller(&self, position: Position, memory: &Memory, xlen: Xlen) -> Option<Position> {
        let base = match self.is_from_fp {
            true => position.tracked[1]?,
            false => position.sp,
        };
        let first_sp = base.wrapping_sub(self.offset);
        let mut tracked = position.tracked;
        for (index, value) in tracked.iter_mut().enumerate() {
            if value.is_none() || !self.is_unchanged[index] {
                *value = match (self.saved[index], xlen) {
                    (Some(at), Xlen::Rv32) => memory.load(first_sp.wrapping_add(at), 4).ok(),
                    (Some(at), Xlen::Rv64) => memory.load(first_sp.wrapping_add(at), 8).ok(),
                    (None, _) => None,
                };
            }
        }
        (first_sp >= position.sp).then_some(Position {
            pc: tracked[0].take()?,
            sp: first_sp,
            tracked,
        })
    }
}

/// An instruction that a backtrace has passed.
#[derive(Clone)]
struct Stop {
    address: u64,
    in_library: bool,
    rule: Option<Rule>,
    /// The return address that was last found here, with the number of its call.
    last_caller: Option<(u64, usize)>,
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
    stops: Vec<Stop>,
    /// The number in `stops` of each innermost instruction, and of the call before each return address.
    innermost: FxHashMap<u64, usize>,
    calls: FxHashMap<u64, usize>,
}

impl<'a> Unwinder<'a> {
    /// An unwinder that knows nothing yet.
    pub fn new(process: &'a Process) -> Self {
        Unwinder {
            process,
            symbols: Symbols::of(process),
            library: LibraryCode::new(process.library_code()),
            functions: FxHashMap::default(),
            stops: Vec::new(),
            innermost: FxHashMap::default(),
            calls: FxHashMap::default(),
        }
    }

    /// Adds a stop, and gives its number.
    #[cold]
    fn study(&mut self, address: u64, memory: &Memory, hart: &Hart) -> usize {
        let rule = match self.symbols.function_at(address) {
            Some((range, _)) if range.end - range.start <= MAX_FUNCTION => {
                let function = self.functions.entry(range.start);
                let states = function.or_insert_with(|| analyse(range, memory, hart));
                states.get(&address).and_then(Rule::at)
            }
            // A call through a bad pointer has done nothing but set `ra`.
            None if memory.code(address, 2).is_err() => Rule::at(&State::at_entry()),
            _ => None,
        };
        self.stops.push(Stop {
            address,
            in_library: self.library.contains(address),
            rule,
            last_caller: None,
        });
        self.stops.len() - 1
    }

    /// The number of the call that returns to `address`.
    #[inline]
    fn call_before(&mut self, address: u64, memory: &Memory, hart: &Hart) -> Option<usize> {
        if let Some(&known) = self.calls.get(&address) {
            return Some(known);
        }
        let new = self.study(call_before(address, memory, hart)?.pc, memory, hart);
        self.calls.insert(address, new);
        Some(new)
    }

    /// Shows `visit` the address of the instruction that is running and then of each call, and
    /// whether that is the library's, for as long as it gives `true`.
    #[inline]
    pub fn walk(&mut self, hart: &Hart, memory: &Memory, mut visit: impl FnMut(u64, bool) -> bool) {
        let mut position = Position {
            pc: hart.pc,
            sp: hart.register(reg::SP),
            tracked: TRACKED.map(|number| Some(hart.register(number))),
        };
        let mut number = self.innermost.get(&hart.pc).copied().unwrap_or_else(|| {
            let new = self.study(hart.pc, memory, hart);
            *self.innermost.entry(hart.pc).or_insert(new)
        });
        while let stop = &self.stops[number]
            && visit(stop.address, stop.in_library)
            && let Some(rule) = &stop.rule
            && let Some(outer) = rule.caller(position, memory, hart.xlen)
        {
            position = outer;
            number = match stop.last_caller {
                Some((address, call)) if address == outer.pc => call,
                _ => {
                    let Some(call) = self.call_before(outer.pc, memory, hart) else {
                        return;
                    };
                    self.stops[number].last_caller = Some((outer.pc, call));
                    call
                }
            };
        }
    }

    /// The address of the instruction that is running and then of each call.
    pub fn addresses(&mut self, hart: &Hart, memory: &Memory) -> impl Iterator<Item = u64> + use<> {
        let mut addresses = Vec::new();
        self.walk(hart, memory, |address, _| {
            addresses.push(address);
            addresses.len() < MAX_FRAMES
        });
        addresses.into_iter()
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
