//! Expressions, by precedence climbing.
//!
//! What is known is computed at once, so that `.if` and `.rept` can use it. The rest becomes a
//! tree that pass 1 evaluates when it has placed the labels.

use super::operands::{Operands, Parsed, is_name_byte};
use crate::{BinaryOperator, Value};

/// Bounds the recursion of everything that walks an expression.
const MAX_DEPTH: u32 = 256;

/// The value of an integer literal: `0x` hexadecimal, `0b` binary, `0` octal, or decimal.
pub(super) fn integer_literal(word: &[u8]) -> Option<u128> {
    // The preprocessor lets C's suffixes reach assembly through shared headers.
    let suffix = word
        .iter()
        .rev()
        .take_while(|letter| b"uUlL".contains(letter))
        .count();
    let (radix, digits) = match &word[..word.len() - suffix] {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        digits @ [b'0', ..] => (8, digits),
        digits => (10, digits),
    };
    u128::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// The number that a short run of decimal digits spells.
#[inline]
pub(crate) fn decimal(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    digits.iter().try_fold(0, |value, digit| {
        digit
            .is_ascii_digit()
            .then(|| value * 10 + u64::from(digit - b'0'))
    })
}

impl Operands<'_> {
    /// Takes an expression.
    #[inline]
    pub fn expression(&mut self) -> Parsed<Value> {
        if let Some(number) = self.lone_decimal() {
            return Ok(Value::constant(number));
        }
        self.scope.expression_start = self.scope.chunk.expressions.len();
        self.binary(0, 0)
    }

    /// Takes an expression in which a word that `lookup` knows may follow the symbol, as in
    /// `count@tpoff+4`.
    #[inline]
    pub fn suffixed_expression<T>(
        &mut self,
        lookup: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Parsed<(Value, Option<T>)> {
        let (mut value, start) = (self.expression()?, self.position());
        if !self.eat(b'@') {
            return Ok((value, None));
        }
        let Some(meaning) = self.keyword(lookup) else {
            let suffix = self.peek_word().escape_ascii();
            return Err(self.error_at(start, format!("`@{suffix}` is not supported here")));
        };
        if matches!(self.peek(), Some(b'+' | b'-')) {
            value = value.offset(self.constant()?);
        }
        Ok((value, Some(meaning)))
    }

    /// Takes a decimal number that is the whole expression, as most in instructions are.
    #[inline]
    fn lone_decimal(&mut self) -> Option<i64> {
        let sign = usize::from(self.peek()? == b'-');
        let rest = &self.rest()[sign..];
        let length = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, after) = rest.split_at(length);
        if matches!(digits, [b'0', _, ..]) || !matches!(after, [] | [b',' | b'(', ..]) {
            return None;
        }
        let number = decimal(digits)? as i64;
        self.rewind(self.position() + sign + length);
        Some(if sign == 0 { number } else { -number })
    }

    /// Takes an expression whose value must be known at this point.
    pub fn constant(&mut self) -> Parsed<i64> {
        let start = self.position();
        let value = self.expression()?;
        value
            .as_constant()
            .ok_or_else(|| self.error_at(start, "expected a number that is known at this point"))
    }

    /// Takes a constant that must lie in a range.
    pub fn constant_in(&mut self, least: i64, greatest: i64) -> Parsed<i64> {
        let start = self.position();
        match self.constant()? {
            value if (least..=greatest).contains(&value) => Ok(value),
            value => Err(self.error_at(
                start,
                format!("{value} is outside the range {least} to {greatest}"),
            )),
        }
    }

    #[inline]
    fn peek_operator(&self) -> Option<BinaryOperator> {
        if matches!(self.peek(), None | Some(b',' | b'(' | b')' | b'@')) {
            return None;
        }
        let is_next = |operator: &BinaryOperator| {
            let spelling = operator.spelling().as_bytes();
            self.peek() == Some(spelling[0]) && self.rest().starts_with(spelling)
        };
        BinaryOperator::ALL.iter().copied().find(is_next)
    }

    /// binary = unary (operator binary)*, for operators that bind tighter than `floor`
    #[inline(never)]
    fn binary(&mut self, floor: u8, depth: u32) -> Parsed<Value> {
        let mut left = self.unary(depth)?;
        while let Some(operator) = self
            .peek_operator()
            .filter(|operator| operator.precedence() > floor)
        {
            let position = self.position();
            self.advance(operator.spelling().len());
            let right = self.binary(operator.precedence(), depth + 1)?;
            left = self
                .combine(left, operator, right)
                .map_err(|message| self.error_at(position, message))?;
        }
        Ok(left)
    }

    fn combine(
        &mut self,
        left: Value,
        operator: BinaryOperator,
        right: Value,
    ) -> Result<Value, &'static str> {
        use BinaryOperator::{Add, Subtract};
        if operator == Subtract
            && let Some(distance) = self.scope.known_distance(left, right)
        {
            return Ok(Value::constant(distance));
        }
        match (left.as_constant(), operator, right.as_constant()) {
            (Some(left), _, Some(right)) => operator.apply(left, right).map(Value::constant),
            (Some(left), Add, _) => Ok(right.offset(left)),
            (_, Add, Some(right)) => Ok(left.offset(right)),
            (_, Subtract, Some(right)) => Ok(left.offset(right.wrapping_neg())),
            _ if self.scope.chunk.expressions.len() - self.scope.expression_start
                >= MAX_DEPTH as usize =>
            {
                Err("this expression has too many operations on symbols")
            }
            _ => Ok(self.scope.chunk.combine(left, operator, right)),
        }
    }

    /// unary = ("-" | "+" | "~" | "!") unary | "(" binary ")" | character | number | symbol
    fn unary(&mut self, depth: u32) -> Parsed<Value> {
        if depth > MAX_DEPTH {
            return Err(self.error("this expression is nested too deeply"));
        }
        match self.peek() {
            Some(b'0'..=b'9') => self.number(),
            Some(sign @ (b'-' | b'+' | b'~' | b'!')) => {
                self.advance(1);
                let operand = self.unary(depth + 1)?;
                let zero = Value::constant(0);
                let result = match sign {
                    b'-' => self.combine(zero, BinaryOperator::Subtract, operand),
                    b'~' => self.combine(zero, BinaryOperator::OrNot, operand),
                    b'!' => self
                        .combine(zero, BinaryOperator::Equal, operand)
                        .and_then(|mask| self.combine(zero, BinaryOperator::Subtract, mask)),
                    _ => Ok(operand),
                };
                result.map_err(|message| self.error(message))
            }
            Some(b'(') => {
                self.advance(1);
                let value = self.binary(0, depth + 1)?;
                self.expect(b')')?;
                Ok(value)
            }
            Some(b'\'') => {
                self.rewind(self.position() + 1);
                let byte = self
                    .character()
                    .ok_or_else(|| self.error("expected a character"))?;
                self.advance(usize::from(self.peek() == Some(b'\'')));
                Ok(Value::constant(byte.into()))
            }
            Some(b'.') if self.peek_word() == b"." => {
                self.advance(1);
                Ok(self.scope.here())
            }
            Some(first) if first == b'"' || is_name_byte(first) => {
                let name = self.name()?;
                Ok(self.scope.value_of(name))
            }
            _ => Err(self.error("expected a number or a symbol")),
        }
    }

    /// number = integer literal | digits "f" | digits "b"
    fn number(&mut self) -> Parsed<Value> {
        let start = self.position();
        let word = self.word();
        if (word[0] != b'0' || word.len() == 1)
            && let Some(value) = decimal(word)
        {
            return Ok(Value::constant(value as i64));
        }
        if let [digits @ .., direction @ (b'f' | b'b')] = word
            && let Some(number) = decimal(digits)
        {
            let label = self.scope.numeric_label(number, *direction == b'f');
            let message = || format!("there is no label `{number}:` before this");
            return label
                .map(Value::from)
                .ok_or_else(|| self.error_at(start, message()));
        }
        match integer_literal(word).map(u64::try_from) {
            Some(Ok(value)) => Ok(Value::constant(value as i64)),
            Some(Err(_)) => Err(self.error_at(start, "this number does not fit in 64 bits")),
            None => Err(self.error_at(start, format!("`{}` is not a number", word.escape_ascii()))),
        }
    }
}
