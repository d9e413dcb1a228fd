//! Turns a tree back into IR, behind its checks. If one fails, the original nest runs.
//!
//! Scalars become variables, which SSA construction then removes. The loops have their tests in
//! their headers, so that the next pass can lift them again. What the checks have shown about
//! overlap is kept as `restrict` numbers on the accesses.

use callpipe_analysis::transform::read_through_variable;
use callpipe_core::Origin;
use callpipe_ir::{
    Block, Builder, Detail, Edge, Exit, Function, Instruction, Op, StackSlot, Terminator, Type,
    Value,
};

use crate::checks::Checks;
use crate::invariants::{Invariant, hoist};
use crate::lift::Lifted;
use crate::locality::alias_sets;
use crate::sum::{Sum, Var};
use crate::tree::{Array, Base, If, Loop, Nest, Node, Operand, Range, Scalar, Step};

/// A transformed nest, with all that is needed to put it into its function.
pub struct Replacement {
    nest: Nest,
    body: Vec<Node>,
    checks: Checks,
    blocks: Vec<Block>,
    hoisted: Vec<Invariant>,
    inputs: Vec<Option<Scalar>>,
    exit: (Block, usize),
    outputs: Vec<(Value, Scalar)>,
}

impl Replacement {
    pub fn new(lifted: Lifted, checks: Checks, blocks: Vec<Block>) -> Self {
        Self {
            nest: lifted.reader.nest,
            body: lifted.body,
            checks,
            blocks,
            hoisted: lifted.reader.invariants.all,
            inputs: lifted.inputs,
            exit: lifted.exit,
            outputs: lifted.outputs,
        }
    }
}

/// With `numbers_each_loop`, each innermost loop gets `restrict` numbers of its own, which also tell
/// the parts of one array apart. The nest cannot be lifted again after that.
pub fn write(function: &mut Function, replacements: &[Replacement], numbers_each_loop: bool) {
    let mut slots = Vec::new();
    // One nest may use what another computes, so all the new code exists before any use is changed.
    let written: Vec<_> = (replacements.iter())
        .map(|replacement| write_beside(function, replacement, numbers_each_loop, &mut slots))
        .collect();
    for (replacement, (end, scalars)) in replacements.iter().zip(written) {
        let (from, edge) = replacement.exit;
        let old_end = function.split_edge(from, edge);
        let join = function.split_edge(old_end, 0);
        function.set_terminator(
            end,
            Terminator::jump(join).at(function.terminator(from).origin),
        );
        let mut order = function.blocks().to_vec();
        let added = order.split_off(order.len() - 2);
        let last = order.iter().rposition(|it| replacement.blocks.contains(it));
        let place = last.expect("the original is still there") + 1;
        order.splice(place..place, added);
        function.set_blocks(order);
        for &(value, scalar) in &replacement.outputs {
            let mut users = function.users(value);
            users.retain(|user| !replacement.blocks.contains(&user.block(function)));
            let variable = read_through_variable(function, value, &users);
            function.at_end(old_end).assign(variable, value);
            function.at_end(end).assign(variable, scalars[scalar.0]);
        }
    }
    function.remove_variables();
}

/// Gives the last block of the new nest, which leads nowhere yet, and the variable of each scalar.
fn write_beside(
    function: &mut Function,
    new: &Replacement,
    numbers_each_loop: bool,
    slots: &mut Vec<(u64, Value)>,
) -> (Block, Vec<Value>) {
    let (head, nest) = (new.blocks[0], &new.nest);
    let start = function.reserve_block();
    for from in function.blocks().to_vec() {
        for edge in 0..function.terminator(from).edges.len() {
            if function.terminator(from).edges[edge].block == head && !new.blocks.contains(&from) {
                function.terminator_mut(from).edges[edge].block = start;
            }
        }
    }
    let scalars: Vec<_> = nest
        .scalars
        .iter()
        .map(|&(ty, name)| function.add_variable(ty, name))
        .collect();
    let origin = function.terminator(head).origin;
    let mut code = function.at_end(start);
    code.origin = origin;
    hoist(&mut code, &new.hoisted);
    let mut original = Edge::from(head);
    for (position, input) in new.inputs.iter().enumerate() {
        let ty = code.type_of(code.parameters(head)[position]);
        original.args.push(code.add_parameter(start, ty));
        if let Some(scalar) = input {
            code.assign(scalars[scalar.0], original.args[position]);
        }
    }
    let mut writer = Writer {
        vars: (0..)
            .zip(&nest.parameters)
            .map(|(number, &it)| (Var::Parameter(number), parameter(&mut code, it)))
            .collect(),
        bases: bases(&mut code, &nest.arrays, slots),
        code,
        nest,
        scalars,
        blocks: vec![start],
        computed: Vec::new(),
        around: Vec::new(),
        renumbers: numbers_each_loop || !new.checks.pairs.is_empty(),
        numbers_each_loop,
        numbers: Vec::new(),
    };
    let fallback = writer.code.reserve_block();
    writer
        .code
        .set_terminator(fallback, Terminator::jump(original).at(origin));
    writer.checks(&new.checks, fallback);
    writer.scope();
    writer.nodes(&new.body);
    writer.scope();
    let Writer {
        blocks,
        scalars,
        code,
        ..
    } = writer;
    let end = code.block();
    let mut order = function.blocks().to_vec();
    let place = order
        .iter()
        .position(|&it| it == head)
        .expect("the nest is placed");
    order.splice(place..place, blocks.into_iter().chain([fallback]));
    function.set_blocks(order);
    (end, scalars)
}

/// It is frozen, since the original may not have tested it: it may be the bound of an inner loop.
fn parameter(code: &mut Builder, value: Value) -> Value {
    let frozen = match code.operation(value) {
        Some((Op::Freeze, _)) => value,
        _ => code.op(Op::Freeze, &[value]),
    };
    code.resize(frozen, Type::I64, true)
}

/// Where each array begins. One nest is done with its temporaries before the next starts, so they
/// share `slots`, which has the size and the address of each.
fn bases(code: &mut Builder, arrays: &[Array], slots: &mut Vec<(u64, Value)>) -> Vec<Value> {
    let mut free = slots.clone();
    let base = |array: &Array| match array.base {
        Base::Value(value) => value,
        Base::Constant(constant) => code.constant(Type::I64, constant),
        Base::Temporary(size) => {
            if let Some(position) = free.iter().position(|slot| slot.0 >= size) {
                return free.remove(position).1;
            }
            let slot = code.add_slot(StackSlot {
                size,
                align: 16,
                name: None,
                origin: Origin::NONE,
            });
            let address = code.slot_address(slot);
            slots.push((size, address));
            address
        }
    };
    arrays.iter().map(base).collect()
}

struct Writer<'a> {
    code: Builder<'a>,
    nest: &'a Nest,
    blocks: Vec<Block>,
    scalars: Vec<Value>,
    bases: Vec<Value>,
    /// The parameters, and then the variables of the loops `around`.
    vars: Vec<(Var, Value)>,
    around: Vec<Range>,
    /// The sums, and the addresses in arrays, that are at hand here.
    computed: Vec<(Option<usize>, Sum, Value)>,
    /// Whether the accesses get new `restrict` numbers. Otherwise they keep their own.
    renumbers: bool,
    numbers_each_loop: bool,
    /// The alias sets of the accesses that are still to come in an innermost loop, the last first.
    numbers: Vec<usize>,
}

impl Writer<'_> {
    fn start(&mut self, block: Block) {
        self.blocks.push(block);
        self.code.switch_to(block);
    }

    fn scope(&mut self) {
        if self.renumbers {
            self.code.emit(Instruction::new(Op::RestrictScope, &[]));
        }
    }

    /// The limits have a branch of their own, since the other checks may overflow without them.
    fn checks(&mut self, checks: &Checks, fallback: Block) {
        let limits = self.all_hold(None, &checks.limits);
        self.go_on_if(limits, fallback);
        let longest = self.extreme(Op::SGt, &checks.lengths);
        let pays = longest.map(|longest| self.code.binary_with(Op::SGe, longest, 0));
        self.go_on_if(pays, fallback);
        let mut spans = Vec::new();
        for (array, extent) in checks.extents.iter().enumerate() {
            let ends = self
                .extreme(Op::SLt, &extent.starts)
                .zip(self.extreme(Op::SGt, &extent.ends));
            spans.push(ends.map(|(start, end)| {
                [start, end].map(|it| self.code.binary(Op::PtrAdd, self.bases[array], it))
            }));
        }
        let mut apart = None;
        for [a, b] in checks
            .pairs
            .iter()
            .filter_map(|&[a, b]| Some([spans[a]?, spans[b]?]))
        {
            // Signed, since the extent of a loop that never runs may begin before address 0.
            let (below, above) = (
                self.code.binary(Op::SLe, a[1], b[0]),
                self.code.binary(Op::SLe, b[1], a[0]),
            );
            let either = self.code.binary(Op::Or, below, above);
            apart = Some(self.and(apart, either));
        }
        let apart = apart.map(|apart| self.code.op(Op::Freeze, &[apart]));
        let all = self.all_hold(apart, &checks.conditions);
        self.go_on_if(all, fallback);
    }

    fn and(&mut self, so_far: Option<Value>, more: Value) -> Value {
        so_far.map_or(more, |so_far| self.code.binary(Op::And, so_far, more))
    }

    fn all_hold(&mut self, mut so_far: Option<Value>, constraints: &[Sum]) -> Option<Value> {
        for sum in constraints {
            let (rest, bound) = (sum - sum.constant(), -sum.constant());
            let (op, rest, bound) = match rest.leading() {
                Some(term) if term.1 < 0 => (Op::SLe, -rest, -bound),
                _ => (Op::SGe, rest, bound),
            };
            let value = self.integer(&rest);
            let holds = self.code.binary_with(op, value, bound);
            so_far = Some(self.and(so_far, holds));
        }
        so_far
    }

    fn go_on_if(&mut self, condition: Option<Value>, fallback: Block) {
        if let Some(condition) = condition {
            let next = self.code.reserve_block();
            self.branch(condition, [next, fallback], Some(true));
            self.start(next);
        }
    }

    fn branch(&mut self, condition: Value, [yes, no]: [Block; 2], likely: Option<bool>) {
        let exit = Exit::Branch { likely };
        self.code.terminate(Terminator {
            exit,
            ..Terminator::branch(condition, yes, no)
        });
    }

    /// The one of `sums` that is `op` the others.
    fn extreme(&mut self, op: Op, sums: &[Sum]) -> Option<Value> {
        let values: Vec<_> = sums.iter().map(|sum| self.integer(sum)).collect();
        values.into_iter().reduce(|a, b| {
            let wins = self.code.binary(op, a, b);
            self.code.op(Op::Select, &[wins, a, b])
        })
    }

    fn integer(&mut self, sum: &Sum) -> Value {
        self.compute(None, sum)
    }

    /// `sum`, or the address that far into an array. What changes fastest is added last, so that
    /// `licm` can move the rest, and then comes the number, which an access adds for nothing.
    fn compute(&mut self, array: Option<usize>, sum: &Sum) -> Value {
        if let Some(found) = self
            .computed
            .iter()
            .rfind(|it| it.0 == array && it.1 == *sum)
        {
            return found.2;
        }
        let fastest = self.vars.iter().rfind(|it| sum.has(it.0)).copied();
        let (rest, last) = match (fastest, array) {
            (None, None) => return self.code.number(Type::I64, sum.constant()),
            (None, Some(array)) => {
                return self.code.offset(self.bases[array], sum.constant() as i64);
            }
            _ if sum.constant() != 0 => (
                sum - sum.constant(),
                self.code.number(Type::I64, sum.constant()),
            ),
            (Some((var, value)), _) if sum.slope(var).as_number() == Some(1) => {
                (sum.without(var), value)
            }
            (Some((var, value)), _) => {
                let slope = self.integer(&sum.slope(var));
                (
                    sum.without(var),
                    self.code.binary_no_wrap(Op::Mul, value, slope),
                )
            }
        };
        let value = if array.is_none() && rest == Sum::default() {
            last
        } else {
            let rest = self.compute(array, &rest);
            match array {
                Some(_) => self.code.binary(Op::PtrAdd, rest, last),
                None => self.code.binary_no_wrap(Op::Add, rest, last),
            }
        };
        self.computed.push((array, sum.clone(), value));
        value
    }

    fn operand(&mut self, operand: &Operand) -> Value {
        match operand {
            Operand::Invariant(value) => *value,
            Operand::Scalar(scalar) => self.scalars[scalar.0],
            Operand::Index(sum, ty) => {
                let wide = self.integer(sum);
                self.code.resize(wide, *ty, true)
            }
        }
    }

    fn nodes(&mut self, nodes: &[Node]) {
        let (computed, mut stopped) = (self.computed.len(), None);
        for node in nodes {
            match node {
                Node::Step(step) => self.step(step),
                Node::If(choice) => self.choice(choice),
                Node::Loop(each) => stopped = Some(self.counted_loop(each, stopped)),
            }
        }
        self.computed.truncate(computed);
    }

    fn step(&mut self, step: &Step) {
        self.code.origin = step.instruction.origin;
        let mut instruction = step.instruction.clone();
        let mut set = None;
        if let Some(element) = &step.element {
            instruction
                .args
                .push(self.compute(Some(element.array), &element.offset));
            set = Some(self.numbers.pop().unwrap_or(element.array));
        }
        if let (true, Detail::Access(access)) = (self.renumbers, &mut instruction.detail) {
            access.restrict = set.and_then(|set| u8::try_from(set + 1).ok()).unwrap_or(0);
        }
        for arg in &step.args {
            instruction.args.push(self.operand(arg));
        }
        instruction.result = step.result.map(|scalar| self.scalars[scalar.0]);
        self.code.emit(instruction);
    }

    fn choice(&mut self, choice: &If) {
        self.code.origin = choice.origin;
        let [yes, no, join] = [(); 3].map(|()| self.code.reserve_block());
        let condition = self.operand(&choice.condition);
        self.branch(condition, [yes, no], choice.likely);
        for (block, arm) in [yes, no].into_iter().zip(&choice.arms) {
            self.start(block);
            self.nodes(arm);
            self.code.terminate(Terminator::jump(join));
        }
        self.start(join);
    }

    /// Gives the loop's variable, which after the loop is the first value that it did not run for.
    fn counted_loop(&mut self, each: &Loop, stopped: Option<Value>) -> Value {
        let range = &each.range;
        self.code.origin = each.origin;
        let first = if each.resumes {
            stopped
        } else {
            self.extreme(Op::SGt, &range.lower)
        };
        let ends: Vec<_> = range.upper.iter().map(|upper| upper + 1).collect();
        let (first, end) = first
            .zip(self.extreme(Op::SLt, &ends))
            .expect("a loop has bounds");
        let has_own_numbers = self.numbers_each_loop && each.is_innermost();
        if has_own_numbers {
            self.numbers = alias_sets(self.nest, &self.around, each);
            self.numbers.reverse();
            self.scope();
        }
        let [header, body, after] = [(); 3].map(|()| self.code.reserve_block());
        let index = self.code.add_parameter(header, Type::I64);
        self.code.set_name(index, self.nest.name_of(range.var));
        self.code
            .terminate(Terminator::jump(Edge::new(header, [first])));
        self.start(header);
        let goes_on = self.code.binary(Op::SLt, index, end);
        self.branch(goes_on, [body, after], None);

        self.start(body);
        self.vars.push((range.var, index));
        self.around.push(range.clone());
        self.nodes(&each.body);
        self.around.pop();
        self.vars.pop();
        self.code.origin = each.origin;
        let step = self.code.number(Type::I64, range.step);
        let next = self.code.binary_no_wrap(Op::Add, index, step);
        self.code
            .terminate(Terminator::jump(Edge::new(header, [next])));
        self.start(after);
        if has_own_numbers {
            self.scope();
        }
        index
    }
}
