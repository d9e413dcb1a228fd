//! Two analyses of the bits of every integer in a function: known bits, which flow forwards from
//! the definitions, and demanded bits, which flow backwards from the uses.

use callpipe_ir::analysis::KnownBits;
use callpipe_ir::{Definition, Effect, Function, Instruction, Op, Type, Value};
use cranelift_entity::EntityRef;

use crate::budget;

/// As [`Function::known_bits`], but to any depth and around loops.
///
/// ```
/// let function = callpipe_ir::Function::parse(
///     "function @f(i32 %c) -> i32 {
///        jump b1(1)
///      b1(%x: i32):
///        %1: i32 = xor %x, 6
///        branch %c, b1(%1), b2
///      b2:
///        return %1
///      }",
/// )?;
/// let x = function.parameters(function.blocks()[1])[0];
/// assert_eq!(callpipe_analysis::KnownBitsMap::new(&function).of(&function, x).max(), 7);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct KnownBitsMap(Vec<u128>);

impl KnownBitsMap {
    /// Starts from every bit being zero, and gives that up where it must, until nothing changes.
    pub fn new(function: &Function) -> Self {
        /// After this many sweeps a parameter that still grows takes all but the sign, and then all.
        const PATIENCE: u32 = 2;
        let flow = function.control_flow();
        let mut known = Self(vec![0; function.value_bound()]);
        for sweep in 0..=budget::KNOWN_BITS_SWEEPS {
            let mut has_grown = false;
            for &block in flow.reverse_postorder() {
                if block != function.entry() {
                    for (position, &parameter) in function.parameters(block).iter().enumerate() {
                        let old = known.0[parameter.index()];
                        let args = function.incoming(&flow, block, position);
                        let mut new =
                            args.fold(old, |max, arg| max | known.of(function, arg).max());
                        if new != old && sweep >= PATIENCE {
                            new |= function.type_of(parameter).unsigned(-1) >> 1;
                        }
                        has_grown |= new != old;
                        known.0[parameter.index()] = new;
                    }
                }
                for inst in function.insts(block) {
                    if let Some(result) = function[inst].result {
                        let of_operand = |arg| known.of(function, arg);
                        known.0[result.index()] = function
                            .known_bits_from(inst, function.type_of(result), of_operand)
                            .max();
                    }
                }
            }
            // The first sweep sees nothing yet of what the back edges bring.
            if !flow.has_cycle() || sweep > 0 && !has_grown {
                return known;
            }
        }
        Self(Vec::new())
    }

    /// The known bits of an integer.
    #[inline]
    pub fn of(&self, function: &Function, value: Value) -> KnownBits {
        match (function.definition(value), self.0.get(value.index())) {
            (Definition::Result(_), Some(&max)) => KnownBits::from_max(max),
            (Definition::Parameter(block), Some(&max)) if block != function.entry() => {
                KnownBits::from_max(max)
            }
            _ => function.known_bits(value),
        }
    }
}

/// Bit 63 stands for all above it too.
const ALL: u64 = u64::MAX;

/// The bits of each integer that can change what the function does.
///
/// ```
/// let function = callpipe_ir::Function::parse(
///     "function @f(i64 %p, i32 %x) {
///        %1: i32 = lshr %x, 4
///        store u8 %p, %1
///        return
///      }",
/// )?;
/// let x = function.parameters(function.entry())[1];
/// assert_eq!(callpipe_analysis::DemandedBits::new(&function).of(x), 0xff0);
/// # Ok::<(), callpipe_core::Error>(())
/// ```
pub struct DemandedBits {
    bits: Vec<u64>,
    work: Vec<Value>,
}

impl DemandedBits {
    /// Works back from the effects and the terminators.
    pub fn new(function: &Function) -> Self {
        let flow = function.control_flow();
        let mut demanded = Self {
            bits: vec![0; function.value_bound()],
            work: Vec::new(),
        };
        for &block in function.blocks() {
            if let Some(operand) = function.terminator(block).operand {
                demanded.add(function, operand, ALL);
            }
            for instruction in function.insts(block).map(|inst| &function[inst]) {
                match (instruction.op, instruction.access(), &instruction.args[..]) {
                    _ if instruction.effect() == Effect::Pure => {}
                    (Op::Store, Some(access), &[address, value]) if access.ty.bytes() < 4 => {
                        demanded.add(function, address, ALL);
                        demanded.add(function, value, !(ALL << (access.ty.bytes() * 8)));
                    }
                    (.., args) => args
                        .iter()
                        .for_each(|&arg| demanded.add(function, arg, ALL)),
                }
            }
        }
        while let Some(value) = demanded.work.pop() {
            let bits = demanded.of(value);
            match function.definition(value) {
                Definition::Result(inst) if function[inst].effect() == Effect::Pure => {
                    for (index, &arg) in function[inst].args.iter().enumerate() {
                        let is_wide = [value, arg]
                            .iter()
                            .any(|&each| function.type_of(each) == Type::I128);
                        let bits = if is_wide {
                            ALL
                        } else {
                            of_operand(function, &function[inst], index, bits)
                        };
                        demanded.add(function, arg, bits);
                    }
                }
                Definition::Parameter(block)
                    if let Some(position) = function.parameter_position(block, value) =>
                {
                    for arg in function.incoming(&flow, block, position) {
                        demanded.add(function, arg, bits);
                    }
                }
                _ => {}
            }
        }
        demanded
    }

    /// A mask of the bits of `value` that matter. Bit 63 stands for all above it too.
    pub fn of(&self, value: Value) -> u64 {
        self.bits.get(value.index()).copied().unwrap_or(ALL)
    }

    fn add(&mut self, function: &Function, value: Value, bits: u64) {
        let bits = bits & function.type_of(value).unsigned(-1) as u64;
        if bits & !self.bits[value.index()] != 0 && !function.is_constant(value) {
            self.bits[value.index()] |= bits;
            self.work.push(value);
        }
    }
}

/// The bits of an operand that decide `bits` of the result.
fn of_operand(function: &Function, instruction: &Instruction, index: usize, bits: u64) -> u64 {
    let width = function.type_of(instruction.args[index]).bits();
    let number = match (index, instruction.args.get(1)) {
        (0, Some(&right)) => function.as_number(right),
        _ => None,
    };
    let amount = number
        .and_then(|amount| u32::try_from(amount).ok())
        .filter(|&amount| amount < width);
    let extended_from =
        |width: u32| bits & !(ALL << width) | u64::from(bits >> width != 0) << (width - 1);
    match (instruction.op, amount) {
        // Carries go only upwards.
        (Op::Add | Op::Sub | Op::Mul, _) => ALL >> bits.leading_zeros().min(63),
        (Op::And, _) => bits & number.unwrap_or(-1) as u64,
        (Op::Or | Op::Xor | Op::Copy | Op::Trunc | Op::ZExt, _) => bits,
        (Op::Select, _) if index > 0 => bits,
        (Op::Shl, Some(amount)) => bits >> amount,
        (Op::LShr, Some(amount)) => bits << amount,
        (Op::AShr, Some(amount)) => {
            bits << amount | u64::from(bits >> (width - 1 - amount) != 0) << (width - 1)
        }
        (Op::SExt8, _) => extended_from(8),
        (Op::SExt16, _) => extended_from(16),
        (Op::SExt, _) => extended_from(width),
        _ => ALL,
    }
}
