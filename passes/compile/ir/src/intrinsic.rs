//! What a target offers a front end beyond the language: intrinsics, and a processor for each function.

use crate::{Builder, Lane, Type, Value, VectorType};

/// The part of a [`Platform`](crate::Platform) that depends on the processor. Each `march` is
/// spelled as in [`Target`](callpipe_core::Target).
pub trait Extensions: std::fmt::Debug + Sync {
    /// The built-in folder with the target's own headers.
    fn include_folder(&self) -> &'static str;

    /// The header that makes the intrinsics known, and a name that is declared once it has.
    /// Those that start with `__builtin_` need none.
    fn header(&self) -> (&'static str, &'static str);

    /// The processor that `march` becomes by the options of gcc's attribute `target`.
    fn extend(&self, march: &str, options: &str) -> Result<String, String>;

    /// Whether `march` runs all code that is made for `other`.
    fn includes(&self, march: &str, other: &str) -> bool;

    /// The macros that name the extensions of `march`, each of which is 1.
    fn macros(&self, march: &str) -> Vec<String>;

    /// The number of the intrinsic with this name.
    fn find(&self, name: &[u8]) -> Option<u16>;

    /// The intrinsic with this number.
    fn intrinsic(&self, number: u16) -> Intrinsic;

    /// Adds the code for a call, in a function for `march`, and gives its result. A vector is a value
    /// here. The error says which extension is missing.
    fn expand(
        &self,
        number: u16,
        march: &str,
        code: &mut Builder,
        args: &[Value],
    ) -> Result<Option<Value>, String>;
}

/// The declaration of a function that the target turns into IR at each call.
#[derive(Clone, Debug)]
pub struct Intrinsic {
    /// What programs call it.
    pub name: &'static str,
    /// The extension that it needs, as the attribute `target` names that.
    pub extension: Option<&'static str>,
    /// What it gives.
    pub result: IntrinsicType,
    /// What it takes.
    pub parameters: Vec<IntrinsicType>,
}

/// The type of a parameter or result of an [`Intrinsic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntrinsicType {
    /// No result.
    Void,
    /// A float, or an integer with a sign.
    Signed(Lane),
    /// An integer without one.
    Unsigned(Lane),
    /// A vector of signed lanes.
    Vector(VectorType),
    /// A pointer to any object.
    Pointer {
        /// Whether the object may be changed.
        is_written: bool,
    },
    /// An integer constant from 0 up to, and not including, this.
    Below(u32),
    /// One of these integer constants.
    OneOf(&'static [u32]),
    /// A string literal among these, which is passed as its index.
    Word(&'static [&'static str]),
}

impl IntrinsicType {
    /// Whether the argument is a number by the time that the call is expanded.
    pub fn is_constant(self) -> bool {
        matches!(self, Self::Below(_) | Self::OneOf(_) | Self::Word(_))
    }

    /// The type of a result in the IR.
    pub fn value_type(self) -> Option<Type> {
        match self {
            Self::Signed(lane) | Self::Unsigned(lane) => Some(lane.scalar()),
            Self::Vector(ty) => Some(ty.into()),
            _ => None,
        }
    }
}
