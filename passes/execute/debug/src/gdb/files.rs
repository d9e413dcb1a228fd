//! Lets GDB fetch the executable, which may exist only in memory, for its symbols.
//!
//! GDB asks for the program's path and then reads that file through the connection. It is the only
//! file that can be opened, and only for reading: the host's are out of reach.

use std::path::Path;

use callpipe_simulator::stepping::Watcher;
use gdbstub::common::Pid;
use gdbstub::target::TargetResult;
use gdbstub::target::ext::auxv::Auxv;
use gdbstub::target::ext::exec_file::ExecFile;
use gdbstub::target::ext::host_io::{
    HostIo, HostIoClose, HostIoCloseOps, HostIoErrno, HostIoError, HostIoOpen, HostIoOpenFlags,
    HostIoOpenMode, HostIoOpenOps, HostIoPread, HostIoPreadOps, HostIoResult,
};

use super::{Debuggee, copy_piece};

impl<W> Debuggee<'_, W> {
    fn executable_path(&self) -> String {
        let name = Path::new(&self.process.executable.name).file_name();
        format!("/{}", name.unwrap_or_default().display())
    }
}

impl<W: Watcher> ExecFile for Debuggee<'_, W> {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        length: usize,
        out: &mut [u8],
    ) -> TargetResult<usize, Self> {
        Ok(copy_piece(
            self.executable_path().as_bytes(),
            offset,
            length,
            out,
        ))
    }
}

/// The auxiliary vector tells GDB where a position-independent program has been put.
impl<W: Watcher> Auxv for Debuggee<'_, W> {
    fn get_auxv(&self, offset: u64, length: usize, out: &mut [u8]) -> TargetResult<usize, Self> {
        Ok(copy_piece(
            &self.process.stack.auxiliary_vector(),
            offset,
            length,
            out,
        ))
    }
}

impl<W: Watcher> HostIo for Debuggee<'_, W> {
    fn support_open(&mut self) -> Option<HostIoOpenOps<'_, Self>> {
        Some(self)
    }

    fn support_close(&mut self) -> Option<HostIoCloseOps<'_, Self>> {
        Some(self)
    }

    fn support_pread(&mut self) -> Option<HostIoPreadOps<'_, Self>> {
        Some(self)
    }
}

impl<W: Watcher> HostIoOpen for Debuggee<'_, W> {
    fn open(
        &mut self,
        path: &[u8],
        flags: HostIoOpenFlags,
        _: HostIoOpenMode,
    ) -> HostIoResult<u32, Self> {
        if path != self.executable_path().as_bytes() {
            Err(HostIoError::Errno(HostIoErrno::ENOENT))
        } else if flags.bits() != HostIoOpenFlags::O_RDONLY.bits() {
            Err(HostIoError::Errno(HostIoErrno::EROFS))
        } else {
            Ok(0)
        }
    }
}

impl<W: Watcher> HostIoClose for Debuggee<'_, W> {
    fn close(&mut self, _: u32) -> HostIoResult<(), Self> {
        Ok(())
    }
}

impl<W: Watcher> HostIoPread for Debuggee<'_, W> {
    fn pread(
        &mut self,
        _: u32,
        count: usize,
        offset: u64,
        out: &mut [u8],
    ) -> HostIoResult<usize, Self> {
        Ok(copy_piece(
            &self.process.executable.bytes,
            offset,
            count,
            out,
        ))
    }
}
