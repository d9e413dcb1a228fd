//! What the terms of both versions share: the objects, and which of them have escaped.
//!
//! A slot whose address the function keeps to itself has a memory of its own, which no call can
//! see. At first that is assumed of every slot. When an address turns out to escape, the proof
//! starts again without that assumption.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use callpipe_interpret::isolated::{Pair, Provenance, Side, Storage, Tag};
use callpipe_ir::{Access, Constant, Instruction, Op, Type};
use rustc_hash::FxHashMap;

use crate::term::{Place, Term, Terms};
use crate::value::{Symbolic, compute};

/// The age of the variables that exist before the function starts.
pub const AT_ENTRY: u32 = 0;

/// The first index of the variables that place the objects. Those of the arguments are below.
const PLACEMENTS: u32 = 1 << 20;

/// One of the memories of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region {
    /// All that a call can reach.
    Shared,
    /// The slot that is this object.
    Private(u32),
}

impl Region {
    /// The index of the variable for what a loop makes of it in one version. It is never 0.
    pub fn index(self, side: Side) -> u32 {
        match self {
            Self::Shared => 1 + side as u32,
            Self::Private(object) => 3 + 2 * object + side as u32,
        }
    }
}

pub struct Encoder<'a> {
    pub terms: &'a Terms,
    pub pair: &'a Pair<'a>,
    /// Of each object.
    pub addresses: Vec<Term>,
    escaped: RefCell<BTreeSet<Provenance>>,
    /// Whether anything has escaped since this was last cleared.
    pub has_new_escape: Cell<bool>,
    tables: RefCell<FxHashMap<u32, Term>>,
    /// What a 32-bit value is at 64 bits unless it is poison, by its bits, its poison, and whether
    /// it is signed. With `nsw`, extending a sum is adding what is extended, and polynomials then
    /// show `&a[i + 1]` to be `&a[i] + 4`.
    pub extensions: RefCell<FxHashMap<(Term, Term, bool), Term>>,
}

impl<'a> Encoder<'a> {
    pub fn new(terms: &'a Terms, pair: &'a Pair<'a>) -> Self {
        let (word, play) = (pair.pointer_type().bits(), Pair::PLAY.ilog2());
        let addresses =
            pair.objects
                .iter()
                .zip((PLACEMENTS..).step_by(2))
                .map(|(object, index)| {
                    let (mut address, zeros) = (
                        terms.constant(word, object.base.into()),
                        object.align.ilog2(),
                    );
                    if zeros < play {
                        let high = terms.concat(&[
                            terms.extract(address, play, word - play),
                            terms.variable(play - zeros, AT_ENTRY, index),
                        ]);
                        address = if zeros == 0 {
                            high
                        } else {
                            terms.concat(&[high, terms.zero(zeros)])
                        };
                    }
                    match object.storage {
                        Storage::Weak => terms.ite(
                            terms.variable(1, AT_ENTRY, index + 1),
                            address,
                            terms.zero(word),
                        ),
                        _ => address,
                    }
                });
        Self {
            terms,
            pair,
            addresses: addresses.collect(),
            escaped: RefCell::default(),
            has_new_escape: Cell::new(false),
            tables: RefCell::default(),
            extensions: RefCell::default(),
        }
    }

    /// The argument at `position`.
    pub fn argument(&self, side: Side, position: usize) -> Symbolic {
        let function = self.pair.function(side);
        let width = function
            .type_of(function.parameters(function.entry())[position])
            .bits();
        let provenance = self.pair.provenance_of_parameter(side, position);
        Symbolic {
            provenance,
            ..Symbolic::unknown(self.terms, width, AT_ENTRY, 2 * position as u32)
        }
    }

    pub fn first_memory(&self) -> Term {
        self.terms.variable(0, AT_ENTRY, 0)
    }

    pub fn constant(&self, side: Side, ty: Type, constant: Constant) -> Symbolic {
        let terms = self.terms;
        match (constant, self.pair.locate(side, constant)) {
            (Constant::Number(number), _) => {
                Symbolic::defined(terms, terms.constant(ty.bits(), number as u128))
            }
            (_, None) => Symbolic::undefined(terms, ty.bits()),
            (_, Some((object, offset, provenance))) => {
                let address = terms.offset(self.addresses[object as usize], offset.into());
                Symbolic {
                    provenance,
                    ..Symbolic::defined(terms, address)
                }
            }
        }
    }

    /// Notes that addresses of unknown provenance may now point where `value` does.
    pub fn escape(&self, value: Symbolic) {
        if let Some(provenance) = value.provenance
            && (matches!(provenance, Provenance::Slot(_)) || self.pair.is_exclusive(provenance))
            && self.escaped.borrow_mut().insert(provenance)
        {
            self.has_new_escape.set(true);
        }
    }

    /// The addresses and sizes of the slots in shared memory.
    pub fn shared_slots(&self) -> Vec<Place> {
        let place = |provenance: &Provenance| match *provenance {
            Provenance::Slot(index) => Some((
                self.addresses[index as usize],
                self.pair.objects[index as usize].sure_size(),
            )),
            _ => None,
        };
        self.escaped.borrow().iter().filter_map(place).collect()
    }

    /// The memory that an address of this provenance points into, and what an access promises.
    pub fn place(&self, provenance: Option<Provenance>, access: Option<Access>) -> (Region, Tag) {
        let escaped = provenance.is_none_or(|it| self.escaped.borrow().contains(&it));
        match provenance {
            Some(Provenance::Slot(index)) if !escaped => (Region::Private(index), Tag::ANY),
            _ => (
                Region::Shared,
                Tag::new(self.pair, provenance, escaped, access),
            ),
        }
    }

    /// The memory of the constant that `pointer` points into, if it does.
    pub fn table(&self, pointer: Symbolic) -> Option<Term> {
        let (terms, Some(Provenance::Global(index))) = (self.terms, pointer.provenance) else {
            return None;
        };
        let Storage::Constant(data) = &self.pair.objects[index as usize].storage else {
            return None;
        };
        let at = |object: u32| self.addresses[object as usize];
        Some(*self.tables.borrow_mut().entry(index).or_insert_with(|| {
            let bytes = self.pair.bytes_of(
                data,
                |byte| terms.constant(8, byte.into()),
                |object, offset, less, place| {
                    let address = terms.offset(at(object), offset.into());
                    let number = less.map_or(address, |less| terms.subtract(address, at(less)));
                    terms.extract(terms.sign_extend(number, 64), 8 * place, 8)
                },
            );
            terms.table(at(index), bytes)
        }))
    }

    pub fn choose(&self, condition: Term, then: Symbolic, otherwise: Symbolic) -> Symbolic {
        let chosen = Symbolic::choose(self.terms, condition, then, otherwise);
        if chosen.provenance.is_none() {
            self.escape(then);
            self.escape(otherwise);
        }
        chosen
    }

    pub fn extend(&self, value: Symbolic, is_signed: bool, width: u32) -> Symbolic {
        let extend = if is_signed {
            Terms::sign_extend
        } else {
            Terms::zero_extend
        };
        let extended = value.map(|bits| extend(self.terms, bits, width));
        match self
            .extensions
            .borrow()
            .get(&(value.bits, value.poison, is_signed))
        {
            Some(&bits) if self.terms.width(bits) == width => Symbolic { bits, ..extended },
            _ => extended,
        }
    }

    /// The result of arithmetic other than `freeze`.
    pub fn arithmetic(
        &self,
        instruction: &Instruction,
        types: (Type, Type),
        args: &[Symbolic],
    ) -> Symbolic {
        let (terms, op) = (self.terms, instruction.op);
        let mut result = match op {
            Op::Copy | Op::Opaque | Op::ThreadAddress => return args[0],
            Op::SExt | Op::ZExt => self.extend(args[0], op == Op::SExt, types.1.bits()),
            _ => compute(terms, op, instruction.no_signed_wrap, types, args),
        };
        if instruction.no_signed_wrap
            && types.1 == Type::I32
            && terms.as_constant(result.bits).is_none()
        {
            let wide = [args[0], args[1]].map(|arg| self.extend(arg, true, 64));
            let exact = compute(terms, op, false, (Type::I64, Type::I64), &wide).bits;
            if ![args[0].bits, args[1].bits].contains(&result.bits) {
                self.extensions
                    .borrow_mut()
                    .entry((result.bits, result.poison, true))
                    .or_insert(exact);
            }
        }
        let stays_inside =
            op == Op::PtrAdd || op == Op::Add && terms.as_constant(args[1].bits).is_some();
        if stays_inside {
            result.provenance = args[0].provenance;
        }
        if !op.is_comparison() {
            let is_lost = |arg: &&Symbolic| arg.provenance != result.provenance;
            for &arg in args.iter().skip((op == Op::Select).into()).filter(is_lost) {
                self.escape(arg);
            }
        }
        result
    }
}
