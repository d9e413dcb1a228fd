/* The numbers of Linux's system calls on x86-64. */
enum {
    SYS_read = 0, SYS_write = 1, SYS_close = 3, SYS_lseek = 8, SYS_mmap = 9, SYS_mprotect = 10,
    SYS_munmap = 11, SYS_brk = 12, SYS_rt_sigaction = 13, SYS_rt_sigprocmask = 14, SYS_ioctl = 16,
    SYS_pread64 = 17, SYS_pwrite64 = 18, SYS_readv = 19, SYS_writev = 20, SYS_sched_yield = 24,
    SYS_mremap = 25, SYS_msync = 26, SYS_madvise = 28, SYS_dup = 32, SYS_getpid = 39,
    SYS_kill = 62, SYS_uname = 63, SYS_fcntl = 72, SYS_flock = 73, SYS_fsync = 74,
    SYS_fdatasync = 75, SYS_truncate = 76, SYS_ftruncate = 77, SYS_getcwd = 79, SYS_chdir = 80,
    SYS_fchdir = 81, SYS_fchmod = 91, SYS_fchown = 93, SYS_umask = 95, SYS_getrusage = 98,
    SYS_times = 100, SYS_getuid = 102, SYS_getgid = 104, SYS_geteuid = 107, SYS_getegid = 108,
    SYS_getppid = 110, SYS_sigaltstack = 131, SYS_arch_prctl = 158, SYS_getdents64 = 217,
    SYS_clock_gettime = 228, SYS_clock_getres = 229, SYS_clock_nanosleep = 230,
    SYS_exit_group = 231, SYS_tgkill = 234, SYS_openat = 257, SYS_mkdirat = 258,
    SYS_fchownat = 260, SYS_unlinkat = 263, SYS_linkat = 265, SYS_symlinkat = 266,
    SYS_readlinkat = 267, SYS_fchmodat = 268, SYS_faccessat = 269, SYS_utimensat = 280,
    SYS_dup3 = 292, SYS_pipe2 = 293, SYS_prlimit64 = 302, SYS_renameat2 = 316, SYS_getrandom = 318,
    SYS_rt_sigpending = 127, SYS_statx = 332,
};
