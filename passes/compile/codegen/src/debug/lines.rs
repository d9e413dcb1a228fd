//! Follows the origins of a function's instructions as they are emitted.
//!
//! A new line gets a `.loc`. An origin also lies in a *region*: a scope of the function, or a call
//! that has been inlined. Regions nest, and optimisation scatters their code, so each collects a
//! list of address ranges.

use std::sync::Arc;

use callpipe_asm::{Chunk, Location, Operation, Symbol};
use callpipe_core::{Inlining, Name, Origin, Sources};
use callpipe_ir::debug::Unit;
use rustc_hash::FxHashMap;

use super::{Dwarf, bounds_of, files_of};
use crate::Function;

pub enum Meaning {
    Scope,
    /// An inlined call, with the number of its file and its line.
    Call {
        callee: Name,
        file: u32,
        line: u32,
    },
}

pub struct Region {
    pub meaning: Meaning,
    /// The index of the region around it.
    pub parent: usize,
    pub ranges: Vec<[Symbol; 2]>,
}

pub struct Lines<'a> {
    function: &'a Function,
    unit: &'a Unit,
    header: &'a Chunk,
    sources: &'a Sources,
    files: FxHashMap<Arc<str>, Option<u32>>,
    /// The function's scopes by their numbers, and then the inlined calls.
    regions: Vec<Region>,
    scope_count: usize,
    calls: FxHashMap<(usize, Inlining), usize>,
    /// The regions around the last instruction, outermost first, with the label where each began.
    open: Vec<(usize, Symbol)>,
    /// The last instruction's origin, and its file and line; forgotten where a jump may arrive.
    last: Option<(Origin, u32, u32)>,
    is_in_prologue: bool,
}

impl<'a> Lines<'a> {
    /// Starts at the function's first instruction. `header` is the chunk that numbers the files.
    pub fn new(
        dwarf: Dwarf<'a>,
        function: &'a Function,
        header: &'a Chunk,
        sources: &'a Sources,
        out: &mut Chunk,
    ) -> Self {
        let source = dwarf.unit.functions.get(&function.name);
        let outer_scopes = source.iter().flat_map(|source| &source.outer_scopes);
        let regions = Vec::from_iter([&0].into_iter().chain(outer_scopes).map(|&outer| Region {
            meaning: Meaning::Scope,
            parent: outer as usize,
            ranges: Vec::new(),
        }));
        let mut lines = Lines {
            function,
            unit: dwarf.unit,
            header,
            sources,
            files: FxHashMap::default(),
            scope_count: regions.len(),
            regions,
            calls: FxHashMap::default(),
            open: Vec::new(),
            last: None,
            is_in_prologue: true,
        };
        out.label(bounds_of(function.name)[0]);
        lines.move_to(function.origin, out);
        lines
    }

    /// A debugger that is stepping stops only at the start of a row, so a jump must land on one.
    pub fn note_jump_target(&mut self) {
        self.last = None;
    }

    /// Announces an instruction with this origin.
    pub fn move_to(&mut self, origin: Origin, out: &mut Chunk) {
        if self.last.is_some_and(|last| last.0 == origin) {
            return;
        }
        let Some(mut location) = self.location_of(origin) else {
            return;
        };
        let region = self.region_of(origin, 0);
        let is_new_region = self.enter(region, out);
        if origin != self.function.origin {
            location.ends_prologue = std::mem::take(&mut self.is_in_prologue);
        }
        let last = self.last.replace((origin, location.file, location.line));
        let is_same_line =
            last.is_some_and(|last| (last.1, last.2) == (location.file, location.line));
        if !is_same_line || is_new_region || location.ends_prologue {
            out.push(Operation::Location(location));
        }
    }

    /// Ends at the function's last instruction.
    pub fn end_code(&mut self, out: &mut Chunk) {
        self.enter(0, out);
        out.label(bounds_of(self.function.name)[1]);
    }

    pub fn into_regions(self) -> Vec<Region> {
        self.regions
    }

    fn location_of(&mut self, origin: Origin) -> Option<Location> {
        let place = self.sources.place(origin)?;
        let file = *self.files.entry(place.file).or_insert_with_key(|name| {
            let mut files = files_of(self.header);
            files
                .find(|file| file.1 == name.as_bytes())
                .map(|file| file.0)
        });
        Some(Location {
            file: file?,
            line: place.line,
            column: place.column,
            ..Location::default()
        })
    }

    /// The region of an origin in the function whose body is the region `body`.
    fn region_of(&mut self, origin: Origin, body: usize) -> usize {
        let Some((inlining, original)) = self.sources.inlining(origin) else {
            return match self.function.scopes.get(&origin) {
                Some(&scope) if body == 0 && (scope as usize) < self.scope_count => scope as usize,
                _ => body,
            };
        };
        let parent = self.region_of(inlining.call, body);
        let callee = match self.calls.get(&(parent, inlining)) {
            Some(&known) => known,
            None => {
                let callee = self.add_call(inlining, parent).unwrap_or(parent);
                self.calls.insert((parent, inlining), callee);
                callee
            }
        };
        self.region_of(original, callee)
    }

    fn add_call(&mut self, inlining: Inlining, parent: usize) -> Option<usize> {
        let (&callee, _) = self.unit.functions.get_key_value(&inlining.function)?;
        let Location { file, line, .. } = self.location_of(inlining.call)?;
        self.regions.push(Region {
            meaning: Meaning::Call { callee, file, line },
            parent,
            ranges: Vec::new(),
        });
        Some(self.regions.len() - 1)
    }

    /// Closes and opens ranges so that `region` is the innermost. Tells whether that is a change.
    fn enter(&mut self, region: usize, out: &mut Chunk) -> bool {
        if self.open.last().map_or(0, |open| open.0) == region {
            return false;
        }
        let outwards =
            std::iter::successors(Some(region), |&inner| Some(self.regions[inner].parent));
        let mut path = Vec::from_iter(outwards.take_while(|&region| region != 0));
        path.reverse();
        let pairs = self.open.iter().zip(&path);
        let kept = pairs
            .take_while(|(open, region)| open.0 == **region)
            .count();
        let here = out.here().into();
        for (left, start) in self.open.drain(kept..) {
            self.regions[left].ranges.push([start, here]);
        }
        (self.open).extend(path[kept..].iter().map(|&region| (region, here)));
        true
    }
}
