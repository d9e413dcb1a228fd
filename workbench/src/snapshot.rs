//! Snapshots of every stage of a user's program, in the file format of the `insta` crate.
//!
//! A snapshot is `PROGRAM@STAGE@FILE.snap`: a YAML header between two `---` lines, and then the
//! text form. One that is missing or differs is written beside it as `.snap.new`, until the user
//! accepts or rejects it. Names hold no positions, so a new pass leaves the others' files alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use callpipe_core::files::write_atomically;
use callpipe_core::plan::{Observation, Stage};
use callpipe_core::{Observer, Plan, Printer, Result};
use serde::{Deserialize, Serialize};

use crate::behaviour::Behaviour;
use crate::suite::entries;
use crate::{cannot, diff};

/// The header's `info`. It is written as JSON, which is YAML too.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Info {
    program: String,
    stage: String,
    /// Where the stage comes in the pipeline.
    position: usize,
    file: Option<String>,
    /// Whether this is the snapshot of what the program did.
    is_behaviour: bool,
    /// Whether the check got as far as running the program.
    program_ran: bool,
}

struct Snapshot {
    info: Info,
    body: String,
}

/// As insta does, ignores the kind of line end and white space at the very end.
fn normalise(text: &str) -> String {
    text.replace("\r\n", "\n").trim_end().into()
}

/// Version 2 of the IR only adds forms, so its number alone is no change.
fn migrate(body: String) -> String {
    match body.strip_prefix("ir 1 ") {
        Some(rest) => format!("ir 2 {rest}"),
        None => body,
    }
}

impl Snapshot {
    fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(why) if why.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|why| cannot("read", path, why))?,
        };
        let text = normalise(&String::from_utf8_lossy(&bytes)) + "\n";
        let parts = text
            .trim_start_matches('\u{feff}')
            .strip_prefix("---\n")
            .and_then(|rest| rest.split_once("\n---\n"));
        let (header, body) = parts.ok_or_else(|| {
            cannot(
                "read",
                path,
                "a snapshot starts with a header between two `---` lines",
            )
        })?;
        let info = header
            .lines()
            .find_map(|line| serde_json::from_str(line.strip_prefix("info: ")?).ok());
        Ok(Some(Self {
            info: info.unwrap_or_default(),
            body: migrate(normalise(body)),
        }))
    }

    fn write(&self, path: &Path) -> Result<()> {
        let info = serde_json::to_string(&self.info).expect("plain data");
        let text = format!("---\ninfo: {info}\n---\n{}\n", self.body);
        write_atomically(path, text.as_bytes(), false).map_err(|why| cannot("write", path, why))
    }
}

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(|why| cannot("remove", path, why))
}

/// Keeps `text` to one harmless part of a file name. Different texts stay different.
fn name_part(text: &str) -> String {
    let escape = |letter: char| match letter {
        _ if letter.is_alphanumeric() || "-_#.".contains(letter) => letter.to_string(),
        '/' => "+".into(),
        _ => format!("%{:02x}", u32::from(letter)),
    };
    text.chars().map(escape).collect()
}

/// An observer that takes a snapshot after each stage.
pub struct Recorder {
    program: String,
    taken: Mutex<BTreeMap<String, Snapshot>>,
}

/// What a check found.
pub struct Checked {
    /// How many snapshots were compared.
    pub total: usize,
    /// How many of them are missing or differ.
    pub pending: usize,
    /// The program's snapshots of stages that the run did not have.
    pub unused: Vec<PathBuf>,
}

impl Recorder {
    /// A recorder for the program that is named after the plan's first file.
    pub fn new(plan: &Plan) -> Self {
        let first = plan
            .inputs()
            .next()
            .and_then(|input| Path::new(input.file.name()).file_stem());
        Self {
            program: first.unwrap_or_default().to_string_lossy().into(),
            taken: Mutex::default(),
        }
    }

    /// Compares what was recorded with `folder`, and writes what differs as pending.
    pub fn check(self, folder: &Path) -> Result<Checked> {
        let mut taken = self.taken.into_inner().unwrap();
        let program_ran = taken.values().any(|snapshot| snapshot.info.is_behaviour);
        for snapshot in taken.values_mut() {
            snapshot.info.program_ran = program_ran;
        }
        let mut changed = Vec::new();
        for (name, new) in &taken {
            if Snapshot::read(&folder.join(name))?.is_none_or(|old| old.body != new.body) {
                changed.push((folder.join(name).with_added_extension("new"), new));
            }
        }
        let prefix = name_part(&self.program) + "@";
        let mut unused = Vec::new();
        for path in entries(folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(&prefix) && name.ends_with(".snap.new") {
                remove(&path)?;
            } else if name.starts_with(&prefix)
                && name.ends_with(".snap")
                && !taken.contains_key(&*name)
            {
                unused.push(path);
            }
        }
        for (path, snapshot) in &changed {
            snapshot.write(path)?;
        }
        Ok(Checked {
            total: taken.len(),
            pending: changed.len(),
            unused,
        })
    }
}

impl Observer for Recorder {
    fn wants(&self, stage: &Stage) -> bool {
        !stage.is_repeated
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        let behaviour = Behaviour::of(seen.artifact, seen.session);
        let info = Info {
            program: self.program.clone(),
            stage: seen.stage.label.clone(),
            position: seen.stage.index + 1,
            file: seen.input.map(|(_, name)| name.into()),
            is_behaviour: behaviour.is_some(),
            program_ran: false,
        };
        let stage = if info.is_behaviour {
            "behaviour"
        } else {
            &info.stage
        };
        let parts = [info.program.as_str(), stage]
            .into_iter()
            .chain(info.file.as_deref());
        let name = parts.map(name_part).collect::<Vec<_>>().join("@") + ".snap";
        let text_form = || {
            let mut out = Printer::snapshot(seen.session);
            seen.artifact.print(&mut out);
            out.into_string()
        };
        let body = normalise(&behaviour.map_or_else(text_form, describe));
        self.taken
            .lock()
            .unwrap()
            .insert(name, Snapshot { info, body });
        Ok(())
    }
}

/// Every byte that the program wrote, but not its counts, which any optimisation changes.
fn describe(behaviour: Behaviour) -> String {
    let mut text = String::new();
    for (name, bytes) in [
        ("output", &behaviour.output),
        ("error", &behaviour.error_output),
    ] {
        text += &format!("standard {name}\n");
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            text += "  | ";
            for chunk in line.strip_suffix(b"\n").unwrap_or(line).utf8_chunks() {
                for letter in chunk.valid().chars() {
                    match letter.is_control() || letter == '\\' {
                        true => text.extend(letter.escape_default()),
                        false => text.push(letter),
                    }
                }
                text += &chunk.invalid().escape_ascii().to_string();
            }
            text += if line.ends_with(b"\n") {
                "\n"
            } else {
                "\n  (no newline at the end)\n"
            };
        }
    }
    text + &format!("exit status {}", behaviour.exit_code)
}

/// The pending snapshots of one program, in the order of its stages.
pub struct Pending {
    /// Each `.snap.new` file with its contents.
    snapshots: Vec<(PathBuf, Snapshot)>,
}

impl Pending {
    /// What waits in `folder`, for each program.
    pub fn all(folder: &Path) -> Result<Vec<Self>> {
        let mut programs: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for path in entries(folder)? {
            if path.to_string_lossy().ends_with(".snap.new")
                && let Some(snapshot) = Snapshot::read(&path)?
            {
                programs
                    .entry(snapshot.info.program.clone())
                    .or_default()
                    .push((path, snapshot));
            }
        }
        let in_order = |mut snapshots: Vec<(PathBuf, Snapshot)>| {
            snapshots.sort_by_key(|(_, snapshot)| snapshot.info.position);
            Self { snapshots }
        };
        Ok(programs.into_values().map(in_order).collect())
    }

    /// How many snapshots there are.
    pub fn count(&self) -> usize {
        self.snapshots.len()
    }

    /// A line that says where the change starts, and whether it reaches the program's behaviour.
    pub fn summary(&self) -> String {
        let first = &self.snapshots[0].1.info;
        let behaviour = match self
            .snapshots
            .iter()
            .find(|(_, snapshot)| snapshot.info.is_behaviour)
        {
            Some((path, _)) if path.with_extension("").exists() => {
                "the program's behaviour CHANGED"
            }
            Some(_) => "there is no earlier behaviour to compare with",
            None if first.program_ran => "the program's behaviour is the same",
            None => "the program was not run",
        };
        format!(
            "{}: the first change is after `{}`, and {behaviour}",
            first.program, first.stage
        )
    }

    /// The diff of each snapshot.
    pub fn diffs(&self, colour: bool) -> Result<String> {
        let mut text = String::new();
        for (path, new) in &self.snapshots {
            let old = Snapshot::read(&path.with_extension(""))?;
            let file = new
                .info
                .file
                .as_ref()
                .map(|file| format!(" on {file}"))
                .unwrap_or_default();
            let state = if old.is_some() { "" } else { " (new)" };
            text += &diff::heading(&format!("{}{file}{state}", new.info.stage), colour);
            text += &diff::exact(
                &old.map(|old| old.body).unwrap_or_default(),
                &new.body,
                colour,
            );
        }
        Ok(text)
    }

    /// Makes the pending snapshots the expected ones.
    pub fn accept(&self) -> Result<()> {
        for (path, _) in &self.snapshots {
            fs::rename(path, path.with_extension("")).map_err(|why| cannot("rename", path, why))?;
        }
        Ok(())
    }

    /// Throws the pending snapshots away.
    pub fn reject(&self) -> Result<()> {
        for (path, _) in &self.snapshots {
            remove(path)?;
        }
        Ok(())
    }
}
