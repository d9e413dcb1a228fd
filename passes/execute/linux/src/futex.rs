//! Futexes: queues of threads that wait for a word of memory to change. Every lock is made of them.

use callpipe_guest::memory::{Memory, PAGE_SIZE};

use super::Kernel;
use super::clock::{MONOTONIC, REALTIME};
use super::errno::{Errno, Result, fail};
use super::status::FileId;
use super::waiting::{Cause, Wait};
use super::world::Id;

/// A word, under a name that is the same for all who can see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Futex {
    Private { process: Id, address: u64 },
    Shared { file: FileId, offset: u64 },
}

const WAIT: u64 = 0;
const WAKE: u64 = 1;
const REQUEUE: u64 = 3;
const COMPARE_AND_REQUEUE: u64 = 4;
const WAIT_FOR_BITS: u64 = 9;
const WAKE_BITS: u64 = 10;
const PRIVATE: u64 = 128;
const ON_REALTIME: u64 = 256;

impl Kernel {
    pub(super) fn futex_at(
        &self,
        memory: &Memory,
        address: u64,
        is_private: bool,
    ) -> Result<Futex> {
        if !address.is_multiple_of(4) {
            return fail(Errno::INVAL);
        }
        let page = address - address % PAGE_SIZE;
        if !is_private
            && let Some((_, shared)) = memory.shared_files(page..page.saturating_add(1)).pop()
        {
            return Ok(Futex::Shared {
                file: FileId::of(&shared.file)?,
                offset: shared.offset + (address - page),
            });
        }
        let process = self.process;
        Ok(Futex::Private { process, address })
    }

    pub(super) fn futex(&mut self, memory: &Memory, arguments: [u64; 6]) -> Result {
        let [address, operation, value, fourth, other, last] = arguments;
        let (command, is_private) = (operation & 0x7f, operation & PRIVATE != 0);
        let futex = self.futex_at(memory, address, is_private)?;
        let holds = |value: u64| Ok(memory.load(address, 4)? == value & 0xffff_ffff) as Result<_>;
        let bits = match command {
            WAIT_FOR_BITS | WAKE_BITS if last as u32 == 0 => return fail(Errno::INVAL),
            WAIT_FOR_BITS | WAKE_BITS => last as u32,
            _ => u32::MAX,
        };
        match command {
            WAIT | WAIT_FOR_BITS => match self.resumed.take() {
                Some(wait) if wait.is_woken => Ok(0),
                Some(wait) if self.has_passed(wait.deadline) => fail(Errno::TIMEDOUT),
                Some(wait) => wait.begin(),
                None if !holds(value)? => fail(Errno::AGAIN),
                None => {
                    let mut timeout = self.read_timeout(memory, fourth)?;
                    if command == WAIT_FOR_BITS {
                        let is_realtime = operation & ON_REALTIME != 0;
                        let now =
                            self.read_clock(if is_realtime { REALTIME } else { MONOTONIC })?;
                        timeout = timeout.map(|time| time.saturating_sub(now));
                    }
                    self.world().tickets += 1;
                    let ticket = self.world().tickets;
                    let cause = Cause::Futex {
                        futex,
                        bits,
                        ticket,
                    };
                    Wait::new(cause, self.deadline(timeout)).begin()
                }
            },
            WAKE | WAKE_BITS => Ok(self.wake_futex(futex, bits, value as u32)),
            COMPARE_AND_REQUEUE if !holds(last)? => fail(Errno::AGAIN),
            REQUEUE | COMPARE_AND_REQUEUE => {
                let target = self.futex_at(memory, other, is_private)?;
                let woken = self.wake_futex(futex, bits, value as u32);
                let moved = self.with_waiters(futex, bits, fourth as u32, |wait| {
                    if let Cause::Futex { futex, .. } = &mut wait.cause {
                        *futex = target;
                    }
                });
                Ok(woken + moved)
            }
            _ => self.refuse(&format!("`futex` operation {command}"), Errno::NOSYS),
        }
    }

    pub(super) fn wake_futex(&self, futex: Futex, bits: u32, most: u32) -> u64 {
        self.with_waiters(futex, bits, most, |wait| wait.is_woken = true)
    }

    /// Applies `change` to those that have waited longest, and gives their number.
    fn with_waiters(&self, wanted: Futex, set: u32, most: u32, change: impl Fn(&mut Wait)) -> u64 {
        let mut world = self.world();
        let threads = (world.processes.values_mut()).flat_map(|it| it.threads.values_mut());
        let waits = threads.flat_map(|thread| &mut thread.wait);
        let mut queue = Vec::from_iter(waits.filter_map(|wait| match wait.cause {
            Cause::Futex {
                futex,
                bits,
                ticket,
            } if futex == wanted && bits & set != 0 && !wait.is_woken => Some((ticket, wait)),
            _ => None,
        }));
        queue.sort_by_key(|(ticket, _)| *ticket);
        queue.truncate(most as usize);
        queue.iter_mut().for_each(|(_, wait)| change(wait));
        queue.len() as u64
    }
}
