//! The translator: RISC-V to x86-64, a region at a time.
//!
//! Code starts in the interpreter. When a trace there becomes hot, what follows in its function is
//! translated into *baseline* code: block by block, with no analysis, and with counters. When one of
//! those blocks becomes hot in turn, what has run around it is translated again, as an *optimised*
//! region:
//!
//! | Step | Module |
//! |---|---|
//! | Choose the blocks, inline small callees and follow switches | `selection` |
//! | Find the loops, the frequencies and the layout | `flow` |
//! | Work out which checks are needless, or can be made earlier | `facts`, `speculation` |
//! | Write the code, choosing on the way which guest registers live in host registers | `emit`, `allocation` |
//!
//! A path that the region lacks leads back to baseline code, and from there to the region's next
//! loop. Code that has been replaced stays valid, so nothing needs to leave it at once.
//!
//! Jumps between regions are patched to be direct. A guest call is a host `call` and a guest return
//! a host `ret`, on a stack of their own, so the processor predicts them; the code after the call
//! checks that the guest really meant to return there. Other indirect jumps look their target up.
//!
//! Translated code handles only the common case of each instruction. For anything else (a system
//! call, a bad address) it leaves through a [`Site`], which says how to rebuild the exact
//! guest state, and `Hart::step` runs that one instruction. So faults are precise, and results
//! exact, by construction.
// `dynasm!` converts each register number to the type that it already has.
#![allow(clippy::useless_conversion)]

mod allocation;
mod code;
mod emit;
mod facts;
mod flow;
mod frame;
mod gateway;
mod idioms;
mod profile;
mod region;
mod selection;
mod signal;
mod speculation;
mod state;
mod widening;

use std::io;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::Xlen;
use rustc_hash::FxHashMap;

use crate::hart::Hart;
use crate::interpreter::{Interpreter, Pause};
use crate::library::LibraryCode;
use code::{CodeBuffer, JUMP_LENGTH};
use emit::{Destination, Plan};
use flow::Flow;
use gateway::{Gateway, Left};
use profile::Profile;
use region::{Region, Target};
use selection::Source;
use state::{CONVENTION, RegisterMap, Unfinished};

/// Translated code does not look at the instruction limit all the time, and lets its count lag.
/// Within this distance of the limit the interpreter takes over.
const LIMIT_MARGIN: u64 = 2 * emit::MAX_UNCHECKED as u64 + 2;

/// The instructions that the first region is taken to have, so that a short run optimises none.
const FIRST_REGION: u64 = 1000;

/// How often a block may have a region made for it.
const MAX_PROMOTIONS: u8 = 4;

/// The rounding modes below this are those that x86 has too.
const HOST_ROUNDING_MODES: u8 = 4;

/// How many instructions the program must run before it has paid for optimising `size`. With the usual
/// warm-up that is 15,000 for each, which keeps optimising to about a fifth of the time.
fn optimising_cost(size: u64, warm_up: u16) -> u64 {
    size * (u64::from(warm_up).pow(2) * 3 / 2)
}

/// Whether this processor has the instructions that translated code uses (x86-64-v3).
pub(crate) fn is_supported() -> bool {
    is_x86_feature_detected!("avx")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}

/// A place where translated code can stop, and how the guest's state is held there.
#[derive(Clone, Copy, Debug)]
struct Site {
    pc: u64,
    /// Instructions that have run but are not yet in the counter.
    uncounted: i32,
    /// An index into `Translations::maps`.
    map: u32,
    unfinished: Unfinished,
    /// The start and the end in `Translations::constants` of those that have not been written.
    constants: [u32; 2],
    /// Whether the library's count was opened on entry and is not yet closed.
    in_library: bool,
    then: Then,
}

/// What happens after leaving through a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Then {
    /// Go on at its address, in whichever tier has it.
    Dispatch,
    /// Step its instruction first.
    Step,
    /// Step its instruction, of this length, and go back in at this offset in the code, with this map.
    Resume { length: u8, offset: u32, map: u32 },
    /// Its baseline block has become hot.
    Promote,
}

/// What is known about the code in the buffer. Offsets are from the buffer's start.
#[derive(Default)]
struct Translations {
    /// Where to enter for a guest address.
    entries: FxHashMap<u64, u32>,
    /// The guest address that each host return address stands for.
    returns: FxHashMap<u32, u64>,
    /// The ends of the jumps to each guest address, which follow its entry.
    links: FxHashMap<u64, Vec<u32>>,
    sites: Vec<Site>,
    /// The offset of each instruction that touches guest memory, in order, with its site.
    accesses: Vec<(u32, u32)>,
    /// The first is the convention.
    maps: Vec<RegisterMap>,
    /// Registers with their values.
    constants: Vec<(u8, i32)>,
    profile: Profile,
}

/// What stays the same for every region of a run.
#[derive(Clone, Copy)]
struct Settings {
    xlen: Xlen,
    /// The runs that make a baseline block hot.
    threshold: u32,
}

/// The host's side of the translator, which a short run never needs.
struct Native {
    settings: Settings,
    buffer: CodeBuffer,
    gateway: Gateway,
    translations: Translations,
    /// The site that was last left for a step, and the instruction count then.
    stepping: Option<(Site, u64)>,
}

pub(crate) struct Translator {
    warm_up: u16,
    first_tier: Interpreter,
    native: Option<Native>,
    /// The instruction count by which the optimised regions have been paid for.
    paid_until: u64,
}

impl Translator {
    /// Translates what has been entered `warm_up` times, and optimises what has been twice the square of that.
    pub fn new(xlen: Xlen, warm_up: u16) -> Translator {
        Translator {
            warm_up,
            first_tier: Interpreter::new(xlen, Some(warm_up.into())),
            native: None,
            paid_until: optimising_cost(FIRST_REGION, warm_up),
        }
    }

    /// Forgets all decoded and translated code.
    pub fn flush(&mut self) {
        self.first_tier.flush();
        if let Some(native) = &mut self.native {
            native.flush();
        }
    }

    /// Keeps another thread from going back in where one has left, and with what was known of that.
    pub fn forget_place(&mut self) {
        if let Some(native) = &mut self.native {
            native.stepping = None;
        }
    }

    /// Whether translated code may run in this state.
    pub fn can_run(hart: &Hart, limit: u64) -> bool {
        hart.rounding < HOST_ROUNDING_MODES
            && limit - hart.instructions > LIMIT_MARGIN
            && facts::anchors_hold(hart)
    }

    /// Runs until the next instruction needs `Hart::step`, or no longer [`Translator::can_run`].
    pub fn run(
        &mut self,
        hart: &mut Hart,
        memory: &mut Memory,
        library: &LibraryCode,
        limit: u64,
    ) -> io::Result<()> {
        let mut missed_lookup = false;
        while Translator::can_run(hart, limit) {
            if let Some(native) = &mut self.native
                && let Some((offset, site)) = native.way_in(hart, missed_lookup)
            {
                let left = native.run(offset, site, hart, memory, limit);
                missed_lookup = left.is_none();
                match left {
                    Some(site) if site.then == Then::Promote => self.promote(hart, memory)?,
                    Some(site) if site.then != Then::Dispatch => {
                        native.stepping = Some((site, hart.instructions));
                        break;
                    }
                    _ => {}
                }
                continue;
            }
            missed_lookup = false;
            let entries = self.native.as_ref().map(|it| &it.translations.entries);
            let is_translated = |pc| entries.is_some_and(|entries| entries.contains_key(&pc));
            match (self.first_tier).run(hart, memory, library, limit, &is_translated) {
                Pause::Step => break,
                Pause::Hot => self.translate(hart, memory, library)?,
            }
        }
        Ok(())
    }

    /// Makes sure that there is an entry for the next instruction, unless there is no room.
    fn translate(
        &mut self,
        hart: &Hart,
        memory: &mut Memory,
        library: &LibraryCode,
    ) -> io::Result<()> {
        let native = match &mut self.native {
            Some(native) => native,
            none => none.insert(Native::new(hart.xlen, self.warm_up)?),
        };
        let is_translated = |pc| native.translations.entries.contains_key(&pc);
        if is_translated(hart.pc) {
            return Ok(());
        }
        let region = Region::discover(hart, memory, library, is_translated);
        if region.accesses_status() {
            native.gateway.allow_watching(memory);
        }
        match native.install(&region, None)? {
            true => (region.blocks.iter()).for_each(|block| self.first_tier.mark_hot(block.pc)),
            false => self.flush(),
        }
        Ok(())
    }

    /// Optimises the hot block at `hart.pc` with those around it, or has that put off.
    fn promote(&mut self, hart: &Hart, memory: &Memory) -> io::Result<()> {
        let native = self.native.as_mut().expect("its code has run");
        let Translations {
            profile, entries, ..
        } = &mut native.translations;
        let record = profile.blocks.get_mut(&hart.pc).expect("it has counted");
        record.alarms += 1;
        if record.promotions == MAX_PROMOTIONS {
            return Ok(());
        } else if hart.instructions < self.paid_until {
            native.restart_counting(hart.pc);
            return Ok(());
        }
        record.promotions += 1;
        record.is_cautious |= entries[&hart.pc] != record.head;
        let (mut region, roots) = selection::select(Source {
            hart,
            memory,
            profile,
            gateway: &native.gateway,
            threshold: native.settings.threshold,
        });
        let flow = Flow::new(&mut region, &roots);
        let size = (region.instructions.len() + region.blocks.len()) as u64;
        self.paid_until += optimising_cost(size, self.warm_up);
        match native.install(&region, Some(&Plan::new(&region, &flow, hart.xlen)))? {
            true => native.note_optimised(&region, &roots),
            false => self.flush(),
        }
        Ok(())
    }
}

impl Native {
    fn new(xlen: Xlen, warm_up: u16) -> io::Result<Native> {
        let mut buffer = CodeBuffer::new()?;
        let gateway = Gateway::new(&mut buffer)?;
        let mut native = Native {
            settings: Settings {
                xlen,
                threshold: u32::from(warm_up)
                    .pow(2)
                    .saturating_add(1)
                    .saturating_mul(2),
            },
            buffer,
            gateway,
            translations: Translations::default(),
            stepping: None,
        };
        native.flush();
        Ok(native)
    }

    /// Translates a region and leads other code to it. If there is no room, all must be flushed.
    fn install(&mut self, region: &Region, plan: Option<&Plan>) -> io::Result<bool> {
        let destination = Destination {
            routines: self.gateway.routines,
            code: self.buffer.end(),
            data: self.gateway.data_end,
        };
        let translations = &mut self.translations;
        let emitted = emit::emit(region, plan, self.settings, destination, translations);
        if !self.buffer.has_room_for(&emitted.code) || !self.gateway.has_room_for(&emitted.data) {
            return Ok(false);
        }
        self.gateway.append_data(&emitted.data);
        let (mut links, mut detours) = (Vec::new(), Vec::new());
        for (pc, entry) in emitted.entries {
            let waiting = translations.links.get(&pc).into_iter().flatten();
            links.extend(waiting.map(|&jump| (jump, entry)));
            if translations.entries.insert(pc, entry).is_some() {
                detours.push((translations.profile.blocks[&pc].head + JUMP_LENGTH, entry));
                self.gateway.replace_target(pc, entry);
            }
        }
        self.buffer.install(&emitted.code, &links, &detours)?;
        Ok(true)
    }

    /// Lets a region's blocks, and those that it leaves for, bring it back when they become hot.
    fn note_optimised(&mut self, region: &Region, roots: &[usize]) {
        let profile = &mut self.translations.profile;
        let owner = Some(profile.roots.len() as u32);
        // A region that is as large as can be would not take in anything more.
        let roots = roots.iter().filter(|_| !region.is_full());
        profile
            .roots
            .push(roots.map(|&it| region.blocks[it].pc).collect());
        let own = || region.blocks.iter().filter(|block| block.call == 0);
        let edges = own().flat_map(|block| &block.edges);
        let exits = edges.filter_map(|edge| match edge.target {
            Target::Outside(pc, _) if !profile.functions.contains(&pc) => Some(pc),
            _ => None,
        });
        for pc in own().map(|block| block.pc).chain(exits) {
            profile.blocks.entry(pc).and_modify(|it| it.owner = owner);
        }
        own().for_each(|block| self.restart_counting(block.pc));
    }

    fn restart_counting(&mut self, pc: u64) {
        let record = self.translations.profile.blocks.get_mut(&pc);
        let record = record.expect("it has baseline code");
        let mut counters = self.gateway.counters(record.counters);
        record.restart(&mut counters, self.settings.threshold);
        self.gateway.set_counters(record.counters, counters);
    }

    fn flush(&mut self) {
        self.buffer.truncate(self.gateway.routines.end);
        self.gateway.forget_code();
        self.translations = Translations {
            maps: vec![CONVENTION],
            ..Translations::default()
        };
        self.stepping = None;
    }

    /// Where translated code takes up the next instruction, and how it holds the state there.
    fn way_in(&mut self, hart: &Hart, missed_lookup: bool) -> Option<(u32, Site)> {
        if let Some((site, count)) = self.stepping.take()
            && let Then::Resume {
                length,
                offset,
                map,
            } = site.then
            && (hart.pc, hart.instructions) == (site.pc + u64::from(length), count + 1)
        {
            return Some((
                offset,
                Site {
                    uncounted: site.uncounted + 1,
                    map,
                    ..site
                },
            ));
        }
        let offset = *self.translations.entries.get(&hart.pc)?;
        if missed_lookup {
            self.gateway.remember_target(hart.pc, offset);
        }
        // If the interpreter has returned from a call that translated code made, so has the host.
        if self
            .translations
            .returns
            .get(&self.gateway.innermost_return())
            == Some(&hart.pc)
        {
            self.gateway.drop_innermost_return();
        }
        Some((offset, Site::between_regions(hart.pc)))
    }

    /// Runs translated code, and returns the site through which it left; none if that was for
    /// want of an indirect jump's target.
    fn run(
        &mut self,
        offset: u32,
        entry: Site,
        hart: &mut Hart,
        memory: &mut Memory,
        limit: u64,
    ) -> Option<Site> {
        // The counter runs down, and turns negative when the limit is near.
        let counter_zero = limit.min(i64::MAX as u64) - LIMIT_MARGIN;
        let counter = counter_zero.wrapping_sub(hart.instructions);
        if entry.in_library {
            hart.library_instructions = hart.library_instructions.wrapping_add(counter);
        }
        let Translations {
            sites,
            accesses,
            maps,
            constants,
            profile,
            ..
        } = &mut self.translations;
        self.gateway.load(
            hart,
            &maps[entry.map as usize],
            counter.wrapping_add_signed(entry.uncounted.into()),
        );
        let left = self.gateway.enter(offset, memory);
        let site = match left {
            Left::Site(index) => sites[index as usize],
            Left::Lookup(pc) => {
                if let Some(jump) = self.gateway.jump_to(pc) {
                    let targets = profile.targets.entry(jump).or_default();
                    if !targets.contains(&pc) {
                        targets.push(pc);
                    }
                }
                Site::between_regions(pc)
            }
            Left::Fault(offset) => {
                let found = accesses.binary_search_by_key(&offset, |access| access.0);
                sites[accesses[found.expect("only guest accesses fault")].1 as usize]
            }
        };
        let counter = self.gateway.unload(hart, &maps[site.map as usize]);
        for &(register, value) in &constants[site.constants[0] as usize..site.constants[1] as usize]
        {
            hart.x[usize::from(register)] = value as u64;
        }
        site.unfinished.finish(hart);
        let counter = counter.wrapping_sub_signed(site.uncounted.into());
        hart.pc = site.pc;
        hart.instructions = counter_zero.wrapping_sub(counter);
        if site.in_library {
            hart.library_instructions = hart.library_instructions.wrapping_sub(counter);
        }
        (!matches!(left, Left::Lookup(_))).then_some(site)
    }
}

impl Site {
    /// The state that every region is entered and left with.
    fn between_regions(pc: u64) -> Site {
        Site {
            pc,
            uncounted: 0,
            map: 0,
            unfinished: Unfinished::default(),
            constants: [0; 2],
            in_library: false,
            then: Then::Dispatch,
        }
    }
}
