//! Walks both versions in step, and lists what must be true for the second to refine the first.
//!
//! Each version runs a [segment](crate::segment) by itself. Then their ends are paired: a call with
//! a call, a return with a return, the cut point of a loop with its partner's. At a call the
//! arguments and memory must agree, and both go on with the same unknown result and memory. So
//! differences do not pile up, and each [`Obligation`] is about a few blocks.
//!
//! The pairs are the nodes of the *product graph*. Paths that reach one node are merged, so the
//! walk is near linear. A node that is reached again after it was left heads a loop, and gets an
//! [invariant](crate::invariant).

use std::collections::BTreeMap;
use std::rc::Rc;

use callpipe_interpret::isolated::{Role, Side, Tag};
use callpipe_ir::Block;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::align::Cuts;
use crate::call::Areas;
use crate::decide::{Decider, GLANCE};
use crate::encoder::Region;
use crate::invariant::{Head, Hypotheses};
use crate::obligation::{Claim, Obligation, Setting, any_address};
use crate::segment::{self, End, Hazard, Laps, Limits, Risk, Segment, Site, Stop, rank};
use crate::shape::Point;
use crate::state::{State, Version, widen};
use crate::term::{Term, Write};
use crate::value::Symbolic;

/// A loop that one version lacks is followed for this many laps.
const MAX_UNROLLED: u32 = 70;

/// A walk with more nodes is given up.
const MAX_NODES: usize = 4000;

/// An operand is compared with this many that the version before had at the same site.
const MAX_NAMESAKES: usize = 2;

/// One real difference makes all that follows it differ. So operands are no longer compared once
/// this much work has been in vain in a segment, or four times as much in the walk.
const MAX_WASTE: u64 = 20_000;

/// How loops are dealt with.
#[derive(Clone, Copy)]
pub enum Loops<'a> {
    /// By induction, at these cut points.
    Cut(&'a Cuts),
    /// By following the version before the change for this many laps of each.
    Unrolled(u32),
}

/// A point in each version.
pub type Node = [Point; 2];

/// Where both versions are, and what is known there.
#[derive(Clone)]
pub struct Path {
    pub facts: Vec<Term>,
    pub states: [State; 2],
    /// The accesses that the version before has made since its last event.
    pub touched: Vec<Hazard>,
    pub trail: usize,
}

/// How control came to a node, from which a counterexample's order of events is read.
pub enum Trail {
    Start,
    Merge {
        selector: Term,
        then: usize,
        otherwise: usize,
    },
    Event {
        previous: usize,
        result: Option<Symbolic>,
        memory: Option<Term>,
    },
}

#[derive(Default)]
pub struct Walk {
    pub obligations: Vec<Obligation>,
    pub trails: Vec<Trail>,
    pub heads: BTreeMap<Node, Head>,
    /// Whether some run of the version before was left out for going round too often.
    pub is_bounded: bool,
    /// The blocks of the version before that were reached.
    pub visited: FxHashSet<Block>,
    /// All its accesses.
    pub accesses: Vec<Hazard>,
}

struct Walker<'a> {
    versions: [Version<'a>; 2],
    decider: &'a Decider<'a>,
    loops: Loops<'a>,
    hypotheses: &'a mut Hypotheses,
    waiting: BTreeMap<Vec<u32>, (Node, Laps, Vec<Path>)>,
    left: FxHashSet<Node>,
    /// The age of the newest variables.
    age: u32,
    /// The work that has gone into operands that turned out to differ.
    wasted: u64,
    walk: Walk,
}

/// The walk, unless it is too long.
pub fn walk<'a>(
    versions: [Version<'a>; 2],
    decider: &'a Decider<'a>,
    loops: Loops<'a>,
    hypotheses: &'a mut Hypotheses,
) -> Option<Walk> {
    let mut walker = Walker {
        versions,
        decider,
        loops,
        hypotheses,
        waiting: BTreeMap::new(),
        left: FxHashSet::default(),
        age: 0,
        wasted: 0,
        walk: Walk::default(),
    };
    versions[0].encoder.extensions.borrow_mut().clear();
    walker.walk.trails.push(Trail::Start);
    let start = versions.map(|version| Point {
        block: version.shape.function.entry(),
        after: None,
    });
    let states = versions.map(State::at_entry);
    walker.advance(
        start,
        &Laps::new(),
        Path {
            facts: Vec::new(),
            states,
            touched: Vec::new(),
            trail: 0,
        },
    )?;
    for _ in 0..MAX_NODES {
        let Some((_, (node, laps, paths))) = walker.waiting.pop_first() else {
            return Some(walker.walk);
        };
        let mut path = walker.merge(paths);
        walker.finish_event(node, &mut path);
        if let Loops::Cut(_) = loops {
            walker.left.insert(node);
            if node[0].after.is_none() || walker.hypotheses.has(node) {
                walker.age += 1;
                let head = walker
                    .hypotheses
                    .enter(versions, node, walker.age, &mut path);
                walker.walk.heads.insert(node, head);
            }
        }
        walker.advance(node, &laps, path)?;
    }
    None
}

impl Walker<'_> {
    /// Joins paths. A new variable says which was taken, so the values need not mention the facts.
    fn merge(&mut self, mut paths: Vec<Path>) -> Path {
        let (encoder, terms) = (self.versions[0].encoder, self.decider.terms);
        let mut path = paths.pop().expect("a path leads here");
        self.age += 1;
        for (other, index) in paths.into_iter().rev().zip(2..) {
            let selector = terms.variable(1, self.age, index);
            let common = path
                .facts
                .iter()
                .zip(&other.facts)
                .take_while(|(a, b)| a == b)
                .count();
            let (own, others) = (path.facts.split_off(common), &other.facts[common..]);
            let (both, own): (Vec<_>, Vec<_>) =
                own.into_iter().partition(|fact| others.contains(fact));
            let others = others.iter().copied().filter(|fact| !both.contains(fact));
            let either = [
                terms.implies(selector, terms.all_of(others)),
                terms.or(selector, terms.all_of(own)),
            ];
            path.facts.extend(
                both.iter()
                    .chain(either.iter().filter(|&&fact| fact != Term::TRUE)),
            );
            for (state, then) in path.states.iter_mut().zip(&other.states) {
                state.merge(encoder, selector, then);
            }
            path.touched.retain(|access| other.touched.contains(access));
            self.walk.trails.push(Trail::Merge {
                selector,
                then: other.trail,
                otherwise: path.trail,
            });
            path.trail = self.walk.trails.len() - 1;
        }
        path
    }

    /// Gives both versions what the event at `node` leaves behind, if there is one.
    fn finish_event(&mut self, node: Node, path: &mut Path) {
        let (Version { shape, encoder, .. }, Some(inst)) = (self.versions[0], node[0].after) else {
            return;
        };
        let (terms, instruction) = (encoder.terms, &shape.function[inst]);
        let result = instruction.result.map(|result| match instruction.access() {
            Some(access) => widen(
                encoder,
                Symbolic::defined(terms, terms.variable(8 * access.ty.bytes(), self.age, 0)),
                access.ty,
            ),
            None => Symbolic::unknown(terms, shape.function.type_of(result).bits(), self.age, 0),
        });
        let changes_memory = Role::of(shape.function, inst, encoder.pair.header) == Role::Event;
        let memory = changes_memory.then(|| terms.variable(0, self.age, 0));
        let footprint = encoder.pair.footprint(Side::Before, inst);
        let operands = std::mem::take(&mut path.states[0].operands);
        let written = encoder.areas(
            if changes_memory {
                &footprint.writes
            } else {
                &[]
            },
            &operands,
        );
        for ((version, point), state) in self.versions.iter().zip(node).zip(&mut path.states) {
            let value = point
                .after
                .and_then(|inst| version.shape.function[inst].result);
            if let Some((value, result)) = value.zip(result) {
                state.set(value, result);
            }
            for (&region, tags) in &written {
                let writes = tags
                    .as_ref()
                    .map(|tags| tags.iter().map(|&tag| Write { tag, place: None }).collect());
                state.memories.insert(
                    region,
                    terms.havoc(
                        state.memory(region),
                        &writes,
                        terms.variable(0, self.age, 0),
                    ),
                );
            }
        }
        // What a call cannot write, it cannot free.
        if let Some(tags) = written.get(&Region::Shared) {
            let is_apart = |tag: Tag| {
                tags.as_ref()
                    .is_some_and(|tags| tags.iter().all(|other| other.is_apart_from(tag)))
            };
            path.touched
                .retain(|hazard| matches!(hazard.risk, Risk::Access { tag, .. } if is_apart(tag)));
        }
        self.walk.trails.push(Trail::Event {
            previous: path.trail,
            result,
            memory,
        });
        path.trail = self.walk.trails.len() - 1;
    }

    /// Runs a segment of each version from `node`, and sends the paths on.
    fn advance(&mut self, node: Node, laps: &Laps, path: Path) -> Option<()> {
        let (terms, decider, none) = (self.decider.terms, self.decider, FxHashSet::default());
        let limits = match self.loops {
            Loops::Cut(cuts) => {
                let stride = cuts
                    .partners
                    .get(&node.map(|point| point.block))
                    .filter(|_| node[0].after.is_none());
                let strides = [stride.copied().unwrap_or(1), 1];
                [0, 1].map(|side| Limits {
                    cuts: &cuts.blocks[side],
                    stride: strides[side],
                    max_laps: MAX_UNROLLED,
                    counts_laps: false,
                })
            }
            // The version after may go round more often, or in other loops.
            Loops::Unrolled(bound) => {
                [(bound, true), (2 * bound + 4, false)].map(|(max_laps, counts_laps)| Limits {
                    cuts: &none,
                    stride: 1,
                    max_laps,
                    counts_laps,
                })
            }
        };
        let Path {
            mut facts,
            states: [old_state, new_state],
            mut touched,
            trail,
        } = path;
        let start = (node[0], old_state.clone());

        let mut seen = FxHashMap::<Site, SmallVec<[Term; 2]>>::default();
        let mut record = |site, _, bits| {
            seen.entry(site).or_default().push(bits);
            bits
        };
        let (before, visited) = segment::run(
            self.versions[0],
            limits[0],
            node[0],
            laps,
            old_state,
            &mut record,
        )?;
        let known = facts.len();
        facts.extend(
            before
                .hazards
                .iter()
                .filter_map(|hazard| hazard.assumption(terms)),
        );
        if let (Loops::Unrolled(_), false) = (self.loops, before.overrun == Term::FALSE) {
            self.walk.is_bounded = true;
            facts.push(terms.not(before.overrun));
        }

        // Where an operand is the same as before the change, it takes the same term. A difference
        // then ends where it arises, and does not spread through memory and conditions.
        let (mut visits, mut wasted) = (FxHashMap::<Site, usize>::default(), self.wasted / 4);
        let mut substitute = |site, guard, bits| {
            let (olds, visit) = (
                seen.get(&site).map_or(&[][..], |olds| olds),
                visits.entry(site).or_default(),
            );
            let turn = std::mem::replace(visit, *visit + 1);
            let olds = || {
                olds.iter()
                    .copied()
                    .flat_map(|old| [Some(old), (terms.width(old) == 1).then(|| terms.not(old))])
                    .flatten()
            };
            if terms.as_constant(bits).is_some()
                || olds().any(|old| old == bits)
                || olds().next().is_none()
                || wasted > MAX_WASTE
            {
                return bits;
            }
            let (facts, ways) = (
                [&facts[..], &terms.conjuncts(guard)].concat(),
                if terms.width(bits) == 1 { 2 } else { 1 },
            );
            let mut olds = olds()
                .cycle()
                .skip(turn * ways)
                .take(olds().count().min(MAX_NAMESAKES * ways));
            let budget = decider.budget();
            olds.find(|&old| {
                terms.width(old) == terms.width(bits) && decider.equal(&facts, old, bits, GLANCE)
            })
            .unwrap_or_else(|| {
                wasted += budget - decider.budget();
                bits
            })
        };
        let (after, _) = segment::run(
            self.versions[1],
            limits[1],
            node[1],
            &Laps::new(),
            new_state,
            &mut substitute,
        )?;
        self.wasted += wasted - self.wasted / 4;
        self.walk.visited.extend(visited);

        let uses = before
            .hazards
            .iter()
            .filter(|hazard| !matches!(hazard.risk, Risk::Condition(_)));
        self.walk.accesses.extend(uses.clone());
        touched.extend(uses);
        let setting = Rc::new(Setting {
            facts,
            trail,
            touched,
            start,
        });
        let mut claims = Vec::new();
        if before.overrun != Term::FALSE {
            claims.push(Claim::Holds {
                guard: before.overrun,
                goal: Term::FALSE,
            });
        }
        let as_before: FxHashSet<_> = before.hazards.iter().collect();
        claims.extend(
            after
                .hazards
                .iter()
                .filter(|hazard| !as_before.contains(hazard))
                .map(|&hazard| Claim::IsSafe(hazard)),
        );
        for old in &before.ends {
            let partners = self.partners(&setting.facts, old, &after);
            claims.push(Claim::Holds {
                guard: old.guard,
                goal: terms.any_of(partners.iter().map(|new| new.guard)),
            });
            for new in partners {
                self.join(&setting, known, &before, [old, new], &mut claims);
            }
        }
        self.walk
            .obligations
            .extend(claims.into_iter().map(|claim| Obligation {
                setting: setting.clone(),
                claim,
            }));
        (!decider.is_exhausted()).then_some(())
    }

    /// The ends of `after` that may be reached together with `old`.
    fn partners<'e>(&self, facts: &[Term], old: &End, after: &'e Segment) -> Vec<&'e End> {
        let (terms, [old_function, new_function]) = (
            self.decider.terms,
            self.versions.map(|it| it.shape.function),
        );
        let events = |new: &End| match (old.stop, new.stop) {
            (Stop::At(Point { after: Some(a), .. }), Stop::At(Point { after: Some(b), .. })) => {
                Some((a, b))
            }
            _ => None,
        };
        let is_alike = |new: &&End| match events(new) {
            Some((a, b)) => {
                let callees = old_function.callee(a).zip(new_function.callee(b));
                Role::look_alike(&old_function[a], &new_function[b])
                    && callees.is_none_or(|(a, b)| a == b)
            }
            None => match (old.stop, new.stop, self.loops) {
                (Stop::At(a), Stop::At(b), Loops::Cut(cuts)) => {
                    a.after.or(b.after).is_none() && cuts.partners.contains_key(&[a.block, b.block])
                }
                (a, b, _) => a == b && !matches!(a, Stop::At(_)),
            },
        };
        let mut alike: Vec<_> = after.ends.iter().filter(is_alike).collect();
        if let Some(&twin) = alike.iter().find(|new| new.guard == old.guard) {
            return vec![twin];
        }
        let is_namesake = |new: &&End| {
            events(new).is_some_and(|(a, b)| old_function[a].origin == new_function[b].origin)
        };
        let namesakes: Vec<_> = alike.iter().copied().filter(is_namesake).collect();
        if (1..alike.len()).contains(&namesakes.len())
            && self.decider.holds(
                facts,
                old.guard,
                terms.any_of(namesakes.iter().map(|new| new.guard)),
                GLANCE,
            )
        {
            alike = namesakes;
        }
        alike.retain(|new| {
            !self
                .decider
                .holds(facts, old.guard, terms.not(new.guard), GLANCE + 1)
        });
        alike
    }

    /// Claims that two ends agree, and sends a path to their node. Of the facts, the first `known`
    /// held before the segment.
    fn join(
        &mut self,
        setting: &Setting,
        known: usize,
        before: &Segment,
        [old, new]: [&End; 2],
        claims: &mut Vec<Claim>,
    ) {
        let (Version { shape, encoder, .. }, terms) = (self.versions[0], self.decider.terms);
        let guard = terms.and(old.guard, new.guard);
        for (&before, &after) in old.state.operands.iter().zip(&new.state.operands) {
            let ty = shape
                .function
                .signature()
                .result
                .filter(|_| old.stop == Stop::Return);
            claims.push(Claim::Refines {
                guard,
                before,
                after,
                ty,
            });
        }
        let mut states = [
            old.state.clone(),
            State {
                operands: Vec::new(),
                ..new.state.clone()
            },
        ];
        let read = match old.stop {
            Stop::Return => Areas::from([(Region::Shared, None)]),
            Stop::At(Point {
                after: Some(inst), ..
            }) if Role::of(shape.function, inst, encoder.pair.header) == Role::Event => encoder
                .areas(
                    &encoder.pair.footprint(Side::Before, inst).reads,
                    &old.state.operands,
                ),
            _ => Areas::new(),
        };
        for (region, tags) in read {
            let memories = states.each_ref().map(|state| state.memory(region));
            let facts = || [&setting.facts[..], &terms.conjuncts(guard)].concat();
            // Where all of it agrees, both go on with one term, so that differences do not pile up.
            if memories[0] != memories[1]
                && (tags.is_none()
                    || !self.decider.memory_refines(
                        &facts(),
                        memories,
                        &[],
                        any_address(encoder),
                        GLANCE,
                    ))
            {
                let memories = memories.map(|memory| terms.as_seen_by(memory, tags.as_deref()));
                claims.push(Claim::MemoryRefines {
                    guard,
                    memories,
                    is_last: old.stop == Stop::Return,
                });
                if tags.is_some() {
                    continue;
                }
            }
            states[1].memories.insert(region, memories[0]);
        }
        let (Stop::At(old_point), Stop::At(new_point)) = (old.stop, new.stop) else {
            return;
        };

        let taken = terms.conjuncts(old.guard);
        let on_the_way = |hazard: &Hazard| hazard.given(terms, &taken);
        let mut facts = setting.facts[..known].to_vec();
        let assumptions = before
            .hazards
            .iter()
            .filter_map(on_the_way)
            .filter_map(|hazard| hazard.assumption(terms));
        for fact in assumptions
            .chain(taken.iter().copied())
            .chain(terms.conjuncts(new.guard))
        {
            if !facts.contains(&fact) {
                facts.push(fact);
            }
        }
        let mut path = Path {
            facts,
            states,
            touched: setting.touched.iter().filter_map(on_the_way).collect(),
            trail: setting.trail,
        };
        let node = [old_point, new_point];
        if self.left.contains(&node) {
            self.age += 1;
            self.finish_event(node, &mut path);
            match self.walk.heads.get_mut(&node) {
                Some(head) => head.returns.push(path),
                None => self.hypotheses.add(node),
            }
            return;
        }
        let key = |side: Side, laps: &Laps| {
            let (shape, point) = (self.versions[side as usize].shape, node[side as usize]);
            let index = shape
                .function
                .insts(point.block)
                .position(|inst| Some(inst) == point.after);
            rank(shape, point.block, laps)
                .into_iter()
                .chain([index.map_or(0, |index| index as u32 + 1)])
        };
        let (first, second) = (key(Side::Before, &old.laps), key(Side::After, &new.laps));
        // A loop that has been unrolled or peeled has its iterations in the order of the copies.
        let key = match self.loops {
            Loops::Cut(_) => second.chain(first).collect(),
            Loops::Unrolled(_) => first.chain(second).collect(),
        };
        self.waiting
            .entry(key)
            .or_insert((node, old.laps.clone(), Vec::new()))
            .2
            .push(path);
    }
}
