//! Operand values: a number, or a symbol plus a number.
//!
//! Anything more complex, such as the difference of two labels, is a tree that the chunk owns. It
//! stands where a symbol would, so that the common case stays small and `Copy`.

use callpipe_core::Name;

/// A label that is known only within its chunk, and so needs no name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// Something whose value the assembler or the linker will work out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A name, visible in the whole file. One that starts with `.L` is left out of executables.
    Named(Name),
    /// A label of this chunk.
    Local(Label),
    /// The result of [`Chunk::combine`](super::Chunk::combine).
    Expression(u32),
}

impl From<Name> for Symbol {
    fn from(name: Name) -> Symbol {
        Symbol::Named(name)
    }
}

impl From<Label> for Symbol {
    fn from(label: Label) -> Symbol {
        Symbol::Local(label)
    }
}

/// A symbol's value, if there is a symbol, plus an addend.
// Packing saves a fifth of every statement, and large programs have hundreds of thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(Rust, packed(4))]
pub struct Value {
    /// The part that is not known yet.
    pub symbol: Option<Symbol>,
    /// The part that is.
    pub addend: i64,
}

impl Value {
    /// A number.
    pub const fn constant(addend: i64) -> Value {
        Value {
            symbol: None,
            addend,
        }
    }

    /// The address of a name or label, plus an offset.
    pub fn address(symbol: impl Into<Symbol>, addend: i64) -> Value {
        Value {
            symbol: Some(symbol.into()),
            addend,
        }
    }

    /// The number, if no symbol is involved.
    pub fn as_constant(self) -> Option<i64> {
        self.symbol.is_none().then_some(self.addend)
    }

    /// This value plus a number.
    pub fn offset(self, by: i64) -> Value {
        Value {
            addend: self.addend.wrapping_add(by),
            ..self
        }
    }
}

impl From<i64> for Value {
    fn from(constant: i64) -> Value {
        Value::constant(constant)
    }
}

impl From<Name> for Value {
    fn from(name: Name) -> Value {
        Value::address(name, 0)
    }
}

impl From<Label> for Value {
    fn from(label: Label) -> Value {
        Value::address(label, 0)
    }
}

/// An operation on two values, at least one of which is not known yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expression {
    /// There is none between the two values of one instruction.
    pub operator: Option<BinaryOperator>,
    pub left: Value,
    pub right: Value,
}

impl Value {
    /// The halves of a [pair](super::Chunk::pair). Any other value is the first, beside a zero.
    #[inline]
    pub(crate) fn halves(self, expressions: &[Expression]) -> [Value; 2] {
        if let Some(Symbol::Expression(index)) = self.symbol
            && let pair @ Expression { operator: None, .. } = expressions[index as usize]
        {
            return [pair.left, pair.right];
        }
        [self, Value::default()]
    }
}

macro_rules! operators {
    ($($name:ident $spelling:literal $precedence:literal,)*) => {
        /// An infix operator of GNU as.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum BinaryOperator {
            $(#[doc = concat!("`", $spelling, "`")] $name,)*
        }

        impl BinaryOperator {
            /// Every operator, each before those whose spelling is a prefix of its own.
            pub(crate) const ALL: &[BinaryOperator] = &[$(BinaryOperator::$name,)*];

            pub(crate) fn spelling(self) -> &'static str {
                [$($spelling,)*][self as usize]
            }

            /// Higher binds tighter. Unlike in C, shifts and bitwise operators come before `+`.
            pub(crate) fn precedence(self) -> u8 {
                [$($precedence,)*][self as usize]
            }
        }
    };
}

operators! {
    Add "+" 4,
    Subtract "-" 4,
    Multiply "*" 6,
    Divide "/" 6,
    Remainder "%" 6,
    ShiftLeft "<<" 6,
    ShiftRight ">>" 6,
    LogicalOr "||" 1,
    LogicalAnd "&&" 2,
    Equal "==" 3,
    NotEqual "!=" 3,
    LessOrGreater "<>" 3,
    LessOrEqual "<=" 3,
    GreaterOrEqual ">=" 3,
    Less "<" 3,
    Greater ">" 3,
    Or "|" 5,
    And "&" 5,
    Xor "^" 5,
    OrNot "!" 5,
}

impl BinaryOperator {
    /// Computes in 64 bits as GNU as does: `>>` is logical, and a true comparison is -1.
    pub(crate) fn apply(self, left: i64, right: i64) -> Result<i64, &'static str> {
        use BinaryOperator::*;
        let shift = u32::try_from(right).unwrap_or(u32::MAX);
        Ok(match self {
            Divide | Remainder if right == 0 => return Err("division by zero"),
            Add => left.wrapping_add(right),
            Subtract => left.wrapping_sub(right),
            Multiply => left.wrapping_mul(right),
            Divide => left.wrapping_div(right),
            Remainder => left.wrapping_rem(right),
            ShiftLeft => left.unbounded_shl(shift),
            ShiftRight => (left as u64).unbounded_shr(shift) as i64,
            LogicalOr => i64::from(left != 0 || right != 0),
            LogicalAnd => i64::from(left != 0 && right != 0),
            Equal => -i64::from(left == right),
            NotEqual | LessOrGreater => -i64::from(left != right),
            LessOrEqual => -i64::from(left <= right),
            GreaterOrEqual => -i64::from(left >= right),
            Less => -i64::from(left < right),
            Greater => -i64::from(left > right),
            Or => left | right,
            And => left & right,
            Xor => left ^ right,
            OrNot => left | !right,
        })
    }
}
