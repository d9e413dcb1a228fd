//! Gives each thread a second stack of its own.
//!
//! The run-time part keeps the state of that in ordinary variables, which cost a program with one
//! thread nothing. Only one thread runs at a time, so the checker exchanges them between turns.

use callpipe_machine::linux::{Id, Reply};
use callpipe_machine::memory::Memory;
use rustc_hash::FxHashMap;

use super::Checker;
use super::objects::word_size;

/// `__check_newest`, and then the fields of `stack` in `runtime.c`.
type State = [u64; 6];

#[derive(Default)]
pub struct Threads {
    /// The address of `stack`.
    variables: u64,
    parked: FxHashMap<Id, State>,
    /// Those of threads that have ended. Their shadow is marked, so they serve nothing else.
    spare: Vec<State>,
}

impl Threads {
    pub fn new(variables: u64) -> Threads {
        Threads {
            variables,
            ..Threads::default()
        }
    }

    pub fn after_fork(&self) -> Threads {
        Threads::new(self.variables)
    }
}

impl Checker<'_> {
    /// Changes over from the thread `before`, if it is another's turn. `None` if memory is short.
    pub(super) fn follow_thread(&mut self, before: Id, memory: &mut Memory) -> Option<()> {
        let now = self.linux.kernel.thread_id();
        let (Some(stack), true) = (&self.second_stack, now != before) else {
            return Some(());
        };
        let word = word_size(memory);
        let places: State = std::array::from_fn(|index| match index as u64 {
            0 => stack.newest,
            field => self.threads.variables + (field - 1) * word,
        });
        let mut old = places.map(|place| memory.load(place, word).unwrap_or(0));
        if self.linux.kernel.has_thread(before) {
            self.threads.parked.insert(before, old);
        } else if old[0] == 0 {
            // One that still has variables may have lent them to others, as `main` does.
            self.threads.spare.push(std::mem::take(&mut old));
        }
        let known = (self.threads.parked.remove(&now)).or_else(|| self.threads.spare.pop());
        let new = known.or_else(|| self.new_second_stack(memory))?;
        self.second_stack.as_mut()?.addresses = new[1]..new[5];
        let mut fields = places.into_iter().zip(new);
        fields.try_for_each(|(place, value)| memory.store(place, word, value).ok())
    }

    fn new_second_stack(&mut self, memory: &mut Memory) -> Option<State> {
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
        Some([0, start, start, 0, start, start + size])
    }
}
