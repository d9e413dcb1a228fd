//! The `sccp` pass: sparse conditional constant propagation (Wegman and Zadeck, 1991).
//!
//! `fold` believes nothing that it has not seen proved. This pass is optimistic: it takes each block
//! to be unreachable and each value to be constant until it learns otherwise. So it finds constants
//! that hold only because they hold in the iteration before.
//!
//! ```text
//!   x = 1; while (f()) if (x != 1) x = 2; return x;      =>     while (f()); return 1;
//! ```

use callpipe_analysis::{PassContext, User, ssa_pass};
use callpipe_ir::{Block, Constant, Effect, Function, Inst, Op, Value, fold_constants};
use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

ssa_pass!(
    "sccp",
    "Sparse conditional constant propagation: finds constants around loops",
    run
);

/// What a value can be. It only ever moves down this list.
#[derive(Clone, Copy, Default, PartialEq)]
enum Lattice {
    #[default]
    Unreached,
    /// Always this constant of the function.
    Constant(Value),
    Varying,
}

#[derive(Default)]
struct Solver {
    values: SecondaryMap<Value, Lattice>,
    reached: EntitySet<Block>,
    visited: EntitySet<Block>,
    blocks: Vec<Block>,
    /// The values that were taken for constants, and whose users must be looked at again.
    lowered: Vec<Value>,
}

fn run(function: &mut Function, cx: &PassContext) {
    let solver = Solver::solve(function);
    for (value, &state) in solver.values.iter() {
        if let Lattice::Constant(constant) = state
            && !function.users(value).is_empty()
        {
            cx.changed(function.origin_of(value), "constants", || {
                "this value is always the same".into()
            });
            function.replace_uses(value, constant);
        }
    }
    for block in function.blocks().to_vec() {
        let terminator = function.terminator(block);
        if let Some(taken) = terminator
            .operand
            .and_then(|operand| terminator.edge_taken(function.as_number(operand)?))
        {
            cx.changed(terminator.origin, "branches-decided", || {
                "this always goes one way".into()
            });
            function.terminator_mut(block).always_take(taken);
        }
    }
    function.remove_unreachable_blocks();
}

impl Solver {
    fn solve(function: &mut Function) -> Self {
        let mut solver = Self {
            blocks: vec![function.entry()],
            ..Self::default()
        };
        solver.values.resize(function.value_bound());
        for &parameter in function.parameters(function.entry()) {
            solver.values[parameter] = Lattice::Varying;
        }
        loop {
            if let Some(value) = solver.lowered.pop() {
                for user in function.users(value) {
                    match user {
                        _ if !solver.visited.contains(user.block(function)) => {}
                        User::Inst(inst) => solver.visit(function, inst),
                        User::Terminator(block) => solver.visit_terminator(function, block),
                    }
                }
            } else if let Some(block) = solver.blocks.pop() {
                solver.visited.insert(block);
                let mut cursor = function.first(block);
                while let Some(inst) = cursor {
                    solver.visit(function, inst);
                    cursor = function.next(inst);
                }
                solver.visit_terminator(function, block);
            } else {
                return solver;
            }
        }
    }

    fn of(&self, function: &Function, value: Value) -> Lattice {
        match function.as_constant(value) {
            Some(Constant::Undefined) => Lattice::Varying,
            Some(_) => Lattice::Constant(value),
            None => self.values[value],
        }
    }

    fn number(&self, function: &Function, value: Value) -> Option<i128> {
        match self.of(function, value) {
            Lattice::Constant(constant) => function.as_number(constant),
            _ => None,
        }
    }

    /// A definition is visited before its uses, so nothing has seen a value that was unreached.
    fn meet(&mut self, value: Value, state: Lattice) {
        match self.values[value] {
            Lattice::Unreached => self.values[value] = state,
            old @ Lattice::Constant(_) if old != state => {
                self.values[value] = Lattice::Varying;
                self.lowered.push(value);
            }
            _ => {}
        }
    }

    fn visit(&mut self, function: &mut Function, inst: Inst) {
        if let Some(result) = function[inst].result {
            let state = self.evaluate(function, inst, result);
            self.meet(result, state.unwrap_or(Lattice::Varying));
        }
    }

    fn evaluate(&self, function: &mut Function, inst: Inst, result: Value) -> Option<Lattice> {
        let (op, args) = (function[inst].op, &function[inst].args[..]);
        let number = |arg: &Value| self.number(function, *arg);
        let known = match (op, args) {
            _ if function[inst].effect() > Effect::Traps || op == Op::Opaque => return None,
            (Op::Select, [condition, a, b]) => {
                return Some(self.of(function, *if number(condition)? != 0 { a } else { b }));
            }
            (Op::And | Op::Mul, _) if args.iter().any(|arg| number(arg) == Some(0)) => 0,
            _ => {
                let numbers: SmallVec<[_; 3]> = args.iter().map(number).collect::<Option<_>>()?;
                fold_constants(
                    op,
                    function.type_of(*args.last()?),
                    function.type_of(result),
                    &numbers,
                )?
            }
        };
        Some(Lattice::Constant(
            function.number(function.type_of(result), known),
        ))
    }

    fn visit_terminator(&mut self, function: &Function, block: Block) {
        let terminator = function.terminator(block);
        let taken = terminator
            .operand
            .and_then(|operand| terminator.edge_taken(self.number(function, operand)?));
        for edge in
            &terminator.edges[taken.map_or(0..terminator.edges.len(), |edge| edge..edge + 1)]
        {
            for (&parameter, &arg) in function.parameters(edge.block).iter().zip(&edge.args) {
                self.meet(parameter, self.of(function, arg));
            }
            if self.reached.insert(edge.block) {
                self.blocks.push(edge.block);
            }
        }
    }
}
