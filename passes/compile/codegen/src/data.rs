//! Symbols and their data, as assembly.

use callpipe_asm::{Binding, Chunk, SectionName, Value};
use callpipe_core::Name;
use callpipe_ir::{
    Attribute, Contents, Data, Item, Linkage, Position, Symbol, SymbolKind, Visibility,
};

/// The priority of a constructor that the source gives none.
const DEFAULT_PRIORITY: u16 = u16::MAX;

/// Writes symbols into a chunk.
pub struct DataWriter {
    pub pointer_bytes: u8,
    /// Objects up to this size go into `.sdata` and `.sbss`.
    pub small_data: u64,
    pub position: Position,
    /// Whether each object gets a section to itself.
    pub has_own_sections: bool,
}

impl DataWriter {
    /// Emits all that a symbol needs, unless that comes with the code of a function.
    pub fn symbol(&self, name: Name, symbol: &Symbol, out: &mut Chunk) {
        out.origin = symbol.origin;
        match &symbol.contents {
            _ if symbol.linkage == Linkage::InlineOnly => {}
            Contents::Code => self.start_and_exit_calls(name, symbol, out),
            // Code reaches it by its distance, so the linker must not let the loader replace it.
            Contents::Declared
                if self.position.is_movable() && symbol.binds_locally(self.position) =>
            {
                declare(name, symbol, out)
            }
            // Naming an ordinary symbol that is never used could still pull in a library member.
            Contents::Declared if symbol.linkage != Linkage::Weak => {}
            Contents::Declared => declare(name, symbol, out),
            Contents::Alias(other) => {
                declare(name, symbol, out);
                out.alias(name, *other);
            }
            Contents::Data(data) => self.object(name, symbol, data, out),
        }
    }

    fn start_and_exit_calls(&self, name: Name, symbol: &Symbol, out: &mut Chunk) {
        for (array, priority) in [
            (".init_array", symbol.constructor),
            (".fini_array", symbol.destructor),
        ] {
            let section = match priority {
                None => continue,
                Some(DEFAULT_PRIORITY) => array.into(),
                Some(priority) => format!("{array}.{priority:05}"),
            };
            out.section(SectionName::standard(&section));
            out.align(self.pointer_bytes.into());
            out.data(self.pointer_bytes, name);
        }
    }

    fn object(&self, name: Name, symbol: &Symbol, data: &Data, out: &mut Chunk) {
        let size = data.size(self.pointer_bytes.into());
        if let (Linkage::Common, Ok(size)) = (symbol.linkage, size.try_into()) {
            state_visibility(name, symbol, out);
            return out.common(name, size, symbol.align.into());
        }
        let (is_zero, is_small) = (
            data.is_zero(),
            size <= self.small_data && self.small_data > 0,
        );
        // Even a constant is written once, by the loader, if it holds an address that can move.
        let is_relocated = self.position.is_movable()
            && data.0.iter().any(|item| matches!(item, Item::Address(..)));
        let standard = |usual| standard_section(usual, name, self.has_own_sections);
        let section = match (&symbol.section, symbol.kind) {
            (Some(section), SymbolKind::ThreadLocal) => {
                SectionName::for_data(section, true).thread_local()
            }
            (Some(section), kind) => {
                SectionName::for_data(section, kind != SymbolKind::Constant || is_relocated)
            }
            (None, SymbolKind::Constant) if is_relocated => standard(".data.rel.ro"),
            (None, SymbolKind::Constant) => standard(".rodata"),
            (None, SymbolKind::ThreadLocal) => standard(if is_zero { ".tbss" } else { ".tdata" }),
            _ if is_small => standard(if is_zero { ".sbss" } else { ".sdata" }),
            _ => standard(if is_zero { ".bss" } else { ".data" }),
        };
        enter_section(section, symbol, out);
        out.align(symbol.align.into());
        if !name.as_str().starts_with(".L") {
            declare(name, symbol, out);
            out.kind(name, callpipe_asm::SymbolKind::Object);
            out.size(name, size as i64);
        }
        out.label(name);
        if is_zero {
            return out.zeros(size);
        }
        for item in &data.0 {
            self.item(item, out);
        }
    }

    fn item(&self, item: &Item, out: &mut Chunk) {
        // A statement for each number reads best, but takes eight times the memory.
        const MOST_NUMBERS_SHOWN: usize = 4096;
        match *item {
            Item::Numbers { width, ref bytes }
                if width == 1 || bytes.len() / usize::from(width) > MOST_NUMBERS_SHOWN =>
            {
                out.bytes(bytes)
            }
            Item::Numbers { width, ref bytes } => {
                for number in Item::numbers(width, bytes) {
                    out.data(width, number);
                }
            }
            Item::Zeros(count) => out.zeros(count),
            Item::Address(name, offset) => {
                out.data(self.pointer_bytes, Value::address(name, offset))
            }
            Item::Difference { width, plus, minus } => {
                let difference = out.difference(plus, minus);
                out.data(width, difference);
            }
        }
    }
}

/// The section `usual`, or one such as `.data.NAME` that the linker can leave out by itself.
pub fn standard_section(usual: &str, name: Name, is_own: bool) -> SectionName {
    if is_own {
        SectionName::standard(&format!("{usual}.{name}"))
    } else {
        SectionName::standard(usual)
    }
}

/// Goes to the section that is to hold `symbol`.
pub fn enter_section(section: SectionName, symbol: &Symbol, out: &mut Chunk) {
    out.section(match symbol.is(Attribute::Retain) {
        true => section.retained(),
        false => section,
    });
}

/// States who can see a symbol.
pub fn declare(name: Name, symbol: &Symbol, out: &mut Chunk) {
    match symbol.linkage {
        Linkage::Internal => return,
        Linkage::Weak => out.binding(name, Binding::Weak),
        Linkage::External | Linkage::Common | Linkage::InlineOnly => {
            out.binding(name, Binding::Global)
        }
    }
    state_visibility(name, symbol, out);
}

fn state_visibility(name: Name, symbol: &Symbol, out: &mut Chunk) {
    match symbol.visibility {
        Visibility::Default => {}
        Visibility::Hidden => out.visibility(name, callpipe_asm::Visibility::Hidden),
        Visibility::Protected => out.visibility(name, callpipe_asm::Visibility::Protected),
    }
}
