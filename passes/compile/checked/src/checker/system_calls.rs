//! The buffers that the kernel reads and writes.

use callpipe_core::{Diagnostic, Origin};
use callpipe_machine::Personality;
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::Memory;
use callpipe_riscv::isa::reg;

use super::races::{ACQUIRE, RELEASE};
use super::report::Touch;
use super::{Checker, Stop, arguments};
use crate::shadow::{self, omitted};

/// Stands for the kernel as an object that threads synchronise on.
const KERNEL: u64 = 0;

impl Checker<'_> {
    /// Makes a system call, and checks what it reads and writes.
    pub(super) fn call_linux(
        &mut self,
        number: u64,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Result<(), Stop> {
        const EFAULT: u64 = 14;
        let arguments = arguments(hart);
        let check = |touch: Touch| {
            if self.omitted & omitted::MEMORY != 0 {
                return None;
            }
            shadow::first_forbidden(memory, touch.start, touch.size)
                .map(|first| (first - touch.start, self.explain_touch(touch, None, memory)))
        };
        let buffer = |at: usize, is_write| Touch {
            start: arguments[at],
            size: arguments[at + 1],
            is_write,
        };
        let path = |at: usize| {
            let text = memory.c_string(arguments[at], 1 << 16).ok()?;
            let (start, size) = (arguments[at], text.len() as u64 + 1);
            match shadow::first_unset(memory, start, size) {
                Some(source) => Some((0, self.explain_unset(source, "is part of a path", memory))),
                None => check(Touch {
                    start,
                    size,
                    is_write: false,
                }),
            }
        };
        let (input, output) = match number {
            // write and pwrite64.
            64 | 68 => (check(buffer(1, false)), None),
            // read and pread64; getcwd and getrandom; readlinkat.
            63 | 67 => (None, check(buffer(1, true))),
            17 | 278 => (None, check(buffer(0, true))),
            78 => (path(1), check(buffer(2, true))),
            // chdir; mkdirat, unlinkat, faccessat, openat and statx; renameat2.
            49 => (path(0), None),
            34 | 35 | 48 | 56 | 291 => (path(1), None),
            276 => (path(1).or_else(|| path(3)), None),
            _ => (None, None),
        };
        if let Some((_, finding)) = input {
            return Err(finding.into());
        }
        if number == 64 && matches!(arguments[0], 1 | 2) {
            self.warn_of_output(arguments[1], arguments[2], memory);
        }
        // Threads can also hand work over through a pipe, or with a signal.
        let has_threads = self.heap.clean != 0;
        if has_threads
            && (matches!(number, 64 | 66) && arguments[0] > 2 || matches!(number, 129..=131))
        {
            self.synchronise([RELEASE, KERNEL, 0], hart, memory);
        }
        let next = hart.pc;
        if let Some(ending) = self.linux.call(hart, memory) {
            return Err(ending.into());
        }
        // A buffer that is smaller than the call was told is overrun only if enough arrives.
        let result = hart.register(reg::A0);
        let error = result.wrapping_neg() & (u64::MAX >> (64 - hart.xlen.bits()));
        if hart.pc != next {
            // The call is to be made again, or a signal's handler has been entered.
            return Ok(());
        }
        if let Some((room, finding)) = output
            && (error == EFAULT || error >= 4096 && result > room)
        {
            return Err(finding.into());
        }
        if has_threads && matches!(number, 63 | 65 | 137 | 421) {
            self.synchronise([ACQUIRE, KERNEL, 0], hart, memory);
        }
        // Other calls fill structs, which are taken to be set since their bytes have changed.
        let filled = match number {
            _ if (1..4096).contains(&error) => return Ok(()),
            61 | 63 | 67 => arguments[1],
            17 | 278 => arguments[0],
            78 => arguments[2],
            _ => return Ok(()),
        };
        if self.omitted & omitted::UNSET == 0 {
            shadow::fill(memory, filled..filled + result, self.heap.clean);
        }
        Ok(())
    }

    /// Unset bytes in a file are often just padding, but on the console they are a mistake.
    fn warn_of_output(&mut self, start: u64, size: u64, memory: &Memory) {
        if self.warning.is_none()
            && let Some(source) = shadow::first_unset(memory, start, size)
        {
            let message = "the program has printed bytes that were never set";
            self.warning = Some(Diagnostic {
                notes: self.explain_unset(source, "", memory).notes,
                ..Diagnostic::warning(Origin::NONE, message)
            });
        }
    }
}
