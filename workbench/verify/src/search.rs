//! Decides whether the source, a pass or nothing is at fault, and finds the pass.
//!
//! Each search goes from a version of the program that is right to one that is wrong, and ends at
//! two neighbours that differ: by one pass, then in one file, then in one function.

use std::sync::Mutex;

use callpipe_core::plan::{Observation, Stage, Verifier};
use callpipe_core::{Artifact, Diagnostic, Error, Name, Observer, Origin, Result, with_threads};
use callpipe_interpret::{End, Settings};
use callpipe_ir as ir;
use callpipe_machine::{Ending, Limit};
use rustc_hash::FxHashSet;

use crate::behaviour::{Difference, Expected, Judge, settings};
use crate::blame::{Blame, Case, Culprit, text_of};
use crate::chain::Chain;
use crate::mix::Mixer;
use crate::program::{Form, Program, Progress, with_form};

/// A version that takes this many times the steps of the first is taken to hang.
const SLOWDOWN: u64 = 10;

/// Steps that any version may take besides.
const SPARE_STEPS: u64 = 10_000_000;

/// The most machine instructions that one of IR is thought to need, as `f128` arithmetic does.
const MAX_EXPANSION: u64 = 1000;

/// What [`Chain::verify`] finds.
pub enum Verdict<'a> {
    /// The executable does what the source means, which the text sums up.
    Right(String),
    /// The source has undefined behaviour, so no pass can be judged by it.
    Undefined(Diagnostic),
    /// A pass changes what the program does.
    Wrong(Box<Blame<'a>>),
}

/// The least number in `1..=count` for which `is_wrong` holds, given that it holds for `count`
/// and not for 0.
fn first_wrong(count: usize, mut is_wrong: impl FnMut(usize) -> bool) -> usize {
    let (mut right, mut wrong) = (0, count);
    while wrong - right > 1 {
        let middle = right.midpoint(wrong);
        *(if is_wrong(middle) {
            &mut wrong
        } else {
            &mut right
        }) = middle;
    }
    wrong
}

/// The program after this many of the chain's steps.
#[derive(Clone)]
struct Point {
    steps: usize,
    program: Program,
}

struct Search<'a, 'b> {
    chain: &'b Chain<'a>,
    expected: Expected,
    first: Point,
    last_ir: Point,
}

impl<'a> Chain<'a> {
    /// Compares the first IR with the last IR and the executable, or with the program after every
    /// pass if `checks_each`. Warnings about the source go to `report`.
    pub fn verify(
        &self,
        checks_each: bool,
        report: &mut dyn FnMut(Diagnostic),
    ) -> Result<Verdict<'a>> {
        let (ir_steps, later_steps) = self.steps.split_at(self.ir_steps);
        let (first, last_ir, objects) = self.with_warnings(report, || {
            let first = self.start()?;
            let last_ir = self.advance(&first, &ir_steps.concat(), &[&Verifier])?;
            let objects = self.advance(&last_ir, &later_steps.concat(), &[&Verifier])?;
            self.link(&objects, &self.tail)?;
            Ok::<_, Error>((first, last_ir, objects))
        })?;
        let expected = match self.meaning(&first)? {
            Ok(expected) => expected,
            Err(diagnostic) => return Ok(Verdict::Undefined(diagnostic)),
        };
        let point = |steps, program| Point { steps, program };
        let search = Search {
            chain: self,
            expected,
            first: point(0, first),
            last_ir: point(self.ir_steps, last_ir),
        };
        search.run(point(self.steps.len(), objects), checks_each)
    }

    /// What the first IR does, or its undefined behaviour.
    fn meaning(&self, first: &Program) -> Result<Result<Expected, Diagnostic>> {
        let strict = Settings {
            // An IR file may have been optimised already.
            is_source: self
                .plan
                .inputs()
                .all(|input| input.format.kind != ir::Module::KIND),
            is_strict: true,
            ..settings(self.max_steps)
        };
        let run = self.interpret(first, &strict)?;
        let ending = match &run.end {
            End::Undefined(said) => {
                let mut said = (**said).clone().help("the source is at fault, not a pass");
                said.message = format!("undefined behaviour {}", said.message);
                return Ok(Err(said));
            }
            End::StackOverflow => {
                return Err(Error::new(
                    "the program overflows its stack in the interpreter",
                ));
            }
            End::Process(Ending::Limit(Limit::Instructions | Limit::Time)) => {
                let message = format!("the program has not ended after {} steps", self.max_steps);
                let help = "give it a smaller input, or raise `--max-steps`";
                return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
            }
            End::Process(Ending::Limit(Limit::Processes | Limit::Threads)) => {
                let why = "the interpreter cannot run a program that starts a thread or a program";
                return Err(Error::new(why));
            }
            End::Process(Ending::Limit(Limit::Deadlock)) => {
                return Err(Error::new("the program waits for ever"));
            }
            End::Process(Ending::Limit(_)) => {
                return Err(Error::new("the program writes too much output to compare"));
            }
            End::Process(ending) => *ending,
        };
        let mut expected = Expected {
            ending,
            max_steps: run
                .steps
                .saturating_mul(MAX_EXPANSION)
                .saturating_add(SPARE_STEPS),
            run,
        };
        // A plain build shows how long the program really takes, so that hangs end sooner.
        if let Ok(plain) = self.run(first, Judge::Machine, expected.max_steps) {
            let steps = plain.steps.max(expected.run.steps);
            if expected.difference(Ok(plain)).is_none() {
                expected.max_steps = steps * SLOWDOWN + SPARE_STEPS;
            }
        }
        Ok(Ok(expected))
    }
}

impl<'a> Search<'a, '_> {
    fn difference(&self, program: &Program, judge: Judge) -> Option<Difference> {
        let run = self.chain.run(program, judge, self.expected.max_steps);
        self.expected.difference(run)
    }

    fn is_wrong(&self, program: &Program, judge: Judge) -> bool {
        self.difference(program, judge).is_some()
    }

    /// How a program that was found wrong differs.
    fn known_difference(&self, program: &Program, judge: Judge) -> Difference {
        self.difference(program, judge).unwrap_or(Difference {
            origin: Origin::NONE,
            text: "the program does not do the same each time".into(),
        })
    }

    fn advance(&self, from: &Point, steps: usize) -> Result<Point> {
        let stages = self.chain.steps[from.steps..steps].concat();
        let program = self.chain.advance(&from.program, &stages, &[])?;
        Ok(Point { steps, program })
    }

    fn judge_at(&self, point: &Point) -> Judge {
        if point.steps <= self.chain.ir_steps {
            Judge::Interpreter
        } else {
            Judge::Machine
        }
    }

    fn run(&self, objects: Point, checks_each: bool) -> Result<Verdict<'a>> {
        let Some(blame) = self.find(objects, checks_each)? else {
            return Ok(Verdict::Right(self.expected.summary()));
        };
        let is_stable = |judge| {
            self.chain
                .is_stable(&self.first.program, &self.expected, judge)
        };
        if is_stable(Judge::Machine) || is_stable(Judge::Interpreter) {
            return Ok(Verdict::Wrong(Box::new(blame)));
        }
        let message = "what the program does changes from run to run, so no pass can be blamed";
        let help = "it may depend on addresses, or on uninitialised memory";
        Err(Diagnostic::error(Origin::NONE, message).help(help).into())
    }

    fn find(&self, objects: Point, checks_each: bool) -> Result<Option<Blame<'a>>> {
        let chain = self.chain;
        let mut right = self.first.clone();
        while checks_each && right.steps < chain.ir_steps {
            let next = self.advance(&right, right.steps + 1)?;
            if self.is_wrong(&next.program, Judge::Interpreter) {
                return self.blame_step(&right, &next).map(Some);
            }
            right = next;
        }
        let settings = &settings(self.expected.max_steps);
        let whole = chain.link_and_run(&objects.program, &chain.tail, &[], settings);
        let difference = self.expected.difference(whole);
        let runs_last_ir = difference.is_some() || checks_each;
        let compiled = runs_last_ir.then(|| self.difference(&self.last_ir.program, Judge::Machine));
        let compiled = compiled.flatten();
        if right.steps < chain.ir_steps
            && let Some((right, wrong)) = self.bisect_ir(compiled.is_some())?
        {
            return self.blame_step(&right, &wrong).map(Some);
        }
        if let Some(difference) = compiled {
            return Ok(Some(self.blame_back_end(difference)));
        }
        let mut right = self.last_ir.clone();
        while checks_each && right.steps < objects.steps {
            let next = self.advance(&right, right.steps + 1)?;
            if self.is_wrong(&next.program, Judge::Machine) {
                return self.blame_step(&right, &next).map(Some);
            }
            right = next;
        }
        let Some(difference) = difference else {
            return Ok(None);
        };
        if !self.is_wrong(&objects.program, Judge::Machine) {
            return Ok(Some(Blame::new(&chain.tail[1..], difference)));
        }
        let (right, wrong) = self.bisect(right, objects, Judge::Machine)?;
        self.blame_step(&right, &wrong).map(Some)
    }

    /// Only the steps after the last right point are run again, so in all each runs about once.
    fn bisect(&self, mut right: Point, mut wrong: Point, judge: Judge) -> Result<(Point, Point)> {
        while wrong.steps - right.steps > 1 {
            let middle = self.advance(&right, right.steps.midpoint(wrong.steps))?;
            let is_wrong = self.is_wrong(&middle.program, judge);
            *(if is_wrong { &mut wrong } else { &mut right }) = middle;
        }
        Ok((right, wrong))
    }

    /// The points around the first wrong IR pass, if the last IR is wrong.
    ///
    /// Where compiled code shows the fault, the machine makes a quick guess. The interpreter has the
    /// last word, since a pass may leave undefined behaviour that only a later pass relies on.
    fn bisect_ir(&self, machine_shows_it: bool) -> Result<Option<(Point, Point)>> {
        let is_wrong =
            |point: &Point| point.steps > 0 && self.is_wrong(&point.program, Judge::Interpreter);
        let (mut right, last) = (self.first.clone(), self.last_ir.clone());
        if machine_shows_it {
            let (before, after) = self.bisect(right.clone(), last.clone(), Judge::Machine)?;
            match with_threads(|| rayon::join(|| is_wrong(&before), || is_wrong(&after))) {
                (true, _) => return self.bisect(right, before, Judge::Interpreter).map(Some),
                (false, true) => return Ok(Some((before, after))),
                (false, false) => right = after,
            }
        }
        let has_fault = right.steps < last.steps && is_wrong(&last);
        has_fault
            .then(|| self.bisect(right, last, Judge::Interpreter))
            .transpose()
    }

    /// Narrows the step between two neighbouring points down to a file, a pass and a function.
    fn blame_step(&self, right: &Point, wrong: &Point) -> Result<Blame<'a>> {
        let chain = self.chain;
        let tells_apart =
            |judge| self.is_wrong(&wrong.program, judge) && !self.is_wrong(&right.program, judge);
        let exact = self.judge_at(wrong);
        let judge = if exact == Judge::Machine || tells_apart(Judge::Machine) {
            Judge::Machine
        } else {
            exact
        };

        if chain.steps[right.steps].iter().any(|stage| stage.joins()) {
            return Ok(self.blame_join(right, wrong, judge));
        }

        let mixed = |count: usize| [&wrong.program[..count], &right.program[count..]].concat();
        let file = first_wrong(right.program.len(), |count| {
            self.is_wrong(&mixed(count), judge)
        }) - 1;
        let program = mixed(file);
        let is_wrong = |form| self.is_wrong(&with_form(&program, file, form), judge);

        let mut stages = chain.steps[right.steps].clone();
        let (mut before, mut after) =
            (program[file].form.clone(), wrong.program[file].form.clone());
        if let [group] = stages[..]
            && group.is_group()
        {
            let mut rounds = record(chain, &before, group)?;
            let count = first_wrong(rounds.len(), |count| is_wrong(rounds[count - 1].1.clone()));
            rounds.truncate(count);
            let stage;
            (stage, after) = rounds.pop().expect("a group has passes");
            before = rounds.pop().map_or(before, |(_, form)| form);
            stages = vec![stage];
        }

        let function = Mixer::new(chain, &before, &after).and_then(|mixer| {
            let count = mixer.names.len();
            // Otherwise the fault lies in the data or the symbols.
            let is_in_code = count > 0 && !is_wrong(mixer.mix(0)) && is_wrong(mixer.mix(count));
            is_in_code
                .then(|| mixer.names[first_wrong(count, |count| is_wrong(mixer.mix(count))) - 1])
        });
        let difference = self.known_difference(&with_form(&program, file, after.clone()), judge);
        let mut blame = Blame::new(&stages, difference);
        blame.before = text_of(&before, function, &chain.session);
        blame.after = text_of(&after, function, &chain.session);
        let case = if exact == Judge::Interpreter {
            let changed = function.map_or_else(Vec::new, |name| {
                crate::mix::changed_blocks(&before, &after, name)
            });
            Case {
                program: with_form(&right.program, file, before),
                is_ssa: self.is_ssa_after(right.steps),
                preparation: Vec::new(),
                stages,
                judge,
                changed,
            }
        } else {
            Case {
                preparation: chain.steps[chain.ir_steps..right.steps].concat(),
                stages: chain.steps[right.steps].clone(),
                ..self.back_end_case()
            }
        };
        Ok(blame.at(Culprit::new(&case.program, file, function), case))
    }

    /// Files from before a join cannot be mixed with the one after it, so only the pass is named.
    fn blame_join(&self, right: &Point, wrong: &Point, judge: Judge) -> Blame<'a> {
        let chain = self.chain;
        let stages = chain.steps[right.steps].clone();
        let text = |point: &Point| {
            point
                .program
                .iter()
                .map(|unit| unit.form.text(&chain.session))
                .collect()
        };
        let mut blame = Blame::new(&stages, self.known_difference(&wrong.program, judge));
        (blame.before, blame.after) = (text(right), text(wrong));
        let case = Case {
            program: right.program.clone(),
            is_ssa: self.is_ssa_after(right.steps),
            preparation: Vec::new(),
            stages,
            judge,
            changed: Vec::new(),
        };
        blame.at(Culprit::new(&case.program, 0, None), case)
    }

    fn is_ssa_after(&self, steps: usize) -> bool {
        let mut stages = self.chain.steps[..steps].iter().flatten();
        stages.any(|stage| stage.provides(ir::SSA))
    }

    fn back_end_case(&self) -> Case<'a> {
        Case {
            program: self.last_ir.program.clone(),
            is_ssa: self.is_ssa_after(self.last_ir.steps),
            preparation: Vec::new(),
            stages: Vec::new(),
            judge: Judge::Machine,
            changed: Vec::new(),
        }
    }

    /// The IR is right, and yet the trusted back end makes wrong code of it. Compiling ever more
    /// functions, and interpreting the rest, finds the function but not the pass.
    fn blame_back_end(&self, difference: Difference) -> Blame<'a> {
        let (chain, program) = (self.chain, &self.last_ir.program);
        let mut functions: Vec<(usize, Name)> = Vec::new();
        for (file, unit) in program.iter().enumerate() {
            let own = unit.ir().into_iter().flat_map(|module| &module.functions);
            functions.extend(own.map(|function| (file, function.name)));
        }
        let count = first_wrong(functions.len(), |count| {
            let compiled: FxHashSet<_> = functions[..count].iter().collect();
            let is_interpreted = |file, name| !compiled.contains(&(file, name));
            let settings = &settings(self.expected.max_steps);
            let run = chain.interpret_some(program, settings, is_interpreted);
            self.expected.difference(run).is_some()
        });
        let Some(&(file, name)) = functions[..count].last() else {
            return Blame::new(&chain.tail, difference);
        };
        let culprit = Culprit::new(program, file, Some(name));
        let back_end = chain.back_end_for(&program[file].form);
        Blame::new(&back_end, difference).at(culprit, self.back_end_case())
    }
}

/// The form after each pass of a repeated group, in every round.
fn record<'a>(chain: &Chain, start: &Form, group: &'a Stage) -> Result<Vec<(&'a Stage, Form)>> {
    struct Recorder<'a> {
        passes: Vec<&'a Stage>,
        progress: Progress,
        forms: Mutex<Vec<(&'a Stage, Form)>>,
    }

    impl Observer for Recorder<'_> {
        fn wants(&self, stage: &Stage) -> bool {
            !stage.is_group()
        }

        fn observe(&self, seen: &Observation) -> Result<()> {
            let stage = self
                .passes
                .iter()
                .find(|stage| stage.index == seen.stage.index);
            let form = Form::of(seen.artifact, self.progress);
            self.forms
                .lock()
                .unwrap()
                .push((stage.expect("it is in the group"), form));
            Ok(())
        }
    }

    let mut passes = Vec::new();
    group.walk(&mut |stage| passes.push(stage));
    let recorder = Recorder {
        passes,
        progress: start.progress(),
        forms: Mutex::default(),
    };
    chain.advance_form(start, &[group], &[&recorder])?;
    Ok(recorder.forms.into_inner().unwrap())
}
