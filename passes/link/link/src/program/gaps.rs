//! Deletes bytes from the middle of a section, and moves what pointed past them.

use std::ops::Range;

use callpipe_asm::object::Section;
use callpipe_asm::{Object, SymbolKind};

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

    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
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
pub(super) fn move_symbols(object: &mut Object, gaps: &mut [Gaps]) {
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
