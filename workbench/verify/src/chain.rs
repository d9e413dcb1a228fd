//! Takes a program through any part of a plan, and from there to an executable.

use std::sync::Mutex;

use callpipe_asm::Object;
use callpipe_core::plan::{Input, Stage, Stop, Verifier};
use callpipe_core::{
    AnyArtifact, Artifact, Context, Diagnostic, Error, Observer, Pipeline, Plan, Result, Session,
    Severity, with_threads,
};
use callpipe_ir as ir;
use callpipe_link::Executable;
use rayon::prelude::*;

use crate::program::{Form, Program, Progress, RUNNABLE_KINDS, Unit};

/// The passes that `verify` itself uses: those that tidy a reproducer, and the plainest back end.
const TRUSTED: &str = r#"
passes = [
  "ssa", "dce", "simplify-cfg", "remove-unused",
  "select", "regalloc-fast", "frame", "codegen",
  { pass = "asm-pass1", relax = false }, "asm-pass2", "link", "load", "execute",
]
"#;

/// A plan that ends in an executable, cut up so that the program can be run between its passes.
pub struct Chain<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) session: Session,
    pub(crate) max_steps: u64,
    trusted: Plan,
    /// The stages before the first IR.
    front: Vec<&'a Stage>,
    /// From there to objects, the runs of stages between runnable forms. Most are one stage.
    pub(crate) steps: Vec<Vec<&'a Stage>>,
    /// How many of `steps` end in IR.
    pub(crate) ir_steps: usize,
    /// The stage that links, and those after it.
    pub(crate) tail: Vec<&'a Stage>,
    /// The warnings of the user's own stages, while they are wanted.
    warnings: Mutex<Option<Vec<Diagnostic>>>,
}

/// Whether `stage` joins objects, as opposed to an earlier form of the files.
fn links(stage: &Stage) -> bool {
    stage.joins() && stage.takes(Object::KIND)
}

/// Maps `items` in parallel. Of several errors it gives the first, whatever the timing.
pub(crate) fn each<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync + Send,
) -> Result<Vec<U>> {
    let results: Vec<_> = with_threads(|| items.par_iter().map(work).collect());
    results.into_iter().collect()
}

impl<'a> Chain<'a> {
    /// Prepares to verify `plan`, which must stop at the executable. The guest's output is
    /// captured, its clock is fixed, and its input is empty unless the session has some.
    pub fn new(plan: &'a Plan, mut session: Session, max_steps: u64) -> Result<Self> {
        session.guest.input.get_or_insert_default();
        session.guest.capture_output = true;
        session.guest.repeatable = true;
        if plan.output_count() == 0 {
            return Err(Error::new(
                "there are no input files, and the pipeline has no `inputs`",
            ));
        }
        let stages: Vec<_> = plan.stages().iter().collect();
        let takes_ir = |stage: &&Stage| stage.takes(ir::Module::KIND);
        let first = stages.iter().position(takes_ir);
        let first = first.ok_or_else(|| Error::new("`verify` needs a pipeline that has IR"))?;
        let link = stages[first..].iter().position(|stage| links(stage));
        let link = link.map_or(stages.len(), |link| first + link);

        let (mut steps, mut pending, mut ir_steps) = (Vec::new(), Vec::new(), 0);
        let mut kind = ir::Module::KIND;
        for &stage in &stages[first..link] {
            let Some(made) = stage.output_for(kind) else {
                continue;
            };
            if stage.joins() && (kind, made) != (ir::Module::KIND, ir::Module::KIND) {
                return Err(Error::new(format!(
                    "`verify` can follow a pass that joins IR, but `{}` joins `{kind}`",
                    stage.label
                )));
            }
            kind = made;
            pending.push(stage);
            if RUNNABLE_KINDS.contains(&kind) {
                steps.push(std::mem::take(&mut pending));
                ir_steps += usize::from(kind == ir::Module::KIND);
            }
        }
        if kind != Object::KIND || link == stages.len() {
            return Err(Error::new(
                "`verify` needs a pipeline that compiles to objects, and links those",
            ));
        }

        let sources = session.sources();
        let file = sources.add("<verify>/trusted.toml", TRUSTED.as_bytes(), true);
        let trusted = Pipeline::parse(&*file.map_err(|why| Error::new(why.to_string()))?, sources)?;
        Ok(Self {
            plan,
            trusted: Plan::new(&trusted, Vec::new(), session.target(), &Stop::AtEnd)?,
            session,
            max_steps,
            front: stages[..first].to_vec(),
            steps,
            ir_steps,
            tail: stages[link..].to_vec(),
            warnings: Mutex::default(),
        })
    }

    /// Runs `work`, and hands the warnings of its passes to `report`. At other times they would be
    /// repetitions.
    pub(crate) fn with_warnings<T>(
        &self,
        report: &mut dyn FnMut(Diagnostic),
        work: impl FnOnce() -> T,
    ) -> T {
        *self.warnings.lock().unwrap() = Some(Vec::new());
        let result = work();
        let mut warnings = self.warnings.lock().unwrap().take().unwrap_or_default();
        warnings.sort_by_cached_key(|warning| {
            let place = self.session.sources().place(warning.origin);
            place.map(|place| (place.file.to_string(), place.line, place.column))
        });
        for warning in warnings {
            report(warning);
        }
        result
    }

    /// Runs stages of `plan`. A failure is its first error.
    fn apply(
        &self,
        plan: &Plan,
        stages: &[&Stage],
        artifacts: Vec<AnyArtifact>,
        observers: &[&dyn Observer],
    ) -> Result<AnyArtifact> {
        let mut first_error = None;
        let mut report = |said: Diagnostic| match &mut *self.warnings.lock().unwrap() {
            _ if said.severity == Severity::Error => drop(first_error.get_or_insert(said)),
            Some(warnings) => warnings.push(said),
            None => {}
        };
        let made = plan.apply(stages, artifacts, &self.session, observers, &mut report);
        made.map_err(|error| first_error.map_or(error, Error::from))
    }

    fn read(&self, input: &Input, stages: &[&Stage]) -> Result<AnyArtifact> {
        let cx = Context::new(&self.session);
        let read = (input.format.read)(input.file.clone(), &cx);
        let mut errors = cx.into_diagnostics().into_iter();
        match errors.find(|said| said.severity == Severity::Error) {
            Some(error) => Err(error.into()),
            None => self.apply(self.plan, stages, vec![read?], &[&Verifier]),
        }
    }

    /// The program as its first IR.
    pub(crate) fn start(&self) -> Result<Program> {
        let inputs: Vec<_> = self.plan.inputs().collect();
        each(&inputs, |&input| {
            Ok(Unit::new(match self.read(input, &self.front)?.downcast() {
                Ok(module) => Form::Ir(module),
                Err(_) => Form::Foreign(input.clone()),
            }))
        })
    }

    /// Takes one file through stages of the user's plan.
    pub(crate) fn advance_form(
        &self,
        form: &Form,
        stages: &[&Stage],
        observers: &[&dyn Observer],
    ) -> Result<Form> {
        let Some(artifact) = form.to_artifact() else {
            return Ok(form.clone());
        };
        let made = self.apply(self.plan, stages, vec![artifact], observers)?;
        Ok(Form::of(&made, form.progress().after(stages)))
    }

    /// Takes every file through stages of the user's plan.
    pub(crate) fn advance(
        &self,
        program: &Program,
        stages: &[&Stage],
        observers: &[&dyn Observer],
    ) -> Result<Program> {
        if let Some(join) = stages.iter().position(|stage| stage.joins()) {
            let apart = self.advance(program, &stages[..join], observers)?;
            let joined = self.join(apart, stages[join], observers)?;
            return self.advance(&joined, &stages[join + 1..], observers);
        }
        each(program, |unit| match unit.form {
            Form::Foreign(_) => Ok(unit.clone()),
            _ if stages.is_empty() => Ok(unit.clone()),
            _ => Ok(Unit::new(self.advance_form(&unit.form, stages, observers)?)),
        })
    }

    /// Makes one unit of all that are compiled. It takes the place of the first, as in the plan.
    fn join(
        &self,
        mut program: Program,
        stage: &Stage,
        observers: &[&dyn Observer],
    ) -> Result<Program> {
        let Some(first) = program.iter().position(|unit| !unit.is_foreign()) else {
            return Ok(program);
        };
        let artifacts = program.iter().filter_map(|unit| unit.form.to_artifact());
        let made = self.apply(self.plan, &[stage], artifacts.collect(), observers)?;
        let joined = Unit::new(Form::of(&made, Progress::default()));
        program.retain(|unit| unit.is_foreign());
        program.insert(first, joined);
        Ok(program)
    }

    pub(crate) fn trusted(&self, names: &[&str]) -> Vec<&Stage> {
        let stages = self.trusted.stages().iter();
        stages
            .filter(|stage| names.contains(&stage.name.as_str()))
            .collect()
    }

    /// The trusted stages that run an executable.
    pub(crate) fn runners(&self) -> impl Iterator<Item = &Stage> {
        let stages = self.trusted.stages().iter();
        stages.skip_while(|stage| !stage.takes(Executable::KIND))
    }

    /// The trusted stages that take `form` to an object.
    pub(crate) fn back_end_for(&self, form: &Form) -> Vec<&Stage> {
        const BACK_END: [&str; 6] = [
            "select",
            "regalloc-fast",
            "frame",
            "codegen",
            "asm-pass1",
            "asm-pass2",
        ];
        let done = match form {
            Form::Ir(_) => 0,
            Form::Machine(_, progress) => {
                1 + usize::from(progress.is_allocated) + usize::from(progress.is_framed)
            }
            Form::Assembly(_) => 4,
            Form::Object(_) | Form::Foreign(_) => BACK_END.len(),
        };
        self.trusted(&BACK_END[done..])
    }

    /// Takes `form` through trusted stages, which must end in an `A`.
    pub(crate) fn apply_trusted<A: Artifact>(&self, form: &Form, stages: &[&Stage]) -> Result<A> {
        let artifact = form
            .to_artifact()
            .expect("a foreign file is never compiled");
        Ok(self
            .apply(&self.trusted, stages, vec![artifact], &[])?
            .expect())
    }

    fn link_input(&self, unit: &Unit) -> Result<AnyArtifact> {
        if let Some(object) = unit.object.get() {
            return Ok(AnyArtifact::new(object.clone()));
        }
        let object: Object = match &unit.form {
            Form::Foreign(input) => {
                let stages = self.plan.stages().iter();
                let stages: Vec<_> = stages.take_while(|stage| !links(stage)).collect();
                match self.read(input, &stages)?.downcast() {
                    Ok(object) => object,
                    Err(archive) => return Ok(archive),
                }
            }
            form => self.apply_trusted(form, &self.back_end_for(form))?,
        };
        Ok(AnyArtifact::new(unit.object.get_or_init(|| object).clone()))
    }

    /// Finishes each file with the trusted back end, and takes the objects through `stages`.
    pub(crate) fn link(&self, program: &Program, stages: &[&Stage]) -> Result<Executable> {
        let inputs = each(program, |unit| self.link_input(unit))?;
        let linked = self.apply(self.plan, stages, inputs, &[])?.downcast();
        linked.map_err(|other| Error::new(format!("`verify` cannot run `{other:?}`")))
    }

    /// The user's stages that turn assembly files into assembly.
    pub(crate) fn assembly_readers(&self) -> Vec<&'a Stage> {
        let reads = |stage: &&Stage| {
            let mut kinds = ["asm-cpp-source", "asm-source"].into_iter();
            kinds.any(|kind| stage.takes(kind))
        };
        self.plan.stages().iter().filter(reads).collect()
    }
}
