//! The `infer-purity` pass: marks the functions that write no memory as `pure`, and those that
//! never return as `noreturn`. Values then survive calls to the first kind, and the paths to the
//! second are known to be cold. It knows the same of some functions of the C library.

use callpipe_analysis::{LibraryFunction, LibraryKind, options};
use callpipe_core::{About, Context, Name, Pass, Registration, Result, register};
use callpipe_ir::{Attribute, Effect, Exit, Function, Header, Inst, Module, Op, Terminator};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

struct InferPurity;

options! {
    /// Take a function such as `strlen` or `sin`, if a system header declares it, to be the library's.
    library: bool = true,
    /// How many calls up the facts are carried.
    depth: usize = 3,
}

register!(Registration::pass::<InferPurity>());

impl Pass for InferPurity {
    const ABOUT: About = About::new(
        "infer-purity",
        "Infers attributes: finds the functions that write no memory, or never return",
    );
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, cx: &Context) -> Result<Module> {
        let Module { header, functions } = &mut module;
        let callees: Vec<_> = functions
            .par_iter()
            .map(|function| callees(function, header))
            .collect();
        if options.library {
            mark_library_functions(header, &callees);
        }
        let mut news = None::<FxHashSet<Name>>;
        for _ in 0..options.depth {
            let examine = |(function, callees): (&mut Function, &Vec<(Name, bool)>)| {
                if news
                    .as_ref()
                    .is_some_and(|news| !callees.iter().any(|(name, _)| news.contains(name)))
                {
                    return None;
                }
                let never_returns = |(name, _): &(Name, bool)| {
                    header
                        .symbols
                        .get(name)
                        .is_some_and(|it| it.is(Attribute::NoReturn))
                };
                if callees.iter().any(never_returns) {
                    cut_after_calls_that_never_return(function, header);
                }
                let (symbol, attribute) = (
                    &header.symbols[&function.name],
                    attribute_of(function, header)?,
                );
                (symbol.is_definitive() && !symbol.is(attribute))
                    .then_some((function.name, attribute))
            };
            let found: Vec<_> = functions
                .par_iter_mut()
                .zip(&callees)
                .filter_map(examine)
                .collect();
            for &(name, attribute) in &found {
                cx.changed(header.symbols[&name].origin, attribute.name(), || {
                    format!("`{name}` is `{attribute}`")
                });
                header.symbols[&name].attributes.insert(attribute);
                header.revision += 1;
            }
            news = Some(found.into_iter().map(|(name, _)| name).collect());
        }
        Ok(module)
    }
}

/// The callee of each direct call, and whether that call is one of a library function.
fn callees(function: &Function, header: &Header) -> Vec<(Name, bool)> {
    let describe = |&(call, callee)| {
        (
            callee,
            LibraryFunction::called_by(function, header, call).is_some(),
        )
    };
    function.references().calls.iter().map(describe).collect()
}

fn mark_library_functions(header: &mut Header, callees: &[Vec<(Name, bool)>]) {
    let (known, others): (FxHashSet<_>, FxHashSet<_>) = callees
        .iter()
        .flatten()
        .partition(|&&(_, is_known)| is_known);
    for &(name, _) in known
        .into_iter()
        .filter(|&&(name, _): &&(Name, bool)| !others.contains(&(name, false)))
    {
        let attribute = match LibraryFunction::named(name, header).map(|known| known.kind) {
            Some(LibraryKind::Math) => Attribute::Math,
            Some(LibraryKind::Pure) => Attribute::Pure,
            _ => continue,
        };
        if let Some(symbol) = header
            .symbols
            .get_mut(&name)
            .filter(|symbol| !symbol.is(attribute))
        {
            symbol.attributes.insert(attribute);
            header.revision += 1;
        }
    }
}

fn cut_after_calls_that_never_return(function: &mut Function, header: &Header) {
    for index in 0..function.blocks().len() {
        let block = function.blocks()[index];
        let Some(call) = function
            .insts(block)
            .find(|&inst| function.calls(inst, header, Attribute::NoReturn))
        else {
            continue;
        };
        while let Some(later) = function.next(call) {
            function.remove(later);
        }
        if function.terminator(block).exit != Exit::Unreachable {
            function.set_terminator(block, Terminator::unreachable().at(function[call].origin));
        }
    }
    function.remove_unreachable_blocks();
}

/// An unused call of a pure function is dropped, so it must be sure to end. A loop that may not
/// holds an `endless`, which counts as a write.
fn attribute_of(function: &Function, header: &Header) -> Option<Attribute> {
    let ends_in = |exit: Exit| {
        function
            .blocks()
            .iter()
            .any(|&block| function.terminator(block).exit == exit)
    };
    if !ends_in(Exit::Return) {
        // Assembly may return by itself.
        let is_asm = |inst: Inst| function[inst].op == Op::Asm;
        return (!function.all_insts().any(is_asm)).then_some(Attribute::NoReturn);
    }
    let mut strongest = Effect::Pure;
    for inst in function.all_insts() {
        strongest = strongest.max(function.effect(inst, header));
        if strongest == Effect::Writes {
            return None;
        }
    }
    (!ends_in(Exit::Trap)).then_some(if strongest == Effect::Reads {
        Attribute::Pure
    } else {
        Attribute::Const
    })
}
