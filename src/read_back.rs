//! Lets external passes return the two kinds whose file form is the input of an ordinary pass.

use std::sync::Arc;

use callpipe_asm::{Assembly, ParseAsm};
use callpipe_c::Preprocess;
use callpipe_core::external::{Format, Reader};
use callpipe_core::{
    AnyArtifact, Artifact, Context, FileFormat, Pass, Result, SourceFile, register,
};

register!(Reader {
    kind: Assembly::KIND,
    format: Format::Text,
    read: read_through::<ParseAsm>
});

register!(Reader {
    kind: <Preprocess as Pass>::Out::KIND,
    format: Format::Text,
    read: read_through::<Preprocess>
});

fn read_through<P: Pass<In: Artifact>>(
    file: Arc<SourceFile>,
    _: &[AnyArtifact],
    cx: &Context,
) -> Result<AnyArtifact> {
    let format = FileFormat::of_kind(<P::In as Artifact>::KIND).expect("the pass takes a file");
    let source = (format.read)(file, cx)?;
    P::run(source.expect(), &P::Options::default(), cx).map(AnyArtifact::new)
}
