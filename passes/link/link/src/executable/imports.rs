//! Names for the places through which a linked file reaches its libraries. No symbol table has them.

use callpipe_core::Name;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

/// On both targets, and in both of x86-64's layouts.
const STUB_SIZE: u64 = 16;

/// The address of each slot that the loader fills, with a name such as `puts@got`, and that of each
/// stub that jumps through one, with a name such as `puts@plt`. A damaged file has none.
pub fn imported_names(elf: &[u8]) -> Vec<(u64, Name)> {
    read(elf).unwrap_or_default()
}

fn read(elf: &[u8]) -> Option<Vec<(u64, Name)>> {
    let file = object::File::parse(elf).ok()?;
    let symbols = file.dynamic_symbol_table()?;
    let is_in = |name, address: u64| {
        let section = file.section_by_name(name);
        section.is_some_and(|it| address.wrapping_sub(it.address()) < it.size())
    };
    let name_of = |relocation: &object::Relocation| match relocation.target() {
        RelocationTarget::Symbol(index) => symbols.symbol_by_index(index).ok()?.name().ok(),
        _ => None,
    };
    let mut slots = Vec::from_iter(
        file.dynamic_relocations()?
            .map(|(at, it)| (at, name_of(&it))),
    );
    let mut names = Vec::new();

    // The requests for the stubs' slots come last, and the stubs end their section in the same order.
    let stubs = (file.section_by_name(".plt.sec")).or_else(|| file.section_by_name(".plt"));
    if let (Some(stubs), Some(requests)) = (stubs, file.section_by_name(".rela.plt")) {
        let count = requests.size() / if file.is_64() { 24 } else { 12 };
        let first = slots.len().checked_sub(count as usize)?;
        slots[first..].sort_unstable();
        let start = (stubs.address().checked_add(stubs.size())?).checked_sub(count * STUB_SIZE)?;
        for (index, &(_, name)) in (0..).zip(&slots[first..]) {
            let address = start + index * STUB_SIZE;
            names.extend(name.map(|name| (address, Name::new(&format!("{name}@plt")))));
        }
    }
    for (address, name) in slots {
        if is_in(".got", address) || is_in(".got.plt", address) {
            names.extend(name.map(|name| (address, Name::new(&format!("{name}@got")))));
        }
    }
    Some(names)
}
