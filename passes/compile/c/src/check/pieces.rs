//! The pieces of an initialiser in progress, and which of them survive.
//!
//! Values nearly always come in order, and are then just appended. Designators can go back and
//! override, which is sorted out once at the end, from the last piece to the first.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Checker;
use crate::arithmetic::wrap;
use crate::typed::Piece;
use crate::types::{BitRange, Length, Type, TypeKind};

#[derive(Clone, Copy)]
pub(super) struct Subobject {
    pub ty: Type,
    pub offset: u64,
    pub bits: Option<BitRange>,
}

/// One initialiser in progress. Its pieces are those of the checker from `first` on.
#[derive(Default)]
pub(super) struct Progress {
    pub first: usize,
    /// The bit after the furthest piece.
    pub reached: u128,
    /// The byte after the furthest element of an array of unknown length.
    pub extent: u64,
    /// How many such elements there are.
    pub length: u64,
    pub is_out_of_order: bool,
    /// Bits that are initialised anew, each with the number of pieces that came before.
    pub resets: Vec<(usize, Range<u128>)>,
    /// The member that each union was last given.
    pub active: FxHashMap<(u64, Type), u64>,
}

impl Checker<'_> {
    fn bits_of(&self, Subobject { ty, offset, bits }: Subobject) -> Range<u128> {
        let start = u128::from(offset) * 8 + bits.map_or(0, |bits| bits.start.into());
        start
            ..start
                + bits.map_or(u128::from(self.unit.types[ty].size) * 8, |bits| {
                    bits.width.into()
                })
    }

    fn piece_bits(&self, piece: Piece) -> Range<u128> {
        self.bits_of(Subobject {
            ty: self.type_of(piece.value),
            offset: piece.offset,
            bits: piece.bits,
        })
    }

    pub(super) fn add_piece(&mut self, piece: Piece, progress: &mut Progress) {
        let bits = self.piece_bits(piece);
        progress.is_out_of_order |= bits.start < progress.reached;
        progress.reached = progress.reached.max(bits.end);
        self.pieces.push(piece);
    }

    /// Forgets what earlier values put in `subobject` (C17 6.7.9p19).
    pub(super) fn reset(&self, subobject: Subobject, progress: &mut Progress) {
        let bits = self.bits_of(subobject);
        if bits.start < progress.reached {
            progress.is_out_of_order = true;
            progress.resets.push((self.pieces.len(), bits));
        }
    }

    /// Drops each piece that a later piece or reset touches, and sorts the rest.
    pub(super) fn resolve_overrides(&mut self, progress: &Progress) {
        let (mut taken, mut resets) = (
            Intervals::default(),
            progress.resets.iter().rev().peekable(),
        );
        for (index, piece) in self
            .pieces
            .split_off(progress.first)
            .into_iter()
            .enumerate()
            .rev()
        {
            while let Some((_, bits)) =
                resets.next_if(|&&(earlier, _)| earlier > progress.first + index)
            {
                taken.insert(bits.clone());
            }
            let bits = self.piece_bits(piece);
            if !taken.overlaps(&bits) {
                self.pieces.push(piece);
            } else {
                let mut characters = self.characters(piece);
                characters.retain(|&character| !taken.overlaps(&self.piece_bits(character)));
                self.pieces.append(&mut characters);
            }
            taken.insert(bits);
        }
        self.pieces[progress.first..]
            .sort_by_key(|piece| (piece.offset, piece.bits.map(|bits| bits.start)));
    }

    /// A string as one piece for each character, some of which may outlive the rest.
    fn characters(&mut self, piece: Piece) -> Vec<Piece> {
        let (TypeKind::Array(element, Length::Fixed(length)), Some(string)) = (
            self.unit.types[self.type_of(piece.value)].kind,
            self.unit.string_literal(piece.value),
        ) else {
            return Vec::new();
        };
        let data = self.unit.types[element];
        let units: Vec<i128> = self.unit.lexemes.strings[string]
            .units(data.size as usize)
            .map(i128::from)
            .take(length as usize)
            .collect();
        let character = |(index, unit)| Piece {
            offset: piece.offset + index * data.size,
            bits: None,
            value: self.number(wrap(unit, data.bits, data.is_signed), element),
        };
        (0..).zip(units).map(character).collect()
    }
}

impl Progress {
    pub(super) fn reach_element(&mut self, count: u64, end: u64) {
        (self.length, self.extent) = (self.length.max(count), self.extent.max(end));
    }
}

/// A set of bits, as ranges that do not touch: from each start to its end.
#[derive(Default)]
struct Intervals(BTreeMap<u128, u128>);

impl Intervals {
    fn overlaps(&self, bits: &Range<u128>) -> bool {
        self.0
            .range(..bits.end)
            .next_back()
            .is_some_and(|(_, &end)| end > bits.start)
    }

    fn insert(&mut self, mut bits: Range<u128>) {
        while let Some((&start, &end)) = self
            .0
            .range(..=bits.end)
            .next_back()
            .filter(|&(_, &end)| end >= bits.start)
        {
            self.0.remove(&start);
            bits = bits.start.min(start)..bits.end.max(end);
        }
        if !bits.is_empty() {
            self.0.insert(bits.start, bits.end);
        }
    }
}
