//! The linker of callpipe: `link` makes an executable, and `link-shared` a shared object.
//!
//! Each phase reads what the earlier ones made:
//!
//! | Module | Question |
//! |---|---|
//! | `inputs`, `search` | Which files do the options name? |
//! | `resolve` | Which of them are needed, and which definition does each name mean? |
//! | `synthesize` | What must the linker define: common symbols, and those such as `_end`? |
//! | `exports` | Which symbols does the loader get to see, and which may it replace? |
//! | `direct` | Which code need not go through a table after all? |
//! | `collect` | Which sections can the program reach? |
//! | `unwind` | Which unwinding records still describe something? |
//! | `indirect` | Which references go through the GOT, the PLT or a copy? |
//! | `dynamic` | What does the loader need to be told? |
//! | `place` | At which address does each section go? |
//! | `relax` | Now that distances are known, which instructions can be shorter? |
//! | `write` | What are the bytes, once every relocation is applied? |
//!
//! This crate knows no instruction set and no C library. A target provides a [`Relocator`], and a
//! library may provide a [`LibraryProvider`].

mod archive;
mod collect;
mod constructors;
mod direct;
mod dynamic;
pub mod embedded;
mod executable;
mod exports;
mod indirect;
mod inputs;
mod options;
mod place;
mod program;
mod relax;
mod resolve;
mod script;
mod search;
mod segments;
mod services;
mod shared;
mod synthesize;
mod unwind;
mod version_script;
mod write;

use callpipe_core::{About, Context, Name, Pass, Registration, Result, register};

pub use archive::{Archive, ArchivePass};
pub use executable::Executable;
pub use inputs::LinkInput;
pub use options::{LinkOptions, Strip, Symbolic};
pub use program::Output;
pub use search::{Found, Search};
pub use services::{
    Addresses, Conventions, GotEntry, Knowledge, LibraryProvider, LibraryService, LinkerService,
    MemberForm, Plt, Reference, Region, RelocationError, Relocator, SlotKind,
};
pub use shared::{DynamicSymbol, Interface, SharedObject, Slot};

/// The pass `link`.
pub struct Link;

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
        link(inputs, false, options, cx)
    }
}

/// The pass `link-shared`.
pub struct LinkShared;

register!(Registration::pass::<LinkShared>());

impl Pass for LinkShared {
    const ABOUT: About = About::new(
        "link-shared",
        "Joins position-independent objects into a shared library, which the loader binds to a program.",
    );
    type In = Vec<LinkInput>;
    type Out = SharedObject;
    type Options = LinkOptions;

    fn run(inputs: Vec<LinkInput>, options: &LinkOptions, cx: &Context) -> Result<SharedObject> {
        SharedObject::new(link(inputs, true, options, cx)?)
    }
}

fn link(
    given: Vec<LinkInput>,
    is_shared: bool,
    options: &LinkOptions,
    cx: &Context,
) -> Result<Executable> {
    let relocator = &*cx.target().service::<LinkerService>()?.0;
    let library = cx
        .target()
        .optional_service::<LibraryService>()
        .filter(|_| options.embedded_library)
        .map(|service| &*service.0);
    let name = inputs::program_name(&given);
    let inputs = inputs::complete(given, options, library, cx)?;
    let output = Output::choose(is_shared, &inputs.files, options)?;

    let mut program = resolve::resolve(inputs, output, options, relocator, library, cx)?;
    let library = library.filter(|_| !(is_shared && options.only_helpers));
    let boundaries = synthesize::add_symbols(&mut program, relocator.conventions())?;
    let versions = exports::decide(&mut program, options, library, cx)?;
    if !relocator.conventions().shrinks_code {
        direct::make_direct(&mut program, relocator, options.relax)?;
    }
    // Only glibc's start-up code and loader call the resolvers of indirect functions.
    let calls_resolvers = match output {
        Output::Static => program.find(Name::new("__rela_iplt_start")).is_some(),
        _ => library.is_none(),
    };
    collect::collect(
        &mut program,
        &boundaries,
        options.gc_sections,
        calls_resolvers,
        cx,
    )?;
    let unwind_index = unwind::prune(&mut program)?;
    let indirections = indirect::add(&mut program, calls_resolvers, relocator)?;
    let tables = output
        .is_dynamic()
        .then(|| dynamic::Tables::add(&mut program, &indirections, versions, options, relocator));
    let build_id = options
        .build_id
        .then(|| synthesize::add_build_id(&mut program));

    let mut image =
        place::Image::arrange(&program, relocator.conventions(), boundaries, options, cx);
    // The loader's tables have the same size wherever things are, so a rough layout tells it.
    if let Some(tables) = &tables {
        image.assign_addresses(&mut program)?;
        tables.fill(&mut program, &image, &indirections, relocator)?;
    }
    image.assign_addresses(&mut program)?;
    let bytes_saved = relax::relax(&mut program, &image, relocator, options.relax)?;
    if bytes_saved > 0 {
        image.assign_addresses(&mut program)?;
    }

    indirections.fill(&mut program, &image, relocator);
    if let Some(tables) = &tables {
        tables.fill(&mut program, &image, &indirections, relocator)?;
    }
    if let Some(index) = &unwind_index {
        index.fill(&mut program, &image)?;
    }
    let mut bytes = write::write(
        &program,
        &image,
        &indirections,
        tables.as_ref(),
        options.strip,
        relocator,
    )?;
    if let Some(note) = build_id {
        synthesize::fill_build_id(&mut bytes, note, &image);
    }
    Ok(Executable::linked(name, bytes, program, image, bytes_saved))
}
