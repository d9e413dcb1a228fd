//! Machine IR as JSON, which external passes get and hand back.

mod read;

use callpipe_core::{Json, Name, Sources};
use cranelift_entity::EntityRef;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::module::Lister;
use crate::{Backend, Block, Function, Immediate, Instruction, Kind, Module, Register, Role};

#[derive(Serialize, Deserialize)]
struct FunctionTree {
    name: Name,
    blocks: Vec<BlockTree>,
    slots: Option<Vec<SlotTree>>,
    constants: Option<Vec<u64>>,
    tables: Option<Vec<Vec<u32>>>,
    outgoing_bytes: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct SlotTree {
    size: u64,
    align: u32,
}

#[derive(Serialize, Deserialize)]
struct BlockTree {
    name: String,
    #[serde(default)]
    parameters: Vec<String>,
    /// The text form of `code`, for people.
    #[serde(skip_deserializing)]
    instructions: Vec<String>,
    #[serde(default)]
    successors: Vec<String>,
    /// What a `jump` gives to the parameters of its successor.
    #[serde(default)]
    arguments: Vec<String>,
    #[serde(default)]
    weights: Vec<f32>,
    code: Vec<InstructionTree>,
}

#[derive(Serialize, Deserialize)]
struct InstructionTree {
    kind: KindTree,
    #[serde(skip_serializing_if = "Option::is_none")]
    op: Option<String>,
    #[serde(default)]
    operands: Vec<OperandTree>,
    #[serde(default)]
    immediate: ImmediateTree,
    #[serde(default)]
    variant: u64,
    at: Option<String>,
}

/// The first two let a register allocator do without knowing the target's loads and stores.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", expecting = "a kind of instruction")]
enum KindTree {
    Spill,
    Reload,
    #[serde(untagged)]
    Plain(Kind),
}

#[derive(Serialize, Deserialize)]
struct OperandTree {
    register: String,
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed: Option<String>,
    /// The room that a virtual register needs when it is spilled.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    bytes: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ImmediateTree {
    Symbol(Name, i64),
    Slot(u32, i64),
    Incoming(i64),
    AboveOutgoing,
    Constant(u32),
    Table(u32),
    Assembly(u32),
    #[serde(untagged)]
    Number(i64),
}

impl Default for ImmediateTree {
    fn default() -> Self {
        Self::Number(0)
    }
}

/// Whether the target gives the instruction its meaning, by an opcode.
fn has_opcode(kind: Kind) -> bool {
    use Kind::*;
    !matches!(
        kind,
        Move | Split | Undefined | Arguments | Assembly | Jump | Unreachable
    )
}

/// The name of each opcode. One that an earlier opcode has too gets its number added.
fn opcode_names(backend: &dyn Backend) -> Vec<String> {
    let mut seen = rustc_hash::FxHashSet::default();
    let names = backend.opcode_names().into_iter().enumerate();
    let unique = |(opcode, name): (usize, String)| match seen.insert(name.clone()) {
        true => name,
        false => format!("{name}#{opcode}"),
    };
    names.map(unique).collect()
}

pub(crate) fn write(module: &Module, backend: &dyn Backend, sources: &Sources) -> Json {
    let writer = Writer {
        backend,
        sources,
        opcodes: opcode_names(backend),
    };
    let file = backend.registers();
    let names = |registers: &[Register]| {
        let of_class = |class| {
            let own = registers.iter().filter(|it| it.class() == class);
            Vec::from_iter(own.map(|&it| backend.register_name(it)))
        };
        json!({ "int": of_class(crate::Class::Int), "float": of_class(crate::Class::Float) })
    };
    let functions = module.emitted().map(|it| writer.function(it).0);
    json!({
        "functions": Vec::from_iter(functions),
        "registers": { "caller_saved": names(&file.caller_saved), "callee_saved": names(&file.callee_saved) },
    })
}

struct Writer<'a> {
    backend: &'a dyn Backend,
    sources: &'a Sources,
    opcodes: Vec<String>,
}

impl<'a> Writer<'a> {
    /// Also gives the lister, which knows the names that the registers have got.
    fn function(&self, function: &'a Function) -> (FunctionTree, Lister<'a>) {
        let mut lister = Lister::new(function, self.backend);
        let blocks = Vec::from_iter(
            function
                .blocks
                .keys()
                .map(|it| self.block(function, it, &mut lister)),
        );
        let tree = FunctionTree {
            name: function.name,
            blocks,
            slots: Some(
                function
                    .slots
                    .values()
                    .map(|&(size, align)| SlotTree { size, align })
                    .collect(),
            ),
            constants: Some(function.constants.clone()),
            tables: Some(function.tables.clone()),
            outgoing_bytes: function.outgoing_bytes.try_into().ok(),
        };
        (tree, lister)
    }

    fn block(&self, function: &Function, block: Block, lister: &mut Lister) -> BlockTree {
        let data = &function[block];
        BlockTree {
            name: block.to_string(),
            parameters: lister.registers(&data.parameters),
            instructions: data
                .instructions
                .iter()
                .map(|it| lister.instruction(it, block))
                .collect(),
            successors: data
                .successors
                .iter()
                .map(|it| it.block.to_string())
                .collect(),
            arguments: data
                .successors
                .iter()
                .flat_map(|it| lister.registers(&it.args))
                .collect(),
            weights: data.successors.iter().map(|it| it.weight).collect(),
            code: data
                .instructions
                .iter()
                .map(|it| self.instruction(function, it, lister))
                .collect(),
        }
    }

    fn instruction(
        &self,
        function: &Function,
        instruction: &Instruction,
        lister: &mut Lister,
    ) -> InstructionTree {
        let operands = instruction.operands.iter().map(|operand| OperandTree {
            register: lister.register(operand.register()),
            role: operand.role(),
            fixed: operand
                .fixed()
                .map(|it| self.backend.register_name(it).into()),
            bytes: Some(operand.register())
                .filter(|it| it.is_virtual())
                .map(|it| function.bytes_of(it)),
        });
        let name = self.opcodes.get(usize::from(instruction.opcode)).cloned();
        InstructionTree {
            kind: KindTree::Plain(instruction.kind),
            op: has_opcode(instruction.kind)
                .then(|| name.unwrap_or_else(|| format!("#{}", instruction.opcode))),
            operands: operands.collect(),
            immediate: match instruction.immediate {
                Immediate::Number(number) => ImmediateTree::Number(number),
                Immediate::Symbol(name, offset) => ImmediateTree::Symbol(name, offset),
                Immediate::Slot(slot, offset) => ImmediateTree::Slot(slot.index() as u32, offset),
                Immediate::Incoming(offset) => ImmediateTree::Incoming(offset),
                Immediate::AboveOutgoing => ImmediateTree::AboveOutgoing,
                Immediate::Constant(index) => ImmediateTree::Constant(index),
                Immediate::Table(index) => ImmediateTree::Table(index),
                Immediate::Assembly(index) => ImmediateTree::Assembly(index),
            },
            variant: instruction.variant,
            at: self
                .sources
                .place(instruction.origin)
                .map(|it| it.to_string()),
        }
    }
}
