//! `[python.NAME]` in a callpipe that has no interpreter. `python/tests` has the rest.

use crate::Folder;

fn with_table(keys: &str) -> Folder {
    let edit = "edit = [{ after = 'ssa', insert = ['mine'] }]";
    let pipeline = format!("extends = 'full'\n{edit}\n[python.mine]\n{keys}\n");
    Folder::with(&[
        ("p.toml", &pipeline),
        ("mine.py", "def mine(function): ..."),
    ])
}

#[test]
fn the_binary_says_that_it_needs_the_wheel() {
    let folder = with_table("file = 'mine.py'\nfunction = 'mine'");
    for command in ["run p.toml", "run p.toml --allow-commands"] {
        let phrases = ["cannot run a pass in Python", "wheel", "p.toml:3"];
        folder.callpipe(command).fails(2, &phrases);
    }
    folder.callpipe("run p.toml --skip mine").success();
}

#[test]
fn a_table_is_checked() {
    for (keys, phrase) in [
        ("file = 'mine.py'", "needs `file` and `function`"),
        ("fiel = 'mine.py'", "did you mean `file`"),
        ("file = 1", "expected a string"),
    ] {
        with_table(keys).callpipe("plan p.toml").fails(2, &[phrase]);
    }
}
