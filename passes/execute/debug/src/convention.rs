//! Checks a running program against the calling convention (psABI, "Integer Calling Convention").
//!
//! A shadow stack has a frame for each call that is under way. A frame knows which registers hold
//! a value that its function may rely on, which saved registers it has put away, and what those
//! held at its entry. A set of registers is a word: a bit for each of `x0` to `x31`, and then one
//! for each of `f0` to `f31`.

use std::ops::ControlFlow;

use callpipe_core::Diagnostic;
use callpipe_guest::memory::Memory;
use callpipe_load::{Process, SourceMap, Symbols};
use callpipe_riscv::isa::{Op, reg};
use callpipe_simulator::LibraryCode;
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::{Class, Register, Step, Watcher};
use rustc_hash::{FxHashMap, FxHashSet};

const INTEGER: u64 = u32::MAX as u64;
const RA: u64 = 1 << reg::RA;
const SP: u64 = 1 << reg::SP;
const A0: u64 = 1 << reg::A0;
/// `gp` and `tp`, which belong to no function.
const FIXED: u64 = 1 << reg::GP | 1 << reg::TP;
/// In both register files, these have the same numbers.
const SAVED: u64 = in_both_files(0b11 << 8 | 0x3ff << 18);
const ARGUMENTS: u64 = in_both_files(0xff << reg::A0);
const RESULTS: u64 = in_both_files(0b11 << reg::A0);

/// A jump that links and never returns leaves a frame behind, so a loop can leave any number.
const MAX_FRAMES: usize = 1 << 18;

/// How many frames one return may leave, as `longjmp` does.
const MAX_FRAMES_LEFT: usize = 256;

/// The most violations that the strict check reports.
const MAX_REPORTED: usize = 50;

const fn in_both_files(set: u64) -> u64 {
    set << 32 | set
}

fn bit(register: Register) -> u64 {
    match register {
        Register::Integer(number) => 1 << number,
        Register::Float(number) => 1 << (32 + number),
    }
}

fn members(mut set: u64) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let number = set.trailing_zeros() as u8;
        set &= set.checked_sub(1)?;
        Some(match number {
            ..32 => Register::Integer(number),
            _ => Register::Float(number - 32),
        })
    })
}

/// What counts as a call, and what a call may return.
#[derive(Clone, Debug)]
pub enum Rules {
    /// The psABI: every jump that links `ra` is a call, and results are in `a0`, `a1`, `fa0` and `fa1`.
    Strict,
    /// Those of the Venus simulator, which looks only at integer registers.
    Venus {
        /// A call is a `jal` to one of these addresses.
        functions: FxHashSet<u64>,
        /// Whether results may be in any argument register, and not only in `a0`.
        returns_all_arguments: bool,
    },
}

/// A way in which an instruction breaks the convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// It reads a register that its function has not set, or that a call since may have changed.
    Unset {
        /// The register.
        register: Register,
        /// The address of that call.
        lost_at: Option<u64>,
    },
    /// It overwrites a saved register that its function has not put away.
    Unsaved(Register),
    /// It returns with a saved register, or `sp`, changed.
    Unrestored {
        /// The register.
        register: Register,
        /// Its value at the call.
        expected: u64,
        /// Its value now.
        actual: u64,
    },
    /// It returns, but not to the caller.
    WrongReturn,
}

struct Frame {
    call: u64,
    return_address: u64,
    at_entry: [u64; (SAVED | SP).count_ones() as usize],
    /// The state of the caller.
    caller: Registers,
}

#[derive(Clone, Copy, Default)]
struct Registers {
    set: u64,
    put_away: u64,
    /// Those that were set until a call, and the function's latest call.
    lost: u64,
    last_call: u64,
}

/// The state of the check.
pub struct Convention {
    rules: Rules,
    /// The registers that the rules speak of.
    checked: u64,
    current: Registers,
    frames: Vec<Frame>,
}

impl Convention {
    /// The check for a program that is about to start.
    pub fn new(rules: Rules) -> Convention {
        let (checked, fixed) = match rules {
            Rules::Strict => (u64::MAX, FIXED),
            Rules::Venus { .. } => (INTEGER, 0),
        };
        Convention {
            rules,
            checked,
            current: Registers {
                set: RESULTS & INTEGER | SP | RA | fixed,
                // The outermost code has no caller to keep anything for.
                put_away: SAVED,
                ..Registers::default()
            },
            frames: Vec::new(),
        }
    }

    /// The address of the innermost call that is under way.
    fn innermost_call(&self) -> Option<u64> {
        self.frames.last().map(|frame| frame.call)
    }

    /// Follows an instruction that is about to run, and reports what it does wrong.
    #[inline]
    pub fn follow(&mut self, step: &Step, hart: &Hart, mut report: impl FnMut(Violation)) {
        let is_strict = matches!(self.rules, Rules::Strict);
        let mut reads = step.reads;
        // Putting a register away is no use of its value.
        let copied = match step.access {
            Some(access) if access.writes && !access.reads => {
                let is_whole = u32::from(access.size) * 8 >= hart.xlen.bits();
                (reads[1].take()).filter(|&kept| is_whole || bit(kept) > INTEGER)
            }
            _ if is_strict && is_move(step) => {
                let source = reads.iter().flatten().next().copied();
                let source = source.filter(|&source| bit(source) & SAVED != 0);
                source.inspect(|_| reads = [None; 3])
            }
            _ => None,
        };
        self.current.put_away |= copied.map_or(0, bit);
        for register in reads.into_iter().flatten() {
            if bit(register) & self.checked & !self.current.set != 0 {
                let is_lost = bit(register) & self.current.lost != 0;
                let lost_at = is_lost.then_some(self.current.last_call);
                report(Violation::Unset { register, lost_at });
            }
        }
        match step.class {
            Class::Jump | Class::IndirectJump => self.jump(step, hart, &mut report),
            Class::EnvironmentCall if is_strict => self.current.set |= RESULTS,
            _ => {}
        }
        if let Some(register) = step.writes {
            if bit(register) & self.checked & SAVED & !self.current.put_away != 0 {
                report(Violation::Unsaved(register));
            }
            self.current.set |= bit(register);
        }
    }

    fn jump(&mut self, step: &Step, hart: &Hart, report: &mut impl FnMut(Violation)) {
        let (operands, is_direct) = (step.decoded, step.class == Class::Jump);
        let base = if is_direct {
            step.address
        } else {
            hart.register(operands.rs1)
        };
        let target = base.wrapping_add_signed(operands.imm.into()) & !1;
        let may_return = !is_direct && operands.rd == reg::ZERO;
        let is_ret = may_return && operands.rs1 == reg::RA;
        let mut frames = self.frames.iter().rev();
        match &self.rules {
            Rules::Venus { functions, .. } if is_direct => {
                if target != step.next() && functions.contains(&target) {
                    self.enter(step, hart, 0);
                }
            }
            &Rules::Venus {
                returns_all_arguments,
                ..
            } => {
                if is_ret && frames.next().is_some_and(|f| f.return_address == target) {
                    let results = if returns_all_arguments { ARGUMENTS } else { A0 };
                    self.leave(hart, results, 0, report);
                }
            }
            Rules::Strict if operands.rd == reg::RA => self.enter(step, hart, FIXED),
            Rules::Strict if may_return => {
                let searched = if is_ret { MAX_FRAMES_LEFT } else { 1 };
                match (frames.take(searched)).position(|frame| frame.return_address == target) {
                    Some(skipped) => {
                        self.frames.truncate(self.frames.len() - skipped);
                        self.leave(hart, RESULTS, FIXED, report);
                    }
                    None if is_ret && !self.frames.is_empty() => {
                        report(Violation::WrongReturn);
                        // Nothing is known of the code that it has come to.
                        (self.current.set, self.current.put_away) = (u64::MAX, SAVED);
                    }
                    None => {}
                }
            }
            Rules::Strict => {}
        }
    }

    fn enter(&mut self, step: &Step, hart: &Hart, fixed: u64) {
        if self.frames.len() == MAX_FRAMES {
            self.frames.drain(..MAX_FRAMES / 2);
        }
        let mut at_entry = [0; _];
        for (slot, register) in (at_entry.iter_mut()).zip(members((SAVED | SP) & self.checked)) {
            *slot = register.value(hart);
        }
        self.frames.push(Frame {
            call: step.address,
            return_address: step.next(),
            at_entry,
            caller: self.current,
        });
        self.current = Registers {
            set: self.current.set & ARGUMENTS | SP | fixed,
            ..Registers::default()
        };
    }

    fn leave(&mut self, hart: &Hart, results: u64, fixed: u64, report: &mut impl FnMut(Violation)) {
        let frame = self.frames.last().expect("a return has found its frame");
        for (register, &expected) in members((SAVED | SP) & self.checked).zip(&frame.at_entry) {
            let actual = register.value(hart);
            if actual != expected {
                report(Violation::Unrestored {
                    register,
                    expected,
                    actual,
                });
            }
        }
        let set = frame.caller.set & (SAVED | SP | FIXED) | self.current.set & results | fixed;
        self.current = Registers {
            set,
            lost: (frame.caller.lost | frame.caller.set) & !set,
            last_call: frame.call,
            ..frame.caller
        };
        self.frames.pop();
    }
}

/// Whether the step is one of the encodings of `mv` or `fmv`.
fn is_move(step: &Step) -> bool {
    let operands = step.decoded;
    match operands.op {
        Op::Addi => operands.imm == 0 && operands.rd != operands.rs1,
        Op::Add => operands.rs1 == reg::ZERO || operands.rs2 == reg::ZERO,
        Op::FsgnjS | Op::FsgnjD => operands.rs1 == operands.rs2,
        _ => false,
    }
}

/// The strict check as a [`Watcher`], which keeps the first violation of each instruction.
pub struct StrictCheck<'a> {
    convention: Convention,
    process: &'a Process,
    lines: &'a SourceMap<'a>,
    library: LibraryCode,
    /// The thread that `convention` follows, and what is known of the others.
    thread: u32,
    others: FxHashMap<u32, Convention>,
    seen: FxHashSet<u64>,
    /// Each with the address of its instruction, and that of the call that was under way.
    found: Vec<(Violation, u64, Option<u64>)>,
}

impl Watcher for StrictCheck<'_> {
    #[inline(never)]
    fn before(&mut self, step: &Step, hart: &Hart, _: &Memory) -> ControlFlow<()> {
        if self.thread != hart.thread {
            let next = self.others.remove(&hart.thread);
            let next = next.unwrap_or_else(|| Convention::new(Rules::Strict));
            let last = std::mem::replace(&mut self.convention, next);
            self.others.insert(self.thread, last);
            self.thread = hart.thread;
        }
        let (call, mut first) = (self.convention.innermost_call(), None);
        (self.convention).follow(step, hart, |violation| first = first.or(Some(violation)));
        if let Some(violation) = first
            && self.seen.insert(step.address)
            && self.is_hand_written(step.address)
        {
            self.found.push((violation, step.address, call));
        }
        ControlFlow::Continue(())
    }

    fn retired(&mut self, _: &Step, _: &Hart, _: &Memory) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

impl<'a> StrictCheck<'a> {
    pub fn new(process: &'a Process, lines: &'a SourceMap<'a>) -> Self {
        StrictCheck {
            convention: Convention::new(Rules::Strict),
            process,
            lines,
            library: LibraryCode::new(process.library_code()),
            thread: 0,
            others: FxHashMap::default(),
            seen: FxHashSet::default(),
            found: Vec::new(),
        }
    }

    /// A compiler may bend the convention where it sees both sides, and `longjmp` must.
    fn is_hand_written(&self, address: u64) -> bool {
        let is_compiled = |file: &str| {
            let endings = [".c", ".h", ".i", ".ir"];
            endings.iter().any(|ending| file.ends_with(ending))
        };
        let line = self.lines.line_at(address);
        !self.library.contains(address) && !line.is_some_and(|line| is_compiled(&line.file))
    }

    /// How many instructions broke the convention, and a diagnostic for each of the first.
    pub fn finish(self) -> (u64, Vec<Diagnostic>) {
        let symbols = Symbols::of(self.process);
        let origin = |address| self.lines.origin_at(address);
        let explain = |&(violation, address, call): &(Violation, u64, Option<u64>)| {
            let mut note = call.map(|call| (call, "the function was called here"));
            let what = match violation {
                Violation::Unset {
                    register,
                    lost_at: Some(call),
                } => {
                    note = Some((call, "the last call was here"));
                    let name = register.name();
                    format!("`{name}` is read after a call, which may have changed it")
                }
                Violation::Unset { register, .. } => {
                    format!("`{}` is read before it is set", register.name())
                }
                Violation::Unsaved(register) => {
                    format!("`{}` is overwritten before it is saved", register.name())
                }
                Violation::Unrestored {
                    register,
                    expected,
                    actual,
                } => format!(
                    "`{}` is not restored: it was {expected:#x} at the call, and is {actual:#x}",
                    register.name()
                ),
                Violation::WrongReturn => "`ra` no longer holds the address to return to".into(),
            };
            let place = match symbols.name_at(address) {
                _ if !origin(address).is_none() => String::new(),
                Some(function) => format!(" in `{function}` at {address:#x}"),
                None => format!(" at {address:#x}"),
            };
            let message = format!("calling convention broken{place}: {what}");
            let diagnostic = Diagnostic::fault(origin(address), message);
            match note.filter(|&(call, _)| !origin(call).is_none()) {
                Some((call, words)) => diagnostic.note(origin(call), words),
                None => diagnostic,
            }
        };
        let reported = self.found.iter().take(MAX_REPORTED).map(explain);
        (self.found.len() as u64, reported.collect())
    }
}
