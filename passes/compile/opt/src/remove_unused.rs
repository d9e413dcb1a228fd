//! The `remove-unused` pass: drops the functions and data that no other file can name and that
//! nothing here refers to. After `inline`, that is most `static` functions.

use callpipe_core::{About, Context, Name, NoOptions, Pass, Registration, Result, register};
use callpipe_ir::{Attribute, Constant, Contents, Function, Linkage, Module, Symbol};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

struct RemoveUnused;

register!(Registration::pass::<RemoveUnused>());

impl Pass for RemoveUnused {
    const ABOUT: About = About::new(
        "remove-unused",
        "Removes functions and data that nothing refers to",
    );
    type In = Module;
    type Out = Module;
    type Options = NoOptions;

    fn run(mut module: Module, _: &NoOptions, _: &Context) -> Result<Module> {
        let mut mentions: FxHashMap<Name, Vec<Name>> = module
            .functions
            .par_iter()
            .map(|function| (function.name, references(function)))
            .collect();
        // Data may hold the address of a label, which only its function defines.
        mentions.extend(module.functions.iter().flat_map(|function| {
            function
                .labels
                .iter()
                .map(|&label| (label, vec![function.name]))
        }));

        let symbols = &module.header.symbols;
        let mut work: Vec<_> = symbols
            .iter()
            .filter(|(_, symbol)| is_root(symbol))
            .map(|(&name, _)| name)
            .collect();
        let mut used = FxHashSet::default();
        while let Some(name) = work.pop() {
            if used.insert(name) {
                match symbols.get(&name).map(|symbol| &symbol.contents) {
                    Some(Contents::Data(data)) => work.extend(data.references()),
                    Some(Contents::Alias(other)) => work.push(*other),
                    _ => work.extend(mentions.get(&name).into_iter().flatten()),
                }
            }
        }
        module.retain_symbols(|name| used.contains(&name));
        Ok(module)
    }
}

/// Whether something outside the module's code and data can use the symbol.
pub(crate) fn is_root(symbol: &Symbol) -> bool {
    let is_exported = !matches!(symbol.linkage, Linkage::Internal | Linkage::InlineOnly)
        && symbol.contents != Contents::Declared;
    is_exported
        || symbol.is(Attribute::Used)
        || symbol.constructor.is_some()
        || symbol.destructor.is_some()
}

/// The symbol of each operand of `function` that is one.
pub(crate) fn references(function: &Function) -> Vec<Name> {
    let mut names = Vec::new();
    function.for_each_use(|value| {
        if let Some(Constant::Symbol(name, _)) = function.as_constant(value) {
            names.push(name);
        }
    });
    names
}
