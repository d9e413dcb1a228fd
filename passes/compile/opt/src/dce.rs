//! The `dce` pass: removes instructions and block parameters whose values nothing needs.
//!
//! It marks from the effects backwards, so a cycle of values that only feed each other goes too.
//!
//! ```text
//!   %1: i32 = mul %x, %x
//!   %2: i32 = add %1, 1      =>    return %x
//!   return %x
//! ```

use callpipe_ir::{Definition, Effect, Function, Header, Inst, Value};
use cranelift_entity::EntityRef;

crate::simple_pass!("dce", "Removes what nothing uses", run);

fn run(function: &mut Function, header: &Header) {
    let is_live = mark(function, header);
    for index in 0..function.blocks().len() {
        let block = function.blocks()[index];
        if index > 0 {
            function.retain_parameters(block, |parameter| is_live[parameter.index()]);
        }
        let mut cursor = function.first(block);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            if function[inst]
                .result
                .is_none_or(|result| !is_live[result.index()])
                && !must_run(function, inst, header)
            {
                function.remove(inst);
            }
        }
    }
}

fn must_run(function: &Function, inst: Inst, header: &Header) -> bool {
    function.effect(inst, header) == Effect::Writes
}

fn mark(function: &Function, header: &Header) -> Vec<bool> {
    let flow = function.control_flow();
    let mut work: Vec<Value> = Vec::new();
    for &block in function.blocks() {
        work.extend(function.terminator(block).operand);
        for inst in function
            .insts(block)
            .filter(|&inst| must_run(function, inst, header))
        {
            work.extend_from_slice(&function[inst].args);
        }
    }
    let mut is_live = vec![false; function.value_bound()];
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut is_live[value.index()], true) {
            continue;
        }
        match function.definition(value) {
            Definition::Result(inst) => work.extend_from_slice(&function[inst].args),
            Definition::Parameter(block) => {
                let position = function.parameter_position(block, value);
                work.extend(
                    position
                        .into_iter()
                        .flat_map(|position| function.incoming(&flow, block, position)),
                );
            }
            Definition::Variable | Definition::Constant(_) => {}
        }
    }
    is_live
}
