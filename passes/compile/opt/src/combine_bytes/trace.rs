//! Where each byte of an integer comes from.

use callpipe_ir::{Builder, Function, Inst, MemoryType, Op, Type, Value};
use smallvec::SmallVec;

/// Enough for eight bytes that are each extended, shifted, masked and joined.
const MOST_STEPS: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Byte {
    Zero,
    /// A byte of a value, counted from its low end.
    Of(Value, u8),
}

pub type Bytes = [Byte; 8];

/// Follows bytes back through the instructions that only move them.
pub struct Trace<'a> {
    function: &'a Function,
    /// The instructions that it has looked through, each before its operands.
    pub steps: SmallVec<[Inst; 16]>,
    budget: usize,
}

impl<'a> Trace<'a> {
    pub fn new(function: &'a Function) -> Self {
        Self {
            function,
            steps: SmallVec::new(),
            budget: MOST_STEPS,
        }
    }

    /// The bytes of a value of up to 64 bits. Those beyond its type are zero.
    pub fn bytes(&mut self, value: Value) -> Bytes {
        let (function, known) = (self.function, self.steps.len());
        let inst = function.defining_inst(value);
        let width = match inst.and_then(|inst| function[inst].access()) {
            Some(access) if matches!(access.ty, MemoryType::U8 | MemoryType::U16) => {
                access.ty.bytes()
            }
            _ => function.type_of(value).bytes(),
        } as usize;
        let own = std::array::from_fn(|index| Byte::Of(value, index as u8));
        let mut bytes = inst
            .and_then(|inst| self.through(inst, own))
            .unwrap_or_else(|| {
                self.steps.truncate(known);
                own
            });
        bytes[width..].fill(Byte::Zero);
        bytes
    }

    /// `own` names the bytes of the result, for those that are not just moved.
    fn through(&mut self, inst: Inst, own: Bytes) -> Option<Bytes> {
        use Op::*;
        let function = self.function;
        let (op, args) = (function[inst].op, &function[inst].args);
        let ty = function.type_of(*args.first()?);
        self.budget = self.budget.checked_sub(1)?;
        if !matches!(ty, Type::I32 | Type::I64) {
            return None;
        }
        self.steps.push(inst);
        let (width, number) = (ty.bytes() as usize, function.as_number(*args.last()?));
        let whole_bytes = |bits: i128| {
            (bits % 8 == 0 && (0..ty.bits().into()).contains(&bits)).then_some(bits as usize / 8)
        };
        let mut bytes = [Byte::Zero; 8];
        match op {
            Or | Xor | Add if number.is_none() => {
                let pairs = self.bytes(args[0]).into_iter().zip(self.bytes(args[1]));
                for (byte, pair) in bytes.iter_mut().zip(pairs) {
                    let ((Byte::Zero, only) | (only, Byte::Zero)) = pair else {
                        return None;
                    };
                    *byte = only;
                }
            }
            Shl | Mul => {
                let bits = match (op, number?) {
                    (Shl, bits) => bits,
                    (_, factor) if factor.count_ones() == 1 => factor.trailing_zeros().into(),
                    _ => return None,
                };
                let by = whole_bytes(bits)?;
                bytes[by..].copy_from_slice(&self.bytes(args[0])[..8 - by]);
            }
            LShr | AShr => {
                let (by, inner) = (whole_bytes(number?)?, self.bytes(args[0]));
                if op == AShr && inner[width - 1] != Byte::Zero {
                    bytes = own;
                }
                bytes[..width - by].copy_from_slice(&inner[by..width]);
            }
            And => {
                let masks = number?.to_le_bytes();
                for (index, inner) in self.bytes(args[0]).into_iter().enumerate() {
                    bytes[index] = match (masks[index], inner) {
                        (0, _) | (_, Byte::Zero) => Byte::Zero,
                        (0xff, _) => inner,
                        _ => own[index],
                    };
                }
            }
            ZExt | Trunc => bytes = self.bytes(args[0]),
            SExt | SExt8 | SExt16 => {
                let kept = match op {
                    SExt8 => 1,
                    SExt16 => 2,
                    _ => width,
                };
                let inner = self.bytes(args[0]);
                if inner[kept - 1] != Byte::Zero {
                    bytes = own;
                }
                bytes[..kept].copy_from_slice(&inner[..kept]);
            }
            ByteSwap => {
                bytes = self.bytes(args[0]);
                bytes[..width].reverse();
            }
            _ => return None,
        }
        Some(bytes)
    }
}

/// Whether consecutive places go down, if they all go up by one or all go down by one.
pub fn is_reversed(places: &[i128]) -> Option<bool> {
    let goes = |step| places.windows(2).all(|pair| pair[1] - pair[0] == step);
    [false, true]
        .into_iter()
        .find(|&down| goes(if down { -1 } else { 1 }))
}

/// Some neighbouring bytes of one value.
pub struct Field {
    pub value: Value,
    /// The lowest of them.
    start: usize,
    bytes: usize,
    pub is_reversed: bool,
}

impl Field {
    /// The field that `bytes` are, in one order or the other.
    pub fn of(bytes: &[Byte]) -> Option<Self> {
        let Byte::Of(value, _) = bytes[0] else {
            return None;
        };
        let place = |&byte: &Byte| match byte {
            Byte::Of(own, index) if own == value => Some(i128::from(index)),
            _ => None,
        };
        let places: SmallVec<[i128; 8]> = bytes.iter().map(place).collect::<Option<_>>()?;
        Some(Self {
            value,
            start: *places.iter().min()? as usize,
            bytes: bytes.len(),
            is_reversed: is_reversed(&places)?,
        })
    }

    /// A value whose low bytes are the field. If it is reversed, the others are zero.
    pub fn extract(&self, builder: &mut Builder) -> Value {
        let mut value = self.value;
        if self.start > 0 {
            value = builder.binary_with(Op::LShr, value, 8 * self.start as u32);
        }
        value = builder.resize(value, super::word_access(self.bytes).ty.value_type(), false);
        match self.is_reversed {
            true => reverse(builder, value, self.bytes),
            false => value,
        }
    }
}

/// The low `bytes` of `value` in reverse order, with zeros above them.
pub fn reverse(builder: &mut Builder, value: Value, bytes: usize) -> Value {
    let swapped = builder.op(Op::ByteSwap, &[value]);
    match builder.type_of(value).bits() - 8 * bytes as u32 {
        0 => swapped,
        spare => builder.binary_with(Op::LShr, swapped, spare),
    }
}

/// Removes those of `insts` that nothing uses. Each must come before its operands.
pub fn remove_unused(function: &mut Function, insts: impl IntoIterator<Item = Inst>) {
    for inst in insts {
        if !function.is_removed(inst)
            && function[inst]
                .result
                .is_some_and(|it| function.users(it).is_empty())
        {
            remove_with_address(function, inst);
        }
    }
}

/// Removes `inst`, and the `ptradd` that only it used.
pub fn remove_with_address(function: &mut Function, inst: Inst) {
    let address = function.defining_inst(function[inst].args[0]);
    function.remove(inst);
    remove_unused(
        function,
        address.filter(|&it| function[it].op == Op::PtrAdd),
    );
}
