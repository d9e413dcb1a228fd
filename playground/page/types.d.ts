// What the page's modules pass each other. The explorer's `types.d.ts` has the forms of the views.

/** `build.js` defines these as the text of `worker.js`, and of the explorer's page around `frame.js`. */
declare const WORKER: string, FRAME: string;

declare module "*.c" {
  const text: string;
  export default text;
}

declare module "*.toml" {
  const text: string;
  export default text;
}

interface Uint8ArrayConstructor {
  fromBase64?: (text: string) => Uint8Array<ArrayBuffer>;
}

/** Those of the page's elements that are more than an `HTMLElement`, by their ids. */
interface Elements {
  examples: HTMLSelectElement;
  link: HTMLInputElement;
  chooser: HTMLInputElement;
  arguments: HTMLInputElement;
  input: HTMLTextAreaElement;
  line: HTMLInputElement;
  stop: HTMLButtonElement;
}

interface WorkFile {
  name: string;
  text: string;
}

/** A pipeline, and the passes to leave out of it. */
interface Choice {
  name: string;
  skip: string[];
}

interface Work {
  files: WorkFile[];
  pipelines: Choice[];
  arguments: string;
  input: string;
}

/** A file's name and a row, from 0. */
interface FileRow {
  name: string;
  row: number;
}

/** A diagnostic. Its offset counts UTF-16 code units. */
interface Problem {
  isError: boolean;
  message: string;
  text: string;
  place?: { file: string; offset: number } | null;
}

interface Counts {
  exit_code?: number | null;
  instructions?: number | null;
  cycles?: number | null;
}

/** A compiled member of the C library. */
interface Member {
  name: string;
  bytes: Uint8Array;
}

interface Write {
  descriptor: number;
  bytes: Uint8Array;
}

/** What the worker hears. It passes the other fields on to `Request` in `src/request.rs`. */
interface Query {
  action?: "list" | "explore" | "run" | "record" | "build";
  files?: WorkFile[];
  members?: Member[];
  typed?: string[];
  [field: string]: unknown;
}

type RunQuery = Query & { typed: string[] };

/** The action decides which fields there are. */
interface Reply {
  failure?: string;
  diagnostics?: Problem[];
  needsInput?: boolean;
  result?: Uint8Array<ArrayBuffer>;
  /** The sizes of the blobs in `result`. */
  sizes?: number[];
  passes?: string[];
  isCut?: boolean;
  statistics?: Counts;
  report?: string;
  recording?: Recording;
  files?: Record<string, string>;
  notices?: string;
}

/** What the worker tells while it serves a request. */
type News = { written: Write } | { file: Member };

/** What the module's imports know of the request that it is serving. */
interface Serving {
  /** The bytes that the module takes next. */
  ready: Uint8Array;
  files: Map<string, Uint8Array>;
  typed: string[];
  line: Uint8Array;
  written: number;
  isRecording: boolean;
  tell: (news: News) => void;
  needsInput?: boolean;
  result?: Uint8Array<ArrayBuffer>;
  reply?: Reply;
}

type Instance = { exports: { memory: WebAssembly.Memory; start(): void; serve(size: number): void } };

/** Where a program stands that is being stepped through. */
interface Where {
  number: number;
  line: FileRow | null;
  isAtEnd: boolean;
  waits?: boolean;
  isQuietSince: (number: number) => boolean;
}

/** What a column's frame offers. */
interface Views {
  show(bytes: Uint8Array, sizes: number[], how: { isSameProgram: boolean; isCut: boolean }): Promise<unknown>;
  needs(): unknown;
  move(command: string, breakpoints: FileRow[], isStart: boolean): Promise<void>;
  canStep(): boolean;
  cancel(): void;
  resume(): unknown;
}

interface Window {
  connect(record: (start: Start) => Promise<Recording | null>, onMove: (where: Where) => void): Views;
}

interface Hooks {
  onChange: () => void;
  onEdit: (choice: Choice) => void;
  onMove: (column: import("./column.js").Column, where: Where) => void;
  typed: (column: import("./column.js").Column) => string[];
  ahead?: unknown;
}
