//! The options that say what a running program is given.

use std::ffi::OsString;
use std::path::PathBuf;

use callpipe_core::{Error, Guest};
use clap::Args;

use crate::console::Failure;
use crate::job::split_assignment;

/// What the program is given when it runs.
#[derive(Args, Clone, Default)]
pub struct GuestOptions {
    /// Let the program read and write DIR too
    #[arg(long = "dir", value_name = "DIR", help_heading = "Executing")]
    directories: Vec<PathBuf>,
    /// Add to the program's environment, which starts empty
    #[arg(long = "env", value_name = "KEY=VALUE", help_heading = "Executing")]
    environment: Vec<String>,
    /// Fix the clock, entropy and process number, so that counts repeat exactly
    #[arg(long, help_heading = "Executing")]
    repeatable: bool,
    /// The program's arguments
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<OsString>,
}

impl GuestOptions {
    /// Gives `guest` what the options say.
    pub fn apply(&self, guest: &mut Guest) -> Result<(), Failure> {
        for entry in &self.environment {
            split_assignment(entry, "--env", "KEY=VALUE").map_err(Failure::usage)?;
        }
        if let Some(wrong) = self
            .directories
            .iter()
            .find(|directory| !directory.is_dir())
        {
            return Err(Failure::usage(Error::new(format!(
                "`--dir {}` is not a folder",
                wrong.display()
            ))));
        }
        guest.arguments = self.arguments.clone();
        guest.environment = self.environment.iter().map(OsString::from).collect();
        guest.directories = self.directories.clone();
        guest.repeatable = self.repeatable;
        Ok(())
    }
}
