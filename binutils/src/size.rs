//! `size`: how much memory the code and the variables take.

use clap::Args;

use crate::{ElfFile, line};

/// The options of `size`.
#[derive(Args)]
pub struct Options {
    /// List every section
    #[arg(short = 'A')]
    lists_sections: bool,
    /// Show three sums, which is the default; constants count as text
    #[arg(short = 'B', overrides_with = "lists_sections")]
    sums: bool,
    /// Add a row for all the files together
    #[arg(short, long)]
    totals: bool,
}

/// A table that grows by a file at a time.
#[derive(Default)]
pub struct Sizes {
    text: String,
    totals: [u128; 3],
}

impl Sizes {
    /// Adds a file.
    pub fn add(&mut self, file: &ElfFile, options: &Options) {
        if options.lists_sections {
            return list_sections(file, &mut self.text);
        }
        if self.text.is_empty() {
            self.text += "   text\t   data\t    bss\t    dec\t    hex\tfilename\n";
        }
        let mut sums = [0; 3];
        for section in file.sections.iter().filter(|section| section.is_loaded()) {
            let column = match section {
                _ if section.is_code() || !section.is_writable() => 0,
                _ if !section.is_zero_filled() => 1,
                _ => 2,
            };
            sums[column] += u128::from(section.size);
            self.totals[column] += u128::from(section.size);
        }
        self.row(sums, file.name);
    }

    fn row(&mut self, [text, data, bss]: [u128; 3], name: &str) {
        let all = text + data + bss;
        line!(
            &mut self.text,
            "{text:7}\t{data:7}\t{bss:7}\t{all:7}\t{all:7x}\t{name}"
        );
    }

    /// The table.
    pub fn finish(mut self, options: &Options) -> String {
        if options.totals && !options.lists_sections {
            self.row(self.totals, "(TOTALS)");
        }
        self.text
    }
}

fn list_sections(file: &ElfFile, out: &mut String) {
    let width = file.contents().map(|(_, it)| it.name.len()).max();
    let width = width.unwrap_or(0).clamp("section".len(), 80);
    line!(out, "{}  :", file.name);
    line!(out, "{:width$} {:>10} {:>12}", "section", "size", "addr");
    let mut total = 0;
    for (_, section) in file.contents() {
        let (name, size, address) = (&section.name, section.size, section.address);
        line!(out, "{name:width$} {size:10} {address:12}");
        total += u128::from(size);
    }
    line!(out, "{:width$} {total:10}\n\n", "Total");
}
