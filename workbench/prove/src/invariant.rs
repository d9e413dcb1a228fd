//! Finds what holds each time that the two versions are at the head of a loop.
//!
//! The search is Houdini's (Flanagan and Leino, 2001): assume a great deal, see what one lap keeps
//! true, drop the rest, and walk again. At first it is assumed that nothing changes at all. What
//! does change becomes an unknown in the version before. In the version after it is, if possible,
//! *related* to those unknowns, so that both go on with the same terms.
//!
//! A walk counts only if it has confirmed every hypothesis that it made, on entry and after a lap.

use std::collections::{BTreeMap, BTreeSet};

use callpipe_interpret::isolated::Side;
use callpipe_ir::{Block, Inst, Op, Value};
use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use crate::align::Cuts;
use crate::bounds::{self, Bound};
use crate::decide::{Decider, GLANCE, MODERATE};
use crate::encoder::Region;
use crate::obligation::any_address;
use crate::product::{Node, Path};
use crate::shape::Shape;
use crate::state::{Frame, State, Version};
use crate::term::{Footprint, Place, Term, Terms, Write};
use crate::value::Symbolic;

/// Which parts of a value differ from one lap to the next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Variance {
    bits: bool,
    poison: bool,
    undefined: bool,
    provenance: bool,
}

/// What a value of the version after is, in terms of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Relation {
    /// This value, brought to its width, by its sign or by zeros.
    Value(Value, bool),
    /// What this load would give.
    Load(Inst),
    /// Its first value, plus its step for each lap; and whether it may be poison if any of the
    /// induction variables before the change is.
    Induction(bool),
}

#[derive(Default)]
struct Hypothesis {
    /// For each version.
    varying: [BTreeMap<Value, Variance>; 2],
    /// For each version, what each lap adds to a value, or `None` once that has been seen to vary.
    steps: [BTreeMap<Value, Option<Term>>; 2],
    footprints: [BTreeMap<Region, Footprint>; 2],
    relations: BTreeMap<Value, Relation>,
    refuted: FxHashSet<(Value, Relation)>,
    /// The regions whose memories agree but for what has been [promoted](Self::promoted).
    stale: BTreeSet<Region>,
    /// Those whose memories do not agree.
    apart: BTreeSet<Region>,
    bounds: Vec<Bound>,
    tried_bounds: FxHashSet<Bound>,
    /// How many of the facts on entry hold after each lap. That is all, unless there is a second
    /// way into the loop.
    lasting_facts: Option<usize>,
}

/// The head of a loop in one walk.
pub struct Head {
    /// That of its variables.
    pub age: u32,
    pub entry: Path,
    /// At the start of any lap.
    pub states: [State; 2],
    /// How many facts held there.
    pub facts: usize,
    /// Where memories that are tied may differ.
    stale: BTreeMap<Region, Vec<Place>>,
    /// The ends of that lap that come back.
    pub returns: Vec<Path>,
}

#[derive(Default)]
pub struct Hypotheses {
    heads: BTreeMap<Node, Hypothesis>,
    /// The nests of loops in which to look for bounds on the values, which few proofs need.
    bounded_nests: FxHashSet<usize>,
    /// The same for single loops: those that the pass has unrolled.
    bounded_heads: FxHashSet<[Block; 2]>,
    /// Whether any has changed since this was last cleared.
    pub has_changed: bool,
}

impl Head {
    /// The number of laps so far.
    pub fn lap(&self, terms: &Terms) -> Term {
        terms.variable(64, self.age, 0)
    }

    /// `first` plus `step` for each lap.
    pub fn progression(&self, terms: &Terms, first: Term, step: Term) -> Term {
        terms.add(
            first,
            terms.multiply(terms.resize(self.lap(terms), terms.width(step)), step),
        )
    }
}

impl Hypotheses {
    pub fn new(cuts: &Cuts) -> Self {
        let unrolled = cuts.partners.iter().filter(|&(_, &laps)| laps > 1);
        Self {
            bounded_heads: unrolled.map(|(&blocks, _)| blocks).collect(),
            ..Self::default()
        }
    }

    pub fn has(&self, node: Node) -> bool {
        self.heads.contains_key(&node)
    }

    pub fn add(&mut self, node: Node) {
        self.heads.entry(node).or_default();
        self.has_changed = true;
    }

    /// Asks for bounds in the nest of loops around `block`, and says whether that is new.
    pub fn want_bounds(&mut self, shape: &Shape, block: Block) -> bool {
        let is_new = shape.around[block]
            .first()
            .is_some_and(|&nest| self.bounded_nests.insert(nest));
        self.has_changed |= is_new;
        is_new
    }

    /// The same for every nest.
    pub fn want_all_bounds(&mut self, shape: &Shape) -> bool {
        let known = self.bounded_nests.len();
        self.bounded_nests
            .extend(shape.loops.iter().map(|each| shape.around[each.header][0]));
        self.bounded_nests.len() > known
    }

    pub fn has_bounds(&self, shape: &Shape, block: Block) -> bool {
        shape.around[block]
            .first()
            .is_none_or(|nest| self.bounded_nests.contains(nest))
    }

    /// Makes `path`, which enters the loop at `node`, stand for the start of any lap.
    pub fn enter(&mut self, versions: [Version; 2], node: Node, age: u32, path: &mut Path) -> Head {
        let (hypothesis, encoder) = (self.heads.entry(node).or_default(), versions[0].encoder);
        let terms = encoder.terms;
        let mut head = Head {
            age,
            entry: path.clone(),
            states: Default::default(),
            facts: 0,
            stale: BTreeMap::new(),
            returns: Vec::new(),
        };
        if let Some(count) = hypothesis.lasting_facts {
            path.facts.truncate(count);
        }
        if hypothesis.lasting_facts.is_some()
            || hypothesis.footprints[0].get(&Region::Shared) == Some(&None)
        {
            path.touched.clear();
        }
        for side in [Side::Before, Side::After] {
            hypothesis.forget(terms, &head, side, &mut path.states[side as usize]);
        }
        let [before, after] = &mut path.states;
        for bound in &hypothesis.bounds {
            path.facts.extend(bound.assume(encoder, &head, before));
        }
        let mut frame = Frame::new(versions[0], before.clone());
        for region in hypothesis.tied_regions() {
            let mut memory = before.memory(region);
            if hypothesis.stale.contains(&region) {
                let writes = hypothesis.promoted(&mut frame, region);
                head.stale.insert(
                    region,
                    writes.iter().filter_map(|write| write.place).collect(),
                );
                memory = terms.havoc(
                    memory,
                    &Some(writes),
                    terms.variable(0, age, region.index(Side::After)),
                );
            }
            after.memories.insert(region, memory);
        }
        let inductions = hypothesis
            .inductions(Side::Before)
            .filter_map(|(value, _)| before.get(value));
        let any_poison = terms.any_of(inductions.map(|value| value.poison));
        for (&value, &relation) in &hypothesis.relations {
            let first = head.entry.states[1].get(value).expect("it is live");
            let related = match (relation, hypothesis.steps[1].get(&value)) {
                (Relation::Induction(shares_poison), Some(&Some(step))) => Symbolic {
                    bits: head.progression(terms, first.bits, step),
                    poison: if shares_poison {
                        terms.or(first.poison, any_poison)
                    } else {
                        first.poison
                    },
                    provenance: after.get(value).and_then(|it| it.provenance),
                    ..first
                },
                _ => related(versions[0], &mut frame, relation, terms.width(first.bits)),
            };
            if related.provenance != first.provenance
                && terms.as_constant(first.undefined) == Some(0)
            {
                encoder.escape(first);
                encoder.escape(related);
            }
            after.set(value, related);
        }
        (head.states, head.facts) = (path.states.clone(), path.facts.len());
        head
    }

    /// Weakens the hypotheses that a lap plainly breaks.
    pub fn generalise(
        &mut self,
        versions: [Version; 2],
        decider: &Decider,
        node: Node,
        head: &Head,
    ) {
        let (hypothesis, terms) = (
            self.heads.get_mut(&node).expect("it was entered"),
            decider.terms,
        );
        let lasting = head
            .entry
            .facts
            .len()
            .min(hypothesis.lasting_facts.unwrap_or(usize::MAX));
        let common = |path: &Path| {
            path.facts
                .iter()
                .zip(&head.entry.facts)
                .take_while(|(a, b)| a == b)
                .count()
        };
        if let Some(fewer) = head
            .returns
            .iter()
            .map(common)
            .min()
            .filter(|&count| count < lasting)
        {
            hypothesis.lasting_facts = Some(fewer);
            self.has_changed = true;
        }
        let known: BTreeSet<_> = hypothesis.varying[1].keys().copied().collect();
        for version in versions {
            self.has_changed |= hypothesis.find_variance(version, head);
            self.has_changed |= hypothesis.find_footprints(terms, version.side, head);
        }
        let lost_step = |(&value, relation): (&Value, &Relation)| {
            (matches!(relation, Relation::Induction(_)) && hypothesis.steps[1][&value].is_none())
                .then_some(value)
        };
        let lost = hypothesis.relations.iter().filter_map(lost_step);
        let unrelated: Vec<_> = hypothesis.varying[1]
            .keys()
            .copied()
            .filter(|value| !known.contains(value))
            .chain(lost)
            .collect();
        for value in unrelated {
            hypothesis.relate(versions, decider, node, head, value);
            self.has_changed = true;
        }
    }

    /// Adds the bounds that are worth trying.
    pub fn propose_bounds(
        &mut self,
        Version { shape, encoder, .. }: Version,
        node: Node,
        head: &Head,
    ) {
        if self.heads[&node].counts_laps() {
            self.want_bounds(shape, node[0].block);
        }
        let terms = encoder.terms;
        let wants_bounds = self.has_bounds(shape, node[0].block)
            || self.bounded_heads.contains(&node.map(|point| point.block));
        let hypothesis = self.heads.get_mut(&node).expect("it was entered");
        let varying = hypothesis.varying[0]
            .iter()
            .filter(|(_, variance)| wants_bounds && variance.bits);
        let step = |value| hypothesis.steps[0][value].filter(|_| hypothesis.counts_laps());
        let mut proposed = Vec::from_iter(
            varying.flat_map(|(value, _)| bounds::propose(terms, head, *value, step(value))),
        );
        proposed.retain(|&bound| hypothesis.tried_bounds.insert(bound));
        self.has_changed |= !proposed.is_empty();
        hypothesis.bounds.extend(proposed);
    }

    /// Drops the bounds that cannot be shown.
    pub fn check_bounds(&mut self, before: Version, decider: &Decider, node: Node, head: &Head) {
        let hypothesis = self.heads.get_mut(&node).expect("it was entered");
        let count = hypothesis.bounds.len();
        hypothesis
            .bounds
            .retain(|bound| bound.is_invariant(before.encoder, decider, head));
        self.has_changed |= hypothesis.bounds.len() < count;
    }

    /// Drops the relations, and the ties between memories, that cannot be shown.
    pub fn check_relations(
        &mut self,
        versions: [Version; 2],
        decider: &Decider,
        node: Node,
        head: &Head,
    ) {
        let has_bounds = self.has_bounds(versions[0].shape, node[0].block);
        let level = if has_bounds { MODERATE } else { GLANCE };
        let (hypothesis, terms) = (
            self.heads.get_mut(&node).expect("it was entered"),
            decider.terms,
        );
        let paths = || [&head.entry].into_iter().chain(&head.returns);
        let holds = |value: Value, relation: Relation, path: &Path| {
            let actual = path.states[1].get(value).expect("it is live");
            let expected = match relation {
                Relation::Induction(_) if std::ptr::eq(path, &head.entry) => return true,
                Relation::Induction(shares_poison) => {
                    let first = head.entry.states[1].get(value).expect("it is live");
                    let inductions = hypothesis
                        .inductions(Side::Before)
                        .filter_map(|(value, _)| path.states[0].get(value));
                    let poisons = inductions
                        .filter(|_| shares_poison)
                        .map(|value| value.poison);
                    Symbolic {
                        poison: terms.any_of(poisons.chain([first.poison])),
                        undefined: first.undefined,
                        ..actual
                    }
                }
                _ => related(
                    versions[0],
                    &mut Frame::new(versions[0], path.states[0].clone()),
                    relation,
                    terms.width(actual.bits),
                ),
            };
            if expected.provenance != actual.provenance
                && terms.is_zero(actual.undefined)
                && terms.is_zero(expected.undefined)
            {
                versions[0].encoder.escape(expected);
                versions[0].encoder.escape(actual);
            }
            decider.refines(&path.facts, expected, actual, level)
        };
        let mut broken: Vec<_> = hypothesis
            .relations
            .iter()
            .map(|(&value, &relation)| (value, relation))
            .collect();
        broken.retain(|&(value, relation)| !paths().all(|path| holds(value, relation, path)));
        let agrees = |region, path: &Path| {
            let [before, after] = path.states.each_ref().map(|state| state.memory(region));
            let ignored = head.stale.get(&region).map_or(&[][..], |places| places);
            decider.memory_refines(
                &path.facts,
                [before, after],
                ignored,
                any_address(versions[0].encoder),
                level,
            )
        };
        let (mut apart, mut frame) = (
            hypothesis.tied_regions(),
            Frame::new(versions[0], head.states[0].clone()),
        );
        let may_be_stale = |region: &Region| {
            !hypothesis.stale.contains(region)
                && !hypothesis.promoted(&mut frame, *region).is_empty()
        };
        apart.retain(|&region| broken.is_empty() && !paths().all(|path| agrees(region, path)));
        if broken.is_empty() && apart.is_empty() {
            return;
        } else if let Some(region) = apart.iter().copied().find(may_be_stale) {
            self.has_changed |= hypothesis.stale.insert(region);
            return;
        }
        self.has_changed = true;
        if !has_bounds {
            self.want_bounds(versions[0].shape, node[0].block);
            return;
        }
        // One wrong guess breaks the right ones that depend on it. So mend first what has a choice.
        let has_choice = |&(value, _): &(Value, Relation)| {
            hypothesis
                .candidates(versions, decider, node, head, value)
                .len()
                > 1
        };
        if broken.len() > 1
            && let Some(index) = broken.iter().position(has_choice)
        {
            broken = vec![broken[index]];
        }
        for (value, relation) in broken {
            hypothesis.refuted.insert((value, relation));
            hypothesis.relate(versions, decider, node, head, value);
        }
        hypothesis.apart.extend(apart);
    }
}

/// The value that `relation` names in a frame of the version before.
fn related(before: Version, frame: &mut Frame, relation: Relation, width: u32) -> Symbolic {
    let terms = before.encoder.terms;
    match relation {
        Relation::Value(value, is_signed) => match frame.get(value) {
            found if terms.width(found.bits) < width => {
                before.encoder.extend(found, is_signed, width)
            }
            found => found.extract(terms, 0, width),
        },
        Relation::Load(inst) => {
            let pointer = frame.operands(inst)[0];
            frame.load(&before.shape.function[inst], pointer)
        }
        Relation::Induction(_) => unreachable!("it is related to the lap"),
    }
}

impl Hypothesis {
    /// Whether the induction variables of both versions are written in terms of the lap.
    fn counts_laps(&self) -> bool {
        self.relations
            .values()
            .any(|relation| matches!(relation, Relation::Induction(_)))
    }

    fn inductions(&self, side: Side) -> impl Iterator<Item = (Value, Term)> {
        self.steps[side as usize]
            .iter()
            .filter_map(|(&value, &step)| Some((value, step?)))
    }

    /// The regions in which the version after goes on with the memory of the one before.
    fn tied_regions(&self) -> Vec<Region> {
        self.footprints[1]
            .keys()
            .copied()
            .filter(|region| !self.apart.contains(region))
            .collect()
    }

    /// The writes of the version before to `region` whose places the version after keeps in values,
    /// so that its memory need not agree there. `frame` is of the version before.
    fn promoted(&self, frame: &mut Frame, region: Region) -> Vec<Write> {
        let loaded = self
            .relations
            .values()
            .filter_map(|relation| match *relation {
                Relation::Load(inst) => Some(frame.operands(inst)[0].bits),
                _ => None,
            });
        let addresses = Vec::from_iter(loaded);
        let writes = self.footprints[0]
            .get(&region)
            .into_iter()
            .flatten()
            .flatten()
            .copied();
        writes
            .filter(|write| {
                write
                    .place
                    .is_some_and(|(address, _)| addresses.contains(&address))
            })
            .collect()
    }

    /// Replaces all that varies with unknowns.
    fn forget(&self, terms: &Terms, head: &Head, side: Side, state: &mut State) {
        let unknown = |width, index: usize| {
            terms.variable(width, head.age, (1 + 2 * index + side as usize) as u32)
        };
        for (value, known) in &mut state.values {
            let Some(variance) = self.varying[side as usize].get(value) else {
                continue;
            };
            let (width, index) = (terms.width(known.bits), 3 * value.index());
            match self.steps[side as usize][value] {
                _ if !variance.bits => {}
                Some(step) if side == Side::Before && self.counts_laps() => {
                    known.bits = head.progression(terms, known.bits, step)
                }
                _ => known.bits = unknown(width, index),
            }
            if variance.poison {
                known.poison = unknown(1, index + 1);
            }
            if variance.undefined {
                known.undefined = unknown(width, index + 2);
            }
            if variance.provenance {
                known.provenance = None;
            }
        }
        for (&region, footprint) in &self.footprints[side as usize] {
            let name = terms.variable(0, head.age, region.index(side));
            state
                .memories
                .insert(region, terms.havoc(state.memory(region), footprint, name));
        }
    }

    /// Notes what a lap changes, and says whether that matters to the next walk.
    fn find_variance(&mut self, Version { side, encoder, .. }: Version, head: &Head) -> bool {
        let (terms, side, counts_laps, mut has_changed) =
            (encoder.terms, side as usize, self.counts_laps(), false);
        for (index, &(value, start)) in head.states[side].values.iter().enumerate() {
            let ends = || {
                head.returns
                    .iter()
                    .map(|path| path.states[side].values[index].1)
            };
            let old = self.varying[side].get(&value).copied().unwrap_or_default();
            let first = head.entry.states[side].values[index].1;
            let new = Variance {
                bits: old.bits || ends().any(|end| end.bits != first.bits),
                poison: old.poison || ends().any(|end| end.poison != first.poison),
                undefined: old.undefined || ends().any(|end| end.undefined != first.undefined),
                provenance: old.provenance || ends().any(|end| end.provenance != first.provenance),
            };
            if new.provenance {
                ends()
                    .chain([first])
                    .for_each(|value| encoder.escape(value));
            }
            if new == Variance::default() || head.returns.is_empty() {
                continue;
            }
            self.varying[side].insert(value, new);
            // What has a relation is checked by that.
            has_changed |= new != old
                && (side == 0
                    || !self.relations.contains_key(&value)
                    || new.provenance != old.provenance);

            let steps: FxHashSet<_> = ends()
                .map(|end| terms.subtract(end.bits, start.bits))
                .collect();
            let is_steady =
                steps.len() == 1 && new.bits && self.steps[side].get(&value) != Some(&None);
            let step = steps
                .into_iter()
                .next()
                .filter(|&step| is_steady && terms.age(step) < head.age);
            let is_used = if side == 0 {
                counts_laps
            } else {
                matches!(self.relations.get(&value), Some(Relation::Induction(_)))
            };
            has_changed |= self.steps[side].insert(value, step) != Some(step) && is_used;
        }
        has_changed
    }

    fn find_footprints(&mut self, terms: &Terms, side: Side, head: &Head) -> bool {
        let side = side as usize;
        let mut footprints = BTreeMap::new();
        let states = || head.returns.iter().map(|path| &path.states[side]);
        for &region in states()
            .chain([&head.states[side]])
            .flat_map(|state| state.memories.keys())
            .collect::<BTreeSet<_>>()
        {
            let ends: Vec<_> = states().map(|state| state.memory(region)).collect();
            let start = head.states[side].memory(region);
            if ends.iter().any(|&end| end != start) || self.footprints[side].contains_key(&region) {
                let is_open = self.footprints[side].get(&region) == Some(&None);
                footprints.insert(
                    region,
                    terms.footprint(start, &ends, head.age).filter(|_| !is_open),
                );
            }
        }
        let old = std::mem::replace(&mut self.footprints[side], footprints);
        old != self.footprints[side]
    }

    /// The relations that hold for `value` on entry and have not been refuted, the likeliest first.
    fn candidates(
        &self,
        versions: [Version; 2],
        decider: &Decider,
        node: Node,
        head: &Head,
        value: Value,
    ) -> Vec<Relation> {
        let (terms, shape, [old, new]) = (
            decider.terms,
            versions[0].shape,
            versions.map(|it| it.shape.function),
        );
        let (live, width) = (shape.live(node[0]), new.type_of(value).bits());
        let is_integer = |ty: callpipe_ir::Type| !ty.is_float();
        let mut relations = Vec::new();
        for &other in live.iter() {
            match old.type_of(other) {
                ty if ty.bits() == width => relations.push(Relation::Value(other, true)),
                ty if is_integer(ty)
                    && is_integer(new.type_of(value))
                    && shape.formula(other).is_none() =>
                {
                    relations.extend(
                        [true, false]
                            .map(|is_signed| Relation::Value(other, is_signed))
                            .into_iter()
                            .take(1 + usize::from(ty.bits() < width)),
                    );
                }
                _ => {}
            }
        }
        let mut places = FxHashSet::default();
        let is_load = |&inst: &Inst| {
            old[inst].op == Op::Load
                && old[inst]
                    .result
                    .is_some_and(|result| old.type_of(result).bits() == width)
                && shape.is_known(old[inst].args[0], &live)
                && places.insert((old[inst].args[0], old[inst].access()))
        };
        relations.extend(old.all_insts().filter(is_load).map(Relation::Load));
        relations.retain(|&relation| !self.refuted.contains(&(value, relation)));

        let paths = [&head.entry, head.returns.first().unwrap_or(&head.entry)];
        let mut frames = paths.map(|path| Frame::new(versions[0], path.states[0].clone()));
        let [first, next] = paths.map(|path| path.states[1].get(value).expect("it is live"));
        let mut ranked = Vec::new();
        for relation in relations {
            let [its_first, its_next] = frames
                .each_mut()
                .map(|frame| related(versions[0], frame, relation, width));
            let (is_namesake, is_itself) = match relation {
                Relation::Value(other, _) => (
                    old.name_of(other).is_some() && old.name_of(other) == new.name_of(value),
                    other == value,
                ),
                _ => (false, false),
            };
            let goes_alike = its_next.bits == next.bits;
            let starts_alike = its_first.bits == first.bits
                || !terms.is_zero(its_first.undefined)
                || (goes_alike || is_namesake || is_itself)
                    && decider.refines(&head.entry.facts, its_first, first, GLANCE + 1);
            // A value that stays as it is cannot be one that changes.
            let goes_otherwise = terms
                .distance(its_next.bits, next.bits)
                .is_some_and(|distance| distance != 0)
                && terms.is_zero(its_next.undefined);
            if starts_alike && !goes_otherwise {
                let is_formula =
                    matches!(relation, Relation::Value(other, _) if shape.formula(other).is_some());
                let is_plain = matches!(relation, Relation::Value(other, _) if old.type_of(other).bits() == width);
                ranked.push((
                    (!is_itself, !goes_alike, !is_namesake, !is_plain, is_formula),
                    relation,
                ));
            }
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        let mut relations: Vec<_> = ranked.iter().map(|&(_, relation)| relation).collect();
        if self.steps[1].get(&value).is_some_and(Option::is_some) {
            let likely = ranked
                .iter()
                .take_while(|((other, differs, unnamed, ..), _)| !(*other && *differs && *unnamed))
                .count();
            let inductions = [false, true]
                .map(Relation::Induction)
                .into_iter()
                .filter(|&relation| !self.refuted.contains(&(value, relation)));
            relations.splice(likely..likely, inductions);
        }
        relations
    }

    fn relate(
        &mut self,
        versions: [Version; 2],
        decider: &Decider,
        node: Node,
        head: &Head,
        value: Value,
    ) {
        match self
            .candidates(versions, decider, node, head, value)
            .first()
        {
            Some(&relation) => self.relations.insert(value, relation),
            None => self.relations.remove(&value),
        };
    }
}
