//! Times each stage, and the whole, beside the peers. It prints Markdown tables.
//!
//! `cargo bench` runs every section, and `cargo bench -- NAME…` only those named. `targets` names
//! all those of the first table.

mod checked;
mod commands;
mod inputs;
mod measure;
mod native;
mod strings;
#[path = "../support/mod.rs"]
mod support;
mod table;
mod targets;

use std::process::Command;

use callpipe_core::testing::peer;
use inputs::{CLANG, QEMU, SYSROOT, WORKLOADS, built_by, command, statistics, with_statistics};
use measure::geometric_mean;
use support::{GCC, Workload};

/// A name, the peers that it needs, and what prints it.
type Section = (&'static str, &'static [&'static str], fn());

const TARGETS: &[Section] = &[
    ("tcc", &["tcc"], native::against_tcc),
    ("clang", &[CLANG], native::against_clang),
    ("compile", &[GCC, CLANG, "tcc"], targets::compile),
    ("optimise", &[GCC, CLANG], targets::optimise),
    ("assemble", &[GCC, "llvm-mc-19"], targets::assemble),
    ("link", &[GCC, "mold"], targets::link),
    ("execute", &[GCC, QEMU, "gcc"], targets::execute),
    ("timing", &[GCC], targets::timing),
    ("hello", &[GCC, QEMU, "tcc"], targets::hello),
    ("explore", &[], targets::explore),
    ("rebuild", &[], targets::rebuild),
    ("engine", &[], targets::engine),
    ("x86-64", &["gcc"], native::optimised),
    ("x86-64-fast", &["tcc"], native::unoptimised),
    ("checked", &["gcc", "valgrind"], checked::rows),
    ("strings", &["gcc"], strings::rows),
    ("commands", &[], commands::rows),
];

const OTHER_TABLES: [Section; 2] = [("quality", &[GCC], quality), ("stages", &[], stages)];

fn main() {
    let arguments = std::env::args().skip(1);
    let wanted: Vec<_> = arguments.filter(|word| !word.starts_with('-')).collect();
    let names = TARGETS.iter().chain(&OTHER_TABLES).map(|section| section.0);
    let names: Vec<_> = names.chain(["targets"]).collect();
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("`{unknown}` is not one of: {}", names.join(", "));
        std::process::exit(2);
    }
    let chosen = |sections: &[Section], group: &str| -> Vec<fn()> {
        let is_chosen = |(name, peers, _): &&Section| {
            (wanted.is_empty() || wanted.iter().any(|word| word == name || word == group))
                && peers.iter().all(|name| peer(name).is_some())
        };
        sections
            .iter()
            .filter(is_chosen)
            .map(|section| section.2)
            .collect()
    };
    let targets = chosen(TARGETS, "targets");
    if !targets.is_empty() {
        table::heading();
        targets.iter().for_each(|rows| rows());
    }
    for table in chosen(&OTHER_TABLES, "") {
        println!();
        table();
    }
}

fn stages() {
    let workload = Workload::named("sqlite");
    let times = ["fast", "full"].map(|pipeline| {
        let mut run = command("callpipe run --no-cache", [pipeline]);
        workload.add_to(&mut run);
        // The first run may have to build parts of the C library.
        let mut run = with_statistics(run, &["1"]);
        run.run();
        run.run();
        statistics()["passes"].as_array().unwrap().clone()
    });
    println!("| Pass, on SQLite | `fast`, ms | `full`, ms |\n|---|--:|--:|");
    let mut names: Vec<_> = Vec::new();
    for name in times
        .iter()
        .rev()
        .flatten()
        .map(|pass| pass["name"].as_str().unwrap())
    {
        if !names.contains(&name) {
            names.push(name);
            let [fast, full] = times.each_ref().map(|passes| {
                let uses = passes
                    .iter()
                    .filter(|pass| pass["name"] == name)
                    .map(|pass| pass["seconds"].as_f64().unwrap());
                uses.reduce(|a, b| a + b)
                    .map_or(String::new(), |seconds| format!("{:.1}", seconds * 1e3))
            });
            println!("| {name} | {fast} | {full} |");
        }
    }
}

/// Both compilers' objects are linked against the same glibc, and counted by the same machine.
fn quality() {
    println!(
        "| Executed instructions | gcc -O2, millions | `full` / gcc | `whole` / gcc | `fast` / gcc |\n|---|--:|--:|--:|--:|"
    );
    let count = |run: Command, size| {
        with_statistics(run, &[size]).run();
        statistics()["instructions"].as_f64().unwrap()
    };
    let ratios = WORKLOADS.map(|(name, size)| {
        let theirs = count(
            command("callpipe run full --repeatable", [built_by(GCC, name)]),
            size,
        );
        let [full, whole, fast] = ["full", "whole", "fast"].map(|pipeline| {
            let mut run = command(
                &format!("callpipe run --repeatable {SYSROOT} -lm"),
                [pipeline],
            );
            Workload::named(name).add_to(&mut run);
            count(run, size) / theirs
        });
        println!(
            "| {name} {size} | {:.0} | {full:.3} | {whole:.3} | {fast:.2} |",
            theirs / 1e6
        );
        [full, whole, fast]
    });
    let [full, whole, fast] =
        [0, 1, 2].map(|column| geometric_mean(ratios.map(|row| row[column]).into()));
    println!("| Geometric mean | | {full:.3} | {whole:.3} | {fast:.2} |");
}
