//! The `profile-use` pass: gives each edge the weight, and each function the number of calls, that a
//! profile has for it. A function whose control flow has changed since then is reported, and left as
//! it is.
//!
//! ```text
//!   branch %c, b1, b2     =>     branch %c, b1 weight 99000, b2 weight 1000
//! ```
//!
//! It also [promotes](crate::promote) indirect calls, so that their targets need no place in the IR.

use std::io::ErrorKind;
use std::path::PathBuf;

use callpipe_analysis::{Costs, options};
use callpipe_core::{
    About, Context, Diagnostic, Error, Name, Origin, Pass, Registration, Result, register,
};
use callpipe_ir::{Function, Module, Profile};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::file::{Counts, IndirectCall, Record, file_name};
use crate::promote::{Candidates, Promotion, promote};
use crate::sites::Sites;
use crate::{FILE_NAME, PROFILED};

/// The name of the pass.
pub const USE: &str = "profile-use";

struct ProfileUse;

options! {
    /// The profile, or a folder that holds `callpipe.profile`.
    path: PathBuf = ".".into(),
    /// The code that ran most is hot, up to this many thousandths of all that was counted.
    hot_share: u16 = 995,
    /// An indirect call tests for a target that takes at least this many hundredths of its calls.
    target_share: u8 = 30,
    /// It does not for a target of more instructions than this, which would not be inlined.
    target_size: usize = 400,
    /// What to do about a function that has changed since the profile was made.
    mismatch: Response = Response::Warn,
    /// What to do about a function or a file that the profile lacks, and if there is no profile.
    missing: Response = Response::Warn,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Response {
    Ignore,
    Warn,
    Fail,
}

impl Response {
    fn give(self, origin: Origin, message: String, cx: &Context) {
        let diagnostic = match self {
            Response::Ignore => return,
            Response::Warn => Diagnostic::warning(origin, message),
            Response::Fail => Diagnostic::error(origin, message),
        };
        cx.report(Diagnostic {
            stays_warning: true,
            ..diagnostic
        });
    }
}

register!(Registration::pass::<ProfileUse>());

impl Pass for ProfileUse {
    const ABOUT: About = About::new(
        USE,
        "Reads a profile as edge weights, and promotes the indirect calls that have a usual target",
    )
    .forbids(&[PROFILED])
    .provides(&[PROFILED]);
    type In = Module;
    type Out = Module;
    type Options = Options;

    fn run(mut module: Module, options: &Options, cx: &Context) -> Result<Module> {
        if module.functions.is_empty() {
            return Ok(module);
        }
        let Some(counts) = read(options, cx)? else {
            return Ok(module);
        };
        let Some(records) = counts.of_file(&file_name(&module.header)) else {
            let message = format!("the profile has nothing for `{}`", module.header.source);
            options.missing.give(Origin::NONE, message, cx);
            return Ok(module);
        };
        let hot = counts.hot_count(f64::from(options.hot_share) / 1000.0);
        let costs: &Costs = cx.target().service()?;
        let candidates = Candidates::new(&module, costs, options.target_size);
        for function in &mut module.functions {
            let (name, origin, sites) = (function.name, function.origin, Sites::of(function));
            let Some(shapes) = records.get(&name) else {
                let message = format!("the profile has nothing for `{name}`");
                options.missing.give(origin, message, cx);
                continue;
            };
            let Some(record) = shapes.iter().find(|record| fits(record, &sites)) else {
                cx.count("mismatches", 1);
                let message = format!("`{name}` no longer matches its profile, which is left out");
                options.mismatch.give(origin, message, cx);
                continue;
            };
            cx.changed(origin, "functions", || {
                format!("`{name}` was called {} times", record.calls)
            });
            let calls = record.calls;
            function.profile = Some(Profile { calls, hot });
            let mut promotions = Vec::new();
            for (&call, counted) in sites.indirect_calls.iter().zip(&record.indirect) {
                let mut targets = usual_targets(counted, hot, options);
                targets.retain(|&(target, _)| candidates.suit(&function[call], target));
                promotions.extend((!targets.is_empty()).then_some(Promotion {
                    call,
                    calls: counted.calls,
                    targets,
                }));
            }
            function.keeping_homes(|function| {
                weigh(function, &sites, &record.edges);
                promote(function, &promotions, cx);
            });
        }
        module.header.revision += 1;
        Ok(module)
    }
}

/// A build may compile files that no training run has used, so a profile may rightly be absent.
fn read(options: &Options, cx: &Context) -> Result<Option<Counts>> {
    let (path, in_folder) = (&options.path, options.path.join(FILE_NAME));
    let (path, file) = match cx.read_file(&in_folder) {
        Err(why) if why.kind() == ErrorKind::NotADirectory => (path, cx.read_file(path)),
        file => (if path.is_dir() { &in_folder } else { path }, file),
    };
    match file {
        Ok(file) => Counts::read(&file).map(Some),
        Err(why) if why.kind() == ErrorKind::NotFound => {
            let message = format!("there is no profile `{}`", path.display());
            options.missing.give(Origin::NONE, message, cx);
            Ok(None)
        }
        Err(why) => Err(Error::new(format!(
            "cannot read the profile `{}`: {why}",
            path.display()
        ))),
    }
}

fn fits(record: &Record, sites: &Sites) -> bool {
    record.shape == sites.shape
        && record.edges.len() == sites.edge_count
        && record.indirect.len() == sites.indirect_calls.len()
}

fn weigh(function: &mut Function, sites: &Sites, mut counts: &[u64]) {
    for &block in &sites.branches {
        let terminator = function.terminator_mut(block);
        let own;
        (own, counts) = counts.split_at(terminator.edges.len());
        terminator.set_weights(own);
    }
}

/// The targets that are worth a test, the most frequent first.
fn usual_targets(call: &IndirectCall, hot: u64, options: &Options) -> Vec<(Name, u64)> {
    let least = hot.max((call.calls / 100).saturating_mul(options.target_share.into()));
    let usual = call.targets.iter().filter(|&(_, &count)| count >= least);
    let mut targets = Vec::from_iter(usual.map(|(name, &count)| (Name::new(name), count)));
    targets.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    targets
}
