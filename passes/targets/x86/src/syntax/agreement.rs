//! Every form, with operands of every shape, is printed, read back and compared with GNU as.

use std::collections::BTreeSet;
use std::process::Command;

use callpipe_asm::{Assembly, Chunk, Object, Value};
use callpipe_core::testing::{peer, run};
use callpipe_core::{AnyArtifact, Name, Target};
use fastrand::Rng;
use iced_x86::{Mnemonic, Register};

use super::class::*;
use super::forms::{Form, register_class};
use super::{Address, Modifier, Operand, Prefix, hexadecimal, packed};

const SAMPLES_OF_A_FORM: usize = 6;

/// Each line is assembled into this many bytes, so that they can be compared one by one.
const ROOM: usize = 16;

fn register(class: u32, random: &mut Rng) -> Option<Register> {
    // `%ah` and its kin do not go with most other registers.
    let is_high_byte = |register| (Register::AH..=Register::BH).contains(&register);
    let all = Register::values().filter(|&it| register_class(it) & class != 0 && !is_high_byte(it));
    random.choice(Vec::from_iter(all))
}

fn address(class: u32, random: &mut Rng) -> Address {
    let width = if random.usize(..8) == 0 { R32 } else { R64 };
    let index = match class {
        GATHER_XMM => register(XMM, random),
        GATHER_YMM => register(YMM, random),
        _ => register(width, random).filter(|_| random.bool()),
    };
    let index = index.filter(|index| !matches!(index, Register::RSP | Register::ESP));
    let base = match random.usize(..8) {
        0 if index.is_none() => Some(Register::RIP),
        1 => None,
        _ => register(width, random),
    };
    let numbers = [0, 0, 1, -128, 127, 128, -129, 0x7fff_ffff];
    let address = Address {
        segment: [Register::FS, Register::None][random.usize(..8).min(1)],
        base: base.unwrap_or_default(),
        index: index.unwrap_or_default(),
        scale: index.map_or(1, |_| 1 << random.u8(..4)),
        displacement: Value::constant(random.choice(numbers).unwrap()),
        modifier: Modifier::None,
    };
    match class {
        ABSOLUTE => Address {
            base: Register::None,
            index: Register::None,
            displacement: Value::constant(0x12_3456_789a),
            ..address
        },
        _ => address,
    }
}

fn operand(class: u32, random: &mut Rng) -> Option<Operand> {
    let mut among = |numbers: &[i64]| Some(super::spelling::immediate(*random.choice(numbers)?));
    match class {
        ABSENT => None,
        ONE => among(&[1]),
        I8 => among(&[0, 2, 15]),
        I8_TO_16 | I8_TO_32 | I8_TO_64 => among(&[0, -128, 127]),
        I16 => among(&[128, 0x7fff, 0xff80]),
        I32 => among(&[128, -129, 0x8000_0000, 0xffff_ffff]),
        I32_TO_64 => among(&[128, -0x8000_0000]),
        I64 => among(&[1, 0x8000_0000, i64::MIN]),
        SHORT | NEAR => Some(Operand::Target(Name::new("away").into(), Modifier::None)),
        _ => match register(class, random).filter(|_| class & MEMORY == 0 || random.bool()) {
            Some(register) => Some(Operand::Register(register)),
            None => Some(Operand::Memory(address(class, random))),
        },
    }
}

fn target() -> Target {
    Target::new("x86_64", None, None).unwrap()
}

fn sample_lines() -> Vec<String> {
    let (mut chunk, mut random) = (Chunk::new(Name::new("forms")), Rng::with_seed(1));
    // Where `%rax` or `%ax` means the same as `%eax`, GNU as leaves out what tells them apart.
    let has_twin = |form: &&Form| {
        let name = form.name().text().trim_start_matches('v');
        let twins = "extractps movmskpd movmskps pextrb pextrw pinsrb pinsrw pmovmskb mov";
        twins.split(' ').any(|twin| twin == name)
            && form.accepts.iter().any(|it| it & (R16 | R64) != 0)
    };
    for form in Mnemonic::values()
        .flat_map(Form::of)
        .filter(|form| !has_twin(form))
    {
        for _ in 0..SAMPLES_OF_A_FORM {
            let operands = form.accepts.iter();
            let operands = Vec::from_iter(operands.map_while(|&it| operand(it, &mut random)));
            let instruction = packed::pack(form, Prefix::None, &operands, &mut chunk);
            chunk.instruction(instruction);
        }
    }
    let assembly = AnyArtifact::new(Assembly {
        header: chunk,
        functions: Vec::new(),
    });
    let session = callpipe_core::Session::new(Default::default(), target());
    let text = String::from_utf8(assembly.to_file(&session).unwrap()).unwrap();
    Vec::from_iter(BTreeSet::from_iter(text.lines().skip(1).map(String::from)))
}

fn source(lines: &[String]) -> String {
    let placed = lines
        .iter()
        .map(|line| format!("{line}; .balign {ROOM}, 0xcc\n"));
    placed.collect()
}

fn code_of(file: &[u8]) -> Vec<u8> {
    let object = Object::from_elf("a.o".into(), file).unwrap();
    object.sections.into_iter().next().unwrap().bytes
}

#[test]
fn every_form_has_the_bytes_that_gnu_as_gives_it() {
    let Some(gnu) = peer("x86_64-linux-gnu-as") else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let assemble = |lines: &[String]| {
        std::fs::write(folder.path().join("a.s"), source(lines)).unwrap();
        let mut command = Command::new(&gnu);
        let output = command.args(["-W", "a.s"]).current_dir(&folder).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    // iced knows processors that GNU as does not, but no other complaint is right.
    let mut lines = sample_lines();
    let mut wrong = Vec::new();
    for message in assemble(&lines).lines().skip(1) {
        let number: usize = message.split(':').nth(1).unwrap().parse().unwrap();
        let line = std::mem::take(&mut lines[number - 1]);
        if !message.contains("no such instruction") {
            wrong.push(format!("{line}: {message}"));
        }
    }
    lines.retain(|line| !line.trim().is_empty());
    assert_eq!(assemble(&lines), "");
    assert!(lines.len() > 10_000, "{}", lines.len());

    let theirs = code_of(&std::fs::read(folder.path().join("a.out")).unwrap());
    let pipeline = r#"passes = ["parse-asm", "asm-pass1", "asm-pass2"]"#;
    let made = run(target(), pipeline, &[("a.s", source(&lines))]);
    let outputs = (made.outputs.as_ref()).unwrap_or_else(|| panic!("{}", made.messages));
    let ours = code_of(&outputs[0].to_file(&made.session).unwrap());
    for ((line, ours), theirs) in lines.iter().zip(ours.chunks(ROOM)).zip(theirs.chunks(ROOM)) {
        if ours != theirs {
            let [ours, theirs] = [ours, theirs].map(hexadecimal);
            wrong.push(format!("{line}: {ours}, not {theirs}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
