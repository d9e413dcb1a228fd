//! `--gdb`: serves GDB's remote protocol, through `gdbstub`.
//!
//! The program runs under a [`Watcher`] that pauses it, so no breakpoint is ever written into its
//! code, and there is no limit on watchpoints. A fault stops it before its handler is entered, and
//! is delivered only if GDB passes the signal on.

mod files;
mod registers;
mod stops;

use std::convert::Infallible;
use std::io;
use std::marker::PhantomData;
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use callpipe_guest::memory::Memory;
use callpipe_guest::{Ending, Fault, Signal};
use callpipe_load::Process;
use callpipe_simulator::hart::Hart;
use callpipe_simulator::stepping::{Step, Watcher};
use callpipe_simulator::{Machine, Personality};
use gdbstub::common::Signal as GdbSignal;
use gdbstub::conn::ConnectionExt;
use gdbstub::stub::run_blocking::{BlockingEventLoop, Event, WaitForStopReasonError};
use gdbstub::stub::{DisconnectReason, GdbStub, SingleThreadStopReason};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::singlethread::{
    SingleThreadResume, SingleThreadSingleStep, SingleThreadSingleStepOps,
};
use gdbstub::target::{Target, ext};

use self::stops::Stops;

/// How many instructions run between two looks at the connection, for Ctrl-C.
const SLICE: u64 = 1 << 18;

/// GDB's numbers for Linux's signals, from 1.
#[rustfmt::skip]
const SIGNALS: [GdbSignal; 15] = [
    GdbSignal::SIGHUP, GdbSignal::SIGINT, GdbSignal::SIGQUIT, GdbSignal::SIGILL, GdbSignal::SIGTRAP,
    GdbSignal::SIGABRT, GdbSignal::SIGBUS, GdbSignal::SIGFPE, GdbSignal::SIGKILL, GdbSignal::SIGUSR1,
    GdbSignal::SIGSEGV, GdbSignal::SIGUSR2, GdbSignal::SIGPIPE, GdbSignal::SIGALRM, GdbSignal::SIGTERM,
];

type StopReason = SingleThreadStopReason<u64>;

/// A program under GDB, with another watcher that sees it run too.
pub struct Debuggee<'a, W> {
    process: &'a Process,
    machine: &'a mut Machine,
    personality: &'a mut dyn Personality,
    limit: Option<u64>,
    watcher: &'a mut W,
    stops: Stops,
    is_stepping: bool,
    /// The fault at which it has stopped.
    fault: Option<Fault>,
    /// How it has ended. GDB may look at it once more before it is told so.
    ending: Option<Ending>,
}

/// The personality, but for its faults, which stop the program instead.
struct Intercepted<'a> {
    personality: &'a mut dyn Personality,
    fault: &'a mut Option<Fault>,
}

impl Personality for Intercepted<'_> {
    fn call(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.personality.call(hart, memory)
    }

    fn fault(&mut self, fault: Fault, _: &mut Hart, _: &mut Memory) -> Option<Ending> {
        Some(Ending::Fault(*self.fault.insert(fault)))
    }

    fn timer(&mut self, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        self.personality.timer(hart, memory)
    }

    fn inspected_instructions(&self) -> u64 {
        self.personality.inspected_instructions()
    }

    fn inspect(&mut self, step: &Step, hart: &Hart) -> Result<(), Fault> {
        self.personality.inspect(step, hart)
    }
}

/// The signal that GDB is shown for an ending that is not an exit.
fn signal_of(ending: Ending) -> GdbSignal {
    match ending {
        Ending::Fault(fault) => {
            let index = usize::from(fault.signal().number()) - 1;
            SIGNALS.get(index).copied().unwrap_or(GdbSignal::UNKNOWN)
        }
        _ => GdbSignal::SIGXCPU,
    }
}

/// Waits for GDB on a port of the loopback interface, and says how to reach it.
pub fn accept(port: u16) -> io::Result<TcpStream> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let address = listener.local_addr()?;
    let hint = format!("waiting for GDB: gdb-multiarch -ex 'target remote {address}'\n");
    _ = io::Write::write_all(&mut io::stderr(), hint.as_bytes());
    Ok(listener.accept()?.0)
}

impl<'a, W: Watcher> Debuggee<'a, W> {
    pub fn new(
        process: &'a Process,
        machine: &'a mut Machine,
        personality: &'a mut dyn Personality,
        limit: Option<u64>,
        watcher: &'a mut W,
    ) -> Self {
        Debuggee {
            process,
            machine,
            personality,
            limit,
            watcher,
            stops: Stops::default(),
            is_stepping: false,
            fault: None,
            ending: None,
        }
    }

    /// Obeys GDB until the program ends; or until GDB detaches, which gives `None`.
    pub fn serve(mut self, connection: TcpStream) -> io::Result<Option<Ending>> {
        let mut last_words = connection.try_clone()?;
        // One packet must hold all the registers, with two digits for each byte.
        let packet = 4096 + 2 * 32 * self.machine.hart.vlen().bytes();
        let stub = GdbStub::builder(connection)
            .packet_buffer_size(packet)
            .build();
        let stub = stub.map_err(io::Error::other)?;
        let reason = stub.run_blocking::<EventLoop<'a, W>>(&mut self);
        if matches!(reason, Ok(DisconnectReason::Kill)) {
            // GDB waits for this reply, which `gdbstub` gives only in its extended mode.
            _ = io::Write::write_all(&mut last_words, b"$OK#9a");
        }
        let killed = Ending::Fault(Fault::Killed);
        match reason {
            _ if self.ending.is_some() => Ok(self.ending),
            Ok(DisconnectReason::Disconnect) => Ok(None),
            Ok(_) => Ok(Some(killed)),
            Err(error) if error.is_connection_error() => Ok(Some(killed)),
            Err(error) => Err(io::Error::other(format!(
                "GDB's connection failed: {error}"
            ))),
        }
    }

    /// Prepares to go on, with the signal that GDB passes to the program.
    fn go_on(&mut self, signal: Option<GdbSignal>, is_stepping: bool) {
        self.is_stepping = is_stepping;
        let Machine { hart, memory, .. } = self.machine;
        let fault = self.fault.take();
        let Some(signal) = signal.filter(|_| self.ending.is_none()) else {
            return;
        };
        self.ending = match fault.filter(|&fault| signal_of(Ending::Fault(fault)) == signal) {
            Some(fault) => self.personality.fault(fault, hart, memory),
            None => (1..)
                .zip(SIGNALS)
                .find(|&(_, known)| known == signal)
                .and_then(|(number, _)| Signal::new(number))
                .and_then(|signal| self.personality.receive(signal, hart, memory)),
        };
    }

    /// Runs for a while. `None` means that there is nothing to tell GDB yet.
    fn run_slice(&mut self) -> Option<StopReason> {
        if let Some(ending) = self.ending {
            return Some(StopReason::Terminated(signal_of(ending)));
        }
        self.stops.allow(if self.is_stepping { 1 } else { SLICE });
        let mut personality = Intercepted {
            personality: self.personality,
            fault: &mut self.fault,
        };
        let mut watchers = (&mut self.stops, &mut *self.watcher);
        let Some(ending) = self
            .machine
            .watch(&mut personality, self.limit, &mut watchers)
        else {
            return (self.stops.take_hit()).or(self.is_stepping.then_some(StopReason::DoneStep));
        };
        if self.fault.is_none() {
            self.ending = Some(ending);
        }
        Some(match ending {
            Ending::Exit(status) => StopReason::Exited(status),
            // A function that GDB has called returns to a breakpoint on the stack.
            _ if self.fault.is_some() && self.stops.breaks_at(self.machine.hart.pc) => {
                StopReason::SwBreak(())
            }
            _ => StopReason::Signal(signal_of(ending)),
        })
    }
}

struct EventLoop<'a, W>(PhantomData<Debuggee<'a, W>>);

impl<'a, W: Watcher> BlockingEventLoop for EventLoop<'a, W> {
    type Target = Debuggee<'a, W>;
    type Connection = TcpStream;
    type StopReason = StopReason;

    fn wait_for_stop_reason(
        debuggee: &mut Self::Target,
        connection: &mut TcpStream,
    ) -> Result<Event<StopReason>, WaitForStopReasonError<Infallible, io::Error>> {
        let failed = WaitForStopReasonError::Connection;
        loop {
            if let Some(reason) = debuggee.run_slice() {
                return Ok(Event::TargetStopped(reason));
            }
            if ConnectionExt::peek(connection).map_err(failed)?.is_some() {
                return connection.read().map(Event::IncomingData).map_err(failed);
            }
        }
    }

    fn on_interrupt(_: &mut Self::Target) -> Result<Option<StopReason>, Infallible> {
        Ok(Some(StopReason::Signal(GdbSignal::SIGINT)))
    }
}

impl<W: Watcher> Target for Debuggee<'_, W> {
    type Arch = registers::RiscV;
    type Error = Infallible;

    fn base_ops(&mut self) -> BaseOps<'_, Self::Arch, Infallible> {
        BaseOps::SingleThread(self)
    }

    fn support_breakpoints(&mut self) -> Option<ext::breakpoints::BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_target_description_xml_override(
        &mut self,
    ) -> Option<ext::target_description_xml_override::TargetDescriptionXmlOverrideOps<'_, Self>>
    {
        Some(self)
    }

    fn support_exec_file(&mut self) -> Option<ext::exec_file::ExecFileOps<'_, Self>> {
        Some(self)
    }

    fn support_host_io(&mut self) -> Option<ext::host_io::HostIoOps<'_, Self>> {
        Some(self)
    }

    fn support_auxv(&mut self) -> Option<ext::auxv::AuxvOps<'_, Self>> {
        Some(self)
    }
}

impl<W: Watcher> SingleThreadResume for Debuggee<'_, W> {
    fn resume(&mut self, signal: Option<GdbSignal>) -> Result<(), Infallible> {
        self.go_on(signal, false);
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<SingleThreadSingleStepOps<'_, Self>> {
        Some(self)
    }
}

impl<W: Watcher> SingleThreadSingleStep for Debuggee<'_, W> {
    fn step(&mut self, signal: Option<GdbSignal>) -> Result<(), Infallible> {
        self.go_on(signal, true);
        Ok(())
    }
}

/// Answers a request for a piece of `all`, and returns how many bytes there were.
fn copy_piece(all: &[u8], offset: u64, length: usize, out: &mut [u8]) -> usize {
    let rest = &all[offset.min(all.len() as u64) as usize..];
    let length = length.min(rest.len()).min(out.len());
    out[..length].copy_from_slice(&rest[..length]);
    length
}
