//! Passes that are other programs, declared in a pipeline's `[external]` tables.
//!
//! The artifact goes to the command in its file form or as JSON, and what comes back is read and
//! verified like any input. Nothing that the command says is trusted: a crash, a hang or a broken
//! artifact becomes an error that names the pass.

mod format;
mod outcome;
mod process;

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

pub use format::{Format, ReadOutput, Reader, Writer};
pub use outcome::CommandOutcome;
pub use process::{Ended, Process};

use crate::pipeline::sources;
use crate::{
    About, AnyArtifact, Artifact, Context, Diagnostic, Error, FileFormat, Name, Origin,
    Registration, Result, SourceFile,
};

/// The `output` of a command that runs the program rather than translating it.
const OUTCOME: &str = "outcome";

const DEFAULT_TIMEOUT_SECONDS: u32 = 60;

/// The kinds that a command takes. A list gathers the branches of all files.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a kind, or a list of kinds")]
enum Takes {
    Each(String),
    Joined(Vec<String>),
}

/// An `[external.NAME]` table.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Declaration {
    command: Vec<String>,
    input: Takes,
    output: String,
    #[serde(default)]
    format: Format,
    timeout: Option<u32>,
    #[serde(default)]
    folder: PathBuf,
    #[serde(default)]
    requires: Vec<String>,
    #[serde(default)]
    provides: Vec<String>,
    #[serde(default)]
    removes: Vec<String>,
}

#[derive(Debug)]
enum Makes {
    File(fn(Arc<SourceFile>, &Context) -> Result<AnyArtifact>),
    Reader(ReadOutput),
    Source(&'static FileFormat),
    Outcome,
}

/// A checked [`Declaration`].
#[derive(Debug)]
pub(crate) struct ExternalPass {
    pub about: &'static About,
    pub takes: Vec<&'static str>,
    pub makes: &'static str,
    pub declaration: Declaration,
    origin: Origin,
    output: Makes,
}

fn lasting(words: &[String]) -> Vec<&'static str> {
    words.iter().map(|word| Name::new(word).as_str()).collect()
}

fn check_kind(kind: &str, origin: Origin) -> Result<()> {
    let passes = Registration::all().iter();
    let kinds: Vec<_> = passes
        .flat_map(|pass| pass.takes.iter().copied().chain([pass.makes]))
        .chain(sources::declared().iter().map(|format| format.kind))
        .collect();
    if kinds.contains(&kind) {
        return Ok(());
    }
    Err(Diagnostic::error(origin, format!("unknown kind `{kind}`"))
        .help("`callpipe passes` shows the kinds")
        .suggest(kind, kinds)
        .into())
}

fn find_reader(kind: &str, format: Format, origin: Origin) -> Result<Makes> {
    if kind == OUTCOME {
        return Ok(Makes::Outcome);
    } else if let Some(&source) = sources::declared().iter().find(|it| it.kind == kind) {
        return Ok(Makes::Source(source));
    }
    // A named format is a form of some kinds only, and the others keep their file form.
    let format = match format {
        Format::Named(_) if format.reader(kind).is_none() && format.writer(kind).is_none() => {
            Format::Text
        }
        _ => format,
    };
    let readers = inventory::iter::<Reader>()
        .filter(|reader| reader.format == format)
        .map(|reader| (reader.kind, Makes::Reader(reader.read)));
    let formats = if format == Format::Text {
        FileFormat::all()
    } else {
        Vec::new()
    };
    let files = formats
        .into_iter()
        .map(|file| (file.kind, Makes::File(file.read)));
    let mut kinds = vec![OUTCOME];
    for (readable, makes) in readers.chain(files) {
        if readable == kind {
            return Ok(makes);
        }
        kinds.push(readable);
    }
    kinds.sort_unstable();
    let form = match format {
        Format::Json => "JSON",
        other => other.name(),
    };
    let help = format!(
        "let the command replace the passes up to one of these kinds: {}",
        kinds.join(", ")
    );
    let message = format!("`{kind}` cannot be read back from {form}");
    Err(Diagnostic::error(origin, message).help(help).into())
}

impl ExternalPass {
    /// Checks a table of the pipeline file in `folder`.
    pub fn new(
        (name, origin): (&str, Origin),
        mut declaration: Declaration,
        folder: &Path,
    ) -> Result<Self> {
        let takes = match &declaration.input {
            Takes::Each(kind) => lasting(std::slice::from_ref(kind)),
            Takes::Joined(kinds) => lasting(kinds),
        };
        let mentions = |word| declaration.mentions(word);
        let joins = matches!(declaration.input, Takes::Joined(_));
        let problems = [
            (declaration.command.is_empty(), "`command` is empty"),
            (takes.is_empty(), "`input` is empty"),
            (
                declaration.timeout == Some(0),
                "`timeout` must be at least one second",
            ),
            (
                joins && !declaration.command.iter().any(|word| word == "{inputs}"),
                "a command that takes a list of kinds needs the argument \"{inputs}\"",
            ),
            (
                joins && mentions("{input}"),
                "a command that takes a list of kinds has no single `{input}`",
            ),
            (
                declaration.output == OUTCOME && mentions("{output}"),
                "a command that runs the program has no `{output}`",
            ),
        ];
        if let Some((_, problem)) = problems.iter().find(|(applies, _)| *applies) {
            return Err(Error::at(origin, format!("in `{name}`, {problem}")));
        }
        for kind in takes.iter().copied().chain([declaration.output.as_str()]) {
            check_kind(kind, origin)?;
        }
        let format = declaration.format;
        if matches!(format, Format::Named(_))
            && format.reader(&declaration.output).is_none()
            && takes.iter().all(|kind| format.writer(kind).is_none())
        {
            let problem = format!("neither `input` nor `output` has the format `{format}`");
            return Err(Error::at(origin, format!("in `{name}`, {problem}")));
        }
        let output = find_reader(&declaration.output, format, origin)?;
        if crate::host::IS_BROWSER {
            let message = format!("the external pass `{name}` cannot run in a browser");
            return Err(Error::at(origin, message));
        }
        declaration.folder = path::absolute(Path::new(".").join(folder).join(&declaration.folder))
            .map_err(|why| {
                Error::at(origin, format!("cannot find the folder of `{name}`: {why}"))
            })?;
        // The plan holds what it knows of passes for good; this leaks a few words for each table.
        let about = About::new(Name::new(name).as_str(), "An external command")
            .requires(lasting(&declaration.requires).leak())
            .provides(lasting(&declaration.provides).leak())
            .removes(lasting(&declaration.removes).leak());
        Ok(Self {
            about: Box::leak(Box::new(about)),
            takes,
            makes: match output {
                Makes::Outcome => CommandOutcome::KIND,
                _ => Name::new(&declaration.output).as_str(),
            },
            declaration,
            origin,
            output,
        })
    }

    pub fn joins(&self) -> bool {
        matches!(self.declaration.input, Takes::Joined(_))
    }

    /// The error for a pipeline that uses this pass without the user's consent.
    pub fn refusal(&self) -> Error {
        let message = format!(
            "the pass `{}` starts the command {:?}",
            self.about.name, self.declaration.command
        );
        Diagnostic::error(self.origin, message)
            .help("if you trust this pipeline, pass `--allow-commands`")
            .into()
    }

    pub fn run(&self, inputs: &[AnyArtifact], cx: &Context) -> Result<AnyArtifact> {
        let name = self.about.name;
        let cannot_run = |why: io::Error| {
            let program = &self.declaration.command[0];
            self.error(format!("cannot run `{program}`: {why}"), &[])
        };
        let scratch = tempfile::tempdir().map_err(cannot_run)?;
        let mut files = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let format = self.declaration.format;
            let (bytes, extension) = match (format, format.writer(input.kind())) {
                (_, Some(writer)) => ((writer.write)(input, cx.session())?, writer.extension),
                (Format::Json, _) => (input.to_json(cx.session()).to_string().into(), "json"),
                _ => (input.to_file(cx.session())?, input.extension()),
            };
            let file = scratch.path().join(format!("input-{}", index + 1));
            let file = file.with_extension(extension);
            crate::files::write_atomically(&file, &bytes, input.is_executable())
                .map_err(cannot_run)?;
            files.push(file);
        }
        let process = self
            .process(&files, scratch.path(), cx)
            .map_err(cannot_run)?;
        let Ended {
            status,
            output,
            errors,
            processor_time,
        } = process.run().map_err(cannot_run)?;
        *cx.session().time_in_commands.lock().unwrap() += processor_time;
        let status = status.map_err(|limit| self.error(limit, &errors))?;
        let read: &dyn Fn(Arc<SourceFile>) -> Result<AnyArtifact> = match &self.output {
            Makes::Outcome => {
                return Ok(AnyArtifact::new(CommandOutcome::new(
                    status, output, errors,
                )));
            }
            Makes::Source(format) => &|file| Ok(sources::artifact(format, file)),
            Makes::File(read) => &|file| read(file, cx),
            Makes::Reader(read) => &|file| read(file, inputs, cx),
        };
        if !status.success() {
            return Err(self.error(format!("failed ({status})"), &errors));
        }
        let made = cx
            .sources()
            .add(&format!("<output of {name}>"), output, false)
            .map_err(|why| Error::new(why.to_string()))
            .and_then(read)
            .and_then(|made| self.verify(&made, inputs, cx).map(|()| made));
        match made {
            Ok(made) if cx.error_count() == 0 => {
                if !errors.is_empty() {
                    let message = format!("the pass `{name}` wrote:\n{}", last_lines(&errors));
                    cx.report(Diagnostic::warning(Origin::NONE, message));
                }
                Ok(made)
            }
            failed => {
                let cause = failed.err().and_then(Error::into_diagnostic);
                if let Some(cause) = cause {
                    cx.report(cause);
                }
                Err(self.error(format!("returned invalid `{}`", self.makes), &errors))
            }
        }
    }

    /// The command with its placeholders filled in, and where its streams go.
    fn process(&self, files: &[PathBuf], scratch: &Path, cx: &Context) -> io::Result<Process> {
        let declaration = &self.declaration;
        let output = scratch.join("output");
        let placeholders = [
            ("{input}", files[0].to_string_lossy()),
            ("{output}", output.to_string_lossy()),
            ("{folder}", declaration.folder.to_string_lossy()),
            ("{target}", cx.target().name.into()),
            ("{march}", cx.target().march.as_str().into()),
            ("{abi}", cx.target().abi.as_str().into()),
        ];
        let mut words: Vec<OsString> = Vec::new();
        for word in &declaration.command {
            if word == "{inputs}" {
                words.extend(files.iter().map(OsString::from));
            } else {
                let fill = |word: String, (key, value): &(&str, std::borrow::Cow<str>)| {
                    word.replace(key, value)
                };
                words.push(placeholders.iter().fold(word.clone(), fill).into());
            }
        }
        if words[0].as_encoded_bytes().contains(&b'/') {
            words[0] = declaration.folder.join(&words[0]).into();
        }
        let mut process = Process::new(&words, scratch);
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        process.timeout = Some(seconds(
            declaration.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        ));
        if declaration.mentions("{output}") {
            process.output_file = Some(output);
        }
        if !declaration.mentions("{input}") && !declaration.mentions("{inputs}") {
            process.command.stdin(fs::File::open(&files[0])?);
        } else if let Makes::Outcome = self.output {
            process.connect_input(cx.guest())?;
        }
        if let Makes::Outcome = self.output {
            process.stand_in_for(cx.guest())?;
            // Someone may be typing to the program.
            if !cx.guest().capture_output {
                process.timeout = declaration.timeout.map(seconds);
            }
        } else {
            process.command.current_dir(&declaration.folder);
        }
        Ok(process)
    }

    /// Checks the artifact, and that it has the properties which later passes will count on.
    fn verify(&self, made: &AnyArtifact, inputs: &[AnyArtifact], cx: &Context) -> Result<()> {
        made.verify(cx.session())?;
        let is_promised = |property: &&str| {
            let had_it = |input: &AnyArtifact| {
                input.kind() == made.kind() && !input.lacked_properties().contains(property)
            };
            self.about.provides.contains(property)
                || (inputs.iter().all(had_it) && !self.about.removes.contains(property))
        };
        match made.lacked_properties().into_iter().find(is_promised) {
            Some(lost) => {
                let message = format!("the result does not have the property `{lost}`");
                let help = format!("if that is meant, declare `removes = [\"{lost}\"]`");
                Err(Diagnostic::error(Origin::NONE, message).help(help).into())
            }
            None => Ok(()),
        }
    }

    fn error(&self, what: String, errors: &[u8]) -> Error {
        let error = Diagnostic::error(
            Origin::NONE,
            format!("the pass `{}` {what}", self.about.name),
        );
        if errors.is_empty() {
            return error.into();
        }
        error
            .note(Origin::NONE, format!("it wrote:\n{}", last_lines(errors)))
            .into()
    }
}

impl Declaration {
    fn mentions(&self, placeholder: &str) -> bool {
        self.command.iter().any(|word| word.contains(placeholder))
    }
}

/// The end of what a command said, which is where a traceback gives its reason.
fn last_lines(bytes: &[u8]) -> String {
    const MAX_BYTES: usize = 8 << 10;
    let start = bytes.len().saturating_sub(MAX_BYTES);
    let ellipsis = if start > 0 { "…" } else { "" };
    format!(
        "{ellipsis}{}",
        String::from_utf8_lossy(&bytes[start..]).trim_end()
    )
}
