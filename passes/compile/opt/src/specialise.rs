//! The `specialise` pass: makes a copy of a function for the constants that some calls give it, if
//! those save much of its time, or name a function that it calls again and again.
//!
//! ```text
//!   sort(a, n, by_name);      =>     sort.1(a, n);    /* which calls `by_name`, and may inline it */
//! ```
//!
//! The calls that a copy makes are looked at in their turn, so a constant is followed down through
//! several functions, and a recursive function's copy calls itself.

use callpipe_analysis::transform::{can_clone, obstacle_to_copying};
use callpipe_analysis::{Costs, Frequencies, Savings, User, options};
use callpipe_core::{About, Context, Name, Pass, Registration, Result, register};
use callpipe_ir::{
    Attribute, Constant, Function, Header, Inst, Linkage, Module, Op, Parameter, SSA, Symbol,
    SymbolKind, Value, Visibility,
};
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The instructions that a call through a pointer is taken to cost more than inlined code.
const INDIRECT_CALL: f32 = 20.0;

struct Specialise;

options! {
    /// A function of fewer instructions than this is left to `inline`.
    least_size: usize = 28,
    /// One of more than this is not copied.
    most_size: usize = 600,
    /// A copy must be expected to save this many hundredths of the function's time.
    saving: u32 = 10,
    /// The most instructions in all copies together. Those that save most for their size come first.
    growth: usize = 1000,
    /// How many calls down a constant is followed.
    depth: usize = 3,
}

register!(Registration::pass::<Specialise>());

impl Pass for Specialise {
    const ABOUT: About = About::new(
        "specialise",
        "Function specialisation: copies a function for the constants and callbacks that calls give it",
    )
    .requires(&[SSA]);
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, cx: &Context) -> Result<Module> {
        let costs: &Costs = cx.target().service()?;
        let examine = |(index, function): (usize, &mut Function)| {
            function.remove_unreachable_blocks();
            let candidate = Candidate::new(function, index, &module.header, costs, options)?;
            Some((function.name, candidate))
        };
        let functions = module.functions.par_iter_mut().enumerate();
        let candidates: FxHashMap<_, _> = functions.filter_map(examine).collect();
        let (mut copies, mut room) = (FxHashMap::<Request, Name>::default(), options.growth);
        let mut first_new = 0;
        // The last round only leads calls to the copies that there are.
        for round in 0..=options.depth {
            let callers = first_new..module.functions.len();
            if callers.is_empty() {
                break;
            }
            first_new = callers.end;
            let asked: Vec<_> = (callers.into_par_iter())
                .flat_map_iter(|caller| requests(&module, caller, &candidates))
                .collect();
            let mut calls = IndexMap::<_, Vec<_>, FxBuildHasher>::default();
            for (request, call) in asked {
                calls.entry(request).or_default().push(call);
            }
            let new = calls
                .iter()
                .filter(|it| round < options.depth && !copies.contains_key(it.0));
            let mut offers: Vec<_> = (Vec::from_iter(new).into_par_iter())
                .filter_map(|(request, calls)| {
                    Offer::new(&module, request, calls, &candidates, costs, options)
                })
                .collect();
            offers.sort_by(|a, b| b.worth.total_cmp(&a.worth));
            for Offer { request, size, .. } in offers {
                if let Some(left) = room.checked_sub(size) {
                    room = left;
                    let original = candidates[&request.callee].index;
                    let name = add_copy(&mut module, original, request, copies.len() + 1, cx);
                    copies.insert(request.clone(), name);
                }
            }
            for (request, calls) in &calls {
                let Some(&copy) = copies.get(request) else {
                    continue;
                };
                for &(caller, call) in calls {
                    let caller = &mut module.functions[caller];
                    let address = caller.address_of(copy);
                    caller.instruction_mut(call).args[0] = address;
                }
            }
        }
        Ok(module)
    }
}

/// A function that may be copied.
struct Candidate {
    index: usize,
    size: usize,
    /// For each parameter, what a constant may do for it.
    uses: Vec<Use>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Nothing,
    /// It may fold something away.
    Decides,
    /// It is passed to another function, which may call it.
    PassedOn,
}

impl Candidate {
    fn new(
        function: &Function,
        index: usize,
        header: &Header,
        costs: &Costs,
        options: &Options,
    ) -> Option<Self> {
        let (symbol, signature) = (&header.symbols[&function.name], function.signature());
        let is_barred = [
            Attribute::NoInline,
            Attribute::AlwaysInline,
            Attribute::Cold,
            Attribute::ReturnsTwice,
        ]
        .into_iter()
        .any(|attribute| symbol.is(attribute));
        if is_barred
            || !symbol.is_definitive()
            || signature.fixed.is_some()
            || function.blocks().len() > options.most_size
        {
            return None;
        }
        let use_of = |(&value, parameter): (&Value, &Parameter)| match parameter {
            Parameter::Scalar(_) if Savings::may_come_from(function, value) => Use::Decides,
            Parameter::Scalar(_) if is_only_passed_on(function, value) => Use::PassedOn,
            _ => Use::Nothing,
        };
        let parameters = function.parameters(function.entry()).iter();
        let uses = Vec::from_iter(parameters.zip(&signature.parameters).map(use_of));
        if uses.iter().all(|&it| it == Use::Nothing) {
            return None;
        }
        let size = costs.size_of_blocks(function, function.blocks());
        let may_copy = size <= options.most_size
            && obstacle_to_copying(function, header).is_none()
            && function
                .blocks()
                .iter()
                .all(|&block| can_clone(function, block));
        may_copy.then_some(Self { index, size, uses })
    }
}

fn is_only_passed_on(function: &Function, value: Value) -> bool {
    let users = function.users(value);
    let is_call = |user: &_| matches!(*user, User::Inst(inst) if function[inst].op == Op::Call);
    !users.is_empty() && users.iter().all(is_call)
}

/// A function, and the constants that a copy of it would have.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Request {
    callee: Name,
    arguments: Vec<Option<Constant>>,
}

/// A caller's index, and its instruction.
type Call = (usize, Inst);

fn requests(
    module: &Module,
    index: usize,
    candidates: &FxHashMap<Name, Candidate>,
) -> Vec<(Request, Call)> {
    let caller = &module.functions[index];
    let request = |&(call, callee): &(Inst, Name)| {
        let (candidate, args) = (candidates.get(&callee)?, &caller[call].args[1..]);
        let given = (args.iter().zip(&candidate.uses)).map(|(&arg, &used)| {
            match caller.as_constant(arg)? {
                number @ Constant::Number(_) if used == Use::Decides => Some(number),
                address if used != Use::Nothing && is_callback(address, &module.header) => {
                    Some(address)
                }
                _ => None,
            }
        });
        let fits = caller[call].signature() == Some(module.functions[candidate.index].signature());
        if !fits || given.clone().all(|it| it.is_none()) {
            return None;
        }
        let arguments = given.collect();
        Some((Request { callee, arguments }, (index, call)))
    };
    caller
        .references()
        .calls
        .iter()
        .filter_map(request)
        .collect()
}

fn is_callback(constant: Constant, header: &Header) -> bool {
    matches!(constant, Constant::Symbol(name, 0) if header.symbols.get(&name)
        .is_some_and(|symbol| symbol.kind == SymbolKind::Function && symbol.is_definitive()))
}

/// A copy that would pay.
struct Offer<'a> {
    request: &'a Request,
    size: usize,
    /// The time that it saves in a call, for each of its instructions.
    worth: f32,
}

impl<'a> Offer<'a> {
    fn new(
        module: &Module,
        request: &'a Request,
        calls: &[Call],
        candidates: &FxHashMap<Name, Candidate>,
        costs: &Costs,
        options: &Options,
    ) -> Option<Self> {
        let candidate = &candidates[&request.callee];
        let function = &module.functions[candidate.index];
        let is_recursive =
            (function.all_insts()).any(|it| function.callee(it) == Some(function.name));
        let is_in_loop = |&(caller, call): &Call| {
            let caller = &module.functions[caller];
            caller.loops().depth(caller.block_of(call)) > 0
        };
        let passes_on = Vec::from_iter(calls_with_callbacks(function, request, candidates));
        let may_be_hot = is_recursive
            || !passes_on.is_empty()
            || function.control_flow().has_cycle()
            || candidate.size >= options.least_size && calls.iter().any(is_in_loop);
        if !may_be_hot {
            return None;
        }
        let savings = Savings::new(function, &request.arguments, costs);
        let frequencies = Frequencies::new(function);
        let is_hot = |&block: &_| frequencies.is_hot(block);
        if function.profile.is_some()
            && passes_on.is_empty()
            && !function.blocks().iter().any(is_hot)
        {
            return None;
        }
        let weigh = |(block, size): (_, usize)| frequencies.of(block) * size as f32;
        let sizes =
            (function.blocks().iter()).map(|&it| (it, costs.size_of_blocks(function, &[it])));
        let time: f32 = sizes.map(weigh).sum();
        let made_direct = savings.direct_calls.iter().chain(&passes_on);
        let saved = savings.time.into_iter().map(weigh).sum::<f32>()
            + INDIRECT_CALL
                * made_direct
                    .map(|&it| frequencies.of(function.block_of(it)))
                    .sum::<f32>();
        let size = candidate.size.saturating_sub(savings.size).max(1);
        (100.0 * saved >= options.saving as f32 * time).then_some(Self {
            request,
            size,
            worth: saved / size as f32,
        })
    }
}

/// The calls that would hand one of the request's callbacks to another function that uses it.
fn calls_with_callbacks(
    function: &Function,
    request: &Request,
    candidates: &FxHashMap<Name, Candidate>,
) -> impl Iterator<Item = Inst> {
    let is_callback = |arg: Value| {
        let position = function.parameter_position(function.entry(), arg);
        position.is_some_and(|at| matches!(request.arguments[at], Some(Constant::Symbol(..))))
    };
    function.all_insts().filter(move |&call| {
        let callee = function.callee(call).filter(|&name| name != function.name);
        callee
            .and_then(|name| candidates.get(&name))
            .is_some_and(|callee| {
                let mut passed = function[call].args[1..].iter().zip(&callee.uses);
                passed.any(|(&arg, &used)| used != Use::Nothing && is_callback(arg))
            })
    })
}

/// The copy keeps its parameters. `propagate` stops calls from passing those that it no longer uses.
fn add_copy(
    module: &mut Module,
    original: usize,
    request: &Request,
    number: usize,
    cx: &Context,
) -> Name {
    let (header, mut copy) = (&mut module.header, module.functions[original].clone());
    let mut names =
        (number..).map(|number| Name::new(&format!("{}.specialised{number}", copy.name)));
    let name = names
        .find(|name| !header.symbols.contains_key(name))
        .expect("there are numbers enough");
    cx.changed(copy.origin, "copies", || {
        format!("made `{name}` for some constant arguments")
    });
    let mut symbol = Symbol {
        linkage: Linkage::Internal,
        visibility: Visibility::Default,
        constructor: None,
        destructor: None,
        footprint: None,
        ..header.symbols[&copy.name].clone()
    };
    symbol.attributes.remove(Attribute::Used);
    symbol.attributes.remove(Attribute::Retain);
    header.symbols.insert(name, symbol);
    header.revision += 1;
    if let Some(unit) = &mut header.debug
        && let Some(source) = unit.functions.get(&copy.name).cloned()
    {
        unit.functions.insert(name, source);
    }
    copy.name = name;
    let parameters = copy.parameters(copy.entry()).to_vec();
    for (parameter, &argument) in parameters.into_iter().zip(&request.arguments) {
        if let Some(constant) = argument {
            let constant = copy.constant(copy.type_of(parameter), constant);
            copy.replace_uses(parameter, constant);
        }
    }
    module.functions.push(copy);
    name
}
