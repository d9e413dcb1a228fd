//! `execve`: finds the program that is to replace a process's own. Loading it is left to the caller.

use std::path::{Path, PathBuf};

use callpipe_guest::memory::Memory;

use super::directories::{CURRENT, path_argument};
use super::errno::{Errno, Result, fail};
use super::timers::FIRST_CREATED;
use super::world::Thread;
use super::{Heap, Kernel, Program, Reply};

/// The most bytes of arguments or of environment: a quarter of the stack, as in Linux.
const MAX_STRINGS: u64 = 2 << 20;

/// What `execve` asks for.
#[derive(Debug)]
pub struct Replacement {
    /// The file to run.
    pub program: Program,
    /// All its arguments, with the first.
    pub arguments: Vec<Vec<u8>>,
    /// Its environment.
    pub environment: Vec<Vec<u8>>,
}

impl Kernel {
    fn strings(&self, memory: &Memory, list: u64) -> Result<Vec<Vec<u8>>> {
        let (mut strings, mut room) = (Vec::new(), MAX_STRINGS);
        while list != 0
            && let address @ 1.. =
                memory.load(list + strings.len() as u64 * self.word, self.word)?
        {
            let string = memory.c_string(address, room)?;
            let size = string.len() as u64 + 1 + self.word;
            room = room.checked_sub(size).ok_or(Errno::TOOBIG)?;
            strings.push(string.to_vec());
        }
        Ok(strings)
    }

    pub(super) fn execve(&mut self, memory: &Memory, arguments: [u64; 3]) -> Result<Reply> {
        let [name, arguments, environment] = arguments;
        let (start, name) = (self.start_at(CURRENT)?, path_argument(memory, name)?);
        let mut arguments = self.strings(memory, arguments)?;
        let program = match self.sandbox.find_program(&start, name, &mut arguments) {
            Ok(program) => program,
            Err(errno) => return fail(errno),
        };
        self.replacement = Some(Replacement {
            program,
            arguments,
            environment: self.strings(memory, environment)?,
        });
        Ok(Reply::Replace)
    }

    /// What the call that gave [`Reply::Replace`] has asked for.
    pub fn take_replacement(&mut self) -> Option<Replacement> {
        self.replacement.take()
    }

    /// Whether the guest can read the host's file at that same path.
    pub fn can_read(&mut self, host: &Path) -> bool {
        self.sandbox.shows(host)
    }

    /// The same process with another program, which has run no instruction. This one is left
    /// without files, and must make no further call.
    pub fn replace_program(&mut self, path: PathBuf, heap: Heap) -> Kernel {
        let thread = {
            let mut old = self.thread();
            Thread {
                blocked: old.blocked,
                pending: std::mem::take(&mut old.pending),
                ..Thread::default()
            }
        };
        {
            let mut process = self.process();
            process.has_replaced_program = true;
            process.threads = [(self.process, thread)].into();
            process.actions.retain(|_, action| action.is_ignore());
            process.timers.retain(|&number, _| number < FIRST_CREATED);
        }
        for number in self.descriptors.closed_on_exec() {
            _ = self.close(number);
        }
        let mut new = self.copy_for(self.process);
        self.descriptors = Default::default();
        new.sandbox.program = Some(path);
        new.code_mappings.clear();
        new.program_break = heap.start;
        new.heap = Heap {
            limit_stops: self.heap.limit_stops,
            ..heap
        };
        new
    }
}
