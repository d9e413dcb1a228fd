//! Lengthens the branches of assembly text in the order in which GNU as does.
//!
//! Padding can absorb what a branch grows by, so there may be several layouts in which every branch
//! reaches, and the order of the decisions picks one. GNU as walks through the code, moving what it
//! has passed as it goes. It takes a label that is still ahead to have moved as far as the branch
//! has, unless padding lies between them. Doing the same gives the same bytes; the
//! [rounds](super::place) that follow still have the last word.

use callpipe_core::Result;

use super::expand::{Draft, Tail};
use super::place::{place, size_to_reach};
use super::{Folding, SectionLayout, SymbolTable, Term};

/// SQLite takes 85. The rounds finish whatever this many leave.
const MAX_SWEEPS: usize = 200;

/// What stays the same from one sweep to the next.
struct Map {
    /// For each symbol, the fragment that it lies in, if it is a label or another name for one.
    fragments: Vec<Option<u32>>,
    /// For each fragment, how many paddings of its section come before it.
    regions: Vec<u32>,
}

/// Gives the one draft of a text the branches that GNU as would.
pub(super) fn sweep_until_settled(
    drafts: &mut [Draft],
    sections: &mut [SectionLayout],
    symbols: &mut SymbolTable,
) -> Result<()> {
    let map = Map::of(&drafts[0], sections.len(), symbols);
    for _ in 0..MAX_SWEEPS {
        place(drafts, sections, symbols)?;
        symbols.update_equates(|part| &drafts[part].part, Folding::Everywhere)?;
        if !sweep(&mut drafts[0], &map, sections.len(), symbols) {
            break;
        }
    }
    Ok(())
}

impl Map {
    fn of(draft: &Draft, section_count: usize, symbols: &SymbolTable) -> Map {
        let mut fragments = vec![None; symbols.entries.len()];
        for label in &draft.labels {
            fragments[label.index as usize] = Some(label.fragment);
        }
        for (alias, original) in symbols.aliases() {
            fragments[alias as usize] = fragments[original as usize];
        }
        let (mut regions, mut paddings) = (Vec::new(), vec![0; section_count]);
        for run in &draft.runs {
            for fragment in &draft.fragments[run.fragments.clone()] {
                regions.push(paddings[run.section]);
                paddings[run.section] += u32::from(matches!(fragment.tail, Tail::Align { .. }));
            }
        }
        Map { fragments, regions }
    }
}

/// Walks through a placed draft once, and says whether any branch has grown.
fn sweep(draft: &mut Draft, map: &Map, section_count: usize, symbols: &SymbolTable) -> bool {
    let mut moves = Vec::with_capacity(draft.fragments.len());
    let (mut growths, mut has_grown) = (vec![0; section_count], false);
    for run in &draft.runs {
        let growth = &mut growths[run.section];
        for index in run.fragments.clone() {
            let fragment = &mut draft.fragments[index];
            let offset = i64::from(fragment.tail_offset()) + *growth;
            let old_size = fragment.tail_size;
            moves.push(*growth);
            if let Some(padding) = fragment.padding_at(offset as u32) {
                fragment.tail_size = padding;
            } else if let Tail::Branch { forms, target } = fragment.tail
                && target != 0
            {
                let place = symbols.offset_within(Term::of(target), run.section);
                let other = map.fragments[target as usize].map(|other| other as usize);
                let distance = match (place, other) {
                    (None, _) => i64::MAX,
                    (Some(place), Some(passed)) if passed <= index => {
                        place.wrapping_add(moves[passed] - offset)
                    }
                    (Some(place), Some(ahead))
                        if *growth < 0 || map.regions[ahead] == map.regions[index] =>
                    {
                        place.wrapping_add(*growth - offset)
                    }
                    (Some(place), Some(_)) => place.wrapping_sub(offset).max(0),
                    // A target that is computed is left to the rounds.
                    (Some(_), None) => 0,
                };
                fragment.tail_size = size_to_reach(forms, distance, old_size);
                has_grown |= fragment.tail_size > old_size;
            }
            *growth += i64::from(fragment.tail_size) - i64::from(old_size);
        }
    }
    has_grown
}
