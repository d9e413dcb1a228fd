//! The one test of legality that all the transforms share.
//!
//! A transform first [`stamp`]s each access with the time at which it runs: a vector of sums, which
//! compare as words do in a dictionary. It then edits the tree, and the stamps travel with the
//! accesses. The edit is right if [`keeps_order`] finds no two accesses to one element, of which
//! one is a store, that now run in the opposite order to their stamps. Each such question is a
//! system of linear constraints on two iterations, so triangular bounds need no special case.
//!
//! Scalars are not looked at here. A transform either keeps all that mentions one together, or
//! [expands](crate::expand) it into an array first.

use crate::solver::System;
use crate::sum::{Sum, Var};
use crate::tree::{Loop, Nest, Node, Range, Reference, domain, references, visit_mut};

/// Gives each access within `nodes` the same time.
pub fn stamp(nodes: &mut [Node], time: &[Sum]) {
    visit_mut(nodes, &mut |node| {
        if let Node::Step(step) = node
            && let Some(element) = &mut step.element
        {
            element.time = time.to_vec();
        }
    });
}

/// Stamps the accesses of a loop with its iteration, their place in its body, and so on inwards
/// through `levels` loops. What gets equal stamps, the transform must itself keep in order.
pub fn stamp_loop(each: &mut Loop, levels: usize) {
    fn descend(each: &mut Loop, levels: usize, outer: &[Sum]) {
        let var = each.var();
        for (position, node) in (0..).zip(&mut each.body) {
            let time = [outer, &[var.into(), Sum::from(position)]].concat();
            match node {
                Node::Loop(inner) if levels > 1 => descend(inner, levels - 1, &time),
                _ => stamp(std::slice::from_mut(node), &time),
            }
        }
    }
    descend(each, levels, &[]);
}

/// Asks about two accesses within one iteration of the loops `around` them.
pub struct Dependences<'a> {
    nest: &'a Nest,
    around: &'a [Range],
    known: System,
}

/// What holds if two accesses touch the same element. The second's variables are primed.
struct Meeting<'a> {
    system: System,
    around: &'a [Range],
}

impl Meeting<'_> {
    fn prime(&self, sum: &Sum) -> Sum {
        let is_shared = |var: Var| self.around.iter().any(|range| range.var == var);
        sum.rename(|var| if is_shared(var) { var } else { var.primed() })
    }

    /// Whether `holds` for one of the ways in which `first` can run before `second`: in an earlier
    /// iteration of a loop that holds both, or else, with `is_above`, in the same of each.
    fn in_order(
        mut self,
        [first, second]: [&Reference; 2],
        is_above: bool,
        holds: impl Fn(&Self) -> bool,
    ) -> bool {
        let pairs = first.loops.iter().zip(&second.loops);
        for (each, _) in pairs.take_while(|(a, b)| std::ptr::eq(**a, **b)) {
            let gap = Sum::from(each.var().primed()) - each.var();
            let mut carried = Meeting {
                system: self.system.clone(),
                around: self.around,
            };
            carried.system.require(&(&gap - each.range.step));
            if carried.system.may_hold() && holds(&carried) {
                return true;
            }
            self.system.require_zero(&gap);
        }
        is_above && self.system.may_hold() && holds(&self)
    }

    /// Whether the stamp of `second` can be less than that of `first`.
    fn is_stamped_backwards(&self, first: &Reference, second: &Reference) -> bool {
        let mut system = self.system.clone();
        for (own, other) in first.element.time.iter().zip(&second.element.time) {
            let lead = own - self.prime(other);
            match lead.as_number() {
                Some(0) => {}
                Some(lead) => return lead > 0 && system.may_hold(),
                None if system.allows(&(&lead - 1)) => return true,
                None => system.require_zero(&lead),
            }
        }
        false
    }
}

impl<'a> Dependences<'a> {
    pub fn new(nest: &'a Nest, around: &'a [Range]) -> Self {
        Self {
            nest,
            around,
            known: domain(around),
        }
    }

    /// Whether two accesses, one of them a store, can touch one element in such a way that `holds`.
    /// Once the nest's fuel is spent, the answer is yes.
    fn ask(&self, first: &Reference, second: &Reference, holds: impl Fn(Meeting) -> bool) -> bool {
        if first.element.array != second.element.array
            || !(first.step.is_store() || second.step.is_store())
        {
            return false;
        }
        let subscripts = || (first.element.subscripts.iter()).zip(&second.element.subscripts);
        let is_shared = |var: Var| self.around.iter().any(|range| range.var == var);
        let are_apart = |(a, b): (&Sum, &Sum)| {
            a.distance_from(b).is_some_and(|distance| distance != 0) && a.indices().all(is_shared)
        };
        if subscripts().any(are_apart) {
            return false;
        }
        let Some(fuel) = self.nest.fuel.get().checked_sub(1) else {
            return true;
        };
        self.nest.fuel.set(fuel);
        let mut meeting = Meeting {
            system: self.known.clone(),
            around: self.around,
        };
        for constraint in first.loops.iter().flat_map(|it| it.range.constraints()) {
            meeting.system.require(&constraint);
        }
        for constraint in second.loops.iter().flat_map(|it| it.range.constraints()) {
            meeting.system.require(&meeting.prime(&constraint));
        }
        for (own, other) in subscripts() {
            meeting.system.require_zero(&(own - meeting.prime(other)));
        }
        holds(meeting)
    }

    /// Whether they can touch the same element, in either order, with one of them a store.
    pub fn may_conflict(&self, first: &Reference, second: &Reference) -> bool {
        self.ask(first, second, |meeting| meeting.system.may_hold())
    }

    /// Whether they can, with `first` in an earlier iteration of a loop that holds both.
    pub fn is_carried(&self, first: &Reference, second: &Reference) -> bool {
        self.ask(first, second, |meeting| {
            meeting.in_order([first, second], false, |_| true)
        })
    }
}

/// Whether `nodes`, within the loops `around`, access each element in the order of their stamps.
pub fn keeps_order(nest: &Nest, around: &[Range], nodes: &[Node]) -> bool {
    let (all, dependences) = (references(nodes), Dependences::new(nest, around));
    for (above, first) in all.iter().enumerate() {
        for (below, second) in all.iter().enumerate() {
            let starts = [first, second].map(|it| it.element.time.first().and_then(Sum::as_number));
            let is_forwards = match starts {
                [Some(own), Some(other)] => {
                    own < other || own == other && first.element.time.len() == 1
                }
                _ => false,
            };
            let is_reversed = |meeting: Meeting| {
                meeting.in_order([first, second], above < below, |ordered| {
                    ordered.is_stamped_backwards(first, second)
                })
            };
            if !is_forwards && dependences.ask(first, second, is_reversed) {
                return false;
            }
        }
    }
    true
}
