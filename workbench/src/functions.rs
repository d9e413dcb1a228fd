//! A trial's figures for each of the program's own functions.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use callpipe_core::pipeline::{Selector, Setting};
use callpipe_core::plan::{Finished, Observation, Stage};
use callpipe_core::{Artifact, Observer, Pass, Result};
use callpipe_link::Executable;
use callpipe_machine::{Execute, Outcome, Symbols};
use serde::{Deserialize, Serialize};

use crate::Subject;

/// One function under one pipeline. Code that was inlined belongs to its caller, and `static`
/// functions of the same name are added up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionRow {
    /// The instructions that ran in it, without those of its callees.
    pub instructions: Option<u64>,
    /// The size of its code, which is 0 if it is gone.
    pub text_bytes: u64,
    /// What function passes counted in it, as `PASS.COUNTER`.
    pub counters: BTreeMap<String, u64>,
}

impl Subject {
    /// The same, with figures for each function.
    pub fn by_function(mut self) -> Result<Self> {
        if self.pipeline.uses(Execute::ABOUT.name) {
            let execute = Selector::parse(Execute::ABOUT.name)?;
            self.pipeline
                .set(&execute, &Setting::new("profile", true))?;
        }
        self.is_by_function = true;
        self.variant(self.name.clone(), self.pipeline.clone())
    }
}

/// An observer that notes where the functions lie.
pub(crate) struct Functions {
    is_wanted: bool,
    places: Mutex<Vec<(Range<u64>, String)>>,
}

impl Functions {
    pub fn new(subject: &Subject) -> Self {
        Self {
            is_wanted: subject.is_by_function,
            places: Mutex::default(),
        }
    }

    pub fn rows(self, finished: &Finished) -> BTreeMap<String, FunctionRow> {
        let outcome = finished.outputs[0].artifact.downcast_ref::<Outcome>();
        let counts = outcome.and_then(|it| Some(&it.profile.as_ref()?.addresses));
        let mut rows = BTreeMap::<String, FunctionRow>::new();
        for (range, name) in self.places.into_inner().unwrap() {
            let row = rows.entry(name).or_default();
            row.text_bytes += range.end - range.start;
            if let Some(counts) = counts {
                let [first, end] =
                    [range.start, range.end].map(|at| counts.partition_point(|it| it.0 < at));
                *row.instructions.get_or_insert(0) +=
                    counts[first..end].iter().map(|it| it.1).sum::<u64>();
            }
        }
        for pass in &finished.times {
            for (function, counters) in &pass.by_function {
                let row = rows.entry(function.to_string()).or_insert(FunctionRow {
                    instructions: counts.map(|_| 0),
                    ..FunctionRow::default()
                });
                for (counter, amount) in counters.iter() {
                    *row.counters
                        .entry(format!("{}.{counter}", pass.name))
                        .or_default() += amount;
                }
            }
        }
        rows
    }
}

impl Observer for Functions {
    fn wants(&self, stage: &Stage) -> bool {
        self.is_wanted && stage.makes() == Executable::KIND
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        if let Some(executable) = seen.artifact.downcast_ref::<Executable>() {
            let library = executable.library.as_deref().unwrap_or_default();
            let symbols = Symbols::of_files([(executable, 0)].into_iter());
            let own = (symbols.all().iter())
                .filter(|(own, _)| !library.iter().any(|it| it.contains(&own.start)));
            *self.places.lock().unwrap() = own
                .map(|(range, name)| (range.clone(), name.to_string()))
                .collect();
        }
        Ok(())
    }
}
