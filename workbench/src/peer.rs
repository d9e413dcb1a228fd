//! An installed compiler, such as gcc, in the place of a pipeline's own passes up to the objects.
//!
//! Those are linked with the same C library, and run and counted on the same machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callpipe_core::external::{Ended, Process};
use callpipe_core::plan::Input;
use callpipe_core::{Diagnostic, Error, FileFormat, Origin, Result, Sources, Target};
use callpipe_driver::{Sysroot, triple};
use tempfile::TempDir;

use crate::{Program, Subject, default_suite};

/// The most that one file may take.
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// A compiler with its options.
pub struct Peer {
    words: Vec<String>,
    headers: Vec<String>,
    /// Holds the headers and programs that are built into callpipe.
    embedded: TempDir,
}

/// What the command line says of every build.
pub struct PeerOptions<'a> {
    /// `-I`, `-D` and the like.
    pub flags: Vec<String>,
    /// Whether RISC-V code must avoid misaligned accesses.
    pub is_strictly_aligned: bool,
    /// The system whose C library is used in the place of the embedded one.
    pub sysroot: Option<&'a Sysroot>,
}

impl Peer {
    /// Finds the `compiler` that makes code for `target`. `flags` come last, and so win.
    pub fn find(
        compiler: &str,
        flags: &str,
        target: &Target,
        options: PeerOptions,
    ) -> Result<Self> {
        let mut words = command_for(compiler, target)?;
        let is_clang = words.len() > 1;
        // These give it the processor, the kind of code and the freedoms that callpipe has.
        let mut parts = target.march.split('+');
        words.extend(parts.next().map(|processor| format!("-march={processor}")));
        words.extend(parts.map(|extension| format!("-m{extension}")));
        words.extend(["-fno-pie".into(), "-fno-stack-protector".into()]);
        if target.family == "riscv" {
            words.push(format!("-mabi={}", target.abi));
            words.push(match (options.is_strictly_aligned, is_clang) {
                (true, _) => "-mstrict-align".into(),
                (false, true) => "-mno-strict-align".into(),
                // gcc makes misaligned accesses only when it tunes for a processor that has them.
                (false, false) => "-mtune=thead-c906".into(),
            });
        }
        words.extend(options.flags);
        words.extend(flags.split_whitespace().map(String::from));

        let cannot = |why| Error::new(format!("cannot write the files for `{compiler}`: {why}"));
        let mut folders = vec![PathBuf::from(
            answer(&words[0], "-print-file-name=include").unwrap_or_default(),
        )];
        let embedded = tempfile::tempdir().map_err(cannot)?;
        default_suite::write(embedded.path()).map_err(cannot)?;
        if let Some(sysroot) = options.sysroot {
            folders.extend(sysroot.header_folders().iter().cloned());
        } else {
            folders.extend(callpipe_libc::write_headers(embedded.path(), target).map_err(cannot)?);
        }
        let folders = folders.iter().map(|it| format!("-isystem{}", it.display()));
        Ok(Self {
            words,
            headers: ["-nostdinc".into()].into_iter().chain(folders).collect(),
            embedded,
        })
    }

    /// The command, without its files and its folders of headers.
    pub(crate) fn command(&self) -> String {
        self.words.join(" ")
    }

    /// The program's files with objects in the place of its C, and the processor time for those.
    pub(crate) fn compile(
        &self,
        program: &Program,
        sources: &Sources,
    ) -> Result<(Vec<Input>, Duration)> {
        let (mut inputs, mut total) = (Vec::new(), Duration::ZERO);
        for path in &program.files {
            let mut input = Input::open(path, sources)?;
            if input.format.kind == "c-source" {
                let time;
                (input, time) = self.compile_file(&input, program, sources)?;
                total += time;
            } else if !["asm-source", "asm-cpp-source", "object", "archive"]
                .contains(&input.format.kind)
            {
                let name = input.file.name();
                return Err(Error::new(format!(
                    "`{}` cannot compile `{name}`",
                    self.words[0]
                )));
            }
            inputs.push(input);
        }
        Ok((inputs, total))
    }

    fn compile_file(
        &self,
        input: &Input,
        program: &Program,
        sources: &Sources,
    ) -> Result<(Input, Duration)> {
        let (name, compiler) = (input.file.name(), &self.words[0]);
        let cannot = |why: std::io::Error| Error::new(format!("cannot run `{compiler}`: {why}"));
        let scratch = tempfile::tempdir().map_err(cannot)?;
        let source = match Path::new(name).exists() {
            true => Path::new(".").join(name),
            false => self.embedded.path().join(name),
        };
        let object = scratch.path().join("output.o");
        let words = self
            .words
            .iter()
            .chain(program.flags.words())
            .chain(&self.headers);
        let mut words = Vec::from_iter(words.map(OsString::from));
        words.extend([
            "-c".into(),
            source.into(),
            "-o".into(),
            object.clone().into(),
        ]);
        let mut process = Process::new(&words, scratch.path());
        (process.timeout, process.output_file) = (Some(TIME_LIMIT), Some(object));
        let Ended {
            status,
            output,
            errors,
            processor_time,
        } = process.run().map_err(cannot)?;
        if !status.as_ref().is_ok_and(|it| it.success()) {
            let said = status
                .err()
                .unwrap_or_else(|| String::from_utf8_lossy(&errors).into());
            let first = said
                .lines()
                .find(|line| line.contains("error"))
                .unwrap_or(&said);
            return Err(Error::new(format!(
                "`{compiler}` fails on `{name}`: {first}"
            )));
        }
        let file = sources
            .add(&format!("{name}.o"), output, false)
            .map_err(cannot)?;
        let format = FileFormat::of_kind("object").expect("the linker takes objects");
        Ok((Input { file, format }, processor_time))
    }
}

/// The first line that a compiler prints for one option.
fn answer(compiler: &str, option: &str) -> Option<String> {
    let scratch = tempfile::tempdir().ok()?;
    let mut process = Process::new(&[compiler.into(), option.into()], scratch.path());
    process.timeout = Some(TIME_LIMIT);
    let output = process.run().ok()?.output;
    Some(String::from_utf8_lossy(&output).lines().next()?.into())
}

/// One clang serves all targets, whereas gcc is a program for each family.
fn command_for(compiler: &str, target: &Target) -> Result<Vec<String>> {
    let triple = triple(target);
    if answer(compiler, "--version").is_some_and(|it| it.contains("clang")) {
        return Ok(vec![compiler.into(), format!("--target={triple}")]);
    }
    let cross = format!("{}-{compiler}", triple.replace("riscv32", "riscv64"));
    let serves =
        |name: &&str| answer(name, "-dumpmachine").is_some_and(|it| it.starts_with(target.family));
    let Some(found) = [compiler, &cross].into_iter().find(serves) else {
        let message = format!(
            "there is no `{compiler}` that makes code for {}",
            target.name
        );
        let help = format!("install `{cross}`, or give the compiler's path");
        return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
    };
    Ok(vec![found.into()])
}

impl Subject {
    /// The same under another name, with `peer` to compile its programs.
    pub fn with_peer(&self, name: String, peer: Peer) -> Self {
        Self {
            name,
            peer: Some(Arc::new(peer)),
            ..self.clone()
        }
    }
}
