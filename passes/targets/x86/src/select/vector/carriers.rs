//! Finds the objects that exist only to carry a vector into or out of a call or `asm`.
//!
//! The IR passes a vector by its address, and the convention passes it in a register. If each read of
//! such an object takes all of it, and follows a write of all of it in the same block, then a
//! register can stand in for the memory.

use callpipe_codegen::{Class, Register};
use callpipe_ir::{
    AsmOperand, AsmType, Block, Constant, Detail, Exit, Function, Inst, Op, Parameter, Signature,
    Type, Value,
};
use rustc_hash::FxHashMap;

use crate::abi::{Convention, Passing, Returning};
use crate::features::{Feature, Features};

/// What an instruction does with the object that an operand points to.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It reads so many bytes from the start, into one register.
    Reads(u32),
    Writes(u32),
    /// It does both.
    Updates(u32),
    /// Anything else.
    Pins,
}

/// The role of a call, for each of its arguments.
fn roles_in_call(signature: &Signature, features: Features) -> Vec<Role> {
    let convention = Convention::new(signature, features.has(Feature::Avx));
    let role = |(parameter, passing): (&Parameter, &Passing)| {
        let (role, layout, pieces): (fn(u32) -> Role, _, _) =
            match (parameter, passing, &convention.result) {
                (Parameter::Aggregate(it), Passing::Registers(own), _) => (Role::Reads, it, own),
                (Parameter::Result(it), _, Returning::Registers(own)) => (Role::Writes, it, own),
                _ => return Role::Pins,
            };
        match pieces[..] {
            [only]
                if only.register.class() == Class::Float
                    && layout.size == u64::from(only.bytes) =>
            {
                role(only.bytes)
            }
            _ => Role::Pins,
        }
    };
    let parameters = signature.parameters.iter().zip(&convention.parameters);
    parameters.map(role).collect()
}

/// The roles of `inst` for its first operands. It pins what the others point to.
fn roles(function: &Function, inst: Inst, features: Features) -> Vec<Role> {
    let instruction = &function[inst];
    if let Some(signature) = instruction.signature() {
        return [vec![Role::Pins], roles_in_call(signature, features)].concat();
    } else if let Detail::Asm(asm) = &instruction.detail {
        let role = |operand: &AsmOperand| match operand.ty {
            AsmType::Vector(ty) if !operand.is_memory() => {
                match (operand.is_input(), operand.is_output()) {
                    (true, true) => Role::Updates(ty.bytes()),
                    (true, false) => Role::Reads(ty.bytes()),
                    (false, _) => Role::Writes(ty.bytes()),
                }
            }
            _ => Role::Pins,
        };
        return asm.operands.iter().map(role).collect();
    } else if !function.is_contiguous(inst) || instruction.lane_mask().is_some() {
        return Vec::new();
    }
    let vector = instruction.result.unwrap_or_else(|| instruction.args[2]);
    match function.type_of(vector).bytes() {
        bytes if bytes > u32::from(features.vector_bytes()) => Vec::new(),
        bytes if instruction.op == Op::VLoad => vec![Role::Reads(bytes)],
        bytes => vec![Role::Writes(bytes)],
    }
}

/// An object that a register can stand in for, as far as the function has been read.
struct Carrier {
    bytes: u32,
    written_in: Option<Block>,
    /// It arrives with the function, and so may be read anywhere as long as nothing writes it.
    is_argument: bool,
}

/// For the address of each object that needs no memory, the register that holds it by now.
pub type Carriers = FxHashMap<Value, Option<Register>>;

pub fn find(function: &Function, features: Features) -> Carriers {
    if !function.value_types().any(Type::is_vector) {
        return Carriers::default();
    }
    let (mut carriers, mut starts) = (FxHashMap::default(), FxHashMap::default());
    let mut add = |address, bytes, is_argument| {
        let carrier = Carrier {
            bytes,
            written_in: None,
            is_argument,
        };
        carriers.insert(address, carrier);
    };
    for (address, constant) in function.constants() {
        // A debugger may look for an object that has a name.
        if let Constant::Slot(slot, 0) = constant
            && let (None, Ok(bytes)) = (function[slot].name, function[slot].size.try_into())
        {
            add(address, bytes, false);
            starts.insert(slot, address);
        }
    }
    let mut result = None;
    let parameters = function.parameters(function.entry());
    for (&address, role) in parameters
        .iter()
        .zip(roles_in_call(function.signature(), features))
    {
        match role {
            Role::Reads(bytes) if !function.is_variable(address) => add(address, bytes, true),
            Role::Writes(bytes) if !function.is_variable(address) => {
                add(address, bytes, false);
                result = Some((address, bytes));
            }
            _ => {}
        }
    }

    let mut note = |mut address: Value, mut role: Role, block: Block| {
        if let Some(Constant::Slot(slot, offset)) = function.as_constant(address)
            && let (true, Some(&start)) = (offset != 0, starts.get(&slot))
        {
            (address, role) = (start, Role::Pins);
        }
        let Some(carrier) = carriers.get_mut(&address) else {
            return;
        };
        let is_valid = carrier.is_argument || carrier.written_in == Some(block);
        let writes =
            role == Role::Writes(carrier.bytes) || role == Role::Updates(carrier.bytes) && is_valid;
        if writes && !carrier.is_argument {
            carrier.written_in = Some(block);
        } else if role != Role::Reads(carrier.bytes) || !is_valid {
            carriers.remove(&address);
        }
    };
    for &block in function.blocks() {
        for inst in function.insts(block) {
            let (instruction, roles) = (&function[inst], roles(function, inst, features));
            // From the last, since a call reads its arguments before it writes its result.
            for (index, &arg) in instruction.args.iter().enumerate().rev() {
                if instruction.op != Op::Expire {
                    note(arg, roles.get(index).copied().unwrap_or(Role::Pins), block);
                }
            }
        }
        let terminator = function.terminator(block);
        for value in terminator.uses() {
            note(value, Role::Pins, block);
        }
        if let (Exit::Return, Some((address, bytes))) = (&terminator.exit, result) {
            note(address, Role::Reads(bytes), block);
        }
    }
    carriers
        .into_keys()
        .map(|address| (address, None))
        .collect()
}
