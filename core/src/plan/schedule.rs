//! Runs a plan.
//!
//! Work is pulled from the outputs: to finish a chain of stages, first finish the branches that
//! join at its start, in parallel. Parallel branches hold their diagnostics back and hand them
//! over in file order, so what the user sees does not depend on timing.

use std::cmp::Reverse;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Duration;

use petgraph::graph::NodeIndex;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::reuse::{Product, Reusable, SharedInfluences};
use super::stage::{Form, Stage, Work};
use super::tally::Tallies;
use super::{Input, Node, Observation, Observer, Plan};
use crate::host::Instant;
use crate::runner::Runner;
use crate::{
    AnyArtifact, Context, Counters, Diagnostic, Error, Name, Origin, Result, Session, Severity,
    Statistics, with_threads,
};

/// What a run leaves behind.
pub struct Finished {
    /// The last artifact of each branch, in the order of the command line.
    pub outputs: Vec<Output>,
    /// The time and counters of each pass that ran, in pipeline order.
    pub times: Vec<PassTime>,
    /// The wall time of the whole run.
    pub elapsed: Duration,
    /// The facts that the artifacts on the way gave about themselves.
    pub statistics: Statistics,
}

/// An artifact that a plan ends in.
pub struct Output {
    /// The file that it came from, or `None` if branches joined on the way.
    pub input: Option<String>,
    /// The artifact.
    pub artifact: AnyArtifact,
}

/// An artifact that an observer kept from a run whose plan began with the same stages.
pub struct Checkpoint {
    /// The position of its input file on the command line.
    pub input: usize,
    /// The [`Stage::index`] of the stage that made it, which is not inside a repeated group.
    pub stage: usize,
    /// The artifact.
    pub artifact: AnyArtifact,
}

/// How long one use of a pass took and what it counted, added up over files, functions and threads.
pub struct PassTime {
    /// The name of the pass.
    pub name: String,
    /// The time.
    pub time: Duration,
    /// Whether the cache spared the pass all of its work.
    pub is_cached: bool,
    /// Its counters, which are the same whether or not the cache did the work.
    pub counters: Counters,
    /// Those of a function pass in each function, if [the session](Session::counts_by_function) asks.
    pub by_function: Vec<(Name, Counters)>,
}

pub(super) type Report<'a> = dyn FnMut(Diagnostic) + Send + 'a;

/// A stage with the form that one branch uses.
pub(super) type Link<'a> = (&'a Stage, &'a Form);

pub(super) fn links(stages: &[Stage]) -> Vec<Link<'_>> {
    stages
        .iter()
        .map(|stage| (stage, &stage.forms[0]))
        .collect()
}

pub(super) struct Scheduler<'a> {
    plan: &'a Plan,
    session: &'a Session,
    observers: &'a [&'a dyn Observer],
    tallies: Tallies,
    statistics: Mutex<Statistics>,
    checkpoints: Mutex<Vec<Checkpoint>>,
    /// The stages whose work on some file came from the cache.
    spared: Mutex<FxHashSet<usize>>,
}

impl Plan {
    /// Runs the plan. Every diagnostic goes to `report`, that of a failure included.
    pub fn run(
        &self,
        session: &Session,
        observers: &[&dyn Observer],
        report: &mut (dyn FnMut(Diagnostic) + Send),
    ) -> Result<Finished> {
        self.resume(Vec::new(), session, observers, report)
    }

    /// As [`Plan::run`], but a file that has a checkpoint starts from there.
    pub fn resume(
        &self,
        checkpoints: Vec<Checkpoint>,
        session: &Session,
        observers: &[&dyn Observer],
        report: &mut (dyn FnMut(Diagnostic) + Send),
    ) -> Result<Finished> {
        let start = Instant::now();
        let scheduler = Scheduler {
            checkpoints: Mutex::new(checkpoints),
            ..Scheduler::new(self, session, observers)
        };
        let outputs = with_threads(|| scheduler.finish_all(&self.outputs, report))?;
        let mut times = Vec::new();
        let spared = scheduler.spared.into_inner().unwrap();
        let mut totals = scheduler.tallies.into_totals();
        for stage in &self.stages {
            stage.walk(&mut |stage| {
                let total = std::mem::take(&mut totals[stage.index]);
                if !total.time.is_zero() || spared.contains(&stage.index) {
                    times.push(PassTime {
                        name: stage.name.clone(),
                        time: total.time,
                        is_cached: total.time.is_zero(),
                        counters: total.counters,
                        by_function: total.by_function,
                    });
                }
            });
        }
        Ok(Finished {
            outputs,
            times,
            elapsed: start.elapsed(),
            statistics: scheduler.statistics.into_inner().unwrap(),
        })
    }

    /// Takes artifacts that are in memory through `stages`, which are this plan's, whatever
    /// properties they have. There is one artifact unless the first stage joins branches. A stage
    /// that does not take its kind is passed over.
    pub fn apply(
        &self,
        stages: &[&Stage],
        artifacts: Vec<AnyArtifact>,
        session: &Session,
        observers: &[&dyn Observer],
        report: &mut (dyn FnMut(Diagnostic) + Send),
    ) -> Result<AnyArtifact> {
        let mut kind = artifacts[0].kind();
        let chain = stages.iter().filter_map(|&stage| {
            let form = &stage.forms[stage.form_for(kind)?];
            kind = form.makes;
            Some((stage, form))
        });
        let chain: Vec<_> = chain.collect();
        let scheduler = Scheduler::new(self, session, observers);
        with_threads(|| scheduler.run_chain(&chain, artifacts, None, report))
    }
}

impl<'a> Scheduler<'a> {
    fn new(plan: &'a Plan, session: &'a Session, observers: &'a [&'a dyn Observer]) -> Self {
        let stage_count = plan.stages.last().map_or(0, |last| last.index + 1);
        Self {
            plan,
            session,
            observers,
            tallies: Tallies::new(stage_count),
            statistics: Mutex::default(),
            checkpoints: Mutex::default(),
            spared: Mutex::default(),
        }
    }
}

/// Maps `items` in parallel, and passes their diagnostics on in order. Those with the greatest
/// `size` start first, so that no thread is left alone with one at the end.
pub(super) fn in_parallel<T: Send, U: Send>(
    items: Vec<T>,
    size: impl Fn(&T) -> u64,
    report: &mut Report,
    work: impl Fn(T, &mut Report) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    if items.len() <= 1 {
        return items.into_iter().map(|item| work(item, report)).collect();
    }
    let work_quietly = |(position, item)| {
        let mut held = Vec::new();
        let result = work(item, &mut |diagnostic| held.push(diagnostic));
        (position, result, held)
    };
    let mut items = Vec::from_iter(items.into_iter().enumerate());
    items.sort_by_cached_key(|(_, item)| Reverse(size(item)));
    // One at a time, because a single function can be a tenth of a file.
    let tasks = items.into_par_iter().with_max_len(1);
    let mut done: Vec<_> = tasks.map(work_quietly).collect();
    done.sort_unstable_by_key(|&(position, ..)| position);
    for (.., held) in &mut done {
        held.drain(..).for_each(&mut *report);
    }
    done.into_iter().map(|(_, result, _)| result).collect()
}

impl Scheduler<'_> {
    fn finish_all(&self, nodes: &[NodeIndex], report: &mut Report) -> Result<Vec<Output>> {
        let size = |&last: &NodeIndex| match &self.plan.graph[self.plan.chain_to(last)[0]] {
            Node::Input(input) => input.file.bytes().len() as u64,
            Node::Stage { .. } => u64::MAX,
        };
        in_parallel(nodes.to_vec(), size, report, |node, report| {
            self.finish(node, report)
        })
    }

    fn finish(&self, last: NodeIndex, report: &mut Report) -> Result<Output> {
        let plan = self.plan;
        let nodes = plan.chain_to(last);
        let checkpoint = self.take_checkpoint(nodes[0]);
        let first_stage = checkpoint.as_ref().map_or(0, |kept| kept.stage + 1);
        let chain = nodes.iter().filter_map(|&node| match plan.graph[node] {
            Node::Stage { stage, form } => {
                Some((&plan.stages[stage], &plan.stages[stage].forms[form]))
            }
            Node::Input(_) => None,
        });
        let mut chain: Vec<_> = chain
            .filter(|(stage, _)| stage.index >= first_stage)
            .collect();
        let (input, artifacts) = match &plan.graph[nodes[0]] {
            Node::Input(input) if let Some(kept) = checkpoint => {
                (Some((kept.input, input.file.name())), vec![kept.artifact])
            }
            Node::Input(input) => {
                let artifact = match self.reusable(input, &chain) {
                    Some(reusable) => {
                        let covered: Vec<_> = chain.drain(..reusable.length).collect();
                        self.run_through_cache(&reusable, &covered, report)?
                    }
                    None => self.read(input, report)?,
                };
                (Some((nodes[0].index(), input.file.name())), vec![artifact])
            }
            Node::Stage { .. } => {
                let joined = self.finish_all(&plan.predecessors(nodes[0]), report)?;
                (
                    None,
                    joined.into_iter().map(|output| output.artifact).collect(),
                )
            }
        };
        let artifact = self.run_chain(&chain, artifacts, input, report)?;
        Ok(Output {
            input: input.map(|(_, name)| name.into()),
            artifact,
        })
    }

    fn read(&self, input: &Input, report: &mut Report) -> Result<AnyArtifact> {
        let read = |cx: &Context| (input.format.read)(input.file.clone(), cx);
        let culprit = || format!("reading `{}`", input.file.name());
        let artifact = self.guard(culprit, report, read).0?;
        artifact.statistics(&mut self.statistics.lock().unwrap());
        Ok(artifact)
    }

    /// A pass that is skipped can be neither watched nor asked for remarks.
    fn reusable<'a>(&'a self, input: &'a Input, chain: &[Link]) -> Option<Reusable<'a>> {
        let cache = self.session.cache.as_ref()?;
        let mut is_watched = self.session.wants_remarks || self.session.counts_by_function;
        for (stage, _) in chain {
            stage.walk(&mut |stage| {
                is_watched |= self.observers.iter().any(|observer| observer.wants(stage))
            });
        }
        (!is_watched).then(|| Reusable::find(cache, input, chain, self.session.target()))?
    }

    fn run_through_cache(
        &self,
        reusable: &Reusable,
        chain: &[Link],
        report: &mut Report,
    ) -> Result<AnyArtifact> {
        let sources = self.session.sources();
        let mut passes = Vec::new();
        for (stage, _) in chain {
            stage.walk(&mut |stage| passes.extend((!stage.is_group()).then_some(stage.index)));
        }
        let credit = |product: Product| {
            self.statistics.lock().unwrap().extend(product.statistics);
            for (&pass, counters) in passes.iter().zip(&product.counters) {
                self.tallies
                    .add(pass, |tally| tally.counters.merge(counters));
            }
            Ok(product.artifact)
        };
        if let Some(product) = reusable.load(sources) {
            self.spared.lock().unwrap().extend(&passes);
            product.warnings.iter().cloned().for_each(report);
            return credit(product);
        }
        // A session of its own keeps what this file reads apart from what the others do.
        let influences = SharedInfluences::default();
        let mut session = self.session.nested();
        session.influences = Some(influences.clone());
        let alone = Scheduler::new(self.plan, &session, &[]);
        let mut warnings = Vec::new();
        let report = &mut |diagnostic: Diagnostic| {
            match diagnostic.severity {
                Severity::Warning => warnings.push(diagnostic.clone()),
                _ => influences.lock().unwrap().is_unrepeatable = true,
            }
            report(diagnostic);
        };
        let source = alone.read(reusable.input, report)?;
        let artifact = alone.run_chain(chain, vec![source], None, report)?;
        let totals = alone.tallies.into_totals();
        for &pass in &passes {
            self.tallies
                .add(pass, |tally| tally.time += totals[pass].time);
        }
        let counted = |&pass: &usize| totals[pass].counters.clone();
        let product = Product {
            artifact,
            statistics: alone.statistics.into_inner().unwrap(),
            counters: passes.iter().map(counted).collect(),
            warnings,
        };
        let influences = std::mem::take(&mut *influences.lock().unwrap());
        reusable.save(&product, influences, sources);
        credit(product)
    }

    fn take_checkpoint(&self, input: NodeIndex) -> Option<Checkpoint> {
        let mut checkpoints = self.checkpoints.lock().unwrap();
        let found = checkpoints
            .iter()
            .position(|kept| kept.input == input.index())?;
        Some(checkpoints.swap_remove(found))
    }

    fn run_chain(
        &self,
        mut chain: &[Link],
        mut artifacts: Vec<AnyArtifact>,
        input: Option<(usize, &str)>,
        report: &mut Report,
    ) -> Result<AnyArtifact> {
        while let Some(&(stage, form)) = chain.first() {
            let fused = self.fusable_prefix(chain);
            let mut remarks = Vec::new();
            let noted = &mut |diagnostic: Diagnostic| {
                remarks
                    .extend((diagnostic.severity == Severity::Remark).then(|| diagnostic.clone()));
                report(diagnostic);
            };
            let artifact = match &form.work {
                _ if fused > 0 => self.run_fused(&chain[..fused], artifacts.remove(0), noted)?,
                Work::Repeat { stages, rounds } => {
                    let mut artifact = artifacts.remove(0);
                    for _ in 0..*rounds {
                        let before = artifact.revision();
                        artifact = self.run_chain(&links(stages), vec![artifact], input, noted)?;
                        if before.is_some() && before == artifact.revision() {
                            break;
                        }
                    }
                    artifact
                }
                Work::Pass { pass, .. } => {
                    let Runner::Whole(run) = &pass.runner else {
                        unreachable!("function passes are fusable")
                    };
                    self.run_pass(stage, None, noted, |cx| run(artifacts, cx))?
                }
            };
            let done;
            (done, chain) = chain.split_at(fused.max(1));
            artifact.statistics(&mut self.statistics.lock().unwrap());
            let seen = Observation {
                session: self.session,
                stage: done[done.len() - 1].0,
                input,
                artifact: &artifact,
                remarks: &remarks,
            };
            for observer in self
                .observers
                .iter()
                .filter(|observer| observer.wants(seen.stage))
            {
                observer
                    .observe(&seen)
                    .map_err(|error| hand_over(error, report))?;
            }
            artifacts = vec![artifact];
        }
        Ok(artifacts.remove(0))
    }

    /// How many stages at the start of `chain` each function can go through without a pause.
    fn fusable_prefix(&self, chain: &[Link]) -> usize {
        let is_watched =
            |stage: &Stage| self.observers.iter().any(|observer| observer.wants(stage));
        for (count, &(stage, form)) in chain.iter().enumerate() {
            let mut is_watched_inside = false;
            for inner in stage.inner() {
                inner.walk(&mut |inner| is_watched_inside |= is_watched(inner));
            }
            if !form.is_per_function() || is_watched_inside {
                return count;
            }
            if is_watched(stage) {
                return count + 1;
            }
        }
        chain.len()
    }

    /// Runs and times one piece of a pass's work.
    pub(super) fn run_pass<T>(
        &self,
        stage: &Stage,
        function: Option<Name>,
        report: &mut Report,
        work: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let culprit = || match function {
            Some(function) => format!("the pass `{}`, on the function `{function}`,", stage.label),
            None => format!("the pass `{}`", stage.label),
        };
        let report = &mut |diagnostic| {
            let pass = Some(Name::new(&stage.name));
            report(Diagnostic { pass, ..diagnostic })
        };
        let start = Instant::now();
        let (result, counted) = self.guard(culprit, report, work);
        // No time at all would mean that the pass has not run.
        let time = start.elapsed().max(Duration::from_nanos(1));
        self.tallies.add(stage.index, |tally| {
            tally.time += time;
            tally.counters.merge(&counted);
            if let Some(name) = function
                && self.session.counts_by_function
                && !counted.is_empty()
            {
                tally.by_function.push((name, counted));
            }
        });
        result
    }

    /// Runs `work`, reports all that it says, and turns a panic into an error that names `culprit`.
    /// Also gives what it has counted.
    fn guard<T>(
        &self,
        culprit: impl FnOnce() -> String,
        report: &mut Report,
        work: impl FnOnce(&Context) -> Result<T>,
    ) -> (Result<T>, Counters) {
        let cx = Context::new(self.session);
        let result = catch_unwind(AssertUnwindSafe(|| work(&cx))).unwrap_or_else(|panic| {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            let message = format!("{} panicked: {}", culprit(), text.unwrap_or("no message"));
            Err(Diagnostic::error(Origin::NONE, message)
                .help("this is a bug in that code, not in the input")
                .into())
        });
        let mut failed = false;
        let (diagnostics, counted) = cx.into_parts();
        for diagnostic in diagnostics {
            failed |= diagnostic.severity == Severity::Error;
            report(diagnostic);
        }
        let result = match result {
            Err(error) => Err(hand_over(error, report)),
            Ok(_) if failed => Err(Error::reported()),
            Ok(value) => Ok(value),
        };
        (result, counted)
    }
}

fn hand_over(error: Error, report: &mut Report) -> Error {
    if let Some(diagnostic) = error.into_diagnostic() {
        report(diagnostic);
    }
    Error::reported()
}
