//! A linked program.

mod imports;
mod print;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use callpipe_asm::AssemblerService;
use callpipe_asm::object::{elf_file_type, read_elf};
use callpipe_core::{
    AnyArtifact, Artifact, FileFormat, Json, Name, Origin, Printer, Result, Session, Statistics,
    register,
};
use object::elf;

pub use self::imports::imported_names;
use crate::place::Image;
use crate::program::{Author, Program};
use crate::shared::is_shared_object;

/// An ELF executable, with what the linker knew about where its code came from.
#[derive(Clone)]
pub struct Executable {
    /// The program's name, which becomes `argv[0]`.
    pub name: String,
    /// The ELF file.
    pub bytes: Vec<u8>,
    /// The addresses at which the source of the code changes, in order. Empty for a foreign file.
    pub origins: Vec<(u64, Origin)>,
    /// The code that came from the embedded C library, in order; `None` for a foreign file.
    pub library: Option<Vec<Range<u64>>>,
    map: Option<Arc<LinkMap>>,
}

/// What the linker worked with. Keeping it copies nothing, and lets the text form show how the
/// program came about.
struct LinkMap {
    program: Program,
    image: Image,
    bytes_saved: u64,
}

register!(FileFormat {
    kind: Executable::KIND,
    extensions: &[],
    magic: Some(
        |bytes| matches!(elf_file_type(bytes), Some(elf::ET_EXEC | elf::ET_DYN))
            && !is_shared_object(bytes)
    ),
    read: |file, cx| {
        AssemblerService::of(cx.target())?;
        Ok(AnyArtifact::new(Executable::foreign(
            file.name(),
            file.bytes().to_vec(),
        )))
    },
});

impl Executable {
    /// An ELF file that another linker made.
    pub fn foreign(name: &str, bytes: Vec<u8>) -> Executable {
        Executable {
            name: name.into(),
            bytes,
            origins: Vec::new(),
            library: None,
            map: None,
        }
    }

    pub(crate) fn linked(
        name: String,
        bytes: Vec<u8>,
        program: Program,
        image: Image,
        bytes_saved: u64,
    ) -> Executable {
        let mut origins = Vec::new();
        let mut library: Vec<Range<u64>> = Vec::new();
        let mut follows_library = false;
        for &(file, index) in image
            .outputs
            .iter()
            .filter(|output| output.name.is_code())
            .flat_map(|output| &output.inputs)
        {
            let start = image.placements[file][index]
                .expect("every input has been placed")
                .address;
            let (author, section) = (
                program.files[file].author,
                &program.files[file].object.sections[index],
            );
            let end = start + u64::from(section.size);
            let is_library = author == Author::EmbeddedLibrary;
            match library.last_mut() {
                Some(last) if is_library && follows_library => last.end = end,
                _ if is_library => library.push(start..end),
                _ => origins.extend(
                    section
                        .origins
                        .iter()
                        .map(|&(offset, origin)| (start + u64::from(offset), origin)),
                ),
            }
            follows_library = is_library;
            if origins.last().is_some_and(|(_, origin)| !origin.is_none()) {
                origins.push((end, Origin::NONE));
            }
        }
        // A script may have placed the sections in any order.
        origins.sort_by_key(|origin| origin.0);
        library.sort_by_key(|range| range.start);
        Executable {
            name,
            bytes,
            origins,
            library: Some(library),
            map: Some(Arc::new(LinkMap {
                program,
                image,
                bytes_saved,
            })),
        }
    }

    /// Whether it was read from a file, which its name is then the path of.
    pub fn is_foreign(&self) -> bool {
        self.map.is_none()
    }

    /// Where the linker found the shared object that the program knows by `name`.
    pub fn library_path(&self, name: Name) -> Option<&Path> {
        let libraries = &self.map.as_ref()?.program.libraries;
        Some(&libraries.iter().find(|library| library.name == name)?.path)
    }

    /// Writes the text form, as an artifact of that kind.
    pub(crate) fn print_as(&self, kind: &str, out: &mut Printer) -> fmt::Result {
        print::print(self, kind, out)
    }

    /// The source of the instruction at `address`.
    pub fn origin_at(&self, address: u64) -> Origin {
        let after = self.origins.partition_point(|&(start, _)| start <= address);
        self.origins[..after]
            .last()
            .map_or(Origin::NONE, |&(_, origin)| origin)
    }

    /// The size of the code in bytes.
    fn text_bytes(&self) -> Option<u64> {
        if let Some(map) = &self.map {
            let code = map
                .image
                .outputs
                .iter()
                .filter(|output| output.name.is_code());
            return Some(
                code.map(|output| output.addresses.end - output.addresses.start)
                    .sum(),
            );
        }
        let (file, _) = read_elf(Name::new(&self.name), &self.bytes).ok()?;
        Some(
            file.sections
                .iter()
                .filter(|section| section.name.is_code())
                .map(|section| u64::from(section.size))
                .sum(),
        )
    }
}

impl Artifact for Executable {
    const KIND: &'static str = "executable";
    const EXTENSION: &'static str = "elf";
    const IS_EXECUTABLE: bool = true;

    fn print(&self, out: &mut Printer) -> fmt::Result {
        self.print_as(Self::KIND, out)
    }

    fn to_json(&self, session: &Session) -> Json {
        print::to_json(self, session.target())
    }

    fn to_file(&self, _: &Session) -> Result<Vec<u8>> {
        Ok(self.bytes.clone())
    }

    fn statistics(&self, into: &mut Statistics) {
        let library = self.library.as_ref().map(|ranges| {
            ranges
                .iter()
                .map(|range| range.end - range.start)
                .sum::<u64>()
        });
        into.insert("text_bytes".into(), self.text_bytes().into());
        into.insert("library_text_bytes".into(), library.into());
    }
}
