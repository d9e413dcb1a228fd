//! Fixes what the pass does to `example.ir`.

use std::process::Command;

#[test]
fn the_example_matches_its_snapshots() {
    let status = Command::new(env!("CARGO_BIN_EXE_PASS-NAME-pass"))
        .args([
            "snapshot",
            "check",
            "tests/pipeline.toml",
            "tests/example.ir",
        ])
        .args(["--snapshots", "tests/snapshots"])
        .status()
        .unwrap();
    assert!(
        status.success(),
        "try `cargo run -- snapshot review --snapshots tests/snapshots`"
    );
}
