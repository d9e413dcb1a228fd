//! Runs consecutive function passes as one.
//!
//! The headers are translated first, from the first stage to the last. Then each function goes
//! through every stage on one thread, so the forms in between never exist for the whole module.

use super::schedule::{Link, Report, Scheduler, in_parallel, links};
use super::stage::{Form, Stage, Work};
use crate::runner::{AnyFunction, AnyHeader, FunctionRunner, Runner};
use crate::{AnyArtifact, Result};

/// A stage with the headers that its functions need.
enum Prepared<'a> {
    Pass {
        stage: &'a Stage,
        runner: &'a FunctionRunner,
        old: AnyHeader,
        new: AnyHeader,
    },
    Repeat {
        steps: Vec<Prepared<'a>>,
        runner: &'a FunctionRunner,
        rounds: u32,
    },
}

/// The runner of a pass; for a repeated group, whose kind never changes, that of any pass in it.
fn runner_of(form: &Form) -> &FunctionRunner {
    match &form.work {
        Work::Repeat { stages, .. } => runner_of(&stages[0].forms[0]),
        Work::Pass { pass, .. } => match &pass.runner {
            Runner::PerFunction(runner) => runner,
            Runner::Whole(_) => unreachable!("only function passes are fused"),
        },
    }
}

impl Scheduler<'_> {
    pub(super) fn run_fused(
        &self,
        chain: &[Link],
        module: AnyArtifact,
        report: &mut Report,
    ) -> Result<AnyArtifact> {
        let (mut header, functions) = (runner_of(chain[0].1).input.split)(module);
        let steps = self.prepare(chain, &mut header, report)?;
        // Each instruction took an edit to add.
        let size = |function: &_| (runner_of(chain[0].1).input.revision)(function).unwrap_or(0);
        let functions = in_parallel(functions, size, report, |function, report| {
            self.run_steps(&steps, function, report)
        })?;
        drop(steps);
        Ok((runner_of(chain[chain.len() - 1].1).output.join)(
            header, functions,
        ))
    }

    fn prepare<'a>(
        &self,
        chain: &[Link<'a>],
        header: &mut AnyHeader,
        report: &mut Report,
    ) -> Result<Vec<Prepared<'a>>> {
        let mut steps = Vec::new();
        for &(stage, form) in chain {
            let runner = runner_of(form);
            steps.push(if let Work::Repeat { stages, rounds } = &form.work {
                Prepared::Repeat {
                    steps: self.prepare(&links(stages), header, report)?,
                    runner,
                    rounds: *rounds,
                }
            } else {
                let new = self.run_pass(stage, None, report, |cx| (runner.header)(header, cx))?;
                Prepared::Pass {
                    stage,
                    runner,
                    old: std::mem::replace(header, new.clone()),
                    new,
                }
            });
        }
        Ok(steps)
    }

    fn run_steps(
        &self,
        steps: &[Prepared],
        mut function: AnyFunction,
        report: &mut Report,
    ) -> Result<AnyFunction> {
        for step in steps {
            match step {
                Prepared::Pass {
                    stage,
                    runner,
                    old,
                    new,
                } => {
                    let name = (runner.input.name)(&function);
                    function = self.run_pass(stage, name, report, |cx| {
                        (runner.function)(function, old, new, cx)
                    })?;
                }
                Prepared::Repeat {
                    steps,
                    runner,
                    rounds,
                } => {
                    for _ in 0..*rounds {
                        let before = (runner.input.revision)(&function);
                        function = self.run_steps(steps, function, report)?;
                        if before.is_some() && before == (runner.input.revision)(&function) {
                            break;
                        }
                    }
                }
            }
        }
        Ok(function)
    }
}
