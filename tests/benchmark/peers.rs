//! Times each stage, and the whole, beside the peers. It prints Markdown tables.
//!
//! `cargo bench` runs every section, and `cargo bench -- NAME…` only those named.

mod measure;
#[path = "../support/mod.rs"]
mod support;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use callpipe_core::testing::peer;
use measure::{Job, Usage, geometric_mean, once, side_by_side};
use support::{GCC, Workload, callpipe};

const CLANG: &str = "clang-19";
const QEMU: &str = "qemu-riscv64";

/// Each workload with the size at which it is run.
const WORKLOADS: [(&str, &str); 5] = [
    ("lua", "30"),
    ("sqlite", "200"),
    ("zlib", "200"),
    ("bzip2", "100"),
    ("nbody", "500"),
];

/// A name, the peers that it needs, and what prints it.
type Section = (&'static str, &'static [&'static str], fn());

const SECTIONS: [Section; 4] = [
    ("stages", &[], stages),
    (
        "build",
        &[GCC, CLANG, QEMU, "llvm-mc-19", "mold", "tcc"],
        build,
    ),
    ("execute", &[GCC, QEMU, "gcc"], execute),
    ("quality", &[GCC], quality),
];

fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    for (name, peers, section) in SECTIONS {
        if (wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
            && peers.iter().all(|name| peer(name).is_some())
        {
            section();
            println!();
        }
    }
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A command from words that blanks separate, then further arguments as they are.
fn command<T: AsRef<OsStr>>(words: &str, rest: impl IntoIterator<Item = T>) -> Command {
    let mut words = words.split(' ');
    let mut command = words
        .next()
        .filter(|&program| program != "callpipe")
        .map_or_else(callpipe, Command::new);
    command.args(words).args(rest).current_dir(scratch(""));
    command
}

/// Makes a file with a peer, unless an earlier run has.
fn made_once(name: &str, mut command: Command) -> PathBuf {
    if !scratch(name).exists() {
        command.arg("-o").arg(name);
        once(&mut vec![command]);
    }
    scratch(name)
}

fn built_by(compiler: &str, name: &str) -> PathBuf {
    let mut build = command(compiler, ["-O2", "-static", "-w"]);
    Workload::named(name).add_to(&mut build).arg("-lm");
    made_once(&format!("{name}.{compiler}"), build)
}

fn statistics(mut run: Command, arguments: &[&str]) -> serde_json::Value {
    run.args(["--stats", "stats.json", "--"]).args(arguments);
    once(&mut vec![run]);
    serde_json::from_slice(&std::fs::read(scratch("stats.json")).unwrap()).unwrap()
}

fn stages() {
    let workload = Workload::named("sqlite");
    let times = ["fast", "full"].map(|pipeline| {
        let mut run = command("callpipe run --no-cache", [pipeline]);
        workload.add_to(&mut run);
        once(&mut vec![command("callpipe", run.get_args())]);
        statistics(run, &["1"])["passes"]
            .as_array()
            .unwrap()
            .clone()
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

fn compare(work: &str, peer: &str, ours: Job, theirs: Job) {
    let [ours, theirs] = side_by_side([ours, theirs]);
    let cells = |usage: Usage| {
        format!(
            "{:.1} / {:.1} ms, {:.0} MiB",
            usage.wall * 1e3,
            usage.cpu * 1e3,
            usage.peak_mib
        )
    };
    println!(
        "| {work} | {} | {peer} | {} | {:.1} / {:.1} |",
        cells(ours),
        cells(theirs),
        theirs.wall / ours.wall,
        theirs.cpu / ours.cpu
    );
}

fn build() {
    println!(
        "| Work | callpipe: wall / CPU, peak | Peer | Peer: wall / CPU, peak | Times faster: wall / CPU |\n|---|--:|---|--:|--:|"
    );
    for name in ["sqlite", "lua"] {
        let workload = Workload::named(name);
        // A process for each file, one after another, as `make` runs them.
        let compile = |words: &str| -> Job {
            let arguments = |file: &PathBuf| {
                [
                    &workload.flags[..],
                    &[file.display().to_string(), "-o".into(), "out.o".into()],
                ]
                .concat()
            };
            workload
                .library
                .iter()
                .map(|file| command(words, arguments(file)))
                .collect()
        };
        let ours = |level: &str| compile(&format!("callpipe cc --no-cache -w -c {level}"));
        let clang =
            |level: &str| compile(&format!("{CLANG} --target=riscv64-linux-gnu -w -c {level}"));
        compare(
            &format!("Compile {name}, `cc -O0`"),
            "clang -O0",
            ours("-O0"),
            clang("-O0"),
        );
        compare(
            &format!("Compile {name}, `cc -O0`"),
            "tcc (x86-64)",
            ours("-O0"),
            compile("tcc -w -c"),
        );
        compare(
            &format!("Compile {name}, `cc -O2`"),
            "clang -O2",
            ours("-O2"),
            clang("-O2"),
        );
    }

    let sqlite = Workload::named("sqlite");
    let with_gcc = |name, words: &str, file: &Path| {
        let mut compile = command(&format!("{GCC} -w -O2 {words}"), &sqlite.flags);
        compile.arg(file);
        made_once(name, compile)
    };
    let assembly = with_gcc("sqlite3.s", "-S", &sqlite.library[0]);
    let ours = command(
        "callpipe run full --no-cache --until asm-pass2 -o out.o",
        [&assembly],
    );
    let theirs = command(
        "llvm-mc-19 -triple=riscv64 -mattr=+m,+a,+f,+d,+c,+relax -filetype=obj -o out.o",
        [&assembly],
    );
    compare(
        "Assemble gcc's sqlite3.s",
        "llvm-mc",
        vec![ours],
        vec![theirs],
    );

    let inputs = with_glibc(&[
        with_gcc("sqlite3.o", "-c", &assembly),
        with_gcc("driver.o", "-c", &sqlite.driver),
    ]);
    let ours = command(
        "callpipe run full --no-cache --set link.embedded-library=false --until link -o out",
        &inputs,
    );
    // Without `--no-fork`, mold does its work in a child whose time is not counted.
    compare(
        "Link SQLite with glibc",
        "mold",
        vec![ours],
        vec![command(
            "mold --no-fork -m elf64lriscv -static -o out",
            &inputs,
        )],
    );

    let hello = Workload::named("hello").driver;
    let ours = || vec![command("callpipe run full --no-cache", [&hello])];
    compare(
        "Hello world, source to output",
        "gcc and QEMU",
        ours(),
        vec![
            command(&format!("{GCC} -static -o out"), [&hello]),
            command(QEMU, ["out"]),
        ],
    );
    compare(
        "Hello world, source to output",
        "tcc -run",
        ours(),
        vec![command("tcc -run", [&hello])],
    );
}

/// `objects` between the start files and libraries that gcc links statically.
fn with_glibc(objects: &[PathBuf]) -> Vec<PathBuf> {
    let find = |name: &str| {
        let output = command(GCC, [format!("-print-file-name={name}")])
            .output()
            .unwrap();
        PathBuf::from(String::from_utf8(output.stdout).unwrap().trim_end())
    };
    let libraries = [
        "libm.a",
        "libc.a",
        "libgcc.a",
        "libgcc_eh.a",
        "libc.a",
        "crtend.o",
        "crtn.o",
    ];
    [
        &["crt1.o", "crti.o", "crtbeginT.o"].map(find),
        objects,
        &libraries.map(find),
    ]
    .concat()
}

fn execute() {
    println!(
        "| gcc -O2's build | Native, s | QEMU, s | Translator, s | Times faster than QEMU | Translator / native | Interpreter / native |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let ratios = WORKLOADS.map(|(name, size)| {
        let (guest, native) = (built_by(GCC, name), built_by("gcc", name));
        let guest = guest.to_str().unwrap();
        let ours = |engine: &str| vec![command(&format!("callpipe run full --set execute.engine={engine}"), [guest, "--", size])];
        let jobs = [vec![command("env", [native.to_str().unwrap(), size])], vec![command(QEMU, [guest, size])], ours("translator"), ours("interpreter")];
        let [native, qemu, translator, interpreter] = side_by_side(jobs).map(|usage| usage.wall);
        let [a, b, c] = [qemu / translator, translator / native, interpreter / native];
        println!("| {name} {size} | {native:.2} | {qemu:.2} | {translator:.2} | {a:.2} | {b:.2} | {c:.1} |");
        [a, b, c]
    });
    let [a, b, c] = [0, 1, 2].map(|column| geometric_mean(ratios.iter().map(|row| row[column])));
    println!("| Geometric mean | | | | {a:.2} | {b:.2} | {c:.1} |");
}

/// Both compilers' objects are linked against the same glibc, and counted by the same machine.
fn quality() {
    println!(
        "| Executed instructions | gcc -O2, millions | `full` / gcc | `whole` / gcc | `fast` / gcc |\n|---|--:|--:|--:|--:|"
    );
    let count = |run: Command, size| statistics(run, &[size])["instructions"].as_f64().unwrap();
    let ratios = WORKLOADS.map(|(name, size)| {
        let theirs = count(
            command("callpipe run full --repeatable", [built_by(GCC, name)]),
            size,
        );
        let [full, whole, fast] = ["full", "whole", "fast"].map(|pipeline| {
            let mut run = command(
                "callpipe run --repeatable --sysroot /usr/riscv64-linux-gnu -lm",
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
        [0, 1, 2].map(|column| geometric_mean(ratios.iter().map(|row| row[column])));
    println!("| Geometric mean | | {full:.3} | {whole:.3} | {fast:.2} |");
}
