//! Address space for a host that will not reserve any, as under `ulimit -v`.
//!
//! Such a limit counts only what is mapped. So a guest gets a range that nothing else will use, and
//! pages are mapped in it one area at a time.

use std::io;
use std::sync::Mutex;

/// On 64-bit Linux a program lies above 85 TiB. `mmap` works downwards from 128 TiB, or if the stack
/// has no limit then from 21 TiB, or else upwards from 42.6 TiB; mimalloc asks for addresses below
/// 30 TiB. A process that may not map even one guest's range does not get far from any of those.
const FIRST: u64 = 48 << 40;
const END: u64 = 80 << 40;

static TAKEN: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// A range of addresses that no other `Claim` has. All claims are for the same size.
#[derive(Debug)]
pub(super) struct Claim(u64);

impl Claim {
    pub fn new(size: usize) -> io::Result<Claim> {
        let mut taken = TAKEN.lock().unwrap();
        let mut starts = (FIRST..END - size as u64).step_by(size);
        let start = starts.find(|start| !taken.contains(start));
        let start = start.ok_or(io::ErrorKind::OutOfMemory)?;
        taken.push(start);
        Ok(Claim(start))
    }

    pub fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        TAKEN.lock().unwrap().retain(|&start| start != self.0);
    }
}
