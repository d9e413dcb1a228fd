//! Watches a pipeline run, and checks each function that each pass changes.

use std::collections::BTreeMap;
use std::sync::Mutex;

use callpipe_core::plan::{Branches, Observation, Stage, pipeline_file};
use callpipe_core::{
    AnyArtifact, Artifact, Cache, CacheKey, Name, Observer, Plan, Result, Session,
};
use callpipe_interpret::isolated::Fault;
use callpipe_ir::{Constant, Contents, Function, Linkage, Module, Symbol};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::check::{Prover, Verdict};
use crate::prepare::Step;
use crate::report::{Change, Finding, Report};

/// The name of the IR file in a saved fault.
pub const CASE_FILE: &str = "case.ir";

/// What to check, and how.
pub struct Options<'a> {
    /// What comes to each verdict.
    pub prover: &'a Prover,
    /// The names or labels of the passes to check; all, if there are none.
    pub only: &'a [String],
    /// Whether a function of this name is to be checked.
    pub includes: &'a (dyn Fn(&str) -> bool + Sync),
    /// Where verdicts are remembered.
    pub cache: Option<Cache>,
    /// Is told the label of a pass after each function.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Options<'_> {
    /// A verdict that is remembered asks no queries, so there would be none to write out.
    pub(crate) fn cache(&self) -> Option<&Cache> {
        self.cache
            .as_ref()
            .filter(|_| self.prover.solver.folder.is_none())
    }

    /// Whether `stage` is a pass on IR that is to be checked.
    pub fn selects(&self, stage: &Stage) -> bool {
        let is_named = |name: &String| *name == stage.name || *name == stage.label;
        !stage.is_group()
            && stage.output_for(Module::KIND) == Some(Module::KIND)
            && (self.only.is_empty() || self.only.iter().any(is_named))
    }
}

/// An observer of one plan. One that verifies the IR must come before it.
pub struct Watch<'a> {
    options: &'a Options<'a>,
    /// The latest IR of each file.
    branches: Branches<Option<Module>>,
    /// By the position of the file, in the order in which the passes ran.
    reports: Mutex<BTreeMap<usize, Report>>,
}

impl<'a> Watch<'a> {
    /// Prepares to watch `plan`.
    pub fn new(options: &'a Options<'a>, plan: &Plan, session: &Session) -> Self {
        let branches = Branches::from_inputs(plan, session, |_, artifact| artifact.downcast().ok());
        Self {
            options,
            branches,
            reports: Mutex::default(),
        }
    }

    /// All that was found, in an order that does not depend on the threads.
    pub fn into_report(self) -> Report {
        self.reports.into_inner().unwrap().into_values().collect()
    }

    fn check(&self, seen: &Observation, [before, after]: [&Module; 2]) -> Report {
        let Options {
            prover,
            includes,
            progress,
            ..
        } = self.options;
        let (stage, file) = (seen.stage, &before.header.source);
        let step = Step::new([before, after], !stage.is_per_function());
        let has_changed = |new: &Function| {
            let old = step
                .function(0, new.name)
                .filter(|old| step.sees_module() || old.revision() != new.revision());
            old.is_some_and(|old| old.to_string() != new.to_string())
        };
        let changed: Vec<_> = after
            .functions
            .par_iter()
            .filter(|it| includes(it.name.as_str()) && has_changed(it))
            .collect();

        let cache = self.options.cache().filter(|_| !changed.is_empty());
        let key = CacheKey::new(["prove", file, &stage.label, &prover.settings()]);
        let mut known: BTreeMap<String, Verdict> = cache
            .and_then(|cache| serde_json::from_slice(&cache.get(key)?).ok())
            .unwrap_or_default();
        let symbols = cache.map(|_| digest_of_surroundings(&step));
        let check = |function: &&Function| {
            let digest = symbols.map(|symbols| {
                let versions =
                    [0, 1].map(|side| step.function(side, function.name).map(Function::to_string));
                blake3::keyed_hash(symbols.as_bytes(), format!("{versions:?}").as_bytes())
                    .to_string()
            });
            let remembered = digest
                .as_ref()
                .and_then(|digest| known.get(digest))
                .cloned();
            let verdict = remembered
                .clone()
                .unwrap_or_else(|| prover.check(&step, function.name));
            progress(&stage.label);
            (function.name, digest, remembered.is_some(), verdict)
        };
        let verdicts: Vec<_> = changed.par_iter().with_max_len(1).map(check).collect();

        let mut report = Report::default();
        for (function, digest, is_remembered, verdict) in verdicts {
            match (&verdict, digest) {
                (Verdict::Wrong(fault), _) => {
                    report.findings.push(finding(seen, &step, function, fault))
                }
                (_, Some(digest)) => drop(known.insert(digest, verdict.clone())),
                _ => {}
            }
            report.remembered += usize::from(is_remembered);
            report.changes.push(Change {
                file: Some(file.clone()),
                pass: stage.name.clone(),
                label: stage.label.clone(),
                subject: function.to_string(),
                verdict,
            });
        }
        if let Some(cache) =
            cache.filter(|_| report.remembered < changed.len() && prover.solver.failure().is_none())
        {
            cache.put(key, &serde_json::to_vec(&known).expect("it is JSON"));
        }
        if after
            .functions
            .iter()
            .any(|function| step.function(0, function.name).is_none())
        {
            report.caveats.insert(format!(
                "the functions that `{}` added, but for the calls of them",
                stage.name
            ));
        }
        if changes_symbols(before, after) {
            report
                .caveats
                .insert(format!("what `{}` did to symbols and data", stage.name));
        }
        report
    }
}

impl Observer for Watch<'_> {
    fn wants(&self, stage: &Stage) -> bool {
        !stage.is_group()
    }

    fn observe(&self, seen: &Observation) -> Result<()> {
        let after = seen.artifact.downcast_ref::<Module>();
        self.branches.update(seen, |latest| {
            let report = match (&*latest, after) {
                _ if !self.options.selects(seen.stage) => Report::default(),
                (Some(before), Some(after)) if !seen.stage.joins() => {
                    self.check(seen, [before, after])
                }
                _ => Report {
                    caveats: [format!("how `{}` joins files", seen.stage.name)].into(),
                    ..Report::default()
                },
            };
            let mut reports = self.reports.lock().unwrap();
            reports
                .entry(seen.input.map_or(usize::MAX, |(position, _)| position))
                .or_default()
                .add(report);
            drop(reports);
            let is_same = seen.stage.is_per_function()
                && latest.as_ref().map(Module::revision) == after.map(Module::revision);
            if !is_same {
                *latest = after.cloned();
            }
        });
        self.options
            .prover
            .solver
            .failure()
            .map_or(Ok(()), |why| Err(callpipe_core::Error::new(why)))
    }
}

/// A hash of all that a verdict depends on besides the function itself.
fn digest_of_surroundings(step: &Step) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for module in step.modules {
        let added = module.functions.iter().flat_map(Function::new_symbols);
        for (name, symbol) in module
            .header
            .symbols
            .iter()
            .map(|(&name, symbol)| (name, symbol))
            .chain(added)
        {
            hasher.update(&serde_json::to_vec(&(name.as_str(), symbol)).expect("it is JSON"));
        }
        for function in module.functions.iter().filter(|_| step.sees_module()) {
            hasher.update(function.to_string().as_bytes());
        }
        hasher.update(&[module
            .functions
            .first()
            .map_or(0, |it| it.pointer_type().bytes() as u8)]);
    }
    hasher.finalize()
}

/// Whether anything is said of a symbol that was not before, or one that other files need is gone.
fn changes_symbols(before: &Module, after: &Module) -> bool {
    let facts = |symbol: &Symbol| (symbol.kind, symbol.linkage, symbol.attributes);
    before
        .header
        .symbols
        .iter()
        .any(|(name, old)| match after.header.symbols.get(name) {
            Some(new) => {
                facts(old) != facts(new)
                    || old.footprint != new.footprint
                    || old.contents != new.contents
            }
            None => old.is_root(),
        })
}

fn finding(seen: &Observation, step: &Step, name: Name, fault: &Fault) -> Finding {
    let [before, after] =
        [0, 1].map(|side| step.function(side, name).expect("it changed").to_string());
    let case = AnyArtifact::new(reduced(step, name))
        .to_file(seen.session)
        .unwrap_or_default();
    Finding {
        pass: seen.stage.label.clone(),
        function: name.to_string(),
        origin: step.function(0, name).expect("it changed").origin,
        fault: fault.clone(),
        before,
        after,
        case,
        pipeline: pipeline_file(&[seen.stage], vec![CASE_FILE.into()], seen.session.target()),
    }
}

/// The module before the pass, without what that cannot have looked at to change `name`.
fn reduced(step: &Step, name: Name) -> Module {
    let mut module = step.modules[0].clone();
    if step.sees_module() {
        return module;
    }
    module.functions.retain(|function| function.name == name);
    let (mut work, mut kept) = (vec![name], FxHashSet::default());
    module.functions[0].for_each_use(|value| {
        if let Some(Constant::Symbol(used, _)) = module.functions[0].as_constant(value) {
            work.push(used);
        }
    });
    while let Some(used) = work.pop() {
        let Some(symbol) = module
            .header
            .symbols
            .get_mut(&used)
            .filter(|_| kept.insert(used))
        else {
            continue;
        };
        match &symbol.contents {
            Contents::Data(data) => work.extend(data.references()),
            Contents::Code | Contents::Alias(_) if used != name => {
                (symbol.contents, symbol.linkage) = (Contents::Declared, Linkage::External);
            }
            _ => {}
        }
    }
    module.retain_symbols(|symbol| kept.contains(&symbol));
    module.header.debug = None;
    module.functions[0].bindings = None;
    module
}
