//! Which guest registers live in host registers.
//!
//! The guest has 31 integer registers and the host can spare 11. Between regions a fixed
//! *convention* holds, chosen from what compilers use most, so a call costs nothing extra. The
//! others stay in the frame, where x86 can use them as memory operands.
//!
//! Within a loop the convention may be a poor fit. Each loop, from the outermost in, therefore
//! starts from its parent's map and exchanges registers wherever the uses that it gains outweigh
//! the loads and stores at its edges and around its calls.

use super::facts::{members, only};
use super::frame::{FIRST_FLOAT_HOME, GUEST_HOMES};
use super::region::{End, Region};
use crate::hart::{Action, DISCARD, Instruction};

/// How often a loop is assumed to repeat.
const TRIPS: u64 = 6;

/// What one exchange costs, in uses, each time that the loop is entered and left.
const EXCHANGE_COST: u64 = 6;

/// Loops deeper than this are not told apart, which keeps the work linear.
const MAX_DEPTH: u32 = 8;

/// The host register, if any, of each guest register of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Homes {
    /// The guest registers that have a home, as a bit each.
    housed: u32,
    hosts: [u8; 32],
}

impl Homes {
    const NONE: Homes = Homes {
        housed: 0,
        hosts: [0; 32],
    };

    const fn set(&mut self, guest: u8, host: u8) {
        self.housed |= 1 << guest;
        self.hosts[guest as usize] = host;
    }
    pub fn of(&self, guest: u8) -> Option<u8> {
        (self.housed & only(guest) != 0).then(|| self.hosts[usize::from(guest)])
    }

    /// Each guest register that has a home, with that home.
    pub fn pairs(&self) -> impl Iterator<Item = (u8, u8)> {
        members(self.housed).map(|guest| (guest, self.hosts[usize::from(guest)]))
    }

    /// The pairs that `other` does not share.
    pub fn not_in(&self, other: &Homes) -> impl Iterator<Item = (u8, u8)> {
        self.pairs()
            .filter(|&(guest, host)| other.of(guest) != Some(host))
    }

    /// Gives the homes of little used registers to much used ones, while that gains over `cost`.
    fn exchange(&mut self, uses: &[u64; 32], cost: u64) {
        loop {
            let uses = |guest: &u8| uses[usize::from(*guest)];
            match (
                members(!self.housed).max_by_key(uses),
                members(self.housed).min_by_key(uses),
            ) {
                (Some(best), Some(worst)) if uses(&best) > uses(&worst) + cost => {
                    self.housed &= !only(worst);
                    self.set(best, self.hosts[usize::from(worst)]);
                }
                _ => return,
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RegisterMap {
    pub integers: Homes,
    pub floats: Homes,
}

impl RegisterMap {
    /// The map between regions.
    pub const CONVENTION: RegisterMap = {
        // a6, sp, s0, s1, a0 to a5 and s2. Division borrows `rdx`, the first home.
        let integers: [u8; GUEST_HOMES.len()] = [16, 2, 8, 9, 10, 11, 12, 13, 14, 15, 18];
        // ft0 to ft3, fs0, fs1 and fa0 to fa7.
        let floats: [u8; 16 - FIRST_FLOAT_HOME as usize] =
            [0, 1, 2, 3, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17];
        let mut map = RegisterMap {
            integers: Homes::NONE,
            floats: Homes::NONE,
        };
        let mut index = 0;
        while index < floats.len() {
            if index < integers.len() {
                map.integers.set(integers[index], GUEST_HOMES[index]);
            }
            map.floats
                .set(floats[index], FIRST_FLOAT_HOME + index as u8);
            index += 1;
        }
        map
    };
}

/// How often each register is used: the integer ones, then the floating-point ones.
#[derive(Default)]
struct Uses([[u64; 32]; 2]);

impl Uses {
    fn add(&mut self, instruction: &Instruction, weight: u64) {
        let Instruction {
            action,
            rd,
            rs1,
            rs2,
            rs3,
            ..
        } = *instruction;
        let mut count = |register: u8, is_float: bool| {
            if is_float || register != 0 && register != DISCARD {
                self.0[usize::from(is_float)][usize::from(register)] += weight;
            }
        };
        count(rd, action.writes_float());
        match action {
            Action::Float(operation, _) if operation.float_sources() > 0 => {
                [rs1, rs2, rs3][..operation.float_sources()]
                    .iter()
                    .for_each(|&source| count(source, true));
            }
            _ => {
                count(rs1, false);
                count(rs3, false);
                count(rs2, matches!(action, Action::FloatStore(_)));
            }
        }
    }
}

/// The blocks of each loop, its head first. An outer loop comes before those within it.
fn find_loops(region: &Region) -> Vec<Vec<usize>> {
    let count = region.blocks.len();
    // A depth-first search numbers the blocks so that those below one have the numbers from its
    // own up to `end`. It starts at the lowest address rather than the hot one, which is probably
    // in an inner loop and would make that look like the outermost.
    const UNSEEN: usize = usize::MAX;
    let (mut number, mut end) = (vec![UNSEEN; count], vec![0; count]);
    let mut preorder = Vec::with_capacity(count);
    let mut predecessors = vec![smallvec::SmallVec::<[usize; 2]>::new(); count];
    let mut starts: Vec<usize> = (1..count).collect();
    starts.sort_by_key(|&index| region.blocks[index].pc);
    let mut stack = Vec::new();
    for start in starts {
        let mut next = Some(start);
        loop {
            if let Some(block) = next.filter(|&block| number[block] == UNSEEN) {
                number[block] = preorder.len();
                preorder.push(block);
                stack.push((block, region.successors(block)));
            }
            let Some((block, successors)) = stack.last_mut() else {
                break;
            };
            next = successors.next();
            match next {
                Some(successor) => predecessors[successor].push(*block),
                None => {
                    end[*block] = preorder.len();
                    stack.pop();
                }
            }
        }
    }

    // A loop is a head with the blocks below it from which it can be reached again.
    let mut loops = Vec::new();
    let (mut latest_head, mut depth) = (vec![UNSEEN; count], vec![0; count]);
    for head in preorder {
        let is_below = |block: usize| (number[head]..end[head]).contains(&number[block]);
        if depth[head] >= MAX_DEPTH || !predecessors[head].iter().any(|&block| is_below(block)) {
            continue;
        }
        let (mut body, mut searched) = (vec![head], 0);
        latest_head[head] = head;
        while let Some(&block) = body.get(searched) {
            searched += 1;
            depth[block] += 1;
            for &before in &predecessors[block] {
                if is_below(before) && std::mem::replace(&mut latest_head[before], head) != head {
                    body.push(before);
                }
            }
        }
        loops.push(body);
    }
    loops
}

/// Chooses each block's map, as an index into `maps`, to which new ones are added.
pub(super) fn allocate(
    region: &Region,
    maps: &mut Vec<RegisterMap>,
    has_run: impl Fn(u64) -> bool,
) -> Vec<u32> {
    let loops = find_loops(region);
    let mut weights = vec![1; region.blocks.len()];
    for &block in loops.iter().flatten() {
        weights[block] = (weights[block] * TRIPS).min(TRIPS.pow(MAX_DEPTH));
    }
    let mut chosen = vec![0; region.blocks.len()];
    for body in &loops {
        let loop_has_run = body.iter().any(|&index| has_run(region.blocks[index].pc));
        let mut uses = Uses::default();
        let mut crossings = weights[body[0]] / TRIPS;
        for &index in body {
            let block = &region.blocks[index];
            for instruction in region.body(block).iter().chain(block.end.instruction()) {
                uses.add(instruction, weights[index]);
            }
            // A call that has never returned, though its loop has run, is probably for errors.
            if let End::Call(call) = block.end
                && (has_run(call.next()) || !loop_has_run)
            {
                crossings += weights[index];
            }
        }
        let parent = chosen[body[0]];
        let mut map = maps[parent as usize];
        map.integers.exchange(&uses.0[0], crossings * EXCHANGE_COST);
        map.floats.exchange(&uses.0[1], crossings * EXCHANGE_COST);
        if map != maps[parent as usize] {
            body.iter()
                .for_each(|&index| chosen[index] = maps.len() as u32);
            maps.push(map);
        }
    }
    for (map, block) in chosen.iter_mut().zip(&region.blocks) {
        if block.is_entry {
            *map = 0;
        }
    }
    chosen
}
