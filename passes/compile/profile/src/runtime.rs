//! Adds `runtime.c` to a module, with the tables that it works from.

use std::path::Path;

use callpipe_core::plan::{Input, Stop};
use callpipe_core::{Context, Error, Name, Origin, Pipeline, Plan, Result};
use callpipe_ir::{Contents, Data, Item, Linkage, Module, Symbol, SymbolKind};
use serde_json::json;

use crate::FILE_NAME;
use crate::file::{VERSION, file_name};
use crate::sites::Sites;

pub const COUNTERS: &str = "__profile_counters";
pub const NOTE_TARGET: &str = "__profile_note";
pub const COUNTER_BYTES: usize = 8;

/// `TARGETS` in `runtime.c`.
const TARGETS: usize = 4;

/// The counters in a `struct indirect_call`.
pub const COUNTERS_PER_CALL: usize = 1 + 2 * TARGETS;

/// A function with counters.
pub struct Counted {
    pub name: Name,
    pub sites: Sites,
    /// The index of its first counter.
    pub first: usize,
    /// Whether a pointer may lead to it.
    pub is_target: bool,
}

impl Counted {
    /// The index after its last counter.
    pub fn end(&self) -> usize {
        self.first + 1 + self.sites.edge_count + COUNTERS_PER_CALL * self.sites.indirect_calls.len()
    }
}

/// Makes the module append the counters of `functions` to the profile at `path` when it exits.
pub fn add(module: &mut Module, functions: &[Counted], path: &Path, cx: &Context) -> Result<()> {
    let mut runtime = compile(cx)?;
    let write = runtime
        .header
        .symbols
        .get_mut(&Name::new("__profile_write"));
    write.expect("the runtime defines it").destructor = Some(0);
    define_tables(&mut runtime, functions, &file_name(&module.header), cx);
    for (name, path) in [
        ("__profile_path", path),
        ("__profile_path_in_folder", &path.join(FILE_NAME)),
    ] {
        let mut data = Data::default();
        data.push_numbers(1, &[path.as_os_str().as_encoded_bytes(), b"\0"].concat());
        define(&mut runtime, name, SymbolKind::Data, data);
    }
    for (name, symbol) in runtime.header.symbols {
        match module.header.symbols.get(&name) {
            None => drop(module.header.symbols.insert(name, symbol)),
            Some(own)
                if own.linkage == Linkage::Internal || symbol.linkage == Linkage::Internal =>
            {
                let message = format!("`profile-generate` needs the name `{name}` for its own use");
                return Err(Error::at(own.origin, message));
            }
            Some(_) => {}
        }
    }
    module.functions.extend(runtime.functions);
    module.header.revision += 1;
    Ok(())
}

fn compile(cx: &Context) -> Result<Module> {
    const PIPELINE: &str = r#"passes = ["preprocess", "lex", "parse", "check", "lower"]"#;
    let session = cx.session().nested();
    let add = |name, text: &'static str| {
        let added = cx.sources().add(name, text.as_bytes(), true);
        added.map_err(|why| Error::new(why.to_string()))
    };
    let pipeline = Pipeline::parse(&*add("<profile>/pipeline.toml", PIPELINE)?, cx.sources())?;
    let input = Input::new(add("<profile>/runtime.c", include_str!("runtime.c"))?)?;
    let plan = Plan::new(&pipeline, vec![input], cx.target(), &Stop::AtEnd)?;
    let mut finished = plan.run(&session, &[], &mut |said| cx.report(said))?;
    Ok(finished.outputs.remove(0).artifact.expect())
}

fn define(module: &mut Module, name: &str, kind: SymbolKind, data: Data) {
    let mut symbol = Symbol::new(kind, Linkage::Internal, Contents::Data(data), Origin::NONE);
    symbol.align = COUNTER_BYTES as u32;
    module.header.symbols.insert(Name::new(name), symbol);
}

fn define_tables(runtime: &mut Module, functions: &[Counted], file: &str, cx: &Context) {
    const STRINGS: &str = "__profile_strings";
    /// Bounds the digits of a count, with the keys and the punctuation that may stand beside it.
    const TEXT_PER_COUNTER: usize = 48;
    let word = (cx.target().pointer_bits / 8) as usize;
    let (mut table, mut strings, mut longest_name) = (Data::default(), Vec::new(), 0);
    for function in functions {
        let (file, name, shape) = (json!(file), json!(function.name), function.sites.shape);
        let heading = format!(
            r#"{{"profile":{VERSION},"file":{file},"function":{name},"shape":{shape},"calls":"#
        );
        longest_name = longest_name.max(name.to_string().len());
        for text in [heading, name.to_string()] {
            (table.0).push(Item::Address(Name::new(STRINGS), strings.len() as i64));
            strings.extend(text.bytes().chain([0]));
        }
        table.0.push(match function.is_target {
            true => Item::Address(function.name, 0),
            false => Item::Zeros(word as u64),
        });
        let offset = (function.first * COUNTER_BYTES) as i64;
        table.0.push(Item::Address(Name::new(COUNTERS), offset));
        for number in [
            function.sites.edge_count,
            function.sites.indirect_calls.len(),
        ] {
            table.push_numbers(word as u8, &(number as u64).to_le_bytes()[..word]);
        }
    }
    table.push_zeros(6 * word as u64);
    define(runtime, "__profile_functions", SymbolKind::Constant, table);

    let counters = functions.last().map_or(0, Counted::end);
    let calls: usize = (functions.iter().map(|it| it.sites.indirect_calls.len())).sum();
    let text_bytes = strings.len() + counters * TEXT_PER_COUNTER + calls * TARGETS * longest_name;
    for (name, bytes) in [
        (COUNTERS, counters * COUNTER_BYTES),
        ("__profile_text", text_bytes),
    ] {
        let zeros = Data(vec![Item::Zeros(bytes as u64)]);
        define(runtime, name, SymbolKind::Data, zeros);
    }
    let mut data = Data::default();
    data.push_numbers(1, &strings);
    define(runtime, STRINGS, SymbolKind::Constant, data);
}
