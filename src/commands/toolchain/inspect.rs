//! `callpipe objdump`, `readelf`, `nm` and `size`.

use std::path::PathBuf;

use callpipe_binutils::{ElfFile, nm, objdump, readelf, size};
use callpipe_core::{Diagnostic, Origin, Result, Sources};
use callpipe_link::Archive;
use clap::{ArgAction, Args};

use super::ar::read;
use crate::console::{self, Status};

/// A tool's own options, with the files. For these tools `-h` means headers.
#[derive(Args)]
#[command(disable_help_flag = true, version)]
pub struct Command<Options: Args> {
    #[command(flatten)]
    options: Options,
    /// Objects, archives, shared objects or executables
    #[arg(default_value = "a.out")]
    files: Vec<PathBuf>,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

#[derive(Args)]
pub struct Readelf {
    #[command(flatten)]
    command: Command<readelf::Options>,
    /// Do not break long lines, as is always so
    #[arg(short = 'W', long)]
    wide: bool,
}

impl<Options: Args> Command<Options> {
    /// Hands each file, or each member of it, to `show`, and tells it whether there are others.
    /// One that fails does not stop the rest.
    fn for_each(
        &self,
        sources: &Sources,
        mut show: impl FnMut(&ElfFile, bool) -> Result<()>,
    ) -> Status {
        let mut status = 0;
        for path in &self.files {
            let mut show_all = || {
                let file = read(path, sources)?;
                if !Archive::is_archive(file.raw_bytes()) {
                    return show(
                        &ElfFile::parse(file.name(), file.raw_bytes())?,
                        self.files.len() > 1,
                    );
                }
                let members = Archive::read(file, sources)?.member_files()?;
                (members.iter())
                    .try_for_each(|(name, bytes)| show(&ElfFile::parse(name, bytes)?, true))
            };
            if let Err(error) = show_all() {
                status = 1;
                if let Some(diagnostic) = error.into_diagnostic() {
                    console::report(&diagnostic, sources);
                }
            }
        }
        Ok(status)
    }
}

pub fn objdump(command: &Command<objdump::Options>, sources: &Sources) -> Status {
    command.for_each(sources, |file, _| {
        console::print(objdump::dump(file, &command.options, sources)?)
    })
}

pub fn readelf(Readelf { command, .. }: &Readelf, sources: &Sources) -> Status {
    command.for_each(sources, |file, has_company| {
        if has_company {
            console::print(format!("\nFile: {}\n", file.name))?;
        }
        console::print(readelf::describe(file, &command.options)?)
    })
}

pub fn nm(command: &Command<nm::Options>, sources: &Sources) -> Status {
    command.for_each(sources, |file, has_company| {
        if has_company && !command.options.print_file_name {
            console::print(format!("\n{}:\n", file.name))?;
        }
        let list = nm::list(file, &command.options);
        if list.is_none() {
            let message = format!("`{}` has no symbols", file.name);
            console::report(&Diagnostic::warning(Origin::NONE, message), sources);
        }
        console::print(list.unwrap_or_default())
    })
}

pub fn size(command: &Command<size::Options>, sources: &Sources) -> Status {
    let mut sizes = size::Sizes::default();
    let status = command.for_each(sources, |file, _| {
        sizes.add(file, &command.options);
        Ok(())
    });
    console::print(sizes.finish(&command.options))?;
    status
}
