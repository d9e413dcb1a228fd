//! From LLVM's text to our IR.
//!
//! The file is cut into tokens, and its outline is parsed. Then each function goes straight from its
//! tokens to our IR, on any thread. Every value of LLVM's becomes a list of our scalars: one for each
//! member of an aggregate, lane of a vector or limb of a very wide integer.

mod attributes;
mod body;
mod cursor;
mod data;
mod operand;
mod outline;
mod poison;
mod promote;
mod scan;
mod signature;
mod types;

use callpipe_core::{Error, Name, Result, SourceFile, Target};
use callpipe_ir::{
    Attribute, Contents, Header, Linkage, Module, Platform, Position, Symbol, SymbolKind,
    Visibility,
};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::attributes::Groups;
use self::cursor::{Text, unsupported};
use self::operand::Operand;
use self::outline::{Definition, Global, Outline};
use self::scan::{Kind, Token};
use crate::machine::Machine;

/// What the translation of any function or variable may look up.
struct Unit<'a> {
    text: &'a Text<'a>,
    machine: Machine,
    platform: &'a Platform,
    groups: &'a Groups<'a>,
    /// Whether every `invoke` is a plain call.
    never_unwinds: bool,
    /// Each global with our name for it.
    globals: FxHashMap<&'a [u8], (Name, &'a Global<'a>)>,
    /// For each function, the blocks whose addresses are taken.
    labels: FxHashMap<&'a [u8], Vec<Token<'a>>>,
}

/// Reads a module of LLVM IR for `target`. The result has been verified, and is in SSA form.
pub fn read(file: &SourceFile, target: &Target, position: Position) -> Result<Module> {
    let machine = Machine::of(target)?;
    let text = Text::new(file, scan::scan(file)?);
    let outline = Outline::parse(&text, target, machine)?;
    let unit = Unit {
        text: &text,
        machine,
        platform: target.service()?,
        groups: &outline.groups,
        never_unwinds: is_rust_that_aborts(&outline.globals),
        globals: name_globals(&outline.globals)?,
        labels: find_labels(&text.tokens),
    };
    let mut header = Header {
        source: outline.source.clone().unwrap_or_else(|| file.name().into()),
        position,
        assembly: outline.assembly.clone(),
        ..Header::default()
    };
    // `-fno-builtin` marks the callers, but what we know of a name holds for the whole module.
    let has_builtins =
        !(outline.groups.values()).any(|facts| facts.attributes.contains(Attribute::NoLoopIdioms));
    let (lists, globals): (Vec<_>, Vec<_>) =
        (outline.globals.iter()).partition(|global| global.name.text.starts_with(b"llvm."));
    for global in &globals {
        let symbol = unit.symbol(global, position, has_builtins)?;
        header.symbols.insert(unit.name(global.name)?, symbol);
    }
    for list in lists {
        unit.apply_list(list, &mut header)?;
    }
    let mut functions: Vec<_> = (globals.par_iter())
        .filter_map(|global| match &global.definition {
            Definition::Code(code) => {
                Some((global.name.text, body::translate(&unit, global, code)))
            }
            _ => None,
        })
        .collect();
    // Unoptimised Rust carries much of its library along. What we lack matters only where it is used.
    if functions.iter().any(|(_, function)| function.is_err()) {
        let used = used_globals(&outline, &text.tokens);
        functions.retain(|(name, _)| used.contains(name));
        let used =
            FxHashSet::from_iter(used.iter().filter_map(|&it| Some(unit.globals.get(it)?.0)));
        header.symbols.retain(|name, _| used.contains(name));
    }
    let functions = functions.into_iter().map(|(_, function)| function);
    Ok(Module {
        functions: functions.collect::<Result<_>>()?,
        header,
    })
}

/// The globals that other files can see, and all that those lead to.
fn used_globals<'a>(outline: &Outline<'a>, tokens: &[Token<'a>]) -> FxHashSet<&'a [u8]> {
    let (mut extents, mut work) = (FxHashMap::default(), Vec::new());
    for (global, extent) in outline.globals.iter().zip(&outline.extents) {
        extents.insert(global.name.text, &tokens[extent.clone()]);
        if global.symbol.linkage != Linkage::Internal {
            work.push(global.name.text);
        }
    }
    let mut used = FxHashSet::default();
    while let Some(name) = work.pop() {
        if used.insert(name) {
            let own = extents.get(name).copied().unwrap_or_default().iter();
            work.extend(own.filter(|it| it.kind == Kind::Global).map(|it| it.text));
        }
    }
    used
}

fn name_globals<'a>(
    globals: &'a [Global<'a>],
) -> Result<FxHashMap<&'a [u8], (Name, &'a Global<'a>)>> {
    let spelled = |global: &Global| global.name.string().trim_start_matches('\x01').to_owned();
    let mut taken = FxHashSet::default();
    for global in globals {
        if !taken.insert(spelled(global)) {
            let message = format!("`@{}` is declared twice", global.name.string());
            return Err(Error::at(global.symbol.origin, message));
        }
    }
    let mut named = FxHashMap::default();
    for global in globals {
        let mut name = spelled(global);
        let is_unlisted = global.is_private && !name.starts_with(".L");
        // An intrinsic may become a call of the library, which must not find a function of this file.
        if is_unlisted || global.symbol.linkage == Linkage::Internal && body::may_call(&name) {
            name.insert_str(0, if is_unlisted { ".L" } else { "internal." });
            while !taken.insert(name.clone()) {
                name.push('_');
            }
        }
        named.insert(global.name.text, (Name::new(&name), global));
    }
    Ok(named)
}

/// Rust's libraries come compiled for unwinding, and keep their landing pads under `panic=abort`. No
/// panic unwinds if all the Rust code is in this module, and none of it calls the unwinder.
fn is_rust_that_aborts(globals: &[Global]) -> bool {
    let may_throw = |global: &Global| {
        let starts = ["_R", "_Z", "_Unwind_RaiseException", "__cxa_"].map(str::as_bytes);
        matches!(global.definition, Definition::Elsewhere)
            && starts
                .iter()
                .any(|start| global.name.text.starts_with(start))
    };
    let is_rust = |global: &Global| global.name.text == b"rust_eh_personality";
    globals.iter().any(is_rust) && !globals.iter().any(may_throw)
}

fn find_labels<'a>(tokens: &[Token<'a>]) -> FxHashMap<&'a [u8], Vec<Token<'a>>> {
    let (mut labels, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
    for window in tokens.windows(5) {
        if let [word, _, function, _, block] = window
            && function.kind == Kind::Global
            && word.is("blockaddress")
            && seen.insert((function.text, block.text))
        {
            labels.entry(function.text).or_default().push(*block);
        }
    }
    labels
}

impl<'a> Unit<'a> {
    fn global(&self, name: Token) -> Result<(Name, &'a Global<'a>)> {
        self.globals.get(name.text).copied().ok_or_else(|| {
            let message = format!("`@{}` is not declared", name.string());
            Error::at(self.text.origin(name), message)
        })
    }

    fn name(&self, name: Token) -> Result<Name> {
        self.global(name).map(|(name, _)| name)
    }

    /// The symbol for the address of a block.
    fn label(&self, function: Token, block: &[u8]) -> Result<Name> {
        let block = String::from_utf8_lossy(block);
        Ok(Name::new(&format!(
            ".L.{}.block.{block}",
            self.name(function)?
        )))
    }

    fn symbol(&self, global: &Global, position: Position, has_builtins: bool) -> Result<Symbol> {
        let mut symbol = global.symbol.clone();
        symbol.contents = match &global.definition {
            Definition::Elsewhere => Contents::Declared,
            Definition::Code(_) => Contents::Code,
            Definition::Data(ty, value) => Contents::Data(self.data(ty, value, symbol.origin)?),
            Definition::Alias(other) => {
                let (name, other) = self.global(*other)?;
                if let Definition::Elsewhere = other.definition {
                    return Err(Error::at(symbol.origin, "an alias must be of a definition"));
                }
                symbol.kind = other.symbol.kind;
                Contents::Alias(name)
            }
        };
        let is_function = symbol.kind == SymbolKind::Function;
        if symbol.contents == Contents::Declared {
            if is_function && has_builtins && !global.facts.is_not_builtin {
                symbol.attributes.insert(Attribute::Library);
            }
        } else if position == Position::Library
            && symbol.linkage == Linkage::External
            && symbol.visibility == Visibility::Default
        {
            symbol.attributes.insert(Attribute::Interposable);
        }
        Ok(symbol)
    }

    /// Gives symbols what `@llvm.used`, `@llvm.global_ctors` and their like say of them.
    fn apply_list(&self, list: &Global, header: &mut Header) -> Result<()> {
        let (name, origin) = (list.name.string(), list.symbol.origin);
        let Definition::Data(_, Operand::List(entries)) = &list.definition else {
            return Ok(());
        };
        let mut order = FxHashMap::default();
        for (index, entry) in entries.iter().enumerate() {
            let (priority, listed) = match entry {
                Operand::List(fields) if let [Operand::Number(first), second, ..] = &fields[..] => {
                    (u16::try_from(*first).ok(), second)
                }
                _ => (None, entry),
            };
            let refused = || unsupported(origin, format_args!("entry {} of `@{name}`", index + 1));
            let &Operand::Global(listed) = listed else {
                return Err(refused());
            };
            let listed = self.name(listed)?;
            let symbol = header.symbols.get_mut(&listed).ok_or_else(refused)?;
            let field = match name.as_str() {
                "llvm.global_ctors" => &mut symbol.constructor,
                "llvm.global_dtors" => &mut symbol.destructor,
                "llvm.used" | "llvm.compiler.used" => {
                    symbol.attributes.insert(Attribute::Used);
                    if name == "llvm.used" && symbol.contents != Contents::Declared {
                        symbol.attributes.insert(Attribute::Retain);
                    }
                    continue;
                }
                _ => return Err(unsupported(origin, format_args!("`@{name}`"))),
            };
            if field.is_some() || priority.is_none() || symbol.contents != Contents::Code {
                return Err(refused());
            }
            *field = priority;
            order.insert(listed, index);
        }
        // Those of one priority run in the order of their symbols.
        (header.symbols).sort_by_cached_key(|name, _| order.get(name).copied());
        Ok(())
    }
}
