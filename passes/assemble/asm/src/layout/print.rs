//! The text and JSON forms of a layout.

use std::fmt::{self, Write};

use callpipe_core::{Artifact, Json, Printer, Session};
use serde_json::json;

use super::{Content, Item, Layout};
use crate::assembly::print::{Spelled, data_directive, write_bytes};
use crate::object::listing::{Labels, print_symbols, symbols_to_json};
use crate::{AssemblerService, InstructionSet};

impl Layout {
    /// The items of a section that take up room, each with its text.
    fn lines<'a>(
        &'a self,
        section: usize,
        instruction_set: &'a dyn InstructionSet,
    ) -> impl Iterator<Item = (&'a Item, String)> {
        let items = (0..).zip(&self.parts).flat_map(move |(chunk, part)| {
            let runs = part.runs.iter().filter(move |run| run.section == section);
            runs.flat_map(move |run| &part.items[run.items.clone()])
                .map(move |item| (chunk, part, item))
        });
        items.filter_map(move |(chunk, part, item)| {
            let spell = |value| Spelled {
                value,
                chunk,
                expressions: &part.expressions,
            };
            let mut text = String::new();
            let written = match item.content {
                Content::Fill { size: 0, .. } | Content::Nops { size: 0, .. } => return None,
                Content::Instruction(ref instruction) => {
                    instruction_set.print(instruction, spell(instruction.value), &mut text)
                }
                Content::Relocated { kind, value } => {
                    let (directive, suffix) = instruction_set.relocation_directive(kind);
                    write!(text, "{directive} {}{suffix}", spell(value))
                }
                Content::Bytes(span) => {
                    write_bytes(&mut text, span.of(&part.bytes), "\n           ")
                }
                Content::Data { size, value } => write!(
                    text,
                    "{} {}",
                    data_directive(instruction_set, size),
                    spell(value)
                ),
                Content::Term {
                    size,
                    term,
                    is_relative,
                } => {
                    let name = |symbol: u32| self.symbols.entries[symbol as usize].name;
                    let less = match term.minus {
                        0 if is_relative => " - .".into(),
                        0 => String::new(),
                        minus => format!(" - {}", name(minus)),
                    };
                    let directive = data_directive(instruction_set, size);
                    write!(text, "{directive} {}{less}", name(term.plus))
                }
                Content::Leb128 {
                    is_signed, value, ..
                } => write!(
                    text,
                    ".{}leb128 {}",
                    if is_signed { 's' } else { 'u' },
                    spell(value)
                ),
                Content::Fill { size, byte: 0 } => write!(text, ".zero   {size}"),
                Content::Fill { size, byte } => write!(text, ".space  {size}, {byte}"),
                Content::Nops {
                    size,
                    is_relaxable: false,
                } => write!(text, "({size} bytes of no-ops)"),
                Content::Nops {
                    size,
                    is_relaxable: true,
                } => write!(text, "({size} bytes of no-ops, which the linker trims)"),
            };
            written.expect("writing to a string cannot fail");
            Some((item, text))
        })
    }
}

impl Artifact for Layout {
    const KIND: &'static str = "layout";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        let instruction_set = AssemblerService::of_artifact(out.target());
        writeln!(out, "layout of {}", self.name)?;
        let mut labels = Labels::by_section(self.symbols.entries.iter(), self.sections.len());
        for (index, section) in self
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.size > 0)
        {
            let name = section.name;
            writeln!(
                out,
                "\nsection {} ({}, {} bytes, aligned to {})",
                name.name,
                name.describe(),
                section.size,
                section.alignment
            )?;
            for (item, text) in self.lines(index, instruction_set) {
                labels[index].print_up_to(item.offset.into(), out)?;
                out.mark(item.origin);
                writeln!(out, "    {:04x}   {text}", item.offset)?;
            }
            out.mark(callpipe_core::Origin::NONE);
        }
        print_symbols(
            &self.symbols.entries,
            |section| self.sections[section].name.name,
            out,
        )
    }

    fn to_json(&self, session: &Session) -> Json {
        let instruction_set = AssemblerService::of_artifact(session.target());
        let sections = self.sections.iter().enumerate().map(|(index, section)| {
            let items = self
                .lines(index, instruction_set)
                .map(|(item, text)| json!({ "offset": item.offset, "text": text }));
            json!({
                "name": section.name.name,
                "flags": section.name.flag_letters(),
                "size": section.size,
                "alignment": section.alignment,
                "items": items.collect::<Json>(),
            })
        });
        json!({ "name": self.name, "sections": sections.collect::<Json>(), "symbols": symbols_to_json(&self.symbols.entries) })
    }
}
