//! What `tune` makes small, and what `compare` ranks by.

use callpipe_core::{Diagnostic, Origin, Result};

use crate::Row;
use crate::comparison::geometric_mean;

/// What to make small. Each counts the C library too, so that moving work into it gains nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The instructions that ran.
    Instructions,
    /// The bytes of code.
    Size,
    /// The cycles of a timing model.
    Cycles,
    /// The microseconds of processor time, on the host.
    Time,
}

const MICROSECONDS: f64 = 1e6;

impl Goal {
    fn of(self, row: &Row) -> Option<f64> {
        let count = match self {
            Self::Instructions => row.instructions,
            Self::Size => row.text_bytes,
            Self::Cycles => row.cycles,
            Self::Time => return Some(row.run_seconds? * MICROSECONDS),
        };
        count.map(|count| count as f64)
    }

    pub(crate) fn score(self, rows: &[Row]) -> Option<f64> {
        geometric_mean(rows.iter().map(|row| self.of(row)))
    }

    /// The score that another pipeline must get below. Times vary, so it is that of the best runs.
    pub(crate) fn to_beat(self, rows: &[Row]) -> Option<f64> {
        let least = |row: &Row| Some(row.least_run_seconds? * MICROSECONDS);
        match self {
            Self::Time => geometric_mean(rows.iter().map(least)),
            _ => self.score(rows),
        }
    }

    /// Refuses rows that are correct and yet lack the figure.
    pub(crate) fn check<'a>(self, rows: impl IntoIterator<Item = &'a Row>) -> Result<()> {
        let mut correct = rows.into_iter().filter(|row| row.correct);
        let Some(row) = correct.find(|row| self.of(row).is_none()) else {
            return Ok(());
        };
        let (what, help) = match self {
            Self::Instructions => (
                "counts no instructions",
                "use `size`, or `time` if it is native",
            ),
            Self::Size => ("gives no size of code", "it needs the pass `link`"),
            Self::Cycles => (
                "counts no cycles",
                "if it is simulated, add `--set execute.timing=five-stage`",
            ),
            Self::Time => ("is not timed", "only a program that runs on the host is"),
        };
        let message = format!("the pipeline `{}` {what}", row.pipeline);
        Err(Diagnostic::error(Origin::NONE, message).help(help).into())
    }
}
