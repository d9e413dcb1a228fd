//! Memories, each a chain of writes that ends in an unknown array of bytes.
//!
//! A read goes down the chain past every write that cannot touch it, and stops at one that may.
//! What it sees from there depends on the addresses, and is spelled out only if a proof needs it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use callpipe_interpret::isolated::Tag;
use callpipe_ir::Op;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Kind, Term, Terms};
use crate::value::Symbolic;

/// A read at an unknown place of a larger constant table gives a value of which nothing is known.
const MAX_TABLE: usize = 1024;

/// Which of the two things that a byte holds. Memory holds no poison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Plane {
    Bits,
    Undefined,
}

/// An address and a size.
pub type Place = (Term, u64);

/// One of the writes of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    pub tag: Tag,
    /// Where, if that is the same in each iteration.
    pub place: Option<Place>,
}

/// What a loop may write. `None` is anything at all, since it has a call.
pub type Footprint = Option<Vec<Write>>;

#[derive(Default)]
pub(super) struct Tables {
    footprints: RefCell<IndexSet<Vec<Write>, FxBuildHasher>>,
    /// For each constant object, its address and its bytes.
    constants: RefCell<Vec<(Term, Vec<Term>)>>,
    reads: RefCell<FxHashMap<(Term, Term, u32, Tag), Symbolic>>,
}

impl Terms {
    /// The memory of a constant object.
    pub fn table(&self, address: Term, bytes: Vec<Term>) -> Term {
        let index = self.memories.constants.borrow().len() as u32;
        self.memories.constants.borrow_mut().push((address, bytes));
        self.make(Kind::Table(index), 0, &[])
    }

    pub fn store(&self, memory: Term, address: Term, value: Symbolic, tag: Tag) -> Term {
        let args = [memory, address, value.bits, value.undefined];
        self.make(Kind::Store(tag, value.provenance), 0, &args)
    }

    pub fn fill(
        &self,
        memory: Term,
        address: Term,
        length: Term,
        byte: Symbolic,
        tag: Tag,
    ) -> Term {
        let args = [memory, address, length, byte.bits, byte.undefined];
        self.make(Kind::Fill(tag), 0, &args)
    }

    /// Each side is a memory, an address and a tag.
    pub fn copy(&self, to: (Term, Term, Tag), from: (Term, Term, Tag), length: Term) -> Term {
        self.make(
            Kind::Copy(to.2, from.2),
            0,
            &[to.0, to.1, length, from.0, from.1],
        )
    }

    pub fn scope(&self, memory: Term) -> Term {
        self.make(Kind::Scope, 0, &[memory])
    }

    /// `memory` after any number of the writes of `footprint`. `name` is a new variable.
    pub fn havoc(&self, memory: Term, footprint: &Footprint, name: Term) -> Term {
        match footprint {
            None => name,
            Some(writes) if writes.is_empty() => memory,
            Some(writes) => {
                let (index, _) = self
                    .memories
                    .footprints
                    .borrow_mut()
                    .insert_full(writes.clone());
                self.make(Kind::Havoc(index as u32), 0, &[memory, name])
            }
        }
    }

    /// The variable for the bytes that a call has written, if that is how `memory` came about.
    pub fn name_of(&self, memory: Term) -> Term {
        if let Kind::Havoc(_) = self.kind(memory) {
            self.arg(memory, 1)
        } else {
            memory
        }
    }

    /// The writes that lead from `start` to any of `ends`, with the addresses that are older than `age`.
    pub fn footprint(&self, start: Term, ends: &[Term], age: u32) -> Footprint {
        let (mut writes, mut has_scope) = (Vec::new(), false);
        let (mut work, mut seen) = (ends.to_vec(), FxHashSet::from_iter([start]));
        while let Some(memory) = work.pop() {
            if !seen.insert(memory) {
                continue;
            }
            let args = self.args(memory);
            match self.kind(memory) {
                Kind::Store(tag, _) | Kind::Fill(tag) | Kind::Copy(tag, _) => {
                    let place = self.size_of_write(memory).map(|size| (args[1], size));
                    writes.push(Write { tag, place });
                }
                Kind::Havoc(index) => {
                    writes.extend(&self.memories.footprints.borrow()[index as usize])
                }
                Kind::Scope => has_scope = true,
                Kind::Ite => {
                    work.extend(&args[1..]);
                    continue;
                }
                _ => return None,
            }
            work.push(args[0]);
        }
        let generalised = writes.into_iter().map(|write| Write {
            tag: if has_scope {
                write.tag.past_scope()
            } else {
                write.tag
            },
            place: write.place.filter(|&(address, _)| self.age(address) < age),
        });
        Some(
            generalised
                .collect::<IndexSet<_, FxBuildHasher>>()
                .into_iter()
                .collect(),
        )
    }

    /// `memory` without the writes that accesses with these promises cannot see.
    pub fn as_seen_by(&self, memory: Term, tags: Option<&[Tag]>) -> Term {
        tags.map_or(memory, |tags| {
            self.without_unseen(memory, tags, &mut FxHashMap::default())
        })
    }

    fn without_unseen(&self, memory: Term, tags: &[Tag], done: &mut FxHashMap<Term, Term>) -> Term {
        if let Some(&known) = done.get(&memory) {
            return known;
        }
        let (kind, mut args) = (self.kind(memory), self.args(memory));
        let is_unseen = |write: Tag| tags.iter().all(|tag| tag.is_apart_from(write));
        let is_dropped = match kind {
            Kind::Store(tag, _) | Kind::Fill(tag) | Kind::Copy(tag, _) => is_unseen(tag),
            Kind::Havoc(index) => self.memories.footprints.borrow()[index as usize]
                .iter()
                .all(|write| is_unseen(write.tag)),
            Kind::Scope => false,
            Kind::Ite => {
                let [then, otherwise] =
                    [1, 2].map(|arm| self.without_unseen(args[arm], tags, done));
                return *done
                    .entry(memory)
                    .or_insert(self.ite(args[0], then, otherwise));
            }
            _ => return memory,
        };
        args[0] = self.without_unseen(args[0], tags, done);
        *done.entry(memory).or_insert(if is_dropped {
            args[0]
        } else {
            self.make(kind, 0, &args)
        })
    }

    /// Whether the byte at `address` lies in any of `places`.
    pub fn is_in_any(&self, address: Term, places: &[Place]) -> Term {
        self.any_of(places.iter().map(|&(start, size)| {
            self.less(
                false,
                self.subtract(address, start),
                self.number(address, size.into()),
            )
        }))
    }

    /// `memory` before its latest writes, as far as those lie in `places`.
    pub fn before_writes_to(&self, mut memory: Term, places: &[Place]) -> Term {
        let is_inside = |place: Option<Place>| {
            let contains = |&(start, size): &Place| {
                place.is_some_and(|(at, length)| {
                    self.distance(at, start).is_some_and(|offset| {
                        offset >= 0 && offset + i128::from(length) <= size.into()
                    })
                })
            };
            places.iter().any(contains)
        };
        while match self.kind(memory) {
            Kind::Scope => true,
            Kind::Store(..) | Kind::Fill(_) | Kind::Copy(..) => is_inside(
                self.size_of_write(memory)
                    .map(|size| (self.arg(memory, 1), size)),
            ),
            Kind::Havoc(index) => self.memories.footprints.borrow()[index as usize]
                .iter()
                .all(|write| is_inside(write.place)),
            _ => false,
        } {
            memory = self.arg(memory, 0);
        }
        memory
    }

    /// Those of the footprint at `index`, if all are fixed.
    fn places(&self, index: u32) -> Option<Vec<Place>> {
        self.memories.footprints.borrow()[index as usize]
            .iter()
            .map(|write| write.place)
            .collect()
    }

    fn size_of_write(&self, write: Term) -> Option<u64> {
        match self.kind(write) {
            Kind::Store(..) => Some((self.width(self.arg(write, 2)) / 8).into()),
            _ => self.as_constant(self.arg(write, 2))?.try_into().ok(),
        }
    }

    /// The value that a `Store` writes, or the byte of a `Fill`.
    pub fn written(&self, write: Term) -> Symbolic {
        let (provenance, args) = match (self.kind(write), self.args(write)) {
            (Kind::Store(_, provenance), args) => (provenance, args[2..].to_vec()),
            (_, args) => (None, args[3..].to_vec()),
        };
        Symbolic {
            bits: args[0],
            poison: Term::FALSE,
            undefined: args[1],
            provenance,
        }
    }

    /// The `size` bytes at `address`.
    pub fn read(&self, memory: Term, address: Term, size: u32, tag: Tag) -> Symbolic {
        let key = (memory, address, size, tag);
        if let Some(&known) = self.memories.reads.borrow().get(&key) {
            return known;
        }
        let value = self.read_anew(memory, address, size, tag);
        self.memories.reads.borrow_mut().insert(key, value);
        value
    }

    fn read_anew(&self, mut memory: Term, address: Term, size: u32, mut tag: Tag) -> Symbolic {
        let width = 8 * size;
        // With a known distance the addresses decide, and otherwise the promises.
        let is_apart = |tag: Tag, write: Write| match write
            .place
            .and_then(|(start, length)| Some((self.distance(address, start)?, length)))
        {
            Some((offset, length)) => offset >= length.into() || offset <= -i128::from(size),
            None => tag.is_apart_from(write.tag),
        };
        loop {
            let args = self.args(memory);
            match self.kind(memory) {
                Kind::Unset => return Symbolic::undefined(self, width),
                Kind::Scope => tag = tag.past_scope(),
                Kind::Ite => {
                    let [then, otherwise] =
                        [args[1], args[2]].map(|arm| self.read(arm, address, size, tag));
                    return Symbolic::choose(self, args[0], then, otherwise);
                }
                Kind::Table(index) => {
                    let (start, bytes) = &self.memories.constants.borrow()[index as usize];
                    let offset = self
                        .distance(address, *start)
                        .and_then(|offset| usize::try_from(offset).ok());
                    let bits = match offset
                        .and_then(|offset| bytes.get(offset..)?.get(..size as usize))
                    {
                        Some(bytes) => {
                            self.concat(&bytes.iter().rev().copied().collect::<Vec<_>>())
                        }
                        None => {
                            self.make(Kind::Read(Plane::Bits, Tag::ANY), width, &[memory, address])
                        }
                    };
                    return Symbolic::defined(self, bits);
                }
                Kind::Havoc(index)
                    if self.memories.footprints.borrow()[index as usize]
                        .iter()
                        .all(|&write| is_apart(tag, write)) => {}
                Kind::Store(other, _) | Kind::Fill(other) | Kind::Copy(other, _) => {
                    let place = self.size_of_write(memory).map(|length| (args[1], length));
                    if !is_apart(tag, Write { tag: other, place }) {
                        return match self.distance(address, args[1]).zip(place) {
                            Some((offset, (_, length))) => self.read_overlapping(
                                memory,
                                address,
                                size,
                                tag,
                                offset,
                                length.into(),
                            ),
                            None => self.undecided_read(memory, address, width, tag),
                        };
                    }
                }
                _ => return self.undecided_read(memory, address, width, Tag::ANY),
            }
            memory = args[0];
        }
    }

    fn undecided_read(&self, memory: Term, address: Term, width: u32, tag: Tag) -> Symbolic {
        let plane = |plane| self.make(Kind::Read(plane, tag), width, &[memory, address]);
        Symbolic {
            bits: plane(Plane::Bits),
            poison: Term::FALSE,
            undefined: if self.may_hold_undefined(memory) {
                plane(Plane::Undefined)
            } else {
                self.zero(width)
            },
            provenance: None,
        }
    }

    /// Unknown bytes are numbers. Undefined bits come only from the function itself.
    fn may_hold_undefined(&self, memory: Term) -> bool {
        self.significant_bits(memory) > 0
    }

    /// For a memory, [`Terms::significant_bits`] is whether it may hold undefined bits.
    pub(super) fn holds_undefined(&self, kind: Kind, args: &[Term]) -> bool {
        match kind {
            Kind::Unset => true,
            Kind::Havoc(_) => false,
            Kind::Store(..) | Kind::Fill(_) if !self.is_zero(args[args.len() - 1]) => true,
            _ => args
                .iter()
                .any(|&arg| self.width(arg) == 0 && self.may_hold_undefined(arg)),
        }
    }

    /// A read that starts `offset` bytes into the `length` that `write` writes, and shares some.
    fn read_overlapping(
        &self,
        write: Term,
        address: Term,
        size: u32,
        tag: Tag,
        offset: i128,
        length: i128,
    ) -> Symbolic {
        let cut = [-offset, length - offset]
            .into_iter()
            .find(|&cut| 0 < cut && cut < size.into());
        if let Some(cut) = cut {
            let low = self.read(write, address, cut as u32, tag);
            let high = self.read(write, self.offset(address, cut), size - cut as u32, tag);
            return Symbolic::concat(self, &[high, low]);
        }
        match self.kind(write) {
            Kind::Store(..) => self
                .written(write)
                .extract(self, 8 * offset as u32, 8 * size),
            Kind::Copy(_, source) => self.read(
                self.arg(write, 3),
                self.offset(self.arg(write, 4), offset),
                size,
                source,
            ),
            _ => Symbolic::concat(self, &vec![self.written(write); size as usize]),
        }
    }

    /// The byte at `address` of each memory, spelled out down to what the two have in common.
    pub fn bytes_at(&self, memories: [Term; 2], address: Term) -> [Symbolic; 2] {
        let [first, second] = memories.map(|memory| {
            let (mut work, mut older) = (vec![memory], BTreeSet::new());
            while let Some(memory) = work.pop() {
                if older.insert(memory) {
                    work.extend(
                        self.args(memory)
                            .into_iter()
                            .filter(|&arg| self.width(arg) == 0),
                    );
                }
            }
            older
        });
        let mut bytes = FxHashMap::<Term, Symbolic>::default();
        for &memory in first.symmetric_difference(&second) {
            let below = |memory| {
                bytes
                    .get(&memory)
                    .copied()
                    .unwrap_or_else(|| self.read(memory, address, 1, Tag::ANY))
            };
            let (kind, args) = (self.kind(memory), self.args(memory));
            let byte = match kind {
                Kind::Scope => below(args[0]),
                Kind::Havoc(index) if let Some(places) = self.places(index) => Symbolic::choose(
                    self,
                    self.is_in_any(address, &places),
                    below(args[1]),
                    below(args[0]),
                ),
                Kind::Ite => Symbolic::choose(self, args[0], below(args[1]), below(args[2])),
                Kind::Store(..) | Kind::Fill(_) | Kind::Copy(..) => {
                    let offset = self.subtract(address, args[1]);
                    let (length, byte) = match kind {
                        Kind::Fill(_) => (args[2], self.written(memory)),
                        Kind::Copy(_, source) => (
                            args[2],
                            self.read(args[3], self.add(args[4], offset), 1, source),
                        ),
                        _ => {
                            let (value, size) = (self.written(memory), self.width(args[2]) / 8);
                            let byte = (1..size).fold(value.extract(self, 0, 8), |rest, place| {
                                let is_here = self.equal(
                                    self.extract(offset, 0, 4),
                                    self.constant(4, place.into()),
                                );
                                Symbolic::choose(
                                    self,
                                    is_here,
                                    value.extract(self, 8 * place, 8),
                                    rest,
                                )
                            });
                            (self.number(offset, size.into()), byte)
                        }
                    };
                    Symbolic::choose(self, self.less(false, offset, length), byte, below(args[0]))
                }
                _ => continue,
            };
            bytes.insert(memory, byte);
        }
        memories.map(|memory| {
            bytes
                .get(&memory)
                .copied()
                .unwrap_or_else(|| self.read(memory, address, 1, Tag::ANY))
        })
    }

    pub(super) fn define_read(
        &self,
        plane: Plane,
        tag: Tag,
        width: u32,
        memory: Term,
        address: Term,
    ) -> Option<Term> {
        let (size, args) = (width / 8, self.args(memory));
        let in_plane = |value: Symbolic| match plane {
            Plane::Bits => value.bits,
            Plane::Undefined => value.undefined,
        };
        let byte_at = |memory, address, tag| in_plane(self.read(memory, address, 1, tag));
        let by_bytes = |byte: &dyn Fn(Term) -> Term| {
            let bytes: Vec<_> = (0..size)
                .rev()
                .map(|index| byte(self.offset(address, index.into())))
                .collect();
            self.concat(&bytes)
        };
        match self.kind(memory) {
            Kind::Store(..) => {
                let (written, older) = (
                    in_plane(self.written(memory)),
                    in_plane(self.read(args[0], address, size, tag)),
                );
                let length = self.width(written) / 8;
                let offset = self.subtract(address, args[1]);
                let overlaps = self.less(
                    false,
                    self.offset(offset, (size - 1).into()),
                    self.number(offset, (size + length - 1).into()),
                );
                // Where they overlap, the offset is small, and so are the shifts.
                let small = self.extract(offset, 0, 5);
                let moved = |bits: Term| {
                    let bits = self.zero_extend(bits, width.max(8 * length));
                    let by = |op, bytes| {
                        self.shift(
                            op,
                            bits,
                            self.resize(self.concat(&[bytes, self.zero(3)]), self.width(bits)),
                        )
                    };
                    self.extract(
                        self.ite(
                            self.sign(small),
                            by(Op::Shl, self.negate(small)),
                            by(Op::LShr, small),
                        ),
                        0,
                        width,
                    )
                };
                let mixed = self.or(
                    moved(written),
                    self.and(older, self.not(moved(self.ones(8 * length)))),
                );
                Some(self.ite(overlaps, mixed, older))
            }
            kind @ (Kind::Fill(_) | Kind::Copy(..)) => Some(by_bytes(&|at| {
                let offset = self.subtract(at, args[1]);
                let written = match kind {
                    Kind::Copy(_, source) => byte_at(args[3], self.add(args[4], offset), source),
                    _ => in_plane(self.written(memory)),
                };
                self.ite(
                    self.less(false, offset, args[2]),
                    written,
                    byte_at(args[0], at, tag),
                )
            })),
            Kind::Havoc(index) => {
                let places = self.places(index)?;
                Some(by_bytes(&|at| {
                    self.ite(
                        self.is_in_any(at, &places),
                        byte_at(args[1], at, tag),
                        byte_at(args[0], at, tag),
                    )
                }))
            }
            Kind::Table(index) => {
                let (start, bytes) = self.memories.constants.borrow()[index as usize].clone();
                let offset = self.subtract(address, start);
                let beyond = self.uninterpreted(u32::MAX, width, &[address]);
                (bytes.len() <= MAX_TABLE).then(|| {
                    (0..(bytes.len() + 1).saturating_sub(size as usize) as i128).fold(
                        beyond,
                        |rest, at| {
                            let entry = self.read(memory, self.offset(start, at), size, tag).bits;
                            self.ite(self.equal(offset, self.number(offset, at)), entry, rest)
                        },
                    )
                })
            }
            _ => None,
        }
    }
}
