//! What stands in for the module `temporary` in a browser, where all files end with the run.

use std::io;
use std::path::Path;

#[derive(Debug)]
pub(super) struct Temporary;

impl Temporary {
    pub fn new() -> io::Result<Temporary> {
        Ok(Temporary)
    }

    pub fn path(&self) -> &Path {
        Path::new(rustix::folder::FOLDERS[1])
    }
}
