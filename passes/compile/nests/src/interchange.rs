//! The `interchange` pass: moves inwards the loop that walks along the rows of the arrays.
//!
//! ```text
//!   for (j…) {                                 for (j…) c[j] = 0;
//!     s = 0;                                   for (k…)
//!     for (k…) s += a[k] * b[k][j];      =>      for (j…) c[j] += a[k] * b[k][j];
//!     c[j] = s;
//!   }
//! ```
//!
//! A loop moves in if fewer accesses then cross cache lines, or if it can take the place of an
//! innermost loop whose iterations wait for each other. That is how an outer loop is vectorised.
//! What stands beside the inner loop is first split off, and the scalars that it shares are expanded.

use std::mem::take;

use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::Function;

use crate::checks::least;
use crate::driver::{Wanted, edit_nests};
use crate::expand::expand;
use crate::lift::Refusal;
use crate::locality::{Stride, has_recurrence, lines_touched};
use crate::order::{keeps_order, stamp_loop};
use crate::reshape::exchange;
use crate::sum::Sum;
use crate::tree::{
    Loop, Nest, Node, Range, domain, innermost_loops, references, replace_loops, shared_scalars,
    substituted, visit, within,
};

ssa_pass!(
    "interchange",
    "Loop interchange: moves inwards the loop that walks along the rows of arrays",
    run,
    Options
);

options! {
    /// How many iterations an expanded scalar is kept for, in an array on the stack.
    strip: u16 = 512,
    /// If a loop that was moved turns out to have fewer iterations than this, the original nest runs.
    least: u16 = 4,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    edit_nests(function, cx, &Wanted::NESTS, |nest, body| {
        interchange_all(nest, &[], body, cx.options)
    });
}

/// Inner loops go first, so that an outer one has to beat the best of them.
fn interchange_all(nest: &mut Nest, around: &[Range], nodes: &mut Vec<Node>, options: &Options) {
    replace_loops(nodes, &mut |mut each| {
        interchange_all(nest, &within(around, &each.range), &mut each.body, options);
        let Some(reason) = reason_to_sink(nest, around, &each, &each.body) else {
            return vec![Node::Loop(each)];
        };
        let (name, arrays) = (nest.describe(each.var()), nest.arrays.len());
        match sink(nest, around, each.clone(), options.strip.max(1).into()) {
            Ok(nodes) => {
                let span = &each.range.upper[0] - &each.range.lower[0];
                let longest = -least(&-span, around, &mut Vec::new()) + 1;
                nest.lengths.push(longest - i128::from(options.least));
                nest.changed(
                    each.origin,
                    "interchanged",
                    format!("moved {name} inwards, {reason}"),
                );
                nodes
            }
            Err(refusal) => {
                nest.arrays.truncate(arrays);
                nest.remark(
                    each.origin,
                    format!("did not move {name} inwards: {refusal}"),
                );
                vec![Node::Loop(each)]
            }
        }
    });
}

/// Why `outer` would do better than an innermost loop among `nodes`, which are a part of its body.
fn reason_to_sink(
    nest: &Nest,
    around: &[Range],
    outer: &Loop,
    nodes: &[Node],
) -> Option<&'static str> {
    if outer.range.is_short() {
        return None;
    }
    innermost_loops(nodes, &within(around, &outer.range))
        .into_iter()
        .find_map(|(inner, mut ranges)| {
            let [now, then] = [inner, outer].map(|each| lines_touched(&inner.body, each.var()));
            let all = references(&inner.body);
            if inner.range.is_short()
                || outer.range.step != 1
                || !all.iter().any(|it| it.moves_with(outer.var()))
            {
                return None;
            }
            if then < now {
                return Some("so that it walks along rows");
            }
            if all.iter().any(|it| it.stride(outer.var()) > Stride::Unit)
                || !has_recurrence(nest, &ranges, inner)
            {
                return None;
            }
            ranges.remove(around.len());
            ranges.push(inner.range.clone());
            let moved = outer.with(outer.range.clone(), inner.body.clone());
            (!has_recurrence(nest, &ranges, &moved))
                .then_some("where its iterations are independent")
        })
}

/// Moves `each` into those loops of its body where it does better, as far in as it goes.
pub fn sink(
    nest: &mut Nest,
    around: &[Range],
    mut each: Loop,
    strip: i128,
) -> Result<Vec<Node>, Refusal> {
    if !each.carried.is_empty() {
        return Err("it carries a scalar from one iteration to the next");
    }
    let gains =
        |node: &&Node| reason_to_sink(nest, around, &each, std::slice::from_ref(node)).is_some();
    let targets: Vec<_> = each
        .body
        .iter()
        .filter(gains)
        .filter_map(Node::as_loop)
        .map(Loop::var)
        .collect();
    let is_target = |node: &Node| node.as_loop().is_some_and(|it| targets.contains(&it.var()));
    let stay_together = |a: &Node, b: &Node| !is_target(a) && !is_target(b);

    let shared = shared_scalars(&each.body.chunk_by(stay_together).collect::<Vec<_>>());
    let mut strips = None;
    expand(nest, around, &mut each, &shared, (strip, &mut strips))
        .ok_or("its scalars cannot be expanded")?;
    let around = &[around, strips.as_slice()].concat();
    stamp_loop(&mut each, 2);
    let body = take(&mut each.body);
    let parts: Vec<_> = body.chunk_by(stay_together).collect();

    let arrange = |embeds: bool| {
        let (mut nodes, mut parts) = (Vec::new(), parts.iter().peekable());
        while let Some(part) = parts.next() {
            match part {
                [node @ Node::Loop(inner)] if is_target(node) => {
                    if embeds
                        && let Some(after) = parts.peek().filter(|it| !is_target(&it[0]))
                        && let Some(loops) = embed(around, &each, inner, after)
                    {
                        parts.next();
                        nodes.extend(loops);
                        continue;
                    }
                    let (outside, inside) = exchange(around, &each.range, &inner.range)?;
                    let sunk = Node::Loop(each.with(inside, inner.body.clone()));
                    nodes.push(Node::Loop(inner.with(outside, vec![sunk])));
                }
                _ => nodes.push(Node::Loop(each.with(each.range.clone(), part.to_vec()))),
            }
        }
        Some(nodes)
    };
    let is_legal = |nodes: &Vec<Node>| keeps_order(nest, around, nodes);
    let is_triangular = body
        .iter()
        .filter_map(Node::as_loop)
        .any(|it| it.range.depends_on(each.var()));
    let mut nodes = Some(arrange(false).ok_or("the bounds cannot be exchanged")?)
        .filter(is_legal)
        .or_else(|| is_triangular.then(|| arrange(true))?.filter(is_legal))
        .ok_or("a dependence forbids it")?;

    for node in nodes.iter_mut().filter(|node| is_target(node)) {
        let Node::Loop(outside) = node else { continue };
        let (ranges, mut outcome) = (within(around, &outside.range), Ok(()));
        replace_loops(&mut outside.body, &mut |inside| {
            if inside.var() != each.var() || inside.is_innermost() {
                return vec![Node::Loop(inside)];
            }
            sink(nest, &ranges, inside, strip).unwrap_or_else(|refusal| {
                outcome = Err(refusal);
                Vec::new()
            })
        });
        outcome?;
    }
    Ok(match strips {
        Some(strips) => vec![Node::Loop(each.with(strips, nodes))],
        None => nodes,
    })
}

/// Exchanges a triangular pair, where later iterations of `outer` need what follows `inner`:
///
/// ```text
///   for (j = 0; j < n; j++) {                 for (k = 0; k < n; k++) {
///     for (k = 0; k < j; k++) S(j, k);   =>     T(k);
///     T(j);                                     for (j = k + 1; j < n; j++) S(j, k);
///   }                                         }
/// ```
///
/// If `k` begins before `j` does, a rectangular nest comes first for those values.
fn embed(around: &[Range], outer: &Loop, inner: &Loop, after: &[Node]) -> Option<Vec<Node>> {
    let (j, k) = (outer.var(), inner.var());
    let ([first], [last], [inner_first]) = (
        &outer.range.lower[..],
        &inner.range.upper[..],
        &inner.range.lower[..],
    ) else {
        return None;
    };
    let lead = last.without(j) + 1;
    let diagonal = first + &lead;
    // An earlier interchange may have left another loop with the same variable.
    let mut is_shadowed = false;
    visit(after, &mut |node| {
        is_shadowed |= node.as_loop().is_some_and(|it| it.var() == k)
    });
    if is_shadowed
        || last.slope(j).as_number() != Some(1)
        || inner_first.has(j)
        || (outer.range.step, inner.range.step) != (1, 1)
        || !domain(around).implies(&(&diagonal - inner_first))
    {
        return None;
    }
    let nest_of = |lower: Vec<Sum>, upper, before: Vec<Node>, first_j| {
        let inside = Range {
            lower: vec![first_j],
            ..outer.range.clone()
        };
        let sunk = Node::Loop(outer.with(inside, inner.body.clone()));
        let body = before.into_iter().chain([sunk]).collect();
        Node::Loop(inner.with(
            Range {
                var: k,
                lower,
                upper,
                step: 1,
            },
            body,
        ))
    };
    let mut nodes = Vec::new();
    if diagonal != *inner_first {
        nodes.push(nest_of(
            vec![inner_first.clone()],
            vec![&diagonal - 1],
            Vec::new(),
            first.clone(),
        ));
    }
    let finished = Sum::from(k) - &lead;
    let upper = outer
        .range
        .upper
        .iter()
        .map(|bound| bound + &lead)
        .collect();
    nodes.push(nest_of(
        vec![diagonal],
        upper,
        substituted(after, j, &finished),
        finished + 1,
    ));
    Some(nodes)
}
