//! Spells out what a call does with the aggregates that it passes and returns, so that their
//! addresses, which the callee cannot keep, are no part of what it shows.

use callpipe_core::Name;
use callpipe_ir::{Access, Detail, Function, Inst, MemoryType, Parameter, Signature};

/// A larger argument is still passed by its address.
const MAX_BYTES: u64 = 512;

/// An argument becomes the words that it holds. A result is made elsewhere, and then copied.
pub fn pass_by_value(function: &mut Function) {
    for call in Vec::from_iter(function.all_insts()) {
        let is_scalar = |it: &Parameter| matches!(it, Parameter::Scalar(_));
        if let Some(signature) = function[call].signature()
            && !signature.parameters.iter().all(is_scalar)
        {
            rewrite(function, call, signature.clone());
        }
    }
}

/// The words go after the other arguments, since a footprint names those by their positions.
fn rewrite(function: &mut Function, call: Inst, mut signature: Signature) {
    let mut args = function[call].args.to_vec();
    for position in 0..signature.parameters.len() {
        let address = args[1 + position];
        match signature.parameters[position].clone() {
            Parameter::Aggregate(layout) if layout.size <= MAX_BYTES => {
                let words = layout.size / 4 * 4;
                let pieces = (0..words).step_by(4).map(|at| (at, MemoryType::I32));
                for (offset, ty) in
                    pieces.chain((words..layout.size).map(|at| (at, MemoryType::U8)))
                {
                    let mut builder = function.before(call);
                    let piece = builder.offset(address, offset as i64);
                    args.push(builder.load(
                        Access {
                            is_unaligned: true,
                            ..Access::new(ty)
                        },
                        piece,
                    ));
                    signature
                        .parameters
                        .push(Parameter::Scalar(ty.value_type()));
                }
                args[1 + position] = function.number(function.pointer_type(), 0);
                signature.parameters[position] = Parameter::Scalar(function.pointer_type());
            }
            Parameter::Result(layout) => {
                let elsewhere = function.address_of(Name::new(".result"));
                function
                    .after(call)
                    .copy_memory(address, elsewhere, layout.size, 1);
                args[1 + position] = elsewhere;
            }
            _ => {}
        }
    }
    let instruction = function.instruction_mut(call);
    instruction.args = args.into();
    instruction.detail = Detail::Call(Box::new(signature));
}
