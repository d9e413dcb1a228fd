//! The `carry-loads` pass, predictive commoning: hands what one iteration has loaded or stored to the
//! next, which would load it again.
//!
//! It sees the accesses that start from one stepped pointer, so it belongs after `strength-reduce`.
//!
//! ```text
//!   for (…; p++) p[0] = p[-1] + x;      =>     t = p[-1]; for (…; p++) p[0] = t = t + x;
//! ```

use std::cell::LazyCell;

use callpipe_analysis::{Aliases, InductionVariable, Loop, PassContext, options, ssa_pass};
use callpipe_ir::{Access, Block, Effect, Function, Inst, Op, Value};

ssa_pass!(
    "carry-loads",
    "Predictive commoning: reuses what the previous iteration of a loop loaded or stored",
    run,
    Options
);

options! {
    /// The most values that one loop carries. Each needs a register, so there are also no more than
    /// a quarter of the target's.
    values: usize = 6,
    /// Each pair of a loop's accesses is compared, so a loop with more is left alone.
    accesses: usize = 64,
}

/// A plain load or store of a loop.
struct Member {
    inst: Inst,
    access: Access,
    /// The induction variable that its address starts from, by index, and its distance from that.
    place: Option<(usize, i128)>,
}

struct Plan {
    header: Block,
    entry: (Block, u32),
    back_edge: (Block, u32),
    carries: Vec<Carry>,
}

struct Carry {
    load: Inst,
    access: Access,
    /// Its address in the first iteration.
    first: (Value, i64),
    /// What it loads in the next iteration.
    next: Value,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let plans: Vec<_> = {
        let function = &*function;
        let aliases = LazyCell::new(|| Aliases::new(function, cx.header));
        let loops = function.loops();
        let innermost = loops.all().filter(|&each| loops.height(each) == 1);
        innermost
            .filter_map(|each| plan(function, each, || &*aliases, cx))
            .collect()
    };
    // A load that goes may be what another one carries, so none goes before all are served.
    let mut replacements = Vec::new();
    for plan in plans {
        let preheader = function.split_edge(plan.entry.0, plan.entry.1 as usize);
        let (latch, back_edge) = plan.back_edge;
        for carry in plan.carries {
            let origin = function[carry.load].origin;
            cx.changed(origin, "carried", || {
                "the previous iteration has this value".into()
            });
            let mut builder = function.at_end(preheader);
            builder.origin = origin;
            let address = builder.offset(carry.first.0, carry.first.1);
            let first = builder.load(carry.access, address);
            let parameter = function.add_parameter(plan.header, function.type_of(first));
            function.edge_args_mut(preheader, 0).push(first);
            (function.edge_args_mut(latch, back_edge as usize)).push(carry.next);
            replacements.push((carry.load, parameter));
        }
    }
    for (load, parameter) in replacements {
        function.replace(load, parameter);
    }
}

fn plan<'a>(
    function: &Function,
    each: Loop,
    aliases: impl Fn() -> &'a Aliases<'a>,
    cx: &PassContext<Options>,
) -> Option<Plan> {
    let mut back_edges = function.back_edges(each);
    let (Some(back_edge), None) = (back_edges.next(), back_edges.next()) else {
        return None;
    };
    let variables = InductionVariable::all_of(function, each);
    let entry = variables.first()?.entry;
    let members = members(function, each, &variables, cx)?;
    let dominators = function.dominators();
    let runs_before =
        |member: &Member, block| dominators.dominates(function.block_of(member.inst), block);

    let carry = |(position, load): (usize, &Member)| {
        let (variable, offset) = load.place.filter(|_| function[load.inst].op == Op::Load)?;
        // Where its next value lies, as seen from this iteration.
        let ahead = offset + variables[variable].step;
        let source = members.iter().rposition(|other| {
            other.place == Some((variable, ahead)) && runs_before(other, back_edge.0)
        })?;
        let next = value_for(function, &members[source], load.access)?;
        if !runs_before(load, back_edge.0) || !runs_before(load, function.last_sure_block(each)) {
            return None;
        }
        let overwrites = |(at, store): (usize, &Member)| match store.place {
            _ if function[store.inst].op != Op::Store => false,
            Some((own, start)) if own == variable => {
                let hits = |offset: i128| {
                    start < offset + i128::from(load.access.ty.bytes())
                        && offset < start + i128::from(store.access.ty.bytes())
                };
                at > source && hits(ahead) || at < position && hits(offset)
            }
            _ => (aliases().location(function, load.inst))
                .is_none_or(|loaded| aliases().may_write(function, store.inst, &loaded)),
        };
        (!members.iter().enumerate().any(overwrites)).then_some(Carry {
            load: load.inst,
            access: load.access,
            first: (variables[variable].start, offset.try_into().ok()?),
            next,
        })
    };
    let most = cx.options.values.min(cx.costs.registers / 4);
    let carries: Vec<_> = members
        .iter()
        .enumerate()
        .filter_map(carry)
        .take(most)
        .collect();
    (!carries.is_empty()).then(|| Plan {
        header: function.loops().header(each),
        entry,
        back_edge,
        carries,
    })
}

/// The accesses of a loop in the order in which they run, if nothing else in it has an effect.
fn members(
    function: &Function,
    each: Loop,
    variables: &[InductionVariable],
    cx: &PassContext<Options>,
) -> Option<Vec<Member>> {
    let mut members = Vec::new();
    for inst in function.loop_insts(each) {
        match (function[inst].op, function[inst].access()) {
            _ if members.len() > cx.options.accesses => return None,
            (Op::Load | Op::Store, Some(access)) if access.is_plain() => {
                let (base, offset) = function.base_and_offset(function[inst].args[0]);
                let place = variables.iter().enumerate().find_map(|(index, variable)| {
                    let step = if base == variable.next {
                        variable.step
                    } else {
                        0
                    };
                    (base == variable.value || base == variable.next)
                        .then_some((index, i128::from(offset) + step))
                });
                members.push(Member {
                    inst,
                    access,
                    place,
                });
            }
            (Op::Endless, _) => {}
            _ if function.effect(inst, cx.header) == Effect::Writes => return None,
            _ => {}
        }
    }
    let flow = function.control_flow();
    members.sort_by_key(|member| flow.position(function.block_of(member.inst)));
    Some(members)
}

/// What a load with `access` would give just after `source`, if that is a value at hand.
fn value_for(function: &Function, source: &Member, access: Access) -> Option<Value> {
    let (own, ty) = (source.access.ty, access.ty);
    match function[source.inst].args[..] {
        [_, stored] => ((own.bytes(), own.value_type()) == (ty.bytes(), ty.value_type())
            && (ty.bytes() >= 4 || function.fits(stored, ty)))
        .then_some(stored),
        _ if own == ty => function[source.inst].result,
        _ => None,
    }
}
