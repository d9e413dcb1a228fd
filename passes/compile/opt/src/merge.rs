//! The `merge` pass: joins the IR of all files into one module, so that later passes can inline
//! and propagate across them.
//!
//! It resolves names as the linker would. Exported symbols stay exported, since assembly, objects
//! and the C library may refer to them; `internalize` can tell.

use std::sync::Arc;

use callpipe_core::{
    About, Context, Diagnostic, Error, Name, NoOptions, Pass, Registration, Result, register,
};
use callpipe_ir::{
    Attribute, Constant, Contents, Detail, Exit, Function, Item, Linkage, Module, Op, Substitution,
    Symbol,
};
use rustc_hash::{FxHashMap, FxHashSet};

struct Merge;

register!(Registration::pass::<Merge>());

impl Pass for Merge {
    const ABOUT: About = About::new(
        "merge",
        "Joins the IR of all files into one module, for link-time optimisation",
    );
    type In = Vec<Module>;
    type Out = Module;
    type Options = NoOptions;

    fn run(mut modules: Vec<Module>, _: &NoOptions, cx: &Context) -> Result<Module> {
        modules.iter_mut().for_each(Module::forget_footprints);
        make_private_names_unique(&mut modules, cx)?;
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
///
/// Assembly may name a symbol. Then the text must change as well, which is safe only if the symbol
/// is marked `used`: otherwise the word may be a register's name.
fn make_private_names_unique(modules: &mut [Module], cx: &Context) -> Result<()> {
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
        for function in &module.functions {
            names.extend(function.references().symbols());
        }
        names
            .into_iter()
            .for_each(|name| *files_using.entry(name).or_default() += 1);
    }
    let mut taken: FxHashSet<Name> = FxHashSet::default();
    for module in &*modules {
        let own: FxHashSet<_> = private(module).into_iter().collect();
        let mentioned = module
            .functions
            .iter()
            .flat_map(|function| Vec::from_iter(function.references().symbols()))
            .chain(module.header.symbols.keys().copied());
        taken.extend(mentioned.filter(|name| !own.contains(name)));
    }
    for (number, module) in (1..).zip(modules) {
        let mut in_assembly = FxHashSet::default();
        edit_assembly(module, |word| {
            in_assembly.insert(word);
            None
        });
        let mut new_names = FxHashMap::default();
        for name in private(module)
            .into_iter()
            .filter(|name| files_using[name] > 1)
        {
            if in_assembly.contains(&name)
                && let Some(symbol) = module.header.symbols.get(&name)
            {
                if taken.insert(name) {
                    continue;
                } else if !symbol.is(Attribute::Used) {
                    let message = format!("`merge` must rename `{name}`, which assembly may name");
                    let help = "mark it `__attribute__((used))` if assembly does, or else give it another name";
                    return Err(Diagnostic::error(symbol.origin, message).help(help).into());
                }
            }
            new_names.insert(name, Name::new(&format!("{name}.file{number}")));
        }
        cx.count("renamed", new_names.len());
        edit_assembly(module, |word| new_names.get(&word).copied());
        rename(module, &|name| *name = *new_names.get(name).unwrap_or(name));
    }
    Ok(())
}

/// Calls `edit` on each word of a module's assembly that may be a symbol, and puts in what it gives.
fn edit_assembly(module: &mut Module, mut edit: impl FnMut(Name) -> Option<Name>) {
    for (text, _) in &mut module.header.assembly {
        *text = edit_symbols(text, &mut edit);
    }
    for function in &mut module.functions {
        for inst in function
            .all_insts()
            .filter(|&inst| function[inst].op == Op::Asm)
            .collect::<Vec<_>>()
        {
            if let Detail::Asm(asm) = &mut function.instruction_mut(inst).detail {
                Arc::make_mut(asm).template = edit_symbols(&asm.template, &mut edit);
            }
        }
    }
}

/// Mnemonics, strings, and words after `%` or `@` are no symbols.
fn edit_symbols(text: &str, edit: &mut impl FnMut(Name) -> Option<Name>) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || "_.".contains(c);
    let (mut edited, mut has_mnemonic, mut is_quoted) = (String::new(), false, false);
    for piece in text.split_inclusive(|c| !is_in_word(c)) {
        let (word, end) = piece.split_at(piece.trim_end_matches(|c| !is_in_word(c)).len());
        let is_symbol = !word.is_empty()
            && !is_quoted
            && (has_mnemonic || end == ":")
            && !edited.ends_with(['%', '@']);
        edited += is_symbol
            .then(|| edit(Name::new(word)))
            .flatten()
            .map_or(word, |new| new.as_str());
        is_quoted ^= end == "\"" && !edited.ends_with('\\');
        has_mnemonic =
            !matches!(end, "\n" | ";") && (has_mnemonic || !word.is_empty() && end != ":");
        edited += end;
    }
    edited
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
