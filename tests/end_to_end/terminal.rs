//! Programs that set the modes of a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::ptr::null_mut;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, SpecialCodeIndex, tcgetattr};

use crate::host::IS_X86_HOST;
use crate::{Folder, assert_has, support};

/// The user's end of a new pseudo-terminal, and the program's.
#[allow(unsafe_code)]
fn open_terminal() -> [File; 2] {
    let [mut ours, mut theirs] = [0; 2];
    // SAFETY: the other arguments may be null, and nothing else owns the two new descriptors.
    unsafe {
        let status = libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut());
        assert_eq!(status, 0);
        // Unlike these, their copies are closed in a child.
        [ours, theirs].map(|end| File::from_raw_fd(end).try_clone().unwrap())
    }
}

/// Tests that a shell runs in the background ignore Ctrl-C, and their children would too.
#[allow(unsafe_code)]
fn interruptible(mut command: Command) -> Command {
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
    command
}

/// `keys.c`, running on a terminal of its own.
struct Game {
    keyboard: File,
    terminal: File,
    original: String,
    child: Child,
    _folder: Folder,
}

impl Game {
    fn start(pipeline: &str, options: &[&str]) -> Self {
        let [keyboard, terminal] = open_terminal();
        let original = format!("{:?}", tcgetattr(&terminal));
        let folder = Folder::with(&[("keys.c", include_str!("../programs/terminal/keys.c"))]);
        let child = interruptible(support::callpipe())
            .args(["run", pipeline, "keys.c"])
            .args(options)
            .current_dir(folder.0.path())
            .stdin(terminal.try_clone().unwrap())
            .stdout(terminal.try_clone().unwrap())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut game = Self {
            keyboard,
            terminal,
            original,
            child,
            _folder: folder,
        };
        // The second thread says this while the first waits for a key.
        game.expect("tick\r\n");
        game
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        let mut shown = Vec::new();
        while shown.len() < text.len() {
            let patience = Timespec {
                tv_sec: 300,
                tv_nsec: 0,
            };
            let mut watched = [PollFd::new(&self.keyboard, PollFlags::IN)];
            assert_eq!(poll(&mut watched, Some(&patience)), Ok(1), "no `{text}`");
            let mut byte = [0];
            self.keyboard.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        assert_eq!(String::from_utf8_lossy(&shown), text);
    }

    fn press(&mut self, key: u8) {
        self.keyboard.write_all(&[key]).unwrap();
    }

    /// The status and the errors, once the modes have been seen to be back.
    #[track_caller]
    fn finish(self) -> (Option<i32>, String) {
        let done = self.child.wait_with_output().unwrap();
        assert_eq!(format!("{:?}", tcgetattr(&self.terminal)), self.original);
        (done.status.code(), String::from_utf8(done.stderr).unwrap())
    }
}

fn pipelines() -> &'static [&'static str] {
    &["fast", "x86-64"][..1 + usize::from(IS_X86_HOST)]
}

#[test]
fn a_key_arrives_at_once_and_without_echo() {
    for pipeline in [pipelines(), &["checked"]].concat() {
        let mut game = Game::start(pipeline, &[]);
        game.press(b's');
        game.expect("got s\r\n");
        game.press(b't');
        game.expect("timed out: 0 0\r\n");
        game.press(b'q');
        assert_eq!(game.finish(), (Some(3), String::new()));
    }
}

#[test]
fn the_modes_come_back_however_the_run_ends() {
    for pipeline in pipelines() {
        let mut game = Game::start(pipeline, &[]);
        game.press(b'c');
        assert_eq!(game.finish().0, Some(139));

        let limit = match *pipeline {
            "fast" => "execute.max-instructions=5000000",
            _ => "execute-native.max-seconds=2",
        };
        let mut game = Game::start(pipeline, &["--set", limit]);
        game.press(b'l');
        assert_eq!(game.finish().0, Some(124));

        for (signal, status) in [(Signal::INT, Some(130)), (Signal::TERM, None)] {
            let game = Game::start(pipeline, &[]);
            let modes = tcgetattr(&game.terminal).unwrap().local_modes;
            assert!(!modes.intersects(LocalModes::ICANON | LocalModes::ECHO));
            kill_process(Pid::from_child(&game.child), signal).unwrap();
            assert_eq!(game.finish().0, status);
        }
    }
}

#[test]
fn the_line_and_the_signal_keys_stay_as_they_are() {
    for pipeline in pipelines() {
        let mut game = Game::start(pipeline, &[]);
        let before = tcgetattr(&game.terminal).unwrap();
        game.press(b'k');
        game.expect("asked\r\n");
        let after = tcgetattr(&game.terminal).unwrap();
        assert_eq!(after.special_codes[SpecialCodeIndex::VINTR], 3);
        assert_eq!(format!("{after:?}"), format!("{before:?}"));
        game.press(b'q');
        assert_has(&game.finish().1, &["line settings or signal keys"]);
    }
}
