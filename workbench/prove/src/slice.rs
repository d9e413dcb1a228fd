//! Cuts a small query out of a large formula.
//!
//! Why two versions agree usually lies within a few operations of where they differ. So a query
//! takes the terms near its goal, and the facts that mention those, and leaves whatever is further
//! off as an unknown. That can only allow more than the whole formula does: if the slice cannot be
//! satisfied, nor can the whole.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use callpipe_interpret::isolated::Tag;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::solver::Query;
use crate::term::{Kind, Term, Terms};

/// Only the latest so many comparisons get a lemma.
const MAX_WRAP_LEMMAS: usize = 16;

/// How much a slice takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reach {
    /// How many operations deep it looks.
    pub depth: u32,
    /// How often it goes on from the facts that it has taken, to those that touch them.
    pub rounds: u32,
    /// Whether a read is told what the writes before it do.
    pub follows_reads: bool,
    /// Whether products, quotients and floating point are computed, and not just functions.
    pub computes: bool,
    /// Whether it is told [facts about whole numbers](crate::term::Terms::wrap_lemma).
    pub has_lemmas: bool,
    /// The most terms.
    pub size: usize,
}

/// The terms near the top of each fact, for a depth.
pub type Cones = RefCell<FxHashMap<(Term, u32), Rc<[Term]>>>;

/// An operation that is left uninterpreted, its width, and the memories that it reads.
type Function = (Kind, u32, Vec<Term>);

pub struct Slice<'a> {
    terms: &'a Terms,
    reach: Reach,
    /// For each term, how much deeper the slice goes from there.
    depths: FxHashMap<Term, u32>,
    interpreted: FxHashSet<Term>,
    /// The uninterpreted terms whose operands are in the slice, by their function, with how many
    /// of them have been compared.
    applications: IndexMap<Function, (Vec<Term>, usize), FxBuildHasher>,
    assertions: Vec<Term>,
}

/// How much depth it takes to look at the operands of `term`.
fn cost(terms: &Terms, term: Term) -> u32 {
    match terms.kind(term) {
        Kind::Constant(_) | Kind::Not | Kind::Concat | Kind::Extract(_) | Kind::SignExtend => 0,
        Kind::And | Kind::Xor | Kind::Ite if terms.width(term) == 1 => 0,
        Kind::Product if !is_nonlinear(terms, term) => 0,
        _ => 1,
    }
}

fn is_nonlinear(terms: &Terms, product: Term) -> bool {
    terms
        .args(product)
        .iter()
        .filter(|&&factor| terms.as_constant(factor).is_none())
        .count()
        > 1
}

/// The operands that are not memories.
fn operands(terms: &Terms, term: Term) -> impl Iterator<Item = Term> {
    terms
        .args(term)
        .into_iter()
        .filter(|&arg| terms.width(arg) > 0)
}

fn cone(terms: &Terms, cones: &Cones, fact: Term, depth: u32) -> Rc<[Term]> {
    let mut cones = cones.borrow_mut();
    let cone = cones.entry((fact, depth)).or_insert_with(|| {
        let (mut work, mut found) = (BTreeMap::from([(fact, depth)]), Vec::new());
        while let Some((term, depth)) = work.pop_last() {
            if terms.as_constant(term).is_none() {
                found.push(term);
            }
            if let Some(depth) = depth.checked_sub(cost(terms, term)) {
                for arg in operands(terms, term) {
                    let known = work.entry(arg).or_default();
                    *known = depth.max(*known);
                }
            }
        }
        found.into()
    });
    cone.clone()
}

impl<'a> Slice<'a> {
    pub fn new(terms: &'a Terms, reach: Reach) -> Self {
        Self {
            terms,
            reach,
            depths: FxHashMap::default(),
            interpreted: FxHashSet::default(),
            applications: IndexMap::default(),
            assertions: Vec::new(),
        }
    }

    pub fn assert(&mut self, term: Term) {
        self.assert_to(term, self.reach.depth);
    }

    fn assert_to(&mut self, term: Term, depth: u32) {
        if term != Term::TRUE {
            self.assertions.push(term);
            self.include(term, depth);
        }
    }

    /// Takes in all that only one of the two is made of, however deep that is.
    pub fn include_difference(&mut self, a: Term, b: Term) {
        const BOTH: u8 = 3;
        let (mut work, mut own) = (BTreeMap::from([(a, 1), (b, 2)]), Vec::new());
        while work.values().any(|&sides| sides != BOTH) && own.len() < self.reach.size / 4 {
            let (term, sides) = work.pop_last().expect("one is left");
            if sides != BOTH {
                own.push(term);
            }
            for arg in
                operands(self.terms, term).filter(|&arg| self.terms.as_constant(arg).is_none())
            {
                *work.entry(arg).or_default() |= sides;
            }
        }
        for term in own {
            self.include(term, self.reach.depth);
        }
    }

    /// Takes in the terms whose values are wanted, whether or not anything is said of them.
    pub fn include(&mut self, term: Term, depth: u32) {
        let (terms, mut work) = (self.terms, vec![(term, depth)]);
        while let Some((term, depth)) = work.pop() {
            let known = self.depths.get(&term).copied();
            if known.is_some_and(|known| known >= depth) {
                continue;
            }
            self.depths.insert(term, depth);
            let (kind, cost) = (terms.kind(term), cost(terms, term));
            let Some(deeper) = depth
                .checked_sub(cost)
                .filter(|_| !matches!(kind, Kind::Variable { .. }))
            else {
                continue;
            };
            let deeper = if self.reach.depth == u32::MAX {
                depth
            } else {
                deeper
            };
            work.extend(operands(terms, term).map(|arg| (arg, deeper)));
            if !self.is_opaque(term) {
                self.interpreted.insert(term);
            } else if known.is_none_or(|known| known < cost) {
                self.add_application(term, kind, deeper);
            }
        }
    }

    fn add_application(&mut self, term: Term, kind: Kind, depth: u32) {
        let terms = self.terms;
        let (function, is_wanted) = match kind {
            Kind::Read(plane, _) => (Kind::Read(plane, Tag::ANY), self.reach.follows_reads),
            _ => (kind, self.reach.computes),
        };
        let is_wanted = is_wanted && self.depths.len() < self.reach.size;
        if let Some(definition) = is_wanted.then(|| terms.definition(term)).flatten() {
            self.define(term, definition, depth);
        }
        let memories = terms
            .args(term)
            .into_iter()
            .filter(|&arg| terms.width(arg) == 0)
            .collect();
        let width = if matches!(kind, Kind::Read(..)) {
            0
        } else {
            terms.width(term)
        };
        self.applications
            .entry((function, width, memories))
            .or_default()
            .0
            .push(term);
    }

    /// Takes in all of a definition, down to the terms that are older than what it defines.
    fn define(&mut self, term: Term, definition: Term, depth: u32) {
        let lemma = self.terms.equal(term, definition);
        let (mut work, mut seen) = (vec![lemma], FxHashSet::default());
        while let Some(part) = work.pop() {
            if part > term && seen.insert(part) && !matches!(self.terms.kind(part), Kind::Read(..))
            {
                work.extend(operands(self.terms, part));
            }
        }
        let mut parts = Vec::from_iter(seen);
        parts.sort_unstable();
        self.assertions.push(lemma);
        self.include(lemma, depth);
        for part in parts {
            match self.terms.kind(part) {
                Kind::Read(..) => self.include(part, depth),
                _ => self.include(part, depth.max(1)),
            }
        }
    }

    /// Asserts the facts that mention what is in the slice.
    pub fn assert_relevant(&mut self, facts: &[Term], cones: &Cones) {
        let mut left = facts.to_vec();
        if self.reach.depth == u32::MAX {
            return left.into_iter().for_each(|fact| self.assert(fact));
        }
        for _ in 0..self.reach.rounds {
            let touches = |fact: &mut Term| {
                let cone = cone(self.terms, cones, *fact, self.reach.depth);
                cone.len() < self.reach.size
                    && cone.iter().any(|term| self.depths.contains_key(term))
            };
            let relevant: Vec<_> = left.extract_if(.., touches).collect();
            // The latest are nearest to the goal.
            for fact in relevant.into_iter().rev() {
                if self.depths.len() < self.reach.size {
                    self.assert(fact);
                }
            }
        }
    }

    /// What makes two applications of one function agree (Ackermann's reduction).
    fn congruence(&self, a: Term, b: Term) -> Term {
        let terms = self.terms;
        let [x, y] = [a, b].map(|term| Vec::from_iter(operands(terms, term)));
        let widths = |args: &[Term]| Vec::from_iter(args.iter().map(|&arg| terms.width(arg)));
        if let Kind::Read(..) = terms.kind(a) {
            // Reads that overlap in part are compared only if it is known by how much.
            let offset = terms.distance(y[0], x[0]).unwrap_or(0).clamp(-16, 16) as i32 * 8;
            let (low, high) = (
                offset.max(0),
                (terms.width(a) as i32).min(offset + terms.width(b) as i32),
            );
            if low >= high {
                return Term::TRUE;
            }
            let width = (high - low) as u32;
            let agree = terms.equal(
                terms.extract(a, low as u32, width),
                terms.extract(b, (low - offset) as u32, width),
            );
            return terms.implies(
                terms.equal(terms.offset(x[0], (offset / 8).into()), y[0]),
                agree,
            );
        } else if widths(&x) != widths(&y) {
            return Term::TRUE;
        }
        let are_equal = |y: &mut dyn Iterator<Item = &Term>| {
            terms.all_of(x.iter().zip(y).map(|(&x, &y)| terms.equal(x, y)))
        };
        let mut premise = are_equal(&mut y.iter());
        if terms.is_commutative(a) {
            premise = terms.or(premise, are_equal(&mut y.iter().rev()));
        }
        terms.implies(premise, terms.equal(a, b))
    }

    fn add_lemmas(&mut self) {
        let terms = self.terms;
        let applications = self
            .applications
            .values()
            .flat_map(|(applications, _)| applications);
        let mut lemmas = Vec::from_iter(applications.filter_map(|&term| terms.product_lemma(term)));
        if self
            .interpreted
            .iter()
            .any(|&term| terms.compares_sums(term))
        {
            let mut interpreted = Vec::from_iter(&self.interpreted);
            interpreted.sort_unstable();
            lemmas.extend(
                interpreted
                    .into_iter()
                    .rev()
                    .filter_map(|&term| terms.wrap_lemma(term))
                    .take(MAX_WRAP_LEMMAS),
            );
        }
        for lemma in lemmas {
            self.assertions.push(lemma);
            let (mut work, mut new) = (vec![lemma], BTreeSet::new());
            while let Some(part) = work.pop() {
                if !self.depths.contains_key(&part) && new.insert(part) && !terms.is_wraps(part) {
                    work.extend(operands(terms, part));
                }
            }
            for part in new {
                // What is left uninterpreted here is not compared with other applications.
                let is_opaque =
                    self.is_opaque(part) || matches!(terms.kind(part), Kind::Variable { .. });
                self.depths.insert(part, 0);
                self.interpreted.extend((!is_opaque).then_some(part));
            }
        }
    }

    fn is_opaque(&self, term: Term) -> bool {
        match self.terms.kind(term) {
            Kind::Read(..) | Kind::Float(..) | Kind::ProductOverflows | Kind::Uninterpreted(_) => {
                true
            }
            Kind::Divide(_) => !self.reach.computes,
            Kind::Product => !self.reach.computes && is_nonlinear(self.terms, term),
            _ => false,
        }
    }

    /// The query, unless it is too large.
    pub fn finish(mut self) -> Option<Query> {
        if self.reach.has_lemmas {
            self.add_lemmas();
        }
        let mut index = 0;
        while let Some((_, (applications, done))) = self.applications.get_index_mut(index) {
            let (applications, done) = (
                applications.clone(),
                std::mem::replace(done, applications.len()),
            );
            for later in done..applications.len() {
                for &earlier in &applications[..later] {
                    if self.depths.len() > 2 * self.reach.size {
                        break;
                    }
                    let (a, b) = (earlier, applications[later]);
                    let depth = self.depths[&a].max(self.depths[&b]).saturating_add(1);
                    let lemma = self.congruence(a, b);
                    // Its own equation of the two must not take the slice deeper.
                    let kept = [a, b].map(|term| {
                        self.depths
                            .insert(term, u32::MAX)
                            .expect("it is in the slice")
                    });
                    self.assert_to(lemma, depth);
                    self.depths.extend([a, b].into_iter().zip(kept));
                }
            }
            index += 1;
        }
        let mut terms = Vec::from_iter(
            self.depths
                .into_keys()
                .map(|term| (term, self.interpreted.contains(&term))),
        );
        terms.sort_unstable();
        self.assertions.sort_unstable();
        self.assertions.dedup();
        (terms.len() <= 4 * self.reach.size).then_some(Query {
            terms,
            assertions: self.assertions,
        })
    }
}
