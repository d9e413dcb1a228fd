//! The memory checker. It reports in Venus's words, and lets the program go on.

use std::fmt::Write;

use callpipe_machine::hart::Hart;
use callpipe_riscv::isa::{REGISTER_NAMES, reg};

use super::heap::Use;
use super::simulator::Run;
use super::{DATA, HEAP, hex};

impl Run<'_> {
    /// Checks an access by the instruction at `pc`.
    pub(super) fn check_access(&mut self, address: u64, size: u64, pc: u64, hart: &Hart) {
        if self.venus.options.memcheck_verbose {
            let (line, text) = self.host.place(pc);
            let (address, pc) = (hex(address), hex(pc));
            self.narrate(&format!(
                "access: addr={address} size={size} pc={pc} file={line} instr={text}"
            ));
        }
        let Some(place) = self.bad_place(address, size, hart.register(reg::SP)) else {
            return;
        };
        let (line, text) = self.host.place(pc);
        let mut report = format!(
            "[memcheck] Invalid memory access of size {size}. Address {} is {place}.\n\
             \tProgram Counter: {}\n\tFile: {line}\n\tInstruction: {text}\n\tRegisters:\n\t{:19}",
            hex(address),
            hex(pc),
            ""
        );
        for (number, name) in (0..).zip(REGISTER_NAMES).skip(1) {
            let separator = if number % 4 == 0 { "\n\t" } else { " " };
            let (name, value) = (format!("x{number}({name})"), hex(hart.register(number)));
            _ = write!(report, "{separator}{name:>8}={value}");
        }
        self.host.complain(&(report + "\n"));
        self.host.findings += 1;
    }

    /// Where an access is, if it should not be there.
    fn bad_place(&self, address: u64, size: u64, stack: u64) -> Option<String> {
        if address < self.host.text.end {
            return self.venus.options.immutable_text.then(|| "in text".into());
        } else if !(DATA.start..stack).contains(&address) || self.venus.options.allow_gap {
            return None;
        }
        let is_static = address < HEAP.max(self.venus.image.data.addresses.end);
        let kind = if is_static {
            "in static"
        } else {
            "not alloc'd"
        };
        let before = self.heap.blocks.range(..=address).next_back();
        let before = before.filter(|(_, block)| (block.used_as == Use::Static) == is_static);
        let Some((start, block)) = before else {
            return Some(kind.into());
        };
        let (offset, whole) = (address - start, block.size);
        if block.used_as == Use::Freed && offset < whole {
            return Some(format!(
                "{offset} bytes inside a block of size {whole} free'd"
            ));
        } else if offset + size <= whole {
            return None;
        }
        Some(match offset.saturating_sub(whole) {
            after if stack - address < after => format!("{} bytes below sp", stack - address),
            after => format!("{after} bytes after a block of size {whole} {kind}"),
        })
    }

    /// Adds a line to the verbose report.
    pub(super) fn narrate(&mut self, what: &str) {
        if self.venus.options.memcheck_verbose {
            self.host.complain(&format!("[memcheck] {what}\n"));
        }
    }

    pub(super) fn report_leaks(&mut self) {
        let (is_verbose, count) = (self.venus.options.memcheck_verbose, self.heap.live);
        if !(is_verbose || self.checks_memory && count > 0) {
            return;
        }
        let live = || (self.heap.blocks.iter()).filter(|(_, block)| block.used_as == Use::Live);
        let bytes: u64 = live().map(|(_, block)| block.size).sum();
        let mut report = format!("[memcheck] In use at exit: {bytes} bytes in {count} blocks\n");
        if is_verbose {
            for (&address, block) in live() {
                _ = writeln!(report, "\t{} bytes at {} is lost", block.size, hex(address));
            }
        } else {
            report += "[memcheck] For detailed leak analysis, rerun in verbose mode\n";
        }
        self.host.complain(&report);
        self.host.findings += count;
    }
}
