//! Comes to a verdict on one change of one function.

use callpipe_core::Name;
use callpipe_interpret::isolated::{Fault, Outcome, Pair, Scene, compare};
use callpipe_ir::Function;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::align::cut_points;
use crate::prepare::{Prepared, Step};
use crate::proof::{self, Bounded};
use crate::solver::Solver;

/// The runs of a test, each kind with how many instructions it may take. Most made-up inputs
/// either end soon or never, but a loop of a fixed length needs its time.
const TEST_RUNS: [(u64, u64); 2] = [(200, 1_000), (3, 100_000)];

/// A larger function is only tested.
const MAX_INSTRUCTIONS: usize = 30_000;

/// A loop of a fixed length is followed for this many laps, if the bound is too short for it.
const LONG_BOUND: u32 = 17;

/// What is known of a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Verdict {
    /// It is right for every input.
    Proved,
    /// It is right for every input on which no loop goes round more than [`Prover::bound`] times.
    Bounded,
    /// The interpreter found no difference on the inputs that it tried.
    Tested,
    /// Not even a test could say anything, for this reason.
    Unchecked(String),
    /// The interpreter has seen the versions differ.
    #[serde(skip)]
    Wrong(Box<Fault>),
}

impl Verdict {
    /// What reports call each kind.
    pub const NAMES: [&str; 5] = [
        "proved",
        "proved to a bound",
        "tested only",
        "not checked",
        "wrong",
    ];

    /// What reports call it.
    pub fn name(&self) -> &'static str {
        Self::NAMES[self.rank()]
    }

    /// The lower, the better.
    pub(crate) fn rank(&self) -> usize {
        match self {
            Self::Proved => 0,
            Self::Bounded => 1,
            Self::Tested => 2,
            Self::Unchecked(_) => 3,
            Self::Wrong(_) => 4,
        }
    }
}

/// The settings of a proof.
pub struct Prover {
    /// What answers the queries.
    pub solver: Solver,
    /// How many laps of each loop are followed where induction fails.
    pub bound: u32,
    /// Multiplies the work that the solver may do.
    pub effort: u64,
}

impl Default for Prover {
    fn default() -> Self {
        Self {
            solver: Solver::default(),
            bound: 2,
            effort: 1,
        }
    }
}

fn has_loops(functions: &[Function; 2]) -> bool {
    functions
        .iter()
        .any(|function| function.control_flow().has_cycle())
}

/// The second return of `setjmp` has no terms.
fn can_be_proved(step: &Step, functions: &[Function; 2]) -> bool {
    functions.iter().all(|function| {
        function
            .calls_returning_twice(&step.modules[0].header)
            .is_empty()
            && function.all_insts().count() <= MAX_INSTRUCTIONS
    })
}

impl Prover {
    /// All that a verdict depends on besides the code.
    pub(crate) fn settings(&self) -> String {
        format!("{:?}", (&self.solver.command, self.bound, self.effort))
    }

    /// Checks what `step` did to the function `name`.
    pub(crate) fn check(&self, step: &Step, name: Name) -> Verdict {
        let [before, after] =
            [0, 1].map(|side| step.function(side, name).expect("both modules have it"));
        if before.signature() != after.signature() {
            return Verdict::Unchecked("its signature changed".into());
        }
        let Prepared {
            mut functions,
            is_bounded,
        } = step.as_inlined(name);
        if can_be_proved(step, &functions) && (has_loops(&functions) || step.sees_module()) {
            let [before, after] = &mut functions;
            let cuts = cut_points(before, after);
            if proof::by_induction(
                &step.pair(name, functions),
                &cuts,
                &self.solver,
                self.effort,
            ) {
                return if is_bounded {
                    Verdict::Bounded
                } else {
                    Verdict::Proved
                };
            }
        }
        let mut expanded = FxHashSet::default();
        loop {
            let Prepared {
                functions,
                is_bounded,
            } = step.in_full(name, &mut expanded);
            let can_be_proved = can_be_proved(step, &functions);
            let fault =
                match self.check_pair(&step.pair(name, functions), can_be_proved, self.effort) {
                    Verdict::Proved if is_bounded => return Verdict::Bounded,
                    Verdict::Wrong(fault) => fault,
                    verdict => return verdict,
                };
            // A call that only one version makes is no fault if the other has its body instead.
            match fault
                .callees
                .iter()
                .find(|&&callee| step.may_inline(callee, name))
            {
                None => return Verdict::Wrong(fault),
                Some(&callee) if expanded.insert(callee) => {}
                Some(_) => return Verdict::Unchecked("its calls could not all be expanded".into()),
            }
        }
    }

    /// Unrolls the loops, and falls back on tests.
    pub(crate) fn check_pair(&self, pair: &Pair, can_be_proved: bool, effort: u64) -> Verdict {
        let up_to = |bound| match can_be_proved {
            true => proof::up_to(bound, pair, &self.solver, effort),
            false => Bounded::Unknown,
        };
        let mut bounded = up_to(self.bound);
        if matches!(bounded, Bounded::TooShort) && self.bound < LONG_BOUND {
            bounded = up_to(LONG_BOUND);
        }
        let within_bound = match bounded {
            Bounded::Complete => return Verdict::Proved,
            Bounded::Wrong(fault) => return Verdict::Wrong(Box::new(fault)),
            Bounded::WithinBound => Some(Verdict::Bounded),
            Bounded::TooShort | Bounded::Unknown => None,
        };
        // A test may go beyond the bound.
        match test(pair) {
            wrong @ Verdict::Wrong(_) => wrong,
            tested => within_bound.unwrap_or(tested),
        }
    }
}

/// Runs both versions on boundary and random inputs.
pub(crate) fn test(pair: &Pair) -> Verdict {
    let (scene, mut verdict) = (
        Scene::new(pair),
        Verdict::Unchecked("no test ran far enough to compare anything".into()),
    );
    let mut seeds = 0..;
    for (runs, max_steps) in TEST_RUNS {
        for (run, seed) in (0..runs).zip(&mut seeds) {
            match compare(pair, scene.with_seed(seed), max_steps) {
                Outcome::Agree => verdict = Verdict::Tested,
                Outcome::Nothing if run >= runs / 4 && !matches!(verdict, Verdict::Tested) => break,
                Outcome::Nothing => {}
                Outcome::Differ(fault) => return Verdict::Wrong(fault),
            }
        }
    }
    if pair.replaced.is_empty() {
        verdict
    } else {
        Verdict::Unchecked("it replaces a call of the C library".into())
    }
}
