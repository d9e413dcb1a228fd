//! The `tail-call` pass: turns a call whose result is returned at once into a jump.
//!
//! ```text
//!   call f [v1@a0, v2@a0]
//!   ret [v2@a0]                =>     tail f [v1@a0]
//! ```
//!
//! The frame is gone when the callee starts, so a function that has anything in it is left alone.

use crate::{Backend, Function, Immediate, Instruction, Kind};

crate::machine_pass!(
    "tail-call",
    "Turns a call that ends its function into a jump",
    run
);

fn run(function: &mut Function, backend: &dyn Backend) {
    let uses_frame =
        |instruction: &Instruction| matches!(instruction.immediate, Immediate::Slot(..));
    if function.outgoing_bytes > 0
        || function.variadic_bytes > 0
        || function.has_frame_pointer
        || function.calls_returns_twice
        || function.instructions().any(uses_frame)
    {
        return;
    }
    for block in function.blocks.keys() {
        if !matches!(
            function[block].instructions[..],
            [
                ..,
                Instruction {
                    kind: Kind::Call,
                    ..
                },
                _
            ]
        ) {
            continue;
        }
        let mut original = None;
        if function.return_after(block, 0).is_some() {
            original = Some(function[block].clone());
            function.copy_return_into(block);
        }
        let instructions = &mut function[block].instructions;
        let [.., call, ret] = &instructions[..] else {
            continue;
        };
        let is_passed_on = |returned: &crate::Operand| {
            call.operands.iter().any(|result| {
                !result.is_use()
                    && (result.register(), result.fixed())
                        == (returned.register(), returned.fixed())
            })
        };
        if ret.kind == Kind::Return
            && ret.operands.iter().all(is_passed_on)
            && let Some(jump) = backend.tail_call(call)
        {
            instructions.truncate(instructions.len() - 2);
            instructions.push(jump);
        } else if let Some(original) = original {
            function[block] = original;
        }
    }
    function.remove_unreachable_blocks();
}
