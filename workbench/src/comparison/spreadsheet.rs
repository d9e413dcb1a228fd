//! The report as CSV.

use callpipe_core::Json;
use serde_json::Map;

use super::Comparison;
use crate::Row;

impl Comparison {
    /// A line for each row, with those keys of the JSON that suit a table.
    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let mut write = |cells: Vec<String>| {
            let written = writer.write_record(cells);
            written.expect("every row has the same columns");
        };
        write(fields(&Row::default()).keys().cloned().collect());
        for row in self.rows() {
            write(fields(row).values().map(cell).collect());
        }
        let bytes = writer.into_inner().expect("writing to memory cannot fail");
        String::from_utf8_lossy(&bytes).into()
    }
}

fn fields(row: &Row) -> Map<String, Json> {
    let Ok(Json::Object(mut fields)) = serde_json::to_value(row) else {
        unreachable!("a row is a struct of plain data");
    };
    fields.shift_remove("behaviour");
    fields.shift_remove("shard");
    fields
}

fn cell(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => as_text(text.lines().next().unwrap_or_default()),
        Json::Object(entries) => {
            let pairs = entries.iter().map(|(key, value)| format!("{key}={value}"));
            as_text(&Vec::from_iter(pairs).join(" "))
        }
        other => other.to_string(),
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
