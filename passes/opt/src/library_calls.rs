//! The `library-calls` pass: does what the C standard says a few functions do, without the call.
//!
//! It applies only to a name that the module declares and does not define. Such names are reserved
//! (C17 7.1.3), so they can only be the library's.
//!
//! ```text
//!   y = sqrt(x);      =>     y = x < 0 ? sqrt(x) : fsqrt x;
//! ```

use callpipe_core::{About, Context, FunctionPass, NoOptions, Registration, Result, register};
use callpipe_ir::{
    Constant, Contents, Detail, Edge, Exit, Function, Header, Inst, Instruction, Item, Module, Op,
    Platform, SSA, Signature, Terminator, Type, Value,
};

struct LibraryCalls;

register!(Registration::function_pass::<LibraryCalls>());

impl FunctionPass for LibraryCalls {
    const ABOUT: About = About::new(
        "library-calls",
        "Replaces calls of `memcpy`, `sqrt`, `abs` and the like with operations",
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
        for (call, name) in calls {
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
                ("abs" | "labs" | "llabs", Type::I32 | Type::I64) if is(&[ty]) => {
                    absolute(function, call, ty)
                }
                ("fabs", Type::F64) | ("fabsf", Type::F32) if is(&[ty]) => {
                    function.rewrite(call, Op::FAbs, &[function[call].args[1]])
                }
                ("sqrt", Type::F64) | ("sqrtf", Type::F32)
                    if is(&[ty]) && platform.hardware_floats.contains(&ty) =>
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
    let Constant::Symbol(name, offset) = function.as_constant(address)? else {
        return None;
    };
    let Item::Numbers { bytes, .. } = function.symbol(header, name)?.constant_data()?.0.first()?
    else {
        return None;
    };
    bytes
        .get(usize::try_from(offset).ok()?..)?
        .iter()
        .position(|&byte| byte == 0)
        .map(|length| length as u64)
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
