//! Loads from data that never changes.

use callpipe_ir::{Constant, Function, Header, Inst, Item, Op};

use super::instruction::Simpler;

/// Finding an offset means walking the items, so a longer table is left in memory.
const MOST_ITEMS: usize = 256;

pub fn load_of_constant(function: &mut Function, inst: Inst, header: &Header) -> Option<Simpler> {
    let load = &function[inst];
    let ty = load
        .access()
        .filter(|access| load.op == Op::Load && access.is_plain())?
        .ty;
    let Constant::Symbol(name, offset) = function.as_constant(load.args[0])? else {
        return None;
    };
    let data = function.symbol(header, name)?.constant_data()?;

    let pointer = function.pointer_type();
    let (mut offset, size) = (u64::try_from(offset).ok()?, u64::from(ty.bytes()));
    let item = data.0.iter().take(MOST_ITEMS).find(|item| {
        let further = offset.checked_sub(item.size(pointer.bytes()));
        offset = further.unwrap_or(offset);
        further.is_none()
    })?;
    match *item {
        _ if offset + size > item.size(pointer.bytes()) => None,
        Item::Zeros(_) => Some(Simpler::Number(0)),
        Item::Numbers { ref bytes, .. } => {
            let bytes = bytes[offset as usize..][..size as usize].iter().rev();
            Some(Simpler::Number(ty.wrap(
                bytes.fold(0, |number, &byte| number << 8 | i128::from(byte)),
            )))
        }
        Item::Address(name, addend) if ty == pointer.into() => Some(Simpler::Value(
            function.constant(pointer, Constant::Symbol(name, addend)),
        )),
        Item::Address(..) | Item::Difference { .. } => None,
    }
}
