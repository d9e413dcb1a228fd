//! A run under Venus: what it checks at each step, what it does about faults, and how it ends.
//!
//! Venus has memory at every address. Here a page appears when it is first touched, so the
//! translator runs the program like any other.

use callpipe_machine::convention::{Convention, Rules, Violation};
use callpipe_machine::hart::{Fault, Hart};
use callpipe_machine::linux::Kernel;
use callpipe_machine::memory::{Access, Memory, MemoryFault, PAGE_SIZE, Permissions};
use callpipe_machine::stepping::Step;
use callpipe_machine::{
    Ending, Limit, Machine, Personality, Process, Simulator, SourceMap, Verdict,
};
use callpipe_riscv::isa::reg;

use super::calls::Files;
use super::heap::Heap;
use super::{Venus, hex};
use crate::host::{self, Host};

/// How many pages may appear outside the segments and the heap: 64 MiB.
const MAX_STRAY_PAGES: u32 = 1 << 14;

/// Venus's status for any error of its own.
const FAILURE: u8 = 255;

pub(super) struct Run<'a> {
    pub venus: &'a Venus,
    pub host: Host<'a>,
    pub heap: Heap,
    pub files: Files,
    pub checks_memory: bool,
    convention: Option<Convention>,
    violations: u64,
    stray_pages: u32,
    /// Venus has one control register, whatever number an instruction gives.
    csr: u64,
}

impl<'a> Run<'a> {
    pub fn new(
        venus: &'a Venus,
        process: &Process,
        lines: &'a SourceMap<'a>,
        kernel: &'a mut Kernel,
    ) -> Self {
        let Venus { options, image } = venus;
        let checks_memory = options.memcheck || options.memcheck_verbose;
        let rules = Rules::Venus {
            functions: image.globals.iter().copied().collect(),
            returns_all_arguments: options.return_all_arguments,
        };
        Run {
            venus,
            host: Host::new(kernel, lines, image.text.addresses.clone()),
            heap: Heap::new(process.heap.start, checks_memory.then_some(&image.items)),
            files: Files::default(),
            checks_memory,
            convention: options.calling_convention.then(|| Convention::new(rules)),
            violations: 0,
            stray_pages: 0,
            csr: 0,
        }
    }

    /// Whether bytes lie between the heap and the stack, where the program may not go.
    #[inline]
    pub fn is_in_gap(&self, address: u64, size: u64, hart: &Hart) -> bool {
        // Venus compares signed words, so a stack in the upper half leaves no gap.
        let stack = u64::try_from(host::word(hart, reg::SP)).unwrap_or(0);
        let is_inside = |address| self.heap.end < address && address < stack;
        (is_inside(address) || is_inside(address.saturating_add(size)))
            && !self.venus.options.allow_gap
            && !self.checks_memory
    }

    /// Makes the page at an address appear, and says whether it could.
    pub fn touch(&mut self, address: u64, hart: &Hart, memory: &mut Memory) -> bool {
        let start = address - address % PAGE_SIZE;
        let page = start..start.saturating_add(PAGE_SIZE);
        if self.is_in_gap(address, 1, hart) || !memory.is_free(page.clone()) {
            return false;
        }
        self.stray_pages += 1;
        self.stray_pages <= MAX_STRAY_PAGES && memory.map(page, Permissions::READ_WRITE).is_ok()
    }

    /// The ending of a program that has come to the end of its code.
    fn at_end(&self, hart: &Hart) -> Option<Ending> {
        let may_end = !self.venus.options.end_only_by_ecall || self.venus.image.main.is_some();
        (may_end && hart.pc == self.host.text.end)
            .then(|| Ending::Exit(hart.register(reg::A0) as u8))
    }

    fn explain(&self, MemoryFault { address, access }: MemoryFault, hart: &Hart) -> Option<String> {
        let (verb, stack) = match access {
            Access::Execute => return None,
            Access::Read => ("load from", hart.register(reg::SP)),
            Access::Write => ("store to", hart.register(reg::SP)),
        };
        let end = self.heap.end;
        let why = if self.stray_pages > MAX_STRAY_PAGES && address.abs_diff(stack) < PAGE_SIZE {
            "beyond the end of the stack (stack overflow)".into()
        } else if self.stray_pages > MAX_STRAY_PAGES {
            "after 64 MiB outside the data, the heap and the stack have been used".into()
        } else if address < self.host.text.end.next_multiple_of(PAGE_SIZE) {
            "which is in the code; the pointer may be null".into()
        } else if !self.is_in_gap(address, 8, hart) {
            return None;
        } else if stack.abs_diff(address) < address.abs_diff(end) {
            format!("{} bytes below `sp`", stack.abs_diff(address))
        } else {
            format!("between the end of the heap, {end:#x}, and the stack")
        };
        Some(format!("{verb} {address:#x}, {why}"))
    }
}

/// The words that graders look for.
fn describe(violation: Violation) -> String {
    match violation {
        Violation::Unset { register, .. } => {
            format!("Usage of unset register {}!", register.name())
        }
        Violation::Unsaved(register) => format!(
            "Setting of a saved register ({}) which has not been saved!",
            register.name()
        ),
        Violation::Unrestored {
            register,
            expected,
            actual,
        } => format!(
            "Save register {} not correctly restored before return! Expected {}, Actual {}.",
            register.name(),
            hex(expected),
            hex(actual)
        ),
        Violation::WrongReturn => unreachable!("Venus's rules take that for a jump"),
    }
}

impl Personality for Run<'_> {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        host::ending_of(self.serve(hart, memory), hart)
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let (fault, code) = (
            self.host.classify(fault, hart),
            self.venus.image.text.pages(),
        );
        let goes_on = match fault {
            Fault::Breakpoint => {
                host::skip(hart);
                true
            }
            Fault::IllegalInstruction(bits) => host::access_csr(bits, &mut self.csr, hart),
            Fault::Memory(MemoryFault { address, access }) => match access {
                Access::Execute => return self.at_end(hart).or(Some(Ending::Fault(fault))),
                Access::Write if code.contains(&address) => {
                    let is_allowed =
                        !self.venus.options.immutable_text || address > self.host.text.end;
                    is_allowed && host::store_to_code(code, hart, memory)
                }
                _ => self.touch(address, hart, memory),
            },
            _ => false,
        };
        (!goes_on).then_some(Ending::Fault(fault))
    }

    fn inspected_instructions(&self) -> u64 {
        match self.checks_memory || self.convention.is_some() {
            true => u64::MAX,
            false => self.venus.options.checked_instructions,
        }
    }

    fn inspect(&mut self, step: &Step, hart: &Hart) -> Result<(), Fault> {
        let is_new = self.host.see(step, hart);
        if let Some(convention) = self.convention.as_mut().filter(|_| is_new) {
            convention.follow(step, hart, |violation| {
                let (line, text) = self.host.place(step.address);
                let (pc, what) = (hex(step.address), describe(violation));
                let message = format!("[CC Violation]: (PC={pc}) {what} {line} {text}\n");
                self.host.complain(&message);
                self.violations += 1;
            });
        }
        let Some(data) = step.access else {
            return Ok(());
        };
        let (address, size) = (data.address, data.size.into());
        if self.checks_memory && is_new {
            self.check_access(address, size, step.address, hart);
        } else if self.is_in_gap(address, size, hart) {
            let access = if data.writes {
                Access::Write
            } else {
                Access::Read
            };
            return Err(Fault::Memory(MemoryFault { address, access }));
        }
        Ok(())
    }
}

impl Simulator for Run<'_> {
    fn finish(&mut self, mut ending: Ending, machine: &mut Machine) -> Verdict {
        match ending {
            // The last instruction allowed may be the last of the program.
            Ending::Limit(Limit::Instructions) => {
                ending = self.at_end(&machine.hart).unwrap_or(ending);
            }
            Ending::Fault(Fault::Memory(fault)) => {
                let detail = self.explain(fault, &machine.hart);
                self.host.problem = detail.map(|detail| ("segmentation fault", detail));
            }
            _ => {}
        }
        if let Ending::Exit(_) = ending {
            self.report_leaks();
            if self.convention.is_some() {
                let count = self.violations;
                self.host.complain(&format!("Found {count} warnings!\n"));
                self.host.findings += count;
                ending = if count > 0 {
                    Ending::Exit(FAILURE)
                } else {
                    ending
                };
            }
        }
        self.host.verdict(ending, machine, "")
    }
}
