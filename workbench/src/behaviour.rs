//! What a program did, and whether that is what it should do.

use std::borrow::Cow;
use std::collections::BTreeMap;

use callpipe_core::external::CommandOutcome;
use callpipe_core::{AnyArtifact, Artifact, FileChanges, Session, SourceFile};
use callpipe_machine::{Ending, Outcome};
use serde::Deserialize;

use crate::Program;

/// A part of what a program does, as `program.toml` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Stdout,
    Stderr,
    ExitCode,
    Files,
}

/// Each thing that a run showed, with a few words that differ whenever it does. It is small enough
/// to be stored with the figures, so that results from different machines can be compared too.
pub type Digest = BTreeMap<String, String>;

/// The contents of a `.expected` file.
#[derive(Clone, Debug)]
pub struct ExpectedOutput {
    stored: Vec<u8>,
    /// Without what an editor may have added: a byte order mark, and carriage returns.
    text: Vec<u8>,
}

impl ExpectedOutput {
    pub fn of(file: &SourceFile) -> Self {
        let lines = file.bytes().split_inclusive(|&byte| byte == b'\n');
        let pieces = lines.flat_map(|line| match line.strip_suffix(b"\r\n") {
            Some(content) => [content, b"\n"],
            None => [line, b""],
        });
        Self {
            stored: file.raw_bytes().into(),
            text: pieces.flatten().copied().collect(),
        }
    }

    pub fn exactly(text: &str) -> Self {
        let (stored, text) = (text.into(), text.into());
        Self { stored, text }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Only the file is forgiven its form. Every byte of the output counts.
    fn difference(&self, output: &[u8]) -> Option<String> {
        let lacks_last_newline = self.text.last().is_some_and(|&last| last != b'\n');
        let is_right = output == self.stored
            || lacks_last_newline && output.strip_suffix(b"\n") == Some(&self.text);
        if is_right {
            return None;
        }
        first_difference(&self.text, output)
    }
}

/// What anyone can see of a run, whichever machine made it.
pub struct Behaviour<'a> {
    pub exit_code: u8,
    pub output: Cow<'a, [u8]>,
    pub error_output: Cow<'a, [u8]>,
    /// Known only on our own machines.
    ending: Option<Ending>,
}

impl<'a> Behaviour<'a> {
    pub fn of(artifact: &'a AnyArtifact, session: &Session) -> Option<Self> {
        let borrowed = |exit_code, output: &'a [u8], error_output: &'a [u8], ending| {
            Some(Self {
                exit_code,
                output: output.into(),
                error_output: error_output.into(),
                ending,
            })
        };
        if let Some(ran) = artifact.downcast_ref::<Outcome>() {
            return borrowed(
                ran.exit_code,
                &ran.output,
                &ran.error_output,
                Some(ran.ending),
            );
        } else if let Some(ran) = artifact.downcast_ref::<CommandOutcome>() {
            return borrowed(ran.exit_code, &ran.output, &ran.error_output, None);
        }
        // The outcome of a plug-in's machine is known only by its JSON.
        let ran = (artifact.kind() == Outcome::KIND).then(|| artifact.to_json(session))?;
        let text = |key: &str| Vec::from(ran[key].as_str().unwrap_or_default()).into();
        let exit_code = ran["exit_code"].as_u64().unwrap_or(0) as u8;
        Some(Self {
            exit_code,
            output: text("output"),
            error_output: text("error_output"),
            ending: None,
        })
    }

    /// How it differs from what the suite expects of `program`.
    pub fn problem(&self, program: &Program) -> Option<String> {
        let is_free = program.may_vary.contains(&Aspect::ExitCode)
            && !matches!(self.ending, Some(Ending::Fault(_)));
        if let Some(Ending::Limit(_)) = self.ending {
            return Some("reached a limit".into());
        }
        if self.exit_code != program.exit_code && !is_free {
            let (found, expected) = (self.exit_code, program.exit_code);
            let mut problem = format!("exits with status {found}, not {expected}");
            if let Some(line) = String::from_utf8_lossy(&self.error_output).lines().last() {
                problem += &format!("\nits last words: {}", quote(line.as_bytes()));
            }
            return Some(problem);
        }
        program.expected_output.as_ref()?.difference(&self.output)
    }

    /// What it showed, apart from what may vary. The exit status is left out too, since
    /// [`Behaviour::problem`] already holds every pipeline to the same one.
    pub fn digest(&self, files: FileChanges, program: &Program) -> Digest {
        let mut digest = Digest::new();
        for (aspect, name, bytes) in [
            (Aspect::Stdout, "standard output", &self.output),
            (Aspect::Stderr, "standard error", &self.error_output),
        ] {
            if !bytes.is_empty() && !program.may_vary.contains(&aspect) {
                digest.insert(name.into(), summarise(bytes));
            }
        }
        if !program.may_vary.contains(&Aspect::Files) {
            let each = files.into_iter();
            digest.extend(each.map(|(path, contents)| (format!("the file {path:?}"), contents)));
        }
        digest
    }
}

fn summarise(bytes: &[u8]) -> String {
    const MAX_SHOWN_BYTES: usize = 60;
    if bytes.len() <= MAX_SHOWN_BYTES {
        return format!("\"{}\"", bytes.escape_ascii());
    }
    let hash = blake3::hash(bytes).to_hex();
    format!("{} bytes with the hash {hash:.16}", bytes.len())
}

/// The first thing on which two runs differ, and how.
pub fn disagreement(expected: &Digest, found: &Digest) -> Option<String> {
    let mut names = expected.keys().chain(found.keys());
    let name = names.find(|&name| expected.get(name) != found.get(name))?;
    let [expected, found] = [expected, found].map(|it| it.get(name).map_or("nothing", |it| it));
    Some(format!(
        "{name}\nexpected {expected}\n   found {found}\n\
         if that is no fault, name it in `may_vary` of the program's `program.toml`"
    ))
}

fn first_difference(expected: &[u8], found: &[u8]) -> Option<String> {
    /// How much of a long line to show before the first wrong byte.
    const LEAD: usize = 40;
    if expected == found {
        return None;
    }
    let same = expected
        .iter()
        .zip(found)
        .take_while(|(a, b)| a == b)
        .count();
    let is_newline = |byte: &u8| *byte == b'\n';
    let line = expected[..same].split(is_newline).count();
    let start = expected[..same]
        .iter()
        .rposition(is_newline)
        .map_or(0, |end| end + 1)
        .max(same.saturating_sub(LEAD));
    let show = |text: &[u8]| {
        text[start..]
            .split_inclusive(is_newline)
            .next()
            .map_or("the end of the output".into(), quote)
    };
    Some(format!(
        "prints the wrong line {line}\nexpected {}\n   found {}",
        show(expected),
        show(found)
    ))
}

/// The start of a line, with line ends and control characters made visible.
fn quote(line: &[u8]) -> String {
    const MAX_BYTES: usize = 120;
    format!(
        "{:?}",
        String::from_utf8_lossy(&line[..line.len().min(MAX_BYTES)])
    )
}
