//! Conditional assembly: `.if` and its kin, `.elseif`, `.else` and `.endif`.

use callpipe_core::Origin;

use super::operands::{Operands, Parsed};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The current arm is assembled.
    Taking,
    /// No arm has been taken yet.
    Seeking,
    /// An arm has been taken, or the whole conditional is within one that is skipped.
    Done,
}

struct Conditional {
    state: State,
    has_else: bool,
    origin: Origin,
}

/// The conditionals that are open, innermost last.
#[derive(Default)]
pub(super) struct Conditionals(Vec<Conditional>);

impl Conditionals {
    #[inline]
    pub fn is_skipping(&self) -> bool {
        self.0
            .last()
            .is_some_and(|conditional| conditional.state != State::Taking)
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// Forgets the conditionals that `.exitm` has jumped out of.
    pub fn close_down_to(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    /// Where the innermost open conditional starts.
    pub fn unclosed(&self) -> Option<Origin> {
        self.0.last().map(|conditional| conditional.origin)
    }

    /// Carries out a conditional directive, if `directive` is one.
    #[inline]
    pub fn directive(&mut self, directive: &[u8], operands: &mut Operands) -> Option<Parsed<()>> {
        if directive.starts_with(b".if") {
            let is_skipped = self.is_skipping();
            self.0.push(Conditional {
                state: State::Done,
                has_else: false,
                origin: operands.chunk().origin,
            });
            return Some(if is_skipped {
                Ok(())
            } else {
                self.test(directive, operands)
            });
        }
        if !matches!(directive, b".elseif" | b".else" | b".endif") {
            return None;
        }
        let Some(conditional) = self.0.last_mut() else {
            return Some(Err(operands.error(format!(
                "`{}` has no `.if` before it",
                directive.escape_ascii()
            ))));
        };
        if directive == b".endif" {
            self.0.pop();
            return Some(Ok(()));
        }
        if std::mem::replace(&mut conditional.has_else, directive == b".else") {
            return Some(Err(operands.error("this `.if` has already had its `.else`")));
        }
        match conditional.state {
            State::Seeking if directive == b".elseif" => return Some(self.test(b".if", operands)),
            State::Seeking => conditional.state = State::Taking,
            _ => conditional.state = State::Done,
        }
        Some(Ok(()))
    }

    /// Evaluates a condition for the innermost conditional.
    fn test(&mut self, directive: &[u8], operands: &mut Operands) -> Parsed<()> {
        let holds = match directive {
            b".if" | b".ifne" => operands.constant()? != 0,
            b".ifeq" => operands.constant()? == 0,
            b".ifgt" => operands.constant()? > 0,
            b".ifge" => operands.constant()? >= 0,
            b".iflt" => operands.constant()? < 0,
            b".ifle" => operands.constant()? <= 0,
            b".ifdef" | b".ifndef" | b".ifnotdef" => {
                let name = operands.name()?;
                operands.scope.is_defined(name) == (directive == b".ifdef")
            }
            b".ifb" | b".ifnb" => operands.take_rest().is_empty() == (directive == b".ifb"),
            b".ifc" | b".ifnc" => {
                let mut halves = operands
                    .take_rest()
                    .splitn(2, |&byte| byte == b',')
                    .map(<[u8]>::trim_ascii);
                (halves.next() == halves.next()) == (directive == b".ifc")
            }
            b".ifeqs" | b".ifnes" => {
                let first = operands.string()?;
                operands.expect(b',')?;
                (first == operands.string()?) == (directive == b".ifeqs")
            }
            _ => {
                return Err(
                    operands.error(format!("unknown directive `{}`", directive.escape_ascii()))
                );
            }
        };
        if let Some(conditional) = self.0.last_mut() {
            conditional.state = if holds { State::Taking } else { State::Seeking };
        }
        operands.expect_end()
    }
}
