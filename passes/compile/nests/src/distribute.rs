//! The `distribute` pass, or loop fission: splits an innermost loop so that more of it can use vectors.
//!
//! ```text
//!   for (i…) {                                 for (i…) b[i + 1] = c[i];
//!     a[i] = b[i] * 2;                   =>    for (i…) a[i] = b[i] * 2;
//!     b[i + 1] = c[i];
//!   }
//! ```
//!
//! Statements that depend on each other in a cycle stay together, and the cycles are put in an order
//! that respects all other dependences (Allen and Kennedy's algorithm).
//!
//! The pass also splits the *iterations* of a loop, where just one of them writes what all read, as
//! `a[k]` in `for (j…) a[j] += a[k]`. Before and after that iteration, the element does not change.

use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::{Function, Op};

use crate::driver::{Wanted, edit_nests};
use crate::locality::{Stride, has_recurrence};
use crate::order::{Dependences, keeps_order, stamp_loop};
use crate::reshape::part_of;
use crate::sum::Sum;
use crate::tree::{
    Loop, Nest, Node, Range, Reference, assigned, mentions, references, references_of,
    replace_loops, steps, within,
};

ssa_pass!(
    "distribute",
    "Loop distribution: splits a loop so that more of it can use vectors",
    run,
    Options
);

options! {
    /// A loop that waits for a recurrence has time to spare, so fewer instructions than this are not
    /// split off from one.
    least: usize = 10,
    /// A loop with more instructions than this, apart from those for addresses, is left alone.
    size: usize = 128,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let wanted = Wanted {
        loops: |function, each| {
            function
                .loop_insts(each)
                .any(|inst| function[inst].op == Op::Store)
        },
        ..Wanted::NESTS
    };
    edit_nests(function, cx, &wanted, |nest, body| {
        distribute_all(nest, &[], body, cx.options)
    });
}

fn distribute_all(nest: &mut Nest, around: &[Range], nodes: &mut Vec<Node>, options: &Options) {
    replace_loops(nodes, &mut |mut each| {
        if !each.is_innermost() {
            distribute_all(nest, &within(around, &each.range), &mut each.body, options);
        } else if !each.range.is_short()
            && steps(&each.body).len() <= options.size
            && has_recurrence(nest, around, &each)
        {
            let name = nest.describe(each.var());
            if let Some(nodes) = split_iterations(nest, around, &each) {
                let text =
                    format!("split {name} at the one iteration that writes what all of them read");
                nest.changed(each.origin, "split", text);
                return nodes;
            }
            if let Some(nodes) = split_statements(nest, around, each.clone(), options) {
                nest.changed(
                    each.origin,
                    "distributed",
                    format!("split {name} into {} loops", nodes.len()),
                );
                return nodes;
            }
            nest.remark(
                each.origin,
                format!("did not split {name}: too little of it is free of its recurrence"),
            );
        }
        vec![Node::Loop(each)]
    });
}

/// Index-set splitting. It keeps the order of the iterations, so it is always legal.
fn split_iterations(nest: &Nest, around: &[Range], each: &Loop) -> Option<Vec<Node>> {
    let (var, all, dependences) = (
        each.var(),
        references_of(each),
        Dependences::new(nest, around),
    );
    let meeting = |store: &Reference, load: &Reference| {
        let gap = &store.element.subscripts[0] - load.element.subscripts.first()?;
        let sign = gap
            .slope(var)
            .as_number()
            .filter(|slope| slope.abs() == 1)?;
        (load.stride(var) == Stride::Still && dependences.is_carried(store, load))
            .then(|| gap.without(var) * -sign)
    };
    let mut stores = all
        .iter()
        .filter(|it| it.step.is_store() && each.range.step == 1);
    let point: Sum = stores.find_map(|store| all.iter().find_map(|load| meeting(store, load)))?;
    let part = |lower: Option<Sum>, upper: Option<Sum>| {
        let mut range = each.range.clone();
        range.lower.extend(lower);
        range.upper.extend(upper);
        part_of(around, each, range)
    };
    let parts = [
        part(None, Some(&point - 1)),
        part(Some(point.clone()), Some(point.clone())),
        part(Some(&point + 1), None),
    ];
    let mut loops = parts.iter().flatten().filter_map(Node::as_loop);
    loops
        .all(|part| !has_recurrence(nest, around, part))
        .then(|| parts.concat())
}

fn split_statements(
    nest: &Nest,
    around: &[Range],
    mut each: Loop,
    options: &Options,
) -> Option<Vec<Node>> {
    stamp_loop(&mut each, 1);
    let loop_of = |positions: &[usize]| {
        let mut positions = positions.to_vec();
        positions.sort_unstable();
        let body: Vec<_> = positions.iter().map(|&it| each.body[it].clone()).collect();
        let carried = each
            .carried
            .iter()
            .copied()
            .filter(|&it| mentions(&body, it))
            .collect();
        Loop {
            carried,
            ..each.with(each.range.clone(), body)
        }
    };
    // Neighbours are joined again, unless that would put a recurrence into a loop that has none.
    let mut parts: Vec<(Vec<usize>, bool)> = Vec::new();
    for cycle in cycles(nest, around, &each) {
        let waits = has_recurrence(nest, around, &loop_of(&cycle));
        match parts.last_mut() {
            Some((last, last_waits))
                if *last_waits == waits
                    && (waits
                        || !has_recurrence(
                            nest,
                            around,
                            &loop_of(&[&last[..], &cycle].concat()),
                        )) =>
            {
                last.extend(cycle);
            }
            _ => parts.push((cycle, waits)),
        }
    }
    let free: usize = parts
        .iter()
        .filter(|part| !part.1)
        .map(|part| part.0.len())
        .sum();
    let nodes: Vec<_> = parts
        .iter()
        .map(|part| Node::Loop(loop_of(&part.0)))
        .collect();
    let pays = parts.len() > 1 && (free == each.body.len() || free >= options.least);
    (pays && keeps_order(nest, around, &nodes)).then_some(nodes)
}

/// The positions in the body of `each`, grouped into the cycles of the dependence graph, with each
/// cycle after those that it depends on.
fn cycles(nest: &Nest, around: &[Range], each: &Loop) -> Vec<Vec<usize>> {
    let (count, node) = (each.body.len(), |position: usize| {
        &each.body[position..=position]
    });
    let mut precedes = vec![vec![false; count]; count];
    for scalar in assigned(&each.body) {
        let users: Vec<_> = (0..count)
            .filter(|&it| mentions(node(it), scalar))
            .collect();
        for pair in users.windows(2) {
            (precedes[pair[0]][pair[1]], precedes[pair[1]][pair[0]]) = (true, true);
        }
    }
    let inside = within(around, &each.range);
    let (across, at_once) = (
        Dependences::new(nest, around),
        Dependences::new(nest, &inside),
    );
    let (in_loop, in_body) = (references_of(each), references(&each.body));
    let owners: Vec<_> = (0..count)
        .flat_map(|it| vec![it; references(node(it)).len()])
        .collect();
    for (a, &from) in owners.iter().enumerate() {
        for (b, &to) in owners.iter().enumerate() {
            precedes[from][to] = precedes[from][to]
                || from < to && at_once.may_conflict(&in_body[a], &in_body[b])
                || across.is_carried(&in_loop[a], &in_loop[b]);
        }
    }
    // After Warshall's closure, a statement has more ancestors than one in an earlier cycle does.
    for via in 0..count {
        precedes[via][via] = true;
        let onward = precedes[via].clone();
        for row in precedes.iter_mut().filter(|row| row[via]) {
            for (cell, &reaches) in row.iter_mut().zip(&onward) {
                *cell |= reaches;
            }
        }
    }
    let leader =
        |position: usize| (0..count).find(|&it| precedes[it][position] && precedes[position][it]);
    let ancestors = |position: usize| (0..count).filter(|&it| precedes[it][position]).count();
    let mut order: Vec<_> = (0..count)
        .map(|it| ((ancestors(it), leader(it)), it))
        .collect();
    order.sort_unstable();
    let groups = order.chunk_by(|a, b| a.0 == b.0);
    groups
        .map(|group| group.iter().map(|it| it.1).collect())
        .collect()
}
