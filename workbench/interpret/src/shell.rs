//! Splits a module into a shell that is compiled and the bodies that are interpreted.
//!
//! The shell keeps the data, has a trapping stub for each body, and gains a table with the address
//! of every symbol that the bodies name. Reading that table back leaves all the rules of linking
//! (weak, common, internal) to the linker.

use callpipe_core::{Error, Name, Origin, Result};
use callpipe_ir::{
    Access, Attribute, Constant, Contents, Data, Detail, Function, Inst, Item, Linkage, Module, Op,
    Signature, Symbol, SymbolKind, Terminator, Type,
};
use callpipe_machine::memory::Memory;
use rustc_hash::{FxHashMap, FxHashSet};

/// [`callpipe_ir::evaluate`] rounds to nearest and raises no flags, so these would mislead.
const FLOAT_ENVIRONMENT: [&str; 5] = [
    "fesetround",
    "fesetenv",
    "feupdateenv",
    "fetestexcept",
    "fegetexceptflag",
];

/// The stub to which machine code returns.
pub(crate) const RETURN_STUB: &str = "callpipe.return";

/// A stub that stands for no body, and so really traps.
pub(crate) const TRAP_STUB: &str = "callpipe.trap";

/// The interpreted part of one module.
pub struct Bodies {
    /// Each function with the name of its stub.
    pub(crate) functions: Vec<(Name, Function)>,
    /// The size of each object whose definition here is final.
    pub(crate) sizes: Vec<(Name, u64)>,
    /// The functions that can return twice.
    pub(crate) returning_twice: Vec<Name>,
    /// Whether any function is for another processor than the target's.
    #[cfg_attr(
        not(all(target_arch = "x86_64", target_os = "linux")),
        expect(dead_code)
    )]
    pub(crate) has_own_processors: bool,
    pub(crate) table: Name,
    entries: Vec<Name>,
}

impl Bodies {
    /// Reads the table, which the linker has put at `start`.
    pub(crate) fn addresses(
        &self,
        start: u64,
        word: u64,
        memory: &Memory,
    ) -> Option<FxHashMap<Name, u64>> {
        let entry = |(index, &name)| Some((name, memory.load(start + index * word, word).ok()?));
        (0..).zip(&self.entries).map(entry).collect()
    }
}

/// Moves the functions that `is_interpreted` picks out of `module`, and returns the shell that is
/// left. `number` must differ among the modules of a program.
pub fn hollow_out(
    module: &Module,
    number: usize,
    pointer: Type,
    is_interpreted: impl Fn(Name) -> bool,
) -> Result<(Module, Bodies)> {
    let mut shell = Shell {
        module: Module {
            header: module.header.clone(),
            functions: Vec::new(),
        },
        pointer,
    };
    let mut entries = vec![Name::new(RETURN_STUB), Name::new(TRAP_STUB)];
    for &name in &entries {
        shell.add(shell.stub(name));
    }

    let mut functions = Vec::new();
    for function in &module.functions {
        let is_emitted = module.header.symbols[&function.name].linkage != Linkage::InlineOnly;
        if !is_emitted || !is_interpreted(function.name) {
            shell.module.functions.push(function.clone());
            continue;
        }
        let mut function = function.clone();
        callpipe_analysis::transform::scalarise(&mut function, 1);
        let stub = shell.replace_body(&function);
        for inst in function.all_insts().collect::<Vec<_>>() {
            if matches!(function[inst].op, Op::Asm | Op::ThreadAddress) {
                shell.outline(&mut function, inst);
            }
        }
        entries.push(stub);
        entries.extend(&function.labels);
        function.for_each_use(|value| {
            if let Some(Constant::Symbol(name, _)) = function.as_constant(value) {
                entries.push(name);
            }
        });
        functions.push((stub, function));
    }

    let size = |(&name, symbol): (&Name, &Symbol)| match &symbol.contents {
        // Programs walk across the objects of a section that they name.
        Contents::Data(data)
            if symbol.is_definitive()
                && symbol.section.is_none()
                && symbol.kind != SymbolKind::ThreadLocal
                && symbol.linkage != Linkage::InlineOnly =>
        {
            Some((name, data.size(pointer.bytes())))
        }
        _ => None,
    };
    let sizes: Vec<_> = module.header.symbols.iter().filter_map(size).collect();
    entries.extend(sizes.iter().map(|&(name, _)| name));
    let mut seen = FxHashSet::default();
    entries.retain(|&name| seen.insert(name));
    // One that has been inlined is still among the symbols.
    let is_used = |name: &Name| seen.contains(name) || module.header.symbols.contains_key(name);
    if let Some(name) = FLOAT_ENVIRONMENT.map(Name::new).into_iter().find(is_used) {
        return Err(Error::new(format!(
            "`{}` uses `{name}`, but the interpreter has no floating-point environment",
            module.header.source
        )));
    }

    let table = Name::new(&format!("callpipe.addresses.{number}"));
    shell.add_table(table, &entries);
    let symbols = module.header.symbols.iter();
    let returning_twice = symbols.filter(|(_, symbol)| symbol.is(Attribute::ReturnsTwice));
    let bodies = Bodies {
        has_own_processors: module.header.symbols.values().any(|it| it.march.is_some()),
        returning_twice: returning_twice.map(|(&name, _)| name).collect(),
        functions,
        sizes,
        table,
        entries,
    };
    Ok((shell.module, bodies))
}

struct Shell {
    module: Module,
    pointer: Type,
}

impl Shell {
    fn function(&self, name: Name, signature: Signature) -> Function {
        Function::new(name, signature, self.pointer, Origin::NONE)
    }

    fn stub(&self, name: Name) -> Function {
        let mut stub = self.function(name, Signature::default());
        stub.set_terminator(stub.entry(), Terminator::trap());
        stub
    }

    fn define(&mut self, name: Name, kind: SymbolKind, contents: Contents) -> &mut Symbol {
        let symbol = Symbol::new(kind, Linkage::Internal, contents, Origin::NONE);
        self.module.header.symbols.insert(name, symbol);
        &mut self.module.header.symbols[&name]
    }

    fn add(&mut self, function: Function) {
        self.define(function.name, SymbolKind::Function, Contents::Code);
        self.module.functions.push(function);
    }

    /// Defines the symbols that `function` did, and returns the name of its stub.
    fn replace_body(&mut self, function: &Function) -> Name {
        // A label only needs an address of its own.
        for &label in &function.labels {
            let byte = Contents::Data(Data(vec![Item::Zeros(1)]));
            self.define(label, SymbolKind::Constant, byte);
        }
        let symbol = &mut self.module.header.symbols[&function.name];
        if symbol.linkage != Linkage::Weak {
            self.module.functions.push(self.stub(function.name));
            return function.name;
        }
        // A weak name may come to mean another function, so its stub gets a name of its own.
        let name = Name::new(&format!("{}.stub", function.name));
        let own = Symbol {
            linkage: Linkage::Internal,
            ..symbol.clone()
        };
        (symbol.contents, symbol.constructor, symbol.destructor) =
            (Contents::Alias(name), None, None);
        self.module.header.symbols.insert(name, own);
        self.module.functions.push(self.stub(name));
        name
    }

    /// Turns an instruction that only the machine can run into a call of a compiled function.
    fn outline(&mut self, function: &mut Function, inst: Inst) {
        let mut instruction = function[inst].clone();
        // Inline assembly may need these as immediates.
        let fixed = |value| {
            function
                .as_constant(value)
                .filter(|constant| matches!(constant, Constant::Number(_) | Constant::Symbol(..)))
        };
        let mut passed = instruction.args.clone();
        passed.retain(|value| fixed(*value).is_none());
        let types: Vec<_> = passed.iter().map(|&arg| function.type_of(arg)).collect();
        let result_type = instruction.result.map(|result| function.type_of(result));
        let signature = Signature::scalars(&types, result_type);

        let name = Name::new(&format!("{}.{inst}", function.name));
        let mut helper = self.function(name, signature.clone());
        let entry = helper.entry();
        let mut parameters = helper.parameters(entry).to_vec().into_iter();
        for arg in &mut instruction.args {
            *arg = match fixed(*arg) {
                Some(constant) => helper.constant(function.type_of(*arg), constant),
                None => parameters.next().expect("one for each passed operand"),
            };
        }
        let result = result_type.map(|ty| helper.add_result(ty));
        instruction.result = result;
        helper.insert(instruction, entry, None);
        helper.set_terminator(entry, Terminator::ret(result));
        self.add(helper);
        let symbols = &mut self.module.header.symbols;
        symbols[&name].march = symbols[&function.name].march.clone();

        passed.insert(0, function.address_of(name));
        function.rewrite(inst, Op::Call, &passed);
        function.instruction_mut(inst).detail = Detail::Call(Box::new(signature));
    }

    fn add_table(&mut self, table: Name, entries: &[Name]) {
        let items = entries.iter().map(|&name| Item::Address(name, 0));
        let align = self.pointer.bytes();
        let contents = Contents::Data(Data(items.collect()));
        self.define(table, SymbolKind::Constant, contents).align = align;

        // The linker drops what nothing reaches, so a constructor reads the table.
        let name = Name::new("callpipe.keep");
        let mut keep = self.function(name, Signature::default());
        let (entry, address) = (keep.entry(), keep.address_of(table));
        let access = Access {
            is_volatile: true,
            ..Access::new(self.pointer)
        };
        keep.at_end(entry).load(access, address);
        keep.set_terminator(entry, Terminator::ret(None));
        self.add(keep);
        self.module.header.symbols[&name].constructor = Some(u16::MAX);
    }
}
