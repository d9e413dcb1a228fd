//! Reads `table.txt`, which is done only once a program names something that may be in it.
//!
//! A row has a name, a lane, a signature and a definition; or a name, `=` and an earlier or later
//! name. One row stands for a family:
//!
//! | Written | Means |
//! |---|---|
//! | `{a,b}` | A row for each choice. All such lists in a row move together, and `{}` repeats the first |
//! | `<a,b>` | The same, independently of those |
//! | `_mm*_` | `_mm_` and `_mm256_`, in which `@` is `128` and `256` |
//! | `[sse3 avx]` | The extension that the following rows need, and that which their wide forms do |
//!
//! Vector operands are seen as lanes of the row's type. In a signature:
//!
//! | Type | Is |
//! |---|---|
//! | `F D I` | `__m128`, `__m128d` and `__m128i`, or their wide forms for a name with `_mm256` |
//! | `V`, `S` | The one of those that has the row's lanes, and one such lane |
//! | `f d i v`, `M` | The same in 16 bytes always, and `__m64` |
//! | `i32`, `u8`, `f64`, `4*S` | Scalars, and several |
//! | `ptr`, `out` | A pointer to anything that is read, or written |
//! | `#3`, `#lanes`, `scale` | A constant of 3 bits, of a bit for each lane, and one of 1, 2, 4 and 8 |
//! | `extension`, `vendor` | A string that [`cpu`] knows |

use std::sync::LazyLock;

use callpipe_ir::{Intrinsic, IntrinsicType as Ty, Lane, VectorType};
use rustc_hash::FxHashMap;

use super::cpu;
use crate::features::Feature;

pub struct Row {
    pub name: String,
    pub feature: Option<Feature>,
    /// The other columns.
    rest: String,
}

pub struct Table {
    pub rows: Vec<Row>,
    numbers: FxHashMap<Box<[u8]>, u16>,
}

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table::read(include_str!("table.txt")));

/// `text` for each choice of the lists between `open` and `close`.
fn choices(text: &str, open: char, close: char) -> Vec<String> {
    let mut pieces = text.split(open);
    let start = pieces.next().unwrap_or_default();
    let lists = Vec::from_iter(pieces.map(|it| it.split_once(close).expect("a list ends")));
    let Some(&(first, _)) = lists.first() else {
        return vec![text.into()];
    };
    let row = |index| {
        let mut row = String::from(start);
        for &(list, after) in &lists {
            let list = if list.is_empty() { first } else { list };
            row += list.split(',').nth(index).expect("lists are of one length");
            row += after;
        }
        row
    };
    (0..first.split(',').count()).map(row).collect()
}

fn first_column(text: &str) -> (&str, &str) {
    let (column, rest) = text.split_once(' ').expect("more columns follow");
    (column, rest.trim_start())
}

impl Table {
    fn read(text: &str) -> Self {
        let (mut rows, mut features) = (Vec::new(), Vec::new());
        for line in text
            .lines()
            .filter(|it| !it.is_empty() && !it.starts_with(';'))
        {
            if let Some(names) = line.strip_prefix('[') {
                features = (names.trim_end_matches(']').split(' ').map(Feature::named)).collect();
                continue;
            }
            let widths = match line.strip_prefix("_mm*") {
                Some(rest) => [("_mm", "128"), ("_mm256", "256")]
                    .map(|(start, bits)| {
                        start.to_owned() + &rest.replace("si@", &format!("si{bits}"))
                    })
                    .into(),
                None => vec![line.to_owned()],
            };
            for (line, &feature) in widths.iter().zip(&features) {
                for text in choices(line, '{', '}')
                    .iter()
                    .flat_map(|it| choices(it, '<', '>'))
                {
                    let (name, rest) = first_column(&text);
                    rows.push(Row {
                        name: name.into(),
                        feature,
                        rest: rest.into(),
                    });
                }
            }
        }
        let names = rows.iter().map(|row| row.name.as_bytes().into());
        let numbers = names.zip(0..).collect();
        Self { rows, numbers }
    }

    pub fn find(&self, name: &[u8]) -> Option<u16> {
        self.numbers.get(name).copied()
    }
}

/// The columns of a row that is no other name for another.
pub struct Definition {
    pub feature: Option<Feature>,
    pub lane: Option<Lane>,
    pub intrinsic: Intrinsic,
    pub text: &'static str,
}

impl Row {
    pub fn definition(&'static self) -> Definition {
        let (lane, rest) = first_column(&self.rest);
        let mut definition = match lane {
            "=" => {
                let number = TABLE.find(rest.as_bytes()).expect("the other name exists");
                TABLE.rows[usize::from(number)].definition()
            }
            _ => self.own_definition(Lane::from_name(lane), rest),
        };
        definition.feature = self.feature.or(definition.feature);
        definition.intrinsic.name = &self.name;
        definition.intrinsic.extension = definition.feature.map(Feature::name);
        definition
    }

    fn own_definition(&'static self, lane: Option<Lane>, rest: &'static str) -> Definition {
        let (signature, text) = first_column(rest);
        let (result, listed) =
            (signature.trim_end_matches(')').split_once('(')).expect("a signature has parentheses");
        let bytes = if self.name.starts_with("_mm256") {
            32
        } else {
            16
        };
        let mut parameters = Vec::new();
        for word in listed.split_terminator(',') {
            let (count, word) = word.split_once('*').unwrap_or(("1", word));
            let count = count.parse().expect("a count is a number");
            parameters.extend(std::iter::repeat_n(type_named(word, lane, bytes), count));
        }
        Definition {
            feature: None,
            lane,
            intrinsic: Intrinsic {
                name: &self.name,
                extension: None,
                result: type_named(result, lane, bytes),
                parameters,
            },
            text,
        }
    }
}

fn type_named(word: &str, lane: Option<Lane>, bytes: u32) -> Ty {
    let vector = |lane: Lane, bytes| Ty::Vector(VectorType::fixed(lane, bytes / lane.bytes()));
    let own = || lane.expect("the row has a lane");
    let whole = || if own().is_float() { own() } else { Lane::I64 };
    let number = || {
        word[1..]
            .parse::<u32>()
            .expect("the table has no other type")
    };
    match word {
        "F" => vector(Lane::F32, bytes),
        "D" => vector(Lane::F64, bytes),
        "I" => vector(Lane::I64, bytes),
        "V" => vector(whole(), bytes),
        "f" => vector(Lane::F32, 16),
        "d" => vector(Lane::F64, 16),
        "i" => vector(Lane::I64, 16),
        "v" => vector(whole(), 16),
        "M" => vector(Lane::I32, 8),
        "S" => Ty::Signed(own()),
        "void" => Ty::Void,
        "ptr" | "out" => Ty::Pointer {
            is_written: word == "out",
        },
        "#lanes" => Ty::Below(1 << (bytes / own().bytes())),
        "scale" => Ty::OneOf(&[1, 2, 4, 8]),
        "extension" => Ty::Word(&cpu::EXTENSION_NAMES),
        "vendor" => Ty::Word(&cpu::VENDOR_NAMES),
        _ if word.starts_with('#') => Ty::Below(1 << number()),
        _ if word.starts_with('u') => Ty::Unsigned(Lane::int(number())),
        _ => Ty::Signed(Lane::from_name(word).expect("the table has no other type")),
    }
}
