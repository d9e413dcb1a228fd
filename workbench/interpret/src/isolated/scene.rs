//! The inputs of a run: those that are given, and those that are made up when first needed.

use callpipe_ir::{Constant, Definition, Function, MemoryType, Op, Type, Value, evaluate};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Pair, Provenance, Side, Storage};

/// Where made-up pointers point. They are few and close together, so that they often overlap.
const HEAP: i128 = 0x10_0000;

/// A value at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Number {
    /// In the form of [`Constant::Number`].
    pub bits: i128,
    /// Whether it is poison.
    pub is_poison: bool,
    /// The undefined bits, as in a [`Datum`](crate::datum::Datum).
    pub(super) undefined: i64,
    /// Whether it is a NaN that arithmetic made, whose sign and payload the IR leaves open.
    pub(super) is_any_nan: bool,
    pub(super) provenance: Option<Provenance>,
}

impl Number {
    /// A number, or poison.
    pub fn new(bits: i128, is_poison: bool) -> Self {
        Self {
            bits,
            is_poison,
            ..Self::default()
        }
    }

    pub(super) fn undefined() -> Self {
        Self {
            undefined: -1,
            ..Self::default()
        }
    }

    pub(super) fn is_defined(&self) -> bool {
        !self.is_poison && self.undefined == 0
    }
}

pub(super) fn is_nan(ty: Type, bits: i128) -> bool {
    ty.is_float() && evaluate(Op::FUnordered, ty, Type::I32, &[bits, bits]) == Some(1)
}

/// All that a function can learn from outside. Events are numbered from 1, in the order in which
/// they happen.
#[derive(Clone)]
pub struct Scene {
    /// By position.
    pub arguments: FxHashMap<usize, Number>,
    /// The address of each object.
    pub addresses: Vec<u64>,
    /// The byte at an address after an event, or for 0 at the start.
    pub memory: FxHashMap<(usize, u64), u8>,
    /// The result of each event.
    pub results: FxHashMap<usize, Number>,
    /// The result of each [query](super::Role::Query), by its operands.
    pub answers: FxHashMap<Vec<i128>, i128>,
    random: fastrand::Rng,
    /// The numbers that the functions mention.
    constants: Vec<i128>,
    /// By [`Side`], the values from which addresses are derived.
    pointers: [FxHashSet<Value>; 2],
}

impl Scene {
    /// A scene in which nothing is given.
    pub fn new(pair: &Pair) -> Self {
        let numbers = pair
            .functions
            .iter()
            .flat_map(Function::constants)
            .filter_map(|(_, constant)| match constant {
                Constant::Number(number) => Some(number),
                _ => None,
            });
        Self {
            arguments: FxHashMap::default(),
            addresses: pair.objects.iter().map(|object| object.base).collect(),
            memory: FxHashMap::default(),
            results: FxHashMap::default(),
            answers: FxHashMap::default(),
            random: fastrand::Rng::with_seed(0),
            constants: numbers.chain([0]).collect(),
            pointers: pair.functions.each_ref().map(pointers_of),
        }
    }

    /// The same, making up other values.
    #[must_use]
    pub fn with_seed(&self, seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            ..self.clone()
        }
    }

    /// The object that holds `address`, or that it points just past.
    pub(super) fn object_at(&self, pair: &Pair, address: u64) -> Option<usize> {
        let index = pair
            .objects
            .partition_point(|object| object.base <= address)
            .checked_sub(1)?;
        let offset = address.checked_sub(self.addresses[index])?;
        (offset <= pair.objects[index].size.unwrap_or(Pair::PLAY / 2)).then_some(index)
    }

    /// A number for `value`: at a boundary, small, or random.
    pub(super) fn make_up(
        &mut self,
        pair: &Pair,
        side: Side,
        value: Value,
        ty: MemoryType,
    ) -> i128 {
        let (random, whole) = (&mut self.random, ty.value_type());
        let sign = 1i128 << (8 * ty.bytes() - 1);
        let is_pointer =
            ty == pair.pointer_type().into() && self.pointers[side as usize].contains(&value);
        let global = random.usize(..pair.objects.len().max(1));
        let is_global = pair
            .objects
            .get(global)
            .is_some_and(|it| matches!(it.storage, Storage::Global) && it.size.is_some());
        let number = match random.u8(..16) {
            0 if is_pointer => 0,
            1 if is_pointer && is_global => self.addresses[global].into(),
            _ if is_pointer && random.bool() => HEAP + 8 * random.i128(0..3),
            _ if is_pointer => HEAP + 0x1000 * random.i128(1..64),
            0..=2 => self.constants[random.usize(..self.constants.len())]
                .wrapping_add(random.i128(-1..=1)),
            3 if whole.is_float() && whole == Type::F80 => 0,
            3 => random.i128(..),
            _ if whole.is_float() => {
                let special = [
                    0.0,
                    -0.0,
                    1.0,
                    -1.0,
                    0.1,
                    f64::NAN,
                    f64::INFINITY,
                    -f64::INFINITY,
                    f64::MAX,
                    5e-324,
                ];
                let float = if random.bool() {
                    special[random.usize(..special.len())]
                } else {
                    random.f64() * 16.0 - 8.0
                };
                evaluate(Op::FConvert, Type::F64, whole, &[float.to_bits().into()])
                    .expect("it converts")
            }
            4 | 5 => sign.wrapping_add(random.i128(-2..=1)),
            6 => (1i128 << random.u32(..8 * ty.bytes())).wrapping_sub(random.i128(0..=1)),
            7..=10 => random.i128(-1..=1),
            _ => random.i128(0..12),
        };
        ty.wrap(number)
    }
}

fn pointers_of(function: &Function) -> FxHashSet<Value> {
    let (mut work, mut sources) = (Vec::new(), FxHashMap::<Value, Vec<Value>>::default());
    for inst in function.all_insts() {
        let instruction = &function[inst];
        let (args, result) = (&instruction.args[..], instruction.result);
        match (instruction.op, result) {
            (Op::MemCopy, _) => work.extend(&args[..2]),
            (Op::MemSet, _) => work.push(args[0]),
            (Op::Copy | Op::Opaque | Op::PtrAdd, Some(result)) => {
                sources.entry(result).or_default().push(args[0])
            }
            (Op::Select, Some(result)) => sources.entry(result).or_default().extend(&args[1..]),
            _ => work.extend(instruction.access().map(|_| args[0])),
        }
    }
    for edge in function
        .blocks()
        .iter()
        .flat_map(|&block| &function.terminator(block).edges)
    {
        for (&parameter, &arg) in function.parameters(edge.block).iter().zip(&edge.args) {
            sources.entry(parameter).or_default().push(arg);
        }
    }
    let mut pointers = FxHashSet::default();
    while let Some(value) = work.pop() {
        if !matches!(function.definition(value), Definition::Constant(_)) && pointers.insert(value)
        {
            work.extend(sources.remove(&value).unwrap_or_default());
        }
    }
    pointers
}
