//! The linker's part in link-time optimisation: finds the objects that the program needs, and what
//! the rest of it can reach. An [`OptimiserService`] does the compiling.

use callpipe_asm::Object;
use callpipe_core::{Context, Diagnostic, Name, Origin, Result};
use rustc_hash::FxHashSet;

use crate::inputs::{self, Inputs};
use crate::program::{Author, Output};
use crate::{LibraryProvider, LibraryService, LinkInput, LinkOptions, Relocator, resolve};

/// The section of an object that holds its IR.
pub const IR_SECTION: &str = ".callpipe.ir";

/// Takes all objects of a link in order, and gives them back with those that hold IR replaced.
pub struct OptimiserService(pub fn(Vec<Object>, &Outside, &Context) -> Vec<Object>);

/// Whether the object was compiled for link-time optimisation.
pub fn holds_ir(object: &Object) -> bool {
    (object.sections.iter()).any(|section| section.name.name.as_str() == IR_SECTION)
}

/// What some files of a link may do with the symbols of the others. The embedded library is not
/// among those files.
#[derive(Clone)]
pub struct Outside {
    /// The names that they use or define.
    pub names: FxHashSet<Name>,
    /// Whether the loader gets to see all that is not hidden.
    pub sees_exports: bool,
}

impl Outside {
    /// That of `given`, and of the files that `options` name. Each member of an archive counts, needed
    /// or not. With `wrap` there is no answer, as that works only on the uses between objects.
    pub fn of(
        given: Vec<LinkInput>,
        is_shared: bool,
        options: &LinkOptions,
        cx: &Context,
    ) -> Result<Option<Self>> {
        if !options.wrap.is_empty() {
            return Ok(None);
        }
        let library = cx.target().optional_service::<LibraryService>();
        let inputs = inputs::complete(given, options, library.map(|it| &*it.0), cx)?;
        let mut outside = Self::of_libraries(&inputs.files, &[], is_shared, options)?;
        for input in &inputs.files {
            if let LinkInput::Object(object) = input {
                outside.add(object);
            }
        }
        inputs.end_files.iter().for_each(|file| outside.add(file));
        Ok(Some(outside))
    }

    /// That of the options and of the libraries among `files`, without the members that are `taken`.
    fn of_libraries(
        files: &[LinkInput],
        taken: &[Object],
        is_shared: bool,
        options: &LinkOptions,
    ) -> Result<Self> {
        let roots = options.undefined.iter().chain([&options.entry]);
        let mut outside = Self {
            names: roots.map(|name| Name::new(name)).collect(),
            sees_exports: is_shared || options.export_dynamic,
        };
        let taken = FxHashSet::from_iter(taken.iter().map(|object| object.name));
        for file in files {
            match file {
                LinkInput::Object(_) => {}
                LinkInput::Archive(archive) => {
                    for member in archive.indexed_members() {
                        let member = archive.extract(member)?;
                        if !taken.contains(&member.name) {
                            outside.add(&member);
                        }
                    }
                }
                LinkInput::Shared(library) => {
                    let symbols = library.interface.symbols.iter();
                    outside.names.extend(symbols.map(|symbol| symbol.name));
                }
            }
        }
        Ok(outside)
    }

    /// Adds the names of one more object.
    pub fn add(&mut self, object: &Object) {
        let names = object.symbols.iter().filter_map(|it| it.global_name());
        self.names.extend(names);
    }
}

/// The inputs with their IR compiled, if they have any.
pub(crate) fn optimise(
    inputs: Inputs,
    output: Output,
    options: &LinkOptions,
    relocator: &dyn Relocator,
    embedded: Option<&dyn LibraryProvider>,
    cx: &Context,
) -> Result<Inputs> {
    let may_hold_ir = |input: &LinkInput| match input {
        LinkInput::Object(object) => holds_ir(object),
        LinkInput::Archive(archive) => archive.may_hold_ir(),
        LinkInput::Shared(_) => false,
    };
    let optimiser = cx.target().optional_service::<OptimiserService>();
    let Some(optimiser) = optimiser.filter(|_| options.lto && inputs.files.iter().any(may_hold_ir))
    else {
        return Ok(inputs);
    };
    if !options.wrap.is_empty() {
        let message = "link-time optimisation is left out, as it would hide calls from `--wrap`";
        cx.report(Diagnostic::warning(Origin::NONE, message));
        return Ok(inputs);
    }
    // The real link is still to come, and will report whatever is wrong.
    let quiet = Context::new(cx.session());
    let trial = resolve::resolve(inputs.clone(), output, options, relocator, embedded, &quiet);
    let Ok(program) = trial else {
        return Ok(inputs);
    };
    let own = (program.files.into_iter()).filter(|file| file.author == Author::User);
    let objects = Vec::from_iter(own.map(|file| file.object));
    let outside =
        Outside::of_libraries(&inputs.files, &objects, output == Output::Shared, options)?;
    let objects = optimiser.0(objects, &outside, cx).into_iter();
    // The new code may need a helper that the old did not.
    let libraries = (inputs.files.into_iter()).filter(|it| !matches!(it, LinkInput::Object(_)));
    Ok(Inputs {
        files: objects.map(LinkInput::Object).chain(libraries).collect(),
        end_files: Vec::new(),
        ..inputs
    })
}
