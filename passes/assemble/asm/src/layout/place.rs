//! The search for a layout in which every branch reaches its target.
//!
//! Lengthening one branch moves later labels and can put another out of reach, so the search goes
//! in rounds: place everything, then lengthen what does not reach. A branch never gets shorter
//! again, so this ends; starting from the shortest, it ends with few long ones.
//!
//! For some targets GNU as comes from the other side, and shortens long branches. It keeps a few long
//! that are out of reach only because they are. Their assembly text is treated that way too, so that
//! it gives the same bytes.

use callpipe_core::{Error, Origin, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::expand::{Draft, Fragment, Tail};
use super::{
    CHUNKS_PER_TASK, Content, Folding, Item, MAX_FILE_CONTENTS, Part, Run, SectionLayout,
    SymbolTable, Term,
};
use crate::object::Definition;
use crate::{Binding, BranchForm, InstructionSet, Symbol, SymbolKind};

/// Compilers' output settles in under ten rounds. After this many, every branch takes its longest
/// form; after twice as many, some padding must depend on its own size.
const PATIENT_ROUNDS: usize = 50;

/// How a round chooses the forms of branches.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    Longest,
    /// The shortest that reaches.
    Shortest,
    /// The same, but never shorter than it is.
    NoShorter,
}

impl Choice {
    fn for_round(round: usize, starts_long: bool) -> Choice {
        match round {
            PATIENT_ROUNDS.. => Choice::Longest,
            0 if starts_long => Choice::Longest,
            // Padding can make branches go back and forth, so the shortening stops in time.
            _ if starts_long && round < PATIENT_ROUNDS / 2 => Choice::Shortest,
            _ => Choice::NoShorter,
        }
    }
}

/// Gives each run the index of its section.
pub(super) fn number_sections(drafts: &mut [Draft]) -> Vec<SectionLayout> {
    let mut sections = Vec::new();
    let mut indices = FxHashMap::default();
    for run in drafts.iter_mut().flat_map(|draft| &mut draft.runs) {
        run.section = *indices.entry(run.name.key()).or_insert_with(|| {
            sections.push(SectionLayout {
                name: run.name,
                size: 0,
                alignment: 1,
            });
            sections.len() - 1
        });
        let section: &mut SectionLayout = &mut sections[run.section];
        section.alignment = section.alignment.max(run.alignment);
        section.name.flags |= run.name.flags;
    }
    sections
}

impl Fragment {
    pub(super) fn tail_offset(&self) -> u32 {
        self.start + self.fixed_size
    }

    /// The size of its tail at that offset, if the tail is padding for alignment.
    #[inline]
    pub(super) fn padding_at(&self, offset: u32) -> Option<u32> {
        let Tail::Align { bytes, max_skip } = self.tail else {
            return None;
        };
        let padding = offset.wrapping_neg() & (bytes - 1);
        Some(if padding <= max_skip { padding } else { 0 })
    }

    fn tail_item<'a>(&self, part: &'a Part) -> &'a Item {
        &part.items[self.items_end as usize - 1]
    }

    fn origin(&self, part: &Part) -> Origin {
        part.items[..self.items_end as usize]
            .last()
            .map_or(Origin::NONE, |item| item.origin)
    }
}

/// Lengthens the branches that cannot reach a label of their own run, even if no padding is needed.
/// That takes one chunk alone, so it is done in parallel, and leaves few rounds for the whole file.
pub(super) fn settle_within(draft: &mut Draft) {
    let mut places = vec![None; draft.label_count as usize];
    for label in &draft.labels {
        if let Symbol::Local(number) = label.symbol {
            places[number.0 as usize] = Some(label);
        }
    }
    for (number, run) in (0..).zip(&draft.runs) {
        let mut branches = Vec::new();
        for index in run.fragments.clone() {
            let fragment = &draft.fragments[index];
            if let Tail::Branch { forms, .. } = fragment.tail
                && let Content::Instruction(branch) = fragment.tail_item(&draft.part).content
                && let (Some(Symbol::Local(label)), 0) = (branch.value.symbol, branch.value.addend)
                && let Some(Some(target)) = places.get(label.0 as usize)
                && target.run == number
            {
                branches.push((index, forms, target));
            }
        }
        for _ in 0..PATIENT_ROUNDS {
            let mut end = 0u32;
            for fragment in &mut draft.fragments[run.fragments.clone()] {
                fragment.start = end;
                end = (end.saturating_add(fragment.fixed_size)).saturating_add(fragment.tail_size);
            }
            let mut has_grown = false;
            for &(index, forms, target) in &branches {
                let start = draft.fragments[target.fragment as usize].start;
                let fragment = &mut draft.fragments[index];
                let distance = i64::from(start) + i64::from(target.offset)
                    - (i64::from(fragment.start) + i64::from(fragment.fixed_size));
                let size = size_to_reach(forms, distance, fragment.tail_size);
                has_grown |= std::mem::replace(&mut fragment.tail_size, size) != size;
            }
            if !has_grown {
                break;
            }
        }
    }
}

pub(super) fn settle(
    drafts: &mut [Draft],
    sections: &mut [SectionLayout],
    symbols: &mut SymbolTable,
    starts_long: bool,
) -> Result<()> {
    for round in 0.. {
        let choice = Choice::for_round(round, starts_long);
        place(drafts, sections, symbols)?;
        symbols.update_equates(|part| &drafts[part].part, Folding::Everywhere)?;
        let mut last_change = None;
        for Draft {
            runs,
            fragments,
            part,
            ..
        } in &mut *drafts
        {
            for run in runs {
                for fragment in &mut fragments[run.fragments.clone()] {
                    let size = tail_size(fragment, run.section, part, symbols, choice);
                    let size = size.map_err(|message| Error::at(fragment.origin(part), message))?;
                    if std::mem::replace(&mut fragment.tail_size, size) != size {
                        last_change = Some(fragment.origin(part));
                    }
                }
            }
        }
        match last_change {
            None => break,
            Some(origin) if round == 2 * PATIENT_ROUNDS => {
                return Err(Error::at(origin, "the size of this depends on itself"));
            }
            Some(_) => {}
        }
    }
    Ok(())
}

/// Gives every fragment and label its offset, with the sizes that tails now have.
pub(super) fn place(
    drafts: &mut [Draft],
    sections: &mut [SectionLayout],
    symbols: &mut SymbolTable,
) -> Result<()> {
    sections.iter_mut().for_each(|section| section.size = 0);
    for draft in drafts {
        for run in &draft.runs {
            let section = &mut sections[run.section];
            let limit = if section.name.is_zero_filled() {
                u32::MAX.into()
            } else {
                MAX_FILE_CONTENTS
            };
            for fragment in &mut draft.fragments[run.fragments.clone()] {
                fragment.start = section.size;
                let tail_offset = u64::from(fragment.start) + u64::from(fragment.fixed_size);
                if let Some(padding) = fragment.padding_at(tail_offset as u32) {
                    fragment.tail_size = padding;
                }
                let end = tail_offset + u64::from(fragment.tail_size);
                if end >= limit {
                    let message = format!(
                        "the section `{}` is larger than {} GiB",
                        section.name.name,
                        limit.div_ceil(1 << 30)
                    );
                    return Err(Error::at(fragment.origin(&draft.part), message));
                }
                section.size = end as u32;
            }
        }
        for label in &draft.labels {
            symbols.entries[label.index as usize].value =
                u64::from(draft.fragments[label.fragment as usize].start + label.offset);
        }
    }
    Ok(())
}

impl SymbolTable {
    /// The offset in `section` that a term stands for, unless the linker might choose another.
    #[inline]
    pub(crate) fn offset_within(&self, term: Term, section: usize) -> Option<i64> {
        let symbol = &self.entries[term.plus as usize];
        let is_here = symbol.definition == Definition::Section(section as u32)
            && symbol.binding != Binding::Weak
            && symbol.kind != SymbolKind::IndirectFunction;
        (is_here && term.minus == 0).then_some((symbol.value as i64).wrapping_add(term.addend))
    }
}

/// The bytes of padding that `.space` or `.org` asks for, which may be negative.
fn padding(
    fragment: &Fragment,
    section: usize,
    part: &Part,
    symbols: &SymbolTable,
    folding: Folding,
) -> Result<Option<i64>, &'static str> {
    Ok(match fragment.tail {
        Tail::Fill(count) => symbols.evaluate(count, part, folding)?.as_constant(),
        Tail::Org(position) => {
            let position = symbols.evaluate(position, part, folding)?;
            let position = position
                .as_constant()
                .or_else(|| symbols.offset_within(position, section));
            position.map(|position| position.saturating_sub(fragment.tail_offset().into()))
        }
        _ => Some(0),
    })
}

/// The size of the first form that reaches that far and has at least that size, or else of the last.
#[inline]
pub(super) fn size_to_reach(forms: &[BranchForm], distance: i64, least: u32) -> u32 {
    let will_do = |form: &&BranchForm| {
        u32::from(form.size) >= least
            && (form.backward.into()..=form.forward.into()).contains(&distance)
    };
    let form = forms.iter().find(will_do);
    form.unwrap_or(&forms[forms.len() - 1]).size.into()
}

/// The size that a fragment's tail needs in the current layout.
#[inline]
fn tail_size(
    fragment: &Fragment,
    section: usize,
    part: &Part,
    symbols: &SymbolTable,
    choice: Choice,
) -> Result<u32, &'static str> {
    let value_of_tail = |fragment: &Fragment| match fragment.tail_item(part).content {
        Content::Instruction(crate::Instruction { value, .. }) | Content::Leb128 { value, .. } => {
            symbols.evaluate(value, part, Folding::Everywhere)
        }
        _ => unreachable!("only branches and numbers are asked"),
    };
    Ok(match fragment.tail {
        Tail::None | Tail::Align { .. } | Tail::Branch { forms: [_], .. } => fragment.tail_size,
        Tail::Branch { forms, target } => {
            let place = symbols.offset_within(
                Term {
                    plus: target,
                    ..Term::default()
                },
                section,
            );
            let distance = match place {
                Some(place) => Some(place - i64::from(fragment.tail_offset())),
                None => {
                    let term = value_of_tail(fragment)?;
                    let place = symbols.offset_within(term, section);
                    place
                        .map(|place| place.wrapping_sub(fragment.tail_offset().into()))
                        .or(term.as_constant())
                }
            };
            let distance = distance
                .filter(|_| choice != Choice::Longest)
                .unwrap_or(i64::MAX);
            let least = if choice == Choice::NoShorter {
                fragment.tail_size
            } else {
                0
            };
            size_to_reach(forms, distance, least)
        }
        Tail::Fill(_) | Tail::Org(_) => {
            let size = padding(fragment, section, part, symbols, Folding::Everywhere)?;
            size.ok_or("the amount of padding must be a number")?
                .clamp(0, u32::MAX.into()) as u32
        }
        Tail::Leb128 => {
            let value = value_of_tail(fragment)?
                .as_constant()
                .ok_or("a LEB128 value must be a number, or a distance within one section")?;
            let bits = match fragment.tail_item(part).content {
                Content::Leb128 {
                    is_signed: true, ..
                } => 65 - (value ^ value >> 63).leading_zeros(),
                _ => 64 - value.leading_zeros(),
            };
            bits.div_ceil(7).max(1).max(fragment.tail_size)
        }
    })
}

/// Gives items their offsets in the section and tails their final form. Also gives, for each run,
/// the offsets at which the linker may delete bytes.
fn finish_part(draft: &mut Draft, instruction_set: &dyn InstructionSet) -> Vec<(usize, u32)> {
    let Draft {
        runs,
        fragments,
        part,
        ..
    } = draft;
    let mut shrink_points = Vec::new();
    // The second halves of far branches, each with the index that it goes before.
    let mut insertions = Vec::new();
    let mut next = 0;
    for run in runs {
        let fragments = &fragments[run.fragments.clone()];
        let first_item = next + insertions.len();
        for fragment in fragments {
            let end = fragment.items_end as usize;
            for item in &mut part.items[next..end] {
                item.offset += fragment.start;
                if let Content::Instruction(crate::Instruction {
                    is_relaxable: true, ..
                })
                | Content::Nops {
                    is_relaxable: true, ..
                } = item.content
                {
                    shrink_points.push((run.section, item.offset));
                }
            }
            next = end;
            if matches!(fragment.tail, Tail::None) {
                continue;
            }
            let item = &mut part.items[end - 1];
            match &mut item.content {
                Content::Instruction(branch) => {
                    let second;
                    (*branch, second) =
                        instruction_set.settle_branch(branch, fragment.tail_size as u8);
                    insertions.extend(second.map(|(distance, jump)| {
                        (
                            end,
                            Item {
                                offset: item.offset + u32::from(distance),
                                origin: item.origin,
                                content: Content::Instruction(jump),
                            },
                        )
                    }));
                }
                Content::Fill { size, .. } | Content::Nops { size, .. } => {
                    *size = fragment.tail_size
                }
                Content::Leb128 { size, .. } => *size = fragment.tail_size as u8,
                Content::Bytes(_)
                | Content::Data { .. }
                | Content::Relocated { .. }
                | Content::Term { .. } => {}
            }
        }
        let offsets = fragments[0].start..fragments[fragments.len() - 1].tail_offset();
        part.runs.push(Run {
            section: run.section,
            items: first_item..next + insertions.len(),
            offsets,
        });
    }
    // From the back, so that each item moves once.
    let mut end = part.items.len();
    part.items.extend(insertions.iter().map(|&(_, item)| item));
    for (earlier, &(index, item)) in insertions.iter().enumerate().rev() {
        part.items.copy_within(index..end, index + earlier + 1);
        part.items[index + earlier] = item;
        end = index;
    }
    shrink_points
}

/// Turns the settled drafts into the parts of the layout.
pub(super) fn finish(
    mut drafts: Vec<Draft>,
    sections: &[SectionLayout],
    symbols: &mut SymbolTable,
    instruction_set: &dyn InstructionSet,
) -> Result<Vec<Part>> {
    // Items move when far branches are split, so the origins of padding are noted first.
    let mut paddings = Vec::new();
    for (index, draft) in drafts.iter().enumerate() {
        for run in &draft.runs {
            let is_padding = |&fragment: &usize| {
                matches!(draft.fragments[fragment].tail, Tail::Fill(_) | Tail::Org(_))
            };
            let fragments = run.fragments.clone().filter(is_padding);
            paddings.extend(fragments.map(|fragment| {
                (
                    index,
                    run.section,
                    fragment,
                    draft.fragments[fragment].origin(&draft.part),
                )
            }));
        }
    }
    let tasks = drafts.par_iter_mut().with_min_len(CHUNKS_PER_TASK);
    let shrink_points: Vec<_> = tasks
        .map(|draft| finish_part(draft, instruction_set))
        .collect();
    for (section, offset) in shrink_points.into_iter().flatten() {
        symbols.shrink_points[section].push(offset);
    }
    for (index, section, fragment, origin) in paddings {
        let (fragment, part) = (&drafts[index].fragments[fragment], &drafts[index].part);
        let follows_relaxable_code = symbols.shrink_points[section]
            .first()
            .is_some_and(|&point| point < fragment.tail_offset());
        let message = match padding(fragment, section, part, symbols, Folding::Safe) {
            Ok(Some(..0)) => "the amount of padding is negative",
            Ok(Some(_)) if !(follows_relaxable_code && matches!(fragment.tail, Tail::Org(_))) => {
                continue;
            }
            _ => {
                "the amount of padding depends on code that the linker may shorten; put `.option norelax` before that code"
            }
        };
        return Err(Error::at(origin, message));
    }
    let parts: Vec<_> = drafts.into_iter().map(|draft| draft.part).collect();
    symbols.finish(&parts, sections)?;
    Ok(parts)
}
