//! LLVM IR as text, in and out. Nothing here links LLVM.
//!
//! The pass `read-llvm` turns a `.ll` file into callpipe's IR. The format `llvm` goes both ways, so
//! one of LLVM's own tools can be an external pass.
//!
//! The two IRs differ most at calls. Ours names C's types and leaves the calling convention to
//! `select`, whereas in LLVM's the front end has applied half of it. So this crate knows the
//! conventions of the targets that it serves.

mod machine;
mod read;
mod source;
mod write;

use std::sync::Arc;

use callpipe_core::external::{Format, Reader, Writer};
use callpipe_core::{
    About, AnyArtifact, Artifact, Context, Pass, Registration, Result, SourceFile, register,
};
use callpipe_ir::{Module, Position};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use read::read;
pub use source::LlvmSource;
pub use write::write;

/// The options of `read-llvm`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ReadLlvmOptions {
    /// Where the code may be loaded, as for `lower`.
    pub position: Position,
}

/// The `read-llvm` pass.
pub struct ReadLlvm;

impl Pass for ReadLlvm {
    const ABOUT: About = About::new("read-llvm", "Turns LLVM IR into three-address code");
    type In = LlvmSource;
    type Out = Module;
    type Options = ReadLlvmOptions;

    fn run(source: LlvmSource, options: &ReadLlvmOptions, cx: &Context) -> Result<Module> {
        read(&source.file, cx.target(), options.position)
    }
}

register!(Registration::pass::<ReadLlvm>());

const FORMAT: Format = Format::Named("llvm");

register!(Writer {
    kind: Module::KIND,
    format: FORMAT,
    extension: LlvmSource::EXTENSION,
    write: |artifact, session| {
        let module = artifact.downcast_ref().expect("it is of the writer's kind");
        write(module, session.target()).map(String::into_bytes)
    },
});

register!(Reader {
    kind: Module::KIND,
    format: FORMAT,
    read: read_back
});

fn read_back(file: Arc<SourceFile>, sent: &[AnyArtifact], cx: &Context) -> Result<AnyArtifact> {
    let sent = sent.iter().find_map(AnyArtifact::downcast_ref::<Module>);
    let position = sent.map_or(Position::Absolute, |module| module.header.position);
    read(&file, cx.target(), position).map(AnyArtifact::new)
}
