//! The optimisations of callpipe, one to a file. They know the IR, and neither C nor any target.
//!
//! Each file opens with what its pass does and an example. A pass needs only the properties that
//! it declares, so any order that a plan accepts gives right code.

mod counters;
mod dce;
mod divide_by_constants;
mod dse;
mod duplicate;
mod facts;
mod fold;
mod fold_addresses;
mod gvn;
mod if_convert;
mod induction;
mod infer_purity;
mod inline;
mod library_calls;
mod licm;
mod loop_idioms;
mod merge;
mod merge_branches;
mod narrow;
mod preheaders;
mod promote_memory;
mod propagate;
mod rebase;
mod remove_unused;
mod reuse_loads;
mod rotate_loops;
mod simplify_cfg;
mod sink;
mod split_slots;
mod ssa;
mod switch;
mod tail_recursion;
mod thread_jumps;
mod thread_states;
mod unroll;

/// Registers a function pass on SSA form that has no options.
macro_rules! simple_pass {
    ($name:literal, $description:literal, $run:expr) => {
        struct ThisPass;

        callpipe_core::register!(callpipe_core::Registration::function_pass::<ThisPass>());

        impl callpipe_core::FunctionPass for ThisPass {
            const ABOUT: callpipe_core::About =
                callpipe_core::About::new($name, $description).requires(&[callpipe_ir::SSA]);
            type On = callpipe_ir::Module;
            type Options = callpipe_core::NoOptions;

            fn run(
                function: &mut callpipe_ir::Function,
                header: &callpipe_ir::Header,
                _: &Self::Options,
                _: &callpipe_core::Context,
            ) -> callpipe_core::Result<()> {
                let run: fn(&mut callpipe_ir::Function, &callpipe_ir::Header) = $run;
                // Code that never runs may use values that are never defined, so no pass looks at it.
                function.remove_unreachable_blocks();
                run(function, header);
                Ok(())
            }
        }
    };
}
use simple_pass;
