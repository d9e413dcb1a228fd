//! Pipes. They are queues of callpipe's own, so what a read finds does not depend on the host.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use callpipe_guest::memory::Memory;

use super::descriptors::{OpenFile, Stream, open};
use super::errno::{Errno, Result, fail};
use super::polling::{BROKEN, HUNG_UP, READABLE, WRITABLE};
use super::waiting::{Cause, Wait};
use super::{Kernel, Signal, write_fields};

const CAPACITY: usize = 1 << 16;

/// `PIPE_BUF`: a write of up to this many bytes is never split.
const ATOMIC: usize = 4096;

/// One of the two ends, which are the only owners of the queue.
#[derive(Debug)]
pub(super) struct PipeEnd(Rc<RefCell<VecDeque<u8>>>);

impl PipeEnd {
    fn is_widowed(&self) -> bool {
        Rc::strong_count(&self.0) == 1
    }

    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }

    /// The events of `poll` that hold.
    pub fn events(&self, is_for_reading: bool) -> u16 {
        let (is_ready, ready, widowed) = match is_for_reading {
            true => (self.len() > 0, READABLE, HUNG_UP),
            false => (CAPACITY - self.len() >= ATOMIC, WRITABLE, BROKEN),
        };
        (u16::from(is_ready) * ready) | (u16::from(self.is_widowed()) * widowed)
    }

    /// `None` if there is nothing to read yet.
    pub fn read(&self, buffer: &mut [u8]) -> Option<usize> {
        let count = buffer.len().min(self.len());
        for (place, byte) in buffer.iter_mut().zip(self.0.borrow_mut().drain(..count)) {
            *place = byte;
        }
        (count > 0 || buffer.is_empty() || self.is_widowed()).then_some(count)
    }
}

/// Waits until `file` has one of the events, unless it is set not to.
pub(super) fn wait_for<T>(file: &Rc<OpenFile>, events: u16, done: u64) -> Result<T> {
    if file.flags.get() & open::NONBLOCK != 0 {
        return fail(Errno::AGAIN);
    }
    let wait = Wait::new(Cause::Transfer(file.clone(), events), None);
    Wait { done, ..wait }.begin()
}

impl Kernel {
    pub(super) fn pipe2(&mut self, memory: &mut Memory, numbers: u64, flags: u64) -> Result {
        if flags & !(open::NONBLOCK | open::CLOSE_ON_EXEC) != 0 {
            return fail(Errno::INVAL);
        }
        memory.bytes_mut(numbers, 8)?;
        let reader = self.descriptors.first_free(0)?;
        let writer = self.descriptors.first_free(reader + 1)?;
        let queue = Rc::default();
        for (number, mode) in [(reader, open::READ_ONLY), (writer, open::WRITE_ONLY)] {
            let end = Stream::Pipe(PipeEnd(Rc::clone(&queue)));
            let file = OpenFile::new(end, mode | flags & open::NONBLOCK);
            (self.descriptors).set(number, file, flags & open::CLOSE_ON_EXEC != 0)?;
        }
        write_fields(memory, numbers, 4, &[reader, writer])
    }

    pub(super) fn write_pipe(
        &mut self,
        file: &Rc<OpenFile>,
        end: &PipeEnd,
        bytes: &[u8],
    ) -> Result {
        let mut done = self.resumed.take().map_or(0, |wait| wait.done as usize);
        let rest = bytes.get(done..).unwrap_or_default();
        if end.is_widowed() && !rest.is_empty() {
            self.raise_in_thread(Signal::PIPE);
            return if done > 0 {
                Ok(done as u64)
            } else {
                fail(Errno::PIPE)
            };
        }
        let room = CAPACITY - end.len();
        if bytes.len() > ATOMIC || rest.len() <= room {
            let part = &rest[..rest.len().min(room)];
            end.0.borrow_mut().extend(part);
            done += part.len();
        }
        if done >= bytes.len() || done > 0 && file.flags.get() & open::NONBLOCK != 0 {
            return Ok(done as u64);
        }
        wait_for(file, WRITABLE, done as u64)
    }
}
