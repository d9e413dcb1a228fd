//! Finds the blocks that nothing points to when the program exits.
//!
//! It marks as a conservative garbage collector does: any aligned word that holds an address in a
//! block counts as a pointer. So it can miss a leak, but reports no block that the program could
//! still free, unless the program has disguised the pointer.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use callpipe_core::{Diagnostic, Origin};
use callpipe_machine::Frame;
use callpipe_machine::hart::Hart;
use callpipe_machine::memory::{Memory, Permissions};
use callpipe_riscv::isa::reg;

use super::Checker;
use super::objects::{bytes, word_size};
use super::stacks::StackId;
use crate::shadow::{self, omitted};

/// The most places that get a report each.
const MAX_PLACES: usize = 10;

/// The calls at the exit once `main` has returned. A saved program does not say that they are the library's.
const WAY_OUT: [&str; 5] = ["_start", "__start_program", "exit", "_Exit", "_exit"];

struct Search {
    /// The living blocks in order, each with where it was made unless it has been reached.
    blocks: Vec<(Range<u64>, Option<StackId>)>,
    unscanned: Vec<Range<u64>>,
}

impl Search {
    fn reach(&mut self, pointer: u64) {
        let after = self
            .blocks
            .partition_point(|(block, _)| block.start <= pointer);
        if let Some((block, made)) = self.blocks[..after].last_mut()
            && pointer <= block.end
            && made.take().is_some()
        {
            self.unscanned.push(block.clone());
        }
    }

    fn finish(&mut self, memory: &Memory) {
        let word = word_size(memory);
        while let Some(Range { start, end }) = self.unscanned.pop() {
            let start = start.next_multiple_of(word);
            let contents = memory
                .bytes(start, end.saturating_sub(start))
                .unwrap_or_default();
            for bytes in contents.chunks_exact(word as usize) {
                let mut value = [0; 8];
                value[..bytes.len()].copy_from_slice(bytes);
                if value != [0; 8] {
                    self.reach(u64::from_le_bytes(value));
                }
            }
        }
    }
}

fn amount((size, count): (u64, u64)) -> String {
    format!(
        "{} in {count} block{}",
        bytes(size),
        if count == 1 { "" } else { "s" }
    )
}

impl Checker<'_> {
    /// The writable memory that is neither a stack nor the checker's: global variables, above all.
    fn static_roots(&self, memory: &Memory) -> Vec<Range<u64>> {
        let stacks = self
            .second_stack
            .iter()
            .map(|stack| stack.addresses.clone());
        let others = [
            self.stack(),
            shadow::region(memory),
            memory.size()..memory.size(),
        ];
        let mut excluded: Vec<_> = self.heap.mappings().chain(stacks).chain(others).collect();
        excluded.sort_by_key(|range| range.start);
        let (mut roots, mut start) = (Vec::new(), 0);
        for next in excluded {
            let areas = memory.areas(start..next.start);
            let writable = areas.filter(|area| area.permissions.contains(Permissions::WRITE));
            roots.extend(writable.map(|area| area.range));
            start = next.end;
        }
        roots
    }

    /// The bytes and blocks that are lost, by where they were made.
    fn find_leaks(&mut self, hart: &Hart, memory: &Memory) -> BTreeMap<StackId, (u64, u64)> {
        let living = self.heap.blocks().filter(|block| block.freed.is_none());
        let mut blocks: Vec<_> = living
            .map(|block| (block.start..block.start + block.size, Some(block.made)))
            .collect();
        let mut lost = BTreeMap::new();
        if blocks.is_empty() {
            return lost;
        }
        blocks.sort_unstable_by_key(|(block, _)| block.start);
        let unscanned = self.static_roots(memory);
        let mut search = Search { blocks, unscanned };
        // Once `main` has returned, a pointer in a frame or register is only a leftover.
        let frames = self.stacks.backtrace(hart, memory);
        let mut lowest = self.process.hart.register(reg::SP);
        let is_on_way_out = |frame: &Frame| {
            frame.in_library || (frame.function.as_deref()).is_some_and(|it| WAY_OUT.contains(&it))
        };
        if !frames.iter().all(is_on_way_out) {
            lowest = hart.register(reg::SP).max(self.stack().start);
            (1..32).for_each(|number| search.reach(hart.register(number)));
        }
        search.unscanned.push(lowest..self.stack().end);
        let locals = self.locals(memory);
        search
            .unscanned
            .extend(locals.map(|local| local.start..local.start.saturating_add(local.size)));
        search.finish(memory);
        for (block, made) in search.blocks {
            if let Some(made) = made {
                let (size, count) = lost.entry(made).or_default();
                (*size, *count) = (*size + (block.end - block.start), *count + 1);
            }
        }
        lost
    }

    /// A warning for each place whose blocks are lost, the greatest loss first.
    pub(super) fn report_leaks(&mut self, hart: &Hart, memory: &Memory) -> Vec<Diagnostic> {
        if self.omitted & omitted::LEAKS != 0 {
            return Vec::new();
        }
        let mut places = Vec::from_iter(self.find_leaks(hart, memory));
        places.sort_by_key(|&(_, loss)| Reverse(loss));
        let report = |&(made, loss): &(StackId, _)| {
            let happened = format!("memory leak: {}, allocated", amount(loss));
            let mut notes = self.stacks.notes(made, &happened, memory);
            let first = notes.remove(0);
            Diagnostic {
                notes,
                ..Diagnostic::warning(first.origin, first.message)
            }
        };
        let mut reports: Vec<_> = places.iter().take(MAX_PLACES).map(report).collect();
        if places.len() > 1 {
            let total =
                (places.iter()).fold((0, 0), |sum, (_, loss)| (sum.0 + loss.0, sum.1 + loss.1));
            let message = format!(
                "in all, {} from {} places were never freed",
                amount(total),
                places.len()
            );
            reports.push(Diagnostic::warning(Origin::NONE, message));
        }
        if let Some(last) = reports.last_mut() {
            last.help =
                Some("call `free` on each block before the last pointer to it is lost".into());
        }
        reports
    }
}
