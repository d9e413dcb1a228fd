//! The `internalize` pass: gives internal linkage to each definition that nothing outside the module
//! uses. `propagate`, `inline` and `remove-unused` then see every use of it.
//!
//! ```text
//!   function @helper(i32 %x)     =>     internal function @helper(i32 %x)
//! ```
//!
//! A module cannot tell what else will be linked, so the pass does nothing until it is told.

use callpipe_analysis::options;
use callpipe_core::pipeline::{Selector, Setting};
use callpipe_core::{About, Context, Name, Pass, Pipeline, Registration, Result, register};
use callpipe_ir::{Attribute, Contents, Detail, Linkage, Module, Symbol, Visibility};
use callpipe_link::{LibraryService, Outside};
use rustc_hash::FxHashSet;

/// The name of the pass.
pub const INTERNALIZE: &str = "internalize";

struct Internalize;

options! {
    /// The names that other files use. Unset, nothing is changed. A run that goes on to `link` sets
    /// it from that pass's other inputs. The C library's names, `main`, and those that start with `_`
    /// always stay.
    keep: Option<Vec<String>> = None,
    /// Keeps all but hidden symbols too, as a shared library must.
    keep_visible: bool = false,
}

register!(Registration::pass::<Internalize>());

/// Tells the pass in `pipeline` what the rest of the program can reach.
pub fn internalize_all_but(outside: &Outside, pipeline: &mut Pipeline) -> Result<()> {
    let mut names = Vec::from_iter(outside.names.iter().map(|name| name.as_str()));
    names.sort_unstable();
    let pass = Selector::parse(INTERNALIZE)?;
    pipeline.set(&pass, &Setting::new("keep", names))?;
    pipeline.set(&pass, &Setting::new("keep-visible", outside.sees_exports))
}

impl Pass for Internalize {
    const ABOUT: About = About::new(
        INTERNALIZE,
        "Makes `static` what no other file of the program uses",
    );
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, cx: &Context) -> Result<Module> {
        let (Some(keep), Some(mut kept)) = (&options.keep, words_of_assembly(&module)) else {
            return Ok(module);
        };
        kept.extend(keep.iter().map(|name| Name::new(name)));
        // The library may use the program's `malloc`, and later passes may add a call of `memcpy`.
        let library = cx.target().optional_service::<LibraryService>();
        let is_reserved = |name: Name| {
            name.as_str() == "main"
                || name.as_str().starts_with('_')
                || library.is_some_and(|library| library.0.defines(name))
        };
        for (&name, symbol) in &mut module.header.symbols {
            let is_visible = options.keep_visible && symbol.visibility != Visibility::Hidden;
            if can_be_internal(symbol) && !is_visible && !kept.contains(&name) && !is_reserved(name)
            {
                cx.changed(symbol.origin, "internalized", || {
                    format!("no other file uses `{name}`")
                });
                symbol.attributes.remove(Attribute::Interposable);
                (symbol.linkage, symbol.visibility) = (Linkage::Internal, Visibility::Default);
                module.header.revision += 1;
            }
        }
        Ok(module)
    }
}

/// What is in a section of the user's may be found by that section's bounds.
fn can_be_internal(symbol: &Symbol) -> bool {
    !matches!(symbol.linkage, Linkage::Internal | Linkage::InlineOnly)
        && symbol.contents != Contents::Declared
        && symbol.section.is_none()
        && !symbol.is(Attribute::Used)
        && !symbol.is(Attribute::Retain)
}

/// Each word that may name a symbol, unless the assembly can make names that are not written in it.
fn words_of_assembly(module: &Module) -> Option<FxHashSet<Name>> {
    let statements = module.functions.iter().flat_map(|function| {
        (function.all_insts()).filter_map(|inst| match &function[inst].detail {
            Detail::Asm(asm) => Some(&asm.template),
            _ => None,
        })
    });
    let mut words = FxHashSet::default();
    for text in statements.chain(module.header.assembly.iter().map(|(text, _)| text)) {
        if [".macro", ".irp", ".include"]
            .iter()
            .any(|it| text.contains(it))
        {
            return None;
        }
        // `$` may be a part of a name, or mark an immediate.
        for marks in ["_.", "_.$"] {
            let is_gap = |c: char| !c.is_alphanumeric() && !marks.contains(c);
            words.extend(text.split(is_gap).map(Name::new));
        }
    }
    Some(words)
}
