//! The printed form of each analysis.

use crate::Folder;

const SOURCE: &str = "
int limit(void);
void smooth(int a[restrict][8], unsigned char *step) {
    for (int i = 1; i < 8; i++)
        for (int j = 0; j < 8; j++) a[i][j] = a[i - 1][j] + (*step & 15);
    if (*step > 9) *step = limit();
}";

#[test]
fn each_has_a_snapshot() {
    let pipeline = r#"
        target = "riscv64"
        passes = ["preprocess", "lex", "parse", "check", "lower", "ssa", "fold", "dce", "simplify-cfg", "print-analysis"]"#;
    let folder = Folder::with(&[("a.c", SOURCE), ("print.toml", pipeline)]);
    for analysis in [
        "uses",
        "dominators",
        "post-dominators",
        "loops",
        "call-graph",
        "liveness",
        "frequencies",
        "aliases",
        "memory-ssa",
        "bits",
        "ranges",
        "scalar-evolution",
        "dependences",
    ] {
        let ran = folder.callpipe(&format!(
            "run print.toml a.c --until print-analysis --set print-analysis.show={analysis}"
        ));
        ran.fails(0, &["; "]);
        insta::with_settings!({ snapshot_path => "../../snapshots/analyses", prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(analysis, ran.errors);
        });
    }
}
