//! The two ways to prove a pair of functions: by induction, and up to a bound.

use callpipe_interpret::isolated::{Fault, Pair, Side};
use callpipe_ir::Block;
use rustc_hash::FxHashSet;

use crate::align::Cuts;
use crate::counterexample;
use crate::decide::{Decider, GLANCE, THOROUGH};
use crate::encoder::Encoder;
use crate::invariant::Hypotheses;
use crate::product::{Loops, Walk, walk};
use crate::shape::Shape;
use crate::solver::Solver;
use crate::state::Version;
use crate::term::Terms;

/// The search for invariants is given up after this many walks.
const MAX_WALKS: usize = 150;

/// Counterexamples are sought for this many of the claims that cannot be shown.
const MAX_SEARCHES: usize = 3;

/// The solver's work on one change at the least effort: for a proof by induction, for one by
/// unrolling, and for finding a counterexample. A million takes about a third of a second.
const INDUCTION_BUDGET: u64 = 1_300_000;
const UNROLLING_BUDGET: u64 = 500_000;
const SEARCH_BUDGET: u64 = 400_000;

/// What unrolling the loops has shown.
pub enum Bounded {
    /// The bound left out no run.
    Complete,
    /// The runs within the bound agree.
    WithinBound,
    /// They do, but some loop cannot end that soon, so what follows it was not seen.
    TooShort,
    Wrong(Fault),
    Unknown,
}

fn with_versions<T>(
    pair: &Pair,
    solver: &Solver,
    budget: u64,
    effort: u64,
    work: impl FnOnce([Version; 2], &Decider) -> T,
) -> T {
    let terms = Terms::new();
    let (encoder, shapes) = (
        Encoder::new(&terms, pair),
        pair.functions.each_ref().map(Shape::new),
    );
    let versions = [Side::Before, Side::After].map(|side| Version {
        side,
        shape: &shapes[side as usize],
        encoder: &encoder,
    });
    work(versions, &Decider::new(&terms, solver, budget, effort))
}

/// Whether the version after refines the one before however often the loops go round.
pub fn by_induction(pair: &Pair, cuts: &Cuts, solver: &Solver, effort: u64) -> bool {
    with_versions(
        pair,
        solver,
        INDUCTION_BUDGET,
        effort,
        |versions, decider| {
            let (shape, mut hypotheses) = (versions[0].shape, Hypotheses::new(cuts));
            while let Some(walk) =
                settled_walk(versions, decider, Loops::Cut(cuts), &mut hypotheses)
            {
                let failed = walk.obligations.iter().find(|obligation| {
                    let level = if hypotheses.has_bounds(shape, obligation.block()) {
                        THOROUGH
                    } else {
                        GLANCE + 1
                    };
                    !obligation.discharge(versions[0], decider, level)
                });
                let wants_more = match failed {
                    // A look ahead may have let an address escape.
                    None if !versions[0].encoder.has_new_escape.get() => return true,
                    None => true,
                    Some(failed) => {
                        hypotheses.want_bounds(shape, failed.block())
                            || hypotheses.want_all_bounds(shape)
                    }
                };
                if !wants_more {
                    break;
                }
            }
            false
        },
    )
}

/// A walk that has confirmed all its hypotheses.
fn settled_walk(
    versions: [Version; 2],
    decider: &Decider,
    loops: Loops,
    hypotheses: &mut Hypotheses,
) -> Option<Walk> {
    let escapes = &versions[0].encoder.has_new_escape;
    for _ in 0..MAX_WALKS {
        hypotheses.has_changed = false;
        escapes.set(false);
        let walk = walk(versions, decider, loops, hypotheses)?;
        // Each step is dearer than the one before, and is wasted unless that changed nothing.
        let is_settled = (0..4).all(|step| {
            for (&node, head) in &walk.heads {
                match step {
                    0 => hypotheses.generalise(versions, decider, node, head),
                    1 => hypotheses.propose_bounds(versions[0], node, head),
                    2 => hypotheses.check_bounds(versions[0], decider, node, head),
                    _ => hypotheses.check_relations(versions, decider, node, head),
                }
            }
            !hypotheses.has_changed && !escapes.get()
        });
        if is_settled {
            return Some(walk);
        }
    }
    None
}

/// Compares the runs in which no loop of the version before goes round more than `bound` times.
pub fn up_to(bound: u32, pair: &Pair, solver: &Solver, effort: u64) -> Bounded {
    with_versions(
        pair,
        solver,
        UNROLLING_BUDGET,
        effort,
        |versions, decider| {
            let Some(walk) = settled_walk(
                versions,
                decider,
                Loops::Unrolled(bound),
                &mut Hypotheses::default(),
            ) else {
                return Bounded::Unknown;
            };
            let failed = walk
                .obligations
                .iter()
                .filter(|obligation| !obligation.discharge(versions[0], decider, THOROUGH));
            let (searcher, mut is_proved) = (
                Decider::new(decider.terms, solver, SEARCH_BUDGET, effort),
                true,
            );
            for obligation in failed.take(MAX_SEARCHES) {
                is_proved = false;
                if let Some(fault) =
                    counterexample::search(versions[0].encoder, &searcher, &walk, obligation)
                {
                    return Bounded::Wrong(fault);
                } else if decider.is_exhausted() {
                    break;
                }
            }
            match walk.is_bounded {
                _ if !is_proved || versions[0].encoder.has_new_escape.get() => Bounded::Unknown,
                false => Bounded::Complete,
                true if leaves_each_loop(versions[0].shape, &walk.visited) => Bounded::WithinBound,
                true => Bounded::TooShort,
            }
        },
    )
}

/// Whether, of each loop that was entered, every way out that was come to was also taken.
fn leaves_each_loop(shape: &Shape, visited: &FxHashSet<Block>) -> bool {
    shape.loops.iter().all(|each| {
        let tests = each
            .blocks
            .iter()
            .filter(|block| visited.contains(block))
            .map(|&block| shape.function.terminator(block));
        let tests = tests.filter(|test| {
            test.operand
                .is_some_and(|operand| !shape.function.is_constant(operand))
        });
        tests
            .flat_map(|test| test.successors())
            .all(|next| each.blocks.contains(&next) || visited.contains(&next))
    })
}
