//! What a function may do to memory that its callers can see.

use callpipe_core::Name;
use serde::{Deserialize, Serialize};

use crate::AliasClass;

/// The memory that a call may read and write (its *mod/ref* summary), and the addresses that it does
/// not capture. A function without one may do anything to what has escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    /// All that it may read.
    pub reads: Vec<Region>,
    /// All that it may have written when it returns.
    pub writes: Vec<Region>,
    /// The positions of the parameters whose addresses do not escape. What it does through one of
    /// these is listed under that parameter.
    pub borrows: Vec<u32>,
}

/// Some memory, as a callee sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// The objects that it lies in.
    pub reach: Reach,
    /// The class of the accesses to it.
    pub class: AliasClass,
}

/// How a callee reaches some objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// Through the parameter at this position.
    Parameter(u32),
    /// By this name.
    Symbol(Name),
    /// As the library's `errno`.
    Errno,
    /// Through other addresses, so they have escaped.
    Escaped,
    /// In any way at all: they have escaped, or have a name.
    Any,
}

impl Region {
    /// Any bytes of those objects.
    pub fn whole(reach: Reach) -> Self {
        let class = AliasClass::ANY;
        Self { reach, class }
    }
}
