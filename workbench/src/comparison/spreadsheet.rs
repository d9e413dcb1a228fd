//! The report as CSV.

use super::Comparison;
use crate::Row;

impl Comparison {
    /// A line for each row, with the columns of the JSON.
    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in self.rows() {
            let row = Row {
                pipeline: as_text(&row.pipeline),
                program: as_text(&row.program),
                problem: row
                    .problem
                    .as_ref()
                    .and_then(|problem| problem.lines().next())
                    .map(as_text),
                shard: None,
                ..*row
            };
            writer.serialize(row).expect("rows are plain data");
        }
        let bytes = writer.into_inner().expect("writing to memory cannot fail");
        String::from_utf8_lossy(&bytes).into()
    }
}

/// A spreadsheet takes a cell that starts with one of these signs for a formula.
fn as_text(cell: &str) -> String {
    let guard = if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        "'"
    } else {
        ""
    };
    format!("{guard}{cell}")
}
