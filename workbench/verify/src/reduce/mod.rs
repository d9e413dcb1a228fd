//! Shrinks a case to a small reproducer.
//!
//! First `isolate` tries to cut the guilty function out of its program. Then `edits` deletes
//! whatever it can, in ever smaller batches (Zeller's delta debugging). A candidate is kept if it
//! has no undefined behaviour, is right before the guilty pass, and is wrong after it.

mod edits;
mod isolate;

use std::time::{Duration, Instant};

use callpipe_core::plan::{Stage, Verifier, lasting_path, pipeline_file};
use callpipe_core::{Artifact, Error, Result};
use callpipe_interpret::{End, Settings};
use callpipe_ir as ir;
use callpipe_machine::Ending;

use crate::behaviour::{Expected, Judge, settings};
use crate::blame::{Blame, Case, Culprit};
use crate::chain::Chain;
use crate::mix::function_named;
use crate::program::{Form, Program, Unit, with_form};
use edits::Edit;
use isolate::Loops;

/// The name of a reproducer's pipeline.
pub const PIPELINE_FILE: &str = "pipeline.toml";

/// The steps that an isolated function may take, and that any candidate may take besides its share.
const SPARE_STEPS: u64 = 200_000;

/// A small program, and a pipeline that gets it wrong.
pub struct Reproducer {
    /// The name and text of each file: the IR, and [`PIPELINE_FILE`].
    pub files: Vec<(String, String)>,
    /// How many lines of IR there are.
    pub lines: usize,
    /// Whether nothing more could be removed, as opposed to the time running out.
    pub is_finished: bool,
}

struct Reducer<'a> {
    chain: &'a Chain<'a>,
    case: &'a Case<'a>,
    deadline: Instant,
    /// The smallest program so far that shows the fault.
    best: Program,
    /// The most steps that a candidate may take.
    max_steps: u64,
}

impl Chain<'_> {
    /// Shrinks the case behind `blame`, for about `time` at most.
    pub fn reduce(&self, blame: &Blame, time: Duration) -> Result<Reproducer> {
        let Some((culprit, case)) = &blame.case else {
            return Err(Error::new(
                "a fault that comes after linking cannot be reduced",
            ));
        };
        let start = Instant::now();
        let mut reducer = Reducer {
            chain: self,
            case,
            deadline: start + time / 2,
            best: case.program.clone(),
            max_steps: self.max_steps,
        };
        if !reducer.isolate(culprit)? && !reducer.attempt(case.program.clone()) {
            return Err(Error::new(
                "the fault does not show with the guilty pass alone, so it cannot be reduced",
            ));
        }
        reducer.deadline = start + time;
        while reducer.shrink() {}
        reducer.reproducer()
    }
}

impl Reducer<'_> {
    fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// A file is not known to be in SSA form, so the reproducer's pipeline must start with `ssa`.
    fn entry_stages(&self) -> Vec<&Stage> {
        self.chain
            .trusted(if self.case.is_ssa { &["ssa"] } else { &[] })
    }

    /// The steps that `program` takes, if it shows the fault.
    fn shows_fault(&self, program: &Program) -> Option<u64> {
        let (chain, case) = (self.chain, self.case);
        for module in program.iter().filter_map(|unit| unit.ir()) {
            module.verify(&chain.session).ok()?;
        }
        let strict = Settings {
            is_strict: true,
            ..settings(self.max_steps)
        };
        let run = chain.interpret(program, &strict).ok()?;
        let End::Process(ending @ (Ending::Exit(_) | Ending::Fault(_))) = run.end else {
            return None;
        };
        let steps = run.steps;
        let expected = Expected {
            ending,
            run,
            max_steps: 10 * steps + SPARE_STEPS,
        };
        let is_wrong = |program, judge| {
            let run = chain.run(program, judge, expected.max_steps);
            expected.difference(run).is_some()
        };
        let entered = self.through_trusted(program, &self.entry_stages())?;
        let before = chain.advance(&entered, &case.preparation, &[]).ok()?;
        let after = chain.advance(&before, &case.stages, &[&Verifier]).ok()?;
        let shows = is_wrong(&after, case.judge)
            && (case.stages.is_empty() || !is_wrong(&before, Judge::Machine))
            && chain.link(&after, &chain.tail).is_ok()
            && chain.is_stable(program, &expected, Judge::Interpreter);
        shows.then_some(steps)
    }

    fn through_trusted(&self, program: &Program, stages: &[&Stage]) -> Option<Program> {
        let changed = program.iter().map(|unit| match &unit.form {
            form @ Form::Ir(_) => Some(Unit::new(Form::Ir(
                self.chain.apply_trusted(form, stages).ok()?,
            ))),
            _ => Some(unit.clone()),
        });
        changed.collect()
    }

    /// Keeps `candidate` if it shows the fault.
    fn attempt(&mut self, candidate: Program) -> bool {
        let Some(steps) = self.shows_fault(&candidate) else {
            return false;
        };
        (self.best, self.max_steps) = (candidate, 2 * steps + SPARE_STEPS);
        true
    }

    /// Looks for values from a real run with which the guilty function shows the fault by itself.
    fn isolate(&mut self, culprit: &Culprit) -> Result<bool> {
        let case = self.case;
        let module = case.program[culprit.file].ir();
        let Some(function) = module
            .zip(culprit.function)
            .and_then(|(all, name)| function_named(all, name))
        else {
            return Ok(false);
        };
        let position = case.program[..culprit.file]
            .iter()
            .filter_map(|unit| unit.ir())
            .count();
        let sampling = Settings {
            sampled: Some((position, function.name)),
            ..settings(self.max_steps)
        };
        let is_culprit = |file, name| (file, name) == (culprit.file, function.name);
        let run = self
            .chain
            .interpret_some(&case.program, &sampling, is_culprit);
        let mut samples = run?.samples;
        samples.retain(|sample| case.changed.is_empty() || case.changed.contains(&sample.block));
        samples.sort_by_key(|sample| sample.visit);
        let whole_steps = std::mem::replace(&mut self.max_steps, SPARE_STEPS);
        for sample in &samples {
            for loops in [Loops::Cut, Loops::Kept] {
                let alone = || {
                    vec![Unit::new(Form::Ir(isolate::isolate(
                        function, sample, loops,
                    )))]
                };
                if self.has_time() && self.attempt(alone()) {
                    return Ok(true);
                }
            }
        }
        self.max_steps = whole_steps;
        Ok(false)
    }

    /// Tries every kind of edit once, and says whether any helped.
    fn shrink(&mut self) -> bool {
        let mut has_shrunk = false;
        for &edit in Edit::ALL {
            has_shrunk |= self.tidy();
            for file in 0..self.best.len() {
                has_shrunk |= self.shrink_file(file, edit);
            }
        }
        has_shrunk
    }

    fn shrink_file(&mut self, file: usize, edit: Edit) -> bool {
        let sites_in = |program: &Program| {
            program[file]
                .ir()
                .map_or_else(Vec::new, |module| edit.sites(module))
        };
        let mut sites = sites_in(&self.best);
        let (mut batch, mut has_shrunk) = (sites.len(), false);
        while batch > 0 {
            let mut next = 0;
            while next < sites.len() && self.has_time() {
                let mut module = self.best[file].ir().expect("it has sites").clone();
                edit.apply(&mut module, &sites[next..sites.len().min(next + batch)]);
                if self.attempt(with_form(&self.best, file, Form::Ir(module))) {
                    (sites, has_shrunk) = (sites_in(&self.best), true);
                } else {
                    next += batch;
                }
            }
            batch = (batch / 2).min(sites.len());
        }
        has_shrunk
    }

    /// Removes what the edits have left dead, unless that hides the fault.
    fn tidy(&mut self) -> bool {
        let passes: &[_] = if self.case.is_ssa {
            &["dce", "simplify-cfg", "remove-unused"]
        } else {
            &["remove-unused"]
        };
        let mut has_shrunk = false;
        for pass in passes {
            if self.has_time()
                && let Some(tidied) = self.through_trusted(&self.best, &self.chain.trusted(&[pass]))
                && self.lines(&tidied) < self.lines(&self.best)
            {
                has_shrunk |= self.attempt(tidied);
            }
        }
        has_shrunk
    }

    fn text(&self, module: &ir::Module) -> String {
        let bytes = module.to_file(&self.chain.session).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn lines(&self, program: &Program) -> usize {
        let modules = program.iter().filter_map(|unit| unit.ir());
        modules
            .map(|module| self.text(module).lines().count())
            .sum()
    }

    fn reproducer(&self) -> Result<Reproducer> {
        let (chain, case) = (self.chain, self.case);
        let mut program = self.best.clone();
        program.retain(|unit| {
            unit.ir().is_none_or(|module| {
                !module.header.symbols.is_empty() || !module.header.assembly.is_empty()
            })
        });
        let (mut files, mut inputs) = (Vec::new(), Vec::new());
        for unit in &program {
            inputs.push(match &unit.form {
                Form::Ir(module) => {
                    let name = match files.len() {
                        0 => "case.ir".into(),
                        count => format!("case-{}.ir", count + 1),
                    };
                    files.push((name.clone(), self.text(module)));
                    name
                }
                Form::Foreign(input) => lasting_path(input.file.name()),
                _ => unreachable!("a case is IR"),
            });
        }

        let own = [&case.preparation[..], &case.stages].concat();
        let empty = Form::Ir(ir::Module {
            header: ir::Header::default(),
            functions: Vec::new(),
        });
        let mut back_end = chain.back_end_for(&chain.advance_form(&empty, &own, &[])?);
        let mut readers = Vec::new();
        if program.iter().any(|unit| unit.ir().is_none()) {
            readers = chain.assembly_readers();
        }
        let mut stages = [readers, self.entry_stages(), own].concat();
        stages.append(&mut back_end);
        stages.push(chain.tail[0]);
        stages.extend(chain.runners());
        let pipeline = pipeline_file(&stages, inputs, chain.session.target());
        files.push((PIPELINE_FILE.into(), pipeline));
        Ok(Reproducer {
            files,
            lines: self.lines(&program),
            is_finished: self.has_time(),
        })
    }
}
