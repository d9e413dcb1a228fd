//! The `dce` pass: removes instructions and block parameters whose values nothing needs.
//!
//! It marks from the effects backwards, so a cycle of values that only feed each other goes too.
//!
//! ```text
//!   %1: i32 = mul %x, %x
//!   %2: i32 = add %1, 1      =>    return %x
//!   return %x
//! ```

use callpipe_analysis::{PassContext, ssa_pass};
use callpipe_ir::{Definition, Effect, Function, Inst, Value};
use cranelift_entity::EntityRef;

ssa_pass!(
    "dce",
    "Dead code elimination: removes what nothing uses",
    run
);

/// The values that are needed. A byte for each is quicker to set than a bit.
struct Live(Vec<bool>);

impl Live {
    fn contains(&self, value: Value) -> bool {
        self.0[value.index()]
    }

    fn insert(&mut self, value: Value) -> bool {
        !std::mem::replace(&mut self.0[value.index()], true)
    }
}

fn run(function: &mut Function, cx: &PassContext) {
    if function.is_at_bookmark("dce", cx.header) {
        return;
    }
    let (live, candidates) = mark(function, cx);
    let mut removed = 0;
    for inst in candidates {
        if function[inst]
            .result
            .is_none_or(|result| !live.contains(result))
        {
            cx.remark(function[inst].origin, || {
                format!("removed an unused `{}`", function[inst].op)
            });
            function.remove(inst);
            removed += 1;
        }
    }
    cx.count("removed", removed);
    for index in 1..function.blocks().len() {
        let block = function.blocks()[index];
        if !function
            .parameters(block)
            .iter()
            .all(|&parameter| live.contains(parameter))
        {
            function.retain_parameters(block, |parameter| live.contains(parameter));
        }
    }
    function.set_bookmark("dce", cx.header);
}

/// The values that are needed, and the instructions that may not be.
///
/// Going backwards, most uses are seen before their definition. So only what a back edge makes live
/// has to be followed afterwards.
fn mark(function: &Function, cx: &PassContext) -> (Live, Vec<Inst>) {
    let flow = function.control_flow();
    let mut live = Live(vec![false; function.value_bound()]);
    let (mut candidates, mut carried) = (Vec::new(), Vec::new());
    for &block in flow.reverse_postorder().iter().rev() {
        if let Some(operand) = function.terminator(block).operand {
            live.insert(operand);
        }
        for inst in std::iter::successors(function.last(block), |&inst| function.previous(inst)) {
            let instruction = &function[inst];
            if instruction
                .result
                .is_some_and(|result| live.contains(result))
                || function.effect(inst, cx.header) == Effect::Writes
            {
                for &arg in &instruction.args {
                    live.insert(arg);
                }
            } else {
                candidates.push(inst);
            }
        }
        for (position, &parameter) in function.parameters(block).iter().enumerate() {
            if !live.contains(parameter) {
                continue;
            }
            for (&(from, _), arg) in flow
                .predecessors(block)
                .iter()
                .zip(function.incoming(&flow, block, position))
            {
                if flow.position(from) < flow.position(block) {
                    live.insert(arg);
                } else {
                    carried.push(arg);
                }
            }
        }
    }
    while let Some(value) = carried.pop() {
        match function.definition(value) {
            _ if !live.insert(value) => {}
            Definition::Result(inst) => carried.extend_from_slice(&function[inst].args),
            Definition::Parameter(block)
                if let Some(position) = function.parameter_position(block, value) =>
            {
                carried.extend(function.incoming(&flow, block, position));
            }
            _ => {}
        }
    }
    (live, candidates)
}
