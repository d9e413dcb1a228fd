//! Writes a function: its values, blocks and terminators.

use std::collections::BTreeSet;
use std::fmt::Display;

use callpipe_core::Result;
use callpipe_ir::{Block, Constant, Exit, Function, Slot, Value};
use callpipe_x86::features::{Feature, Features};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Unit;
use super::convention::Lowered;
use super::pointers::find_pointers;
use super::spelling::{self, global, quoted, type_name};
use crate::machine::Machine;

/// The block for the labels whose addresses are taken, and that nothing jumps to.
pub const UNREACHED: &str = "unreached";

pub struct Writer<'a> {
    pub unit: &'a Unit<'a>,
    pub function: &'a Function,
    pointers: FxHashSet<Value>,
    /// How each value that is no constant is spelled.
    pub names: FxHashMap<Value, String>,
    slots: FxHashMap<Slot, String>,
    temporaries: usize,
    /// The start of the first block, where LLVM wants the objects of the frame.
    allocas: String,
    /// The instructions of the current block.
    text: String,
    /// For each parameter of a block, the entries of its `phi`.
    incoming: FxHashMap<Value, Vec<String>>,
    /// The declarations that the function needs.
    intrinsics: BTreeSet<String>,
}

/// The text of a prepared function, and the declarations of the intrinsics that it calls.
pub(super) fn write(unit: &Unit, function: &Function) -> Result<(String, BTreeSet<String>)> {
    let own = unit.header.symbols[&function.name].march.as_ref();
    if let (Machine::X86(usual), Some(Ok(own))) =
        (unit.machine, own.map(|it| it.parse::<Features>()))
        && usual.has(Feature::Avx) != own.has(Feature::Avx)
    {
        let message = "a function that turns AVX on or off for itself cannot be written as LLVM IR";
        return Err(callpipe_core::Error::at(function.origin, message));
    }
    let values = (function.blocks().iter()).flat_map(|&block| function.values_defined_in(block));
    let mut writer = Writer {
        unit,
        function,
        pointers: find_pointers(function),
        names: values
            .zip(0..)
            .map(|(value, index)| (value, format!("%v{index}")))
            .collect(),
        slots: FxHashMap::default(),
        temporaries: 0,
        allocas: String::new(),
        text: String::new(),
        incoming: FxHashMap::default(),
        intrinsics: BTreeSet::new(),
    };
    let lowered = Lowered::new(function.signature(), unit.machine);
    let parameters = writer.receive_parameters(&lowered);
    let mut bodies = Vec::new();
    for &block in function.blocks() {
        for inst in function.insts(block) {
            writer.instruction(&function[inst])?;
        }
        writer.terminator(block, &lowered);
        bodies.push(std::mem::take(&mut writer.text));
    }

    let (name, symbol) = (function.name, &unit.header.symbols[&function.name]);
    // Any loop may be assumed to end, unless it holds the `llvm.sideeffect` that `endless` becomes.
    let mut text = format!(
        "define {}{} {}({parameters}) #0 mustprogress{}",
        unit.prefix(name, symbol),
        lowered.result_with_attributes(),
        global(name),
        unit.attributes(symbol, function.signature()),
    );
    if let Some(section) = &symbol.section {
        text += &format!(" section {}", quoted(section.as_bytes()));
    }
    if symbol.align > 1 {
        text += &format!(" align {}", symbol.align);
    }
    text += " {\n";
    for (&block, body) in function.blocks().iter().zip(bodies) {
        text += &format!("{block}:\n{}", std::mem::take(&mut writer.allocas));
        for value in function.parameters(block) {
            if let Some(entries) = writer.incoming.get(value) {
                let (name, ty) = (&writer.names[value], writer.type_of(*value));
                text += &format!("  {name} = phi {ty} {}\n", entries.join(", "));
            }
        }
        text += &body;
    }
    if (function.labels.iter()).any(|label| unit.labels[label].1 == UNREACHED) {
        text += &format!("{UNREACHED}:\n  unreachable\n");
    }
    Ok((text + "}", writer.intrinsics))
}

impl Writer<'_> {
    pub fn line(&mut self, line: impl Display) {
        self.text += &format!("  {line}\n");
    }

    pub fn fresh_name(&mut self) -> String {
        self.temporaries += 1;
        format!("%t{}", self.temporaries)
    }

    /// Adds an instruction whose result is none of our values, and returns its name.
    pub fn temporary(&mut self, instruction: impl Display) -> String {
        let name = self.fresh_name();
        self.line(format_args!("{name} = {instruction}"));
        name
    }

    /// Adds an object to the frame, and returns its address.
    pub fn object(&mut self, size: u64, align: u32) -> String {
        let name = self.fresh_name();
        self.allocas += &format!("  {name} = alloca [{size} x i8], align {align}\n");
        name
    }

    /// The text of a call of an intrinsic, which is then declared.
    pub fn intrinsic(&mut self, result: &str, name: &str, args: &[(&str, &str)]) -> String {
        let types = Vec::from_iter(args.iter().map(|&(ty, _)| ty)).join(", ");
        (self.intrinsics).insert(format!("declare {result} @llvm.{name}({types})"));
        let args = Vec::from_iter(args.iter().map(|(ty, value)| format!("{ty} {value}")));
        format!("call {result} @llvm.{name}({})", args.join(", "))
    }

    pub fn type_of(&self, value: Value) -> &'static str {
        match self.function.as_constant(value) {
            Some(Constant::Symbol(..) | Constant::Slot(..)) => "ptr",
            _ if self.pointers.contains(&value) => "ptr",
            _ => type_name(self.function.type_of(value)),
        }
    }

    /// `value` as a `ty`, which is its own type, or `ptr` or `i64` for the other of those two.
    pub fn operand(&mut self, value: Value, ty: &str) -> String {
        let own = match self.function.as_constant(value) {
            Some(Constant::Undefined) => return "undef".into(),
            Some(Constant::Number(0)) if ty == "ptr" => return "null".into(),
            Some(Constant::Number(number)) => {
                spelling::number(self.function.type_of(value), number)
            }
            Some(Constant::Symbol(name, offset)) => self.unit.address(name, offset),
            Some(Constant::Slot(slot, offset)) => {
                if !self.slots.contains_key(&slot) {
                    let object = self.object(self.function[slot].size, self.function[slot].align);
                    self.slots.insert(slot, object);
                }
                self.offset(&self.slots[&slot].clone(), offset)
            }
            None => self.names[&value].clone(),
        };
        let is_literal = matches!(
            self.function.as_constant(value),
            Some(Constant::Number(_) | Constant::Symbol(..))
        );
        let (opcode, from) = match self.type_of(value) {
            from if from == ty => return own,
            "ptr" => ("ptrtoint", "ptr"),
            from => ("inttoptr", from),
        };
        match is_literal {
            true => format!("{opcode} ({from} {own} to {ty})"),
            false => self.temporary(format_args!("{opcode} {from} {own} to {ty}")),
        }
    }

    pub fn offset(&mut self, address: &str, bytes: i64) -> String {
        match bytes {
            0 => address.into(),
            _ => self.temporary(format_args!("getelementptr i8, ptr {address}, i64 {bytes}")),
        }
    }

    pub fn pointer(&mut self, value: Value) -> String {
        self.operand(value, "ptr")
    }

    /// The type and the spelling of `value`, with an address as an integer.
    pub fn scalar(&mut self, value: Value) -> (&'static str, String) {
        let ty = type_name(self.function.type_of(value));
        (ty, self.operand(value, ty))
    }

    /// Whether `value` is not zero, as an `i1`.
    pub fn truth(&mut self, value: Value) -> String {
        let (ty, value) = self.scalar(value);
        self.temporary(format_args!("icmp ne {ty} {value}, 0"))
    }

    fn terminator(&mut self, block: Block, lowered: &Lowered) {
        let (function, terminator) = (self.function, self.function.terminator(block));
        for edge in &terminator.edges {
            for (&arg, &parameter) in edge.args.iter().zip(function.parameters(edge.block)) {
                let entry = format!(
                    "[ {}, %{block} ]",
                    self.operand(arg, self.type_of(parameter))
                );
                self.incoming.entry(parameter).or_default().push(entry);
            }
        }
        let targets = Vec::from_iter(terminator.successors().map(|it| format!("label %{it}")));
        let line = match (&terminator.exit, terminator.operand) {
            (Exit::Jump, _) => format!("br {}", targets[0]),
            (&Exit::Branch { likely }, Some(condition)) => {
                let mut line = format!("br i1 {}, {}", self.truth(condition), targets.join(", "));
                let weights = match likely {
                    _ if terminator.is_measured() => {
                        Some([0, 1].map(|it| terminator.edges[it].weight))
                    }
                    _ => likely.map(|likely| if likely { [2000, 1] } else { [1, 2000] }),
                };
                if let Some([first, second]) = weights {
                    line += &format!(", !prof !{{!\"branch_weights\", i32 {first}, i32 {second}}}");
                }
                line
            }
            (Exit::Switch(cases), Some(value)) => {
                let (ty, value) = self.scalar(value);
                let mut line = format!("switch {ty} {value}, {} [\n", targets[0]);
                for case in cases {
                    for number in case.low..=case.high {
                        line += &format!("    {ty} {number}, {}\n", targets[case.edge]);
                    }
                }
                line + "  ]"
            }
            (Exit::IndirectJump(_), Some(address)) => {
                format!(
                    "indirectbr ptr {}, [{}]",
                    self.pointer(address),
                    targets.join(", ")
                )
            }
            (Exit::Return, value) => self.ret(value, lowered),
            (Exit::Trap, _) => self.intrinsic("void", "trap", &[]) + "\n  unreachable",
            _ => "unreachable".into(),
        };
        self.line(line);
    }
}
