//! Decides which symbols the loader gets to see, and which it may replace.
//!
//! The loader binds a name to the first definition that it finds, and looks in the executable
//! first. So a shared object's own definitions are *preemptible*: even its own code must reach them
//! through a slot that the loader fills. An executable's never are.

use callpipe_asm::{SymbolKind, Visibility};
use callpipe_core::{Context, Diagnostic, Error, Name, Origin, Result};
use rustc_hash::FxHashSet;

use crate::indirect::StandIns;
use crate::inputs::read_file;
use crate::program::{Author, Library, Output, Program, Referent};
use crate::version_script::{Scope, Version, VersionScript};
use crate::{LibraryProvider, LinkOptions, Symbolic};

/// What the loader has to do with one global.
#[derive(Clone, Copy, Default)]
pub(crate) struct Exposure {
    /// Whether the output defines it for other shared objects.
    pub is_exported: bool,
    /// Whether only the loader can tell which definition it means.
    pub is_preemptible: bool,
    /// The version under which it is exported.
    pub version: Option<Name>,
}

/// What has been decided for all of them.
#[derive(Default)]
pub(crate) struct Exports {
    /// For each global. Any beyond the end is none of the loader's business.
    globals: Vec<Exposure>,
    /// The versions that the output defines.
    pub versions: Vec<Version>,
}

impl Exports {
    #[inline]
    pub fn of(&self, global: u32) -> Exposure {
        self.globals
            .get(global as usize)
            .copied()
            .unwrap_or_default()
    }

    /// The global that a referent is, if only the loader can tell what it means.
    #[inline]
    pub fn preemptible(&self, referent: Referent) -> Option<u32> {
        match referent {
            Referent::Global(global) if self.of(global).is_preemptible => Some(global),
            _ => None,
        }
    }

    /// Whether a referent is an indirect function that the output itself must have resolved.
    #[inline]
    pub fn is_own_indirect_function(&self, program: &Program, referent: Referent) -> bool {
        let is_indirect = |id| program.symbol(id).kind == SymbolKind::IndirectFunction;
        program.meaning(referent).is_some_and(is_indirect) && self.preemptible(referent).is_none()
    }

    /// The same once the executable stands in for some imports. Their addresses are then known, and
    /// the libraries must be told of the copies.
    pub fn with_stand_ins(mut self, program: &Program, stand_ins: &StandIns) -> Exports {
        self.globals
            .resize(program.globals.len(), Exposure::default());
        for &function in &stand_ins.functions {
            self.globals[function as usize].is_preemptible = false;
        }
        for copy in stand_ins
            .copy_names
            .iter()
            .filter_map(|&name| program.find(name))
        {
            let exposure = &mut self.globals[copy as usize];
            (exposure.is_exported, exposure.is_preemptible) = (true, false);
        }
        self
    }
}

pub(crate) fn decide(
    program: &Program,
    options: &LinkOptions,
    embedded: Option<&dyn LibraryProvider>,
    cx: &Context,
) -> Result<Exports> {
    let mut script = VersionScript::default();
    for path in &options.version_scripts {
        script.read(&*read_file(path, cx)?)?;
    }
    if !program.output.is_dynamic() {
        return Ok(Exports::default());
    }
    let is_shared = program.output == Output::Shared;
    let symbols = program
        .libraries
        .iter()
        .flat_map(|library| &library.interface.symbols);
    let mentioned: FxHashSet<_> = symbols.map(|symbol| symbol.name).collect();
    let mut globals = vec![Exposure::default(); program.globals.len()];
    for (global, exposure) in program.globals.iter().zip(&mut globals) {
        let (name, visibility) = (global.name, global.visibility);
        let Some(id) = global.definition else {
            let is_embedded = || embedded.is_some_and(|embedded| embedded.defines(name));
            let may_be_missing =
                !global.is_needed || is_shared && (options.allow_undefined || is_embedded());
            exposure.is_preemptible =
                visibility == Visibility::Default && (global.import.is_some() || may_be_missing);
            continue;
        };
        let symbol = *program.symbol(id);
        let scope = match symbol
            .global_name()
            .and_then(|name| name.as_str().rsplit_once('@'))
        {
            Some((_, version)) if script.defines(Name::new(version)) => {
                Scope::Global(Some(Name::new(version)))
            }
            Some(_) if is_shared => {
                let message = format!("no version script defines the version of `{}`", symbol.name);
                return Err(Error::at(symbol.origin, message));
            }
            // A shared object keeps its helpers to itself. The C library must always be able to call
            // an executable's start-up code.
            _ if program.files[id.file as usize].author == Author::EmbeddedLibrary => {
                if is_shared {
                    Scope::Local
                } else {
                    Scope::Global(None)
                }
            }
            _ => script.scope_of(name),
        };
        let is_asked_for = is_shared
            || options.export_dynamic
            || mentioned.contains(&name)
            || embedded.is_some_and(|embedded| embedded.defines(name));
        if let (Scope::Global(version), Visibility::Default | Visibility::Protected, true) =
            (scope, visibility, is_asked_for)
        {
            let is_symbolic = match options.symbolic {
                Symbolic::None => false,
                Symbolic::Functions => symbol.kind == SymbolKind::Function,
                Symbolic::All => true,
            };
            *exposure = Exposure {
                is_exported: true,
                is_preemptible: is_shared && visibility == Visibility::Default && !is_symbolic,
                version,
            };
        }
    }
    let exports = Exports {
        globals,
        versions: script.versions,
    };
    if !options.allow_undefined_in_libraries.unwrap_or(is_shared) {
        check_libraries(program, &exports, embedded)?;
    }
    Ok(exports)
}

/// Finds a symbol that the loader would miss. Only a library whose own libraries are all in the
/// link can be judged.
fn check_libraries(
    program: &Program,
    exports: &Exports,
    embedded: Option<&dyn LibraryProvider>,
) -> Result<()> {
    let libraries = &program.libraries;
    let offers = libraries
        .iter()
        .flat_map(|library| library.interface.exports());
    let offered: FxHashSet<_> = offers.map(|symbol| symbol.name).collect();
    let is_defined = |name: Name| {
        offered.contains(&name)
            || program
                .find(name)
                .is_some_and(|global| exports.of(global).is_exported)
            || embedded.is_some_and(|embedded| embedded.defines(name))
    };
    let is_known = |name: &Name| libraries.iter().any(|library| library.name == *name);
    let can_be_judged =
        |library: &&Library| library.is_needed && library.interface.needed.iter().all(is_known);
    for library in libraries.iter().filter(can_be_judged) {
        if let Some(symbol) = library
            .interface
            .imports()
            .find(|symbol| !symbol.is_weak && !is_defined(symbol.name))
        {
            let problem = if program.definition_of(symbol.name).is_some() {
                "is hidden from shared objects"
            } else {
                "is not defined"
            };
            return Err(
                Diagnostic::error(Origin::NONE, format!("`{}` {problem}", symbol.name))
                    .note(
                        Origin::NONE,
                        format!("`{}` uses it", library.path.display()),
                    )
                    .into(),
            );
        }
    }
    Ok(())
}
