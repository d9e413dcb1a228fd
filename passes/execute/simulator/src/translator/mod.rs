//! The translator: RISC-V to x86-64, a region at a time.
//!
//! Code starts in the interpreter. When a trace becomes hot, everything that can be reached from
//! it without following a call is translated as one *region*:
//!
//! | Step | Module |
//! |---|---|
//! | Find the blocks | `region` |
//! | Choose which guest registers live in host registers, loop by loop | `allocation` |
//! | Work out which checks are needless | `facts` |
//! | Write the code | `emit` |
//!
//! A region can be entered at its start and after each of its calls. Jumps between regions are
//! patched to be direct. A guest call is a host `call` and a guest return a host `ret`, on a stack
//! of their own, so the processor predicts them; the code after the call checks that the guest
//! really meant to return there. Other indirect jumps test for the target that the interpreter
//! saw most, and otherwise look theirs up inline.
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
mod frame;
mod gateway;
mod region;
mod signal;

use std::io;

use callpipe_guest::memory::Memory;
use callpipe_riscv::isa::Xlen;
use rustc_hash::FxHashMap;

use crate::hart::Hart;
use crate::interpreter::{Interpreter, Pause};
use crate::library::LibraryCode;
use allocation::RegisterMap;
use code::CodeBuffer;
use gateway::{Gateway, Left};
use region::Region;

/// Translated code looks at the instruction limit only at entries and loop heads, and lets its
/// count lag by up to a region. Within this distance of the limit the interpreter takes over.
const LIMIT_MARGIN: u64 = 2 * region::MAX_INSTRUCTIONS as u64 + 2;

/// The rounding modes below this are those that x86 has too.
const HOST_ROUNDING_MODES: u8 = 4;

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
    uncounted: u32,
    /// An index into `Translations::maps`.
    map: u32,
    /// The registers that still lack their sign extension, as a bit each.
    unextended: u32,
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
    /// Step its instruction, of this length, and go back in at this offset in the code.
    Resume { length: u8, offset: u32 },
}

/// What is known about the code in the buffer. Offsets are from the buffer's start.
#[derive(Default)]
struct Translations {
    /// Where to enter for a guest address.
    entries: FxHashMap<u64, u32>,
    /// The guest address that each host return address stands for.
    returns: FxHashMap<u32, u64>,
    /// The ends of the jumps that wait for a guest address to be translated.
    unlinked: FxHashMap<u64, Vec<u32>>,
    sites: Vec<Site>,
    /// The offset of each instruction that touches guest memory, in order, with its site.
    accesses: Vec<(u32, u32)>,
    /// The first is the convention.
    maps: Vec<RegisterMap>,
}

/// What stays the same for every region of a run.
#[derive(Clone, Copy)]
struct Settings {
    xlen: Xlen,
    checks_limit: bool,
}

/// The host's side of the translator, which a short run never needs.
struct Native {
    buffer: CodeBuffer,
    gateway: Gateway,
    translations: Translations,
    /// The site that was last left for a step, and the instruction count then.
    stepping: Option<(Site, u64)>,
}

pub(crate) struct Translator {
    settings: Settings,
    first_tier: Interpreter,
    native: Option<Native>,
}

impl Translator {
    /// Translates what has been entered `threshold` times. `checks_limit` costs a little speed.
    pub fn new(xlen: Xlen, threshold: i32, checks_limit: bool) -> Translator {
        Translator {
            settings: Settings { xlen, checks_limit },
            first_tier: Interpreter::new(xlen, Some(threshold)),
            native: None,
        }
    }

    pub fn checks_limit(&self) -> bool {
        self.settings.checks_limit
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
                if let Some(site) = left.filter(|site| site.then != Then::Dispatch) {
                    native.stepping = Some((site, hart.instructions));
                    break;
                }
                continue;
            }
            missed_lookup = false;
            match self.first_tier.run(hart, memory, library, limit) {
                Pause::Step => break,
                Pause::Hot => self.translate(hart, memory, library)?,
            }
        }
        Ok(())
    }

    /// Makes sure that there is an entry for the next instruction.
    fn translate(
        &mut self,
        hart: &Hart,
        memory: &mut Memory,
        library: &LibraryCode,
    ) -> io::Result<()> {
        let pc = hart.pc;
        let native = match &mut self.native {
            Some(native) => native,
            none => none.insert(Native::new()?),
        };
        if native.translations.entries.contains_key(&pc) {
            return Ok(());
        }
        if native.buffer.is_nearly_full() {
            native.flush();
            self.first_tier.flush();
        }
        let translations = &mut native.translations;
        let is_translated = |pc| translations.entries.contains_key(&pc);
        let region = Region::discover(hart, memory, library, is_translated);
        let maps = allocation::allocate(&region, &mut translations.maps, |pc| {
            self.first_tier.has_reached(pc)
        });
        let emitted = emit::emit(
            &region,
            &maps,
            &self.first_tier,
            self.settings,
            native.gateway.routines,
            native.buffer.end(),
            translations,
        );
        if region.accesses_status() {
            native.gateway.allow_watching(memory);
        }
        let mut links = Vec::new();
        for (pc, entry) in emitted.entries {
            translations.entries.insert(pc, entry);
            let waiting = translations.unlinked.remove(&pc).unwrap_or_default();
            links.extend(waiting.into_iter().map(|jump| (jump, entry)));
            self.first_tier.mark_hot(pc);
        }
        native.buffer.install(&emitted.code, &links)
    }
}

impl Native {
    fn new() -> io::Result<Native> {
        let mut buffer = CodeBuffer::new()?;
        let gateway = Gateway::new(&mut buffer)?;
        let mut native = Native {
            buffer,
            gateway,
            translations: Translations::default(),
            stepping: None,
        };
        native.flush();
        Ok(native)
    }

    fn flush(&mut self) {
        self.buffer.truncate(self.gateway.routines.end);
        self.gateway.forget_code();
        self.translations = Translations {
            maps: vec![RegisterMap::CONVENTION],
            ..Translations::default()
        };
        self.stepping = None;
    }

    /// Where translated code takes up the next instruction, and how it holds the state there.
    fn way_in(&mut self, hart: &Hart, missed_lookup: bool) -> Option<(u32, Site)> {
        if let Some((site, count)) = self.stepping.take()
            && let Then::Resume { length, offset } = site.then
            && (hart.pc, hart.instructions) == (site.pc + u64::from(length), count + 1)
        {
            return Some((
                offset,
                Site {
                    uncounted: site.uncounted + 1,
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
            ..
        } = &self.translations;
        self.gateway.load(
            hart,
            &maps[entry.map as usize],
            counter.wrapping_add(entry.uncounted.into()),
        );
        let left = self.gateway.enter(offset, memory);
        let site = match left {
            Left::Site(index) => sites[index as usize],
            Left::Lookup(pc) => Site::between_regions(pc),
            Left::Fault(offset) => {
                let found = accesses.binary_search_by_key(&offset, |access| access.0);
                sites[accesses[found.expect("only guest accesses fault")].1 as usize]
            }
        };
        let counter = self
            .gateway
            .unload(hart, &maps[site.map as usize], site.unextended);
        let counter = counter.wrapping_sub(site.uncounted.into());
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
            unextended: 0,
            in_library: false,
            then: Then::Dispatch,
        }
    }
}
