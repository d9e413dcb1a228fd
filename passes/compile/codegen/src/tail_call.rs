//! The `tail-call` pass: turns a call whose result is returned at once into a jump.
//!
//! ```text
//!   call f [v1@a0, v2@a0]
//!   ret [v2@a0]                =>     tail f [v1@a0]
//! ```
//!
//! The frame is gone when the callee starts, so a function that has anything in it is left alone.

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe_ir::SSA;

use crate::{Backend, BackendService, Function, Header, Immediate, Instruction, Kind, Module};

struct TailCall;

register!(Registration::function_pass::<TailCall>());

impl FunctionPass for TailCall {
    const ABOUT: About = About::new(
        "tail-call",
        "Sibling-call optimisation: turns a call that ends its function into a jump",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        if !function.blocks.is_empty() {
            make_jumps(function, BackendService::of(cx.target())?, cx);
        }
        Ok(())
    }
}

/// Why the frame must outlast every call, if it must.
fn obstacle(function: &Function) -> Option<&'static str> {
    let uses_slot =
        |instruction: &Instruction| matches!(instruction.immediate, Immediate::Slot(..));
    if function.calls_returns_twice {
        Some("calls a function that returns twice")
    } else if function.outgoing_bytes > 0 {
        Some("passes arguments on the stack")
    } else if function.variadic_bytes > 0 {
        Some("is variadic")
    } else if function.has_frame_pointer {
        Some("has a frame pointer")
    } else if function.instructions().any(uses_slot) {
        Some("has objects in its frame")
    } else {
        None
    }
}

fn make_jumps(function: &mut Function, backend: &dyn Backend, cx: &Context) {
    if let Some(why) = obstacle(function) {
        cx.remark(function.origin, || {
            format!("made no tail calls, because `{}` {why}", function.name)
        });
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
            cx.changed(call.origin, "calls", || {
                "turned this call into a jump".into()
            });
            instructions.truncate(instructions.len() - 2);
            instructions.push(jump);
        } else if let Some(original) = original {
            function[block] = original;
        }
    }
    function.remove_unreachable_blocks();
}
