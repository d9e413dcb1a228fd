//! "Happens before", by vector clocks.
//!
//! Each thread has a *slot*, and a clock that says up to which time it has heard from each slot. A
//! thread that *releases* an object leaves its clock there, and one that *acquires* it takes that in.

use rustc_hash::FxHashMap;

/// With more threads than this that nobody has joined, a new one passes for an old one, which can
/// only hide a race.
const MAX_SLOTS: usize = 4096;

/// A moment in a thread.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch {
    pub slot: u16,
    /// It starts at 1.
    pub time: u32,
}

#[derive(Clone, Default)]
pub struct Clock(Vec<u32>);

impl Clock {
    fn time_of(&self, slot: usize) -> u32 {
        self.0.get(slot).copied().unwrap_or(0)
    }

    /// Whether what was done at `epoch` happens before this.
    pub fn has_seen(&self, epoch: Epoch) -> bool {
        epoch.time <= self.time_of(epoch.slot.into())
    }

    fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        for (own, &time) in self.0.iter_mut().zip(&other.0) {
            *own = time.max(*own);
        }
    }
}

#[derive(Default)]
struct Thread {
    slot: usize,
    clock: Clock,
    /// Its clock at its last fence, which a relaxed store releases.
    at_fence: Clock,
    /// What its relaxed loads have seen, which its next fence acquires.
    before_fence: Clock,
}

#[derive(Default)]
struct Slot {
    /// The threads that have had it, each with its first time.
    owners: Vec<(u32, u32)>,
    /// The last time of the last of them, if that has ended.
    ended_at: Option<u32>,
}

/// Threads are known by their numbers, and objects by their addresses.
#[derive(Default)]
pub struct Clocks {
    threads: FxHashMap<u32, Thread>,
    slots: Vec<Slot>,
    objects: FxHashMap<u64, Clock>,
}

impl Clocks {
    /// Finds a thread, or starts one that has acquired `first`.
    fn thread<'a>(
        threads: &'a mut FxHashMap<u32, Thread>,
        slots: &mut Vec<Slot>,
        number: u32,
        first: Option<&Clock>,
    ) -> &'a mut Thread {
        threads.entry(number).or_insert_with(|| {
            let mut clock = first.cloned().unwrap_or_default();
            // A thread does nothing after its last release, which is one tick before its end.
            let is_full = slots.len() >= MAX_SLOTS;
            let is_free = |&slot: &usize| {
                (slots[slot].ended_at).is_some_and(|end| is_full || end <= clock.time_of(slot) + 1)
            };
            let slot = (0..slots.len()).find(is_free).unwrap_or(slots.len());
            slots.resize_with(slots.len().max(slot + 1), Slot::default);
            let time = slots[slot].ended_at.take().unwrap_or(0).saturating_add(1);
            slots[slot].owners.push((time, number));
            clock.0.resize(clock.0.len().max(slot + 1), 0);
            clock.0[slot] = time;
            Thread {
                slot,
                clock,
                ..Thread::default()
            }
        })
    }

    /// The present moment of a thread, and all that happens before it.
    pub fn now(&mut self, number: u32) -> (Epoch, &Clock) {
        let Thread { slot, clock, .. } =
            Self::thread(&mut self.threads, &mut self.slots, number, None);
        let (slot, time) = (*slot as u16, clock.0[*slot]);
        (Epoch { slot, time }, clock)
    }

    /// The number of the thread that `epoch` is a moment of.
    pub fn owner(&self, epoch: Epoch) -> u32 {
        let owners = &self.slots[usize::from(epoch.slot)].owners;
        let owner = owners.iter().rfind(|(first, _)| *first <= epoch.time);
        owner.map_or(0, |&(_, number)| number)
    }

    pub fn acquire(&mut self, number: u32, object: u64, is_relaxed: bool) {
        let left = self.objects.get(&object);
        let first = left.filter(|_| !is_relaxed);
        let thread = Self::thread(&mut self.threads, &mut self.slots, number, first);
        match (left, is_relaxed) {
            (Some(left), false) => thread.clock.join(left),
            (Some(left), true) => thread.before_fence.join(left),
            (None, _) => {}
        }
    }

    pub fn release(&mut self, number: u32, object: u64, is_relaxed: bool) {
        let thread = Self::thread(&mut self.threads, &mut self.slots, number, None);
        let left = self.objects.entry(object).or_default();
        if is_relaxed {
            left.join(&thread.at_fence);
        } else {
            left.join(&thread.clock);
            thread.tick();
        }
    }

    pub fn fence(&mut self, number: u32) {
        let thread = Self::thread(&mut self.threads, &mut self.slots, number, None);
        thread.clock.join(&thread.before_fence);
        thread.at_fence.join(&thread.clock);
        thread.tick();
    }

    pub fn end(&mut self, number: u32) {
        if let Some(Thread { slot, clock, .. }) = self.threads.remove(&number) {
            self.slots[slot].ended_at = Some(clock.0[slot]);
        }
    }
}

impl Thread {
    fn tick(&mut self) {
        self.clock.0[self.slot] = self.clock.0[self.slot].saturating_add(1);
    }
}
