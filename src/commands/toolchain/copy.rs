//! `callpipe objcopy` and `callpipe strip`.

use std::fs;
use std::path::{Path, PathBuf};

use callpipe_binutils::{ElfFile, objcopy};
use callpipe_core::{Error, Result, Sources};
use callpipe_link::Archive;
use clap::{Args, ValueEnum};

use super::ar::read;
use crate::console::{self, Failure, Status};

#[derive(Args)]
#[command(version)]
pub struct Objcopy {
    #[command(flatten)]
    options: objcopy::Options,
    /// Remove the symbols and the debug information
    #[arg(short = 'S', long)]
    strip_all: bool,
    /// Write this instead of an ELF file
    #[arg(short = 'O', long, value_name = "FORMAT")]
    output_target: Option<Format>,
    input: PathBuf,
    /// Where to write; the input is replaced if this is not given
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The bytes as they would be loaded
    Binary,
}

#[derive(Args)]
#[command(version)]
pub struct Strip {
    #[command(flatten)]
    options: objcopy::Options,
    /// Remove the symbols and the debug information, which is the default
    #[arg(short, long)]
    strip_all: bool,
    /// The same as -g
    #[arg(short = 'S', short_alias = 'd')]
    only_debug: bool,
    /// Write the result there, instead of replacing the file
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

pub fn objcopy(command: &Objcopy) -> Status {
    let Objcopy {
        options,
        input,
        output,
        ..
    } = command;
    let is_raw = command.output_target.is_some();
    rewrite(
        input,
        output.as_ref().unwrap_or(input),
        is_raw,
        |file| match is_raw {
            true => objcopy::image(file, options),
            false => objcopy::copy(file, options, command.strip_all),
        },
    )?;
    Ok(0)
}

pub fn strip(command: &Strip) -> Status {
    if command.output.is_some() && command.files.len() > 1 {
        let message = format!("`-o` names one file, but there are {}", command.files.len());
        return Err(Failure::usage(Error::new(message)));
    }
    let mut options = command.options.clone();
    options.strip_debug |= command.only_debug;
    let strips_less = options.strip_debug
        || options.strip_unneeded
        || options.discard_all
        || !options.strip_symbol.is_empty();
    for path in &command.files {
        rewrite(
            path,
            command.output.as_ref().unwrap_or(path),
            false,
            |file| objcopy::copy(file, &options, command.strip_all || !strips_less),
        )?;
    }
    Ok(0)
}

/// Writes what `change` makes of a file, or of each member of an archive.
fn rewrite(
    input: &Path,
    output: &Path,
    is_raw: bool,
    change: impl Fn(&ElfFile) -> Result<Vec<u8>>,
) -> Result<()> {
    let sources = Sources::default();
    let file = read(input, &sources)?;
    let bytes = if Archive::is_archive(file.raw_bytes()) && !is_raw {
        let archive = Archive::read(file, &sources)?;
        if archive.is_thin {
            let message = format!("`{}` is a thin archive; name its members", input.display());
            return Err(Error::new(message));
        }
        let mut members = archive.member_files()?;
        for (name, bytes) in &mut members {
            *bytes = change(&ElfFile::parse(name, bytes)?)?;
        }
        Archive::file_of(members, false)?
    } else {
        change(&ElfFile::parse(file.name(), file.raw_bytes())?)?
    };
    let permissions = fs::metadata(input).map(|status| status.permissions());
    // These tools are meant to replace their input.
    console::write_file(output, &bytes, false, &Sources::default())?;
    if output.is_file() && !is_raw {
        permissions
            .and_then(|permissions| fs::set_permissions(output, permissions))
            .map_err(|why| Error::new(format!("cannot write `{}`: {why}", output.display())))?;
    }
    Ok(())
}
