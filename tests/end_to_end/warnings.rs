//! Each warning is given for its mistake, and not for the right code that looks like it.

use std::collections::BTreeSet;

use crate::Folder;
use crate::support::program;

/// The lines that `-Wall -Wextra` and these options warn of.
fn warned(folder: &Folder, options: &str) -> BTreeSet<usize> {
    let errors = folder
        .callpipe(&format!("cc -fsyntax-only -Wall -Wextra {options} a.c"))
        .errors;
    assert!(!errors.contains("error"), "{errors}");
    let places = errors
        .split("warning: ")
        .skip(1)
        .filter_map(|it| it.split("--> a.c:").nth(1));
    places
        .filter_map(|it| it.split(':').next()?.parse().ok())
        .collect()
}

/// A line of the program that ends in `//: NAME` draws that warning, and no other line draws any.
#[test]
fn just_the_marked_lines_draw_their_warnings() {
    let source = std::fs::read_to_string(program("warnings.c")).unwrap();
    let marks = (1..)
        .zip(source.lines())
        .filter_map(|(line, text)| Some((line, text.split_once(" //: ")?.1)));
    let (marks, folder) = (Vec::from_iter(marks), Folder::with(&[("a.c", &source)]));
    let without =
        |name: &str| BTreeSet::from_iter(marks.iter().filter(|it| it.1 != name).map(|it| it.0));
    assert_eq!(warned(&folder, ""), without(""));
    for name in BTreeSet::from_iter(marks.iter().map(|it| it.1)) {
        let options = format!("-Wno-{name}")
            + if name == "uninitialized" {
                " -Wmaybe-uninitialized"
            } else {
                ""
            };
        assert_eq!(warned(&folder, &options), without(name), "{name}");
    }
}

#[test]
fn char_has_the_sign_that_is_asked_for() {
    let source = "#include <limits.h>\nint main(void) { char c = -1; return (c < 0) + 2 * (CHAR_MIN < 0) + 4 * ('\\xff' < 0); }";
    let folder = Folder::with(&[("a.c", source)]);
    for (option, status) in [
        ("-fsigned-char", 7),
        ("-fno-unsigned-char", 7),
        ("-fsigned-char -funsigned-char", 0),
    ] {
        folder.callpipe(&format!("cc {option} a.c -o a")).success();
        assert_eq!(folder.callpipe("run fast a").status, status, "{option}");
    }
    let on_x86 = folder
        .callpipe("cc -m64 -funsigned-char -E -dM a.c")
        .success();
    assert!(on_x86.contains("__CHAR_UNSIGNED__"));
}

#[test]
fn the_teaching_pipelines_warn_of_mistakes() {
    let source =
        "#include <stdio.h>\nint main(void) { int unused; char c = getchar(); return c == EOF; }";
    for pipeline in ["checked", "cs61c"] {
        let errors = Folder::with(&[("a.c", source)])
            .callpipe(&format!("run {pipeline} a.c --until check"))
            .errors;
        assert!(
            errors.contains("`char` is unsigned") && !errors.contains("never used"),
            "{errors}"
        );
    }
}
