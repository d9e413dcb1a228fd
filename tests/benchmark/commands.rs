//! The commands that build and run a program many times, or that write much. None has a peer.

use std::fs;
use std::process::Stdio;

use crate::inputs::{command, scratch};
use crate::measure::Job;
use crate::support::Workload;
use crate::table::{Goal, alone};

const EXTERNAL: &str = "extends = 'full'
edit = [{ after = 'ssa', insert = ['copy'] }]
[external.copy]
command = ['cat']
input = 'ir'
output = 'ir'
format = 'json'";

/// The words of each command, its workload if it has one, and that program's size if it is run.
const COMMANDS: [(&str, &str, &str); 14] = [
    ("test full", "", ""),
    ("compare fast full", "", ""),
    ("tune full --budget 10 -o tuned.toml", "", ""),
    ("verify fast", "lua", "1"),
    ("verify full", "lua", "1"),
    ("verify full", "sqlite", "1"),
    ("verify full", "nbody", "4"),
    ("prove full --no-cache", "nbody", ""),
    ("run full --until link --verify-each", "lua", ""),
    ("run full --diff", "zlib", ""),
    ("run full --until link --save-temps temps", "zlib", ""),
    ("run external.toml --allow-commands --until link", "lua", ""),
    ("cc --no-cache -O2 -g -Wall -lm -o described", "sqlite", ""),
    ("objdump -dS described", "", ""),
];

fn job(words: &str, workload: &str, size: &str) -> Job {
    let mut command = command("callpipe", words.split(' '));
    if !workload.is_empty() {
        Workload::named(workload).add_to(&mut command);
    }
    if !size.is_empty() {
        command.args(["--", size]);
    }
    command.stderr(Stdio::null());
    command.into()
}

/// Each is timed once, since most take seconds.
pub fn rows() {
    fs::write(scratch("external.toml"), EXTERNAL).unwrap();
    // These build the parts of the C library that the others need.
    job("test full", "", "").run();
    for name in ["lua", "sqlite"] {
        job("run fast --until link", name, "").run();
    }
    for (words, workload, size) in COMMANDS {
        let usage = job(words, workload, size).run();
        let work = format!("`{words}` {workload} {size}");
        alone(work.trim_end(), usage, "seconds", usage.wall, Goal::None);
    }
    fs::remove_dir_all(scratch("temps")).unwrap();
}
