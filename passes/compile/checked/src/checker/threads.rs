//! Gives each thread a second stack of its own, and its own state in the run-time part.
//!
//! That state is an ordinary variable, `__check_thread`, which costs a program with one thread
//! nothing. Only one thread runs at a time, so the checker exchanges it between turns.

use std::ops::Range;

use callpipe_machine::linux::{Id, Reply};
use callpipe_machine::memory::Memory;
use rustc_hash::FxHashMap;

use super::Checker;
use super::objects::{SecondStack, Variable, word_size};

/// The words of `struct check_thread`.
type State = Vec<u64>;

/// The positions of some of them. The second stack has five.
const NEWEST: usize = 0;
const STAMP: usize = 2;
const STACK: Range<usize> = 3..8;

#[derive(Default)]
pub struct Threads {
    /// The addresses of `__check_thread`.
    variable: Range<u64>,
    parked: FxHashMap<Id, State>,
    /// The second stacks of threads that have ended. Their shadow is marked, so they serve nothing else.
    spare: Vec<[u64; 5]>,
}

impl Threads {
    pub fn new(variable: Range<u64>) -> Threads {
        Threads {
            variable,
            ..Threads::default()
        }
    }

    pub fn after_fork(&self) -> Threads {
        Threads::new(self.variable.clone())
    }

    fn stamp(&self, memory: &Memory) -> u64 {
        self.variable.start + STAMP as u64 * word_size(memory)
    }

    pub fn has_stamp(&self, memory: &Memory) -> bool {
        memory.load(self.stamp(memory), 4) != Ok(0)
    }

    /// Sets the number that stands for the running thread's epoch.
    pub fn set_stamp(&self, stamp: u32, memory: &mut Memory) {
        _ = memory.store(self.stamp(memory), 4, stamp.into());
    }
}

impl Checker<'_> {
    /// The local variables of all threads.
    pub(super) fn locals<'m>(
        &self,
        memory: &'m Memory,
    ) -> impl Iterator<Item = Variable> + use<'m> {
        let own = memory
            .load(self.threads.variable.start, word_size(memory))
            .ok();
        let others = self.threads.parked.values().map(|state| state[NEWEST]);
        let newest = Vec::from_iter(own.into_iter().chain(others));
        newest
            .into_iter()
            .flat_map(|newest| SecondStack::variables(newest, memory))
    }

    /// Changes over from the thread with that id and number, if it is another's turn. `None` if
    /// memory is short.
    pub(super) fn follow_thread(
        &mut self,
        (before, number): (Id, u32),
        memory: &mut Memory,
    ) -> Option<()> {
        let now = self.linux.kernel.thread_id();
        if self.second_stack.is_none() || now == before {
            return Some(());
        }
        let word = word_size(memory);
        let places = self.threads.variable.clone().step_by(word as usize);
        let old = State::from_iter(places.clone().map(|at| memory.load(at, word).unwrap_or(0)));
        let (mut blank, stack) = (
            vec![0; old.len()],
            <[u64; 5]>::try_from(old.get(STACK)?).ok()?,
        );
        if self.linux.kernel.has_thread(before) {
            self.threads.parked.insert(before, old);
        } else {
            // One that still has variables may have lent them to others, as `main` does.
            if old[NEWEST] == 0 {
                self.threads.spare.push(stack);
                self.races.forget(stack[0]..stack[3], number);
            }
            self.races.clocks.end(number);
        }
        let new = self.threads.parked.remove(&now).or_else(|| {
            let stack = (self.threads.spare.pop()).or_else(|| self.new_second_stack(memory))?;
            blank[STACK].copy_from_slice(&stack);
            Some(blank)
        })?;
        self.second_stack.as_mut()?.addresses = new[STACK.start]..new[STACK.end - 1];
        (places.zip(new)).try_for_each(|(place, value)| memory.store(place, word, value).ok())
    }

    fn new_second_stack(&mut self, memory: &mut Memory) -> Option<[u64; 5]> {
        const MMAP: u64 = 222;
        const PRIVATE_ANONYMOUS: u64 = 0x22;
        let size = if word_size(memory) == 8 {
            16 << 20
        } else {
            6 << 20
        };
        let arguments = [0, size, 0, PRIVATE_ANONYMOUS, u64::MAX, 0];
        let Reply::Value(start @ 0..) = self.linux.kernel.call(memory, MMAP, arguments) else {
            return None;
        };
        let start = start as u64;
        Some([start, start, 0, start, start + size])
    }
}
