//! The `machine-ir` artifact, and its text form.

use std::fmt::{self, Write};
use std::sync::Arc;

use callpipe_core::{Artifact, Error, Json, Name, Origin, Printer, Result, Session};
use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use crate::{
    ALLOCATED, Backend, BackendService, Block, Class, FRAMED, Function, Immediate, Instruction,
    Kind, Register,
};

/// A translation unit in target instructions.
#[derive(Clone)]
pub struct Module {
    /// The symbols and data, which the back end leaves as the IR had them.
    pub header: Header,
    /// The functions.
    pub functions: Vec<Function>,
}

/// The part of a [`Module`] that function passes see frozen.
pub type Header = Arc<callpipe_ir::Header>;

impl Module {
    pub(crate) fn emitted(&self) -> impl Iterator<Item = &Function> {
        self.functions
            .iter()
            .filter(|function| !function.blocks.is_empty())
    }
}

impl Artifact for Module {
    const KIND: &'static str = "machine-ir";
    const EXTENSION: &'static str = "mir";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        let backend = BackendService::of(out.target()).map_err(|_| fmt::Error)?;
        for (index, function) in self.emitted().enumerate() {
            out.write_str(if index > 0 { "\n" } else { "" })?;
            for (origin, line) in Lister::new(function, backend).lines() {
                out.mark(origin);
                writeln!(out, "{line}")?;
            }
        }
        Ok(())
    }

    fn to_json(&self, session: &Session) -> Json {
        let backend = BackendService::of(session.target());
        backend.map_or(Json::Null, |it| {
            crate::json::write(self, it, session.sources())
        })
    }

    fn lacked_properties(&self) -> Vec<&'static str> {
        let operands = self
            .emitted()
            .flat_map(Function::instructions)
            .flat_map(|it| &it.operands);
        let mut parameters = self.emitted().flat_map(|it| it.blocks.values());
        let lacks = [
            (
                ALLOCATED,
                operands.into_iter().any(|it| it.register().is_virtual())
                    || parameters.any(|it| !it.parameters.is_empty()),
            ),
            (FRAMED, self.emitted().any(|it| it.frame.is_none())),
        ];
        lacks.into_iter().filter(|it| it.1).map(|it| it.0).collect()
    }

    fn verify(&self, _: &Session) -> Result<()> {
        for function in &self.functions {
            for block in function.blocks.keys() {
                if !is_well_formed(function, block) {
                    let message = format!("in `{}`, {block} does not end properly", function.name);
                    return Err(Error::at(function.origin, message));
                }
            }
        }
        Ok(())
    }
}

fn is_well_formed(function: &Function, block: Block) -> bool {
    let data = &function[block];
    let edges_needed = |instruction: &Instruction| match instruction.kind {
        Kind::Jump => Some(1),
        Kind::Branch => Some(2),
        Kind::Indirect => Some(data.successors.len()),
        Kind::Return | Kind::Trap | Kind::Unreachable => Some(0),
        _ => None,
    };
    let Some((last, others)) = data.instructions.split_last() else {
        return false;
    };
    let table = match last.immediate {
        Immediate::Table(index) => &function.tables[index as usize][..],
        _ => &[],
    };
    edges_needed(last) == Some(data.successors.len())
        && table
            .iter()
            .all(|&edge| (edge as usize) < data.successors.len())
        && others.iter().all(|other| edges_needed(other).is_none())
        && data.successors.iter().all(|edge| {
            let fits = function
                .blocks
                .get(edge.block)
                .is_some_and(|to| to.parameters.len() == edge.args.len());
            fits && (edge.args.is_empty() || last.kind == Kind::Jump)
        })
}

impl callpipe_core::Module for Module {
    type Header = Header;
    type Function = Function;

    fn split(self) -> (Header, Vec<Function>) {
        (self.header, self.functions)
    }

    fn join(header: Header, functions: Vec<Function>) -> Self {
        Self { header, functions }
    }

    fn function_name(function: &Function) -> Option<Name> {
        Some(function.name)
    }
}

/// Writes out one function, numbering its virtual registers in the order in which they appear.
pub(crate) struct Lister<'a> {
    function: &'a Function,
    backend: &'a dyn Backend,
    numbers: FxHashMap<Register, usize>,
}

impl<'a> Lister<'a> {
    pub fn new(function: &'a Function, backend: &'a dyn Backend) -> Self {
        Self {
            function,
            backend,
            numbers: FxHashMap::default(),
        }
    }

    fn lines(mut self) -> Vec<(Origin, String)> {
        let function = self.function;
        let mut lines = vec![(function.origin, format!("function {} {{", function.name))];
        let slots = function
            .slots
            .iter()
            .map(|(slot, (size, align))| format!("  {slot}: size {size} align {align}"));
        let constants = function
            .constants
            .iter()
            .enumerate()
            .map(|(index, bits)| format!("  constant{index}: {bits:#018x}"));
        let tables = function
            .tables
            .iter()
            .enumerate()
            .map(|(index, entries)| format!("  table{index}: successors {entries:?}"));
        lines.extend(
            slots
                .chain(constants)
                .chain(tables)
                .map(|line| (Origin::NONE, line)),
        );
        for (block, data) in &function.blocks {
            if block.index() > 0 {
                lines.push((
                    Origin::NONE,
                    format!("{}:", self.with_registers(block, &data.parameters)),
                ));
            }
            lines.extend(
                data.instructions
                    .iter()
                    .map(|each| (each.origin, format!("  {}", self.instruction(each, block)))),
            );
        }
        lines.push((Origin::NONE, "}".into()));
        lines
    }

    pub fn register(&mut self, register: Register) -> String {
        if !register.is_virtual() {
            return self.backend.register_name(register).into();
        }
        let next = self.numbers.len() + 1;
        let class = if register.class() == Class::Float {
            "f"
        } else {
            ""
        };
        format!("v{class}{}", self.numbers.entry(register).or_insert(next))
    }

    /// Each virtual register that it has named so far.
    pub fn named(&self) -> Vec<Register> {
        self.numbers.keys().copied().collect()
    }

    pub fn registers(&mut self, registers: &[Register]) -> Vec<String> {
        registers
            .iter()
            .map(|&register| self.register(register))
            .collect()
    }

    fn with_registers(&mut self, block: Block, registers: &[Register]) -> String {
        if registers.is_empty() {
            block.to_string()
        } else {
            format!("{block}({})", self.registers(registers).join(", "))
        }
    }

    pub fn instruction(&mut self, instruction: &Instruction, block: Block) -> String {
        let operands = instruction.operands.iter().map(|operand| {
            match (self.register(operand.register()), operand.fixed()) {
                (name, Some(fixed)) if operand.register().is_virtual() => {
                    format!("{name}@{}", self.backend.register_name(fixed))
                }
                (name, _) => name,
            }
        });
        let operands: Vec<_> = operands.collect();
        let immediate = self.immediate(instruction.immediate);
        let text = match instruction.kind {
            Kind::Move => format!("move {}", operands.join(", ")),
            Kind::Split => format!("split {}", operands.join(", ")),
            Kind::Undefined => format!("undefined {}", operands.join(", ")),
            Kind::Arguments => format!("arguments {}", operands.join(", ")),
            Kind::Assembly => format!("asm {immediate} {}", operands.join(", ")),
            Kind::Jump => "jump".into(),
            Kind::Unreachable => "unreachable".into(),
            _ => self.backend.describe(instruction, &operands, &immediate),
        };
        let is_terminator = matches!(instruction.kind, Kind::Jump | Kind::Branch | Kind::Indirect);
        if !is_terminator {
            return text.trim_end().into();
        }
        let edges: Vec<_> = self.function[block]
            .successors
            .iter()
            .map(|edge| self.with_registers(edge.block, &edge.args))
            .collect();
        if edges.is_empty() {
            text.trim_end().into()
        } else {
            format!("{text} -> {}", edges.join(", "))
        }
    }

    fn immediate(&self, immediate: Immediate) -> String {
        let plus = |base: &dyn fmt::Display, offset: i64| {
            if offset == 0 {
                base.to_string()
            } else {
                format!("{base}{offset:+}")
            }
        };
        match immediate {
            Immediate::Number(number) => number.to_string(),
            Immediate::Symbol(name, offset) => plus(&name, offset),
            Immediate::Slot(slot, offset) => plus(&slot, offset),
            Immediate::Incoming(offset) => plus(&"incoming", offset),
            Immediate::AboveOutgoing => "outgoing_size".into(),
            Immediate::Constant(index) => format!("constant{index}"),
            Immediate::Table(index) => format!("table{index}"),
            Immediate::Assembly(index) => {
                format!("{:?}", self.function.assembly[index as usize].template)
            }
        }
    }
}
