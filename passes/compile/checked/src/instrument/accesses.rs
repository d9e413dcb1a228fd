//! The check before each access.
//!
//! Where the code names the variable, as in `table[i]`, the offset is compared with the variable's
//! size, which catches an index however far out it is. Any other access tests the shadow.

use callpipe_core::Name;
use callpipe_ir::{
    Access, Block, Builder, Constant, Exit, Function, Header, Inst, Instruction, MemoryType, Op,
    Parameter, Slot, Terminator, Value,
};
use callpipe_machine::memory::Memory;
use rustc_hash::FxHashMap;

use super::globals;
use super::runtime::{self, Descriptions, word};
use crate::shadow;

/// The shadow of a longer copy is tested by a call.
const LONGEST_INLINE: u64 = 32;

/// How many additions may lie between a variable and an address in it: one for each dimension.
const MAX_ADDITIONS: usize = 16;

#[derive(Clone, Copy)]
pub enum Length {
    Fixed(u64),
    Computed(Value),
}

/// Bytes that an instruction reads or writes.
#[derive(Clone, Copy)]
pub struct Touch {
    /// Which operand is their address.
    pub operand: usize,
    length: Length,
    is_write: bool,
}

/// All that `instruction` reads and writes.
pub fn touches(function: &Function, instruction: &Instruction) -> Vec<Touch> {
    let touch = |operand, length, is_write| Touch {
        operand,
        length,
        is_write,
    };
    if let Some(access) = instruction.access() {
        let length = Length::Fixed(access.ty.bytes().into());
        return vec![touch(0, length, instruction.op != Op::Load)];
    }
    if let Some(signature) = instruction.signature() {
        let each = (1..).zip(&signature.parameters);
        let by_value = each.filter_map(|(operand, parameter)| match parameter {
            Parameter::Scalar(_) => None,
            Parameter::Aggregate(from) => Some(touch(operand, Length::Fixed(from.size), false)),
            Parameter::Result(to) => Some(touch(operand, Length::Fixed(to.size), true)),
        });
        return by_value.collect();
    }
    let count = || match function.as_number(instruction.args[2]) {
        Some(bytes @ 0..) => Length::Fixed(bytes as u64),
        _ => Length::Computed(instruction.args[2]),
    };
    match instruction.op {
        Op::MemCopy => vec![touch(1, count(), false), touch(0, count(), true)],
        Op::MemSet => vec![touch(0, count(), true)],
        _ => Vec::new(),
    }
}

impl Touch {
    /// Whether the check can do without the shadow, if the variable is known.
    pub fn has_fixed_length(self) -> bool {
        matches!(self.length, Length::Fixed(_))
    }
}

/// A variable that code names.
#[derive(Clone, Copy)]
pub enum Root {
    Local(Slot),
    Global(Name),
}

/// The variable that `address` is computed from, with the offset if that is known.
pub fn root_of(function: &Function, mut address: Value) -> Option<(Root, Option<i64>)> {
    for additions in 0..MAX_ADDITIONS {
        let known = |offset| (additions == 0).then_some(offset);
        match (function.as_constant(address), function.operation(address)) {
            (Some(Constant::Slot(slot, at)), _) => return Some((Root::Local(slot), known(at))),
            (Some(Constant::Symbol(name, at)), _) => return Some((Root::Global(name), known(at))),
            (_, Some((Op::PtrAdd | Op::Add, &[base, _]))) => address = base,
            _ => break,
        }
    }
    None
}

struct Check {
    inst: Inst,
    touch: Touch,
    /// The variable that the bytes must lie in, and its size.
    bounds: Option<(Root, u64)>,
}

/// Adds the checks. Without `descriptions`, accesses that name their variable get none.
pub fn check(
    function: &mut Function,
    header: &Header,
    mut descriptions: Option<&mut Descriptions>,
) {
    let (mut order, mut failures) = (Vec::new(), Vec::new());
    for block in function.blocks().to_vec() {
        order.push(block);
        let first_part = order.len();
        let checks = needed(function, block, header, descriptions.is_none());
        // From the end, so that each split moves only the instructions up to the next.
        for check in checks.into_iter().rev() {
            if let Some([rest, failure]) = insert(function, check, descriptions.as_deref_mut()) {
                order.push(rest);
                failures.push(failure);
            }
        }
        order[first_part..].reverse();
    }
    order.append(&mut failures);
    function.set_blocks(order);
}

fn needed(function: &Function, block: Block, header: &Header, trusts_own: bool) -> Vec<Check> {
    let mut checks = Vec::new();
    // How many bytes from each address have passed a check. Only a call can change the shadow.
    let mut passed = FxHashMap::<Value, u64>::default();
    for inst in function.insts(block) {
        let instruction = &function[inst];
        for touch in touches(function, instruction) {
            let (address, mut bounds) = (instruction.args[touch.operand], None);
            if let Length::Fixed(length) = touch.length {
                let before = passed.entry(address).or_default();
                if length <= *before {
                    continue;
                }
                *before = length;
                if let Some((root, offset)) = root_of(function, address) {
                    let size = match root {
                        Root::Local(slot) => Some(function[slot].size),
                        Root::Global(name) => (header.symbols.get(&name))
                            .and_then(|symbol| globals::size(symbol, function.pointer_type())),
                    };
                    let end = offset.and_then(|at| u64::try_from(at).ok()?.checked_add(length));
                    if trusts_own || end.zip(size).is_some_and(|(end, size)| end <= size) {
                        continue;
                    }
                    bounds = size.map(|size| (root, size));
                }
            }
            checks.push(Check {
                inst,
                touch,
                bounds,
            });
        }
        if matches!(instruction.op, Op::Call | Op::Expire | Op::StackRestore) {
            passed = FxHashMap::default();
        }
        instruction
            .result
            .inspect(|result| _ = passed.remove(result));
    }
    checks
}

/// Adds one check. If that splits the block, gives the rest of it and the block for a failure.
fn insert(
    function: &mut Function,
    Check {
        inst,
        touch,
        bounds,
    }: Check,
    descriptions: Option<&mut Descriptions>,
) -> Option<[Block; 2]> {
    let address = function[inst].args[touch.operand];
    let mut builder = function.before(inst);
    let is_write = word(&mut builder, touch.is_write.into());
    let length = match touch.length {
        Length::Fixed(bytes) => word(&mut builder, bytes),
        Length::Computed(value) => value,
    };
    let start = match bounds {
        Some((Root::Local(slot), _)) => builder.slot_address(slot),
        Some((Root::Global(name), _)) => builder.address_of(name),
        None => word(&mut builder, 0),
    };
    let is_wrong = match (touch.length, bounds) {
        (Length::Fixed(bytes), Some((_, size))) => {
            let offset = builder.binary(Op::Sub, address, start);
            builder.binary_with(Op::UGe, offset, (size + 1).saturating_sub(bytes))
        }
        (Length::Fixed(bytes @ ..=LONGEST_INLINE), None) => {
            load_shadow(&mut builder, address, bytes)
        }
        _ => {
            runtime::call(&mut builder, "__check_range", &[address, length, is_write]);
            return None;
        }
    };
    let test = builder
        .previous(inst)
        .expect("the test has just been added");
    let (rest, failure) = (builder.split_after(test), builder.reserve_block());
    builder.switch_to(builder.block());
    builder.terminate(Terminator {
        exit: Exit::Branch {
            likely: Some(false),
        },
        ..Terminator::branch(is_wrong, failure, rest)
    });
    builder.switch_to(failure);
    if let (Some((Root::Local(slot), size)), Some(descriptions)) = (bounds, descriptions) {
        let slot = builder[slot];
        let description = descriptions.of_slot(&mut builder, slot);
        runtime::declare(&mut builder, slot.origin, [start, description], [size, 0]);
    }
    runtime::call(
        &mut builder,
        "__check_failed",
        &[address, length, is_write, start],
    );
    builder.terminate(Terminator::trap());
    Some([rest, failure])
}

/// A value that is zero if the shadow of all those bytes is.
fn load_shadow(builder: &mut Builder, address: Value, bytes: u64) -> Value {
    let pointer = builder.pointer_type();
    let bit = shadow::mirror_bit(Memory::size_for(pointer.bits()));
    let start = builder.binary_with(Op::Xor, address, bit);
    let (mut marks, mut offset) = (None, 0);
    while offset < bytes {
        let width = (1 << (bytes - offset).ilog2()).min(pointer.bytes());
        let at = builder.offset(start, offset as i64);
        let mut more = builder.load(Access::new(MemoryType::int(width, true)), at);
        if let Some(wider) = marks {
            let ty = builder.type_of(wider);
            more = builder.resize(more, ty, true);
            more = builder.binary(Op::Or, wider, more);
        }
        (marks, offset) = (Some(more), offset + u64::from(width));
    }
    marks.expect("no check is of no bytes")
}
