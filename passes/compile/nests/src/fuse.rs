//! The `fuse` pass: makes one loop of several that follow each other over the same arrays, so that
//! each part of an array comes into the cache once.
//!
//! ```text
//!   for (i = 1; i < n; i++) row(b[i], a[i - 1], a[i], a[i + 1]);
//!   for (i = 1; i < n; i++) row(a[i], b[i - 1], b[i], b[i + 1]);
//! ```
//!
//! Here the second loop needs the row after its own, so it runs one iteration behind the first.
//! The iterations that the loops then do not have in common are peeled off.

use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::Function;

use crate::driver::{Wanted, edit_nests, next_loop};
use crate::lift::Refusal;
use crate::locality::{Stride, has_recurrence};
use crate::order::{keeps_order, stamp};
use crate::reshape::{Alignment, align, shifted};
use crate::tree::{
    Loop, Nest, Node, Range, Reference, references_of, replace_loops, shared_scalars, steps,
    substituted, within,
};

ssa_pass!(
    "fuse",
    "Loop fusion: makes one loop of several that walk through the same arrays",
    run,
    Options
);

options! {
    /// Loops are not fused for an array that is known to have no more bytes than this.
    cache: u32 = 256 << 10,
    /// The most iterations that one loop may run behind the one before it.
    lag: u8 = 2,
    /// The most instructions, apart from those for addresses, of a fused loop.
    size: usize = 128,
}

/// The most iterations that are peeled off one end of a loop.
const PEELED: i128 = 4;

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let wanted = Wanted {
        loops: |function, each| {
            let loops = function.loops();
            let mut inside = loops
                .blocks(each)
                .iter()
                .filter_map(|&block| loops.headed_by(block));
            inside.any(|inner| next_loop(function, inner).is_some())
        },
        in_a_row: 4,
        ..Wanted::NESTS
    };
    edit_nests(function, cx, &wanted, |nest, body| {
        fuse_all(nest, &[], body, cx.options)
    });
}

fn fuse_all(nest: &mut Nest, around: &[Range], nodes: &mut Vec<Node>, options: &Options) {
    let mut rest = std::mem::take(nodes).into_iter().peekable();
    while let Some(node) = rest.next() {
        let Node::Loop(first) = node else {
            nodes.push(node);
            continue;
        };
        let (mut fused, mut group, mut lag) = (vec![Node::Loop(first.clone())], vec![first], 0);
        while let Some(Node::Loop(next)) = rest.peek()
            && is_worth_fusing(nest, around, &group, next, options)
        {
            let most = if next.is_innermost() {
                0
            } else {
                options.lag.into()
            };
            let mut outcome = Err("");
            for more in 0..=most {
                outcome = fuse(nest, around, &group, next, lag + more);
                if outcome.is_ok() {
                    lag += more;
                    break;
                }
            }
            match outcome {
                Ok(outcome) => (group, fused) = outcome,
                Err(refusal) => {
                    nest.remark(
                        next.origin,
                        format!("did not fuse this loop with the one before: {refusal}"),
                    );
                    break;
                }
            }
            let behind = if lag == 0 {
                String::new()
            } else {
                format!(", with a lag of {lag}")
            };
            nest.changed(
                next.origin,
                "fused",
                format!("fused this loop with the one before{behind}"),
            );
            rest.next();
        }
        nodes.extend(fused);
    }
    replace_loops(nodes, &mut |mut each| {
        fuse_all(nest, &within(around, &each.range), &mut each.body, options);
        vec![Node::Loop(each)]
    });
}

/// Whether `next` goes through a large array in step with a loop of `group`, and fusing would spoil
/// none of them for a better transform.
fn is_worth_fusing(
    nest: &Nest,
    around: &[Range],
    group: &[Loop],
    next: &Loop,
    options: &Options,
) -> bool {
    let all = || group.iter().chain([next]);
    let is_streaming = |each: &Loop| {
        let is_in_order = |it: &Reference| {
            let innermost = it.loops[it.loops.len() - 1].var();
            it.stride(innermost) < Stride::Long && (it.moves_with(each.var()) || it.loops.len() < 3)
        };
        references_of(each).iter().all(is_in_order)
    };
    let is_simple = |each: &Loop| {
        each.body.iter().all(|node| matches!(node, Node::Step(_)))
            && !has_recurrence(nest, around, each)
    };
    let shares_array = |earlier: &Loop| {
        let theirs = references_of(earlier);
        references_of(next).iter().any(|own| {
            let slope = own.element.offset.slope(next.var());
            own.moves_with(next.var())
                && own
                    .footprint()
                    .is_none_or(|bytes| bytes > options.cache.into())
                && (theirs.iter()).any(|it| {
                    it.element.array == own.element.array
                        && it.element.offset.slope(earlier.var()) == slope
                })
        })
    };
    all().all(|each| each.height() == next.height() && !each.range.is_short() && is_streaming(each))
        && all().map(|each| steps(&each.body).len()).sum::<usize>() <= options.size
        && group.iter().any(shares_array)
        && (!next.is_innermost() || around.is_empty() && all().all(is_simple))
}

/// The loops of `group` and then `next`, all with one variable, and the code that runs them together.
fn fuse(
    nest: &Nest,
    around: &[Range],
    group: &[Loop],
    next: &Loop,
    lag: i128,
) -> Result<(Vec<Loop>, Vec<Node>), Refusal> {
    let var = group[0].var();
    let body = substituted(&next.body, next.var(), &var.into());
    let renamed = Loop {
        range: Range {
            var,
            ..next.range.clone()
        },
        body,
        ..next.clone()
    };
    let mut loops = [group, &[shifted(&renamed, lag)]].concat();
    for (number, each) in (0..).zip(&mut loops) {
        stamp(&mut each.body, &[i128::into(number)]);
    }
    let bodies: Vec<_> = loops.iter().map(|each| &each.body[..]).collect();
    if !shared_scalars(&bodies).is_empty() {
        return Err("it needs a result of that loop");
    }
    let is_near = |each: &Loop| {
        let mut pairs = each.range.bounds().zip(loops[0].range.bounds());
        pairs.all(|(own, other)| {
            own.distance_from(other)
                .is_some_and(|it| it.abs() <= PEELED)
        })
    };
    let aligned = align(around, &loops).filter(|_| loops.iter().all(is_near));
    let Alignment {
        common,
        before,
        after,
    } = aligned.ok_or("their bounds differ")?;
    let mut fused = loops[0].with(common, bodies.concat());
    fused.carried = loops.iter().flat_map(|each| each.carried.clone()).collect();
    if fused.is_innermost() && has_recurrence(nest, around, &fused) {
        return Err("its iterations would have to wait for each other");
    }
    let nodes = [before.concat(), vec![Node::Loop(fused)], after.concat()].concat();
    keeps_order(nest, around, &nodes)
        .then_some((loops, nodes))
        .ok_or("a dependence forbids it")
}
