//! The first contents of variables.

use callpipe_core::{Name, Origin, Result};
use callpipe_ir::{Data, Item};

use super::Unit;
use super::cursor::unsupported;
use super::operand::{Operand, Step, steps};
use super::types::Type;

/// What the linker can work out: `plus - minus + number`.
#[derive(Clone, Copy, Default)]
struct Sum {
    plus: Option<Name>,
    minus: Option<Name>,
    number: i128,
}

impl Sum {
    fn add(self, other: Sum) -> Option<Sum> {
        let either = |a: Option<Name>, b| a.zip(b).is_none().then_some(a.or(b));
        Some(Sum {
            plus: either(self.plus, other.plus)?,
            minus: either(self.minus, other.minus)?,
            number: self.number.wrapping_add(other.number),
        })
    }

    fn negated(self) -> Sum {
        Sum {
            plus: self.minus,
            minus: self.plus,
            number: self.number.wrapping_neg(),
        }
    }
}

impl Unit<'_> {
    pub(super) fn data(&self, ty: &Type, value: &Operand, origin: Origin) -> Result<Data> {
        let mut data = Data::default();
        self.append(&mut data, (ty, ty.size()), value, origin)?;
        Ok(data)
    }

    /// Appends `value`, and pads it to `size`.
    fn append(
        &self,
        data: &mut Data,
        (ty, size): (&Type, u64),
        value: &Operand,
        origin: Origin,
    ) -> Result<()> {
        let refused = || unsupported(origin, format_args!("this constant of type `{ty}` in data"));
        let written = match value {
            Operand::Zero | Operand::Undefined => 0,
            Operand::Bytes(bytes) => {
                data.push_numbers(1, bytes);
                bytes.len() as u64
            }
            Operand::List(_) | Operand::Splat(_) if !ty.is_bit_vector() => {
                let mut index = 0;
                while let Some((offset, member)) = ty.member(index) {
                    let value = match value {
                        Operand::List(members) => &members[index as usize],
                        Operand::Splat(lane) => lane,
                        _ => value,
                    };
                    index += 1;
                    let end = ty.member(index).map_or(size, |(next, _)| next);
                    self.append(data, (member, end - offset), value, origin)?;
                }
                if index == 0 { 0 } else { size }
            }
            Operand::Limbs(limbs) => {
                let bytes = limbs.iter().flat_map(|limb| limb.to_le_bytes());
                push_bits(data, bytes, ty.bits().ok_or_else(refused)?)
            }
            _ => {
                let bits = ty.scalar().ok_or_else(refused)?.bits();
                let sum = self.sum(value)?.ok_or_else(refused)?;
                match (sum.plus, sum.minus, bits) {
                    (None, None, _) => push_bits(data, sum.number.to_le_bytes(), bits),
                    (Some(name), None, 64) => {
                        data.0.push(Item::Address(name, sum.number as i64));
                        8
                    }
                    (Some(plus), Some(minus), 32 | 64) if sum.number == 0 => {
                        let width = (bits / 8) as u8;
                        data.0.push(Item::Difference { width, plus, minus });
                        width.into()
                    }
                    _ => return Err(refused()),
                }
            }
        };
        data.push_zeros(size - written);
        Ok(())
    }

    /// The value of a scalar constant, if it has that form. Only the bits of its type count.
    fn sum(&self, value: &Operand) -> Result<Option<Sum>> {
        let number = |number| Sum {
            number,
            ..Sum::default()
        };
        let address = |name| Sum {
            plus: Some(name),
            ..Sum::default()
        };
        Ok(match value {
            Operand::Zero | Operand::Undefined => Some(number(0)),
            Operand::Number(value) => Some(number(*value)),
            Operand::Global(name) => Some(address(self.name(*name)?)),
            Operand::Label(label) => Some(address(self.label(label[0], label[1].text)?)),
            Operand::Cast("trunc" | "bitcast", from) if from.0.scalar().is_some() => {
                self.sum(&from.1)?
            }
            Operand::Cast("ptrtoint" | "inttoptr", from)
                if let Some(bits @ ..=64) = from.0.bits() =>
            {
                match self.sum(&from.1)? {
                    Some(sum) if sum.plus.is_none() && sum.minus.is_none() => {
                        Some(number(sum.number & ((1 << bits) - 1)))
                    }
                    sum if bits == 64 => sum,
                    _ => None,
                }
            }
            Operand::Binary(word @ ("add" | "sub"), operands) => {
                let (left, mut right) = (self.sum(&operands[0])?, self.sum(&operands[1])?);
                if *word == "sub" {
                    right = right.map(Sum::negated);
                }
                left.zip(right).and_then(|(left, right)| left.add(right))
            }
            Operand::Element(element, operands)
                if let [(_, base), indices @ ..] = &operands[..] =>
            {
                let parts = self.sum(base)?.zip(offset(element, indices));
                parts.and_then(|(base, offset)| base.add(number(offset.into())))
            }
            _ => None,
        })
    }
}

/// What a `getelementptr` adds, if all its indices are numbers.
fn offset(element: &Type, indices: &[(Type, Operand)]) -> Option<i64> {
    let numbers = indices.iter().map(|index| match *index {
        (Type::Int(bits @ ..=128), Operand::Number(number)) => {
            Some(number << (128 - bits) >> (128 - bits))
        }
        _ => None,
    });
    let mut steps = steps(element, numbers.clone())?.into_iter().zip(numbers);
    steps.try_fold(0i64, |sum, (step, index)| {
        Some(sum.wrapping_add(match step {
            Step::Field(offset) => offset as i64,
            Step::Scaled(size) => (index? as i64).wrapping_mul(size as i64),
        }))
    })
}

/// Appends the low `bits` of a number, and returns how many bytes they take.
fn push_bits(data: &mut Data, bytes: impl IntoIterator<Item = u8>, bits: u32) -> u64 {
    let count = bits.div_ceil(8);
    let mut bytes = Vec::from_iter(bytes.into_iter().take(count as usize));
    bytes[count as usize - 1] &= 0xff >> (count * 8 - bits);
    data.push_numbers(1 << count.trailing_zeros().min(3), &bytes);
    count.into()
}
