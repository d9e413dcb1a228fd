//! The table of functions, which shows where in a program the pipelines differ.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::measure::with_commas;
use super::{Comparison, Table, percent_change};
use crate::FunctionRow;

/// The JSON and the CSV have them all.
const MOST_FUNCTIONS: usize = 30;

impl Comparison {
    /// The functions whose figures differ most between the pipelines, or the largest if none does.
    pub(super) fn functions(&self) -> Option<Table> {
        let mut all = self.rows().flat_map(|row| row.functions.values());
        let (title, figure): (_, fn(&FunctionRow) -> Option<u64>) =
            match all.any(|it| it.instructions.is_some()) {
                true => ("instructions by function", |it| it.instructions),
                false => ("code bytes by function", |it| Some(it.text_bytes)),
            };
        let mut lines = Vec::new();
        for index in 0..self.grid[0].len() {
            let rows = Vec::from_iter(self.grid.iter().map(|rows| &rows[index]));
            for name in BTreeSet::from_iter(rows.iter().flat_map(|row| row.functions.keys())) {
                let figures = rows
                    .iter()
                    .map(|row| row.functions.get(name).and_then(figure));
                lines.push((
                    format!("{}: {name}", rows[0].program),
                    Vec::from_iter(figures),
                ));
            }
        }
        lines.sort_by_key(|(_, figures)| {
            let most = figures.iter().max().copied().flatten().unwrap_or(0);
            Reverse((
                most - figures.iter().min().copied().flatten().unwrap_or(0),
                most,
            ))
        });
        let mut table = vec![self.heading(title)];
        for (name, figures) in lines.into_iter().take(MOST_FUNCTIONS) {
            let mut line = vec![name];
            for (position, &figure) in figures.iter().enumerate() {
                let both = figures[0]
                    .zip(figure)
                    .filter(|&(old, _)| position > 0 && old > 0);
                line.push(figure.map_or("-".into(), |it| with_commas(it as f64)));
                line.push(both.map_or(String::new(), |(old, new)| {
                    percent_change(old as f64, new as f64)
                }));
            }
            table.push(line);
        }
        (table.len() > 1).then_some(table)
    }
}
