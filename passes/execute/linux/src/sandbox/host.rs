//! The sandbox in terms of host paths, for a guest whose calls the host's own kernel serves.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use super::{DEVICES, Grant, Node, Purpose, Sandbox, Start};
use crate::errno::{Errno, Result, errno_of};

/// What a guest may do with something on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Read and change it, and what is below it.
    Writable,
    /// Read it, and what is below it.
    ReadOnly,
    /// Read and write this device.
    Device,
    /// Go through this folder.
    Passage,
    /// Use the standard stream with this number.
    Stream(u64),
}

/// Where a path of the guest's leads.
#[derive(Debug)]
pub struct HostPath {
    /// The path on the host. Only its last name can be a link, and only if that was not followed.
    pub path: PathBuf,
    /// What the guest may do there.
    pub reach: Reach,
    /// The last name, and its folder opened so that no change of links can move it.
    pub entry: Option<(OwnedFd, OsString)>,
}

impl Sandbox {
    /// Everything that the guest may open, with its private `/tmp`.
    pub fn host_roots(&mut self) -> io::Result<Vec<(PathBuf, Reach)>> {
        self.prepare_for_sharing()?;
        let folders =
            (self.all_grants()).map(|grant| (grant.host.clone(), reach(grant.is_read_only)));
        let files = (self.files.iter()).map(|(_, host)| (host.clone(), Reach::ReadOnly));
        let devices = DEVICES.map(|(path, _)| (path.into(), Reach::Device));
        Ok(folders.chain(files).chain(devices).collect())
    }

    /// The name that the guest has for a host path that is free of links.
    pub fn guest_path(&self, host: &Path) -> PathBuf {
        let within = |grant: &Grant| {
            let rest = host.strip_prefix(&grant.host).ok()?;
            Some(grant.path.components().chain(rest.components()).collect())
        };
        let holders = self
            .all_grants()
            .filter(|grant| host.starts_with(&grant.host));
        let innermost = holders.min_by_key(|grant| Reverse(grant.host.as_os_str().len()));
        innermost.and_then(within).unwrap_or_else(|| host.into())
    }

    /// What `path` means to a guest that is in its folder `start`.
    pub fn locate(
        &mut self,
        start: &Start,
        path: &[u8],
        purpose: Purpose,
    ) -> std::result::Result<HostPath, Errno> {
        let resolved = self.resolve(start, path, purpose);
        (resolved.and_then(|resolved| self.host_path(resolved))).map_err(errno_of)
    }

    /// The same for the old and the new path of a renaming.
    pub fn locate_move(
        &mut self,
        old: (&Start, &[u8]),
        new: (&Start, &[u8]),
    ) -> std::result::Result<[HostPath; 2], Errno> {
        let (old, new) = self.resolve_move(old, new).map_err(errno_of)?;
        let old = self.host_path(old).map_err(errno_of)?;
        Ok([old, self.host_path(new).map_err(errno_of)?])
    }

    fn host_path(&mut self, resolved: PathBuf) -> Result<HostPath> {
        let reach = match self.node(&resolved)? {
            Node::Device(_) => Reach::Device,
            Node::Descriptor(number) => Reach::Stream(number),
            Node::Passage => Reach::Passage,
            Node::Entry(entry) => {
                let folder = OwnedFd::from(entry.folder.into_std_file());
                let link = format!("/proc/self/fd/{}", folder.as_raw_fd());
                return Ok(HostPath {
                    path: std::fs::read_link(link)?.join(&entry.name),
                    reach: reach(entry.is_read_only),
                    entry: Some((folder, entry.name)),
                });
            }
        };
        Ok(HostPath {
            path: resolved,
            reach,
            entry: None,
        })
    }
}

fn reach(is_read_only: bool) -> Reach {
    if is_read_only {
        Reach::ReadOnly
    } else {
        Reach::Writable
    }
}
