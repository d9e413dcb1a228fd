//! The `favour-size` pass: makes later passes count each instruction once, however often it runs.
//!
//! `regalloc`, `hoist-constants` and `layout` then choose whatever needs the fewest instructions.

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe_ir::SSA;

use crate::{Function, Header, Module};

struct FavourSize;

register!(Registration::function_pass::<FavourSize>());

impl FunctionPass for FavourSize {
    const ABOUT: About = About::new(
        "favour-size",
        "Optimises for size: makes later passes take all block frequencies as equal",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, _: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        function.favours_size = true;
        cx.count("functions", usize::from(!function.blocks.is_empty()));
        Ok(())
    }
}
