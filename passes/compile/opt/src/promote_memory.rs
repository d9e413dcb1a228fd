//! The `promote-memory` pass: keeps in a register what a loop loads and stores at one address.
//!
//! It is loaded once before the loop. If nothing in the loop can see it, it is also stored just
//! once, on the way out.
//!
//! ```text
//!   for (…) *sum += a[i];      =>     t = *sum; for (…) t += a[i]; *sum = t;
//! ```

use callpipe_ir::analysis::{Aliases, Loop};
use callpipe_ir::{Access, Block, Effect, Function, Header, Inst, Op, Value};
use cranelift_entity::SecondaryMap;

use crate::preheaders::{add_preheaders, is_invariant, last_sure_block, preheader};

crate::simple_pass!(
    "promote-memory",
    "Keeps memory that a loop updates in a register",
    run
);

/// Each pair of a loop's memory accesses is compared, so a loop with more is left alone.
const MOST_ACCESSES: usize = 100;

struct Promotion {
    preheader: Block,
    /// The address is this invariant plus a number.
    address: (Value, i64),
    access: Access,
    members: Vec<Inst>,
    /// The edges out of the loop, if the stores can move there.
    exits: Option<Vec<(Block, usize)>>,
}

fn run(function: &mut Function, header: &Header) {
    if function.loops().all().len() == 0 {
        return;
    }
    add_preheaders(function);
    let aliases = Aliases::new(function, header);
    let mut is_taken = SecondaryMap::new();
    // Outer loops first, since that saves more.
    let promotions: Vec<_> = function
        .loops()
        .all()
        .rev()
        .flat_map(|each| find(function, header, &aliases, each, &mut is_taken))
        .collect();
    if !promotions.is_empty() {
        promotions
            .into_iter()
            .for_each(|promotion| promote(function, promotion));
        function.remove_variables();
    }
}

fn find(
    function: &Function,
    header: &Header,
    aliases: &Aliases,
    each: Loop,
    is_taken: &mut SecondaryMap<Inst, bool>,
) -> Vec<Promotion> {
    let (dominators, loops) = (function.dominators(), function.loops());
    let insts = loops
        .blocks(each)
        .iter()
        .flat_map(|&block| function.insts(block));
    let accesses: Vec<_> = insts
        .filter(|&inst| function.effect(inst, header) >= Effect::Reads)
        .take(MOST_ACCESSES + 1)
        .collect();
    let mut found = Vec::new();
    for &store in accesses
        .iter()
        .filter(|&&inst| function[inst].op == Op::Store && accesses.len() <= MOST_ACCESSES)
    {
        let (Some(access), Some(location)) =
            (function[store].access(), aliases.location(function, store))
        else {
            continue;
        };
        let address = function.base_and_offset(function[store].args[0]);
        if is_taken[store] || !is_invariant(function, each, address.0) {
            continue;
        }
        let is_member = |&inst: &Inst| {
            let is_alike =
                |other: Access| other.is_plain() && other.ty.value_type() == access.ty.value_type();
            matches!(function[inst].op, Op::Load | Op::Store)
                && function[inst].access().is_some_and(is_alike)
                && aliases
                    .location(function, inst)
                    .is_some_and(|other| other.is_same(&location))
        };
        let (members, others): (Vec<Inst>, Vec<Inst>) =
            accesses.iter().partition(|inst| is_member(inst));
        let is_quiet = others.iter().all(|&other| {
            (function[other].op != Op::Call || aliases.sets_only_errno(function, other))
                && function[other].access().is_none_or(Access::is_plain)
        });
        let is_sure = |&inst: &Inst| {
            is_quiet
                && dominators.dominates(function.block_of(inst), last_sure_block(function, each))
        };
        let can_load_early =
            members.iter().any(is_sure) || aliases.is_always_valid(function, &location);
        if !can_load_early
            || others
                .iter()
                .any(|&other| aliases.may_write(function, other, &location))
        {
            continue;
        }
        // Storing on the way out must not write where the loop would not have.
        let interferes = |&other: &Inst| {
            aliases.may_read(function, other, &location)
                || aliases.may_write(function, other, &location.for_reordering_writes())
        };
        let can_delay = is_sure(&store) && !others.iter().any(interferes);
        if can_delay
            || members
                .iter()
                .any(|&member| function[member].op == Op::Load)
        {
            let edges = loops.blocks(each).iter().flat_map(|&block| {
                function
                    .terminator(block)
                    .successors()
                    .enumerate()
                    .map(move |(edge, to)| (block, edge, to))
            });
            let exits = can_delay.then(|| {
                edges
                    .filter(|&(.., to)| !loops.contains(each, to))
                    .map(|(block, edge, _)| (block, edge))
                    .collect()
            });
            members.iter().for_each(|&member| is_taken[member] = true);
            found.push(Promotion {
                preheader: preheader(function, each),
                address,
                access,
                members,
                exits,
            });
        }
    }
    found
}

fn promote(
    function: &mut Function,
    Promotion {
        preheader,
        address: (base, offset),
        access,
        members,
        exits,
    }: Promotion,
) {
    let variable = function.add_variable(access.ty.value_type(), None);
    let mut builder = function.at_end(preheader);
    let address = builder.offset(base, offset);
    let first = builder.load(access, address);
    builder.assign(variable, first);
    for member in members {
        let (stored, ty) = (
            function[member].args.get(1).copied(),
            function[member].access().map_or(access.ty, |own| own.ty),
        );
        let mut builder = function.before(member);
        if let Some(value) = stored {
            builder.assign(variable, value);
            exits.iter().for_each(|_| builder.remove(member));
        } else {
            let value = builder.narrow(variable, ty);
            function.rewrite(member, Op::Copy, &[value]);
        }
    }
    for (block, edge) in exits.into_iter().flatten() {
        let between = function.split_edge(block, edge);
        function.at_end(between).store(access, address, variable);
    }
}
