//! What a process can learn about itself and its system. None of it describes the host.

use callpipe_guest::memory::{Memory, PAGE_SIZE};

use super::descriptors::MAX_DESCRIPTORS;
use super::errno::{Errno, Result, fail};
use super::{Kernel, write_fields};

/// The guest's user and group: an ordinary one.
pub const USER_ID: u32 = 1000;

/// The number of the process in a repeatable run.
pub const FIXED_PROCESS_ID: u64 = 1000;

/// The `draw`th batch of random bytes: the host's, or for a repeatable run a fixed stream.
pub fn random_bytes(buffer: &mut [u8], repeatable: bool, draw: u64) -> std::io::Result<()> {
    if !repeatable {
        #[cfg(target_family = "wasm")]
        (callpipe_core::host::Host::get().random)(buffer);
        #[cfg(not(target_family = "wasm"))]
        getrandom::fill(buffer)?;
        return Ok(());
    }
    blake3::Hasher::new()
        .update(&draw.to_le_bytes())
        .finalize_xof()
        .fill(buffer);
    Ok(())
}

/// The `utsname` of a system with this processor.
pub fn system_names(machine: &str) -> Vec<u8> {
    let fields = ["Linux", "callpipe", "6.6.0", "#1", machine, "(none)"];
    let padded = fields.map(|text| format!("{text:\0<65}"));
    padded.concat().into_bytes()
}

impl Kernel {
    pub(super) fn fill_random(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.world().entropy_drawn += 1;
        random_bytes(buffer, self.repeatable, self.world().entropy_drawn)?;
        Ok(buffer.len())
    }

    pub(super) fn getrandom(&mut self, memory: &mut Memory, buffer: u64, size: u64) -> Result {
        Ok(self.fill_random(memory.bytes_mut(buffer, size)?)? as u64)
    }

    pub(super) fn uname(&self, memory: &mut Memory, address: u64) -> Result {
        memory.write(address, &system_names(&format!("riscv{}", 8 * self.word)))?;
        Ok(0)
    }

    pub(super) fn sysinfo(&self, memory: &mut Memory, address: u64) -> Result {
        let word = self.word;
        let total = memory.limit().min(memory.size());
        let [total, free] =
            [total, total.saturating_sub(memory.used())].map(|bytes| bytes / PAGE_SIZE);
        let uptime = self.uptime().as_secs();
        // After the sizes come the number of processes, high memory and the unit of the sizes.
        write_fields(
            memory,
            address,
            word,
            &[uptime, 0, 0, 0, total, free, 0, 0, 0, 0, 1, 0, 0, PAGE_SIZE],
        )
    }

    pub(super) fn prlimit64(
        &mut self,
        memory: &mut Memory,
        resource: u64,
        new: u64,
        old: u64,
    ) -> Result {
        const RLIMIT_STACK: u64 = 3;
        const RLIMIT_NPROC: u64 = 6;
        const RLIMIT_NOFILE: u64 = 7;
        let limit = match resource {
            RLIMIT_STACK => self.heap.stack_size,
            RLIMIT_NPROC => self.world().schedule.max_processes.into(),
            RLIMIT_NOFILE => MAX_DESCRIPTORS as u64,
            0..16 => u64::MAX,
            _ => return fail(Errno::INVAL),
        };
        if new != 0 {
            return self.refuse("a change of resource limits", Errno::PERM);
        }
        if old == 0 {
            Ok(0)
        } else {
            write_fields(memory, old, 8, &[limit, limit])
        }
    }

    pub(super) fn sched_getaffinity(&self, memory: &mut Memory, size: u64, mask: u64) -> Result {
        if size < self.word {
            return fail(Errno::INVAL);
        }
        memory.store(mask, self.word, 1)?;
        Ok(self.word)
    }
}
