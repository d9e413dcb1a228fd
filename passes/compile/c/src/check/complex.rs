//! Complex arithmetic (C17 Annex G), rewritten as arithmetic on the two parts.

use super::Checker;
use super::build::Setup;
use crate::builtin::Prototype;
use crate::float::Format;
use crate::operator::BinaryOp::{self, *};
use crate::report::Fallible;
use crate::typed::{ExprId, ExprKind, Intrinsic};
use crate::types::{Class, Type, TypeKind};

/// A real and an imaginary part. A real operand has no imaginary part, not even a zero, which
/// matters beside infinities and negative zeros (C17 G.5).
type Parts = (ExprId, Option<ExprId>);

impl Checker<'_> {
    fn part_type(&self, ty: Type) -> Type {
        if let TypeKind::Complex(basic) = self.unit.types[ty].kind {
            Type::basic(basic)
        } else {
            ty
        }
    }

    pub(super) fn complex(&mut self, real: ExprId, imaginary: ExprId) -> ExprId {
        let ty = self
            .unit
            .types
            .intern(TypeKind::Complex(self.unit.types[self.type_of(real)].basic));
        self.node(ExprKind::Complex(real, imaginary), ty)
    }

    /// The usual arithmetic conversions (C17 6.3.1.8).
    pub(super) fn common_arithmetic(&mut self, one: Type, other: Type) -> Type {
        let parts = (self.part_type(one), self.part_type(other));
        if parts == (one, other) {
            return self.unit.types.common_real(one, other);
        }
        let real = if parts.0 == parts.1 {
            parts.0
        } else {
            self.unit.types.common_real(parts.0, parts.1)
        };
        self.unit
            .types
            .intern(TypeKind::Complex(self.unit.types[real].basic))
    }

    /// Evaluates `value` once, and gives its parts as the real type `to`.
    fn split(&mut self, value: ExprId, to: Type, setup: &mut Setup) -> Parts {
        let (real, imaginary) = match self.unit.exprs[value].kind {
            ExprKind::Complex(real, imaginary) => (
                self.stable(real, setup),
                Some(self.stable(imaginary, setup)),
            ),
            _ if self.class_of(value) != Class::Complex => (self.stable(value, setup), None),
            _ => {
                let (complex, ty) = (
                    self.stable(value, setup),
                    self.part_type(self.type_of(value)),
                );
                let [real, imaginary] = [false, true].map(|is_imaginary| {
                    let part = self.node(
                        ExprKind::Part {
                            complex,
                            is_imaginary,
                        },
                        ty,
                    );
                    self.load(part)
                });
                (real, Some(imaginary))
            }
        };
        (
            self.convert(real, to),
            imaginary.map(|imaginary| self.convert(imaginary, to)),
        )
    }

    fn filled(&mut self, (real, imaginary): Parts) -> (ExprId, ExprId) {
        (
            real,
            imaginary.unwrap_or_else(|| self.number(0, self.type_of(real))),
        )
    }

    pub(super) fn convert_complex(&mut self, value: ExprId, to: Type) -> ExprId {
        if self.unit.types.is_bool(to) {
            let zero = self.int(0);
            let is_nonzero = self.complex_binary(NotEqual, value, zero);
            return self.convert(is_nonzero, to);
        }
        let mut setup = Setup::new();
        let parts = self.split(value, self.part_type(to), &mut setup);
        let (real, imaginary) = self.filled(parts);
        let converted = if self.unit.types.class(to) == Class::Complex {
            self.complex(real, imaginary)
        } else {
            real
        };
        self.after(&setup, converted)
    }

    /// `__real__` or `__imag__`, which give an object if their operand is one.
    pub(super) fn part(&mut self, operand: ExprId, is_imaginary: bool) -> Fallible<ExprId> {
        let ty = self.type_of(operand);
        if self.class_of(operand) == Class::Complex && self.designates(operand) {
            return Ok(self.node(
                ExprKind::Part {
                    complex: operand,
                    is_imaginary,
                },
                self.part_type(ty).with(ty.qualifiers()),
            ));
        }
        if self.class_of(operand) != Class::Complex && !is_imaginary {
            return Ok(operand);
        }
        let (value, mut setup) = (self.value_of(operand)?, Setup::new());
        let parts = self.split(value, self.part_type(self.type_of(value)), &mut setup);
        let (real, imaginary) = self.filled(parts);
        Ok(self.after(&setup, if is_imaginary { imaginary } else { real }))
    }

    /// `-z`, or with `both` false the conjugate `~z`.
    pub(super) fn negate_complex(&mut self, value: ExprId, both: bool) -> ExprId {
        let (ty, mut setup) = (self.type_of(value), Setup::new());
        let parts = self.split(
            value,
            self.unit.types.promoted(self.part_type(ty)),
            &mut setup,
        );
        let (real, imaginary) = self.filled(parts);
        let parts = (
            if both { self.negate(real) } else { real },
            self.negate(imaginary),
        );
        let result = self.join(parts, ty);
        self.after(&setup, result)
    }

    fn join(&mut self, (real, imaginary): (ExprId, ExprId), ty: Type) -> ExprId {
        let (real, imaginary) = (
            self.convert(real, self.part_type(ty)),
            self.convert(imaginary, self.part_type(ty)),
        );
        self.complex(real, imaginary)
    }

    pub(super) fn complex_binary(&mut self, op: BinaryOp, left: ExprId, right: ExprId) -> ExprId {
        let ty = self.common_arithmetic(self.type_of(left), self.type_of(right));
        let (real, mut setup) = (self.unit.types.promoted(self.part_type(ty)), Setup::new());
        let (left, right) = (
            self.split(left, real, &mut setup),
            self.split(right, real, &mut setup),
        );
        let ((a, b), (c, d)) = (self.filled(left), self.filled(right));
        let is_constant = setup.is_empty() && self.in_static_initializer;
        let parts = match (op, left.1, right.1) {
            (Equal | NotEqual, ..) => {
                let (reals, imaginaries) = (self.operate(op, a, c), self.operate(op, b, d));
                let result = self.logical(if op == Equal { And } else { Or }, reals, imaginaries);
                return self.after(&setup, result);
            }
            (Add | Subtract, _, None) => (self.operate(op, a, c), b),
            (Add, None, _) => (self.operate(op, a, c), d),
            (Subtract, None, _) => (self.operate(op, a, c), self.negate(d)),
            (Add | Subtract, ..) => (self.operate(op, a, c), self.operate(op, b, d)),
            (_, _, None) => (self.operate(op, a, c), self.operate(op, b, c)),
            (Multiply, None, _) => (self.operate(op, a, c), self.operate(op, a, d)),
            _ if self.unit.types.class(real) == Class::Float && !is_constant => {
                let mut result = self.call_complex_helper(op, real, [a, b, c, d]);
                if op == Multiply {
                    result = self.multiply_in_line([a, b, c, d], result, &mut setup);
                }
                return self.after(&setup, result);
            }
            (Multiply, ..) => (
                self.products(Subtract, [a, c, b, d]),
                self.products(Add, [a, d, b, c]),
            ),
            _ => {
                let norm = self.products(Add, [c, c, d, d]);
                let (real, imaginary) = (
                    self.products(Add, [a, c, b, d]),
                    self.products(Subtract, [b, c, a, d]),
                );
                (
                    self.operate(Divide, real, norm),
                    self.operate(Divide, imaginary, norm),
                )
            }
        };
        let result = self.join(parts, ty);
        self.after(&setup, result)
    }

    /// `a * b op c * d`.
    fn products(&mut self, op: BinaryOp, [a, b, c, d]: [ExprId; 4]) -> ExprId {
        let (first, second) = (self.operate(Multiply, a, b), self.operate(Multiply, c, d));
        self.operate(op, first, second)
    }

    /// The textbook product, mended by the `careful` one if its real part is a NaN. An infinity is
    /// lost only where both parts are (C17 G.5.1).
    fn multiply_in_line(
        &mut self,
        [a, b, c, d]: [ExprId; 4],
        careful: ExprId,
        setup: &mut Setup,
    ) -> ExprId {
        let ty = self.type_of(a);
        let (real, imaginary) = (self.temporary(ty), self.temporary(ty));
        let parts = [
            self.products(Subtract, [a, c, b, d]),
            self.products(Add, [a, d, b, c]),
        ];
        setup.extend([self.write(real, parts[0]), self.write(imaginary, parts[1])]);

        let mut mending = Setup::new();
        let mended = self.split(careful, ty, &mut mending);
        let mended = self.filled(mended);
        mending.extend([self.write(real, mended.0), self.write(imaginary, mended.1)]);
        let (left, right, done) = (self.read(real), self.read(real), self.int(0));
        let is_nan = self.operate(NotEqual, left, right);
        let seldom = self.intrinsic(Intrinsic::Expect(false), &[is_nan], Type::INT);
        let mending = self.after(&mending, done);
        setup.push(self.choose(seldom, mending, done));

        let (real, imaginary) = (self.read(real), self.read(imaginary));
        self.complex(real, imaginary)
    }

    /// The textbook formulas go wrong on infinities and overflow; the runtime's functions do not.
    fn call_complex_helper(&mut self, op: BinaryOp, real: Type, parts: [ExprId; 4]) -> ExprId {
        let mode = match self.unit.types.format(real) {
            Format::Single => 's',
            Format::Double => 'd',
            Format::Extended => 'x',
            Format::Quad => 't',
        };
        let name = format!("__{}{mode}c3", if op == Multiply { "mul" } else { "div" });
        let helper = self.runtime_function(
            &name,
            Prototype {
                letters: "cxxxx",
                float: self.unit.types[real].basic,
            },
        );
        let ty = self
            .unit
            .types
            .intern(TypeKind::Complex(self.unit.types[real].basic));
        let helper = self.global(helper);
        let (callee, arguments) = (self.address(helper), self.unit.expr_lists.list(&parts));
        self.node(ExprKind::Call(callee, arguments), ty)
    }
}
