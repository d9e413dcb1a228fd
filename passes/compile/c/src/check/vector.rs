//! GNU C's vector types. An operation on them becomes one of the IR's where there is one. The rest,
//! such as a division of integers, are rewritten as the same operation on each lane.

use callpipe_ir::{Lane, LaneOp};

use super::Checker;
use super::build::Setup;
use crate::arithmetic::Basic;
use crate::ast::{self, UnaryOp};
use crate::attribute::AttributeKind;
use crate::list::List;
use crate::operator::BinaryOp;
use crate::report::Fallible;
use crate::typed::{ExprId, ExprKind, Intrinsic, Piece};
use crate::types::{Class, Type, TypeKind};

/// An operation may become as many operations as there are lanes.
const MAX_LANES: i128 = 1024;

/// What `op` does to lanes, if the IR has it.
fn lane_op(op: BinaryOp, is_float: bool, is_signed: bool) -> Option<LaneOp> {
    use LaneOp::*;
    let (float, [signed, unsigned]) = match op {
        BinaryOp::Add => (Some(FAdd), [Add; 2]),
        BinaryOp::Subtract => (Some(FSub), [Sub; 2]),
        BinaryOp::Multiply => (Some(FMul), [Mul; 2]),
        BinaryOp::Divide => return is_float.then_some(FDiv),
        BinaryOp::ShiftLeft => (None, [Shl; 2]),
        BinaryOp::ShiftRight => (None, [AShr, LShr]),
        BinaryOp::Less => (Some(FLt), [SLt, ULt]),
        BinaryOp::Greater => (Some(FGt), [SGt, UGt]),
        BinaryOp::LessEqual => (Some(FLe), [SLe, ULe]),
        BinaryOp::GreaterEqual => (Some(FGe), [SGe, UGe]),
        BinaryOp::Equal => (Some(FEq), [Eq; 2]),
        BinaryOp::NotEqual => (Some(FNe), [Ne; 2]),
        BinaryOp::BitAnd => (None, [And; 2]),
        BinaryOp::BitXor => (None, [Xor; 2]),
        BinaryOp::BitOr => (None, [Or; 2]),
        _ => return None,
    };
    match is_float {
        true => float,
        false => Some(if is_signed { signed } else { unsigned }),
    }
}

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

    /// The lane in the IR of a vector type, if the IR may compute with it. Its operations on vectors
    /// take no heed of the floating-point environment.
    fn ir_lane(&self, ty: Type) -> Option<Lane> {
        let lane = self.unit.types.ir_vector(ty)?.lane();
        (!lane.is_float() || !self.accesses_float_environment()).then_some(lane)
    }

    pub(super) fn vector_unary(&mut self, op: UnaryOp, operand: ExprId) -> Fallible<ExprId> {
        let ty = self.type_of(operand);
        match (op, self.ir_lane(ty).map(Lane::is_float)) {
            (UnaryOp::Plus, _) => return Ok(operand),
            (UnaryOp::Negate, Some(true)) => {
                return Ok(self.intrinsic(Intrinsic::Each(LaneOp::FNeg), &[operand], ty));
            }
            (UnaryOp::Negate, Some(false)) => {
                let zero = self.int(0);
                return self.vector_binary(BinaryOp::Subtract, zero, operand);
            }
            (_, Some(false)) => {
                let ones = self.int(-1);
                return self.vector_binary(BinaryOp::BitXor, operand, ones);
            }
            _ => {}
        }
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
        let whole = self.ir_lane(ty);
        let whole = whole.and_then(|it| lane_op(op, it.is_float(), types[lane].is_signed));
        if op.is_comparison() {
            let Some(mask) = types.model.integer(types[lane].bits, true) else {
                return Err(self.unsuitable_operands(op, left, right).into());
            };
            ty = self.unit.types.intern(TypeKind::Vector(mask, count as u16));
        }
        if let Some(op) = whole {
            let operands = [left, right].map(|operand| match self.class_of(operand) {
                Class::Vector => operand,
                _ => self.convert(operand, lane),
            });
            return Ok(self.intrinsic(Intrinsic::Each(op), &operands, ty));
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

    /// `__builtin_convertvector`: each lane is converted as by a cast.
    pub(super) fn convert_vector(&mut self, vector: ast::ExprId, to: Type) -> Fallible<ExprId> {
        let (origin, vector) = (self.origin, self.value(vector)?);
        self.origin = origin;
        let (from, to) = (self.type_of(vector), self.unit.types.value_type(to));
        match (self.shape(from), self.shape(to)) {
            (Some((_, count)), Some((_, same))) if count == same => self.convert_lanes(vector, to),
            _ => self.fail(format!(
                "`__builtin_convertvector` takes two vector types with as many elements, not `{}` and `{}`",
                self.spell(from),
                self.spell(to)
            )),
        }
    }

    fn convert_lanes(&mut self, vector: ExprId, to: Type) -> Fallible<ExprId> {
        let from = self.type_of(vector);
        let (Some(source), Some(target)) = (self.ir_lane(from), self.ir_lane(to)) else {
            return self.for_each_lane(to, [vector], |this, [vector], index| {
                this.nth_lane(vector, index)
            });
        };
        let [was_signed, is_signed] = [from, to].map(|ty| self.unit.types[ty].is_signed);
        let op = match (source.is_float(), target.is_float()) {
            _ if source == target => return self.reinterpret(vector, to),
            (true, true) => LaneOp::FConvert,
            (false, false) if source.bits() > target.bits() => LaneOp::Trunc,
            (false, false) if was_signed => LaneOp::SExt,
            (false, false) => LaneOp::ZExt,
            // The IR converts only between floats and integers of at least 32 bits.
            _ if source.bits().min(target.bits()) < 32 => {
                let (_, count) = self.shape(to).expect("it is a vector");
                let ints = (self.unit.types).intern(TypeKind::Vector(Basic::Int, count as u16));
                let ints = self.convert_lanes(vector, ints)?;
                return self.convert_lanes(ints, to);
            }
            (false, true) if was_signed => LaneOp::SToF,
            (false, true) => LaneOp::UToF,
            (true, false) if is_signed => LaneOp::FToS,
            (true, false) => LaneOp::FToU,
        };
        Ok(self.intrinsic(Intrinsic::Each(op), &[vector], to))
    }

    /// `__builtin_shufflevector`: constants pick from two vectors end to end, and -1 picks anything.
    pub(super) fn shuffle_vector(&mut self, arguments: &[ExprId]) -> Fallible<ExprId> {
        let shape = |index: usize| self.shape(self.type_of(*arguments.get(index)?));
        let (lane, total) = match (shape(0), shape(1)) {
            (Some((lane, one)), Some((same, other))) if lane == same => (lane, one + other),
            _ => {
                return self.fail(
                    "`__builtin_shufflevector` takes two vectors with elements of one type, and indices",
                );
            }
        };
        let count = arguments.len() - 2;
        if !count.is_power_of_two() || count as i128 > MAX_LANES {
            return self.fail(format!(
                "the number of indices must be a power of two, at most {MAX_LANES}"
            ));
        }
        let pick = |&index: &ExprId| match self.as_integer(index)? {
            -1 => Some(0),
            index => u64::try_from(index).ok().filter(|&index| index < total),
        };
        let Some(picks) = arguments[2..].iter().map(pick).collect::<Option<Vec<_>>>() else {
            return self.fail(format!(
                "each index must be an integer constant from -1 to {}",
                total - 1
            ));
        };
        let lane = self.unit.types[lane].basic;
        let ty = self.unit.types.intern(TypeKind::Vector(lane, count as u16));
        self.pick_lanes(ty, [arguments[0], arguments[1]], &picks)
    }

    /// The vector of type `ty` with the lanes that `picks` numbers, of two vectors end to end.
    fn pick_lanes(&mut self, ty: Type, vectors: [ExprId; 2], picks: &[u64]) -> Fallible<ExprId> {
        let [first, second] = vectors.map(|it| self.unit.types.ir_vector(self.type_of(it)));
        if first.is_some() && first == second {
            let mut arguments = vectors.to_vec();
            arguments.extend(picks.iter().map(|&pick| self.size(pick)));
            return Ok(self.intrinsic(Intrinsic::Shuffle, &arguments, ty));
        }
        let (_, count) = self
            .shape(self.type_of(vectors[0]))
            .expect("it is a vector");
        self.for_each_lane(ty, vectors, |this, [first, second], index| {
            match picks[index as usize] {
                pick if pick < count => this.nth_lane(first, pick),
                pick => this.nth_lane(second, pick - count),
            }
        })
    }

    /// The lanes of a compound literal that lists a constant for each.
    fn constant_lanes(&self, vector: ExprId) -> Option<Vec<i128>> {
        let ExprKind::Load(object) = self.unit.exprs[vector].kind else {
            return None;
        };
        let ExprKind::Literal(_, pieces) = self.unit.exprs[object].kind else {
            return None;
        };
        let ((lane, count), pieces) =
            (self.shape(self.type_of(vector))?, &self.unit.pieces[pieces]);
        let is_lane = |piece: &Piece| self.type_of(piece.value) == lane;
        if pieces.len() as u64 != count || !pieces.iter().all(is_lane) {
            return None;
        }
        pieces.iter().map(|it| self.unit.number(it.value)).collect()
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
        if let Some(picks) = self.constant_lanes(mask) {
            let picks = Vec::from_iter(picks.iter().map(|&it| it as u64 % (2 * count as u64)));
            let result = self.pick_lanes(ty, [first, second], &picks)?;
            return Ok(self.after(&setup, result));
        }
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
