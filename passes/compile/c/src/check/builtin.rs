//! Calls of built-in functions, rewritten as ordinary expressions and a few intrinsics.

use callpipe_ir::Op;

use super::Checker;
use super::build::Setup;
use super::conversion::Purpose;
use crate::arithmetic::Basic;
use crate::ast::{self, UnaryOp};
use crate::builtin::{BitCount, Builtin, FloatClass, QuietComparison};
use crate::operator::BinaryOp::{self, *};
use crate::qualifiers::Qualifiers;
use crate::report::Fallible;
use crate::symbol::Symbol;
use crate::typed::{ExprId, GlobalId, Intrinsic};
use crate::types::{Class, Type};

const MAX_FRAME_LEVEL: i128 = 1000;

impl Checker<'_> {
    /// The first `N` arguments, of which there must be at least so many.
    pub(super) fn leading<T: Copy, const N: usize>(
        &self,
        name: Symbol,
        arguments: &[T],
    ) -> Fallible<[T; N]> {
        arguments.first_chunk().copied().ok_or_else(|| {
            self.wrong_argument_count(Some(name), N, false, arguments.len())
                .into()
        })
    }

    /// Exactly `N` arguments, each converted to `ty`.
    fn exactly<const N: usize>(
        &mut self,
        name: Symbol,
        arguments: &[ExprId],
        ty: Option<Type>,
    ) -> Fallible<[ExprId; N]> {
        let Ok(mut values) = <[ExprId; N]>::try_from(arguments) else {
            return Err(self
                .wrong_argument_count(Some(name), N, false, arguments.len())
                .into());
        };
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.convert_for(
                Purpose::Argument(index + 1, Some(name)),
                *value,
                ty.unwrap_or(self.type_of(*value)),
            )?;
        }
        Ok(values)
    }

    pub(super) fn builtin(
        &mut self,
        builtin: Builtin,
        name: Symbol,
        written: &[ast::ExprId],
    ) -> Fallible<ExprId> {
        match builtin {
            Builtin::VaStart | Builtin::VaCopy => {
                return self.start_arguments(builtin, name, written);
            }
            Builtin::ConstantP | Builtin::ClassifyType => {
                return self.query(builtin, name, written);
            }
            Builtin::ObjectSize { is_dynamic } => {
                return self.object_size(name, written, is_dynamic);
            }
            _ => {}
        }
        let arguments = &self.values(written)?[..];
        Ok(match builtin {
            Builtin::Alloca => {
                let [size] = self.exactly(name, arguments, Some(self.unit.types.size_type))?;
                let align = self.size(self.platform.max_align.into());
                self.keep_stack();
                self.intrinsic(Intrinsic::Alloca, &[size, align], self.void_pointer)
            }
            Builtin::AssumeAligned => {
                let [pointer, _] = self.leading(name, arguments)?;
                let pointer = self.cast(pointer, self.void_pointer)?;
                self.keeping_effects(&arguments[1..], pointer)
            }
            Builtin::Complex => match self.exactly(name, arguments, None)? {
                [real, imaginary]
                    if self.class_of(real) == Class::Float
                        && self.type_of(real) == self.type_of(imaginary) =>
                {
                    self.complex(real, imaginary)
                }
                _ => {
                    return self
                        .fail("`__builtin_complex` takes two floating-point numbers of one type");
                }
            },
            Builtin::Expect => {
                let [value, usual] = self.leading(name, arguments)?;
                let value = self.cast(value, Type::basic(Basic::Long))?;
                match self.unit.number(usual) {
                    Some(usual) if self.unit.number(value).is_none() => {
                        self.intrinsic(Intrinsic::Expect(usual != 0), &[value], self.type_of(value))
                    }
                    _ => self.keeping_effects(&[usual], value),
                }
            }
            Builtin::Nothing => {
                let nothing = self.nothing();
                self.keeping_effects(arguments, nothing)
            }
            Builtin::Prefetch => self.prefetch(name, arguments)?,
            Builtin::Identity => self.leading::<_, 1>(name, arguments)?[0],
            Builtin::VaPack | Builtin::VaPackLength => self.argument_pack(builtin, name)?,
            Builtin::Shuffle => self.shuffle(arguments)?,
            Builtin::ShuffleVector => self.shuffle_vector(arguments)?,
            Builtin::Trap => self.intrinsic(Intrinsic::Trap, &[], Type::VOID),
            Builtin::Unreachable => self.intrinsic(Intrinsic::Unreachable, &[], Type::VOID),
            Builtin::Frame(op) => {
                let [level] = self.exactly(name, arguments, None)?;
                let Some(level @ 0..=MAX_FRAME_LEVEL) = self.as_integer(level) else {
                    return self.fail(format!(
                        "`{}` takes a constant from 0 to {MAX_FRAME_LEVEL}",
                        self.name(name)
                    ));
                };
                self.frame_word(op, level)
            }
            Builtin::SetJump => {
                let [buffer] = self.exactly(name, arguments, Some(self.void_pointer))?;
                self.builtin_setjmp(buffer)
            }
            Builtin::LongJump => match self.exactly(name, arguments, None)? {
                [buffer, value] if self.as_integer(value) == Some(1) => {
                    let buffer = self.cast(buffer, self.void_pointer)?;
                    self.builtin_longjmp(buffer)
                }
                _ => return self.fail("the second argument of `__builtin_longjmp` must be 1"),
            },
            Builtin::Bits(count, ty) => {
                let [value] = self.exactly(name, arguments, Some(Type::basic(ty.to_unsigned())))?;
                self.count_bits(count, value, Type::basic(ty))
            }
            Builtin::ByteSwap(bits) => {
                let ty = Type::basic(
                    self.unit
                        .types
                        .model
                        .integer(bits, false)
                        .expect("every target has these widths"),
                );
                let [value] = self.exactly(name, arguments, Some(ty))?;
                let wide = if bits == 16 {
                    Type::basic(Basic::UnsignedInt)
                } else {
                    ty
                };
                let value = self.convert(value, wide);
                let swapped = self.operation(Op::ByteSwap, &[value], wide);
                let swapped = if bits == 16 {
                    self.operate_with(ShiftRight, swapped, 16)
                } else {
                    swapped
                };
                self.convert(swapped, ty)
            }
            Builtin::Overflow { op, stores, ty } => {
                self.overflow(op, stores, ty.map(Type::basic), name, arguments)?
            }
            Builtin::Infinity(ty) => {
                self.float(self.unit.types.model.format(ty).infinity(), Type::basic(ty))
            }
            Builtin::Nan { ty, signalling } => {
                let [text] = self.exactly(name, arguments, None)?;
                let Some(payload) = self.nan_payload(text) else {
                    return self
                        .fail("the payload of a NaN must be a string literal that holds a number");
                };
                self.float(
                    self.unit.types.model.format(ty).nan(payload, signalling),
                    Type::basic(ty),
                )
            }
            Builtin::FloatOperation(op, ty)
                if op != Op::FMulAdd
                    || self
                        .platform
                        .fma_types
                        .contains(&self.unit.types.ir_type(Type::basic(ty))) =>
            {
                let ty = Type::basic(ty);
                match op {
                    Op::FAbs => self
                        .exactly::<1>(name, arguments, Some(ty))
                        .map(|values| self.operation(op, &values, ty))?,
                    Op::FCopySign => self
                        .exactly::<2>(name, arguments, Some(ty))
                        .map(|values| self.operation(op, &values, ty))?,
                    _ => self
                        .exactly::<3>(name, arguments, Some(ty))
                        .map(|values| self.operation(op, &values, ty))?,
                }
            }
            Builtin::Classify(class) => self.classify(class, name, arguments)?,
            Builtin::Quiet(comparison) => match self.exactly(name, arguments, None)? {
                [left, right]
                    if self.class_of(left).is_real() && self.class_of(right).is_real() =>
                {
                    self.compare_quietly(comparison, left, right)
                }
                _ => {
                    return self.fail(format!(
                        "`{}` takes floating-point numbers",
                        self.name(name)
                    ));
                }
            },
            Builtin::Atomic(atomic) => self.atomic(atomic, name, arguments)?,
            _ => self.library_call(name, arguments)?,
        })
    }

    /// The frame address or the return address of the call that is `level` calls out.
    fn frame_word(&mut self, op: Op, level: i128) -> ExprId {
        if level == 0 {
            return self.operation(op, &[], self.void_pointer);
        }
        self.caution(
            "this works only if the callers keep frame pointers, as with `-fno-omit-frame-pointer`",
        );
        let [link, return_address] = self.platform.frame_record;
        let last = (op == Op::ReturnAddress).then_some(return_address);
        let own = self.operation(Op::FrameAddress, &[], self.void_pointer);
        (0..level)
            .map(|_| link)
            .chain(last)
            .fold(own, |frame, index| {
                let word = self.entry(frame, index.into(), self.void_pointer);
                self.load(word)
            })
    }

    /// `value`, after those of `others` that are not constants.
    pub(super) fn keeping_effects(&mut self, others: &[ExprId], value: ExprId) -> ExprId {
        let others: Setup = others
            .iter()
            .copied()
            .filter(|&other| self.unit.number(other).is_none())
            .collect();
        self.after(&others, value)
    }

    /// `__builtin_prefetch(address, is_write, locality)`. No target tells a write from a read.
    fn prefetch(&mut self, name: Symbol, arguments: &[ExprId]) -> Fallible<ExprId> {
        let first = self.leading::<_, 1>(name, arguments)?;
        if !self.platform.has_prefetch {
            let nothing = self.nothing();
            return Ok(self.keeping_effects(arguments, nothing));
        }
        let types = &mut self.unit.types;
        let anything = [Qualifiers::CONST, Qualifiers::VOLATILE]
            .into_iter()
            .fold(Type::VOID, |ty, qualifier| types.qualified(ty, qualifier));
        let pointer = types.pointer_to(anything);
        let [address] = self.exactly(name, &first, Some(pointer))?;
        let locality = arguments.get(2).and_then(|&it| self.as_integer(it));
        let locality = self.size(locality.unwrap_or(3).clamp(0, 3) as u64);
        let hint = self.operation(Op::Prefetch, &[address, locality], Type::VOID);
        Ok(self.keeping_effects(&arguments[1..], hint))
    }

    fn library_call(&mut self, name: Symbol, arguments: &[ExprId]) -> Fallible<ExprId> {
        let name = self.name(name);
        let name = name.trim_start_matches("__builtin_");
        if let ("strlen", &[text]) = (name, arguments)
            && let Some(string) = self.unit.string_literal(text)
        {
            let length = self.unit.lexemes.strings[string]
                .bytes
                .iter()
                .take_while(|&&byte| byte != 0)
                .count();
            return Ok(self.size(length as u64));
        }
        let function = self
            .library_function(name)
            .expect("the table of builtins lists it as the library's");
        if let (Some(signature), &[value]) = (
            self.unit.types.signature(self.unit.globals[function].ty),
            arguments,
        ) && let Some(op) = [
            ("creal", UnaryOp::Real),
            ("cimag", UnaryOp::Imaginary),
            ("conj", UnaryOp::Complement),
        ]
        .into_iter()
        .find_map(|(stem, op)| name.starts_with(stem).then_some(op))
        {
            let value =
                self.convert_for(Purpose::Argument(1, None), value, signature.parameters[0])?;
            return if op == UnaryOp::Complement {
                Ok(self.negate_complex(value, false))
            } else {
                self.part(value, op == UnaryOp::Imaginary)
            };
        }
        if let Some(plain) = name
            .strip_prefix("__")
            .and_then(|it| it.strip_suffix("_chk"))
            && !plain.ends_with("printf")
            && arguments.len() >= 3
        {
            return self.checked_call(function, plain, arguments);
        }
        self.call_global(function, arguments)
    }

    pub(super) fn call_global(
        &mut self,
        function: GlobalId,
        arguments: &[ExprId],
    ) -> Fallible<ExprId> {
        let function = self.global(function);
        let callee = self.address(function);
        self.call_with(callee, arguments)
    }

    /// The builtins that answer a question about an operand without evaluating it.
    fn query(
        &mut self,
        builtin: Builtin,
        name: Symbol,
        written: &[ast::ExprId],
    ) -> Fallible<ExprId> {
        let [operand] = self.leading(name, written)?;
        let value = self.unevaluated(|this| this.value(operand))?;
        Ok(match builtin {
            Builtin::ConstantP => self.int(
                self.unit.number(value).is_some() || self.unit.string_literal(value).is_some(),
            ),
            // The numbers are those of gcc's `typeclass.h`.
            _ => self.int(match self.class_of(value) {
                Class::Void => 0,
                Class::Integer => 1,
                Class::Float => 8,
                Class::Complex => 9,
                Class::Vector => 19,
                Class::Record => 12 + i32::from(self.unit.types.is_union(self.type_of(value))),
                _ => 5,
            }),
        })
    }

    fn nan_payload(&self, text: ExprId) -> Option<u128> {
        let text = self.unit.text(self.unit.string_literal(text)?);
        if text.is_empty() {
            Some(0)
        } else {
            Some(
                crate::lex::literal::integer(text.as_bytes(), self.origin)
                    .ok()?
                    .value
                    .into(),
            )
        }
    }

    fn count_bits(&mut self, count: BitCount, value: ExprId, signed: Type) -> ExprId {
        let (ty, mut setup) = (self.type_of(value), Setup::new());
        let result = match count {
            BitCount::LeadingZeros => self.operation(Op::Clz, &[value], ty),
            BitCount::TrailingZeros => self.operation(Op::Ctz, &[value], ty),
            BitCount::Ones => self.operation(Op::Popcount, &[value], ty),
            BitCount::Parity => {
                let ones = self.operation(Op::Popcount, &[value], ty);
                self.operate_with(BitAnd, ones, 1)
            }
            BitCount::FirstSet => {
                let value = self.stable(value, &mut setup);
                let zeros = self.operation(Op::Ctz, &[value], ty);
                let position = self.operate_with(Add, zeros, 1);
                self.choose(value, position, value)
            }
            // Flip a negative number, drop the sign bit, and count with a one set below the rest.
            BitCount::RedundantSigns => {
                let value = self.convert(value, signed);
                let value = self.stable(value, &mut setup);
                let signs =
                    self.operate_with(ShiftRight, value, self.unit.types[ty].bits as i32 - 1);
                let flipped = self.operate(BitXor, value, signs);
                let flipped = self.convert(flipped, ty);
                let shifted = self.operate_with(ShiftLeft, flipped, 1);
                let marked = self.operate_with(BitOr, shifted, 1);
                self.operation(Op::Clz, &[marked], signed)
            }
        };
        let result = self.convert(result, Type::INT);
        self.after(&setup, result)
    }

    fn overflow(
        &mut self,
        op: BinaryOp,
        stores: bool,
        fixed: Option<Type>,
        name: Symbol,
        arguments: &[ExprId],
    ) -> Fallible<ExprId> {
        let [_, _, result] = self.exactly(name, arguments, None)?;
        let [left, right] = self.exactly(name, &arguments[..2], fixed)?;
        let target = match self.unit.types.pointee(self.type_of(result)) {
            Some(_) if stores => self.pointed_to(result),
            _ if stores => {
                return self.fail(format!(
                    "the last argument of `{}` must point to an integer",
                    self.name(name)
                ));
            }
            _ => {
                let local = self.temporary(self.type_of(result));
                self.local(local)
            }
        };
        let operands = [left, right, target];
        if operands
            .iter()
            .any(|&operand| self.class_of(operand) != Class::Integer)
            || self.unit.types.is_bool(self.type_of(target))
        {
            return self.fail(format!("`{}` works on integers", self.name(name)));
        }
        let is_wide = |&operand: &ExprId| self.unit.types[self.type_of(operand)].size > 8;
        let overflowed = match op == Multiply && operands.iter().any(is_wide) {
            true => self.wide_product(operands),
            false => self.intrinsic(Intrinsic::Overflow(op), &operands, Type::BOOL),
        };
        Ok(if stores {
            overflowed
        } else {
            self.keeping_effects(&[result], overflowed)
        })
    }

    fn compare_quietly(
        &mut self,
        comparison: QuietComparison,
        left: ExprId,
        right: ExprId,
    ) -> ExprId {
        let ty = self
            .unit
            .types
            .common_real(self.type_of(left), self.type_of(right));
        let (ty, mut setup) = (
            if self.unit.types.class(ty) == Class::Float {
                ty
            } else {
                Type::DOUBLE
            },
            Setup::new(),
        );
        let [left, right] = [left, right].map(|operand| {
            let operand = self.convert(operand, ty);
            self.stable(operand, &mut setup)
        });
        let mut result = self.operation(Op::FUnordered, &[left, right], Type::INT);
        if let QuietComparison::Ordered(op) = comparison {
            let (ordered, holds) = (self.not(result), self.operate(op, left, right));
            result = self.logical(And, ordered, holds);
        }
        self.after(&setup, result)
    }

    fn classify(
        &mut self,
        class: FloatClass,
        name: Symbol,
        arguments: &[ExprId],
    ) -> Fallible<ExprId> {
        let value = match class {
            FloatClass::Any => self.exactly::<6>(name, arguments, None)?[5],
            _ => self.exactly::<1>(name, arguments, None)?[0],
        };
        if self.class_of(value) != Class::Float {
            return self.fail(format!(
                "`{}` takes a floating-point number",
                self.name(name)
            ));
        }
        let mut setup = Setup::new();
        let value = self.stable(value, &mut setup);
        let result = if class == FloatClass::Any {
            let [nan, infinite, normal, subnormal, zero] =
                self.exactly(name, &arguments[..5], Some(Type::INT))?;
            let is_zero = self.operate_with(Equal, value, 0);
            let tiny = self.choose(is_zero, zero, subnormal);
            [
                (FloatClass::Normal, normal),
                (FloatClass::Infinite, infinite),
                (FloatClass::Nan, nan),
            ]
            .into_iter()
            .fold(tiny, |rest, (class, answer)| {
                let holds = self.is_in_class(class, value);
                self.choose(holds, answer, rest)
            })
        } else {
            self.is_in_class(class, value)
        };
        Ok(self.after(&setup, result))
    }

    fn is_in_class(&mut self, class: FloatClass, value: ExprId) -> ExprId {
        let ty = self.type_of(value);
        let format = self.unit.types.format(ty);
        let (magnitude, infinity) = (
            self.operation(Op::FAbs, &[value], ty),
            self.float(format.infinity(), ty),
        );
        match class {
            FloatClass::Infinite => self.operate(Equal, magnitude, infinity),
            FloatClass::Finite => {
                self.compare_quietly(QuietComparison::Ordered(Less), magnitude, infinity)
            }
            FloatClass::Normal => {
                let smallest = self.float(format.smallest_normal(), ty);
                let (is_finite, is_large) = (
                    self.is_in_class(FloatClass::Finite, value),
                    self.operate(GreaterEqual, magnitude, smallest),
                );
                self.logical(And, is_finite, is_large)
            }
            FloatClass::SignBit => {
                let one = self.small(1, ty);
                let sign = self.operation(Op::FCopySign, &[one, value], ty);
                self.operate_with(Less, sign, 0)
            }
            FloatClass::InfiniteSign => {
                let negative = self.negate(infinity);
                let (above, below) = (
                    self.operate(Equal, value, infinity),
                    self.operate(Equal, value, negative),
                );
                self.operate(Subtract, above, below)
            }
            FloatClass::Nan | FloatClass::Any => self.operate(NotEqual, value, value),
        }
    }
}
