//! A script's expressions, which are C's on unsigned 64-bit numbers.

use callpipe_core::{Error, Name, Origin, Result};

use super::Words;

const MAX_OPERATORS: usize = 500;

/// From the loosest to the tightest. Of two that start alike, the longer is tried first.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// The functions of a section, a region or a symbol.
const QUERIES: [&str; 8] = [
    "ADDR", "LOADADDR", "SIZEOF", "ALIGNOF", "ORIGIN", "LENGTH", "DEFINED", "CONSTANT",
];

pub(crate) enum Expression {
    Number(u64),
    Fact(Fact, Origin),
    Absolute(Box<Expression>),
    /// An operator, or `ALIGN`, `MAX` or `MIN`.
    Binary(&'static str, Box<[Expression; 2]>, Origin),
    Choice(Box<[Expression; 3]>),
}

/// What an expression must ask the link for.
#[derive(Clone, Copy)]
pub(crate) enum Fact {
    Dot,
    Symbol(Name),
    SizeOfHeaders,
    Query(&'static str, Name),
}

/// Inside an output section, a plain number counts from the section's start, and an address does not.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Value {
    pub bits: u64,
    pub is_address: bool,
}

impl Value {
    pub fn number(bits: u64) -> Value {
        Value {
            bits,
            is_address: false,
        }
    }

    pub fn address(bits: u64) -> Value {
        Value {
            bits,
            is_address: true,
        }
    }
}

struct Parser<'a, 'b> {
    words: &'a mut Words<'b>,
    used: &'a mut Vec<Name>,
    operators: usize,
}

impl Expression {
    /// Parses one, and adds the symbols whose values it needs to `used`.
    pub(super) fn parse(words: &mut Words, used: &mut Vec<Name>) -> Result<Expression> {
        Parser {
            words,
            used,
            operators: 0,
        }
        .choice()
    }

    pub(super) fn binary(operator: &'static str, left: Self, right: Self, origin: Origin) -> Self {
        Expression::Binary(operator, Box::new([left, right]), origin)
    }

    pub fn evaluate(&self, ask: &impl Fn(Fact, Origin) -> Result<Value>) -> Result<Value> {
        let (operator, operands, origin) = match self {
            Expression::Number(bits) => return Ok(Value::number(*bits)),
            Expression::Fact(fact, origin) => return ask(*fact, *origin),
            Expression::Absolute(inner) => return Ok(Value::address(inner.evaluate(ask)?.bits)),
            Expression::Choice(parts) => {
                let holds = parts[0].evaluate(ask)?.bits != 0;
                return parts[if holds { 1 } else { 2 }].evaluate(ask);
            }
            Expression::Binary(operator, operands, origin) => (*operator, operands, *origin),
        };
        let (left, right) = (operands[0].evaluate(ask)?, operands[1].evaluate(ask)?);
        let (a, b) = (left.bits, right.bits);
        let truth = |holds: bool| Ok(Value::number(holds.into()));
        let bits = match operator {
            "||" => return truth(a != 0 || b != 0),
            "&&" => return truth(a != 0 && b != 0),
            "==" => return truth(a == b),
            "!=" => return truth(a != b),
            "<" => return truth(a < b),
            "<=" => return truth(a <= b),
            ">" => return truth(a > b),
            ">=" => return truth(a >= b),
            "-" if left.is_address && right.is_address => {
                return Ok(Value::number(a.wrapping_sub(b)));
            }
            "/" | "%" if b == 0 => return Err(Error::at(origin, "this divides by zero")),
            "|" => a | b,
            "^" => a ^ b,
            "&" => a & b,
            "<<" => a.wrapping_shl(b as u32),
            ">>" => a.wrapping_shr(b as u32),
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "*" => a.wrapping_mul(b),
            "/" => (a as i64).wrapping_div(b as i64) as u64,
            "%" => (a as i64).wrapping_rem(b as i64) as u64,
            "MAX" => a.max(b),
            "MIN" => a.min(b),
            _ => a.checked_next_multiple_of(b.max(1)).unwrap_or(0),
        };
        Ok(Value {
            bits,
            is_address: left.is_address || right.is_address,
        })
    }
}

impl Parser<'_, '_> {
    /// `binary [? choice : choice]`
    fn choice(&mut self) -> Result<Expression> {
        let condition = self.binary(0)?;
        if !self.words.eat("?") {
            return Ok(condition);
        }
        let then = self.choice()?;
        self.words.expect(":")?;
        Ok(Expression::Choice(Box::new([
            condition,
            then,
            self.choice()?,
        ])))
    }

    /// Operands that are joined by the operators from `OPERATORS[loosest]` on.
    fn binary(&mut self, loosest: usize) -> Result<Expression> {
        let mut left = self.operand()?;
        loop {
            let all = OPERATORS
                .iter()
                .enumerate()
                .flat_map(|(level, row)| row.iter().map(move |&it| (level, it)));
            let found = all
                .filter(|it| self.words.starts_with(it.1))
                .max_by_key(|it| it.1.len());
            // `/DISCARD/` may follow an expression that no semicolon ends.
            let Some((level, operator)) =
                found.filter(|it| it.0 >= loosest && !self.words.starts_with(super::DISCARD))
            else {
                return Ok(left);
            };
            let origin = self.words.origin();
            self.words.eat_glued(operator);
            left = Expression::binary(operator, left, self.binary(level + 1)?, origin);
        }
    }

    fn operand(&mut self) -> Result<Expression> {
        let origin = self.words.origin();
        self.operators += 1;
        if self.operators > MAX_OPERATORS {
            let message = format!("an expression is limited to {MAX_OPERATORS} operands");
            return Err(Error::at(origin, message));
        }
        for (prefix, operator, left) in [
            ("-", "-", 0),
            ("+", "+", 0),
            ("~", "^", u64::MAX),
            ("!", "==", 0),
        ] {
            if self.words.eat(prefix) {
                return Ok(Expression::binary(
                    operator,
                    Expression::Number(left),
                    self.operand()?,
                    origin,
                ));
            }
        }
        if self.words.eat("(") {
            return self.closed();
        } else if self.words.eat_call("ABSOLUTE") {
            return Ok(Expression::Absolute(Box::new(self.closed()?)));
        } else if let Some(query) = QUERIES.into_iter().find(|query| self.words.eat_call(query)) {
            let name = Name::new(self.words.glued()?.text);
            self.words.expect(")")?;
            return Ok(Expression::Fact(Fact::Query(query, name), origin));
        } else if let Some(function) = ["ALIGN", "MAX", "MIN"]
            .into_iter()
            .find(|it| self.words.eat_call(it))
        {
            let first = self.choice()?;
            if function == "ALIGN" && self.words.eat(")") {
                return Ok(Expression::binary(
                    function,
                    Expression::Fact(Fact::Dot, origin),
                    first,
                    origin,
                ));
            }
            self.words.expect(",")?;
            return Ok(Expression::binary(function, first, self.closed()?, origin));
        }
        let word = self.words.name()?;
        let fact = match word.text {
            text if !word.is_quoted && text.starts_with(|it: char| it.is_ascii_digit()) => {
                let number = number(text).ok_or_else(|| Error::at(origin, "this is not a number"));
                return number.map(Expression::Number);
            }
            "." => Fact::Dot,
            "SIZEOF_HEADERS" => Fact::SizeOfHeaders,
            text if text.bytes().all(|it| !it.is_ascii_lowercase())
                && self.words.is_call_of(word) =>
            {
                return Err(super::parse::unsupported(word));
            }
            name => {
                self.used.push(Name::new(name));
                Fact::Symbol(Name::new(name))
            }
        };
        Ok(Expression::Fact(fact, origin))
    }

    /// `choice )`
    fn closed(&mut self) -> Result<Expression> {
        let inner = self.choice()?;
        self.words.expect(")").map(|()| inner)
    }
}

/// As in C, or with `K` or `M` for a power of 1,024.
fn number(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let scaled = |suffix, scale: u64| Some((text.strip_suffix(suffix)?, scale));
    let (digits, scale) = scaled('k', 1 << 10)
        .or(scaled('m', 1 << 20))
        .unwrap_or((&text, 1));
    let number = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    number.ok()?.checked_mul(scale)
}
