// The graph of artifacts across the top of the page. Each node opens or closes a pane.

import { files, forms, index } from "#data";
import { button, byId, fill, shape, span, styled, toolbar } from "#dom";

/** Every kind, in the order in which the pipeline makes them. */
export const allKinds = () => [...new Set([...files, ...forms].map((sheet) => sheet.kind))];

/** The column of each kind: as late as it can be, so that a side branch ends where it joins. */
export function columns() {
  const kinds = allKinds();
  const distances = new Map(kinds.map((kind) => [kind, 0]));
  const distance = (/** @type {string} */ kind) => distances.get(kind) ?? 0;
  // A pipeline may come back to a kind, so the longest paths are cut off rather than followed to their end.
  for (let round = 0; round < kinds.length; round++) {
    for (const { from, to } of index.edges) distances.set(from, Math.max(distance(from), distance(to) + 1));
  }
  if (kinds.includes("source")) distances.set("source", Infinity);
  const inOrder = [...new Set(distances.values())].sort((first, second) => second - first);
  return new Map(kinds.map((kind) => [kind, inOrder.indexOf(distance(kind))]));
}

/** The lane of each kind. The longest chain goes along the top, and each other runs below until it joins. */
function lanes() {
  const [kinds, columnOf] = [allKinds(), columns()];
  /** @type {Map<string, number>} */
  const all = new Map();
  for (const start of kinds.toSorted((first, second) => Number(columnOf.get(first)) - Number(columnOf.get(second)))) {
    const lane = start === "source" || all.size === Number(all.has("source")) ? 0 : Math.max(...all.values()) + 1;
    for (let kind = start; kind && !all.has(kind); kind = index.edges.find((edge) => edge.from === kind)?.to ?? "") {
      all.set(kind, lane);
    }
  }
  return all;
}

/** All that the graph shows. */
export const outline = () => JSON.stringify([index.edges, allKinds().map((kind) => [kind, caption(kind)])]);

/** @param {string} kind */
function caption(kind) {
  const maker = index.edges.find((edge) => edge.to === kind)?.pass ?? "input";
  const runs = index.branches.flatMap((branch) => branch.runs);
  const others = new Set(runs.filter((run) => run.takes === kind && run.makes === kind).map((run) => run.pass)).size;
  return others ? `${maker} +${others}` : maker;
}

/** @type {ResizeObserver | undefined} */
let resizing;

/**
 * Draws the graph, and gives the function that says which kinds are open.
 * @param {(kind: string) => void} toggle
 */
export function drawGraph(toggle) {
  const [graph, kinds, columnOf, laneOf] = [byId("graph"), allKinds(), columns(), lanes()];
  const nodes = new Map(
    kinds.map((kind) => {
      const node = button([span("kind", kind), span("maker", caption(kind))], `Show or hide ${kind}`, () =>
        toggle(kind),
      );
      return [
        kind,
        styled(node, { "grid-area": `${Number(laneOf.get(kind)) + 1} / ${Number(columnOf.get(kind)) + 1}` }),
      ];
    }),
  );
  const arrows = shape("svg", {});
  fill(graph, arrows, [...nodes.values()]);
  const place = (/** @type {string} */ kind) => Number(laneOf.get(kind)) * kinds.length + Number(columnOf.get(kind));
  const inOrder = [...nodes].sort(([first], [second]) => place(first) - place(second));
  toolbar(
    graph,
    inOrder.map(([, node]) => node),
  );
  const drawArrows = () =>
    fill(
      arrows,
      index.edges.map((edge) => {
        const [from, to] = [nodes.get(edge.from), nodes.get(edge.to)];
        if (!from || !to) return null;
        const [x, y] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
        const [toX, toY] = [to.offsetLeft - 1, to.offsetTop + to.offsetHeight / 2];
        return shape("path", { d: `M${x},${y} C${toX - 4},${y} ${x},${toY} ${toX - 4},${toY} h4 m-4,-4 l4,4 l-4,4` });
      }),
    );
  resizing?.disconnect();
  (resizing = new ResizeObserver(drawArrows)).observe(graph);
  return (/** @type {string[]} */ open) => nodes.forEach((node, kind) => (node.ariaPressed = `${open.includes(kind)}`));
}
