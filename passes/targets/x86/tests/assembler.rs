//! What the assembler makes of AT&T syntax, what it refuses, and what it shows.

use callpipe_asm::{AssemblerService, Object};
use callpipe_core::Target;
use callpipe_core::testing::{Run, run};
use callpipe_x86 as _;

fn target() -> Target {
    Target::new("x86_64", None, None).unwrap()
}

fn through(passes: &str, text: &str) -> Run {
    run(target(), &format!("passes = [{passes}]"), &[("a.s", text)])
}

const ASSEMBLE: &str = r#""parse-asm", "asm-pass1", "asm-pass2""#;

fn code(text: &str) -> String {
    let made = through(ASSEMBLE, text);
    let outputs = (made.outputs.as_ref()).unwrap_or_else(|| panic!("{}", made.messages));
    let object: &Object = outputs[0].downcast_ref().unwrap();
    let bytes = object.sections[0].bytes.iter();
    bytes.map(|byte| format!("{byte:02x}")).collect()
}

/// The bytes are those of GNU as 2.40.
#[test]
fn what_may_be_left_out_or_spelled_otherwise() {
    for (text, bytes) in [
        ("sarq %rax", "48d1f8"),
        ("imul $10, %eax", "6bc00a"),
        ("shldq %rax, %rdx", "480fa5c2"),
        ("test (%rdi), %eax", "8507"),
        ("xchg %eax, %eax", "87c0"),
        ("xchg %ecx, %eax", "91"),
        ("andl $0xfffffff0, %eax", "83e0f0"),
        ("movq $0x80000000, %rax", "48b80000008000000000"),
        ("movabsq $1, %rax", "48b80100000000000000"),
        ("movzx %al, %eax; movsx %eax, %rax", "0fb6c04863c0"),
        ("movd %rax, %xmm0", "66480f6ec0"),
        ("cmovnzq %rcx, %rax; setc %al", "480f45c10f92c0"),
        ("cmpnltsd %xmm1, %xmm0", "f20fc2c105"),
        ("fsubp; fsubrp; fdivp %st, %st(2)", "dee1dee9def2"),
        ("fxch; fucomip; fadd %st(2)", "d9c9dfe9d8c2"),
        ("rep; movsq (%rsi), %es:(%rdi)", "f348a5"),
        ("rep stosw; lock incw (%rax); rep ret", "66f3ab66f0ff00f3c3"),
        (
            "push (%rax); call *(%rax); notrack jmp *%rax",
            "ff30ff103effe0",
        ),
        ("enter $16, $1; outb %al, $5", "c8100001e605"),
        ("leal 0xd76aa478(%rax,%rbx), %eax", "8d841878a46ad7"),
        ("movl $2, (1+2)*4(%rax)", "c7400c02000000"),
        ("movl $b-a, b-a(%rax); a: nop; b:", "c780010000000100000090"),
        ("nop; .p2align 2, 0x90; jmpq *%rax", "900f1f00ffe0"),
        ("movsb (%rsi), %eax; stosq %rax, %es:(%rdi)", "0fbe0648ab"),
        ("int $3", "cc"),
    ] {
        assert_eq!(code(text), bytes, "{text}");
    }
}

#[test]
fn a_jump_is_short_exactly_when_it_reaches() {
    assert!(code("jne 1f; .zero 127; 1:").starts_with("757f"));
    assert!(code("jne 1f; .zero 128; 1:").starts_with("0f8580000000"));
    assert!(code("1: .zero 126; jmp 1b").ends_with("eb80"));
    assert!(code("1: .zero 127; jmp 1b").ends_with("e97cffffff"));
    // The second jump grows, and that puts the first out of reach.
    assert!(code("jmp 1f; .zero 124; jmp away; 1:").starts_with("e981000000"));
}

#[test]
fn mistakes_are_named_at_their_line() {
    for (text, message) in [
        ("mov $1, (%rax)", "`mov` needs a suffix"),
        ("stosb %eax, (%rdi)", "`stosb` does not take operands"),
        ("movsq (%rdi), (%rsi)", "two operands in memory"),
        ("stos", "`stos` needs a suffix"),
        ("movq (%rax), (%rbx)", "two operands in memory"),
        ("movl %rax, %ebx", "`movl` does not take operands of this"),
        ("cmpq %rax, $1", "an immediate as its last operand"),
        (
            "addq $0x80000000, %rax",
            "2147483648 is too large for `addq`",
        ),
        ("movl 0x80000000(%rax), %eax", "does not fit in 32 bits"),
        ("movb %ah, %sil", "has no encoding"),
        ("movq (%rax,%rsp), %rax", "cannot be an index"),
        ("movq (%rax,%rbx,3), %rax", "1, 2, 4 or 8"),
        ("movq (%rax,%ebx), %rax", "the same size"),
        ("movq (%ax), %rax", "64 or 32 bits"),
        ("jmp %rax", "needs a `*`"),
        ("lock addl $1, %eax", "needs an operand in memory"),
        ("loop 1f; .zero 200; 1:", "does not fit in 8 bits"),
        (
            "vmovaps %zmm0, %zmm1",
            "`%zmm0` is unknown or not supported",
        ),
        (
            "movq x@GOTPCREL(%rbx), %rax",
            "`@GOTPCREL` cannot be used here",
        ),
        ("leaq x@tlsdesc(%rip), %rax", "`@tlsdesc` is not supported"),
        (
            ".intel_syntax noprefix",
            "`.intel_syntax` is unknown or not",
        ),
        (".long a - b", "can subtract only"),
        ("mvoq %rax, %rbx", "unknown instruction `mvoq`"),
    ] {
        let said = through(ASSEMBLE, &format!("nop\n{text}")).messages;
        assert!(
            said.contains(message) && said.contains("a.s:2:"),
            "{text}: {said}"
        );
    }
}

#[test]
fn printed_assembly_is_spelled_as_gcc_does() {
    let lines = [
        "movl    $0, -4(%rbp)",
        "movzbl  (%rdi,%rsi), %eax",
        "cltq",
        "jmp     *table(,%rax,8)",
        "call    f@PLT",
        "movq    $x+8, %fs:t@tpoff+4",
        "movl    ($dollar)(%rip), %eax",
        "rep stosq",
        "fsubrp  %st, %st(1)",
        ".quad   t@dtpoff",
        "ret",
    ];
    let printed = through(r#""parse-asm""#, &lines.join("\n")).text();
    assert_eq!(
        Vec::from_iter(printed.lines().skip(1).map(str::trim)),
        lines
    );
}

#[test]
fn a_linked_program_shows_its_relocations_and_instructions() {
    let text = ".globl _start, f\n_start: call f\nmovl $7, x(%rip)\nf: ret\n.data\nx: .long f - .";
    let object = through(ASSEMBLE, text).text();
    for line in ["e8 00 00 00 00", "R_X86_64_PLT32 f-4", "R_X86_64_PC32 x-8"] {
        assert!(object.contains(line), "{object}");
    }
    let linked = through(&format!(r#"{ASSEMBLE}, "link""#), text).text();
    for line in [
        "00000000  0000000a",
        "e8 0a 00 00 00",
        "(%rip) <x>",
        "ret\n",
    ] {
        assert!(linked.contains(line), "{linked}");
    }
}

#[test]
fn the_fields_of_an_instruction_cover_its_bits() {
    let target = target();
    let fields = AssemblerService::of_artifact(&target).bit_fields("48 83 44 8b f8 05");
    let fields = fields
        .iter()
        .map(|it| format!("{} {} {}", it.name, it.width, it.meaning));
    assert_eq!(
        Vec::from_iter(fields).join(", "),
        "REX 8 64 bits, opcode 8 addq, mod 2 memory, reg 3 , r/m 3 SIB, scale 2 4, index 3 rcx, \
         base 3 rbx, displacement 8 -8, immediate 8 5"
    );
}
