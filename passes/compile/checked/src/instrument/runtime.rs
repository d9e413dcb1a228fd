//! Calls of the run-time part, `c/checked` in the C library. Every argument is a word.

use std::sync::Arc;

use callpipe_core::{Name, Origin};
use callpipe_ir::{
    Access, AsmOperand, AsmType, Builder, Contents, Data, Detail, Function, Header, InlineAsm,
    Inst, Instruction, Item, Linkage, Op, Signature, StackSlot, Symbol, SymbolKind, Value,
};
use indexmap::IndexSet;

use super::walk::Walk;

/// Whether `inst` is a call that this pass has added.
pub fn is_called_by(function: &Function, inst: Inst) -> bool {
    (function.callee(inst)).is_some_and(|name| name.as_str().starts_with("__check_"))
}

/// The address of a variable.
pub fn variable(builder: &mut Builder, name: &str) -> Value {
    builder.address_of(Name::new(name))
}

/// Loads a word of the running thread's `struct check_thread`.
pub fn thread_word(builder: &mut Builder, index: u32) -> Value {
    let (start, word) = (variable(builder, "__check_thread"), builder.pointer_type());
    let address = builder.offset(start, (index * word.bytes()).into());
    builder.load(Access::new(word), address)
}

/// An integer as wide as a pointer.
pub fn word(builder: &mut Builder, number: u64) -> Value {
    let pointer = builder.pointer_type();
    builder.number(pointer, number)
}

fn emit(builder: &mut Builder, name: &str, args: &[Value], has_result: bool) -> Option<Value> {
    let pointer = builder.pointer_type();
    let signature = Signature::scalars(&vec![pointer; args.len()], has_result.then_some(pointer));
    let callee = builder.address_of(Name::new(name));
    builder.call(callee, signature, args)
}

/// Calls a function that gives nothing.
pub fn call(builder: &mut Builder, name: &str, args: &[Value]) {
    emit(builder, name, args, false);
}

/// Calls a function that gives an address.
pub fn ask(builder: &mut Builder, name: &str, args: &[Value]) -> Value {
    emit(builder, name, args, true).expect("the signature has a result")
}

/// A call that returns to the program would cost its hot code the registers that calls overwrite.
/// These go through `c/checked/riscv/aside.S` instead, which keeps all but the last in line.
impl Walk<'_> {
    fn aside(&mut self, name: &str, args: &[Value], how: u64, result: Option<Value>) {
        const REGISTERS: [&str; 3] = ["t3", "t4", "t2"];
        let ty = AsmType::Scalar(self.builder.pointer_type().into());
        let output = result.map(|address| ("={t3}".into(), address));
        let inputs = (REGISTERS.iter().zip(args)).map(|(name, &arg)| (format!("{{{name}}}"), arg));
        let (constraints, values): (Vec<String>, Vec<Value>) =
            output.into_iter().chain(inputs).unzip();
        let operand = |constraint| AsmOperand { constraint, ty };
        let statement = InlineAsm {
            template: format!("li t6, {how}\ncall {name}_aside"),
            operands: constraints.into_iter().map(operand).collect(),
            clobbers: ["ra"]
                .iter()
                .chain(&REGISTERS)
                .map(|&name| name.into())
                .collect(),
        };
        let detail = Detail::Asm(Arc::new(statement));
        self.builder
            .emit(Instruction::new(Op::Asm, &values).with(detail));
    }

    /// Calls a function with up to three arguments and a number.
    pub fn call_aside(&mut self, name: &str, args: &[Value], how: u64) {
        self.aside(name, args, how, None);
    }

    /// The same for one that gives a word.
    pub fn ask_aside(&mut self, name: &str, args: &[Value], how: u64) -> Value {
        let (room, word) = (self.scratch(), self.builder.pointer_type());
        self.aside(name, args, how, Some(room));
        self.builder.load(Access::new(word), room)
    }
}

/// Tells the checker of an object, and of the gap after it. The call is given the origin of the
/// declaration, so the checker learns that place as it learns any other, from a return address.
pub fn declare(
    builder: &mut Builder,
    origin: Origin,
    [start, description]: [Value; 2],
    sizes: [u64; 2],
) {
    let outer = std::mem::replace(&mut builder.origin, origin);
    let [size, gap] = sizes.map(|bytes| word(builder, bytes));
    call(builder, "__check_declare", &[start, size, description, gap]);
    builder.origin = outer;
}

pub fn describe_slot(slot: StackSlot) -> String {
    match slot.name {
        Some(name) => format!("the local variable `{name}`"),
        None => "a temporary object".into(),
    }
}

/// The words by which reports name the module's objects.
#[derive(Default)]
pub struct Descriptions {
    texts: IndexSet<String>,
    /// The places that unset values come from, each with the number of its text.
    sources: IndexSet<(usize, Origin)>,
}

fn text_symbol(index: usize) -> Name {
    Name::new(&format!(".L.description.{index}"))
}

fn source_symbol(index: usize) -> Name {
    Name::new(&format!(".L.unset.{index}"))
}

impl Descriptions {
    /// The address of a string that holds `text`.
    pub fn address(&mut self, builder: &mut Builder, text: impl Into<String>) -> Value {
        builder.address_of(text_symbol(self.texts.insert_full(text.into()).0))
    }

    /// The same for a local variable.
    pub fn of_slot(&mut self, builder: &mut Builder, slot: StackSlot) -> Value {
        self.address(builder, describe_slot(slot))
    }

    /// The handle of a value that is wholly unset, and comes from what `text` names.
    pub fn source(&mut self, builder: &mut Builder, text: &str, origin: Origin) -> Value {
        let text = self.texts.insert_full(text.into()).0;
        builder.address_of(source_symbol(self.sources.insert_full((text, origin)).0))
    }

    /// Tells the checker of the sources, in the way of [`declare`].
    pub fn declare_sources(&self, builder: &mut Builder) {
        for (index, &(text, origin)) in self.sources.iter().enumerate() {
            builder.origin = origin;
            let args = [source_symbol(index), text_symbol(text)].map(|it| builder.address_of(it));
            call(builder, "__check_source", &args);
        }
    }

    /// Adds the strings and the sources' `struct unset` to the module.
    pub fn define(self, header: &mut Header) {
        let mut add = |name, data, align| {
            let (kind, contents) = (SymbolKind::Constant, Contents::Data(data));
            let symbol = Symbol::new(kind, Linkage::Internal, contents, Origin::NONE);
            header.symbols.insert(name, Symbol { align, ..symbol });
        };
        for (index, text) in self.texts.into_iter().enumerate() {
            let mut data = Data::default();
            data.push_numbers(1, (text + "\0").as_bytes());
            add(text_symbol(index), data, 1);
        }
        for name in (0..self.sources.len()).map(source_symbol) {
            let mut data = Data::default();
            data.push_numbers(8, &[0xff; 8]);
            data.0.push(Item::Address(name, 0));
            add(name, data, 8);
        }
    }
}
