//! The command line. Each command is one file, and none holds compiler logic.

mod compare;
mod explore;
mod headers;
mod init;
mod licenses;
mod passes;
mod plan;
mod prove;
mod run;
mod show;
mod snapshot;
mod test;
mod toolchain;
mod tune;
mod venus;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use callpipe_binutils::{nm, objdump, size};
use callpipe_core::Sources;
use clap::{CommandFactory, FromArgMatches, Parser};

use self::toolchain::inspect;
use crate::allocator;
use crate::console::{self, Failure};

/// Takes C to a running program, through a pipeline of passes that you can see and change.
#[derive(Parser)]
#[command(name = "callpipe", version, defer = true)]
enum Command {
    /// Run a pipeline
    Run(run::Options),
    /// List the passes, or describe one with its options
    Passes(passes::Options),
    /// Check a pipeline and print what it would do
    Plan(plan::Options),
    /// Print the text form of an object, archive or executable
    Show(show::Options),
    /// Write one HTML page with every stage of a run, linked
    Explore(explore::Options),
    /// Name the first pass and function that change what a program does
    Verify(verify::Options),
    /// Prove rewrite rules, or what each IR pass did to each function, for all inputs
    Prove(prove::Options),
    /// Run each program of a folder against its expected output
    Test(test::Options),
    /// Measure pipelines on a suite of programs
    Compare(compare::Options),
    /// Search for a better order of passes and better options
    Tune(tune::Options),
    /// Check every stage of a program against its snapshots, and review the changes
    #[command(subcommand)]
    Snapshot(snapshot::Action),
    /// Write the built-in pipelines and the demo program, or a crate for a new pass
    Init(init::Options),
    /// Compile and link, with gcc's options
    Cc(toolchain::Words),
    /// Assemble, with the options of GNU as
    As(toolchain::Words),
    /// Link, with the options of GNU ld
    Ld(toolchain::Words),
    /// Make, change or list an archive
    Ar(toolchain::Words),
    /// Write the index of an archive
    Ranlib(toolchain::Words),
    /// Disassemble a file, or show its sections, symbols and relocations
    Objdump(inspect::Command<objdump::Options>),
    /// Show the headers and tables of an ELF file
    Readelf(inspect::Readelf),
    /// List the symbols of a file
    Nm(inspect::Command<nm::Options>),
    /// Show how large the code and the data of a file are
    Size(inspect::Command<size::Options>),
    /// Copy a file without some of its sections or symbols, or as a raw image
    Objcopy(toolchain::copy::Objcopy),
    /// Remove the symbols and the debug information of a file
    Strip(toolchain::copy::Strip),
    /// Run a program as the Venus simulator does, with its options
    Venus(toolchain::Words),
    /// Write the C library's headers, and print the options with which another compiler finds them
    Headers(headers::Options),
    /// Print the licences of callpipe and of all that is built into it
    Licenses,
}

/// Only the options of the command in use are set up, which saves a twentieth of a short run.
fn parse(words: &[OsString]) -> Command {
    Command::try_parse_from(words).unwrap_or_else(|_| {
        // Help may be shown now, and setting up late takes a command's description from its options.
        let (listed, mut whole) = (Command::command(), Command::command());
        whole.build();
        for own in listed.get_subcommands() {
            let about = own.get_about().cloned().unwrap_or_default();
            whole = whole.mut_subcommand(own.get_name(), |it| it.about(about).long_about(None));
        }
        Command::from_arg_matches(&whole.get_matches_from(words)).unwrap_or_else(|why| why.exit())
    })
}

/// Runs the command line of this process. Under a low `ulimit -v` it first starts the process
/// again, so do nothing before it that must happen only once.
pub fn main() -> ExitCode {
    main_with(std::env::args_os().collect()).into()
}

/// As [`main`], for a script whose interpreter has a longer command line than the script's own
/// `words`. Gives the exit status.
pub fn main_with(words: Vec<OsString>) -> u8 {
    allocator::start(&words);
    let sources = Arc::new(Sources::default());
    let command = parse(&toolchain::command_line(words));
    if let Command::Test(_) | Command::Compare(_) | Command::Tune(_) | Command::Prove(_) = command {
        allocator::use_huge_pages();
    }
    let status = match command {
        Command::Run(options) => run::run(&options, &sources),
        Command::Passes(options) => passes::run(&options),
        Command::Plan(options) => plan::run(&options, &sources),
        Command::Show(options) => show::run(&options, &sources),
        Command::Explore(options) => explore::run(&options, &sources),
        Command::Verify(options) => verify::run(&options, &sources),
        Command::Prove(options) => prove::run(&options, &sources),
        Command::Test(options) => test::run(&options, &sources),
        Command::Compare(options) => compare::run(&options, &sources),
        Command::Tune(options) => tune::run(&options, &sources),
        Command::Snapshot(action) => snapshot::run(&action, &sources),
        Command::Cc(words) => toolchain::cc::run(&words, &sources),
        Command::As(words) => toolchain::assembler::run(&words, &sources),
        Command::Ld(words) => toolchain::ld::run(&words, &sources),
        Command::Ar(words) => toolchain::ar::run(&words, &sources),
        Command::Ranlib(words) => toolchain::ar::ranlib(&words, &sources),
        Command::Objdump(command) => inspect::objdump(&command, &sources),
        Command::Readelf(command) => inspect::readelf(&command, &sources),
        Command::Nm(command) => inspect::nm(&command, &sources),
        Command::Size(command) => inspect::size(&command, &sources),
        Command::Objcopy(command) => toolchain::copy::objcopy(&command),
        Command::Strip(command) => toolchain::copy::strip(&command),
        Command::Venus(words) => venus::run(&words, &sources),
        Command::Headers(options) => headers::run(&options),
        Command::Licenses => licenses::run(),
        Command::Init(options) => init::run(&options, &sources),
    };
    status.unwrap_or_else(|Failure { error, status }| {
        if let Some(diagnostic) = error.into_diagnostic() {
            console::report(&diagnostic, &sources);
        }
        status
    })
}
