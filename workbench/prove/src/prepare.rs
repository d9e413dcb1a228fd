//! Makes a change that looks beyond its function into one that can be judged by itself.
//!
//! Calls that a pass has inlined are replaced with the callee's body. What the callers tell of a
//! `static` function's arguments is written into it. The library functions that have an operation
//! of their own become that.

use std::borrow::Cow;

use callpipe_analysis::LibraryFunction;
use callpipe_core::{Name, Origin};
use callpipe_interpret::isolated::Pair;
use callpipe_ir::{
    Attribute, Constant, Contents, Detail, Function, Header, Inst, Instruction, Linkage, Module,
    Op, Parameter, Terminator,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::aggregates::pass_by_value;
use crate::splice::splice;

/// No more calls are expanded in a function with this many instructions.
const MAX_INSTRUCTIONS: usize = 60_000;

/// How many calls of one function may be under way inside the function that is checked.
pub const MAX_RECURSION: usize = 2;

/// What one pass did to a module.
pub struct Step<'a> {
    /// Before and after.
    pub modules: [&'a Module; 2],
    /// The header before, with what the pass has found out about symbols. That is taken on trust.
    header: Cow<'a, Header>,
    /// Whether the pass could see more than one function at a time.
    sees_module: bool,
    bodies: [FxHashMap<Name, &'a Function>; 2],
    /// For a function whose every caller is known, the constant that they all give each parameter.
    arguments: FxHashMap<Name, Vec<Option<Constant>>>,
}

/// A function before and after, made ready.
pub struct Prepared {
    pub functions: [Function; 2],
    /// Whether deeper recursion or longer vectors were left out.
    pub is_bounded: bool,
}

fn calls(function: &Function) -> impl Iterator<Item = (Inst, Name)> {
    function
        .all_insts()
        .filter_map(|inst| Some((inst, function.callee(inst)?)))
}

fn call_counts(function: &Function) -> FxHashMap<Name, usize> {
    let mut counts = FxHashMap::default();
    for (_, callee) in calls(function) {
        *counts.entry(callee).or_default() += 1;
    }
    counts
}

fn uses(function: &Function, position: usize) -> bool {
    let parameters = function.parameters(function.entry());
    parameters
        .get(position)
        .is_none_or(|&parameter| !function.users(parameter).is_empty())
}

impl<'a> Step<'a> {
    pub fn new(modules: [&'a Module; 2], sees_module: bool) -> Self {
        Self {
            modules,
            header: with_new_facts(modules.map(|module| &module.header)),
            sees_module,
            bodies: modules.map(|module| {
                module
                    .functions
                    .iter()
                    .map(|function| (function.name, function))
                    .collect()
            }),
            arguments: if sees_module {
                common_arguments(modules[0])
            } else {
                FxHashMap::default()
            },
        }
    }

    pub fn sees_module(&self) -> bool {
        self.sees_module
    }

    /// The function of this name, before or after.
    pub fn function(&self, side: usize, name: Name) -> Option<&'a Function> {
        self.bodies[side].get(&name).copied()
    }

    /// What a call of `name` runs: as it was before the pass, unless the pass made it.
    fn body(&self, name: Name) -> Option<&'a Function> {
        let side = usize::from(!self.bodies[0].contains_key(&name));
        let (body, header) = (self.function(side, name)?, &self.modules[side].header);
        let symbol = header.symbols.get(&name)?;
        let has_own_frame =
            !body.labels.is_empty() || body.all_insts().any(|inst| body[inst].op == Op::VaStart);
        ((symbol.is_definitive() || symbol.is(Attribute::AlwaysInline)) && !has_own_frame)
            .then_some(body)
    }

    /// Whether the pass could have put the body of `callee` into `caller`.
    pub fn may_inline(&self, callee: Name, caller: Name) -> bool {
        (self.sees_module || callee == caller) && self.body(callee).is_some()
    }

    fn is_recursive(&self, name: Name) -> bool {
        let (mut work, mut seen) = (vec![name], FxHashSet::default());
        while let Some(caller) = work.pop() {
            let callees = self.function(0, caller).into_iter().flat_map(calls);
            work.extend(
                callees
                    .map(|(_, callee)| callee)
                    .filter(|&callee| seen.insert(callee)),
            );
        }
        seen.contains(&name)
    }

    fn plain(&self, name: Name) -> [Function; 2] {
        let mut functions = [0, 1].map(|side| self.bodies[side][&name].clone());
        let [before, after] = &mut functions;
        for (position, constant) in self.arguments.get(&name).into_iter().flatten().enumerate() {
            if let Some(constant) = constant.filter(|_| !uses(after, position)) {
                let parameter = before.parameters(before.entry())[position];
                let constant = before.constant(before.type_of(parameter), constant);
                before.replace_uses(parameter, constant);
            }
        }
        functions
    }

    /// The two versions, with the calls expanded that the pass seems to have inlined. If that
    /// guess is wrong they may differ though the pass is right, so this serves only for proofs.
    pub fn as_inlined(&self, name: Name) -> Prepared {
        let mut functions = self.plain(name);
        if self.sees_module {
            let [before, after] = &mut functions;
            let origins = |function: &Function| {
                FxHashSet::from_iter(
                    function
                        .blocks()
                        .iter()
                        .map(|&block| function.terminator(block).origin),
                )
            };
            let keeps_origins = origins(before)
                .intersection(&origins(after))
                .any(|origin| !origin.is_none());
            self.expand(after, false, &|_, callee| {
                !self.bodies[0].contains_key(&callee)
            });
            let new = FxHashSet::from_iter(
                calls(after).map(|(call, callee)| (after[call].origin, callee)),
            );
            self.expand(before, false, &|origin, callee| {
                keeps_origins && !new.contains(&(origin, callee))
            });
        }
        self.finish(functions, false)
    }

    /// The two versions, with every call expanded on both sides whose callee the pass may have
    /// inlined anywhere. It adds those to the `callees` that are to be expanded in any case.
    pub fn in_full(&self, name: Name, callees: &mut FxHashSet<Name>) -> Prepared {
        loop {
            let mut functions = self.plain(name);
            let is_bounded = self.expand(&mut functions[0], true, &|_, callee| {
                callees.contains(&callee)
            });
            self.expand(&mut functions[1], false, &|_, callee| {
                callees.contains(&callee)
            });
            let [old, new] = functions.each_ref().map(call_counts);
            let is_suspect = |&callee: &Name| match self.sees_module {
                true => old.get(&callee) != new.get(&callee) || self.is_recursive(callee),
                false => callee == name && new.get(&callee) < old.get(&callee),
            };
            let known = callees.len();
            callees.extend(
                old.keys()
                    .chain(new.keys())
                    .copied()
                    .filter(is_suspect)
                    .filter(|&callee| self.body(callee).is_some()),
            );
            if callees.len() == known {
                return self.finish(functions, is_bounded);
            }
        }
    }

    fn finish(&self, mut functions: [Function; 2], mut is_bounded: bool) -> Prepared {
        for (function, module) in functions.iter_mut().zip(self.modules) {
            // Only the shortest length of a scalable vector is followed.
            let is_scalable =
                |ty: callpipe_ir::Type| ty.as_vector().is_some_and(|ty| ty.is_scalable());
            is_bounded |= function.value_types().any(is_scalable);
            callpipe_analysis::transform::scalarise(function, 1);
            for (call, callee) in Vec::from_iter(calls(function)) {
                if let Some(known) = LibraryFunction::called_by(function, &module.header, call) {
                    lower_library_call(function, call, known.name);
                }
                // What the callee ignores need not be passed.
                let Some(body) = self
                    .function(1, callee)
                    .filter(|_| self.arguments.contains_key(&callee))
                else {
                    continue;
                };
                for position in
                    (1..function[call].args.len()).filter(|position| !uses(body, position - 1))
                {
                    let zero = function.number(function.type_of(function[call].args[position]), 0);
                    if matches!(
                        body.signature().parameters[position - 1],
                        Parameter::Scalar(_)
                    ) {
                        function.instruction_mut(call).args[position] = zero;
                    }
                }
            }
            function.remove_unreachable_blocks();
            pass_by_value(function);
        }
        Prepared {
            functions,
            is_bounded,
        }
    }

    /// Lays out the objects of the two versions of `name`.
    pub fn pair(&self, name: Name, functions: [Function; 2]) -> Pair<'_> {
        let headers = [&*self.header, &self.modules[1].header];
        let [old, new] = functions.each_ref().map(call_counts);
        let mut pair = Pair::new(functions, headers, self.bodies[0][&name].slot_bound());
        let added = new.keys().filter(|callee| {
            !old.contains_key(callee) && LibraryFunction::is_available(**callee, headers[1])
        });
        pair.replaced.extend(added.filter(|callee| {
            LibraryFunction::named(**callee, headers[1]).is_some()
                || STDIO.contains(&callee.as_str())
        }));
        // Printing goes only if something else prints in its place.
        let has_new_printing = STDIO
            .iter()
            .map(|&name| Name::new(name))
            .any(|name| new.get(&name) > old.get(&name));
        let removed = old
            .keys()
            .filter(|callee| new.get(callee) < old.get(callee));
        let known = removed
            .filter_map(|&callee| Some((callee, LibraryFunction::named(callee, headers[0])?.name)));
        pair.replaced.extend(
            known
                .filter(|(_, name)| has_new_printing || !name.ends_with("printf"))
                .map(|(callee, _)| callee),
        );
        pair
    }

    /// Expands the calls that `is_wanted` picks by origin and callee, in the copies too. With
    /// `cuts`, a call that nests too deeply becomes `unreachable`, and the result says if any did.
    fn expand(
        &self,
        function: &mut Function,
        cuts: bool,
        is_wanted: &dyn Fn(Origin, Name) -> bool,
    ) -> bool {
        let mut work = Vec::from_iter(calls(function).map(|(call, _)| (call, Vec::new())));
        let (mut next, mut has_cut) = (0, false);
        while let Some((call, callers)) = work.get(next).cloned() {
            next += 1;
            let callee = function.callee(call).expect("it is a direct call");
            let Some(body) = is_wanted(function[call].origin, callee)
                .then(|| self.body(callee))
                .flatten()
            else {
                continue;
            };
            let given = function[call].signature().expect("a call has one");
            if !given.parameters.starts_with(&body.signature().parameters)
                || given.result != body.signature().result
            {
                continue;
            }
            let depth = callers.iter().filter(|&&caller| caller == callee).count();
            if depth < MAX_RECURSION && function.inst_bound() < MAX_INSTRUCTIONS {
                let callers = [&callers[..], &[callee]].concat();
                let copies = splice(function, call, body)
                    .into_iter()
                    .filter(|&inst| function.callee(inst).is_some());
                work.extend(copies.map(|inst| (inst, callers.clone())));
            } else if cuts {
                let block = function.block_of(call);
                let rest = function.split_after(call);
                function.place_block(rest);
                function.move_to(call, rest, function.first(rest));
                function.set_terminator(block, Terminator::unreachable());
                has_cut = true;
            }
        }
        function.remove_unreachable_blocks();
        has_cut
    }
}

/// The functions with which a simple `printf` can be replaced.
const STDIO: [&str; 5] = ["puts", "putchar", "fputs", "fputc", "fwrite"];

fn with_new_facts([before, after]: [&Header; 2]) -> Cow<'_, Header> {
    let mut header = Cow::Borrowed(before);
    for (name, new) in &after.symbols {
        if let Some(old) = before.symbols.get(name)
            && (old.attributes, &old.footprint) != (new.attributes, &new.footprint)
        {
            let symbol = &mut header.to_mut().symbols[name];
            for &attribute in Attribute::ALL
                .iter()
                .filter(|&&attribute| new.is(attribute))
            {
                symbol.attributes.insert(attribute);
            }
            symbol.footprint = new.footprint.clone().or(symbol.footprint.take());
        }
    }
    header
}

fn common_arguments(module: &Module) -> FxHashMap<Name, Vec<Option<Constant>>> {
    let (mut common, mut open) = (
        FxHashMap::<Name, Vec<Option<Constant>>>::default(),
        FxHashSet::default(),
    );
    for (&name, symbol) in &module.header.symbols {
        open.extend((symbol.linkage != Linkage::Internal || symbol.is_root()).then_some(name));
        match &symbol.contents {
            Contents::Data(data) => open.extend(data.references()),
            Contents::Alias(other) => open.extend([name, *other]),
            _ => {}
        }
    }
    for function in &module.functions {
        // A symbol that is used more often than it is called has had its address taken.
        let mut uses = call_counts(function);
        function.for_each_use(|value| {
            if let Some(Constant::Symbol(name, _)) = function.as_constant(value) {
                match uses.get_mut(&name) {
                    Some(left @ 1..) => *left -= 1,
                    _ => drop(open.insert(name)),
                }
            }
        });
        for (call, callee) in calls(function) {
            let given = function[call].args[1..].iter().map(|&arg| {
                function
                    .as_constant(arg)
                    .filter(|it| !matches!(it, Constant::Slot(..)))
            });
            let so_far = common
                .entry(callee)
                .or_insert_with(|| given.clone().collect());
            so_far.truncate(given.len());
            for (so_far, given) in so_far.iter_mut().zip(given) {
                *so_far = so_far.filter(|&constant| Some(constant) == given);
            }
        }
    }
    common.retain(|name, _| !open.contains(name));
    common
}

/// This states what the functions do, and `library-calls` is checked against it. If the two shared
/// their code, a fault in that would prove itself right.
fn lower_library_call(function: &mut Function, call: Inst, name: &str) {
    let (word, args) = (function.pointer_type(), function[call].args.clone());
    if function[call].is_strict {
        return;
    }
    let mut builder = function.before(call);
    let value = match (name, &args[1..]) {
        ("memcpy" | "memset", &[to, from, size]) => {
            let (op, from) = (
                if name == "memcpy" {
                    Op::MemCopy
                } else {
                    Op::MemSet
                },
                builder.resize(from, word, true),
            );
            builder.emit(Instruction::new(op, &[to, from, size]).with(Detail::Align(1)));
            to
        }
        ("abs" | "labs" | "llabs", &[number]) => {
            let (is_negative, negated) = (
                builder.binary_with(Op::SLt, number, 0),
                builder.binary_with(Op::Mul, number, -1),
            );
            let ty = builder.type_of(number);
            builder.define(
                ty,
                Instruction::new(Op::Select, &[is_negative, negated, number]),
            )
        }
        ("fabs" | "fabsf", &[number]) => builder.op(Op::FAbs, &[number]),
        ("sqrt" | "sqrtf", &[number]) => builder.op(Op::FSqrt, &[number]),
        _ => return,
    };
    function.rewrite(call, Op::Copy, &[value]);
}
