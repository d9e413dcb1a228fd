//! The five-stage model against counts that were worked out on paper.

use serde_json::Value;

use crate::{Folder, assert_has};

/// Runs `body`, and then three instructions that exit. Gives the cycles and the stalls that are not 0.
fn time(body: &str, options: &str) -> (u64, String) {
    let program = format!(
        ".option norvc\n.globl _start\n.balign 64\n_start:\n{}\nli a0, 0\nli a7, 93\necall\n",
        body.replace("; ", "\n")
    );
    let pipeline = format!("extends = 'fast'\n[options.execute]\ntiming = 'five-stage'\n{options}");
    let folder = Folder::with(&[("a.s", &program), ("p.toml", &pipeline)]);
    folder
        .callpipe("run p.toml a.s --stats s.json")
        .fails(0, &["CPI"]);
    let stats: Value = serde_json::from_str(&folder.read("s.json")).unwrap();
    let stalls = stats["timing"]["stalls"].as_object().unwrap().iter();
    let stalls = stalls
        .filter(|(_, cycles)| **cycles != 0)
        .map(|(cause, cycles)| format!("{cause} {cycles}"));
    (
        stats["cycles"].as_u64().unwrap(),
        Vec::from_iter(stalls).join(", "),
    )
}

/// Beside those of its body, a run takes three cycles to exit and four to fill the pipeline.
#[track_caller]
fn check(body: &str, options: &str, cycles: u64, stalls: &str) {
    assert_eq!(time(body, options), (cycles + 7, stalls.into()));
}

#[test]
fn data_hazards() {
    let chain = "li t0, 1; add t1, t0, t0; add t2, t1, t0";
    check(chain, "", 3, "");
    check(chain, "forwarding = false", 7, "operand 4");
    check(
        "li t0, 1; nop; add t1, t0, t0",
        "forwarding = false",
        4,
        "operand 1",
    );
    check("ld t0, 0(sp); add t1, t0, t0", "", 3, "load_use 1");
    check("ld t0, 0(sp); nop; add t1, t0, t0", "", 3, "");
    check("ld zero, 0(sp); add t1, zero, zero", "", 2, "");
    check(
        "mul t0, sp, sp; add t1, t0, t0; div t2, t1, sp",
        "",
        24,
        "multiply 2, divide 19",
    );
    check("mul t0, sp, sp", "multiply-cycles = 1", 1, "");
}

#[test]
fn control_hazards() {
    // The branch is taken nine times of ten.
    let countdown = "li t0, 10; 1: addi t0, t0, -1; bnez t0, 1b";
    check(countdown, "", 21 + 18, "branch 18");
    check(
        countdown,
        "predictor = 'backward-taken'",
        21 + 2,
        "branch 2",
    );
    check(countdown, "predictor = 'two-bit'", 21 + 4, "branch 4");
    check(countdown, "predictor = 'perfect'", 21, "");
    let call = "jal 1f; j 2f; 1: ret; 2:";
    check(call, "", 3 + 6, "branch 6");
    check(call, "predictor = 'two-bit'", 3, "");
    check(
        "ld t0, 0(sp); bnez t0, 1f; nop; 1:",
        "",
        5,
        "load_use 1, branch 2",
    );
}

#[test]
fn vectors() {
    let check = |body: &str, options, cycles, stalls| {
        let body = format!(".option arch, +v; vsetivli zero, 16, e32, m4, ta, ma; {body}");
        check(&body, options, cycles, stalls)
    };
    check("vadd.vv v4, v8, v12", "", 5, "vector 3");
    check("vadd.vv v4, v8, v12", "vector-bits = 512", 2, "");
    check("vfmul.vv v4, v8, v12", "", 7, "vector 5");
    check("vdiv.vv v4, v8, v12", "", 81, "vector 79");
    check("vlse32.v v4, (sp), zero", "", 17, "vector 15");
    check(
        "vle32.v v4, (sp); vmv.x.s t0, v6",
        "",
        7,
        "load_use 1, vector 3",
    );
    let load = "andi t0, sp, -64; vle32.v v4, (t0)";
    check(
        load,
        "data-cache = { line = 16 }",
        86,
        "data_cache 80, vector 3",
    );
}

#[test]
fn caches() {
    let cache =
        |ways| format!("data-cache = {{ size = 64, line = 16, ways = {ways}, miss-cycles = 10 }}");
    check(
        "lw t0, 0(sp); lw t1, 4(sp); sw t0, -4(sp)",
        &cache(1),
        23,
        "data_cache 20",
    );
    // These three lines compete for one set.
    let pair = "lw t0, 0(sp); lw t0, -64(sp); lw t0, 0(sp); lw t0, -64(sp)";
    check(pair, &cache(1), 44, "data_cache 40");
    check(pair, &cache(2), 24, "data_cache 20");
    let recent =
        "lw t0, 0(sp); lw t0, -64(sp); lw t0, 0(sp); lw t0, -128(sp); lw t0, 0(sp); lw t0, -64(sp)";
    check(recent, &cache(2), 46, "data_cache 40");
    check(
        "lw t0, 0(sp); add t1, t0, t0",
        &cache(1),
        13,
        "load_use 1, data_cache 10",
    );
    // With the exit, the code takes two lines.
    check(
        "nop; nop; nop; nop; nop",
        "instruction-cache = { line = 16, miss-cycles = 5 }",
        15,
        "instruction_cache 10",
    );
}

#[test]
fn impossible_and_idle_settings_are_refused() {
    let folder = Folder::with(&[("a.c", "int main(void) {}")]);
    let run = |settings: &str| folder.callpipe(&format!("run fast a.c {settings}"));
    run("--set execute.predictor=gshare").fails(1, &["`execute.timing`"]);
    run("--set execute.timing=five-stage --set execute.data-cache={size=1000}")
        .fails(1, &["data-cache", "1000"]);
}

#[test]
fn pipelines_are_ranked_by_cycles() {
    let program = "int n[500]; int main(void) { int s = 0; for (int i = 0; i < 499; i++) s += (n[i] + 1) * (n[i + 1] + 2) + n[s & 7]; return s != 998; }";
    let unscheduled = "extends = 'full'\n[[edit]]\nremove = 'schedule'";
    let folder = Folder::with(&[
        ("s/a.c", program),
        ("s/b.c", program),
        ("s/c.c", program),
        ("plain.toml", unscheduled),
    ]);
    let timed = "--suite s --set execute.timing=five-stage";
    let table = folder
        .callpipe(&format!(
            "compare fast plain.toml full {timed} --rank cycles"
        ))
        .success();
    let order = table
        .lines()
        .skip_while(|line| !line.starts_with("geometric mean"))
        .skip(1)
        .take(3)
        .map(|line| line.split(' ').next().unwrap());
    assert_eq!(
        Vec::from_iter(order),
        ["full", "plain.toml", "fast"],
        "{table}"
    );
    let tuned = folder.callpipe(&format!(
        "tune full {timed} --goal cycles --budget 2 -o t.toml"
    ));
    assert_has(&tuned.success(), &["cycles"]);
    folder
        .callpipe("tune full --suite s --goal cycles -o t.toml")
        .fails(1, &["execute.timing"]);
}
