//! What is known of one program under one pipeline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::behaviour::{Digest, disagreement};
use crate::{FunctionRow, Shard};

/// The result of a [`Trial`](crate::Trial). One that is not correct has no figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The name of the pipeline.
    pub pipeline: String,
    /// The name of the program.
    pub program: String,
    /// Whether the program behaved as expected.
    pub correct: bool,
    /// All instructions that ran.
    pub instructions: Option<u64>,
    /// The embedded C library's share of them.
    pub library_instructions: Option<u64>,
    /// The size of all code.
    pub text_bytes: Option<u64>,
    /// The embedded C library's share of it.
    pub library_text_bytes: Option<u64>,
    /// The median processor time from source to objects.
    pub compile_seconds: Option<f64>,
    /// The cycles that all instructions took, under a timing model.
    pub cycles: Option<u64>,
    /// The median processor time of a native program's runs.
    pub run_seconds: Option<f64>,
    /// The time of the fastest of those runs.
    pub least_run_seconds: Option<f64>,
    /// The time of the slowest.
    pub most_run_seconds: Option<f64>,
    /// What went wrong: a line, and then any details.
    pub problem: Option<String>,
    /// What the passes counted, as `PASS.COUNTER`, over all uses of each pass.
    #[serde(default)]
    pub counters: BTreeMap<String, u64>,
    /// The time of the fastest compilation.
    pub least_compile_seconds: Option<f64>,
    /// The time of the slowest.
    pub most_compile_seconds: Option<f64>,
    /// Whether it is correct only in that it exits with 0: nothing else was there to be compared.
    #[serde(default)]
    pub unchecked: bool,
    /// What the run showed that must be the same under every pipeline.
    pub behaviour: Option<Digest>,
    /// The command of the other compiler that made the objects, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<String>,
    /// The figures of each function, if they were asked for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub functions: BTreeMap<String, FunctionRow>,
    /// The shard that measured it, if the work was split.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

impl Row {
    /// The same trial with a wrong result, and so without figures.
    pub(crate) fn wrong(&self, problem: String) -> Self {
        Self {
            pipeline: self.pipeline.clone(),
            program: self.program.clone(),
            problem: Some(problem),
            compiler: self.compiler.clone(),
            shard: self.shard,
            ..Self::default()
        }
    }

    /// Holds the row to what the same program did under another pipeline, and says whether the two
    /// agree on anything. A row that disagrees becomes wrong.
    pub(crate) fn compare_with(&mut self, reference: &Row) -> bool {
        let (Some(own), Some(theirs)) = (&self.behaviour, &reference.behaviour) else {
            return false;
        };
        let shows_something = !own.is_empty();
        if let Some(details) = disagreement(theirs, own) {
            let other = &reference.pipeline;
            *self = self.wrong(format!("disagrees with `{other}` on {details}"));
            return false;
        }
        self.unchecked &= !shows_something;
        shows_something
    }
}

/// Names the programs that are [unchecked](Row::unchecked), if there are any.
pub fn describe_unchecked<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<String> {
    const MAX_NAMES: usize = 8;
    let unchecked = rows.into_iter().filter(|row| row.unchecked);
    let mut names = Vec::from_iter(unchecked.map(|row| row.program.as_str()));
    names.sort_unstable();
    names.dedup();
    let mut list = names[..names.len().min(MAX_NAMES)].join(", ");
    if names.len() > MAX_NAMES {
        list += &format!(" and {} more", names.len() - MAX_NAMES);
    }
    let reason = "With no output to compare, only the exit status counts.";
    (!names.is_empty()).then(|| format!("Left unchecked: {list}. {reason}"))
}
