//! The rows of the table of targets. Unless a row is about the cache, that is off.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::SystemTime;

use crate::inputs::{
    CLANG, QEMU, SYSROOT, UNTUNED, WORKLOADS, built_by, command, scratch, sqlite_assembly,
    sqlite_objects, statistics, with_glibc, with_statistics,
};
use crate::measure::{Job, Usage, after_pauses, geometric_mean, median, side_by_side};
use crate::support::{GCC, Workload};
use crate::table::Figure::{CpuSpeedUp, MemoryShare, WallShare, WallSpeedUp};
use crate::table::Goal::{self, AtLeast, AtMost};
use crate::table::{alone, compare};

const LIBRARIES: [&str; 4] = ["sqlite", "lua", "zlib", "bzip2"];

/// A process for each file of a library, one after another, as `make` runs them.
fn compile_each(workload: &Workload, compiler: &str, options: &str) -> Job {
    let compile = |file: &PathBuf| {
        let mut compile = command(&format!("{compiler} {options} -w -c -o out.o"), [file]);
        compile.args(&workload.flags);
        compile
    };
    workload.library.iter().map(compile).collect()
}

const CC: &str = "callpipe cc --no-cache";

fn with_clang(workload: &Workload, level: &str) -> Job {
    compile_each(
        workload,
        CLANG,
        &format!("--target=riscv64-linux-gnu {level}"),
    )
}

pub fn compile() {
    for name in LIBRARIES {
        let workload = Workload::named(name);
        let [ours, with_sysroot, clang, tcc] = side_by_side([
            compile_each(&workload, CC, "-O0"),
            compile_each(&workload, CC, &format!("-O0 {SYSROOT}")),
            with_clang(&workload, "-O0"),
            compile_each(&workload, "tcc", "-O0"),
        ]);
        let (work, clang) = (format!("`cc -O0 -c`, {name}"), ("clang -O0", clang));
        compare((&work, ours), clang, WallSpeedUp, AtLeast(12.0));
        compare((&work, ours), clang, MemoryShare, AtMost(0.5));
        compare(
            (&work, ours),
            ("tcc (x86-64)", tcc),
            WallSpeedUp,
            Goal::None,
        );
        let work = format!("{work}, glibc's headers");
        compare((&work, with_sysroot), clang, WallSpeedUp, Goal::None);
        if workload.library.len() > 1 {
            let [ours, clang] = side_by_side(
                [CC, &format!("{CLANG} --target=riscv64-linux-gnu")].map(|compiler| {
                    let mut compile = command(&format!("{compiler} -O0 -w -c"), &workload.library);
                    compile.args(&workload.flags);
                    Job::from(compile)
                }),
            );
            let work = format!("`cc -O0 -c`, {name}, one command");
            compare(
                (&work, ours),
                ("clang -O0", clang),
                WallSpeedUp,
                AtLeast(12.0),
            );
        }
    }
}

pub fn optimise() {
    for name in LIBRARIES {
        let workload = Workload::named(name);
        let [ours, clang] = side_by_side([
            compile_each(&workload, CC, "-O2"),
            with_clang(&workload, "-O2"),
        ]);
        let work = format!("`cc -O2 -c`, {name}");
        compare(
            (&work, ours),
            ("clang -O2", clang),
            WallSpeedUp,
            AtLeast(8.0),
        );
        compare(
            (&work, ours),
            ("clang -O2", clang),
            MemoryShare,
            AtMost(1.0),
        );
    }
}

pub fn assemble() {
    let assemble = |words| Job::from(command(words, [sqlite_assembly()]));
    let [ours, theirs] = side_by_side([
        assemble("callpipe as --no-cache -o out.o"),
        assemble("llvm-mc-19 -triple=riscv64 -mattr=+m,+a,+f,+d,+c,+relax -filetype=obj -o out.o"),
    ]);
    let ours = ("Assemble gcc's sqlite3.s", ours);
    compare(ours, ("llvm-mc", theirs), CpuSpeedUp, AtLeast(5.0));
}

pub fn link() {
    let inputs = with_glibc(&sqlite_objects());
    let link = |words| Job::from(command(words, &inputs));
    let [ours, theirs] = side_by_side([
        link("callpipe run full --no-cache --set link.embedded-library=false --until link -o out"),
        // Without `--no-fork`, mold does its work in a child whose time is not counted.
        link("mold --no-fork -m elf64lriscv -static -o out"),
    ]);
    let ours = ("Link SQLite with glibc, relaxing", ours);
    compare(ours, ("mold", theirs), CpuSpeedUp, AtLeast(2.0));
}

pub fn execute() {
    execute_all(UNTUNED, "untuned libraries", [1.8, 9.0]);
    execute_all(WORKLOADS, "workloads", [1.5, 7.0]);
}

/// `goals` are the mean times of the translator and the interpreter, as multiples of native time.
fn execute_all<const N: usize>(programs: [(&str, &str); N], group: &str, goals: [f64; 2]) {
    let usages = programs.map(|(name, size)| {
        let (guest, native) = (built_by(GCC, name), built_by("gcc", name));
        let guest = guest.to_str().unwrap();
        let ours = |engine: &str| {
            let words = format!("callpipe run full --set execute.engine={engine}");
            command(&words, [guest, "--", size])
        };
        let mut native = std::process::Command::new(native);
        native.arg(size).current_dir(scratch(""));
        let commands = [
            native,
            command(QEMU, [guest, size]),
            ours("translator"),
            ours("interpreter"),
        ];
        side_by_side(commands.map(Job::from))
    });
    let mean =
        [0, 1, 2, 3].map(|engine| Usage::summary(&usages.map(|row| row[engine]), geometric_mean));
    let names = programs.iter().map(|(name, size)| format!("{name} {size}"));
    let rows = names
        .zip(usages)
        .map(|(name, usages)| (name, usages, [Goal::None; 2]));
    let overall = (format!("mean of the {group}"), mean, goals.map(AtMost));
    for (name, usages, goals) in rows.chain([overall]) {
        let [native, qemu, translator, interpreter] = usages;
        let (execute, interpret) = (format!("Execute, {name}"), format!("Interpret, {name}"));
        let native = ("native", native);
        compare(
            (&execute, translator),
            ("QEMU", qemu),
            WallSpeedUp,
            AtLeast(1.0),
        );
        compare((&execute, translator), native, WallShare, goals[0]);
        compare((&interpret, interpreter), native, WallShare, goals[1]);
    }
}

pub fn timing() {
    let guest = built_by(GCC, "lua");
    let model = "--set execute.timing=five-stage --set execute.predictor=two-bit";
    let caches = " --set execute.instruction-cache={} --set execute.data-cache={}";
    for (work, caches) in [
        ("Count Lua's cycles", ""),
        ("The same, with both caches", caches),
    ] {
        let mut run = command(&format!("callpipe run full {model}{caches}"), [&guest]);
        run.stderr(Stdio::null());
        let [ours] = side_by_side([with_statistics(run, &["1"])]);
        let millions = statistics()["instructions"].as_f64().unwrap() / 1e6;
        alone(
            work,
            ours,
            "million instructions a second",
            millions / ours.wall,
            AtLeast(100.0),
        );
    }
}

pub fn hello() {
    let hello = [Workload::named("hello").driver];
    let mut first_run = command("callpipe run full", &hello);
    let cache = scratch("empty-cache");
    first_run.env("CALLPIPE_CACHE", &cache);
    let empty_cache = move || {
        if cache.exists() {
            fs::remove_dir_all(&cache).unwrap();
        }
    };
    let usual_run = || Job::from(command("callpipe run full --no-cache", &hello));
    let with_gcc = || {
        let build = command(&format!("{GCC} -static -o out"), &hello);
        Job::from_iter([build, command(QEMU, ["out"])])
    };
    let [ours, first, gcc, tcc] = side_by_side([
        usual_run(),
        Job::from(first_run).prepared_by(empty_cache),
        with_gcc(),
        command("tcc -run", &hello).into(),
    ]);
    let ours = ("Hello world, source to output", ours);
    compare(ours, ("gcc and QEMU", gcc), WallSpeedUp, AtLeast(15.0));
    compare(ours, ("tcc -run", tcc), WallSpeedUp, Goal::None);
    alone(
        "Hello world, the very first run",
        first,
        "seconds",
        first.wall,
        AtMost(1.0),
    );
    let [ours, gcc] = after_pauses([usual_run(), with_gcc()]);
    let ours = ("Hello world, after a pause", ours);
    compare(ours, ("gcc and QEMU", gcc), WallSpeedUp, AtLeast(15.0));
}

pub fn explore() {
    let mut explore = command("callpipe explore full -o", ["lua.html"]);
    Workload::named("lua")
        .add_to(&mut explore)
        .stderr(Stdio::null());
    let [ours] = side_by_side([explore.into()]);
    let megabytes = fs::metadata(scratch("lua.html")).unwrap().len() as f64 / 1e6;
    alone("`explore` on Lua", ours, "seconds", ours.wall, AtMost(3.0));
    alone("`explore` on Lua", ours, "MB", megabytes, AtMost(8.0));
}

/// The edit is to the file that takes longest to compile.
pub fn rebuild() {
    let mut lua = Workload::named("lua");
    let original = lua.library.iter_mut().find(|file| file.ends_with("lvm.c"));
    let edited = scratch("lvm.c");
    let text = fs::read_to_string(std::mem::replace(original.unwrap(), edited.clone())).unwrap();
    let edit = move || {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos();
        fs::write(&edited, format!("{text}long long edited_at = {now};\n")).unwrap();
    };
    let build = |words| {
        let mut build = command(words, ["-w", "-o", "out"]);
        lua.add_to(&mut build);
        Job::from(build).prepared_by(edit.clone())
    };
    build("callpipe cc -O2").run();
    let [again, full] = side_by_side([
        build("callpipe cc -O2"),
        build("callpipe cc -O2 --no-cache"),
    ]);
    let again = ("Rebuild Lua at -O2 after an edit to lvm.c", again);
    compare(again, ("a full build", full), WallShare, AtMost(0.25));
}

/// On one thread, whatever time of a plan's run is no pass's is the engine's.
pub fn engine() {
    let mut build = command("callpipe run fast -j1 --no-cache", ["--until", "link"]);
    Workload::named("sqlite").add_to(&mut build);
    let mut build = with_statistics(build, &[]);
    let (usages, shares): (Vec<_>, _) = (0..5)
        .map(|_| {
            let (usage, statistics) = (build.run(), statistics());
            let seconds = |part: &serde_json::Value| part["seconds"].as_f64().unwrap();
            let passes: f64 = statistics["passes"]
                .as_array()
                .unwrap()
                .iter()
                .map(seconds)
                .sum();
            (usage, 100.0 * (1.0 - passes / seconds(&statistics)))
        })
        .unzip();
    let usage = Usage::summary(&usages, median);
    alone(
        "Build SQLite with `fast -j1`",
        usage,
        "% in the engine",
        median(shares),
        AtMost(2.0),
    );
}
