//! The `remove-unused` pass: drops the functions and data that no other file can name and that
//! nothing here refers to. After `inline`, that is most `static` functions.

use callpipe_core::{About, Context, Name, NoOptions, Pass, Registration, Result, register};
use callpipe_ir::{Contents, Module};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

struct RemoveUnused;

register!(Registration::pass::<RemoveUnused>());

impl Pass for RemoveUnused {
    const ABOUT: About = About::new(
        "remove-unused",
        "Global dead code elimination: removes functions and data that nothing refers to",
    );
    type In = Module;
    type Out = Module;
    type Options = NoOptions;

    fn run(mut module: Module, _: &NoOptions, cx: &Context) -> Result<Module> {
        let mut mentions: FxHashMap<Name, Vec<Name>> = module
            .functions
            .par_iter()
            .map(|function| (function.name, function.references().symbols().collect()))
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
            .filter(|(_, symbol)| symbol.is_root())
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
        for (name, symbol) in symbols {
            if symbol.contents != Contents::Declared && !used.contains(name) {
                cx.changed(symbol.origin, "removed", || {
                    format!("nothing refers to `{name}`")
                });
            }
        }
        module.retain_symbols(|name| used.contains(&name));
        Ok(module)
    }
}
