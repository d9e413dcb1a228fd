//! Finds the shared libraries that a program needs, in the order in which `ld.so` would.
//!
//! A name with a slash is a path. Any other is looked for in the folders of an old-style `rpath`,
//! then those of `LD_LIBRARY_PATH`, and then those of the `rpath` of the file that needs it.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};

use callpipe_core::{Context, Diagnostic, Error, Guest, Name, Origin, Result};
use callpipe_link::{Executable, Interface, LinkerService, SharedObject, embedded};

/// A desktop program has a few dozen.
const MAX_LIBRARIES: usize = 256;

/// A library that has been found.
pub(super) struct Found {
    /// The name by which it was asked for.
    pub name: Name,
    pub path: PathBuf,
    pub object: SharedObject,
}

/// The libraries of a program, those that it names itself first.
#[derive(Default)]
pub(super) struct Libraries {
    pub found: Vec<Found>,
    /// An error for each of the others.
    pub missing: Vec<Diagnostic>,
}

/// A library that is still to be looked for.
struct Request {
    name: Name,
    by: String,
    /// The folders to try before `LD_LIBRARY_PATH`, and those to try after it.
    folders: [Vec<PathBuf>; 2],
}

/// The absolute path, without `.` and `..`, that a path of the guest's means.
fn absolute(path: &Path, guest: &Guest) -> PathBuf {
    let start = guest.working_directory.as_deref().unwrap_or(Path::new("."));
    let mut result = start.canonicalize().unwrap_or_default();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = result.pop(),
            Component::CurDir => {}
            _ => result.push(component),
        }
    }
    result
}

/// The path that the program has, or would have if it were written to the working directory.
pub fn program_path(executable: &Executable, guest: &Guest) -> PathBuf {
    let path = Path::new(&executable.name);
    let on_disk = path.canonicalize().ok().filter(|_| executable.is_foreign());
    on_disk.unwrap_or_else(|| absolute(path, guest))
}

/// The folders in a list with colons, where `$ORIGIN` is the folder of `file`.
fn folders(list: &str, file: &Path) -> Vec<PathBuf> {
    let origin = file.parent().unwrap_or(file).to_string_lossy();
    let expand = |folder: &str| {
        folder
            .replace("${ORIGIN}", &origin)
            .replace("$ORIGIN", &origin)
            .into()
    };
    list.split(':')
        .filter(|_| !list.is_empty())
        .map(expand)
        .collect()
}

fn requests(interface: &Interface, name: &str, path: &Path, inherited: &[PathBuf]) -> Vec<Request> {
    let own = interface
        .rpath
        .map_or_else(Vec::new, |list| folders(list.as_str(), path));
    let folders = if interface.is_rpath_inherited {
        [[&own, inherited].concat(), Vec::new()]
    } else {
        [Vec::new(), own]
    };
    let request = |&needed| Request {
        name: needed,
        by: name.into(),
        folders: folders.clone(),
    };
    interface
        .needed
        .iter()
        .take(MAX_LIBRARIES + 1)
        .map(request)
        .collect()
}

/// The files that `ld.so` has to be shown besides the system's, each with the name by which it is
/// asked for. `ld.so` reports any that are missing.
pub fn library_files(executable: &Executable, cx: &Context) -> Result<Vec<(Name, PathBuf)>> {
    let Ok(interface) = Interface::read(&executable.name, &executable.bytes) else {
        return Ok(Vec::new());
    };
    let found = find(executable, &interface, cx)?.found;
    Ok(found.into_iter().map(|it| (it.name, it.path)).collect())
}

pub(super) fn find(
    executable: &Executable,
    interface: &Interface,
    cx: &Context,
) -> Result<Libraries> {
    let (guest, mut libraries) = (cx.guest(), Libraries::default());
    let program = program_path(executable, guest);
    let variable = guest
        .environment
        .iter()
        .find_map(|entry| entry.to_str()?.strip_prefix("LD_LIBRARY_PATH="));
    let from_environment = folders(variable.unwrap_or_default(), &program);
    let mut seen = vec![Name::new(embedded::SONAME)];
    let mut pending = VecDeque::from(requests(interface, &executable.name, &program, &[]));
    while let Some(Request {
        name,
        by,
        folders: [first, last],
    }) = pending.pop_front()
    {
        if seen.contains(&name) {
            continue;
        } else if seen.len() > MAX_LIBRARIES {
            return Err(Error::new(format!(
                "`{}` needs more than {MAX_LIBRARIES} libraries",
                executable.name
            )));
        }
        seen.push(name);
        let mut candidates = vec![PathBuf::from(name.as_str())];
        if !name.as_str().contains('/') {
            let folders = first.iter().chain(&from_environment).chain(&last);
            candidates = folders.map(|folder| folder.join(name.as_str())).collect();
        }
        // A program that has just been linked, and never saved, gets the very files that it was linked with.
        let linked = executable
            .library_path(name)
            .and_then(|path| std::path::absolute(path).ok());
        let candidates: Vec<_> = linked
            .iter()
            .chain(&candidates)
            .map(|path| absolute(path, guest))
            .collect();
        let Some(path) = candidates.iter().find(|path| path.is_file()) else {
            let error = Diagnostic::error(
                Origin::NONE,
                format!("cannot find the library `{name}`, which `{by}` needs"),
            );
            let tried = |error: Diagnostic, path: &PathBuf| {
                error.note(Origin::NONE, format!("there is no `{}`", path.display()))
            };
            let help = "link with `-Wl,-rpath,FOLDER`, or run with `--env LD_LIBRARY_PATH=FOLDER`";
            libraries
                .missing
                .push(candidates.iter().fold(error, tried).help(help));
            continue;
        };
        let file = cx
            .read_file(path)
            .map_err(|why| Error::new(format!("cannot read `{}`: {why}", path.display())))?;
        let object = SharedObject::read(&file)?;
        let relocator = &cx.target().service::<LinkerService>()?.0;
        if relocator
            .merge_machines(interface.machine, object.interface.machine)
            .is_err()
        {
            return Err(Error::new(format!(
                "`{}` is for another processor or ABI than `{by}`",
                path.display()
            )));
        }
        seen.extend(object.interface.soname.filter(|&soname| soname != name));
        pending.extend(requests(&object.interface, name.as_str(), path, &first));
        libraries.found.push(Found {
            name,
            path: path.clone(),
            object,
        });
    }
    Ok(libraries)
}
