//! The artifact `process`: a program that is ready for its first instruction.

use std::fmt::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use callpipe_asm::object::listing::print_table;
use callpipe_core::{Artifact, Json, Name, Printer, Session};
use callpipe_link::{Executable, embedded};
use callpipe_riscv::isa::{REGISTER_NAMES, reg};
use serde_json::json;

use crate::environment::Environment;
use crate::first_stack::FirstStack;
use crate::hart::Hart;
use crate::linux::{Heap, MappedCode};
use crate::load::Image;
use crate::memory::{MapError, Memory, PAGE_SIZE, Permissions};
use crate::symbols::Symbols;

/// A part of the memory map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// What it is for.
    pub name: &'static str,
    /// Where it is. The whole pages around it are mapped.
    pub addresses: Range<u64>,
    /// What the program may do with it.
    pub permissions: Permissions,
    /// The file that it comes from, as [`Process::files`] numbers them.
    pub file: Option<usize>,
    /// The bytes of that file that it starts with. The rest is zero.
    pub file_bytes: Range<usize>,
}

impl Segment {
    /// A segment that no file fills.
    pub fn zeroed(name: &'static str, addresses: Range<u64>, permissions: Permissions) -> Segment {
        Segment {
            name,
            addresses,
            permissions,
            file: None,
            file_bytes: 0..0,
        }
    }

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

/// A shared object in memory.
pub struct Library {
    /// The ELF file.
    pub file: Executable,
    /// What was added to each of its addresses.
    pub bias: u64,
}

impl Library {
    /// The library that a guest's own loader has mapped some code of.
    pub(crate) fn mapped(code: MappedCode) -> Option<Library> {
        let mut segments = Image::read(&code.file).ok()?.segments.into_iter();
        let segment = segments.find(|segment| {
            segment.file_bytes.start as u64 / PAGE_SIZE == code.offset / PAGE_SIZE
        })?;
        let bias = code
            .address
            .checked_sub(segment.addresses.start / PAGE_SIZE * PAGE_SIZE)?;
        Some(Library {
            file: Executable::foreign("", code.file),
            bias,
        })
    }
}

/// Something that the loader has written into memory: most often, a slot that it has bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// Where.
    pub address: u64,
    /// What.
    pub bytes: Vec<u8>,
    /// What that is, such as `address`, `call` or `copy`.
    pub meaning: &'static str,
    /// The file whose slot it is; `None` in the loader's own segments.
    pub file: Option<usize>,
    /// The symbol that the slot asked for.
    pub symbol: Option<Name>,
    /// The file that had the answer.
    pub definer: Option<usize>,
}

impl Binding {
    pub(crate) fn of_loader(
        address: u64,
        bytes: Vec<u8>,
        meaning: &'static str,
        definer: Option<usize>,
    ) -> Binding {
        Binding {
            address,
            bytes,
            meaning,
            file: None,
            symbol: None,
            definer,
        }
    }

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

/// The description of a process. It is plain data; [`Process::fill`] makes the memory from it.
pub struct Process {
    /// The program.
    pub executable: Executable,
    /// Its path, as `/proc/self/exe` gives it.
    pub path: PathBuf,
    /// What was added to each address of the executable; 0 unless it is position-independent.
    pub bias: u64,
    /// The shared objects, in the order in which symbols are looked for.
    pub libraries: Vec<Library>,
    /// The host files that it may read wherever they are: the program, and what `ld.so` will load.
    pub own_files: Vec<PathBuf>,
    /// The segments, in order.
    pub segments: Vec<Segment>,
    /// What the loader has written over their first contents, in order.
    pub bindings: Vec<Binding>,
    /// The pages that the loader has then made read-only.
    pub read_only: Vec<Range<u64>>,
    /// What is on the stack.
    pub stack: FirstStack,
    /// Where further memory will come from.
    pub heap: Heap,
    /// The registers.
    pub hart: Hart,
    /// What serves its calls, if Linux does not.
    pub environment: Option<Box<dyn Environment>>,
}

impl Process {
    /// The executable and then each library, with what was added to its addresses.
    pub fn files(&self) -> impl Iterator<Item = (&Executable, u64)> {
        let libraries = self
            .libraries
            .iter()
            .map(|library| (&library.file, library.bias));
        [(&self.executable, self.bias)].into_iter().chain(libraries)
    }

    fn file(&self, number: usize) -> &Executable {
        number
            .checked_sub(1)
            .map_or(&self.executable, |library| &self.libraries[library].file)
    }

    /// A file's name without its folder.
    fn file_name(&self, number: Option<usize>) -> String {
        let name = number.and_then(|number| Path::new(&self.file(number).name).file_name());
        name.unwrap_or_default().to_string_lossy().into()
    }

    fn is_c_library(&self, file: Option<usize>) -> bool {
        file.is_some_and(|number| number > 0 && self.file(number).name == embedded::SONAME)
    }

    /// The addresses of the embedded C library's code.
    pub fn library_code(&self) -> impl Iterator<Item = Range<u64>> {
        let linked = self.executable.library.iter().flatten();
        let shared = self
            .segments
            .iter()
            .filter(|segment| self.is_c_library(segment.file));
        linked
            .map(|code| code.start + self.bias..code.end + self.bias)
            .chain(shared.map(|segment| segment.addresses.clone()))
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

    /// Maps the segments into an empty memory and writes their contents.
    pub fn fill(&self, memory: &mut Memory) -> Result<(), MapError> {
        for segment in &self.segments {
            memory.map(segment.pages(), Permissions::READ_WRITE)?;
        }
        let from_file = self.segments.iter().map(|s| {
            (
                s.addresses.start,
                &self.file(s.file.unwrap_or(0)).bytes[s.file_bytes.clone()],
            )
        });
        let bound = self
            .bindings
            .iter()
            .map(|binding| (binding.address, &binding.bytes[..]));
        let on_stack = self
            .stack
            .items
            .iter()
            .map(|item| (item.address, &item.bytes[..]));
        for (address, bytes) in from_file.chain(bound).chain(on_stack) {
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
        self.read_only.iter().try_for_each(|pages| {
            memory.protect(pages.clone(), Permissions::new(true, false, false))
        })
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
