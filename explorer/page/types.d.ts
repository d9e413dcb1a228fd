// The data that the crate writes, and the few shapes that the modules share.

/** The number of a compressed JSON value in the payload. */
type BlobNumber = number;

/** A file's number, a row and a column, all from 0. */
type Place = [file: number, row: number, column: number];

/** The last value of the payload. */
interface Index {
  target: string;
  edges: { from: string; to: string; pass: string }[];
  files: { name: string; listing: Listing }[];
  texts: { kind: string; branch: number; after: number | null; listing: Listing }[];
  /** One for each input file, and one more if they joined. */
  branches: Branch[];
  /** Tables from bits to `BitField[]`; the remainder of the bits picks one. */
  fields: BlobNumber[];
  executable: BlobNumber | null;
  relocations: BlobNumber | null;
  process: BlobNumber | null;
  steps: BlobNumber | null;
  /** Where a fault or a limit stopped the program. */
  unfinished: Instruction | null;
  /** What to say of output that the program may have written in vain. */
  lost_output: string | null;
  /** What the loader added to each address of the executable. */
  bias: number;
  outcome: {
    exit_code: number | null;
    instructions: number | null;
    cycles: number | null;
    timing: { stalls: Record<string, number> } | null;
    problem: string | null;
    first_registers: Record<string, string> | null;
  };
}

interface Listing {
  chunks: Chunk[];
  hottest: number | null;
}

/** A function, or some hundred lines. Its blob is a `Line[]`. */
interface Chunk {
  blob: BlobNumber;
  lines: number;
  function: string | null;
  reach: [file: number, firstRow: number, lastRow: number][];
  addresses: [lowest: number, highest: number] | null;
}

interface Line {
  text: string;
  /** Each column at which the origin changes, with its place and any place in a macro's definition. */
  spans?: [column: number, places: Place[]][];
  address?: number;
  /** With blanks between bytes, or between the instructions that a pseudo-instruction became. */
  bits?: string;
  count?: number;
  estimate?: boolean;
  /** Whether it is a source line that instructions came from, where nothing counted them. */
  compiled?: boolean;
}

interface Branch {
  input: string | null;
  kind: string | null;
  source: number | null;
  runs: PassRun[];
  /** The blob of `diffs` maps a position in `runs` to `DiffLine[][]`. */
  functions: { name: string | null; place: Place | null; diffs: BlobNumber }[];
}

interface PassRun {
  pass: string;
  takes: string;
  makes: string;
  /** Of all files and rounds together. */
  seconds: number;
  changes: [functionNumber: number, added: number, removed: number][];
  remarks: [message: string, place: Place | null][];
}

type DiffLine = [sign: "+" | "-" | " ", text: string, place: Place | null];

type BitField = [name: string, width: number, meaning: string];

interface Relocation {
  address: number;
  type: string;
  symbol: string;
  value: number;
  before: string;
  after: string;
  working: [step: string, text: string][];
  place: Place | null;
}

interface Executable {
  sections?: { name: string; flags: string; address: number; size: number }[];
  inputs?: { file: string; section: string; address: number; size: number; in_library: boolean }[];
}

interface Segment {
  name: string;
  start: number;
  end: number;
  permissions: string;
  file: number | null;
  file_offset: number;
  file_size: number;
}

interface Process {
  segments: Segment[];
  files: { name: string }[];
  heap_start: number;
  mappings_top: number;
  stack: { address: number; name: string; value: string }[];
}

interface Instruction {
  address: number;
  text: string;
  place: Place | null;
  bits?: string;
  function?: string | null;
}

/** An instruction that ran. Values are in hexadecimal. */
interface Step extends Instruction {
  flow?: "call" | "return" | null;
  /** After the step: at least those that it changed. */
  registers: Record<string, string>;
  memory: { address: number; size?: number; old: string; new: string }[];
  /** The cycle in which it entered each stage. */
  stages?: Record<"fetch" | "decode" | "execute" | "memory" | "write_back", number> | null;
  stalls?: Record<string, number>;
}

/** A source file, or one form of an artifact. */
interface Sheet {
  kind: string;
  label: string;
  listing: Listing;
  /** The row at which each chunk starts, and then the number of rows. */
  starts: number[];
  /** Its number, if it is a source file. */
  file: number | null;
  branch: Branch | null;
  /** Whether no later pass changed it. */
  isLast: boolean;
}

/** Something that can be selected, and that lights up when a counterpart is. */
interface Link {
  places: Place[];
  /** How many columns it covers from its place: `Infinity` for a whole line. The default is 1. */
  width?: number;
  /** Whether it is source text, rather than made from it. */
  isSource?: boolean;
  address?: number;
  /** The function to show, where its place alone does not say. */
  function?: string | null;
  /** What the inspector tells of it. */
  line?: Line;
}

/** One column of a view. */
interface Pane {
  /** The kind of artifact that it shows now, or the name of the tool. */
  title: HTMLElement;
  /** Whether the graph has a node that opens it. */
  isArtifact?: boolean;
  controls: HTMLElement[];
  body: HTMLElement;
  /** Brings the counterparts of the selection into view; with `next`, those after the present ones. */
  follow?: (next?: boolean) => unknown;
  /** Makes a second pane like it. */
  copy?: () => Pane;
}
