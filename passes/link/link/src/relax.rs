//! Linker relaxation: deletes the bytes that turn out not to be needed.
//!
//! The assembler had to assume that every symbol is far away. With addresses known, the target
//! rewrites what is near, and this module closes the gaps. Code only shrinks, so what was near
//! before is near afterwards, and one round is enough to be right.

use std::ops::Range;

use callpipe_asm::object::Section;
use callpipe_asm::{Object, SymbolKind};
use callpipe_core::Result;
use rayon::prelude::*;

use crate::Relocator;
use crate::place::Image;
use crate::program::Program;
use crate::write::relocation_error;

/// Maps the offsets of a section before its deletions to those after.
#[derive(Default)]
pub(crate) struct Gaps {
    /// Each deleted range, with the number of bytes deleted before it.
    gaps: Vec<(Range<u32>, u32)>,
    /// How many gaps start before the offset last asked for. Most questions come in order.
    passed: usize,
}

impl Gaps {
    pub fn new(deletions: Vec<Range<u32>>) -> Gaps {
        let mut total = 0;
        let with_total = |range: Range<u32>| {
            let before = total;
            total += range.end - range.start;
            (range, before)
        };
        Gaps {
            gaps: deletions.into_iter().map(with_total).collect(),
            passed: 0,
        }
    }

    #[inline]
    pub fn moved(&mut self, offset: u64) -> u64 {
        let starts_before = |index: usize| {
            self.gaps
                .get(index)
                .is_some_and(|(gap, _)| u64::from(gap.start) < offset)
        };
        let has_gone_back = self.passed > 0 && !starts_before(self.passed - 1);
        if has_gone_back || starts_before(self.passed + 1) {
            self.passed = self
                .gaps
                .partition_point(|(gap, _)| u64::from(gap.start) < offset);
        } else if starts_before(self.passed) {
            self.passed += 1;
        }
        match self.gaps[..self.passed].last() {
            Some((gap, before)) => {
                offset - u64::from(*before) - (offset.min(gap.end.into()) - u64::from(gap.start))
            }
            None => offset,
        }
    }

    /// Deletes the bytes, and gives their number.
    pub fn close(&mut self, section: &mut Section) -> u64 {
        let ends = self
            .gaps
            .iter()
            .skip(1)
            .map(|(next, _)| next.start)
            .chain([section.size]);
        for ((gap, before), end) in self.gaps.iter().zip(ends) {
            section.bytes.copy_within(
                gap.end as usize..end as usize,
                (gap.start - before) as usize,
            );
        }
        section.relocations.retain_mut(|relocation| {
            relocation.offset = self.moved(relocation.offset.into()) as u32;
            relocation.kind != 0
        });
        for (offset, _) in &mut section.origins {
            *offset = self.moved((*offset).into()) as u32;
        }
        let old_size = section.size;
        section.size = self.moved(old_size.into()) as u32;
        section.bytes.truncate(section.size as usize);
        (old_size - section.size).into()
    }
}

/// Moves the symbols of an object, and the references that count from the start of a section.
pub(crate) fn move_symbols(object: &mut Object, gaps: &mut [Gaps]) {
    let mut has_section_symbols = false;
    for symbol in &mut object.symbols {
        if let Some(section) = symbol.section() {
            let start = gaps[section].moved(symbol.value);
            if symbol.size > 0 {
                symbol.size = gaps[section].moved(symbol.value.saturating_add(symbol.size)) - start;
            }
            symbol.value = start;
            has_section_symbols |= symbol.kind == SymbolKind::Section;
        }
    }
    for relocation in object
        .sections
        .iter_mut()
        .filter(|_| has_section_symbols)
        .flat_map(|section| &mut section.relocations)
    {
        let symbol = &object.symbols[relocation.symbol as usize];
        if let (SymbolKind::Section, Some(section), 0..) =
            (symbol.kind, symbol.section(), relocation.addend)
        {
            relocation.addend = gaps[section].moved(relocation.addend as u64) as i64;
        }
    }
}

/// Relaxes every section of code, and gives the number of bytes deleted.
pub(crate) fn relax(
    program: &mut Program,
    image: &Image,
    relocator: &dyn Relocator,
    may_shorten: bool,
) -> Result<u64> {
    if !image.conventions.shrinks_code {
        return Ok(0);
    }
    // Trimming padding needs no symbol's address.
    let symbols: Vec<_> = (0..program.files.len())
        .into_par_iter()
        .map(|file| {
            if may_shorten {
                image.locate_symbols(program, file)
            } else {
                Vec::new()
            }
        })
        .collect();
    let no_got = |_, _| None;
    let files = program
        .files
        .par_iter_mut()
        .zip(symbols)
        .zip(&image.placements);
    let saved: Vec<Result<u64>> = files
        .map(|((file, symbols), placements)| {
            let object = &mut file.object;
            let mut gaps: Vec<_> = placements.iter().map(|_| Gaps::default()).collect();
            let mut saved = 0;
            for (index, placement) in placements.iter().enumerate() {
                let section = &mut object.sections[index];
                let Some(placement) =
                    placement.filter(|_| section.name.is_code() && section.name.is_allocated())
                else {
                    continue;
                };
                let addresses = image.addresses(placement, object.machine, &symbols, &no_got);
                match relocator.relax(section, &addresses, may_shorten) {
                    Ok(deletions) if deletions.is_empty() => {}
                    Ok(deletions) => {
                        gaps[index] = Gaps::new(deletions);
                        saved += gaps[index].close(section);
                    }
                    Err(error) => return Err(relocation_error(object, index, error)),
                }
            }
            if saved > 0 {
                move_symbols(object, &mut gaps);
            }
            Ok(saved)
        })
        .collect();
    saved.into_iter().sum()
}
