//! The pass `load`: what an operating system does between `execve` and the first instruction.
//!
//! It reads the program headers, which say what goes where in memory, adds a stack with the
//! arguments, and sets the two registers that a program may rely on: `pc` and `sp`.

use std::os::unix::ffi::OsStrExt;

use callpipe_core::{
    About, Context, Error, Guest, NoOptions, Pass, Registration, Result, register,
};
use callpipe_link::Executable;
use callpipe_riscv::isa::{Xlen, reg};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{FileKind, LittleEndian as LE, elf};

use crate::first_stack::FirstStack;
use crate::hart::Hart;
use crate::linux::{Heap, USER_ID, random_bytes};
use crate::memory::{Memory, PAGE_SIZE, Permissions};
use crate::process::{Process, Segment};

/// Real programs have fewer than ten.
const MAX_SEGMENTS: usize = 256;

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
        const STACK_SIZE: u64 = 8 << 20;
        // As wide as Linux's least gap, so that even a huge frame overflows into nothing.
        const GAP: u64 = 128 << 20;
        // On RV32 that leaves the upper half to `mmap`, for when the lower is full.
        let top = if xlen == Xlen::Rv32 {
            1 << 31
        } else {
            Memory::size_for(64)
        };
        let stack_top = top - PAGE_SIZE;
        Layout {
            stack_top,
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
        Process::load(executable, cx.guest(), Layout::linux)
    }
}

/// What the ELF file asks for, at its final addresses.
struct Image {
    xlen: Xlen,
    layout: Layout,
    bias: u64,
    entry: u64,
    segments: Vec<Segment>,
    /// The address, the entry size and the number of the program headers.
    headers: [u64; 3],
    stack_permissions: Permissions,
}

impl Process {
    /// Loads a static ELF executable, with the layout for its register width.
    pub fn load(
        executable: Executable,
        guest: &Guest,
        layout: impl Fn(Xlen) -> Layout,
    ) -> Result<Process> {
        let refuse = |why: String| Error::new(format!("cannot load `{}`: {why}", executable.name));
        let bytes = &executable.bytes[..];
        let image = match FileKind::parse(bytes) {
            Ok(FileKind::Elf32) => {
                read_image::<elf::FileHeader32<LE>>(bytes, Xlen::Rv32, layout(Xlen::Rv32))
            }
            Ok(FileKind::Elf64) => {
                read_image::<elf::FileHeader64<LE>>(bytes, Xlen::Rv64, layout(Xlen::Rv64))
            }
            _ => Err("it is not an ELF file".into()),
        };
        let Image {
            xlen,
            layout,
            bias,
            entry,
            mut segments,
            headers,
            stack_permissions,
        } = image.map_err(refuse)?;

        let mut arguments = vec![executable.name.as_bytes()];
        arguments.extend(guest.arguments.iter().map(|argument| argument.as_bytes()));
        let environment: Vec<_> = guest
            .environment
            .iter()
            .map(|entry| entry.as_bytes())
            .collect();
        let user = USER_ID.into();
        let auxiliary = [
            ("AT_PHDR", 3, headers[0]),
            ("AT_PHENT", 4, headers[1]),
            ("AT_PHNUM", 5, headers[2]),
            ("AT_PAGESZ", 6, PAGE_SIZE),
            ("AT_BASE", 7, 0),
            ("AT_FLAGS", 8, 0),
            ("AT_ENTRY", 9, entry),
            ("AT_UID", 11, user),
            ("AT_EUID", 12, user),
            ("AT_GID", 13, user),
            ("AT_EGID", 14, user),
            (
                "AT_HWCAP",
                16,
                EXTENSIONS.iter().map(|letter| 1 << (letter - b'a')).sum(),
            ),
            ("AT_CLKTCK", 17, 100),
            ("AT_SECURE", 23, 0),
        ];
        let mut random = [0; 16];
        random_bytes(&mut random, guest.repeatable, 0)
            .map_err(|error| refuse(error.to_string()))?;
        // Linux too lets the arguments have a quarter of the stack.
        let (word, room) = (u64::from(xlen.bits() / 8), layout.stack_size / 4);
        let stack = FirstStack::new(
            layout.stack_top,
            room,
            word,
            &arguments,
            &environment,
            &auxiliary,
            random,
        )
        .ok_or_else(|| {
            refuse(format!(
                "its arguments and environment take more than {room} bytes"
            ))
        })?;

        let heap = Heap {
            start: segments
                .iter()
                .map(|segment| segment.pages().end)
                .max()
                .unwrap_or(0),
            mappings_top: layout.mappings_top,
            stack_size: layout.stack_size,
            limit_stops: false,
        };
        segments.push(Segment {
            name: "stack",
            addresses: layout.stack_top - layout.stack_size..layout.stack_top,
            permissions: stack_permissions,
            file_bytes: 0..0,
        });
        let mut hart = Hart::new(xlen, entry);
        hart.set_register(reg::SP, stack.pointer());
        Ok(Process {
            executable,
            bias,
            segments,
            stack,
            heap,
            hart,
        })
    }
}

fn read_image<Header: FileHeader<Endian = LE>>(
    bytes: &[u8],
    xlen: Xlen,
    layout: Layout,
) -> Result<Image, String> {
    let damaged = |error: object::Error| format!("it is damaged ({error})");
    let header = Header::parse(bytes).map_err(damaged)?;
    if !header.is_little_endian() || header.e_machine(LE) != elf::EM_RISCV {
        return Err("it is not a program for little-endian RISC-V".into());
    }
    let bias = match header.e_type(LE) {
        elf::ET_EXEC => 0,
        elf::ET_DYN => layout.movable_base,
        _ => return Err("it is not an executable".into()),
    };
    let program_headers = header.program_headers(LE, bytes).map_err(damaged)?;
    let headers_offset: u64 = header.e_phoff(LE).into();
    let mut image = Image {
        xlen,
        bias,
        entry: bias.wrapping_add(header.e_entry(LE).into()),
        segments: Vec::new(),
        headers: [
            0,
            header.e_phentsize(LE).into(),
            program_headers.len() as u64,
        ],
        stack_permissions: Permissions::READ_WRITE,
        layout,
    };
    for program_header in program_headers {
        let flags = program_header.p_flags(LE);
        let permissions = Permissions::new(
            flags.contains(elf::PF_R),
            flags.contains(elf::PF_W),
            flags.contains(elf::PF_X),
        );
        let size: u64 = program_header.p_memsz(LE).into();
        match program_header.p_type(LE) {
            elf::PT_INTERP => return Err("it is dynamically linked; link it with `-static`".into()),
            elf::PT_GNU_STACK => image.stack_permissions = permissions | Permissions::READ_WRITE,
            elf::PT_LOAD if size > 0 => {
                let start = bias.saturating_add(program_header.p_vaddr(LE).into());
                let (offset, file_size) = program_header.file_range(LE);
                if file_size > size || program_header.data(LE, bytes).is_err() {
                    return Err(format!(
                        "it is damaged (the segment at {start:#x} lies outside the file)"
                    ));
                }
                let segment = Segment {
                    name: segment_name(permissions),
                    addresses: start..start.saturating_add(size),
                    permissions,
                    file_bytes: if file_size == 0 {
                        0..0
                    } else {
                        offset as usize..(offset + file_size) as usize
                    },
                };
                check_placement(&segment, &image)?;
                if let Some(within) = headers_offset
                    .checked_sub(offset)
                    .filter(|&within| within < file_size)
                {
                    image.headers[0] = start + within;
                }
                image.segments.push(segment);
            }
            _ => {}
        }
    }
    if image.segments.is_empty() {
        return Err("it has nothing to load".into());
    }
    if !image.entry.is_multiple_of(2) {
        return Err(format!(
            "its entry point {:#x} is an odd address",
            image.entry
        ));
    }
    image
        .segments
        .sort_by_key(|segment| segment.addresses.start);
    Ok(image)
}

fn segment_name(permissions: Permissions) -> &'static str {
    if permissions.contains(Permissions::EXECUTE) {
        "text"
    } else if permissions.contains(Permissions::WRITE) {
        "data"
    } else {
        "read-only data"
    }
}

fn check_placement(segment: &Segment, image: &Image) -> Result<(), String> {
    let (addresses, layout) = (&segment.addresses, &image.layout);
    let stack = layout.stack_top - layout.stack_size..layout.stack_top;
    let mut taken = image
        .segments
        .iter()
        .map(|other| &other.addresses)
        .chain([&stack]);
    let problem = if image.segments.len() == MAX_SEGMENTS {
        return Err(format!("it has more than {MAX_SEGMENTS} segments"));
    } else if addresses.end > Memory::size_for(image.xlen.bits()) - PAGE_SIZE {
        "ends beyond the address space"
    } else if taken.any(|other| other.start < addresses.end && addresses.start < other.end) {
        "overlaps another, or the stack"
    } else {
        return Ok(());
    };
    Err(format!("the segment at {:#x} {problem}", addresses.start))
}
