/* The numbers of Linux's generic system calls, which RISC-V uses. */
enum {
    SYS_getcwd = 17, SYS_dup = 23, SYS_dup3 = 24, SYS_fcntl = 25, SYS_ioctl = 29, SYS_flock = 32,
    SYS_mkdirat = 34, SYS_unlinkat = 35, SYS_symlinkat = 36, SYS_linkat = 37, SYS_truncate = 45,
    SYS_ftruncate = 46, SYS_faccessat = 48, SYS_chdir = 49, SYS_fchdir = 50, SYS_fchmod = 52,
    SYS_fchmodat = 53, SYS_fchownat = 54, SYS_fchown = 55, SYS_openat = 56, SYS_close = 57,
    SYS_pipe2 = 59, SYS_getdents64 = 61, SYS_lseek = 62, SYS_read = 63, SYS_write = 64,
    SYS_readv = 65, SYS_writev = 66, SYS_pread64 = 67, SYS_pwrite64 = 68, SYS_readlinkat = 78,
    SYS_fsync = 82, SYS_fdatasync = 83, SYS_exit_group = 94, SYS_sched_yield = 124, SYS_kill = 129,
    SYS_tgkill = 131, SYS_sigaltstack = 132, SYS_rt_sigaction = 134, SYS_rt_sigprocmask = 135,
    SYS_times = 153, SYS_uname = 160, SYS_getrusage = 165, SYS_umask = 166, SYS_getpid = 172,
    SYS_getppid = 173, SYS_getuid = 174, SYS_geteuid = 175, SYS_getgid = 176, SYS_getegid = 177,
    SYS_brk = 214, SYS_munmap = 215, SYS_mremap = 216, SYS_mmap = 222, SYS_mprotect = 226,
    SYS_msync = 227, SYS_madvise = 233, SYS_prlimit64 = 261, SYS_renameat2 = 276,
    SYS_rt_sigpending = 136, SYS_getrandom = 278, SYS_statx = 291,
    /* 32-bit targets have only the versions with 64-bit times, under numbers of their own. */
    SYS_utimensat = IS_64_BIT ? 88 : 412,
    SYS_clock_gettime = IS_64_BIT ? 113 : 403,
    SYS_clock_getres = IS_64_BIT ? 114 : 406,
    SYS_clock_nanosleep = IS_64_BIT ? 115 : 407,
};
