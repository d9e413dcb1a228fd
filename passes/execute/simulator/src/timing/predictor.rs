//! Guesses, while a branch or jump is fetched, what to fetch next.
//!
//! The target of a branch or `jal` is taken as known by then. The predictors that learn also keep
//! the latest target of each `jalr`, and a stack of return addresses.

use callpipe_riscv::isa::reg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::stepping::{Class, Step};

const MOST_ENTRIES: u32 = 1 << 20;

const RETURN_ADDRESSES: usize = 16;

/// A two-bit counter says "taken" from here up. Each starts just below.
const WEAKLY_TAKEN: u8 = 2;

/// How the way of a branch is guessed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// Always fetch the next instruction, even after a jump.
    NotTaken,
    /// A branch is taken if it goes backwards.
    BackwardTaken,
    /// A saturating counter for each branch.
    TwoBit,
    /// As `two-bit`, with the counter chosen by the latest branches' ways too.
    Gshare,
    /// Never wrong.
    Perfect,
}

pub struct Predictor {
    strategy: Strategy,
    counters: Vec<u8>,
    history: usize,
    targets: Vec<u64>,
    /// A ring, so deep calls overwrite the oldest.
    returns: [u64; RETURN_ADDRESSES],
    depth: usize,
}

impl Predictor {
    pub fn new(strategy: Strategy, entries: u32) -> Result<Self, String> {
        if !entries.is_power_of_two() || entries > MOST_ENTRIES {
            return Err(format!(
                "`predictor-entries` must be a power of two up to {MOST_ENTRIES}, not {entries}"
            ));
        }
        Ok(Self {
            strategy,
            counters: vec![WEAKLY_TAKEN - 1; entries as usize],
            history: 0,
            targets: vec![0; entries as usize],
            returns: [0; RETURN_ADDRESSES],
            depth: 0,
        })
    }

    /// Whether it guesses that `step` goes on at `target`. Then it learns that.
    #[inline]
    pub fn guesses(&mut self, step: &Step, target: u64) -> bool {
        let is_taken = target != step.next();
        match (self.strategy, step.class) {
            (Strategy::Perfect, _) => true,
            (Strategy::NotTaken, _) | (Strategy::BackwardTaken, Class::IndirectJump) => !is_taken,
            (Strategy::BackwardTaken, Class::Branch) => is_taken == (step.decoded.imm < 0),
            (Strategy::BackwardTaken, _) => true,
            (_, Class::Branch) => self.guesses_way(step, is_taken),
            _ => self.guesses_jump(step, target),
        }
    }

    #[inline]
    fn entry(&self, step: &Step, history: usize) -> usize {
        ((step.address / 2) as usize ^ history) & (self.counters.len() - 1)
    }

    #[inline]
    fn guesses_way(&mut self, step: &Step, is_taken: bool) -> bool {
        let entry = self.entry(step, self.history);
        if self.strategy == Strategy::Gshare {
            self.history = self.history << 1 | usize::from(is_taken);
        }
        let old = self.counters[entry];
        self.counters[entry] = if is_taken {
            (old + 1).min(3)
        } else {
            old.saturating_sub(1)
        };
        (old >= WEAKLY_TAKEN) == is_taken
    }

    fn guesses_jump(&mut self, step: &Step, target: u64) -> bool {
        let is_call = step.decoded.rd == reg::RA;
        if is_call {
            self.depth = (self.depth + 1) % RETURN_ADDRESSES;
            self.returns[self.depth] = step.next();
        }
        if step.class == Class::Jump {
            true
        } else if step.decoded.rs1 == reg::RA && !is_call {
            let guess = self.returns[self.depth];
            self.depth = (self.depth + RETURN_ADDRESSES - 1) % RETURN_ADDRESSES;
            guess == target
        } else {
            let entry = self.entry(step, 0);
            std::mem::replace(&mut self.targets[entry], target) == target
        }
    }
}
