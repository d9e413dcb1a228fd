//! The artifact `process`: a program that is ready for its first instruction.

mod print;

use std::ops::Range;
use std::path::PathBuf;

use callpipe_core::Name;
use callpipe_guest::memory::{MapError, Memory, PAGE_SIZE, Permissions};
use callpipe_link::{Executable, embedded};
use callpipe_linux::{Heap, MappedCode};
use callpipe_simulator::hart::Hart;

use crate::environment::Environment;
use crate::first_stack::FirstStack;
use crate::image::Image;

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
}

/// A shared object in memory.
#[derive(Clone)]
pub struct Library {
    /// The ELF file.
    pub file: Executable,
    /// What was added to each of its addresses.
    pub bias: u64,
}

impl Library {
    /// The library that a guest's own loader has mapped some code of.
    pub fn mapped(code: MappedCode) -> Option<Library> {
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

    /// A copy, without the environment, that also knows libraries which the program has mapped.
    pub fn with_mapped(&self, code: impl Iterator<Item = MappedCode>) -> Process {
        let mapped = code.filter_map(Library::mapped);
        Process {
            executable: self.executable.clone(),
            path: self.path.clone(),
            bias: self.bias,
            libraries: self.libraries.iter().cloned().chain(mapped).collect(),
            own_files: self.own_files.clone(),
            segments: self.segments.clone(),
            bindings: self.bindings.clone(),
            read_only: self.read_only.clone(),
            stack: self.stack.clone(),
            heap: self.heap.clone(),
            hart: self.hart.clone(),
            environment: None,
        }
    }

    fn file(&self, number: usize) -> &Executable {
        number
            .checked_sub(1)
            .map_or(&self.executable, |library| &self.libraries[library].file)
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
