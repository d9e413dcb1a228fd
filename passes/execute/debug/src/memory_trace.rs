//! `--memory-trace`: every fetch, load and store, in the format of Valgrind's tool Lackey, which
//! CS:APP's cache lab reads.
//!
//! ```text
//! I  000100e8,2
//!  L 00011150,4
//! ```

use std::io::{self, Write};
use std::ops::ControlFlow;

use callpipe_guest::memory::Memory;
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::{Step, Watcher};

/// Writes the accesses. It pauses the program only if it cannot.
pub struct MemoryTrace<W: Write> {
    out: W,
    written: io::Result<()>,
}

impl<W: Write> MemoryTrace<W> {
    pub fn new(out: W) -> Self {
        MemoryTrace {
            out,
            written: Ok(()),
        }
    }

    /// Tells whether all of the trace has been written.
    pub fn finish(mut self) -> io::Result<()> {
        self.written.and_then(|()| self.out.flush())
    }

    fn write(&mut self, step: &Step, hart: &Hart) -> io::Result<()> {
        writeln!(self.out, "I  {:08x},{}", step.address, step.decoded.length)?;
        for access in step.accesses(hart) {
            let kind = match (access.reads, access.writes) {
                (true, true) => 'M',
                (true, false) => 'L',
                (false, _) => 'S',
            };
            writeln!(self.out, " {kind} {:08x},{}", access.address, access.size)?;
        }
        Ok(())
    }
}

impl<W: Write> Watcher for MemoryTrace<W> {
    #[inline(never)]
    fn retired(&mut self, step: &Step, hart: &Hart, _: &Memory) -> ControlFlow<()> {
        self.written = self.write(step, hart);
        match self.written {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    }
}
