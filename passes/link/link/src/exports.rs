//! Decides which symbols the loader gets to see, and which it may replace.
//!
//! The loader binds a name to the first definition that it finds, and looks in the executable
//! first. So a shared object's own definitions are *preemptible*: even its own code must reach them
//! through a slot that the loader fills. An executable's never are.

use callpipe_asm::{SymbolKind, Visibility};
use callpipe_core::{Context, Diagnostic, Error, Name, Origin, Result};
use rustc_hash::FxHashSet;

use crate::inputs::read_file;
use crate::program::{Author, Library, Output, Program};
use crate::version_script::{Scope, Version, VersionScript};
use crate::{LibraryProvider, LinkOptions, Symbolic};

/// Marks the globals, and gives the versions that the output defines.
pub(crate) fn decide(
    program: &mut Program,
    options: &LinkOptions,
    embedded: Option<&dyn LibraryProvider>,
    cx: &Context,
) -> Result<Vec<Version>> {
    let mut script = VersionScript::default();
    for path in &options.version_scripts {
        script.read(&*read_file(path, cx)?)?;
    }
    if !program.output.is_dynamic() {
        return Ok(Vec::new());
    }
    let is_shared = program.output == Output::Shared;
    let symbols = program
        .libraries
        .iter()
        .flat_map(|library| &library.interface.symbols);
    let mentioned: FxHashSet<_> = symbols.map(|symbol| symbol.name).collect();
    for index in 0..program.globals.len() {
        let global = &program.globals[index];
        let (name, visibility) = (global.name, global.visibility);
        let Some(id) = global.definition else {
            let is_embedded = || embedded.is_some_and(|embedded| embedded.defines(name));
            let may_be_missing =
                !global.is_needed || is_shared && (options.allow_undefined || is_embedded());
            program.globals[index].is_preemptible =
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
            let global = &mut program.globals[index];
            (global.is_exported, global.version) = (true, version);
            global.is_preemptible = is_shared && visibility == Visibility::Default && !is_symbolic;
        }
    }
    if !options.allow_undefined_in_libraries.unwrap_or(is_shared) {
        check_libraries(program, embedded)?;
    }
    Ok(script.versions)
}

/// Finds a symbol that the loader would miss. Only a library whose own libraries are all in the
/// link can be judged.
fn check_libraries(program: &Program, embedded: Option<&dyn LibraryProvider>) -> Result<()> {
    let libraries = &program.libraries;
    let exports = libraries
        .iter()
        .flat_map(|library| library.interface.exports());
    let offered: FxHashSet<_> = exports.map(|symbol| symbol.name).collect();
    let is_defined = |name: Name| {
        offered.contains(&name)
            || program
                .find(name)
                .is_some_and(|global| program.globals[global as usize].is_exported)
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
