//! A confined process of an x86-64 Linux host.
//!
//! Three things keep the sandbox's promise, and each covers what the others cannot:
//!
//! | Module | Means | Keeps the program from |
//! |---|---|---|
//! | `filter` | seccomp | Every call that is not known to concern only its own run |
//! | `calls`, `paths` | ptrace | Seeing, or changing the mode and times of, any file that is not granted |
//! | `rules` | Landlock | Opening such a file, even if links change while a path is being resolved |
//!
//! The filter lets common calls such as `read` and `mmap` straight through, so only a call that
//! names a path, and a signal, cost a visit to callpipe.
//!
//! | Module | Job |
//! |---|---|
//! | `image`, `launch` | Prepare the executable, and start the process |
//! | `tracee`, `process` | Stop and resume it, and decide what each stop means |
//! | `tasks`, `family` | Keep track of its threads and children, and serve the calls about them |
//! | `attendant` | Collects its output and watches the clock |
//! | `repeatable` | Fixes its clock and entropy |
//! | `crash`, `maps`, `unwind` | Say what went wrong, and where |
//! | `shared`, `cpu` | Let an interpreter work in its memory and registers |

mod attendant;
mod calls;
mod cpu;
mod crash;
mod family;
mod filter;
mod image;
mod launch;
mod maps;
mod paths;
mod process;
mod repeatable;
mod rules;
mod shared;
mod tasks;
mod tracee;
mod unwind;

use std::path::Path;

use callpipe_core::{Context, Diagnostic, Origin, Result};
use callpipe_guest::{Ending, Fault, Outcome, Signal, crash_report};
use callpipe_link::Executable;

use crate::{Limits, cannot_run};
pub use cpu::Cpu;
use process::Process;
pub use shared::{SharedProcess, SharedRun};

/// The most crashes of children that are reported.
const MAX_CRASHES: usize = 16;

pub fn execute(
    executable: &Executable,
    limits: Limits,
    bin: Option<&Path>,
    cx: &Context,
) -> Result<Outcome> {
    let mut process = Process::start(executable, limits, bin, None, cx)?;
    if !process.tracee.is_traced {
        let message = "without ptrace, the program has no filter on its system calls, no `/tmp` \
                       and no fixed clock";
        cx.report(Diagnostic::warning(Origin::NONE, message));
    }
    let mut crashes = Vec::new();
    let mut report_child = |process: &Process, ending| {
        if let Some((what, detail)) = crash::describe(ending, &process.tracee, limits)
            && crashes.len() < MAX_CRASHES
        {
            let note = format!("this was in the child process {}", process.task.process);
            let frames = process.backtrace(executable, cx.sources());
            crashes.push(crash_report(what, &detail, &frames).note(Origin::NONE, note));
        }
    };
    let ending = (process.run(&mut report_child)).map_err(|why| cannot_run(executable, why))?;
    let problem = crash::describe(ending, &process.tracee, limits);
    let backtrace = match problem {
        Some(_) => process.backtrace(executable, cx.sources()),
        None => Vec::new(),
    };
    let finished = process.finish();
    // The last of the output is read only now, and may be what goes over the limit.
    let ending = finished.limit.map_or(ending, Ending::Limit);

    for diagnostic in crashes.into_iter().chain(finished.warnings) {
        cx.report(diagnostic);
    }
    // As in a shell, a closed pipe ends a program without comment.
    if let Some((what, detail)) = &problem
        && ending != Ending::Fault(Fault::Signal(Signal::PIPE))
    {
        cx.report(crash_report(what, detail, &backtrace));
    }
    Ok(Outcome {
        exit_code: ending.exit_code(),
        ending,
        problem: problem.map(|(what, detail)| format!("{what}: {detail}")),
        backtrace,
        findings: 0,
        output: finished.captured.output,
        error_output: finished.captured.error,
        instructions: None,
        run_seconds: Some(finished.time.as_secs_f64()),
        library_instructions: None,
        profile: None,
        timing: None,
        recording: Default::default(),
    })
}
