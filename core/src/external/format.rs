//! The forms in which an artifact goes to a command and comes back.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{AnyArtifact, Context, Result, Session, SourceFile};

/// How an artifact is spelled for a command.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    /// The file form, as `-o` writes it.
    #[default]
    Text,
    /// The form that `--format json` prints.
    Json,
    /// A form that a [`Writer`] or a [`Reader`] gives to some kinds.
    Named(&'static str),
}

/// Reads what a command made, given the artifacts that were sent to it.
pub type ReadOutput = fn(Arc<SourceFile>, &[AnyArtifact], &Context) -> Result<AnyArtifact>;

/// Lets commands make a kind of artifact in a form that has no [`FileFormat`](crate::FileFormat).
pub struct Reader {
    /// The kind that `read` makes.
    pub kind: &'static str,
    /// The form that it reads.
    pub format: Format,
    /// Makes the artifact.
    pub read: ReadOutput,
}

inventory::collect!(Reader);

/// Gives a kind of artifact a further form, for `--format` and for commands.
pub struct Writer {
    /// The kind that `write` takes.
    pub kind: &'static str,
    /// The form that it writes, which is a [`Format::Named`].
    pub format: Format,
    /// The ending of a file in that form, without the dot.
    pub extension: &'static str,
    /// Spells the artifact.
    pub write: fn(&AnyArtifact, &Session) -> Result<Vec<u8>>,
}

inventory::collect!(Writer);

impl Format {
    /// The name in pipeline files and after `--format`.
    pub fn name(self) -> &'static str {
        match self {
            Format::Text => "text",
            Format::Json => "json",
            Format::Named(name) => name,
        }
    }

    /// What writes artifacts of `kind` in this named format.
    pub fn writer(self, kind: &str) -> Option<&'static Writer> {
        inventory::iter::<Writer>().find(|writer| writer.format == self && writer.kind == kind)
    }

    /// What reads artifacts of `kind` in this format.
    pub fn reader(self, kind: &str) -> Option<&'static Reader> {
        inventory::iter::<Reader>().find(|reader| reader.format == self && reader.kind == kind)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut all = vec![Format::Text, Format::Json];
        all.extend(inventory::iter::<Writer>().map(|writer| writer.format));
        all.extend(inventory::iter::<Reader>().map(|reader| reader.format));
        if let Some(&format) = all.iter().find(|format| format.name() == name) {
            return Ok(format);
        }
        let names = BTreeSet::from_iter(all.into_iter().map(Format::name));
        let names = Vec::from_iter(names).join(", ");
        Err(format!("unknown format `{name}`; the formats are {names}"))
    }
}

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?
            .parse()
            .map_err(D::Error::custom)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
