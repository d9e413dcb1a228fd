//! The `infer-purity` pass: marks the functions that write no memory as `pure`, and those that
//! never return as `noreturn`. Values then survive calls to the first kind, and the paths to the
//! second are known to be cold. It knows the same of some functions of the C library.

use callpipe_core::{About, Context, Name, Pass, Registration, Result, register};
use callpipe_ir::{Attribute, Contents, Effect, Exit, Function, Header, Module, Op, Terminator};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each round carries the facts one call further up.
const ROUNDS: usize = 3;

/// With their `f` and `l` forms. They take and give only numbers (C17 7.12).
const MATH_FUNCTIONS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 \
    expm1 floor fmax fmin fmod hypot ldexp log log10 log1p log2 pow round sin sinh sqrt tan tanh trunc";

const PURE_FUNCTIONS: &str =
    "memchr memcmp strchr strcmp strcspn strlen strncmp strpbrk strrchr strspn strstr";

struct InferPurity;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// Take a function such as `strlen` or `sin`, if it is only declared, to be the library's.
    library: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { library: true }
    }
}

register!(Registration::pass::<InferPurity>());

impl Pass for InferPurity {
    const ABOUT: About = About::new(
        "infer-purity",
        "Finds the functions that write no memory, or never return",
    );
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, _: &Context) -> Result<Module> {
        let Module { header, functions } = &mut module;
        if options.library {
            mark_library_functions(header);
        }
        for _ in 0..ROUNDS {
            let examine = |function: &mut Function| {
                cut_after_calls_that_never_return(function, header);
                let symbol = &header.symbols[&function.name];
                attribute_of(function, header)
                    .filter(|&attribute| symbol.is_definitive() && !symbol.is(attribute))
                    .map(|attribute| (function.name, attribute))
            };
            let found: Vec<_> = functions.par_iter_mut().filter_map(examine).collect();
            if found.is_empty() {
                break;
            }
            header.revision += 1;
            found
                .into_iter()
                .for_each(|(name, attribute)| header.symbols[&name].attributes.insert(attribute));
        }
        Ok(module)
    }
}

fn mark_library_functions(header: &mut Header) {
    let math = MATH_FUNCTIONS
        .split_whitespace()
        .flat_map(|name| ["", "f", "l"].map(|suffix| (format!("{name}{suffix}"), Attribute::Math)));
    let pure = PURE_FUNCTIONS
        .split_whitespace()
        .map(|name| (name.into(), Attribute::Pure));
    for (name, attribute) in math.chain(pure) {
        if let Some(symbol) = header.symbols.get_mut(&Name::new(&name))
            && symbol.contents == Contents::Declared
            && !symbol.is(attribute)
        {
            symbol.attributes.insert(attribute);
            header.revision += 1;
        }
    }
}

fn cut_after_calls_that_never_return(function: &mut Function, header: &Header) {
    for index in 0..function.blocks().len() {
        let block = function.blocks()[index];
        let never_returns = |&inst: &_| {
            function
                .callee(inst)
                .and_then(|name| header.symbols.get(&name))
                .is_some_and(|callee| callee.is(Attribute::NoReturn))
        };
        let call = function.insts(block).find(never_returns);
        if let Some(call) = call.filter(|&call| {
            function.next(call).is_some() || function.terminator(block).exit != Exit::Unreachable
        }) {
            function.split_after(call);
            function.set_terminator(block, Terminator::unreachable().at(function[call].origin));
        }
    }
    function.remove_unreachable_blocks();
}

fn attribute_of(function: &Function, header: &Header) -> Option<Attribute> {
    let exits = || {
        function
            .blocks()
            .iter()
            .map(|&block| &function.terminator(block).exit)
    };
    if !exits().any(|exit| *exit == Exit::Return) {
        // Assembly may return by itself.
        return function
            .all_insts()
            .all(|inst| function[inst].op != Op::Asm)
            .then_some(Attribute::NoReturn);
    }
    // An unused call of a pure function is dropped, so it must be sure to end. A loop that has a
    // way out may be assumed to (C17 6.8.5p6), unless it was written with a constant condition,
    // which the IR no longer shows; so only loops that each can be left are trusted.
    let loops = function.loops();
    let can_be_left = |each| {
        loops.blocks(each).iter().any(|&block| {
            function
                .terminator(block)
                .successors()
                .any(|to| !loops.contains(each, to))
        })
    };
    let mut strongest = Effect::Pure;
    for inst in function.all_insts() {
        strongest = strongest.max(function.effect(inst, header));
        if strongest == Effect::Writes {
            return None;
        }
    }
    let ends = exits().all(|exit| *exit != Exit::Trap) && loops.all().all(can_be_left);
    ends.then_some(if strongest == Effect::Reads {
        Attribute::Pure
    } else {
        Attribute::Const
    })
}
