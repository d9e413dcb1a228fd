//! The `propagate` pass: carries constants from one function to another.
//!
//! - A parameter of a `static` function that every call gives the same constant becomes that
//!   constant, and no call passes a parameter that is not used.
//! - A `static` variable that is only ever loaded becomes a constant, so `fold` can read it.

use callpipe_core::{About, Context, Name, NoOptions, Pass, Registration, Result, register};
use callpipe_ir::{
    Constant, Contents, Function, Inst, Linkage, Module, Parameter, SSA, SymbolKind,
};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

struct Propagate;

register!(Registration::pass::<Propagate>());

impl Pass for Propagate {
    const ABOUT: About = About::new(
        "propagate",
        "Interprocedural constant propagation: carries constant arguments and unchanged variables into functions",
    )
    .requires(&[SSA]);
    type In = Module;
    type Out = Module;
    type Options = NoOptions;

    fn run(mut module: Module, _: &NoOptions, cx: &Context) -> Result<Module> {
        let Module { header, functions } = &mut module;
        let references: Vec<_> = functions.par_iter().map(Function::references).collect();
        let calls = Vec::from_iter(references.iter().map(|it| &it.calls[..]));
        let mut escaped =
            FxHashSet::from_iter(references.iter().flat_map(|it| &it.others).copied());
        for (&name, symbol) in &header.symbols {
            escaped.extend(
                (symbol.linkage != Linkage::Internal
                    || symbol.is_root()
                    || symbol.section.is_some())
                .then_some(name),
            );
            match &symbol.contents {
                Contents::Data(data) => escaped.extend(data.references()),
                Contents::Alias(other) => escaped.extend([name, *other]),
                Contents::Code | Contents::Declared => {}
            }
        }
        // Zeros stay where they are, since as constants they would take room in the file.
        let is_worth_it = |contents: &Contents| matches!(contents, Contents::Data(data) if !data.is_zero() || data.size(8) <= 8);
        for (name, symbol) in header.symbols.iter_mut().filter(|(name, symbol)| {
            symbol.kind == SymbolKind::Data
                && !escaped.contains(*name)
                && is_worth_it(&symbol.contents)
        }) {
            cx.changed(symbol.origin, "variables", || {
                format!("nothing changes `{name}`")
            });
            symbol.kind = SymbolKind::Constant;
            header.revision += 1;
        }

        let constants = common_arguments(functions, &calls, &escaped);
        let unused: FxHashMap<Name, Vec<usize>> = functions
            .par_iter_mut()
            .filter_map(|function| {
                let unused = specialise(function, constants.get(&function.name)?, cx);
                (!unused.is_empty()).then_some((function.name, unused))
            })
            .collect();
        // What such a function reached through a parameter, it may now reach by name.
        for name in unused.keys() {
            header.symbols[name].footprint = None;
        }
        functions
            .par_iter_mut()
            .zip(&calls)
            .for_each(|(function, calls)| stop_passing(function, calls, &unused));
        Ok(module)
    }
}

/// The direct calls of one function, each with its callee.
type Calls = [(Inst, Name)];

/// For each function all of whose calls are known and fit it, the constant that they all give for
/// each parameter.
fn common_arguments(
    functions: &[Function],
    calls: &[&Calls],
    escaped: &FxHashSet<Name>,
) -> FxHashMap<Name, Vec<Option<Constant>>> {
    let mut callees: FxHashMap<_, _> = functions
        .iter()
        .filter(|function| !escaped.contains(&function.name))
        .map(|function| (function.name, function))
        .collect();
    let calls = (functions.iter().zip(calls))
        .flat_map(|(caller, calls)| calls.iter().map(move |&(call, name)| (caller, call, name)));
    let mut common = FxHashMap::<Name, Vec<Option<Constant>>>::default();
    for (caller, call, name) in calls {
        let Some(callee) = callees.get(&name) else {
            continue;
        };
        if Some(callee.signature()) != caller[call].signature() {
            callees.remove(&name);
            common.remove(&name);
            continue;
        }
        let given = caller[call].args[1..].iter().map(|&arg| {
            caller
                .as_constant(arg)
                .filter(|constant| !matches!(constant, Constant::Slot(..)))
        });
        let so_far = common
            .entry(name)
            .or_insert_with(|| given.clone().collect());
        so_far.iter_mut().zip(given).for_each(|(so_far, given)| {
            *so_far = so_far.filter(|&constant| Some(constant) == given)
        });
    }
    common
}

/// Puts the constants in, and returns the positions of the parameters that are not used.
fn specialise(function: &mut Function, constants: &[Option<Constant>], cx: &Context) -> Vec<usize> {
    let parameters = function.parameters(function.entry()).to_vec();
    let scalars: Vec<_> = (0..parameters.len())
        .filter(|&position| {
            matches!(
                function.signature().parameters[position],
                Parameter::Scalar(_)
            )
        })
        .collect();
    for &position in &scalars {
        let parameter = parameters[position];
        if let Some(constant) = constants[position]
            && !function.users(parameter).is_empty()
        {
            cx.changed(function.origin, "arguments", || {
                format!(
                    "argument {} of `{}` is always the same",
                    position + 1,
                    function.name
                )
            });
            let constant = function.constant(function.type_of(parameter), constant);
            function.replace_uses(parameter, constant);
        }
    }
    let is_unused = |position: &usize| function.users(parameters[*position]).is_empty();
    let unused = Vec::from_iter(scalars.into_iter().filter(is_unused));
    for &position in &unused {
        function.forget_value(parameters[position]);
    }
    unused
}

fn stop_passing(function: &mut Function, calls: &Calls, unused: &FxHashMap<Name, Vec<usize>>) {
    for &(call, callee) in calls {
        for position in unused.get(&callee).into_iter().flatten() {
            let arg = function[call].args[1 + position];
            let undefined = function.constant(function.type_of(arg), Constant::Undefined);
            if arg != undefined {
                function.instruction_mut(call).args[1 + position] = undefined;
            }
        }
    }
}
