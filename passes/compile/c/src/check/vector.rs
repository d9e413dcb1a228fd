//! GNU C's vector types. A vector lives in memory like an array, and each operation on one is
//! rewritten as the same operation on each lane.

use super::Checker;
use super::build::Setup;
use crate::arithmetic::Basic;
use crate::ast::{self, UnaryOp};
use crate::attribute::AttributeKind;
use crate::list::List;
use crate::operator::BinaryOp;
use crate::report::Fallible;
use crate::typed::{ExprId, ExprKind, Piece};
use crate::types::{Class, Type, TypeKind};

/// Each operation is as many operations as there are lanes.
const MAX_LANES: i128 = 1024;

impl Checker<'_> {
    /// `base`, or a vector of it if one of `attributes` is `vector_size`.
    #[inline]
    pub(super) fn vectorized(
        &mut self,
        base: Type,
        attributes: List<ast::Attribute>,
    ) -> Fallible<Type> {
        match self.ast.attributes[attributes]
            .iter()
            .find(|attribute| attribute.kind == AttributeKind::VectorSize)
        {
            Some(attribute) => self.vector_type(base, attribute),
            None => Ok(base),
        }
    }

    fn vector_type(&mut self, base: Type, attribute: &ast::Attribute) -> Fallible<Type> {
        let (origin, lane) = (self.origin, self.unit.types[base]);
        self.origin = attribute.origin;
        let (&[size], true) = (
            &self.ast.expr_lists[attribute.arguments],
            lane.class.is_real() && lane.basic != Basic::Bool,
        ) else {
            return self.fail(
                "`vector_size` takes a size in bytes, and applies to an integer or floating type",
            );
        };
        let (size, _) = self.integer_constant(size, "the size of a vector")?;
        let lanes = size / i128::from(lane.size);
        if size.count_ones() != 1 || !(1..=MAX_LANES).contains(&lanes) {
            return self.fail(format!(
                "the number of elements in a vector must be a power of two, at most {MAX_LANES}"
            ));
        }
        self.origin = origin;
        Ok(self
            .unit
            .types
            .intern(TypeKind::Vector(lane.basic, lanes as u16))
            .with(base.qualifiers()))
    }

    /// The type and the number of the lanes.
    fn shape(&self, ty: Type) -> Option<(Type, u64)> {
        if let TypeKind::Vector(lane, count) = self.unit.types[ty].kind {
            Some((Type::basic(lane), count.into()))
        } else {
            None
        }
    }

    /// A pointer to the first lane of a vector, which may be an object or a value.
    pub(super) fn first_lane(&mut self, vector: ExprId) -> ExprId {
        let ty = self.type_of(vector);
        self.address_as(
            vector,
            Type::basic(self.unit.types[ty].basic).with(ty.qualifiers()),
        )
    }

    fn lane(&mut self, vector: ExprId, index: ExprId) -> Fallible<ExprId> {
        let first = self.first_lane(vector);
        let address = self.advance_pointer(BinaryOp::Add, first, index)?;
        let lane = self.pointed_to(address);
        Ok(self.load(lane))
    }

    /// Lane `index` of a vector. A scalar stands for a vector that has it in every lane.
    fn nth_lane(&mut self, operand: ExprId, index: u64) -> Fallible<ExprId> {
        if self.class_of(operand) != Class::Vector {
            return Ok(operand);
        }
        let index = self.size(index);
        self.lane(operand, index)
    }

    /// The vector of type `ty` whose lanes `compute` gives, from `operands` evaluated once.
    fn for_each_lane<const N: usize>(
        &mut self,
        ty: Type,
        operands: [ExprId; N],
        mut compute: impl FnMut(&mut Self, [ExprId; N], u64) -> Fallible<ExprId>,
    ) -> Fallible<ExprId> {
        let ((lane, count), mut setup) = (
            self.shape(ty).expect("the result is a vector"),
            Setup::new(),
        );
        let operands = operands.map(|operand| self.stable(operand, &mut setup));
        let mut pieces = Vec::new();
        for index in 0..count {
            let value = compute(self, operands, index)?;
            pieces.push(Piece {
                offset: index * self.unit.types[lane].size,
                bits: None,
                value: self.convert(value, lane),
            });
        }
        let result = self.literal_value(ty, &pieces);
        Ok(self.after(&setup, result))
    }

    pub(super) fn vector_unary(&mut self, op: UnaryOp, operand: ExprId) -> Fallible<ExprId> {
        self.for_each_lane(
            self.type_of(operand),
            [operand],
            |this, [operand], index| {
                let lane = this.nth_lane(operand, index)?;
                this.apply_unary(op, lane)
            },
        )
    }

    /// A comparison gives a vector of signed integers, each all ones or all zeros.
    pub(super) fn vector_binary(
        &mut self,
        op: BinaryOp,
        left: ExprId,
        right: ExprId,
    ) -> Fallible<ExprId> {
        let (types, one, other) = (&self.unit.types, self.type_of(left), self.type_of(right));
        let (mut ty, partner) = if self.shape(one).is_some() {
            (one, other)
        } else {
            (other, one)
        };
        let (lane, count) = self.shape(ty).expect("an operand is a vector");
        let suits = match self.shape(partner) {
            Some((other_lane, other_count)) => {
                count == other_count
                    && types[lane].size == types[other_lane].size
                    && types.class(lane) == types.class(other_lane)
            }
            None => {
                types.class(partner) == Class::Integer || types.class(partner) == types.class(lane)
            }
        };
        if !suits {
            return Err(self.unsuitable_operands(op, left, right).into());
        }
        if op.is_comparison() {
            let Some(mask) = types.model.integer(types[lane].bits, true) else {
                return Err(self.unsuitable_operands(op, left, right).into());
            };
            ty = self.unit.types.intern(TypeKind::Vector(mask, count as u16));
        }
        self.for_each_lane(ty, [left, right], |this, [left, right], index| {
            let (left, right) = (this.nth_lane(left, index)?, this.nth_lane(right, index)?);
            let (left, right) = (this.convert(left, lane), this.convert(right, lane));
            let result = this.binary(op, left, right)?;
            Ok(if op.is_comparison() {
                this.negate(result)
            } else {
                result
            })
        })
    }

    /// A cast to or from a vector keeps the bits.
    pub(super) fn reinterpret(&mut self, value: ExprId, to: Type) -> Fallible<ExprId> {
        let (types, from) = (&self.unit.types, self.type_of(value));
        if types[from].size != types[to].size
            || [from, to]
                .iter()
                .any(|&ty| !matches!(types.class(ty), Class::Vector | Class::Integer))
        {
            return self.fail(format!(
                "cannot cast `{}` to `{}`: only vectors and integers of one size convert",
                self.spell(from),
                self.spell(to)
            ));
        }
        if types.class(to) == Class::Vector {
            return Ok(self.literal_value(
                to,
                &[Piece {
                    offset: 0,
                    bits: None,
                    value,
                }],
            ));
        }
        let bits = self.unit.types.variant(to, None, true);
        let address = self.address_as(value, bits);
        let object = self.node(ExprKind::Dereference(address), bits);
        Ok(self.load(object))
    }

    /// `__builtin_shuffle`: each lane of the mask picks from one vector, or from two end to end.
    pub(super) fn shuffle(&mut self, arguments: &[ExprId]) -> Fallible<ExprId> {
        let (&[first @ second, mask] | &[first, second, mask]) = arguments else {
            return self.fail("`__builtin_shuffle` takes one or two vectors and a mask");
        };
        let ty = self.type_of(first);
        let count = match (self.shape(ty), self.shape(self.type_of(mask))) {
            (Some((_, count)), Some((index, same)))
                if count == same
                    && self.type_of(second) == ty
                    && self.unit.types.class(index) == Class::Integer =>
            {
                count as i32
            }
            _ => return self.fail(
                "`__builtin_shuffle` takes vectors of one type, and a mask with as many integers",
            ),
        };
        let mut setup = Setup::new();
        let first = self.stable(first, &mut setup);
        let second = if arguments.len() == 2 {
            first
        } else {
            self.stable(second, &mut setup)
        };
        let result = self.for_each_lane(ty, [mask], |this, [mask], index| {
            let choice = this.nth_lane(mask, index)?;
            let choice = this.convert(choice, Type::INT);
            let (is_second, index) = (
                this.operate_with(BinaryOp::BitAnd, choice, count),
                this.operate_with(BinaryOp::BitAnd, choice, count - 1),
            );
            let (first, second) = (this.lane(first, index)?, this.lane(second, index)?);
            Ok(this.choose(is_second, second, first))
        })?;
        Ok(self.after(&setup, result))
    }
}
