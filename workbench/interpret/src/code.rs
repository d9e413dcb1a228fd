//! A function flattened for running: one list of steps, on registers that are numbered densely.

use callpipe_core::{Name, Origin};
use callpipe_ir::{
    Block, Constant, Definition, Exit, Function, Instruction, Op, Slot, Terminator, Type, Value,
};
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::datum::{Datum, Source};
use crate::objects::Objects;
use crate::quick::Quick;

/// The home of the values that nothing uses.
const UNUSED: Home = Home::Constant(0);

/// Where a value is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// In this register of the frame.
    Register(u32),
    /// In this entry of [`Code::constants`].
    Constant(u32),
}

impl Home {
    pub fn register(self) -> Option<u32> {
        match self {
            Home::Register(register) => Some(register),
            Home::Constant(_) => None,
        }
    }
}

pub enum Step<'a> {
    Instruction {
        instruction: &'a Instruction,
        /// The types of the last operand and of the result.
        types: (Type, Type),
    },
    Terminator(Block, &'a Terminator),
}

impl Step<'_> {
    pub fn origin(&self) -> Origin {
        match self {
            Step::Instruction { instruction, .. } => instruction.origin,
            Step::Terminator(_, terminator) => terminator.origin,
        }
    }
}

pub struct Code<'a> {
    pub function: &'a Function,
    /// The address of its stub.
    pub address: u64,
    pub steps: Vec<Step<'a>>,
    /// For each step.
    pub short_cuts: Vec<Quick>,
    /// The parameters that short cuts set along edges, each with its argument.
    pub moves: Vec<(u32, Home)>,
    /// The first step of each block.
    pub starts: SecondaryMap<Block, usize>,
    /// For each value, by its index.
    pub homes: Vec<Home>,
    pub register_count: usize,
    pub constants: Vec<Datum>,
    /// The registers that start undefined, each with the name of its variable.
    pub variables: Vec<(u32, Option<Name>)>,
    /// The registers that hold the address of a slot plus an offset, sorted by slot.
    pub slot_addresses: Vec<(Slot, u32, i64)>,
    /// For the address of each label, the edge of the function's one indirect jump.
    pub label_edges: FxHashMap<u64, usize>,
    /// Whether its values are wanted as [`Sample`](crate::Sample)s.
    pub is_sampled: bool,
    /// The steps that are calls of `setjmp` and the like.
    pub returning_twice: Vec<usize>,
}

impl<'a> Code<'a> {
    pub fn new(
        function: &'a Function,
        returning_twice: &[Name],
        address: u64,
        addresses: &FxHashMap<Name, u64>,
        objects: &Objects,
        is_sampled: bool,
    ) -> Self {
        let mut code = Self {
            function,
            address,
            steps: Vec::new(),
            starts: SecondaryMap::new(),
            homes: vec![UNUSED; function.value_bound()],
            register_count: 0,
            constants: vec![Datum::default()],
            short_cuts: Vec::new(),
            moves: Vec::new(),
            variables: Vec::new(),
            slot_addresses: Vec::new(),
            label_edges: FxHashMap::default(),
            is_sampled,
            returning_twice: Vec::new(),
        };
        let mut values = Vec::new();
        function.for_each_use(|value| values.push(value));
        for &block in function.blocks() {
            code.starts[block] = code.steps.len();
            values.extend(function.parameters(block));
            for inst in function.insts(block) {
                let instruction = &function[inst];
                if function
                    .callee(inst)
                    .is_some_and(|callee| returning_twice.contains(&callee))
                {
                    code.returning_twice.push(code.steps.len());
                }
                values.extend(instruction.result);
                let type_of =
                    |value: Option<Value>| value.map_or(Type::I32, |v| function.type_of(v));
                let from = type_of(instruction.args.last().copied());
                let types = (from, type_of(instruction.result));
                let op = instruction.op;
                if !op.is_inert() && !matches!(op, Op::Fence | Op::RestrictScope) {
                    code.steps.push(Step::Instruction { instruction, types });
                }
            }
            let terminator = function.terminator(block);
            if let Exit::IndirectJump(labels) = &terminator.exit {
                let edges = labels.iter().enumerate().rev();
                (code.label_edges).extend(edges.map(|(edge, label)| (addresses[label], edge)));
            }
            code.steps.push(Step::Terminator(block, terminator));
        }
        for value in values {
            if code.homes[value.index()] == UNUSED {
                code.homes[value.index()] = code.new_home(value, addresses, objects);
            }
        }
        code.slot_addresses.sort_unstable();
        let steps = 0..code.steps.len();
        code.short_cuts = steps
            .map(|step| code.short_cut(step).unwrap_or(Quick::None))
            .collect();
        code
    }

    /// What `home` holds, given the registers of a frame.
    #[inline]
    pub fn datum<'b>(&'b self, home: Home, registers: &'b [Datum]) -> &'b Datum {
        match home {
            Home::Register(register) => &registers[register as usize],
            Home::Constant(index) => &self.constants[index as usize],
        }
    }

    fn new_home(
        &mut self,
        value: Value,
        addresses: &FxHashMap<Name, u64>,
        objects: &Objects,
    ) -> Home {
        let register = self.register_count as u32;
        let mut constant = |datum| {
            self.constants.push(datum);
            Home::Constant(self.constants.len() as u32 - 1)
        };
        match self.function.definition(value) {
            Definition::Constant(Constant::Number(bits)) => return constant(Datum::number(bits)),
            Definition::Constant(Constant::Undefined) => {
                return constant(Datum::undefined(Source::Variable(None)));
            }
            Definition::Constant(Constant::Symbol(name, offset)) => {
                let mut pointer = objects.pointer_to(addresses[&name]);
                pointer.bits = objects.pointer.wrap(pointer.bits + i128::from(offset));
                return constant(pointer);
            }
            Definition::Constant(Constant::Slot(slot, offset)) => {
                self.slot_addresses.push((slot, register, offset));
            }
            Definition::Variable => {
                let name = self.function.name_of(value);
                self.variables.push((register, name));
            }
            Definition::Result(_) | Definition::Parameter(_) => {}
        }
        self.register_count += 1;
        Home::Register(register)
    }
}
