//! `execute.trap-misaligned`: stops a program where a processor without misaligned accesses would.

use std::ops::ControlFlow;

use callpipe_guest::memory::Memory;
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::{Step, Watcher};

/// A [`Watcher`] that pauses the program before a misaligned load or store.
#[derive(Default)]
pub struct AlignmentCheck {
    /// The address of that access, once there has been one.
    pub found: Option<u64>,
}

impl Watcher for AlignmentCheck {
    #[inline]
    fn before(&mut self, step: &Step, hart: &Hart, _: &Memory) -> ControlFlow<()> {
        let mut accesses = step.accesses(hart).iter();
        match accesses.find(|access| !access.address.is_multiple_of(access.size.into())) {
            Some(access) => {
                self.found = Some(access.address);
                ControlFlow::Break(())
            }
            None => ControlFlow::Continue(()),
        }
    }

    #[inline]
    fn retired(&mut self, _: &Step, _: &Hart, _: &Memory) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}
