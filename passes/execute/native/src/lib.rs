//! The pass `execute-native`: runs an x86-64 program as a process of the host, in the same sandbox
//! as a simulated one.
//!
//! Only the module `host` needs x86-64 Linux. Elsewhere the pass exists, and says that it cannot run.

#[cfg_attr(all(target_arch = "x86_64", target_os = "linux"), path = "host/mod.rs")]
#[cfg_attr(
    not(all(target_arch = "x86_64", target_os = "linux")),
    path = "other_host.rs"
)]
mod host;

use std::path::PathBuf;
use std::time::Duration;

use callpipe_core::{About, Context, Error, Pass, Registration, Result, register};
use callpipe_guest::{LINGER, MAX_PROCESSES, MAX_THREADS, Outcome};
use callpipe_link::Executable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub use host::{Cpu, SharedProcess, SharedRun};

/// The options of `execute-native`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct NativeOptions {
    /// Stops the program with status 124 after this many seconds, waiting included.
    pub max_seconds: Option<f64>,
    /// Stops the program with status 124 when it maps more than this many bytes and 8 MiB for its
    /// stack. Unset, allocations beyond 4 GiB fail and the program goes on.
    pub max_memory: Option<u64>,
    /// Stops the program with status 124 when it wants more processes at once. Unset, it is 256.
    pub max_processes: Option<u32>,
    /// The same for the threads of all processes together. Unset, it is 2048.
    pub max_threads: Option<u32>,
    /// How long other processes may go on after the first has ended. Unset, it is 3.
    pub linger_seconds: Option<f64>,
    /// A folder in the sandbox that the program also sees as `/bin`, for it to run what is there.
    pub bin: Option<PathBuf>,
}

impl NativeOptions {
    fn time_limit(&self) -> Result<Option<Duration>> {
        let convert = |seconds| {
            let limit = Duration::try_from_secs_f64(seconds).ok();
            limit.filter(|limit| !limit.is_zero()).ok_or_else(|| {
                Error::new(format!(
                    "`execute-native.max-seconds` cannot be {seconds}; it must be a time above 0"
                ))
            })
        };
        self.max_seconds.map(convert).transpose()
    }
}

/// Runs an executable on the host.
pub struct ExecuteNative;

register!(Registration::pass::<ExecuteNative>());

impl Pass for ExecuteNative {
    const ABOUT: About = About::new(
        "execute-native",
        "Runs the executable as a process of the host, in a sandbox.",
    )
    .only_for("x86")
    .stands_in_for(&["load", "execute"]);
    type In = Executable;
    type Out = Outcome;
    type Options = NativeOptions;

    fn run(executable: Executable, options: &NativeOptions, cx: &Context) -> Result<Outcome> {
        execute(&executable, options, cx)
    }
}

/// What the pass does, for a caller that runs one executable many times.
pub fn execute(executable: &Executable, options: &NativeOptions, cx: &Context) -> Result<Outcome> {
    let linger = options.linger_seconds.map(Duration::try_from_secs_f64);
    let limits = Limits {
        time: options.time_limit()?,
        memory: options.max_memory,
        processes: options.max_processes.unwrap_or(MAX_PROCESSES),
        threads: options.max_threads.unwrap_or(MAX_THREADS),
        linger: (linger.unwrap_or(Ok(LINGER))).map_err(|_| {
            Error::new("`execute-native.linger-seconds` must be a time of 0 or more")
        })?,
    };
    host::execute(executable, limits, options.bin.as_deref(), cx)
}

/// Where a program is stopped.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(
    not(all(target_arch = "x86_64", target_os = "linux")),
    expect(dead_code)
)]
struct Limits {
    time: Option<Duration>,
    memory: Option<u64>,
    processes: u32,
    threads: u32,
    linger: Duration,
}

fn cannot_run(executable: &Executable, why: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot run `{}`: {why}", executable.name))
}
