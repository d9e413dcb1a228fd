//! The report as CSV.

use callpipe_core::Json;
use serde_json::{Map, json};

use super::Comparison;
use crate::Row;

impl Comparison {
    /// A line for each row, with those keys of the JSON that suit a table. Rows that have functions
    /// give a line for each of those instead.
    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let mut write = |cells: Vec<String>| {
            let written = writer.write_record(cells);
            written.expect("every row has the same columns");
        };
        let lines: Vec<_> = match self.rows().any(|row| !row.functions.is_empty()) {
            true => self.rows().flat_map(function_fields).collect(),
            false => self.rows().map(fields).collect(),
        };
        write(lines[0].keys().cloned().collect());
        for line in lines {
            write(line.values().map(cell).collect());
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
    fields.shift_remove("compiler");
    fields.shift_remove("shard");
    fields
}

fn function_fields(row: &Row) -> impl Iterator<Item = Map<String, Json>> {
    row.functions.iter().map(|(name, function)| {
        let fields = [
            ("pipeline", json!(row.pipeline)),
            ("program", json!(row.program)),
            ("function", json!(name)),
            ("instructions", json!(function.instructions)),
            ("text_bytes", json!(function.text_bytes)),
            ("counters", json!(function.counters)),
        ];
        Map::from_iter(fields.map(|(key, value)| (key.into(), value)))
    })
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
