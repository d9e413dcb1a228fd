//! The `ssa` pass: gives every value one definition, which all other optimisations rely on.
//!
//! ```text
//!   var %x: i32
//!   %x = copy 1                    branch %c, b1, b2(1)
//!   branch %c, b1, b2            b1:
//! b1:                       =>     jump b2(2)
//!   %x = copy 2                  b2(%x: i32):
//!   jump b2                        return %x
//! b2:
//!   return %x
//! ```
//!
//! The algorithm is [`Function::remove_variables`].

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe_ir::{Function, Header, Module, SSA};

struct Ssa;

register!(Registration::function_pass::<Ssa>());

impl FunctionPass for Ssa {
    const ABOUT: About =
        About::new("ssa", "SSA construction: turns variables into values that are defined once, with block parameters for phis").provides(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        let phis = |function: &Function| -> usize {
            function
                .blocks()
                .iter()
                .map(|&block| function.parameters(block).len())
                .sum()
        };
        let before = phis(function);
        function.remove_variables();
        cx.count("phis", phis(function).saturating_sub(before));
        Ok(())
    }
}
