//! Choosing which guest registers have host registers, in optimised code.
//!
//! A loop gets the map that suits it as a whole. Along the way, a register that is used in the frame
//! takes the home of an idle one whenever a look down the likeliest path shows that to pay. Costs are
//! in host instructions.

use std::ops::Range;

use super::facts::{members, only};
use super::flow::Flow;
use super::region::{End, Region, Target};
use super::state::{CONVENTION, Class, FLOATS, Homes, INTEGERS, RegisterMap, State};
use crate::hart::{Action, Instruction};

/// How many instructions ahead an exchange is judged by.
const HORIZON: usize = 48;

/// What an exchange must gain, to make up for what the estimate misses.
const LEAST_GAIN: f32 = 0.6;

/// The registers of an instruction. Each field is a set for each class.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    pub reads: [u32; 2],
    pub writes: [u32; 2],
    /// Those that x86 reads or writes in memory with no instruction of their own.
    cheap: [u32; 2],
}

impl Uses {
    pub fn of(instruction: &Instruction) -> Uses {
        let action = instruction.action;
        let mut uses = Uses::default();
        let sources = [instruction.rs1, instruction.rs2, instruction.rs3];
        for (operand, source) in sources.into_iter().enumerate() {
            let is_vector_float = operand == 0 && matches!(action, Action::Vector { .. });
            uses.reads[usize::from(action.reads_float(operand))] |= only(source);
            uses.reads[FLOATS] |= u32::from(is_vector_float) << source;
        }
        uses.reads[INTEGERS] &= !1;
        uses.writes[usize::from(action.writes_float())] = only(instruction.rd);
        match action {
            Action::Constant | Action::Jump | Action::JumpRegister => uses.cheap = uses.writes,
            Action::Branch(_) | Action::Integer { .. } => uses.cheap = uses.reads,
            Action::Float(..) => uses.cheap[FLOATS] = uses.reads[FLOATS] & only(instruction.rs2),
            _ => {}
        }
        uses
    }

    pub fn all(&self, class: Class) -> u32 {
        self.reads[class] | self.writes[class]
    }

    /// What it costs that the register has no home.
    fn penalty(&self, class: Class, guest: u8) -> f32 {
        let has = |sets: [u32; 2]| sets[class] & only(guest) != 0;
        match (has(self.reads), has(self.writes), has(self.cheap)) {
            (true, true, _) => 1.5,
            (true, false, true) => 0.4,
            (false, true, true) => 0.1,
            (false, false, _) => 0.0,
            _ => 1.0,
        }
    }
}

pub(super) struct Allocator<'a> {
    region: &'a Region,
    flow: &'a Flow,
    uses: Vec<Uses>,
    /// Where those of each block are.
    ranges: Vec<Range<usize>>,
}

/// The balance of giving one register a home, as the path goes on.
struct Forecast {
    class: Class,
    guest: u8,
    /// The chance of getting this far.
    chance: f32,
    gain: f32,
    is_written: bool,
    /// The registers that could give up their home, and what that has cost each.
    victims: u32,
    losses: [f32; 32],
    best: (f32, Option<u8>),
}

impl Forecast {
    fn pass(&mut self, uses: &Uses) {
        for victim in members(uses.all(self.class) & self.victims) {
            // The exchange could be undone here.
            let is_read = uses.reads[self.class] & only(victim) != 0;
            self.consider(victim, f32::from(is_read) + f32::from(self.is_written));
            self.losses[usize::from(victim)] += self.chance * uses.penalty(self.class, victim);
        }
        self.gain += self.chance * uses.penalty(self.class, self.guest);
        self.is_written |= uses.writes[self.class] & only(self.guest) != 0;
    }

    fn consider(&mut self, victim: u8, last_cost: f32) {
        let balance = self.gain - self.losses[usize::from(victim)] - self.chance * last_cost;
        if balance > self.best.0 {
            self.best = (balance, Some(victim));
        }
    }

    /// Ends the path at a place that has these homes, or has yet to choose.
    fn end(&mut self, state: &State, wanted: Option<&Homes>) {
        for victim in members(self.victims) {
            let store = f32::from(self.is_written);
            let cost = wanted.map_or(store + 0.5, |wanted| {
                let for_guest = match wanted.of(self.guest) {
                    None => store,
                    host if host == state.map[self.class].of(victim) => -1.0,
                    Some(_) => 0.0,
                };
                let is_dirty = state.dirty(self.class) & only(victim) != 0;
                for_guest + wanted.of(victim).map_or(-f32::from(is_dirty), |_| 1.0)
            });
            self.consider(victim, cost);
        }
    }
}

impl<'a> Allocator<'a> {
    pub fn new(region: &'a Region, flow: &'a Flow) -> Allocator<'a> {
        let (mut uses, mut ranges) = (Vec::new(), Vec::new());
        for block in &region.blocks {
            let start = uses.len();
            uses.extend(region.whole(block).map(Uses::of));
            ranges.push(start..uses.len());
        }
        Allocator {
            region,
            flow,
            uses,
            ranges,
        }
    }

    fn uses_in(&self, block: usize) -> &[Uses] {
        &self.uses[self.ranges[block].clone()]
    }

    /// The register that should give its home to `guest`, before a block's instruction that has
    /// `now` for its uses. `map_at` tells the map of a block that has one already.
    pub fn victim<'m>(
        &self,
        (class, guest): (Class, u8),
        (mut block, position): (usize, usize),
        now: &Uses,
        state: &State,
        map_at: impl Fn(usize) -> Option<&'m RegisterMap>,
    ) -> Option<u8> {
        let mut forecast = Forecast {
            class,
            guest,
            chance: 1.0,
            gain: -f32::from(now.reads[class] & only(guest) != 0),
            is_written: false,
            victims: state.map[class].housed & !now.all(class),
            losses: [0.0; 32],
            best: (LEAST_GAIN, None),
        };
        members(state.dirty(class)).for_each(|dirty| forecast.losses[usize::from(dirty)] = 1.0);
        forecast.pass(now);
        let (mut ahead, mut left) = (&self.uses_in(block)[position + 1..], HORIZON);
        let wanted = loop {
            ahead.iter().take(left).for_each(|uses| forecast.pass(uses));
            left = left.saturating_sub(ahead.len() + 1);
            let current = &self.region.blocks[block];
            let likeliest = (current.edges.iter()).max_by(|a, b| a.chance.total_cmp(&b.chance));
            let (next, chance) = match (current.end, likeliest) {
                _ if left == 0 => break None,
                (End::Call(..), _) | (_, None) => break Some(&CONVENTION),
                (_, Some(edge)) => match edge.target {
                    Target::Block(next) => (next, edge.chance),
                    Target::Outside(..) => break Some(&CONVENTION),
                },
            };
            // The other way probably has to undo the exchange.
            forecast.gain -= forecast.chance * (1.0 - chance) * 2.0;
            forecast.chance *= chance;
            if map_at(next).is_some() || !self.flow.loops[next].is_empty() {
                break map_at(next);
            }
            (block, ahead) = (next, self.uses_in(next));
        };
        forecast.end(state, wanted.map(|map| &map[class]));
        forecast.best.1
    }

    /// The map for the loop at `head`, which is entered with `outer`, and the registers that it writes.
    pub fn for_loop(&self, head: usize, outer: &RegisterMap) -> (RegisterMap, [u32; 2]) {
        let Flow { frequency, .. } = self.flow;
        let (mut worth, mut written) = ([[0.0; 32]; 2], [0; 2]);
        let mut favour = |map: &RegisterMap, amount: f32| {
            for class in [INTEGERS, FLOATS] {
                members(map[class].housed).for_each(|it| worth[class][usize::from(it)] += amount);
            }
        };
        // Calls bring the convention back, so only what runs before the first one counts.
        let mut shares = vec![0.0; frequency.len()];
        let mut runs = Vec::new();
        for &block in &self.flow.loops[head] {
            let before = self.flow.predecessors[block].iter();
            let direct = before.map(|&(it, chance)| shares[it] * frequency[it] * chance);
            let share = match block == head {
                true => 1.0,
                false => (direct.sum::<f32>() / self.flow.inflow(block).max(1e-30)).min(1.0),
            };
            runs.push((block, share * frequency[block]));
            match self.region.blocks[block].end {
                End::Call(..) => favour(&CONVENTION, 3.0 * share * frequency[block]),
                _ => shares[block] = share,
            }
        }
        favour(outer, 3.0 * self.flow.inflow(head));
        for (block, runs) in runs {
            for uses in self.uses_in(block) {
                for class in [INTEGERS, FLOATS] {
                    written[class] |= uses.writes[class];
                    for guest in members(uses.all(class)) {
                        worth[class][usize::from(guest)] += runs * uses.penalty(class, guest);
                    }
                }
            }
        }
        let map = [INTEGERS, FLOATS].map(|class| best_homes(outer[class], class, &worth[class]));
        (map, written)
    }

    /// The integer registers that the loop at `head` sets with word operations more often than it
    /// needs them whole.
    pub fn words_in_loop(&self, head: usize) -> u32 {
        let mut balance = [0.0; 32];
        for &block in &self.flow.loops[head] {
            let body = self.region.body(&self.region.blocks[block]);
            for (instruction, uses) in body.iter().zip(self.uses_in(block)) {
                let (registers, sign) = match instruction.action {
                    Action::Integer { word: true, .. } => (uses.writes, 1.0),
                    _ => (uses.reads, -0.5),
                };
                for guest in members(registers[INTEGERS]) {
                    balance[usize::from(guest)] += sign * self.flow.frequency[block];
                }
            }
        }
        (0..32).fold(0, |set, guest| {
            set | u32::from(balance[guest] > 0.0) << guest
        })
    }
}

/// Gives the homes of the registers that are worth least to those that are worth most.
fn best_homes(mut homes: Homes, class: Class, worth: &[f32; 32]) -> Homes {
    let order = |a: &u8, b: &u8| worth[usize::from(*a)].total_cmp(&worth[usize::from(*b)]);
    while let Some(best) = members(!homes.housed).max_by(order)
        && let Some(worst) = members(homes.housed).min_by(order)
        && order(&best, &worst).is_gt()
    {
        let host = homes.evict(worst);
        homes.house(best, host);
    }
    // A register that is where the convention has it needs no move at a call.
    for (guest, usual) in CONVENTION[class].pairs() {
        let other = homes.pairs().find(|&(_, host)| host == usual);
        if let (Some(host), Some((other, _))) = (homes.of(guest), other) {
            homes.house(other, host);
            homes.house(guest, usual);
        }
    }
    homes
}
