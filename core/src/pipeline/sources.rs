//! Kinds of source that a pipeline file declares, in `[sources.KIND]` tables.
//!
//! Like names, they hold for the whole process. So a suite, or anything else that opens files, knows
//! their endings without being handed the pipeline.

use std::fmt::{self, Write};
use std::path::Path;
use std::sync::{Arc, RwLock};

use serde_json::json;

use super::node::{Node, Word, unknown_key};
use crate::artifact::Erased;
use crate::{
    AnyArtifact, Context, Error, FileFormat, Json, Name, Printer, Registration, Result, Session,
    SourceFile, Statistics,
};

static DECLARED: RwLock<Vec<&'static FileFormat>> = RwLock::new(Vec::new());

pub(crate) fn declared() -> Vec<&'static FileFormat> {
    DECLARED.read().unwrap().clone()
}

/// Reads one table. Several pipelines may have the same one.
pub(super) fn declare((kind, origin): Word, table: Node) -> Result<()> {
    let mut words = Vec::new();
    for (key, value) in table.entries()? {
        if key.0 != "endings" {
            return Err(unknown_key(&key, &["endings"]));
        }
        words = value.items()?.map(Node::word).collect::<Result<_>>()?;
    }
    let endings = Vec::from_iter(
        words
            .iter()
            .map(|it| Name::new(it.0.trim_start_matches('.')).as_str()),
    );
    let mut declared = DECLARED.write().unwrap();
    if declared
        .iter()
        .any(|it| it.kind == kind && it.extensions == endings)
    {
        return Ok(());
    }
    let formats = || inventory::iter::<FileFormat>().chain(declared.iter().copied());
    let is_made = |pass: &&Registration| pass.makes == kind || pass.takes.contains(&kind.as_str());
    if Registration::all().iter().any(is_made) || formats().any(|it| it.kind == kind) {
        return Err(Error::at(
            origin,
            format!("there is already a kind `{kind}`"),
        ));
    } else if endings.is_empty() {
        return Err(Error::at(origin, format!("`{kind}` needs `endings = […]`")));
    }
    for (ending, &(_, origin)) in endings.iter().zip(&words) {
        if ending.is_empty() || ending.contains(['.', '/']) {
            return Err(Error::at(
                origin,
                "an ending is what follows the last dot of a file's name",
            ));
        } else if let Some(other) = formats().find(|it| it.extensions.contains(ending)) {
            return Err(Error::at(
                origin,
                format!("`.{ending}` files are already `{}`", other.kind),
            ));
        }
    }
    declared.push(Box::leak(Box::new(FileFormat {
        kind: Name::new(&kind).as_str(),
        extensions: endings.leak(),
        magic: None,
        read,
    })));
    Ok(())
}

/// The tables of those of `kinds` that are declared, as a saved pipeline has them.
pub(crate) fn write_tables(kinds: &[&str], text: &mut String) {
    for format in declared().iter().filter(|it| kinds.contains(&it.kind)) {
        let (kind, endings) = (
            toml::Value::from(format.kind),
            toml::Value::from(format.extensions.to_vec()),
        );
        let _ = write!(text, "\n[sources.{kind}]\nendings = {endings}\n");
    }
}

fn read(file: Arc<SourceFile>, _: &Context) -> Result<AnyArtifact> {
    let format = FileFormat::of_path(Path::new(file.name()));
    Ok(artifact(
        format.expect("its ending chose this function"),
        file,
    ))
}

/// `file` as an artifact of a declared kind.
pub(crate) fn artifact(format: &'static FileFormat, file: Arc<SourceFile>) -> AnyArtifact {
    AnyArtifact(Box::new(Text { format, file }))
}

/// Text that only an external pass understands.
struct Text {
    format: &'static FileFormat,
    file: Arc<SourceFile>,
}

impl Erased for Text {
    fn constants(&self) -> (&'static str, &'static str, bool) {
        (self.format.kind, self.format.extensions[0], false)
    }
    fn print(&self, out: &mut Printer) -> fmt::Result {
        out.write_bytes(self.file.bytes());
        Ok(())
    }
    fn to_json(&self, _: &Session) -> Json {
        json!({ "name": self.file.name(), "text": String::from_utf8_lossy(self.file.bytes()) })
    }
    fn to_file(&self, _: &Session) -> Result<Vec<u8>> {
        Ok(self.file.bytes().into())
    }
    fn verify(&self, _: &Session) -> Result<()> {
        Ok(())
    }
    fn visible_properties(&self) -> &'static [&'static str] {
        &[]
    }
    fn lacked_properties(&self) -> Vec<&'static str> {
        Vec::new()
    }
    fn revision(&self) -> Option<u64> {
        None
    }
    fn statistics(&self, _: &mut Statistics) {}
}
