//! `callpipe show`

use std::path::PathBuf;
use std::sync::Arc;

use callpipe_asm::AssemblerService;
use callpipe_asm::object::read_elf;
use callpipe_core::plan::Input;
use callpipe_core::{Context, Pipeline, Session, SourceFile, Sources, Target, with_threads};
use clap::Args;

use crate::console::{self, Failure, Status};

#[derive(Args)]
pub struct Options {
    /// An object, archive, shared object or executable
    file: PathBuf,
    /// The target that the file was made for, if the file does not say
    #[arg(long)]
    target: Option<String>,
    /// The pipeline whose custom instructions the file may have
    #[arg(long, default_value = "full")]
    pipeline: PathBuf,
}

/// The target of an ELF file, unless it is the default one.
fn target_of(file: &SourceFile) -> Option<&'static str> {
    let target = Target::new("x86_64", None, None).ok()?;
    let (object, _) = read_elf(file.name().into(), file.bytes()).ok()?;
    (object.machine == AssemblerService::of(&target).ok()?.machine(0)).then_some("x86_64")
}

pub fn run(options: &Options, sources: &Arc<Sources>) -> Status {
    let Input { file, format } = Input::open(&options.file, sources)?;
    let name = (options.target.as_deref()).or_else(|| target_of(&file));
    let target = Pipeline::load(&options.pipeline, sources)?.target(name, None, None);
    let session = Session::new(sources.clone(), target.map_err(Failure::usage)?);
    let cx = Context::new(&session);
    let text = with_threads(|| (format.read)(file, &cx).map(|artifact| artifact.view(&session)));
    cx.into_diagnostics()
        .iter()
        .for_each(|diagnostic| console::report(diagnostic, sources));
    console::print(text?)?;
    Ok(0)
}
