//! Shared mappings: guest pages that are a file's own, so that each sees what is written to the other.
//!
//! The host would answer an access beyond the end of the file with `SIGBUS`, to callpipe itself.
//! So the file lies behind only those pages that it reaches, and the rest hold zeros.

use std::ops::Range;
use std::sync::Arc;

use callpipe_core::host::IS_BROWSER;
use rustix::fd::{AsFd, OwnedFd};

use super::{MapError, Memory, Offset, PAGE_SIZE, host_page, reserved_offsets};

/// A file from some page onwards.
#[derive(Clone, Debug)]
pub struct SharedFile {
    /// The file.
    pub file: Arc<OwnedFd>,
    /// The position in it.
    pub offset: u64,
    /// Whether it is open for writing.
    pub is_writable: bool,
}

impl SharedFile {
    /// Zeros that belong to no file of the guest's, for it to share with its children.
    pub fn anonymous(size: u64) -> std::io::Result<SharedFile> {
        let file: std::io::Result<OwnedFd> = cfg_select! {
            target_os = "linux" => {
                rustix::fs::memfd_create("callpipe-shared", rustix::fs::MemfdFlags::CLOEXEC)
                    .map_err(Into::into)
            }
            unix => tempfile::tempfile().map(Into::into),
            _ => Err(std::io::ErrorKind::Unsupported.into()),
        };
        let file = file?;
        rustix::fs::ftruncate(&file, size)?;
        Ok(SharedFile {
            file: file.into(),
            offset: 0,
            is_writable: true,
        })
    }
}

/// Pages that show a file.
#[derive(Debug)]
pub(super) struct FileView {
    pages: Range<u64>,
    file: SharedFile,
    /// The end of the pages that the file lies behind.
    backed_end: u64,
}

impl FileView {
    fn file_from(&self, address: u64) -> SharedFile {
        SharedFile {
            offset: self.file.offset + (address - self.pages.start),
            ..self.file.clone()
        }
    }

    fn part_within(&self, range: Range<u64>) -> Option<FileView> {
        let pages = self.pages.start.max(range.start)..self.pages.end.min(range.end);
        (!pages.is_empty()).then(|| FileView {
            file: self.file_from(pages.start),
            backed_end: self.backed_end.clamp(pages.start, pages.end),
            pages,
        })
    }
}

impl Memory {
    /// Whether the host has mappings, with pages small enough for [`Memory::share_file`].
    pub fn can_share_files() -> bool {
        !IS_BROWSER && host_page() == PAGE_SIZE as Offset
    }

    /// Makes mapped pages those of a file. They keep their permissions.
    pub fn share_file(&mut self, pages: Range<u64>, file: SharedFile) -> Result<(), MapError> {
        if !self.is_mapped(pages.clone()) || !Memory::can_share_files() {
            return Err(MapError::BadRange);
        }
        self.forget_files(&pages);
        self.file_views.push(FileView {
            backed_end: pages.start,
            pages,
            file,
        });
        self.follow_file(self.file_views.len() - 1)
    }

    /// The files that parts of `range` show, each from the start of its part.
    pub fn shared_files(&self, range: Range<u64>) -> Vec<(Range<u64>, SharedFile)> {
        let parts = (self.file_views.iter()).filter_map(|view| view.part_within(range.clone()));
        parts.map(|part| (part.pages, part.file)).collect()
    }

    /// Must be called whenever the size of a shared file may have changed.
    pub fn follow_files(&mut self) -> Result<(), MapError> {
        (0..self.file_views.len()).try_for_each(|index| self.follow_file(index))
    }

    fn follow_file(&mut self, index: usize) -> Result<(), MapError> {
        let view = &mut self.file_views[index];
        let size = rustix::fs::fstat(&view.file.file).map_or(0, |status| status.st_size as u64);
        let reach = size.saturating_sub(view.file.offset);
        let end = (view.pages.start + reach.next_multiple_of(PAGE_SIZE)).min(view.pages.end);
        let changed = view.backed_end.min(end)..view.backed_end.max(end);
        if changed.is_empty() {
            return Ok(());
        }
        let grown = (end > view.backed_end).then(|| view.file_from(changed.start));
        let behind = grown.as_ref().map(|it| (it.file.as_fd(), it.offset));
        view.backed_end = end;
        let areas = Vec::from_iter(self.areas(changed.clone()));
        // Until the new pages have their permissions, the table must promise nothing.
        self.record(&changed, super::Permissions::NONE);
        let replaced = self.reservation.replace(reserved_offsets(&changed), behind);
        replaced.map_err(|_| MapError::HostRefused)?;
        (areas.into_iter()).try_for_each(|area| self.set_permissions(area.range, area.permissions))
    }

    pub(super) fn forget_files(&mut self, range: &Range<u64>) {
        let outside = |view: &FileView| {
            [0..range.start, range.end..u64::MAX].map(|side| view.part_within(side))
        };
        self.file_views = self.file_views.iter().flat_map(outside).flatten().collect();
    }
}
