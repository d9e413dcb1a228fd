//! Objects in the disk cache. ELF would not do: it has no origins, and it reorders the symbols.

use callpipe_core::plan::CacheFormat;
use callpipe_core::{AnyArtifact, Artifact, Origin, register};

use super::Object;

register!(CacheFormat {
    kind: Object::KIND,
    save,
    load
});

/// The origins are those of the symbols, and then those of each section.
fn save(artifact: &AnyArtifact) -> Option<(Vec<u8>, Vec<Origin>)> {
    let object: &Object = artifact.downcast_ref()?;
    let mut origins: Vec<_> = object.symbols.iter().map(|symbol| symbol.origin).collect();
    let mut offsets: Vec<Vec<u32>> = Vec::new();
    for section in &object.sections {
        offsets.push(section.origins.iter().map(|&(offset, _)| offset).collect());
        origins.extend(section.origins.iter().map(|&(_, origin)| origin));
    }
    Some((postcard::to_allocvec(&(object, offsets)).ok()?, origins))
}

fn load((bytes, origins): (Vec<u8>, Vec<Origin>)) -> Option<AnyArtifact> {
    let (mut object, offsets): (Object, Vec<Vec<u32>>) = postcard::from_bytes(&bytes).ok()?;
    let mut origins = origins.into_iter();
    for symbol in &mut object.symbols {
        symbol.origin = origins.next()?;
    }
    for (section, offsets) in object.sections.iter_mut().zip(offsets) {
        section.origins = offsets.into_iter().zip(&mut origins).collect();
    }
    Some(AnyArtifact::new(object))
}
