//! The pragmas that change what a program means. Others are ignored, as C17 6.10.6 asks.

use callpipe_core::Origin;
use callpipe_ir::Visibility;

use super::{Lexemes, StringId, StringLiteral};
use crate::arithmetic::Basic;
use crate::attribute;
use crate::dialect::Caution;
use crate::report::{Fallible, fail};
use crate::symbol::Symbol;

/// `#pragma weak name` or `#pragma weak name = target`.
#[derive(Clone, Copy)]
pub(crate) struct Weak {
    pub name: Symbol,
    pub target: Option<Symbol>,
    pub origin: Origin,
}

/// What the pragmas in force say at some point of the unit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    /// The largest alignment of a struct's members.
    pub pack: Option<u8>,
    pub visibility: Option<Visibility>,
    /// The word `target`, all the options of `GCC target`, and the place of the last.
    pub target: Option<(Symbol, StringId, Origin)>,
}

#[derive(Default)]
pub(crate) struct Pragmas {
    /// Each change of the settings, with the index of the first token that it covers.
    changes: Vec<(usize, Settings)>,
    pushed_packs: Vec<Option<u8>>,
    pushed_visibilities: Vec<Option<Visibility>>,
    pushed_targets: Vec<Option<(Symbol, StringId, Origin)>>,
    /// Each `STDC FENV_ACCESS`: the index of the token after it, and whether it says `ON`.
    pub float_access: Vec<(usize, bool)>,
    pub weak: Vec<Weak>,
    pub caution: Caution,
    /// Each pragma that was obeyed, with the index of the token after it.
    pub obeyed: Vec<(usize, Symbol, Origin)>,
}

impl Pragmas {
    pub fn settings_at(&self, token: usize) -> Settings {
        let count = self.changes.partition_point(|&(first, _)| first <= token);
        self.changes[..count]
            .last()
            .map_or_else(Settings::default, |&(_, settings)| settings)
    }
}

/// The options in the strings of a `#pragma GCC target`, with commas between them.
pub(crate) fn target_options(pragma: &str) -> String {
    Vec::from_iter(pragma.split('"').skip(1).step_by(2)).join(",")
}

impl Lexemes {
    pub fn read_pragma(
        &mut self,
        symbol: Symbol,
        origin: Origin,
        next_token: usize,
    ) -> Fallible<()> {
        let (pragmas, symbols) = (&mut self.pragmas, &mut self.symbols);
        let text = symbols.text(symbol).into_owned();
        let words: Vec<&str> = text
            .split([' ', '(', ')', ',', '=', '"'])
            .filter(|word| !word.is_empty())
            .collect();
        let mut settings = pragmas.settings_at(next_token);
        let mut intern = |word: &str| symbols.intern(word.as_bytes());
        match words[..] {
            ["pack"] => settings.pack = None,
            ["pack", "pop"] => settings.pack = pragmas.pushed_packs.pop().flatten(),
            ["pack", "push"] => pragmas.pushed_packs.push(settings.pack),
            ["pack", bytes @ ("0" | "1" | "2" | "4" | "8" | "16")]
            | ["pack", "push", bytes @ ("1" | "2" | "4" | "8" | "16")] => {
                pragmas
                    .pushed_packs
                    .extend((words.len() == 3).then_some(settings.pack));
                settings.pack = bytes.parse().ok().filter(|&bytes| bytes != 0);
            }
            ["pack", ..] => {
                return fail(
                    origin,
                    "`#pragma pack` takes `push`, `pop` or an alignment of 1, 2, 4, 8 or 16",
                );
            }
            ["GCC", "visibility", "push", visibility] => {
                pragmas.pushed_visibilities.push(
                    settings
                        .visibility
                        .replace(attribute::visibility(visibility, origin)?),
                );
            }
            ["GCC", "visibility", "pop"] => {
                settings.visibility = pragmas.pushed_visibilities.pop().flatten()
            }
            ["weak", name] => pragmas.weak.push(Weak {
                name: intern(name),
                target: None,
                origin,
            }),
            ["weak", name, target] => pragmas.weak.push(Weak {
                name: intern(name),
                target: Some(intern(target)),
                origin,
            }),
            ["STDC", "FP_CONTRACT", "OFF"] => pragmas.caution.no_contraction = true,
            ["STDC", "FENV_ACCESS", switch @ ("ON" | "OFF" | "DEFAULT")] => {
                pragmas.float_access.push((next_token, switch == "ON"))
            }
            ["STDC", "FENV_ACCESS", ..] => {
                return fail(
                    origin,
                    "`#pragma STDC FENV_ACCESS` takes `ON`, `OFF` or `DEFAULT`",
                );
            }
            ["GCC", "optimize", ..] => pragmas.caution.read_options(&text, origin)?,
            ["GCC", "diagnostic", action, ref option @ ..] => {
                let option = option.first().copied().unwrap_or_default();
                self.warnings.obey(action, option)
            }
            ["GCC", "target", ..] => {
                let earlier = settings
                    .target
                    .map(|it| [&self.strings[it.1].bytes[..], b","].concat());
                let options = [
                    earlier.unwrap_or_default(),
                    target_options(&text).into_bytes(),
                ];
                let options = self.strings.push(StringLiteral {
                    element: Basic::Char,
                    bytes: options.concat().into(),
                });
                settings.target = Some((intern("target"), options, origin));
            }
            ["GCC", "push_options"] => pragmas.pushed_targets.push(settings.target),
            ["GCC", "pop_options"] => settings.target = pragmas.pushed_targets.pop().flatten(),
            ["GCC", "reset_options"] => settings.target = None,
            ["STDC", "FENV_ROUND", "FE_DYNAMIC"] => {}
            ["STDC", "FENV_ROUND", ..]
            | ["STDC", "FLOAT_CONST_DECIMAL64", "ON"]
            | ["redefine_extname" | "scalar_storage_order", ..] => {
                return fail(origin, format!("`#pragma {text}` is not supported"));
            }
            _ => return Ok(()),
        }
        pragmas.changes.push((next_token, settings));
        pragmas.obeyed.push((next_token, symbol, origin));
        Ok(())
    }
}
