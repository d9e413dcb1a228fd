//! An expression as a machine evaluates it.

use callpipe_ir::{Op, Type, evaluate};

use super::IMMEDIATES;

/// A tree of operations on integers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    /// What gives its value.
    pub source: Source,
    /// `i32` or `i64`.
    pub ty: Type,
    /// Those of an operation.
    pub operands: Vec<Formula>,
}

/// What gives the value of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The low bits of the register with this index.
    Register(usize),
    /// The instruction's constant.
    Immediate,
    /// What the instruction has loaded.
    Loaded,
    /// A number.
    Number(i128),
    /// An operation.
    Operation(Op),
}

/// What a [`Formula`] is evaluated on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs {
    /// The registers.
    pub registers: [u64; 3],
    /// The constant.
    pub immediate: i32,
    /// What was loaded, extended as its type says.
    pub loaded: i64,
}

impl Formula {
    /// Its value, sign-extended.
    pub fn evaluate(&self, inputs: &Inputs) -> i64 {
        let value = match self.source {
            Source::Register(index) => inputs.registers[index].into(),
            Source::Immediate => inputs.immediate.into(),
            Source::Loaded => inputs.loaded.into(),
            Source::Number(number) => number,
            Source::Operation(op) => {
                let (mut args, count) = ([0; 3], self.operands.len());
                for (arg, operand) in args.iter_mut().zip(&self.operands) {
                    *arg = operand.evaluate(inputs).into();
                }
                // Only the arm that a `select` does not take can be without a value.
                evaluate(op, self.operands[count - 1].ty, self.ty, &args[..count]).unwrap_or(0)
            }
        };
        self.ty.wrap(value) as i64
    }

    /// Whether the instruction's bits decide its value.
    pub fn is_constant(&self) -> bool {
        !matches!(self.source, Source::Register(_) | Source::Loaded)
            && self.operands.iter().all(Self::is_constant)
    }

    /// The value of a constant.
    pub fn value_with(&self, immediate: i32) -> i64 {
        self.evaluate(&Inputs {
            immediate,
            ..Inputs::default()
        })
    }

    /// Whether it is a constant that passes `test` whatever `imm` is.
    fn always(&self, test: impl Fn(i64) -> bool) -> bool {
        self.is_constant() && IMMEDIATES.into_iter().all(|it| test(self.value_with(it)))
    }

    fn is_below(&self, limit: u32) -> bool {
        let passes_on = matches!(
            self.source,
            Source::Operation(Op::And | Op::SExt | Op::ZExt | Op::Trunc)
        );
        self.always(|value| (0..limit.into()).contains(&value))
            || passes_on && self.operands.iter().any(|it| it.is_below(limit))
    }

    fn is_never_zero(&self) -> bool {
        self.always(|value| value != 0)
            || self.source == Source::Operation(Op::Or)
                && self.operands.iter().any(Self::is_never_zero)
    }

    /// Fails with an operation that is not seen to have a result, and with what to do about it. The
    /// value matters only where `guard` is not zero.
    pub(super) fn check_defined(&self, guard: Option<&Formula>) -> Result<(), (Op, String)> {
        let Source::Operation(op) = self.source else {
            return Ok(());
        };
        let (last, bits) = (&self.operands[self.operands.len() - 1], self.ty.bits());
        let help = match op {
            Op::Shl | Op::LShr | Op::AShr if !last.is_below(bits) => {
                format!(
                    "keep the count below {bits}, as in `(and rs2 {})`",
                    bits - 1
                )
            }
            Op::Clz | Op::Ctz if !last.is_never_zero() && guard != Some(last) => {
                format!("say what zero gives, as in `(select rs1 ({op} rs1) {bits})`")
            }
            Op::UDiv | Op::URem if !last.is_never_zero() => {
                "divide by a constant, or by `(or rs2 1)`".into()
            }
            Op::SDiv | Op::SRem if !last.always(|value| value != 0 && value != -1) => {
                "divide by a constant other than 0 and -1".into()
            }
            _ => {
                for (index, operand) in self.operands.iter().enumerate() {
                    let is_guarded = op == Op::Select && index == 1;
                    operand.check_defined(if is_guarded {
                        self.operands.first()
                    } else {
                        guard
                    })?;
                }
                return Ok(());
            }
        };
        Err((op, help))
    }
}
