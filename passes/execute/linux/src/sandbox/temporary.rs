//! The host folder behind a guest's `/tmp`.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Permissions};
use tempfile::TempDir;

/// A folder that is removed when this is dropped, whatever the guest has made of it.
#[derive(Debug)]
pub(super) struct Temporary(TempDir);

fn private() -> std::fs::Permissions {
    std::fs::Permissions::from_mode(0o700)
}

impl Temporary {
    pub fn new() -> io::Result<Temporary> {
        let mut builder = tempfile::Builder::new();
        let made = builder.prefix("callpipe-").permissions(private()).tempdir();
        made.map(Temporary)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Opens up every folder and moves it to the top, so that neither its mode nor its depth can
    /// keep it from being removed.
    fn flatten(&self) -> io::Result<()> {
        std::fs::set_permissions(self.path(), private())?;
        let top = Dir::open_ambient_dir(self.path(), ambient_authority())?;
        let mut fresh_names = (0_u64..).map(|number| number.to_string());
        let mut pending = vec![".".to_owned()];
        while let Some(name) = pending.pop() {
            let folder = top.open_dir(name)?;
            for entry in folder.entries()?.collect::<io::Result<Vec<_>>>()? {
                if entry.file_type()?.is_dir()
                    && let Some(fresh) = fresh_names.find(|it| top.symlink_metadata(it).is_err())
                {
                    folder.set_permissions(entry.file_name(), Permissions::from_std(private()))?;
                    folder.rename(entry.file_name(), &top, &fresh)?;
                    pending.push(fresh);
                }
            }
        }
        Ok(())
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // There is nobody to tell of a failure. `TempDir` goes on to remove what it can.
        _ = self.flatten();
    }
}
