//! Which handler a slot gets.
//!
//! A *kind* is an action that has a handler of its own. The kinds that compiled C runs most also
//! have one for each *group*: a short sequence of them, done for the price of one dispatch. A slot
//! keeps its operands whatever handler it has, so groups may overlap, and a handler can give up in
//! the middle of one.

use std::sync::LazyLock;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::{Op, Xlen};
use rustc_hash::FxHashMap;

use super::handlers::{
    self, Handler, float_pair, float_single, float_triple, pair, quadruple, single, triple,
};
use crate::hart::{Action, Hart, Instruction, Trap, action};

/// The kinds, as RV64 operations, the most frequent first. An RV32 operation has the action of its
/// word form, and a constant is an `addi` to `x0`.
#[rustfmt::skip]
const OPS: [Op; 100] = {
    use Op::*;
    [
        // 0 to 31: integer code. Nothing follows the two jumps.
        Jalr, Addi, Ld, Sd, Add, Beq, Bne, Lw, Lbu, Addiw, Slli, Srli, Andi, Sw, Bltu, Bgeu,
        Jal, Addw, Sub, Subw, And, Or, Xor, Slliw, Srliw, Sraiw, Lhu, Lh, Sb, Sh, Blt, Bge,
        // 32 to 40: floating-point code.
        Fld, Fsd, FaddD, FsubD, FmulD, FmaddD, FnmsubD, FdivD, FsqrtD,
        // 41 to 44: the other multiply-adds.
        FmsubD, FnmaddD, FmaddS, FnmsubS,
        // Alone.
        Ori, Xori, Slti, Sltiu, Mulw, Lb, Lwu, Srai, Sll, Srl, Sra, Sllw, Srlw, Sraw, Slt, Sltu,
        Mul, Mulh, Mulhu, Div, Divu, Divw, Divuw, Rem, Remu, Remw, Remuw, Sh1add, Sh2add, Sh3add,
        FsgnjD, FsgnjnD, FsgnjxD, FeqD, FltD, FleD, FmvXD, FmvDX, Flw, Fsw, FaddS, FsubS, FmulS,
        FdivS, FsqrtS, FsgnjS, FsgnjnS, FsgnjxS, FeqS, FltS, FleS, FmvXW, FmvWX, Csrrs, Csrrw,
    ]
};

pub(super) const ACTIONS: [Action; OPS.len()] = {
    let mut actions = [Action::Fence; OPS.len()];
    let mut index = 0;
    while index < OPS.len() {
        actions[index] = action(OPS[index], Xlen::Rv64).unwrap();
        index += 1;
    }
    actions
};

/// The most slots that one handler does.
pub(super) const MAX_GROUP: usize = 4;

/// A handler for every sequence of `N` kinds that takes one from each of `N` lists.
struct Family<const N: usize> {
    /// For each list, where each kind is in it, and its length.
    lists: [([Option<u8>; Kind::TOTAL], usize); N],
    handlers: &'static [Handler],
}

impl<const N: usize> Family<N> {
    const fn new(kinds: [&[usize]; N], handlers: &'static [Handler]) -> Self {
        let mut lists = [([None; Kind::TOTAL], 0); N];
        let mut list = 0;
        while list < N {
            let (places, length) = &mut lists[list];
            while *length < kinds[list].len() {
                places[kinds[list][*length]] = Some(*length as u8);
                *length += 1;
            }
            list += 1;
        }
        Family { lists, handlers }
    }

    fn get(&self, kinds: &[Kind]) -> Option<Handler> {
        let mut index = 0;
        for (kind, (places, length)) in kinds.iter().zip(&self.lists) {
            index = index * length + usize::from(places[kind.index()]?);
        }
        Some(self.handlers[index])
    }
}

/// The [`Family`] of a handler's instances for some lists of kinds.
macro_rules! family {
    ($handler:ident $([$($kind:literal)*])*) => {
        Family::new([$(&[$($kind),*]),*], flattened!((&table!($handler () $([$($kind)*])*)) $([$($kind)*])*))
    };
}

/// Nested arrays of a handler's instances: one level for each list of kinds.
macro_rules! table {
    ($handler:ident ($($chosen:literal)*)) => { $handler::<$($chosen),*> as Handler };
    ($handler:ident $chosen:tt [$($kind:literal)*] $($lists:tt)*) => { table!(@ $handler $chosen [$($kind)*] {$($lists)*}) };
    (@ $handler:ident $chosen:tt [$($kind:literal)*] $lists:tt) => { [$(table!(+ $handler $chosen $kind $lists)),*] };
    (+ $handler:ident ($($chosen:literal)*) $kind:literal {$($lists:tt)*}) => { table!($handler ($($chosen)* $kind) $($lists)*) };
}

/// Such arrays as one slice.
macro_rules! flattened {
    ($table:tt $last:tt) => { $table.as_slice() };
    ($table:tt $first:tt $($lists:tt)+) => { flattened!($table $($lists)+).as_flattened() };
}

/// A function that does what [`Hart::perform`] does, for some instructions.
pub(crate) type Performer = fn(&mut Hart, &Instruction, &mut Memory) -> Result<(), Trap>;

/// The function for stepping through `action`. That of a frequent kind has nothing left to decide.
pub(crate) fn performer(action: Action) -> Performer {
    fn perform<const KIND: usize>(
        hart: &mut Hart,
        instruction: &Instruction,
        memory: &mut Memory,
    ) -> Result<(), Trap> {
        hart.perform_as(const { ACTIONS[KIND] }, instruction, memory)
    }
    macro_rules! performers {
        ($($kind:literal)*) => { [$(perform::<$kind> as Performer),*] };
    }
    let frequent = performers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33);
    frequent
        .get(Kind::of(action).index())
        .copied()
        .unwrap_or(Hart::perform)
}

static SINGLES: Family<1> = family!(single [
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
    25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49
    50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69 70 71 72 73 74
    75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95 96 97 98 99
]);
static PAIRS: Family<2> = family!(pair
    [1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31]
    [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31]
);
static TRIPLES: Family<3> = family!(triple
    [1 2 3 4 5 6 7 8 9 10 11 12]
    [1 2 3 4 5 6 7 8 9 10 11 12]
    [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]
);
/// These serve calls: passing arguments, and saving and restoring registers.
static QUADRUPLES: Family<4> = family!(quadruple [1 2 3] [1 2 3] [1 2 3] [0 1 2 3 5 6]);

static FLOAT_SINGLES: Family<1> = family!(float_single [37 38 41 42 43 44]);
static FLOAT_PAIRS: Family<2> = family!(float_pair
    [1 4 32 33 34 35 36 37 38 39 40]
    [1 4 5 6 32 33 34 35 36 37 38 39 40]
);
static FLOAT_TRIPLES: Family<3> = family!(float_triple
    [32 33 34 35 36 37 38]
    [32 33 34 35 36 37 38]
    [32 33 34 35 36 37 38]
);

/// An index into [`ACTIONS`], or one of the constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(u8);

impl Kind {
    pub const JUMP_REGISTER: Kind = Kind(0);
    pub const ADD_IMMEDIATE: Kind = Kind(1);
    pub const JUMP: Kind = Kind(16);
    /// Any action that has no handler of its own.
    pub const GENERAL: Kind = Kind(OPS.len() as u8);
    pub const FAR_ADDRESS: Kind = Kind(Kind::GENERAL.0 + 1);
    pub const STEP: Kind = Kind(Kind::GENERAL.0 + 2);
    pub const UNLINKED: Kind = Kind(Kind::GENERAL.0 + 3);
    pub const COUNT: Kind = Kind(Kind::GENERAL.0 + 4);
    pub const POLL: Kind = Kind(Kind::GENERAL.0 + 5);
    const TOTAL: usize = Kind::POLL.index() + 1;

    pub fn of(action: Action) -> Kind {
        static KINDS: LazyLock<FxHashMap<Action, u8>> =
            LazyLock::new(|| ACTIONS.into_iter().zip(0..).collect());
        KINDS
            .get(&action)
            .map_or(Kind::GENERAL, |&index| Kind(index))
    }

    const fn index(self) -> usize {
        self.0 as usize
    }

    /// The handler for one slot.
    pub fn handler(self) -> Handler {
        match self {
            Kind::GENERAL => handlers::general,
            Kind::FAR_ADDRESS => handlers::far_address,
            Kind::STEP => handlers::step,
            Kind::UNLINKED => handlers::unlinked,
            Kind::COUNT => handlers::count,
            Kind::POLL => handlers::poll,
            _ => floating(&FLOAT_SINGLES, &[self]).unwrap_or(SINGLES.handlers[self.index()]),
        }
    }
}

/// The handler that does consecutive slots of these kinds, if there is one.
pub(super) fn group(kinds: &[Kind]) -> Option<Handler> {
    match kinds.len() {
        2 => PAIRS.get(kinds).or_else(|| floating(&FLOAT_PAIRS, kinds)),
        3 => (TRIPLES.get(kinds)).or_else(|| floating(&FLOAT_TRIPLES, kinds)),
        4 => QUADRUPLES.get(kinds),
        _ => None,
    }
}

/// One of the handlers that use the host's multiply-add, if the host has one.
fn floating<const N: usize>(family: &Family<N>, kinds: &[Kind]) -> Option<Handler> {
    let handler = family.get(kinds)?;
    #[cfg(target_arch = "x86_64")]
    is_x86_feature_detected!("fma").then_some(())?;
    Some(handler)
}
