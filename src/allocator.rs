//! The memory allocator.
//!
//! It starts with small pages. mimalloc spreads even a little data over several huge ones, and the
//! kernel clears each of those whole. In a virtual machine that hands free memory back to its host,
//! one huge page can take longer than all else that hello world needs.

use std::ffi::{OsString, c_long};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use mimalloc::sys::mi_option_arena_purge_immediate_size;
use rustix::process::{Resource, getrlimit};

/// Compiling is mostly allocating, and the system's allocator makes it markedly slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// With this many bytes of input, the faults of small pages cost more than huge pages waste.
const LARGE_INPUT: u64 = 1 << 20;

/// A freed block of up to this many KiB is kept for a while, since the next pass needs one too.
const KEPT_KIB: c_long = 256 << 10;

/// Makes the allocator ready for the command with these words.
pub(crate) fn start(words: &[OsString]) {
    spare_address_space();
    mimalloc::option_set(mi_option_arena_purge_immediate_size, KEPT_KIB);
    // mimalloc has forbidden huge pages to the whole process, and so to guests and children too.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    // This must be decided before the files are read, and a wrong guess costs only time.
    let inputs = words.windows(2).filter(|pair| pair[0] != "-o");
    let files = inputs.filter_map(|pair| fs::metadata(&pair[1]).ok());
    if files.map(|file| file.len()).sum::<u64>() >= LARGE_INPUT {
        use_huge_pages();
    }
}

/// Takes the memory that is still untouched in huge pages, where the system has them.
pub(crate) fn use_huge_pages() {
    #[cfg(target_os = "linux")]
    {
        use mimalloc::sys::{mi_option_allow_thp, mi_option_arena_reserve};
        use rustix::mm::{Advice, madvise};

        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            _ = rustix::thread::disable_transparent_huge_pages(false);
            // The option reaches the arenas to come, and the advice the one in use. A small block
            // lies near that one's start.
            mimalloc::option_set(mi_option_allow_thp, 2);
            let block = Box::new(0u8);
            let start = (&raw const *block).addr() & !(mimalloc::Arena::min_alignment() - 1);
            let length = mimalloc::option_get(mi_option_arena_reserve) as usize * 1024;
            #[allow(unsafe_code)]
            // SAFETY: this advice changes no contents and no rights, whatever lies in the range.
            let _ = unsafe { madvise(start as *mut _, length, Advice::LinuxHugepage) };
        });
    }
}

/// mimalloc reserves a gigabyte of addresses before `main`, which under a low `ulimit -v` the
/// threads and the guest cannot spare. Only its variable can prevent that, so callpipe starts again.
fn spare_address_space() {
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
