//! What is known about register values, so that checks can be left out.
//!
//! An RV64 address must be checked before use, or a wild pointer would reach the host's memory.
//! But guest memory has wide inaccessible margins, so a register whose *magnitude* is known to be
//! below `REACH` needs no check: at worst it faults. A register is small after a narrow load, and
//! near after an access through it has succeeded; sums and shifts of such are bounded in turn.
//!
//! Along a path the bounds are numbers. Where paths join they are rounded up to one of two levels;
//! see `speculation`.

use callpipe_guest::memory::{ADDRESS_SPACE, PAGE_SIZE, REACH};
use callpipe_riscv::isa::reg;

use crate::hart::{Action, FloatOperation, Hart, Instruction, Integer, Precision};

const UNBOUNDED: u64 = u64::MAX;
const WORD: u64 = 1 << 31;
const SMALL: u64 = 1 << 32;
const NEAR: u64 = ADDRESS_SPACE + ADDRESS_SPACE / 2;

/// `sp`, `gp` and `tp`, which are near whenever control passes between regions. That spares every
/// function a check on entry and after each call.
pub(super) const ANCHORS: u32 = 1 << reg::SP | 1 << reg::GP | 1 << reg::TP;

/// Whether the anchors are near, as translated code needs on entry.
pub(super) fn anchors_hold(hart: &Hart) -> bool {
    members(ANCHORS).all(|anchor| hart.register(anchor) <= NEAR)
}

/// The numbers of the bits that are set.
pub(super) fn members(mut set: u32) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as u8)?;
        set &= set - 1;
        Some(lowest)
    })
}

/// The set with one register in it; empty for `DISCARD`.
pub(super) fn only(register: u8) -> u32 {
    1_u32.unbounded_shl(register.into())
}

/// What is known where paths join. Each field is a set of registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Summary {
    pub near: u32,
    pub small: u32,
    pub words: u32,
    pub boxed: u32,
}

impl Summary {
    /// Only that `x0` is zero and the anchors are near.
    pub const NOTHING: Summary = Summary {
        near: 1 | ANCHORS,
        small: 1,
        words: 1,
        boxed: 0,
    };

    /// All the sets, in the order of the fields, as one.
    pub fn bits(self) -> u128 {
        let sets = [self.boxed, self.words, self.small, self.near];
        sets.into_iter()
            .fold(0, |bits, set| bits << 32 | u128::from(set))
    }

    pub fn from_bits(bits: u128) -> Summary {
        let [near, small, words, boxed] = [0, 32, 64, 96].map(|shift| (bits >> shift) as u32);
        Summary {
            near,
            small,
            words,
            boxed,
        }
    }

    pub fn without(self, other: Summary) -> Summary {
        Summary::from_bits(self.bits() & !other.bits())
    }
}

/// What is known before an instruction.
#[derive(Clone, Debug)]
pub(super) struct Facts {
    /// A bound on the absolute value of each integer register, and of `DISCARD`.
    magnitude: [u64; 33],
    /// The integer registers that are sign-extended 32-bit values.
    words: u32,
    /// The floating-point registers that hold a properly boxed `float`.
    boxed: u32,
}

impl Facts {
    pub fn new(summary: Summary) -> Facts {
        let mut magnitude = [UNBOUNDED; 33];
        members(summary.near).for_each(|register| magnitude[usize::from(register)] = NEAR);
        members(summary.small).for_each(|register| magnitude[usize::from(register)] = SMALL);
        members(summary.words).for_each(|register| magnitude[usize::from(register)] = WORD);
        magnitude[0] = 0;
        Facts {
            magnitude,
            words: summary.words,
            boxed: summary.boxed,
        }
    }

    pub fn summary(&self) -> Summary {
        let within =
            |bound| (0..32).fold(0, |set, r| set | u32::from(self.magnitude[r] <= bound) << r);
        Summary {
            small: within(SMALL),
            near: within(NEAR),
            words: self.words,
            boxed: self.boxed,
        }
    }

    /// Whether any access through the register stays inside the reservation.
    pub fn is_within_reach(&self, register: u8) -> bool {
        self.magnitude[usize::from(register)] <= REACH - PAGE_SIZE
    }

    pub fn is_near(&self, register: u8) -> bool {
        self.magnitude[usize::from(register)] <= NEAR
    }

    /// Notes that the register has been found to be in the address space, or nearly.
    pub fn note_address(&mut self, register: u8) {
        let magnitude = &mut self.magnitude[usize::from(register)];
        *magnitude = (*magnitude).min(ADDRESS_SPACE + PAGE_SIZE);
    }

    pub fn is_word(&self, register: u8) -> bool {
        self.words & only(register) != 0
    }

    pub fn is_boxed(&self, register: u8) -> bool {
        self.boxed & only(register) != 0
    }

    /// Moves past an instruction that has completed.
    pub fn advance(&mut self, instruction: &Instruction) {
        let Instruction {
            action,
            rd,
            rs1,
            immediate,
            ..
        } = *instruction;
        if let Action::Load { .. }
        | Action::Store { .. }
        | Action::FloatLoad(_)
        | Action::FloatStore(_) = action
        {
            self.note_address(rs1);
        }
        let (magnitude, is_word) = match action {
            // The environment may change any register.
            Action::Call => return *self = Facts::new(Summary::NOTHING),
            Action::FloatLoad(precision) | Action::Float(_, precision) if action.writes_float() => {
                self.boxed = self.boxed & !only(rd)
                    | if precision == Precision::Single {
                        only(rd)
                    } else {
                        0
                    };
                return;
            }
            Action::Vector { .. } if action.writes_float() => return self.boxed &= !only(rd),
            Action::Constant => (
                (immediate as i64).unsigned_abs(),
                immediate as i32 as u64 == immediate,
            ),
            Action::Load {
                size: size @ ..8,
                signed,
            } => (1 << (8 * size - u8::from(signed)), signed || size < 4),
            Action::Integer {
                operation,
                word,
                immediate,
            } => {
                let (magnitude, is_word) = self.integer_result(operation, instruction, immediate);
                match operation {
                    Integer::ShiftRight if word && immediate && instruction.immediate > 0 => {
                        (SMALL >> instruction.immediate, true)
                    }
                    Integer::Add | Integer::Subtract | Integer::ShiftLeft | Integer::Multiply
                        if magnitude < WORD =>
                    {
                        (magnitude, true)
                    }
                    _ if word => (WORD, true),
                    _ => (magnitude, is_word),
                }
            }
            Action::Float(
                FloatOperation::Equal | FloatOperation::Less | FloatOperation::LessOrEqual,
                _,
            ) => (1, true),
            _ => (UNBOUNDED, false),
        };
        self.magnitude[usize::from(rd)] = if is_word {
            magnitude.min(WORD)
        } else {
            magnitude
        };
        self.words = self.words & !only(rd)
            | if is_word || magnitude < WORD {
                only(rd)
            } else {
                0
            };
    }

    /// A bound on the result of a 64-bit operation, and whether it is sure to be a word.
    fn integer_result(
        &self,
        operation: Integer,
        instruction: &Instruction,
        immediate: bool,
    ) -> (u64, bool) {
        let constant = immediate.then_some(instruction.immediate as i64);
        let a = self.magnitude[usize::from(instruction.rs1)];
        let b = constant.map_or(
            self.magnitude[usize::from(instruction.rs2)],
            i64::unsigned_abs,
        );
        // With an immediate, `rs2` is `x0`.
        let both_words = self.is_word(instruction.rs1) && self.is_word(instruction.rs2);
        match (operation, constant) {
            (Integer::Add, Some(0)) => (a, both_words),
            (Integer::Add | Integer::Subtract, _) => (a.saturating_add(b), false),
            (Integer::And, Some(0..)) => (b, true),
            (Integer::And | Integer::Or | Integer::Xor, _) => {
                (a.max(b).saturating_mul(2).saturating_add(1), both_words)
            }
            (Integer::Less | Integer::LessUnsigned, _) => (1, true),
            (Integer::ShiftLeft, Some(amount)) => (a.saturating_mul(1 << amount), false),
            (Integer::ShiftRight, Some(amount)) => ((UNBOUNDED >> amount).saturating_add(1), false),
            (Integer::ShiftRightSigned, Some(amount)) => {
                ((a >> amount).saturating_add(1), both_words)
            }
            (Integer::Multiply, _) => (a.saturating_mul(b), false),
            (Integer::ShiftAdd(amount), _) => {
                (a.saturating_mul(1 << amount).saturating_add(b), false)
            }
            (Integer::ShiftWordAdd(amount), _) => ((SMALL << amount).saturating_add(b), false),
            (Integer::ShiftWordLeft, Some(amount)) => (SMALL.saturating_mul(1 << amount), false),
            (Integer::ExtendByte | Integer::ExtendHalf | Integer::ZeroExtendHalf, _) => {
                (1 << 16, true)
            }
            _ => (UNBOUNDED, false),
        }
    }
}
