//! Links that go wrong: mistakes, damaged files and interruptions.

use std::fs;

use super::{EXPECTED, project};
use crate::{Folder, Ran, support};

#[test]
fn link_errors_say_where_and_why() {
    let folder = Folder::with(&[
        (
            "main.c",
            "int value(void);\nint main(void) {\n  return value();\n}",
        ),
        ("one.c", "int count;\nint value(void) { return count; }"),
        ("two.c", "\n\nint value(void) { return 2; }"),
        (
            "uses.c",
            "int missing(void);\nint value(void) { return missing(); }",
        ),
        ("loop.so", "INPUT(loop.so)"),
        ("layout.ld", "SECTIONS { }"),
        ("bad.map", "V1 { global: value }"),
    ]);
    folder.build(&[
        "cc -c one.c",
        "ar rc libone.a one.o",
        "cc -fPIC -shared uses.c -o libuses.so",
    ]);
    for (arguments, status, phrases) in [
        ("main.c", 1, &["main.c:3:", "`value` is not defined"][..]),
        (
            "main.c one.c two.c",
            1,
            &["one.c:2:", "two.c:3:", "defined twice"],
        ),
        (
            "libone.a main.c",
            0,
            &["`libone.a` is given too early", "`value`"],
        ),
        ("-shared one.c", 1, &["one.c:2:", "`count`", "-fPIC"]),
        ("-pie main.c one.c", 1, &["one.c:2:", "-fPIE"]),
        (
            "-fPIC -shared uses.c -Wl,--no-undefined",
            1,
            &["uses.c:2:", "`missing` is not defined"],
        ),
        (
            "main.c libuses.so",
            1,
            &["`missing` is not defined", "`libuses.so` uses it"],
        ),
        ("-static main.c libuses.so", 1, &["the link is static"]),
        ("main.c loop.so", 1, &["more than 100 linker scripts"]),
        (
            "main.c layout.ld",
            1,
            &["layout.ld:1:", "`SECTIONS` is not supported"],
        ),
        (
            "-fPIC -shared one.c -Wl,--version-script=bad.map",
            1,
            &["bad.map:1:", "expected"],
        ),
        (
            "-fPIC -shared one.c -L. -luses -o libuses.so",
            1,
            &["overwrite an input"],
        ),
        (
            "-fPIC -shared one.c -Wl,-Map,one.c",
            1,
            &["overwrite an input"],
        ),
    ] {
        folder
            .callpipe(&format!("cc {arguments}"))
            .fails(status, phrases);
    }
}

#[test]
fn damaged_files_get_an_error_and_never_a_crash() {
    let folder = project(&[]);
    folder.build(&[
        "cc -O2 -fPIC -c shapes.c main.c",
        "ar rc good.a main.o",
        "cc -shared shapes.o -o libshapes.so",
        "cc main.o libshapes.so -Wl,-rpath,. -o program",
    ]);
    let mut random = fastrand::Rng::with_seed(4);
    let rounds = std::env::var("CALLPIPE_SEEDS").map_or(25, |count| count.parse().unwrap());
    let mut refusals = 0;
    for (name, commands) in [
        ("shapes.o", &["cc -shared shapes.o", "show shapes.o"][..]),
        (
            "good.a",
            &["cc -Wl,-u,main good.a libshapes.so", "ar t good.a"],
        ),
        (
            "libshapes.so",
            &[
                "cc main.o libshapes.so",
                "run fast program --emit process",
                "show libshapes.so",
            ],
        ),
        (
            "program",
            &["run fast program --emit process", "show program"],
        ),
    ] {
        let good = fs::read(folder.path(name)).unwrap();
        for round in 0..rounds {
            let mut bytes = good.clone();
            // Padding and code say nothing about the structure, so the changes go next to other bytes.
            let places: Vec<_> = (0..bytes.len() - 8)
                .filter(|&place| bytes[place] != 0)
                .collect();
            for _ in 0..random.usize(1..8) {
                let (value, place) = (
                    random.u8(..),
                    places[random.usize(..places.len())] + random.usize(..8),
                );
                bytes[place] = [value, 0, 0xff, bytes[place] ^ 1][random.usize(..4)];
            }
            if round % 10 == 0 {
                bytes.truncate(random.usize(..bytes.len()));
            }
            fs::write(folder.path(name), bytes).unwrap();
            for command in commands {
                let Ran { status, errors, .. } = folder.callpipe(command);
                let is_clean = status == 0 || matches!(status, 1 | 2) && errors.contains("error");
                assert!(
                    is_clean && !errors.contains("panicked"),
                    "{command}, round {round}: {status}\n{errors}"
                );
                refusals += usize::from(status != 0);
            }
        }
        fs::write(folder.path(name), good).unwrap();
    }
    assert!(refusals >= rounds);
}

#[test]
fn interrupted_and_concurrent_links_leave_a_whole_file() {
    let folder = project(&[]);
    let line = "cc -O2 -fPIC -shared shapes.c -o libshapes.so";
    let start = || {
        support::callpipe()
            .args(line.split(' '))
            .current_dir(folder.path(""))
            .spawn()
            .unwrap()
    };
    folder.build(&[line]);
    let started = std::time::Instant::now();
    folder.build(&[line]);
    let (duration, good) = (
        started.elapsed(),
        fs::read(folder.path("libshapes.so")).unwrap(),
    );
    for tenths in 0..12 {
        let (mut killed, mut rival) = (start(), start());
        std::thread::sleep(duration * tenths / 8);
        killed.kill().unwrap();
        killed.wait().unwrap();
        while rival.try_wait().unwrap().is_none() {
            assert!(fs::read(folder.path("libshapes.so")).unwrap() == good);
        }
        assert!(rival.wait().unwrap().success());
    }
    assert_eq!(
        folder.callpipe("run full main.c libshapes.so").success(),
        EXPECTED
    );
}
