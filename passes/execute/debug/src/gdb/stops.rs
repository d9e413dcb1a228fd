//! Breakpoints and watchpoints.
//!
//! Both stop the program before the instruction, as RISC-V's debug triggers do. GDB itself removes
//! them, steps over that instruction, and puts them back.

use std::ops::{ControlFlow, Range};

use callpipe_guest::memory::Memory;
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::{DataAccess, Step, Watcher};
use gdbstub::target::TargetResult;
use gdbstub::target::ext::breakpoints::{
    Breakpoints, HwWatchpoint, HwWatchpointOps, SwBreakpoint, SwBreakpointOps, WatchKind,
};
use rustc_hash::FxHashSet;

use super::{Debuggee, StopReason};

#[derive(Default)]
pub struct Stops {
    breakpoints: FxHashSet<u64>,
    watchpoints: Vec<(Range<u64>, WatchKind)>,
    /// How many more instructions may run.
    allowed: u64,
    hit: Option<StopReason>,
}

impl Stops {
    pub fn allow(&mut self, instructions: u64) {
        self.allowed = instructions;
    }

    pub fn breaks_at(&self, address: u64) -> bool {
        self.breakpoints.contains(&address)
    }

    /// The breakpoint or watchpoint that has paused the program, if one has.
    pub fn take_hit(&mut self) -> Option<StopReason> {
        self.hit.take()
    }

    fn watchpoint_for(&self, access: DataAccess) -> Option<StopReason> {
        let end = access.address.saturating_add(access.size.into());
        self.watchpoints.iter().find_map(|&(ref watched, kind)| {
            let applies = match kind {
                WatchKind::Write => access.writes,
                WatchKind::Read => access.reads,
                WatchKind::ReadWrite => true,
            };
            let addr = access.address.max(watched.start);
            (applies && addr < end.min(watched.end)).then_some(StopReason::Watch {
                tid: (),
                kind,
                addr,
            })
        })
    }
}

impl Watcher for Stops {
    #[inline]
    fn before(&mut self, step: &Step, hart: &Hart, _: &Memory) -> ControlFlow<()> {
        self.hit = match self.breaks_at(step.address) {
            true => Some(StopReason::SwBreak(())),
            false => step
                .accesses(hart)
                .iter()
                .find_map(|&access| self.watchpoint_for(access)),
        };
        match self.hit {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }

    #[inline]
    fn retired(&mut self, _: &Step, _: &Hart, _: &Memory) -> ControlFlow<()> {
        self.allowed -= 1;
        match self.allowed {
            0 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }
}

impl<W: Watcher> Breakpoints for Debuggee<'_, W> {
    fn support_sw_breakpoint(&mut self) -> Option<SwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_watchpoint(&mut self) -> Option<HwWatchpointOps<'_, Self>> {
        Some(self)
    }
}

impl<W: Watcher> SwBreakpoint for Debuggee<'_, W> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.stops.breakpoints.insert(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(self.stops.breakpoints.remove(&address))
    }
}

impl<W: Watcher> HwWatchpoint for Debuggee<'_, W> {
    fn add_hw_watchpoint(
        &mut self,
        start: u64,
        size: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        self.stops
            .watchpoints
            .push((start..start.saturating_add(size), kind));
        Ok(true)
    }

    fn remove_hw_watchpoint(
        &mut self,
        start: u64,
        size: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        let (all, removed) = (
            &mut self.stops.watchpoints,
            (start..start.saturating_add(size), kind),
        );
        let found = all.iter().position(|watchpoint| *watchpoint == removed);
        Ok(found.map(|index| all.remove(index)).is_some())
    }
}
