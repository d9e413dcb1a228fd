//! Linux on RISC-V: which registers carry a system call, how a signal handler is entered, and how
//! one processor serves the threads of a process in turn.

use std::collections::BTreeMap;

use callpipe_guest::memory::{Memory, PAGE_SIZE, Permissions};
use callpipe_guest::{Ending, Interrupt, Limit, Signal};
use callpipe_linux::{Birth, Delivery, Handler, Id, Kernel, Reply, Stop};
use callpipe_riscv::isa::reg;

use crate::hart::{Fault, Hart, NO_RESERVATION};
use crate::machine::Personality;
use crate::signal_frame::SignalFrame;

/// The result of a system call that Ctrl-C has cut short: `-EINTR`.
const INTERRUPTED: i64 = -4;

/// `li a7, 139; ecall`: a handler returns to this call of `rt_sigreturn`.
const RETURN_FROM_HANDLER: [u32; 2] = [0x08b0_0893, 0x0000_0073];

/// The personality of Linux programs.
#[derive(Debug)]
pub struct Linux {
    /// The part that knows no registers.
    pub kernel: Kernel,
    /// Where `RETURN_FROM_HANDLER` is mapped, once a handler has needed it.
    trampoline: Option<u64>,
    /// Whether its owner calls [`Linux::begin_turn`] at `hart.timer`, and serves `request`.
    /// Otherwise its limit is one thread and one program, and a call waits on the spot.
    pub takes_turns: bool,
    /// What the last call has asked of the owner, who also gives it its result.
    pub request: Option<Request>,
    /// The registers of the threads whose turn it is not.
    parked: BTreeMap<Id, Hart>,
}

/// What takes another [`Machine`](crate::Machine).
#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// See [`Linux::fork`].
    Fork(Birth),
    /// See [`Kernel::take_replacement`].
    Replace,
}

/// How the turn of a process begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// One of its threads has the processor until `hart.timer`, which may be at once.
    Begun,
    /// A signal has ended it.
    Ended(Ending),
}

/// The registers with which a new thread leaves `clone`.
fn newborn(parent: &Hart, birth: Birth) -> Hart {
    let mut hart = parent.clone();
    hart.set_register(reg::A0, 0);
    for (number, value) in [(reg::SP, birth.stack), (reg::TP, birth.thread_pointer)] {
        hart.set_register(number, value.unwrap_or(parent.register(number)));
    }
    hart
}

impl Linux {
    /// The personality for a process.
    pub fn new(kernel: Kernel) -> Linux {
        Linux {
            kernel,
            trampoline: None,
            takes_turns: false,
            request: None,
            parked: BTreeMap::new(),
        }
    }

    /// Serves a [`Request::Fork`] but for its result, and gives what the child is made of.
    pub fn fork(
        &mut self,
        birth: Birth,
        hart: &Hart,
        memory: &mut Memory,
    ) -> Option<(Linux, Hart, Memory)> {
        let mut copy = memory.fork().ok()?;
        let linux = Linux {
            trampoline: self.trampoline,
            takes_turns: true,
            ..Linux::new(self.kernel.fork(memory, &mut copy, birth).ok()?)
        };
        let mut hart = newborn(hart, birth);
        (hart.instructions, hart.library_instructions) = (0, 0);
        (hart.timer, hart.thread) = (0, 0);
        Some((linux, hart, copy))
    }

    /// Each thread with its registers, where `hart` has those of the current one.
    pub fn threads<'a>(&'a self, hart: &'a Hart) -> Vec<(Id, &'a Hart)> {
        let parked = self.parked.iter().map(|(&id, hart)| (id, hart));
        let all = parked.chain([(self.kernel.thread_id(), hart)]);
        let mut living = Vec::from_iter(all.filter(|&(id, _)| self.kernel.has_thread(id)));
        living.sort_by_key(|&(id, _)| id);
        living
    }

    /// Gives `hart` to the next thread that can go on, and delivers its signals.
    pub fn begin_turn(&mut self, hart: &mut Hart, memory: &mut Memory) -> Turn {
        let previous = self.kernel.thread_id();
        let Some(next) = self.kernel.choose_thread() else {
            hart.timer = 0;
            return Turn::Begun;
        };
        if let Some(mut other) = self.parked.remove(&next) {
            other.instructions = hart.instructions;
            other.library_instructions = hart.library_instructions;
            let old = std::mem::replace(hart, other);
            if self.kernel.has_thread(previous) {
                self.parked.insert(previous, old);
            }
        }
        hart.reservation = NO_RESERVATION;
        hart.timer = hart.instructions.saturating_add(self.kernel.turn_length());
        // As in Linux, a call that can finish does so before a handler is entered.
        if self.kernel.is_wait_over() {
            return Turn::Begun;
        }
        (self.take_signal(hart, memory)).map_or(Turn::Begun, Turn::Ended)
    }

    /// Without turns: waits until the call can go on or a signal has come. False if neither will.
    fn wait_alone(&mut self) -> bool {
        while self.kernel.choose_thread().is_none() {
            if !self.kernel.idle(None) {
                return false;
            }
        }
        true
    }

    fn take_signal(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let Some(delivery) = self.kernel.next_signal() else {
            if self.kernel.is_stopped() {
                hart.timer = 0;
            }
            return None;
        };
        if let Delivery::Handler(handler) = &delivery
            && let Some(result) = self.kernel.interrupt_wait(memory, handler.restarts_calls)
        {
            hart.pc += 4;
            hart.set_register(reg::A0, result as u64);
        }
        self.deliver(delivery, None, hart, memory)
    }

    fn deliver(
        &mut self,
        delivery: Delivery,
        fault: Option<Fault>,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Option<Ending> {
        let fatal = match delivery {
            Delivery::Fatal(info) if info.signal == Signal::INTERRUPT && info.is_from_outside() => {
                return Some(Ending::Fault(Fault::Interrupt));
            }
            Delivery::Fatal(info) => info.signal,
            Delivery::Handler(handler) => match self.enter_handler(&handler, fault, hart, memory) {
                Some(()) => return None,
                None => Signal::SEGMENTATION,
            },
        };
        Some(Ending::Fault(
            fault
                .filter(|fault| fault.signal() == fatal)
                .unwrap_or(Fault::Signal(fatal)),
        ))
    }

    fn enter_handler(
        &mut self,
        handler: &Handler,
        fault: Option<Fault>,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Option<()> {
        let frame = SignalFrame::new(hart);
        let current = hart.register(reg::SP);
        let other_stack = handler
            .stack
            .as_ref()
            .filter(|stack| !stack.contains(&current));
        let at = other_stack
            .map_or(current, |stack| stack.end)
            .checked_sub(frame.size)?
            & !15;
        frame.save(at, handler, fault, hart, memory).ok()?;
        hart.set_register(reg::RA, self.trampoline(memory)?);
        hart.set_register(reg::SP, at);
        for (register, argument) in (reg::A0..).zip([
            handler.info.signal.number().into(),
            at,
            at + SignalFrame::CONTEXT,
        ]) {
            hart.set_register(register, argument);
        }
        hart.pc = handler.address & !1;
        hart.reservation = NO_RESERVATION;
        Some(())
    }

    fn trampoline(&mut self, memory: &mut Memory) -> Option<u64> {
        if self.trampoline.is_none() {
            let start = self.kernel.find_room(memory, PAGE_SIZE)?;
            memory
                .map(start..start + PAGE_SIZE, Permissions::READ_WRITE)
                .ok()?;
            memory
                .write(
                    start,
                    RETURN_FROM_HANDLER.map(u32::to_le_bytes).as_flattened(),
                )
                .ok()?;
            memory
                .protect(
                    start..start + PAGE_SIZE,
                    Permissions::READ | Permissions::EXECUTE,
                )
                .ok()?;
            self.trampoline = Some(start);
        }
        self.trampoline
    }
}

impl Personality for Linux {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let mut arguments = [0; 6];
        (reg::A0..)
            .zip(&mut arguments)
            .for_each(|(number, argument)| *argument = hart.register(number));
        hart.reservation = NO_RESERVATION;
        self.kernel.set_progress(hart.instructions);
        let mut reply = self.kernel.call(memory, hart.register(reg::A7), arguments);
        if reply == Reply::Value(INTERRUPTED) {
            self.kernel.retry_call();
            reply = Reply::Wait;
        }
        match reply {
            Reply::Value(value) => hart.set_register(reg::A0, value as u64),
            Reply::Wait | Reply::Yield => {
                match reply {
                    Reply::Wait => hart.pc -= 4,
                    _ => hart.set_register(reg::A0, 0),
                }
                if self.takes_turns {
                    hart.timer = 0;
                } else if !self.wait_alone() {
                    return Some(Ending::Limit(Limit::Deadlock));
                }
            }
            Reply::Thread(_) if !self.takes_turns => return Some(Ending::Limit(Limit::Threads)),
            Reply::Fork(_) | Reply::Replace if !self.takes_turns => {
                return Some(Ending::Limit(Limit::Processes));
            }
            Reply::Thread(birth) => {
                let (id, mut new) = (self.kernel.add_thread(memory, birth), newborn(hart, birth));
                new.thread = id - self.kernel.process_id();
                self.parked.insert(id, new);
                hart.set_register(reg::A0, id.into());
            }
            Reply::Fork(birth) => {
                (self.request, hart.timer) = (Some(Request::Fork(birth)), 0);
                return None;
            }
            Reply::Replace => {
                (self.request, hart.timer) = (Some(Request::Replace), 0);
                return None;
            }
            Reply::ThreadEnded => {
                hart.timer = 0;
                return None;
            }
            Reply::SignalReturn => {
                match SignalFrame::new(hart).restore(hart.register(reg::SP), hart, memory) {
                    Ok(blocked) => self.kernel.set_blocked_signals(blocked),
                    Err(fault) => return Some(Ending::Fault(Fault::Memory(fault))),
                }
            }
            Reply::Stop(Stop::Exit(status)) => return Some(Ending::Exit(status)),
            Reply::Stop(Stop::Limit(limit)) => return Some(Ending::Limit(limit)),
        }
        if self.takes_turns && hart.timer == u64::MAX {
            hart.timer = hart.instructions.saturating_add(self.kernel.turn_length());
        }
        self.take_signal(hart, memory)
    }

    fn receive(&mut self, signal: Signal, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.kernel.raise(signal);
        if !self.kernel.has_thread(self.kernel.thread_id()) {
            return None;
        }
        self.take_signal(hart, memory)
    }

    fn interrupt(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.receive(Signal::INTERRUPT, hart, memory)
    }

    fn pass_on(
        &mut self,
        interrupt: Interrupt,
        hart: &mut Hart,
        memory: &mut Memory,
    ) -> Option<Ending> {
        if !self.takes_turns {
            return self.receive(interrupt.signal, hart, memory);
        } else if !self.kernel.pass_on(interrupt) {
            Interrupt::suspend_host();
        }
        hart.timer = 0;
        None
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let delivery = self.kernel.fault_signal(fault.signal());
        self.deliver(delivery, Some(fault), hart, memory)
    }
}
