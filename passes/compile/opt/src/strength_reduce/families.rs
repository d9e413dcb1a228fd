//! Finds the values of a loop that could be stepped, and what each would save.

use callpipe_analysis::{Costs, Loop, Polynomial, ScalarEvolution, User, budget};
use callpipe_ir::{Block, Function, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;

/// The most families in one loop, since each value is compared with them all.
const MOST_FAMILIES: usize = 64;

/// Values that stay within a free offset of each other, so that one variable serves them all.
pub struct Family {
    pub start: Polynomial,
    pub step: Polynomial,
    pub ty: Type,
    /// The instructions that compute them, in order, each with its value's distance from the variable.
    pub members: Vec<(Inst, i128)>,
    /// Whether every iteration accesses memory through one of them.
    pub is_always_accessed: bool,
    /// The instructions that each iteration spends on computing them.
    pub saving: f32,
}

/// `frequency` says how often a block runs in each iteration.
pub fn find(
    function: &Function,
    each: Loop,
    costs: &Costs,
    frequency: impl Fn(Block) -> f32,
) -> Vec<Family> {
    let (loops, dominators) = (function.loops(), function.dominators());
    let last_common = function.last_common_block(each);
    let mut families = Vec::new();
    // For each instruction that makes an address or an index: which, and whether it is always used.
    let mut roles = FxHashMap::<Inst, (bool, bool)>::default();
    for inst in function.loop_insts(each) {
        let (value, is_address) = match (function[inst].op, function[inst].access()) {
            // An unsigned index may wrap, so it is stepped by itself, to save a multiplication.
            (Op::ZExt, _) => (function[inst].args[0], false),
            (_, Some(_)) | (Op::VLoad | Op::VStore, _) => {
                (function.base_and_offset(function[inst].args[0]).0, true)
            }
            _ => continue,
        };
        if let Some(made) = function.defining_inst(value)
            && loops.innermost(function.block_of(made)) == Some(each)
        {
            roles.entry(made).or_insert((is_address, false)).1 |=
                is_address && dominators.dominates(function.block_of(inst), last_common);
        }
    }
    for inst in function.loop_insts(each) {
        if let Some(&(is_address, is_always_accessed)) = roles.get(&inst)
            && let Some(value) = function[inst].result
            && let Some(recurrence) = recurrence(function, each, value, is_address)
            && let Some(index) = join(
                &mut families,
                inst,
                recurrence,
                function.type_of(value),
                costs,
            )
        {
            families[index].is_always_accessed |= is_always_accessed;
        }
    }
    count_savings(function, each, &mut families, |inst| {
        costs.size(function, inst) as f32 * frequency(function.block_of(inst))
    });
    families
}

/// The start and step of `value`, if it would be of use to step it.
fn recurrence(
    function: &Function,
    each: Loop,
    value: Value,
    is_address: bool,
) -> Option<(Polynomial, Polynomial)> {
    let is_stepped_already = (function.back_edges(each)).any(|(latch, edge)| {
        function.terminator(latch).edges[edge as usize]
            .args
            .contains(&value)
    });
    if is_stepped_already || function.type_of(value).bits() > function.pointer_type().bits() {
        return None;
    }
    let evolution = ScalarEvolution::new(function, each);
    let polynomial = match is_address {
        true => evolution.of_address(value),
        false => evolution.of(value),
    };
    let (start, step) = polynomial?.as_recurrence(each)?;
    let is_gain =
        (step.as_number()).is_none_or(|step| is_address && (1..1 << 24).contains(&step.abs()));
    is_gain.then_some((start, step))
}

/// Puts `member` in a family, and returns the index of that.
fn join(
    families: &mut Vec<Family>,
    member: Inst,
    (start, step): (Polynomial, Polynomial),
    ty: Type,
    costs: &Costs,
) -> Option<usize> {
    for (index, family) in families.iter_mut().enumerate() {
        if (&family.step, family.ty) == (&step, ty)
            && let Some(distance) = start.minus(&family.start).and_then(|it| it.as_number())
            && costs.is_free_offset(distance)
        {
            family.members.push((member, distance));
            return Some(index);
        }
    }
    (families.len() < MOST_FAMILIES).then(|| {
        families.push(Family {
            start,
            step,
            ty,
            members: vec![(member, 0)],
            is_always_accessed: false,
            saving: 0.0,
        });
        families.len() - 1
    })
}

/// Credits each instruction that would die to the families that use it, in equal parts.
fn count_savings(
    function: &Function,
    each: Loop,
    families: &mut [Family],
    cost: impl Fn(Inst) -> f32,
) {
    // For each instruction that dies, the families that it serves, as bits.
    let mut serves = FxHashMap::<Inst, u64>::default();
    let mut work = Vec::new();
    for (index, family) in families.iter().enumerate() {
        for &(member, _) in &family.members {
            serves.insert(member, 1 << index);
            work.push(member);
        }
    }
    for next in 0..budget::EVOLUTION_STEPS as usize {
        let Some(&inst) = work.get(next) else { break };
        for &arg in function[inst]
            .args
            .iter()
            .filter(|&&arg| !function.is_invariant(each, arg))
        {
            let Some(made) = function
                .defining_inst(arg)
                .filter(|made| !serves.contains_key(made))
            else {
                continue;
            };
            let served = function
                .users(arg)
                .into_iter()
                .try_fold(0, |served, user| match user {
                    User::Inst(user) => Some(served | serves.get(&user)?),
                    User::Terminator(_) => None,
                });
            if let Some(served) = served {
                serves.insert(made, served);
                work.push(made);
            }
        }
    }
    for inst in work {
        let (served, cost) = (serves[&inst], cost(inst));
        for (index, family) in families.iter_mut().enumerate() {
            if served >> index & 1 != 0 {
                family.saving += cost / served.count_ones() as f32;
            }
        }
    }
}
