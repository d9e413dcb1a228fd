//! Chooses where the two versions of each loop are compared.
//!
//! This is only a guess, from where in the source each instruction came from. A wrong guess costs
//! a proof, and cannot make a false one.

use callpipe_ir::{Block, Function};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::shape::{Loop, Shape};

/// The blocks at whose start one version waits for the other. A loop that has none, since the other
/// version lacks it, is unrolled.
#[derive(Default)]
pub struct Cuts {
    /// For each version.
    pub blocks: [FxHashSet<Block>; 2],
    /// Which may wait for which, and how many laps the old loop makes for one of the new.
    pub partners: FxHashMap<[Block; 2], u32>,
}

/// `before` may gain empty blocks.
pub fn cut_points(before: &mut Function, after: &Function) -> Cuts {
    let (old, new) = (Shape::new(before), Shape::new(after));
    let [old_origins, new_origins] = [&old, &new]
        .map(|shape| Vec::from_iter(shape.loops.iter().map(|each| shape.origins(each))));
    let has_origins = new_origins
        .iter()
        .any(|new| old_origins.iter().any(|old| !old.is_disjoint(new)));
    let mut found = Vec::new();
    for (index, (each, origins)) in new.loops.iter().zip(&new_origins).enumerate() {
        let likeness = |other: usize| {
            let (partner, common) = (
                &old.loops[other],
                origins.intersection(&old_origins[other]).count(),
            );
            let is_same_header = partner.header == each.header
                && before.terminator(partner.header).origin == after.terminator(each.header).origin;
            match has_origins {
                true if is_same_header => usize::MAX,
                true => 1000 * common / (origins.len() + old_origins[other].len() - common).max(1),
                false => usize::from(other == index || old.loops.len() != new.loops.len()),
            }
        };
        let best = (0..old.loops.len())
            .map(likeness)
            .max()
            .filter(|&best| best > 0);
        for partner in (0..old.loops.len())
            .filter(|&other| Some(likeness(other)) == best)
            .map(|other| &old.loops[other])
        {
            let edge = rotation(&old, partner, &new, each, has_origins);
            found.push((
                partner.header,
                edge,
                each.header,
                if edge.is_some() {
                    1
                } else {
                    bodies(&old, partner, &new, each)
                },
            ));
        }
    }
    let (mut cuts, mut split) = (Cuts::default(), FxHashMap::default());
    for (header, edge, new_header, laps) in found {
        let block = edge.map_or(header, |edge| {
            *split
                .entry(header)
                .or_insert_with(|| before.split_edge(header, edge))
        });
        cuts.partners.insert([block, new_header], laps);
        cuts.blocks[0].insert(block);
        cuts.blocks[1].insert(new_header);
    }
    cuts
}

/// How many copies of the old loop's body the new one has: as many as of most of its instructions.
fn bodies(old: &Shape, before: &Loop, new: &Shape, after: &Loop) -> u32 {
    let copies = |shape: &Shape, each: &Loop| {
        let own = each
            .blocks
            .iter()
            .filter(|&&block| shape.around[block] == shape.around[each.header]);
        let mut counts = FxHashMap::<_, u32>::default();
        for inst in own.flat_map(|&block| shape.function.insts(block)) {
            *counts
                .entry((shape.function[inst].origin, shape.function[inst].op))
                .or_default() += 1;
        }
        counts
    };
    let (old, new) = (copies(old, before), copies(new, after));
    let mut ratios = Vec::from_iter(
        old.iter()
            .filter_map(|(site, count)| Some(new.get(site)? / count)),
    );
    ratios.sort_unstable();
    ratios
        .get(ratios.len() / 2)
        .map_or(1, |&median| median.max(1))
}

/// If the new loop starts where the old one's test has just passed, the edge that it then takes.
fn rotation(
    old: &Shape,
    before: &Loop,
    new: &Shape,
    after: &Loop,
    has_origins: bool,
) -> Option<usize> {
    let test = old.function.terminator(before.header);
    let mut staying = test
        .successors()
        .enumerate()
        .filter(|(_, next)| before.blocks.contains(next));
    let (edge, body) = staying
        .next()
        .filter(|_| test.edges.len() > 1 && staying.next().is_none())?;
    let start = new.function.terminator(after.header);
    let is_rotated = match has_origins {
        true => {
            let goes_round = |&block: &Block| {
                let latch = new.function.terminator(block);
                latch.origin == test.origin && latch.successors().any(|next| next == after.header)
            };
            start.origin != test.origin
                && (start.origin == old.function.terminator(body).origin
                    || after.blocks.iter().any(goes_round))
        }
        false => start.successors().all(|next| after.blocks.contains(&next)),
    };
    is_rotated.then_some(edge)
}
