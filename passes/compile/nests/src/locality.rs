//! What the passes want to know of a loop to choose a transform: how its accesses move through
//! memory, and what holds its iterations back.

use crate::order::Dependences;
use crate::sum::Var;
use crate::tree::{Loop, Nest, Node, Range, Reference, references, references_of};

/// The bytes of a cache line.
pub const LINE: i128 = 64;

/// A loop that is known to run at most this often is better unrolled than moved.
const SHORT: i128 = 12;

/// How far an access moves from one iteration of a loop to the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stride {
    Still,
    /// To the next element, or the one before.
    Unit,
    /// Within a cache line.
    Short,
    Long,
}

impl Reference<'_> {
    pub fn stride(&self, var: Var) -> Stride {
        match self.element.offset.slope(var).as_number().map(i128::abs) {
            Some(0) => Stride::Still,
            Some(bytes) if bytes == self.step.bytes() => Stride::Unit,
            Some(..LINE) => Stride::Short,
            _ => Stride::Long,
        }
    }

    pub fn moves_with(&self, var: Var) -> bool {
        self.element.offset.has(var)
    }

    pub fn is_same_element(&self, other: &Reference) -> bool {
        self.element.array == other.element.array && self.element.offset == other.element.offset
    }

    /// About how many bytes it covers in its own loops, if their lengths are known.
    pub fn footprint(&self) -> Option<i128> {
        let mut moving = self.loops.iter().filter(|each| self.moves_with(each.var()));
        moving.try_fold(self.step.bytes(), |bytes, each| {
            Some(bytes.saturating_mul(each.range.most_iterations()?))
        })
    }
}

impl Range {
    pub fn is_short(&self) -> bool {
        self.most_iterations().is_some_and(|count| count <= SHORT)
    }
}

/// How many new cache lines `nodes` would touch for each step of `var`.
pub fn lines_touched(nodes: &[Node], var: Var) -> usize {
    let mut all = references(nodes);
    all.retain(|reference| reference.stride(var) == Stride::Long);
    let are_close = |a: &Reference, b: &Reference| {
        let distance = a.element.offset.distance_from(&b.element.offset);
        a.element.array == b.element.array && distance.is_some_and(|it| it.abs() < LINE)
    };
    let is_first = |&position: &usize| {
        !all[..position]
            .iter()
            .any(|it| are_close(it, &all[position]))
    };
    (0..all.len()).filter(is_first).count()
}

/// Whether an iteration of an innermost loop must wait for the one before, through memory or a
/// floating-point scalar. A sum of integers does not count, since it may be taken in any order.
pub fn has_recurrence(nest: &Nest, around: &[Range], each: &Loop) -> bool {
    let (all, dependences) = (references_of(each), Dependences::new(nest, around));
    let is_read_later = |store: &Reference| {
        (all.iter()).any(|load| !load.step.is_store() && dependences.is_carried(store, load))
    };
    each.carried
        .iter()
        .any(|scalar| nest.scalars[scalar.0].0.is_float())
        || all
            .iter()
            .filter(|it| it.step.is_store())
            .any(is_read_later)
}

/// A number for each access of an innermost loop. During one run of the loop, two with different
/// numbers never touch the same element, unless both only read it.
pub fn alias_sets(nest: &Nest, around: &[Range], each: &Loop) -> Vec<usize> {
    let (all, dependences) = (references_of(each), Dependences::new(nest, around));
    let mut sets: Vec<_> = (0..all.len()).collect();
    let mut distinct: Vec<usize> = Vec::new();
    for (position, reference) in all.iter().enumerate() {
        match distinct
            .iter_mut()
            .find(|it| all[**it].is_same_element(reference))
        {
            Some(first) => {
                sets[position] = sets[*first];
                // A store stands for the loads of its element too.
                if reference.step.is_store() {
                    *first = position;
                }
            }
            None => distinct.push(position),
        }
    }
    for (count, &a) in distinct.iter().enumerate() {
        for &b in &distinct[..count] {
            let (kept, merged) = (sets[b], sets[a]);
            if kept != merged && dependences.may_conflict(&all[a], &all[b]) {
                for set in sets.iter_mut().filter(|set| **set == merged) {
                    *set = kept;
                }
            }
        }
    }
    sets
}
