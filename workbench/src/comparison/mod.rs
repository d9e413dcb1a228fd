//! Rows of several pipelines on one suite, with their means and reports.
//!
//! The first pipeline is the baseline. Means are geometric, so that no program weighs more for
//! being longer, and a pipeline with one wrong result has none.

mod html;
mod spreadsheet;
mod terminal;

use callpipe_core::pipeline::{Edit, Selector};
use callpipe_core::{Error, Result};
use rustc_hash::FxHashMap;

use crate::tune::Goal;
use crate::{Row, Shard, Subject};

/// Something that reports show for each row.
#[derive(Clone, Copy)]
struct Measure {
    title: &'static str,
    of: fn(&Row) -> Option<f64>,
    show: fn(f64) -> String,
}

const MEASURES: [Measure; 5] = [
    Measure {
        title: "own instructions",
        of: |row| own(row.instructions, row.library_instructions),
        show: with_commas,
    },
    Measure {
        title: "all instructions",
        of: |row| own(row.instructions, None),
        show: with_commas,
    },
    Measure {
        title: "cycles",
        of: |row| own(row.cycles, None),
        show: with_commas,
    },
    Measure {
        title: "own code bytes",
        of: |row| own(row.text_bytes, row.library_text_bytes),
        show: with_commas,
    },
    Measure {
        title: "compile ms",
        of: |row| row.compile_seconds.map(|seconds| seconds * 1000.0),
        show: |time| format!("{time:.1}"),
    },
];

fn own(all: Option<u64>, library: Option<u64>) -> Option<f64> {
    Some(all?.saturating_sub(library.unwrap_or(0)) as f64)
}

fn with_commas(number: f64) -> String {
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
    let logarithms: Option<f64> = values.map(|value| value.map(f64::ln)).sum();
    Some((logarithms? / count).exp())
}

/// `value` against `baseline`, such as `-3.2%`.
pub fn percent_change(baseline: f64, value: f64) -> String {
    format!("{:+.1}%", (value / baseline - 1.0) * 100.0)
}

/// A full grid of rows.
pub struct Comparison {
    /// For each pipeline, its rows in the order of the programs' names.
    grid: Vec<Vec<Row>>,
    /// The positions in `grid`, in the order in which the means are listed.
    ranking: Vec<usize>,
}

/// Text in rows and columns, the first row being the heading.
type Table = Vec<Vec<String>>;

impl Comparison {
    /// Arranges `rows`, which must hold each program once for each pipeline.
    pub fn new(rows: Vec<Row>) -> Result<Self> {
        let mut positions = FxHashMap::default();
        let mut grid: Vec<Vec<Row>> = Vec::new();
        for row in rows {
            let position = *positions.entry(row.pipeline.clone()).or_insert(grid.len());
            grid.resize_with(grid.len().max(position + 1), Vec::new);
            grid[position].push(row);
        }
        for rows in &mut grid {
            rows.sort_by(|a, b| a.program.cmp(&b.program));
            if let Some([row, _]) = rows.array_windows().find(|[a, b]| a.program == b.program) {
                return Err(Error::new(format!(
                    "`{}` was measured twice under `{}`",
                    row.program, row.pipeline
                )));
            }
        }
        let baseline = grid
            .first()
            .ok_or_else(|| Error::new("there are no rows"))?;
        let differs = |rows: &&Vec<Row>| {
            !rows
                .iter()
                .map(|row| &row.program)
                .eq(baseline.iter().map(|row| &row.program))
        };
        if let Some(other) = grid.iter().find(differs) {
            return Err(Error::new(format!(
                "`{}` and `{}` were measured on different programs",
                baseline[0].pipeline, other[0].pipeline
            )));
        }
        let ranking = (0..grid.len()).collect();
        Ok(Self { grid, ranking })
    }

    /// Joins the rows of several commands. If they are shards, all must be there.
    pub fn merge(mut rows: Vec<Row>) -> Result<Self> {
        let mut shards: Vec<_> = rows.iter_mut().filter_map(|row| row.shard.take()).collect();
        shards.sort_by_key(|shard| (shard.count, shard.number));
        shards.dedup();
        for split in shards.chunk_by(|a, b| a.count == b.count) {
            let count = split[0].count;
            let mut all = (1..=count).map(|number| Shard { number, count });
            if let Some(missing) = all.find(|shard| split.get(shard.number - 1) != Some(shard)) {
                return Err(Error::new(format!("the shard {missing} is missing")));
            }
        }
        Self::new(rows)
    }

    /// Lists the means by `goal`, the least first. The baseline stays the same.
    pub fn rank_by(&mut self, goal: Goal) -> Result<()> {
        if matches!(goal, Goal::Cycles)
            && self.rows().any(|row| row.correct && row.cycles.is_none())
        {
            return Err(Row::untimed());
        }
        let score = |&position: &usize| goal.score(&self.grid[position]).unwrap_or(f64::INFINITY);
        self.ranking.sort_by(|a, b| score(a).total_cmp(&score(b)));
        Ok(())
    }

    /// Those that some row has; the first even if every row is wrong.
    fn measures(&self) -> impl Iterator<Item = Measure> {
        let is_known = |measure: &Measure| self.rows().any(|row| (measure.of)(row).is_some());
        MEASURES[..1]
            .iter()
            .copied()
            .chain(MEASURES[1..].iter().copied().filter(is_known))
    }

    /// Every row, a pipeline at a time.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.grid.iter().flatten()
    }

    /// The rows as a JSON list.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.rows().collect::<Vec<_>>()).expect("rows are plain data")
            + "\n"
    }

    fn mean(rows: &[Row], measure: Measure) -> Option<f64> {
        geometric_mean(rows.iter().map(measure.of))
    }

    /// A row for each pipeline, with its means.
    fn summary(&self) -> Table {
        let titles = self.measures().flat_map(|measure| [measure.title, ""]);
        let heading = ["geometric mean", "correct"]
            .into_iter()
            .chain(titles)
            .map(String::from);
        let lines = self.ranking.iter().map(|&position| {
            let rows = &self.grid[position];
            let correct = rows.iter().filter(|row| row.correct).count();
            let mut line = vec![
                rows[0].pipeline.clone(),
                format!("{correct}/{}", rows.len()),
            ];
            for measure in self.measures() {
                let baseline = Self::mean(&self.grid[0], measure).filter(|_| position > 0);
                line.extend(cells(measure, Self::mean(rows, measure), baseline));
            }
            line
        });
        [heading.collect()].into_iter().chain(lines).collect()
    }

    /// A row for each program, and a column for each pipeline.
    fn details(&self, measure: Measure) -> Table {
        let mut heading = vec![measure.title.to_owned()];
        heading.extend(
            self.grid
                .iter()
                .flat_map(|rows| [rows[0].pipeline.clone(), String::new()]),
        );
        let lines = self.grid[0].iter().enumerate().map(|(index, first)| {
            let mut line = vec![first.program.clone()];
            for (position, row) in self.grid.iter().map(|rows| &rows[index]).enumerate() {
                line.extend(match row.correct {
                    true => cells(
                        measure,
                        (measure.of)(row),
                        (measure.of)(first).filter(|_| position > 0),
                    ),
                    false => ["wrong".into(), String::new()],
                });
            }
            line
        });
        [heading].into_iter().chain(lines).collect()
    }
}

/// A value, and its change from the baseline.
fn cells(measure: Measure, value: Option<f64>, baseline: Option<f64>) -> [String; 2] {
    let change = baseline
        .filter(|&baseline| baseline > 0.0)
        .zip(value)
        .map(|(baseline, value)| percent_change(baseline, value));
    [
        value.map_or("-".into(), measure.show),
        change.unwrap_or_default(),
    ]
}

/// `subject` without each of its optimisations in turn, and the names of those that it needs.
pub fn ablations(subject: &Subject) -> (Vec<Subject>, Vec<String>) {
    let mut names = Vec::new();
    for stage in subject.outline.stages() {
        stage.walk(&mut |stage| {
            if stage.keeps_kind() && !stage.is_group() && !names.contains(&stage.name) {
                names.push(stage.name.clone());
            }
        });
    }
    let (mut subjects, mut needed) = (Vec::new(), Vec::new());
    for name in names {
        let mut pipeline = subject.pipeline.clone();
        let without = Selector::parse(&name)
            .and_then(|uses| pipeline.edit(&Edit::remove(uses)))
            .and_then(|()| {
                Subject::new(
                    format!("{} without {name}", subject.name),
                    pipeline,
                    subject.target.clone(),
                )
            });
        match without {
            Ok(without) => subjects.push(without),
            Err(_) => needed.push(name),
        }
    }
    (subjects, needed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(pipeline: &str, program: &str, instructions: Option<u64>) -> Row {
        Row {
            pipeline: pipeline.into(),
            program: program.into(),
            correct: instructions.is_some(),
            instructions,
            ..Row::default()
        }
    }

    #[test]
    fn means_are_geometric_and_a_wrong_result_has_none() {
        let counts = [
            ("a", [Some(1000), Some(100_000)]),
            ("b", [Some(500), Some(50_000)]),
            ("c", [Some(1), None]),
        ];
        let rows = counts
            .iter()
            .flat_map(|&(name, [x, y])| [row(name, "x", x), row(name, "y", y)]);
        let summary = Comparison::new(rows.collect()).unwrap().summary();
        assert_eq!(summary[1][..4], ["a", "2/2", "10,000", ""]);
        assert_eq!(summary[2][..4], ["b", "2/2", "5,000", "-50.0%"]);
        assert_eq!(summary[3][..4], ["c", "1/2", "-", ""]);
    }

    #[test]
    fn names_stay_text_in_every_report() {
        let rows = ["base", "<script>"].map(|pipeline| row(pipeline, "=1+<b>", Some(5)));
        let comparison = Comparison::new(rows.into()).unwrap();
        assert!(comparison.to_csv().contains("base,'=1+<b>,true,5"));
        let page = comparison.to_html();
        assert!(page.contains("<svg") && page.contains("&lt;script&gt;"));
        assert!(!page.contains("<script>") && !page.contains("<b>"));
    }
}
