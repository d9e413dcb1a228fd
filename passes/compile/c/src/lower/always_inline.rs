//! Inlines the functions that are marked `always_inline`. That is a part of the language, as an
//! `extern inline` function may have no other body, so it happens here and in every pipeline.

use callpipe_analysis::transform::{Inliner, obstacle_of_processor, obstacle_to_copying};
use callpipe_core::{Diagnostic, Result};
use callpipe_ir::Attribute;

use super::{Lowering, Shared};
use crate::typed::GlobalId;

/// Each function is lowered anew for each call, so a deeper nest would take quadratic time.
const DEEPEST: usize = 24;

/// The most instructions that one function takes in.
const MOST_INSTRUCTIONS: usize = 1 << 20;

/// The functions whose lowering waits for that of a callee.
#[derive(Default)]
pub(super) struct Nest {
    callers: Vec<GlobalId>,
    instructions: usize,
}

impl Shared<'_> {
    pub(super) fn inline_calls(
        &self,
        caller: GlobalId,
        lowering: &mut Lowering,
        nest: &mut Nest,
    ) -> Result<()> {
        if lowering.always_inlined.is_empty() {
            return Ok(());
        }
        let function = &mut *lowering.builder;
        let flow = function.control_flow();
        nest.callers.push(caller);
        let mut bodies = Vec::new();
        for &(call, global) in &lowering.always_inlined {
            let callee = &self.unit.always_inlined[&global];
            let obstacle = match callee.name.and_then(|name| self.header.symbols.get(&name)) {
                _ if !flow.is_reachable(function.block_of(call)) => continue,
                _ if nest.callers.contains(&global) => "it calls itself",
                _ if nest.callers.len() > DEEPEST || nest.instructions > MOST_INSTRUCTIONS => {
                    "too much has been inlined here"
                }
                Some(symbol) if !symbol.is_definitive() => "another file may replace it",
                _ => {
                    let body = self.function(callee, nest)?;
                    nest.instructions += body.inst_bound();
                    let is_alike = function[call].signature() == Some(body.signature());
                    let by_processor =
                        obstacle_of_processor(function.name, &body, self.header, self.cx.target());
                    match obstacle_to_copying(&body, self.header).or(by_processor) {
                        Some(obstacle) => obstacle,
                        None if !is_alike => "the call does not match its definition",
                        None => {
                            bodies.push((call, body));
                            continue;
                        }
                    }
                }
            };
            // What is in such a function is reported where that is inlined.
            if !self.unit.globals[nest.callers[0]]
                .properties
                .attributes
                .contains(Attribute::AlwaysInline)
            {
                let name = callee.name.expect("only named functions are kept");
                let message =
                    format!("`{name}` is marked `always_inline`, but is called: {obstacle}");
                self.cx
                    .report(Diagnostic::warning(function[call].origin, message));
            }
        }
        nest.callers.pop();
        let calls: Vec<_> = bodies.iter().map(|(call, body)| (*call, body)).collect();
        Inliner::new(self.header, self.cx).inline(function, &calls);
        // No arithmetic may move to where a callee has changed the rounding mode.
        if bodies
            .iter()
            .any(|(_, body)| body.all_insts().any(|inst| body[inst].is_strict))
        {
            for inst in function.all_insts().collect::<Vec<_>>() {
                function.instruction_mut(inst).is_strict =
                    function[inst].op.sees_float_environment();
            }
        }
        Ok(())
    }
}
