//! A rule once it is checked: what the matcher applies, and what proofs are made from.

use callpipe_ir::{MemoryType, Op, Type, evaluate, fold_constants};
use smallvec::SmallVec;

use crate::predicate::Predicate;
use crate::types::{Assignment, Typing, Variable};

/// A place in a pattern. Places are numbered breadth first, so the outermost operation is at 0 and
/// its operands follow.
pub(crate) type Position = usize;

pub(crate) const MOST_POSITIONS: usize = 24;

/// One variant of a rule. A rule without `|` has just one.
#[derive(Clone, Debug)]
pub(crate) struct Form {
    /// The choice that tells it from the rule's other variants.
    pub variant: Option<String>,
    pub from: Expression,
    pub to: Expression,
    /// All of them must hold.
    pub conditions: Vec<Condition>,
    pub names: Vec<Binding>,
    /// `from` again, as what to test at each position.
    pub pattern: Vec<(Test, Variable)>,
    /// The positions whose number is known only once the types and the capitals are.
    pub computed: Vec<(Position, Expression)>,
    pub typing: Typing,
    /// What an instruction's `load` or `store` moves, unless that is an address.
    pub access: Option<MemoryType>,
}

/// A name in `from`.
#[derive(Clone, Debug)]
pub(crate) struct Binding {
    pub name: String,
    pub position: Position,
    pub ty: Variable,
    pub is_capital: bool,
}

/// What a value must be, to match at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Test {
    Any,
    /// The value at an earlier position.
    Same(Position),
    AnyNumber,
    /// An integer that every type holds.
    Small(i32),
    /// The result of an operation, whose operands take the next free positions.
    Operation {
        op: Op,
        needs_nsw: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Expression {
    pub kind: Kind,
    pub operands: Vec<Expression>,
    pub ty: Variable,
    /// Whether it has no lower-case name, so that its value is known when the rule is applied.
    pub is_constant: bool,
    /// Where `from` has this name or operation.
    pub position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// An index into [`Form::names`].
    Name(usize),
    /// The constant of an instruction.
    Immediate,
    Integer(i128),
    Float(f64),
    /// How many bits that type has.
    Width(Variable),
    SignedMin,
    SignedMax,
    /// The exponent of a power of two.
    Log2,
    Operation {
        op: Op,
        nsw: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    /// A comparison of constants.
    Compare(Expression),
    Ask(Predicate, Vec<Expression>),
}

impl Expression {
    /// The value of a constant expression, unless that is undefined.
    pub fn fold(&self, types: &Assignment, capital: &impl Fn(Position) -> i128) -> Option<i128> {
        let ty = types[self.ty];
        Some(match self.kind {
            Kind::Name(_) => capital(self.position?),
            Kind::Immediate => return None,
            Kind::Integer(number) => ty.wrap(number),
            Kind::Float(number) => {
                evaluate(Op::FConvert, Type::F64, ty, &[number.to_bits().into()])?
            }
            Kind::Width(of) => types[of].bits().into(),
            Kind::SignedMin => ty.wrap(1 << (ty.bits() - 1)),
            Kind::SignedMax => (ty.unsigned(-1) >> 1) as i128,
            Kind::Log2 => {
                let number = ty.unsigned(self.operands[0].fold(types, capital)?);
                number.is_power_of_two().then(|| number.ilog2())?.into()
            }
            Kind::Operation { op, nsw } => {
                let mut args = SmallVec::<[i128; 3]>::new();
                for operand in &self.operands {
                    args.push(operand.fold(types, capital)?);
                }
                if nsw && overflows(op, ty, args[0], args[1]) {
                    return None;
                }
                fold_constants(op, types[self.operands.last()?.ty], ty, &args)?
            }
        })
    }

    /// Calls `visit` on this and on every expression inside it, outermost first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        for operand in &self.operands {
            operand.walk(visit);
        }
    }

    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        for operand in &mut self.operands {
            operand.walk_mut(visit);
        }
    }
}

impl Condition {
    /// Calls `visit` on every test that is not made of others.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.walk(visit)),
            Self::Not(opposite) => opposite.walk(visit),
            Self::Compare(_) | Self::Ask(..) => visit(self),
        }
    }

    pub fn each_expression_mut(&mut self, visit: &mut impl FnMut(&mut Expression)) {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                for part in parts {
                    part.each_expression_mut(visit);
                }
            }
            Self::Not(opposite) => opposite.each_expression_mut(visit),
            Self::Compare(comparison) => visit(comparison),
            Self::Ask(_, operands) => operands.iter_mut().for_each(visit),
        }
    }
}

/// Whether an `add`, `sub` or `mul` with `nsw` gives poison.
pub(crate) fn overflows(op: Op, ty: Type, a: i128, b: i128) -> bool {
    let exact = match op {
        Op::Add => a.checked_add(b),
        Op::Sub => a.checked_sub(b),
        _ => a.checked_mul(b),
    };
    exact.is_none_or(|exact| ty.wrap(exact) != exact)
}
