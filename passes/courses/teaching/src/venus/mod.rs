//! `load-venus`: Venus's memory map and first registers.
//!
//! ```text
//! 0            0x10000000    0x10008000                    sp   0x7ffffff0
//! | code |     | data        | heap ->       gap        <- | stack |
//! ```

mod calls;
mod heap;
mod memcheck;
mod simulator;

use std::ops::Range;

use callpipe_core::{About, Context, Pass, Registration, Result, register};
use callpipe_link::Executable;
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::{PAGE_SIZE, Permissions};
use callpipe_machine::{Environment, FirstStack, Linux, Process, Segment, Simulator, SourceMap};
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::reg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::host::CHECKED_INSTRUCTIONS;
use crate::image::{self, Image, Start};
pub(crate) use calls::is_call;

pub(crate) const TEXT: u64 = 0;
/// Venus sets no end to the data; this one is far above what it can hold.
pub(crate) const DATA: Range<u64> = 0x1000_0000..0x2000_0000;
const HEAP: u64 = 0x1000_8000;
const STACK_TOP: u64 = 0x7fff_fff0;

/// The part of the stack that is mapped at the start.
const STACK_SIZE: u64 = 8 << 20;

/// The pass `load-venus`.
pub struct LoadVenus;

/// The options of [`LoadVenus`].
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LoadVenusOptions {
    /// `argv[0]`. Unset, it is the first file's name without its folder and ending.
    pub program_name: Option<String>,
    /// Makes a store to the code an error.
    pub immutable_text: bool,
    /// Lets the program use the memory between the heap and the stack.
    pub allow_gap: bool,
    /// For how many instructions that gap is guarded to the byte. After them, whole pages are.
    pub checked_instructions: u64,
    /// Makes it an error to run past the last instruction, unless `main` is global.
    pub end_only_by_ecall: bool,
    /// Starts with every register zero, and so without arguments.
    pub unset_registers: bool,
    /// Runs Venus's check of the calling convention.
    pub calling_convention: bool,
    /// Lets that check accept results in all of `a0` to `a7`.
    pub return_all_arguments: bool,
    /// Reports accesses outside data and live blocks, and blocks that are never freed.
    pub memcheck: bool,
    /// Does that, and also reports every access and allocation.
    pub memcheck_verbose: bool,
}

impl Default for LoadVenusOptions {
    fn default() -> Self {
        LoadVenusOptions {
            program_name: None,
            immutable_text: false,
            allow_gap: false,
            checked_instructions: CHECKED_INSTRUCTIONS,
            end_only_by_ecall: false,
            unset_registers: false,
            calling_convention: false,
            return_all_arguments: false,
            memcheck: false,
            memcheck_verbose: false,
        }
    }
}

struct Venus {
    options: LoadVenusOptions,
    image: Image,
}

impl Environment for Venus {
    fn name(&self) -> &'static str {
        "Venus"
    }

    fn start<'a>(
        &'a self,
        process: &'a Process,
        lines: &'a SourceMap<'a>,
        linux: &'a mut Linux,
    ) -> Box<dyn Simulator + 'a> {
        Box::new(simulator::Run::new(self, process, lines, &mut linux.kernel))
    }
}

register!(Registration::pass::<LoadVenus>());

impl Pass for LoadVenus {
    const ABOUT: About = About::new(
        "load-venus",
        "Lays out a program as the Venus simulator does, and has its calls served as there.",
    )
    .only_for("riscv");
    type In = Executable;
    type Out = Process;
    type Options = LoadVenusOptions;

    fn run(executable: Executable, options: &LoadVenusOptions, cx: &Context) -> Result<Process> {
        let image = Image::read(&executable, TEXT, DATA.start)?;
        let mut hart = Hart::new(image.xlen, image.main.unwrap_or(TEXT));
        hart.custom = CustomSet::at_width(cx.target(), image.xlen.bits());
        let mut stack = FirstStack::default();
        if !options.unset_registers {
            let name = options.program_name.as_ref().unwrap_or(&executable.name);
            let arguments = image::arguments(Some(name), cx)?;
            let (count, word) = (arguments.len() as u64, u64::from(image.xlen.bits() / 8));
            // Its pointers have four bytes even on RV64.
            let table = |strings: u64| strings - strings % word - 4 * (count + 1);
            stack = FirstStack::of_arguments(&arguments, STACK_TOP, 4, table);
            let end = image.main.map_or(0, |_| image.text.addresses.end);
            for (register, value) in [
                (reg::RA, end),
                (reg::SP, stack.pointer()),
                (reg::GP, DATA.start),
                (reg::A0, count),
                (reg::A0 + 1, stack.pointer()),
            ] {
                hart.set_register(register, value);
            }
        }
        let heap = HEAP.max(image.data.addresses.end);
        let data = Segment {
            addresses: DATA.start..heap,
            ..image.data.clone()
        };
        let top = STACK_TOP.next_multiple_of(PAGE_SIZE);
        let room = Segment::zeroed("stack", top - STACK_SIZE..top, Permissions::READ_WRITE);
        let start = Start {
            segments: vec![image.text.clone(), data, room],
            stack,
            stack_size: STACK_SIZE,
            heap,
            hart,
        };
        let options = options.clone();
        Ok(start.process(executable, Venus { options, image }))
    }
}

/// A number as Venus shows one.
fn hex(value: u64) -> String {
    format!("0x{value:08X}")
}
