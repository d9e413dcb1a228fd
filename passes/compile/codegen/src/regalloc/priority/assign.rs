//! Chooses a register, or none, for each web.

use std::ops::Range;

use super::Options;
use super::occupancy::Occupancy;
use super::webs::{Web, Webs};
use crate::{Function, Register, RegisterFile, RegisterSet};

/// The cost of taking a register that a web with its turn still to come has asked for.
const WANTED_COST: f32 = 1e-7;

pub struct Assignment {
    /// The register of each web; `None` for one in memory, or a constant that is made when needed.
    pub registers: Vec<Option<Register>>,
    /// For each call, the webs whose registers it overwrites while they are live.
    pub overwritten: Vec<Vec<usize>>,
    /// The registers that are taken at each position.
    pub occupied: Occupancy,
}

struct Assigner<'a> {
    webs: &'a Webs,
    done: Assignment,
    /// The registers that some web would like at each position.
    wanted: Occupancy,
    /// The register that each web would like most.
    wishes: Vec<Option<Register>>,
    /// All that may be chosen, best first.
    order: Vec<Register>,
    callee_saved: RegisterSet,
    already_saved: RegisterSet,
    /// What it costs to have the prologue save one more register.
    first_use_cost: f32,
}

/// `None` if a web that must have a register finds none.
pub(super) fn assign(
    function: &Function,
    webs: &Webs,
    registers: &RegisterFile,
    options: &Options,
) -> Option<Assignment> {
    let nothing = Occupancy::new(webs.position_bound);
    let mut assigner = Assigner {
        webs,
        done: Assignment {
            registers: vec![None; webs.all.len()],
            overwritten: vec![Vec::new(); webs.calls.len()],
            occupied: nothing.clone(),
        },
        wanted: nothing,
        wishes: webs.all.iter().map(strongest_wish).collect(),
        order: registers
            .caller_saved
            .iter()
            .copied()
            .chain(registers.callee_saved_for(function))
            .collect(),
        callee_saved: registers.callee_saved.iter().copied().collect(),
        already_saved: RegisterSet::default(),
        first_use_cost: options.callee_saved_cost as f32 / 100.0
            * function.late_prologue.unwrap_or(1.0),
    };
    for &(position, claimed) in &webs.claims {
        assigner
            .done
            .occupied
            .add(std::slice::from_ref(&(position..position + 2)), claimed);
    }
    let mut queue = Vec::new();
    for (index, web) in webs
        .all
        .iter()
        .enumerate()
        .filter(|(_, web)| !web.ranges.is_empty() && web.weight > 0.0)
    {
        let length: u32 = web.ranges.iter().map(|range| range.end - range.start).sum();
        // A live range keeps others out in proportion to its length, but only up to a point: the
        // long ones nearly all overlap each other anyway.
        queue.push((
            web.weight / (length.min(options.long_range).max(1) as f32 * (length as f32).powf(0.2)),
            index,
        ));
        if let Some(wish) = assigner.wishes[index]
            && assigner.calls_crossed(web).next().is_none()
        {
            assigner
                .wanted
                .add(&web.ranges, [wish].into_iter().collect());
        }
    }
    queue.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    queue
        .into_iter()
        .all(|(priority, index)| assigner.place(index) || priority.is_finite())
        .then_some(assigner.done)
}

fn strongest_wish(web: &Web) -> Option<Register> {
    web.hints
        .iter()
        .filter(|(register, _)| !register.is_virtual())
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|&(register, _)| register)
}

impl<'a> Assigner<'a> {
    /// The runs of calls that `web` is live both before and after.
    fn calls_crossed(&self, web: &'a Web) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let calls = &self.webs.calls;
        let first_from = |position: u32| calls.partition_point(|&(call, _)| call < position);
        web.ranges
            .iter()
            .filter(|range| range.end - range.start > 1)
            .map(move |range| first_from(range.start)..first_from(range.end - 1))
            .filter(|run| !run.is_empty())
    }

    /// What it costs to keep `web` in a register that calls overwrite.
    fn cost_of_calls(&self, web: &'a Web) -> f32 {
        let before = |index: usize| {
            index
                .checked_sub(1)
                .map_or(0.0, |previous| self.webs.calls[previous].1)
        };
        let calls = self
            .calls_crossed(web)
            .map(|run| before(run.end) - before(run.start))
            .sum::<f64>() as f32;
        match &web.constant {
            Some((_, cost)) => calls * cost,
            None => 2.0 * calls,
        }
    }

    /// Gives the web a register, and says whether one was worth it.
    fn place(&mut self, index: usize) -> bool {
        let web = &self.webs.all[index];
        let (mut taken, wanted) = (
            self.done.occupied.union_over(&web.ranges),
            self.wanted.union_over(&web.ranges),
        );
        let claimed: RegisterSet = web.own_claims.iter().map(|&(_, own)| own).collect();
        for register in claimed.iter() {
            let elsewhere = web.ranges_beside_claims(register);
            if !self.done.occupied.union_over(&elsewhere).contains(register) {
                taken.remove(register);
            }
        }
        let mut savings = [0.0; Register::REAL_COUNT];
        for &(other, frequency) in &web.hints {
            let (register, share) = match other.is_virtual().then(|| self.webs.index_of(other)) {
                None => (Some(other), 1.0),
                Some(other) if self.done.registers[other].is_some() => {
                    (self.done.registers[other], 1.0)
                }
                Some(other) => (self.wishes[other], 0.5),
            };
            if let Some(register) = register {
                savings[register.index()] += frequency * share;
            }
        }
        let cost_of_calls = self.cost_of_calls(web);
        let cost = |register: Register| {
            let keeping = match (
                self.callee_saved.contains(register),
                self.already_saved.contains(register),
            ) {
                (false, _) => cost_of_calls,
                (true, false) => self.first_use_cost,
                // It would draw the prologue forward if the web lies before it.
                (true, true) => 2.0 * WANTED_COST,
            };
            keeping - savings[register.index()]
                + if wanted.contains(register) {
                    WANTED_COST
                } else {
                    0.0
                }
        };
        let free = self
            .order
            .iter()
            .copied()
            .filter(|&register| register.class() == web.class && !taken.contains(register));
        let best = free
            .map(|register| (register, cost(register)))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        // In memory, the load or store takes the place of each move that a register would need.
        let moves: f32 = web
            .hints
            .iter()
            .filter(|(other, _)| web.constant.is_none() && !other.is_virtual())
            .map(|&(_, frequency)| frequency)
            .sum();
        let Some((register, _)) = best.filter(|&(_, cost)| cost + moves < web.weight) else {
            return false;
        };

        self.done.registers[index] = Some(register);
        self.done
            .occupied
            .add(&web.ranges, [register].into_iter().collect());
        if self.callee_saved.contains(register) {
            self.already_saved.insert(register);
        } else {
            for call in self.calls_crossed(web).flatten() {
                self.done.overwritten[call].push(index);
            }
        }
        true
    }
}
