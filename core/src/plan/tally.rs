//! The time that each pass has taken and what it has counted, added up while threads run it.

use std::sync::Mutex;
use std::time::Duration;

use crate::{Counters, Name};

/// With more threads than this, some share a sheet.
const SHEETS: usize = 16;

/// What one stage has done.
#[derive(Clone, Default)]
pub(super) struct Tally {
    pub time: Duration,
    pub counters: Counters,
    pub by_function: Vec<(Name, Counters)>,
}

/// One thread's tally of each stage. It has cache lines of its own, since a pass may take less
/// time over a function than a line takes to move between cores.
#[derive(Default)]
#[repr(align(128))]
struct Sheet(Mutex<Vec<Tally>>);

pub(super) struct Tallies {
    sheets: Vec<Sheet>,
    stage_count: usize,
}

impl Tallies {
    pub fn new(stage_count: usize) -> Self {
        let sheets = (0..SHEETS).map(|_| Sheet::default()).collect();
        Self {
            sheets,
            stage_count,
        }
    }

    /// Lets `change` add to the tally of the stage with that index.
    pub fn add(&self, stage: usize, change: impl FnOnce(&mut Tally)) {
        let thread = rayon::current_thread_index().unwrap_or(0);
        let mut sheet = self.sheets[thread % SHEETS].0.lock().unwrap();
        if sheet.is_empty() {
            sheet.resize(self.stage_count, Tally::default());
        }
        change(&mut sheet[stage]);
    }

    /// The sum over all threads, for each stage.
    pub fn into_totals(self) -> Vec<Tally> {
        let mut totals = vec![Tally::default(); self.stage_count];
        for Sheet(sheet) in self.sheets {
            for (total, own) in totals.iter_mut().zip(sheet.into_inner().unwrap()) {
                total.time += own.time;
                total.counters.merge(&own.counters);
                total.by_function.extend(own.by_function);
            }
        }
        totals
    }
}
