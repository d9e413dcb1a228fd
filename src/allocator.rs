//! The memory allocator.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, getrlimit};

/// Compiling is mostly allocating, and the system's allocator makes it markedly slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc reserves a gigabyte of addresses before `main`, which under a low `ulimit -v` the
/// threads and the guest cannot spare. Only its variable can prevent that, so callpipe starts again.
pub(crate) fn spare_address_space() {
    const VARIABLE: &str = "MIMALLOC_ARENA_RESERVE";
    const PLENTY: u64 = 16 << 30;
    let is_short = (getrlimit(Resource::As).current).is_some_and(|limit| limit < PLENTY);
    if !is_short || env::var_os(VARIABLE).is_some() {
        return;
    }
    let mut arguments = env::args_os();
    if let (Ok(program), Some(name)) = (env::current_exe(), arguments.next()) {
        let mut again = Command::new(program);
        again.arg0(name).args(arguments).env(VARIABLE, "32MiB");
        // This returns only if it fails, and then there may still be room enough.
        _ = again.exec();
    }
}
