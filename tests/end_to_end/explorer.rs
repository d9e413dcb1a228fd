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

const NESTED: &str = "int total;
int leaf(int n) {
    return n + 1;
}
int main(void) {
    volatile int mark = 77;
    for (int i = 0; i < 5000; i++)
        total += i;
    return leaf(mark);
}
";

fn recording(folder: &Folder, settings: &str) -> Json {
    let settings = String::from_iter(settings.split(' ').map(|it| format!(" --set execute.{it}")));
    let ran = folder.callpipe(&format!(
        "run fast a.c{settings} --emit outcome --format json"
    ));
    serde_json::from_str(&ran.output).unwrap()
}

#[test]
fn a_recording_that_starts_late_is_a_part_of_the_whole_one() {
    let folder = Folder::with(&[("a.c", NESTED)]);
    let whole = recording(&folder, "record=1500 timing=five-stage predictor=two-bit");
    let late = recording(
        &folder,
        "record=50 timing=five-stage predictor=two-bit record-from=1450 record-stops=true",
    );
    assert_eq!(
        late["steps"].as_array().unwrap()[..],
        whole["steps"].as_array().unwrap()[1450..]
    );
    assert_eq!(
        [&late["earlier"]["steps"], &late["instructions"]],
        [1450, 1500]
    );
    assert_eq!(late["has_more"], true);
}

#[test]
fn a_recording_at_a_line_knows_the_calls_and_stores_before_it() {
    let folder = Folder::with(&[("a.c", NESTED)]);
    let outcome = recording(&folder, "record=1000 record-at=['a.c:3']");
    let (earlier, first) = (&outcome["earlier"], &outcome["steps"][0]);
    assert_eq!(
        (&first["line"], &outcome["has_more"]),
        (&3.into(), &false.into())
    );
    let calls = earlier["calls"].as_array().unwrap();
    let callees = Vec::from_iter(calls.iter().map(|call| &call["callee"]));
    assert_eq!(callees[calls.len() - 2..], ["main", "leaf"]);
    let stores = earlier["stores"].as_array().unwrap();
    for value in [77, 4999 * 5000 / 2] {
        let value = format!("{value:#x}");
        assert!(stores.iter().any(|it| it["memory"][0]["new"] == value));
    }

    let (from, depth) = (&earlier["steps"], calls.len() - 1);
    let outer = recording(
        &folder,
        &format!("record=1 record-from={from} record-depth={depth}"),
    );
    assert_eq!(outer["steps"][0]["function"], "main");

    folder
        .callpipe("explore fast a.c --break a.c:1 -o a.html")
        .fails(0, &["no code comes from `a.c:1`", "The run ended before"]);
    folder
        .callpipe("run fast a.c --set execute.record-from=5")
        .fails(1, &["`execute.record` is not set"]);
}
