//! How threads and processes begin and end, and their groups.

use std::rc::Rc;

use callpipe_guest::memory::Memory;
use callpipe_guest::{Ending, Limit};

use super::errno::{Errno, Failure, Result, fail};
use super::signals::SignalInfo;
use super::waiting::{Cause, Wait};
use super::world::{Change, INIT, Id, Process, State, Thread};
use super::{Kernel, Reply, Signal, Stop};

/// The flags of `clone`.
mod flag {
    pub const EXIT_SIGNAL: u64 = 0xff;
    pub const VM: u64 = 0x100;
    /// A thread shares its memory, folder, descriptors and handlers.
    pub const AS_THREAD: u64 = VM | 0x200 | 0x400 | 0x800 | THREAD;
    pub const VFORK: u64 = 0x4000;
    pub const THREAD: u64 = 0x1_0000;
    pub const SET_TLS: u64 = 0x8_0000;
    pub const PARENT_SET_ID: u64 = 0x10_0000;
    pub const CHILD_CLEAR_ID: u64 = 0x20_0000;
    pub const CHILD_SET_ID: u64 = 0x100_0000;
    /// These two concern nothing that exists here.
    const IDLE: u64 = 0x4_0000 | 0x40_0000;
    pub const OPTIONAL: u64 = SET_TLS | PARENT_SET_ID | CHILD_CLEAR_ID | CHILD_SET_ID | IDLE;
}

/// A thread that `clone` asks for, in this process or in a copy. It starts with the caller's
/// registers, but for those given here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Birth {
    /// The stack pointer.
    pub stack: Option<u64>,
    /// The thread pointer.
    pub thread_pointer: Option<u64>,
    /// Where its number is written in the parent's memory and in its own, and its end noted.
    notices: [u64; 3],
}

impl Change {
    /// The form that `waitid` and a handler get.
    pub fn as_signal(self, child: Id) -> SignalInfo {
        let (code, status) = match self {
            Change::Exited(status) => (1, status),
            Change::Killed(signal) => (2, signal),
            Change::Stopped(signal) => (5, signal),
            Change::Continued => (6, Signal::CONTINUE.number()),
        };
        SignalInfo {
            signal: Signal::CHILD,
            code,
            sender: child,
            value: status.into(),
        }
    }

    /// The form that `wait4` gives.
    fn status(self) -> u64 {
        match self {
            Change::Exited(status) => u64::from(status) << 8,
            Change::Killed(signal) => signal.into(),
            Change::Stopped(signal) => u64::from(signal) << 8 | 0x7f,
            Change::Continued => 0xffff,
        }
    }

    /// The option with which a wait asks for it.
    fn option(self) -> u64 {
        match self {
            Change::Exited(_) | Change::Killed(_) => WEXITED,
            Change::Stopped(_) => WSTOPPED,
            Change::Continued => WCONTINUED,
        }
    }
}

const WNOHANG: u64 = 1;
const WSTOPPED: u64 = 2;
const WEXITED: u64 = 4;
const WCONTINUED: u64 = 8;
const WNOWAIT: u64 = 0x100_0000;

/// Writes a thread's number where `clone` was told to. As in Linux, a bad address is no error.
fn note_id(memory: &mut Memory, address: u64, id: Id) {
    if address != 0 {
        _ = memory.store(address, 4, id.into());
    }
}

impl Kernel {
    pub(super) fn clone_task(&mut self, arguments: [u64; 5]) -> Result<Reply> {
        let [flags, stack, parent_notice, thread_pointer, child_notice] = arguments;
        let given = |bit, value| (flags & bit != 0).then_some(value);
        let birth = Birth {
            stack: (stack != 0).then_some(stack),
            thread_pointer: given(flag::SET_TLS, thread_pointer),
            notices: [
                given(flag::PARENT_SET_ID, parent_notice),
                given(flag::CHILD_SET_ID, child_notice),
                given(flag::CHILD_CLEAR_ID, child_notice),
            ]
            .map(Option::unwrap_or_default),
        };
        let kind = flags & !(flag::OPTIONAL | flag::EXIT_SIGNAL);
        // The child of `vfork` may not rely on sharing its parent's memory, and gets a copy.
        let is_fork = [0, flag::VFORK, flag::VFORK | flag::VM].contains(&kind)
            && flags & flag::EXIT_SIGNAL == u64::from(Signal::CHILD.number());
        if !is_fork && kind != flag::AS_THREAD {
            return self.refuse(&format!("`clone` with the flags {flags:#x}"), Errno::INVAL);
        }
        let world = self.world();
        if is_fork && world.processes.len() >= world.schedule.max_processes as usize {
            Err(Failure::Stop(Stop::Limit(Limit::Processes)))
        } else if world.threads().count() >= world.schedule.max_threads as usize {
            Err(Failure::Stop(Stop::Limit(Limit::Threads)))
        } else if is_fork {
            Ok(Reply::Fork(birth))
        } else {
            Ok(Reply::Thread(birth))
        }
    }

    /// Adds the thread of a [`Reply::Thread`], and gives its number.
    pub fn add_thread(&mut self, memory: &mut Memory, birth: Birth) -> Id {
        let id = self.world().new_id();
        let thread = Thread {
            blocked: self.thread().blocked,
            end_notice: birth.notices[2],
            ..Thread::default()
        };
        self.process().threads.insert(id, thread);
        note_id(memory, birth.notices[0], id);
        note_id(memory, birth.notices[1], id);
        id
    }

    /// Adds the process of a [`Reply::Fork`], which has `copy` for its memory.
    pub fn fork(
        &mut self,
        memory: &mut Memory,
        copy: &mut Memory,
        birth: Birth,
    ) -> std::io::Result<Kernel> {
        self.sandbox.prepare_for_sharing()?;
        let id = self.world().new_id();
        let thread = {
            let own = self.thread();
            Thread {
                blocked: own.blocked,
                alternate_stack: own.alternate_stack.clone(),
                end_notice: birth.notices[2],
                ..Thread::default()
            }
        };
        let process = {
            let own = self.process();
            Process {
                parent: self.process,
                group: own.group,
                session: own.session,
                actions: own.actions.clone(),
                threads: [(id, thread)].into(),
                ..Process::default()
            }
        };
        self.world().processes.insert(id, process);
        note_id(memory, birth.notices[0], id);
        note_id(copy, birth.notices[1], id);
        Ok(self.copy_for(id))
    }

    /// What the only thread of the process `id` starts with, when it has run no instruction.
    pub(super) fn copy_for(&self, id: Id) -> Kernel {
        Kernel {
            world: Rc::clone(&self.world),
            process: id,
            thread: id,
            progress: 0,
            resumed: None,
            heap: self.heap.clone(),
            code_mappings: self.code_mappings.clone(),
            sandbox: self.sandbox.clone(),
            descriptors: self.descriptors.clone(),
            replacement: None,
            ..*self
        }
    }

    /// `exit`, which ends the process only if no other thread is left.
    pub(super) fn exit_thread(&mut self, memory: &mut Memory, status: u8) -> Result<Reply> {
        if self.process().threads.len() == 1 {
            return Err(Failure::Stop(Stop::Exit(status)));
        }
        let notice = self.thread().end_notice;
        self.process().threads.remove(&self.thread);
        if notice != 0
            && memory.store(notice, 4, 0).is_ok()
            && let Ok(futex) = self.futex_at(memory, notice, false)
        {
            self.wake_futex(futex, u32::MAX, 1);
        }
        Ok(Reply::ThreadEnded)
    }

    /// Ends all threads but the current one.
    pub fn end_other_threads(&mut self) {
        self.process().threads.retain(|&id, _| id == self.thread);
    }

    /// Closes the files of a process that has ended, and tells its parent.
    pub fn end_process(&mut self, ending: Ending) {
        self.descriptors = Default::default();
        self.release_locks(None);
        let (id, world) = (self.process, &mut *self.world());
        let process = world.process(id);
        process.state = State::Ended;
        process.threads.clear();
        process.timers.clear();
        let parent = process.parent;
        let change = match ending {
            Ending::Exit(status) => Change::Exited(status),
            Ending::Fault(fault) => Change::Killed(fault.signal().number()),
            Ending::Limit(_) => Change::Killed(Signal::KILL.number()),
        };
        world.tell_parent(id, change);
        if (world.processes.get(&parent)).is_some_and(Process::disowns_children) {
            world.process(id).parent = INIT;
        }
        world.processes.retain(|&other, process| {
            if process.parent == id {
                process.parent = INIT;
            }
            other == world.first || process.parent != INIT || process.state != State::Ended
        });
    }

    /// Waits for a change in a child that `target` names, as the first argument of `waitpid` does.
    /// Gives the child, the change and the instructions that it has run.
    fn wait_for_child(&mut self, target: i32, options: u64) -> Result<Option<(Id, Change, u64)>> {
        let (own_group, world) = (self.process().group, &self.world);
        let mut world = world.borrow_mut();
        let is_meant = |id: Id, child: &Process| match target {
            -1 => true,
            0 => child.group == own_group,
            ..0 => child.group == target.unsigned_abs(),
            _ => id == target as Id,
        };
        let children = world.processes.iter_mut();
        let mut children = children
            .filter(|(id, child)| child.parent == self.process && is_meant(**id, child))
            .peekable();
        children.peek().ok_or(Errno::CHILD)?;
        let found = children.find_map(|(&id, child)| {
            let change = child.change.filter(|it| it.option() & options != 0)?;
            Some((id, change, child))
        });
        let Some((id, change, child)) = found else {
            return match options & WNOHANG {
                0 => Wait::new(Cause::Child, None).begin(),
                _ => Ok(None),
            };
        };
        let instructions = child.instructions + child.children_instructions;
        if options & WNOWAIT == 0 {
            child.change = None;
            if child.state == State::Ended {
                world.processes.remove(&id);
                world.process(self.process).children_instructions += instructions;
            }
        }
        Ok(Some((id, change, instructions)))
    }

    pub(super) fn wait4(&mut self, memory: &mut Memory, arguments: [u64; 4]) -> Result {
        let [target, status, options, usage] = arguments;
        let found = self.wait_for_child(target as i32, options | WEXITED)?;
        let Some((id, change, instructions)) = found else {
            return Ok(0);
        };
        if status != 0 {
            memory.store(status, 4, change.status())?;
        }
        if usage != 0 {
            self.write_usage(memory, usage, instructions, 0)?;
        }
        Ok(id.into())
    }

    pub(super) fn waitid(&mut self, memory: &mut Memory, arguments: [u64; 5]) -> Result {
        let [kind, id, result, options, usage] = arguments;
        let target = match (kind, id as i32) {
            _ if options & (WEXITED | WSTOPPED | WCONTINUED) == 0 => return fail(Errno::INVAL),
            (0, _) => -1,
            (1, id @ 1..) => id,
            (2, group @ 0..) => -group,
            _ => return fail(Errno::INVAL),
        };
        let found = self.wait_for_child(target, options)?;
        match found {
            _ if result == 0 => {}
            Some((id, change, _)) => change.as_signal(id).write(memory, result, self.word)?,
            None => memory.bytes_mut(result, 128)?.fill(0),
        }
        match found {
            Some((.., instructions)) if usage != 0 => {
                self.write_usage(memory, usage, instructions, 0)
            }
            _ => Ok(0),
        }
    }

    /// A field of the process with this number, or of this one for 0.
    pub(super) fn ask_process(&self, id: u64, field: impl Fn(&Process) -> Id) -> Result {
        let id = if id == 0 { self.process } else { id as Id };
        Ok(field(self.world().processes.get(&id).ok_or(Errno::SRCH)?).into())
    }

    pub(super) fn setpgid(&mut self, id: u64, group: u64) -> Result {
        let id = if id == 0 { self.process } else { id as Id };
        let group = if group == 0 { id } else { group as Id };
        let session = self.process().session;
        let mut world = self.world();
        let mut all = world.processes.values();
        let exists = all.any(|other| other.group == group && other.session == session);
        match world.processes.get_mut(&id) {
            _ if (group as i32) < 0 => fail(Errno::INVAL),
            Some(process) if id == self.process || process.parent == self.process => {
                if id != self.process && process.has_replaced_program {
                    return fail(Errno::ACCESS);
                } else if process.session != session || id == session || group != id && !exists {
                    return fail(Errno::PERM);
                }
                process.group = group;
                Ok(0)
            }
            _ => fail(Errno::SRCH),
        }
    }

    pub(super) fn setsid(&mut self) -> Result {
        if !self.world().members(self.process).is_empty() {
            return fail(Errno::PERM);
        }
        let mut process = self.process();
        (process.group, process.session) = (self.process, self.process);
        Ok(self.process.into())
    }

    /// `tcsetpgrp`. The host's terminal stays as it is.
    pub(super) fn set_foreground(&mut self, group: Id) -> Result {
        if self.world().members(group).is_empty() {
            return fail(Errno::SRCH);
        }
        self.world().foreground = group;
        Ok(0)
    }
}
