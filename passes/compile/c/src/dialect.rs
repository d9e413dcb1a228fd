//! Which edition of C a file is written in, and which liberties it denies the optimiser.

use callpipe_core::Origin;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::{Fallible, fail};

/// A language standard, as gcc's `-std` names it. The `gnu` forms add the keywords `asm` and
/// `typeof`; the strict forms have trigraphs and define `__STRICT_ANSI__`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Standard {
    /// ISO C90.
    #[serde(alias = "c90")]
    C89,
    /// ISO C99.
    C99,
    /// ISO C11.
    C11,
    /// ISO C17.
    #[serde(alias = "c18")]
    C17,
    /// ISO C23.
    #[serde(alias = "c2x")]
    C23,
    /// C90 with GNU keywords.
    #[serde(alias = "gnu90")]
    Gnu89,
    /// C99 with GNU keywords.
    Gnu99,
    /// C11 with GNU keywords.
    Gnu11,
    /// C17 with GNU keywords.
    #[default]
    #[serde(alias = "gnu18")]
    Gnu17,
    /// C23 with GNU keywords.
    #[serde(alias = "gnu2x")]
    Gnu23,
}

impl Standard {
    /// The year in the edition's name, such as 2017.
    pub fn year(self) -> u16 {
        match self {
            Self::C89 | Self::Gnu89 => 1989,
            Self::C99 | Self::Gnu99 => 1999,
            Self::C11 | Self::Gnu11 => 2011,
            Self::C17 | Self::Gnu17 => 2017,
            Self::C23 | Self::Gnu23 => 2023,
        }
    }

    /// Whether GNU extensions that conflict with ISO C are on.
    pub fn is_gnu(self) -> bool {
        matches!(
            self,
            Self::Gnu89 | Self::Gnu99 | Self::Gnu11 | Self::Gnu17 | Self::Gnu23
        )
    }

    pub(crate) fn is_c89(self) -> bool {
        self.year() == 1989
    }

    pub(crate) fn is_c23(self) -> bool {
        self.year() == 2023
    }
}

/// What the source itself forbids, by `#pragma` or by the attribute `optimize`. Each only makes
/// more programs well defined, so a request anywhere can safely cover the whole unit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Caution {
    pub wrapv: bool,
    pub no_strict_aliasing: bool,
    pub no_contraction: bool,
    pub rounding_math: bool,
    pub no_loop_idioms: bool,
}

/// The starts of those of gcc's options for `optimize` that change what a program does, and that
/// cannot be obeyed here. Any other that is not known only tunes.
const UNSUPPORTED_OPTIONS: &str = "exceptions harden- non-call-exceptions pack-struct
    pcc-struct-return short-enums short-wchar signaling-nans single-precision-constant stack-check
    stack-clash-protection stack-protector trapv trivial-auto-var-init zero-call-used-regs";

impl Caution {
    /// Takes note of gcc's options in `text`, where their `-f` is optional.
    pub fn read_options(&mut self, text: &str, origin: Origin) -> Fallible<()> {
        for option in text.split([' ', ',', '"', '(', ')']) {
            match option.strip_prefix("-f").unwrap_or(option) {
                "wrapv" | "wrapv-pointer" | "no-strict-overflow" => self.wrapv = true,
                "no-strict-aliasing" => self.no_strict_aliasing = true,
                "rounding-math" => self.rounding_math = true,
                "fp-contract=off" => self.no_contraction = true,
                "no-tree-loop-distribute-patterns" => self.no_loop_idioms = true,
                // Below -O2, gcc assumes nothing about the types of objects, and makes no loop a call.
                "0" | "1" | "O" | "O0" | "O1" | "Og" | "-O" | "-O0" | "-O1" | "-Og" => {
                    (self.no_strict_aliasing, self.no_loop_idioms) = (true, true)
                }
                name if (UNSUPPORTED_OPTIONS.split_whitespace()).any(|it| name.starts_with(it)) => {
                    let message = format!("the option `{option}` of `optimize` is not supported");
                    return fail(origin, message);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
