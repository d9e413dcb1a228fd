//! `load-rars`: RARS's default memory map, its first registers, and a run under it.
//!
//! ```text
//! 0x00400000   0x10000000  0x10010000  0x10040000  0x10400000     0x7fffeffc   0xffff0000
//! | code |     | .extern   | data      | heap ->   |         <- stack |        | devices |
//! ```

mod calls;
mod java;
pub(crate) mod traps;

use std::ops::Range;

use callpipe_core::{About, Context, Diagnostic, Pass, Registration, Result, register};
use callpipe_link::Executable;
use callpipe_machine::hart::{Fault, Hart};
use callpipe_machine::memory::{Access, Memory, MemoryFault, Permissions};
use callpipe_machine::stepping::Step;
use callpipe_machine::{
    Ending, Environment, FirstStack, Limit, Linux, Machine, Personality, Process, Segment,
    Simulator, SourceMap, StackItem, Verdict,
};
use callpipe_riscv::isa::custom::CustomSet;
use callpipe_riscv::isa::reg;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::host::{self, CHECKED_INSTRUCTIONS, Host};
use crate::image::{self, Image, Start};
use calls::Services;
use traps::{Cause, Traps};

pub(crate) const TEXT: u64 = 0x0040_0000;
pub(crate) const EXTERN: Range<u64> = 0x1000_0000..DATA.start;
/// The data and the heap share this.
pub(crate) const DATA: Range<u64> = 0x1001_0000..0x1040_0000;
const GLOBAL_POINTER: u64 = 0x1000_8000;
const HEAP: u64 = 0x1004_0000;
const STACK: Range<u64> = 0x7fc0_0000..0x8000_0000;
const STACK_POINTER: u64 = 0x7fff_effc;
/// Only the tools of RARS's window attach devices here. Without them it is plain memory.
const DEVICES: Range<u64> = 0xffff_0000..0x1_0000_0000;

/// The pass `load-rars`.
pub struct LoadRars;

/// The options of [`LoadRars`].
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct LoadRarsOptions {
    /// Starts at the global label `main`, as RARS's `sm` does, and not at the first instruction.
    pub start_at_main: bool,
    /// Lets the program store to its code, as `smc` does.
    pub self_modifying_code: bool,
    /// For how many instructions a misaligned access is a fault. After them, it is carried out.
    pub checked_instructions: u64,
}

impl Default for LoadRarsOptions {
    fn default() -> Self {
        LoadRarsOptions {
            start_at_main: false,
            self_modifying_code: false,
            checked_instructions: CHECKED_INSTRUCTIONS,
        }
    }
}

register!(Registration::pass::<LoadRars>());

impl Pass for LoadRars {
    const ABOUT: About = About::new(
        "load-rars",
        "Lays out a program as the RARS simulator does, and has its calls served as there.",
    )
    .only_for("riscv");
    type In = Executable;
    type Out = Process;
    type Options = LoadRarsOptions;

    fn run(executable: Executable, options: &LoadRarsOptions, cx: &Context) -> Result<Process> {
        let image = Image::read(&executable, TEXT, DATA.start)?;
        let mut hart = Hart::new(image.xlen, TEXT);
        hart.custom = CustomSet::at_width(cx.target(), image.xlen.bits());
        match image.main {
            Some(main) if options.start_at_main => hart.pc = main,
            Some(main) if main != TEXT => {
                let message = "RARS starts at the first instruction, and not at `main`";
                let help = "to start there, add `--set load-rars.start-at-main=true`";
                cx.report(Diagnostic::warning(executable.origin_at(main), message).help(help));
            }
            _ => {}
        }
        hart.set_register(reg::GP, GLOBAL_POINTER);
        hart.set_register(reg::SP, STACK_POINTER);
        let stack = push_arguments(&image::arguments(None, cx)?, &mut hart);

        let data = Segment {
            name: "data and heap",
            addresses: DATA.start..DATA.end.max(image.data.addresses.end),
            ..image.data
        };
        let start = Start {
            segments: vec![
                image.text.clone(),
                Segment::zeroed("extern", EXTERN, Permissions::READ_WRITE),
                data,
                Segment::zeroed("stack", STACK, Permissions::READ_WRITE),
                Segment::zeroed("devices", DEVICES, Permissions::READ_WRITE),
            ],
            stack,
            stack_size: STACK_POINTER + 4 - STACK.start,
            heap: HEAP.max(image.data.addresses.end.next_multiple_of(4)),
            hart,
        };
        let (options, text) = (options.clone(), image.text);
        Ok(start.process(executable, Rars { options, text }))
    }
}

/// With arguments, `sp` points at their count, and `argv` follows it.
fn push_arguments(arguments: &[&[u8]], hart: &mut Hart) -> FirstStack {
    let count = arguments.len() as u64;
    if count == 0 {
        return FirstStack::default();
    }
    let table = |strings: u64| STACK_POINTER.min((strings - 5) & !3) - 4 * count;
    let mut stack = FirstStack::of_arguments(arguments, STACK.end - 3, 4, table);
    let (argv, bytes) = (stack.pointer(), (count as u32).to_le_bytes().into());
    let argc = StackItem {
        address: argv - 4,
        name: "argc".into(),
        value: count.to_string(),
        bytes,
    };
    stack.items.insert(0, argc);
    for (register, value) in [(reg::SP, argv - 4), (reg::A0, count), (reg::A0 + 1, argv)] {
        hart.set_register(register, value);
    }
    stack
}

struct Rars {
    options: LoadRarsOptions,
    text: Segment,
}

impl Environment for Rars {
    fn name(&self) -> &'static str {
        "RARS"
    }

    fn start<'a>(
        &'a self,
        process: &'a Process,
        lines: &'a SourceMap<'a>,
        linux: &'a mut Linux,
    ) -> Box<dyn Simulator + 'a> {
        Box::new(Run {
            rars: self,
            host: Host::new(&mut linux.kernel, lines, self.text.addresses.clone()),
            services: Services::new(process.heap.start),
            traps: Traps::default(),
            is_storing: false,
        })
    }
}

struct Run<'a> {
    rars: &'a Rars,
    host: Host<'a>,
    services: Services,
    traps: Traps,
    /// Whether the latest misaligned access was a store.
    is_storing: bool,
}

impl Personality for Run<'_> {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        host::ending_of(self.serve(hart, memory), hart)
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let (fault, code) = (self.host.classify(fault, hart), self.rars.text.pages());
        let (cause, value) = match fault {
            // Without a window, RARS goes straight on from a breakpoint.
            Fault::Breakpoint => {
                host::skip(hart);
                return None;
            }
            Fault::IllegalInstruction(bits) if self.traps.emulate(bits, hart) => return None,
            Fault::IllegalInstruction(bits) if traps::read_clock(bits, hart, &mut self.host) => {
                return None;
            }
            Fault::IllegalInstruction(_) => (Cause::IllegalInstruction, 0),
            Fault::MisalignedAtomic(at) if self.is_storing => (Cause::MisalignedStore, at),
            Fault::MisalignedAtomic(at) => (Cause::MisalignedLoad, at),
            Fault::Memory(MemoryFault { address, access }) => match access {
                Access::Execute if hart.pc == self.host.text.end => return Some(Ending::Exit(0)),
                Access::Execute => (Cause::Fetch, address),
                Access::Read => (Cause::Load, address),
                Access::Write => {
                    let may_store =
                        self.rars.options.self_modifying_code && code.contains(&address);
                    if may_store && host::store_to_code(code, hart, memory) {
                        return None;
                    }
                    (Cause::Store, address)
                }
            },
            _ => return Some(Ending::Fault(fault)),
        };
        let is_handled = self.traps.enter(cause, value, hart, &self.host.text);
        (!is_handled).then_some(Ending::Fault(fault))
    }

    fn inspected_instructions(&self) -> u64 {
        self.rars.options.checked_instructions
    }

    fn inspect(&mut self, step: &Step, hart: &Hart) -> Result<(), Fault> {
        self.host.see(step, hart);
        // RARS moves eight bytes as two words.
        let Some(data) = step
            .access
            .filter(|it| it.address % u64::from(it.size.min(4)) != 0)
        else {
            return Ok(());
        };
        self.is_storing = data.writes;
        // To RARS, every access is as strict as an atomic one.
        Err(Fault::MisalignedAtomic(data.address))
    }
}

impl Simulator for Run<'_> {
    fn finish(&mut self, mut ending: Ending, machine: &mut Machine) -> Verdict {
        let pc = machine.hart.pc;
        match ending {
            Ending::Limit(Limit::Instructions) if pc == self.host.text.end => {
                ending = Ending::Exit(0);
            }
            Ending::Fault(Fault::MisalignedAtomic(address)) => {
                let verb = if self.is_storing {
                    "store to"
                } else {
                    "load from"
                };
                let detail = format!("{verb} {address:#x}, which is not aligned");
                self.host.problem = Some(("bus error", detail));
            }
            _ => {}
        }
        let advice = match pc {
            0 => {
                "; RARS does not call `main`, so end with `li a7, 10` and `ecall` instead of \
                  returning, or use the pipeline `full` or `venus`"
            }
            _ => "",
        };
        self.host.verdict(ending, machine, advice)
    }
}
