//! `-g`

use callpipe_core::pipeline::Setting;
use callpipe_core::{Error, Json, Pipeline, Result};
use callpipe_ir::SSA;

use crate::Role;
use crate::role::{has_pass, makes_shared_object};

/// What `-g` does to a pipeline. Locals are kept in memory only if no optimiser will move them,
/// which none can without SSA form.
pub fn add_debug_information(pipeline: &mut Pipeline) -> Result<()> {
    let folder = std::env::current_dir()
        .map_err(|why| Error::new(format!("cannot find the working directory: {why}")))?;
    let is_optimised = has_pass(pipeline, |pass| pass.about.provides.contains(&SSA));
    if !is_optimised && !makes_shared_object(pipeline) {
        // A debugger may ask for a variable that the program never uses.
        Role::Linker.set_if_present(pipeline, &Setting::new("gc-sections", false))?;
    }
    let level = if is_optimised { "values" } else { "locals" };
    let directory = Setting::new("debug-directory", folder.to_string_lossy());
    for (role, debug) in [
        (Role::Lowering, Json::from(level)),
        (Role::AssemblyParser, true.into()),
    ] {
        role.set_if_present(pipeline, &Setting::new("debug", debug))?;
        role.set_if_present(pipeline, &directory)?;
    }
    Ok(())
}
