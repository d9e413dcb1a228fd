//! What the branches on the way to a block say about values.

use callpipe_ir::{Block, Exit, Function, Op, Shape, Type, Value, evaluate};

/// How many dominators up the search goes.
const MOST_STEPS: usize = 12;

/// An integer comparison. A value on its own is a comparison with zero.
#[derive(Clone, Copy)]
pub struct Test {
    op: Op,
    left: Value,
    right: Side,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Value(Value),
    Number(i128),
}

impl Test {
    /// `left op right`
    pub fn new(function: &Function, op: Op, left: Value, right: Value) -> Self {
        match (
            function.as_number(left),
            function.as_number(right),
            op.swapped(),
        ) {
            (_, Some(number), _) => Self {
                op,
                left,
                right: Side::Number(number),
            },
            (Some(number), _, Some(op)) => Self {
                op,
                left: right,
                right: Side::Number(number),
            },
            _ => Self {
                op,
                left,
                right: Side::Value(right),
            },
        }
    }

    /// Whether `condition` is not zero, with `map` applied to the values that it tests.
    pub fn of_condition(
        function: &Function,
        condition: Value,
        map: impl Fn(Value) -> Value,
    ) -> Self {
        let made = function
            .operation(condition)
            .map(|operation| (operation, true))
            .or_else(|| Some((function.operation(map(condition))?, false)));
        match made {
            Some(((op, &[left, right]), true)) if op.shape() == Shape::IntCompare => {
                Self::new(function, op, map(left), map(right))
            }
            Some(((op, &[left, right]), false)) if op.shape() == Shape::IntCompare => {
                Self::new(function, op, left, right)
            }
            _ => Self {
                op: Op::Ne,
                left: map(condition),
                right: Side::Number(0),
            },
        }
    }

    /// The answer of `other`, if this test being true decides it.
    fn decides(self, other: Test, ty: Type) -> Option<bool> {
        // Only the order of the operands matters, so a few pairs stand for all.
        let pairs: Vec<(i128, i128, i128)> = match (self.right, other.right) {
            (Side::Number(a), Side::Number(b)) if self.left == other.left => {
                let near = [a, b, 0, 1 << (ty.bits() - 1)]
                    .into_iter()
                    .flat_map(|edge: i128| [-1, 0, 1].map(|step| ty.wrap(edge.wrapping_add(step))));
                near.map(|x| (x, a, b)).collect()
            }
            (Side::Value(_), _) if (self.left, self.right) == (other.left, other.right) => {
                [(0, 0), (0, 1), (1, 0), (-1, 0), (0, -1)]
                    .map(|(x, y)| (x, y, y))
                    .into()
            }
            (Side::Value(right), Side::Value(other_right))
                if (self.left, right) == (other_right, other.left) =>
            {
                return self.decides(
                    Test {
                        op: other.op.swapped()?,
                        ..self
                    },
                    ty,
                );
            }
            _ => return None,
        };
        let holds = |op, x, y| evaluate(op, ty, Type::I32, &[x, y]) == Some(1);
        let mut answers = pairs
            .into_iter()
            .filter(|&(x, a, _)| holds(self.op, x, a))
            .map(|(x, _, b)| holds(other.op, x, b));
        answers
            .next()
            .filter(|&first| answers.all(|answer| answer == first))
    }

    /// The answer for all that takes this edge, if the edge or those before it decide it.
    pub fn on_edge(self, function: &Function, (from, edge): (Block, u32)) -> Option<bool> {
        self.by_edge(function, from, edge)
            .or_else(|| self.in_block(function, from))
    }

    /// The answer within `block`, if the branches that lead there decide it.
    pub fn in_block(self, function: &Function, block: Block) -> Option<bool> {
        if let (Some(left), Side::Number(right)) = (function.as_number(self.left), self.right) {
            return evaluate(
                self.op,
                function.type_of(self.left),
                Type::I32,
                &[left, right],
            )
            .map(|answer| answer != 0);
        }
        let (flow, dominators) = (function.control_flow(), function.dominators());
        let mut above =
            std::iter::successors(Some(block), |&block| dominators.parent(block)).take(MOST_STEPS);
        above.find_map(|block| {
            if let [(from, edge)] = *flow.predecessors(block) {
                self.by_edge(function, from, edge)
            } else {
                None
            }
        })
    }

    fn by_edge(self, function: &Function, from: Block, edge: u32) -> Option<bool> {
        let terminator = function.terminator(from);
        let (Exit::Branch { .. }, Some(condition)) = (&terminator.exit, terminator.operand) else {
            return None;
        };
        if (self.left, self.right) == (condition, Side::Number(0))
            && matches!(self.op, Op::Eq | Op::Ne)
        {
            return Some((edge == 0) == (self.op == Op::Ne));
        }
        let taken = Test::of_condition(function, condition, |value| value);
        let op = if edge == 0 {
            taken.op
        } else {
            taken.op.inverted()?
        };
        Test { op, ..taken }.decides(self, function.type_of(self.left))
    }
}
