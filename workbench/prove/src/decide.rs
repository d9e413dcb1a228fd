//! Decides whether a goal follows from some facts, by the cheapest means that will do.
//!
//! Each answer is "yes" or "not known". First come the checks that need no solver, then matching
//! two terms operand by operand, and then ever larger [slices](crate::slice) for the solver.

use std::cell::{Cell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::slice::{Cones, Reach, Slice};
use crate::solver::{Answer, Model, Query, Solver};
use crate::term::{Args, Kind, Place, Term, Terms};
use crate::value::Symbolic;

/// How hard to try: an index into [`LEVELS`].
pub type Level = usize;

/// For what is only a short cut.
pub const GLANCE: Level = 1;
/// For a guess that another may replace.
pub const MODERATE: Level = 3;
/// For what the proof cannot do without.
pub const THOROUGH: Level = 5;

/// Each slice, and the work that the solver may spend on it at the least effort.
const LEVELS: [(Reach, u64); 6] = [
    (
        Reach {
            depth: 0,
            rounds: 2,
            follows_reads: false,
            computes: false,
            has_lemmas: false,
            size: 400,
        },
        5_000,
    ),
    (
        Reach {
            depth: 1,
            rounds: 1,
            follows_reads: false,
            computes: false,
            has_lemmas: false,
            size: 200,
        },
        15_000,
    ),
    (
        Reach {
            depth: 2,
            rounds: 2,
            follows_reads: false,
            computes: false,
            has_lemmas: true,
            size: 400,
        },
        120_000,
    ),
    (
        Reach {
            depth: 4,
            rounds: 2,
            follows_reads: true,
            computes: false,
            has_lemmas: true,
            size: 800,
        },
        150_000,
    ),
    (
        Reach {
            depth: 2,
            rounds: 1,
            follows_reads: false,
            computes: true,
            has_lemmas: false,
            size: 2000,
        },
        150_000,
    ),
    (
        Reach {
            depth: u32::MAX,
            rounds: 0,
            follows_reads: true,
            computes: true,
            has_lemmas: true,
            size: 4000,
        },
        400_000,
    ),
];

/// Building this many terms counts as a unit of the solver's work.
const TERMS_PER_WORK: u64 = 4;

/// At most this many stores are compared by themselves.
const MAX_DELAYED: usize = 8;

/// Where two terms cannot be matched, the solver is tried on this many of the terms around them.
const RETRIES: u32 = 2;

pub struct Decider<'a> {
    pub terms: &'a Terms,
    solver: &'a Solver,
    effort: u64,
    budget: Cell<u64>,
    cones: Cones,
    /// Whether each query was unsatisfiable.
    answers: RefCell<FxHashMap<Query, bool>>,
}

/// For pairs of terms, that they are equal, or how far above a mismatch they are.
type Matches = FxHashMap<(Term, Term), Result<(), u32>>;

impl<'a> Decider<'a> {
    /// `budget` is the work for all queries. `effort` multiplies that and each other limit.
    pub fn new(terms: &'a Terms, solver: &'a Solver, budget: u64, effort: u64) -> Self {
        Self {
            terms,
            solver,
            effort,
            budget: Cell::new(budget * effort + terms.built() / TERMS_PER_WORK),
            cones: Cones::default(),
            answers: RefCell::default(),
        }
    }

    /// How much work is left.
    pub fn budget(&self) -> u64 {
        self.budget
            .get()
            .saturating_sub(self.terms.built() / TERMS_PER_WORK)
    }

    pub fn is_exhausted(&self) -> bool {
        self.budget() == 0
    }

    fn spend(&self, work: u64) {
        self.budget.set(self.budget.get().saturating_sub(work));
    }

    fn solve(&self, query: &Query, level: Level) -> Answer {
        let (answer, work) = self.solver.solve(
            self.terms,
            query,
            (LEVELS[level].1 * self.effort).min(self.budget()),
        );
        self.spend(work);
        answer
    }

    /// Whether the solver finds that `denial` contradicts the facts. The two terms in `pair` are
    /// the ones whose difference matters.
    fn refutes(
        &self,
        facts: &[Term],
        denial: Term,
        pair: Option<(Term, Term)>,
        level: Level,
    ) -> bool {
        if self.is_exhausted() {
            return false;
        }
        let mut slice = Slice::new(self.terms, LEVELS[level].0);
        slice.assert(denial);
        if let Some((a, b)) = pair {
            slice.include_difference(a, b);
        }
        if denial == Term::TRUE {
            // The facts must contradict each other, and the latest are the likeliest to.
            facts
                .iter()
                .rev()
                .take(4)
                .for_each(|&fact| slice.assert(fact));
        }
        slice.assert_relevant(facts, &self.cones);
        self.spend(facts.len() as u64);
        let Some(query) = slice.finish() else {
            return false;
        };
        self.spend(query.terms.len() as u64);
        if let Some(&known) = self.answers.borrow().get(&query) {
            return known;
        }
        let answer = self.solve(&query, level);
        let is_refuted = matches!(answer, Answer::Unsatisfiable);
        self.answers.borrow_mut().insert(query, is_refuted);
        is_refuted
    }

    /// Values of the variables, and of the `wanted` terms, for which all the facts hold.
    pub fn example(&self, facts: &[Term], wanted: &[Term]) -> Option<Model> {
        let mut slice = Slice::new(self.terms, LEVELS[THOROUGH].0);
        facts.iter().for_each(|&fact| slice.assert(fact));
        wanted
            .iter()
            .for_each(|&term| slice.include(term, u32::MAX));
        match self.solve(&slice.finish()?, THOROUGH) {
            Answer::Satisfiable(model) => Some(model),
            _ => None,
        }
    }

    /// Whether one fact alone contradicts `denial`, given that the others hold.
    fn is_plainly_false(&self, facts: &[Term], denial: Term) -> bool {
        let terms = self.terms;
        let denied = terms.conjuncts(denial);
        if denial == Term::FALSE || denied.iter().any(|&part| facts.contains(&terms.not(part))) {
            return true;
        }
        facts.iter().any(|&fact| {
            let is_violated = |parts: Args| {
                parts.iter().any(|part| denied.contains(part))
                    && parts
                        .iter()
                        .all(|part| denied.contains(part) || facts.contains(part))
            };
            fact == Term::FALSE
                || terms.kind(fact) == Kind::Not && is_violated(terms.conjuncts(terms.arg(fact, 0)))
        })
    }

    /// Whether `goal` holds wherever `guard` and the facts do.
    pub fn holds(&self, facts: &[Term], guard: Term, goal: Term, level: Level) -> bool {
        let terms = self.terms;
        terms.conjuncts(goal).into_iter().all(|goal| {
            let denial = terms.and(guard, terms.not(goal));
            if self.is_plainly_false(facts, denial) {
                return true;
            }
            let facts = [facts, &terms.conjuncts(guard)].concat();
            let holds = match terms.kind(goal) {
                Kind::Equal => (0..=level).any(|level| match level {
                    0 => self.refutes(&facts, terms.not(goal), None, level),
                    _ => self.equal_at(&facts, terms.arg(goal, 0), terms.arg(goal, 1), level),
                }),
                _ => (0..=level).any(|level| {
                    self.refutes(
                        &facts,
                        if goal == Term::FALSE {
                            denial
                        } else {
                            terms.not(goal)
                        },
                        None,
                        level,
                    )
                }),
            };
            // The goal may be beside the point, if the guard cannot hold.
            holds
                || level > GLANCE
                    && goal != Term::FALSE
                    && (0..=level.min(MODERATE))
                        .any(|level| self.refutes(&facts, guard, None, level))
        })
    }

    pub fn equal(&self, facts: &[Term], a: Term, b: Term, level: Level) -> bool {
        a == b || (0..=level).any(|level| self.equal_at(facts, a, b, level))
    }

    fn equal_at(&self, facts: &[Term], a: Term, b: Term, level: Level) -> bool {
        match self.compare(facts, a, b, level, &mut Matches::default()) {
            Ok(()) => true,
            Err(height) => height > RETRIES && self.is_equal_by_solver(facts, a, b, level),
        }
    }

    fn is_equal_by_solver(&self, facts: &[Term], a: Term, b: Term, level: Level) -> bool {
        if self.terms.width(a) == 0 {
            return false;
        }
        let denial = self.terms.not(self.terms.equal(a, b));
        // Below the first level, only truth values have anything to go on.
        let is_worth_it = denial != Term::TRUE && (level > 0 || self.terms.width(a) == 1);
        denial == Term::FALSE || is_worth_it && self.refutes(facts, denial, Some((a, b)), level)
    }

    fn compare(
        &self,
        facts: &[Term],
        a: Term,
        b: Term,
        level: Level,
        matches: &mut Matches,
    ) -> Result<(), u32> {
        if a == b {
            return Ok(());
        } else if let Some(&known) = matches.get(&(a, b)) {
            return known;
        }
        self.spend(10);
        let below = match self.differing_operands(a, b) {
            Some(pairs) if !self.is_exhausted() => pairs
                .into_iter()
                .try_for_each(|(a, b)| self.compare(facts, a, b, level, matches))
                .map_err(|height| height + 1),
            _ => Err(0),
        };
        let result = below.or_else(|height| {
            match height <= RETRIES && self.is_equal_by_solver(facts, a, b, level) {
                true => Ok(()),
                false => Err(height),
            }
        });
        matches.insert((a, b), result);
        result
    }

    /// If the two are the same operation, the operands that must be equal for them to be.
    fn differing_operands(&self, a: Term, b: Term) -> Option<Vec<(Term, Term)>> {
        let terms = self.terms;
        let (mut x, mut y) = (terms.args(a), terms.args(b));
        let is_same_operation = match (terms.kind(a), terms.kind(b)) {
            (Kind::Read(first, _), Kind::Read(second, _)) => first == second,
            (Kind::Store(..), Kind::Store(..))
            | (Kind::Fill(_), Kind::Fill(_))
            | (Kind::Copy(..), Kind::Copy(..)) => true,
            (first, second) => first == second,
        };
        if !is_same_operation || x.len() != y.len() || x.is_empty() {
            return None;
        }
        if terms.is_commutative(a) {
            let common: Args = x.iter().copied().filter(|arg| y.contains(arg)).collect();
            for arg in common {
                if let (Some(first), Some(second)) = (
                    x.iter().position(|&it| it == arg),
                    y.iter().position(|&it| it == arg),
                ) {
                    x.remove(first);
                    y.remove(second);
                }
            }
        }
        let pairs: Vec<_> = x.into_iter().zip(y).collect();
        let can_be_equal = |&(a, b): &(Term, Term)| {
            terms.width(a) == terms.width(b)
                && (a == b || terms.as_constant(a).zip(terms.as_constant(b)).is_none())
        };
        pairs.iter().all(can_be_equal).then_some(pairs)
    }

    /// Whether `after` may stand in the place of `before`.
    pub fn refines(&self, facts: &[Term], before: Symbolic, after: Symbolic, level: Level) -> bool {
        let terms = self.terms;
        if (before.bits, before.poison, before.undefined)
            == (after.bits, after.poison, after.undefined)
        {
            return true;
        }
        let is_number = terms.not(before.poison);
        let facts = [facts, &terms.conjuncts(is_number)].concat();
        let has_same_bits = || {
            let is_as_defined = terms.is_zero(after.undefined)
                || self.equal(&facts, before.undefined, after.undefined, level.min(GLANCE));
            is_as_defined
                && self.equal(&facts, before.bits, after.bits, level)
                && self.holds(&facts, Term::TRUE, terms.not(after.poison), level)
        };
        let is_all_defined = terms.is_zero(before.undefined) && terms.is_zero(after.undefined);
        let goal = || {
            Symbolic {
                poison: Term::FALSE,
                ..before
            }
            .is_refined_by(terms, after)
        };
        is_number == Term::FALSE
            || has_same_bits()
            || !is_all_defined && self.holds(&facts, Term::TRUE, goal(), level)
    }

    /// Whether each byte of the second memory may stand in the place of the first's, but for those
    /// that are `ignored`. `address` is a variable that stands for any.
    pub fn memory_refines(
        &self,
        facts: &[Term],
        memories: [Term; 2],
        ignored: &[Place],
        address: Term,
        level: Level,
    ) -> bool {
        let terms = self.terms;
        // A store that a pass has delayed is compared by itself, and then left out of the rest.
        let (mut settled, mut after) = (ignored.to_vec(), memories[1]);
        loop {
            if self.writes_refine(
                facts,
                memories,
                &settled,
                level.min(MODERATE),
                &mut FxHashSet::default(),
            ) {
                return true;
            }
            after = terms.before_writes_to(after, &settled);
            let Kind::Store(tag, _) = terms.kind(after) else {
                break;
            };
            let (at, size) = (terms.arg(after, 1), terms.width(terms.arg(after, 2)) / 8);
            let [old, new] = memories.map(|memory| terms.read(memory, at, size, tag));
            if settled.len() == ignored.len() + MAX_DELAYED
                || !self.refines(facts, old, new, GLANCE)
            {
                break;
            }
            settled.push((at, size.into()));
        }
        let [before, after] = terms.bytes_at(memories, address);
        let is_seen = terms.conjuncts(terms.not(terms.is_in_any(address, ignored)));
        self.refines(&[facts, &is_seen].concat(), before, after, level)
    }

    /// The same, if the two are made by writes that match one for one.
    fn writes_refine(
        &self,
        facts: &[Term],
        memories: [Term; 2],
        ignored: &[Place],
        level: Level,
        done: &mut FxHashSet<(Term, Term, bool)>,
    ) -> bool {
        let terms = self.terms;
        let [before, after] = memories.map(|memory| terms.before_writes_to(memory, ignored));
        if before == after || !done.insert((before, after, ignored.is_empty())) {
            return true;
        }
        let (x, y) = (terms.args(before), terms.args(after));
        let are_equal = |index: usize| {
            terms.width(x[index]) == terms.width(y[index])
                && self.equal(facts, x[index], y[index], level)
        };
        let writes_same = || {
            are_equal(1) && self.refines(facts, terms.written(before), terms.written(after), level)
        };
        let mut older = |index: usize, ignored| {
            self.writes_refine(facts, [x[index], y[index]], ignored, level, done)
        };
        match (terms.kind(before), terms.kind(after)) {
            (Kind::Store(..), Kind::Store(..)) => {
                terms.width(x[2]) == terms.width(y[2]) && older(0, ignored) && writes_same()
            }
            (Kind::Fill(_), Kind::Fill(_)) => older(0, ignored) && are_equal(2) && writes_same(),
            (Kind::Copy(..), Kind::Copy(..)) => {
                older(0, ignored) && older(3, &[]) && [1, 2, 4].into_iter().all(are_equal)
            }
            (Kind::Havoc(a), Kind::Havoc(b)) => a == b && x[1] == y[1] && older(0, ignored),
            (Kind::Ite, Kind::Ite) => older(1, ignored) && older(2, ignored) && are_equal(0),
            _ => false,
        }
    }
}
