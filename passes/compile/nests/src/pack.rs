//! The `pack` pass, or copy optimisation: turns tiles of an array over, so that a product of rows with
//! rows can use vectors.
//!
//! ```text
//!   for (i…)                                   for (kk…) for (jj…) {
//!     for (j…)                           =>      for (j = jj…) for (k = kk…) t[k][j] = b[j][k];
//!       for (k…)                                 for (i…) for (k = kk…) for (j = jj…)
//!         c[i][j] += a[i][k] * b[j][k];            c[i][j] += a[i][k] * t[k][j];
//!                                              }
//! ```
//!
//! No order of these loops is good. Along `k`, each sum waits for the last, and along `j`, `b` is read
//! down a column. The copy costs little, since every `i` uses it.

use callpipe_analysis::{PassContext, options, ssa_pass};
use callpipe_ir::{Access, Detail, Function, Op};

use crate::driver::{Wanted, edit_nests};
use crate::expand::store_frozen;
use crate::interchange::sink;
use crate::lift::Refusal;
use crate::locality::{Stride, has_recurrence};
use crate::sum::{Sum, Var};
use crate::tile::tile;
use crate::tree::{
    Array, Assumption, Base, Element, Loop, Nest, Node, Range, Reference, Step, references,
    replace_loops, visit_mut, within,
};

ssa_pass!(
    "pack",
    "Array packing: copies tiles of an array in transposed order, so that they are read along rows",
    run,
    Options
);

options! {
    /// The bytes of the stack that the copies of one nest may take.
    stack: u16 = 32 << 10,
    /// The bytes of each row of a copy.
    row_bytes: u16 = 1024,
    /// If a copy turns out to be used fewer times than this, the original nest runs.
    uses: u16 = 4,
}

fn run(function: &mut Function, cx: &PassContext<Options>) {
    let wanted = Wanted {
        loops: |function, each| function.loops().height(each) > 2,
        ..Wanted::NESTS
    };
    edit_nests(function, cx, &wanted, |nest, body| {
        pack_all(nest, &[], body, cx.options)
    });
}

fn pack_all(nest: &mut Nest, around: &[Range], nodes: &mut Vec<Node>, options: &Options) {
    replace_loops(nodes, &mut |mut each| {
        let product =
            (0..each.body.len()).find_map(|position| Product::find(nest, around, &each, position));
        if let Some(product) = product {
            let (name, arrays) = (nest.describe(each.var()), nest.arrays.len());
            match product.pack(nest, around, each.clone(), options) {
                Ok([before, tiled, mut after]) => {
                    let text =
                        format!("ran {name} on transposed copies of the tiles that it reads");
                    nest.changed(each.origin, "packed", text);
                    pack_all(nest, around, &mut after, options);
                    return [before, tiled, after].concat();
                }
                Err(refusal) => {
                    nest.arrays.truncate(arrays);
                    nest.remark(
                        each.origin,
                        format!("did not copy tiles for {name}: {refusal}"),
                    );
                }
            }
        }
        pack_all(nest, &within(around, &each.range), &mut each.body, options);
        vec![Node::Loop(each)]
    });
}

/// A pair of loops, in either order, at `position` in the body of a third.
struct Product {
    position: usize,
    /// The loop that is summed over: `k`.
    summed: Var,
    /// The loop that is to be innermost: `j`.
    across: Var,
    /// A load of each element that is to be copied.
    loads: Vec<Step>,
}

impl Product {
    fn find(nest: &Nest, around: &[Range], outer: &Loop, position: usize) -> Option<Self> {
        let middle = outer.body[position].as_loop()?;
        let [inner] = middle.children().collect::<Vec<_>>()[..] else {
            return None;
        };
        // A copy must read only what the original is sure to. So no load is under a condition, and of
        // all the bounds only one, of `across`, depends on another of the three loops.
        let ranges = [outer, middle, inner].map(|each| &each.range);
        let bounds = ranges.iter().flat_map(|range| range.bounds());
        if !inner.body.iter().all(|node| matches!(node, Node::Step(_)))
            || ranges
                .iter()
                .any(|range| range.step != 1 || range.is_short())
            || outer
                .range
                .bounds()
                .any(|bound| bound.indices().next().is_some())
            || inner.range.depends_on(middle.var())
            || bounds.filter(|bound| bound.has(outer.var())).count() > 1
        {
            return None;
        }
        let all = references(&inner.body);
        let inside = within(&within(around, &outer.range), &middle.range);
        let (summed, across) = match all
            .iter()
            .any(|it| it.step.is_store() && it.moves_with(inner.var()))
        {
            true => (middle, inner),
            false if has_recurrence(nest, &inside, inner) => (inner, middle),
            false => return None,
        };
        let can_copy = |it: &Reference| {
            !nest.arrays[it.element.array].is_written
                && !it.moves_with(outer.var())
                && it.stride(summed.var()) == Stride::Unit
                && matches!(it.step.bytes(), 4 | 8)
        };
        let mut loads: Vec<Step> = Vec::new();
        for reference in all
            .iter()
            .filter(|it| it.stride(across.var()) > Stride::Unit)
        {
            if !can_copy(reference) {
                return None;
            } else if !loads.iter().any(|load| is_same_load(load, reference.step)) {
                loads.push(reference.step.clone());
            }
        }
        let is_sum = !all
            .iter()
            .any(|it| it.step.is_store() && it.moves_with(summed.var()));
        (is_sum && !loads.is_empty() && !summed.range.depends_on(outer.var())).then_some(Self {
            position,
            summed: summed.var(),
            across: across.var(),
            loads,
        })
    }

    /// Gives `outer` three times, as [`tile`] does.
    fn pack(
        &self,
        nest: &mut Nest,
        around: &[Range],
        mut outer: Loop,
        options: &Options,
    ) -> Result<[Vec<Node>; 3], Refusal> {
        let widest = self
            .loads
            .iter()
            .map(Step::bytes)
            .max()
            .expect("there is a load");
        let columns = (i128::from(options.row_bytes) / widest).max(1);
        let rows =
            i128::from(options.stack) / (columns * widest * self.loads.len() as i128) / 4 * 4;
        if rows == 0 {
            return Err("they would take too much of the stack");
        }
        // The loads go to the copies first, so that `sink` sees what it gains.
        let first_copy = nest.arrays.len();
        let place = Sum::from(self.summed) * columns + self.across;
        for load in &self.loads {
            let copy = Element {
                array: nest.arrays.len(),
                offset: &place * load.bytes(),
                ..Element::default()
            };
            let base = Base::Temporary((rows * columns * load.bytes()) as u64);
            nest.arrays.push(Array {
                base,
                is_written: true,
            });
            visit_mut(
                &mut outer.body[self.position..=self.position],
                &mut |node| {
                    if let Node::Loop(each) = node
                        && each.is_innermost()
                    {
                        redirect(nest, &mut each.body, load, &copy);
                    }
                },
            );
        }
        let position = self.reorder(nest, around, &mut outer)?;
        let whole = outer.range.clone();
        let [before, mut tiled, after] = tile(nest, around, outer, position, &[rows, columns])?;

        let [Node::Loop(by_rows)] = &mut tiled[..] else {
            unreachable!("there are tiles")
        };
        let [Node::Loop(by_columns)] = &mut by_rows.body[..] else {
            unreachable!("they have two sides")
        };
        let corner = Sum::from(by_rows.range.var) * columns + by_columns.var();
        let mut copying = Vec::new();
        for (array, load) in (first_copy..).zip(&self.loads) {
            let (ty, name) = nest.scalars[load.result.expect("it is a load").0];
            let value = nest.add_scalar(ty, name);
            let copy = Element {
                array,
                offset: &place * load.bytes(),
                ..Element::default()
            };
            copying.push(Node::Step(Step {
                result: Some(value),
                ..load.clone()
            }));
            copying.extend(store_frozen(
                nest,
                value,
                Access::new(ty),
                &copy,
                load.instruction.origin,
            ));
        }
        for (var, tiles) in [
            (self.summed, &by_rows.range),
            (self.across, &by_columns.range),
        ] {
            let upper = tiles
                .upper
                .iter()
                .cloned()
                .chain([Sum::from(tiles.var) + (tiles.step - 1)]);
            let range = Range {
                var,
                lower: vec![tiles.var.into()],
                upper: upper.collect(),
                step: 1,
            };
            copying = vec![Node::Loop(by_columns.with(range, copying))];
        }
        by_columns.body.splice(..0, copying);
        visit_mut(&mut by_columns.body, &mut |node| {
            if let Node::Step(step) = node
                && let bytes = step.bytes()
                && let Some(element) = &mut step.element
                && (first_copy..first_copy + self.loads.len()).contains(&element.array)
            {
                element.offset = &element.offset - &corner * bytes;
            }
        });
        for lower in &whole.lower {
            for upper in &whole.upper {
                let sum = upper - lower + 1 - i128::from(options.uses.max(1));
                nest.assume(Assumption {
                    around: Vec::new(),
                    sum,
                });
            }
        }
        Ok([before, tiled, after])
    }

    /// Puts `across` within `summed`, and gives the position of that pair in the body of `outer`.
    fn reorder(
        &self,
        nest: &mut Nest,
        around: &[Range],
        outer: &mut Loop,
    ) -> Result<usize, Refusal> {
        let mut nodes = vec![outer.body.remove(self.position)];
        if let Node::Loop(middle) = &nodes[0]
            && middle.var() == self.across
        {
            nodes = sink(nest, &within(around, &outer.range), middle.clone(), 1)?;
        }
        let is_pair = |node: &Node| {
            node.as_loop().is_some_and(|each| {
                each.var() == self.summed
                    && matches!(&each.body[..], [Node::Loop(it)] if it.var() == self.across)
            })
        };
        let offset = nodes
            .iter()
            .position(is_pair)
            .ok_or("a scalar would have to outlive a tile")?;
        outer.body.splice(self.position..self.position, nodes);
        Ok(self.position + offset)
    }
}

fn is_same_load(a: &Step, b: &Step) -> bool {
    let form = |step: &Step| Some(step.instruction.access()?.ty);
    let (Some(first), Some(second)) = (&a.element, &b.element) else {
        return false;
    };
    (first.array, &first.offset, form(a)) == (second.array, &second.offset, form(b))
}

/// Makes each of `nodes` that does as `load` does read `copy`.
fn redirect(nest: &Nest, nodes: &mut [Node], load: &Step, copy: &Element) {
    for node in nodes {
        if let Node::Step(step) = node
            && let (Op::Load, Some(result)) = (step.instruction.op, step.result)
            && is_same_load(step, load)
        {
            step.instruction.detail = Detail::Access(Access::new(nest.scalars[result.0].0));
            step.element = Some(Box::new(copy.clone()));
        }
    }
}
