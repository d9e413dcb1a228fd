//! The embedded library's string functions on x86-64 beside glibc's, both called from one object.

use std::process::Command;

use crate::inputs::{command, scratch};
use crate::measure::{Job, Usage, geometric_mean, side_by_side};
use crate::support::program;
use crate::table::Figure::WallShare;
use crate::table::Goal::{self, AtMost};
use crate::table::compare;

const FUNCTIONS: &str = "strlen strnlen strchr strrchr memchr memrchr strstr memmem strspn strcspn \
    strpbrk strcmp strncmp memcmp";

/// The longest string of each row.
const LENGTHS: [&str; 3] = ["16", "100", "4000"];

pub fn rows() {
    let source = program("x86/string-speed.c");
    Job::from_iter([
        command("gcc -O2 -fno-builtin -c -o strings.o", [source]),
        command("gcc -static strings.o -o", ["strings-glibc"]),
        command("callpipe cc --target x86_64 strings.o -o", ["strings"]),
    ])
    .run();
    for length in LENGTHS {
        let mut all = [Vec::new(), Vec::new()];
        for function in FUNCTIONS.split(' ') {
            let [ours, glibc] = side_by_side(["strings", "strings-glibc"].map(|file| {
                let mut run = Command::new(scratch(file));
                run.args([function, length]);
                Job::from(run)
            }));
            let work = format!("`{function}`, up to {length} bytes");
            compare((&work, ours), ("glibc", glibc), WallShare, Goal::None);
            all[0].push(ours);
            all[1].push(glibc);
        }
        let [ours, glibc] = all.map(|usages| Usage::summary(&usages, geometric_mean));
        let work = format!("Strings of up to {length} bytes, geometric mean");
        compare((&work, ours), ("glibc", glibc), WallShare, AtMost(1.1));
    }
}
