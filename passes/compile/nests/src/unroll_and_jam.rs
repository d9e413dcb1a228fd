//! The `unroll-and-jam` pass: unrolls an outer loop, and fuses the copies of the loops within it.
//!
//! ```text
//!   for (i…; i++)                              for (i…; i += 2)
//!     for (j…)                           =>      for (j…) {
//!       y[i] += a[i][j] * x[j];                    y[i] += a[i][j] * x[j];
//!                                                  y[i + 1] += a[i + 1][j] * x[j];
//!                                                }
//! ```
//!
//! That pays in two ways. What all the copies access, as `x[j]` here, is loaded once. And where each
//! iteration waits for the last, as in this sum, the processor gets several chains to work on.
//! If a row needs what lies ahead in the row before it, each copy runs one iteration behind the last.
//!
//! `gvn`, `licm`, `promote-memory` and `dse` then remove the repeated accesses. To let them, each
//! innermost loop gets `restrict` numbers of its own, so this is the last of the passes on nests.

use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::Function;
use rustc_hash::FxHashMap;

use crate::driver::{Wanted, edit_nests};
use crate::lift::Refusal;
use crate::locality::{alias_sets, has_recurrence};
use crate::order::{keeps_order, stamp};
use crate::reshape::{Alignment, align, shifted};
use crate::sum::Sum;
use crate::tree::{
    Loop, Nest, Node, Operand, Range, Reference, assigned, innermost_loops, references,
    replace_loops, steps, substituted, visit_mut, within,
};

ssa_pass!(
    "unroll-and-jam",
    "Unroll-and-jam: runs several iterations of an outer loop in one pass of the inner loop",
    run,
    Options
);

options! {
    /// The most copies of the loop just around an innermost one.
    factor: u8 = 4,
    /// The most copies of the loop around that.
    outer_factor: u8 = 2,
    /// The most instructions, apart from those for addresses, of an innermost loop with all its copies.
    size: usize = 128,
    /// The most values that it may keep in registers throughout.
    registers: usize = 12,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let wanted = Wanted {
        numbers_each_loop: true,
        ..Wanted::NESTS
    };
    edit_nests(function, cx, &wanted, |nest, body| {
        jam_all(nest, &[], body, cx.options)
    });
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gain {
    Reuse,
    Chains,
}

fn jam_all(nest: &mut Nest, around: &[Range], nodes: &mut Vec<Node>, options: &Options) {
    replace_loops(nodes, &mut |mut each| {
        let (name, mut remainder) = (nest.describe(each.var()), None);
        if let Some((gain, factor)) = choose(nest, around, &each, options) {
            let mut jammed = jam(nest, around, &each, factor, 0, gain);
            if jammed.is_err() && gain == Gain::Chains && each.height() == 2 {
                jammed = jam(nest, around, &each, factor, 1, gain).or(jammed);
            }
            match jammed {
                Ok(jammed) => {
                    let purpose = match gain {
                        Gain::Reuse => "which share what they load",
                        Gain::Chains => "which need not wait for each other",
                    };
                    let text = format!("ran {factor} iterations of {name} side by side, {purpose}");
                    nest.changed(each.origin, "jammed", text);
                    let is_even = each.range.bounds().count() == 2
                        && each
                            .range
                            .most_iterations()
                            .is_some_and(|count| count % factor == 0);
                    let original = std::mem::replace(&mut each, jammed);
                    remainder = (!is_even).then_some(Loop {
                        resumes: true,
                        ..original
                    });
                }
                Err(refusal) => {
                    nest.remark(each.origin, format!("did not unroll {name}: {refusal}"))
                }
            }
        }
        jam_all(nest, &within(around, &each.range), &mut each.body, options);
        [each]
            .into_iter()
            .chain(remainder)
            .map(Node::Loop)
            .collect()
    });
}

/// What jamming `each` would gain, and how many copies fit.
fn choose(nest: &Nest, around: &[Range], each: &Loop, options: &Options) -> Option<(Gain, i128)> {
    let mut factor = usize::from(match each.height() {
        2 => options.factor,
        3 => options.outer_factor,
        _ => return None,
    });
    if each.range.step != 1 || each.range.is_short() || steps(&each.body).len() > 2 * options.size {
        return None;
    }
    let mut gain = None;
    for (inner, ranges) in innermost_loops(&each.body, &within(around, &each.range)) {
        // Such as the corner that jamming a triangular nest leaves.
        if inner.range.is_short() {
            continue;
        }
        let all = references(&inner.body);
        let is_held = |&position: &usize| {
            let (it, earlier) = (&all[position], &all[..position]);
            !it.moves_with(inner.var()) && !earlier.iter().any(|other| other.is_same_element(it))
        };
        let held = (0..all.len())
            .filter(is_held)
            .filter(|&it| all[it].moves_with(each.var()))
            .count();
        factor = factor
            .min(options.size / steps(&inner.body).len().max(1))
            .min(options.registers / (held + inner.carried.len()).max(1));
        // The next iteration accesses it too, or a stencil has it as a neighbour there.
        let is_shared = |it: &Reference| {
            let next = &it.element.offset + it.element.offset.slope(each.var());
            it.moves_with(inner.var())
                && (all.iter()).any(|other| {
                    other.element.array == it.element.array && other.element.offset == next
                })
        };
        if each.height() == 2 && has_recurrence(nest, &ranges, inner) {
            gain = Some(Gain::Chains);
        } else if all.iter().any(is_shared) && ranges.len() + 1 == around.len() + each.height() {
            gain = gain.max(Some(Gain::Reuse));
        }
    }
    Some((gain?, factor as i128)).filter(|_| factor > 1)
}

/// The loop that does `factor` iterations of `each` at once, for as long as that many are left. In
/// the inner loops, each copy runs `lag` iterations behind the one before.
fn jam(
    nest: &mut Nest,
    around: &[Range],
    each: &Loop,
    factor: i128,
    lag: i128,
    gain: Gain,
) -> Result<Loop, Refusal> {
    if !each.carried.is_empty() {
        return Err("it carries a scalar from one iteration to the next");
    }
    let upper = each
        .range
        .upper
        .iter()
        .map(|bound| bound - (factor - 1))
        .collect();
    let range = Range {
        upper,
        step: factor,
        ..each.range.clone()
    };
    let copy = |number: i128| {
        let mut copy = substituted(&each.body, each.var(), &(Sum::from(each.var()) + number));
        rename_scalars(nest, &mut copy);
        stamp(&mut copy, &[number.into()]);
        for node in &mut copy {
            if let (Node::Loop(inner), 1..) = (node, lag) {
                *inner = shifted(inner, number * lag);
            }
        }
        copy
    };
    let inside = within(around, &range);
    let body =
        merge(&inside, (0..factor).map(copy).collect()).ok_or("the inner loops differ too much")?;
    if !keeps_order(nest, &inside, &body) {
        return Err("a dependence forbids it");
    }
    // Nothing is shared, and no vectors can be used, if the copies may write what the others read.
    let doubts = |(inner, ranges): (&Loop, Vec<Range>)| {
        let (all, sets) = (references(&inner.body), alias_sets(nest, &ranges, inner));
        (0..all.len()).any(|it| !all[it].is_same_element(&all[sets[it]]))
    };
    if gain == Gain::Reuse && innermost_loops(&body, &inside).into_iter().any(doubts) {
        return Err("its iterations may touch the same elements");
    }
    Ok(each.with(range, body))
}

/// Gives `nodes` their own copy of each scalar that they assign.
fn rename_scalars(nest: &mut Nest, nodes: &mut [Node]) {
    let mut renamed = FxHashMap::default();
    for old in assigned(nodes) {
        let (ty, name) = nest.scalars[old.0];
        renamed.insert(old, nest.add_scalar(ty, name));
    }
    let rename = |scalar: &mut _| *scalar = *renamed.get(scalar).unwrap_or(scalar);
    visit_mut(nodes, &mut |node| {
        for operand in node.operands_mut() {
            if let Operand::Scalar(scalar) = operand {
                rename(scalar);
            }
        }
        match node {
            Node::Step(step) => step.result.iter_mut().for_each(rename),
            Node::Loop(each) => each.carried.iter_mut().for_each(rename),
            Node::If(_) => {}
        }
    });
}

/// Fuses the matching loops of `copies`. What lies between those runs one copy after the other.
fn merge(around: &[Range], copies: Vec<Vec<Node>>) -> Option<Vec<Node>> {
    let (mut merged, mut waiting) = (Vec::new(), vec![Vec::new(); copies.len()]);
    for position in 0..copies[0].len() {
        let loops = copies.iter().map(|copy| copy[position].as_loop().cloned());
        let Some(loops) = loops.collect::<Option<Vec<_>>>() else {
            for (waiting, copy) in waiting.iter_mut().zip(&copies) {
                waiting.push(copy[position].clone());
            }
            continue;
        };
        let Alignment {
            common,
            before,
            after,
        } = align(around, &loops)?;
        for (waiting, before) in std::mem::replace(&mut waiting, after)
            .into_iter()
            .zip(before)
        {
            merged.extend(waiting.into_iter().chain(before));
        }
        let mut fused = loops[0].with(common, Vec::new());
        fused.carried = loops.iter().flat_map(|each| each.carried.clone()).collect();
        fused.body = merge(
            &within(around, &fused.range),
            loops.into_iter().map(|each| each.body).collect(),
        )?;
        merged.push(Node::Loop(fused));
    }
    merged.extend(waiting.into_iter().flatten());
    Some(merged)
}
