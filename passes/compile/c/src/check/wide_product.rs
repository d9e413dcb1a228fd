//! `__builtin_mul_overflow` with `__int128`, where no wider type could hold the exact product.

use super::Checker;
use super::build::Setup;
use crate::arithmetic::Basic;
use crate::operator::BinaryOp::{And, Divide, Less, Multiply, NotEqual, Or};
use crate::typed::ExprId;
use crate::types::Type;

const SIGNED: Type = Type::basic(Basic::Int128);
const UNSIGNED: Type = Type::basic(Basic::UnsignedInt128);

impl Checker<'_> {
    /// Stores the product in the object `target`, and tells whether that has changed its value.
    pub(super) fn wide_product(&mut self, [left, right, target]: [ExprId; 3]) -> ExprId {
        let mut setup = Setup::new();
        let [left, right] = [left, right].map(|it| self.sign_and_magnitude(it, &mut setup));
        let product = self.operate(Multiply, left.1, right.1);
        let product = self.stable(product, &mut setup);
        let signs_differ = self.operate(NotEqual, left.0, right.0);
        let is_nonzero = self.operate_with(NotEqual, product, 0);
        let is_negative = self.logical(And, signs_differ, is_nonzero);
        let is_negative = self.stable(is_negative, &mut setup);

        let negated = self.negate(product);
        let wrapped = self.choose(is_negative, negated, product);
        let wrapped = self.convert(wrapped, self.unit.types.value_type(self.type_of(target)));
        let stored = self.store(target, wrapped);
        let stored = self.sign_and_magnitude(stored, &mut setup);

        let can_divide = self.operate_with(NotEqual, left.1, 0);
        let quotient = self.operate(Divide, product, left.1);
        let is_inexact = self.operate(NotEqual, quotient, right.1);
        let is_too_large = self.logical(And, can_divide, is_inexact);
        let has_other_sign = self.operate(NotEqual, stored.0, is_negative);
        let has_other_size = self.operate(NotEqual, stored.1, product);
        let is_changed = self.logical(Or, has_other_sign, has_other_size);
        let overflows = self.logical(Or, is_changed, is_too_large);
        let overflows = self.convert(overflows, Type::BOOL);
        self.after(&setup, overflows)
    }

    /// Whether an integer is negative, and its absolute value.
    fn sign_and_magnitude(&mut self, value: ExprId, setup: &mut Setup) -> (ExprId, ExprId) {
        let is_narrow = self.unit.types[self.type_of(value)].size < 16;
        let value = match is_narrow {
            true => self.convert(value, SIGNED),
            false => value,
        };
        let value = self.stable(value, setup);
        let (is_negative, bits) = (
            self.operate_with(Less, value, 0),
            self.convert(value, UNSIGNED),
        );
        let negated = self.negate(bits);
        let magnitude = self.choose(is_negative, negated, bits);
        (is_negative, self.stable(magnitude, setup))
    }
}
