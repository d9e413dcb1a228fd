//! Rows of several pipelines on one suite, with their means and reports.
//!
//! The first pipeline is the baseline. Means are geometric, so that no program weighs more for
//! being longer, and a pipeline with one wrong result has none. A result is wrong too if the
//! program shows anything else than under the first pipeline that gets it right.

mod counters;
mod functions;
mod html;
mod markup;
mod measure;
mod spreadsheet;
mod terminal;

use std::slice::from_ref;

use callpipe_core::pipeline::{Edit, Selector, Setting};
use callpipe_core::{Error, Result};
use callpipe_rules::RulePass;
use rustc_hash::FxHashMap;

use crate::{Goal, Row, Shard, Subject, describe_unchecked};
pub(crate) use measure::geometric_mean;
pub use measure::percent_change;
use measure::{MEASURES, Measure};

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
        for program in 0..baseline.len() {
            check_agreement(grid.iter_mut().map(|rows| &mut rows[program]));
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
        goal.check(self.rows())?;
        let score = |&position: &usize| goal.score(&self.grid[position]).unwrap_or(f64::INFINITY);
        self.ranking.sort_by(|a, b| score(a).total_cmp(&score(b)));
        Ok(())
    }

    /// Those that some row has.
    fn measures(&self) -> impl Iterator<Item = Measure> {
        let is_known = |measure: &Measure| self.rows().any(|row| (measure.of)(row).is_some());
        MEASURES.into_iter().filter(is_known)
    }

    /// What a reader must know of the figures.
    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let has = |is_so: fn(&Row) -> bool| self.rows().any(is_so);
        let is_native = has(|row| row.run_seconds.is_some());
        if is_native || has(|row| row.compile_seconds.is_some()) {
            let timing = "Times are medians of processor time, ± half their range. \
                          A change with ~ lies within the ranges, and may be noise.";
            notes.push(timing.into());
        }
        if is_native && has(|row| row.instructions.is_some()) {
            let mixing = "Simulated programs are counted and native ones are timed, \
                          so the speeds of the two cannot be compared.";
            notes.push(mixing.into());
        }
        if has(|row| row.correct && row.behaviour.is_none()) {
            let old = "Some rows do not say what their programs showed, \
                       so it is unchecked whether the pipelines agree on it.";
            notes.push(old.into());
        }
        for row in self.grid.iter().map(|rows| &rows[0]) {
            notes.extend((row.compiler.as_ref()).map(|it| format!("{} is: {it}", row.pipeline)));
        }
        if has(|row| row.compiler.is_some()) {
            let starting = "Another compiler's time includes starting its processes, and a pipeline's does not.";
            notes.push(starting.into());
        }
        notes.extend(describe_unchecked(self.rows()));
        notes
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

    /// A row for each pipeline, with its means.
    fn summary(&self) -> Table {
        self.summary_in(&self.ranking)
    }

    fn summary_in(&self, ranking: &[usize]) -> Table {
        let titles = self.measures().flat_map(|measure| [measure.title, ""]);
        let heading = ["geometric mean", "correct"]
            .into_iter()
            .chain(titles)
            .map(String::from);
        let lines = ranking.iter().map(|&position| {
            let rows = &self.grid[position];
            let unchecked = rows.iter().filter(|row| row.unchecked).count();
            let correct = rows
                .iter()
                .filter(|row| row.correct && !row.unchecked)
                .count();
            let mut verdict = format!("{correct}/{}", rows.len());
            if unchecked > 0 {
                verdict += &format!(", {unchecked} unchecked");
            }
            let mut line = vec![rows[0].pipeline.clone(), verdict];
            for measure in self.measures() {
                line.extend(measure.cells(rows, (position > 0).then_some(&self.grid[0])));
            }
            line
        });
        [heading.collect()].into_iter().chain(lines).collect()
    }

    /// The top of a table that has a figure and its change for each pipeline.
    fn heading(&self, title: &str) -> Vec<String> {
        let pairs = (self.grid.iter()).flat_map(|rows| [rows[0].pipeline.clone(), String::new()]);
        [title.to_owned()].into_iter().chain(pairs).collect()
    }

    /// A row for each program, and a column for each pipeline.
    fn details(&self, measure: Measure) -> Table {
        let heading = self.heading(measure.title);
        let lines = self.grid[0].iter().enumerate().map(|(index, first)| {
            let mut line = vec![first.program.clone()];
            for (position, row) in self.grid.iter().map(|rows| &rows[index]).enumerate() {
                line.extend(program_cells(measure, row, (position > 0).then_some(first)));
            }
            line
        });
        [heading].into_iter().chain(lines).collect()
    }
}

/// The figure of one program, and its change.
fn program_cells(measure: Measure, row: &Row, baseline: Option<&Row>) -> [String; 2] {
    match row.correct {
        true => measure.cells(from_ref(row), baseline.map(from_ref)),
        false => ["wrong".into(), String::new()],
    }
}

/// Holds the rows of one program to the first that is correct.
fn check_agreement<'a>(rows: impl Iterator<Item = &'a mut Row>) {
    let mut correct = rows.filter(|row| row.correct);
    let Some(reference) = correct.next() else {
        return;
    };
    for row in correct {
        if row.compare_with(reference) {
            reference.unchecked = false;
        }
    }
}

/// `subject` without each of its optimisations in turn, and the names of those that it needs. A pass
/// that the pipeline declares as several rules also goes without each of them, and the target
/// without each instruction that the pipeline adds.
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
            .and_then(|()| subject.variant(format!("{} without {name}", subject.name), pipeline));
        match without {
            Ok(without) => subjects.push(without),
            Err(_) => needed.push(name.clone()),
        }
        if let Some(pass) = subject.pipeline.declared::<RulePass>(&name)
            && pass.rules().len() > 1
        {
            for rule in pass.rules() {
                match without_rule(subject, &name, rule.label()) {
                    Ok(without) => subjects.push(without),
                    Err(_) => needed.push(rule.label().into()),
                }
            }
        }
    }
    for name in subject.target.part_names() {
        let reduced = Subject {
            target: subject.target.keeping_parts(|other| other != name).into(),
            ..subject.clone()
        };
        let label = format!("{} without the instruction {name}", subject.name);
        match reduced.variant(label, subject.pipeline.clone()) {
            Ok(without) => subjects.push(without),
            Err(_) => needed.push(name.into()),
        }
    }
    (subjects, needed)
}

fn without_rule(subject: &Subject, pass: &str, label: &str) -> Result<Subject> {
    let mut pipeline = subject.pipeline.clone();
    let setting = Setting::append(RulePass::WITHOUT, label);
    pipeline.set(&Selector::parse(pass)?, &setting)?;
    subject.variant(
        format!("{} without {pass}: {label}", subject.name),
        pipeline,
    )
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
    fn a_change_within_the_spread_is_marked() {
        let rows = [("a", 1.0), ("b", 1.1), ("c", 2.0)].map(|(name, seconds)| Row {
            correct: true,
            run_seconds: Some(seconds),
            least_run_seconds: Some(seconds - 0.1),
            most_run_seconds: Some(seconds + 0.1),
            ..row(name, "x", None)
        });
        let summary = Comparison::new(rows.into()).unwrap().summary();
        assert_eq!(summary[0][2], "run ms");
        assert_eq!(summary[2][2..], ["1100.00 ±9%", "~+10.0%"]);
        assert_eq!(summary[3][2..], ["2000.00 ±5%", "+100.0%"]);
    }

    #[test]
    fn counters_that_differ_are_summed_with_their_programs() {
        let cases = [("a", "x", 2), ("a", "y", 3), ("b", "x", 0), ("b", "y", 4)];
        let rows = cases.map(|(pipeline, program, hoisted)| Row {
            counters: [("licm.hoisted".into(), hoisted), ("dce.gone".into(), 1)].into(),
            ..row(pipeline, program, Some(1))
        });
        let comparison = Comparison::new(rows.into()).unwrap();
        let sums = comparison.counter_sums().unwrap();
        assert_eq!(sums[1..], [["licm.hoisted", "5", "2", "4", "1"]]);
        assert!(comparison.to_csv().contains(",dce.gone=1 licm.hoisted=3"));
        assert!(
            comparison
                .to_html()
                .contains("<td>dce.gone</td><td>x\u{a0}1, y\u{a0}1</td>")
        );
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

    #[test]
    fn tables_for_papers_escape_what_their_languages_would_read() {
        let rows =
            [("a_b", 1000), ("\\x|*", 900)].map(|(name, count)| row(name, "[50%]", Some(count)));
        let comparison = Comparison::new(rows.into()).unwrap();
        let (latex, markdown) = (comparison.to_latex(), comparison.to_markdown());
        assert!(
            latex.contains(r"a\_b & \textbackslash{}x\textbar{}* &  \\"),
            "{latex}"
        );
        assert!(
            latex.contains(r"{[}50\%{]} & 1,000 & 900 & $-$10.0\% \\"),
            "{latex}"
        );
        assert!(markdown.contains(r"| a\_b | \\x\|\* |  |"), "{markdown}");
        assert!(
            markdown.contains(r"| \[50%\] | 1,000 | 900 | -10.0% |"),
            "{markdown}"
        );
    }
}
