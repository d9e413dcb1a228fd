//! The `library-calls` pass: does what the C standard says a few functions do, without the call.
//!
//! It applies to the calls that [`LibraryFunction`] recognises. A `memcpy` or `memset` becomes the
//! operation of that name, whose size may yet turn out to be a number.
//!
//! ```text
//!   y = sqrt(x);      =>     y = x < 0 ? sqrt(x) : fsqrt x;
//! ```

use callpipe_analysis::{LibraryFunction, User, options};
use callpipe_core::{About, Context, FunctionPass, Name, Registration, Result, register};
use callpipe_ir::{
    Block, Builder, Constant, Contents, Data, Detail, Edge, Exit, Function, Header, Inst,
    Instruction, Item, Linkage, Module, Op, Platform, SSA, Signature, Symbol, SymbolKind,
    Terminator, Type, Value,
};
use rustc_hash::FxHashMap;

struct LibraryCalls;

options! {
    /// `sqrt` of a negative number sets `errno`. `-fno-math-errno` turns this off.
    errno: bool = true,
}

register!(Registration::function_pass::<LibraryCalls>());

impl FunctionPass for LibraryCalls {
    const ABOUT: About = About::new(
        "library-calls",
        "Replaces calls of `memcpy`, `sqrt`, `printf` and the like with simpler code",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = Options;

    fn run(
        function: &mut Function,
        header: &Header,
        options: &Options,
        cx: &Context,
    ) -> Result<()> {
        let platform = cx.target().service::<Platform>()?;
        let known = |call| {
            Some((
                call,
                LibraryFunction::called_by(function, header, call)?.name,
            ))
        };
        let calls: Vec<_> = function.all_insts().filter_map(known).collect();
        let mut followers = FxHashMap::<Block, Vec<Block>>::default();
        // Last first, so that splitting a block never moves the same instruction twice.
        for (call, name) in calls.into_iter().rev() {
            let ty = function[call]
                .signature()
                .and_then(|signature| signature.result);
            let is_replaced = match (name, ty) {
                ("sqrt" | "sqrtf", Some(ty))
                    if platform.sqrt_types.contains(&ty) && !function[call].is_strict =>
                {
                    if options.errno {
                        let blocks = followers.entry(function.block_of(call)).or_default();
                        blocks.extend(square_root(function, call, ty).into_iter().rev());
                    } else {
                        let operand = function[call].args[1];
                        let root = function.before(call).op(Op::FSqrt, &[operand]);
                        function.replace(call, root);
                    }
                    true
                }
                ("bzero", _) => {
                    let zero = function.number(function.pointer_type(), 0);
                    let args = [function[call].args[1], zero, function[call].args[2]];
                    let fill = Instruction::new(Op::MemSet, &args).with(Detail::Align(1));
                    function.before(call).emit(fill);
                    function.remove(call);
                    true
                }
                _ => replace(function, header, call, name).is_some(),
            };
            if is_replaced {
                cx.changed(function[call].origin, "replaced", || {
                    format!("replaced this call of `{name}`")
                });
            }
        }
        if !followers.is_empty() {
            let with_followers = |block: &Block| {
                [*block]
                    .into_iter()
                    .chain(followers.get(block).into_iter().flatten().rev().copied())
            };
            function.set_blocks(function.blocks().iter().flat_map(with_followers).collect());
        }
        Ok(())
    }
}

fn replace(function: &mut Function, header: &Header, call: Inst, name: &str) -> Option<()> {
    let (word, result, args) = (
        function.pointer_type(),
        function[call].result?,
        function[call].args.clone(),
    );
    let mut builder = function.before(call);
    let call_library = |builder: &mut Builder, name: &str, args: &[Value], result: Type| {
        let types: Vec<_> = args.iter().map(|&arg| builder.type_of(arg)).collect();
        let callee = LibraryFunction::is_available(Name::new(name), header)
            .then(|| builder.address_of(Name::new(name)))?;
        builder.call(callee, Signature::scalars(&types, Some(result)), args)
    };
    let value = match (name, &args[1..]) {
        // The simpler functions give other results.
        ("printf" | "fprintf", args) if builder.users(result).is_empty() => {
            let (simpler, args) = simpler_printing(&mut builder, header, args, name == "fprintf")?;
            call_library(&mut builder, simpler, &args, Type::I32)?
        }
        ("memcpy" | "memset", &[to, from, size]) => {
            let (op, from) = (
                if name == "memcpy" {
                    Op::MemCopy
                } else {
                    Op::MemSet
                },
                builder.resize(from, word, true),
            );
            builder.emit(Instruction::new(op, &[to, from, size]).with(Detail::Align(1)));
            to
        }
        ("strlen", &[text]) => {
            let length = string_length(&builder, header, text)?;
            builder.number(word, length)
        }
        ("strcpy" | "strcat", &[to, from]) => {
            let (length, mut end) = (string_length(&builder, header, from)?, to);
            if name == "strcat" {
                let present = call_library(&mut builder, "strlen", &[to], word)?;
                end = builder.binary(Op::PtrAdd, to, present);
            }
            builder.copy_memory(end, from, length + 1, 1);
            to
        }
        ("abs" | "labs" | "llabs", &[value]) => {
            let last_bit = builder.type_of(value).bits() - 1;
            let sign = builder.binary_with(Op::AShr, value, last_bit);
            let flipped = builder.binary(Op::Xor, value, sign);
            builder.binary(Op::Sub, flipped, sign)
        }
        ("fabs" | "fabsf", &[value]) => builder.op(Op::FAbs, &[value]),
        ("floor" | "floorf", &[value]) => {
            return round_to_integer(function, call, value, (Op::FGt, Op::Sub));
        }
        ("ceil" | "ceilf", &[value]) => {
            return round_to_integer(function, call, value, (Op::FLt, Op::Add));
        }
        _ => return None,
    };
    function.replace(call, value);
    Some(())
}

/// `(int)floor(x)` is `(int)x`, or one less where that has rounded up. `ceil` is its mirror image.
fn round_to_integer(
    function: &mut Function,
    call: Inst,
    value: Value,
    (is_past, back): (Op, Op),
) -> Option<()> {
    let [User::Inst(user)] = function.users(function[call].result?)[..] else {
        return None;
    };
    let (float, int) = (
        function.type_of(value),
        function.type_of(function[user].result?),
    );
    if function[user].op != Op::FToS
        || function[user].is_strict
        || function[call].is_strict
        || int.bits() > function.pointer_type().bits()
    {
        return None;
    }
    let mut builder = function.before(user);
    let truncated = builder.convert(Op::FToS, int, value);
    let again = builder.convert(Op::SToF, float, truncated);
    let is_past = builder.binary(is_past, again, value);
    let step = builder.resize(is_past, int, false);
    let rounded = builder.binary(back, truncated, step);
    function.replace(user, rounded);
    function.remove(call);
    Some(())
}

/// The length of the string at `address`, if that lies in constant data.
fn string_length(function: &Function, header: &Header, address: Value) -> Option<u64> {
    constant_string(function, header, address).map(|text| text.len() as u64)
}

fn constant_string<'a>(
    function: &'a Function,
    header: &'a Header,
    address: Value,
) -> Option<&'a [u8]> {
    let Constant::Symbol(name, offset) = function.as_constant(address)? else {
        return None;
    };
    let Item::Numbers { bytes, .. } = function.symbol(header, name)?.constant_data()?.0.first()?
    else {
        return None;
    };
    let rest = bytes.get(usize::try_from(offset).ok()?..)?;
    Some(&rest[..rest.iter().position(|&byte| byte == 0)?])
}

/// A simpler function, with its arguments, that prints what a call of `printf` or `fprintf` does.
fn simpler_printing(
    function: &mut Function,
    header: &Header,
    args: &[Value],
    has_stream: bool,
) -> Option<(&'static str, Vec<Value>)> {
    let word = function.pointer_type();
    let (stream, rest) = args.split_at_checked(has_stream.into())?;
    let (&address, rest) = rest.split_first()?;
    let format = constant_string(function, header, address)?.to_vec();
    let is_plain = !format.contains(&b'%');
    let only = |ty| {
        rest.first()
            .copied()
            .filter(|&arg| rest.len() == 1 && function.type_of(arg) == ty)
    };
    Some(match (stream, &format[..]) {
        ([], b"%s\n") => ("puts", vec![only(word)?]),
        ([], b"%c") => ("putchar", vec![only(Type::I32)?]),
        ([], &[byte]) if is_plain => ("putchar", vec![function.number(Type::I32, byte)]),
        ([], [line @ .., b'\n']) if is_plain => ("puts", vec![new_string(function, line)]),
        (&[stream], b"%s") => ("fputs", vec![only(word)?, stream]),
        (&[stream], b"%c") => ("fputc", vec![only(Type::I32)?, stream]),
        (&[stream], [_, ..]) if is_plain => ("fputs", vec![address, stream]),
        _ => return None,
    })
}

fn new_string(function: &mut Function, text: &[u8]) -> Value {
    let name = Name::new(&format!(".Lline.{}.{}", function.name, function.revision()));
    let mut data = Data::default();
    data.push_numbers(1, &[text, &[0]].concat());
    let symbol = Symbol::new(
        SymbolKind::Constant,
        Linkage::Internal,
        Contents::Data(data),
        function.origin,
    );
    function.declare(name, symbol);
    function.address_of(name)
}

/// A negative operand still goes to the library, which sets `errno`. Returns the new blocks.
fn square_root(function: &mut Function, call: Inst, ty: Type) -> [Block; 2] {
    let (block, operand, origin) = (
        function.block_of(call),
        function[call].args[1],
        function[call].origin,
    );
    let result = function[call].result.expect("the signature has one");
    let (after, slow) = (function.split_after(call), function.reserve_block());
    function.move_to(call, slow, None);
    let from_library = function.add_result(ty);
    function.set_result(call, from_library);
    function.attach_parameter(after, result);
    let onward = |value| Edge::new(after, [value]);
    function.set_terminator(slow, Terminator::jump(onward(from_library)).at(origin));

    let mut builder = function.at_end(block);
    builder.origin = origin;
    let root = builder.op(Op::FSqrt, &[operand]);
    let is_number = builder.binary(Op::FEq, root, root);
    builder.terminate(Terminator {
        exit: Exit::Branch { likely: Some(true) },
        ..Terminator::branch(is_number, onward(root), slow)
    });
    [slow, after]
}
