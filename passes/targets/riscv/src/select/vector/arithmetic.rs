//! Arithmetic on lanes, with the forms that widen, narrow or accumulate as they go.

use callpipe_codegen::Register;
use callpipe_codegen::select::Values;
use callpipe_ir::{Lane, LaneOp, Shape, Value, VectorType};

use super::{Extras, Input, Selector, Source, in_lane};

/// The instruction for `op`, and the one for its operands in the other order, if there is any.
fn stems(op: LaneOp) -> (&'static str, Option<&'static str>) {
    use LaneOp::*;
    let commutative = |stem| (stem, Some(stem));
    match op {
        Add => commutative("vadd.v"),
        Sub => ("vsub.v", Some("vrsub.v")),
        Mul => commutative("vmul.v"),
        SMulHigh => commutative("vmulh.v"),
        UMulHigh => commutative("vmulhu.v"),
        And => commutative("vand.v"),
        Or => commutative("vor.v"),
        Xor => commutative("vxor.v"),
        Shl => ("vsll.v", None),
        LShr => ("vsrl.v", None),
        AShr => ("vsra.v", None),
        SMin => commutative("vmin.v"),
        SMax => commutative("vmax.v"),
        UMin => commutative("vminu.v"),
        UMax => commutative("vmaxu.v"),
        SAddSat => commutative("vsadd.v"),
        UAddSat => commutative("vsaddu.v"),
        SSubSat => ("vssub.v", None),
        USubSat => ("vssubu.v", None),
        UAverage => commutative("vaaddu.v"),
        FAdd => commutative("vfadd.v"),
        FSub => ("vfsub.v", Some("vfrsub.v")),
        FMul => commutative("vfmul.v"),
        FDiv => ("vfdiv.v", Some("vfrdiv.v")),
        FCopySign => ("vfsgnj.v", None),
        _ => unreachable!("`{op}` does not have two operands"),
    }
}

/// As many integers of half the width.
fn halved(ty: VectorType) -> VectorType {
    ty.with_lane(Lane::int(ty.lane().bits() / 2))
}

impl Selector<'_> {
    /// An `each` that gives no mask.
    pub(super) fn each(&mut self, op: LaneOp, ty: VectorType, args: &[Value]) -> Register {
        use LaneOp::*;
        let (a, b) = (Source::Value(args[0]), Source::Value(args[args.len() - 1]));
        match op {
            Select => self.choose_lanes(ty, args),
            Trunc => self.narrow(ty, args[0]),
            _ if op.shape() == Shape::Convert => self.convert_lanes(op, ty, args[0]),
            FMulAdd => self.fused_multiply_add(ty, args),
            FNeg | FAbs | FSqrt => {
                let input = Input::from(self.register(args[0]));
                match op {
                    FNeg => self.vector("vfsgnjn.vv", ty, &[input; 2]),
                    FAbs => self.vector("vfsgnjx.vv", ty, &[input; 2]),
                    _ => self.vector("vfsqrt.v", ty, &[input]),
                }
            }
            Abs => {
                let negated = self.binary("vrsub.v", ty, a, Source::Number(0));
                self.binary("vmax.v", ty, a, Source::Group(negated))
            }
            _ => {
                if let Some(fused) = self.fused(op, ty, args[0], args[1]) {
                    return fused;
                }
                // A reversed form takes only a scalar, which an `i64` on RV32 is too wide to be.
                let swaps = self.is_uniform(a) && self.part_count(ty.lane().scalar()) == 1;
                match stems(op) {
                    (_, Some(reversed)) if swaps => self.binary(reversed, ty, b, a),
                    (stem, _) => self.binary(stem, ty, a, b),
                }
            }
        }
    }

    /// One instruction for `op` and for what made an operand.
    fn fused(&mut self, op: LaneOp, ty: VectorType, a: Value, b: Value) -> Option<Register> {
        use LaneOp::*;
        let orders = &[(a, b), (b, a)][..if op == Sub { 1 } else { 2 }];
        for &(other, made) in orders {
            if let (And, Some(&mask)) = (op, self.masks.get(&made)) {
                return Some(self.merge(ty, mask, Source::Value(other), Source::Number(0)));
            }
            if let (Add | Sub, Some((Mul, factors))) = (op, self.made_for_this(made))
                && !self.is_uniform(Source::Value(other))
            {
                return Some(self.multiply_and(op, ty, [factors[0], factors[1]], other));
            }
        }
        let name = match op {
            Add => "vwadd",
            Sub => "vwsub",
            Mul => "vwmul",
            _ => return None,
        };
        for &(first, second) in orders {
            if let Some((sign, first, second)) = self.halves(first, second) {
                return Some(self.binary(&format!("{name}{sign}.v"), halved(ty), first, second));
            }
        }
        for &(wide, made) in orders {
            if let (Add | Sub, Some((extension @ (SExt | ZExt), narrow))) =
                (op, self.made_for_this(made))
                && self.ir.vector_type_of(narrow[0]) == halved(ty)
                && !self.is_uniform(Source::Value(wide))
            {
                let stem = format!("{name}{}.w", if extension == ZExt { "u" } else { "" });
                let [wide, narrow] = [wide, narrow[0]].map(Source::Value);
                return Some(self.binary(&stem, halved(ty), wide, narrow));
            }
        }
        None
    }

    /// What `value` is the extension of, in lanes of half the width.
    fn half(&self, value: Value, is_signed: bool) -> Option<Source> {
        let (whole, ty) = (Source::Value(value), self.ir.vector_type_of(value));
        let bytes = ty.lane().bytes();
        if let (Some(number), 2..) = (self.lane_number(whole), bytes) {
            let end = 1 << (4 * bytes - u32::from(is_signed));
            let fits = (if is_signed { -end } else { 0 }..end).contains(&number);
            return fits.then(|| Source::Number(in_lane(halved(ty), number.into())));
        }
        let (op, args) = self.made_here(whole)?;
        let extension = if is_signed {
            LaneOp::SExt
        } else {
            LaneOp::ZExt
        };
        (op == extension && self.ir.vector_type_of(args[0]).lane().bytes() * 2 == bytes)
            .then(|| Source::Value(args[0]))
    }

    /// The same for two values that are extended alike, with the `u` that a mnemonic then has.
    fn halves(&self, a: Value, b: Value) -> Option<(&'static str, Source, Source)> {
        if self.is_uniform(Source::Value(a)) {
            return None;
        }
        let both =
            |(sign, is_signed)| Some((sign, self.half(a, is_signed)?, self.half(b, is_signed)?));
        [("u", false), ("", true)].into_iter().find_map(both)
    }

    /// `addend` plus or minus a product of integers.
    fn multiply_and(
        &mut self,
        op: LaneOp,
        ty: VectorType,
        [a, b]: [Value; 2],
        addend: Value,
    ) -> Register {
        match (op, self.halves(a, b).or_else(|| self.halves(b, a))) {
            (LaneOp::Add, Some((sign, a, b))) => {
                let stem = format!("vwmacc{sign}.v");
                self.accumulate(&stem, halved(ty), [Source::Value(addend), a, b])
            }
            (LaneOp::Add, _) => self.multiply_add_lanes(["vmacc.v", "vmadd.v"], ty, [a, b], addend),
            _ => self.multiply_add_lanes(["vnmsac.v", "vnmsub.v"], ty, [a, b], addend),
        }
    }

    fn fused_multiply_add(&mut self, ty: VectorType, args: &[Value]) -> Register {
        let [a, b, addend] =
            [0, 1, 2].map(|index| match self.made_here(Source::Value(args[index])) {
                Some((LaneOp::FNeg, negated)) => (negated[0], true),
                _ => (args[index], false),
            });
        let stems = match (a.1 != b.1, addend.1) {
            (false, false) => ["vfmacc.v", "vfmadd.v"],
            (false, true) => ["vfmsac.v", "vfmsub.v"],
            (true, false) => ["vfnmsac.v", "vfnmsub.v"],
            (true, true) => ["vfnmacc.v", "vfnmadd.v"],
        };
        self.multiply_add_lanes(stems, ty, [a.0, b.0], addend.0)
    }

    /// The first of `stems` overwrites the addend, and the second a factor.
    fn multiply_add_lanes(
        &mut self,
        stems: [&str; 2],
        ty: VectorType,
        mut factors: [Value; 2],
        addend: Value,
    ) -> Register {
        let dies_here = |value: Value| {
            !self.is_uniform(Source::Value(value))
                && self.is_in_this_block(value)
                && self.ir.users(value).len() == 1
        };
        factors.sort_by_key(|&it| (self.is_uniform(Source::Value(it)), !dies_here(it)));
        let [a, b] = factors;
        let is_carried = matches!(
            self.ir.definition(addend),
            callpipe_ir::Definition::Parameter(..)
        );
        match dies_here(a) && !dies_here(addend) && !is_carried {
            true => self.accumulate(stems[1], ty, [a, addend, b].map(Source::Value)),
            false => self.accumulate(stems[0], ty, [addend, a, b].map(Source::Value)),
        }
    }

    /// Takes the operands `vd`, `vs2` and `vs1`, of which the last may be a scalar.
    fn accumulate(&mut self, stem: &str, ty: VectorType, [old, vs2, vs1]: [Source; 3]) -> Register {
        let (mnemonic, vs1) = self.form((stem, ""), vs1, ty);
        let inputs = [vs1, self.group(vs2, ty).into()];
        let extras = Extras {
            mask: None,
            old: Some(self.group(old, ty)),
        };
        self.vector_with(&mnemonic, ty, &inputs, extras)
    }

    /// `each trunc`, which halves the lanes as often as it takes. The first step can also shift.
    fn narrow(&mut self, to: VectorType, value: Value) -> Register {
        let mut ty = self.ir.vector_type_of(value);
        let (mut stem, mut source, mut amount) =
            ("vnsrl.w", Source::Value(value), Source::Number(0));
        if let Some((op @ (LaneOp::LShr | LaneOp::AShr), args)) = self.made_for_this(value)
            && let Some(number @ 0..64) = self.lane_number(Source::Value(args[1]))
        {
            (source, amount) = (Source::Value(args[0]), Source::Number(number));
            stem = if op == LaneOp::AShr { "vnsra.w" } else { stem };
        }
        while ty != to {
            ty = halved(ty);
            source = Source::Group(self.binary(stem, ty, source, amount));
            (stem, amount) = ("vnsrl.w", Source::Number(0));
        }
        self.group(source, to)
    }

    pub(super) fn convert_lanes(&mut self, op: LaneOp, to: VectorType, value: Value) -> Register {
        use LaneOp::*;
        let (from, input) = (self.ir.vector_type_of(value), self.register(value).into());
        let (to_bits, from_bits) = (to.lane().bits(), from.lane().bits());
        let types = match op {
            SExt => return self.vector(&format!("vsext.vf{}", to_bits / from_bits), to, &[input]),
            ZExt => return self.vector(&format!("vzext.vf{}", to_bits / from_bits), to, &[input]),
            SToF => "f.x",
            UToF => "f.xu",
            FToS => "rtz.x.f",
            FToU => "rtz.xu.f",
            _ => "f.f",
        };
        match to_bits.cmp(&from_bits) {
            std::cmp::Ordering::Equal => self.vector(&format!("vfcvt.{types}.v"), to, &[input]),
            std::cmp::Ordering::Less => self.vector(&format!("vfncvt.{types}.w"), to, &[input]),
            _ => self.vector(&format!("vfwcvt.{types}.v"), from, &[input]),
        }
    }
}
