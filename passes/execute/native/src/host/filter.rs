//! The seccomp filter: the system calls that go straight to the kernel.
//!
//! Each concerns only the process itself, its children and the descriptors that it already has. Any other call
//! stops the process, for `calls` to serve or refuse; so does any call by x32's numbers. One that
//! enters by i386's `int $0x80` ends the process.

use std::collections::BTreeMap;
use std::ops::Range;

use libc::*;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_lseek, SYS_close, SYS_dup, SYS_dup2, SYS_dup3, SYS_pipe, SYS_pipe2, SYS_fstat, SYS_fsync,
    SYS_fdatasync, SYS_ftruncate, SYS_fadvise64, SYS_flock, SYS_getdents64, SYS_fchdir, SYS_umask,
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigpending, SYS_rt_sigreturn, SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait, SYS_sigaltstack, SYS_pause, SYS_alarm, SYS_setitimer, SYS_getitimer,
    SYS_restart_syscall, SYS_clock_getres, SYS_exit, SYS_exit_group, SYS_getuid, SYS_geteuid,
    SYS_getgid, SYS_getegid, SYS_sysinfo, SYS_getrlimit, SYS_futex, SYS_sched_yield, SYS_getcpu,
    SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_arch_prctl,
    SYS_msync, SYS_wait4, SYS_waitid, SYS_getpgrp, SYS_setsid, SYS_timer_create, SYS_timer_settime,
    SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete,
];

/// Where callpipe puts the paths that a call is given in place of its own. Nothing can be mapped
/// below, so a call that starts above leaves them alone, and no other goes straight through. Thus
/// no thread can change a path after it has been checked.
pub const SCRATCH: Range<u64> = 0x1_0000..0x2_0000;

/// The calls that change the pages at their first argument.
pub const REMAPPING: &[c_long] = &[SYS_munmap, SYS_mprotect, SYS_madvise, SYS_mmap, SYS_mremap];

/// The calls that can reach the limit on memory.
pub const ALLOCATING: &[c_long] = &[SYS_brk, SYS_mmap, SYS_mremap];

/// The calls whose answers differ from run to run.
#[rustfmt::skip]
pub const UNREPEATABLE: &[c_long] = &[
    SYS_clock_gettime, SYS_gettimeofday, SYS_time, SYS_times, SYS_getrusage, SYS_nanosleep,
    SYS_clock_nanosleep, SYS_getrandom, SYS_getpid, SYS_gettid,
];

/// Left out are leases, notifications and owners, which send signals to other processes.
#[rustfmt::skip]
const FILE_COMMANDS: [c_int; 11] = [
    F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK,
    F_OFD_SETLK, F_OFD_SETLKW,
];

/// These only ask. Others could type into the user's terminal, so callpipe sets its modes itself.
const DEVICE_COMMANDS: [c_ulong; 5] = [TCGETS, TCGETS2, TIOCGWINSZ, TIOCGPGRP, FIONREAD];

/// The filter that allows all of the above but `watched`.
pub fn program(watched: &[c_long]) -> Result<BpfProgram, BackendError> {
    use SeccompCmpArgLen::{Dword, Qword};
    use SeccompCmpOp::{Eq, Ge, MaskedEq};
    let is = |argument, value| SeccompCondition::new(argument, Dword, Eq, value);
    let command = |value| SeccompRule::new(vec![is(1, value)?]);

    let mut file_rules = Vec::from(FILE_COMMANDS.map(|value| command(value as u64)));
    // On a terminal, `O_ASYNC` would send `SIGIO` to every process in the foreground.
    let is_not_async = SeccompCondition::new(2, Dword, MaskedEq(O_ASYNC as u64), 0)?;
    file_rules.push(SeccompRule::new(vec![is(1, F_SETFL as u64)?, is_not_async]));
    let changes_nothing = SeccompCondition::new(2, Qword, Eq, 0)?;
    let is_above = |argument| SeccompCondition::new(argument, Qword, Ge, SCRATCH.end);
    let lacks = |flag| SeccompCondition::new(3, Dword, MaskedEq(flag as u64), 0);
    let above = || Ok::<_, BackendError>(vec![SeccompRule::new(vec![is_above(0)?])]);
    let with_conditions = [
        (SYS_munmap, above()?),
        (SYS_mprotect, above()?),
        (SYS_madvise, above()?),
        (
            SYS_mmap,
            vec![
                SeccompRule::new(vec![is_above(0)?]),
                SeccompRule::new(vec![lacks(MAP_FIXED)?]),
            ],
        ),
        (
            SYS_mremap,
            vec![
                SeccompRule::new(vec![is_above(0)?, lacks(MREMAP_FIXED)?]),
                SeccompRule::new(vec![is_above(0)?, is_above(4)?]),
            ],
        ),
        (SYS_fcntl, file_rules),
        (SYS_ioctl, DEVICE_COMMANDS.map(command).into()),
        (
            SYS_prlimit64,
            vec![SeccompRule::new(vec![is(0, 0)?, changes_nothing])],
        ),
        (
            SYS_sched_getaffinity,
            vec![SeccompRule::new(vec![is(0, 0)?])],
        ),
    ];

    let mut rules = BTreeMap::new();
    for (number, alternatives) in with_conditions {
        rules.insert(number, alternatives.into_iter().collect::<Result<_, _>>()?);
    }
    let plain = HARMLESS.iter().chain(&[SYS_brk]).chain(UNREPEATABLE);
    rules.extend(plain.map(|&number| (number, Vec::new())));
    rules.retain(|number, _| !watched.contains(number));
    let (otherwise, listed) = (SeccompAction::Trace(0), SeccompAction::Allow);
    SeccompFilter::new(rules, otherwise, listed, TargetArch::x86_64)?.try_into()
}
