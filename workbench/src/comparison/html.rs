//! The report as one HTML page, with its charts as inline SVG and no scripts.

use std::error::Error;

use html_escape::encode_text;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Comparison, Measure, Table};
use crate::Row;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>callpipe compare</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
table { display: block; overflow-x: auto; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em .5em; text-align: right; white-space: nowrap; border-bottom: 1px solid #ddd }
tr > :first-child { text-align: left }
svg { max-width: 100%; height: auto }
</style>
"#;

/// With more pipelines than this, a chart of programs for each would bury the means.
const MAX_PROGRAM_CHARTS: usize = 3;

const LOWER: RGBColor = RGBColor(0x00, 0x72, 0xb2);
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
            table(&self.summary())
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
        for measure in self.measures() {
            page += &format!(
                "<h2>{}</h2>\n{}{}",
                measure.title,
                self.charts(measure),
                table(&self.details(measure))
            );
        }
        if self.rows().any(|row| !row.counters.is_empty()) {
            page += "<h2>counters</h2>\n";
            page.extend(self.counter_sums().as_ref().map(table));
            for counters in self.counters_by_program() {
                let (title, counters) = (encode_text(&counters[0][0]), table(&counters));
                page += &format!(
                    "<details><summary>{title}, by program</summary>\n{counters}</details>\n"
                );
            }
        }
        page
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
        let mut charts = figure("Geometric means", means.collect());
        if others.len() > MAX_PROGRAM_CHARTS {
            return charts;
        }
        for rows in others {
            let pairs = baseline.chunks(1).zip(rows.chunks(1));
            let bars = pairs.filter_map(|(old, new)| bar(new[0].program.as_str(), old, new));
            charts += &figure(&rows[0].pipeline, bars.collect());
        }
        charts
    }
}

fn table(table: &Table) -> String {
    let mut html = String::from("<table>\n");
    for (index, line) in table.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        html += "<tr>";
        html.extend(
            line.iter()
                .map(|cell| format!("<{tag}>{}</{tag}>", encode_text(cell))),
        );
        html += "</tr>\n";
    }
    html + "</table>\n"
}

fn figure(caption: &str, mut bars: Vec<Bar>) -> String {
    if bars.is_empty() {
        return String::new();
    }
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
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
    const LABEL_PIXELS: i32 = 280;
    const FIGURE_PIXELS: i32 = 80;
    let percent = |ratio: f64| (ratio - 1.0) * 100.0;
    let least = percent(bars[0].1).min(-0.5);
    let most = percent(bars[bars.len() - 1].1).max(0.5);
    let count = bars.len() as f64;
    let area = SVGBackend::with_string(svg, (900, BAR_PIXELS * bars.len() as u32 + 30))
        .into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_left(LABEL_PIXELS)
        .margin_right(FIGURE_PIXELS)
        .x_label_area_size(30)
        .build_cartesian_2d(least..most, 0.0..count)?;
    let font = TextStyle::from(("sans-serif", 16));
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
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
        area.draw_text(label, &style, (LABEL_PIXELS - 8, y))?;
        area.draw_text(change, &style, (right + FIGURE_PIXELS - 4, y))?;
    }
    Ok(area.present()?)
}
