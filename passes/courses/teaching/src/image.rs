//! What a simulator's loader takes from an executable: two segments, and some symbols.

use std::ops::Range;

use callpipe_core::{Context, Error, Result};
use callpipe_link::Executable;
use callpipe_machine::hart::Hart;
use callpipe_machine::linux::Heap;
use callpipe_machine::memory::Permissions;
use callpipe_machine::{Environment, FirstStack, Process, Segment};
use callpipe_riscv::isa::{Xlen, instruction_length};
use object::{Object, ObjectSection, ObjectSymbol};

/// How many bytes of the stack the arguments may take.
const MAX_ARGUMENTS: usize = 1 << 20;

/// A program that has been linked for a simulator's memory map.
pub struct Image {
    pub(crate) xlen: Xlen,
    pub(crate) text: Segment,
    pub(crate) data: Segment,
    pub(crate) main: Option<u64>,
    /// The addresses of the global labels.
    pub(crate) globals: Vec<u64>,
    /// The data that each label names.
    pub(crate) items: Vec<Range<u64>>,
}

impl Image {
    /// Reads an executable, which must have only `.text` and `.data`, at these addresses.
    pub(crate) fn read(executable: &Executable, text: u64, data: u64) -> Result<Image> {
        let refuse = |why: String| Error::new(format!("cannot load `{}`: {why}", executable.name));
        let file = object::File::parse(&*executable.bytes);
        let file = file.map_err(|why| refuse(format!("it is damaged ({why})")))?;
        let code = Permissions::READ | Permissions::EXECUTE;
        let mut segments = [
            Segment::zeroed("text", text..text, code),
            Segment::zeroed("data", data..data, Permissions::READ_WRITE),
        ];
        for section in file.sections().filter(|section| section.size() > 0) {
            let (name, start) = (section.name().unwrap_or_default(), section.address());
            let segment = (segments.iter_mut()).find(|it| name.strip_prefix('.') == Some(it.name));
            match (segment, section.file_range(), section.data()) {
                (Some(segment), Some((offset, size)), Ok(_))
                    if start == segment.addresses.start =>
                {
                    segment.addresses.end += size;
                    segment.file = Some(0);
                    segment.file_bytes = offset as usize..(offset + size) as usize;
                }
                (None, ..) if start == 0 => {}
                _ => {
                    let map = format!("only `.text` at {text:#x} and `.data` at {data:#x}");
                    return Err(refuse(format!(
                        "it has `{name}` at {start:#x}; expected {map}"
                    )));
                }
            }
        }
        let [text, data] = segments;
        if text.addresses.is_empty() || file.architecture().address_size().is_none() {
            return Err(refuse("it has no code".into()));
        }
        let defined = || file.symbols().filter(|it| it.section_index().is_some());
        let globals = || defined().filter(|symbol| symbol.is_global());
        let items = defined().filter(|it| it.size() > 0 && data.addresses.contains(&it.address()));
        Ok(Image {
            xlen: if file.is_64() { Xlen::Rv64 } else { Xlen::Rv32 },
            main: globals().find_map(|it| (it.name() == Ok("main")).then(|| it.address())),
            globals: globals().map(|symbol| symbol.address()).collect(),
            items: (items.map(|it| it.address()..it.address().saturating_add(it.size()))).collect(),
            text,
            data,
        })
    }

    /// The address and the bits of each instruction of a program for Venus.
    pub fn venus_instructions(executable: &Executable) -> Result<Vec<(u64, u32)>> {
        let text = Image::read(executable, crate::venus::TEXT, crate::venus::DATA.start)?.text;
        let (mut bytes, mut all) = (&executable.bytes[text.file_bytes], Vec::new());
        while let Some(&first) = bytes.first() {
            let length = usize::from(instruction_length(first.into())).min(bytes.len());
            let bits = (bytes[..length].iter()).rfold(0, |bits, &it| bits << 8 | u32::from(it));
            all.push((text.addresses.end - bytes.len() as u64, bits));
            bytes = &bytes[length..];
        }
        Ok(all)
    }
}

/// The guest's arguments, after any name of the program.
pub(crate) fn arguments<'a>(name: Option<&'a str>, cx: &Context<'a>) -> Result<Vec<&'a [u8]>> {
    let given = cx.guest().arguments.iter().map(|it| it.as_encoded_bytes());
    let all: Vec<_> = name.map(str::as_bytes).into_iter().chain(given).collect();
    match all.iter().map(|text| text.len() + 8).sum() {
        ..=MAX_ARGUMENTS => Ok(all),
        _ => Err(Error::new("the program's arguments take more than 1 MiB")),
    }
}

/// What a loader has decided.
pub(crate) struct Start {
    pub segments: Vec<Segment>,
    pub stack: FirstStack,
    pub stack_size: u64,
    pub heap: u64,
    pub hart: Hart,
}

impl Start {
    pub fn process(self, executable: Executable, by: impl Environment + 'static) -> Process {
        let segments = self.segments.into_iter();
        Process {
            path: executable.name.clone().into(),
            executable,
            bias: 0,
            libraries: Vec::new(),
            own_files: Vec::new(),
            segments: segments.filter(|it| !it.addresses.is_empty()).collect(),
            bindings: Vec::new(),
            read_only: Vec::new(),
            stack: self.stack,
            heap: Heap {
                start: self.heap,
                mappings_top: self.heap,
                stack_size: self.stack_size,
                limit_stops: false,
            },
            hart: self.hart,
            environment: Some(Box::new(by)),
        }
    }
}
