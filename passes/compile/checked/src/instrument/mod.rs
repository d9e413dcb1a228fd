//! The `instrument` pass: makes a module check its own use of memory.
//!
//! ```text
//!                                  %1: i64 = xor %p, 0x400000000
//!                                  %2: i32 = load i32 %1
//!   store i32 %p, 7       =>       branch unlikely %2, b2, b1
//!                                b1:
//!                                  store i32 %p, 7
//!                                b2:
//!                                  call @__check_failed(%p, 4, 1, 0)
//!                                  trap
//! ```
//!
//! It runs straight after `lower`. An optimiser takes the program to be right, and so might drop
//! the very access that is wrong.

mod accesses;
mod globals;
mod locals;
mod runtime;

use callpipe_core::{About, Context, Diagnostic, Pass, Registration, Result, register};
use callpipe_ir::{Module, Op, Platform, SSA};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use runtime::Descriptions;

/// The property of code that has memory checks, and so runs only under `supervise`.
pub const INSTRUMENTED: &str = "instrumented";

/// The options of `instrument`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct InstrumentOptions {
    /// Takes the module's own variables to be used rightly, and checks only what it reaches
    /// through pointers. The C library is compiled so.
    pub trust_own: bool,
}

/// The `instrument` pass.
pub struct Instrument;

register!(Registration::pass::<Instrument>());

impl Pass for Instrument {
    const ABOUT: About = About::new("instrument", "Adds a check before each use of memory")
        .only_for("riscv")
        .forbids(&[SSA, INSTRUMENTED])
        .provides(&[INSTRUMENTED]);
    type In = Module;
    type Out = Module;
    type Options = InstrumentOptions;

    fn run(mut module: Module, options: &InstrumentOptions, cx: &Context) -> Result<Module> {
        let Module { header, functions } = &mut module;
        for function in functions.iter_mut() {
            // Each lane is checked by itself.
            callpipe_analysis::transform::scalarise(function, 1);
        }
        if options.trust_own {
            for function in functions {
                accesses::check(function, header, None);
            }
            return Ok(module);
        }
        warn_of_assembly(&module, cx);
        let Module { header, functions } = &mut module;
        let mut descriptions = Descriptions::default();
        for function in functions.iter_mut() {
            let homes = function.homes().to_vec();
            locals::copy_aggregate_parameters(function);
            let escapes = locals::escapes(function);
            locals::keep_pointers_in_sight(function);
            locals::spoil_unset_variables(function);
            locals::follow_scopes(function, &escapes);
            accesses::check(function, header, Some(&mut descriptions));
            locals::set_apart(function, header, &escapes, homes, &mut descriptions);
        }
        let pointer = cx.target().service::<Platform>()?.pointer_type;
        functions.push(globals::set_apart(header, pointer, &mut descriptions));
        descriptions.define(header);
        header.revision += 1;
        Ok(module)
    }
}

fn warn_of_assembly(module: &Module, cx: &Context) {
    let inside = module.functions.iter().flat_map(|function| {
        let instructions = function.all_insts().map(|inst| &function[inst]);
        let statements = instructions.filter(|instruction| instruction.op == Op::Asm);
        statements.filter_map(|statement| match &statement.detail {
            callpipe_ir::Detail::Asm(asm) if asm.template.trim().is_empty() => None,
            _ => Some(statement.origin),
        })
    });
    let outside = module.header.assembly.iter().map(|&(_, origin)| origin);
    let mut all = outside.chain(inside);
    if let Some(first) = all.find(|&origin| !cx.sources().is_system(origin)) {
        let message = "what this file's inline assembly reads and writes is not checked";
        cx.report(Diagnostic::warning(first, message));
    }
}
