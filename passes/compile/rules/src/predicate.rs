//! What `if` can ask about the program, beyond comparing constants.

use callpipe_ir::{Builder, Op, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Predicate {
    NonNegative,
    KnownZero,
    AtMost,
    Differs,
    FitsS8,
    FitsS16,
    SingleUse,
    HasNsw,
    Immediate,
}

/// What a predicate takes as an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operand {
    /// A name that stands for an integer.
    Name,
    /// A constant expression.
    Constant,
    /// A name or an operation, written as in `from`.
    Part,
}

impl Predicate {
    pub const ALL: [(&str, Self); 9] = [
        ("non-negative", Self::NonNegative),
        ("known-zero", Self::KnownZero),
        ("at-most", Self::AtMost),
        ("differs", Self::Differs),
        ("fits-s8", Self::FitsS8),
        ("fits-s16", Self::FitsS16),
        ("single-use", Self::SingleUse),
        ("has-nsw", Self::HasNsw),
        ("immediate", Self::Immediate),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let found = Self::ALL.iter().find(|(own, _)| *own == name);
        found.map(|&(_, predicate)| predicate)
    }

    pub fn operands(self) -> &'static [Operand] {
        match self {
            Self::NonNegative | Self::FitsS8 | Self::FitsS16 => &[Operand::Name],
            Self::KnownZero | Self::AtMost | Self::Differs => &[Operand::Name, Operand::Constant],
            Self::SingleUse | Self::HasNsw => &[Operand::Part],
            Self::Immediate => &[Operand::Constant],
        }
    }

    /// Whether it tells something of its first operand's value. The others judge only whether a
    /// rewrite pays, so a rule must be right without them.
    pub fn is_fact(self) -> bool {
        self.operands()[0] == Operand::Name
    }

    /// Adds the test of what a fact promises.
    pub fn meaning(self, builder: &mut Builder, operands: &[Value]) -> Value {
        let x = operands[0];
        match self {
            Self::NonNegative => builder.binary_with(Op::SGe, x, 0),
            Self::KnownZero => {
                let bits = builder.binary(Op::And, x, operands[1]);
                builder.binary_with(Op::Eq, bits, 0)
            }
            Self::AtMost => builder.binary(Op::ULe, x, operands[1]),
            Self::Differs => builder.binary(Op::Ne, x, operands[1]),
            Self::FitsS8 | Self::FitsS16 => {
                let op = if self == Self::FitsS8 {
                    Op::SExt8
                } else {
                    Op::SExt16
                };
                let extended = builder.op(op, &[x]);
                builder.binary(Op::Eq, extended, x)
            }
            Self::SingleUse | Self::HasNsw | Self::Immediate => unreachable!("it is not a fact"),
        }
    }
}
