//! The attributes of parameters, results and functions.

use callpipe_core::Result;
use callpipe_ir::{Attribute, Attributes};
use rustc_hash::FxHashMap;

use super::cursor::{Cursor, unsupported};
use super::scan::{Kind, Token};
use super::types::Type;

/// A parameter, an argument or a result.
#[derive(Clone, Debug)]
pub struct Passed {
    pub ty: Type,
    pub marks: Marks,
}

/// What the attributes of one [`Passed`] say.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    pub is_sign_extended: bool,
    pub is_zero_extended: bool,
    /// `byval`: the callee gets a copy of the object of this type.
    pub copied: Option<Type>,
    /// `sret`
    pub is_result: bool,
    pub align: Option<u32>,
    /// `noalias`
    pub is_restricted: bool,
    /// `noundef`
    pub is_defined: bool,
}

/// These are promises for the optimiser, and change nothing that a call does.
const PROMISES: &str = "allocalign allocptr captures dead_on_return dead_on_unwind dereferenceable \
    dereferenceable_or_null elementtype immarg initializes nocapture noext nofpclass nofree nonnull \
    range readnone readonly returned writable writeonly";

/// These make a function mean something that our IR cannot say.
const REFUSED: [&str; 7] = [
    "interrupt",
    "naked",
    "null_pointer_is_valid",
    "presplitcoroutine",
    "split-stack",
    "strictfp",
    "use-soft-float",
];

/// What the attributes of a function or a call say. Those that only tune its code are dropped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// With `pure` and `const` for the memory alone, whether or not it returns.
    pub attributes: Attributes,
    pub must_progress: bool,
    pub will_return: bool,
    pub never_unwinds: bool,
    /// Its name does not mean what the C standard says.
    pub is_not_builtin: bool,
}

impl Facts {
    fn add(&mut self, other: Facts) {
        for attribute in Vec::from(other.attributes) {
            self.attributes.insert(attribute);
        }
        self.must_progress |= other.must_progress;
        self.will_return |= other.will_return;
        self.never_unwinds |= other.never_unwinds;
        self.is_not_builtin |= other.is_not_builtin;
    }
}

/// The definitions `attributes #0 = { … }`.
pub type Groups<'a> = FxHashMap<&'a [u8], Facts>;

impl Cursor<'_> {
    pub fn marks(&mut self) -> Result<Marks> {
        let mut marks = Marks::default();
        loop {
            let start = *self;
            match self.advance().word() {
                "noundef" => marks.is_defined = true,
                "signext" => marks.is_sign_extended = true,
                "zeroext" => marks.is_zero_extended = true,
                "noalias" => marks.is_restricted = true,
                "align" => marks.align = Some(self.alignment()?),
                "byval" => {
                    self.expect("(")?;
                    marks.copied = Some(self.ty()?);
                    self.expect(")")?;
                }
                word if word == "sret"
                    || word.len() > 4 && PROMISES.split(' ').any(|known| known == word) =>
                {
                    marks.is_result |= word == "sret";
                    self.skip_enclosed("(", ")")?;
                }
                _ => {
                    *self = start;
                    return Ok(marks);
                }
            }
        }
    }

    /// Takes the name of a calling convention, and says whether it is one that LLVM may choose for
    /// a function whose callers it knows.
    pub fn convention(&mut self) -> bool {
        !self.eat("ccc") && (self.eat("fastcc") || self.eat("coldcc"))
    }

    /// Adds one attribute, or a group of them, to `facts`.
    pub fn fact(&mut self, facts: &mut Facts, groups: &Groups) -> Result<()> {
        let (token, origin) = (self.peek(), self.origin());
        match token.kind {
            Kind::Group if let Some(group) = groups.get(token.text) => {
                self.advance();
                facts.add(*group);
                return Ok(());
            }
            Kind::Word | Kind::Text => self.advance(),
            _ => return Err(self.expected("an attribute")),
        };
        let details = self.skip_enclosed("(", ")")?;
        if self.eat("=") && self.advance().text == b"false" {
            return Ok(());
        }
        let mut mark = |attribute| facts.attributes.insert(attribute);
        let has = |word| details.iter().any(|token: &Token| token.is(word));
        match token.string().as_str() {
            name if REFUSED.contains(&name) => {
                return Err(unsupported(origin, format_args!("the attribute `{name}`")));
            }
            "alwaysinline" => mark(Attribute::AlwaysInline),
            "cold" => mark(Attribute::Cold),
            "inlinehint" => mark(Attribute::InlineHint),
            "noinline" => mark(Attribute::NoInline),
            "noreturn" => mark(Attribute::NoReturn),
            "returns_twice" => mark(Attribute::ReturnsTwice),
            "memory" if has("write") || has("readwrite") => {}
            "memory" if has("read") => mark(Attribute::Pure),
            "memory" => mark(Attribute::Const),
            name if name.starts_with("no-builtin") => mark(Attribute::NoLoopIdioms),
            "mustprogress" => facts.must_progress = true,
            "willreturn" => facts.will_return = true,
            "nounwind" => facts.never_unwinds = true,
            "nobuiltin" => facts.is_not_builtin = true,
            _ => {}
        }
        Ok(())
    }
}
