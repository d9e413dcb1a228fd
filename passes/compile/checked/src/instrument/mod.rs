//! The `instrument` pass: makes a module check itself as it runs. With only `memory` on:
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
mod arithmetic;
mod calls;
mod decisions;
mod globals;
mod locals;
mod roots;
mod runtime;
mod unset;
mod walk;

use callpipe_core::{About, Context, Diagnostic, Pass, Registration, Result, register};
use callpipe_ir::undefined::Hazard;
use callpipe_ir::{Function, Header, Module, Op, Platform, SSA};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shadow::omitted;
use accesses::Named;
use runtime::Descriptions;

/// The property of code that has run-time checks, and so runs only under `supervise`.
pub const INSTRUMENTED: &str = "instrumented";

/// The options of `instrument`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct InstrumentOptions {
    /// Stop at an access outside any living object.
    pub memory: bool,
    /// List the blocks that are lost when the program exits.
    pub leaks: bool,
    /// Stop at an index beyond a member array or a row. This needs `lower.for-checks`.
    pub bounds: bool,
    /// Stop at `memcpy`, `strcpy` and their like between areas that overlap.
    pub overlap: bool,
    /// Stop at signed overflow. Code that is compiled with `-fwrapv` has none.
    pub overflow: bool,
    /// Stop at an integer division by zero, or of the least number by -1.
    pub division: bool,
    /// Stop at a shift by a negative count, or by the width or more.
    pub shifts: bool,
    /// Stop at a float that is converted to an integer type that cannot hold it.
    pub conversions: bool,
    /// Stop where a value that was never set decides something. Local arrays and structs need
    /// `lower.for-checks`.
    pub unset: bool,
    /// Stop at a data race.
    pub races: bool,
    /// Takes the module's own variables and arithmetic to be right, and checks only what it reaches
    /// through pointers. The C library is compiled so.
    pub trust_own: bool,
}

impl Default for InstrumentOptions {
    fn default() -> Self {
        Self {
            memory: true,
            leaks: true,
            bounds: true,
            overlap: true,
            overflow: true,
            division: true,
            shifts: true,
            conversions: true,
            unset: true,
            races: true,
            trust_own: false,
        }
    }
}

impl InstrumentOptions {
    /// Whether a shadow that is not zero may still allow an access.
    fn tracks_bytes(&self) -> bool {
        self.unset || self.races
    }

    fn looks_for(&self, hazard: Hazard) -> bool {
        !self.trust_own
            && match hazard {
                Hazard::Overflow => self.overflow,
                Hazard::ZeroDivisor | Hazard::Quotient => self.division,
                Hazard::ShiftCount => self.shifts,
                Hazard::Conversion => self.conversions,
            }
    }

    /// The checks that the whole program must do without, since this module does.
    fn omitted(&self) -> u64 {
        let all = [
            (omitted::MEMORY, self.memory),
            (omitted::LEAKS, self.leaks),
            (omitted::OVERLAP, self.overlap),
            (omitted::UNSET, self.unset),
            (omitted::RACES, self.races),
        ];
        all.iter()
            .filter(|(_, is_on)| !is_on)
            .map(|(bit, _)| bit)
            .sum()
    }
}

/// The `instrument` pass.
pub struct Instrument;

register!(Registration::pass::<Instrument>());

impl Pass for Instrument {
    const ABOUT: About = About::new(
        "instrument",
        "Adds run-time checks of memory, arithmetic and unset values",
    )
    .only_for("riscv")
    .forbids(&[SSA, INSTRUMENTED])
    .provides(&[INSTRUMENTED]);
    type In = Module;
    type Out = Module;
    type Options = InstrumentOptions;

    fn run(mut module: Module, options: &InstrumentOptions, cx: &Context) -> Result<Module> {
        if !options.trust_own {
            warn_of_assembly(&module, cx);
        }
        let Module { header, functions } = &mut module;
        let mut descriptions = Descriptions::default();
        for function in functions.iter_mut() {
            instrument(function, header, options, &mut descriptions);
        }
        if !options.trust_own {
            let (pointer, omitted) = (
                cx.target().service::<Platform>()?.pointer_type,
                options.omitted(),
            );
            functions.push(globals::set_apart(
                header,
                pointer,
                omitted,
                &mut descriptions,
            ));
        }
        descriptions.define(header);
        header.revision += 1;
        Ok(module)
    }
}

fn instrument(
    function: &mut Function,
    header: &Header,
    options: &InstrumentOptions,
    descriptions: &mut Descriptions,
) {
    // Each lane is checked by itself.
    callpipe_analysis::transform::scalarise(function, 1);
    let (homes, is_program) = (function.homes().to_vec(), !options.trust_own);
    if is_program {
        locals::copy_aggregate_parameters(function);
    }
    let escapes = locals::escapes(function);
    let (mut declared, mut copies) = Default::default();
    if is_program {
        if options.leaks {
            copies = roots::keep_pointers_in_sight(function);
        }
        declared = unset::declare_variables(function);
        locals::follow_scopes(function, &escapes);
    }
    let named = Named::new(function, &escapes, copies);
    function.remove_variables();
    walk::check(
        function,
        (header, options),
        (&named, &declared),
        descriptions,
    );
    if is_program {
        locals::set_apart(function, header, &escapes, homes, descriptions);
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
