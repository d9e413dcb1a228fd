//! Calls of the run-time part, `c/checked/runtime.c` in the C library. Every argument is a word.

use callpipe_core::{Name, Origin};
use callpipe_ir::{
    Builder, Contents, Data, Header, Linkage, Signature, StackSlot, Symbol, SymbolKind, Value,
};
use indexmap::IndexSet;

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

/// The words by which reports name the module's objects.
#[derive(Default)]
pub struct Descriptions(IndexSet<String>);

impl Descriptions {
    fn symbol(index: usize) -> Name {
        Name::new(&format!(".L.description.{index}"))
    }

    /// The address of a string that holds `text`.
    pub fn address(&mut self, builder: &mut Builder, text: impl Into<String>) -> Value {
        builder.address_of(Self::symbol(self.0.insert_full(text.into()).0))
    }

    /// The same for a local variable.
    pub fn of_slot(&mut self, builder: &mut Builder, slot: StackSlot) -> Value {
        match slot.name {
            Some(name) => self.address(builder, format!("the local variable `{name}`")),
            None => self.address(builder, "a temporary object"),
        }
    }

    /// Adds the strings to the module.
    pub fn define(self, header: &mut Header) {
        for (index, text) in self.0.into_iter().enumerate() {
            let mut data = Data::default();
            data.push_numbers(1, (text + "\0").as_bytes());
            let (kind, contents) = (SymbolKind::Constant, Contents::Data(data));
            let symbol = Symbol::new(kind, Linkage::Internal, contents, Origin::NONE);
            header.symbols.insert(Self::symbol(index), symbol);
        }
    }
}
