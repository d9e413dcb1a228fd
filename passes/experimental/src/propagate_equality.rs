//! Where a branch has shown that a value equals a number, uses the number.
//!
//! ```text
//!   %1: i32 = eq %x, 3              %1: i32 = eq %x, 3
//!   branch %1, b1, b2               branch %1, b1, b2
//! b1:                       =>    b1:
//!   %2: i32 = mul %y, %x            %2: i32 = mul %y, 3
//! ```

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe_ir::analysis::UseLists;
use callpipe_ir::{Block, Exit, Function, Header, Module, Op, SSA, Value};

/// The pass `propagate-equality`.
pub struct PropagateEquality;

register!(Registration::function_pass::<PropagateEquality>());

impl FunctionPass for PropagateEquality {
    const ABOUT: About = About::new(
        "propagate-equality",
        "Sample: uses the number that a branch has shown a value to be",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        function.remove_unreachable_blocks();
        let (flow, dominators) = (function.control_flow(), function.dominators());
        let uses = UseLists::new(function);
        for &block in flow.reverse_postorder() {
            // With a second way in, the successor could be reached without passing the test.
            if let Some((value, number, successor)) = equality(function, block)
                && flow.predecessors(successor).len() == 1
            {
                for user in uses.of(value) {
                    if dominators.dominates(successor, user.block(function)) {
                        user.replace(function, value, number);
                        cx.remark(function.terminator(block).origin, || {
                            "this test makes a later use constant".into()
                        });
                    }
                }
            }
        }
        Ok(())
    }
}

/// The value and the number that `block` compares, and where it goes if they are equal.
fn equality(function: &Function, block: Block) -> Option<(Value, Value, Block)> {
    let end = function.terminator(block);
    let (edge, value, number) = match (&end.exit, function.operation(end.operand?)?) {
        (Exit::Branch { .. }, (Op::Eq, &[value, number])) => (0, value, number),
        (Exit::Branch { .. }, (Op::Ne, &[value, number])) => (1, value, number),
        _ => return None,
    };
    (function.as_number(number).is_some() && !function.is_constant(value))
        .then(|| (value, number, end.edges[edge].block))
}
