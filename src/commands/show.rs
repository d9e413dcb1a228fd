//! `callpipe show`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callpipe_core::plan::Input;
use callpipe_core::{Context, Pipeline, Session, Sources, with_threads};
use clap::Args;

use crate::console::{self, Failure, Status};

#[derive(Args)]
pub struct Options {
    /// An object, archive, shared object or executable
    file: PathBuf,
    /// The target that the file was made for, if the file does not say
    #[arg(long)]
    target: Option<String>,
}

pub fn run(options: &Options, sources: &Arc<Sources>) -> Status {
    let target =
        Pipeline::load(Path::new("full"), sources)?.target(options.target.as_deref(), None, None);
    let session = Session::new(sources.clone(), target.map_err(Failure::usage)?);
    let Input { file, format } = Input::open(&options.file, sources)?;
    let cx = Context::new(&session);
    let text = with_threads(|| (format.read)(file, &cx).map(|artifact| artifact.view(&session)));
    cx.into_diagnostics()
        .iter()
        .for_each(|diagnostic| console::report(diagnostic, sources));
    console::print(text?)?;
    Ok(0)
}
