//! The cost of run-time checks. Each program is built beforehand, so only its run is timed.

use std::process::{Command, Stdio};

use crate::inputs::{command, sources_of};
use crate::measure::{Job, side_by_side};
use crate::table::Figure::{WallShare, WallSpeedUp};
use crate::table::Goal::{self, AtLeast, AtMost};
use crate::table::compare;

/// What is turned off to leave `memory` and `leaks`.
const OTHER_CHECKS: [&str; 8] = [
    "bounds",
    "overlap",
    "overflow",
    "division",
    "shifts",
    "conversions",
    "unset",
    "races",
];

/// The drivers leave blocks unfreed, which both checkers report.
fn quietly(mut command: Command) -> Job {
    command.stderr(Stdio::null());
    command.into()
}

pub fn rows() {
    let off = OTHER_CHECKS.map(|family| format!(" --set instrument.{family}=false"));
    for (name, size) in [("lua", "20"), ("zlib", "50"), ("brotli", "20")] {
        let workload = sources_of(name);
        let build = |words: &str, file: &str| {
            let mut build = command(words, ["-o", file]);
            workload.add_to(&mut build).arg("-lm");
            quietly(build).run();
        };
        let ours = |pipeline: &str, options: &str, file: &str| {
            let saving = format!("callpipe run {pipeline} --until link{options}");
            build(&saving, file);
            quietly(command("callpipe run", [pipeline, file, "--", size]))
        };
        // Valgrind sees `malloc` only in a dynamic program.
        build("gcc -O2 -w", "for-valgrind");
        let [full, memory, all, valgrind] = side_by_side([
            ours("full", "", "unchecked"),
            ours("checked", &off.concat(), "memory-checks"),
            ours("checked", "", "all-checks"),
            quietly(command("valgrind --leak-check=full ./for-valgrind", [size])),
        ]);
        let (full, valgrind) = (("`full`", full), ("Valgrind", valgrind));
        let work = format!("`checked`, memory only, {name} {size}");
        compare((&work, memory), full, WallShare, AtMost(3.0));
        let work = format!("`checked`, {name} {size}");
        compare((&work, all), full, WallShare, Goal::None);
        compare((&work, all), valgrind, WallSpeedUp, AtLeast(5.0));
    }
}
