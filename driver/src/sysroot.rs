//! `--sysroot`: another system's headers, start files and libraries, as options of the passes.

use std::fs;
use std::path::{Path, PathBuf};

use callpipe_core::pipeline::Setting;
use callpipe_core::{Diagnostic, Origin, Pipeline, Result, Target};
use callpipe_link::Output;

use crate::role::makes_shared_object;
use crate::{Flag, Role};

/// Options, each with the pass that it is for.
type Settings = Vec<(Role, Setting)>;

/// The folders of a system with glibc.
pub struct Sysroot {
    root: PathBuf,
    /// The folder that a running program sees as `/`.
    pub guest_root: PathBuf,
    headers: Vec<PathBuf>,
    /// gcc's own folder, which holds libgcc, and then the C library's.
    libraries: Vec<PathBuf>,
}

/// What a link takes from the system.
pub(crate) struct Linking {
    pub output: Output,
    pub has_start_files: bool,
    pub has_libraries: bool,
    pub has_static_libgcc: bool,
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
            // A cross toolchain's folder is all that the host has of the other system.
            guest_root: if prefix == &prefixes[0] {
                prefix.clone()
            } else {
                root.into()
            },
            headers: with_multiarch("include").collect(),
            libraries: gcc.into_iter().chain(with_multiarch("lib")).collect(),
        })
    }

    /// Makes the passes that `pipeline` has use this system. An executable is linked statically.
    pub fn apply(&self, pipeline: &mut Pipeline) -> Result<()> {
        let link_settings = self.link_settings(Linking {
            output: if makes_shared_object(pipeline) {
                Output::Shared
            } else {
                Output::Static
            },
            has_start_files: true,
            has_libraries: true,
            has_static_libgcc: false,
        });
        for (role, setting) in [self.header_settings(), link_settings].concat() {
            role.set_if_present(pipeline, &setting)?;
        }
        Ok(())
    }

    /// The folders of the C library's headers.
    pub fn header_folders(&self) -> &[PathBuf] {
        &self.headers
    }

    /// Where its libraries are, in the order of the search.
    pub fn library_folders(&self) -> &[PathBuf] {
        &self.libraries
    }

    /// The compiler's own headers stay, because they use its builtins.
    pub(crate) fn header_settings(&self) -> Settings {
        let folders = self
            .headers
            .iter()
            .map(|folder| Setting::append("include-after", folder.to_string_lossy()));
        let settings = folders.chain([Setting::new("standard-includes", false)]);
        settings
            .map(|setting| (Role::Preprocessor, setting))
            .collect()
    }

    /// What gcc adds to a link. These must come after the user's own libraries.
    pub(crate) fn link_settings(&self, linking: Linking) -> Settings {
        let mut settings = vec![
            Setting::new("embedded-library", false),
            Setting::new("sysroot", self.root.to_string_lossy()),
        ];
        settings.extend((linking.output == Output::Static).then(|| Setting::new("static", true)));
        settings.extend(
            self.libraries
                .iter()
                .map(|folder| Flag::LibraryFolder.setting(&folder.to_string_lossy()).1),
        );
        if linking.has_start_files {
            let (first, last) = match linking.output {
                Output::Static => (&["crt1.o", "crti.o", "crtbeginT.o"][..], "crtend.o"),
                Output::Dynamic => (&["crt1.o", "crti.o", "crtbegin.o"][..], "crtend.o"),
                Output::Movable => (&["Scrt1.o", "crti.o", "crtbeginS.o"][..], "crtendS.o"),
                Output::Shared => (&["crti.o", "crtbeginS.o"][..], "crtendS.o"),
            };
            for (key, names) in [("start-files", first), ("end-files", &[last, "crtn.o"])] {
                for name in names {
                    settings.push(Setting::append(key, self.file(name).to_string_lossy()));
                }
            }
        }
        if linking.has_libraries {
            let is_static = linking.output == Output::Static || linking.has_static_libgcc;
            let unwinder = if is_static { "gcc_eh" } else { "gcc_s" };
            settings.extend(["gcc", unwinder, "c"].map(|name| Flag::Library.setting(name).1));
            settings.extend((!is_static).then(|| Setting::append("as-needed", unwinder)));
        }
        settings
            .into_iter()
            .map(|setting| (Role::Linker, setting))
            .collect()
    }

    /// A missing file is left for the link to report, since just running a program needs none.
    fn file(&self, name: &str) -> PathBuf {
        let mut paths = self.libraries.iter().map(|folder| folder.join(name));
        paths
            .find(|path| path.is_file())
            .unwrap_or_else(|| self.root.join("lib").join(name))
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
