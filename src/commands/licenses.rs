//! `callpipe licenses`

use crate::console::{self, Status};

pub fn run() -> Status {
    let own = [
        include_str!("../../LICENSE"),
        include_str!("../../NOTICES.md"),
    ];
    console::print(format!("{}\n{}", own.join("\n"), callpipe_libc::notices()))?;
    Ok(0)
}
