//! The things that a walk leaves to be shown, and how each is.

use std::rc::Rc;

use callpipe_interpret::isolated::{Provenance, Storage};
use callpipe_ir::{Block, Type};
use rustc_hash::FxHashSet;

use crate::decide::{Decider, GLANCE, Level, MODERATE};
use crate::encoder::{AT_ENTRY, Encoder};
use crate::segment::{self, Hazard, Laps, Limits, Risk};
use crate::shape::Point;
use crate::state::{State, Version};
use crate::term::{Place, Term, Terms};
use crate::value::Symbolic;

/// What the obligations of one segment share.
pub struct Setting {
    pub facts: Vec<Term>,
    pub trail: usize,
    /// The accesses and queries of the version before, from its last event to the segment's end.
    pub touched: Vec<Hazard>,
    /// Where the version before starts the segment.
    pub start: (Point, State),
}

/// Each is claimed only where its guard holds.
pub enum Claim {
    Holds {
        guard: Term,
        goal: Term,
    },
    /// `ty` is given if any NaN may stand for any other.
    Refines {
        guard: Term,
        before: Symbolic,
        after: Symbolic,
        ty: Option<Type>,
    },
    /// At the last, when the function returns, its slots do not count.
    MemoryRefines {
        guard: Term,
        memories: [Term; 2],
        is_last: bool,
    },
    /// The version after may run this risk.
    IsSafe(Hazard),
}

pub struct Obligation {
    pub setting: Rc<Setting>,
    pub claim: Claim,
}

impl Hazard {
    /// What may be assumed, since the version before the change runs this risk.
    pub fn assumption(&self, terms: &Terms) -> Option<Term> {
        match self.risk {
            Risk::Condition(condition) => {
                Some(terms.not(terms.and(self.guard, condition))).filter(|&fact| fact != Term::TRUE)
            }
            _ => None,
        }
    }

    /// The same on a path where all of `taken` hold, unless it cannot lie on that path.
    pub fn given(&self, terms: &Terms, taken: &[Term]) -> Option<Hazard> {
        let parts = terms.conjuncts(self.guard);
        let is_elsewhere = parts.iter().any(|&part| taken.contains(&terms.not(part)));
        let rest = parts.into_iter().filter(|part| !taken.contains(part));
        (!is_elsewhere).then(|| Hazard {
            guard: terms.all_of(rest),
            ..*self
        })
    }
}

/// The address at which two memories are compared, which stands for any.
pub fn any_address(encoder: &Encoder) -> Term {
    encoder
        .terms
        .variable(encoder.pair.pointer_type().bits(), AT_ENTRY, u32::MAX)
}

/// Whether `size` bytes at `address` lie within the `length` at `start`.
pub fn lies_within(
    terms: &Terms,
    (address, size): (Term, Term),
    (start, length): (Term, Term),
) -> Term {
    let (offset, room) = (terms.subtract(address, start), terms.subtract(length, size));
    terms.not(terms.or(
        terms.less(false, length, size),
        terms.less(false, room, offset),
    ))
}

impl Obligation {
    /// Where the version before starts the segment that it is about.
    pub fn block(&self) -> Block {
        self.setting.start.0.block
    }

    /// The facts, with the guard and all else that the claim may assume.
    fn facts(&self, encoder: &Encoder) -> Vec<Term> {
        let (terms, mut facts) = (encoder.terms, self.setting.facts.clone());
        let (Claim::Holds { guard, .. }
        | Claim::Refines { guard, .. }
        | Claim::MemoryRefines { guard, .. }
        | Claim::IsSafe(Hazard { guard, .. })) = self.claim;
        facts.extend(terms.conjuncts(guard));
        facts
    }

    /// What holds just if the claim is false.
    pub fn violation(&self, encoder: &Encoder) -> Vec<Term> {
        let terms = encoder.terms;
        let goal = match self.claim {
            Claim::Holds { goal, .. } => goal,
            Claim::Refines {
                before, after, ty, ..
            } => refinement(terms, before, after, ty),
            Claim::MemoryRefines {
                memories, is_last, ..
            } => {
                let (address, ignored) = (any_address(encoder), unseen(encoder, is_last));
                let [before, after] = terms.bytes_at(memories, address);
                terms.or(
                    terms.is_in_any(address, &ignored),
                    before.is_refined_by(terms, after),
                )
            }
            Claim::IsSafe(Hazard { risk, .. }) => {
                terms.any_of(excuses(encoder, risk, &self.setting.touched))
            }
        };
        [self.facts(encoder), vec![terms.not(goal)]].concat()
    }

    /// Whether the claim can be shown. `before` is the version before the change.
    pub fn discharge(&self, before: Version, decider: &Decider, level: Level) -> bool {
        let (encoder, terms) = (before.encoder, decider.terms);
        match self.claim {
            Claim::Holds { guard, goal } => {
                guard == goal || decider.holds(&self.setting.facts, guard, goal, level)
            }
            Claim::Refines {
                before, after, ty, ..
            } => {
                let facts = || self.facts(encoder);
                before == after
                    || decider.refines(&facts(), before, after, level)
                    || ty.is_some_and(Type::is_float)
                        && decider.holds(
                            &facts(),
                            Term::TRUE,
                            refinement(terms, before, after, ty),
                            level,
                        )
            }
            Claim::MemoryRefines {
                memories, is_last, ..
            } => {
                memories[0] == memories[1]
                    || decider.memory_refines(
                        &self.facts(encoder),
                        memories,
                        &unseen(encoder, is_last),
                        any_address(encoder),
                        level,
                    )
            }
            Claim::IsSafe(hazard) => {
                let Setting { facts, touched, .. } = &*self.setting;
                is_safe(encoder, decider, facts, hazard, touched, level.min(GLANCE)) || {
                    let (facts, touched) = self.look_ahead(before);
                    is_safe(encoder, decider, &facts, hazard, &touched, level)
                }
            }
        }
    }

    /// The facts and accesses, with those that the version before is bound to add before its next
    /// event. They excuse what a pass has hoisted out of a loop.
    fn look_ahead(&self, before: Version) -> (Vec<Term>, Vec<Hazard>) {
        let Setting {
            facts,
            touched,
            start: (point, state),
            ..
        } = &*self.setting;
        let (mut facts, mut touched) = (facts.clone(), touched.clone());
        let limits = Limits {
            cuts: &FxHashSet::default(),
            stride: 1,
            max_laps: 1,
            counts_laps: false,
        };
        if let Some((ahead, _)) = segment::run(
            before,
            limits,
            *point,
            &Laps::new(),
            state.clone(),
            &mut |_, _, bits| bits,
        ) {
            let assumptions = ahead
                .hazards
                .iter()
                .filter_map(|hazard| hazard.assumption(before.encoder.terms));
            facts.extend(Vec::from_iter(
                assumptions.filter(|fact| !facts.contains(fact)),
            ));
            touched.extend(ahead.hazards);
        }
        (facts, touched)
    }
}

/// The places in shared memory that an event cannot see.
fn unseen(encoder: &Encoder, is_last: bool) -> Vec<Place> {
    if is_last {
        encoder.shared_slots()
    } else {
        Vec::new()
    }
}

fn refinement(terms: &Terms, before: Symbolic, after: Symbolic, ty: Option<Type>) -> Term {
    let are_nans = ty.filter(|ty| ty.is_float()).map_or(Term::FALSE, |ty| {
        terms.all_of([
            terms.is_nan(ty, before.bits),
            terms.is_nan(ty, after.bits),
            terms.not(after.is_unusable(terms)),
        ])
    });
    terms.or(before.is_refined_by(terms, after), are_nans)
}

/// Conditions of which any makes it safe to run `risk`: that it is harmless, or that the version
/// before the change ran it too.
fn excuses(encoder: &Encoder, risk: Risk, touched: &[Hazard]) -> Vec<Term> {
    let terms = encoder.terms;
    let mut excuses =
        Vec::from_iter(touched.iter().filter_map(|earlier| {
            Some(terms.and(earlier.guard, covers(terms, earlier.risk, risk)?))
        }));
    match risk {
        Risk::Condition(condition) => excuses.push(terms.not(condition)),
        Risk::Access {
            address,
            size,
            writes,
            provenance: Some(Provenance::Slot(index) | Provenance::Global(index)),
            ..
        } => {
            let object = &encoder.pair.objects[index as usize];
            if !(writes && matches!(object.storage, Storage::Constant(_))) {
                let whole = (
                    encoder.addresses[index as usize],
                    terms.number(address, object.sure_size().into()),
                );
                excuses.push(lies_within(terms, (address, size), whole));
            }
        }
        _ => {}
    }
    excuses
}

fn covers(terms: &Terms, earlier: Risk, risk: Risk) -> Option<Term> {
    match (earlier, risk) {
        (Risk::Query(a), Risk::Query(b)) if terms.width(a) == terms.width(b) => {
            let (a, b) = (terms.args(a), terms.args(b));
            let can_match = a.len() == b.len()
                && a.iter().zip(&b).all(|(&a, &b)| {
                    a == b || terms.width(a) == terms.width(b) && terms.width(a) > 0
                });
            can_match.then(|| terms.all_of(a.iter().zip(&b).map(|(&a, &b)| terms.equal(a, b))))
        }
        (
            Risk::Access {
                address: start,
                size: length,
                writes: wrote,
                ..
            },
            Risk::Access {
                address,
                size,
                writes,
                ..
            },
        ) if wrote || !writes => Some(if size == length {
            terms.equal(start, address)
        } else {
            lies_within(terms, (address, size), (start, length))
        }),
        _ => None,
    }
}

fn is_safe(
    encoder: &Encoder,
    decider: &Decider,
    facts: &[Term],
    hazard: Hazard,
    touched: &[Hazard],
    level: Level,
) -> bool {
    let terms = decider.terms;
    let holds = |goal, level| decider.holds(facts, hazard.guard, goal, level);
    if let Risk::Condition(condition) = hazard.risk {
        return holds(terms.not(condition), level);
    }
    // First the accesses that are plainly of the same bytes, and then those that may be.
    let (mut same, mut similar) = (excuses(encoder, hazard.risk, &[]), Vec::new());
    same.retain(|&is_inside| is_inside == Term::TRUE);
    for earlier in touched {
        match (
            covers(terms, earlier.risk, hazard.risk),
            earlier.risk,
            hazard.risk,
        ) {
            (Some(Term::TRUE), ..) => same.push(earlier.guard),
            (None | Some(Term::FALSE), ..) => {}
            (_, Risk::Access { tag: a, .. }, Risk::Access { tag: b, .. }) if a.is_apart_from(b) => {
            }
            (Some(is_covered), ..) => similar.push(terms.and(earlier.guard, is_covered)),
        }
    }
    if !same.is_empty() && holds(terms.any_of(same.iter().copied()), level.min(MODERATE)) {
        return true;
    }
    similar.extend(excuses(encoder, hazard.risk, &[]));
    (GLANCE..=level.min(MODERATE)).any(|level| {
        similar
            .iter()
            .rev()
            .take(8)
            .any(|&excuse| holds(excuse, level))
    }) || holds(terms.any_of(same.into_iter().chain(similar)), level)
}
