//! `callpipe init`

use std::path::{Path, PathBuf};

use callpipe_core::{Error, Result, Sources};
use clap::Args;

use crate::builtin;
use crate::console::{self, Status};

#[derive(Args)]
pub struct Options {
    /// Where to write the folder `pipelines`
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn run(options: &Options, sources: &Sources) -> Status {
    let folder = options.folder.join("pipelines");
    write_new_files(&folder, builtin::FILES, sources)?;
    eprintln!(
        "Wrote {0}. Try: callpipe run {0}/full.toml",
        folder.display()
    );
    Ok(0)
}

/// Writes all of `files`, or none if one is there already with other contents.
fn write_new_files(folder: &Path, files: &[(&str, &str)], sources: &Sources) -> Result<()> {
    for (name, text) in files {
        let path = folder.join(name);
        if path.exists()
            && std::fs::read(&path)
                .ok()
                .is_none_or(|existing| existing != text.as_bytes())
        {
            return Err(Error::new(format!(
                "`{}` exists and differs; nothing was written",
                path.display()
            )));
        }
    }
    for (name, text) in files {
        let path = folder.join(name);
        console::create_folder(path.parent().unwrap_or(folder))?;
        console::write_file(&path, text.as_bytes(), false, sources)?;
    }
    Ok(())
}
