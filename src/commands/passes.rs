//! `callpipe passes`

use std::fmt::{self, Write};

use callpipe_core::{Diagnostic, Origin, Registration};
use clap::Args;

use crate::console::{self, Failure, Status};

#[derive(Args)]
pub struct Options {
    /// The pass to describe
    name: Option<String>,
}

pub fn run(options: &Options) -> Status {
    let mut text = String::new();
    let written = match &options.name {
        None => list(&mut text),
        Some(name) => {
            let forms: Vec<_> = Registration::named(name).collect();
            if forms.is_empty() {
                let names = Registration::all().iter().map(|pass| pass.about.name);
                let error = Diagnostic::error(Origin::NONE, format!("unknown pass `{name}`"))
                    .suggest(name, names);
                return Err(Failure::usage(error.into()));
            }
            describe(&forms, &mut text)
        }
    };
    written.expect("printing to memory cannot fail");
    console::print(text)?;
    Ok(0)
}

fn kinds(pass: &Registration) -> String {
    format!(
        "{}{} -> {}",
        if pass.joins { "many " } else { "" },
        pass.takes.join(", "),
        pass.makes
    )
}

/// How many passes that change the kind lie on the longest way to `kind`.
fn distance_from_source(kind: &str, budget: usize) -> usize {
    let makers = Registration::all()
        .iter()
        .filter(|pass| pass.makes == kind && budget > 0);
    let earlier = makers
        .flat_map(|pass| pass.takes)
        .filter(|&&taken| taken != kind);
    earlier
        .map(|taken| 1 + distance_from_source(taken, budget - 1))
        .max()
        .unwrap_or(0)
}

/// Lists the passes in the order in which a program meets their kinds.
fn list(out: &mut String) -> fmt::Result {
    // The budget only guards against outside passes whose kinds form a circle.
    const LONGEST_CHAIN: usize = 16;
    let mut passes = Registration::all().to_vec();
    passes.sort_by_cached_key(|pass| {
        (
            distance_from_source(pass.makes, LONGEST_CHAIN),
            pass.takes.contains(&pass.makes),
        )
    });
    for pass in passes {
        writeln!(
            out,
            "{:18} {:35} {}",
            pass.about.name,
            kinds(pass),
            pass.about.description
        )?;
    }
    Ok(())
}

fn describe(forms: &[&Registration], out: &mut String) -> fmt::Result {
    for pass in forms {
        let about = pass.about;
        writeln!(
            out,
            "{}: {}\n  {}",
            about.name,
            kinds(pass),
            about.description
        )?;
        let facts = [
            ("Targets", about.family.as_slice()),
            ("Requires", about.requires),
            ("Forbids", about.forbids),
            ("Provides", about.provides),
            ("Removes", about.removes),
            ("Takes the place of", about.stands_in_for),
        ];
        for (heading, words) in facts.into_iter().filter(|(_, words)| !words.is_empty()) {
            writeln!(out, "  {heading}: {}", words.join(", "))?;
        }
    }
    for (index, option) in forms[0].options().iter().enumerate() {
        let heading = if index == 0 {
            "\nOptions, with their defaults:\n"
        } else {
            ""
        };
        let default = if option.default.is_null() {
            " (unset)".into()
        } else {
            format!(" = {}", option.default)
        };
        writeln!(
            out,
            "{heading}  {}{default}\n      {}",
            option.name, option.description
        )?;
        if !option.choices.is_empty() {
            writeln!(out, "      One of: {}", option.choices.join(", "))?;
        }
    }
    Ok(())
}
