//! The text and JSON forms of what a file tells the loader.

use std::fmt::{self, Write};

use callpipe_asm::AssemblerService;
use callpipe_asm::object::listing::{describe_relocation, print_table};
use callpipe_asm::object::{Relocation, Symbol, SymbolName};
use callpipe_core::{Json, Printer};
use serde_json::json;

use super::{DynamicSymbol, Interface};

impl fmt::Display for DynamicSymbol {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.version {
            Some(version) if self.is_exported && !self.is_superseded => {
                write!(out, "{}@@{version}", self.name)
            }
            Some(version) => write!(out, "{}@{version}", self.name),
            None => self.name.fmt(out),
        }
    }
}

impl Interface {
    pub(crate) fn print(&self, out: &mut Printer) -> fmt::Result {
        let facts = [
            ("loaded by", self.interpreter),
            ("known as", self.soname),
            ("looks for libraries in", self.rpath),
        ];
        for (fact, name) in facts
            .into_iter()
            .chain(self.needed.iter().map(|&name| ("needs", Some(name))))
        {
            if let Some(name) = name {
                writeln!(out, "{fact} {name}")?;
            }
        }

        let symbols = self.imports().chain(self.exports()).map(|symbol| {
            let (role, value) = match symbol {
                _ if symbol.is_exported => ("exported", format!("{:#x}", symbol.value)),
                _ if symbol.is_weak => ("optional", String::new()),
                _ => ("imported", String::new()),
            };
            [
                role.into(),
                symbol.kind.word().into(),
                value,
                symbol.to_string(),
            ]
        });
        writeln!(out, "\ndynamic symbols")?;
        print_table(
            ["role", "type", "value", "name"],
            &symbols.collect::<Vec<_>>(),
            out,
        )?;

        let instruction_set = AssemblerService::of_artifact(out.target());
        let slots = self.slots.iter().map(|slot| {
            let relocation = Relocation {
                offset: 0,
                kind: slot.kind,
                symbol: 0,
                addend: slot.addend,
            };
            let symbol = Symbol::new(SymbolName::Named(self.symbols[slot.symbol].name));
            let (kind, mut value) = describe_relocation(&relocation, &[symbol], instruction_set);
            if slot.symbol == 0 {
                value = format!("this file+{:#x}", slot.addend);
            }
            [format!("{:#x}", slot.address), kind, value]
        });
        writeln!(out, "\nslots that the loader fills")?;
        print_table(["address", "type", "from"], &slots.collect::<Vec<_>>(), out)
    }

    pub(crate) fn to_json(&self) -> Json {
        let symbol = |symbol: &DynamicSymbol| json!({ "name": symbol.name, "version": symbol.version, "type": symbol.kind.word(), "value": symbol.value });
        let slots = self.slots.iter().map(|slot| {
            json!({ "address": slot.address, "type": slot.kind, "symbol": self.symbols[slot.symbol].name, "addend": slot.addend })
        });
        json!({
            "interpreter": self.interpreter,
            "soname": self.soname,
            "rpath": self.rpath,
            "needed": self.needed,
            "imports": self.imports().map(symbol).collect::<Json>(),
            "exports": self.exports().map(symbol).collect::<Json>(),
            "slots": slots.collect::<Json>(),
        })
    }
}
