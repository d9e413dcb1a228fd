//! A short way to declare a function pass on SSA form.

use std::ops::Deref;

use callpipe_core::{Context, NoOptions};
use callpipe_ir::Header;

use crate::Costs;

/// What a pass from [`ssa_pass!`](crate::ssa_pass) is given besides its function. It dereferences
/// to the engine's context, for remarks and counters.
pub struct PassContext<'a, Options = NoOptions> {
    /// The function's module.
    pub header: &'a Header,
    /// What the pipeline has set.
    pub options: &'a Options,
    /// The target's cost model.
    pub costs: &'a Costs,
    /// The engine's context.
    pub engine: &'a Context<'a>,
}

impl<'a, Options> Deref for PassContext<'a, Options> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.engine
    }
}

/// Registers `run` as a function pass that requires SSA form, and sees no unreachable block. There
/// can be one in a module.
///
/// ```
/// use callpipe_analysis::{PassContext, options, ssa_pass};
/// use callpipe_ir::Function;
///
/// ssa_pass!("count-loops", "Counts the loops that are deep enough", run, Options);
///
/// options! {
///     /// The least depth that counts.
///     depth: u32 = 1,
/// }
///
/// fn run(function: &mut Function, cx: &PassContext<Options>) {
///     let loops = function.loops();
///     let deep = loops.all().filter(|&each| loops.depth(loops.header(each)) >= cx.options.depth);
///     cx.count("loops", deep.count());
/// }
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! ssa_pass {
    ($name:literal, $description:literal, $run:path) => {
        $crate::ssa_pass!(
            $name,
            $description,
            $run,
            $crate::for_macros::engine::NoOptions
        );
    };
    ($name:literal, $description:literal, $run:path, $options:ty) => {
        const _: () = {
            use $crate::for_macros::{engine, ir};

            struct ThisPass;

            engine::register!(engine::Registration::function_pass::<ThisPass>());

            impl engine::FunctionPass for ThisPass {
                const ABOUT: engine::About =
                    engine::About::new($name, $description).requires(&[ir::SSA]);
                type On = ir::Module;
                type Options = $options;

                fn run(
                    function: &mut ir::Function,
                    header: &ir::Header,
                    options: &$options,
                    engine: &engine::Context,
                ) -> engine::Result<()> {
                    let costs = header
                        .target_of(function.name, engine.target())?
                        .service()?;
                    // Code that never runs may use values that are never defined.
                    function.remove_unreachable_blocks();
                    $run(
                        function,
                        &$crate::PassContext {
                            header,
                            options,
                            costs,
                            engine,
                        },
                    );
                    Ok(())
                }
            }
        };
    };
}

/// Declares a pass's `struct Options`, with a default for each field. The doc comments become the
/// manual. See [`ssa_pass!`](crate::ssa_pass).
#[macro_export]
macro_rules! options {
    ($($(#[$meta:meta])* $field:ident: $ty:ty = $default:expr,)*) => {
        use $crate::for_macros::{schemars as options_schemars, serde as options_serde};

        #[derive(options_serde::Serialize, options_serde::Deserialize, options_schemars::JsonSchema)]
        #[serde(crate = "options_serde", rename_all = "kebab-case")]
        #[schemars(crate = "options_schemars")]
        struct Options {
            $($(#[$meta])* $field: $ty,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}
