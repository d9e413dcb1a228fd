//! Follows values that were never set through registers.
//!
//! A value that comes from outside, such as from a load, has a *handle*: a word that is zero if
//! the value is set, and otherwise points to a record of which bits are not, and where they came
//! from. Arithmetic gets no code. Only where its result is needed are the handles behind it tested,
//! and only if one is not zero does cold code work out the bits, by the interpreter's rules.

use callpipe_core::Origin;
use callpipe_ir::undefined::{Arithmetic, Masks, Spread};
use callpipe_ir::{Access, Block, Builder, Exit, Function, Inst, Op, Terminator, Type, Value};
use rustc_hash::FxHashMap;

use super::arithmetic::arithmetic_of;
use super::decisions::{Purpose, derives, is_undefined, keeps_unset};
use super::locals::at_entry;
use super::runtime::{self, word};
use super::walk::Walk;
use crate::shadow::UNSET;

/// A value that takes more operations than this from its handles gets one of its own. That bounds
/// the cold code for each use.
const MAX_OPERATIONS: u32 = 8;

/// The instructions that stand for a missing value, each with the words for its source.
pub type Declared = FxHashMap<Inst, String>;

/// Gives a variable a value that counts as unset wherever it has none. A register might still hold
/// a good pointer there, so that value points nowhere.
pub fn declare_variables(function: &mut Function) -> Declared {
    let (mut declared, mut variables) = (Declared::default(), Vec::new());
    let mut missing = |builder: &mut Builder, ty, source| {
        let pattern = builder.number(ty, i128::from_le_bytes([UNSET; 16]));
        let value = builder.op(Op::Opaque, &[pattern]);
        declared.extend(builder.defining_inst(value).map(|inst| (inst, source)));
        value
    };
    let source_of = |function: &Function, variable| {
        let name = function.name_of(variable)?;
        (function.is_variable(variable)).then(|| format!("the local variable `{name}`"))
    };
    for inst in function.all_insts().collect::<Vec<_>>() {
        if let (Op::Copy, Some(variable)) = (function[inst].op, function[inst].result)
            && is_undefined(function, function[inst].args[0])
            && let Some(source) = source_of(function, variable)
        {
            let ty = function.type_of(variable);
            let value = missing(&mut function.before(inst), ty, source);
            function.rewrite(inst, Op::Copy, &[value]);
        }
    }
    // A jump may pass a declaration by.
    function.for_each_use(|value| variables.push(value));
    variables.retain(|&value| function.is_variable(value));
    variables.sort_unstable();
    variables.dedup();
    let mut builder = at_entry(function);
    for variable in variables {
        if let Some(source) = source_of(&builder, variable) {
            let ty = builder.type_of(variable);
            let value = missing(&mut builder, ty, source);
            builder.assign(variable, value);
        }
    }
    for block in function.blocks().to_vec() {
        if let Terminator {
            exit: Exit::Return,
            operand: Some(result),
            origin,
            ..
        } = *function.terminator(block)
            && is_undefined(function, result)
        {
            let ty = function.type_of(result);
            let source = format!("the result of `{}`, which returns none", function.name);
            let mut builder = function.at_end(block);
            builder.origin = origin;
            let value = missing(&mut builder, ty, source);
            function.set_operand(block, value);
        }
    }
    declared
}

/// What is known of the values that may be unset.
#[derive(Default)]
pub struct Handles {
    /// Each handle, with the block that it is available after.
    of: FxHashMap<Value, (Value, Block)>,
    /// The values that have passed a test, with the block where they did.
    tested: FxHashMap<Value, Block>,
    /// The values that are computed from doubtful ones, with the number of operations.
    derived: FxHashMap<Value, u32>,
    /// For each block, the positions of the parameters whose handles follow its own.
    parameters: FxHashMap<Block, Vec<usize>>,
}

enum State {
    Set,
    Handle(Value),
    Derived(Inst),
}

/// The handles of the values that another is computed from.
struct Roots {
    handles: Vec<Value>,
    /// If one of them is unset, so is the result.
    is_exact: bool,
    /// The unset bits of one of them are unset in the result too.
    is_in_place: bool,
}

impl Walk<'_> {
    pub fn set_handle(&mut self, value: Value, handle: Value) {
        self.handles.of.insert(value, (handle, self.block));
    }

    pub fn add_handle_parameters(&mut self, blocks: &[Block]) {
        let word = self.builder.pointer_type();
        for &block in &blocks[1..] {
            for (index, value) in self.builder.parameters(block).to_vec().iter().enumerate() {
                if self.decisions.doubtful.contains(value) {
                    let handle = self.builder.add_parameter(block, word);
                    self.handles.of.insert(*value, (handle, block));
                    let positions = self.handles.parameters.entry(block);
                    positions.or_default().push(index);
                }
            }
        }
    }

    pub fn pass_handles(&mut self, terminator: &mut Terminator) {
        for edge in &mut terminator.edges {
            let positions = self.handles.parameters.get(&edge.block).cloned();
            for index in positions.unwrap_or_default() {
                let handle = self.handle(edge.args[index]);
                edge.args
                    .push(handle.unwrap_or_else(|| word(&mut self.builder, 0)));
            }
        }
    }

    /// Takes note of the result of arithmetic.
    pub fn derive(&mut self, inst: Inst) {
        let instruction = &self.builder[inst];
        let Some(result) = instruction.result.filter(|_| derives(instruction.op)) else {
            return;
        };
        if self.declared.contains_key(&inst) {
            self.builder.instruction_mut(inst).op = Op::Copy;
        } else if self.decisions.doubtful.contains(&result) {
            let before = instruction.args.iter();
            let before = before.filter_map(|arg| self.handles.derived.get(arg));
            let operations = 1 + before.sum::<u32>();
            self.handles.derived.insert(result, operations);
            if operations > MAX_OPERATIONS {
                self.handle(result);
                self.handles.derived.remove(&result);
            }
        }
    }

    fn state(&mut self, value: Value) -> State {
        let holds = |block: Block| self.dominators.dominates(block, self.block);
        if !self.decisions.doubtful.contains(&value)
            || self.handles.tested.get(&value).is_some_and(|&it| holds(it))
        {
            return State::Set;
        }
        match (
            self.handles.of.get(&value),
            self.builder.defining_inst(value),
        ) {
            (Some(&(handle, block)), _) if holds(block) => State::Handle(handle),
            (_, Some(inst)) if self.handles.derived.contains_key(&value) => State::Derived(inst),
            (_, Some(inst)) if let Some(source) = self.declared.get(&inst) => {
                let origin = self.builder[inst].origin;
                State::Handle(self.descriptions.source(&mut self.builder, source, origin))
            }
            _ => State::Set,
        }
    }

    /// Whether `value` is known to be set here.
    pub fn is_set(&mut self, value: Value) -> bool {
        self.roots(value).handles.is_empty()
    }

    fn roots(&mut self, value: Value) -> Roots {
        let mut roots = Roots {
            handles: Vec::new(),
            is_exact: true,
            is_in_place: true,
        };
        self.gather(value, &mut roots);
        roots
    }

    /// Adds to `roots`, and tells whether `value` has any.
    fn gather(&mut self, value: Value, roots: &mut Roots) -> bool {
        match self.state(value) {
            State::Set => return false,
            State::Handle(handle) => {
                if !roots.handles.contains(&handle) {
                    roots.handles.push(handle);
                }
            }
            State::Derived(inst) => {
                let args = self.builder[inst].args.clone();
                if args.iter().filter(|&&arg| self.gather(arg, roots)).count() == 0 {
                    return false;
                }
                let arithmetic = arithmetic_of(&self.builder, inst);
                let is_exact = keeps_unset(&self.builder, inst);
                roots.is_exact &= is_exact;
                roots.is_in_place &= is_exact
                    && match arithmetic.spread() {
                        Spread::InPlace | Spread::Upwards => true,
                        Spread::Everywhere => arithmetic.from == arithmetic.to,
                        _ => false,
                    };
            }
        }
        true
    }

    /// The first of some handles that is not zero.
    fn first_unset(&mut self, handles: &[Value]) -> Value {
        let chosen = (handles.iter().rev().copied())
            .reduce(|later, handle| self.builder.op(Op::Select, &[handle, handle, later]));
        chosen.expect("there is a handle")
    }

    /// The unset bits of `value` as an `i64`, unless it cannot have any. Only cold code asks.
    pub fn mask(&mut self, value: Value) -> Option<Value> {
        let inst = match self.state(value) {
            State::Set => return None,
            State::Handle(handle) => {
                let nothing = runtime::variable(&mut self.builder, "__check_all_set");
                let record = self.builder.op(Op::Select, &[handle, handle, nothing]);
                return Some(self.builder.load(Access::new(Type::I64), record));
            }
            State::Derived(inst) => inst,
        };
        let args = self.builder[inst].args.clone();
        let masks: Vec<_> = args.iter().map(|&arg| self.mask(arg)).collect();
        masks.iter().flatten().next()?;
        let zero = self.builder.number(Type::I64, 0);
        let masks: Vec<_> = masks.iter().map(|mask| mask.unwrap_or(zero)).collect();
        let arithmetic = arithmetic_of(&self.builder, inst);
        if arithmetic.op == Op::Select {
            return Some(self.builder.op(Op::Select, &[args[0], masks[1], masks[2]]));
        }
        let builder = &mut self.builder;
        let others = (masks[1..].iter().copied()).reduce(|a, b| builder.binary(Op::Or, a, b));
        let mut code = Code(builder, arithmetic, &args);
        let mask = arithmetic.undefined_bits(&mut code, masks[0], others.unwrap_or(zero));
        let narrow = builder.resize(mask, Type::int(arithmetic.to.bits().min(64)), true);
        Some(builder.resize(narrow, Type::I64, true))
    }

    /// The handle of `value`, unless it is known to be set.
    pub fn handle(&mut self, value: Value) -> Option<Value> {
        let roots = self.roots(value);
        let test = self.any(roots.handles.iter().copied())?;
        let handle = match roots.handles[..] {
            [only] if roots.is_in_place => only,
            _ => self.detour(test, |walk| {
                let handle = walk.first_unset(&roots.handles);
                if roots.is_in_place {
                    return vec![handle];
                }
                let mask = walk.mask(value).expect("it has roots");
                let high = walk.builder.binary_with(Op::LShr, mask, 32);
                let word = walk.builder.pointer_type();
                let [low, high] = [mask, high].map(|half| walk.builder.resize(half, word, false));
                vec![walk.ask_aside("__check_narrow", &[handle, low, high], 0)]
            })[0],
        };
        if self.handles.derived.contains_key(&value) {
            self.set_handle(value, handle);
        }
        Some(handle)
    }

    /// Stops the program if `value` is not set.
    pub fn require_set(&mut self, value: Value, purpose: Purpose) {
        let roots = self.roots(value);
        let Some(test) = self.any(roots.handles.iter().copied()) else {
            return;
        };
        let report = |walk: &mut Self| {
            let handle = walk.first_unset(&roots.handles);
            walk.report_unset(handle, purpose);
        };
        if roots.is_exact {
            self.fail_if(test, report);
        } else {
            self.when(Some(test), |walk| {
                let mask = walk.mask(value).expect("it has roots");
                walk.fail_if(mask, report);
            });
        }
        self.note_set(value);
    }

    /// Notes that `value` is set, and so is all that would have left it unset.
    fn note_set(&mut self, value: Value) {
        let is_derived = self.handles.derived.contains_key(&value);
        if matches!(self.state(value), State::Set) {
            return;
        }
        self.handles.tested.insert(value, self.block);
        if let Some(inst) = self.builder.defining_inst(value)
            && is_derived
            && keeps_unset(&self.builder, inst)
        {
            for arg in self.builder[inst].args.clone() {
                self.note_set(arg);
            }
        }
    }

    fn report_unset(&mut self, handle: Value, purpose: Purpose) {
        let purpose = (self.descriptions).address(&mut self.builder, purpose.describe());
        runtime::call(&mut self.builder, "__check_decided", &[handle, purpose]);
    }

    /// Gives `values` the handles that `find` gives, if `test` is not zero.
    pub fn find_handles(
        &mut self,
        test: Value,
        values: &[Value],
        mut find: impl FnMut(&mut Self, Value) -> Value,
    ) {
        let mut kept = Vec::new();
        let handles = self.detour(test, |walk| {
            let (mut handles, origin) = (Vec::new(), walk.builder.origin);
            for &value in values {
                let handle = find(walk, value);
                if let Some(&(place, purpose)) = walk.decisions.certain.get(&value) {
                    walk.builder.origin = place;
                    walk.fail_if(handle, |walk| walk.report_unset(handle, purpose));
                    walk.builder.origin = origin;
                } else if walk.decisions.doubtful.contains(&value) {
                    kept.push(value);
                    handles.push(handle);
                }
            }
            handles
        });
        for (value, handle) in kept.into_iter().zip(handles) {
            self.set_handle(value, handle);
        }
    }

    /// Marks the bytes of a variable that is declared without a value.
    pub fn unset_bytes(&mut self, address: Value, size: Value, source: &str, origin: Origin) {
        let source = self.descriptions.source(&mut self.builder, source, origin);
        runtime::call(&mut self.builder, "__check_unset", &[address, size, source]);
    }
}

/// Writes the code for the mask of an operation on these operands.
struct Code<'a, 'f>(&'a mut Builder<'f>, Arithmetic, &'a [Value]);

impl Masks for Code<'_, '_> {
    type Mask = Value;

    fn number(&mut self, number: i64) -> Value {
        self.0.number(Type::I64, number)
    }

    fn operand(&mut self, index: usize) -> Value {
        self.0.resize(self.2[index], Type::I64, true)
    }

    fn apply(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.0.binary(op, a, b)
    }

    fn in_place_of_first(&mut self, mask: Value) -> Value {
        let Code(builder, Arithmetic { op, from, to, .. }, args) = self;
        let mask = builder.resize(mask, *from, true);
        let moved = match args[1..] {
            // The count may be too large if it is itself unset.
            [count] => {
                let count = builder.binary_with(Op::And, count, from.bits() - 1);
                builder.binary(*op, mask, count)
            }
            _ => builder.convert(*op, *to, mask),
        };
        builder.resize(moved, Type::I64, true)
    }

    fn all_if_any(&mut self, mask: Value) -> Value {
        let [all, none] = [-1, 0].map(|number| self.number(number));
        self.0.op(Op::Select, &[mask, all, none])
    }
}
