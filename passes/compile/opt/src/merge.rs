//! The `merge` pass: joins the IR of all files into one module, so that later passes can inline
//! and propagate across them.
//!
//! It resolves names as the linker would. Exported symbols stay exported, since assembly, objects
//! and the C library may refer to them.

use callpipe_core::{
    About, Context, Diagnostic, Error, Name, NoOptions, Pass, Registration, Result, register,
};
use callpipe_ir::{
    Constant, Contents, Exit, Function, Item, Linkage, Module, Substitution, Symbol,
};
use rustc_hash::{FxHashMap, FxHashSet};

struct Merge;

register!(Registration::pass::<Merge>());

impl Pass for Merge {
    const ABOUT: About = About::new("merge", "Joins the IR of all files into one module");
    type In = Vec<Module>;
    type Out = Module;
    type Options = NoOptions;

    fn run(mut modules: Vec<Module>, _: &NoOptions, _: &Context) -> Result<Module> {
        make_private_names_unique(&mut modules);
        let symbols = modules
            .iter()
            .flat_map(|module| module.header.symbols.values());
        let aliased: FxHashSet<_> = symbols
            .filter_map(|symbol| {
                if let Contents::Alias(name) = symbol.contents {
                    Some(name)
                } else {
                    None
                }
            })
            .collect();
        let mut modules = modules.into_iter();
        let mut merged = modules.next().expect("a join has an input");
        for mut module in modules {
            merged.header.position = merged.header.position.max(module.header.position);
            let mut losers = FxHashSet::default();
            let mut replaced = FxHashSet::default();
            for (name, symbol) in module.header.symbols {
                let Some(existing) = merged.header.symbols.get_mut(&name) else {
                    merged.header.symbols.insert(name, symbol);
                    continue;
                };
                if is_strong(existing) && is_strong(&symbol) {
                    let error =
                        Diagnostic::error(symbol.origin, format!("`{name}` is defined twice"));
                    return Err(error
                        .note(existing.origin, "it is first defined here")
                        .into());
                } else if aliased.contains(&name)
                    && [&*existing, &symbol]
                        .iter()
                        .all(|each| each.contents != Contents::Declared)
                {
                    // The alias would have to keep naming the definition that loses.
                    return Err(Error::at(
                        symbol.origin,
                        format!(
                            "`merge` cannot choose between definitions of `{name}`, which has an alias"
                        ),
                    ));
                } else if rank(&symbol) > rank(existing) {
                    *existing = symbol;
                    replaced.insert(name);
                } else {
                    losers.insert(name);
                }
            }
            merged
                .functions
                .retain(|function| !replaced.contains(&function.name));
            merged.functions.extend(
                module
                    .functions
                    .into_iter()
                    .filter(|function| !losers.contains(&function.name)),
            );
            merged.header.assembly.append(&mut module.header.assembly);
            if let Some(unit) = &mut merged.header.debug {
                unit.functions.retain(|name, _| !replaced.contains(name));
            }
            match (&mut merged.header.debug, module.header.debug) {
                (Some(unit), Some(other)) => unit.absorb(*other),
                (unit @ None, other) => *unit = other,
                (Some(_), None) => {}
            }
        }
        Ok(merged)
    }
}

fn is_strong(symbol: &Symbol) -> bool {
    symbol.linkage == Linkage::External && symbol.contents != Contents::Declared
}

/// Of two symbols with one name, the higher wins; of two common ones, the larger.
fn rank(symbol: &Symbol) -> (u8, u64) {
    match (symbol.linkage, &symbol.contents) {
        (Linkage::Weak, Contents::Declared) => (0, 0),
        (_, Contents::Declared) => (1, 0),
        (Linkage::InlineOnly, _) => (2, 0),
        (Linkage::Weak, _) => (3, 0),
        (Linkage::Common, Contents::Data(data)) => (4, data.size(8)),
        _ => (5, 0),
    }
}

/// Adds the file's number to each internal symbol or label whose name another file mentions too.
fn make_private_names_unique(modules: &mut [Module]) {
    let private = |module: &Module| -> Vec<Name> {
        let internal = module
            .header
            .symbols
            .iter()
            .filter(|(_, symbol)| symbol.linkage == Linkage::Internal)
            .map(|(&name, _)| name);
        internal
            .chain(
                module
                    .functions
                    .iter()
                    .flat_map(|function| function.labels.iter().copied()),
            )
            .collect()
    };
    let mut files_using = FxHashMap::<Name, u32>::default();
    for module in &*modules {
        let mut names: FxHashSet<_> = module
            .header
            .symbols
            .keys()
            .copied()
            .chain(private(module))
            .collect();
        names.extend(
            module
                .functions
                .iter()
                .flat_map(crate::remove_unused::references),
        );
        names
            .into_iter()
            .for_each(|name| *files_using.entry(name).or_default() += 1);
    }
    for (number, module) in (1..).zip(modules) {
        let clashing = private(module)
            .into_iter()
            .filter(|name| files_using[name] > 1);
        let new_names: FxHashMap<_, _> = clashing
            .map(|name| (name, Name::new(&format!("{name}.file{number}"))))
            .collect();
        rename(module, &|name| *name = *new_names.get(name).unwrap_or(name));
    }
}

fn rename(module: &mut Module, change: &impl Fn(&mut Name)) {
    for (mut name, mut symbol) in std::mem::take(&mut module.header.symbols) {
        change(&mut name);
        match &mut symbol.contents {
            Contents::Alias(other) => change(other),
            Contents::Data(data) => data.0.iter_mut().for_each(|item| match item {
                Item::Address(name, _) => change(name),
                Item::Difference { plus, minus, .. } => [plus, minus].into_iter().for_each(change),
                Item::Numbers { .. } | Item::Zeros(_) => {}
            }),
            Contents::Code | Contents::Declared => {}
        }
        module.header.symbols.insert(name, symbol);
    }
    if let Some(unit) = &mut module.header.debug {
        unit.rename(change);
    }
    module
        .functions
        .iter_mut()
        .for_each(|function| rename_in(function, change));
}

fn rename_in(function: &mut Function, change: &impl Fn(&mut Name)) {
    change(&mut function.name);
    function.labels.iter_mut().for_each(change);
    for block in function.blocks().to_vec() {
        if let Exit::IndirectJump(labels) = &mut function.terminator_mut(block).exit {
            labels.iter_mut().for_each(change);
        }
    }
    let mut used = Vec::new();
    function.for_each_use(|value| used.push(value));
    let mut substitution = Substitution::default();
    for value in used {
        if let Some(Constant::Symbol(mut name, offset)) = function.as_constant(value) {
            change(&mut name);
            substitution.replace(
                value,
                function.constant(function.pointer_type(), Constant::Symbol(name, offset)),
            );
        }
    }
    substitution.apply(function);
}
