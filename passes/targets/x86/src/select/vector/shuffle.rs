//! `shuffle`, one register of the result at a time.
//!
//! Each byte of that is described by where it comes from, whatever the lanes are. The description is
//! tried against the instructions that do one fixed thing, and otherwise built from those that take
//! a table. Most instructions of AVX2 do the same in both halves of a register, and nothing across.

use callpipe_codegen::Register;
use callpipe_codegen::select::{Parts, Values};
use callpipe_ir::{Detail, Lane, Op, Value, VectorType};
use iced_x86::Mnemonic::*;
use rustc_hash::FxHashMap;

use super::instructions::unpack;
use super::{Format, Selector, XMM};
use crate::backend::Arg;
use crate::features::Feature;

/// For `vpermq`. It undoes itself.
pub const SWAP_MIDDLE_QUARTERS: i32 = 0b11_01_10_00;

const HALF: usize = XMM as usize;

/// From more registers than this, lanes are better gathered in two steps.
const MOST_SOURCES: usize = 3;

/// A vector and the number of one of its lanes.
type Origin = (Value, u32);

/// What a shuffle of two vectors, with `count` lanes each, means by `lane`.
fn lane_in(vectors: &[Value], count: u32, lane: u16) -> Origin {
    let lane = u32::from(lane);
    (vectors[(lane / count) as usize], lane % count)
}

/// A register and a position in it, or `None` where anything will do.
type Pick = Option<(Register, usize)>;

/// The picks for units of `width` bytes, if those move whole.
fn in_units(picks: &[Pick], width: usize) -> Option<Vec<Pick>> {
    let unit = |bytes: &[Pick]| {
        let Some((source, position)) = bytes.iter().find_map(|&pick| pick) else {
            return Some(None);
        };
        let start = position / width * width;
        let is_whole = |(own, pick): (_, &Pick)| pick.is_none_or(|pick| pick == (source, own));
        ((start..).zip(bytes).all(is_whole)).then_some(Some((source, start / width)))
    };
    picks.chunks(width).map(unit).collect()
}

fn known(picks: &[Pick]) -> impl Iterator<Item = (usize, Register, usize)> + '_ {
    let numbered = picks.iter().enumerate();
    numbered.filter_map(|(index, pick)| pick.map(|(source, position)| (index, source, position)))
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for item in items {
        if !found.contains(&item) {
            found.push(item);
        }
    }
    found
}

fn sources(picks: &[Pick]) -> Vec<Register> {
    distinct(known(picks).map(|(_, source, _)| source))
}

fn only_from(picks: &[Pick], source: Register) -> Vec<Pick> {
    let own = |pick: &Pick| pick.filter(|&(other, _)| other == source);
    picks.iter().map(own).collect()
}

/// The literal that has two bits for each of four units.
fn selector(units: &[Pick]) -> i32 {
    known(units).fold(0, |bits, (index, _, position)| {
        bits | (position as i32 % 4) << (2 * (index % 4))
    })
}

/// Where a byte is after [`SWAP_MIDDLE_QUARTERS`].
fn swapped(position: usize) -> usize {
    [0, 16, 8, 24][position / 8] + position % 8
}

/// What an instruction does with 16 bytes from each of two registers.
#[derive(Clone, Copy)]
enum Pattern {
    /// Two units of 4 bytes from each, as a literal says.
    Words(i32),
    /// The low or the high lanes of both, in turn.
    Unpack(Lane, bool),
    /// The bytes of the first from this one on, and then those of the second.
    Align(usize),
    /// The even or the odd lanes of the first, and then those of the second.
    Alternate(Lane, bool),
}

impl Pattern {
    /// Which register the byte at `index` comes from, and where in that.
    fn origin(self, index: usize) -> (usize, usize) {
        match self {
            Self::Words(bits) => (
                index / 8,
                (bits as usize >> (index / 4 * 2) & 3) * 4 + index % 4,
            ),
            Self::Unpack(lane, is_high) => {
                let width = lane.bytes() as usize;
                let start = index / width / 2 * width + 8 * usize::from(is_high);
                (index / width % 2, start + index % width)
            }
            Self::Align(start) => ((start + index) / HALF, (start + index) % HALF),
            Self::Alternate(lane, is_odd) => {
                let width = lane.bytes() as usize;
                let start = (index % 8 / width * 2 + usize::from(is_odd)) * width;
                (index / 8, start + index % width)
            }
        }
    }

    /// The two registers with which it gives `picks`.
    fn operands(self, picks: &[Pick]) -> Option<[Register; 2]> {
        let mut operands = [None; 2];
        for (index, source, position) in known(picks) {
            let (which, own) = self.origin(index % HALF);
            if *operands[which].get_or_insert(source) != source
                || position != own + index / HALF * HALF
            {
                return None;
            }
        }
        let any = operands[0].or(operands[1])?;
        Some(operands.map(|operand| operand.unwrap_or(any)))
    }
}

impl Selector<'_> {
    pub(super) fn shuffle(&mut self, ty: VectorType, args: &[Value], lanes: &[u16]) -> Parts {
        let (size, count) = (self.part_bytes(ty), self.ir.vector_type_of(args[0]).count());
        let part = |lanes: &[u16]| {
            let origins = Vec::from_iter(lanes.iter().map(|&lane| lane_in(args, count, lane)));
            if let Some(inserted) = self.insert(ty, &origins) {
                return inserted;
            }
            // Three vectors take two shuffles in the IR, whose first leaves some lanes to chance.
            let earlier = Vec::from_iter(origins.iter().map(|&it| self.before_shuffle(it)));
            let mut picks = self.picks(size, &earlier);
            if sources(&picks).len() > MOST_SOURCES {
                picks = self.picks(size, &origins);
            }
            self.arrange(&picks)
        };
        let in_part = u32::from(size) / ty.lane().bytes();
        lanes.chunks(in_part as usize).map(part).collect()
    }

    /// Where a lane was before the shuffle that made its vector, if nothing else needs that.
    fn before_shuffle(&self, (vector, lane): Origin) -> Origin {
        if let Some((Op::Shuffle, args)) = self.look_through(vector)
            && self.is_private(vector)
            && let Some(inst) = self.ir.defining_inst(vector)
            && let Detail::Shuffle(lanes) = &self.ir[inst].detail
        {
            let count = self.ir.vector_type_of(args[0]).count();
            return lane_in(args, count, lanes[lane as usize]);
        }
        (vector, lane)
    }

    /// The picks for a register of `size` bytes that starts with these lanes.
    fn picks(&mut self, size: u8, origins: &[Origin]) -> Vec<Pick> {
        let (mut picks, mut inputs) = (Vec::new(), FxHashMap::default());
        for &(vector, lane) in origins {
            let from = self.ir.vector_type_of(vector);
            let (width, from_size) = (from.lane().bytes(), self.part_bytes(from));
            let parts = inputs.entry(vector).or_insert_with(|| self.parts(vector));
            let offset = lane * width;
            let (source, start) = match size {
                XMM => (self.half_at(parts, from_size, offset), offset % 16),
                _ => {
                    let from_size = u32::from(from_size);
                    (parts[(offset / from_size) as usize], offset % from_size)
                }
            };
            picks.extend((start..start + width).map(|byte| Some((source, byte as usize))));
        }
        picks.resize(size.into(), None);
        picks
    }

    /// One instruction, if all that changes in a vector of integers is that a lane becomes a scalar.
    fn insert(&mut self, ty: VectorType, origins: &[Origin]) -> Option<Register> {
        let scalar = |(index, &(vector, _)): (usize, &Origin)| match self.look_through(vector)? {
            (Op::Splat, &[scalar]) => Some((index, scalar)),
            _ => None,
        };
        let (index, scalar) = origins.iter().enumerate().find_map(scalar)?;
        let (kept, _) = *origins.get(index ^ 1)?;
        let stays = |(own, &origin): (usize, &Origin)| own == index || origin == (kept, own as u32);
        if ty.bytes() > XMM.into()
            || !self.can_insert(ty.lane())
            || !origins.iter().enumerate().all(stays)
        {
            return None;
        }
        let (vector, scalar) = (self.parts(kept)[0], self.lane_source(ty.lane(), scalar));
        Some(self.insert_lane(ty.lane(), vector, index, scalar))
    }

    /// A register with the bytes that `picks` describes.
    fn arrange(&mut self, picks: &[Pick]) -> Register {
        let (sources, size) = (sources(picks), picks.len() as u8);
        let is_in_place = known(picks).all(|(index, _, position)| index == position);
        let crosses = known(picks).any(|(index, _, position)| index / HALF != position / HALF);
        let words = in_units(picks, 4);
        if is_in_place && (sources.len() == 1 || words.is_some() && self.has(Feature::Sse41)) {
            return self.merge(picks);
        }
        if let Some((pattern, operands)) = self.find_pattern(picks) {
            return self.apply_pattern(pattern, size, operands);
        }
        if crosses && let Some(arranged) = self.arrange_across(picks) {
            return arranged;
        }
        match (words, &sources[..]) {
            (Some(words), [_, _, ..]) if !self.has(Feature::Sse41) => self.arrange_pairs(&words),
            (Some(_), [_, _, ..]) => self.arrange_words(picks),
            (None, &[first, second]) if is_in_place => {
                let is_first = |pick: &Pick| pick.is_some_and(|(source, _)| source == first);
                let mask = picks.iter().map(|pick| -i128::from(is_first(pick)));
                let (lane, bytes) = (Lane::I8, size);
                let mask = self.constant_lanes(Format { lane, bytes }, mask);
                self.blend(Format { lane, bytes }, (mask, false), first, second)
            }
            _ if crosses => {
                let within_halves = self.bring_to_halves(picks);
                self.arrange(&within_halves)
            }
            _ if self.has(Feature::Ssse3) => self.look_up_bytes(picks),
            _ => self.arrange_one_by_one(picks),
        }
    }

    fn find_pattern(&self, picks: &[Pick]) -> Option<(Pattern, [Register; 2])> {
        let has_tables = self.has(Feature::Ssse3);
        let mut patterns = Vec::new();
        patterns.extend(in_units(picks, 4).map(|words| Pattern::Words(selector(&words))));
        for lane in [Lane::I64, Lane::I32, Lane::I16, Lane::I8] {
            patterns.extend([false, true].map(|is_high| Pattern::Unpack(lane, is_high)));
        }
        let (index, _, position) = known(picks).next()?;
        patterns.push(Pattern::Align((position + HALF - index % HALF) % HALF));
        if !has_tables || sources(picks).len() > 1 {
            for lane in [Lane::I16, Lane::I8] {
                patterns.extend([false, true].map(|is_odd| Pattern::Alternate(lane, is_odd)));
            }
        }
        (patterns.into_iter()).find_map(|pattern| Some((pattern, pattern.operands(picks)?)))
    }

    fn apply_pattern(&mut self, pattern: Pattern, bytes: u8, [a, b]: [Register; 2]) -> Register {
        match pattern {
            Pattern::Words(bits) if a == b => self.one_with(Pshufd, bytes, a, bits),
            Pattern::Words(bits) => self.two_with(Shufps, bytes, (a, b), bits),
            Pattern::Unpack(lane, is_high) => self.two(unpack(lane, is_high), bytes, a, b),
            Pattern::Align(start) if self.has(Feature::Ssse3) => {
                self.two_with(Palignr, bytes, (b, a), start as i32)
            }
            Pattern::Align(start) => {
                let low = self.two(Psrldq, bytes, a, start as i32);
                let high = self.two(Pslldq, bytes, b, (HALF - start) as i32);
                self.two(Por, bytes, low, high)
            }
            // The instructions that narrow saturate, so each lane is first extended in place.
            Pattern::Alternate(lane, is_odd) => {
                let (up, down, narrow) = match lane {
                    Lane::I8 => (Psllw, Psrlw, Packuswb),
                    _ => (Pslld, Psrad, Packssdw),
                };
                let [a, b] = [a, b].map(|mut source| {
                    if !is_odd {
                        source = self.two(up, bytes, source, lane.bits() as i32);
                    }
                    self.two(down, bytes, source, lane.bits() as i32)
                });
                self.two(narrow, bytes, a, b)
            }
        }
    }

    /// Joins registers whose picked bytes are where they belong, in units of 4.
    fn merge(&mut self, picks: &[Pick]) -> Register {
        let (sources, bytes) = (sources(picks), picks.len() as u8);
        let join = |merged, &source: &Register| {
            let own = known(picks).filter(|&(_, other, _)| other == source);
            let bits = own.fold(0, |bits, (index, ..)| bits | 1 << (index / 4));
            self.two_with(Blendps, bytes, (merged, source), bits)
        };
        sources[1..].iter().fold(sources[0], join)
    }

    /// The quick ways to move bytes between the halves of a register.
    fn arrange_across(&mut self, picks: &[Pick]) -> Option<Register> {
        let bytes = picks.len() as u8;
        if let Some(halves) = in_units(picks, HALF) {
            return Some(self.pair_halves(halves[0].or(halves[1])?, halves[1].or(halves[0])?));
        }
        match (&sources(picks)[..], in_units(picks, 8), in_units(picks, 4)) {
            (&[source], Some(quarters), _) => {
                return Some(self.one_with(Vpermq, bytes, source, selector(&quarters)));
            }
            (&[source], _, Some(words)) => {
                let table = words.iter().map(|pick| pick.map_or(0, |it| it.1 as i128));
                let lane = Lane::I32;
                let table = self.constant_lanes(Format { lane, bytes }, table);
                return Some(self.two(Vpermd, bytes, table, source));
            }
            _ => {}
        }
        // Taking every other lane works within halves but for a swap afterwards, and interleaving
        // but for a swap before.
        let before_swap = Vec::from_iter((0..picks.len()).map(|index| picks[swapped(index)]));
        if let Some((pattern, operands)) = self.find_pattern(&before_swap) {
            let arranged = self.apply_pattern(pattern, bytes, operands);
            return Some(self.one_with(Vpermq, bytes, arranged, SWAP_MIDDLE_QUARTERS));
        }
        let after_swap = |pick: &Pick| pick.map(|(source, position)| (source, swapped(position)));
        let (pattern, operands) =
            self.find_pattern(&Vec::from_iter(picks.iter().map(after_swap)))?;
        let operands = operands.map(|it| self.one_with(Vpermq, bytes, it, SWAP_MIDDLE_QUARTERS));
        Some(self.apply_pattern(pattern, bytes, operands))
    }

    /// A register of these two halves, each given as a register and 0 or 1.
    fn pair_halves(&mut self, low: (Register, usize), high: (Register, usize)) -> Register {
        match (low.1, high.1) {
            (0, 1) if low.0 == high.0 => low.0,
            (0, 1) => self.two_with(Blendps, 2 * XMM, (low.0, high.0), 0xf0),
            (0, 0) => self.join_halves(low.0, high.0),
            (first, second) => {
                let halves = (first | (2 + second) << 4) as i32;
                self.two_with(Vperm2i128, 2 * XMM, (low.0, high.0), halves)
            }
        }
    }

    /// The same picks, from new registers in which each byte is already in the right half.
    fn bring_to_halves(&mut self, picks: &[Pick]) -> Vec<Pick> {
        let half_of = |(source, position): (Register, usize)| (source, position / HALF);
        let needed = [&picks[..HALF], &picks[HALF..]]
            .map(|own| distinct(own.iter().flatten().copied().map(half_of)));
        let pair = |index: usize| {
            let [low, high] = [0, 1].map(|half| needed[half].get(index).copied());
            let (any, _) = low.or(high).expect("one half needs it");
            self.pair_halves(low.unwrap_or((any, 0)), high.unwrap_or((any, 1)))
        };
        let paired = Vec::from_iter((0..needed[0].len().max(needed[1].len())).map(pair));
        let moved = |(index, pick): (usize, &Pick)| {
            let (pick, half) = ((*pick)?, index / HALF);
            let which = needed[half].iter().position(|&it| it == half_of(pick))?;
            Some((paired[which], half * HALF + pick.1 % HALF))
        };
        picks.iter().enumerate().map(moved).collect()
    }

    /// Units of 4 bytes from several registers.
    fn arrange_words(&mut self, picks: &[Pick]) -> Register {
        let mut in_place = vec![None; picks.len()];
        let are_apart = known(picks).all(|(_, source, position)| {
            *in_place[position].get_or_insert((source, position)) == (source, position)
        });
        if are_apart {
            let merged = self.merge(&in_place);
            let from_merged = |pick: &Pick| pick.map(|(_, position)| (merged, position));
            return self.arrange(&Vec::from_iter(picks.iter().map(from_merged)));
        }
        let mut arranged = vec![None; picks.len()];
        for source in sources(picks) {
            let own = only_from(picks, source);
            let register = self.arrange(&own);
            for (index, ..) in known(&own) {
                arranged[index] = Some((register, index));
            }
        }
        self.merge(&arranged)
    }

    /// The same without a blend. `shufps` takes each half of its result from one register, so a half
    /// that has two sources is first brought into one.
    fn arrange_pairs(&mut self, words: &[Pick]) -> Register {
        let any = sources(words)[0];
        let mut picks = words.to_vec();
        for pair in picks.chunks_mut(2) {
            if let [Some((a, first)), Some((b, second))] = *pair
                && a != b
            {
                let both = self.two_with(Shufps, XMM, (a, b), (first | second << 4) as i32);
                pair.copy_from_slice(&[Some((both, 0)), Some((both, 2))]);
            }
        }
        let [low, high] = [&picks[..2], &picks[2..]].map(|it| sources(it).pop().unwrap_or(any));
        self.two_with(Shufps, XMM, (low, high), selector(&picks))
    }

    /// `pshufb` takes any byte of the same half, or gives zero.
    fn look_up_bytes(&mut self, picks: &[Pick]) -> Register {
        const ZERO: u8 = 0x80;
        let (bytes, mut joined) = (picks.len() as u8, None);
        for source in sources(picks) {
            let entry = |pick: Pick| pick.map_or(ZERO, |(_, position)| (position % HALF) as u8);
            let table = Vec::from_iter(only_from(picks, source).into_iter().map(entry));
            let table = self.constant_bytes(&table);
            let own = self.two(Pshufb, bytes, source, table);
            joined = Some(joined.map_or(own, |others| self.two(Por, bytes, others, own)));
        }
        joined.expect("a shuffle has a lane")
    }

    /// All that SSE2 has for narrow lanes in no pattern.
    fn arrange_one_by_one(&mut self, picks: &[Pick]) -> Register {
        let (lane, units) = match in_units(picks, 2) {
            Some(units) => (Lane::I16, units),
            None => (Lane::I8, picks.to_vec()),
        };
        let format = Format { lane, bytes: XMM };
        let extract =
            |(_, source, index)| Arg::from(self.extract_lane(format, &[source], index as u32));
        let scalars = Vec::from_iter(known(&units).map(extract));
        self.pack_half(lane, &scalars)
    }
}
