//! The table of targets: each row sets a measured figure beside the one to reach.

use crate::measure::Usage;

/// The figure that a row has to reach.
#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    /// The row is there for information.
    None,
}

/// The figure that is taken from callpipe's usage and its peer's.
#[derive(Clone, Copy)]
pub enum Figure {
    WallSpeedUp,
    CpuSpeedUp,
    WallShare,
    MemoryShare,
}

pub fn heading() {
    println!(
        "| Work | callpipe: wall / CPU, peak | Against | Its wall / CPU, peak | Figure | Measured | To reach | |"
    );
    println!("|---|--:|---|--:|---|--:|--:|---|");
}

/// A row that compares callpipe with a peer.
pub fn compare(
    (work, ours): (&str, Usage),
    (peer, theirs): (&str, Usage),
    figure: Figure,
    goal: Goal,
) {
    let (name, value) = match figure {
        Figure::WallSpeedUp => ("times faster, wall", theirs.wall / ours.wall),
        Figure::CpuSpeedUp => ("times faster, CPU", theirs.cpu / ours.cpu),
        Figure::WallShare => ("of its wall time", ours.wall / theirs.wall),
        Figure::MemoryShare => ("of its memory", ours.peak_mib / theirs.peak_mib),
    };
    row([work, &cell(ours), peer, &cell(theirs), name], value, goal);
}

/// A row whose figure needs no peer.
pub fn alone(work: &str, ours: Usage, figure: &str, value: f64, goal: Goal) {
    row([work, &cell(ours), "", "", figure], value, goal);
}

fn row(cells: [&str; 5], value: f64, goal: Goal) {
    let verdict = |is_met| if is_met { "met" } else { "**missed**" };
    let (goal, verdict) = match goal {
        Goal::AtLeast(least) => (format!("≥ {least}"), verdict(value >= least)),
        Goal::AtMost(most) => (format!("≤ {most}"), verdict(value <= most)),
        Goal::None => (String::new(), ""),
    };
    let cells = cells.join(" | ");
    println!("| {cells} | {value:.2} | {goal} | {verdict} |");
}

fn cell(usage: Usage) -> String {
    let decimals = usize::from(usage.wall < 0.1);
    format!(
        "{:.decimals$} / {:.decimals$} ms, {:.0} MiB",
        usage.wall * 1e3,
        usage.cpu * 1e3,
        usage.peak_mib
    )
}
