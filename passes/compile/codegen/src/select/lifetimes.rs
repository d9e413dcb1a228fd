//! Stack colouring: finds the objects that can share their room in the frame.
//!
//! Without it, a recursive function with a buffer in each case of a `switch` would need the sum of
//! them all at every level. An object may be alive from any *mention* of its address until its
//! `expire`, and two conflict if one is mentioned while the other may be alive.
//!
//! An optimisation may have moved `add $buffer, 8` out of the loop in which the buffer expires. So
//! a use of any value that is computed from the address, without going through memory, is a mention
//! too. An address that does go through memory cannot be followed: `gvn` drops the second of two
//! stores of it, and the object then comes back to life unmentioned. Such an object never expires.

use std::cmp::Reverse;

use callpipe_ir::analysis::User;
use callpipe_ir::{Block, Constant, Effect, Function, Header, Op, Slot, Value};
use cranelift_entity::SecondaryMap;
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Only this many of the largest objects take part, which bounds the table of conflicts.
const MAX_OBJECTS: usize = 4096;

/// The most bits in the sets of all blocks together.
const MAX_BITS: usize = 1 << 28;

/// Real code needs about one sweep for each level of loops. Past this, nothing is shared.
const MAX_SWEEPS: usize = 24;

/// How many objects a value may point into, on average.
const MAX_TARGETS: usize = 8;

/// A large slot lies far from the base register, so it takes in no object that is this many times
/// smaller, unless it is itself at most [`SMALL_BYTES`].
const MAX_SIZE_RATIO: u64 = 8;
const SMALL_BYTES: u64 = 256;

/// For each value, the objects that it may point into, by their positions in the list of objects.
type Targets = FxHashMap<Value, SmallVec<[usize; 1]>>;

#[derive(Clone, Copy)]
enum Event {
    Mention(usize),
    Expire(usize),
}

/// Groups of two or more of `slots` that are never alive at once, each with its largest first.
pub fn disjoint_groups(
    function: &Function,
    header: &Header,
    mut slots: Vec<Slot>,
) -> Vec<Vec<Slot>> {
    slots.sort_by_key(|&slot| Reverse(function[slot].size));
    slots.truncate(MAX_OBJECTS.min(MAX_BITS / function.block_bound()));
    if slots.len() < 2 {
        return Vec::new();
    }
    let targets = targets(function, header, &slots);
    let Some(conflicts) = targets.and_then(|targets| conflicts(function, &targets, slots.len()))
    else {
        return Vec::new();
    };
    // Each group, with the objects that conflict with any of its members.
    let mut groups: Vec<(Vec<Slot>, FixedBitSet)> = Vec::new();
    for (index, (&slot, own)) in slots.iter().zip(conflicts).enumerate() {
        let most = function[slot]
            .size
            .saturating_mul(MAX_SIZE_RATIO)
            .max(SMALL_BYTES);
        let fits = |(members, barred): &&mut (Vec<Slot>, FixedBitSet)| {
            !barred.contains(index) && function[members[0]].size <= most
        };
        match groups.iter_mut().find(fits) {
            Some((members, barred)) => {
                members.push(slot);
                barred.union_with(&own);
            }
            None => groups.push((vec![slot], own)),
        }
    }
    let groups = groups.into_iter().map(|(members, _)| members);
    groups.filter(|members| members.len() > 1).collect()
}

/// Follows the address of each object through arithmetic and along edges.
fn targets(function: &Function, header: &Header, slots: &[Slot]) -> Option<Targets> {
    let mut addresses = SecondaryMap::<Slot, Vec<Value>>::new();
    for (value, constant) in function.constants() {
        if let Constant::Slot(slot, _) = constant {
            addresses[slot].push(value);
        }
    }
    let (mut targets, mut room) = (Targets::default(), MAX_TARGETS * function.value_bound());
    for (index, &slot) in slots.iter().enumerate() {
        let mut work = std::mem::take(&mut addresses[slot]);
        while let Some(value) = work.pop() {
            let objects = targets.entry(value).or_default();
            if objects.last() != Some(&index) {
                room = room.checked_sub(1)?;
                objects.push(index);
                for user in function.users(value) {
                    add_derived(function, header, value, user, &mut work);
                }
            }
        }
    }
    Some(targets)
}

/// Adds what `user` makes of `address` to `found`, if that may be an address too.
fn add_derived(
    function: &Function,
    header: &Header,
    address: Value,
    user: User,
    found: &mut Vec<Value>,
) {
    match user {
        // What touches memory cannot have been moved past an `expire`.
        User::Inst(inst) => {
            if function.effect(inst, header) < Effect::Reads && !function[inst].op.is_comparison() {
                found.extend(function[inst].result);
            }
        }
        User::Terminator(block) => found.extend(function.passed_to(block, address)),
    }
}

/// The objects whose address the function stores in memory.
fn stored_objects(function: &Function, targets: &Targets, count: usize) -> FixedBitSet {
    let mut stored = FixedBitSet::with_capacity(count);
    for &block in function.blocks() {
        for inst in function.insts(block) {
            if let (Op::Store, &[_, value]) | (Op::VStore, &[_, _, value, ..]) =
                (function[inst].op, &function[inst].args[..])
            {
                stored.extend(targets.get(&value).into_iter().flatten().copied());
            }
        }
    }
    stored
}

fn events(
    function: &Function,
    block: Block,
    targets: &Targets,
    stored: &FixedBitSet,
) -> Vec<Event> {
    let mut events = Vec::new();
    for inst in function.insts(block) {
        for &object in function[inst]
            .args
            .iter()
            .filter_map(|arg| targets.get(arg))
            .flatten()
        {
            if function[inst].op != Op::Expire {
                events.push(Event::Mention(object));
            } else if !stored.contains(object) {
                events.push(Event::Expire(object));
            }
        }
    }
    events
}

/// For each object, those that may be alive together with it.
fn conflicts(function: &Function, targets: &Targets, count: usize) -> Option<Vec<FixedBitSet>> {
    let (flow, nothing) = (function.control_flow(), FixedBitSet::with_capacity(count));
    let stored = stored_objects(function, targets, count);
    let with_events = |&block| (block, events(function, block, targets, &stored));
    let blocks = Vec::from_iter(flow.reverse_postorder().iter().map(with_events));
    let mut alive_after = SecondaryMap::with_default(nothing.clone());
    let mut conflicts = vec![nothing.clone(); count];
    for _ in 0..MAX_SWEEPS {
        let mut has_grown = false;
        for (block, events) in &blocks {
            let mut alive = nothing.clone();
            for &(from, _) in flow.predecessors(*block) {
                alive.union_with(&alive_after[from]);
            }
            for &event in events {
                match event {
                    Event::Mention(object) => {
                        conflicts[object].union_with(&alive);
                        alive.insert(object);
                    }
                    Event::Expire(object) => alive.remove(object),
                }
            }
            has_grown |= alive != alive_after[*block];
            alive_after[*block] = alive;
        }
        if !has_grown {
            for object in 0..count {
                for other in conflicts[object].clone().ones() {
                    conflicts[other].insert(object);
                }
            }
            return Some(conflicts);
        }
    }
    None
}
