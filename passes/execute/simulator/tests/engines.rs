//! Both engines, and the loop that watches, against `Hart::step`, on seeded random programs.
//!
//! A program is arbitrary instructions, with loops, calls, wild pointers and stores into its own
//! code. Its environment records the whole processor state at each fault and `ecall`, and goes on.
//! Set `CALLPIPE_SEEDS` for a longer search.

use callpipe_guest::memory::{ADDRESS_SPACE, Memory, Permissions};
use callpipe_guest::{Ending, Limit};
use callpipe_riscv::isa::vector::{Operand, VectorOp};
use callpipe_riscv::isa::{Class, Decoded, Field, Op, Xlen, decode, disassemble};
use callpipe_simulator::hart::{Fault, Hart};
use callpipe_simulator::timing::{CacheShape, FiveStage, Processor};
use callpipe_simulator::{Engine, LibraryCode, Machine, Personality};

const CODE: u64 = 0x1_0000;
const DATA: u64 = 0x2_0000;
const DATA_SIZE: u64 = 0x2000;
const LIMIT: u64 = 12_000;
const MAX_EVENTS: usize = 150;

/// SplitMix64.
#[derive(Clone)]
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, bound: u64) -> u64 {
        self.next() % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    fn integer(&mut self) -> u64 {
        let nearby = self.below(5).wrapping_sub(2);
        match self.below(8) {
            0 => nearby,
            1 => self
                .pick(&[1_u64 << 31, 1 << 32, 1 << 63, ADDRESS_SPACE, !0 << 31])
                .wrapping_add(nearby),
            2 => DATA + self.below(DATA_SIZE),
            3 => DATA + (1 << self.below(64)),
            4 => self.next() as i32 as u64,
            _ => self.next() >> self.below(64),
        }
    }

    fn float(&mut self) -> u64 {
        let is_double = self.below(2) == 0;
        let (fraction_bits, top, width) = if is_double {
            (52, 2047, 64)
        } else {
            (23, 255, 32)
        };
        let exponent = match self.below(8) {
            0 => self.pick(&[0, 1, top - 1, top]),
            1 => top / 2 + self.pick(&[30, 31, 32, 62, 63, 64]),
            2 => self.below(top),
            _ => top / 2 - 2 + self.below(8),
        };
        let any = self.next();
        let fraction = self.pick(&[0, !0, 1, any, any, any << (fraction_bits - 3)])
            & ((1 << fraction_bits) - 1);
        u64::MAX.unbounded_shl(width)
            | self.below(2) << (width - 1)
            | exponent << fraction_bits
            | fraction
    }
}

struct Generator {
    random: Random,
    xlen: Xlen,
    /// Few registers and operations, so that instructions depend on each other.
    registers: Vec<u8>,
    operations: Vec<Op>,
    words: Vec<u32>,
}

impl Generator {
    fn register(&mut self) -> u8 {
        self.random.pick(&self.registers)
    }

    fn push(&mut self, op: Op, [rd, rs1, rs2]: [u8; 3], imm: i32) {
        self.words.push(
            Decoded {
                rd,
                rs1,
                rs2,
                imm,
                ..Decoded::new(op)
            }
            .encode(self.xlen),
        );
    }

    fn any_instruction(&mut self) -> Decoded {
        let op = self.random.pick(&self.operations);
        let [rd, rs1, rs2, rs3] = [(); 4].map(|()| self.register());
        let any = self.random.next() as i32;
        let imm = match op.row().fields {
            fields if fields.contains(&Field::Csr) => {
                self.random.pick(&[1, 1, 1, 1, 2, 3, 0xc02, 0xc22, 15])
            }
            [.., Field::BranchTarget | Field::JumpTarget] => {
                4 * self.random.pick(&[1, 2, 2, 3, 4, 6, 9, -3, -8])
            }
            _ => self
                .random
                .pick(&[0, 1, 2, 3, 8, 16, 24, 31, 32, 48, 255, -1, any, any]),
        };
        let rm = self
            .random
            .pick(&[7, 7, 7, 7, 7, 7, 7, 7, 0, 1, 1, 2, 3, 4, 5]);
        Decoded {
            rd,
            rs1,
            rs2,
            rs3,
            rm,
            imm,
            ..Decoded::new(op)
        }
    }

    fn push_vector(&mut self, op: VectorOp) {
        let mut values = Vec::new();
        for &operand in &op.row().operands {
            values.push(match operand {
                Operand::Vd | Operand::Vs1 | Operand::Vs2 => 4 * self.random.below(4) as i32,
                Operand::Type | Operand::ShortType => self.random.pick(&[0, 9, 16, 17, 23, 24, 25]),
                _ => self.register().into(),
            });
            if operand == Operand::Base && self.random.below(8) != 0 {
                self.push(Op::Lui, [values[1] as u8, 0, 0], (DATA + 0x1000) as i32);
            }
        }
        self.words.push(op.row().encode(&values));
    }

    fn add_any(&mut self, count: u64) {
        for _ in 0..count {
            let instruction = self.any_instruction();
            self.words.push(instruction.encode(self.xlen));
        }
    }

    /// Closes a loop that starts at this word, and runs up to 16 times.
    fn repeat_from(&mut self, start: usize) {
        self.push(Op::Addi, [31, 31, 0], 1);
        self.push(Op::Andi, [30, 31, 0], 15);
        self.push(Op::Bne, [0, 30, 0], -4 * (self.words.len() - start) as i32);
    }

    /// Loads a number by bytes, and puts it together or stores it, perhaps over the end of memory.
    fn add_misaligned_move(&mut self) {
        let (size, start) = (self.random.pick(&[2, 3, 4, 8]), self.words.len());
        let [from, to] = [(); 2].map(|()| self.register());
        let first = self.random.pick(&[5, 10, 20]);
        for base in [from, to] {
            self.push(Op::Lui, [base, 0, 0], (DATA + DATA_SIZE) as i32);
        }
        let [source, target] = [(); 2].map(|()| self.random.pick(&[-40, -37, -33, -9, -5]));
        let mut order = Vec::from_iter(0..size);
        order.swap(0, self.random.below(size.into()) as usize);
        for &byte in &order {
            self.push(Op::Lbu, [first + byte, from, 0], source + i32::from(byte));
        }
        match self.random.below(4) {
            0 => self.push(Op::Addi, [from, from, 0], -8),
            1 => self.add_any(1),
            _ => {}
        }
        let is_copy = self.random.below(2) == 0;
        for byte in order.into_iter().filter(|_| is_copy) {
            self.push(Op::Sb, [0, to, first + byte], target + i32::from(byte));
            let between = self.random.below(8) / 7;
            self.add_any(between);
        }
        for byte in (1..size).filter(|_| !is_copy) {
            let register = first + byte;
            self.push(Op::Slli, [register, register, 0], 8 * i32::from(byte % 8));
            self.push(Op::Or, [register, register, register - 1], 0);
        }
        self.repeat_from(start);
    }

    /// A loop around a jump to one of four cases.
    fn add_switch(&mut self) {
        let (start, target) = (self.words.len(), self.random.pick(&[6, 15, 28]));
        self.push(Op::Andi, [target, 31, 0], 3);
        self.push(Op::Slli, [target, target, 0], 4);
        self.push(Op::Auipc, [30, 0, 0], 0);
        self.push(Op::Add, [target, target, 30], 0);
        self.push(Op::Jalr, [0, target, 0], 12);
        for case in 0..4 {
            self.add_any(3);
            self.push(Op::Jal, [0; 3], 4 + 16 * (3 - case));
        }
        self.repeat_from(start);
    }

    /// A loop that calls a function with a path that it takes late.
    fn add_call_in_loop(&mut self) {
        let (start, link) = (self.words.len(), self.random.pick(&[1, 5]));
        self.push(Op::Jal, [link, 0, 0], 8);
        self.push(Op::Jal, [0; 3], 36);
        self.add_any(2);
        self.push(Op::Andi, [30, 31, 0], 24);
        self.push(Op::Bne, [0, 30, 0], 12);
        self.add_any(3);
        self.push(Op::Jalr, [0, link, 0], 0);
        self.repeat_from(start);
    }

    /// A loop that steps a pointer, which need not be valid on the way in.
    fn add_pointer_loop(&mut self) {
        let [pointer, value] = [(); 2].map(|()| self.register());
        if self.random.below(4) != 0 {
            self.push(Op::Lui, [pointer, 0, 0], (DATA + 0x1000) as i32);
        }
        let (start, count) = (self.words.len(), self.random.below(12));
        self.push(Op::Andi, [30, 31, 0], 3);
        self.push(Op::Beq, [0, 30, 0], 8);
        self.push(Op::Lw, [value, pointer, 0], 4);
        self.add_any(count);
        let step = self.random.pick(&[4, -8, 400]);
        self.push(Op::Addi, [pointer, pointer, 0], step);
        self.repeat_from(start);
    }

    fn add_fragment(&mut self) {
        let [a, b, c] = [(); 3].map(|()| self.register());
        let instruction = self.any_instruction();
        let any = self.random.next() as i32;
        match self.random.below(44) {
            40 => self.add_misaligned_move(),
            41 => self.add_switch(),
            42 => self.add_call_in_loop(),
            43 => self.add_pointer_loop(),
            0 => self.push(Op::Ecall, [0; 3], 0),
            // A counted loop around what came last.
            1 | 2 => {
                let back = 2 + self.random.below(12) as i32;
                self.push(Op::Addi, [31, 31, 0], 1);
                self.push(Op::Andi, [a, 31, 0], 7);
                self.push(Op::Bne, [0, a, 0], -4 * back);
            }
            // A direct or indirect call of a function of one instruction.
            3 | 4 => {
                self.push(Op::Auipc, [a, 0, 0], 0);
                self.push(Op::Addi, [b, a, 0], 0);
                match any & 1 {
                    0 => self.push(Op::Jal, [1, 0, 0], 8),
                    _ => self.push(Op::Jalr, [1, b, 0], 16),
                }
                self.push(Op::Jal, [0; 3], 12);
                self.words.push(instruction.encode(self.xlen));
                self.push(Op::Jalr, [0, 1, 0], 0);
            }
            5 => {
                self.push(Op::Auipc, [a, 0, 0], 0);
                self.push(Op::Jalr, [b, a, 0], 8 + (any & 5));
            }
            // Code that changes the immediate of its own last instruction.
            6 if any & 7 == 0 => {
                self.push(Op::Auipc, [30, 0, 0], 0);
                self.push(Op::Sb, [0, 30, a], 15);
                self.push(Op::FenceI, [0; 3], 0);
                self.push(Op::Addi, [b, b, 0], 0);
            }
            // A loop that changes an instruction which it has already run.
            6 if any & 7 == 1 => {
                self.push(Op::Auipc, [30, 0, 0], 0);
                self.push(Op::Addi, [b, b, 0], 0);
                self.push(Op::Addi, [31, 31, 0], 1);
                self.push(Op::Sb, [0, 30, 31], 7);
                self.push(Op::FenceI, [0; 3], 0);
                self.push(Op::Andi, [a, 31, 0], 3);
                self.push(Op::Bne, [0, a, 0], -24);
            }
            // The pairs that the translator fuses.
            7..=10 => {
                let pairs = [
                    (Op::Slli, Op::Srli),
                    (Op::Slli, Op::Srai),
                    (Op::Slli, Op::Add),
                    (Op::Slliw, Op::Sraiw),
                    (Op::Slliw, Op::Srliw),
                    (Op::Slliw, Op::Addw),
                ];
                let (first, second) = self
                    .random
                    .pick(&pairs[..if self.xlen == Xlen::Rv32 { 3 } else { 6 }]);
                let amount = self.random.pick(&[0, 1, 2, 3, 16, 24, 32, 32, 48, 56]);
                let less = self.random.pick(&[0, 0, 1, 3]);
                let middle = self.random.pick(&[a, a, c]);
                self.push(first, [middle, b, 0], amount);
                if any & 3 == 0 {
                    self.words.push(instruction.encode(self.xlen));
                }
                self.push(second, [a, middle, c], amount - less);
                if any & 12 == 0 {
                    self.push(Op::Add, [a, a, b], 0);
                }
            }
            // A quiet comparison.
            11 => {
                self.push(Op::Csrrs, [a, 0, 0], 1);
                self.push(if any & 1 == 0 { Op::FltD } else { Op::FleS }, [b, c, a], 0);
                self.push(Op::Csrrw, [0, a, 0], 1);
            }
            14 | 15 => {
                // Those with scalar operands are where the engines have work of their own.
                let scalar = [
                    "vsetvli",
                    "vmv.x.s",
                    "vfmv.f.s",
                    "vfadd.vf",
                    "vlse8.v",
                    "vslideup.vx",
                ];
                let all = Vec::from_iter(VectorOp::all());
                for names in [&["vsetvli", "vsetivli"][..], &scalar] {
                    let op = VectorOp::named(self.random.pick(names)).unwrap();
                    self.push_vector(op);
                }
                let op = self.random.pick(&all);
                self.push_vector(op);
            }
            // Two compressed instructions.
            12 | 13 => {
                let mut half = || loop {
                    let bits = self.random.next() as u32 & 0xffff;
                    let is_simple = |decoded: Decoded| {
                        matches!(decoded.op.row().fields, [Field::Rd, Field::Rs1, ..])
                    };
                    if bits & 3 != 3 && decode(bits, self.xlen).is_some_and(is_simple) {
                        return bits;
                    }
                };
                let word = half() << 16 | half();
                self.words.push(word);
            }
            _ => {
                let is_address = |field: &Field| {
                    matches!(
                        field,
                        Field::LoadAddress | Field::StoreAddress | Field::AtomicAddress
                    )
                };
                if instruction.op.row().fields.iter().any(is_address) && any & 7 != 0 {
                    self.push(Op::Lui, [instruction.rs1, 0, 0], (DATA + 0x1000) as i32);
                }
                self.words.push(instruction.encode(self.xlen));
            }
        }
    }
}

fn program(mut random: Random, xlen: Xlen) -> Vec<u32> {
    let is_wanted = |op: &Op| {
        op.row().class == Class::Real && op.exists_on(xlen) && ![Op::Jalr, Op::FenceI].contains(op)
    };
    let all: Vec<Op> = Op::ALL.iter().copied().filter(is_wanted).collect();
    let common: Vec<Op> = all
        .iter()
        .copied()
        .take_while(|&op| op != Op::Sret)
        .collect();
    let registers = (0..3 + random.below(24))
        .map(|_| random.below(32) as u8)
        .collect();
    let mut operations: Vec<Op> = (0..4 + random.below(30))
        .map(|_| random.pick(&all))
        .collect();
    operations.extend((0..random.below(30)).map(|_| random.pick(&common)));
    // The interpreter does sequences of the most frequent operations as one.
    if random.below(4) == 0 {
        use Op::*;
        let frequent: [&[Op]; 3] = [
            &[
                Addi, Ld, Sd, Add, Beq, Bne, Lw, Lbu, Addiw, Slli, Srli, Andi, Sw, Bltu,
            ],
            &[Addi, Ld, Sd, Bne],
            &[
                Fld, Fsd, FaddD, FsubD, FmulD, FmaddD, FnmsubD, FdivD, FsqrtD, Addi,
            ],
        ];
        operations = random.pick(&frequent).to_vec();
        operations.retain(is_wanted);
    }
    let length = 20 + random.below(200) as usize;
    let mut generator = Generator {
        random,
        xlen,
        registers,
        operations,
        words: Vec::new(),
    };
    while generator.words.len() < length {
        generator.add_fragment();
    }
    generator.push(Op::Ecall, [0; 3], 0);
    generator.push(Op::Jal, [0; 3], -4 * generator.words.len() as i32);
    generator.words
}

/// Records each fault and call, and gives the program new values to work on.
struct Recorder {
    random: Random,
    events: Vec<(Option<Fault>, Hart)>,
}

impl Recorder {
    fn record(&mut self, fault: Option<Fault>, hart: &Hart) -> Option<Ending> {
        // A copy through the public fields leaves out what an engine may keep in private ones.
        let mut copy = Hart::new(hart.xlen, hart.pc);
        (1..32).for_each(|number| copy.set_register(number, hart.register(number)));
        copy.set_float_status(hart.float_status());
        (copy.f, copy.instructions, copy.library_instructions) =
            (hart.f, hart.instructions, hart.library_instructions);
        *copy.vectors_mut() = hart.vectors().into_owned();
        self.events.push((fault, copy));
        (self.events.len() >= MAX_EVENTS).then_some(Ending::Exit(0))
    }
}

impl Personality for Recorder {
    fn call(&mut self, hart: &mut Hart, _: &mut Memory) -> Option<Ending> {
        let ending = self.record(None, hart);
        for number in 0..32 {
            hart.set_register(number, self.random.integer());
            hart.f[usize::from(number)] = self.random.float();
        }
        // The translator needs `sp`, `gp` and `tp` to be plausible.
        (2..5).for_each(|number| hart.set_register(number, DATA + 8 * self.random.below(1000)));
        hart.set_float_status(self.random.pick(&[0, 0, 0, 1, 1, 1 << 5, 2 << 5, 3 << 5]));
        ending
    }

    fn fault(&mut self, fault: Fault, hart: &mut Hart, memory: &mut Memory) -> Option<Ending> {
        let ending = self.record(Some(fault), hart);
        let is_lost = !memory.code(hart.pc, 4).is_ok_and(|bytes| bytes != [0; 4]);
        hart.pc = if is_lost { CODE } else { (hart.pc + 4) & !3 };
        ending
    }
}

/// Stops at the limit, or at a change to the code that no `fence.i` follows: the manual lets an
/// engine run either version then.
fn run_by_steps(machine: &mut Machine, recorder: &mut Recorder) -> Ending {
    let fence = u64::from(Op::FenceI.fixed_bits(machine.hart.xlen));
    let code = |machine: &Machine| machine.memory.bytes(CODE, 0x1000).unwrap().to_vec();
    while machine.hart.instructions < LIMIT {
        let before = code(machine);
        if let Some(ending) = machine.step(recorder) {
            return ending;
        }
        if code(machine) != before && machine.memory.load(machine.hart.pc, 4) != Ok(fence) {
            break;
        }
    }
    Ending::Limit(Limit::Instructions)
}

/// Runs on the five-stage model, in which each cycle must be an instruction's or a stall.
fn run_timed(machine: &mut Machine, recorder: &mut Recorder, limit: Option<u64>) -> Ending {
    let cache = Some(CacheShape {
        size: 256,
        ..CacheShape::default()
    });
    let processor = Processor {
        forwarding: machine.warm_up == 0,
        instruction_cache: cache,
        data_cache: cache,
        ..Processor::default()
    };
    let mut model = FiveStage::new(&processor).unwrap();
    let ending = machine.watch(recorder, limit, &mut model).unwrap();
    let report = model.report();
    assert_eq!(report.instructions, machine.hart.instructions);
    assert_eq!(
        report.cycles,
        report.instructions + report.stalls.iter().sum::<u64>() + 4
    );
    ending
}

#[derive(Clone, Copy, Debug)]
enum Way {
    Steps,
    Timed,
    On(Engine),
}

/// Runs a program, and returns everything that can be observed.
fn run(
    words: &[u32],
    mut random: Random,
    xlen: Xlen,
    way: Way,
    limit: Option<u64>,
) -> (Ending, Recorder, Vec<u8>) {
    let mut memory = Memory::new(xlen.bits()).unwrap();
    memory
        .map(CODE..CODE + 0x1000, Permissions::new(true, true, true))
        .unwrap();
    memory
        .map(DATA..DATA + DATA_SIZE, Permissions::READ_WRITE)
        .unwrap();
    for (address, &word) in (CODE..).step_by(4).zip(words) {
        memory.store(address, 4, word.into()).unwrap();
    }
    for address in (DATA..DATA + DATA_SIZE).step_by(8) {
        memory
            .store(
                address,
                8,
                if address & 8 == 0 {
                    random.float()
                } else {
                    random.integer()
                },
            )
            .unwrap();
    }
    let mut machine = Machine::new(Hart::new(xlen, CODE), memory);
    let library = CODE + 4 * random.below(200);
    machine.library = LibraryCode::new(Some(library..library + 4 * random.below(100)));
    machine.warm_up = random.pick(&[0, 0, 0, 0, 1, 3]);
    let mut recorder = Recorder {
        random,
        events: Vec::new(),
    };
    recorder.call(&mut machine.hart, &mut machine.memory);
    let ending = match way {
        Way::Steps => run_by_steps(&mut machine, &mut recorder),
        Way::Timed => run_timed(&mut machine, &mut recorder, limit),
        Way::On(engine) => machine.run(engine, &mut recorder, limit).unwrap(),
    };
    recorder.record(None, &machine.hart);
    (
        ending,
        recorder,
        machine.memory.bytes(DATA, DATA_SIZE).unwrap().to_vec(),
    )
}

fn check(xlen: Xlen) {
    let seeds = std::env::var("CALLPIPE_SEEDS").map_or(400, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let words = program(Random(seed), xlen);
        let (ending, expected, data) = run(&words, Random(!seed), xlen, Way::Steps, None);
        let limit = match ending {
            Ending::Exit(_) => (seed % 4 == 0).then_some(u64::MAX),
            _ => expected.events.last().map(|(_, hart)| hart.instructions),
        };
        for way in [
            Way::Timed,
            Way::On(Engine::Interpreter),
            Way::On(Engine::fastest()),
        ] {
            let (actual_ending, actual, actual_data) = run(&words, Random(!seed), xlen, way, limit);
            let listing = || -> String {
                let line = |(pc, &word)| match decode(word, xlen) {
                    Some(decoded) => {
                        format!("{pc:x}: {word:08x} {}\n", disassemble(&decoded, pc, xlen))
                    }
                    None => format!("{pc:x}: {word:08x}\n"),
                };
                (CODE..).step_by(4).zip(&words).map(line).collect()
            };
            for (index, (actual, expected)) in
                actual.events.iter().zip(&expected.events).enumerate()
            {
                assert!(
                    actual == expected,
                    "seed {seed}, {way:?}, event {index}:\n{actual:x?}\nshould be\n{expected:x?}\n{}",
                    listing()
                );
            }
            assert_eq!(
                (actual_ending, actual.events.len()),
                (ending, expected.events.len()),
                "seed {seed}"
            );
            assert!(
                actual_data == data,
                "seed {seed}, {way:?}: memory differs\n{}",
                listing()
            );
        }
    }
}

#[test]
fn rv64_programs_run_alike() {
    check(Xlen::Rv64);
}

#[test]
fn rv32_programs_run_alike() {
    check(Xlen::Rv32);
}
