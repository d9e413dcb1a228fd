//! Which handler a slot gets.
//!
//! A *kind* is an action that has a handler of its own, perhaps with a [`Shortcut`] to an operand.
//! The likeliest sequences of kinds have one too, and such a *group* is done for the price of one
//! dispatch. A slot keeps its operands whatever handler it has, so groups may overlap, and a
//! handler can give up in the middle of one.
//!
//! `kinds.txt` lists the kinds, and `build.rs` makes the tables from it.

use std::sync::LazyLock;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::{Op, Xlen};
use rustc_hash::FxHashMap;

use super::handlers::{self, Handler};
use crate::hart::{Action, FloatOperation, Hart, Instruction, Precision, Trap, action};

/// How far above `sp` the accesses with [`Shortcut::Stack`] may reach.
pub(super) const STACK_REACH: u64 = 512;

/// A quicker way to an operand than through its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shortcut {
    None,
    /// `rs1` (0), `rs2` (1) or `rs3` (2) is the latest result that the handlers keep.
    Latest(u8),
    /// The access is within [`STACK_REACH`] of `sp`, which it does not change.
    Stack,
}

/// Whether handlers keep the action's result as the latest integer.
pub(super) const fn keeps_integer(action: Action) -> bool {
    match action {
        Action::Constant | Action::Integer { .. } | Action::Load { .. } | Action::Csr { .. } => {
            true
        }
        Action::Float(operation, _) => operation.makes_integer(),
        _ => false,
    }
}

/// The same for the latest `double`.
pub(super) const fn keeps_float(action: Action) -> bool {
    action.writes_float()
        && matches!(
            action,
            Action::FloatLoad(Precision::Double) | Action::Float(_, Precision::Double)
        )
}

/// Whether the action is one of [`Arithmetic`](crate::float::Arithmetic).
pub(super) const fn is_arithmetic(action: Action) -> bool {
    use FloatOperation::*;
    matches!(
        action,
        Action::Float(
            Add | Subtract | Multiply | Divide | SquareRoot | MultiplyAdd { .. },
            _
        )
    )
}

/// A node in the trie of groups. The first nodes are the single kinds, in order.
struct Group {
    last_kind: u8,
    /// Whether its handler has a multiply-add.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    is_fused: bool,
    /// The nodes of the groups that are one longer, in the order of their last kinds.
    longer: [u16; 2],
}

const fn kind(op: Op, shortcut: Shortcut) -> (Action, Shortcut) {
    (action(op, Xlen::Rv64).unwrap(), shortcut)
}

// `KINDS`, `PERFORMERS`, `GROUPS`, `HANDLERS` and `MAX_GROUP`.
include!(concat!(env!("OUT_DIR"), "/kinds.rs"));

/// A function that does what [`Hart::perform`] does, for some instructions.
pub(crate) type Performer = fn(&mut Hart, &Instruction, &mut Memory) -> Result<(), Trap>;

fn perform<const KIND: usize>(
    hart: &mut Hart,
    instruction: &Instruction,
    memory: &mut Memory,
) -> Result<(), Trap> {
    hart.perform_as(const { KINDS[KIND].0 }, instruction, memory)
}

/// The function for stepping through `action`. That of a kind has nothing left to decide.
pub(crate) fn performer(action: Action) -> Performer {
    Kind::of(action, Shortcut::None).map_or(Hart::perform, |kind| PERFORMERS[kind.index()])
}

/// An index into [`KINDS`], or one of the constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(u8);

impl Kind {
    /// Any action that has no handler of its own.
    pub const GENERAL: Kind = Kind(KINDS.len() as u8);
    pub const FAR_ADDRESS: Kind = Kind(Kind::GENERAL.0 + 1);
    pub const STEP: Kind = Kind(Kind::GENERAL.0 + 2);
    pub const UNLINKED: Kind = Kind(Kind::GENERAL.0 + 3);
    pub const COUNT: Kind = Kind(Kind::GENERAL.0 + 4);

    pub fn of(action: Action, shortcut: Shortcut) -> Option<Kind> {
        static NUMBERS: LazyLock<FxHashMap<(Action, Shortcut), u8>> =
            LazyLock::new(|| KINDS.into_iter().zip(0..).collect());
        NUMBERS.get(&(action, shortcut)).map(|&index| Kind(index))
    }

    const fn index(self) -> usize {
        self.0 as usize
    }

    /// The handler for one slot.
    pub fn handler(self) -> Handler {
        match self {
            Kind::FAR_ADDRESS => handlers::far_address,
            Kind::STEP => handlers::step,
            Kind::UNLINKED => handlers::unlinked,
            Kind::COUNT => handlers::count,
            _ if self != Kind::GENERAL && can_run(self.index()) => HANDLERS[self.index()],
            _ => handlers::general,
        }
    }
}

/// Whether the host has the instructions that a group's handler is compiled with.
fn can_run(_node: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    if GROUPS[_node].is_fused {
        return is_x86_feature_detected!("fma");
    }
    true
}

/// The handlers that do the first two of these kinds, the first three, and so on.
pub(super) fn groups(kinds: &[Kind]) -> impl Iterator<Item = Handler> {
    let first = Some(kinds[0].index()).filter(|&node| node < KINDS.len());
    kinds[1..].iter().scan(first, |node, kind| {
        let [start, end] = GROUPS[(*node)?].longer.map(usize::from);
        let found = GROUPS[start..end].binary_search_by_key(&kind.0, |group| group.last_kind);
        let longer = start + found.ok()?;
        *node = Some(longer);
        can_run(longer).then(|| HANDLERS[longer])
    })
}
