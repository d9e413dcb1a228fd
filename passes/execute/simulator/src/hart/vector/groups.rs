//! The register file, the groups of registers that operands are, and which groups are legal.
//!
//! The rules are those of the V specification's "Vector Operands" and "Vector Masking".

use callpipe_riscv::isa::vector::{
    Across, Addressing, Float, Operand, Operation, Row, Shape, UNMASKED, VectorType, WIDEST,
    access_layout,
};

use super::{Task, Vlen};

/// Consecutive registers that hold one vector.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub first: u32,
    /// None, if the instruction has no such vector.
    pub count: u32,
    /// The bits in an element, EEW; 1 in a mask.
    pub width: u32,
    /// Whether the elements take up only a part of one register.
    is_fraction: bool,
}

impl Group {
    pub const MASK: Group = Group::whole(0, 1, 1);

    const fn whole(first: u32, count: u32, width: u32) -> Group {
        Group {
            first,
            count,
            width,
            is_fraction: false,
        }
    }

    /// The group for elements of `width` bits, when each has `ratio` bits of a register.
    #[inline]
    fn sized(first: u32, width: u32, ratio: u32) -> Group {
        let count = width >> ratio.trailing_zeros();
        Group {
            is_fraction: count == 0,
            ..Group::whole(first, count.max(1), width)
        }
    }

    /// The group of the same size that is `index` places further on.
    pub fn field(self, index: u32) -> Group {
        Group {
            first: self.first + index * self.count,
            ..self
        }
    }

    /// A bit for each of the registers of `fields` such groups.
    #[inline]
    pub fn registers(self, fields: u32) -> u64 {
        ((1 << (self.count * fields)) - 1) << self.first
    }

    #[inline]
    fn exists(self, is_mask: bool) -> bool {
        let has_width = is_mask || (8..=WIDEST).contains(&self.width);
        self.count == 0 || has_width && self.count <= 8 && self.first & (self.count - 1) == 0
    }

    /// Whether a result can be written here in element order without harm to `source`.
    #[inline]
    fn may_replace(self, source: Group) -> bool {
        if self.registers(1) & source.registers(1) == 0 || self.width == source.width {
            true
        } else if self.width < source.width {
            self.first == source.first
        } else {
            !source.is_fraction && self.first + self.count == source.first + source.count
        }
    }
}

/// The vectors of an instruction. In a load or store, `result` is the data of the first field, and
/// `first` has the offsets.
#[derive(Clone, Copy)]
pub(super) struct Groups {
    pub result: Group,
    pub first: Group,
    pub second: Group,
    /// How many groups like `result` there are.
    pub fields: u32,
}

impl Groups {
    /// The groups of an instruction under a type, unless that makes it illegal.
    #[inline]
    pub fn of(row: &Row, word: u32, ty: Option<VectorType>) -> Option<Groups> {
        let [vd, vs2, vs1] =
            [Operand::Vd, Operand::Vs2, Operand::Vs1].map(|it| it.extract(word) as u32);
        let none = Group::whole(0, 0, 8);
        let only = |result: Group, first: Group| {
            (result.exists(false) && first.exists(false)).then_some(Groups {
                result,
                first,
                second: none,
                fields: 1,
            })
        };
        let (width, fields) = access_layout(word);
        let groups = match row.operation {
            Operation::Across(Across::CopyWhole(count)) => {
                let width = ty.map_or(8, |ty| ty.width);
                let [to, from] = [vd, vs2].map(|first| Group::whole(first, count.into(), width));
                return only(to, from);
            }
            Operation::Load(how) | Operation::Store(how) => {
                let (data, offsets) = match (how, ty) {
                    (Addressing::Whole, _) => return only(Group::whole(vd, fields, width), none),
                    (_, None) => return None,
                    (Addressing::Mask, _) => (Group::whole(vd, 1, 8), none),
                    (Addressing::Indexed, Some(ty)) => (
                        Group::sized(vd, ty.width, ty.ratio()),
                        Group::sized(vs2, width, ty.ratio()),
                    ),
                    (_, Some(ty)) => (Group::sized(vd, width, ty.ratio()), none),
                };
                let span = data.count * fields;
                let groups = only(data, offsets).filter(|_| span <= 8 && vd + span <= 32)?;
                Groups { fields, ..groups }
            }
            _ => Groups::of_arithmetic(row, [vd, vs2, vs1], ty?)?,
        };
        groups.overlap_legally(row, word).then_some(groups)
    }

    #[inline]
    fn of_arithmetic(row: &Row, numbers: [u32; 3], ty: VectorType) -> Option<Groups> {
        let (shape, ratio) = (row.shape, ty.ratio());
        let widths = shape.widths(ty.width);
        let group = |index: usize, operand| {
            let (first, width) = (numbers[index], widths[index]);
            if !row.has(operand) {
                Group::whole(0, 0, width)
            } else if shape == Shape::Scalar || shape.reduces() && operand != Operand::Vs2 {
                Group::whole(first, 1, width)
            } else {
                Group::sized(first, width, ratio)
            }
        };
        let (result, first, second) = (
            group(0, Operand::Vd),
            group(1, Operand::Vs2),
            group(2, Operand::Vs1),
        );
        let narrowest_float = match row.operation {
            _ if !row.is_float() => WIDEST,
            Operation::Float(Float::ToInteger | Float::TruncateToInteger) => first.width,
            Operation::Float(Float::FromInteger) => result.width,
            _ => ty.width,
        };
        // An eighth of a byte is no mask, though it has one bit.
        let is_mask = |group: Group| group.width == 1 && !matches!(shape, Shape::Extension(_));
        let exist = [result, first, second]
            .iter()
            .all(|it| it.exists(is_mask(*it)));
        (exist && narrowest_float >= 32).then_some(Groups {
            result,
            first,
            second,
            fields: 1,
        })
    }

    #[inline]
    fn overlap_legally(&self, row: &Row, word: u32) -> bool {
        use Across::*;
        let written = self.result.registers(self.fields);
        let spoils_mask = word & UNMASKED == 0 && written & 1 != 0;
        let is_apart = written & (self.first.registers(1) | self.second.registers(1)) == 0;
        match row.operation {
            Operation::Store(_) => true,
            _ if row.shape.reduces() => true,
            Operation::Across(
                SlideUp | PushUp | Gather | Compress | Iota | SetBeforeFirst | SetIncludingFirst
                | SetOnlyFirst,
            ) => is_apart && !spoils_mask,
            _ if spoils_mask && self.result.width > 1 => false,
            _ if is_apart || self.fields > 1 => is_apart,
            _ => self.result.may_replace(self.first) && self.result.may_replace(self.second),
        }
    }
}

impl Task {
    /// Whether it is one of the instructions that cannot be taken up in the middle.
    pub fn must_start_at_zero(&self) -> bool {
        self.row.shape.reduces()
            || matches!(self.row.operation, Operation::Across(_))
                && matches!(
                    self.row.shape,
                    Shape::Logic | Shape::FromMask | Shape::ByMask
                )
    }
}

/// The low `width` bits of a value, extended to 64.
#[inline]
pub(super) fn extend(value: u64, width: u32, is_signed: bool) -> u64 {
    let unused = 64 - width;
    match is_signed {
        true => ((value << unused) as i64 >> unused) as u64,
        false => value << unused >> unused,
    }
}

/// The 32 registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Registers {
    pub bytes: Box<[u8]>,
    /// The bytes in each.
    pub size: usize,
}

impl Registers {
    pub fn new(vlen: Vlen) -> Registers {
        Registers {
            bytes: vec![0; 32 * vlen.bytes()].into(),
            size: vlen.bytes(),
        }
    }

    /// The bytes from the start of a group onwards.
    #[inline]
    pub fn starting_at(&self, group: Group) -> &[u8] {
        &self.bytes[group.first as usize * self.size..]
    }

    #[inline]
    pub fn starting_at_mut(&mut self, group: Group) -> &mut [u8] {
        &mut self.bytes[group.first as usize * self.size..]
    }

    /// Makes `values` the first `count` elements of a group.
    pub fn unpack(&self, group: Group, is_signed: bool, count: usize, values: &mut Vec<u64>) {
        let bytes = self.starting_at(group);
        macro_rules! from {
            ($integer:ty) => {{
                let elements = bytes.as_chunks().0[..count].iter();
                values.extend(elements.map(|&element| <$integer>::from_le_bytes(element) as u64))
            }};
        }
        values.clear();
        match (group.width, is_signed) {
            (1, _) => {
                values.extend((0..count).map(|bit| u64::from(bytes[bit / 8] >> (bit % 8) & 1)))
            }
            (8, false) => from!(u8),
            (8, true) => from!(i8),
            (16, false) => from!(u16),
            (16, true) => from!(i16),
            (32, false) => from!(u32),
            (32, true) => from!(i32),
            _ => from!(u64),
        }
    }

    /// Writes `values` to the first elements of a group.
    pub fn pack(&mut self, group: Group, values: &[u64]) {
        let bytes = self.starting_at_mut(group);
        macro_rules! to {
            ($integer:ty) => {
                for (element, &value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
                    *element = (value as $integer).to_le_bytes();
                }
            };
        }
        match group.width {
            1 => {
                for (byte, bits) in bytes.iter_mut().zip(values.chunks(8)) {
                    let kept = *byte & u8::MAX.unbounded_shl(bits.len() as u32);
                    *byte =
                        kept | (bits.iter().rev()).fold(0, |all, &bit| all << 1 | bit as u8 & 1);
                }
            }
            8 => to!(u8),
            16 => to!(u16),
            32 => to!(u32),
            _ => to!(u64),
        }
    }
}
