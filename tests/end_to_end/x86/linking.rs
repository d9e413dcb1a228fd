//! `cc`, `as` and `ld` for x86-64, beside the host's gcc and glibc.

use callpipe_asm::Object;
use callpipe_asm::object::Relocation;
use callpipe_core::testing::peer;

use crate::dynamic::{EXPECTED, project};
use crate::{Folder, assert_has};

/// The programs are run by the host's kernel and loader.
fn output_of(folder: &Folder) -> String {
    folder.tool("./a.out").success()
}

#[test]
fn libraries_and_programs_link_both_ways_with_gcc() {
    if peer("gcc").is_none() {
        return;
    }
    let folder = project(&[]);
    for [compiler, linker, library_linker] in [
        ["x86-cc -O2", "x86-cc", "x86-cc"],
        ["x86-cc -O0", "gcc", "gcc"],
        ["gcc -O2", "x86-cc", "gcc"],
        ["gcc -O2 -fno-plt", "gcc", "x86-cc"],
        ["gcc -O1 -fno-plt", "x86-cc", "x86-cc"],
        ["gcc -O1 -mcmodel=large", "x86-cc", "x86-cc"],
    ] {
        folder.build(&[
            &format!("{compiler} -fPIC -c shapes.c"),
            &format!("{library_linker} -shared shapes.o -o libshapes.so"),
        ]);
        for (compiling, linking) in [("-fno-pie", "-no-pie"), ("-fPIE", "-pie -Wl,-z,now")] {
            folder.build(&[
                &format!("{compiler} {compiling} -c main.c"),
                &format!("{linker} {linking} main.o -L. -lshapes -Wl,-rpath,$ORIGIN"),
                "readelf -aW --debug-dump=frames a.out libshapes.so main.o shapes.o",
            ]);
            assert_eq!(
                output_of(&folder),
                EXPECTED,
                "{compiler} {linker} {linking}"
            );
            let headers = folder.tool("readelf -lW a.out").success();
            assert!(headers.contains("GNU_STACK") && !headers.contains("RWE"));
        }
    }
}

#[test]
fn a_program_lends_the_embedded_library_to_its_shared_objects() {
    let early = "#include <stdio.h>\n#include <stdlib.h>\n\
        __attribute__((constructor)) static void early(void) { puts(getenv(\"PATH\") ? \"set\" : \"unset\"); }\n\
        __attribute__((destructor)) static void last(void) { puts(\"last\"); }";
    let user = "__attribute__((destructor)) static void first(void) { __builtin_puts(\"first\"); }";
    let folder = project(&[
        ("early.c", early),
        ("user.c", user),
        ("empty.c", "int main(void) {}"),
    ]);
    for (both, program) in [("-O0", ""), ("-O2", "-fPIE -pie")] {
        folder.build(&[
            &format!("cc -m64 {both} -fPIC -shared shapes.c -o libshapes.so"),
            &format!("cc -m64 {both} {program} main.c -L. -lshapes -Wl,-rpath,$ORIGIN"),
        ]);
        assert_eq!(output_of(&folder), EXPECTED, "{both} {program}");
    }
    let ran = folder.callpipe("run x86-64 main.c ./libshapes.so");
    assert_eq!(ran.success(), EXPECTED);
    folder.build(&[
        "cc -m64 -fPIC -shared early.c -Wl,--no-undefined -o libearly.so",
        "cc -m64 -fPIC -shared user.c ./libearly.so -o libuser.so",
        "cc -m64 empty.c ./libearly.so ./libuser.so",
    ]);
    assert_eq!(output_of(&folder), "set\nfirst\nlast\n");
    if peer("gcc").is_some() {
        folder.build(&["gcc -fPIC -shared early.c -o libearly.so"]);
        folder
            .callpipe("cc -m64 empty.c libearly.so")
            .fails(1, &["`libearly.so` brings `libc.so.6`", "--sysroot /"]);
    }
}

/// Static glibc has no `__tls_get_addr`, and its string functions are indirect.
#[test]
fn position_independent_code_links_statically() {
    if peer("gcc").is_none() {
        return;
    }
    let folder = project(&[]);
    for compiler in ["gcc -O2", "gcc -O2 -fno-plt", "gcc -O0", "x86-cc -O2"] {
        folder.build(&[
            &format!("{compiler} -fPIC -Dgreeting=unused -c shapes.c"),
            &format!("{compiler} -fPIC -c main.c"),
            "x86-cc -static main.o shapes.o",
        ]);
        assert_eq!(
            output_of(&folder),
            EXPECTED.replace("6 2 8", "6 1 8"),
            "{compiler}"
        );
    }
}

#[test]
fn indirect_functions_are_resolved_in_every_kind_of_program() {
    if peer("gcc").is_none() {
        return;
    }
    let source = r#"#include <stdio.h>
        static int seven(void) { return 7; }
        static void *choose(void) { return seven; }
        int shared(void) __attribute__((ifunc("choose")));
        static int own(void) __attribute__((ifunc("choose")));
        int (*volatile pointer)(void) = shared;
        int main(void) { printf("%d %d %d %d", shared(), own(), pointer(), pointer == shared); }"#;
    let folder = Folder::with(&[("a.c", source)]);
    for (compiling, linking) in [
        ("-fno-pie", "-static"),
        ("-fPIC", "-static"),
        ("-fno-pie", "-no-pie"),
        ("-fPIE", "-pie"),
        ("-fPIC -fno-plt", "-pie -Wl,-z,now"),
    ] {
        folder.build(&[
            &format!("gcc -O1 {compiling} -c a.c"),
            &format!("x86-cc {linking} a.o"),
        ]);
        assert_eq!(output_of(&folder), "7 7 7 1", "{compiling} {linking}");
    }
    folder
        .callpipe("cc -m64 a.o")
        .fails(1, &["indirect functions are not supported without glibc"]);
}

#[test]
fn each_thread_has_aligned_variables_and_the_stack_unwinds() {
    if peer("gcc").is_none() {
        return;
    }
    let source = r#"#include <pthread.h>
        #include <stdio.h>
        #include <unwind.h>
        _Thread_local char small = 1;
        _Thread_local _Alignas(256) char aligned[3];
        int frames;
        static _Unwind_Reason_Code count(struct _Unwind_Context *c, void *p) { frames++; return 0; }
        int dive(int depth) { return depth ? dive(depth - 1) + small : _Unwind_Backtrace(count, 0); }
        static void *other(void *unused) { small += 10; return aligned; }
        int main(void) {
            pthread_t thread;
            void *theirs;
            pthread_create(&thread, 0, other, 0);
            pthread_join(thread, &theirs);
            dive(0);
            int first = frames;
            dive(5);
            printf("%d %d %ld %d", small, theirs != aligned, (long)theirs % 256, frames - 2 * first);
        }"#;
    let folder = Folder::with(&[("a.c", source)]);
    for linking in ["-static", "-pie"] {
        folder.build(&[
            "gcc -g -fPIE -S a.c",
            &format!("x86-cc {linking} a.s -pthread"),
            "readelf --debug-dump=info,line,frames a.out",
        ]);
        assert_eq!(output_of(&folder), "1 1 0 5");
    }
}

#[test]
fn assembly_as_students_write_it_runs_without_any_library() {
    let source = "
        .data
message: .ascii \"sum: ?\\n\"
length = . - message
numbers: .quad 1, 2, 4
        .text
        .globl _start
_start: xor %eax, %eax
        mov $3, %ecx
1:      addq numbers-8(,%rcx,8), %rax
        loop 1b
        add $'0', %al
        movb %al, message+5(%rip)
        movl $1, %eax
        mov %eax, %edi
        movq $message, %rsi
        mov $length, %edx
        syscall
        MOVQ $60, %RAX
        xorl %edi, %edi
        syscall";
    let folder = Folder::with(&[("a.s", source)]);
    folder.build(&["as --64 a.s -o a.o", "ld -m elf_x86_64 a.o"]);
    assert_eq!(output_of(&folder), "sum: 7\n");
    for file in ["a.o", "a.out"] {
        assert_has(
            &folder.tool(&format!("show {file}")).success(),
            &["0f 05", "syscall"],
        );
    }
    folder
        .callpipe("ld -m elf64lriscv a.o")
        .fails(1, &["`a.o`", "it is for x86-64, not for RISC-V"]);
}

#[test]
fn options_are_for_one_processor_or_the_other() {
    let source = "int f(int i) { volatile char a[9]; a[i] = 1; return a[0]; }";
    let folder = Folder::with(&[("a.c", source)]);
    for choice in ["-m64", "-march=x86-64", "--target=x86_64-linux-gnu"] {
        let machine = folder.callpipe(&format!("cc {choice} -dumpmachine"));
        assert_eq!(machine.success(), "x86_64-linux-gnu\n");
    }
    let assembly = |options: &str| folder.callpipe(&format!("cc -S -o - a.c {options}"));
    for (option, undone, sign) in [
        ("-fstack-protector", "-fno-stack-protector", "%fs:40"),
        ("-mno-red-zone", "-mred-zone", "subq"),
        (
            "-fno-omit-frame-pointer",
            "-fomit-frame-pointer",
            "%rsp, %rbp",
        ),
    ] {
        assert_has(&assembly(&format!("-m64 -O2 {option}")).success(), &[sign]);
        let without = assembly(&format!("-m64 -O2 {option} {undone}")).success();
        assert!(!without.contains(sign), "{without}");
    }
    assembly("-fstack-protector").fails(2, &["is not supported for RISC-V"]);
    folder.build(&["cc -c a.c"]);
    folder
        .callpipe("cc -m64 a.o")
        .fails(1, &["it is for RISC-V, not for x86-64"]);
}

/// The code of an object, and its relocations. A local symbol counts as its place in its section.
fn code_of(folder: &Folder, name: &str) -> Vec<(String, Vec<u8>, Vec<String>)> {
    let bytes = std::fs::read(folder.path(name)).unwrap();
    let object = Object::from_elf(name.into(), &bytes).unwrap();
    let describe = |relocation: &Relocation| {
        let symbol = &object.symbols[relocation.symbol as usize];
        let (name, start) = match (symbol.global_name(), symbol.section()) {
            (Some(name), _) => (name, 0),
            (None, section) => (object.sections[section.unwrap()].name.name, symbol.value),
        };
        let place = start as i64 + relocation.addend;
        format!("{} {} {name}{place:+}", relocation.offset, relocation.kind)
    };
    let compared = object.sections.iter().filter(|section| {
        let name = section.name.name.as_str();
        section.size > 0 && section.name.is_allocated() && name != ".eh_frame"
    });
    let mut sections = Vec::from_iter(compared.map(|section| {
        let relocations = section.relocations.iter().map(describe).collect();
        (
            section.name.name.to_string(),
            section.bytes.clone(),
            relocations,
        )
    }));
    sections.sort();
    sections
}

#[test]
fn the_assembly_of_gcc_gets_the_bytes_and_relocations_that_gnu_as_gives_it() {
    if peer("gcc").is_none() {
        return;
    }
    let source = r#"#include "shapes.c"
        long double mix(long double a, long double b, long n) { return a < b ? (n - a) / b : b / a - (long)a; }
        void scale_all(float *restrict to, const short *from, int count) {
            for (int i = 0; i < count; i++) to[i] = from[i] > 3 ? from[i] * 0.5f : to[i];
        }
        struct big { long words[40]; } first, second;
        int shuffle(unsigned __int128 wide, int shift, _Atomic short *counter) {
            first = second;
            second = (struct big){0};
            return ++*counter + (wide >> shift) + __builtin_ctz(shift) + wide / 0x123456789ab;
        }"#;
    let folder = project(&[("a.c", source)]);
    for options in [
        "-O0 -fno-pie -fstack-protector-all",
        "-O2 -g -fPIC",
        "-Os -fno-pie -fcf-protection",
        "-O3 -march=haswell -fno-plt",
    ] {
        folder.build(&[
            &format!("gcc {options} -S a.c"),
            "gcc -c a.s -o theirs.o",
            "as --64 a.s -o ours.o",
        ]);
        assert_eq!(
            code_of(&folder, "ours.o"),
            code_of(&folder, "theirs.o"),
            "{options}"
        );
    }
}

#[test]
fn resolvers_choose_functions_and_frames_lead_to_their_callers() {
    if peer("gcc").is_none() {
        return;
    }
    let program = "#include <stdio.h>
        static int seven(void) { return 7; }
        static int (*choose(void))(void) { return seven; }
        int shared(void) __attribute__((ifunc(\"choose\")));
        static int own(void) __attribute__((ifunc(\"choose\")));
        __attribute__((noinline)) void *frame(void) { return __builtin_frame_address(1); }
        __attribute__((noinline)) void *caller(void) { return __builtin_return_address(1); }
        int main(void) {
            int (*volatile pointer)(void) = shared;
            printf(\"%d %d %d\", shared() + own() + pointer(), frame() == __builtin_frame_address(0),
                   caller() == __builtin_return_address(0));
        }";
    let folder = Folder::with(&[("a.c", program)]);
    for options in ["-O0", "-O2 -fPIE -pie", "-O2 -static"] {
        folder
            .callpipe(&format!(
                "cc -m64 --sysroot / -Werror -fno-omit-frame-pointer {options} a.c"
            ))
            .success();
        assert_eq!(output_of(&folder), "21 1 1", "{options}");
    }
}
