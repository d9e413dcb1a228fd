//! `nm`: the symbols, each with a letter for its kind.

use clap::{Args, ValueEnum};
use object::elf;

use crate::file::{ElfFile, Place, Symbol};
use crate::line;

/// The options of `nm`.
#[derive(Args)]
pub struct Options {
    /// Show only the symbols that other files can see
    #[arg(short = 'g', long)]
    extern_only: bool,
    /// Show only the symbols that the file needs from others
    #[arg(short, long)]
    undefined_only: bool,
    /// Show only the symbols that the file defines
    #[arg(short = 'U', long)]
    defined_only: bool,
    /// Show the symbols that the loader sees
    #[arg(short = 'D', long)]
    dynamic: bool,
    /// Sort by address instead of by name
    #[arg(short, short_alias = 'v', long)]
    numeric_sort: bool,
    /// Sort by size, which stands in the place of the address unless -S is given
    #[arg(long)]
    size_sort: bool,
    /// Keep the order of the table
    #[arg(short = 'p', long)]
    no_sort: bool,
    /// Reverse the order
    #[arg(short, long)]
    reverse_sort: bool,
    /// Show sizes too
    #[arg(short = 'S', long)]
    print_size: bool,
    /// Start each line with the file's name
    #[arg(short = 'A', short_alias = 'o', long)]
    pub print_file_name: bool,
    /// The layout of a line
    #[arg(short, long, default_value = "bsd")]
    format: Format,
    /// The same as --format=posix
    #[arg(short = 'P', long)]
    portability: bool,
    /// The same as --format=bsd
    #[arg(short = 'B')]
    bsd: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Bsd,
    Posix,
}

fn letter(symbol: &Symbol, file: &ElfFile) -> char {
    let is_variable = symbol.kind == elf::STT_OBJECT;
    let letter = match (symbol.place, symbol.binding) {
        (Place::Undefined, elf::STB_WEAK) => return if is_variable { 'v' } else { 'w' },
        (Place::Undefined, _) => return 'U',
        _ if symbol.kind == elf::STT_GNU_IFUNC => return 'i',
        (_, elf::STB_WEAK) => return if is_variable { 'V' } else { 'W' },
        (_, elf::STB_GNU_UNIQUE) => return 'u',
        (Place::Common, _) => 'C',
        (Place::Absolute, _) => 'A',
        (Place::Section(index), _) => match &file.sections[index] {
            section if section.is_code() => 'T',
            section if !section.is_loaded() => 'N',
            section if section.is_zero_filled() => 'B',
            section if section.is_writable() => 'D',
            _ => 'R',
        },
    };
    match symbol.binding {
        elf::STB_LOCAL => letter.to_ascii_lowercase(),
        _ => letter,
    }
}

/// The list, or `None` if the file has no table of symbols.
pub fn list(file: &ElfFile, options: &Options) -> Option<String> {
    let kind = match options.dynamic {
        true => elf::SHT_DYNSYM,
        false => elf::SHT_SYMTAB,
    };
    let is_wanted = |symbol: &&Symbol| {
        let is_defined = symbol.place != Place::Undefined;
        !(symbol.is_internal()
            || options.extern_only && symbol.binding == elf::STB_LOCAL
            || options.undefined_only && is_defined
            || options.defined_only && !is_defined
            || options.size_sort && (symbol.size == 0 || !is_defined))
    };
    let all = Some(file.symbols(kind)).filter(|all| !all.is_empty())?;
    let mut symbols = Vec::from_iter(all.iter().filter(is_wanted));
    if !options.no_sort {
        symbols.sort_by_key(|&symbol| {
            let number = match symbol.place {
                Place::Undefined => None,
                _ if options.size_sort => Some(symbol.size),
                _ if options.numeric_sort => Some(symbol.value),
                _ => None,
            };
            (number, &symbol.name)
        });
    }
    if options.reverse_sort {
        symbols.reverse();
    }

    let (mut text, digits) = (String::new(), file.digits());
    let out = &mut text;
    let is_posix = !options.bsd && (options.portability || options.format == Format::Posix);
    for symbol in symbols {
        if options.print_file_name {
            *out += &format!("{}:{}", file.name, if is_posix { " " } else { "" });
        }
        let (letter, size) = (letter(symbol, file), symbol.size);
        let name = format!("{}{}", symbol.name, symbol.version);
        // The value of a common symbol is its alignment, which says less than its size.
        let value = match symbol.place {
            Place::Common => size,
            _ if options.size_sort && !options.print_size => size,
            _ => symbol.value,
        };
        match symbol.place {
            Place::Undefined if is_posix => line!(out, "{name} {letter}         "),
            _ if is_posix && size == 0 => line!(out, "{name} {letter} {value:x} "),
            _ if is_posix => line!(out, "{name} {letter} {value:x} {size:x}"),
            Place::Undefined => line!(out, "{:digits$} {letter} {name}", ""),
            _ if options.print_size && size > 0 => {
                line!(out, "{value:0digits$x} {size:0digits$x} {letter} {name}")
            }
            _ => line!(out, "{value:0digits$x} {letter} {name}"),
        }
    }
    Some(text)
}
