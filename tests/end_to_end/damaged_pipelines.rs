//! A damaged pipeline file is planned or refused, and never crashes.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::Folder;

const ORIGINALS: [&str; 4] = [
    include_str!("../../pipelines/full.toml"),
    include_str!("../../pipelines/small.toml"),
    include_str!("../../pipelines/whole.toml"),
    "extends = \"fast\"\n[external.x]\ncommand = [\"cat\"]\ninput = \"ir\"\noutput = \"ir\"\n[[edit]]\nafter = \"lower\"\ninsert = [\"x\", { pass = \"ssa\" }]\n",
];

#[rustfmt::skip]
const SCRAPS: [&str; 20] = [
    "\"cleanup\"", "\"link\"", "\"merge\"", "\"ssa#9\"", "\"p.toml\"", "\"\"", "\"é\"", "[]", "{}", "{ pass = 1 }",
    "-1", "0", "9223372036854775807", "1e9", "true", "[[edit]]", "[groups.ssa]", "extends", "repeat", "remove",
];

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn planning_ends_with_a_plan_or_an_error(
        original in select(&ORIGINALS[..]),
        damage in prop::collection::vec((any::<Index>(), select(&SCRAPS[..])), 1..4),
    ) {
        let mut pieces: Vec<_> = original.split_inclusive([' ', ',', '\n']).map(String::from).collect();
        for (place, scrap) in damage {
            let piece = place.get_mut(&mut pieces);
            *piece = scrap.to_owned() + &piece[piece.trim_end_matches([' ', ',', '\n']).len()..];
        }
        let folder = Folder::with(&[("p.toml", &pieces.concat()), ("a.c", "int main(void) {}")]);
        let ran = folder.callpipe("plan p.toml a.c --allow-commands");
        prop_assert!(ran.status == 0 || ran.status == 2 && ran.errors.starts_with("error"), "{}: {}", ran.status, ran.errors);
    }
}
