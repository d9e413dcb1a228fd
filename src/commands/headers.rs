//! `callpipe headers`

use std::path::PathBuf;

use callpipe_core::{Error, Target};
use clap::Args;

use crate::console::{self, Failure, Status};

#[derive(Args)]
pub struct Options {
    /// Where to write them
    folder: PathBuf,
    /// The target that they are for
    #[arg(long, value_name = "NAME", default_value = "riscv64")]
    target: String,
}

pub fn run(options: &Options) -> Status {
    let target = Target::new(&options.target, None, None).map_err(Failure::usage)?;
    let folders = callpipe_libc::write_headers(&options.folder, &target).map_err(|why| {
        let folder = options.folder.display();
        Error::new(format!("cannot write the headers to `{folder}`: {why}"))
    })?;
    // The compiler's own headers, such as `<limits.h>`, must come first.
    for folder in folders {
        console::print(format!("-idirafter{}\n", folder.display()))?;
    }
    Ok(0)
}
