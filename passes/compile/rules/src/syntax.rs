//! The text of a rule as S-expressions.
//!
//! ```text
//! term = word | "(" word term* ")"
//! word = choice ("|" choice)*
//! ```

use callpipe_core::pipeline::Node;
use callpipe_core::{Diagnostic, Error, Origin, Result};

/// Everything that walks a rule recurses, and matching may try each operation both ways round.
const MOST_DEPTH: usize = 8;
const MOST_WORDS: usize = 100;

/// A word, or a list that starts with one.
pub(crate) struct Term<'a> {
    pub word: &'a str,
    /// The rest of the list, if it is one.
    pub operands: Option<Vec<Term<'a>>>,
    string: Node<'a>,
    offset: usize,
}

impl<'a> Term<'a> {
    /// Reads the one term that a TOML string holds.
    pub fn parse(string: Node<'a>) -> Result<Self> {
        let mut parser = Parser {
            string,
            text: string.text()?,
            offset: 0,
            words: 0,
        };
        let term = parser.term(0)?;
        match parser.peek() {
            Some(_) => Err(parser.error("expected the end of the expression")),
            None => Ok(term),
        }
    }

    pub fn origin(&self) -> Origin {
        self.string.origin_within(self.offset)
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.origin(), message)
    }

    /// The word in one variant of its rule.
    pub fn choice(&self, variant: usize) -> &'a str {
        self.word.split('|').nth(variant).unwrap_or(self.word)
    }

    /// Adds each term whose word has several choices, outermost first.
    pub fn collect_choices<'t>(&'t self, found: &mut Vec<&'t Self>) {
        if self.word.contains('|') {
            found.push(self);
        }
        for operand in self.operands.iter().flatten() {
            operand.collect_choices(found);
        }
    }

    /// Whether both read the same in one variant.
    pub fn is_same(&self, other: &Self, variant: usize) -> bool {
        self.choice(variant) == other.choice(variant)
            && match (&self.operands, &other.operands) {
                (Some(own), Some(others)) => {
                    own.len() == others.len()
                        && own.iter().zip(others).all(|(a, b)| a.is_same(b, variant))
                }
                (own, others) => own.is_none() && others.is_none(),
            }
    }
}

struct Parser<'a> {
    string: Node<'a>,
    text: &'a str,
    offset: usize,
    words: usize,
}

impl<'a> Parser<'a> {
    fn error(&self, message: impl Into<String>) -> Error {
        Error::at(self.string.origin_within(self.offset), message)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        let rest = self.text.as_bytes()[self.offset..].trim_ascii_start();
        self.offset = self.text.len() - rest.len();
        rest.first().copied()
    }

    fn term(&mut self, depth: usize) -> Result<Term<'a>> {
        if self.peek() != Some(b'(') {
            return self.word("expected a name, a number or `(`");
        }
        if depth == MOST_DEPTH {
            return Err(self.error(format!("expressions nest at most {MOST_DEPTH} deep")));
        }
        let opening = self.offset;
        self.offset += 1;
        let mut term = self.word("expected an operation")?;
        let mut operands = Vec::new();
        loop {
            match self.peek() {
                Some(b')') => break,
                Some(_) => operands.push(self.term(depth + 1)?),
                None => {
                    self.offset = opening;
                    return Err(self.error("this `(` is never closed"));
                }
            }
        }
        self.offset += 1;
        term.operands = Some(operands);
        Ok(term)
    }

    fn word(&mut self, if_missing: &str) -> Result<Term<'a>> {
        self.peek();
        let (offset, rest) = (self.offset, &self.text[self.offset..]);
        let ends = |byte: u8| matches!(byte, b'(' | b')') || byte.is_ascii_whitespace();
        let length = rest.bytes().position(ends).unwrap_or(rest.len());
        if length == 0 {
            return Err(self.error(if_missing));
        }
        self.words += 1;
        if self.words > MOST_WORDS {
            return Err(self.error(format!("an expression has at most {MOST_WORDS} words")));
        }
        self.offset += length;
        Ok(Term {
            word: &rest[..length],
            operands: None,
            string: self.string,
            offset,
        })
    }
}
