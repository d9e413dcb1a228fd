//! Named counters, by which a pass says how often it did each thing.

use smallvec::SmallVec;

/// The sum for each name that a pass gave to [`Context::count`](crate::Context::count).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(SmallVec<[(&'static str, u64); 3]>);

impl Counters {
    /// Adds `amount` to one counter. A counter that stays at zero is not listed.
    pub fn add(&mut self, counter: &'static str, amount: u64) {
        if amount == 0 {
            return;
        }
        // A pass mostly gives the very same string again, which spares reading it.
        let same = (self.0.iter()).position(|&(name, _)| std::ptr::eq(name, counter));
        match same.map_or_else(|| self.0.binary_search_by_key(&counter, |it| it.0), Ok) {
            Ok(index) => self.0[index].1 += amount,
            Err(index) => self.0.insert(index, (counter, amount)),
        }
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: &Counters) {
        for (counter, amount) in other.iter() {
            self.add(counter, amount);
        }
    }

    /// Whether nothing has been counted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each counter with its sum, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().copied()
    }
}
