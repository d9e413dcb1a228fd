//! The crate that `init --pass` writes: one pass, a pipeline, a snapshot test, and a `main` that is
//! all of callpipe with the pass added.

use std::path::{self, Path};

use callpipe_core::{Error, Json, Registration, Result};

macro_rules! templates {
    ($($path:literal from $template:literal,)*) => {
        const TEMPLATES: &[(&str, &str)] = &[$(($path, include_str!($template)),)*];
    };
}

templates! {
    ".gitignore" from "template/gitignore",
    "Cargo.toml" from "template/manifest.toml",
    // The versions that this binary was built with; cargo drops those that the crate does not need.
    "Cargo.lock" from "../../Cargo.lock",
    "pipeline.toml" from "template/pipeline.toml",
    "src/main.rs" from "template/main.rs",
    "src/pass.rs" from "template/pass.rs",
    "tests/example.ir" from "template/example.ir",
    "tests/pipeline.toml" from "template/test-pipeline.toml",
    "tests/snapshots.rs" from "template/snapshots.rs",
    "tests/snapshots/example@ssa@example.ir.snap" from "template/before.snapshot",
    "tests/snapshots/example@PASS-NAME@example.ir.snap" from "template/after.snapshot",
}

/// The path and text of each file, for a pass that depends on callpipe from `source`.
pub fn files(
    name: &str,
    source: Option<&str>,
    revision: Option<&str>,
) -> Result<Vec<(String, String)>> {
    check_name(name)?;
    let dependency = dependency(source, revision)?;
    let fill = |text: &str| {
        text.replace("PASS-NAME", name)
            .replace("\"DEPENDENCY\"", &dependency)
    };
    Ok(TEMPLATES
        .iter()
        .map(|(path, text)| (fill(path), fill(text)))
        .collect())
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    if !name.starts_with(|first: char| first.is_ascii_lowercase()) || !name.chars().all(is_allowed)
    {
        return Err(Error::new(format!(
            "`{name}` cannot name a pass: use small letters, digits and hyphens, as in `my-pass`"
        )));
    }
    if Registration::named(name).next().is_some() {
        return Err(Error::new(format!(
            "there is already a pass named `{name}`"
        )));
    }
    Ok(())
}

/// The value of `callpipe` in `[dependencies]`.
fn dependency(source: Option<&str>, revision: Option<&str>) -> Result<String> {
    let own_revision = option_env!("CALLPIPE_REVISION").filter(|_| source.is_none());
    let revision = revision.or(own_revision);
    if source.is_none() && option_env!("CALLPIPE_IS_PUBLISHED").is_some() {
        return match revision {
            None => Ok(concat!("\"=", env!("CARGO_PKG_VERSION"), "\"").into()),
            Some(_) => Err(Error::new(
                "this callpipe came from a registry, so `--rev` needs `--source`",
            )),
        };
    }
    // A JSON string is a TOML string too.
    let quote = |text: &str| Json::from(text).to_string();
    let source = source.unwrap_or(env!("CARGO_MANIFEST_DIR"));
    let url = if source.contains("://") {
        source.into()
    } else {
        let folder = path::absolute(source)
            .ok()
            .filter(|_| Path::new(source).join("Cargo.toml").is_file());
        let folder = folder.ok_or_else(|| {
            Error::new(format!(
                "callpipe's source is not in `{source}`; name its folder or git URL with `--source`"
            ))
        })?;
        if revision.is_none() {
            return Ok(format!("{{ path = {} }}", quote(&folder.to_string_lossy())));
        }
        let path = folder
            .to_string_lossy()
            .replace('%', "%25")
            .replace('#', "%23")
            .replace('?', "%3F");
        format!("file://{path}")
    };
    let revision = revision.map(|revision| format!(", rev = {}", quote(revision)));
    Ok(format!(
        "{{ git = {}{} }}",
        quote(&url),
        revision.unwrap_or_default()
    ))
}
