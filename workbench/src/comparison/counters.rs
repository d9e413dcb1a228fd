//! Tables of what the passes counted, which show where each of them fired.

use std::collections::BTreeSet;

use super::{Comparison, Table};
use crate::Row;

fn count(row: &Row, counter: &str) -> u64 {
    row.counters.get(counter).copied().unwrap_or(0)
}

impl Comparison {
    fn counter_names(&self) -> BTreeSet<&str> {
        let names = self.rows().flat_map(|row| row.counters.keys());
        names.map(String::as_str).collect()
    }

    /// A line for each counter, with its sum under each pipeline and how many programs add to it.
    /// Of several pipelines, it leaves out the counters that are the same under all.
    pub(super) fn counter_sums(&self) -> Option<Table> {
        let title = match self.grid.len() {
            1 => "counters",
            _ => "counters that differ",
        };
        let mut table = vec![vec![title.to_owned()]];
        let pipelines = Vec::from_iter(self.grid.iter().filter(|rows| rows[0].compiler.is_none()));
        for rows in &pipelines {
            table[0].extend([rows[0].pipeline.clone(), "programs".into()]);
        }
        for name in self.counter_names() {
            let counts = |rows: &Vec<Row>| Vec::from_iter(rows.iter().map(|row| count(row, name)));
            let columns = Vec::from_iter(pipelines.iter().copied().map(counts));
            if self.grid.len() > 1 && columns.iter().all(|column| *column == columns[0]) {
                continue;
            }
            let mut line = vec![name.to_owned()];
            for column in columns {
                let programs = column.iter().filter(|&&count| count > 0).count();
                line.extend([column.iter().sum::<u64>().to_string(), programs.to_string()]);
            }
            table.push(line);
        }
        (table.len() > 1).then_some(table)
    }
}

/// A line for each counter of one pipeline, with what it counted in each program that has it.
pub(super) fn counters_by_program(rows: &[Row]) -> Option<Table> {
    let mut table = vec![vec!["counter".to_owned(), "programs".into()]];
    for name in BTreeSet::from_iter(rows.iter().flat_map(|row| row.counters.keys())) {
        let cell = |row: &Row| Some(format!("{}\u{a0}{}", row.program, row.counters.get(name)?));
        let cells = Vec::from_iter(rows.iter().filter_map(cell));
        table.push(vec![name.clone(), cells.join(", ")]);
    }
    (table.len() > 1).then_some(table)
}
