//! `callpipe cc`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::plan::{Observation, Stage};
use callpipe_core::{Diagnostic, Error, Observer, Result, Sources, with_threads};
use callpipe_driver::gnu::{CcOptions, File, Goal, renamed, unsupported};
use callpipe_driver::{Role, Sysroot, triple};
use rayon::prelude::*;

use super::build::{self, Made};
use super::ld::run_link;
use super::{VERSION, Words, answer};
use crate::console::{self, Failure, Status};

/// How many files are compiled before their outputs are written.
const FILES_AT_ONCE: usize = 32;

/// Meson and zlib's script look for these words, and refuse or limit a compiler without them.
const COMPATIBILITY: &str =
    "It takes the options of gcc, but is not from the Free Software Foundation.";

const HELP: &str = "Usage: callpipe cc [OPTION...] FILE...

The options are gcc's.

  -E, -S, -c, -fsyntax-only     Stop after preprocessing, compiling, assembling or checking
  -o FILE, -save-temps          Name the output; keep the .i, .s and .o files
  -O0, -O1, -O2, -O3, -Os       Choose the pipeline
  -flto                         Optimise across files, at the link
  -fprofile-generate[=PATH]     Make the program write a profile when it exits
  -fprofile-use[=PATH]          Optimise by that profile
  -I, -isystem, -include        Find and add headers
  -D, -U, -std=, -x             Define macros; choose the language
  -M, -MM, -MD, -MMD            Write rules for Make; see also -MF, -MT, -MQ and -MP
  -Wall, -Werror, -w            Give more warnings, make errors of them, or hide them
  --target x86_64, -m64         Build for x86-64 instead of RISC-V
  -march=, -mabi=               Choose the processor and the calling convention
  -L, -l, -Wl, -nostdlib        Control the link
  -fPIC, -shared                Make position-independent code; make a shared library
  -fPIE, -pie, -static          The same for an executable; use no shared libraries
  --sysroot DIR                 Use that system's C library instead of the embedded one
  --pipeline FILE               Use that pipeline, whatever -O says; or set CALLPIPE_PIPELINE
  --stats FILE                  Add each pass's time and counters to FILE; or set CALLPIPE_STATS
  -v                            Show the pipeline and the options that these amount to
  @FILE                         Read more options from FILE";

pub fn run(words: &Words, sources: &Arc<Sources>) -> Status {
    let mut options = CcOptions::parse(&words.words, sources).map_err(Failure::usage)?;
    match options.question.as_deref() {
        Some("--help") => return answer(HELP),
        Some("-dumpversion") => return answer(env!("CARGO_PKG_VERSION")),
        Some("-dumpmachine") => {
            return answer(&triple(&options.recipe.target(sources)?));
        }
        Some("--version") => return answer(&format!("{VERSION}\n{COMPATIBILITY}")),
        Some(question) => return answer(&locate(question, &options, sources)?),
        None => {}
    }
    if options.recipe.is_verbose {
        eprintln!("{VERSION}\n{COMPATIBILITY}");
        if options.link.files().next().is_none() && !options.link.asks_version {
            return Ok(0);
        }
    }

    let sysroot = find_sysroot(&options, sources)?;
    options.choose_headers(sysroot.as_ref());
    if options.goal != Goal::Executable {
        return compile_each(&mut options, sources);
    }

    if options.dependencies.are_wanted {
        // The link reads all the files at once, which would mix up their headers.
        let are_hidden = std::mem::replace(&mut options.recipe.warnings.are_hidden, true);
        for file in options
            .link
            .files()
            .filter(|file| file.is_preprocessed_first() && file.path.is_file())
        {
            let sources = &Arc::default();
            let write_rule = || {
                let inputs = vec![file.open(sources)?];
                build::run(&options.recipe, inputs, Role::Preprocessor, &[], sources)?;
                Ok(write_dependencies(file, &options, sources)?)
            };
            explained(write_rule(), sources)?;
        }
        options.recipe.warnings.are_hidden = are_hidden;
    }
    let temps = SaveTemps::new(&options);
    run_link(
        &options.link,
        &mut options.recipe,
        sysroot.as_ref(),
        &[&temps],
        sources,
    )
}

fn find_sysroot(options: &CcOptions, sources: &Sources) -> Result<Option<Sysroot>, Failure> {
    (options.link.find_sysroot(&options.recipe, sources)).map_err(Failure::usage)
}

fn write_dependencies(file: &File, options: &CcOptions, sources: &Sources) -> Result<()> {
    let output = options.recipe.output.as_deref();
    let (path, rule) = options.dependencies.rule(&file.path, output, sources);
    build::write(&path, rule.as_bytes(), false, sources)
}

/// Answers the `-print-` options, by which libtool finds the linker and the system's libraries.
fn locate(question: &str, options: &CcOptions, sources: &Sources) -> Result<String, Failure> {
    let sysroot = find_sysroot(options, sources)?;
    let folders = sysroot.as_ref().map_or(&[][..], Sysroot::library_folders);
    let first_file = |paths: Vec<PathBuf>, name: &str| {
        let found = paths.into_iter().find(|path| path.is_file());
        found.map_or(name.into(), |path| path.display().to_string())
    };
    Ok(match question.split_once('=').unwrap_or((question, "")) {
        ("-print-file-name", name) => first_file(
            folders.iter().map(|folder| folder.join(name)).collect(),
            name,
        ),
        // The link `callpipe-cc` may have a `callpipe-ld` beside it.
        ("-print-prog-name", name) => {
            let sibling = (super::STARTED_AS.get())
                .and_then(|own| own.to_str()?.strip_suffix("-cc"))
                .map(|prefix| PathBuf::from(format!("{prefix}-{name}")));
            first_file(Vec::from_iter(sibling), name)
        }
        ("-print-search-dirs", _) => {
            let folders: Vec<_> = folders
                .iter()
                .map(|folder| folder.to_string_lossy())
                .collect();
            format!("libraries: ={}", folders.join(":"))
        }
        ("-print-sysroot", _) => options
            .link
            .sysroot
            .as_deref()
            .unwrap_or(Path::new(""))
            .display()
            .to_string(),
        ("-print-multiarch", _) => triple(&options.recipe.target(sources)?),
        ("-print-libgcc-file-name", _) => {
            return locate("-print-file-name=libgcc.a", options, sources);
        }
        ("-print-multi-lib", _) => ".;".into(),
        ("-print-multi-directory" | "-print-multi-os-directory", _) => ".".into(),
        _ => return Err(Failure::usage(unsupported(question))),
    })
}

/// Takes each file to the goal by itself. One that fails does not stop the others.
fn compile_each(options: &mut CcOptions, sources: &Sources) -> Status {
    let (used, unused): (Vec<_>, Vec<_>) = options
        .link
        .files()
        .partition(|file| options.goal.compiles(file));
    if used.is_empty() && unused.is_empty() {
        return Err(Failure::usage(Error::new("there are no input files")));
    }
    if used.len() > 1 && options.recipe.output.is_some() {
        let message = format!(
            "`-o` names one file, but there are {} to compile",
            used.len()
        );
        return Err(Failure::usage(Error::new(message)));
    }
    for file in unused {
        // Reading it finds a misspelt name, and keeps an output from replacing it.
        file.open(sources)?;
        let notice = format!(
            "`{}` is unused, because the build stops before it is needed",
            file.path.display()
        );
        options.recipe.warnings.notices.push(notice);
    }
    if let Some(output) = &options.recipe.output {
        console::check_not_an_input(output, sources)?;
    }
    build::show_notices(&options.recipe, sources);
    let (options, mut worst) = (&*options, 0);
    for batch in used.chunks(FILES_AT_ONCE) {
        let compile = |file: &&File| {
            let (sources, mut said) = (Arc::default(), Vec::new());
            let made = compile(file, options, &sources, &mut |diagnostic| {
                said.push(diagnostic)
            });
            (sources, said, made)
        };
        let compiled: Vec<_> =
            with_threads(|| batch.par_iter().with_max_len(1).map(compile).collect());
        // Messages and outputs follow the command line, whichever file was done first.
        for (file, (sources, said, made)) in batch.iter().zip(compiled) {
            said.iter()
                .for_each(|diagnostic| console::report(diagnostic, &sources));
            let written = made.and_then(|made| write_outputs(file, made, options, &sources));
            worst = worst.max(
                explained(written, &sources)
                    .err()
                    .map_or(0, |failure| failure.status),
            );
        }
    }
    Ok(worst)
}

/// Shows the error of a file that has sources of its own, which are then the list of what it depends on.
fn explained(result: Result<(), Failure>, sources: &Sources) -> Result<(), Failure> {
    result.map_err(|Failure { error, status }| {
        if let Some(diagnostic) = error.into_diagnostic() {
            console::report(&diagnostic, sources);
        }
        Failure {
            error: Error::reported(),
            status,
        }
    })
}

fn compile(
    file: &File,
    options: &CcOptions,
    sources: &Arc<Sources>,
    report: &mut (dyn FnMut(Diagnostic) + Send),
) -> Result<Made, Failure> {
    if options.goal >= Goal::Assembly && file.path.extension().is_some_and(|ending| ending == "h") {
        let name = file.path.display();
        return Err(Error::new(format!(
            "`{name}` is a header, and precompiled headers are not supported"
        ))
        .into());
    }
    let last = options.goal.last_role();
    let (inputs, temps) = (vec![file.open(sources)?], SaveTemps::new(options));
    build::run_reporting(&options.recipe, inputs, last, &[&temps], sources, report)
}

fn write_outputs(
    file: &File,
    made: Made,
    options: &CcOptions,
    sources: &Sources,
) -> Result<(), Failure> {
    let CcOptions {
        recipe,
        dependencies,
        ..
    } = options;
    let default_output = match options.goal {
        Goal::Preprocessed | Goal::Checked => "-".into(),
        Goal::Assembly => renamed(&file.path, "s"),
        Goal::Object | Goal::Executable => renamed(&file.path, "o"),
    };
    if dependencies.are_wanted {
        write_dependencies(file, options, sources)?;
    }
    if options.goal != Goal::Checked && !dependencies.replace_output {
        let mut bytes = made.bytes()?;
        if options.goal == Goal::Preprocessed && options.omits_line_markers {
            bytes = without_line_markers(&bytes);
        }
        build::write(
            recipe.output.as_ref().unwrap_or(&default_output),
            &bytes,
            false,
            sources,
        )?;
    }
    // The process is usually about to end, and freeing a large artifact takes time.
    std::mem::forget(made);
    Ok(())
}

fn without_line_markers(text: &[u8]) -> Vec<u8> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let kept = lines.filter(|line| !matches!(line, [b'#', b' ', b'0'..=b'9', ..] | [b'\n']));
    kept.flatten().copied().collect()
}

/// For `-save-temps`, writes each file's `.i`, `.s` and `.o` forms beside the output.
struct SaveTemps {
    folder: Option<PathBuf>,
}

impl SaveTemps {
    fn new(options: &CcOptions) -> Self {
        let folder = options.recipe.output.as_deref().and_then(Path::parent);
        Self {
            folder: options
                .saves_temps
                .then(|| folder.unwrap_or(Path::new("")).into()),
        }
    }
}

impl Observer for SaveTemps {
    fn wants(&self, stage: &Stage) -> bool {
        let roles = [Role::Preprocessor, Role::CodeGenerator, Role::Encoder];
        self.folder.is_some() && roles.iter().any(|role| role.is_played_by(&stage.name))
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        let (Some(folder), Some((_, input))) = (&self.folder, seen.input) else {
            return Ok(());
        };
        let (input, ending) = (Path::new(input), seen.artifact.extension());
        if input.extension().is_some_and(|own| own == ending) {
            return Ok(());
        }
        let bytes = seen.artifact.to_file(seen.session)?;
        console::write_file(
            &folder.join(renamed(input, ending)),
            &bytes,
            false,
            seen.session.sources(),
        )
    }
}
