//! `callpipe venus`: the command line of Venus's jar, over the pipeline `venus`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::pipeline::{Selector, Setting};
use callpipe_core::plan::{Input, Stop};
use callpipe_core::{
    AnyArtifact, Diagnostic, Error, FileFormat, Guest, Json, Pipeline, Plan, Result, Session,
    Severity, Sources,
};
use callpipe_link::Executable;
use callpipe_machine::{Ending, Limit, Outcome};
use callpipe_teaching::Image;
use clap::{CommandFactory, Parser};
use serde_json::json;

use super::toolchain::Words;
use crate::console::{self, Failure, Status};

/// The status of every error that is not the program's own.
const FAILURE: u8 = 255;

/// Venus's options of several letters that start with one dash.
const SHORT_FORMS: [(&str, &str); 11] = [
    ("-ms", "--maxsteps"),
    ("-it", "--immutableText"),
    ("-cc", "--callingConvention"),
    ("-mc", "--memcheck"),
    ("-mcv", "--memcheckVerbose"),
    ("-ahs", "--AllowHSAccess"),
    ("-eoe", "--ecallOnlyExit"),
    ("-ur", "--unsetRegisters"),
    ("-wd", "--workingDirectory"),
    ("-cf", "--coverageFile"),
    ("-jcf", "--jsonCoverageFile"),
];

/// Venus's options that have no counterpart, and what to use instead.
const UNSUPPORTED: [(&str, &str); 4] = [
    (
        "-t -tf -tp -tb -ti -tw -ts -tn --trace*",
        "`callpipe run venus FILE --trace` shows each instruction",
    ),
    (
        "-cdf -cdft --coreDump*",
        "`callpipe run venus FILE --gdb PORT` shows registers and memory",
    ),
    (
        "-dm -p -k -kp -ttl --driveMount --host --port --key* --messageTTL",
        "callpipe does not serve files to Venus's web page",
    ),
    ("-fa --fileIsAssembly", "put the program in a file"),
];

/// Runs a program as the Venus simulator does
#[derive(Parser)]
#[command(
    name = "callpipe venus",
    version,
    rename_all = "camelCase",
    args_override_self = true,
    disable_version_flag = true
)]
struct Options {
    /// (-ms) Fail after N instructions; if N is negative, never
    #[arg(
        long,
        value_name = "N",
        default_value_t = 500_000,
        allow_negative_numbers = true
    )]
    maxsteps: i64,
    /// (-it) Make a store to the code an error
    #[arg(long)]
    immutable_text: bool,
    /// (-cc) Check the calling convention, for each `jal` to a global label
    #[arg(long)]
    calling_convention: bool,
    /// Let that check accept results in all of a0 to a7
    #[arg(long)]
    ret_to_all_a: bool,
    /// Check the convention for every call, and explain each violation
    #[arg(long = "check-convention")]
    check_convention: bool,
    /// (-mc) Report accesses outside data and live blocks, and leaks
    #[arg(long)]
    memcheck: bool,
    /// (-mcv) The same, and report every access and allocation
    #[arg(long)]
    memcheck_verbose: bool,
    /// (-ahs) Allow accesses between the heap and the stack
    #[arg(long = "AllowHSAccess")]
    allow_gap: bool,
    /// (-eoe) Make it an error to run past the last instruction
    #[arg(long)]
    ecall_only_exit: bool,
    /// (-ur) Start with every register zero
    #[arg(long)]
    unset_registers: bool,
    /// The width of the registers
    #[arg(short, long, default_value = "32", value_parser = ["32", "64"])]
    regwidth: String,
    /// Replace words in every file
    #[arg(
        long,
        value_name = "WORD=TEXT;...",
        value_delimiter = ';',
        allow_hyphen_values = true
    )]
    def: Vec<String>,
    /// Further files of the program
    #[arg(short, long, value_name = "FILE;...", value_delimiter = ';')]
    libs: Vec<PathBuf>,
    /// (-wd) The folder in which the program's files, and those of `.import <FILE>`, are
    #[arg(long, value_name = "DIR")]
    working_directory: Option<PathBuf>,
    /// Let the program read and write DIR too
    #[arg(long, value_name = "DIR")]
    dir: Vec<PathBuf>,
    /// (-cf) Write the address, the line and the count of each instruction
    #[arg(long, value_name = "FILE")]
    coverage_file: Option<PathBuf>,
    /// (-jcf) The same, as JSON
    #[arg(long, value_name = "FILE")]
    json_coverage_file: Option<PathBuf>,
    /// Print the machine code, and do not run it
    #[arg(short, long)]
    dump: bool,
    /// Print how many instructions ran, in place of the program's output
    #[arg(short, long)]
    number_cycles: bool,
    /// Print the version
    #[arg(short, long, action = clap::ArgAction::Version)]
    version: (),
    /// The program
    file: PathBuf,
    /// Its arguments
    #[arg(allow_negative_numbers = true)]
    arguments: Vec<OsString>,
}

pub fn run(Words { words }: &Words, sources: &Arc<Sources>) -> Status {
    let failure = |error| Failure {
        error,
        status: FAILURE,
    };
    match Options::try_parse_from(respell(words).map_err(failure)?) {
        Ok(options) => simulate(&options, sources).map_err(failure),
        Err(message) => {
            _ = message.print();
            Ok(if message.use_stderr() { FAILURE } else { 0 })
        }
    }
}

fn respell(words: &[String]) -> Result<Vec<String>> {
    let mut respelled = vec![Options::command().get_name().into()];
    let options = words.iter().take_while(|word| *word != "--").count();
    for word in &words[..options] {
        let fits = |form: &str| match form.strip_suffix('*') {
            Some(start) => word.starts_with(start),
            None => word == form,
        };
        if let Some((_, help)) = UNSUPPORTED.iter().find(|row| row.0.split(' ').any(fits)) {
            let message = format!("Venus's option `{word}` is not supported");
            return Err(Diagnostic::error(Default::default(), message)
                .help(*help)
                .into());
        }
        let long = SHORT_FORMS.iter().find(|(short, _)| word == short);
        respelled.push(long.map_or(word.clone(), |(_, long)| (*long).into()));
    }
    respelled.extend_from_slice(&words[options..]);
    Ok(respelled)
}

impl Options {
    fn wants_coverage(&self) -> bool {
        self.coverage_file.is_some() || self.json_coverage_file.is_some()
    }

    fn pipeline(&self, sources: &Sources) -> Result<Pipeline> {
        let mut pipeline = Pipeline::load(Path::new("<pipelines>/venus.toml"), sources)?;
        let folder = self.working_directory.clone().unwrap_or_default();
        let limit = u64::try_from(self.maxsteps).ok();
        let definitions = Vec::from_iter(self.def.iter().filter(|text| !text.is_empty()));
        let settings = json!({
            "parse-venus": {
                "define": definitions,
                "import-folder": folder.to_string_lossy(),
                "gaps": self.memcheck || self.memcheck_verbose,
            },
            "load-venus": {
                "program-name": self.file.to_string_lossy(),
                "immutable-text": self.immutable_text,
                "allow-gap": self.allow_gap,
                "end-only-by-ecall": self.ecall_only_exit,
                "unset-registers": self.unset_registers,
                "calling-convention": self.calling_convention,
                "return-all-arguments": self.ret_to_all_a,
                "memcheck": self.memcheck,
                "memcheck-verbose": self.memcheck_verbose,
            },
            "execute": {
                "max-instructions": limit,
                "profile": self.wants_coverage(),
                "check-convention": self.check_convention,
            },
        });
        for (pass, options) in settings.as_object().into_iter().flatten() {
            let options = options.as_object().into_iter().flatten();
            for (key, value) in options.filter(|(_, value)| !value.is_null()) {
                pipeline.set(&Selector::parse(pass)?, &Setting::new(key, value.clone()))?;
            }
        }
        Ok(pipeline)
    }
}

fn simulate(options: &Options, sources: &Arc<Sources>) -> Result<u8> {
    let pipeline = options.pipeline(sources)?;
    let target = pipeline.target(Some(&format!("riscv{}", options.regwidth)), None, None)?;
    let mut session = Session::new(sources.clone(), target);
    let files = || std::iter::once(&options.file).chain(&options.libs);
    let open = |path: &PathBuf| {
        let cannot = |why| Error::new(format!("cannot read `{}`: {why}", path.display()));
        Ok(Input {
            file: sources.read(path, false).map_err(cannot)?,
            // Venus takes a file with any ending.
            format: FileFormat::of_kind("asm-source").expect("the assembler is linked in"),
        })
    };
    let inputs = (files()
        .filter(|path| !path.as_os_str().is_empty())
        .map(open))
    .collect::<Result<Vec<_>>>()?;
    let run = |session: &Session, stop: Stop, is_shown: fn(Severity) -> bool| {
        let plan = Plan::new(&pipeline, inputs.clone(), session.target(), &stop)?;
        let mut finished = plan.run(session, &[], &mut |diagnostic| {
            if is_shown(diagnostic.severity) {
                console::report(&diagnostic, sources);
            }
        })?;
        Result::<AnyArtifact>::Ok(finished.outputs.remove(0).artifact)
    };

    // The program is built first by itself, since its sandbox depends on where its files are.
    let linked = run(&session, Stop::After(Selector::parse("link")?), |_| true)?;
    let executable = linked.expect::<Executable>();
    let instructions = Image::venus_instructions(&executable)?;
    if options.dump {
        let words = instructions
            .iter()
            .map(|(_, bits)| format!("0x{bits:08X}\n"));
        return console::print(String::from_iter(words)).map(|()| 0);
    }
    let start = options
        .working_directory
        .as_deref()
        .unwrap_or(Path::new("."));
    session.guest = Guest {
        arguments: options.arguments.clone(),
        working_directory: Some(start.into()),
        directories: (options.dir.iter().cloned())
            .chain(project(start, sources))
            .collect(),
        capture_output: options.number_cycles,
        receives_interrupts: true,
        ..Guest::default()
    };
    let outcome = run(&session, Stop::AtEnd, |it| it != Severity::Warning)?.expect::<Outcome>();
    if outcome.ending == Ending::Limit(Limit::Instructions) {
        let steps = options.maxsteps;
        eprintln!(
            "Ran for more than the max allowed steps ({steps})! `--maxsteps -1` lifts the limit."
        );
    }
    let Ending::Exit(status) = outcome.ending else {
        return Ok(FAILURE);
    };
    if options.number_cycles {
        eprint!("{}", String::from_utf8_lossy(&outcome.error_output));
        console::print(outcome.instructions.unwrap_or_default().to_string())?;
    }
    if let Some(profile) = &outcome.profile {
        let counts: HashMap<_, _> = profile.addresses.iter().copied().collect();
        let rows = instructions.iter().filter_map(|&(address, _)| {
            let place = sources.place(executable.origin_at(address))?;
            let count = counts.get(&address).copied().unwrap_or(0);
            Some((address, format!("{}:{}", place.file, place.line), count))
        });
        write_coverage(options, rows, sources)?;
    }
    let has_failed = options.check_convention && outcome.findings > 0;
    Ok(if has_failed { FAILURE } else { status })
}

/// The folder above `start`, if the program's source is spread over its other folders. Graders run
/// in one folder of a project, import from a second and read their data from a third.
fn project(start: &Path, sources: &Sources) -> Option<PathBuf> {
    let start = start.canonicalize().ok()?;
    let parent = start.parent()?;
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_too_wide =
        parent.components().count() <= 2 || home.is_some_and(|home| home.starts_with(parent));
    let is_beside = |path: &PathBuf| {
        path.extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("s"))
            && path.starts_with(parent)
            && !path.starts_with(&start)
    };
    let mut read = (sources.paths_read().into_iter()).filter_map(|path| path.canonicalize().ok());
    (!is_too_wide && read.any(|path| is_beside(&path))).then(|| parent.into())
}

fn write_coverage(
    options: &Options,
    rows: impl Iterator<Item = (u64, String, u64)>,
    sources: &Sources,
) -> Result<()> {
    let (mut text, mut object) = (String::new(), json!({}));
    for (address, line, count) in rows {
        _ = writeln!(text, "0x{address:08X} {line} {count}");
        object[address.to_string()] = json!({ "pc": address, "loc": line, "count": count });
    }
    let forms = [
        (&options.coverage_file, text),
        (&options.json_coverage_file, Json::to_string(&object)),
    ];
    for (path, contents) in forms {
        if let Some(path) = path {
            console::write_file(path, contents.as_bytes(), false, sources)?;
        }
    }
    Ok(())
}
