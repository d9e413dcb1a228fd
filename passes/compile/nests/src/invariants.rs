//! Finds the instructions of a nest that give the same in each iteration, and moves them before it.
//!
//! A bound or an array is often loaded within the nest, as `b->columns` is in the test of an inner
//! loop. If the loops around that load never start, its address may not be valid. So the moved load
//! reads from that address only if they all start, and otherwise from a slot that holds 0.

use callpipe_analysis::{Aliases, Comparison, Operand};
use callpipe_ir::{
    Access, Block, Builder, Detail, Effect, Function, Inst, Instruction, Op, StackSlot, Type, Value,
};
use rustc_hash::FxHashMap;

use crate::lift::first_test;

/// An instruction that may run before the nest.
pub struct Invariant {
    inst: Inst,
    /// The first of those that compute the same, whatever their `needs`.
    class: Value,
    /// The first tests of loops. Its result is right if they all hold.
    needs: Vec<Comparison>,
}

pub struct Invariants<'a> {
    function: &'a Function,
    /// The blocks of the nest, sorted.
    blocks: Vec<Block>,
    /// Each comes after those that it uses.
    pub all: Vec<Invariant>,
    positions: FxHashMap<Value, usize>,
}

impl<'a> Invariants<'a> {
    /// For the nest that is made of `blocks`, where the definition of a value comes before its uses.
    pub fn new(function: &'a Function, aliases: &Aliases, blocks: &[Block]) -> Self {
        let mut this = Self {
            function,
            blocks: blocks.to_vec(),
            all: Vec::new(),
            positions: FxHashMap::default(),
        };
        this.blocks.sort_unstable();
        let insts = || blocks.iter().flat_map(|&block| function.insts(block));
        let writes: Vec<_> = insts()
            .filter(|&inst| aliases.writes_memory(function, inst))
            .collect();
        let mut classes = FxHashMap::default();
        for inst in insts() {
            let Instruction {
                op, args, detail, ..
            } = &function[inst];
            if let Some(result) = function[inst].result
                && args.iter().all(|&arg| this.has(arg))
                && let Some(needs) = this.needs(aliases, inst, blocks[0], &writes)
            {
                let operands: Vec<_> = args.iter().map(|&arg| this.class(arg)).collect();
                let form = (
                    function.type_of(result),
                    function[inst].no_signed_wrap,
                    detail,
                );
                let class = match op {
                    Op::Freeze => result,
                    _ => *classes.entry((op, form, operands)).or_insert(result),
                };
                this.positions.insert(result, this.all.len());
                this.all.push(Invariant { inst, class, needs });
            }
        }
        this
    }

    /// What must hold for `inst`, whose operands are invariant, to run before the nest.
    fn needs(
        &self,
        aliases: &Aliases,
        inst: Inst,
        head: Block,
        writes: &[Inst],
    ) -> Option<Vec<Comparison>> {
        let (function, instruction) = (self.function, &self.function[inst]);
        let block = function.block_of(inst);
        let is_safe = match (instruction.effect(), aliases.source(function, inst)) {
            (Effect::Pure, _) => true,
            (Effect::Traps, _) => {
                let divisor = instruction
                    .args
                    .get(1)
                    .and_then(|&it| function.as_number(it));
                block == head || divisor.is_some_and(|divisor| divisor > 0)
            }
            (Effect::Reads, Some(source)) => {
                if (writes.iter()).any(|&it| aliases.may_write(function, it, &source)) {
                    return None;
                }
                if block != head && !aliases.is_always_valid(function, &source) {
                    let is_word = instruction.access().is_some_and(|it| it.ty.bytes() <= 8);
                    return if is_word {
                        self.tests_before(block)
                    } else {
                        None
                    };
                }
                true
            }
            _ => false,
        };
        let mut needs = Vec::new();
        for operand in instruction.args.iter().filter_map(|&arg| self.get(arg)) {
            for test in &operand.needs {
                if !needs.contains(test) {
                    needs.push(*test);
                }
            }
        }
        is_safe.then_some(needs)
    }

    /// The first tests of the loops around `block`, if it is sure to run once they hold.
    fn tests_before(&self, mut block: Block) -> Option<Vec<Comparison>> {
        let (function, loops) = (self.function, self.function.loops());
        let mut tests = Vec::new();
        let mut around = loops.innermost(block);
        while let Some(each) = around.filter(|&each| self.is_inside(loops.header(each))) {
            if block != loops.header(each) {
                let test = first_test(function, each)?;
                let is_known = match test.right {
                    Operand::Value(bound) => self.has(bound),
                    Operand::Number(_) => true,
                };
                let always_runs = (function.back_edges(each))
                    .all(|(latch, _)| function.dominators().dominates(block, latch));
                if !(is_known && self.has(test.left) && always_runs) {
                    return None;
                }
                tests.push(test);
            }
            (block, around) = (loops.header(each), loops.parent(each));
        }
        Some(tests)
    }

    fn get(&self, value: Value) -> Option<&Invariant> {
        Some(&self.all[*self.positions.get(&value)?])
    }

    fn class(&self, value: Value) -> Value {
        self.get(value).map_or(value, |it| it.class)
    }

    pub fn is_inside(&self, block: Block) -> bool {
        self.blocks.binary_search(&block).is_ok()
    }

    pub fn is_outside(&self, value: Value) -> bool {
        !(self.function.defining_block(value)).is_some_and(|block| self.is_inside(block))
    }

    /// Whether `value` is at hand before the nest.
    pub fn has(&self, value: Value) -> bool {
        self.is_outside(value) || self.positions.contains_key(&value)
    }

    /// The value that stands for all that equal `value`, so that two loads of one pointer are seen to
    /// give one array.
    pub fn representative(&self, value: Value) -> Value {
        let Some(own) = self.get(value) else {
            return value;
        };
        let form = |test: &Comparison| {
            let right = match test.right {
                Operand::Value(bound) => Operand::Value(self.class(bound)),
                number => number,
            };
            (test.op, self.class(test.left), right)
        };
        let is_needed = |test| own.needs.iter().any(|it| form(it) == form(test));
        (self.all.iter())
            .filter(|it| it.class == own.class && it.needs.iter().all(is_needed))
            .min_by_key(|it| it.needs.len())
            .and_then(|it| self.function[it.inst].result)
            .unwrap_or(value)
    }
}

/// Moves `invariants` to where `code` writes.
pub fn hoist(code: &mut Builder, invariants: &[Invariant]) {
    let (block, mut zero) = (code.block(), None);
    for &Invariant {
        inst, ref needs, ..
    } in invariants
    {
        if code[inst].op == Op::Load && !needs.is_empty() {
            let spare = *zero.get_or_insert_with(|| slot_of_zero(code));
            let mut address = code[inst].args[0];
            for test in needs {
                let holds = match test.right {
                    Operand::Value(bound) => code.binary(test.op, test.left, bound),
                    Operand::Number(bound) => code.binary_with(test.op, test.left, bound),
                };
                // It may be poison where a loop further out does not start.
                let holds = code.op(Op::Freeze, &[holds]);
                address = code.op(Op::Select, &[holds, address, spare]);
            }
            code.instruction_mut(inst).args[0] = address;
        }
        code.move_to(inst, block, None);
    }
}

fn slot_of_zero(code: &mut Builder) -> Value {
    let origin = code.origin;
    let slot = code.add_slot(StackSlot {
        size: 8,
        align: 8,
        name: None,
        origin,
    });
    let (address, zero) = (code.slot_address(slot), code.number(Type::I64, 0));
    let access = Detail::Access(Access::new(Type::I64));
    code.emit(Instruction::new(Op::Store, &[address, zero]).with(access));
    address
}
