//! The text of a `.ll` file, before it is read.

use std::fmt;
use std::sync::Arc;

use callpipe_core::{
    AnyArtifact, Artifact, FileFormat, Json, Printer, Session, SourceFile, register,
};

/// LLVM IR in its text form.
#[derive(Clone, Debug)]
pub struct LlvmSource {
    /// The text.
    pub file: Arc<SourceFile>,
}

register!(FileFormat {
    kind: LlvmSource::KIND,
    extensions: &[LlvmSource::EXTENSION],
    magic: None,
    read: |file, _| Ok(AnyArtifact::new(LlvmSource { file })),
});

impl Artifact for LlvmSource {
    const KIND: &'static str = "llvm-source";
    const EXTENSION: &'static str = "ll";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        out.write_file(&self.file);
        Ok(())
    }

    fn to_json(&self, _: &Session) -> Json {
        let text = String::from_utf8_lossy(self.file.bytes());
        Json::from_iter([("name", self.file.name()), ("text", &text)])
    }
}
