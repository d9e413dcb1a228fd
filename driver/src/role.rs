//! Finds a pipeline's passes by what they do, whatever they are called.

use callpipe_core::pipeline::{Selector, Setting};
use callpipe_core::{Pipeline, Registration, Result};

/// A job in the chain. It belongs to the pass that turns the one kind of artifact into the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// From `c-source` to `pp-tokens`.
    Preprocessor,
    /// From `ast` to `typed-ast`.
    Checker,
    /// From `typed-ast` to `ir`.
    Lowering,
    /// From `ir` to `machine-ir`.
    InstructionSelector,
    /// From `machine-ir` to `assembly`.
    CodeGenerator,
    /// From one `asm-source` to `assembly`.
    AssemblyParser,
    /// From `assembly` to `layout`.
    Layout,
    /// From `layout` to `object`.
    Encoder,
    /// From many of `object` to an `executable`, a `shared-object` or one `object`.
    Linker,
    /// The pass of this name. An optimisation keeps the kind, so nothing else tells which it is.
    Pass(&'static str),
}

impl Role {
    /// Whether the pass of this name does the job.
    pub fn is_played_by(self, name: &str) -> bool {
        let (from, to): (_, &[_]) = match self {
            Role::Preprocessor => ("c-source", &["pp-tokens"]),
            Role::Checker => ("ast", &["typed-ast"]),
            Role::Lowering => ("typed-ast", &["ir"]),
            Role::InstructionSelector => ("ir", &["machine-ir"]),
            Role::CodeGenerator => ("machine-ir", &["assembly"]),
            Role::AssemblyParser => ("asm-source", &["assembly"]),
            Role::Layout => ("assembly", &["layout"]),
            Role::Encoder => ("layout", &["object"]),
            Role::Linker => ("object", &["executable", "shared-object", "object"]),
            Role::Pass(own) => return own == name,
        };
        Registration::named(name).any(|pass| {
            pass.takes.contains(&from)
                && to.contains(&pass.makes)
                && pass.joins == (self == Role::Linker)
        })
    }

    /// The built-in pass for the job, by which messages speak of it.
    pub(crate) fn usual_pass(self) -> &'static str {
        match self {
            Role::Preprocessor => "preprocess",
            Role::Checker => "check",
            Role::Lowering => "lower",
            Role::InstructionSelector => "select",
            Role::CodeGenerator => "codegen",
            Role::AssemblyParser => "parse-asm",
            Role::Layout => "asm-pass1",
            Role::Encoder => "asm-pass2",
            Role::Linker => "link",
            Role::Pass(name) => name,
        }
    }

    /// The first pass of `pipeline` that does the job.
    pub fn find(self, pipeline: &Pipeline) -> Option<&str> {
        (pipeline.names().into_iter()).find(|name| self.is_played_by(name))
    }

    /// Picks that pass. If there is none, whatever uses the selector says what is missing.
    pub fn selector(self, pipeline: &Pipeline) -> Result<Selector> {
        Selector::parse(self.find(pipeline).unwrap_or(self.usual_pass()))
    }

    /// Sets an option of that pass, which must be there.
    pub fn set(self, pipeline: &mut Pipeline, setting: &Setting) -> Result<()> {
        pipeline.set(&self.selector(pipeline)?, setting)
    }

    /// The same, unless the pipeline has no such pass.
    pub fn set_if_present(self, pipeline: &mut Pipeline, setting: &Setting) -> Result<()> {
        match self.find(pipeline) {
            Some(name) => pipeline.set(&Selector::parse(name)?, setting),
            None => Ok(()),
        }
    }
}

/// Whether a pass of `pipeline` meets the test. An external pass never does.
pub(crate) fn has_pass(pipeline: &Pipeline, test: impl Fn(&Registration) -> bool) -> bool {
    let names = pipeline.names().into_iter();
    names.flat_map(Registration::named).any(test)
}

/// Whether the pipeline links a shared object.
pub(crate) fn makes_shared_object(pipeline: &Pipeline) -> bool {
    has_pass(pipeline, |pass| pass.joins && pass.makes == "shared-object")
}

#[cfg(test)]
mod tests {
    use super::Role;

    #[test]
    fn a_role_follows_from_the_kinds() {
        assert!(Role::Linker.is_played_by("link") && Role::Linker.is_played_by("link-shared"));
        assert!(!Role::Linker.is_played_by("archive") && !Role::Linker.is_played_by("unknown"));
        assert!(Role::Lowering.is_played_by("lower") && !Role::Lowering.is_played_by("check"));
    }
}
