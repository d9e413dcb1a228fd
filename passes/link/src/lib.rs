//! The linker of callpipe: `link` makes a static executable of objects and archives.
//!
//! Each phase reads what the earlier ones made:
//!
//! | Module | Question |
//! |---|---|
//! | `resolve` | Which files are needed, and which definition does each name mean? |
//! | `collect` | Which sections can the program reach? |
//! | `synthesize` | What must the linker add: common symbols, the GOT, symbols such as `_end`? |
//! | `place` | At which address does each section go? |
//! | `relax` | Now that distances are known, which instructions can be shorter? |
//! | `write` | What are the bytes, once every relocation is applied? |
//!
//! This crate knows no instruction set and no C library. A target provides a [`Relocator`], and a
//! library may provide a [`LibraryProvider`].

mod archive;
mod collect;
mod executable;
mod inputs;
mod place;
mod relax;
mod resolve;
mod services;
mod synthesize;
mod write;

use std::path::PathBuf;

use callpipe_core::{About, Context, Name, Pass, Registration, Result, register};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use archive::{Archive, ArchivePass};
pub use executable::Executable;
pub use inputs::{LinkInput, find_library};
pub use services::{
    Addresses, Conventions, GotEntry, LibraryProvider, LibraryService, LinkerService, Region,
    RelocationError, Relocator,
};

/// The pass `link`.
pub struct Link;

/// The options of [`Link`].
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LinkOptions {
    /// Folders to search for libraries, as `-L` gives.
    pub search: Vec<PathBuf>,
    /// Libraries to link, as `-l` gives: `z` means `libz.a`, and `:name` means that very file.
    pub libraries: Vec<String>,
    /// The archives among the inputs of which every member is linked, as `--whole-archive` gives.
    pub whole_archives: Vec<String>,
    /// Objects to place before all others, such as `crt1.o`.
    pub start_files: Vec<PathBuf>,
    /// Objects to place after all others, the members of libraries included, such as `crtend.o`.
    pub end_files: Vec<PathBuf>,
    /// Takes the start-up code, and whatever else is still undefined, from the embedded C library.
    pub embedded_library: bool,
    /// The symbol at which the program starts.
    pub entry: String,
    /// Shortens calls and accesses to data that turn out to be near.
    pub relax: bool,
    /// Leaves out the sections that the program cannot reach.
    pub gc_sections: bool,
}

impl Default for LinkOptions {
    fn default() -> Self {
        LinkOptions {
            search: Vec::new(),
            libraries: Vec::new(),
            whole_archives: Vec::new(),
            start_files: Vec::new(),
            end_files: Vec::new(),
            embedded_library: true,
            entry: "_start".into(),
            relax: true,
            gc_sections: true,
        }
    }
}

register!(Registration::pass::<Link>());

impl Pass for Link {
    const ABOUT: About = About::new(
        "link",
        "Joins objects and libraries into an executable: resolves symbols, gives addresses and applies relocations.",
    );
    type In = Vec<LinkInput>;
    type Out = Executable;
    type Options = LinkOptions;

    fn run(inputs: Vec<LinkInput>, options: &LinkOptions, cx: &Context) -> Result<Executable> {
        let relocator = &*cx.target().service::<LinkerService>()?.0;
        let library = cx
            .target()
            .optional_service::<LibraryService>()
            .filter(|_| options.embedded_library)
            .map(|service| &*service.0);
        let name = inputs::program_name(&inputs);
        let inputs = inputs::complete(inputs, options, library, cx)?;
        let end_files = inputs::read_objects(&options.end_files, cx)?;

        let mut program = resolve::resolve(
            inputs,
            end_files,
            Name::new(&options.entry),
            relocator,
            library,
            cx,
        )?;
        let boundaries = synthesize::add_symbols(&mut program, relocator.conventions())?;
        collect::collect(&mut program, &boundaries, options.gc_sections, cx)?;
        let got = synthesize::add_got(&mut program, relocator);
        let mut image = place::Image::arrange(&program, relocator.conventions(), boundaries, got);
        image.assign_addresses(&mut program)?;
        let bytes_saved = relax::relax(&mut program, &image, relocator, options.relax)?;
        if bytes_saved > 0 {
            image.assign_addresses(&mut program)?;
        }
        let bytes = write::write(&program, &image, relocator)?;
        Ok(Executable::linked(name, bytes, program, image, bytes_saved))
    }
}
