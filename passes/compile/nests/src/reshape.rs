//! The arithmetic on the bounds of loops that the transforms share. Nothing here asks whether an
//! edit is legal.

use crate::sum::Sum;
use crate::tree::{Loop, Nest, Node, Range, domain, substituted, within};

/// The ranges that cover the same iterations as `outer` and `inner` with `inner`'s variable
/// outermost. A bound of `inner` that names `outer`'s variable becomes a bound of that variable.
pub fn exchange(around: &[Range], outer: &Range, inner: &Range) -> Option<(Range, Range)> {
    let (mut new_outer, mut new_inner) = (inner.clone(), outer.clone());
    if !inner.depends_on(outer.var) {
        return Some((new_outer, new_inner));
    }
    if outer.step != 1 || inner.step != 1 {
        return None;
    }
    new_outer.lower.retain(|bound| !bound.has(outer.var));
    new_outer.upper.retain(|bound| !bound.has(outer.var));
    for constraint in inner.constraints().filter(|it| it.has(outer.var)) {
        restrict(&mut new_inner, &constraint)?;
    }
    // Where one of these cannot be a bound, the inner loop is just empty.
    for lower in &new_inner.lower {
        for upper in &new_inner.upper {
            restrict(&mut new_outer, &(upper - lower));
        }
    }
    if new_outer.lower.is_empty() || new_outer.upper.is_empty() {
        return None;
    }
    new_outer.simplify(around);
    new_inner.simplify(&within(around, &new_outer));
    Some((new_outer, new_inner))
}

/// Makes `constraint` a bound of `range`, if its variable has the coefficient 1 or -1 there.
pub fn restrict(range: &mut Range, constraint: &Sum) -> Option<()> {
    let rest = constraint.without(range.var);
    match constraint.slope(range.var).as_number()? {
        1 => range.lower.push(-rest),
        -1 => range.upper.push(rest),
        _ => return None,
    }
    Some(())
}

/// Strip-mining: a loop over `whole` in steps of `length`. `each`, which lies within `whole`, is cut
/// down to one of those steps.
pub fn strip_mine(nest: &mut Nest, whole: &Range, each: &mut Range, length: i128) -> Range {
    let var = nest.add_tile_index(each.var);
    each.lower.retain(|bound| !whole.lower.contains(bound));
    each.lower.push(var.into());
    each.upper.push(Sum::from(var) + (length - 1));
    Range {
        var,
        step: length,
        ..whole.clone()
    }
}

/// The same iterations, each with its variable `by` greater.
pub fn shifted(each: &Loop, by: i128) -> Loop {
    let range = each.range.shifted(by);
    let body = substituted(&each.body, range.var, &(Sum::from(range.var) - by));
    Loop {
        carried: each.carried.clone(),
        ..each.with(range, body)
    }
}

/// The iterations that several loops have in common, and what each has before and after those.
pub struct Alignment {
    pub common: Range,
    pub before: Vec<Vec<Node>>,
    pub after: Vec<Vec<Node>>,
}

/// Aligns loops of one variable that differ in at most one bound on each side, and there by numbers.
pub fn align(around: &[Range], loops: &[Loop]) -> Option<Alignment> {
    let first = &loops[0].range;
    let lower = tightest(loops.iter().map(|each| &each.range.lower).collect(), 1)?;
    let upper = tightest(loops.iter().map(|each| &each.range.upper).collect(), -1)?;
    if loops
        .iter()
        .any(|each| each.range.step != first.step || each.resumes)
        || first.step != 1 && (lower.is_some() || upper.is_some())
    {
        return None;
    }
    let mut common = first.clone();
    for (bounds, tightest) in [(&mut common.lower, &lower), (&mut common.upper, &upper)] {
        if let Some((position, bound)) = tightest {
            bounds[*position] = bound.clone();
        }
    }
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for each in loops {
        before.push(lower.as_ref().map_or(Vec::new(), |(_, start)| {
            let mut range = each.range.clone();
            range.upper.push(start - 1);
            part_of(around, each, range)
        }));
        after.push(upper.as_ref().map_or(Vec::new(), |(_, last)| {
            let mut range = each.range.clone();
            range.lower.push(last + 1);
            range
                .lower
                .extend(lower.iter().map(|(_, start)| start.clone()));
            part_of(around, each, range)
        }));
    }
    Some(Alignment {
        common,
        before,
        after,
    })
}

/// The one position at which `lists` differ, if they do, and the greatest bound there times `sign`.
fn tightest(lists: Vec<&Vec<Sum>>, sign: i128) -> Option<Option<(usize, Sum)>> {
    let (first, mut found) = (lists[0], None);
    if lists.iter().any(|list| list.len() != first.len()) {
        return None;
    }
    for (position, bound) in first.iter().enumerate() {
        let distances = lists
            .iter()
            .map(|list| Some(list[position].distance_from(bound)? * sign));
        let distances: Vec<_> = distances.collect::<Option<_>>()?;
        if distances.iter().any(|&distance| distance != 0) {
            let tightest = bound + distances.into_iter().max()? * sign;
            if found.replace((position, tightest)).is_some() {
                return None;
            }
        }
    }
    Some(found)
}

/// The iterations of `each` that are in `range`: as nothing, as a few bodies, or as a loop.
pub fn part_of(around: &[Range], each: &Loop, mut range: Range) -> Vec<Node> {
    if range.most_iterations() == Some(0) || !domain(&within(around, &range)).may_hold() {
        return Vec::new();
    }
    range.simplify(around);
    match (&range.lower[..], &range.upper[..], range.most_iterations()) {
        ([first], [_], Some(count @ ..4)) if count == 1 || each.is_innermost() => (0..count)
            .flat_map(|number| substituted(&each.body, range.var, &(first + number)))
            .collect(),
        _ => vec![Node::Loop(Loop {
            range,
            ..each.clone()
        })],
    }
}
