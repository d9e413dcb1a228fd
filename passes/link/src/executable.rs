//! A linked program.

use std::fmt::{self, Write};
use std::ops::Range;

use callpipe_asm::object::listing::{Labels, Listing};
use callpipe_asm::object::{elf_file_type, read_elf};
use callpipe_core::{
    AnyArtifact, Artifact, FileFormat, Json, Name, Origin, Printer, Result, Session, register,
};
use object::elf;

/// An ELF executable, with what the linker knew about where its code came from.
pub struct Executable {
    /// The program's name, which becomes `argv[0]`.
    pub name: String,
    /// The ELF file.
    pub bytes: Vec<u8>,
    /// The addresses at which the source of the code changes, in order. Empty for a foreign file.
    pub origins: Vec<(u64, Origin)>,
    /// The code that came from the embedded C library, in order; `None` for a foreign file.
    pub library: Option<Vec<Range<u64>>>,
}

register!(FileFormat {
    kind: Executable::KIND,
    extensions: &[],
    magic: Some(|bytes| matches!(elf_file_type(bytes), Some(elf::ET_EXEC | elf::ET_DYN))),
    read: |file, _| Ok(AnyArtifact::new(Executable::foreign(
        file.name(),
        file.bytes().to_vec()
    ))),
});

impl Executable {
    /// An ELF file that another linker made.
    pub fn foreign(name: &str, bytes: Vec<u8>) -> Executable {
        Executable {
            name: name.into(),
            bytes,
            origins: Vec::new(),
            library: None,
        }
    }

    /// The source of the instruction at `address`.
    pub fn origin_at(&self, address: u64) -> Origin {
        let after = self.origins.partition_point(|&(start, _)| start <= address);
        self.origins[..after]
            .last()
            .map_or(Origin::NONE, |&(_, origin)| origin)
    }
}

impl Artifact for Executable {
    const KIND: &'static str = "executable";
    const EXTENSION: &'static str = "elf";
    const IS_EXECUTABLE: bool = true;

    fn print(&self, out: &mut Printer) -> fmt::Result {
        writeln!(out, "executable {}", self.name)?;
        let Ok((file, addresses)) = read_elf(Name::new(&self.name), &self.bytes) else {
            return writeln!(out, "(its sections cannot be read)");
        };
        let mut labels = Labels::by_section(file.symbols.iter(), file.sections.len());
        for (index, section) in file
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.name.is_code())
        {
            let listing = Listing {
                section,
                address: addresses[index],
                machine: file.machine,
                symbols: &[],
            };
            listing.print(&mut labels[index], &|_| None, out)?;
        }
        Ok(())
    }

    fn to_json(&self, _: &Session) -> Json {
        serde_json::json!({ "name": self.name, "size": self.bytes.len() })
    }

    fn to_file(&self, _: &Session) -> Result<Vec<u8>> {
        Ok(self.bytes.clone())
    }
}
