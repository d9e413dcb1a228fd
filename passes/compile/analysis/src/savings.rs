//! What a function would no longer have to do if some of its parameters were constants.
//!
//! It is one sweep of constant propagation that changes nothing, and takes whatever comes round a
//! loop to vary.

use callpipe_ir::{Block, Constant, Effect, Function, Inst, Op, Value, fold_constants};
use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use crate::{Costs, User, budget};

/// A division by a number takes this many instructions' time less than one by a variable.
const CHEAPER_DIVISION: usize = 4;

/// What constant arguments would fold away in a function.
///
/// ```
/// use callpipe_ir::{Constant, Function};
///
/// let costs = callpipe_analysis::Costs::default();
/// let function = Function::parse(
///     "function @f(i32 %x, i32 %is_square) -> i32 {
///        branch %is_square, b1, b2(%x)
///      b1:
///        %1: i32 = mul %x, %x
///        jump b2(%1)
///      b2(%result: i32):
///        return %result
///      }",
/// )?;
/// let savings = callpipe_analysis::Savings::new(&function, &[None, Some(Constant::Number(0))], &costs);
/// assert_eq!((savings.size, savings.time), (2, vec![(function.entry(), 1)]));
/// # Ok::<(), callpipe_core::Error>(())
/// ```
#[derive(Default)]
pub struct Savings {
    /// The instructions that go, with those of the blocks that can no longer run.
    pub size: usize,
    /// For each block that still runs and gains, about how many instructions' time it does.
    pub time: Vec<(Block, usize)>,
    /// The calls through a pointer whose target becomes known.
    pub direct_calls: Vec<Inst>,
}

impl Savings {
    /// `arguments` has an entry for each parameter.
    pub fn new(function: &Function, arguments: &[Option<Constant>], costs: &Costs) -> Self {
        let (flow, mut savings) = (function.control_flow(), Self::default());
        let mut known = Known {
            function,
            values: SecondaryMap::with_capacity(function.value_bound()),
        };
        for (&parameter, &argument) in function.parameters(function.entry()).iter().zip(arguments) {
            known.values[parameter] = argument;
        }
        let (mut reached, mut only_edge) = (EntitySet::new(), SecondaryMap::<_, Option<_>>::new());
        reached.insert(function.entry());
        for &block in flow.reverse_postorder() {
            if !reached.contains(block) {
                savings.size += costs.size_of_blocks(function, &[block]);
                continue;
            }
            let edges = flow.predecessors(block);
            let is_header =
                (edges.iter()).any(|&(from, _)| flow.position(from) >= flow.position(block));
            if !is_header && block != function.entry() {
                for (position, &parameter) in function.parameters(block).iter().enumerate() {
                    let taken = edges.iter().filter(|&&(from, edge)| {
                        reached.contains(from)
                            && only_edge[from].is_none_or(|it| it == edge as usize)
                    });
                    let mut brought = taken.map(|&(from, edge)| {
                        known.of(function.terminator(from).edges[edge as usize].args[position])
                    });
                    let first = brought.next().flatten();
                    known.values[parameter] = first.filter(|_| brought.all(|it| it == first));
                }
            }
            let (mut gone, mut cheaper) = (0, 0);
            for inst in function.insts(block) {
                let (instruction, is_given) =
                    (&function[inst], |it: Value| known.values[it].is_some());
                match (instruction.op, instruction.result, known.evaluate(inst)) {
                    (_, Some(result), Some(number)) => {
                        known.values[result] = Some(Constant::Number(number));
                        gone += costs.size(function, inst);
                    }
                    (Op::Call, ..) if is_given(instruction.args[0]) => {
                        savings.direct_calls.push(inst)
                    }
                    (op, ..) if is_division(op) && is_given(instruction.args[1]) => {
                        cheaper += CHEAPER_DIVISION
                    }
                    _ => {}
                }
            }
            let terminator = function.terminator(block);
            only_edge[block] =
                (terminator.operand).and_then(|it| terminator.edge_taken(known.number(it)?));
            match only_edge[block] {
                Some(edge) => {
                    reached.insert(terminator.edges[edge].block);
                    savings.size += terminator.edges.len().saturating_sub(2);
                    gone += 1;
                }
                None => reached.extend(terminator.successors()),
            }
            savings.size += gone;
            if gone + cheaper > 0 {
                savings.time.push((block, gone + cheaper));
            }
        }
        savings
    }

    /// Whether a constant for `parameter` could decide a branch, a divisor or the target of a call.
    /// It is much quicker than [`Savings::new`].
    pub fn may_come_from(function: &Function, parameter: Value) -> bool {
        let mut derived: SmallVec<[Value; 8]> = [parameter][..].into();
        for index in 0..budget::DERIVED_VALUES {
            let Some(&value) = derived.get(index) else {
                break;
            };
            for user in function.users(value) {
                let inst = match user {
                    User::Inst(inst) => inst,
                    User::Terminator(block) => {
                        let terminator = function.terminator(block);
                        if terminator.operand == Some(value) && terminator.edges.len() > 1 {
                            return true;
                        }
                        continue;
                    }
                };
                let (op, args) = (function[inst].op, &function[inst].args);
                if op == Op::Call && args[0] == value || is_division(op) && args[1] == value {
                    return true;
                } else if op.effect() == Effect::Pure
                    && args
                        .iter()
                        .all(|it| derived.contains(it) || function.is_constant(*it))
                {
                    derived.extend(function[inst].result);
                }
            }
        }
        false
    }
}

fn is_division(op: Op) -> bool {
    matches!(op, Op::SDiv | Op::UDiv | Op::SRem | Op::URem)
}

struct Known<'a> {
    function: &'a Function,
    values: SecondaryMap<Value, Option<Constant>>,
}

impl Known<'_> {
    fn of(&self, value: Value) -> Option<Constant> {
        self.values[value].or_else(|| self.function.as_constant(value))
    }

    fn number(&self, value: Value) -> Option<i128> {
        match self.of(value)? {
            Constant::Number(number) => Some(number),
            _ => None,
        }
    }

    fn evaluate(&self, inst: Inst) -> Option<i128> {
        let (function, instruction) = (self.function, &self.function[inst]);
        if instruction.effect() > Effect::Traps {
            return None;
        }
        let numbers = instruction.args.iter().map(|&arg| self.number(arg));
        let numbers: SmallVec<[_; 3]> = numbers.collect::<Option<_>>()?;
        let types = [*instruction.args.last()?, instruction.result?].map(|it| function.type_of(it));
        fold_constants(instruction.op, types[0], types[1], &numbers)
    }
}
