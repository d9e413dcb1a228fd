//! Value ranges: how large an integer can be at some point, and which comparisons that decides.
//!
//! Nothing is computed until it is asked for, as in LLVM's lazy value information. The range of a
//! value comes from those of its operands, and is cut down by the *guards*: the conditions of the
//! branches that must have been taken to get to the point.

use callpipe_ir::analysis::ControlFlow;
use callpipe_ir::{Block, Definition, Function, Inst, MemoryType, Op, Shape, Type, Value};
use smallvec::SmallVec;

use crate::{Range, budget};

/// One side of a [`Comparison`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A value that is no number.
    Value(Value),
    /// A number, which need not be a constant of the function.
    Number(i128),
}

impl Operand {
    /// The operand for `value`.
    pub fn new(function: &Function, value: Value) -> Self {
        function
            .as_number(value)
            .map_or(Self::Value(value), Self::Number)
    }

    /// The number that it is.
    pub fn number(self) -> Option<i128> {
        match self {
            Self::Number(number) => Some(number),
            Self::Value(_) => None,
        }
    }

    /// It as a value of type `ty`.
    pub fn to_value(self, function: &mut Function, ty: Type) -> Value {
        match self {
            Self::Value(value) => value,
            Self::Number(number) => function.number(ty, number),
        }
    }
}

/// `left op right` on integers, whether or not an instruction computes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// One of the integer comparisons.
    pub op: Op,
    /// The left operand.
    pub left: Value,
    /// The right operand.
    pub right: Operand,
}

impl Comparison {
    /// `left op right`, with a number on the right if there is one.
    pub fn new(function: &Function, op: Op, left: Value, right: Value) -> Self {
        match op.swapped() {
            Some(op) if function.as_number(left).is_some() => Self {
                op,
                left: right,
                right: Operand::new(function, left),
            },
            _ => Self {
                op,
                left,
                right: Operand::new(function, right),
            },
        }
    }

    /// What it means for `condition` not to be zero.
    pub fn of_condition(function: &Function, condition: Value) -> Self {
        match function.operation(condition) {
            Some((op, &[left, right])) if op.shape() == Shape::IntCompare => {
                Self::new(function, op, left, right)
            }
            _ => Self {
                op: Op::Ne,
                left: condition,
                right: Operand::Number(0),
            },
        }
    }

    /// What holds on an edge, if it leaves a `branch`.
    pub fn on_edge(function: &Function, (from, edge): (Block, u32)) -> Option<Self> {
        let taken = Self::of_condition(function, function.terminator(from).condition()?);
        Some(if edge == 0 { taken } else { taken.inverted() })
    }

    /// The opposite.
    #[must_use]
    pub fn inverted(self) -> Self {
        Self {
            op: self.op.inverted().expect("it compares integers"),
            ..self
        }
    }

    /// The same with `value` on the left, if that is one of its operands.
    pub fn about(self, value: Value) -> Option<Self> {
        if self.left == value {
            Some(self)
        } else if self.right == Operand::Value(value) {
            Some(Self {
                op: self.op.swapped()?,
                left: value,
                right: Operand::Value(self.left),
            })
        } else {
            None
        }
    }
}

/// A set of the five ways in which two integers can be ordered: equal, or else less or greater when
/// signed, and less or greater when unsigned.
fn orders(op: Op) -> u8 {
    const EQUAL: u8 = 0b00001;
    const SIGNED_LESS: u8 = 0b00110;
    const UNSIGNED_LESS: u8 = 0b01010;
    match op {
        Op::Eq => EQUAL,
        Op::SLt => SIGNED_LESS,
        Op::SLe => SIGNED_LESS | EQUAL,
        Op::ULt => UNSIGNED_LESS,
        Op::ULe => UNSIGNED_LESS | EQUAL,
        _ => ANY_ORDER & !orders(op.inverted().expect("it compares integers")),
    }
}

const ANY_ORDER: u8 = 0b11111;

/// The ranges of a function's values at one point.
///
/// ```
/// use callpipe_analysis::{Comparison, Ranges};
///
/// let function = callpipe_ir::Function::parse(
///     "function @f(i32 %x) -> i32 {
///        %1: i32 = ult %x, 10
///        branch %1, b1, b2
///      b1:
///        %2: i32 = add %x, 5
///        %3: i32 = slt %2, 20
///        return %3
///      b2:
///        return 0
///      }",
/// )?;
/// let block = function.blocks()[1];
/// let [sum, test] = function.values_defined_in(block).collect::<Vec<_>>()[..] else { panic!() };
/// let ranges = Ranges::in_block(&function, block);
/// assert_eq!(ranges.of(&function, sum).unwrap().signed(), (5, 14));
/// assert_eq!(ranges.decide(&function, Comparison::of_condition(&function, test)), Some(true));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Default)]
pub struct Ranges {
    guards: SmallVec<[Comparison; budget::GUARDS]>,
}

impl Ranges {
    /// Within `block`.
    pub fn in_block(function: &Function, block: Block) -> Self {
        let (flow, dominators) = (function.control_flow(), function.dominators());
        let mut ranges = Self::default();
        for above in std::iter::successors(Some(block), |&block| dominators.parent(block))
            .take(budget::GUARDS)
        {
            if let [only] = *flow.predecessors(above) {
                ranges.guards.extend(Comparison::on_edge(function, only));
            }
        }
        ranges
    }

    /// Along an edge, given as a block and an index into its terminator's edges.
    pub fn on_edge(function: &Function, edge: (Block, u32)) -> Self {
        Self::in_block(function, edge.0).assuming(Comparison::on_edge(function, edge))
    }

    /// The same with more guards.
    #[must_use]
    pub fn assuming(mut self, guards: impl IntoIterator<Item = Comparison>) -> Self {
        self.guards.extend(guards);
        self
    }

    /// The range of `value`, if it is an integer of up to 64 bits. Poison counts as being in any.
    pub fn of(&self, function: &Function, value: Value) -> Option<Range> {
        has_range(function, value).then(|| self.range(function, value, budget::RANGE_DEPTH))
    }

    /// The answer of `comparison`, if it is the same for all that its operands can be.
    pub fn decide(&self, function: &Function, comparison: Comparison) -> Option<bool> {
        let Comparison { op, left, right } = comparison;
        let decided = |possible: u8| match possible & orders(op) {
            0 => Some(false),
            holding => (holding == possible).then_some(true),
        };
        let mut possible = ANY_ORDER;
        for guard in self.guards.iter().filter_map(|guard| guard.about(left)) {
            if guard.right == right {
                possible &= orders(guard.op);
            }
        }
        if let Some(answer) = decided(possible) {
            return Some(answer);
        }
        let (ty, a) = (function.type_of(left), self.of(function, left)?);
        let b = self.of_operand(function, ty, right, budget::RANGE_DEPTH);
        let readings = [
            (a.signed(), b.signed(), [Op::SLt, Op::SLe, Op::SGt, Op::SGe]),
            (
                a.unsigned(),
                b.unsigned(),
                [Op::ULt, Op::ULe, Op::UGt, Op::UGe],
            ),
        ];
        for (a, b, ops) in readings {
            for (holds, op) in [a.1 < b.0, a.1 <= b.0, a.0 > b.1, a.0 >= b.1]
                .into_iter()
                .zip(ops)
            {
                if holds {
                    possible &= orders(op);
                }
            }
        }
        decided(possible)
    }

    fn of_operand(&self, function: &Function, ty: Type, operand: Operand, depth: u32) -> Range {
        match operand {
            Operand::Number(number) => Range::between(ty, number, number),
            Operand::Value(value) => self.range(function, value, depth),
        }
    }

    fn range(&self, function: &Function, value: Value, depth: u32) -> Range {
        let ty = function.type_of(value);
        let mut range = match function.definition(value) {
            _ if let Some(number) = function.as_number(value) => {
                return Range::between(ty, number, number);
            }
            Definition::Result(inst) if depth > 0 => self.of_result(function, inst, ty, depth - 1),
            Definition::Parameter(block) if depth > 1 => {
                of_parameter(function, &function.control_flow(), block, value, depth - 2)
            }
            _ => None,
        }
        .unwrap_or(Range::full(ty));
        for guard in self.guards.iter().filter_map(|guard| guard.about(value)) {
            if depth > 0 || guard.right.number().is_some() {
                range = range.satisfying(
                    guard.op,
                    self.of_operand(function, ty, guard.right, depth / 3),
                );
            }
        }
        range
    }

    fn of_result(&self, function: &Function, inst: Inst, ty: Type, depth: u32) -> Option<Range> {
        let instruction = &function[inst];
        let operand = |index: usize| {
            let arg = instruction.args[index];
            has_range(function, arg).then(|| self.range(function, arg, depth))
        };
        let between = |low: i128, high: i128| Some(Range::between(ty, low, high));
        let of_memory = |ty: MemoryType| match ty {
            MemoryType::S8 => between(-0x80, 0x7f),
            MemoryType::U8 => between(0, 0xff),
            MemoryType::S16 => between(-0x8000, 0x7fff),
            MemoryType::U16 => between(0, 0xffff),
            _ => None,
        };
        match instruction.op {
            op if op.is_comparison() => between(0, 1),
            Op::Load => of_memory(instruction.access()?.ty),
            Op::SExt8 => of_memory(MemoryType::S8),
            Op::SExt16 => of_memory(MemoryType::S16),
            Op::Clz | Op::Ctz | Op::Popcount => between(0, ty.bits().into()),
            Op::Copy => operand(0),
            Op::Select => Some(operand(1)?.union(operand(2)?)),
            op @ (Op::SExt | Op::ZExt | Op::Trunc) => Some(operand(0)?.converted(op, ty)),
            Op::PtrAdd => None,
            op if op.shape() == Shape::Int(2) => {
                Some(operand(0)?.binary(op, operand(1)?, instruction.no_signed_wrap))
            }
            _ => None,
        }
    }
}

fn has_range(function: &Function, value: Value) -> bool {
    matches!(function.type_of(value), Type::I32 | Type::I64)
}

/// Joins what the edges bring. The guards of the point that asks are no use here, since they may be
/// about a later iteration's values.
fn of_parameter(
    function: &Function,
    flow: &ControlFlow,
    block: Block,
    parameter: Value,
    depth: u32,
) -> Option<Range> {
    let (edges, position) = (
        flow.predecessors(block),
        function.parameter_position(block, parameter)?,
    );
    if edges.len() > budget::RANGE_EDGES {
        return None;
    }
    let ty = function.type_of(parameter);
    let (mut joined, mut may_rise, mut may_fall) = (None::<Range>, false, false);
    let mut started = None::<Range>;
    for (&edge, arg) in edges.iter().zip(function.incoming(flow, block, position)) {
        let guard = Ranges::default().assuming(Comparison::on_edge(function, edge));
        let step = function
            .defining_inst(arg)
            .and_then(|inst| match function[inst].args[..] {
                [from, step]
                    if from == parameter
                        && function[inst].op == Op::Add
                        && function[inst].no_signed_wrap =>
                {
                    function.as_number(step)
                }
                _ => None,
            });
        // An induction variable that cannot wrap never gets back past its start.
        let range = guard.range(
            function,
            arg,
            if step.is_some() { depth.min(1) } else { depth },
        );
        match step {
            Some(0..) => may_rise = true,
            Some(_) => may_fall = true,
            None => started = Some(started.map_or(range, |other| other.union(range))),
        }
        joined = Some(joined.map_or(range, |other| other.union(range)));
    }
    let (started, full) = (started?.signed(), Range::full(ty).signed());
    let reached = Range::between(
        ty,
        if may_fall { full.0 } else { started.0 },
        if may_rise { full.1 } else { started.1 },
    );
    Some(joined?.intersection(reached))
}
