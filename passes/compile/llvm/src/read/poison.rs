//! Keeps poison out of memory.
//!
//! LLVM lets a program store poison, and our IR does not. So a value that may be poison is frozen
//! before it is stored, and before it goes to another function that might store it.

use callpipe_ir::{Effect, Function, Inst, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// `precautions` are the `freeze`s of the arguments and results that lack `noundef`. Those that turn
/// out to be needless are removed.
pub fn contain_poison(function: &mut Function, precautions: &[Inst]) {
    let suspects = may_be_poison(function);
    for inst in Vec::from_iter(function.all_insts()) {
        if function[inst].access().is_none() && function[inst].op != Op::MemSet {
            continue;
        }
        for index in 1..function[inst].args.len() {
            let stored = function[inst].args[index];
            if suspects.contains(&stored) {
                let frozen = function.before(inst).op(Op::Freeze, &[stored]);
                function.instruction_mut(inst).args[index] = frozen;
            }
        }
    }
    let is_needless = |inst: &&Inst| !suspects.contains(&function[**inst].args[0]);
    for &inst in Vec::from_iter(precautions.iter().filter(is_needless)) {
        let value = function[inst].args[0];
        function.replace(inst, value);
    }
}

fn may_be_poison(function: &Function) -> FxHashSet<Value> {
    let mut users: FxHashMap<Value, SmallVec<[Value; 2]>> = FxHashMap::default();
    let mut work = Vec::new();
    for inst in function.all_insts() {
        let instruction = &function[inst];
        let (op, args) = (instruction.op, &instruction.args);
        let Some(result) = instruction.result else {
            continue;
        };
        if op == Op::Freeze || op.effect() > Effect::Traps {
            continue;
        }
        let makes_poison = match op {
            Op::Shl | Op::LShr | Op::AShr => {
                let allowed = 0..function.type_of(result).bits().into();
                !(function.as_number(args[1])).is_some_and(|amount| allowed.contains(&amount))
            }
            Op::FToS | Op::FToU | Op::Clz | Op::Ctz => true,
            _ => instruction.no_signed_wrap,
        };
        if makes_poison {
            work.push(result);
        }
        for &arg in args.iter().filter(|&&arg| !function.is_constant(arg)) {
            users.entry(arg).or_default().push(result);
        }
    }
    for &block in function.blocks() {
        for edge in &function.terminator(block).edges {
            for (&arg, &parameter) in edge.args.iter().zip(function.parameters(edge.block)) {
                users.entry(arg).or_default().push(parameter);
            }
        }
    }
    let mut suspects = FxHashSet::default();
    while let Some(value) = work.pop() {
        if suspects.insert(value) {
            work.extend(users.remove(&value).unwrap_or_default());
        }
    }
    suspects
}
