//! Chooses the interpreter's groups, and tells the crate a few things that `cfg` alone cannot say
//! briefly or at all.

use std::collections::BinaryHeap;
use std::env::var;
use std::fmt::Write;
use std::fs;
use std::path::Path;

/// How many groups there are, and the most kinds in one. Each takes about 200 bytes of code.
const GROUPS: usize = 3000;
const MAX_GROUP: usize = 6;

/// A line of `kinds.txt`.
struct Kind<'a> {
    name: &'a str,
    share: f64,
    followers: Vec<(&'a str, f64)>,
}

impl Kind<'_> {
    fn parse(line: &str) -> Kind<'_> {
        let words = Vec::from_iter(line.split_whitespace());
        let number = |word: &str| word.parse::<f64>().expect("a number in kinds.txt");
        let pairs = words.chunks_exact(2).skip(1);
        Kind {
            name: words[0],
            share: words.get(1).map_or(0.0, |word| number(word) / 1e4),
            followers: pairs.map(|it| (it[0], number(it[1]) / 100.0)).collect(),
        }
    }

    /// The chance that `next` follows. Half of it ignores the sample, which other programs do too.
    fn chance_of(&self, next: &Kind) -> f64 {
        let seen = self.followers.iter().find(|it| it.0 == next.name);
        match self.name.starts_with("Jal") {
            true => 0.0,
            false => (seen.map_or(next.share / 2.0, |it| it.1) + next.share) / 2.0,
        }
    }
}

/// All single kinds and the likeliest longer sequences, shortest first. Whatever starts one of
/// them is likelier, and so is among them too.
fn choose_groups(kinds: &[Kind]) -> Vec<Vec<usize>> {
    // A longer group saves a smaller share of dispatches, for more code.
    const DISCOUNT: f64 = 0.7;
    let singles = kinds.iter().enumerate();
    // Positive numbers have the order of their bits.
    let mut queue = BinaryHeap::from_iter(singles.map(|(at, it)| (it.share.to_bits(), vec![at])));
    let mut groups = Vec::from_iter((0..kinds.len()).map(|index| vec![index]));
    while let Some((chance, group)) = queue.pop().filter(|_| groups.len() < GROUPS) {
        let last = &kinds[group[group.len() - 1]];
        for (index, next) in kinds.iter().enumerate() {
            let chance = f64::from_bits(chance) * last.chance_of(next) * DISCOUNT;
            if chance > 1e-6 && group.len() < MAX_GROUP {
                queue.push((chance.to_bits(), [&group[..], &[index]].concat()));
            }
        }
        if group.len() > 1 {
            groups.push(group);
        }
    }
    groups.sort_by_key(|group| (group.len(), group.clone()));
    groups
}

/// The tables that `interpreter/kinds.rs` includes.
fn tables(kinds: &[Kind]) -> Result<String, std::fmt::Error> {
    let groups = choose_groups(kinds);
    let [mut actions, mut performers, mut nodes, mut handlers] = [const { String::new() }; 4];
    for kind in kinds {
        let (op, shortcut) = match kind.name.split_once('.') {
            None => (kind.name, "None".to_string()),
            Some((op, "sp")) => (op, "Stack".to_string()),
            Some((op, operand)) => (op, format!("Latest({operand} - 1)")),
        };
        writeln!(actions, "kind(Op::{op}, Shortcut::{shortcut}),")?;
        let plain = kinds.iter().position(|other| other.name == op);
        writeln!(performers, "perform::<{}>,", plain.expect("a plain kind"))?;
    }
    let mut end = kinds.len();
    for group in &groups {
        let start = end;
        end += (groups[start..].iter())
            .take_while(|it| it[..it.len() - 1] == group[..])
            .count();
        let is_fused = group.iter().any(|&kind| {
            ["Fmadd", "Fmsub", "Fnm"]
                .iter()
                .any(|it| kinds[kind].name.starts_with(it))
        });
        let (length, last_kind) = (group.len(), group[group.len() - 1]);
        writeln!(
            nodes,
            "Group {{ last_kind: {last_kind}, is_fused: {is_fused}, longer: [{start}, {end}] }},"
        )?;
        let name = if is_fused { "fused" } else { "group" };
        let list = Vec::from_iter(group.iter().map(usize::to_string)).join(", ");
        writeln!(handlers, "handlers::{name}_{length}::<{list}>,")?;
    }
    let (kinds, groups) = (kinds.len(), groups.len());
    Ok(format!(
        "pub(super) const MAX_GROUP: usize = {MAX_GROUP};
         #[allow(clippy::eq_op)]
         pub(super) const KINDS: [(Action, Shortcut); {kinds}] = [{actions}];
         static PERFORMERS: [Performer; {kinds}] = [{performers}];
         static GROUPS: [Group; {groups}] = [{nodes}];
         static HANDLERS: [Handler; {groups}] = [{handlers}];"
    ))
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let lines = include_str!("src/interpreter/kinds.txt").lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let tables = tables(&Vec::from_iter(lines.map(Kind::parse))).unwrap();
    fs::write(Path::new(&var("OUT_DIR").unwrap()).join("kinds.rs"), tables).unwrap();

    println!("cargo::rustc-check-cfg=cfg(translator, tail_calls, some_calls_stay)");
    let is = |name, value| var(name).is_ok_and(|actual| actual == value);
    // The translator writes x86-64 code and handles Linux's signals.
    if is("CARGO_CFG_TARGET_ARCH", "x86_64") && is("CARGO_CFG_TARGET_OS", "linux") {
        println!("cargo::rustc-cfg=translator");
    }
    // Only an optimised build turns the interpreter's last calls into jumps, and not for WebAssembly.
    if !is("OPT_LEVEL", "0") && !is("CARGO_CFG_TARGET_FAMILY", "wasm") {
        println!("cargo::rustc-cfg=tail_calls");
    }
    if is("OPT_LEVEL", "1") || var("CARGO_CFG_DEBUG_ASSERTIONS").is_ok() {
        println!("cargo::rustc-cfg=some_calls_stay");
    }
}
