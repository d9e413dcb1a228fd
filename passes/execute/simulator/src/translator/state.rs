//! How translated code holds the guest's registers at one point.
//!
//! The guest has 31 integer registers and the host can spare 11. Between regions a fixed
//! *convention* says which, chosen from what compilers use most, so a call costs nothing extra. The
//! others stay in the frame, where x86 can use them as memory operands.
//!
//! Some work is put off in the hope that the register is overwritten first: extending the sign of a
//! word, writing a constant, and making a NaN the canonical one.

use callpipe_riscv::isa::Xlen;

use super::facts::{members, only};
use super::frame::{FIRST_FLOAT_HOME, GUEST_HOMES};
use crate::float::{Double, Format, Single};
use crate::hart::{Hart, Precision};

/// The host register, if any, of each guest register of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Homes {
    /// The guest registers that have a home, as a bit each.
    pub housed: u32,
    hosts: [u8; 32],
}

impl Homes {
    const fn new(guests: &[u8], hosts: &[u8]) -> Homes {
        let mut homes = Homes {
            housed: 0,
            hosts: [0; 32],
        };
        let mut index = 0;
        while index < guests.len() {
            homes.housed |= 1 << guests[index];
            homes.hosts[guests[index] as usize] = hosts[index];
            index += 1;
        }
        homes
    }

    pub fn of(&self, guest: u8) -> Option<u8> {
        (self.housed & only(guest) != 0).then(|| self.hosts[usize::from(guest)])
    }

    /// Each guest register that has a home, with that home.
    pub fn pairs(&self) -> impl Iterator<Item = (u8, u8)> {
        members(self.housed).map(|guest| (guest, self.hosts[usize::from(guest)]))
    }

    /// Takes a register's home away, and returns it.
    pub fn evict(&mut self, guest: u8) -> u8 {
        self.housed &= !only(guest);
        std::mem::take(&mut self.hosts[usize::from(guest)])
    }

    pub fn house(&mut self, guest: u8, host: u8) {
        self.housed |= only(guest);
        self.hosts[usize::from(guest)] = host;
    }
}

/// A kind of register. It indexes what there is one of for each.
pub(super) type Class = usize;
pub(super) const INTEGERS: Class = 0;
pub(super) const FLOATS: Class = 1;

pub(super) type RegisterMap = [Homes; 2];

/// The map between regions.
pub(super) const CONVENTION: RegisterMap = [
    // a6, sp, s0, s1, a0 to a5 and s2. Division borrows `rdx`, the first home.
    Homes::new(&[16, 2, 8, 9, 10, 11, 12, 13, 14, 15, 18], &GUEST_HOMES),
    // ft0 to ft3, fs0, fs1 and fa0 to fa7.
    Homes::new(
        &[0, 1, 2, 3, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17],
        &[
            FIRST_FLOAT_HOME,
            3,
            4,
            5,
            6,
            7,
            8,
            9,
            10,
            11,
            12,
            13,
            14,
            15,
        ],
    ),
];

/// What has been put off for registers that have a home. Each field is a set of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Unfinished {
    /// Those whose upper half is not yet the sign of the lower.
    pub unextended: u32,
    /// By precision, those that may hold a NaN as the host makes it.
    pub uncanonical: [u32; 2],
}

impl Unfinished {
    /// Does it all, for code that has stopped.
    pub fn finish(self, hart: &mut Hart) {
        // Translated RV32 code works on the low halves alone.
        let is_rv32 = hart.xlen == Xlen::Rv32;
        for register in members(if is_rv32 { u32::MAX } else { self.unextended }) {
            let value = &mut hart.x[usize::from(register)];
            *value = *value as i32 as u64;
        }
        let [singles, doubles] = self.uncanonical.map(|set| members(set).map(usize::from));
        for register in singles {
            if Single::is_nan(hart.f[register] as u32 as u64) {
                hart.f[register] = Precision::Single.nan_box() | Single::NAN;
            }
        }
        for register in doubles {
            if Double::is_nan(hart.f[register]) {
                hart.f[register] = Double::NAN;
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct State {
    pub map: RegisterMap,
    /// By class, the registers with a home whose value is in the frame too.
    pub saved: [u32; 2],
    pub unfinished: Unfinished,
    /// The integer registers whose value is in `constants`, and those for which it is only there.
    pub known: u32,
    pub unwritten: u32,
    pub constants: [i32; 32],
}

impl State {
    pub const BETWEEN_REGIONS: State = State::new(CONVENTION);

    /// The state with nothing put off or known.
    pub const fn new(map: RegisterMap) -> State {
        State {
            map,
            saved: [0; 2],
            unfinished: Unfinished {
                unextended: 0,
                uncanonical: [0; 2],
            },
            known: 1,
            unwritten: 0,
            constants: [0; 32],
        }
    }

    pub fn constant(&self, guest: u8) -> Option<i32> {
        (self.known & only(guest) != 0).then(|| self.constants[usize::from(guest)])
    }

    /// The registers that must be stored before they lose their home.
    pub fn dirty(&self, class: Class) -> u32 {
        let unwritten = [self.unwritten, 0][class];
        self.map[class].housed & !self.saved[class] & !unwritten
    }

    /// Notes that a register is getting a whole new value.
    pub fn overwrite(&mut self, class: Class, guest: u8) {
        let others = !only(guest);
        self.saved[class] &= others;
        if class == FLOATS {
            self.unfinished.uncanonical = self.unfinished.uncanonical.map(|set| set & others);
        } else {
            self.unfinished.unextended &= others;
            (self.known, self.unwritten) = (self.known & others, self.unwritten & others);
        }
    }

    /// Whether code that expects `join`, a state without constants, can go on from this one.
    pub fn fits(&self, join: &State) -> bool {
        self.map == join.map
            && self.unwritten == 0
            && self.unfinished.uncanonical == [0; 2]
            && self.unfinished.unextended & !join.unfinished.unextended == 0
            && (0..2).all(|class| join.saved[class] & !self.saved[class] == 0)
    }
}
