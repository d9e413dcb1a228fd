//! Programs and libraries for glibc, beside GNU's tools and under QEMU.

use std::fs;

use super::{EXPECTED, SYSROOT, has_gnu_tools, project};
use crate::{Folder, assert_has, run, support};

#[test]
fn files_link_both_ways_with_gnu_ld() {
    if !has_gnu_tools() {
        return;
    }
    let folder = project(&[]);
    let pairs = [
        ["sys-cc", "sys-cc"],
        ["sys-cc", "gnu-gcc"],
        ["gnu-gcc", "sys-cc"],
    ];
    for ([compiler, linker], [_, library_linker]) in pairs
        .into_iter()
        .zip([pairs[0], pairs[2], pairs[1]])
        .chain([(pairs[1], pairs[1]), (pairs[2], pairs[2])])
    {
        folder.build(&[
            &format!("{compiler} -O2 -fPIC -c shapes.c"),
            &format!("{library_linker} -shared shapes.o -o libshapes.so"),
        ]);
        for (compiling, linking) in [
            ("-fno-pie", "-no-pie"),
            ("-fPIE", "-pie -Wl,-z,now -Wl,--build-id"),
        ] {
            folder.build(&[
                &format!("{compiler} -O2 {compiling} -c main.c"),
                &format!("{linker} {linking} main.o -L. -lshapes -Wl,-rpath,$ORIGIN"),
                "gnu-readelf -aW --debug-dump=frames a.out libshapes.so main.o shapes.o",
                "gnu-objdump -dxRT a.out libshapes.so",
            ]);
            assert_eq!(
                folder.output_with_glibc("a.out"),
                EXPECTED,
                "{compiler} {linker} {linking}"
            );
        }
    }
    folder
        .callpipe("run fast a.out")
        .fails(1, &["ld-linux", "--sysroot"]);
    folder
        .callpipe(&format!("run fast a.out --sysroot {SYSROOT} -- 0"))
        .fails(139, &["in `follow", "from `crash`", "from `main`"]);

    folder.build(&[
        "sys-cc -O2 -fPIC -Dgreeting=unused -S shapes.c",
        "gnu-as shapes.s -o shapes.o",
        "ar rc libours.a shapes.o",
        "gnu-ar rc libgnu.a shapes.o",
    ]);
    for link in [
        "gnu-gcc -static main.o libours.a",
        "sys-cc -static main.o libgnu.a",
    ] {
        folder.build(&[link, "gnu-readelf -aW a.out libours.a"]);
        assert_eq!(
            folder.output_with_glibc("a.out"),
            EXPECTED.replace("6 2 8", "6 1 8")
        );
    }
}

#[test]
fn glibc_opens_libraries_and_keeps_their_old_versions() {
    if !has_gnu_tools() {
        return;
    }
    let main = r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        extern char **environ;
        int host(void) { return 40; }
        int main(void) {
            void *library = dlopen("./libnew.so", RTLD_LAZY);
            int (*new)(void) = dlsym(library, "value"), (*old)(void) = dlvsym(library, "value", "V1");
            printf("%d %d %d %d", old(), new(), !dlsym(library, "old_value"), environ != 0);
        }"#;
    let library = r#"int host(void);
        static _Thread_local int two = 2;
        int old_value(void) { return 1; }
        int new_value(void) { return host() + two++; }
        __asm__(".symver old_value, value@V1\n.symver new_value, value@@V2");"#;
    let folder = Folder::with(&[
        ("main.c", main),
        ("new.c", library),
        (
            "new.map",
            "V1 { global: value; local: *; };\nV2 { value; } V1;",
        ),
        (
            "user.c",
            "int value(void);\nint host(void) { return 0; }\nint main(void) { __builtin_printf(\"%d\", value()); }",
        ),
    ]);
    folder.build(&[
        "sys-cc -fPIC -shared new.c -Wl,--version-script=new.map -o libnew.so",
        "sys-cc -rdynamic main.c -ldl",
    ]);
    assert_eq!(folder.output_with_glibc("a.out"), "1 42 1 1");
    for linker in ["gnu-gcc", "sys-cc"] {
        folder.build(&[&format!("{linker} user.c -L. -lnew -Wl,-rpath,$ORIGIN")]);
        assert_eq!(folder.output_with_glibc("a.out"), "2");
        assert_has(
            &folder.callpipe("show a.out").success(),
            &["value@V2", "printf@GLIBC_"],
        );
    }
}

#[test]
fn a_sysroot_and_the_programs_own_files_can_only_be_read() {
    if !has_gnu_tools() {
        return;
    }
    let source = r#"#include <errno.h>
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include <unistd.h>
        int main(int count, char **words) {
            for (int index = 1; index < count; index++) {
                int file = open(words[index], O_RDONLY);
                int changes = (open(words[index], O_RDWR) >= 0) + (open(words[index], O_TRUNC) >= 0) + !fchmod(file, 0)
                    + !futimens(file, 0) + !link(words[index], "mine") + !unlink(words[index]);
                printf("%d%d ", file >= 0, changes);
            }
            printf("%d", mkdir("/new", 0777) && errno == EROFS);
        }"#;
    let folder = Folder::with(&[
        ("a.c", source),
        ("root/include/stdio.h", "text"),
        ("root/lib/keep", ""),
        ("work/keep", ""),
    ]);
    for name in ["libc.so.6", "ld-linux-riscv64-lp64d.so.1"] {
        fs::copy(
            format!("{SYSROOT}/lib/{name}"),
            folder.path(&format!("root/lib/{name}")),
        )
        .unwrap();
    }
    folder.build(&["sys-cc a.c"]);
    let mut command = support::callpipe();
    command.args(
        "run fast ../a.out --sysroot ../root -- /include/stdio.h ../a.out ../a.c /etc/passwd"
            .split(' '),
    );
    assert_eq!(
        run(command.current_dir(folder.path("work"))).success(),
        "10 10 00 00 1"
    );
    assert_eq!(folder.read("root/include/stdio.h"), "text");
}

#[test]
fn a_program_can_write_to_itself_through_a_pipe() {
    if !has_gnu_tools() {
        return;
    }
    let source = r#"#include <fcntl.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            int ends[2];
            char text[4] = "";
            pipe(ends);
            fcntl(ends[0], F_SETFL, O_NONBLOCK);
            printf("%ld ", read(ends[0], text, 3));
            write(ends[1], "hi", 2);
            close(ends[1]);
            read(ends[0], text, 3);
            printf("%s %ld", text, read(ends[0], text, 3));
        }"#;
    let folder = Folder::with(&[("a.c", source)]);
    folder.build(&["sys-cc a.c"]);
    assert_eq!(folder.output_with_glibc("a.out"), "-1 hi 0");
}

#[test]
fn unwinding_and_debugging_information_survive_the_link() {
    if !has_gnu_tools() {
        return;
    }
    let source = "#include <stdio.h>\n#include <unwind.h>\nint frames;\n\
        int unused(int x) { return puts(\"gone\") + x; }\n\
        static _Unwind_Reason_Code count(struct _Unwind_Context *c, void *p) { frames++; return 0; }\n\
        __attribute__((noinline)) int dive(int depth) { return depth ? dive(depth - 1) + getchar() : _Unwind_Backtrace(count, 0); }\n\
        int main(void) { dive(0); int first = frames; dive(5); printf(\"%d\", frames - 2 * first); }";
    let folder = Folder::with(&[("a.c", source)]);
    for (dwarf, linking) in [(5, "-pie"), (4, "-static")] {
        folder.build(&[
            &format!("gnu-gcc -O1 -gdwarf-{dwarf} -funwind-tables -ffunction-sections -c a.c"),
            &format!("sys-cc {linking} a.o"),
            "gnu-readelf --debug-dump=info,line,frames,Ranges a.out",
        ]);
        assert_eq!(folder.output_with_glibc("a.out"), "5");
        let symbols = folder.tool("gnu-nm a.out").success();
        assert!(!symbols.contains(" unused"));
        let dive = symbols
            .lines()
            .find_map(|line| line.strip_suffix(" T dive"))
            .unwrap();
        assert_has(
            &folder.tool(&format!("gnu-addr2line -f {dive}")).success(),
            &["dive", "a.c:6"],
        );
    }
}
