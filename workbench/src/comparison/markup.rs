//! The tables as LaTeX and as Markdown, to paste into a paper or a page.

use super::{Comparison, Table};

impl Comparison {
    /// A `tabular` for the means and for each measure, with the rules of the package `booktabs`.
    pub fn to_latex(&self) -> String {
        let mut parts = Vec::new();
        for table in self.tables() {
            let line = |cells: &Vec<String>| {
                let cells = Vec::from_iter(cells.iter().map(|cell| latex(cell)));
                format!("{} \\\\\n", cells.join(" & "))
            };
            parts.push(format!(
                "\\begin{{tabular}}{{l{}}}\n\\toprule\n{}\\midrule\n{}\\bottomrule\n\\end{{tabular}}\n",
                "r".repeat(table[0].len() - 1),
                line(&table[0]),
                String::from_iter(table[1..].iter().map(line)),
            ));
        }
        parts.extend(self.notes().iter().map(|note| latex(note) + "\n"));
        parts.join("\n")
    }

    /// The same as Markdown.
    pub fn to_markdown(&self) -> String {
        let mut parts = Vec::new();
        for table in self.tables() {
            let mut lines = Vec::from_iter(table.iter().map(|cells| {
                let cells = Vec::from_iter(cells.iter().map(|cell| markdown(cell)));
                format!("| {} |\n", cells.join(" | "))
            }));
            lines.insert(1, format!("|---|{}\n", "--:|".repeat(table[0].len() - 1)));
            parts.push(lines.concat());
        }
        parts.extend(self.notes().iter().map(|note| markdown(note) + "\n"));
        parts.join("\n")
    }

    fn tables(&self) -> impl Iterator<Item = Table> {
        let details = self.measures().map(|measure| self.details(measure));
        let all = [self.summary()].into_iter().chain(details);
        all.chain(self.functions()).map(without_empty_columns)
    }
}

fn without_empty_columns(mut table: Table) -> Table {
    for column in (0..table[0].len()).rev() {
        if table.iter().all(|line| line[column].is_empty()) {
            table.iter_mut().for_each(|line| drop(line.remove(column)));
        }
    }
    table
}

fn latex(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', character]),
            // At the start of a line, these would belong to the `\\` before them.
            '[' | ']' => escaped.extend(['{', character, '}']),
            '*' if escaped.is_empty() => escaped += "{*}",
            '-' if text.ends_with('%') => escaped += "$-$",
            '\\' => escaped += "\\textbackslash{}",
            '^' => escaped += "\\textasciicircum{}",
            '~' => escaped += "$\\sim$",
            '±' => escaped += "$\\pm$",
            '<' => escaped += "\\textless{}",
            '>' => escaped += "\\textgreater{}",
            '|' => escaped += "\\textbar{}",
            _ if character.is_control() => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}

fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\`*_[]<>|~&$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() {
            ' '
        } else {
            character
        });
    }
    escaped
}
