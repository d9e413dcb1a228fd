//! The `print-analysis` pass: writes the IR to standard error, with what some analyses find beside it.

use std::io::Write;

use callpipe_analysis::{Analysis, annotate, options};
use callpipe_core::{About, Context, Error, Pass, Registration, Result, register};
use callpipe_ir::{Module, SSA};

struct PrintAnalysis;

options! {
    /// The analysis to print.
    show: Analysis = Analysis::Loops,
}

register!(Registration::pass::<PrintAnalysis>());

impl Pass for PrintAnalysis {
    const ABOUT: About = About::new(
        "print-analysis",
        "Prints what an analysis finds beside the IR, and changes nothing",
    )
    .requires(&[SSA]);
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(module: Module, options: &Options, cx: &Context) -> Result<Module> {
        cx.forbid_caching();
        let mut shown = module.clone();
        shown
            .functions
            .iter_mut()
            .for_each(|function| function.remove_unreachable_blocks());
        let printed = callpipe_core::host::standard_error()
            .write_all(annotate(&shown, options.show).as_bytes());
        printed.map_err(|why| Error::new(format!("cannot print the analysis: {why}")))?;
        Ok(module)
    }
}
