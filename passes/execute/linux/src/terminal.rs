//! `ioctl`, and what a terminal's modes mean for a read.

use std::rc::Rc;
use std::time::Duration;

#[cfg(not(target_family = "wasm"))]
use callpipe_guest::Terminal;
use callpipe_guest::memory::Memory;
use rustix::fd::BorrowedFd;
use rustix::termios;

use super::descriptors::{OpenFile, Stream};
use super::errno::{Errno, Result};
use super::polling::READABLE;
use super::waiting::{Cause, Wait};
use super::{Kernel, write_fields};

const TCGETS: u32 = 0x5401;
const TCGETS2: u32 = 0x802c_542a;
const TIOCGPGRP: u32 = 0x540f;
const TIOCSPGRP: u32 = 0x5410;
const TIOCGWINSZ: u32 = 0x5413;
const FIONREAD: u32 = 0x541b;

/// How long a read waits for a key before it gives nothing, if the modes set a limit.
#[cfg(not(target_family = "wasm"))]
fn read_timeout(terminal: BorrowedFd) -> Option<Duration> {
    use termios::{LocalModes, SpecialCodeIndex};
    let modes = termios::tcgetattr(terminal).ok()?;
    let tenths = u64::from(modes.special_codes[SpecialCodeIndex::VTIME]);
    let has_limit = !modes.local_modes.contains(LocalModes::ICANON)
        && modes.special_codes[SpecialCodeIndex::VMIN] == 0;
    has_limit.then(|| Duration::from_millis(100 * tenths))
}

#[cfg(target_family = "wasm")]
fn read_timeout(_: BorrowedFd) -> Option<Duration> {
    None
}

/// The playground's terminal always edits and echoes lines.
#[cfg(target_family = "wasm")]
fn fixed_modes() -> [u8; 36] {
    let flags = [0o2400_u32, 0o5, 0o277, 0o105073].map(u32::to_le_bytes);
    let mut modes = [0; 36];
    modes[..16].copy_from_slice(flags.as_flattened());
    modes
}

impl Kernel {
    /// A read of a standard stream that has nothing yet, while other threads go on.
    pub(super) fn wait_for_input(&self, file: &Rc<OpenFile>) -> Result {
        let deadline = self.deadline(file.host().and_then(read_timeout));
        if self.has_passed(deadline) {
            return Ok(0);
        }
        Wait::new(Cause::Transfer(file.clone(), READABLE), deadline).begin()
    }

    pub(super) fn ioctl(
        &mut self,
        memory: &mut Memory,
        descriptor: u64,
        request: u64,
        argument: u64,
    ) -> Result {
        let (file, request) = (self.descriptors.get(descriptor)?, request as u32);
        if let (Stream::Pipe(end), FIONREAD) = (&file.stream, request) {
            return write_fields(memory, argument, 4, &[end.len() as u64]);
        }
        let terminal = file.host().filter(|&host| termios::isatty(host));
        let terminal = terminal.ok_or(Errno::NOTTY)?;
        #[cfg(not(target_family = "wasm"))]
        if let (Stream::Inherited(_), Some(when)) = (&file.stream, Terminal::timing_of(request)) {
            let mut modes = [0; 36];
            modes.copy_from_slice(memory.bytes(argument, 36)?);
            let is_whole = self.world().terminal.set(terminal, when, &modes)?;
            if !is_whole {
                // By POSIX, the call succeeds if any part of it does.
                _ = self.refuse::<()>(Terminal::REFUSED, Errno::INVAL);
            }
            return Ok(0);
        }
        match request {
            TCGETS | TCGETS2 => {
                let modes = cfg_select! {
                    target_family = "wasm" => fixed_modes(),
                    _ => Terminal::get(terminal)?,
                };
                memory.bytes_mut(argument, 36)?.copy_from_slice(&modes);
                let speeds: &[u64] = if request == TCGETS2 { &[38400; 2] } else { &[] };
                write_fields(memory, argument + 36, 4, speeds)
            }
            #[cfg(not(target_family = "wasm"))]
            FIONREAD => {
                let count = rustix::io::ioctl_fionread(terminal)?;
                write_fields(memory, argument, 4, &[count])
            }
            TIOCGPGRP => write_fields(memory, argument, 4, &[self.world().foreground.into()]),
            TIOCSPGRP => self.set_foreground(memory.load(argument, 4)? as u32),
            TIOCGWINSZ => {
                let size = termios::tcgetwinsize(terminal)?;
                let fields = [size.ws_row.into(), size.ws_col.into(), 0, 0];
                write_fields(memory, argument, 2, &fields)
            }
            _ => self.refuse(&format!("terminal control {request:#x}"), Errno::NOTTY),
        }
    }
}
