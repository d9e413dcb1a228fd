//! What a run of the prover found, as a table, as JSON and as diagnostics.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use callpipe_core::{Diagnostic, Json, Origin};
use callpipe_interpret::isolated::Fault;
use serde_json::json;

use crate::check::Verdict;

/// The version of the JSON form.
const FORMAT: u32 = 1;

/// What one run of one pass did to one function, or one of its rules.
pub struct Change {
    /// The source file, unless it is a rule.
    pub file: Option<String>,
    /// The name of the pass.
    pub pass: String,
    /// Which use of it this was.
    pub label: String,
    /// The name of the function or rule.
    pub subject: String,
    /// Whether the change is right.
    pub verdict: Verdict,
}

/// A change that is wrong.
pub struct Finding {
    /// The label of the pass.
    pub pass: String,
    /// The name of the function.
    pub function: String,
    /// Where that is defined.
    pub origin: Origin,
    /// The input, and what each version does with it.
    pub fault: Fault,
    /// The function's text before the pass.
    pub before: String,
    /// And after it.
    pub after: String,
    /// An IR file with that function.
    pub case: Vec<u8>,
    /// A pipeline file that runs only that pass.
    pub pipeline: String,
}

/// Everything that was checked.
#[derive(Default)]
pub struct Report {
    /// Each change, with its verdict.
    pub changes: Vec<Change>,
    /// More about those that are wrong.
    pub findings: Vec<Finding>,
    /// What else happened, and was not checked.
    pub caveats: BTreeSet<String>,
    /// The rules that were neither proved nor refuted, each with the types that are open.
    pub unproved: Vec<String>,
    /// How many verdicts came from the cache.
    pub remembered: usize,
}

/// Adds the input of `fault`, and what each version does, to `error`.
pub(crate) fn with_fault(
    error: Diagnostic,
    fault: &Fault,
    [before, after]: [&str; 2],
) -> Diagnostic {
    let input = match &fault.input[..] {
        [] => "it takes no input".into(),
        input => format!("with {}", input.join(", ")),
    };
    let error = error
        .note(Origin::NONE, input)
        .note(Origin::NONE, format!("{before} {}", fault.before));
    error.note(fault.origin, format!("{after} {}", fault.after))
}

impl Finding {
    /// The error that names the pass, the function and the input.
    pub fn diagnostic(&self) -> Diagnostic {
        let error = Diagnostic::error(
            self.origin,
            format!(
                "the pass `{}` changes what `{}` does",
                self.pass, self.function
            ),
        );
        with_fault(
            error,
            &self.fault,
            ["before the pass, it", "after the pass, it"],
        )
    }
}

impl FromIterator<Report> for Report {
    fn from_iter<I: IntoIterator<Item = Report>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.add(part);
        }
        all
    }
}

impl Report {
    pub(crate) fn add(&mut self, other: Report) {
        self.changes.extend(other.changes);
        self.findings.extend(other.findings);
        self.caveats.extend(other.caveats);
        self.unproved.extend(other.unproved);
        self.remembered += other.remembered;
    }

    /// How many changes each verdict has, in the order of [`Verdict::NAMES`].
    fn counts(&self, pass: Option<&str>) -> [usize; 5] {
        let changes = || {
            self.changes
                .iter()
                .filter(|change| pass.is_none_or(|pass| change.pass == pass))
        };
        Verdict::NAMES.map(|name| {
            changes()
                .filter(|change| change.verdict.name() == name)
                .count()
        })
    }

    /// A row for each of `passes`, whether or not it changed anything, and then what was not checked.
    /// `counted` heads the column of totals.
    pub fn table(&self, counted: &str, passes: &[&str], bound: u32) -> String {
        let width = passes
            .iter()
            .map(|pass| pass.len())
            .max()
            .unwrap_or(0)
            .max("pass".len());
        let mut text = format!(
            "{:width$}  {counted:>7}  {}\n",
            "pass",
            Verdict::NAMES.join("  ")
        );
        for pass in passes
            .iter()
            .copied()
            .map(Some)
            .chain((passes.len() > 1).then_some(None))
        {
            let counts = self.counts(pass);
            _ = write!(
                text,
                "{:width$}  {:7}",
                pass.unwrap_or("all"),
                counts.iter().sum::<usize>()
            );
            for (count, name) in counts.iter().zip(Verdict::NAMES) {
                _ = write!(text, "  {count:0$}", name.len());
            }
            text.push('\n');
        }
        let idle = Vec::from_iter(
            passes
                .iter()
                .copied()
                .filter(|&pass| self.counts(Some(pass)) == [0; 5]),
        );
        if !idle.is_empty() {
            _ = writeln!(
                text,
                "Nothing is known of these, which gave nothing to check: {}.",
                idle.join(", ")
            );
        }
        if self.counts(None)[1] > 0 {
            _ = writeln!(text, "The bound is {bound} laps of each loop.");
        }
        for rule in &self.unproved {
            _ = writeln!(text, "Not proved: {rule}.");
        }
        let mut reasons = BTreeMap::<_, usize>::new();
        for change in &self.changes {
            if let Verdict::Unchecked(why) = &change.verdict {
                *reasons.entry(why).or_default() += 1;
            }
        }
        let reasons = reasons
            .into_iter()
            .map(|(why, count)| format!("{count} where {why}"));
        for caveat in reasons.chain(self.caveats.iter().cloned()) {
            _ = writeln!(text, "Not checked: {caveat}.");
        }
        text
    }

    /// The same for programs, with each change.
    pub fn to_json(&self, passes: &[&str], bound: u32) -> Json {
        let totals = passes.iter().map(|&pass| {
            let counts = Verdict::NAMES
                .into_iter()
                .map(String::from)
                .zip(self.counts(Some(pass)).map(Json::from));
            (pass.to_string(), Json::Object(counts.collect()))
        });
        let changes = self.changes.iter().map(|change| {
            let mut row = match &change.file {
                Some(file) => json!({ "file": file, "pass": change.label, "function": change.subject }),
                None => json!({ "pass": change.label, "rule": change.subject }),
            };
            row["verdict"] = json!(change.verdict.name());
            match &change.verdict {
                Verdict::Unchecked(why) => row["reason"] = json!(why),
                Verdict::Wrong(fault) => row["fault"] = json!({ "input": fault.input, "before": fault.before, "after": fault.after }),
                _ => {}
            }
            row
        });
        json!({ "format": FORMAT, "bound": bound, "passes": Json::Object(totals.collect()), "not_checked": self.caveats, "changes": Vec::from_iter(changes) })
    }
}
