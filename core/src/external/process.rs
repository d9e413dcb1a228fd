//! Runs a command within limits of time and output.
//!
//! Its streams are files rather than pipes. So a command that never reads cannot block us, nor can
//! a child of it that keeps a stream open, and no threads are needed.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};
#[cfg(unix)]
use wait4::Wait4;

use crate::Guest;

const MAX_OUTPUT_BYTES: u64 = 1 << 30;

/// A command that is yet to run.
pub struct Process {
    /// The program and its arguments.
    pub command: Command,
    /// When to stop it.
    pub timeout: Option<Duration>,
    /// The file that holds the result, if standard output does not.
    pub output_file: Option<PathBuf>,
    captures: bool,
    processor_time: Duration,
    scratch: PathBuf,
}

/// What a command did.
pub struct Ended {
    /// How the command ended, or the limit for which it was stopped.
    pub status: Result<ExitStatus, String>,
    /// Its result.
    pub output: Vec<u8>,
    /// Its standard error.
    pub errors: Vec<u8>,
    /// That of the command, and of the children that it waited for.
    pub processor_time: Duration,
}

impl Process {
    /// A command with no input, whose streams are kept in the folder `scratch`.
    pub fn new(words: &[OsString], scratch: &Path) -> Self {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::null());
        Self {
            command,
            timeout: None,
            output_file: None,
            captures: true,
            processor_time: Duration::ZERO,
            scratch: scratch.into(),
        }
    }

    /// Gives the command the guest's standard input.
    pub fn connect_input(&mut self, guest: &Guest) -> io::Result<()> {
        let path = self.scratch.join("stdin");
        self.command.stdin(match &guest.input {
            Some(bytes) => fs::write(&path, bytes)
                .and_then(|()| File::open(&path))?
                .into(),
            None => Stdio::inherit(),
        });
        Ok(())
    }

    /// Gives the command the guest's arguments, variables, folder and output.
    pub fn stand_in_for(&mut self, guest: &Guest) -> io::Result<()> {
        self.command.args(&guest.arguments);
        let entries = guest
            .environment
            .iter()
            .filter_map(|entry| entry.to_str()?.split_once('='));
        self.command.envs(entries);
        if let Some(view) = &guest.view {
            // No sandbox tells the view which files a command asks for.
            view.fetch_all();
        }
        self.command.current_dir(guest.host_folder(guest.start())?);
        self.captures = guest.capture_output;
        Ok(())
    }

    /// Starts the command, and waits for it.
    pub fn run(mut self) -> io::Result<Ended> {
        let (stdout, stderr) = (self.scratch.join("stdout"), self.scratch.join("stderr"));
        let (stdout_file, stderr_file) = (File::create(&stdout)?, File::create(&stderr)?);
        if self.output_file.is_some() {
            self.command
                .stdout(stderr_file.try_clone()?)
                .stderr(stderr_file);
        } else if self.captures {
            self.command.stdout(stdout_file).stderr(stderr_file);
        }
        let output = self.output_file.take().unwrap_or(stdout);
        let mut child = self.command.spawn()?;
        let mut status = self.wait(&mut child, [&output, &stderr])?;
        let output = match status {
            Ok(ended) if !output.exists() => {
                if ended.success() {
                    status = Err("did not write the file `{output}`".into());
                }
                Vec::new()
            }
            Ok(_) => fs::read(&output)?,
            Err(_) => Vec::new(),
        };
        Ok(Ended {
            status,
            output,
            errors: fs::read(stderr)?,
            processor_time: self.processor_time,
        })
    }

    fn wait(
        &mut self,
        child: &mut Child,
        files: [&Path; 2],
    ) -> io::Result<Result<ExitStatus, String>> {
        let start = Instant::now();
        let is_too_large =
            |file: &&Path| fs::metadata(file).is_ok_and(|it| it.len() > MAX_OUTPUT_BYTES);
        let limit = loop {
            #[cfg(unix)]
            if let Some(ended) = child.try_wait4()? {
                self.processor_time = ended.rusage.utime + ended.rusage.stime;
                return Ok(Ok(ended.status));
            }
            if files.iter().any(is_too_large) {
                break "wrote more than 1 GiB".into();
            }
            if let Some(timeout) = self.timeout.filter(|&timeout| start.elapsed() > timeout) {
                break format!("did not finish within its `timeout` of {timeout:?}");
            }
            // Waking at a fixed share of the time so far keeps both delay and polling small.
            sleep(
                (start.elapsed() / 16).clamp(Duration::from_micros(200), Duration::from_millis(50)),
            );
        };
        #[cfg(unix)]
        kill_with_descendants(Pid::from_child(child));
        child.wait()?;
        Ok(Err(limit))
    }
}

/// A process group would be simpler, but Ctrl-C would no longer reach the command.
#[cfg(unix)]
fn kill_with_descendants(pid: Pid) {
    // Stopped, it starts no more children and reaps none, so the numbers below stay theirs.
    let _ = kill_process(pid, Signal::STOP);
    let threads = fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero()));
    for thread in threads.into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for number in children.split_whitespace() {
            if let Some(child) = number.parse().ok().and_then(Pid::from_raw) {
                kill_with_descendants(child);
            }
        }
    }
    let _ = kill_process(pid, Signal::KILL);
}
