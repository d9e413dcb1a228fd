//! What reports show of a row, and how a figure and its change are written.

use crate::Row;

type Reading = fn(&Row) -> Option<f64>;

/// Something that reports show for each row.
#[derive(Clone, Copy)]
pub struct Measure {
    pub title: &'static str,
    pub of: Reading,
    /// The least and the most, for what is measured several times.
    range: Option<[Reading; 2]>,
    show: fn(f64) -> String,
}

pub const MEASURES: [Measure; 6] = [
    Measure {
        title: "own instructions",
        of: |row| own(row.instructions, row.library_instructions),
        range: None,
        show: with_commas,
    },
    Measure {
        title: "all instructions",
        of: |row| own(row.instructions, None),
        range: None,
        show: with_commas,
    },
    Measure {
        title: "cycles",
        of: |row| own(row.cycles, None),
        range: None,
        show: with_commas,
    },
    Measure {
        title: "run ms",
        of: |row| row.run_seconds,
        range: Some([|row| row.least_run_seconds, |row| row.most_run_seconds]),
        show: |seconds| format!("{:.2}", seconds * 1000.0),
    },
    Measure {
        title: "own code bytes",
        of: |row| own(row.text_bytes, row.library_text_bytes),
        range: None,
        show: with_commas,
    },
    Measure {
        title: "compile ms",
        of: |row| row.compile_seconds,
        range: Some([
            |row| row.least_compile_seconds,
            |row| row.most_compile_seconds,
        ]),
        show: |seconds| format!("{:.1}", seconds * 1000.0),
    },
];

fn own(all: Option<u64>, library: Option<u64>) -> Option<f64> {
    Some(all?.saturating_sub(library.unwrap_or(0)) as f64)
}

pub fn with_commas(number: f64) -> String {
    let digits = format!("{number:.0}");
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// The geometric mean, if every value is known.
pub(crate) fn geometric_mean(values: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = values.len() as f64;
    if values.len() == 1 {
        // Through a logarithm, a large count would lose its last digits.
        return values.last()?;
    }
    let logarithms: Option<f64> = values.map(|value| value.map(f64::ln)).sum();
    Some((logarithms? / count).exp())
}

/// `value` against `baseline`, such as `-3.2%`.
pub fn percent_change(baseline: f64, value: f64) -> String {
    format!("{:+.1}%", (value / baseline - 1.0) * 100.0)
}

impl Measure {
    /// The geometric mean of `rows`, if each has a value.
    pub fn figure(self, rows: &[Row]) -> Option<Figure> {
        let mean = |of: Reading| geometric_mean(rows.iter().map(of));
        Some(Figure {
            value: mean(self.of)?,
            is_exact: self.range.is_none(),
            range: self
                .range
                .and_then(|[least, most]| mean(least).zip(mean(most))),
        })
    }

    /// The figure of `rows`, and its change from that of `baseline`.
    pub fn cells(self, rows: &[Row], baseline: Option<&[Row]>) -> [String; 2] {
        let Some(new) = self.figure(rows) else {
            return ["-".into(), String::new()];
        };
        let spread =
            (new.range).map(|(least, most)| format!(" ±{:.0}%", 50.0 * (most - least) / new.value));
        let old = baseline.and_then(|rows| self.figure(rows));
        let change = old
            .filter(|old| old.value > 0.0)
            .map(|old| new.change_from(old));
        [
            (self.show)(new.value) + &spread.unwrap_or_default(),
            change.unwrap_or_default(),
        ]
    }
}

/// A value, with the least and the most of its runs if it varies.
#[derive(Clone, Copy)]
pub struct Figure {
    pub value: f64,
    is_exact: bool,
    range: Option<(f64, f64)>,
}

impl Figure {
    /// As a percentage, with `~` if the two ranges overlap or a time was taken only once.
    pub fn change_from(self, old: Figure) -> String {
        let ranges = self.range.zip(old.range);
        let may_be_noise =
            !self.is_exact && ranges.is_none_or(|(new, old)| new.0 <= old.1 && old.0 <= new.1);
        let mark = if may_be_noise { "~" } else { "" };
        format!("{mark}{}", percent_change(old.value, self.value))
    }
}
