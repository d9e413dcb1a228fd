//! The text and JSON forms of a process.

use std::fmt::{self, Write};
use std::ops::Range;
use std::path::Path;

use callpipe_asm::object::listing::print_table;
use callpipe_core::{Artifact, Json, Printer, Session};
use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::{REGISTER_NAMES, reg};
use serde_json::json;

use super::{Binding, Process, Segment};
use crate::symbols::Symbols;

impl Segment {
    fn describe(&self) -> String {
        let from_file = self.file_bytes.len() as u64;
        match (
            from_file,
            self.addresses.end - self.addresses.start - from_file,
        ) {
            (0, zeros) => format!("{zeros} zero bytes"),
            (_, 0) => format!("{from_file} bytes from the file"),
            (_, zeros) => format!("{from_file} bytes from the file, then {zeros} zero bytes"),
        }
    }
}

impl Binding {
    fn value(&self, word: usize) -> String {
        match self.bytes.len() {
            0 => "zeros".into(),
            length if length == word && self.meaning != "copy" => {
                format!(
                    "{:#x}",
                    self.bytes
                        .iter()
                        .rev()
                        .fold(0, |value, &byte| value << 8 | u64::from(byte))
                )
            }
            length => format!("{length} bytes"),
        }
    }
}

impl Process {
    /// A file's name without its folder.
    fn file_name(&self, number: Option<usize>) -> String {
        let name = number.and_then(|number| Path::new(&self.file(number).name).file_name());
        name.unwrap_or_default().to_string_lossy().into()
    }

    /// What the C library's code has no say in, which leaves out the addresses in every file.
    fn print_outline(&self, out: &mut Printer) -> fmt::Result {
        let segments = self.segments.iter().map(|segment| {
            let (name, permissions) = (segment.name.to_string(), segment.permissions);
            [name, permissions.to_string(), self.file_name(segment.file)]
        });
        writeln!(out, "\nmemory map")?;
        print_table(
            ["segment", "access", "file"],
            &Vec::from_iter(segments),
            out,
        )?;
        let strings = (self.stack.items.iter()).filter(|item| item.value.starts_with('"'));
        let strings = strings.map(|item| [item.name.clone(), item.value.clone()]);
        writeln!(out, "\nfirst stack")?;
        print_table(["string", "value"], &Vec::from_iter(strings), out)
    }

    fn print_libraries(&self, out: &mut Printer) -> fmt::Result {
        if !self.libraries.is_empty() {
            let rows = self
                .files()
                .map(|(file, bias)| [format!("{bias:#x}"), file.name.clone()]);
            writeln!(out, "\nfiles, in the order in which symbols are looked for")?;
            print_table(["moved by", "file"], &rows.collect::<Vec<_>>(), out)?;
        }
        if self.bindings.is_empty() {
            return Ok(());
        }
        let (folded, shown): (Vec<_>, Vec<_>) = self
            .bindings
            .iter()
            .partition(|binding| out.folds() && self.is_c_library(binding.file));
        let row = |binding: &Binding| {
            let is_missing = binding.symbol.is_some() && binding.definer.is_none();
            [
                format!("{:#x}", binding.address),
                binding
                    .file
                    .map_or("(loader)".into(), |file| self.file_name(Some(file))),
                binding.meaning.into(),
                binding
                    .symbol
                    .map_or_else(String::new, |name| name.to_string()),
                binding.value(self.hart.xlen.bits() as usize / 8),
                if is_missing {
                    "nowhere: it is optional".into()
                } else {
                    self.file_name(binding.definer)
                },
            ]
        };
        writeln!(out, "\nslots bound")?;
        print_table(
            ["address", "in", "for", "symbol", "value", "found in"],
            &shown.into_iter().map(row).collect::<Vec<_>>(),
            out,
        )?;
        if !folded.is_empty() {
            writeln!(out, "  and {} in the C library", folded.len())?;
        }
        for Range { start, end } in &self.read_only {
            writeln!(out, "  then {start:#x}-{end:#x} is made read-only")?;
        }
        Ok(())
    }
}

impl Artifact for Process {
    const KIND: &'static str = "process";

    fn print(&self, out: &mut Printer) -> fmt::Result {
        let Process {
            executable,
            hart,
            heap,
            ..
        } = self;
        let digits = (Memory::size_for(hart.xlen.bits()) - 1).ilog(16) as usize + 1;
        write!(out, "process {} (RV{})", executable.name, hart.xlen.bits())?;
        match &self.environment {
            Some(environment) => writeln!(out, " for {}", environment.name())?,
            None => writeln!(out)?,
        }
        if out.is_snapshot() && self.library_code().next().is_some() {
            return self.print_outline(out);
        }
        let is_linux = self.environment.is_none();

        let segments = self.segments.iter().map(|segment| {
            let (Range { start, end }, permissions) = (segment.pages(), segment.permissions);
            let file = segment.file.filter(|_| !self.libraries.is_empty());
            let owner = file.map_or_else(String::new, |_| format!(" of {}", self.file_name(file)));
            (
                start,
                format!(
                    "-{end:0digits$x}  {permissions}  {}{owner}: {}",
                    segment.name,
                    segment.describe()
                ),
            )
        });
        let growing = [
            (heap.start, "heap: grows upwards with brk"),
            (heap.mappings_top, "mappings: grow downwards with mmap"),
        ];
        let growing =
            growing.map(|(address, what)| (address, format!(" {:digits$}       {what}", "")));
        let growing = growing.into_iter().take(if is_linux { 2 } else { 1 });
        let mut rows: Vec<_> = segments.chain(growing).collect();
        rows.sort_by_key(|row| row.0);
        writeln!(out, "\nmemory map")?;
        for (address, rest) in rows {
            writeln!(out, "  {address:0digits$x}{rest}")?;
        }

        self.print_libraries(out)?;

        if !self.stack.items.is_empty() {
            writeln!(out, "\nfirst stack")?;
            self.stack.print(out, digits)?;
        }

        writeln!(out, "\nregisters")?;
        let symbols = Symbols::of(self);
        let entry = symbols.name_at(hart.pc).unwrap_or("the entry point");
        writeln!(out, "  pc  {:0digits$x}  {entry}", hart.pc)?;
        for number in (1..32).filter(|&number| hart.register(number) != 0) {
            let meaning = if !is_linux {
                ""
            } else if number == reg::SP {
                "  points at argc"
            } else if number == reg::TP {
                "  points at the thread-local variables"
            } else if number == reg::A0 {
                "  points at the lists of constructors and destructors"
            } else {
                ""
            };
            writeln!(
                out,
                "  {:<3} {:0digits$x}{meaning}",
                REGISTER_NAMES[usize::from(number)],
                hart.register(number)
            )?;
        }
        writeln!(out, "  all others are 0")
    }

    fn to_json(&self, _: &Session) -> Json {
        let segments = self.segments.iter().map(|segment| {
            json!({
                "name": segment.name,
                "start": segment.addresses.start,
                "end": segment.addresses.end,
                "permissions": segment.permissions.to_string(),
                "file": segment.file,
                "file_offset": segment.file_bytes.start,
                "file_size": segment.file_bytes.len(),
            })
        });
        let stack = self.stack.items.iter();
        let stack = stack
            .map(|item| json!({ "address": item.address, "name": item.name, "value": item.value }));
        let registers = (0..)
            .zip(REGISTER_NAMES)
            .map(|(number, name)| (name, self.hart.register(number)));
        let files = self
            .files()
            .map(|(file, bias)| json!({ "name": file.name, "bias": bias }));
        let bindings = self.bindings.iter().map(|binding| {
            json!({
                "address": binding.address,
                "file": binding.file,
                "meaning": binding.meaning,
                "symbol": binding.symbol,
                "bytes": binding.bytes,
                "definer": binding.definer,
            })
        });
        json!({
            "name": self.executable.name,
            "xlen": self.hart.xlen.bits(),
            "segments": Json::from_iter(segments),
            "files": Json::from_iter(files),
            "bindings": Json::from_iter(bindings),
            "heap_start": self.heap.start,
            "mappings_top": self.heap.mappings_top,
            "stack": Json::from_iter(stack),
            "registers": Json::from_iter([("pc", self.hart.pc)].into_iter().chain(registers)),
        })
    }
}
