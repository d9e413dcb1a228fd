//! The artifact `y86-source`: the text of a `.ys` file.

use std::fmt;
use std::sync::Arc;

use callpipe_core::{
    AnyArtifact, Artifact, FileFormat, Json, Origin, Printer, Session, SourceFile, register,
};
use serde_json::json;

pub struct Source(pub Arc<SourceFile>);

register!(FileFormat {
    kind: Source::KIND,
    extensions: &["ys"],
    magic: None,
    read: |file, _| Ok(AnyArtifact::new(Source(file))),
});

/// Each line of `file` without its ending, and where it starts.
pub fn lines(file: &SourceFile) -> impl Iterator<Item = (Origin, &[u8])> {
    let mut next = 0;
    file.bytes()
        .split_inclusive(|&byte| byte == b'\n')
        .map(move |line| {
            let origin = file.origin(next);
            next += line.len();
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            (origin, line.strip_suffix(b"\r").unwrap_or(line))
        })
}

impl Artifact for Source {
    const KIND: &'static str = "y86-source";
    const EXTENSION: &'static str = "ys";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        for (origin, line) in lines(&self.0) {
            out.mark(origin);
            out.write_bytes(&[line, b"\n"].concat());
        }
        Ok(())
    }

    fn to_json(&self, _: &Session) -> Json {
        json!({ "name": self.0.name(), "text": String::from_utf8_lossy(self.0.bytes()) })
    }
}
