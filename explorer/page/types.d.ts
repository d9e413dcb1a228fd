// The data that the crate writes, and the few shapes that the modules share.

/** Numbered blobs, each of JSON or of lines. The last is the `Index`. */
interface Payload {
  count: number;
  read: (blob: BlobNumber) => Uint8Array | Promise<Uint8Array>;
}

type BlobNumber = number;

/** Where some lines are. */
type Stored = [blob: BlobNumber, position: number];

/** A file's number, a row and a column, all from 0. */
type Place = [file: number, row: number, column: number];

interface Index {
  target: string;
  /** If the data was made in haste: the kinds and tools for which it is complete. */
  only: string[] | null;
  /** By stage, for all files and rounds together. */
  seconds: Record<number, number>;
  edges: { from: string; to: string; pass: string }[];
  files: { name: string; listing: Listing }[];
  texts: { kind: string; branch: number; after: number | null; listing: Listing }[];
  /** One for each input file, and one more if they joined. */
  branches: Branch[];
  /** Tables from bits to `BitField[]`; the remainder of the bits picks one. */
  fields: BlobNumber[];
  executable: BlobNumber | null;
  /** The places of the relocations, and a list for each other field of `Relocation`. */
  relocations: BlobNumber;
  process: BlobNumber | null;
  /** A `Recording`. */
  steps: BlobNumber | null;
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
  };
}

interface Listing {
  chunks: Chunk[];
  hottest: number | null;
}

/** A function, or some hundred lines. */
interface Chunk {
  stored: Stored;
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
  /** How many instructions it became there. */
  instructions?: number;
  /** The encoding, if the text shows it. */
  bits?: string;
  count?: number;
  estimate?: boolean;
  /** Whether it is a source line that instructions came from, where nothing counted them. */
  compiled?: boolean;
  /** In a diff. */
  sign?: "+" | "-";
  startsHunk?: boolean;
}

interface Branch {
  input: string | null;
  kind: string | null;
  source: number | null;
  runs: PassRun[];
  /** Each has the lines of all its diffs together. */
  functions: { name: string | null; place: Place | null; diffs: Stored }[];
}

interface PassRun {
  pass: string;
  takes: string;
  makes: string;
  stage: number;
  changes: [functionNumber: number, added: number, removed: number, firstLine: number, endLine: number][];
  remarks: [message: string, place: Place | null][];
}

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
  bits?: string | null;
  function?: string | null;
  flow?: "call" | "return" | null;
}

/** Values are in hexadecimal. */
type Store = [address: number, size: number, value: string];

/** A stretch of a run. Instructions are given by their positions in `instructions`. */
interface Recording {
  files: string[];
  /** A `spot` is a place with the number of one of `files`. */
  instructions: (Omit<Instruction, "place"> & { spot: Place | null })[];
  fields: Record<string, BitField[]>;
  /** How many steps ran before it. The fields up to `steps` say what they left. */
  first: number;
  registers: Record<string, string> | null;
  stack_top: number;
  /** How many calls are under way outside those that are listed. */
  hidden_calls: number;
  calls: [instruction: number, step: number, callee: string | null, stackPointer: number][];
  /** The latest instruction of the innermost call. */
  previous: number | null;
  stores: [instruction: number, step: number, stores: Store[]][];
  /** The cycles are each relative to the one before, and the first to the first of the last step. */
  steps: [
    instruction: number,
    registers: Record<string, string>,
    stores: Store[],
    cycles: number[] | null,
    stalls: Record<string, number> | null,
  ][];
  has_more: boolean;
  /** If it has no more: where a fault or a limit stopped the program, or where it waits. */
  unfinished: number | null;
  problem: string | null;
  exit_code: number | null;
  /** From a recorder: whether the program waits for input, and how many steps a recording can hold. */
  waits?: boolean;
  room?: number;
}

/** Where a recording is to start, as the options `record-from`, `record-at` and `record-depth` of `execute` say. */
interface Start {
  from: number;
  at?: string[];
  depth?: number;
}

/** An instruction that ran. */
interface Step extends Instruction {
  /** How many steps ran before it. */
  number: number;
  /** After the step: at least those that it changed. */
  registers: Record<string, string>;
  stores: Store[];
  /** The cycle in which it entered each of the five stages. */
  stages?: number[];
  stalls: Record<string, number> | null;
  /** How many calls are under way. */
  depth: number;
  /** Whether it is the first of a visit to its line, or the first after a return from the program's own code. */
  arrives: boolean;
  resumes: boolean;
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
  /** Makes the pane that takes its place once the data has changed, if there is one. */
  renew: () => Pane | Promise<Pane> | undefined;
  /** What the data must have for it; see `Index.only`. */
  needs?: () => string[];
}
