//! Makes variables of the stack slots that are only loaded and stored whole, as `mem2reg` does.
//!
//! Unoptimised LLVM IR keeps every local in memory. Left there, each would need a `freeze` at every
//! store, and what `nsw` says of it would be lost.

use callpipe_ir::{Constant, Function, MemoryType, Op, Slot, Value};
use rustc_hash::FxHashMap;

pub fn promote_slots(function: &mut Function) {
    // How each slot is accessed, or `None` if its address has any other use.
    let mut accesses: FxHashMap<Slot, Option<MemoryType>> = FxHashMap::default();
    let mut note = |value: Value, mut ty: Option<MemoryType>| {
        if let Some(Constant::Slot(slot, offset)) = function.as_constant(value) {
            if offset != 0 || ty.is_some_and(|ty| u64::from(ty.bytes()) > function[slot].size) {
                ty = None;
            }
            let known = accesses.entry(slot).or_insert(ty);
            if *known != ty {
                *known = None;
            }
        }
    };
    for inst in function.all_insts() {
        let access = function[inst].access().filter(|access| access.is_plain());
        for (index, &arg) in function[inst].args.iter().enumerate() {
            let is_address = index == 0;
            note(arg, access.map(|it| it.ty).filter(|_| is_address));
        }
    }
    for &block in function.blocks() {
        for value in function.terminator(block).uses() {
            note(value, None);
        }
    }

    let mut variables = FxHashMap::default();
    for inst in Vec::from_iter(function.all_insts()) {
        let (op, args) = (function[inst].op, function[inst].args.clone());
        if let Op::Load | Op::Store = op
            && let Some(Constant::Slot(slot, _)) = function.as_constant(args[0])
            && let Some(ty) = accesses[&slot]
        {
            let name = function[slot].name;
            let add = || function.add_variable(ty.value_type(), name);
            let variable = *variables.entry(slot).or_insert_with(add);
            if op == Op::Store {
                function.before(inst).assign(variable, args[1]);
                function.remove(inst);
            } else {
                let value = function.before(inst).narrow(variable, ty);
                function.rewrite(inst, Op::Copy, &[value]);
            }
        }
    }
    function.remove_variables();
}
