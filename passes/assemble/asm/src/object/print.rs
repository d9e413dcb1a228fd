//! The text and JSON forms of an object.

use std::fmt::{self, Write};

use callpipe_core::{Artifact, Json, Printer, Result, Session};
use serde_json::json;

use super::listing::{
    Labels, Listing, describe_relocation, print_symbols, print_table, symbols_to_json,
};
use super::{Object, Relocation, Section};
use crate::AssemblerService;

impl Object {
    /// The sections worth showing. A view leaves out those that are never loaded.
    fn shown_sections(&self, folds: bool) -> impl Iterator<Item = (usize, &Section)> {
        self.sections
            .iter()
            .enumerate()
            .filter(move |(_, section)| section.size > 0 && (section.name.is_allocated() || !folds))
    }

    fn print_sections(&self, out: &mut Printer) -> fmt::Result {
        let mut labels = Labels::by_section(self.listed_symbols(), self.sections.len());
        for (index, section) in self.shown_sections(out.folds()) {
            let name = section.name;
            writeln!(
                out,
                "\nsection {} ({}, {} bytes, aligned to {})",
                name.name,
                name.describe(),
                section.size,
                section.alignment
            )?;
            Listing {
                section,
                address: 0,
                machine: self.machine,
                symbols: &self.symbols,
            }
            .print(&mut labels[index], &|_| None, out)?;
        }
        Ok(())
    }

    fn print_relocations(&self, out: &mut Printer) -> fmt::Result {
        let instruction_set = AssemblerService::of_artifact(out.target());
        let mut rows: Vec<[String; 4]> = Vec::new();
        for (_, section) in self.shown_sections(out.folds()) {
            for relocation in &section.relocations {
                match rows.last_mut() {
                    Some(row) if instruction_set.is_relaxation_marker(relocation.kind) => {
                        row[3] = "yes".into()
                    }
                    _ => {
                        let (kind, target) =
                            describe_relocation(relocation, &self.symbols, instruction_set);
                        rows.push([
                            format!("{}+{:#x}", section.name.name, relocation.offset),
                            kind,
                            target,
                            String::new(),
                        ]);
                    }
                }
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nrelocation table")?;
        print_table(["place", "type", "symbol", "relaxable"], &rows, out)
    }
}

impl Artifact for Object {
    const KIND: &'static str = "object";
    const EXTENSION: &'static str = "o";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        writeln!(out, "object {}", self.name)?;
        self.print_sections(out)?;
        print_symbols(
            &self.symbols,
            |section| self.sections[section].name.name,
            out,
        )?;
        self.print_relocations(out)
    }

    fn to_json(&self, session: &Session) -> Json {
        let instruction_set = AssemblerService::of_artifact(session.target());
        let relocation = |&Relocation {
                              offset,
                              kind,
                              symbol,
                              addend,
                          }: &Relocation| {
            let kind = instruction_set
                .relocation_name(kind)
                .map_or(json!(kind), Json::from);
            json!({ "offset": offset, "type": kind, "symbol": symbol, "addend": addend })
        };
        let sections = self.sections.iter().map(|section| {
            json!({
                "name": section.name.name,
                "flags": section.name.flag_letters(),
                "size": section.size,
                "alignment": section.alignment,
                "bytes": section.bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
                "relocations": section.relocations.iter().map(relocation).collect::<Json>(),
            })
        });
        json!({ "name": self.name, "sections": sections.collect::<Json>(), "symbols": symbols_to_json(&self.symbols) })
    }

    fn to_file(&self, _: &Session) -> Result<Vec<u8>> {
        self.to_elf()
    }
}
