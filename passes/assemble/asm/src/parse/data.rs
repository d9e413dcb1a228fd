//! The directives that place data and padding.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Double, Single};

use super::expression::integer_literal;
use super::operands::{Operands, Parsed};
use crate::layout::MAX_FILE_CONTENTS;
use crate::{InstructionSet, Operation, Value};

/// No alignment above 1 GiB, the size limit of a section.
const MAX_ALIGNMENT_LOG2: i64 = 30;

/// The most that `.fill` may produce from a pattern of several different bytes.
const MAX_PATTERN_BYTES: i64 = 1 << 26;

impl Operands<'_> {
    /// Carries out a data directive, if `directive` is one.
    pub(super) fn data_directive(
        &mut self,
        directive: &[u8],
        instruction_set: &dyn InstructionSet,
    ) -> Option<Parsed<()>> {
        Some(match directive {
            b".word" => self.integers(instruction_set.word_size(), instruction_set),
            b".byte" => self.integers(1, instruction_set),
            b".half" | b".short" | b".hword" | b".value" | b".2byte" => {
                self.integers(2, instruction_set)
            }
            b".long" | b".int" | b".4byte" => self.integers(4, instruction_set),
            b".dword" | b".quad" | b".8byte" => self.integers(8, instruction_set),
            b".octa" => self.list(Self::octaword),
            b".float" | b".single" => self.list(Self::float::<Single>),
            b".double" => self.list(Self::float::<Double>),
            b".string" | b".asciz" => self.strings(&[0]),
            b".ascii" => self.strings(&[]),
            b".zero" | b".space" | b".skip" => {
                self.padding(|count, byte| Operation::Fill { count, byte })
            }
            b".org" => self.padding(|position, byte| Operation::Org { position, byte }),
            b".fill" => self.fill(),
            b".uleb128" => self.leb128(false),
            b".sleb128" => self.leb128(true),
            b".align" => self.align(instruction_set.align_counts_powers()),
            b".p2align" => self.align(true),
            b".balign" => self.align(false),
            _ => return None,
        })
    }

    fn integers(&mut self, size: u8, instruction_set: &dyn InstructionSet) -> Parsed<()> {
        self.list(|operands| {
            let lookup = |suffix: &[u8]| instruction_set.suffixed_relocation(suffix, size);
            let operation = match operands.suffixed_expression(lookup)? {
                (value, Some(kind)) => Operation::Relocated { kind, value },
                (value, None) => Operation::Data { size, value },
            };
            operands.chunk().push(operation);
            Ok(())
        })
    }

    fn leb128(&mut self, is_signed: bool) -> Parsed<()> {
        self.list(|operands| {
            operands.expression().map(|value| {
                operands
                    .chunk()
                    .push(Operation::Leb128 { is_signed, value })
            })
        })
    }

    fn octaword(&mut self) -> Parsed<()> {
        let value = match self.keyword(integer_literal) {
            Some(value) => value,
            None => self.constant()? as u128,
        };
        self.chunk().bytes(&value.to_le_bytes());
        Ok(())
    }

    fn float<F: Float>(&mut self) -> Parsed<()> {
        let rest = self.rest();
        let length = rest
            .iter()
            .position(|byte| !byte.is_ascii_alphanumeric() && !b".+-".contains(byte))
            .unwrap_or(rest.len());
        let text = String::from_utf8_lossy(&rest[..length]).to_ascii_lowercase();
        let value = match text
            .strip_prefix("0f")
            .or(text.strip_prefix("0d"))
            .unwrap_or(&text)
        {
            "nan" => Ok(F::NAN),
            "inf" | "infinity" => Ok(F::INFINITY),
            "-inf" | "-infinity" => Ok(-F::INFINITY),
            number => number.parse(),
        };
        let value = value.map_err(|_| self.error("expected a floating-point number"))?;
        self.advance(length);
        self.chunk()
            .data((F::BITS / 8) as u8, value.to_bits() as i64);
        Ok(())
    }

    fn strings(&mut self, terminator: &[u8]) -> Parsed<()> {
        self.list(|operands| {
            let mut bytes = operands.string()?;
            while operands.peek() == Some(b'"') {
                bytes.extend(operands.string()?);
            }
            bytes.extend(terminator);
            operands.chunk().bytes(&bytes);
            Ok(())
        })
    }

    fn fill_byte(&mut self) -> Parsed<u8> {
        Ok(self.constant_in(-128, 255)? as u8)
    }

    /// padding = expression ("," byte)?
    fn padding(&mut self, operation: fn(Value, u8) -> Operation) -> Parsed<()> {
        let amount = self.expression()?;
        let byte = if self.eat(b',') { self.fill_byte()? } else { 0 };
        self.chunk().push(operation(amount, byte));
        Ok(())
    }

    /// fill = count ("," size ("," value)?)?
    fn fill(&mut self) -> Parsed<()> {
        let start = self.position();
        let count = self.expression()?;
        let size = if self.eat(b',') {
            self.constant_in(0, 8)?
        } else {
            1
        };
        // GNU as takes only the low four bytes of the value, whatever the size.
        let value = if self.eat(b',') {
            u64::from(self.constant()? as u32)
        } else {
            0
        };
        match count.as_constant().map(|count| count.saturating_mul(size)) {
            None if size == 1 => self.chunk().push(Operation::Fill {
                count,
                byte: value as u8,
            }),
            Some(total) if size == 1 || value == 0 => {
                self.chunk().push(Operation::Fill {
                    count: total.into(),
                    byte: value as u8,
                });
            }
            Some(total @ 0..=MAX_PATTERN_BYTES) => {
                if self.chunk().bytes.len() as u64 + total as u64 > MAX_FILE_CONTENTS {
                    return Err(self.error_at(start, "the data of one file is limited to 1 GiB"));
                }
                let pattern = value.to_le_bytes().into_iter().take(size as usize);
                self.chunk()
                    .bytes(&pattern.cycle().take(total as usize).collect::<Vec<_>>());
            }
            _ => {
                return Err(self.error_at(
                    start,
                    "expected a count that is known at this point and fills at most 64 MiB",
                ));
            }
        }
        Ok(())
    }

    /// Takes an alignment in bytes, and gives it as a power of two.
    pub(super) fn alignment_in_bytes(&mut self) -> Parsed<u8> {
        let start = self.position();
        match self.constant_in(0, 1 << MAX_ALIGNMENT_LOG2)?.max(1) {
            bytes if bytes.count_ones() == 1 => Ok(bytes.ilog2() as u8),
            _ => Err(self.error_at(start, "an alignment must be a power of two")),
        }
    }

    /// align = amount ("," fill? ("," most bytes to skip)?)?
    fn align(&mut self, counts_powers: bool) -> Parsed<()> {
        let log2 = if counts_powers {
            self.constant_in(0, MAX_ALIGNMENT_LOG2)? as u8
        } else {
            self.alignment_in_bytes()?
        };
        let fill = if self.eat(b',') && self.peek() != Some(b',') {
            Some(self.fill_byte()?)
        } else {
            None
        };
        let max_skip = if self.eat(b',') {
            self.constant_in(0, u32::MAX.into())? as u32
        } else {
            0
        };
        self.chunk().push(Operation::Align {
            log2,
            fill,
            max_skip: (max_skip != 0).then_some(max_skip),
        });
        Ok(())
    }
}
