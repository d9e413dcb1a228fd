//! Tells which dialect a program was written in, so that a wrong choice gets a useful error.
//!
//! Many programs are valid in all three syntaxes, and then do something else when they run. What
//! gives those away is the register that holds the number of each `ecall`. Directives say less, so
//! they are consulted only after an error.

use std::fmt;

use callpipe_core::{Diagnostic, Origin, Result, Severity, SourceFile};
use callpipe_riscv::isa::{parse_register, reg};

use crate::syntax::lex::{self, Line, Token, split_labels};
use crate::syntax::literals::integer;
use crate::venus;

/// Larger files are not written by hand.
const MAX_BYTES: usize = 1 << 20;

/// The one common call of RARS and Linux that takes a small number in `a0`, and `a1` too.
const WRITE: i64 = 64;

/// The words that only one dialect has.
const MARKS: [(Dialect, &str); 3] = [
    (Dialect::Venus, ".import .asciiz seq sne sge sle"),
    (Dialect::Rars, ".eqv .end_macro uret"),
    (
        Dialect::Gnu,
        ".type .size .option .file .attribute .ident .endm .endr .cfi_startproc .p2align .balign \
         .zero .long .quad .comm",
    ),
];

/// What RARS has and Venus has not. GNU as has these too.
const NOT_IN_VENUS: &str = ".asciz .ascii .global .macro .include .section .dword .extern";

/// What only a program that is linked with the C library calls.
const C_FUNCTIONS: &str = "printf puts putchar scanf printf@plt puts@plt";

/// A flavour of RISC-V assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// That of GNU as, for Linux.
    Gnu,
    /// That of the Venus simulator.
    Venus,
    /// That of the RARS simulator.
    Rars,
}

impl fmt::Display for Dialect {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Dialect::Gnu => "GNU as and Linux",
            Dialect::Venus => "Venus",
            Dialect::Rars => "RARS",
        })
    }
}

impl Dialect {
    /// Says that a program is in this dialect.
    fn advice(self, severity: Severity, origin: Origin, why: &str) -> Diagnostic {
        let pipeline = match self {
            Dialect::Gnu => "full",
            Dialect::Venus => "venus",
            Dialect::Rars => "rars",
        };
        let message = format!("this program seems to be written for {self}: {why}");
        Diagnostic::new(severity, origin, message).help(format!(
            "use the pipeline `{pipeline}`: `callpipe run {pipeline} FILE`"
        ))
    }
}

/// The calls whose numbers can be seen, by the convention that they follow.
#[derive(Default)]
struct Calls {
    in_a0: Vec<Origin>,
    in_a7: Vec<Origin>,
    /// One of `in_a7` whose number Linux does not use for anything that a student would.
    only_in_rars: Option<Origin>,
    mentions_a7: bool,
    is_for_gnu: bool,
}

impl Calls {
    fn of<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Calls {
        let register = |token: &Token| parse_register(token.text.as_bytes());
        let mut calls = Calls::default();
        // The constants in `a0` and `a7`, and whether `a1` is set, since the last label or call.
        let (mut a0, mut a7, mut has_a1) = (None, None, false);
        for line in lines {
            let (labels, statement) = split_labels(line);
            if !labels.is_empty() {
                (a0, a7, has_a1) = (None, None, false);
            }
            calls.is_for_gnu |= labels.iter().any(|[label, _]| label.is("_start"));
            calls.mentions_a7 |= line.iter().any(|token| register(token) == Some(reg::A7));
            let Some((first, operands)) = statement.split_first() else {
                continue;
            };
            let constant = match (&*first.text.to_ascii_lowercase(), operands) {
                ("ecall", _) => {
                    calls.count(
                        a0.take(),
                        a7.take(),
                        std::mem::take(&mut has_a1),
                        first.origin,
                    );
                    continue;
                }
                ("li", [_, number]) => integer(&number.text, Dialect::Gnu),
                ("addi" | "ori", [_, base, number]) if register(base) == Some(reg::ZERO) => {
                    integer(&number.text, Dialect::Gnu)
                }
                _ => None,
            };
            match operands.first().and_then(register) {
                Some(reg::A0) => a0 = constant,
                Some(reg::A7) => a7 = constant,
                Some(register) => has_a1 |= register == reg::A0 + 1,
                None => {}
            }
        }
        calls
    }

    fn count(&mut self, a0: Option<i64>, a7: Option<i64>, has_a1: bool, origin: Origin) {
        match (a0, a7) {
            // These prove nothing: a program for Venus may use `a7` as any other register.
            (Some(10), Some(_)) => {}
            (Some(first), Some(number)) if has_a1 && venus::is_call(first) && number != WRITE => {}
            (_, Some(number)) => {
                self.in_a7.push(origin);
                if matches!(number, 1..=12 | 1024) {
                    self.only_in_rars.get_or_insert(origin);
                }
            }
            (Some(number), None) if venus::is_call(number) => self.in_a0.push(origin),
            _ => {}
        }
    }

    /// The dialect that the calls prove, and one of them. `current` wins if it fits.
    fn dialect(&self, current: Dialect) -> Option<(Dialect, Origin)> {
        if self.in_a7.len() <= self.in_a0.len() {
            let call = self.in_a0.first().filter(|_| !self.mentions_a7)?;
            return Some((Dialect::Venus, *call));
        }
        match (self.only_in_rars, current) {
            (Some(call), _) => Some((Dialect::Rars, call)),
            (None, Dialect::Venus) if self.is_for_gnu => Some((Dialect::Gnu, self.in_a7[0])),
            (None, Dialect::Venus) => Some((Dialect::Rars, self.in_a7[0])),
            (None, _) => None,
        }
    }
}

/// An error, if the program's calls show that it is not in the dialect `current`.
pub(crate) fn foreign_calls<'a>(
    lines: impl IntoIterator<Item = &'a Line>,
    current: Dialect,
) -> Option<Diagnostic> {
    let (dialect, call) = Calls::of(lines).dialect(current)?;
    let why = match (dialect, current) {
        (Dialect::Venus, _) => "the number of this call is in `a0`, and nothing sets `a7`",
        (_, Dialect::Venus) => "the number of this call is in `a7`, and Venus reads it from `a0`",
        _ => "Linux has no such call as this",
    };
    (dialect != current).then(|| dialect.advice(Severity::Error, call, why))
}

/// The lines of a file that can be cut into tokens, before any substitution.
fn plain_lines(file: &SourceFile) -> Vec<Line> {
    let lines = lex::lines(file).take_while(|_| file.bytes().len() <= MAX_BYTES);
    let lines = lines.filter_map(|(text, origin)| lex::tokens(text, origin).ok());
    lines.map(|(line, _)| line).collect()
}

/// Refuses a file that is about to run under Linux, if its calls are a simulator's.
pub fn check_gnu_calls(file: &SourceFile) -> Result<()> {
    let has = |word: &[u8]| file.bytes().windows(word.len()).any(|it| it == word);
    // A macro from another file may set `a7`.
    if file.bytes().len() > MAX_BYTES || !has(b"ecall") || has(b"#include") || has(b".include") {
        return Ok(());
    }
    foreign_calls(&plain_lines(file), Dialect::Gnu).map_or(Ok(()), |error| Err(error.into()))
}

/// For a file that has failed as `current`: a warning, if it looks like another dialect.
pub fn suggest_dialect(file: &SourceFile, current: Dialect) -> Option<Diagnostic> {
    let lines = plain_lines(file);
    let advise = |dialect: Dialect, origin, why: &str| {
        (dialect != current).then(|| dialect.advice(Severity::Warning, origin, why))
    };
    let is_among = |token: &&Token, words: &str| words.split(' ').any(|word| token.is(word));
    let statements = || lines.iter().map(|line| split_labels(line).1);
    let first_of = |words| statements().find_map(|it| it.first().filter(|it| is_among(it, words)));
    let uses =
        |dialect, word: &Token| advise(dialect, word.origin, &format!("it uses `{}`", word.text));
    if let Some((dialect, call)) = Calls::of(&lines).dialect(current) {
        return advise(dialect, call, "this is one of its calls");
    }
    let marks = MARKS.map(|(dialect, words)| Some((dialect, first_of(words)?)));
    let own = marks.iter().flatten().find(|mark| mark.0 == current);
    if let Some(&(dialect, word)) = own.or(marks.iter().flatten().last()) {
        return uses(dialect, word);
    }
    if current == Dialect::Gnu {
        let lacks_commas = |(text, origin): (&[u8], Origin)| {
            let (line, end) = lex::tokens(text, origin).ok()?;
            let [first, register, _, ..] = split_labels(&line).1 else {
                return None;
            };
            parse_register(register.text.as_bytes())?;
            (!text[..end].contains(&b',')).then_some(first.origin)
        };
        let origin = (lex::lines(file).take(lines.len())).find_map(lacks_commas)?;
        return advise(Dialect::Venus, origin, "its operands have no commas");
    }
    let mut callees = statements().filter_map(|statement| statement.get(1));
    let is_defined = |name: &Token| {
        lines
            .iter()
            .any(|it| it.first().is_some_and(|it| it.text == name.text))
    };
    match callees.find(|callee| is_among(callee, C_FUNCTIONS)) {
        Some(callee) if !is_defined(callee) => uses(Dialect::Gnu, callee),
        _ => uses(Dialect::Rars, first_of(NOT_IN_VENUS)?),
    }
}
