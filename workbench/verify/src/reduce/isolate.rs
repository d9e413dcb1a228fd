//! Cuts one function out of its program.
//!
//! The copy keeps the arithmetic and the control flow. Whatever the function got from outside
//! (parameters, loads, results of calls, addresses) becomes a volatile load of the value that it
//! had at one moment of a real run, so that no pass can see through it. Whatever it gave out is
//! printed. A fault in how a pass treats memory or calls does not survive this.

use callpipe_core::{Name, Origin};
use callpipe_interpret::Sample;
use callpipe_ir::{
    Access, Block, Constant, Contents, Data, Definition, Edge, Effect, Exit, Function, Header,
    Instruction, Linkage, Module, Op, Signature, Symbol, SymbolKind, Terminator, Type, Value,
};
use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

/// What becomes of the function's loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loops {
    /// Each runs once, from the sampled state. So the copy always ends.
    Cut,
    /// They stay, although each input now has one value for all iterations.
    Kept,
}

struct Copier<'a> {
    old: &'a Function,
    sample: &'a Sample,
    loops: Loops,
    new: Function,
    header: Header,
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
    /// The block that is being filled.
    block: Block,
}

/// A program that runs `function` on the values of `sample`.
pub fn isolate(function: &Function, sample: &Sample, loops: Loops) -> Module {
    let signature = Signature::scalars(&[], Some(Type::I32));
    let start = |name| {
        Function::new(
            name,
            signature.clone(),
            function.pointer_type(),
            Origin::NONE,
        )
    };
    let new = start(function.name);
    let mut copier = Copier {
        old: function,
        sample,
        loops,
        block: new.entry(),
        new,
        header: Header {
            source: "case.ir".into(),
            ..Header::default()
        },
        values: FxHashMap::default(),
        blocks: FxHashMap::default(),
    };
    copier.copy();
    let (mut header, mut functions) = (copier.header, vec![copier.new]);

    if function.name != Name::new("main") {
        let mut main = start(Name::new("main"));
        let (entry, callee) = (main.entry(), main.address_of(function.name));
        let status = main.at_end(entry).call(callee, signature.clone(), &[]);
        main.set_terminator(entry, Terminator::ret(status));
        functions.push(main);
    }
    for function in &functions {
        let symbol = Symbol::new(
            SymbolKind::Function,
            Linkage::External,
            Contents::Code,
            Origin::NONE,
        );
        header.symbols.insert(function.name, symbol);
    }
    Module { header, functions }
}

impl Copier<'_> {
    fn copy(&mut self) {
        let old = self.old;
        let flow = old.control_flow();
        let order = flow.reverse_postorder();
        for &parameter in old.parameters(old.entry()) {
            let input = self.input(parameter);
            self.values.insert(parameter, input);
        }
        self.blocks.insert(old.entry(), self.block);
        for &block in &order[1..] {
            let copy = self.new.add_block();
            self.blocks.insert(block, copy);
            for &parameter in old.parameters(block) {
                let new = self.new.add_parameter(copy, old.type_of(parameter));
                self.values.insert(parameter, new);
            }
        }
        for &block in order {
            self.block = self.blocks[&block];
            for inst in old.insts(block) {
                self.instruction(&old[inst], inst.index());
            }
            let terminator = self.terminator(block);
            self.new.set_terminator(self.blocks[&block], terminator);
        }
        self.new.remove_unreachable_blocks();
    }

    fn data(&mut self, name: &str, kind: SymbolKind, width: u8, bytes: &[u8]) -> Value {
        let mut data = Data::default();
        data.push_numbers(width, bytes);
        let symbol = Symbol {
            align: bytes.len().next_power_of_two().min(16) as u32,
            ..Symbol::new(kind, Linkage::Internal, Contents::Data(data), Origin::NONE)
        };
        self.header.symbols.insert(Name::new(name), symbol);
        self.new.address_of(Name::new(name))
    }

    /// Loads what `value` was in the sample, at the end of the current block.
    fn input(&mut self, value: Value) -> Value {
        let ty = self.old.type_of(value);
        let bytes = &self.sample.values[value.index()].to_le_bytes()[..ty.bytes() as usize];
        let name = format!("input.{}", value.index());
        let address = self.data(&name, SymbolKind::Data, ty.bytes().min(8) as u8, bytes);
        let access = Access {
            is_volatile: true,
            ..Access::new(ty)
        };
        self.new.at_end(self.block).load(access, address)
    }

    fn print(&mut self, value: Value) {
        let ty = self.new.type_of(value);
        let mut builder = self.new.at_end(self.block);
        let value = match ty {
            Type::F32 | Type::F80 | Type::F128 => builder.convert(Op::FConvert, Type::F64, value),
            Type::I128 => builder.convert(Op::Trunc, Type::I64, value),
            _ => value,
        };
        let ty = self.new.type_of(value);
        let format = match ty {
            Type::I32 => "%d\n\0",
            Type::I64 => "%lld\n\0",
            _ => "%a\n\0",
        };
        let format = self.data(
            &format!("format.{ty}"),
            SymbolKind::Constant,
            1,
            format.as_bytes(),
        );
        let signature = Signature {
            fixed: Some(1),
            ..Signature::scalars(&[self.new.pointer_type(), ty], Some(Type::I32))
        };
        let printf = self.new.address_of(Name::new("printf"));
        self.new
            .at_end(self.block)
            .call(printf, signature, &[format, value]);
    }

    /// Prints a number that stands for this place, and those of `values` that can vary.
    fn observe(&mut self, place: usize, values: &[Value]) {
        let place = self.new.number(Type::I32, place as u32);
        self.print(place);
        for &value in values {
            if !self.old.is_constant(value) || self.old.as_number(value).is_some() {
                let value = self.value(value);
                self.print(value);
            }
        }
    }

    fn value(&mut self, value: Value) -> Value {
        let ty = self.old.type_of(value);
        match self.old.definition(value) {
            Definition::Constant(Constant::Number(number)) => self.new.number(ty, number),
            Definition::Constant(Constant::Undefined) => self.new.number(ty, 0),
            Definition::Constant(_) => self.input(value),
            Definition::Variable if !self.values.contains_key(&value) => {
                let variable = self.new.add_variable(ty, self.old.name_of(value));
                self.values.insert(value, variable);
                // It starts with a value, so that no path reads it uninitialised.
                let entry = self.new.entry();
                let current = std::mem::replace(&mut self.block, entry);
                let input = self.input(value);
                self.new.at_end(entry).assign(variable, input);
                self.block = current;
                variable
            }
            _ => self.values[&value],
        }
    }

    fn instruction(&mut self, instruction: &Instruction, place: usize) {
        let is_arithmetic =
            instruction.effect() <= Effect::Traps && instruction.op != Op::ThreadAddress;
        if instruction.effect() == Effect::Writes {
            self.observe(place, &instruction.args);
        } else if !is_arithmetic {
            self.observe(place, &instruction.args[..instruction.args.len().min(1)]);
        }
        let Some(result) = instruction.result else {
            return;
        };
        let new = if is_arithmetic {
            let args: Vec<_> = instruction
                .args
                .iter()
                .map(|&arg| self.value(arg))
                .collect();
            let copy = Instruction {
                no_signed_wrap: instruction.no_signed_wrap,
                ..Instruction::new(instruction.op, &args)
            };
            self.new
                .at_end(self.block)
                .define(self.old.type_of(result), copy)
        } else {
            self.input(result)
        };
        if self.old.is_variable(result) {
            let variable = self.value(result);
            self.new.at_end(self.block).assign(variable, new);
        } else {
            self.values.insert(result, new);
        }
    }

    fn stop(&mut self, place: usize, values: &[Value]) -> Terminator {
        self.observe(place, values);
        Terminator::ret(Some(self.new.number(Type::I32, 0)))
    }

    fn terminator(&mut self, block: Block) -> Terminator {
        let old = self.old.terminator(block);
        if let Exit::IndirectJump(_) = old.exit {
            // The labels have no addresses here, so go towards the sampled block.
            let dominators = self.old.dominators();
            let leads_there = |edge: &&Edge| dominators.dominates(edge.block, self.sample.block);
            return match old.edges.iter().find(leads_there) {
                Some(edge) => Terminator::jump(self.edge(block, edge)),
                None => self.stop(block.index(), &[]),
            };
        }
        if old.edges.is_empty() {
            return self.stop(block.index(), old.operand.as_slice());
        }
        Terminator {
            exit: old.exit.clone(),
            operand: old.operand.map(|operand| self.value(operand)),
            edges: old
                .edges
                .iter()
                .map(|edge| self.edge(block, edge))
                .collect(),
            origin: Origin::NONE,
        }
    }

    fn edge(&mut self, from: Block, edge: &Edge) -> Edge {
        let flow = self.old.control_flow();
        let goes_back = |from| flow.position(edge.block) <= flow.position(from);
        let is_cut = self.loops == Loops::Cut;
        if is_cut && goes_back(from) {
            let exit = self.new.add_block();
            let current = std::mem::replace(&mut self.block, exit);
            let terminator = self.stop(edge.block.index(), &edge.args);
            self.new.set_terminator(exit, terminator);
            self.block = current;
            return exit.into();
        }
        let mut predecessors = flow.predecessors(edge.block).iter();
        let args = if is_cut && predecessors.any(|&(other, _)| goes_back(other)) {
            let parameters = self.old.parameters(edge.block).iter();
            parameters.map(|&parameter| self.input(parameter)).collect()
        } else {
            edge.args.iter().map(|&arg| self.value(arg)).collect()
        };
        Edge {
            weight: 0,
            block: self.blocks[&edge.block],
            args,
        }
    }
}
