//! How each load and store of a loop moves through memory, and so which vector access it becomes.

use callpipe_analysis::{
    Aliases, Factor, Object, Polynomial, ScalarEvolution, VectorOperation, VectorUnit,
};
use callpipe_ir::{Access, Constant, Contents, Function, Header, Inst, Lane, Op, Value};

use super::Refusal;
use super::shape::{Paths, Shape};
use crate::addresses::{multiplied_out, split_number};

/// Each access is compared with all others.
const MOST_STREAMS: usize = 128;

/// The most fields of a record whose loads become shuffles.
const MOST_FIELDS: i128 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// A load from the same place in each iteration.
    Invariant,
    Contiguous,
    /// Contiguous, from the last element to the first.
    Reversed,
    /// One of the `fields` of an array of records, which are moved whole.
    Interleaved {
        field: u32,
        fields: u32,
    },
    /// The same, for a load of integers whose whole record fits in one wider lane.
    Packed {
        field: u32,
        fields: u32,
    },
    Strided,
    /// A load of the element `index` of the array at `base`.
    Gather {
        base: Value,
        index: Value,
    },
    /// A store that the later store of this number does as well.
    Merged(usize),
}

/// A load or a store. In iteration `i` its address is `base + offset + i * step`.
pub struct Stream {
    pub inst: Inst,
    pub access: Access,
    pub lane: Lane,
    pub is_store: bool,
    pub form: Form,
    pub base: Polynomial,
    pub offset: i128,
    pub step: Polynomial,
    /// The ways through the body on which it is sure to run, and those on which it may.
    pub paths: (Paths, Paths),
    /// Whether it must leave alone the lanes in which it would not have run.
    pub is_masked: bool,
    /// The number of the stream at which the vector loop makes the access, or -1 for before all.
    pub place: isize,
}

impl Stream {
    pub fn bytes(&self) -> i128 {
        self.lane.bytes().into()
    }

    pub fn is_gather(&self) -> bool {
        matches!(self.form, Form::Gather { .. })
    }

    /// Whether the two stay a known distance apart.
    pub fn keeps_pace_with(&self, other: &Stream) -> bool {
        !self.is_gather()
            && !other.is_gather()
            && (&self.base, &self.step) == (&other.base, &other.step)
    }

    pub fn is_same_place(&self, other: &Stream) -> bool {
        self.keeps_pace_with(other) && (self.offset, self.lane) == (other.offset, other.lane)
    }
}

/// The accesses of a loop, in the order of the program.
pub struct Streams {
    pub all: Vec<Stream>,
    /// The strides that are unknown, and taken to be 1 if a check before the loop agrees.
    pub unit_strides: Vec<Factor>,
    /// Whether a load of whole records reads a little of the next iteration's memory.
    pub reads_ahead: bool,
}

impl Streams {
    pub fn new(
        function: &mut Function,
        header: &Header,
        shape: &Shape,
        unit: &VectorUnit,
    ) -> Result<Self, Refusal> {
        let insts = shape.blocks.iter().flat_map(|&block| function.insts(block));
        let insts: Vec<_> = insts
            .filter(|&inst| function[inst].access().is_some())
            .collect();
        if insts.len() > MOST_STREAMS {
            return Err("it has too many loads and stores".into());
        }
        let mut streams = Self {
            all: Vec::new(),
            unit_strides: Vec::new(),
            reads_ahead: false,
        };
        for inst in insts {
            streams.add(function, shape, inst, unit)?;
        }
        streams.merge_stores();
        for index in 0..streams.all.len() {
            let stream = &streams.all[index];
            // Where the program touches memory in any case, a load can do no harm.
            let same = streams
                .all
                .iter()
                .filter(|other| other.is_same_place(stream));
            let is_safe = same.fold(0, |sure, other| sure | other.paths.0) == Paths::MAX
                || stays_in_object(function, header, shape, stream);
            if is_safe && !stream.is_store {
                streams.all[index].is_masked = false;
            }
        }
        if streams
            .all
            .iter()
            .any(|it| it.is_masked && (it.is_gather() || it.form == Form::Invariant))
        {
            return Err("a load under a condition may not be safe in the other lanes".into());
        }
        if !unit.is_scalable {
            (0..streams.all.len()).for_each(|index| streams.interleave(index));
        }
        Ok(streams)
    }

    fn add(
        &mut self,
        function: &mut Function,
        shape: &Shape,
        inst: Inst,
        unit: &VectorUnit,
    ) -> Result<(), Refusal> {
        let (access, address) = (
            function[inst].access().expect("it is one"),
            function[inst].args[0],
        );
        let lane =
            Lane::of(access.ty).ok_or_else(|| format!("no vector holds an `{}`", access.ty))?;
        let (is_store, block) = (function[inst].op == Op::Store, function.block_of(inst));
        let mut stream = Stream {
            inst,
            access,
            lane,
            is_store,
            form: Form::Strided,
            base: Polynomial::default(),
            offset: 0,
            step: Polynomial::default(),
            paths: shape.paths[&block],
            is_masked: !shape.always_runs(block),
            place: self.all.len() as isize,
        };
        if access.is_unaligned && unit.is_scalable && lane != Lane::I8 {
            return Err("an access may not be aligned".into());
        }
        let evolution = ScalarEvolution::new(function, shape.each).of_address(address);
        let Some((start, mut step)) = evolution.and_then(|it| it.as_recurrence(shape.each)) else {
            let gather = as_gather(function, shape, address, stream.bytes()).filter(|_| !is_store);
            stream.form = gather.ok_or("an address does not move by a fixed step")?;
            self.all.push(stream);
            return Ok(());
        };
        if let [term] = step.terms()
            && let [factor] = term.factors[..]
            && term.coefficient == stream.bytes()
            && (unit.cost)(VectorOperation::Strided(lane)).is_none()
        {
            if !self.unit_strides.contains(&factor) {
                self.unit_strides.push(factor);
            }
            step = stream.bytes().into();
        }
        stream.form = match step.as_number() {
            Some(step) if is_store && step.abs() < stream.bytes() => {
                return Err("each iteration stores to the same place".into());
            }
            Some(0) => Form::Invariant,
            Some(step) if step == stream.bytes() => Form::Contiguous,
            Some(step) if step == -stream.bytes() && !unit.is_scalable => Form::Reversed,
            _ => Form::Strided,
        };
        (stream.offset, stream.base) = split_number(&multiplied_out(function, &start));
        if i32::try_from(stream.offset).is_err()
            || step.as_number().is_some_and(|it| it.abs() > 1 << 24)
        {
            return Err("an offset is too large".into());
        }
        self.all.push(Stream { step, ..stream });
        Ok(())
    }

    /// Makes one store of those that different paths make to one place.
    fn merge_stores(&mut self) {
        for index in (0..self.all.len()).rev() {
            let (store, later) = (&self.all[index], &self.all[index + 1..]);
            let is_partner = |other: &Stream| {
                store.is_store
                    && other.is_store
                    && other.is_same_place(store)
                    && other.paths.1 & store.paths.1 == 0
            };
            if let Some(distance) = later.iter().position(is_partner) {
                let (next, paths) = (index + 1 + distance, store.paths);
                let last = self.all[next].place as usize;
                // A chain takes each store once.
                if self
                    .all
                    .iter()
                    .any(|other| other.form == Form::Merged(next))
                {
                    continue;
                }
                (self.all[index].form, self.all[index].place) = (Form::Merged(next), last as isize);
                let merged = &mut self.all[last];
                merged.paths = (merged.paths.0 | paths.0, merged.paths.1 | paths.1);
                merged.is_masked = merged.paths.0 != Paths::MAX;
            }
        }
    }

    /// Makes a group of the accesses that lie in one record with the one of this number.
    fn interleave(&mut self, index: usize) {
        let stream = &self.all[index];
        let (bytes, Some(step)) = (stream.bytes(), stream.step.as_number()) else {
            return;
        };
        let is_candidate = |other: &Stream| {
            (other.form, other.is_masked, other.is_store, other.lane)
                == (Form::Strided, false, stream.is_store, stream.lane)
                && other.keeps_pace_with(stream)
                && (other.offset - stream.offset) % bytes == 0
        };
        if !is_candidate(stream)
            || step % bytes != 0
            || !(2..=MOST_FIELDS).contains(&(step / bytes))
        {
            return;
        }
        let near = self
            .all
            .iter()
            .filter(|it| is_candidate(it) && stream.offset - it.offset < step);
        let first = near.map(|it| it.offset).min().unwrap_or(stream.offset);
        let members: Vec<_> = (0..self.all.len())
            .filter(|&it| {
                is_candidate(&self.all[it]) && (first..first + step).contains(&self.all[it].offset)
            })
            .collect();
        let (fields, field_of) = ((step / bytes) as u32, |it: &Stream| {
            ((it.offset - first) / bytes) as u32
        });
        let present = members
            .iter()
            .fold(0u32, |set, &it| set | 1 << field_of(&self.all[it]));
        let place = if stream.is_store {
            let is_a_merge =
                |&it: &usize| self.all.iter().any(|other| other.form == Form::Merged(it));
            if members.len() != fields as usize
                || present.count_ones() != fields
                || members.iter().any(is_a_merge)
            {
                return;
            }
            members[members.len() - 1]
        } else {
            self.reads_ahead |= present >> (fields - 1) == 0;
            members[0]
        };
        let is_packed = !stream.is_store && matches!(step, 2 | 4);
        for member in members {
            let (field, member) = (field_of(&self.all[member]), &mut self.all[member]);
            member.form = match is_packed {
                true => Form::Packed { field, fields },
                false => Form::Interleaved { field, fields },
            };
            member.place = place as isize;
        }
    }

    /// Whether the two may ever touch the same memory. The vector loop makes `first` earlier.
    pub fn may_alias(
        function: &Function,
        aliases: &Aliases,
        first: &Stream,
        second: &Stream,
    ) -> bool {
        let [Some(a), Some(b)] = [first, second].map(|it| aliases.location(function, it.inst))
        else {
            return true;
        };
        // A store may give allocated memory a new type, so types do not let it move up.
        let is_declared = |object| matches!(object, Some(Object::Slot(_) | Object::Symbol(_)));
        let types_differ = !first.access.alias.may_overlap(second.access.alias)
            && (!first.is_store || is_declared(a.object()) || is_declared(b.object()));
        !types_differ && !aliases.are_in_different_objects(&a, &b)
    }
}

fn as_gather(function: &Function, shape: &Shape, address: Value, bytes: i128) -> Option<Form> {
    let (Op::PtrAdd, &[base, offset]) = function.operation(address)? else {
        return None;
    };
    let index = match function.operation(offset) {
        _ if bytes == 1 => offset,
        Some((Op::Mul, &[index, scale])) if function.as_number(scale) == Some(bytes) => index,
        Some((Op::Shl, &[index, scale]))
            if function.as_number(scale) == Some(bytes.ilog2().into()) =>
        {
            index
        }
        _ => return None,
    };
    function
        .is_invariant(shape.each, base)
        .then_some(Form::Gather { base, index })
}

/// Whether a stream stays within an array of known size, however its condition goes.
fn stays_in_object(function: &Function, header: &Header, shape: &Shape, stream: &Stream) -> bool {
    let size = || {
        let [term] = stream.base.terms() else {
            return None;
        };
        let ([Factor::Base(value)], 1) = (&term.factors[..], term.coefficient) else {
            return None;
        };
        match function.as_constant(*value)? {
            Constant::Slot(slot, 0) => Some(function[slot].size),
            Constant::Symbol(name, 0) => match header
                .symbols
                .get(&name)
                .filter(|it| it.is_definitive())
                .map(|it| &it.contents)?
            {
                Contents::Data(data) => Some(data.size(function.pointer_type().bytes())),
                _ => None,
            },
            _ => None,
        }
    };
    let last = match stream.step.as_number() {
        Some(0) => Some(0),
        step => step
            .zip(shape.iterations)
            .map(|(step, count)| step * (i128::from(count) - 1)),
    };
    size().zip(last).is_some_and(|(size, last)| {
        stream.offset + last.min(0) >= 0
            && stream.offset + last.max(0) + stream.bytes() <= size.into()
    })
}
