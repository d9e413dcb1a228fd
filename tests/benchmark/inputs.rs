//! Commands, and the files that gcc makes for them. Those are kept from one run to the next.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::measure::Job;
use crate::support::{GCC, Workload, callpipe, files_in, package_folder, program};

pub const CLANG: &str = "clang-19";
pub const QEMU: &str = "qemu-riscv64";
pub const SYSROOT: &str = "--sysroot /usr/riscv64-linux-gnu";

/// Each workload with the size at which it is run.
pub const WORKLOADS: [(&str, &str); 5] = [
    ("lua", "30"),
    ("sqlite", "200"),
    ("zlib", "200"),
    ("bzip2", "100"),
    ("nbody", "500"),
];

/// The same for libraries that callpipe is not tuned to.
pub const UNTUNED: [(&str, &str); 3] = [("zstd", "120"), ("brotli", "80"), ("webp", "100")];

/// A workload or an untuned library. The latter have none of their code for particular processors.
pub fn sources_of(name: &str) -> Workload {
    let (package, folder, parts, flags): (_, _, &[&str], &[&str]) = match name {
        "zstd" => (
            "zstd-sys",
            "zstd/lib",
            &["common", "compress", "decompress"],
            &[
                "-DZSTD_NO_INTRINSICS",
                "-DZSTD_DISABLE_ASM",
                "-DDYNAMIC_BMI2=0",
            ],
        ),
        // That macro leaves out the array parameters that tcc cannot read.
        "brotli" => (
            "brotli-sys",
            "brotli",
            &["common", "dec", "enc"],
            &["-D__PGI"],
        ),
        "webp" => (
            "libwebp-sys",
            "vendor",
            &["sharpyuv", "src/dec", "src/dsp", "src/enc", "src/utils"],
            &["-DHAVE_CONFIG_H"],
        ),
        _ => return Workload::named(name),
    };
    let folder = package_folder(package).join(folder);
    let headers = [program("untuned"), folder.join("include"), folder.clone()];
    let headers = headers.map(|folder| format!("-I{}", folder.display()));
    let sources = parts
        .iter()
        .flat_map(|part| files_in(&folder.join(part), &["c"]));
    Workload {
        driver: program(&format!("untuned/{name}.c")),
        library: sources.collect(),
        flags: flags.iter().map(|&it| it.into()).chain(headers).collect(),
    }
}

pub fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A command from words that blanks separate, then further arguments as they are.
pub fn command<T: AsRef<OsStr>>(words: &str, rest: impl IntoIterator<Item = T>) -> Command {
    let mut words = words.split(' ');
    let mut command = words
        .next()
        .filter(|&program| program != "callpipe")
        .map_or_else(callpipe, Command::new);
    command.args(words).args(rest).current_dir(scratch(""));
    command
}

/// Has a `callpipe run` write its statistics where [`statistics`] finds them.
pub fn with_statistics(mut run: Command, arguments: &[&str]) -> Job {
    run.args(["--stats", "stats.json", "--"]).args(arguments);
    run.into()
}

/// The statistics of the last run that wrote any.
pub fn statistics() -> serde_json::Value {
    serde_json::from_slice(&fs::read(scratch("stats.json")).unwrap()).unwrap()
}

/// Makes a file with a peer, unless an earlier run has.
fn made_once(name: &str, mut command: Command) -> PathBuf {
    if !scratch(name).exists() {
        // An interrupted run must not leave half a file under the name.
        let unfinished = format!("unfinished-{name}");
        command.arg("-o").arg(&unfinished);
        Job::from(command).run();
        fs::rename(scratch(&unfinished), scratch(name)).unwrap();
    }
    scratch(name)
}

/// What gcc -O2 makes of SQLite's one file.
pub fn sqlite_assembly() -> PathBuf {
    let sqlite = Workload::named("sqlite");
    let mut compile = command(&format!("{GCC} -w -O2 -S"), &sqlite.flags);
    compile.args(&sqlite.library);
    made_once("sqlite3.s", compile)
}

/// gcc's objects for SQLite and its driver.
pub fn sqlite_objects() -> [PathBuf; 2] {
    let sqlite = Workload::named("sqlite");
    [
        ("sqlite3.o", sqlite_assembly()),
        ("driver.o", sqlite.driver),
    ]
    .map(|(name, source)| {
        let mut compile = command(&format!("{GCC} -w -O2 -c"), &sqlite.flags);
        compile.arg(source);
        made_once(name, compile)
    })
}

/// A workload as a static executable from gcc -O2.
pub fn built_by(compiler: &str, name: &str) -> PathBuf {
    let mut build = command(compiler, ["-O2", "-static", "-w"]);
    match (compiler, name) {
        // Compiling it again would take gcc a minute.
        (GCC, "sqlite") => build.args(sqlite_objects()),
        _ => sources_of(name).add_to(&mut build),
    };
    build.arg("-lm");
    made_once(&format!("{name}.{compiler}"), build)
}

/// `objects` between the start files and libraries that gcc links statically.
pub fn with_glibc(objects: &[PathBuf]) -> Vec<PathBuf> {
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
