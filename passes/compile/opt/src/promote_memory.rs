//! The `promote-memory` pass: keeps in a register what a loop loads and stores at one address.
//!
//! It is loaded once before the loop. If nothing in the loop can see it, it is also stored just
//! once, on the way out.
//!
//! ```text
//!   for (…) *sum += a[i];      =>     t = *sum; for (…) t += a[i]; *sum = t;
//! ```

use callpipe_analysis::transform::add_preheaders;
use callpipe_analysis::{Aliases, Loop, PassContext, budget, options, ssa_pass};
use callpipe_ir::{Access, Block, Function, Inst, Op, Type, Value};
use cranelift_entity::EntitySet;
use smallvec::SmallVec;

use crate::accesses::{load, plain_access, store, stored_value};

ssa_pass!(
    "promote-memory",
    "Scalar promotion: keeps memory that a loop updates in a register",
    run,
    Options
);

options! {
    /// Each pair of a loop's memory accesses is compared, so a loop with more is left alone.
    accesses: usize = 100,
}

struct Promotion {
    preheader: Block,
    /// The address is this invariant plus a number.
    address: (Value, i64),
    access: Access,
    ty: Type,
    members: Vec<Inst>,
    /// The edges out of the loop, if the stores can move there.
    exits: Option<SmallVec<[(Block, u32); 4]>>,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    if function.loops().all().len() == 0 {
        return;
    }
    add_preheaders(function);
    let (aliases, loops) = (Aliases::new(function, cx.header), function.loops());
    let (mut promotions, mut taken) = (Vec::new(), EntitySet::new());
    // Outer loops first, since that saves more.
    for each in loops
        .all()
        .rev()
        .filter(|&each| loops.height(each) <= budget::NEST_HEIGHT)
    {
        let accesses = function
            .loop_insts(each)
            .filter(|&inst| aliases.touches_memory(function, inst));
        let accesses: Vec<_> = accesses
            .take(cx.options.accesses.saturating_add(1))
            .collect();
        if accesses.len() <= cx.options.accesses {
            promotions.extend(find(function, &aliases, each, &accesses, &mut taken));
        }
    }
    if promotions.is_empty() {
        return;
    }
    for promotion in promotions {
        cx.changed(function[promotion.members[0]].origin, "promoted", || {
            "kept this in a register during its loop".into()
        });
        promote(function, promotion);
    }
    function.remove_variables();
}

fn find(
    function: &Function,
    aliases: &Aliases,
    each: Loop,
    accesses: &[Inst],
    taken: &mut EntitySet<Inst>,
) -> Vec<Promotion> {
    let (dominators, mut found) = (function.dominators(), Vec::new());
    for &store in accesses
        .iter()
        .filter(|&&inst| stored_value(&function[inst]).is_some())
    {
        let (Some((access, ty)), Some(location)) = (
            plain_access(function, store),
            aliases.location(function, store),
        ) else {
            continue;
        };
        let address = function.base_and_offset(function[store].args[0]);
        if taken.contains(store) || !function.is_invariant(each, address.0) {
            continue;
        }
        let is_member = |&inst: &Inst| {
            plain_access(function, inst).is_some_and(|(_, other)| other == ty)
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
        let last_sure = function.last_sure_block(each);
        let is_sure =
            |&inst: &Inst| is_quiet && dominators.dominates(function.block_of(inst), last_sure);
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
                .any(|&member| function[member].result.is_some())
        {
            let exits = can_delay.then(|| function.exits(each));
            taken.extend(members.iter().copied());
            found.push(Promotion {
                preheader: function
                    .preheader(each)
                    .expect("each loop has been given one"),
                address,
                access,
                ty,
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
        ty,
        members,
        exits,
    }: Promotion,
) {
    let variable = function.add_variable(ty, None);
    let mut builder = function.at_end(preheader);
    let address = builder.offset(base, offset);
    let first = load(&mut builder, access, ty, address);
    builder.assign(variable, first);
    for member in members {
        let (stored, own) = (stored_value(&function[member]), function[member].access());
        let mut builder = function.before(member);
        if let Some(value) = stored {
            builder.assign(variable, value);
            if exits.is_some() {
                builder.remove(member);
            }
        } else {
            let value = own.map_or(variable, |own| builder.narrow(variable, own.ty));
            function.rewrite(member, Op::Copy, &[value]);
        }
    }
    for (block, edge) in exits.into_iter().flatten() {
        let between = function.split_edge(block, edge as usize);
        store(&mut function.at_end(between), access, address, variable);
    }
}
