//! Which handler a slot gets.
//!
//! A *kind* is an action that has a handler of its own. The kinds that compiled C runs most also
//! have one for each ordered pair. A slot keeps its operands whatever handler it has, so pairs may
//! overlap, and a handler can give up in the middle of one.

use std::sync::LazyLock;

use callpipe_riscv::isa::{Op, Xlen};
use rustc_hash::FxHashMap;

use super::handlers::{self, Handler, float_pair, pair, single};
use crate::hart::{Action, action};

/// The kinds, as RV64 operations. An RV32 operation has the action of its word form.
#[rustfmt::skip]
const OPS: [Op; 94] = {
    use Op::*;
    [
        // In pairs. Nothing follows the two jumps.
        Jal, Jalr, Lui, Addi, Add, Addiw, Addw, Sub, Subw, Andi, And, Or, Xor, Slli, Srli, Slliw,
        Srliw, Ld, Lw, Lbu, Lhu, Lh, Sd, Sw, Sb, Sh, Beq, Bne, Blt, Bge, Bltu, Bgeu,
        // In pairs with each other.
        Fld, Fsd, FaddD, FsubD, FmulD, FdivD, FmaddD, FnmsubD,
        // Alone.
        Ori, Xori, Slti, Sltiu, Sraiw, Mulw, FnmaddD, FsqrtS,
        Lb, Lwu, Srai, Sll, Srl, Sra, Sllw, Srlw, Sraw, Slt, Sltu, Mul, Mulh, Mulhu, Div, Divu, Divw,
        Divuw, Rem, Remu, Remw, Remuw, FsqrtD, FmsubD, FsgnjD, FsgnjnD, FsgnjxD, FeqD, FltD, FleD,
        FmvXD, FmvDX, Flw, Fsw, FaddS, FsubS, FmulS, FdivS, FmaddS, FsgnjS, FltS, Csrrs, Csrrw,
        Sh1add, Sh2add, Sh3add,
    ]
};

const JUMPS: usize = 2;
const PAIRED: usize = 32;

pub(super) const ACTIONS: [Action; OPS.len()] = {
    let mut actions = [Action::Fence; OPS.len()];
    let mut index = 0;
    while index < OPS.len() {
        actions[index] = action(OPS[index], Xlen::Rv64).unwrap();
        index += 1;
    }
    actions
};

/// Nested arrays of a handler's instances: one level for each list of kinds.
macro_rules! table {
    ($handler:ident ($($chosen:literal)*)) => { $handler::<$($chosen),*> };
    ($handler:ident $chosen:tt [$($kind:literal)*] $($lists:tt)*) => { table!(@ $handler $chosen [$($kind)*] {$($lists)*}) };
    (@ $handler:ident $chosen:tt [$($kind:literal)*] $lists:tt) => { [$(table!(+ $handler $chosen $kind $lists)),*] };
    (+ $handler:ident ($($chosen:literal)*) $kind:literal {$($lists:tt)*}) => { table!($handler ($($chosen)* $kind) $($lists)*) };
}

static PAIRS: [[Handler; PAIRED]; PAIRED - JUMPS] = table!(pair ()
    [2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31]
    [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31]
);
static FLOAT_PAIRS: [[Handler; 8]; 8] = table!(float_pair ()
    [32 33 34 35 36 37 38 39]
    [32 33 34 35 36 37 38 39]
);
static SINGLES: [Handler; OPS.len()] = table!(single () [
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
    25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47
    48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69 70
    71 72 73 74 75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93
]);

/// An index into [`ACTIONS`], or one of the constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(usize);

impl Kind {
    pub const JUMP: Kind = Kind(0);
    pub const JUMP_REGISTER: Kind = Kind(1);
    /// Any action that has no handler of its own.
    pub const GENERAL: Kind = Kind(OPS.len());
    pub const FAR_ADDRESS: Kind = Kind(OPS.len() + 1);
    pub const STEP: Kind = Kind(OPS.len() + 2);
    pub const UNLINKED: Kind = Kind(OPS.len() + 3);
    pub const COUNT: Kind = Kind(OPS.len() + 4);
    pub const POLL: Kind = Kind(OPS.len() + 5);

    pub fn of(action: Action) -> Kind {
        static KINDS: LazyLock<FxHashMap<Action, usize>> =
            LazyLock::new(|| ACTIONS.into_iter().zip(0..).collect());
        KINDS
            .get(&action)
            .map_or(Kind::GENERAL, |&index| Kind(index))
    }

    pub fn handler(self) -> Handler {
        match self {
            Kind::GENERAL => handlers::general,
            Kind::FAR_ADDRESS => handlers::far_address,
            Kind::STEP => handlers::step,
            Kind::UNLINKED => handlers::unlinked,
            Kind::COUNT => handlers::count,
            Kind::POLL => handlers::poll,
            Kind(index) => SINGLES[index],
        }
    }

    pub fn pair(Kind(first): Kind, Kind(second): Kind) -> Option<Handler> {
        match first {
            JUMPS..PAIRED => PAIRS[first - JUMPS].get(second).copied(),
            PAIRED.. if has_multiply_add() => FLOAT_PAIRS
                .get(first - PAIRED)?
                .get(second.checked_sub(PAIRED)?)
                .copied(),
            _ => None,
        }
    }
}

fn has_multiply_add() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    true
}
