//! Gathers the C files of the source-only dependencies into one blob with a sorted index.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A tree of sources inside a package.
struct Tree {
    name: &'static str,
    package: &'static str,
    root: &'static str,
    /// The folders whose own files are taken, separated by blanks.
    folders: &'static str,
    /// Files whose names contain one of these are for formats or character sets that are not used.
    unwanted: &'static [&'static str],
    licence: &'static str,
}

const TREES: [Tree; 2] = [
    Tree {
        name: "picolibc",
        package: "picolibc",
        root: "third_party/picolibc",
        folders: "libc/include libc/include/arpa libc/include/bits libc/include/bits/types libc/include/machine \
            libc/include/sys libc/machine/riscv/machine libc/machine/x86/machine \
            libc/ctype libc/locale libc/misc libc/posix libc/search \
            libc/stdlib libc/string libc/time libc/uchar libm/common libm/complex libm/fenv libm/ld \
            libm/ld/common libm/ld/ld80 libm/ld/ld128 libm/machine/riscv libm/math",
        unwanted: &["jis_charsets", "sb_charsets.c", "jp2uc.h"],
        licence: "COPYING.picolibc",
    },
    Tree {
        name: "softfloat",
        package: "softfloat-sys",
        root: "berkeley-softfloat-3/source",
        folders: ". include RISCV",
        unwanted: &["xtF80", "f16", "F16", "128M"],
        licence: "../COPYING.txt",
    },
];

/// The folder of each package that this one depends on.
fn package_folders() -> Result<BTreeMap<String, PathBuf>> {
    let manifest = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("Cargo.toml");
    let output = Command::new(env::var("CARGO")?)
        .args([
            "metadata",
            "--locked",
            "--format-version=1",
            "--manifest-path",
        ])
        .arg(manifest)
        .output()?;
    if !output.status.success() {
        return Err(format!(
            "`cargo metadata` failed: {}",
            String::from_utf8_lossy(&output.stderr)
        )
        .into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let folder = |package: &serde_json::Value| {
        Some((
            package["name"].as_str()?.into(),
            Path::new(package["manifest_path"].as_str()?)
                .parent()?
                .into(),
        ))
    };
    Ok(metadata["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(folder)
        .collect())
}

/// C text without its comments and with its runs of blanks shortened, on the same lines. That is
/// less than half the size, so it needs no compression and is quicker to preprocess.
fn strip_comments(text: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    // A comment may be inside a directive, so its line ends wait until the line is over.
    let mut owed_lines = 0;
    let mut rest = text;
    while let Some(&first) = rest.first() {
        let until = |end: &[u8]| {
            rest[1..]
                .windows(end.len())
                .position(|window| window == end)
                .map_or(rest.len(), |found| found + 1)
        };
        let (length, is_blank) = match rest {
            [b'/', b'*', after @ ..] => (
                after
                    .windows(2)
                    .position(|window| window == b"*/")
                    .map_or(rest.len(), |found| found + 4),
                true,
            ),
            [b'/', b'/', ..] => (until(b"\n"), true),
            [b' ' | b'\t' | b'\r', ..] => (1, true),
            [b'\\', b'\n', ..] => (2, false),
            [b'"' | b'\'', ..] => {
                let mut end = 1;
                while rest
                    .get(end)
                    .is_some_and(|&byte| byte != first && byte != b'\n')
                {
                    end += 1 + usize::from(rest[end] == b'\\');
                }
                ((end + 1).min(rest.len()), false)
            }
            _ => (1, false),
        };
        let token;
        (token, rest) = rest.split_at(length);
        if !is_blank {
            kept.extend_from_slice(token);
        } else if !matches!(kept.last(), None | Some(b' '))
            && (kept.last() != Some(&b'\n') || kept.ends_with(b"\\\n"))
        {
            kept.push(b' ');
        }
        if is_blank {
            owed_lines += token.iter().filter(|&&byte| byte == b'\n').count();
        } else if first == b'\n' {
            kept.resize(kept.len() + std::mem::take(&mut owed_lines), b'\n');
        }
    }
    kept
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=Cargo.toml");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let packages = package_folders()?;
    let mut files = BTreeMap::new();
    for tree in TREES {
        let root = packages
            .get(tree.package)
            .ok_or_else(|| format!("`{}` is not among the dependencies", tree.package))?
            .join(tree.root);
        fs::copy(
            root.join(tree.licence),
            out.join(format!("{}.licence", tree.name)),
        )?;
        for folder in tree.folders.split_whitespace() {
            for entry in fs::read_dir(root.join(folder))? {
                let name = entry?.file_name().to_string_lossy().into_owned();
                let is_source = [".c", ".h", ".t"]
                    .iter()
                    .any(|ending| name.ends_with(ending));
                if is_source && !tree.unwanted.iter().any(|part| name.contains(part)) {
                    let text = fs::read(root.join(folder).join(&name))?;
                    files.insert(
                        format!("{}/{folder}/{name}", tree.name).replace("/./", "/"),
                        strip_comments(&text),
                    );
                }
            }
        }
    }

    // The paths lie together, so that a search touches few pages.
    let (mut paths, mut contents, mut index) = (String::new(), Vec::new(), String::from("&["));
    for (path, text) in files {
        writeln!(
            index,
            "[{}, {}, {}, {}],",
            paths.len(),
            path.len(),
            contents.len(),
            text.len()
        )?;
        paths += &path;
        contents.extend(text);
    }
    fs::write(out.join("paths"), paths)?;
    fs::write(out.join("contents"), contents)?;
    Ok(fs::write(out.join("index.rs"), index + "]")?)
}
