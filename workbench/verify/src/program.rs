//! A whole program at one point of the pipeline.

use std::sync::{Arc, OnceLock};

use callpipe_asm::{Assembly, Object};
use callpipe_codegen as machine;
use callpipe_core::plan::{Input, Stage};
use callpipe_core::{AnyArtifact, Artifact, Session};
use callpipe_ir as ir;

/// The kinds that can be copied, and so run without being used up.
pub const RUNNABLE_KINDS: [&str; 4] = [
    ir::Module::KIND,
    machine::Module::KIND,
    Assembly::KIND,
    Object::KIND,
];

/// How far the back end has got with machine IR.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub is_allocated: bool,
    pub is_framed: bool,
}

impl Progress {
    pub fn after(self, stages: &[&Stage]) -> Self {
        let gains = |property| stages.iter().any(|stage| stage.provides(property));
        Self {
            is_allocated: self.is_allocated || gains(machine::ALLOCATED),
            is_framed: self.is_framed || gains(machine::FRAMED),
        }
    }
}

/// One input file at some point.
#[derive(Clone)]
pub enum Form {
    Ir(ir::Module),
    Machine(machine::Module, Progress),
    Assembly(Assembly),
    Object(Object),
    /// A file that is never IR, such as an archive. It is taken as right.
    Foreign(Input),
}

impl Form {
    /// A copy of an artifact of one of the [`RUNNABLE_KINDS`].
    pub fn of(artifact: &AnyArtifact, progress: Progress) -> Self {
        let machine = |module: &machine::Module| Form::Machine(module.clone(), progress);
        (artifact.downcast_ref().cloned().map(Form::Ir))
            .or_else(|| artifact.downcast_ref().map(machine))
            .or_else(|| artifact.downcast_ref().cloned().map(Form::Assembly))
            .or_else(|| artifact.downcast_ref().cloned().map(Form::Object))
            .expect("the chain pauses only at runnable kinds")
    }

    pub fn to_artifact(&self) -> Option<AnyArtifact> {
        Some(match self {
            Form::Ir(module) => AnyArtifact::new(module.clone()),
            Form::Machine(module, _) => AnyArtifact::new(module.clone()),
            Form::Assembly(assembly) => AnyArtifact::new(assembly.clone()),
            Form::Object(object) => AnyArtifact::new(object.clone()),
            Form::Foreign(_) => return None,
        })
    }

    pub fn progress(&self) -> Progress {
        match self {
            Form::Machine(_, progress) => *progress,
            _ => Progress::default(),
        }
    }

    pub fn text(&self, session: &Session) -> String {
        let artifact = self.to_artifact();
        artifact.map_or_else(String::new, |artifact| artifact.view(session))
    }
}

/// A form, with the object that the trusted back end makes of it. Programs that differ in one file
/// share the other units, so each is compiled once.
pub struct Unit {
    pub form: Form,
    pub object: OnceLock<Object>,
}

impl Unit {
    pub fn new(form: Form) -> Arc<Self> {
        let object = OnceLock::new();
        Arc::new(Self { form, object })
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self.form, Form::Foreign(_))
    }

    pub fn ir(&self) -> Option<&ir::Module> {
        match &self.form {
            Form::Ir(module) => Some(module),
            _ => None,
        }
    }
}

/// A unit for each input file, in the order of the command line. A pass may join several into one.
pub type Program = Vec<Arc<Unit>>;

/// `program` with `form` in the place of one file.
pub fn with_form(program: &Program, file: usize, form: Form) -> Program {
    let mut program = program.clone();
    program[file] = Unit::new(form);
    program
}
