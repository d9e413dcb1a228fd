//! Reads the program headers of an ELF file, which say what goes where in memory.

use std::ops::Range;

use callpipe_guest::memory::{PAGE_SIZE, Permissions};
use callpipe_riscv::isa::Xlen;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{FileKind, LittleEndian as LE, elf};

use crate::process::Segment;

/// Real programs have fewer than ten.
const MAX_SEGMENTS: usize = 256;

/// The first contents of a file's thread-local variables.
pub(super) struct ThreadImage {
    /// The addresses of those that are not zero.
    pub contents: Range<u64>,
    pub size: u64,
    pub alignment: u64,
}

/// What a file asks for, at the addresses that it was linked for.
pub(crate) struct Image {
    pub(super) xlen: Xlen,
    /// Whether it may be loaded elsewhere, and if so, by a multiple of what it may move.
    pub(super) movable_by: Option<u64>,
    pub(super) entry: u64,
    pub segments: Vec<Segment>,
    /// The address, the entry size and the number of the program headers.
    pub(super) headers: [u64; 3],
    pub(super) stack_permissions: Permissions,
    pub(super) interpreter: Option<String>,
    pub(super) thread_image: Option<ThreadImage>,
    /// What only the loader needs to write.
    pub(super) relro: Range<u64>,
}

impl Image {
    pub fn read(bytes: &[u8]) -> Result<Image, String> {
        match FileKind::parse(bytes) {
            Ok(FileKind::Elf32) => read::<elf::FileHeader32<LE>>(bytes, Xlen::Rv32),
            Ok(FileKind::Elf64) => read::<elf::FileHeader64<LE>>(bytes, Xlen::Rv64),
            _ => Err("it is not an ELF file".into()),
        }
    }

    /// The address after its last byte.
    pub(super) fn end(&self) -> u64 {
        self.segments
            .iter()
            .map(|segment| segment.addresses.end)
            .max()
            .unwrap_or(0)
    }
}

fn read<Header: FileHeader<Endian = LE>>(bytes: &[u8], xlen: Xlen) -> Result<Image, String> {
    let damaged = |error: object::Error| format!("it is damaged ({error})");
    let header = Header::parse(bytes).map_err(damaged)?;
    if header.e_machine(LE) == elf::EM_X86_64 {
        return Err("it is a program for x86-64, which the pipeline `x86-64` runs".into());
    } else if !header.is_little_endian() || header.e_machine(LE) != elf::EM_RISCV {
        return Err("it is not a program for little-endian RISC-V".into());
    }
    let movable_by = match header.e_type(LE) {
        elf::ET_EXEC => None,
        elf::ET_DYN => Some(PAGE_SIZE),
        _ => return Err("it is not an executable".into()),
    };
    let program_headers = header.program_headers(LE, bytes).map_err(damaged)?;
    let headers_offset: u64 = header.e_phoff(LE).into();
    let mut image = Image {
        xlen,
        movable_by,
        entry: header.e_entry(LE).into(),
        segments: Vec::new(),
        headers: [
            0,
            header.e_phentsize(LE).into(),
            program_headers.len() as u64,
        ],
        stack_permissions: Permissions::READ_WRITE,
        interpreter: None,
        thread_image: None,
        relro: 0..0,
    };
    for program_header in program_headers {
        let flags = program_header.p_flags(LE);
        let permissions = Permissions::new(
            flags.contains(elf::PF_R),
            flags.contains(elf::PF_W),
            flags.contains(elf::PF_X),
        );
        let (start, size): (u64, u64) = (
            program_header.p_vaddr(LE).into(),
            program_header.p_memsz(LE).into(),
        );
        let (offset, file_size) = program_header.file_range(LE);
        // As in Linux, an alignment that is no power of two counts as none.
        let alignment = Some(program_header.p_align(LE).into())
            .filter(|value: &u64| value.is_power_of_two())
            .unwrap_or(1);
        match program_header.p_type(LE) {
            elf::PT_INTERP => {
                let path = program_header.interpreter(LE, bytes).map_err(damaged)?;
                image.interpreter = path.map(|path| String::from_utf8_lossy(path).into());
            }
            elf::PT_GNU_STACK => image.stack_permissions = permissions | Permissions::READ_WRITE,
            elf::PT_GNU_RELRO => image.relro = start..start.saturating_add(size),
            elf::PT_TLS => {
                let contents = start..start.saturating_add(file_size.min(size));
                image.thread_image = Some(ThreadImage {
                    contents,
                    size,
                    alignment,
                });
            }
            elf::PT_LOAD if size > 0 => {
                if file_size > size || program_header.data(LE, bytes).is_err() {
                    return Err(format!(
                        "it is damaged (the segment at {start:#x} lies outside the file)"
                    ));
                } else if image.segments.len() == MAX_SEGMENTS {
                    return Err(format!("it has more than {MAX_SEGMENTS} segments"));
                }
                if let Some(within) = headers_offset
                    .checked_sub(offset)
                    .filter(|&within| within < file_size)
                {
                    image.headers[0] = start.saturating_add(within);
                }
                image.movable_by = image.movable_by.map(|step| step.max(alignment));
                image.segments.push(Segment {
                    file: Some(0),
                    file_bytes: if file_size == 0 {
                        0..0
                    } else {
                        offset as usize..(offset + file_size) as usize
                    },
                    ..Segment::zeroed(
                        segment_name(permissions),
                        start..start.saturating_add(size),
                        permissions,
                    )
                });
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
