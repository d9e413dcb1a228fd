//! The linker of callpipe: `link` makes an executable, `link-shared` a shared object, and
//! `link-partial` another object.
//!
//! Each phase reads what the earlier ones have returned, and answers one question:
//!
//! | Module | Question | Answer |
//! |---|---|---|
//! | `inputs`, `search` | Which files do the options name? | `Inputs` |
//! | `optimise` | If they hold IR, what does it compile to? | `Inputs` |
//! | `resolve` | Which of them are needed, and which definition does each name mean? | `Program` |
//! | `script` | What does a linker script define, keep and discard? | `Script` |
//! | `synthesize` | What must the linker define: common symbols, and those such as `_end`? | `Boundary` |
//! | `exports` | Which symbols does the loader get to see, and which may it replace? | `Exports` |
//! | `direct` | Which code need not go through a table after all? | |
//! | `collect` | Which sections can the program reach? | `Kept` |
//! | `unwind` | Which unwinding records still describe something? | `Index` |
//! | `indirect` | Which references go through the GOT, the PLT or a copy? | `Indirections` |
//! | `dynamic` | What does the loader need to be told? | `Tables` |
//! | `arrange` | Which sections belong together, and in what order? | `Arrangement` |
//! | `place` | At which address does each go? | `Image` |
//! | `relax` | Now that distances are known, which instructions can be shorter? | |
//! | `write` | What are the bytes, once every relocation is applied? | The file |
//!
//! No phase changes what it is given. One that adds a section or rewrites code also returns `Edit`s,
//! and the function `link` applies them.
//!
//! This crate knows no instruction set and no C library. A target provides a [`Relocator`], and a
//! library may provide a [`LibraryProvider`].

mod archive;
mod arrange;
mod collect;
mod constructors;
mod direct;
mod dynamic;
pub mod embedded;
mod executable;
mod exports;
mod indirect;
mod inputs;
mod optimise;
mod options;
mod partial;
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

use dynamic::Tables;
use indirect::{Indirections, Needs, StandIns};
use place::Image;
use script::Script;

pub use archive::{Archive, ArchivePass};
pub use executable::{Executable, imported_names};
pub use inputs::LinkInput;
pub use optimise::{IR_SECTION, OptimiserService, Outside, holds_ir};
pub use options::{LinkOptions, SectionOrder, Strip, Symbolic};
pub use partial::LinkPartial;
pub use program::Output;
pub use search::{Found, Search};
pub use services::{
    Addresses, Conventions, GotEntry, Knowledge, LibraryProvider, LibraryService, LinkerService,
    MemberForm, Plt, Reference, Region, RelocationError, Relocator, SlotKind,
};
pub use shared::{DynamicSymbol, Interface, SharedObject, Slot};
pub use write::relocate_debugging_sections;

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
    let script = Script::read(options, cx)?;
    let options = &script.amend(options);
    let mut inputs = inputs::complete(given, options, library, cx)?;
    for input in &mut inputs.files {
        if let LinkInput::Object(object) = input {
            script.load_flagless_sections(object);
        }
    }
    let output = Output::choose(is_shared, &inputs.files, options)?;
    script.check(output, options)?;
    let conventions = relocator.conventions();

    // What is in the program.
    let inputs = optimise::optimise(inputs, output, options, relocator, library, cx)?;
    let mut program = resolve::resolve(inputs, output, options, relocator, library, cx)?;
    let library = library.filter(|_| !(is_shared && options.only_helpers));
    program.apply(script.edits(&program));
    let (boundaries, edits) = synthesize::add_symbols(&program, conventions)?;
    program.apply(edits);
    let exports = exports::decide(&program, options, library, cx)?;
    program.apply(direct::make_direct(
        &program,
        &exports,
        relocator,
        options.relax,
    )?);
    // Only glibc's start-up code and loader call the resolvers of indirect functions.
    let calls_resolvers = match output {
        Output::Static => program.find(Name::new("__rela_iplt_start")).is_some(),
        _ => library.is_none(),
    };
    let kept = collect::collect(
        &program,
        &exports,
        &boundaries,
        options.gc_sections == Some(true),
        calls_resolvers,
        cx,
    )?;

    // The tables that it needs, as yet without addresses.
    let (unwind_index, edits) = unwind::prune(&program, &kept)?;
    program.apply(edits);
    let needs = Needs::find(&program, &exports, &kept, calls_resolvers, relocator)?;
    let (stand_ins, edits) = StandIns::choose(&program, &needs, conventions)?;
    program.apply(edits);
    let exports = exports.with_stand_ins(&program, &stand_ins);
    let (indirections, edits) = Indirections::new(&program, &kept, needs, stand_ins);
    program.apply(edits);
    let mut tables = None;
    if output.is_dynamic() {
        let (made, edits) = Tables::new(&program, &exports, &indirections, options, relocator);
        program.apply(edits);
        tables = Some(made);
    }
    if options.build_id {
        program.apply([synthesize::build_id()]);
    }

    // Where everything goes.
    let arrangement = arrange::arrange(&program, &kept, &script, options, cx);
    let place = |program: &_| Image::new(program, &arrangement, &boundaries, conventions, options);
    // The loader's tables have the same size wherever things are, so a rough layout tells it.
    if let Some(tables) = &tables {
        let rough = place(&program)?;
        program.apply(tables.contents(&program, &exports, &indirections, &rough, relocator)?);
    }
    let mut image = place(&program)?;
    let (bytes_saved, edits) = relax::relax(&program, &image, relocator, options.relax)?;
    program.apply(edits);
    if bytes_saved > 0 {
        image = place(&program)?;
    }
    if let Some(error) = image.script_error.take() {
        return Err(error);
    }

    // The bytes.
    program.apply(indirections.contents(&program, &exports, &image, relocator));
    if let Some(tables) = &tables {
        program.apply(tables.contents(&program, &exports, &indirections, &image, relocator)?);
    }
    program.apply(unwind_index.contents(&program, &image)?);
    let mut bytes = write::write(
        &program,
        &exports,
        &indirections,
        tables.as_ref(),
        &image,
        options.strip,
        relocator,
    )?;
    if options.build_id {
        synthesize::fill_build_id(&mut bytes, &program, &image);
    }
    Ok(Executable::linked(name, bytes, program, image, bytes_saved))
}
