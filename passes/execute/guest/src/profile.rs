//! The profile of a run, as tables and as JSON.

use std::fmt;

use callpipe_core::Json;
use serde_json::json;

use crate::crash::SourceLine;

/// The most rows in one table of the text form.
const MOST_ROWS: usize = 30;

/// Where a program's instructions were spent.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The address and count of each instruction that has run, in the order of the addresses.
    pub addresses: Vec<(u64, u64)>,
    /// Each function with its own instructions, not those of its callees; the most first.
    pub functions: Vec<(String, u64)>,
    /// Each source line with its text, where that is known, and its instructions; the most first.
    pub lines: Vec<(SourceLine, Option<String>, u64)>,
    /// Each natural loop, with the instructions of the loops inside it; the most first.
    pub loops: Vec<Stretch>,
    /// Each basic block; the most first.
    pub blocks: Vec<Stretch>,
}

/// A basic block or a loop of machine code.
#[derive(Clone, Debug)]
pub struct Stretch {
    /// Where it starts, which for a loop is at its header.
    pub address: u64,
    /// The function of the instruction there.
    pub function: String,
    /// The line of that instruction.
    pub line: Option<SourceLine>,
    /// How often that instruction has run.
    pub runs: u64,
    /// How often it was reached from outside.
    pub entries: u64,
    /// The instructions that have run in it, not counting those of its callees.
    pub instructions: u64,
}

impl Stretch {
    fn to_json(&self) -> Json {
        json!({
            "address": self.address,
            "function": self.function,
            "file": self.line.as_ref().map(|at| &*at.file),
            "line": self.line.as_ref().map(|at| at.line),
            "runs": self.runs,
            "entries": self.entries,
            "instructions": self.instructions,
        })
    }

    fn row(&self, counts: &str) -> (String, u64) {
        let place = self.line.as_ref().map(|line| format!(" at {line}"));
        let (address, function, place) = (self.address, &self.function, place.unwrap_or_default());
        let text = format!("{address:#x} in {function}{place}: {counts}");
        (text, self.instructions)
    }
}

impl Profile {
    pub(crate) fn to_json(&self) -> Json {
        let functions = (self.functions.iter())
            .map(|(name, count)| json!({ "function": name, "instructions": count }));
        let lines = self.lines.iter().map(
            |(at, _, count)| json!({ "file": &*at.file, "line": at.line, "instructions": count }),
        );
        json!({
            "functions": Json::from_iter(functions),
            "lines": Json::from_iter(lines),
            "loops": Json::from_iter(self.loops.iter().map(Stretch::to_json)),
            "blocks": Json::from_iter(self.blocks.iter().map(Stretch::to_json)),
        })
    }

    fn write_table(
        &self,
        out: &mut fmt::Formatter<'_>,
        what: &str,
        rows: Vec<(String, u64)>,
    ) -> fmt::Result {
        let total: u64 = self.functions.iter().map(|row| row.1).sum();
        let (shown, rest) = rows.split_at(rows.len().min(MOST_ROWS));
        let others = (
            format!("({} more)", rest.len()),
            rest.iter().map(|row| row.1).sum(),
        );
        writeln!(out, "{:>14}  {:>6}  {what}", "instructions", "share")?;
        for (name, count) in shown
            .iter()
            .chain(Some(&others).filter(|_| !rest.is_empty()))
        {
            let share = 100.0 * *count as f64 / total as f64;
            writeln!(out, "{count:>14}  {share:>5.1}%  {}", name.trim_end())?;
        }
        Ok(())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_table(out, "function", self.functions.clone())?;
        let places = self
            .lines
            .iter()
            .take(MOST_ROWS)
            .map(|row| row.0.to_string().len());
        let width = places.max().unwrap_or(0).min(60);
        let lines = self.lines.iter().map(|(line, text, count)| {
            let text = text.as_deref().unwrap_or_default();
            (format!("{:<width$}  {text:.80}", line.to_string()), *count)
        });
        let loops = (self.loops.iter())
            .map(|it| it.row(&format!("iterations {}, entries {}", it.runs, it.entries)));
        let blocks = (self.blocks.iter()).map(|it| it.row(&format!("runs {}", it.runs)));
        for (what, rows) in [
            ("line", Vec::from_iter(lines)),
            ("loop", loops.collect()),
            ("block", blocks.collect()),
        ] {
            if !rows.is_empty() {
                writeln!(out)?;
                self.write_table(out, what, rows)?;
            }
        }
        Ok(())
    }
}
