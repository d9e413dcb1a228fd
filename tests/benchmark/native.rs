//! The rows for x86-64, where callpipe's code runs on the same processor as that of its peers.

use std::path::PathBuf;
use std::process::Command;

use crate::inputs::{CLANG, UNTUNED, WORKLOADS, built_by, command, scratch, sources_of};
use crate::measure::{Job, Usage, geometric_mean, side_by_side};
use crate::table::Figure::{WallShare, WallSpeedUp};
use crate::table::Goal::{self, AtLeast, AtMost};
use crate::table::compare;

const CC: &str = "callpipe cc --no-cache --target x86_64";

/// The command that builds a whole workload, and the executable that it makes.
fn build(compiler: &str, name: &str, file: &str) -> (Job, PathBuf) {
    let mut build = command(compiler, ["-w", "-o", file]);
    sources_of(name).add_to(&mut build).arg("-lm");
    (build.into(), scratch(file))
}

/// Runs each workload as several compilers have built it, and adds a row for the geometric mean.
fn run_all<const N: usize>(built: impl Fn(&str) -> [PathBuf; N]) -> Vec<(String, [Usage; N])> {
    let run = |(name, size): (&str, &str)| {
        let jobs = built(name).map(|executable| {
            let mut run = Command::new(executable);
            run.arg(size).current_dir(scratch(""));
            Job::from(run)
        });
        (format!("{name} {size}"), side_by_side(jobs))
    };
    let mut rows = Vec::from(WORKLOADS.map(run));
    let mean = std::array::from_fn(|column| {
        let usages: Vec<_> = rows.iter().map(|(_, usages)| usages[column]).collect();
        Usage::summary(&usages, geometric_mean)
    });
    rows.push(("geometric mean".into(), mean));
    rows
}

/// Builds each program from its sources to its executable, with one command.
fn build_all(level: &str, peer: &str, goal: Goal) {
    for (name, _) in UNTUNED.into_iter().chain(WORKLOADS) {
        let job = |compiler| build(&format!("{compiler} {level}"), name, "out").0;
        let [ours, theirs] = side_by_side([job(CC), job(peer)]);
        let work = format!("x86-64 `cc {level}`, compile and link {name}");
        compare((&work, ours), (peer, theirs), WallSpeedUp, goal);
    }
}

pub fn against_tcc() {
    build_all("-O0", "tcc", AtLeast(1.0));
}

pub fn against_clang() {
    build_all("-O2", CLANG, AtLeast(30.0));
}

pub fn optimised() {
    let rows = run_all(|name| {
        let [embedded, glibc] =
            [("", "embedded"), (" --sysroot /", "glibc")].map(|(library, file)| {
                let (mut job, executable) =
                    build(&format!("{CC} -O2 -static{library}"), name, file);
                job.run();
                executable
            });
        [embedded, glibc, built_by("gcc", name)]
    });
    for (index, (name, [embedded, glibc, gcc])) in rows.into_iter().enumerate() {
        let goal = match index == WORKLOADS.len() {
            true => AtMost(1.15),
            false => Goal::None,
        };
        for (library, ours) in [("own library", embedded), ("glibc", glibc)] {
            let work = format!("x86-64 `-O2` code, {name}, {library}");
            compare((&work, ours), ("gcc -O2", gcc), WallShare, goal);
        }
    }
}

pub fn unoptimised() {
    let rows = run_all(|name| {
        [(&format!("{CC} -O0")[..], "unoptimised"), ("tcc", "by-tcc")].map(|(compiler, file)| {
            let (mut job, executable) = build(compiler, name, file);
            job.run();
            executable
        })
    });
    for (name, [ours, tcc]) in rows {
        let work = format!("x86-64 `-O0` code, {name}");
        compare((&work, ours), ("tcc", tcc), WallShare, Goal::None);
    }
}
