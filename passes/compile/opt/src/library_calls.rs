//! The `library-calls` pass: does what the C standard says a few functions do, without the call.
//!
//! It applies only to a name that the module declares and does not define. Such names are reserved
//! (C17 7.1.3), so they can only be the library's.
//!
//! ```text
//!   y = sqrt(x);      =>     y = x < 0 ? sqrt(x) : fsqrt x;
//! ```

use callpipe_core::{
    About, Context, FunctionPass, Name, NoOptions, Registration, Result, register,
};
use callpipe_ir::analysis::UseCounts;
use callpipe_ir::{
    Constant, Contents, Data, Detail, Edge, Exit, Function, Header, Inst, Instruction, Item,
    Linkage, Module, Op, Platform, SSA, Signature, Symbol, SymbolKind, Terminator, Type, Value,
};

struct LibraryCalls;

register!(Registration::function_pass::<LibraryCalls>());

impl FunctionPass for LibraryCalls {
    const ABOUT: About = About::new(
        "library-calls",
        "Replaces calls of `memcpy`, `sqrt`, `printf` and the like with simpler code",
    )
    .requires(&[SSA]);
    type On = Module;
    type Options = NoOptions;

    fn run(function: &mut Function, header: &Header, _: &NoOptions, cx: &Context) -> Result<()> {
        let platform = cx.target().service::<Platform>()?;
        let word = platform.pointer_type;
        let is_declared = |name| {
            header
                .symbols
                .get(&name)
                .is_none_or(|symbol| symbol.contents == Contents::Declared)
        };
        let calls: Vec<_> = function
            .all_insts()
            .filter_map(|inst| {
                Some((
                    inst,
                    function.callee(inst).filter(|&name| is_declared(name))?,
                ))
            })
            .collect();
        let mut uses = None;
        for (call, name) in calls {
            // The simpler functions give other results.
            if matches!(name.as_str(), "printf" | "fprintf")
                && function[call].result.is_none_or(|result| {
                    uses.get_or_insert_with(|| UseCounts::new(function))[result] == 0
                })
                && let Some((simpler, args)) =
                    simpler_printing(function, header, call, name.as_str() == "fprintf")
                && is_declared(Name::new(simpler))
            {
                let types: Vec<_> = args.iter().map(|&arg| function.type_of(arg)).collect();
                let callee = function.address_of(Name::new(simpler));
                function.before(call).call(
                    callee,
                    Signature::scalars(&types, Some(Type::I32)),
                    &args,
                );
                function.remove(call);
                continue;
            }
            let Some(ty) = function[call].result.map(|result| function.type_of(result)) else {
                continue;
            };
            let is = |parameters: &[Type]| {
                function[call].signature() == Some(&Signature::scalars(parameters, Some(ty)))
            };
            match (name.as_str(), ty) {
                ("memcpy", _) if ty == word && is(&[word; 3]) => {
                    block_operation(function, call, Op::MemCopy)
                }
                ("memset", _) if ty == word && is(&[word, Type::I32, word]) => {
                    block_operation(function, call, Op::MemSet)
                }
                ("strlen", _)
                    if ty == word
                        && is(&[word])
                        && let Some(length) =
                            string_length(function, header, function[call].args[1]) =>
                {
                    let length = function.number(word, length);
                    function.rewrite(call, Op::Copy, &[length]);
                }
                ("strcpy", _)
                    if ty == word
                        && is(&[word; 2])
                        && let Some(length) =
                            string_length(function, header, function[call].args[2]) =>
                {
                    let (to, from) = (function[call].args[1], function[call].args[2]);
                    function.before(call).copy_memory(to, from, length + 1, 1);
                    function.rewrite(call, Op::Copy, &[to]);
                }
                ("strcat", _)
                    if ty == word
                        && is(&[word; 2])
                        && is_declared(Name::new("strlen"))
                        && let Some(length) =
                            string_length(function, header, function[call].args[2]) =>
                {
                    append(function, call, length)
                }
                ("abs" | "labs" | "llabs", Type::I32 | Type::I64) if is(&[ty]) => {
                    absolute(function, call, ty)
                }
                ("fabs", Type::F64) | ("fabsf", Type::F32) if is(&[ty]) => {
                    function.rewrite(call, Op::FAbs, &[function[call].args[1]])
                }
                ("sqrt", Type::F64) | ("sqrtf", Type::F32)
                    if is(&[ty]) && platform.sqrt_types.contains(&ty) =>
                {
                    square_root(function, call, ty)
                }
                _ => {}
            }
        }
        Ok(())
    }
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
    call: Inst,
    has_stream: bool,
) -> Option<(&'static str, Vec<Value>)> {
    let (word, args) = (function.pointer_type(), function[call].args.clone());
    let (stream, rest) = args[1..].split_at_checked(has_stream.into())?;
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

fn append(function: &mut Function, call: Inst, length: u64) {
    let (to, from) = (function[call].args[1], function[call].args[2]);
    let (word, mut builder) = (function.pointer_type(), function.before(call));
    let strlen = builder.address_of(Name::new("strlen"));
    if let Some(present) = builder.call(strlen, Signature::scalars(&[word], Some(word)), &[to]) {
        let end = builder.binary(Op::Add, to, present);
        builder.copy_memory(end, from, length + 1, 1);
        function.rewrite(call, Op::Copy, &[to]);
    }
}

/// Only with a known size is there anything to gain.
fn block_operation(function: &mut Function, call: Inst, op: Op) {
    let [_, to, from, size] = function[call].args[..] else {
        return;
    };
    if function.as_number(size).is_some() {
        let (word, mut builder) = (function.pointer_type(), function.before(call));
        let from = builder.resize(from, word, true);
        builder.emit(Instruction::new(op, &[to, from, size]).with(Detail::Align(1)));
        function.rewrite(call, Op::Copy, &[to]);
    }
}

fn absolute(function: &mut Function, call: Inst, ty: Type) {
    let value = function[call].args[1];
    let mut builder = function.before(call);
    let sign = builder.binary_with(Op::AShr, value, ty.bits() - 1);
    let flipped = builder.binary(Op::Xor, value, sign);
    function.rewrite(call, Op::Sub, &[flipped, sign]);
}

/// A negative operand still goes to the library, which sets `errno`.
fn square_root(function: &mut Function, call: Inst, ty: Type) {
    let (block, operand, origin) = (
        function.block_of(call),
        function[call].args[1],
        function[call].origin,
    );
    let Some(result) = function[call].result else {
        return;
    };
    let (after, slow) = (function.split_after(call), function.reserve_block());
    function.move_to(call, slow, None);
    let from_library = function.add_result(ty);
    function.set_result(call, from_library);
    function.attach_parameter(after, result);
    let onward = |value| Edge {
        block: after,
        args: [value][..].into(),
    };
    function.set_terminator(slow, Terminator::jump(onward(from_library)).at(origin));

    let mut builder = function.at_end(block);
    builder.origin = origin;
    let root = builder.op(Op::FSqrt, &[operand]);
    let is_number = builder.binary(Op::FEq, root, root);
    builder.terminate(Terminator {
        exit: Exit::Branch { likely: Some(true) },
        ..Terminator::branch(is_number, onward(root), slow)
    });
    let with_new = |&each| {
        if each == block {
            vec![block, slow, after]
        } else {
            vec![each]
        }
    };
    function.set_blocks(function.blocks().iter().flat_map(with_new).collect());
}
