//! The intrinsics that concern memory, the stack or whole vectors.

use callpipe_core::Result;
use callpipe_ir::{self as ir, Detail, Instruction, Op, Terminator, Value};

use super::call::Arguments;
use super::memory::Place;
use super::{Body, Parts, Typed};
use crate::read::types::{Scalar, Type};

/// These only tell the optimiser or the debugger something.
///
/// `lifetime.end` is not our `expire`: a slot lives again when its address is next mentioned, and
/// LLVM may have computed an address within it once for several lifetimes.
const HINTS: [&str; 9] = [
    "assume",
    "dbg.",
    "donothing",
    "experimental.noalias.scope.decl",
    "fake.use",
    "invariant.end",
    "lifetime.",
    "var.annotation",
    "x86.sse2.pause",
];

/// The name without the types that end it: `umul.with.overflow` for `umul.with.overflow.i64`.
fn stem(mut name: &str) -> &str {
    while let Some((before, last)) = name.rsplit_once('.')
        && let [b'i' | b'f' | b'p' | b'v', b'0'..=b'9', ..] = last.as_bytes()
    {
        name = before;
    }
    name
}

impl Body<'_, '_> {
    pub(super) fn intrinsic(
        &mut self,
        name: &str,
        ty: Type,
        arguments: &Arguments,
    ) -> Result<Typed> {
        if ty == Type::Void && HINTS.iter().any(|hint| name.starts_with(hint)) {
            return Ok(Typed::void());
        }
        let (stem, values) = (stem(name), &arguments.values[..]);
        let scalars = self.scalars(&ty)?;
        let parts = if let Some(operation) = stem.strip_prefix("vector.reduce.") {
            self.reduce(operation, values)
                .map(|it| Parts::from_iter([it]))
        } else if let Some(operation) = stem.strip_prefix("masked.") {
            self.masked(operation, values)
        } else if let Some(operation) = stem.strip_suffix(".with.overflow") {
            self.with_overflow(operation, values)
        } else if let Some(parts) = self.special(stem, &ty, arguments) {
            Some(parts)
        } else {
            self.in_each_lane(stem, &ty, values)
        };
        let fits = |parts: &Parts| {
            let types = parts.iter().map(|&part| self.builder.type_of(part));
            types.eq(scalars.iter().map(|scalar| scalar.container()))
        };
        match parts.filter(fits) {
            Some(parts) => Ok(Typed { ty, parts }),
            None => Err(self.unsupported(format_args!("the intrinsic `llvm.{name}`, called so,"))),
        }
    }

    fn special(&mut self, stem: &str, ty: &Type, arguments: &Arguments) -> Option<Parts> {
        let values = &arguments.values[..];
        if let "expect"
        | "expect.with.probability"
        | "threadlocal.address"
        | "annotation"
        | "ptr.annotation"
        | "launder.invariant.group"
        | "strip.invariant.group"
        | "ssa.copy"
        | "arithmetic.fence" = stem
        {
            return values.first().map(|value| value.parts.clone());
        }
        let single = |value: &Typed| value.ty.scalar().map(|_| value.parts[0]);
        let args = values.iter().map(single).collect::<Option<Parts>>();
        let args = args.unwrap_or_default();
        let is_zero = |this: &Self, value| this.builder.as_number(value) == Some(0);
        let result = match (stem, &args[..]) {
            ("is.constant", _) => Some(self.builder.number(ir::Type::I32, 0)),
            ("objectsize", &[_, wants_least, ..]) => {
                let unknown = if is_zero(self, wants_least) { -1 } else { 0 };
                Some(self.number(ty.scalar()?, unknown))
            }
            ("invariant.start", _) => Some(self.builder.number(ir::Type::I64, 0)),
            (
                "memcpy" | "memcpy.inline" | "memmove" | "memset" | "memset.inline",
                &[_, _, _, _],
            ) => {
                self.fill(stem, &args, arguments)?;
                None
            }
            ("va_start", &[list]) => self.effect(Op::VaStart, &[list]),
            ("va_end", _) => None,
            ("va_copy", &[to, from]) => {
                (self.builder).copy_memory(to, from, self.unit.machine.va_list_bytes(), 8);
                None
            }
            ("stacksave", []) => Some(self.builder.op(Op::StackSave, &[])),
            ("stackrestore", &[saved]) => self.effect(Op::StackRestore, &[saved]),
            ("frameaddress", &[depth]) if is_zero(self, depth) => {
                Some(self.builder.op(Op::FrameAddress, &[]))
            }
            ("returnaddress", &[depth]) if is_zero(self, depth) => {
                Some(self.builder.op(Op::ReturnAddress, &[]))
            }
            ("sideeffect", []) => self.effect(Op::Endless, &[]),
            ("prefetch", &[address, _, locality, _]) => {
                let locality = self.builder.as_number(locality)? & 3;
                let locality = self.builder.number(ir::Type::I64, locality);
                if self.unit.platform.has_prefetch {
                    self.effect(Op::Prefetch, &[address, locality]);
                }
                None
            }
            ("trap" | "debugtrap" | "ubsantrap", _) => {
                // What follows stays reachable, so that no value loses its definition.
                let [stop, next] = [(); 2].map(|()| self.builder.add_block());
                let always = self.builder.number(ir::Type::I32, 1);
                self.builder
                    .terminate(Terminator::branch(always, stop, next));
                self.builder.switch_to(stop);
                self.builder.terminate(Terminator::trap());
                self.builder.switch_to(next);
                None
            }
            ("ptrmask", &[address, mask]) => Some(self.builder.binary(Op::And, address, mask)),
            ("load.relative", &[table, offset]) => {
                let offset = self.resize(offset, values[1].ty.bits()?, 64, true);
                let entry = self.builder.binary(Op::PtrAdd, table, offset);
                let distance = self.load_scalar(Place::plain(entry, 4), 0, Scalar::Int(32));
                let distance = self.resize(distance, 32, 64, true);
                Some(self.builder.binary(Op::Add, table, distance))
            }
            ("frexp", &[value]) if let Type::Float(float) = values[0].ty => {
                let slot = self.slot(4, 4, None);
                let fraction = self.call_math("frexp", &[value, slot], float);
                let exponent = self.load_scalar(Place::plain(slot, 4), 0, Scalar::Int(32));
                return Some(Parts::from_iter([fraction, exponent]));
            }
            _ => return None,
        };
        Some(Parts::from_iter(result))
    }

    fn effect(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        self.builder.emit(Instruction::new(op, args));
        None
    }

    /// `memcpy`, `memmove` and `memset`.
    fn fill(&mut self, stem: &str, args: &[Value], arguments: &Arguments) -> Option<()> {
        let is_set = stem.starts_with("memset");
        let types = Vec::from_iter(arguments.values.iter().map(|value| &value.ty));
        let (Type::Pointer, Type::Pointer | Type::Int(8), &Type::Int(bits)) =
            (types[0], types[1], types[2])
        else {
            return None;
        };
        let (to, from, count) = (args[0], args[1], self.resize(args[2], bits, 64, false));
        let is_volatile = self.builder.as_number(args[3])? != 0;
        let align = |index: usize| arguments.marks[index].align.unwrap_or(1);
        if stem == "memmove" {
            if is_volatile {
                return None;
            }
            self.call_library("memmove", &[to, from, count], ir::Type::I64);
        } else if is_volatile {
            self.volatile_loop(to, count, |this, index| match is_set {
                true => from,
                false => {
                    let place = this.volatile_byte(from, index);
                    this.load_scalar(place, 0, Scalar::Int(8))
                }
            });
        } else {
            let (op, align) = match is_set {
                true => (Op::MemSet, align(0)),
                false => (Op::MemCopy, align(0).min(align(1))),
            };
            let from = self.builder.resize(from, ir::Type::I64, false);
            (self.builder)
                .emit(Instruction::new(op, &[to, from, count]).with(Detail::Align(align)));
        }
        Some(())
    }

    /// An intrinsic of [`Body::numeric`]. An operand that is no vector serves every lane.
    fn in_each_lane(&mut self, stem: &str, ty: &Type, values: &[Typed]) -> Option<Parts> {
        let count = ty.scalar_count() as usize;
        let fits =
            |it: &Typed| it.ty.lane().scalar().is_some() && [1, count].contains(&it.parts.len());
        if !values.iter().all(fits) {
            return None;
        }
        let (from, to) = (values.first()?.ty.lane().scalar()?, ty.lane().scalar()?);
        let lanes = (0..count).map(|lane| {
            let args = Parts::from_iter(values.iter().map(|it| it.parts[lane % it.parts.len()]));
            self.numeric(stem, from, to, &args)
        });
        lanes.collect()
    }

    fn with_overflow(&mut self, operation: &str, values: &[Typed]) -> Option<Parts> {
        let [left, right] = values else {
            return None;
        };
        let (&Type::Int(bits @ ..=128), true) = (left.ty.lane(), left.ty == right.ty) else {
            return None;
        };
        let (mut results, mut flags) = (Parts::new(), Parts::new());
        for (&a, &b) in left.parts.iter().zip(&right.parts) {
            let (result, has_overflowed) = self.overflowing(operation, bits, a, b)?;
            results.push(result);
            flags.push(has_overflowed);
        }
        results.extend(flags);
        Some(results)
    }

    fn reduce(&mut self, operation: &str, values: &[Typed]) -> Option<Value> {
        let lane = values.last()?.ty.lane();
        if values.iter().any(|value| value.ty.lane() != lane) {
            return None;
        }
        let scalar = lane.scalar()?;
        let mut lanes = values.iter().flat_map(|value| value.parts.iter().copied());
        let first = lanes.next()?;
        lanes.try_fold(first, |a, b| match (operation, scalar) {
            ("add" | "mul" | "and" | "or" | "xor", Scalar::Int(bits)) => {
                Some(self.integer(Op::from_name(operation)?, bits, a, b))
            }
            ("fadd" | "fmul", _) => Some(self.builder.binary(Op::from_name(operation)?, a, b)),
            ("fmax", _) => self.numeric("maxnum", scalar, scalar, &[a, b]),
            ("fmin", _) => self.numeric("minnum", scalar, scalar, &[a, b]),
            _ => self.numeric(operation.trim_start_matches('f'), scalar, scalar, &[a, b]),
        })
    }

    /// Loads and stores under a mask. A lane that is masked off uses a spare slot, and so no branch.
    fn masked(&mut self, operation: &str, values: &[Typed]) -> Option<Parts> {
        // Later versions of LLVM have no operand for the alignment.
        let values = Vec::from_iter(values.iter().filter(|it| it.ty != Type::Int(32)));
        let (addresses, mask, data, is_load) = match (operation, &values[..]) {
            ("load" | "gather", &[addresses, mask, others]) => (addresses, mask, others, true),
            ("store" | "scatter", &[data, addresses, mask]) => (addresses, mask, data, false),
            _ => return None,
        };
        let is_spread = addresses.ty == data.ty.with_lane(Type::Pointer);
        if mask.ty != data.ty.with_lane(Type::Int(1))
            || data.ty.is_bit_vector()
            || !is_spread && addresses.ty != Type::Pointer
        {
            return None;
        }
        let (scalar, spare) = (data.ty.lane().scalar()?, self.slot(16, 16, None));
        let mut loaded = Parts::new();
        for (lane, (&is_on, &given)) in mask.parts.iter().zip(&data.parts).enumerate() {
            let offset = lane as i64 * i64::from(scalar.bits() / 8);
            let address = match is_spread {
                true => addresses.parts[lane],
                false => self.builder.offset(addresses.parts[0], offset),
            };
            let place = Place::plain(self.choose(is_on, address, spare), 1);
            if is_load {
                let value = self.load_scalar(place, 0, scalar);
                loaded.push(self.choose(is_on, value, given));
            } else {
                self.store_scalar(place, 0, scalar, given);
            }
        }
        Some(loaded)
    }
}
