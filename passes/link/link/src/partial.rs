//! `link-partial`: joins objects into one that can be linked again, as `ld -r` does.
//!
//! Names are resolved, but nothing gets an address. So every section stays as it is, with its
//! relocations, and a later link can still drop or relax each by itself.

use callpipe_asm::object::{Definition, Section, Symbol, SymbolName};
use callpipe_asm::{Binding, Object, SymbolKind};
use callpipe_core::{About, Context, Error, Name, Pass, Registration, Result, register};

use crate::program::{Output, Program, Referent};
use crate::{IR_SECTION, LinkInput, LinkOptions, LinkerService, Relocator, Strip, inputs, resolve};

/// The pass `link-partial`.
pub struct LinkPartial;

register!(Registration::pass::<LinkPartial>());

impl Pass for LinkPartial {
    const ABOUT: About = About::new(
        "link-partial",
        "Joins objects into one object, which still has its relocations and undefined symbols.",
    );
    type In = Vec<LinkInput>;
    type Out = Object;
    type Options = LinkOptions;

    fn run(given: Vec<LinkInput>, options: &LinkOptions, cx: &Context) -> Result<Object> {
        if !options.scripts.is_empty()
            || !options.define_symbols.is_empty()
            || options.gc_sections == Some(true)
        {
            return Err(Error::new(
                "a partial link takes no script, no `--defsym` and no `--gc-sections`",
            ));
        }
        let relocator = &*cx.target().service::<LinkerService>()?.0;
        let name = Name::new(&format!("{}.o", inputs::program_name(&given)));
        let options = &LinkOptions {
            entry: String::new(),
            is_static: true,
            // The objects' requests are passed on to the link that decides.
            executable_stack: true,
            ..options.clone()
        };
        let inputs = inputs::complete(given, options, None, cx)?;
        let output = Output::choose(false, &inputs.files, options)?;
        let program = resolve::resolve(inputs, output, options, relocator, None, cx)?;
        Ok(join(&program, name, options.strip, relocator))
    }
}

fn join(program: &Program, name: Name, strip: Strip, relocator: &dyn Relocator) -> Object {
    let all = program.files.iter().flat_map(|file| &file.object.sections);
    let attributes = relocator.merge_attributes(&mut all.filter(|it| !it.name.is_allocated()));
    let is_dropped = |section: &Section| {
        let name = section.name.name;
        name.as_str() == IR_SECTION
            || attributes.as_ref().is_some_and(|it| it.name.name == name)
            || strip != Strip::None && name.as_str().starts_with(".debug_")
    };

    // The null symbol comes first, then the globals, then each file's locals.
    let mut symbols = vec![Symbol::new(SymbolName::None)];
    symbols.extend(program.globals.iter().map(|global| Symbol {
        binding: if global.is_needed {
            Binding::Global
        } else {
            Binding::Weak
        },
        visibility: global.visibility,
        kind: if global.is_thread_local {
            SymbolKind::ThreadLocal
        } else {
            SymbolKind::Unknown
        },
        ..Symbol::new(SymbolName::Named(global.name))
    }));
    let mut sections = Vec::new();
    for (number, file) in program.files.iter().enumerate() {
        let first = sections.len();
        let mut new_sections = Vec::new();
        for (section, &is_discarded) in file.object.sections.iter().zip(&file.is_discarded) {
            let is_kept = !(is_discarded && section.name.is_allocated() || is_dropped(section));
            new_sections.push(is_kept.then_some(sections.len() as u32));
            sections.extend(is_kept.then(|| section.clone()));
        }
        let moved = |symbol: &Symbol| match symbol.section() {
            Some(old) => Some(Symbol {
                definition: Definition::Section(new_sections[old]?),
                ..*symbol
            }),
            None => Some(*symbol),
        };
        let mut new_symbols = Vec::new();
        for (index, symbol) in (0..).zip(&file.object.symbols) {
            new_symbols.push(match (program.referent(number, index), moved(symbol)) {
                (Referent::Global(global), symbol) => {
                    let winner = program.globals[global as usize].definition;
                    let wins =
                        winner.is_some_and(|id| (id.file, id.index) == (number as u32, index));
                    if let (Some(symbol), true) = (symbol, wins) {
                        let entry = &mut symbols[1 + global as usize];
                        *entry = Symbol {
                            visibility: entry.visibility,
                            ..symbol
                        };
                    }
                    1 + global
                }
                (Referent::Local(_), Some(symbol)) if index > 0 => {
                    symbols.push(symbol);
                    symbols.len() as u32 - 1
                }
                (Referent::Local(_), _) => 0,
            });
        }
        for relocation in sections[first..]
            .iter_mut()
            .flat_map(|it| &mut it.relocations)
        {
            relocation.symbol = new_symbols[relocation.symbol as usize];
        }
    }
    sections.extend(attributes);
    Object {
        name,
        machine: program.machine,
        sections,
        symbols,
    }
}
