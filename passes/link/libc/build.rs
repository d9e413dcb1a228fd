//! Makes two sorted tables: the library's own files by path, and its members by symbol.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn list_files(folder: &str, found: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = format!("{folder}/{}", entry?.file_name().to_string_lossy());
        if Path::new(&path).is_dir() {
            list_files(&path, found)?
        } else {
            found.push(path)
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut paths = Vec::new();
    for folder in ["c", "include"] {
        println!("cargo::rerun-if-changed={folder}");
        list_files(folder, &mut paths)?;
    }
    paths.sort();
    let mut files = String::from("&[");
    for path in paths {
        writeln!(
            files,
            r#"({path:?}, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?}))),"#
        )?;
    }
    fs::write(out.join("files.rs"), files + "]")?;

    // Offsets into the index's text, where a table of strings would need relocating at each start.
    println!("cargo::rerun-if-changed=index.txt");
    let index = fs::read_to_string("index.txt")?;
    let mut symbols = Vec::new();
    for (path, names) in index.lines().filter_map(|line| line.split_once(':')) {
        let offset_of = |part: &str| part.as_ptr().addr() - index.as_ptr().addr();
        symbols.extend(names.split_whitespace().map(|name| {
            (
                name,
                [offset_of(name), name.len(), offset_of(path), path.len()],
            )
        }));
    }
    symbols.sort();
    let rows: Vec<_> = symbols.into_iter().map(|(_, row)| row).collect();
    Ok(fs::write(out.join("symbols.rs"), format!("&{rows:?}"))?)
}
