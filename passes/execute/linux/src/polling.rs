//! `poll` and `select`: which files can be used without waiting.

use std::rc::Rc;
use std::time::Duration;

use callpipe_guest::memory::Memory;
#[cfg(not(target_family = "wasm"))]
use rustix::event::{PollFd, PollFlags, poll};

use super::Kernel;
use super::clock::write_time;
use super::descriptors::{MAX_DESCRIPTORS, OpenFile, Stream, open};
use super::errno::{Errno, Result, fail};
use super::read_fields;
use super::waiting::{Cause, Wait};

/// `POLLIN` and `POLLOUT`, each with its other name.
pub(super) const READABLE: u16 = 0x1 | 0x40;
pub(super) const WRITABLE: u16 = 0x4 | 0x100;
const URGENT: u16 = 0x2;
pub(super) const BROKEN: u16 = 0x8;
pub(super) const HUNG_UP: u16 = 0x10;
const NOT_OPEN: u16 = 0x20;

/// The events that hold now for a file of the host's, among which are those of `events` that do.
#[cfg(not(target_family = "wasm"))]
fn poll_host(file: &OpenFile, events: u16) -> u16 {
    let mut requests = Vec::from_iter(host_request(file, events));
    _ = poll(&mut requests, Some(&Default::default()));
    let found = HOST_EVENTS.iter();
    let found = found.filter(|row| requests.iter().any(|it| it.revents().contains(row.1)));
    found.map(|row| row.0).sum()
}

/// A browser cannot tell whether input is waiting, so there a read is always allowed to start.
#[cfg(target_family = "wasm")]
fn poll_host(_: &OpenFile, _: u16) -> u16 {
    READABLE | WRITABLE
}

#[cfg(not(target_family = "wasm"))]
const HOST_EVENTS: [(u16, PollFlags); 4] = [
    (READABLE, PollFlags::IN),
    (WRITABLE, PollFlags::OUT),
    (BROKEN, PollFlags::ERR),
    (HUNG_UP, PollFlags::HUP),
];

#[cfg(not(target_family = "wasm"))]
fn host_request(file: &OpenFile, events: u16) -> Option<PollFd<'_>> {
    let wanted = HOST_EVENTS.iter().filter(|row| events & row.0 != 0);
    let flags = wanted.map(|row| row.1).collect();
    Some(PollFd::from_borrowed_fd(file.host()?, flags))
}

/// Waits until one of the host's files has one of its events, or a signal comes, or the time is
/// over. Gives the time that has passed.
#[cfg(not(target_family = "wasm"))]
pub(super) fn wait_for_host(files: &[(&OpenFile, u16)], longest: Duration) -> Duration {
    let requests = files
        .iter()
        .map(|&(file, events)| host_request(file, events));
    let started = std::time::Instant::now();
    _ = poll(
        &mut Vec::from_iter(requests.flatten()),
        longest.try_into().ok().as_ref(),
    );
    started.elapsed().min(longest)
}

#[cfg(target_family = "wasm")]
pub(super) fn wait_for_host(_: &[(&OpenFile, u16)], longest: Duration) -> Duration {
    rustix::sleep(longest);
    longest
}

impl OpenFile {
    /// Those of `events` that hold now, with any error.
    pub fn poll(&self, events: u16) -> u16 {
        let holding = match (&self.stream, self.host()) {
            (Stream::Pipe(end), _) => end.events(self.access_mode() == open::READ_ONLY),
            (_, Some(_)) => poll_host(self, events),
            (_, None) => READABLE | WRITABLE,
        };
        holding & (events | BROKEN | HUNG_UP)
    }
}

impl Kernel {
    pub(super) fn ppoll(&mut self, memory: &mut Memory, arguments: [u64; 4]) -> Result {
        let [list, count, timeout, mask] = arguments;
        if count > MAX_DESCRIPTORS as u64 {
            return fail(Errno::INVAL);
        }
        let (mut files, mut ready) = (Vec::new(), 0);
        for entry in (0..count).map(|index| list.wrapping_add(8 * index)) {
            let descriptor = memory.load(entry, 4)?;
            let events = memory.load(entry + 4, 2)? as u16;
            let found = match self.descriptors.get(descriptor) {
                _ if (descriptor as i32) < 0 => 0,
                Ok(file) => {
                    files.push((file.clone(), events));
                    file.poll(events)
                }
                Err(_) => NOT_OPEN,
            };
            memory.store(entry + 6, 2, found.into())?;
            ready += u64::from(found != 0);
        }
        self.conclude_poll(memory, files, ready, [timeout, mask])
    }

    pub(super) fn pselect6(&mut self, memory: &mut Memory, arguments: [u64; 6]) -> Result {
        let [count, read, write, except, timeout, mask_and_size] = arguments;
        if (count as i32) < 0 {
            return fail(Errno::INVAL);
        }
        let count = count.min(MAX_DESCRIPTORS as u64);
        let size = count.div_ceil(8 * self.word) * self.word;
        let (mut files, mut ready, mut answers) = (Vec::new(), 0, Vec::new());
        for (address, events, errors) in [
            (read, READABLE, BROKEN | HUNG_UP),
            (write, WRITABLE, BROKEN),
            (except, URGENT, 0),
        ] {
            if address == 0 {
                continue;
            }
            let (asked, mut answer) = (memory.bytes(address, size)?, vec![0; size as usize]);
            for number in (0..count as usize).filter(|at| asked[at / 8] >> (at % 8) & 1 != 0) {
                let file = self.descriptors.get(number as u64)?;
                match file.poll(events) {
                    0 => files.push((file, events)),
                    // An error that this set does not show would end every wait at once.
                    found if found & (events | errors) == 0 => {}
                    _ => {
                        answer[number / 8] |= 1 << (number % 8);
                        ready += 1;
                    }
                }
            }
            answers.push((address, answer));
        }
        let [mask] = match mask_and_size {
            0 => [0],
            address => read_fields(memory, address, self.word)?,
        };
        self.conclude_poll(memory, files, ready, [timeout, mask])?;
        for (address, answer) in answers {
            memory.write(address, &answer)?;
        }
        Ok(ready)
    }

    /// Waits for `files` if none is ready, with the time and the signal mask at those addresses.
    fn conclude_poll(
        &mut self,
        memory: &mut Memory,
        files: Vec<(Rc<OpenFile>, u16)>,
        ready: u64,
        [timeout, mask]: [u64; 2],
    ) -> Result {
        let deadline = self.deadline(self.read_timeout(memory, timeout)?);
        if let Some(deadline) = deadline {
            // Linux too leaves alone a time that it cannot write.
            _ = write_time(memory, timeout, deadline.saturating_sub(self.uptime()));
        }
        if ready > 0 || self.has_passed(deadline) {
            return Ok(ready);
        }
        if mask != 0 {
            self.block_while_waiting(memory.load(mask, 8)?);
        }
        Wait::new(Cause::Poll(files), deadline).begin()
    }
}
