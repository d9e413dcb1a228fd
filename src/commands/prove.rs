//! `callpipe prove`

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use callpipe_core::pipeline::{Selector, TargetPart};
use callpipe_core::plan::{Stop, Verifier};
use callpipe_core::{
    Artifact, Cache, Diagnostic, Error, Origin, Pipeline, Plan, Result, Sources, with_threads,
};
use callpipe_ir::Type;
use callpipe_prove::{CASE_FILE, Finding, Prover, Report, Solver, Verdict, Watch, check_rules};
use callpipe_riscv::isa::custom::Declaration;
use callpipe_workbench::{Program, Shard, diff};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;

use crate::console::{self, Failure, Status};
use crate::job::{Job, JobOptions};
use crate::trials::{SuiteOption, check_output};

/// A pass that is wrong is usually wrong for many functions, and a few of them tell enough.
const MAX_SHOWN: usize = 3;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    suite: SuiteOption,
    /// Check only this pass, or this use of it; may be repeated
    #[arg(long, value_name = "PASS", help_heading = "Proving")]
    only: Vec<String>,
    /// Check only the functions of this name; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Proving")]
    function: Vec<String>,
    /// Check only the Kth of N parts of the functions, or of the rules
    #[arg(long, value_name = "K/N", help_heading = "Proving")]
    shard: Option<Shard>,
    /// Where induction fails, follow each loop for N laps
    #[arg(long, value_name = "N", default_value_t = Prover::default().bound, value_parser = clap::value_parser!(u32).range(1..=1000), help_heading = "Proving")]
    bound: u32,
    /// Let the solver work N times as long before it gives up
    #[arg(long, value_name = "N", default_value_t = Prover::default().effort, value_parser = clap::value_parser!(u64).range(1..=1_000_000), help_heading = "Proving")]
    effort: u64,
    /// Ask this SMT-LIB program, such as `z3` or `bitwuzla` [default: the embedded solver]
    #[arg(long, value_name = "COMMAND", help_heading = "Proving")]
    solver: Option<String>,
    /// Write each query into DIR, as SMT-LIB with the answer that it got
    #[arg(long, value_name = "DIR", help_heading = "Proving")]
    queries: Option<PathBuf>,
    /// Write the first fault into DIR, as an IR file and a pipeline that repeat it
    #[arg(long, value_name = "DIR", help_heading = "Proving")]
    save: Option<PathBuf>,
    /// Write each verdict as JSON
    #[arg(long, value_name = "FILE", help_heading = "Proving")]
    json: Option<PathBuf>,
}

pub fn run(options: &Options, sources: &Arc<Sources>) -> Status {
    let JobOptions {
        pipeline,
        files,
        build,
    } = &options.job;
    let pipeline = build.pipeline(pipeline, sources).map_err(Failure::usage)?;
    let command: Vec<_> = options
        .solver
        .iter()
        .flat_map(|words| words.split_whitespace())
        .map(Into::into)
        .collect();
    if options.solver.is_some() && command.is_empty() {
        return Err(Failure::usage(Error::new("`--solver` names no command")));
    }
    options
        .queries
        .as_deref()
        .map(console::create_folder)
        .transpose()?;
    let prover = Prover {
        solver: Solver::new(command, options.queries.clone()),
        bound: options.bound,
        effort: options.effort,
    };
    let programs = match options.suite.programs(sources)? {
        None if files.is_empty() => None,
        None => Some(vec![Program::of_files(files.clone())]),
        suite => suite,
    };
    if let Some(path) = &options.json {
        check_output(path, programs.as_deref().unwrap_or_default(), sources)?;
    }

    let (start, shard) = (Instant::now(), options.shard.unwrap_or(Shard::WHOLE));
    let style = ProgressStyle::with_template("{spinner} {pos} checked, {elapsed}; {msg}");
    let progress = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    let checking = callpipe_prove::Options {
        prover: &prover,
        only: &options.only,
        includes: &|name| {
            shard.holds(name)
                && (options.function.is_empty() || options.function.iter().any(|it| it == name))
        },
        cache: Cache::of_user().filter(|_| !build.no_cache),
        progress: &|pass| {
            progress.set_message(pass.to_owned());
            progress.inc(1);
        },
    };
    let run = Run {
        options,
        checking,
        pipeline: &pipeline,
        progress: &progress,
        sources,
    };
    let (counted, checked) = match &programs {
        Some(programs) => ("changed", run.check_changes(programs)),
        None => ("rules", run.check_rules()),
    };
    progress.finish_and_clear();
    let (report, passes) = checked?;
    let passes = Vec::from_iter(passes.iter().map(String::as_str));

    show_findings(&report.findings, sources)?;
    let remembered = match report.remembered {
        0 => String::new(),
        count => format!("; {count} of the verdicts were remembered"),
    };
    let seconds = start.elapsed().as_secs_f64();
    console::print(format!(
        "{}In {seconds:.1} s{remembered}.\n",
        report.table(counted, &passes, prover.bound)
    ))?;
    for name in options
        .function
        .iter()
        .filter(|&name| report.changes.iter().all(|change| change.subject != *name))
    {
        console::print(format!(
            "Nothing is known of `{name}`: no function of that name was changed.\n"
        ))?;
    }
    if let Some(path) = &options.json {
        console::write_file(
            path,
            format!("{:#}\n", report.to_json(&passes, prover.bound)).as_bytes(),
            false,
            sources,
        )?;
    }
    if let Some((folder, finding)) = options
        .save
        .as_deref()
        .zip(report.findings.iter().min_by_key(|it| it.before.len()))
    {
        save(finding, folder, sources)?;
    }
    Ok(u8::from(
        report
            .changes
            .iter()
            .any(|change| matches!(change.verdict, Verdict::Wrong(_))),
    ))
}

struct Run<'a> {
    options: &'a Options,
    checking: callpipe_prove::Options<'a>,
    pipeline: &'a Pipeline,
    progress: &'a ProgressBar,
    sources: &'a Arc<Sources>,
}

/// What was found, and the passes that were looked at.
type Checked = Result<(Report, Vec<String>), Failure>;

impl Run<'_> {
    fn say(&self, diagnostic: &Diagnostic) {
        self.progress
            .suspend(|| console::report(diagnostic, self.sources));
    }

    fn check_changes(&self, programs: &[Program]) -> Checked {
        let stop = Stop::After(Selector::parse(callpipe_ir::Module::KIND)?);
        let plan = |program: &Program| {
            let build = &self.options.job.build;
            build.job(
                &program.configured(self.pipeline, &build.target(self.pipeline)?)?,
                &program.files,
                &stop,
                self.sources,
            )
        };
        let jobs = programs.iter().map(plan).collect::<Result<Vec<Job>, _>>()?;
        let passes = passes(&self.checking, &jobs[0].plan).map_err(Failure::usage)?;
        let check = |Job { plan, session }: &Job| {
            let watch = Watch::new(&self.checking, plan, session);
            plan.run(session, &[&Verifier, &watch], &mut |said| self.say(&said))?;
            Ok(watch.into_report())
        };
        let reports: Result<Vec<_>> =
            with_threads(|| jobs.par_iter().with_max_len(1).map(check).collect());
        Ok((
            reports?.into_iter().collect(),
            passes.into_iter().map(String::from).collect(),
        ))
    }

    fn check_rules(&self) -> Checked {
        let Options {
            job,
            only,
            function,
            save,
            ..
        } = self.options;
        let usage = |message: String| {
            Diagnostic::error(Origin::NONE, message)
                .help("with files or `--suite`, `prove` checks what the passes do to those")
        };
        if !function.is_empty() || save.is_some() {
            return Err(Failure::usage(
                usage("`--function` and `--save` do not apply to rules".into()).into(),
            ));
        }
        let target = job.build.prepare(self.pipeline)?;
        let used = callpipe_rules::used_by(self.pipeline, self.sources)?;
        let declared = target.parts::<Declaration>();
        let instructions = Vec::from_iter(declared.map(|it| it.computation.clone()));
        let mut names = Vec::from_iter(used.iter().map(|(pass, _)| pass.as_str()));
        if !instructions.is_empty() {
            if names.contains(&Declaration::KEY) {
                let message = "rename the pass `instructions`, since the report has that row for the custom ones";
                return Err(Failure::usage(Error::new(message)));
            }
            names.push(Declaration::KEY);
        }
        if let Some(name) = only.iter().find(|name| !names.contains(&name.as_str())) {
            return Err(Failure::usage(
                usage(format!(
                    "the pipeline has no pass `{name}` with rewrite rules"
                ))
                .suggest(name, names)
                .into(),
            ));
        } else if names.is_empty() {
            return Err(Failure::usage(
                usage("the pipeline has no rewrite rules".into()).into(),
            ));
        }
        names.retain(|name| only.is_empty() || only.iter().any(|it| it == name));
        let word = Type::int(target.pointer_bits);
        let check = |&name: &&str| {
            let (report, errors) = with_threads(|| match used.iter().find(|it| it.0 == name) {
                Some((_, rules)) => check_rules(&self.checking, name, rules, word),
                None => check_rules(&self.checking, name, &instructions, word),
            });
            errors.iter().for_each(|error| self.say(error));
            report
        };
        let report = names.iter().map(check).collect();
        match self.checking.prover.solver.failure() {
            Some(why) => Err(Error::new(why).into()),
            None => Ok((report, names.into_iter().map(String::from).collect())),
        }
    }
}

/// The names of the passes to check, in the order of their first use.
fn passes<'a>(checking: &callpipe_prove::Options, plan: &'a Plan) -> Result<Vec<&'a str>> {
    let (mut passes, mut known) = (Vec::new(), Vec::new());
    let all = callpipe_prove::Options {
        only: &[],
        cache: None,
        ..*checking
    };
    for outer in plan.stages() {
        outer.walk(&mut |stage| {
            known.extend(
                [stage.name.as_str(), &stage.label]
                    .into_iter()
                    .filter(|_| all.selects(stage)),
            );
            if checking.selects(stage) && !passes.contains(&stage.name.as_str()) {
                passes.push(&stage.name);
            }
        });
    }
    if let Some(name) = checking
        .only
        .iter()
        .find(|name| !known.contains(&name.as_str()))
    {
        let error = Diagnostic::error(
            Origin::NONE,
            format!("the pipeline has no pass `{name}` that takes and makes IR"),
        );
        return Err(error
            .help("`callpipe verify` checks the passes on other forms")
            .suggest(name, known)
            .into());
    } else if passes.is_empty() {
        return Err(Error::new(
            "the pipeline has no pass that takes and makes IR",
        ));
    }
    Ok(passes)
}

/// Shows the shortest few of each pass.
fn show_findings(findings: &[Finding], sources: &Sources) -> Result<()> {
    let mut sorted = Vec::from_iter(findings);
    sorted.sort_by_key(|finding| (&finding.pass, finding.before.len()));
    for alike in sorted.chunk_by(|a, b| a.pass == b.pass) {
        for finding in alike.iter().take(MAX_SHOWN) {
            console::report(&finding.diagnostic(), sources);
            console::print(
                diff::shortest(
                    &finding.before,
                    &finding.after,
                    console::has_colour(std::io::stdout()),
                ) + "\n",
            )?;
        }
        if alike.len() > MAX_SHOWN {
            eprintln!(
                "`{}` is wrong for {} more; `--json` lists them\n",
                alike[0].pass,
                alike.len() - MAX_SHOWN
            );
        }
    }
    Ok(())
}

fn save(finding: &Finding, folder: &Path, sources: &Sources) -> Result<()> {
    let [pipeline, case] =
        [callpipe_verify::PIPELINE_FILE, CASE_FILE].map(|name| folder.join(name));
    console::create_folder(folder)?;
    console::write_file(&case, &finding.case, false, sources)?;
    console::write_file(&pipeline, finding.pipeline.as_bytes(), false, sources)?;
    eprintln!(
        "`callpipe prove {} {}` repeats the fault",
        pipeline.display(),
        case.display()
    );
    Ok(())
}
