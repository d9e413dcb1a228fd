//! What the IR promises about which accesses can overlap.

use callpipe_ir::{Access, AliasClass};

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
    pub fn new(provenance: Option<Provenance>, escaped: bool, access: Option<Access>) -> Self {
        Self {
            provenance,
            is_exclusive: matches!(provenance, Some(Provenance::Restrict(_))) && !escaped,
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
            | (Some(Global(_)), Some(Argument(_))) => false,
            (Some(first), Some(second)) => first != second,
            _ => self.is_exclusive || other.is_exclusive,
        };
        are_other_objects
            || !self.class.may_overlap(other.class)
            || self.restrict != other.restrict && self.restrict.min(other.restrict) != 0
    }
}
