//! Vector loads and stores.

use callpipe_guest::memory::{Memory, MemoryFault};
use callpipe_riscv::isa::vector::Addressing;

use super::{Task, VectorUnit};
use crate::hart::unsigned;

/// One field of one element, on its way between a register and memory.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub element: usize,
    pub address: u64,
    /// Where it is in the register file, and its size, in bytes.
    offset: usize,
    pub size: usize,
}

impl VectorUnit {
    /// The number of elements that an access has.
    pub(super) fn elements(&self, how: Addressing, task: &Task) -> usize {
        let data = task.groups.result;
        match how {
            Addressing::Whole => {
                8 * self.registers.size * data.count as usize / data.width as usize
            }
            Addressing::Mask => self.length.div_ceil(8),
            _ => self.length,
        }
    }

    /// The address and size of the access, if it is a plain copy of some bytes.
    #[inline]
    fn as_copy(&self, how: Addressing, task: &Task) -> Option<(u64, usize)> {
        let is_scattered = matches!(how, Addressing::Strided | Addressing::Indexed);
        let size = self.elements(how, task) * task.groups.result.width as usize / 8;
        (!is_scattered && !task.is_masked() && task.groups.fields == 1 && self.start == 0)
            .then(|| (unsigned(task.xlen, task.scalars[0]), size))
    }

    /// Unpacks the mask and the offsets, for [`VectorUnit::visit`].
    pub(super) fn locate(&mut self, how: Addressing, task: &Task) {
        self.find_active(task, self.elements(how, task));
        if how == Addressing::Indexed {
            let offsets = &mut self.scratch.lanes.first;
            (self.registers).unpack(task.groups.first, false, self.length, offsets);
        }
    }

    /// Shows `visit` the pieces of the active elements in order, until it fails.
    #[inline]
    pub(super) fn visit<E>(
        &mut self,
        how: Addressing,
        task: &Task,
        mut visit: impl FnMut(Piece, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (data, fields, [base, stride]) = (task.groups.result, task.groups.fields, task.scalars);
        let (size, lanes) = (data.width as usize / 8, &self.scratch.lanes);
        for element in (0..self.elements(how, task)).filter(|&index| lanes.is_active(index)) {
            let start = base.wrapping_add(match how {
                Addressing::Indexed => lanes.first[element],
                Addressing::Strided => stride.wrapping_mul(element as u64),
                _ => (element * size) as u64 * u64::from(fields),
            });
            for field in 0..fields {
                let piece = Piece {
                    element,
                    address: unsigned(
                        task.xlen,
                        start.wrapping_add(u64::from(field) * size as u64),
                    ),
                    offset: data.field(field).first as usize * self.registers.size + element * size,
                    size,
                };
                visit(piece, &mut self.registers.bytes[piece.offset..][..size])?;
            }
        }
        Ok(())
    }

    pub(super) fn load(
        &mut self,
        how: Addressing,
        task: &Task,
        memory: &Memory,
    ) -> Result<(), MemoryFault> {
        if let Some((address, size)) = self.as_copy(how, task)
            && let Ok(bytes) = memory.bytes(address, size as u64)
        {
            self.registers.starting_at_mut(task.groups.result)[..size].copy_from_slice(bytes);
            return Ok(());
        }
        self.locate(how, task);
        let bytes = |piece: Piece| memory.bytes(piece.address, piece.size as u64);
        let checked = self.visit(how, task, |piece, _| {
            bytes(piece)
                .map(drop)
                .map_err(|fault| (piece.element, fault))
        });
        match checked {
            Err((element @ 1.., _)) if how == Addressing::FaultOnlyFirst => self.length = element,
            Err((_, fault)) => return Err(fault),
            Ok(()) => {}
        }
        self.visit(how, task, |piece, register| {
            bytes(piece).map(|bytes| register.copy_from_slice(bytes))
        })
    }

    pub(super) fn store(
        &mut self,
        how: Addressing,
        task: &Task,
        memory: &mut Memory,
    ) -> Result<(), MemoryFault> {
        if let Some((address, size)) = self.as_copy(how, task)
            && let Ok(bytes) = memory.bytes_mut(address, size as u64)
        {
            bytes.copy_from_slice(&self.registers.starting_at(task.groups.result)[..size]);
            return Ok(());
        }
        self.locate(how, task);
        self.visit(how, task, |piece, _| {
            memory.bytes_mut(piece.address, piece.size as u64).map(drop)
        })?;
        self.visit(how, task, |piece, register| {
            memory.write(piece.address, register)
        })
    }
}
