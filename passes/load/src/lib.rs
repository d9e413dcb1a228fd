//! The pass `load`: what an operating system does between `execve` and the first instruction.
//!
//! It reads the program headers, which say what goes where in memory, adds a stack with the
//! arguments, and sets the two registers that a program may rely on: `pc` and `sp`. A dynamic
//! program also needs its libraries mapped and its slots bound. One that uses glibc names `ld.so`
//! for that, and for one that uses the embedded library this pass does it.
//!
//! The result is a [`Process`]. [`Symbols`] and [`SourceMap`] lead from its addresses back to the source.

mod bind;
mod dynamic;
mod environment;
mod first_stack;
mod image;
mod libraries;
mod process;
mod source_map;
mod space;
mod symbols;

use std::ops::Range;
use std::path::{Path, PathBuf};

use callpipe_core::{
    About, Context, Error, Guest, NoOptions, Pass, Registration, Result, register,
};
use callpipe_guest::memory::{ADDRESS_SPACE, PAGE_SIZE};
use callpipe_link::{Executable, embedded};
use callpipe_linux::{Heap, USER_ID, random_bytes};
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::{Extension, Isa, Xlen, reg};
use callpipe_simulator::hart::Hart;

pub use environment::{Environment, Simulator, Verdict};
pub use first_stack::{FirstStack, StackItem};
use image::Image;
pub use libraries::{library_files, program_path};
pub use process::{Binding, Library, Process, Segment};
pub use source_map::SourceMap;
use space::Space;
pub use symbols::Symbols;

/// The single-letter extensions, as the bits of `AT_HWCAP`.
const EXTENSIONS: &[u8] = b"imafdc";

/// Where the things go that an executable does not place itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The address above the stack.
    pub stack_top: u64,
    /// The size of the stack.
    pub stack_size: u64,
    /// The address from which `mmap` works downwards.
    pub mappings_top: u64,
    /// The address of a position-independent executable.
    pub movable_base: u64,
}

impl Layout {
    /// Linux's arrangement, without its randomness.
    pub fn linux(xlen: Xlen) -> Layout {
        // On RV32 that leaves the upper half to `mmap`, for when the lower is full.
        Layout::below(if xlen == Xlen::Rv32 {
            1 << 31
        } else {
            ADDRESS_SPACE
        })
    }

    /// The same with the stack and the mappings `distance` lower.
    pub fn shifted(self, distance: u64) -> Layout {
        Layout {
            stack_top: self.stack_top - distance,
            mappings_top: self.mappings_top - distance,
            ..self
        }
    }

    /// Linux's arrangement of the addresses below `top`.
    pub fn below(top: u64) -> Layout {
        const STACK_SIZE: u64 = 8 << 20;
        // As wide as Linux's least gap, so that even a huge frame overflows into nothing.
        const GAP: u64 = 128 << 20;
        Layout {
            stack_top: top - PAGE_SIZE,
            stack_size: STACK_SIZE,
            mappings_top: top - GAP,
            movable_base: 0x40_0000,
        }
    }
}

/// Builds a process from an executable.
pub struct Load;

register!(Registration::pass::<Load>());

impl Pass for Load {
    const ABOUT: About = About::new(
        "load",
        "Lays out a program's memory, its first stack and its registers.",
    )
    .only_for("riscv");
    type In = Executable;
    type Out = Process;
    type Options = NoOptions;

    fn run(executable: Executable, _: &NoOptions, cx: &Context) -> Result<Process> {
        load(executable, cx.guest(), Layout::linux, Some(cx), None)
    }
}

/// What a process starts with, besides its segments and its stack.
#[derive(Default)]
struct Start {
    pc: u64,
    registers: Vec<(u8, u64)>,
    interpreter_base: u64,
    libraries: Vec<Library>,
    bindings: Vec<Binding>,
    read_only: Vec<Range<u64>>,
    own_files: Vec<PathBuf>,
}

fn cannot_load(name: &str, why: String) -> Error {
    Error::new(format!("cannot load `{name}`: {why}"))
}

impl Process {
    /// Loads a static ELF executable, with the layout for its register width.
    pub fn load(
        executable: Executable,
        guest: &Guest,
        layout: impl Fn(Xlen) -> Layout,
    ) -> Result<Process> {
        load(executable, guest, layout, None, None)
    }

    /// Loads the program of an `execve`, with the libraries that the guest `can_read`.
    pub fn for_execve(
        executable: Executable,
        [arguments, environment]: [&[Vec<u8>]; 2],
        can_read: &mut dyn FnMut(&Path) -> bool,
        cx: &Context,
    ) -> Result<Process> {
        let refuse = |why| cannot_load(&executable.name, why);
        let image = Image::read(&executable.bytes).map_err(refuse)?;
        let files = match (image.interpreter.as_deref(), &cx.guest().sysroot) {
            (Some(embedded::LOADER), _) => {
                Vec::from_iter(library_files(&executable, cx)?.into_iter().map(|it| it.1))
            }
            (Some(path), Some(root)) => vec![root.join(path.trim_start_matches('/'))],
            _ => Vec::new(),
        };
        if let Some(file) = files.iter().find(|file| !can_read(file)) {
            return Err(refuse(format!(
                "`{}` is outside the sandbox",
                file.display()
            )));
        }
        let strings = [arguments, environment].map(|list| list.iter().map(Vec::as_slice).collect());
        load(
            executable,
            cx.guest(),
            Layout::linux,
            Some(cx),
            Some(strings),
        )
    }
}

/// Only with a context can it read the libraries of a dynamic program. `strings` are the arguments
/// and the environment, if not those of `guest`.
fn load(
    executable: Executable,
    guest: &Guest,
    layout: impl Fn(Xlen) -> Layout,
    cx: Option<&Context>,
    strings: Option<[Vec<&[u8]>; 2]>,
) -> Result<Process> {
    let refuse = |why| cannot_load(&executable.name, why);
    let image = Image::read(&executable.bytes).map_err(refuse)?;
    let layout = layout(image.xlen);
    let bias = image
        .movable_by
        .map_or(0, |step| layout.movable_base.next_multiple_of(step));
    let mut space = Space::new(image.xlen, &layout, image.stack_permissions);
    space.map_at(&image, 0, bias).map_err(refuse)?;
    let heap = Heap {
        start: (bias + image.end()).next_multiple_of(PAGE_SIZE),
        mappings_top: layout.mappings_top,
        stack_size: layout.stack_size,
        limit_stops: false,
    };

    let (entry, mut headers) = (bias.wrapping_add(image.entry), image.headers);
    headers[0] = headers[0].wrapping_add(bias);
    let mut start = Start {
        pc: entry,
        ..Start::default()
    };
    match (image.interpreter.clone().as_deref(), cx) {
        (None, _) => {}
        (Some(_), None) => {
            return Err(refuse(
                "it is dynamically linked; link it with `-static`".into(),
            ));
        }
        (Some(embedded::LOADER), Some(cx)) => {
            dynamic::with_libraries(&executable, image, bias, &mut space, &mut start, cx)?
        }
        (Some(path), Some(cx)) => {
            dynamic::with_interpreter(&executable, path, &mut space, &mut start, cx)?
        }
    }
    let addresses = [entry, start.interpreter_base];
    // The count of a program that chooses its code by `AT_HWCAP` should follow `--march`.
    let isa = cx.and_then(|cx| cx.target().march.parse::<Isa>().ok());
    let vectors = isa
        .is_some_and(|isa| isa.has(Extension::V))
        .then_some(&b'v');
    let capabilities = (EXTENSIONS.iter().chain(vectors)).map(|letter| 1 << (letter - b'a'));
    let strings = strings.unwrap_or_else(|| {
        let given = guest
            .arguments
            .iter()
            .map(|argument| argument.as_encoded_bytes());
        let environment = guest
            .environment
            .iter()
            .map(|entry| entry.as_encoded_bytes());
        let arguments = [executable.name.as_bytes()].into_iter().chain(given);
        [arguments.collect(), environment.collect()]
    });
    let stack = first_stack(
        strings,
        guest,
        &layout,
        space.word(),
        headers,
        addresses,
        capabilities.sum(),
    )
    .map_err(refuse)?;

    let mut hart = Hart::new(space.xlen, start.pc);
    if let Some(cx) = cx {
        hart.custom = CustomSet::at_width(cx.target(), space.xlen.bits());
    }
    for (number, value) in start
        .registers
        .into_iter()
        .chain([(reg::SP, stack.pointer())])
    {
        hart.set_register(number, value);
    }
    let path = libraries::program_path(&executable, guest);
    start
        .own_files
        .extend(executable.is_foreign().then(|| path.clone()));
    space
        .segments
        .sort_by_key(|segment| segment.addresses.start);
    Ok(Process {
        executable,
        path,
        bias,
        libraries: start.libraries,
        own_files: start.own_files,
        segments: space.segments,
        bindings: start.bindings,
        read_only: start.read_only,
        stack,
        heap,
        hart,
        environment: None,
    })
}

fn first_stack(
    [arguments, environment]: [Vec<&[u8]>; 2],
    guest: &Guest,
    layout: &Layout,
    word: u64,
    headers: [u64; 3],
    [entry, interpreter_base]: [u64; 2],
    capabilities: u64,
) -> Result<FirstStack, String> {
    let user = USER_ID.into();
    let auxiliary = [
        ("AT_PHDR", 3, headers[0]),
        ("AT_PHENT", 4, headers[1]),
        ("AT_PHNUM", 5, headers[2]),
        ("AT_PAGESZ", 6, PAGE_SIZE),
        ("AT_BASE", 7, interpreter_base),
        ("AT_FLAGS", 8, 0),
        ("AT_ENTRY", 9, entry),
        ("AT_UID", 11, user),
        ("AT_EUID", 12, user),
        ("AT_GID", 13, user),
        ("AT_EGID", 14, user),
        ("AT_HWCAP", 16, capabilities),
        ("AT_CLKTCK", 17, 100),
        ("AT_SECURE", 23, 0),
    ];
    let mut random = [0; 16];
    random_bytes(&mut random, guest.repeatable, 0).map_err(|error| error.to_string())?;
    // Linux too lets the arguments have a quarter of the stack.
    let room = layout.stack_size / 4;
    FirstStack::new(
        layout.stack_top,
        room,
        word,
        &arguments,
        &environment,
        &auxiliary,
        random,
    )
    .ok_or_else(|| format!("its arguments and environment take more than {room} bytes"))
}
