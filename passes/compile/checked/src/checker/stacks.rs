//! Call stacks: the one at which a program stops, and a short one for each `malloc` and `free`.

use callpipe_core::Note;
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::Memory;
use callpipe_machine::{Frame, LibraryCode, Process, SourceMap, Unwinder};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// How many of the program's own calls are recorded.
const DEPTH: usize = 4;

/// Stands for a recorded stack. Most programs allocate in few places, so each is kept once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(u32);

impl StackId {
    /// The number that stands for a block from here as the source of unset bits. It is odd, and
    /// so is not the address of a `struct unset`.
    pub fn as_source(self) -> u32 {
        2 * self.0 + 1
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Recorded {
    /// An address in the library function that the program called, or 0.
    callee: u64,
    /// The program's calls, the innermost first, and then zeros.
    calls: [u64; DEPTH],
}

#[derive(Clone)]
pub struct Stacks<'a> {
    unwinder: Unwinder<'a>,
    lines: &'a SourceMap<'a>,
    library: LibraryCode,
    recorded: IndexSet<Recorded, FxBuildHasher>,
}

impl<'a> Stacks<'a> {
    pub fn new(process: &'a Process, lines: &'a SourceMap<'a>) -> Self {
        Stacks {
            unwinder: Unwinder::new(process),
            lines,
            library: LibraryCode::new(process.library_code()),
            recorded: IndexSet::default(),
        }
    }

    /// Notes the calls that are under way.
    pub fn record(&mut self, hart: &Hart, memory: &Memory) -> StackId {
        const MAX_WALKED: usize = 16;
        let (mut stack, mut depth, mut walked) = (Recorded::default(), 0, 0);
        // These are `__system_call` and `malloc` or its like, even if a file does not say so.
        const IN_LIBRARY: usize = 2;
        self.unwinder.walk(hart, memory, |address, in_library| {
            if walked >= IN_LIBRARY && !in_library {
                stack.calls[depth] = address;
                depth += 1;
            } else if depth == 0 {
                stack.callee = address;
            }
            walked += 1;
            depth < DEPTH && walked < MAX_WALKED
        });
        StackId(self.recorded.insert_full(stack).0 as u32)
    }

    /// Notes just one call, if that is the program's own.
    pub fn of_call(&mut self, return_address: u64) -> Option<StackId> {
        let mut stack = Recorded::default();
        stack.calls[0] =
            (return_address.checked_sub(2)).filter(|&call| !self.library.contains(call))?;
        Some(StackId(self.recorded.insert_full(stack).0 as u32))
    }

    /// The reverse of [`StackId::as_source`].
    pub fn of_source(&self, source: u32) -> Option<StackId> {
        (source % 2 == 1 && source as usize / 2 < self.recorded.len())
            .then_some(StackId(source / 2))
    }

    pub fn frame(&self, address: u64, memory: &Memory) -> Frame {
        self.unwinder.frame(address, memory, self.lines)
    }

    /// Says that something happened at a recorded stack. There is always a first note.
    pub fn notes(&self, id: StackId, happened: &str, memory: &Memory) -> Vec<Note> {
        let Recorded { callee, calls } = &self.recorded[id.0 as usize];
        let mut calls = calls.to_vec();
        calls.dedup();
        let mut frames =
            (calls.into_iter().filter(|&call| call != 0)).map(|call| self.frame(call, memory));
        let (callee, first) = (self.frame(*callee, memory), frames.next());
        let is_own = (callee.function.as_ref()).is_none_or(|name| name.starts_with("__check_"));
        let mut notes = vec![match first {
            Some(caller) if is_own => Note {
                origin: caller.origin,
                message: format!("{happened} in {caller}"),
            },
            Some(caller) => Note {
                origin: caller.origin,
                message: format!("{happened} by {callee}, in {caller}"),
            },
            None => Note {
                origin: callee.origin,
                message: format!("{happened} by {callee}"),
            },
        }];
        notes.extend(frames.map(|frame| Note {
            origin: frame.origin,
            message: format!("which was called from {frame}"),
        }));
        notes
    }

    /// The calls under way, without those that only lead to the checker.
    pub fn backtrace(&mut self, hart: &Hart, memory: &Memory) -> Vec<Frame> {
        let mut frames = self.unwinder.backtrace(hart, memory, self.lines);
        let is_check =
            |frame: &Frame| (frame.function.as_ref()).is_some_and(|it| it.starts_with("__check_"));
        let is_ours =
            |frame: &Frame| is_check(frame) || frame.function.as_deref() == Some("__system_call");
        let in_library = frames.iter().take_while(|frame| frame.in_library).count();
        // A saved program does not say what is the library's.
        let ours = (frames[..in_library].iter().rposition(is_ours))
            .or_else(|| frames.iter().position(is_check));
        frames.drain(..ours.map_or(0, |last| last + 1));
        frames.retain(|frame| !is_ours(frame));
        frames
    }
}
