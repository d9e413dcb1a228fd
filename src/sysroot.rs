//! `--sysroot`: another system's headers, start files and libraries, as options of the passes.

use std::fs;
use std::path::{Path, PathBuf};

use callpipe_core::pipeline::{Selector, Setting};
use callpipe_core::{Diagnostic, Error, Origin, Pipeline, Result, Target};

/// Options, each with the name of its pass.
type Settings = Vec<(&'static str, Setting)>;

/// The folders of a system with glibc.
pub struct Sysroot {
    root: PathBuf,
    headers: Vec<PathBuf>,
    /// gcc's own folder, which holds libgcc, and then the C library's.
    libraries: Vec<PathBuf>,
}

/// The name that Debian and gcc give to the target's folders.
pub fn triple(target: &Target) -> String {
    format!("{}-linux-gnu", target.name)
}

impl Sysroot {
    /// `root` is the root of a system, or a cross toolchain's folder such as `/usr/TRIPLE`.
    pub fn find(root: &Path, target: &Target) -> Result<Self> {
        let triple = triple(target);
        let prefixes = [
            root.join("usr").join(&triple),
            root.join("usr"),
            root.into(),
        ];
        let Some(prefix) = prefixes
            .iter()
            .find(|prefix| prefix.join("include/stdio.h").is_file())
        else {
            let message = format!("the sysroot `{}` has no C library", root.display());
            let help = format!(
                "`stdio.h` is in none of `usr/{triple}/include`, `usr/include` and `include`"
            );
            return Err(Diagnostic::error(Origin::NONE, message).help(help).into());
        };
        let with_multiarch = |name: &str| {
            [prefix.join(name).join(&triple), prefix.join(name)]
                .into_iter()
                .filter(|folder| folder.is_dir())
        };
        let gcc = ["lib/gcc", "../lib/gcc-cross", "../lib/gcc"]
            .into_iter()
            .find_map(|folder| newest_gcc(&prefix.join(folder).join(&triple)));
        Ok(Self {
            root: root.into(),
            headers: with_multiarch("include").collect(),
            libraries: gcc.into_iter().chain(with_multiarch("lib")).collect(),
        })
    }

    /// Makes the passes that `pipeline` has use this system.
    pub fn apply(&self, pipeline: &mut Pipeline) -> Result<()> {
        for (pass, setting) in [self.header_settings(), self.link_settings(true, true)?].concat() {
            if pipeline.uses(pass) {
                pipeline.set(&Selector::parse(pass)?, &setting)?;
            }
        }
        Ok(())
    }

    pub fn library_folders(&self) -> &[PathBuf] {
        &self.libraries
    }

    /// The compiler's own headers stay, because they use its builtins.
    pub fn header_settings(&self) -> Settings {
        let folders = self
            .headers
            .iter()
            .map(|folder| Setting::append("include-after", folder.to_string_lossy()));
        let settings = folders.chain([Setting::new("standard-includes", false)]);
        settings.map(|setting| ("preprocess", setting)).collect()
    }

    /// What `gcc -static` adds to a link. These must come after the user's own libraries.
    pub fn link_settings(&self, has_start_files: bool, has_libraries: bool) -> Result<Settings> {
        let mut settings = vec![Setting::new("embedded-library", false)];
        settings.extend(
            self.libraries
                .iter()
                .map(|folder| Setting::append("search", folder.to_string_lossy())),
        );
        if has_start_files {
            for (key, names) in [
                ("start-files", &["crt1.o", "crti.o", "crtbeginT.o"][..]),
                ("end-files", &["crtend.o", "crtn.o"]),
            ] {
                for name in names {
                    settings.push(Setting::append(key, self.file(name)?.to_string_lossy()));
                }
            }
        }
        if has_libraries {
            settings.extend(["gcc", "gcc_eh", "c"].map(|name| Setting::append("libraries", name)));
        }
        Ok(settings
            .into_iter()
            .map(|setting| ("link", setting))
            .collect())
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        let found = self
            .libraries
            .iter()
            .map(|folder| folder.join(name))
            .find(|path| path.is_file());
        found.ok_or_else(|| {
            Error::new(format!(
                "the sysroot `{}` has no `{name}`",
                self.root.display()
            ))
        })
    }
}

/// `folder` holds a folder for each version of gcc, such as `12` or `14.2.0`.
fn newest_gcc(folder: &Path) -> Option<PathBuf> {
    let versions = fs::read_dir(folder)
        .ok()?
        .flatten()
        .filter(|entry| entry.path().join("libgcc.a").is_file());
    let numbers = |entry: &fs::DirEntry| -> Vec<u32> {
        entry
            .file_name()
            .to_string_lossy()
            .split('.')
            .flat_map(str::parse)
            .collect()
    };
    versions.max_by_key(numbers).map(|entry| entry.path())
}
