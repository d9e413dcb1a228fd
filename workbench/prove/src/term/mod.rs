//! Terms over bit vectors and memories, in which both versions of a function are described.
//!
//! Terms are *hash-consed*: building the same one twice gives the same [`Term`]. The constructors
//! also put each into a normal form. So whatever a pass left alone, and much of what it only
//! rearranged, comes out equal at once, and the solver sees just the real differences.
//!
//! A truth value is a vector of one bit. A memory has the width 0.

mod arithmetic;
mod bits;
mod float;
mod lemma;
mod logic;
mod memory;

use std::cell::{Cell, RefCell};

use callpipe_interpret::isolated::{Provenance, Tag};
use callpipe_ir::{Op, Type};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

pub use memory::{Footprint, Place, Plane, Write};

/// A term. Its operands are older, and so smaller, than itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

impl Term {
    pub const FALSE: Term = Term(0);
    pub const TRUE: Term = Term(1);
    /// The memory in which no byte has been set.
    pub const UNSET: Term = Term(2);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Args = SmallVec<[Term; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Constant(u128),
    /// An unknown. See [`Terms::age`].
    Variable {
        age: u32,
        index: u32,
    },
    Not,
    And,
    /// Only of vectors. That of truth values is a negated `And`.
    Or,
    Xor,
    /// Of a constant and of products, none of which is itself a short sum.
    Sum,
    /// A constant factor comes first.
    Product,
    /// One of the IR's four divisions, with SMT-LIB's result for a divisor of zero.
    Divide(Op),
    /// One of the IR's three shifts, by an amount that is not known. Too far shifts all out.
    Shift(Op),
    /// The highest part comes first.
    Concat,
    /// From this bit upwards.
    Extract(u32),
    SignExtend,
    Equal,
    Less {
        is_signed: bool,
    },
    Ite,
    /// Whether the signed product of the operands overflows.
    ProductOverflows,
    /// A floating-point operation, from one type to another. With one bit, whether it gives poison.
    Float(Op, Type, Type),
    /// A function of which nothing is known, but that equal operands give equal results.
    Uninterpreted(u32),
    /// Of a memory, at an address.
    Read(Plane, Tag),
    Unset,
    /// The contents of a constant object.
    Table(u32),
    /// A memory, an address, and the two planes of a value that points into this object.
    Store(Tag, Option<Provenance>),
    /// A memory, an address, a length, and the two planes of a byte.
    Fill(Tag),
    /// A memory, an address, a length, and the memory and address to copy from.
    Copy(Tag, Tag),
    /// The same memory, past a `restrict_scope`.
    Scope,
    /// A memory after any number of the writes of this [`Footprint`], and a variable to name it.
    Havoc(u32),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Node {
    kind: Kind,
    width: u32,
    args: Args,
}

#[derive(Clone, Copy)]
struct Facts {
    age: u32,
    significant_bits: u32,
}

/// All the terms of one proof.
pub struct Terms {
    nodes: RefCell<IndexSet<Node, FxBuildHasher>>,
    facts: RefCell<Vec<Facts>>,
    low_halves: RefCell<FxHashMap<(Term, u32), Term>>,
    memories: memory::Tables,
    built: Cell<u64>,
}

pub fn mask(width: u32) -> u128 {
    u128::MAX.checked_shr(128 - width).unwrap_or(0)
}

fn signed(number: u128, width: u32) -> i128 {
    (number as i128) << (128 - width) >> (128 - width)
}

impl Terms {
    pub fn new() -> Self {
        let terms = Self {
            nodes: RefCell::default(),
            facts: RefCell::default(),
            low_halves: RefCell::default(),
            memories: memory::Tables::default(),
            built: Cell::default(),
        };
        terms.constant(1, 0);
        terms.constant(1, 1);
        terms.make(Kind::Unset, 0, &[]);
        terms
    }

    /// How often a term has been built, new or not. It stands for the time that has gone into them.
    pub fn built(&self) -> u64 {
        self.built.get()
    }

    pub fn kind(&self, term: Term) -> Kind {
        self.nodes.borrow()[term.index()].kind
    }

    pub fn width(&self, term: Term) -> u32 {
        self.nodes.borrow()[term.index()].width
    }

    pub fn args(&self, term: Term) -> Args {
        Args::from_slice(&self.nodes.borrow()[term.index()].args)
    }

    pub fn arg(&self, term: Term, index: usize) -> Term {
        self.nodes.borrow()[term.index()].args[index]
    }

    /// The greatest age of the variables in it. A term that is older than a loop is invariant there.
    pub fn age(&self, term: Term) -> u32 {
        self.facts.borrow()[term.index()].age
    }

    /// How many of its low bits can be other than zero.
    pub fn significant_bits(&self, term: Term) -> u32 {
        self.facts.borrow()[term.index()].significant_bits
    }

    pub fn as_constant(&self, term: Term) -> Option<u128> {
        match self.kind(term) {
            Kind::Constant(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_signed(&self, term: Term) -> Option<i128> {
        Some(signed(self.as_constant(term)?, self.width(term)))
    }

    pub fn is_zero(&self, term: Term) -> bool {
        self.kind(term) == Kind::Constant(0)
    }

    /// Whether the order of its operands is only that of their age.
    pub fn is_commutative(&self, term: Term) -> bool {
        match self.kind(term) {
            Kind::Float(op, ..) => matches!(op, Op::FAdd | Op::FMul),
            kind => matches!(
                kind,
                Kind::And
                    | Kind::Or
                    | Kind::Xor
                    | Kind::Sum
                    | Kind::Product
                    | Kind::Equal
                    | Kind::ProductOverflows
            ),
        }
    }

    pub fn constant(&self, width: u32, number: u128) -> Term {
        self.make(Kind::Constant(number & mask(width)), width, &[])
    }

    pub fn zero(&self, width: u32) -> Term {
        self.constant(width, 0)
    }

    pub fn ones(&self, width: u32) -> Term {
        self.constant(width, u128::MAX)
    }

    /// A constant as wide as `like`.
    pub fn number(&self, like: Term, number: i128) -> Term {
        self.constant(self.width(like), number as u128)
    }

    pub fn variable(&self, width: u32, age: u32, index: u32) -> Term {
        self.make(Kind::Variable { age, index }, width, &[])
    }

    pub fn uninterpreted(&self, function: u32, width: u32, args: &[Term]) -> Term {
        self.make(Kind::Uninterpreted(function), width, args)
    }

    /// What a term equals, in simpler operations, if it is of a kind that solvers are not shown.
    /// It is built only when a proof cannot do without.
    pub fn definition(&self, term: Term) -> Option<Term> {
        let args = self.args(term);
        match self.kind(term) {
            Kind::Float(op, from, to) => self.define_float(op, from, to, self.width(term), &args),
            Kind::Read(plane, tag) => {
                self.define_read(plane, tag, self.width(term), args[0], args[1])
            }
            Kind::ProductOverflows => Some(self.define_product_overflow(args[0], args[1])),
            _ => None,
        }
    }

    fn make(&self, kind: Kind, width: u32, args: &[Term]) -> Term {
        self.built.update(|count| count + 1);
        let args = Args::from_slice(args);
        let (index, is_new) = self
            .nodes
            .borrow_mut()
            .insert_full(Node { kind, width, args });
        let term = Term(index as u32);
        if is_new {
            let facts = self.find_facts(kind, width, &self.args(term));
            self.facts.borrow_mut().push(facts);
        }
        term
    }

    fn find_facts(&self, kind: Kind, width: u32, args: &[Term]) -> Facts {
        let each = || args.iter().map(|&arg| self.significant_bits(arg));
        let significant_bits = match kind {
            _ if width == 0 => self.holds_undefined(kind, args).into(),
            Kind::Constant(number) => 128 - number.leading_zeros(),
            Kind::Concat if self.is_zero(args[0]) => {
                width - self.width(args[0]) - self.width(args[1]) + self.significant_bits(args[1])
            }
            Kind::And => each().min().unwrap_or(width),
            Kind::Or | Kind::Xor => each().max().unwrap_or(width),
            Kind::Ite => each().skip(1).max().unwrap_or(width),
            Kind::Shift(Op::LShr) | Kind::Divide(Op::URem) => self.significant_bits(args[0]),
            _ => width,
        };
        let age = match kind {
            Kind::Variable { age, .. } => age,
            _ => args.iter().map(|&arg| self.age(arg)).max().unwrap_or(0),
        };
        Facts {
            age,
            significant_bits,
        }
    }
}
