//! Takes out what the IR says only for the optimiser's sake.

use callpipe_ir::analysis::User;
use callpipe_ir::{Access, Builder, Constant, Function, Inst, Op, StackSlot, Value};

pub(super) fn remove(function: &mut Function) {
    for index in 0..function.blocks().len() {
        let mut cursor = function.first(function.blocks()[index]);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            match function[inst].op {
                Op::Endless | Op::RestrictScope | Op::Bound => function.remove(inst),
                Op::PtrAdd => add_or_subtract(function, inst),
                // An access would take in the sum behind its address, and so undo the choice of base.
                Op::Opaque if is_address(function, inst) => {
                    let zero = function.number(function.pointer_type(), 0);
                    function.rewrite(inst, Op::Add, &[function[inst].args[0], zero]);
                }
                Op::Freeze | Op::Opaque => pass_through(function, inst),
                Op::Call => {}
                _ if function[inst].is_strict => pin(function, inst),
                _ => {}
            }
        }
    }
}

fn is_address(function: &Function, inst: Inst) -> bool {
    function[inst].result.is_some_and(|result| {
        function.users(result).iter().any(|user| {
            matches!(*user, User::Inst(access) if function[access].access().or(function[access].lane_access()).is_some() && function[access].args[0] == result)
        })
    })
}

fn add_or_subtract(function: &mut Function, sum: Inst) {
    let (base, offset) = (function[sum].args[0], function[sum].args[1]);
    match (function.defining_inst(offset), function.operation(offset)) {
        // A variable may have changed since it was negated.
        (made, Some((Op::Sub, &[zero, negated])))
            if function.as_number(zero) == Some(0)
                && (!function.is_variable(negated) || made == function.previous(sum)) =>
        {
            function.rewrite(sum, Op::Sub, &[base, negated])
        }
        _ => function.instruction_mut(sum).op = Op::Add,
    }
}

/// A register holds one value, so only `undef` itself needs freezing.
fn pass_through(function: &mut Function, inst: Inst) {
    let mut value = function[inst].args[0];
    if function.as_constant(value) == Some(Constant::Undefined) {
        value = function.number(function.type_of(value), 0);
    }
    if function.is_variable(value)
        || function[inst]
            .result
            .is_some_and(|result| function.is_variable(result))
    {
        function.rewrite(inst, Op::Copy, &[value]);
    } else {
        function.replace(inst, value);
    }
}

/// Machine passes move and drop arithmetic freely, but keep volatile accesses in order with calls.
/// So a strict operation gets its first operand from one, and gives its result to another.
fn pin(function: &mut Function, inst: Inst) {
    let (first, result) = (function[inst].args[0], function[inst].result);
    let mut builder = function.before(inst);
    let (access, address) = store_volatile(&mut builder, first);
    let reloaded = builder.load(access, address);
    let instruction = function.instruction_mut(inst);
    (instruction.args[0], instruction.is_strict) = (reloaded, false);
    store_volatile(
        &mut function.after(inst),
        result.expect("arithmetic has a result"),
    );
}

/// Stores `value` in a new slot, and returns how and where to load it again.
pub(super) fn store_volatile(builder: &mut Builder, value: Value) -> (Access, Value) {
    let ty = builder.type_of(value);
    let slot = StackSlot {
        size: ty.bytes().into(),
        align: ty.bytes(),
        name: None,
        origin: builder.origin,
    };
    let slot = builder.add_slot(slot);
    let (access, address) = (
        Access {
            is_volatile: true,
            ..Access::new(ty)
        },
        builder.slot_address(slot),
    );
    builder.store(access, address, value);
    (access, address)
}
