//! Local common subexpression elimination on machine IR. Instruction selection can make the same
//! instruction twice where the IR had nothing to share, as for two addresses in one array.
//!
//! ```text
//!   add v3, v1, v2          add v3, v1, v2
//!   add v4, v1, v2    =>    mv v4, v3
//! ```
//!
//! The register allocator then coalesces the move away.

use std::collections::HashMap;

use callpipe_codegen::{Function, Header, Instruction, Kind, Module, Register};
use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe_ir::SSA;

/// The `machine-cse` pass.
pub struct MachineCse;

register!(Registration::function_pass::<MachineCse>());

impl FunctionPass for MachineCse {
    const ABOUT: About = About::new(
        "machine-cse",
        "Sample: reuses the result of an equal machine instruction in the same block",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        for block in function.blocks.values_mut() {
            let mut available = HashMap::new();
            for it in &mut block.instructions {
                let Some(result) = only_result(it) else {
                    continue;
                };
                let inputs = it.operands[1..].to_vec();
                let expression = (it.opcode, it.variant, it.immediate, inputs);
                let first = *available.entry(expression).or_insert(result);
                if first != result {
                    cx.changed(it.origin, "reused", || "this is already computed".into());
                    *it = Instruction::copy(result, first).at(it.origin);
                }
            }
        }
        Ok(())
    }
}

/// The result of an instruction that gives the same one wherever it stands.
fn only_result(it: &Instruction) -> Option<Register> {
    // A real register, such as the stack pointer, is not in SSA form and may have changed.
    let is_virtual = it.operands.iter().all(|each| each.register().is_virtual());
    let has_one_result = it.defs().count() == 1 && !it.operands[0].is_use();
    (it.kind == Kind::Pure && is_virtual && has_one_result).then(|| it.register(0))
}
