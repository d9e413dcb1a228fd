//! Named counters, by which a pass says how often it did each thing.

use std::collections::BTreeMap;

/// The sum for each name that a pass gave to [`Context::count`](crate::Context::count).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(BTreeMap<&'static str, u64>);

impl Counters {
    /// Adds `amount` to one counter. A counter that stays at zero is not listed.
    pub fn add(&mut self, counter: &'static str, amount: u64) {
        if amount > 0 {
            *self.0.entry(counter).or_default() += amount;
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
        self.0.iter().map(|(&counter, &amount)| (counter, amount))
    }
}
