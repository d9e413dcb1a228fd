//! The command `explore`, and the recording that it plays. The page itself is tested in a browser,
//! by `explorer/browser`.

use callpipe::engine::Json;

use crate::{Folder, assert_has};

#[test]
fn a_limit_still_gives_a_page_and_a_wrong_program_none() {
    let folder = Folder::with(&[
        ("spin.c", "int main(void) { for (;;); }"),
        ("wrong.c", "int main(void) { return x; }"),
    ]);
    let ran =
        folder.callpipe("explore fast spin.c --set execute.max-instructions=500 -o spin.html");
    ran.fails(0, &["limit reached"]);
    assert_has(&folder.read("spin.html"), &["<title>spin.c · fast</title>"]);

    folder
        .callpipe("explore fast wrong.c -o wrong.html")
        .fails(1, &["wrong.c:1"]);
    folder
        .callpipe("explore fast spin.c --steps 200001 -o wrong.html")
        .fails(1, &["at most 200000"]);
    assert!(!folder.path("wrong.html").exists());
    folder
        .callpipe("explore fast spin.c -o spin.c")
        .fails(2, &["would overwrite an input"]);
}

#[test]
fn a_recording_has_the_effects_of_each_step() {
    let program = ".globl _start\n_start: li t0, 5\nsb t0, -1(sp)\nlb a0, -1(sp)\naddi a0, a0, 1\nli a7, 93\necall\n";
    let folder = Folder::with(&[("six.s", program)]);
    let ran = folder.callpipe("run fast six.s --set execute.record=4 --emit outcome --format json");
    let outcome: Json = serde_json::from_str(&ran.output).unwrap();
    let steps = outcome["steps"].as_array().unwrap();
    assert_eq!((ran.status, steps.len()), (6, 4));
    let (store, sum) = (&steps[1]["memory"][0], &steps[3]);
    assert_eq!([&store["old"], &store["new"]], ["0x0", "0x5"]);
    assert_eq!(sum["registers"]["a0"], "0x6");
    assert_eq!(
        [
            &sum["line"],
            &sum["stalls"]["load-use"],
            &sum["stages"]["execute"]
        ],
        [5, 1, 6]
    );
}
