//! `callpipe init`

use std::path::{Path, PathBuf};

use callpipe_core::{Error, Result, Sources};
use clap::Args;

use crate::console::{self, Failure, Status};
use crate::{builtin, new_pass};

#[derive(Args)]
pub struct Options {
    /// Where to write the folder `pipelines`, or with --pass the folder NAME
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Write a crate that builds callpipe with a new pass of this name
    #[arg(long, value_name = "NAME")]
    pass: Option<String>,
    /// The folder or git URL of the callpipe that it depends on [default: this binary's]
    #[arg(long, value_name = "DIR|URL", requires = "pass")]
    source: Option<String>,
    /// The git revision that it depends on [default: this binary's, unless --source is given]
    #[arg(long, requires = "pass")]
    rev: Option<String>,
}

pub fn run(options: &Options, sources: &Sources) -> Status {
    if let Some(name) = &options.pass {
        let files = new_pass::files(name, options.source.as_deref(), options.rev.as_deref())
            .map_err(Failure::usage)?;
        let files: Vec<_> = files
            .iter()
            .map(|(path, text)| (&**path, &**text))
            .collect();
        let folder = options.folder.join(name);
        write_new_files(&folder, &files, sources)?;
        eprintln!(
            "Wrote {0}; the pass is in src/pass.rs. Try: cd {0} && cargo test",
            folder.display()
        );
        return Ok(0);
    }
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
