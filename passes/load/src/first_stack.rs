//! The stack that a Linux program starts with.
//!
//! From the stack pointer upwards: `argc`, the pointers of `argv` and of the environment, each list
//! ended by a null, the auxiliary vector, and then the bytes that all those point to.

use std::fmt::{self, Write};

/// One thing on the first stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackItem {
    /// Where it is.
    pub address: u64,
    /// What it is, such as `argv[0]` or `AT_PAGESZ`.
    pub name: String,
    /// Its value, for people.
    pub value: String,
    /// Its bytes.
    pub bytes: Vec<u8>,
}

/// The contents of the stack at the first instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FirstStack {
    /// The items, from the stack pointer upwards.
    pub items: Vec<StackItem>,
}

/// An entry of the auxiliary vector: its name, its number and its value.
pub(crate) type Auxiliary = (&'static str, u64, u64);

impl FirstStack {
    /// The bytes of the auxiliary vector.
    pub fn auxiliary_vector(&self) -> Vec<u8> {
        let entries = self
            .items
            .iter()
            .filter(|item| item.name.starts_with("AT_"));
        entries.flat_map(|item| &item.bytes).copied().collect()
    }

    /// Lays the stack out below `top`; `None` if it needs more than `room`.
    pub(crate) fn new(
        top: u64,
        room: u64,
        word: u64,
        arguments: &[&[u8]],
        environment: &[&[u8]],
        auxiliary: &[Auxiliary],
        random: [u8; 16],
    ) -> Option<FirstStack> {
        let strings = || arguments.iter().chain(environment);
        let data_size =
            random.len() as u64 + strings().map(|text| text.len() as u64 + 1).sum::<u64>();
        let words = 3 + strings().count() as u64 + 2 * (auxiliary.len() as u64 + 3);
        if data_size + words * word > room {
            return None;
        }
        let random_address = top - data_size;
        let mut data = Writer {
            next: random_address,
            word,
            items: Vec::new(),
        };
        // The psABI wants the stack pointer at a multiple of 16.
        let mut table = Writer {
            next: (random_address - words * word) & !15,
            word,
            items: Vec::new(),
        };

        data.bytes("*AT_RANDOM".into(), "16 random bytes".into(), random.into());
        let first_string = data.next;
        table.words(
            "argc".into(),
            arguments.len().to_string(),
            &[arguments.len() as u64],
        );
        for (list, strings) in [("argv", arguments), ("envp", environment)] {
            for (index, text) in strings.iter().enumerate() {
                table.words(
                    format!("{list}[{index}]"),
                    format!("{:#x}", data.next),
                    &[data.next],
                );
                data.string(format!("*{list}[{index}]"), text);
            }
            table.words(format!("{list}[{}]", strings.len()), "null".into(), &[0]);
        }
        let last = [
            ("AT_RANDOM", 25, random_address),
            ("AT_EXECFN", 31, first_string),
            ("AT_NULL", 0, 0),
        ];
        for &(name, number, value) in auxiliary.iter().chain(&last) {
            let shown = if value <= 4096 {
                value.to_string()
            } else {
                format!("{value:#x}")
            };
            table.words(name.into(), shown, &[number, value]);
        }
        table.items.append(&mut data.items);
        Some(FirstStack { items: table.items })
    }

    /// A simulator's stack: the strings from `top` downwards, and `argv`, which ends in a null.
    /// `table` chooses its address, given that of the lowest string.
    pub fn of_arguments(
        arguments: &[&[u8]],
        top: u64,
        word: u64,
        table: impl FnOnce(u64) -> u64,
    ) -> FirstStack {
        let size: u64 = arguments.iter().map(|text| text.len() as u64 + 1).sum();
        let writer = |next| Writer {
            next,
            word,
            items: Vec::new(),
        };
        let (mut data, mut table) = (writer(top - size), writer(table(top - size)));
        let mut pointers = vec![0; arguments.len()];
        for (index, text) in arguments.iter().enumerate().rev() {
            pointers[index] = data.next;
            data.string(format!("*argv[{index}]"), text);
        }
        for (index, &pointer) in pointers.iter().enumerate() {
            table.words(
                format!("argv[{index}]"),
                format!("{pointer:#x}"),
                &[pointer],
            );
        }
        table.words(format!("argv[{}]", pointers.len()), "null".into(), &[0]);
        table.items.append(&mut data.items);
        FirstStack { items: table.items }
    }

    /// The first stack pointer.
    pub fn pointer(&self) -> u64 {
        self.items[0].address
    }

    pub(crate) fn print(&self, out: &mut impl Write, digits: usize) -> fmt::Result {
        for StackItem {
            address,
            name,
            value,
            ..
        } in &self.items
        {
            writeln!(out, "  {address:0digits$x}  {name:<11} {value}")?;
        }
        Ok(())
    }
}

/// Places items one after another.
struct Writer {
    next: u64,
    word: u64,
    items: Vec<StackItem>,
}

impl Writer {
    fn bytes(&mut self, name: String, value: String, bytes: Vec<u8>) {
        let address = self.next;
        self.next += bytes.len() as u64;
        self.items.push(StackItem {
            address,
            name,
            value,
            bytes,
        });
    }

    fn string(&mut self, name: String, text: &[u8]) {
        let shown = format!("{:?}", String::from_utf8_lossy(text));
        self.bytes(name, shown, [text, b"\0"].concat());
    }

    fn words(&mut self, name: String, value: String, words: &[u64]) {
        let bytes = words
            .iter()
            .flat_map(|word| word.to_le_bytes().into_iter().take(self.word as usize));
        self.bytes(name, value, bytes.collect());
    }
}
