//! Reads an instruction in AT&T's syntax.

use callpipe_asm::{Instruction as Packed, Operands, SyntaxError, Value};
use iced_x86::{Code, Mnemonic, Register};

use super::class::{R32, R64, SEGMENT, XMM, YMM};
use super::forms::{Form, Name, register_class};
use super::packed::pack;
use super::spelling::{self, Mismatch, OperandList, immediate};
use super::{Address, Modifier, Operand, Prefix, registers};

type Parsed<T> = Result<T, SyntaxError>;

/// What a comparison of floats tests, in the order of the immediates that stand for them. SSE has
/// the first eight.
const PREDICATES: [&str; 32] = [
    "eq", "lt", "le", "unord", "neq", "nlt", "nle", "ord", "eq_uq", "nge", "ngt", "false",
    "neq_oq", "ge", "gt", "true", "eq_os", "lt_oq", "le_oq", "unord_s", "neq_us", "nlt_uq",
    "nle_uq", "ord_s", "eq_us", "nge_uq", "ngt_uq", "false_os", "neq_os", "ge_oq", "gt_oq",
    "true_us",
];

/// Takes a name such as `cmpltsd` apart, into `cmpsd` and its first operand.
fn comparison(word: &[u8]) -> Option<(&'static Name, Option<Operand>)> {
    let word = str::from_utf8(word).ok()?.to_ascii_lowercase();
    let (stem, rest) = word.split_once("cmp")?;
    let (predicate, format) = rest.split_at_checked(rest.len().checked_sub(2)?)?;
    let known = &PREDICATES[..if stem == "v" { 32 } else { 8 }];
    let number = known.iter().position(|&known| known == predicate)?;
    let name = Name::find(format!("{stem}cmp{format}").as_bytes())?;
    Some((name, Some(immediate(number as i64))))
}

fn prefix_named(word: &[u8]) -> Option<Prefix> {
    let is_it = |name: &&str| name.as_bytes().eq_ignore_ascii_case(word);
    let found = Prefix::ALL[1..].iter().find(|row| row.1.iter().any(is_it));
    found.map(|row| row.0)
}

fn name_of(word: &[u8]) -> Option<(&'static Name, Option<Operand>)> {
    let name = Name::find(word).filter(|_| !word.is_empty());
    name.map(|name| (name, None)).or_else(|| comparison(word))
}

/// instruction = prefix* (mnemonic (operand ("," operand)*)?)?
pub(super) fn instruction(word: &[u8], text: &mut Operands) -> Option<Parsed<Packed>> {
    if let Some((name, first)) = name_of(word) {
        return Some(with_operands(Prefix::None, name, first, text));
    }
    let mut prefix = prefix_named(word)?;
    let nothing = &Form::of(Mnemonic::Zero_bytes)[0];
    while let Some(next) = text.keyword(prefix_named) {
        let alone = pack(
            nothing,
            std::mem::replace(&mut prefix, next),
            &[],
            text.chunk(),
        );
        text.chunk().instruction(alone);
    }
    Some(match text.keyword(name_of) {
        Some((name, first)) => with_operands(prefix, name, first, text),
        None if text.peek().is_none() => Ok(pack(nothing, prefix, &[], text.chunk())),
        None => Err(text.error("expected an instruction after the prefix")),
    })
}

fn with_operands(
    prefix: Prefix,
    name: &'static Name,
    first: Option<Operand>,
    text: &mut Operands,
) -> Parsed<Packed> {
    let start = text.position();
    let is_jump = (name.forms().next()).is_some_and(Form::is_jump);
    let mut operands = OperandList::from_iter(first);
    if text.peek().is_some() {
        operands.push(operand(is_jump, text)?);
        while text.eat(b',') {
            operands.push(operand(false, text)?);
        }
        text.expect_end()?;
    }
    let mut form = spelling::of_name(name, &mut operands)
        .map_err(|why| text.error_at(start, complaint(why, name, &operands)))?;
    match (form.code, &mut operands[..]) {
        // A breakpoint has an opcode of its own.
        (Code::Int_imm8, [number]) if *number == immediate(3) => {
            (form, operands) = (&Form::of(Mnemonic::Int3)[0], OperandList::new());
        }
        // Only 32 bits of the sum are kept, so the displacement may be written without a sign.
        (Code::Lea_r32_m, [Operand::Memory(address), _]) => {
            if let Some(number @ 0..=0xffff_ffff) = address.displacement.as_constant() {
                address.displacement = Value::constant((number as i32).into());
            }
        }
        _ => {}
    }
    if prefix == Prefix::Lock && !operands.iter().any(|it| matches!(it, Operand::Memory(_))) {
        return Err(text.error_at(start, "`lock` needs an operand in memory"));
    }
    Ok(pack(form, prefix, &operands, text.chunk()))
}

/// Names the usual mistakes of a beginner.
fn complaint(why: Mismatch, name: &'static Name, operands: &[Operand]) -> String {
    use Operand::{Immediate, Memory};
    let text = name.text();
    let fits_with_zero = || {
        let mut operands = OperandList::from(operands);
        operands[0] = immediate(0);
        spelling::of_name(name, &mut operands).is_ok()
    };
    match operands {
        _ if why == Mismatch::Size => {
            format!("`{text}` needs a suffix, because no register tells the size of its operand")
        }
        [Memory(_), Memory(_)] => format!("`{text}` cannot have two operands in memory"),
        [Immediate(value, _), ..] if value.symbol.is_none() && fits_with_zero() => {
            format!("{} is too large for `{text}`", { value.addend })
        }
        [_, Immediate(..)] => format!("`{text}` cannot have an immediate as its last operand"),
        _ => format!("`{text}` does not take operands of this number, kind or size"),
    }
}

/// operand = "$" value | "*"? (register | memory) | target
fn operand(is_jump: bool, text: &mut Operands) -> Parsed<Operand> {
    if text.eat(b'$') {
        return value(text).map(|(value, modifier)| Operand::Immediate(value, modifier));
    }
    let start = text.position();
    let is_direct = is_jump && !text.eat(b'*');
    let operand = match text.peek() {
        Some(b'%') => match register(text)? {
            segment if register_class(segment) == SEGMENT && text.eat(b':') => {
                Operand::Memory(memory(segment, text)?)
            }
            register => Operand::Register(register),
        },
        _ => Operand::Memory(memory(Register::None, text)?),
    };
    match operand {
        _ if !is_direct => Ok(operand),
        Operand::Memory(address)
            if [address.segment, address.base, address.index] == [Register::None; 3] =>
        {
            Ok(Operand::Target(address.displacement, address.modifier))
        }
        _ => Err(text.error_at(start, "an indirect jump or call needs a `*` before this")),
    }
}

fn value(text: &mut Operands) -> Parsed<(Value, Modifier)> {
    let (value, modifier) = text.suffixed_expression(|word| {
        let is_it = |suffix: &str| suffix.as_bytes()[1..].eq_ignore_ascii_case(word);
        Modifier::ALL[1..].iter().find(|row| is_it(row.1))
    })?;
    Ok((value, modifier.map_or(Modifier::None, |row| row.0)))
}

/// register = "%" name | "%st(" number ")"
fn register(text: &mut Operands) -> Parsed<Register> {
    let start = text.position();
    text.expect(b'%')?;
    let Some(register) = text.keyword(registers::lookup) else {
        let name = text.peek_word().escape_ascii();
        let message = format!("the register `%{name}` is unknown or not supported");
        return Err(text.error_at(start, message));
    };
    if register != Register::ST0 || !text.eat(b'(') {
        return Ok(register);
    }
    let number = text.constant_in(0, 7)?;
    text.expect(b')')?;
    Ok(register + number as u32)
}

/// memory = value? ("(" register? ("," register? ("," scale)?)? ")")?
fn memory(segment: Register, text: &mut Operands) -> Parsed<Address> {
    let start = text.position();
    let has_no_displacement = text.eat(b'(') && matches!(text.peek(), Some(b'%' | b','));
    text.rewind(start);
    let (displacement, modifier) = match has_no_displacement {
        true => Default::default(),
        false => value(text)?,
    };
    let mut address = Address {
        segment,
        base: Register::None,
        index: Register::None,
        scale: 1,
        displacement,
        modifier,
    };
    if !text.eat(b'(') {
        return Ok(address);
    }
    if text.peek() != Some(b',') {
        address.base = register(text)?;
    }
    if text.eat(b',') {
        address.index = register(text)?;
        if text.eat(b',') && text.peek() != Some(b')') {
            let position = text.position();
            address.scale = match text.constant()? {
                scale @ (1 | 2 | 4 | 8) => scale as u8,
                _ => return Err(text.error_at(position, "a scale must be 1, 2, 4 or 8")),
            };
        }
    }
    text.expect(b')')?;
    match fault_of(&address) {
        Some(fault) => Err(text.error_at(start, fault)),
        None => Ok(address),
    }
}

fn fault_of(address: &Address) -> Option<&'static str> {
    use Register::{EIP, ESP, RIP, RSP};
    let [base, index] = [address.base, address.index].map(register_class);
    let widths = (base | index) & (R32 | R64);
    Some(match (address.base, address.index) {
        (RIP | EIP, Register::None) => return None,
        (RIP | EIP, _) | (_, RIP | EIP) => "`%rip` can only be the base, with no index",
        (_, RSP | ESP) => "the stack pointer cannot be an index",
        _ if (base != 0 && base & (R32 | R64) == 0)
            || (index != 0 && index & (R32 | R64 | XMM | YMM) == 0) =>
        {
            "the registers of an address must have 64 or 32 bits"
        }
        _ if widths == R32 | R64 => "the base and the index must have the same size",
        _ => return None,
    })
}
