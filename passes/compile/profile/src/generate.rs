//! The `profile-generate` pass: makes a program count its calls, its edges and the targets of its
//! indirect calls, and append the counts to a profile when it exits.
//!
//! ```text
//!                                  branch %c, b3, b4
//!                                b3:
//!   branch %c, b1, b2     =>       %1: i64 = load i64 @__profile_counters+8
//!                                  %2: i64 = add %1, 1
//!                                  store i64 @__profile_counters+8, %2
//!                                  jump b1
//! ```
//!
//! The optimiser treats the counters as it does any variable, so they stay exact.

use std::path::PathBuf;

use callpipe_analysis::{CallGraph, options};
use callpipe_core::{About, Context, Name, Pass, Registration, Result, register};
use callpipe_ir::{Access, Builder, Function, Linkage, Module, Op, Signature, Type, Value};
use rustc_hash::FxHashMap;

use crate::PROFILED;
use crate::runtime::{self, COUNTER_BYTES, COUNTERS, COUNTERS_PER_CALL, Counted, NOTE_TARGET};
use crate::sites::Sites;

/// The name of the pass.
pub const GENERATE: &str = "profile-generate";

struct ProfileGenerate;

options! {
    /// The profile, or a folder for `callpipe.profile`, as the running program sees it.
    path: PathBuf = ".".into(),
}

register!(Registration::pass::<ProfileGenerate>());

impl Pass for ProfileGenerate {
    const ABOUT: About = About::new(
        GENERATE,
        "Edge profiling: makes the program count its branches, and write a profile at exit",
    )
    .forbids(&[PROFILED])
    .provides(&[PROFILED])
    .removes(&[callpipe_ir::SSA]);
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, cx: &Context) -> Result<Module> {
        let mut counted = Vec::<Counted>::new();
        let targets = possible_targets(&module);
        for (function, is_target) in module.functions.iter_mut().zip(targets) {
            let each = Counted {
                name: function.name,
                sites: Sites::of(function),
                first: counted.last().map_or(0, Counted::end),
                is_target,
            };
            cx.count("edges", each.sites.edge_count);
            cx.count("indirect-calls", each.sites.indirect_calls.len());
            function.keeping_homes(|function| add_counters(function, &each));
            counted.push(each);
        }
        if !counted.is_empty() {
            runtime::add(&mut module, &counted, &options.path, cx)?;
        }
        Ok(module)
    }
}

/// Whether a pointer may lead to each function. Naming any other in the runtime's table would keep
/// it in the program, with all that it refers to.
fn possible_targets(Module { header, functions }: &Module) -> Vec<bool> {
    let graph = CallGraph::new(functions, header);
    let mut calls = FxHashMap::<usize, u32>::default();
    for &(_, callee) in (0..functions.len()).flat_map(|caller| graph.calls(caller)) {
        *calls.entry(callee).or_default() += 1;
    }
    let is_target =
        |(index, function): (usize, &Function)| match header.symbols[&function.name].linkage {
            Linkage::InlineOnly => false,
            Linkage::Internal => graph.mentions(function.name) > *calls.get(&index).unwrap_or(&0),
            _ => true,
        };
    functions.iter().enumerate().map(is_target).collect()
}

fn add_counters(function: &mut Function, Counted { sites, first, .. }: &Counted) {
    let entry = function.entry();
    let mut builder = match function.first(entry) {
        Some(inst) => function.before(inst),
        None => function.at_end(entry),
    };
    increment(&mut builder, *first);
    let mut next = first + 1;
    for &block in &sites.branches {
        for edge in 0..function.terminator(block).edges.len() {
            let between = function.split_edge(block, edge);
            increment(&mut function.at_end(between), next);
            next += 1;
        }
    }
    for &call in &sites.indirect_calls {
        let (callee, pointer) = (function[call].args[0], function.pointer_type());
        let mut builder = function.before(call);
        let note = builder.address_of(Name::new(NOTE_TARGET));
        let args = [counter(&mut builder, next), callee];
        builder.call(note, Signature::scalars(&[pointer; 2], None), &args);
        next += COUNTERS_PER_CALL;
    }
}

fn counter(builder: &mut Builder, index: usize) -> Value {
    let counters = builder.address_of(Name::new(COUNTERS));
    builder.offset(counters, (index * COUNTER_BYTES) as i64)
}

fn increment(builder: &mut Builder, index: usize) {
    let (address, access) = (counter(builder, index), Access::new(Type::I64));
    let old = builder.load(access, address);
    let new = builder.binary_with(Op::Add, old, 1);
    builder.store(access, address, new);
}
