//! The artifact `process`: a program that is ready for its first instruction.

use std::fmt::{self, Write};
use std::ops::Range;

use callpipe_core::{Artifact, Json, Printer, Session};
use callpipe_link::Executable;
use callpipe_riscv::isa::{REGISTER_NAMES, reg};
use serde_json::json;

use crate::backtrace::Symbols;
use crate::first_stack::FirstStack;
use crate::hart::Hart;
use crate::linux::Heap;
use crate::memory::{MapError, Memory, PAGE_SIZE, Permissions};

/// A part of the memory map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// What it is for.
    pub name: &'static str,
    /// Where it is. The whole pages around it are mapped.
    pub addresses: Range<u64>,
    /// What the program may do with it.
    pub permissions: Permissions,
    /// The bytes of the executable that it starts with. The rest is zero.
    pub file_bytes: Range<usize>,
}

impl Segment {
    /// The pages that hold it.
    pub fn pages(&self) -> Range<u64> {
        let Range { start, end } = self.addresses;
        start - start % PAGE_SIZE..end.next_multiple_of(PAGE_SIZE)
    }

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

/// The description of a process. It is plain data; [`Process::fill`] makes the memory from it.
pub struct Process {
    /// The program.
    pub executable: Executable,
    /// What was added to each address of the executable; 0 unless it is position-independent.
    pub bias: u64,
    /// The executable's segments in order, and then the stack.
    pub segments: Vec<Segment>,
    /// What is on the stack.
    pub stack: FirstStack,
    /// Where further memory will come from.
    pub heap: Heap,
    /// The registers.
    pub hart: Hart,
}

impl Process {
    /// Maps the segments into an empty memory and writes their contents.
    pub fn fill(&self, memory: &mut Memory) -> Result<(), MapError> {
        for segment in &self.segments {
            memory.map(segment.pages(), Permissions::READ_WRITE)?;
        }
        let from_file = self.segments.iter().map(|s| {
            (
                s.addresses.start,
                &self.executable.bytes[s.file_bytes.clone()],
            )
        });
        let on_stack = self
            .stack
            .items
            .iter()
            .map(|item| (item.address, &item.bytes[..]));
        for (address, bytes) in from_file.chain(on_stack) {
            memory
                .write_fresh(address, bytes)
                .map_err(|_| MapError::BadRange)?;
        }
        // A page that segments share allows what any of them does.
        let mut last_page = (0..0, Permissions::NONE);
        for segment in &self.segments {
            let (pages, mut permissions) = (segment.pages(), segment.permissions);
            memory.protect(pages.clone(), permissions)?;
            if last_page.0.contains(&pages.start) {
                memory.protect(last_page.0.clone(), last_page.1 | permissions)?;
                if last_page.0.end == pages.end {
                    permissions = permissions | last_page.1;
                }
            }
            last_page = (pages.end - PAGE_SIZE..pages.end, permissions);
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
        writeln!(out, "process {} (RV{})", executable.name, hart.xlen.bits())?;

        let segments = self.segments.iter().map(|segment| {
            let (Range { start, end }, permissions) = (segment.pages(), segment.permissions);
            (
                start,
                format!(
                    "-{end:0digits$x}  {permissions}  {}: {}",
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
        let mut rows: Vec<_> = segments.chain(growing).collect();
        rows.sort_by_key(|row| row.0);
        writeln!(out, "\nmemory map")?;
        for (address, rest) in rows {
            writeln!(out, "  {address:0digits$x}{rest}")?;
        }

        writeln!(out, "\nfirst stack")?;
        self.stack.print(out, digits)?;

        writeln!(out, "\nregisters")?;
        let symbols = Symbols::of(self);
        let entry = symbols.name_at(hart.pc).unwrap_or("the entry point");
        writeln!(out, "  pc  {:0digits$x}  {entry}", hart.pc)?;
        for number in (1..32).filter(|&number| hart.register(number) != 0) {
            let meaning = if number == reg::SP {
                "  points at argc"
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
        json!({
            "name": self.executable.name,
            "xlen": self.hart.xlen.bits(),
            "segments": Json::from_iter(segments),
            "heap_start": self.heap.start,
            "mappings_top": self.heap.mappings_top,
            "stack": Json::from_iter(stack),
            "registers": Json::from_iter([("pc", self.hart.pc)].into_iter().chain(registers)),
        })
    }
}
