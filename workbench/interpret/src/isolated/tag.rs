//! What the IR promises about which accesses can overlap.

use callpipe_ir::{Access, AliasClass};

use super::Pair;

/// What an address was derived from. The numbers are those of objects, or positions of parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Provenance {
    /// A stack slot.
    Slot(u32),
    /// A symbol.
    Global(u32),
    /// A parameter, whose object is older than the frame.
    Argument(u32),
    /// A `restrict` parameter.
    Restrict(u32),
}

impl Provenance {
    /// The index of the slot or symbol, if it is one.
    pub fn object(self) -> Option<u32> {
        match self {
            Self::Slot(index) | Self::Global(index) => Some(index),
            Self::Argument(_) | Self::Restrict(_) => None,
        }
    }
}

/// All that is promised of one access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag {
    provenance: Option<Provenance>,
    /// Whether no address of unknown provenance can have been derived from the same.
    is_exclusive: bool,
    class: AliasClass,
    restrict: u8,
}

impl Tag {
    /// No promise at all.
    pub const ANY: Self = Self {
        provenance: None,
        is_exclusive: false,
        class: AliasClass::ANY,
        restrict: 0,
    };

    /// For an access through an address of this provenance, which may have `escaped`.
    pub fn new(
        pair: &Pair,
        provenance: Option<Provenance>,
        escaped: bool,
        access: Option<Access>,
    ) -> Self {
        Self {
            provenance,
            is_exclusive: !escaped && provenance.is_some_and(|it| pair.is_exclusive(it)),
            class: access.map_or(AliasClass::ANY, |access| access.alias),
            restrict: access.map_or(0, |access| access.restrict),
        }
    }

    /// What is still promised once a `restrict_scope` has run.
    #[must_use]
    pub fn past_scope(self) -> Self {
        Self {
            restrict: 0,
            ..self
        }
    }

    /// Whether it would be undefined behaviour for the two to share a byte that one of them writes.
    pub fn is_apart_from(self, other: Self) -> bool {
        use Provenance::{Argument, Global};
        let are_other_objects = match (self.provenance, other.provenance) {
            (Some(Argument(_)), Some(Argument(_) | Global(_)))
            | (Some(Global(_)), Some(Argument(_))) => self.is_exclusive || other.is_exclusive,
            (Some(first), Some(second)) => first != second,
            _ => self.is_exclusive || other.is_exclusive,
        };
        are_other_objects
            || !self.class.may_overlap(other.class)
            || self.restrict != other.restrict && self.restrict.min(other.restrict) != 0
    }
}
