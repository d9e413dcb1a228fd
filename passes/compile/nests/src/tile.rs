//! The `tile` pass, or loop blocking: works on one block of an array for as long as that is needed,
//! while it is in the cache.
//!
//! ```text
//!   for (i…)                                   for (kk…; kk += 64) for (jj…; jj += 512)
//!     for (k…)                           =>      for (i…)
//!       for (j…)                                   for (k = kk…) for (j = jj…)
//!         c[i][j] += a[i][k] * b[k][j];              c[i][j] += a[i][k] * b[k][j];
//! ```
//!
//! Here each `i` reads all of `b`, so the two loops that walk through `b` are tiled. A pair of loops
//! is also tiled where the inner one goes down a column, as in a transposition, so that the next
//! column finds its cache lines still there.

use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::Function;

use crate::driver::{Wanted, edit_nests};
use crate::lift::Refusal;
use crate::locality::{LINE, Stride};
use crate::order::{keeps_order, stamp_loop};
use crate::reshape::{exchange, restrict, strip_mine};
use crate::tree::{Loop, Nest, Node, Range, references_of, replace_loops, shared_scalars, within};

ssa_pass!(
    "tile",
    "Loop tiling: works on one block of an array while it is in the cache",
    run,
    Options
);

options! {
    /// An array that is known to have no more bytes than this needs no tiling.
    cache: u32 = 256 << 10,
    /// The rows of a tile.
    rows: u16 = 48,
    /// The bytes of each row.
    row_bytes: u16 = 4096,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    edit_nests(function, cx, &Wanted::NESTS, |nest, body| {
        tile_all(nest, &[], body, cx.options)
    });
}

fn tile_all(nest: &mut Nest, around: &[Range], nodes: &mut Vec<Node>, options: &Options) {
    replace_loops(nodes, &mut |mut each| {
        for position in 0..each.body.len() {
            let Some(sizes) = each.body[position]
                .as_loop()
                .and_then(|it| sizes(&each, it, options))
            else {
                continue;
            };
            let name = nest.describe(each.var());
            match tile(nest, around, each.clone(), position, &sizes) {
                Ok([mut before, tiled, mut after]) => {
                    let shape: Vec<_> = sizes.iter().map(i128::to_string).collect();
                    let text = format!("ran {name} once for each tile of {}", shape.join(" by "));
                    nest.changed(each.origin, "tiled", text);
                    tile_all(nest, around, &mut before, options);
                    tile_all(nest, around, &mut after, options);
                    return [before, tiled, after].concat();
                }
                Err(refusal) => nest.remark(
                    each.origin,
                    format!("did not tile within {name}: {refusal}"),
                ),
            }
        }
        tile_all(nest, &within(around, &each.range), &mut each.body, options);
        vec![Node::Loop(each)]
    });
}

/// The sizes of a tile for `inner`, and perhaps for the loop within it, if `outer` would reuse one.
fn sizes(outer: &Loop, inner: &Loop, options: &Options) -> Option<Vec<i128>> {
    let (rows, cache) = (i128::from(options.rows.max(1)), i128::from(options.cache));
    let is_longer = |each: &Loop, size| {
        each.range.step == 1
            && each
                .range
                .most_iterations()
                .is_none_or(|count| count > size)
    };
    if outer.range.is_short() || outer.range.step != 1 || !is_longer(inner, rows) {
        return None;
    }
    let all = references_of(inner);
    if inner.is_innermost() {
        let mut columns = all
            .iter()
            .filter(|it| it.stride(inner.var()) == Stride::Long);
        let is_large = inner
            .range
            .most_iterations()
            .is_none_or(|count| count * LINE * 8 > cache);
        let is_transposed = columns.any(|it| it.stride(outer.var()) == Stride::Unit);
        return (is_large && is_transposed && outer.body.len() == 1).then(|| vec![rows]);
    }
    let reused = all.iter().find(|it| {
        it.loops.len() == 2
            && !it.moves_with(outer.var())
            && it
                .loops
                .iter()
                .all(|each| it.moves_with(each.var()) && !each.range.is_short())
            && it.footprint().is_none_or(|bytes| bytes > cache)
    })?;
    let columns = (i128::from(options.row_bytes) / reused.step.bytes()).max(1);
    Some(match &inner.body[..] {
        [Node::Loop(row)] if is_longer(row, columns) => vec![rows, columns],
        _ => vec![rows],
    })
}

/// Tiles the loop at `position` in the body of `outer`, and those within it that `sizes` has one for.
/// Gives `outer` three times: for what comes before that loop, within the tiles, and for the rest.
pub fn tile(
    nest: &mut Nest,
    around: &[Range],
    mut outer: Loop,
    position: usize,
    sizes: &[i128],
) -> Result<[Vec<Node>; 3], Refusal> {
    stamp_loop(&mut outer, 1 + sizes.len());
    let mut before = std::mem::take(&mut outer.body);
    let after = before.split_off(position + 1);
    let mut middle = before.split_off(position);
    let carries = |each: &Loop| !each.carried.is_empty();
    if carries(&outer) || !shared_scalars(&[&before, &middle, &after]).is_empty() {
        return Err("a scalar would have to outlive a tile");
    }
    let (mut enclosing, mut tiles, mut nodes) =
        (vec![outer.range.clone()], Vec::new(), &mut middle);
    let mut busy = outer.range.clone();
    for &size in sizes {
        let Some(Node::Loop(each)) = nodes.first_mut() else {
            unreachable!("there is a loop for each size")
        };
        if carries(each) {
            return Err("a scalar would have to outlive a tile");
        }
        // The tiles cover all that the loop runs over in any iteration of those around it.
        let mut whole = each.range.clone();
        for (depth, range) in enclosing.iter().enumerate().rev() {
            let ranges = [around, &enclosing[..depth]].concat();
            whole = exchange(&ranges, range, &whole)
                .ok_or("the bounds are too steep")?
                .0;
        }
        enclosing.push(each.range.clone());
        tiles.push(strip_mine(nest, &whole, &mut each.range, size));
        // In a triangular nest, some iterations of `outer` have nothing to do in this tile.
        for lower in &each.range.lower {
            for room in each.range.upper.iter().map(|upper| upper - lower) {
                if !enclosing[1..].iter().any(|range| room.has(range.var)) {
                    restrict(&mut busy, &room);
                }
            }
        }
        nodes = &mut each.body;
    }
    let [before, after] = [before, after].map(|body| match body.is_empty() {
        true => body,
        false => vec![Node::Loop(outer.with(outer.range.clone(), body))],
    });
    busy.simplify(&tiles);
    let mut tiled = vec![Node::Loop(outer.with(busy, middle))];
    for range in tiles.into_iter().rev() {
        tiled = vec![Node::Loop(outer.with(range, tiled))];
    }
    let parts = [before, tiled, after];
    keeps_order(nest, around, &parts.concat())
        .then_some(parts)
        .ok_or("a dependence forbids it")
}
