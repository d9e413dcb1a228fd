//! Recognises calls of the C library. No pass should judge a function by its name in any other way.
//!
//! Three things must agree. The name is in the table. The call passes what that function takes. And
//! the module has no definition, and no declaration but the implementation's own: a program that
//! declares `log` for itself may well define it in another file.

use std::sync::LazyLock;

use callpipe_core::Name;
use callpipe_ir::{Attribute, Contents, Function, Header, Inst, Parameter, Type};
use rustc_hash::FxHashMap;

/// What a library function may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibraryKind {
    /// It takes and gives only numbers, and may set `errno` (C17 7.12).
    Math,
    /// It only reads memory.
    Pure,
    /// It may do more.
    Other,
}

/// A function of the C library.
///
/// ```
/// use callpipe_analysis::LibraryFunction;
/// use callpipe_ir::{Function, Header};
///
/// let function = Function::parse(
///     "function @f(f64 %x, i64 %text) {
///        %1: f64 = call @log(f64 %x)
///        call @log(i64 %text)
///        return
///      }",
/// )?;
/// let header = Header::default();
/// let called = function.all_insts().map(|call| LibraryFunction::called_by(&function, &header, call));
/// let names: Vec<_> = called.map(|known| known.map(|known| known.name)).collect();
/// assert_eq!(names, [Some("log"), None]);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LibraryFunction {
    /// Its name.
    pub name: &'static str,
    /// What it may do.
    pub kind: LibraryKind,
    /// The result and then the parameters: `i`nt, `w`ord, `l`ong long, `r`eal, `v`oid, or `.` for the rest.
    signature: &'static str,
}

use LibraryKind::*;

/// The math functions also have an `f` and an `l` form.
const TABLE: [(LibraryKind, &str, &str); 21] = [
    (
        Math,
        "rr",
        "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor",
    ),
    (
        Math,
        "rr",
        "log log10 log1p log2 round sin sinh sqrt tan tanh trunc",
    ),
    (Math, "rrr", "atan2 fmax fmin fmod hypot pow"),
    (Math, "rri", "ldexp"),
    (Pure, "ww", "strlen labs"),
    (Pure, "www", "strcspn strpbrk strspn strstr"),
    (Pure, "wwi", "strchr strrchr"),
    (Pure, "wwiw", "memchr"),
    (Pure, "iww", "strcmp"),
    (Pure, "iwww", "memcmp strncmp"),
    (Pure, "ii", "abs"),
    (Pure, "ll", "llabs"),
    (Other, "ww", "malloc"),
    (Other, "www", "calloc"),
    (Other, "vw", "free"),
    (Other, "vww", "bzero"),
    (Other, "wwww", "memcpy"),
    (Other, "wwiw", "memset"),
    (Other, "www", "strcat strcpy"),
    (Other, "iw.", "printf"),
    (Other, "iww.", "fprintf"),
];

static BY_NAME: LazyLock<FxHashMap<Name, LibraryFunction>> = LazyLock::new(|| {
    let mut all = FxHashMap::default();
    for (kind, signature, names) in TABLE {
        let suffixes: &[&str] = if kind == Math { &["", "f", "l"] } else { &[""] };
        for (stem, suffix) in names
            .split(' ')
            .flat_map(|stem| suffixes.iter().map(move |suffix| (stem, suffix)))
        {
            let name = Name::new(&format!("{stem}{suffix}"));
            all.insert(
                name,
                LibraryFunction {
                    name: name.as_str(),
                    kind,
                    signature,
                },
            );
        }
    }
    all
});

impl LibraryFunction {
    /// The library function that `call` calls, if it is one that is known.
    pub fn called_by(function: &Function, header: &Header, call: Inst) -> Option<Self> {
        let known = Self::named(function.callee(call)?, header)?;
        let signature = function[call].signature()?;
        let (letters, is_variadic) = known
            .signature
            .strip_suffix('.')
            .map_or((known.signature, false), |fixed| (fixed, true));
        let fixed = &signature.parameters[..signature.fixed.unwrap_or(signature.parameters.len())];
        let result = signature.result.map(Parameter::Scalar);
        let fits = |(letter, given): (char, Option<&Parameter>)| match (letter, given) {
            ('v', None) => true,
            ('i', Some(&Parameter::Scalar(ty))) => ty == Type::I32,
            ('l', Some(&Parameter::Scalar(ty))) => ty == Type::I64,
            ('w', Some(&Parameter::Scalar(ty))) => ty == function.pointer_type(),
            ('r', Some(&Parameter::Scalar(ty))) => ty.is_float() && signature.result == Some(ty),
            _ => false,
        };
        let agrees = is_variadic == signature.fixed.is_some()
            && letters.len() == 1 + fixed.len()
            && letters
                .chars()
                .zip([result.as_ref()].into_iter().chain(fixed.iter().map(Some)))
                .all(fits);
        agrees.then_some(known)
    }

    /// The library function that `name` stands for in this module, if it is called as it should be.
    pub fn named(name: Name, header: &Header) -> Option<Self> {
        let known = *BY_NAME.get(&name)?;
        Self::is_available(name, header).then_some(known)
    }

    /// Whether a call of `name` reaches the library, so that a pass may add one.
    pub fn is_available(name: Name, header: &Header) -> bool {
        (header.symbols.get(&name)).is_none_or(|symbol| {
            symbol.contents == Contents::Declared && symbol.is(Attribute::Library)
        })
    }
}
