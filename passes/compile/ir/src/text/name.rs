//! Gives names to the values, slots and blocks of a function.
//!
//! Names follow the order of the text rather than the arenas, so the same code always prints the
//! same, whatever edits led to it.

use callpipe_core::{Name, Target};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::literal::{Address, is_name_byte, spell_number};
use super::{VERSION, syntax};
use crate::debug::Home;
use crate::verify::operand_type;
use crate::{Block, Constant, Exit, Function, Inst, Instruction, Module, Slot, Type, Value};

pub fn module(module: &Module, target: &Target) -> syntax::Module {
    let header = &module.header;
    syntax::Module {
        version: VERSION,
        target: target.name.into(),
        source: header.source.clone(),
        position: header.position,
        assembly: header
            .assembly
            .iter()
            .map(|(text, _)| text.clone())
            .collect(),
        symbols: header
            .symbols
            .iter()
            .map(|(&name, symbol)| syntax::NamedSymbol {
                name,
                symbol: symbol.clone(),
            })
            .collect(),
        functions: module.functions.iter().map(function).collect(),
        debug: header.debug.clone(),
        origin: Default::default(),
    }
}

/// Hands out `name`, `name.1`, `name.2`, or `1`, `2`, `3` where the source gave no name.
#[derive(Default)]
struct Counter(FxHashMap<Option<Name>, u32>);

impl Counter {
    fn next(&mut self, sigil: char, name: Option<Name>) -> String {
        let is_plain = |name: &Name| {
            let name = name.as_str();
            name.starts_with(|first: char| !first.is_ascii_digit())
                && name.bytes().all(|byte| is_name_byte(byte) && byte != b'.')
        };
        let name = name.filter(is_plain);
        let count = self.0.entry(name).or_default();
        *count += 1;
        match (name, *count) {
            (None, count) => format!("{sigil}{count}"),
            (Some(name), 1) => format!("{sigil}{name}"),
            (Some(name), count) => format!("{sigil}{name}.{}", count - 1),
        }
    }
}

/// A place in the text of a function where a comment can stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// The start of a block.
    Block(Block),
    /// An instruction.
    Inst(Inst),
}

/// The names that the text of a function uses.
pub struct Names<'a> {
    function: &'a Function,
    values: SecondaryMap<Value, String>,
    value_counter: Counter,
    slots: SecondaryMap<Slot, String>,
    slot_counter: Counter,
    blocks: SecondaryMap<Block, Option<usize>>,
    declared_variables: Vec<syntax::Typed>,
    declared_slots: Vec<syntax::Slot>,
}

pub fn function(function: &Function) -> syntax::Function {
    function_with_comments(function, &mut |_, _| String::new())
}

type Commenter<'a> = dyn FnMut(&mut Names, Point) -> String + 'a;

pub fn function_with_comments(function: &Function, comment: &mut Commenter) -> syntax::Function {
    let mut namer = Names {
        function,
        values: SecondaryMap::new(),
        value_counter: Counter::default(),
        slots: SecondaryMap::new(),
        slot_counter: Counter::default(),
        blocks: SecondaryMap::new(),
        declared_variables: Vec::new(),
        declared_slots: Vec::new(),
    };
    // Number definitions first, so that a use above its definition does not jump the queue.
    for (index, &block) in function.blocks().iter().enumerate() {
        namer.blocks[block] = Some(index);
        for value in function.values_defined_in(block) {
            namer.value(value);
        }
    }
    let blocks = function
        .blocks()
        .iter()
        .map(|&block| namer.block(block, comment))
        .collect();
    let restrict = function
        .restricted
        .iter()
        .map(|&value| namer.value(value))
        .collect();
    let homes = function.homes().iter().map(|home| Home {
        key: home.key,
        slot: namer.slot(home.slot).into(),
        is_indirect: home.is_indirect,
    });
    syntax::Function {
        homes: homes.collect(),
        name: function.name,
        signature: function.signature().clone(),
        labels: function.labels.clone(),
        restrict,
        profile: function.profile,
        variables: namer.declared_variables,
        slots: namer.declared_slots,
        blocks,
        origin: function.origin,
    }
}

impl Names<'_> {
    /// The name of a value, or the spelling of a constant.
    pub fn of(&mut self, value: Value) -> String {
        self.operand(value, Some(self.function.type_of(value)))
    }

    /// The name of a block.
    pub fn block_name(&self, block: Block) -> String {
        self.blocks[block].map_or_else(|| "missing".into(), |index| format!("b{index}"))
    }

    fn value(&mut self, value: Value) -> String {
        if self.values[value].is_empty() {
            let name = self.value_counter.next('%', self.function.name_of(value));
            if self.function.is_variable(value) {
                self.declared_variables.push(syntax::Typed {
                    name: name.clone(),
                    ty: Some(self.function.type_of(value)),
                });
            }
            self.values[value] = name;
        }
        self.values[value].clone()
    }

    /// The name of a slot.
    pub fn slot(&mut self, slot: Slot) -> &str {
        if self.slots[slot].is_empty() {
            let data = self.function[slot];
            let name = self.slot_counter.next('$', data.name);
            self.declared_slots.push(syntax::Slot {
                name: name.clone(),
                size: data.size,
                align: data.align,
                origin: data.origin,
            });
            self.slots[slot] = name;
        }
        &self.slots[slot]
    }

    fn definition(&mut self, value: Value, shows_type: bool) -> syntax::Typed {
        syntax::Typed {
            name: self.value(value),
            ty: shows_type.then(|| self.function.type_of(value)),
        }
    }

    /// A number carries its type only where a reader would not expect that one.
    fn operand(&mut self, value: Value, expected: Option<Type>) -> String {
        let ty = self.function.type_of(value);
        let bare = match self.function.as_constant(value) {
            None => return self.value(value),
            Some(Constant::Symbol(name, offset)) => return Address(name, offset).to_string(),
            Some(Constant::Slot(slot, 0)) => return self.slot(slot).into(),
            Some(Constant::Slot(slot, offset)) => return format!("{}{offset:+}", self.slot(slot)),
            Some(Constant::Number(bits)) => spell_number(ty, bits),
            Some(Constant::Undefined) => "undef".into(),
        };
        if expected.unwrap_or(Type::I32) == ty {
            bare
        } else {
            format!("{bare}:{ty}")
        }
    }

    fn block(&mut self, block: Block, comment: &mut Commenter) -> syntax::Block {
        let function = self.function;
        let parameters = function
            .parameters(block)
            .iter()
            .map(|&value| self.definition(value, block != function.entry()))
            .collect();
        let instructions = function
            .insts(block)
            .map(|inst| {
                let tree = self.instruction(&function[inst]);
                syntax::Instruction {
                    comment: comment(self, Point::Inst(inst)),
                    ..tree
                }
            })
            .collect();
        let terminator = function.terminator(block);
        let expected = match terminator.exit {
            Exit::Return => function.signature().result,
            _ => None,
        };
        let operand = terminator
            .operand
            .map(|value| self.operand(value, expected));
        let edges = terminator.edges.iter().map(|edge| {
            let expected = |index| {
                function
                    .parameters(edge.block)
                    .get(index)
                    .map(|&value| function.type_of(value))
            };
            let args = edge
                .args
                .iter()
                .enumerate()
                .map(|(index, &value)| self.operand(value, expected(index)))
                .collect();
            syntax::Edge {
                block: self.block_name(edge.block),
                args,
                weight: edge.weight,
            }
        });
        let terminator = syntax::Terminator {
            exit: terminator.exit.clone(),
            operand,
            edges: edges.collect(),
            scope: function.scope_of(terminator.origin),
            origin: terminator.origin,
        };
        syntax::Block {
            name: self.block_name(block),
            parameters,
            instructions,
            terminator,
            comment: comment(self, Point::Block(block)),
        }
    }

    fn instruction(&mut self, instruction: &Instruction) -> syntax::Instruction {
        let function = self.function;
        let Instruction {
            op,
            result,
            args,
            detail,
            ..
        } = instruction;
        let type_of = |index: Option<usize>| {
            let value = index.map_or(*result, |index| {
                args.get(index)
                    .copied()
                    .filter(|&arg| !function.is_constant(arg))
            });
            value.map(|value| function.type_of(value))
        };
        let expected = |index| operand_type((*op, detail), index, function.pointer_type(), type_of);
        syntax::Instruction {
            op: *op,
            result: result.map(|value| self.definition(value, !function.is_variable(value))),
            args: args
                .iter()
                .enumerate()
                .map(|(index, &value)| self.operand(value, expected(index)))
                .collect(),
            nsw: instruction.no_signed_wrap,
            strict: instruction.is_strict,
            comment: String::new(),
            detail: detail.clone(),
            scope: function.scope_of(instruction.origin),
            origin: instruction.origin,
        }
    }
}
