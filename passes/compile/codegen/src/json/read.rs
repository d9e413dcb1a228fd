//! Reads the machine IR that an external pass has made, and refuses what later passes could not take.
//!
//! What the JSON leaves out, such as the data and a function's debug information, stays as it was sent.

use std::sync::Arc;

use callpipe_core::external::{Format, Reader};
use callpipe_core::{
    AnyArtifact, Artifact, Context, Error, Origin, Places, Result, SourceFile, register,
};
use callpipe_ir::Linkage;
use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::{
    BlockTree, FunctionTree, ImmediateTree, InstructionTree, KindTree, Writer, has_opcode,
    opcode_names,
};
use crate::{
    Backend, BackendService, Block, BlockData, Class, Edge, Function, Immediate, Instruction, Kind,
    Module, Operand, Register, Role, Slot,
};

register!(Reader {
    kind: Module::KIND,
    format: Format::Json,
    read
});

/// All of an instruction but which registers and which immediate it has.
type Sort = (Kind, u16, u64, Vec<(Class, bool)>);

fn sort_of(it: &Instruction) -> Sort {
    let operands = it
        .operands
        .iter()
        .map(|it| (it.register().class(), it.is_use()));
    (it.kind, it.opcode, it.variant, operands.collect())
}

fn read(file: Arc<SourceFile>, sent: &[AnyArtifact], cx: &Context) -> Result<AnyArtifact> {
    #[derive(Deserialize)]
    struct Unit {
        functions: Vec<FunctionTree>,
    }
    let invalid = |why: String| Error::new(format!("in {}: {why}", file.name()));
    let Unit { functions } =
        serde_json::from_slice(file.bytes()).map_err(|why| invalid(why.to_string()))?;
    let backend = BackendService::of(cx.target())?;
    let (mut module, is_needed) = before(&sent[0], backend)?;
    let writer = Writer {
        backend,
        sources: cx.sources(),
        opcodes: opcode_names(backend),
    };
    let file = backend.registers();
    let lists = [
        &file.caller_saved,
        &file.callee_saved,
        &file.scratch[0],
        &file.scratch[1],
    ];
    let sent_instructions = || module.functions.iter().flat_map(Function::instructions);
    let mentioned = sent_instructions().flat_map(|it| {
        it.operands
            .iter()
            .flat_map(|it| [Some(it.register()), it.fixed()])
    });
    let real = (lists
        .into_iter()
        .flatten()
        .copied()
        .chain([file.stack_pointer, file.frame_pointer]))
    .chain(
        mentioned
            .chain([file.return_address])
            .flatten()
            .filter(|it| !it.is_virtual()),
    );
    let mut resolver = Resolver {
        backend,
        places: Places::new(cx.sources()),
        opcodes: writer.opcodes.iter().map(String::as_str).zip(0..).collect(),
        sorts: sent_instructions().map(sort_of).collect(),
        real: real.map(|it| (backend.register_name(it), it)).collect(),
        registers: FxHashMap::default(),
    };
    let mut trees = FxHashMap::from_iter(functions.into_iter().map(|it| (it.name, it)));
    for (function, is_needed) in module.functions.iter_mut().zip(is_needed) {
        let name = function.name;
        match trees.remove(&name) {
            Some(tree) => {
                let mut lister = Writer {
                    opcodes: Vec::new(),
                    ..writer
                }
                .function(function)
                .1;
                resolver.registers = lister
                    .named()
                    .into_iter()
                    .map(|it| (lister.register(it), it))
                    .collect();
                (resolver.function(tree, function))
                    .map_err(|why| invalid(format!("in `{name}`, {why}")))?
            }
            None if is_needed => return Err(invalid(format!("the function `{name}` is missing"))),
            None => {}
        }
    }
    match trees.keys().next() {
        Some(name) => Err(invalid(format!("there was no function `{name}`"))),
        None => Ok(AnyArtifact::new(module)),
    }
}

/// The module to fill in, and whether each of its functions must have code.
fn before(sent: &AnyArtifact, backend: &dyn Backend) -> Result<(Module, Vec<bool>)> {
    if let Some(module) = sent.downcast_ref::<Module>() {
        return Ok((
            module.clone(),
            module
                .functions
                .iter()
                .map(|it| !it.blocks.is_empty())
                .collect(),
        ));
    }
    let ir = sent.downcast_ref::<callpipe_ir::Module>();
    let ir =
        ir.ok_or_else(|| Error::new("machine IR can be made only from `ir` or `machine-ir`"))?;
    let empty = |it: &callpipe_ir::Function| {
        let is_needed = ir.header.symbols[&it.name].linkage != Linkage::InlineOnly;
        (
            Function::new(it.name, it.origin, backend.registers()),
            is_needed,
        )
    };
    let (functions, is_needed) = ir.functions.iter().map(empty).unzip();
    let header = Arc::new(ir.header.clone());
    Ok((Module { header, functions }, is_needed))
}

struct Resolver<'a> {
    backend: &'a dyn Backend,
    places: Places,
    opcodes: FxHashMap<&'a str, u16>,
    sorts: FxHashSet<Sort>,
    real: FxHashMap<&'static str, Register>,
    /// The virtual registers of the function in hand.
    registers: FxHashMap<String, Register>,
}

impl Resolver<'_> {
    fn function(&mut self, tree: FunctionTree, function: &mut Function) -> Result<(), String> {
        if let Some(slots) = tree.slots {
            if slots.len() < function.slots.len()
                || slots
                    .iter()
                    .any(|it| !it.align.is_power_of_two() || it.size >> 40 != 0)
            {
                return Err(
                    "a slot is gone, is too large, or has an alignment that is no power of two"
                        .into(),
                );
            }
            function.slots = slots.iter().map(|it| (it.size, it.align)).collect();
        }
        function.constants = tree
            .constants
            .unwrap_or(std::mem::take(&mut function.constants));
        function.tables = tree.tables.unwrap_or(std::mem::take(&mut function.tables));
        function.outgoing_bytes = tree
            .outgoing_bytes
            .map_or(function.outgoing_bytes, u64::from);
        let numbered = tree.blocks.iter().enumerate();
        let blocks =
            FxHashMap::from_iter(numbered.map(|(index, it)| (it.name.as_str(), Block::new(index))));
        if blocks.is_empty() || blocks.len() < tree.blocks.len() {
            return Err("there must be blocks, each with a name of its own".into());
        }
        let is_measured =
            (function.blocks.values()).any(|it| it.successors.iter().any(|it| it.is_measured));
        function.blocks.clear();
        for block in &tree.blocks {
            let data = self.block(block, &blocks, is_measured, function);
            function
                .blocks
                .push(data.map_err(|why| format!("in `{}`, {why}", block.name))?);
        }
        Ok(())
    }

    fn block(
        &mut self,
        tree: &BlockTree,
        blocks: &FxHashMap<&str, Block>,
        is_measured: bool,
        function: &mut Function,
    ) -> Result<BlockData, String> {
        let mut data = BlockData::default();
        for name in &tree.parameters {
            data.parameters.push(self.register(name, function)?);
        }
        for (index, name) in tree.successors.iter().enumerate() {
            let block = *blocks
                .get(name.as_str())
                .ok_or_else(|| format!("there is no block `{name}`"))?;
            let args = tree.arguments.iter().map(|it| self.register(it, function));
            data.successors.push(Edge {
                block,
                args: args.collect::<Result<_, _>>()?,
                weight: tree
                    .weights
                    .get(index)
                    .copied()
                    .filter(|&it| it >= 0.0)
                    .unwrap_or(1.0),
                is_measured,
            });
        }
        for (index, each) in tree.code.iter().enumerate() {
            let instruction = self.instruction(each, function);
            data.instructions
                .push(instruction.map_err(|why| format!("instruction {index}: {why}"))?);
        }
        Ok(data)
    }

    fn register(&mut self, name: &str, function: &mut Function) -> Result<Register, String> {
        if let Some(&known) = self.real.get(name).or(self.registers.get(name)) {
            return Ok(known);
        } else if !name.starts_with('v') || function.register_bound() > Register::LIMIT / 2 {
            return Err(format!("`{name}` is no register that a pass can use"));
        }
        let register = function.new_register(if name.starts_with("vf") {
            Class::Float
        } else {
            Class::Int
        });
        self.registers.insert(name.into(), register);
        Ok(register)
    }

    fn instruction(
        &mut self,
        tree: &InstructionTree,
        function: &mut Function,
    ) -> Result<Instruction, String> {
        let mut operands = Vec::new();
        for each in &tree.operands {
            let operand = Operand::new(self.register(&each.register, function)?, each.role);
            operands.push(
                match each
                    .fixed
                    .as_deref()
                    .map(|name| self.real.get(name).ok_or(name))
                {
                    Some(Ok(&fixed)) if fixed.class() == operand.register().class() => {
                        operand.in_register(fixed)
                    }
                    Some(_) => {
                        return Err(format!(
                            "`{}` cannot be fixed to that register",
                            each.register
                        ));
                    }
                    None => operand,
                },
            );
        }
        let immediate =
            immediate(&tree.immediate, function).ok_or("its immediate names nothing")?;
        let origin = tree
            .at
            .as_ref()
            .and_then(|it| self.places.origin(it))
            .unwrap_or(Origin::NONE);
        let kind = match (tree.kind, &operands[..], immediate) {
            (KindTree::Plain(kind), ..) => kind,
            (KindTree::Spill, [it], Immediate::Slot(slot, 0)) => {
                return Ok(self.backend.spill(it.register(), slot, function).at(origin));
            }
            (KindTree::Reload, [it], Immediate::Slot(slot, 0)) => {
                return Ok(self
                    .backend
                    .reload(it.register(), slot, function)
                    .at(origin));
            }
            _ => return Err("it needs one register, and the start of a slot".into()),
        };
        let name = tree.op.as_deref().unwrap_or_default();
        let numbered = name.strip_prefix('#').and_then(|it| it.parse().ok());
        let opcode = match has_opcode(kind) {
            true => self
                .opcodes
                .get(name)
                .copied()
                .or(numbered)
                .ok_or_else(|| format!("there is no `op` \"{name}\""))?,
            false => 0,
        };
        let instruction = Instruction {
            variant: tree.variant,
            ..Instruction::new(kind, opcode, &operands)
                .with(immediate)
                .at(origin)
        };
        let is_known = match (kind, &operands[..]) {
            (Kind::Move | Kind::Split, [to, from]) => !to.is_use() && from.is_use(),
            (Kind::Jump | Kind::Unreachable, []) => true,
            (Kind::Undefined | Kind::Arguments, all) => all.iter().all(|it| it.role() != Role::Use),
            _ => {
                self.sorts.contains(&sort_of(&instruction))
                    || has_opcode(kind) && self.backend.accepts(&instruction)
            }
        };
        is_known
            .then_some(instruction)
            .ok_or_else(|| format!("the target has no `{name}` of this kind with these operands"))
    }
}

fn immediate(tree: &ImmediateTree, function: &Function) -> Option<Immediate> {
    let is_below = |index: u32, count: usize| (index as usize) < count;
    Some(match *tree {
        ImmediateTree::Number(number) => Immediate::Number(number),
        ImmediateTree::Symbol(name, offset) => Immediate::Symbol(name, offset),
        ImmediateTree::Incoming(offset) => Immediate::Incoming(offset),
        ImmediateTree::AboveOutgoing => Immediate::AboveOutgoing,
        ImmediateTree::Slot(slot, offset) if is_below(slot, function.slots.len()) => {
            Immediate::Slot(Slot::from_u32(slot), offset)
        }
        ImmediateTree::Constant(index) if is_below(index, function.constants.len()) => {
            Immediate::Constant(index)
        }
        ImmediateTree::Assembly(index) if is_below(index, function.assembly.len()) => {
            Immediate::Assembly(index)
        }
        ImmediateTree::Table(index) if is_below(index, function.tables.len()) => {
            Immediate::Table(index)
        }
        _ => return None,
    })
}
