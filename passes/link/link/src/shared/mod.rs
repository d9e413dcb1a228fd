//! Shared objects: libraries that are linked once, and bound to a program each time it is loaded.

mod interface;
mod print;

use std::fmt;

use callpipe_asm::AssemblerService;
use callpipe_asm::object::elf_file_type;
use callpipe_core::{
    AnyArtifact, Artifact, FileFormat, Json, Printer, Result, Session, SourceFile, Statistics,
    register,
};
use object::elf;

use crate::Executable;
pub use interface::{DynamicSymbol, Interface, Slot};

/// A shared library.
#[derive(Clone)]
pub struct SharedObject {
    /// The ELF file, which has the same form as a program's.
    pub file: Executable,
    /// What it offers and what it needs.
    pub interface: Interface,
}

register!(FileFormat {
    kind: SharedObject::KIND,
    // Many files that end in `.so` are linker scripts, and many libraries end in a number.
    extensions: &[],
    magic: Some(is_shared_object),
    read: |file, cx| {
        AssemblerService::of(cx.target())?;
        SharedObject::read(&file).map(AnyArtifact::new)
    },
});

/// A position-independent executable has the same type of ELF file, so that does not tell.
pub(crate) fn is_shared_object(bytes: &[u8]) -> bool {
    elf_file_type(bytes) == Some(elf::ET_DYN) && !interface::is_program(bytes)
}

impl SharedObject {
    /// Reads the interface of an ELF file.
    pub fn new(file: Executable) -> Result<SharedObject> {
        let interface = Interface::read(&file.name, &file.bytes)?;
        Ok(SharedObject { file, interface })
    }

    /// Reads a `.so` file.
    pub fn read(file: &SourceFile) -> Result<SharedObject> {
        SharedObject::new(Executable::foreign(file.name(), file.bytes().to_vec()))
    }
}

impl Artifact for SharedObject {
    const KIND: &'static str = "shared-object";
    const EXTENSION: &'static str = "so";
    const IS_EXECUTABLE: bool = true;

    fn print(&self, out: &mut Printer) -> fmt::Result {
        self.file.print_as(Self::KIND, out)
    }

    fn to_json(&self, session: &Session) -> Json {
        self.file.to_json(session)
    }

    fn to_file(&self, session: &Session) -> Result<Vec<u8>> {
        self.file.to_file(session)
    }

    fn statistics(&self, into: &mut Statistics) {
        self.file.statistics(into);
    }
}
