//! Assembly text, before it is parsed.

use std::fmt;
use std::sync::Arc;

use callpipe_core::{
    AnyArtifact, Artifact, FileFormat, Json, Printer, Session, SourceFile, register,
};

/// The text of a `.s` file, or that of a `.S` file after the C preprocessor.
#[derive(Clone, Debug)]
pub struct AsmSource {
    /// The text.
    pub file: Arc<SourceFile>,
}

register!(FileFormat {
    kind: AsmSource::KIND,
    extensions: &["s", "asm"],
    magic: None,
    read: |file, _| Ok(AnyArtifact::new(AsmSource { file })),
});

impl Artifact for AsmSource {
    const KIND: &'static str = "asm-source";
    const EXTENSION: &'static str = "s";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        out.write_file(&self.file);
        Ok(())
    }

    fn to_json(&self, _: &Session) -> Json {
        serde_json::json!({ "name": self.file.name(), "text": String::from_utf8_lossy(self.file.bytes()) })
    }
}

/// The line, the file and the flags of a marker such as `12 "file.c" 3`.
fn line_marker(text: &str) -> Option<(u32, &str, &str)> {
    let (line, rest) = text.split_once(" \"")?;
    let (name, flags) = rest.rsplit_once('"')?;
    Some((line.parse().ok()?, name, flags))
}

/// Makes places in the file follow its `# 12 "file"` lines, as the preprocessor writes them.
pub(crate) fn obey_line_markers(file: &SourceFile) {
    let text = file.bytes();
    let (mut counted, mut newlines) = (0, 0);
    for start in memchr::memmem::find_iter(text, b"# ")
        .filter(|&start| start == 0 || text[start - 1] == b'\n')
    {
        let Some(end) = memchr::memchr(b'\n', &text[start..]).map(|length| start + length) else {
            return;
        };
        let marker = String::from_utf8_lossy(&text[start + 2..end]);
        match line_marker(&marker) {
            // gcc ends inline assembly with a marker that has no name: back to the file itself.
            Some((_, "", _)) => {
                newlines += memchr::memchr_iter(b'\n', &text[counted..=end]).count() as u32;
                counted = end + 1;
                file.set_line(end + 1, file.name(), newlines + 1, file.is_system());
            }
            Some((line, name, flags)) => {
                let name = name.replace("\\\"", "\"").replace("\\\\", "\\");
                file.set_line(
                    end + 1,
                    &name,
                    line,
                    file.is_system() || flags.contains('3'),
                );
            }
            None => {}
        }
    }
}
