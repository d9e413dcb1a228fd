//! The report as one HTML page, with its charts as inline SVG and no scripts.

use std::error::Error;

use html_escape::encode_text;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::counters::counters_by_program;
use super::{Comparison, Measure, Table, program_cells};
use crate::Row;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>callpipe compare</title>
<style>
:root { color-scheme: light dark; --rule: light-dark(#d3d9e0, #363d49) }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em }
body { background: light-dark(#fff, #14171c); color: light-dark(#1f2630, #d9dee7) }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: .5em 0 }
th, td { padding: .15em .6em; text-align: right; vertical-align: top; border-bottom: 1px solid var(--rule) }
th { vertical-align: bottom; overflow-wrap: anywhere; min-width: 5.5em }
tr > :first-child, .counters tr > :last-child { text-align: left; overflow-wrap: anywhere; min-width: 10em }
td span { display: inline-block }
td span + span { min-width: 4.4em; font-weight: 600 }
summary { cursor: pointer }
details details { margin-left: 1em }
figure { margin: 1em 0 }
pre { white-space: pre-wrap }
svg { max-width: 100%; height: auto }
svg text { fill: currentcolor }
svg line, svg polyline { stroke: currentcolor }
</style>
"#;

/// With more pipelines than this, a column for each would not fit, and a chart for each would bury
/// the means. Each gets a folded section instead.
const MAX_COLUMNS: usize = 4;

const LOWER: RGBColor = RGBColor(0x1f, 0x86, 0xcc);
const HIGHER: RGBColor = RGBColor(0xd5, 0x5e, 0x00);

/// A label, a ratio to the baseline, and that change in words.
type Bar<'a> = (&'a str, f64, String);

impl Comparison {
    /// The means, any wrong results, and charts and a table for each measure.
    pub fn to_html(&self) -> String {
        let baseline = encode_text(&self.grid[0][0].pipeline);
        let mut page = format!(
            "{HEAD}<h1>Pipelines compared</h1>\n<p>Changes are from <code>{baseline}</code>; \
             lower is better. “Own” leaves out the embedded C library.</p>\n{}",
            table(&self.summary_by_worth())
        );
        for note in self.notes() {
            page += &format!("<p>{}</p>\n", encode_text(&note));
        }
        for row in self.rows().filter(|row| !row.correct) {
            let texts = [
                &row.program,
                &row.pipeline,
                row.problem.as_deref().unwrap_or(""),
            ];
            let [program, pipeline, problem] = texts.map(encode_text);
            page += &format!("<p>Wrong: {program} under {pipeline}</p>\n<pre>{problem}</pre>\n");
        }
        let has_columns = self.grid.len() <= MAX_COLUMNS;
        for measure in self.measures() {
            page += &format!("<h2>{}</h2>\n{}", measure.title, self.charts(measure));
            if has_columns {
                page += &table(&self.details(measure));
            }
        }
        if !has_columns {
            page += "<h2>each pipeline</h2>\n";
            page.extend(
                self.ranking_by_worth()
                    .into_iter()
                    .map(|it| self.section(it)),
            );
        } else if self.rows().any(|row| !row.counters.is_empty()) {
            page += "<h2>counters</h2>\n";
            page.extend(self.counter_sums().as_ref().map(table));
            page.extend(self.grid.iter().map(|rows| counters(rows)));
        }
        page
    }

    /// Whether some pipelines are the baseline without a part, so that a rise is what that is worth.
    fn is_ablation(&self) -> bool {
        let prefix = format!("{} without ", self.grid[0][0].pipeline);
        self.rows().any(|row| row.pipeline.starts_with(&prefix))
    }

    /// Unless another order was asked for, an ablation lists the part that is missed most first.
    fn ranking_by_worth(&self) -> Vec<usize> {
        let mut ranking = self.ranking.clone();
        if let Some(measure) = self.measures().next()
            && self.is_ablation()
            && ranking.is_sorted()
        {
            let figure = |&at: &usize| measure.figure(&self.grid[at]);
            let value = |at: &usize| figure(at).map_or(f64::INFINITY, |it| it.value);
            ranking[1..].sort_by(|a, b| value(b).total_cmp(&value(a)));
        }
        ranking
    }

    fn summary_by_worth(&self) -> Table {
        self.summary_in(&self.ranking_by_worth())
    }

    /// One pipeline against the baseline: a row for each program, and a column for each measure.
    fn section(&self, position: usize) -> String {
        let (baseline, rows) = (&self.grid[0], &self.grid[position]);
        let titles = self.measures().flat_map(|measure| [measure.title, ""]);
        let mut lines = vec![Vec::from_iter(
            ["program"].into_iter().chain(titles).map(String::from),
        )];
        for (row, first) in rows.iter().zip(baseline) {
            let cells = |measure| program_cells(measure, row, (position > 0).then_some(first));
            let cells = self.measures().flat_map(cells);
            lines.push([row.program.clone()].into_iter().chain(cells).collect());
        }
        let pair = Comparison {
            grid: vec![baseline.clone(), rows.clone()],
            ranking: vec![0, 1],
        };
        let sums = pair.counter_sums().as_ref().map(table).unwrap_or_default();
        folded(
            &rows[0].pipeline,
            &(table(&lines) + &sums + &counters(rows)),
        )
    }

    fn charts(&self, measure: Measure) -> String {
        let (baseline, others) = self.grid.split_first().expect("a comparison has rows");
        let bar = |label, old: &[Row], new: &[Row]| {
            let (old, new) = (measure.figure(old)?, measure.figure(new)?);
            let ratio = new.value / old.value;
            ratio
                .is_finite()
                .then(|| (label, ratio, new.change_from(old)))
        };
        let means =
            (others.iter()).filter_map(|rows| bar(rows[0].pipeline.as_str(), baseline, rows));
        let mut charts = figure("Geometric means", means.collect(), self.is_ablation());
        if self.grid.len() > MAX_COLUMNS {
            return charts;
        }
        for rows in others {
            let pairs = baseline.chunks(1).zip(rows.chunks(1));
            let bars = pairs.filter_map(|(old, new)| bar(new[0].program.as_str(), old, new));
            charts += &figure(&rows[0].pipeline, bars.collect(), self.is_ablation());
        }
        charts
    }
}

fn folded(title: &str, html: &str) -> String {
    let title = encode_text(title);
    format!("<details><summary>{title}</summary>\n{html}</details>\n")
}

fn counters(rows: &[Row]) -> String {
    let Some(counters) = counters_by_program(rows) else {
        return String::new();
    };
    let title = format!("every counter of {}, by program", rows[0].pipeline);
    folded(
        &title,
        &format!("<div class=counters>{}</div>\n", table(&counters)),
    )
}

/// A column with no heading holds changes. Each shares a cell with its figure, so that in a narrow
/// window it can go below it.
fn table(table: &Table) -> String {
    let mut html = String::from("<table>\n");
    for (index, line) in table.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        let columns = Vec::from_iter(table[0].iter().zip(line));
        html += "<tr>";
        for group in columns.chunk_by(|_, (heading, _)| heading.is_empty()) {
            let mut content = encode_text(group[0].1).into_owned();
            if let [_, (_, change)] = group
                && index > 0
            {
                content = format!(
                    "<span>{content}</span> <span>{}</span>",
                    encode_text(change)
                );
            }
            html += &format!("<{tag}>{content}</{tag}>");
        }
        html += "</tr>\n";
    }
    html + "</table>\n"
}

fn figure(caption: &str, mut bars: Vec<Bar>, is_highest_first: bool) -> String {
    if bars.is_empty() {
        return String::new();
    }
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    if is_highest_first {
        bars.reverse();
    }
    let mut svg = String::new();
    draw(&bars, &mut svg).expect("drawing to memory cannot fail");
    format!(
        "<figure><figcaption>{}</figcaption>\n{svg}</figure>\n",
        encode_text(caption)
    )
}

/// Bars that go left from zero for less than the baseline, and right for more.
fn draw(bars: &[Bar], svg: &mut String) -> Result<(), Box<dyn Error>> {
    const BAR_PIXELS: u32 = 20;
    const PLOT_PIXELS: u32 = 560;
    /// Enough for the mean letter of a name, in a wide font.
    const LETTER_PIXELS: usize = 8;
    const FIGURE_PIXELS: i32 = 80;
    let percent = |ratio: f64| (ratio - 1.0) * 100.0;
    let least = bars.iter().map(|bar| percent(bar.1)).fold(-0.5, f64::min);
    let most = bars.iter().map(|bar| percent(bar.1)).fold(0.5, f64::max);
    let letters = bars.iter().map(|bar| bar.0.chars().count()).max();
    let label_pixels = (letters.unwrap_or(0) * LETTER_PIXELS + 24) as i32;
    let size = (
        label_pixels as u32 + PLOT_PIXELS,
        BAR_PIXELS * bars.len() as u32 + 30,
    );
    let count = bars.len() as f64;
    let area = SVGBackend::with_string(svg, size).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_left(label_pixels)
        .margin_right(FIGURE_PIXELS)
        .x_label_area_size(30)
        .build_cartesian_2d(least..most, 0.0..count)?;
    let font = TextStyle::from(("sans-serif", 16));
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .x_labels(7)
        .label_style(font.clone())
        .x_label_formatter(&|change| format!("{}%", (change * 100.0).round() / 100.0))
        .draw()?;
    for (index, &(label, ratio, ref change)) in bars.iter().enumerate() {
        let middle = count - index as f64 - 0.5;
        let colour = if ratio < 1.0 { LOWER } else { HIGHER };
        let corners = [(0.0, middle + 0.35), (percent(ratio), middle - 0.35)];
        chart.draw_series([Rectangle::new(corners, colour.filled())])?;
        let (right, y) = chart.backend_coord(&(most, middle));
        let style = font.pos(Pos::new(HPos::Right, VPos::Center));
        area.draw_text(label, &style, (label_pixels - 8, y))?;
        area.draw_text(change, &style, (right + FIGURE_PIXELS - 4, y))?;
    }
    Ok(area.present()?)
}
