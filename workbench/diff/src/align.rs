//! Pairs the equal items of two lists, in order, and in nearly linear time.
//!
//! A shortest diff takes time in proportion to the length times the number of changes, which is
//! quadratic when a pass changes every case of a large `switch`. So only short stretches get one.
//! Long ones are first cut at the items that occur once on each side, as in patience diff, and what
//! is still long after that is compared a window at a time.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// The most items of each side that are compared exactly.
const WINDOW: usize = 256;

/// How often a stretch is cut before it is left to the windows.
const MAX_CUTS: u32 = 4;

/// An index into the old list, and one into the new.
pub type Pair = (usize, usize);

/// Pairs of equal items, rising on both sides.
pub fn align<T: Ord + Hash>(old: &[T], new: &[T]) -> Vec<Pair> {
    cut_and_align(old, new, MAX_CUTS)
}

/// What lies before each of `pairs`, and after the last, in lists of these lengths.
pub fn gaps(pairs: &[Pair], lengths: Pair) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let starts = [(0, 0)]
        .into_iter()
        .chain(pairs.iter().map(|&(old, new)| (old + 1, new + 1)));
    let ends = pairs.iter().copied().chain([lengths]);
    starts
        .zip(ends)
        .map(|(start, end)| (start.0..end.0, start.1..end.1))
}

/// `pairs`, and those that `find` gives for each gap between them, counted from the gap's start.
pub fn fill_gaps(
    pairs: &[Pair],
    lengths: Pair,
    mut find: impl FnMut(Range<usize>, Range<usize>) -> Vec<Pair>,
) -> Vec<Pair> {
    let mut all = Vec::with_capacity(pairs.len());
    for (index, (olds, news)) in gaps(pairs, lengths).enumerate() {
        if !olds.is_empty() && !news.is_empty() {
            let found = find(olds.clone(), news.clone()).into_iter();
            all.extend(found.map(|(old, new)| (olds.start + old, news.start + new)));
        }
        all.extend(pairs.get(index));
    }
    all
}

fn cut_and_align<T: Ord + Hash>(old: &[T], new: &[T], cuts: u32) -> Vec<Pair> {
    if old.len().max(new.len()) <= WINDOW {
        return exactly(old, new);
    }
    let mut places = FxHashMap::<&T, [Vec<usize>; 2]>::default();
    for (side, list) in [old, new].into_iter().enumerate() {
        for (index, item) in list.iter().enumerate() {
            places.entry(item).or_default()[side].push(index);
        }
    }
    let unique = old
        .iter()
        .filter_map(|item| match places[item].each_ref().map(Vec::as_slice) {
            [&[old], &[new]] => Some((old, new)),
            _ => None,
        });
    let anchors = longest_rising(&Vec::from_iter(unique));
    if cuts > 0 && !anchors.is_empty() {
        return fill_gaps(&anchors, (old.len(), new.len()), |olds, news| {
            cut_and_align(&old[olds], &new[news], cuts - 1)
        });
    }
    // Items that the other side lacks would only push the windows out of step.
    let [(old_indices, old), (new_indices, new)] = [(old, 1), (new, 0)].map(|(list, other)| {
        let shared = list
            .iter()
            .enumerate()
            .filter(|(_, item)| !places[item][other].is_empty());
        shared.collect::<(Vec<_>, Vec<_>)>()
    });
    let pairs = by_windows(&old, &new).into_iter();
    pairs
        .map(|(old, new)| (old_indices[old], new_indices[new]))
        .collect()
}

fn exactly<T: Ord + Hash>(old: &[T], new: &[T]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for operation in capture_diff_slices(Algorithm::Patience, old, new) {
        if let (DiffTag::Equal, olds, news) = operation.as_tag_tuple() {
            pairs.extend(olds.zip(news));
        }
    }
    pairs
}

/// Trusts only the first half of each window, since its end cuts through whatever is there.
fn by_windows<T: Ord + Hash>(old: &[T], new: &[T]) -> Vec<Pair> {
    const HALF: usize = WINDOW / 2;
    let (mut pairs, mut start) = (Vec::new(), (0, 0));
    while start.0 < old.len() && start.1 < new.len() {
        let [olds, news] =
            [&old[start.0..], &new[start.1..]].map(|rest| &rest[..rest.len().min(WINDOW)]);
        let found = exactly(olds, news);
        let early = found.partition_point(|&(old, new)| old.max(new) < HALF);
        // One pair more makes sure of a step of half a window.
        let kept = found.iter().take(early + 1);
        pairs.extend(kept.map(|&(old, new)| (start.0 + old, start.1 + new)));
        let last = found.get(early).or(found.last());
        let step = last.map_or((HALF, HALF), |&(old, new)| (old + 1, new + 1));
        start = (start.0 + step.0, start.1 + step.1);
    }
    pairs
}

/// The longest subsequence that rises on the new side too, by patience sorting.
fn longest_rising(pairs: &[Pair]) -> Vec<Pair> {
    let (mut tops, mut below) = (Vec::<usize>::new(), Vec::new());
    for (index, pair) in pairs.iter().enumerate() {
        let pile = tops.partition_point(|&top| pairs[top].1 < pair.1);
        below.push(pile.checked_sub(1).map(|pile| tops[pile]));
        match tops.get_mut(pile) {
            Some(top) => *top = index,
            None => tops.push(index),
        }
    }
    let chain = std::iter::successors(tops.last().copied(), |&index| below[index]);
    let mut longest = Vec::from_iter(chain.map(|index| pairs[index]));
    longest.reverse();
    longest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_equal_and_rising_and_miss_little() {
        let mut random = fastrand::Rng::with_seed(1);
        for (length, kinds) in [(0, 1), (50, 5), (3000, 4), (3000, 2000), (3000, u32::MAX)] {
            let old = Vec::from_iter((0..length).map(|_| random.u32(..kinds)));
            let (mut new, mut kept) = (Vec::new(), 0);
            for &item in &old {
                match random.u8(..10) {
                    0 => {}
                    1 => new.push(random.u32(..kinds)),
                    _ => {
                        new.push(item);
                        kept += 1;
                    }
                }
            }
            let pairs = align(&old, &new);
            assert!(pairs.iter().all(|&(a, b)| old[a] == new[b]));
            assert!(pairs.is_sorted_by(|a, b| a.0 < b.0 && a.1 < b.1));
            assert!(
                pairs.len() * 100 >= kept * 95,
                "{} of {kept} among {kinds}",
                pairs.len()
            );
        }
    }
}
