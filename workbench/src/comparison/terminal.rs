//! The report for a terminal.

use super::{Comparison, Table};

/// With more pipelines than this, a column for each would not fit, and only the means are shown.
const MAX_COLUMNS: usize = 4;

impl Comparison {
    /// The counters, a table for each measure, and then the means.
    pub fn to_text(&self) -> String {
        let mut tables = Vec::new();
        if self.grid.len() <= MAX_COLUMNS {
            tables.extend(self.counter_sums());
            tables.extend(self.measures().map(|measure| self.details(measure)));
            tables.extend(self.functions());
        }
        tables.push(self.summary());
        let notes = String::from_iter(self.notes().into_iter().map(|note| note + "\n"));
        tables
            .iter()
            .map(align)
            .chain(Some(notes).filter(|notes| !notes.is_empty()))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// Names go to the left, and figures to the right.
fn align(table: &Table) -> String {
    let width = |column: usize| {
        table
            .iter()
            .map(|line| line[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..table[0].len()).map(width).collect();
    let mut text = String::new();
    for line in table {
        let mut padded = format!("{:1$}", line[0], widths[0]);
        for (cell, &width) in line
            .iter()
            .zip(&widths)
            .skip(1)
            .filter(|(_, width)| **width > 0)
        {
            padded += &format!("  {cell:>width$}");
        }
        text += padded.trim_end();
        text.push('\n');
    }
    text
}
