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
            rewrite(function, call, &signature.clone());
        }
    }
}

/// Whether `call` has an argument that [`pass_by_value`] leaves as it is.
pub fn passes_large_one(function: &Function, call: Inst) -> bool {
    let is_large =
        |it: &Parameter| matches!(it, Parameter::Aggregate(layout) if layout.size > MAX_BYTES);
    (function[call].signature()).is_some_and(|it| it.parameters.iter().any(is_large))
}

fn rewrite(function: &mut Function, call: Inst, old: &Signature) {
    let given = function[call].args.clone();
    let (mut args, mut signature) = (vec![given[0]], old.clone());
    signature.parameters.clear();
    for (parameter, &arg) in old.parameters.iter().zip(&given[1..]) {
        match parameter {
            Parameter::Aggregate(layout) if layout.size <= MAX_BYTES => {
                let words = layout.size / 4 * 4;
                let pieces = (0..words).step_by(4).map(|at| (at, MemoryType::I32));
                for (offset, ty) in
                    pieces.chain((words..layout.size).map(|at| (at, MemoryType::U8)))
                {
                    let mut builder = function.before(call);
                    let address = builder.offset(arg, offset as i64);
                    let access = Access {
                        is_unaligned: true,
                        ..Access::new(ty)
                    };
                    args.push(builder.load(access, address));
                    signature
                        .parameters
                        .push(Parameter::Scalar(ty.value_type()));
                }
            }
            Parameter::Result(layout) => {
                let elsewhere = function.address_of(Name::new(".result"));
                function
                    .after(call)
                    .copy_memory(arg, elsewhere, layout.size, 1);
                args.push(elsewhere);
                signature.parameters.push(parameter.clone());
            }
            _ => {
                args.push(arg);
                signature.parameters.push(parameter.clone());
            }
        }
    }
    signature.fixed = old.fixed.map(|fixed| fixed.min(signature.parameters.len()));
    let instruction = function.instruction_mut(call);
    instruction.args = args.into();
    instruction.detail = Detail::Call(Box::new(signature));
}
