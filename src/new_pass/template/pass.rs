//! Turns a multiplication by a power of two into a shift. Put your own idea in its place.

use callpipe::engine::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe::ir::{Function, Header, Module, Op, SSA};

struct ThePass;

register!(Registration::function_pass::<ThePass>());

impl FunctionPass for ThePass {
    const ABOUT: About = About::new("PASS-NAME", "An experiment").requires(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        for inst in function.all_insts().collect::<Vec<_>>() {
            if let (Op::Mul, &[value, factor]) = (function[inst].op, &function[inst].args[..])
                && let Some(factor @ 1..) = function.as_number(factor)
                && factor.count_ones() == 1
            {
                let mut builder = function.before(inst);
                let shifted = builder.binary_with(Op::Shl, value, factor.ilog2());
                function.rewrite(inst, Op::Copy, &[shifted]);
                cx.remark(function[inst].origin, || {
                    format!("{factor} is a power of two")
                });
            }
        }
        Ok(())
    }
}
