// Lays out a directed graph in layers, after Sugiyama.
//
// Edges that close a loop are turned round, and each node goes below all that lead to it. An edge
// that spans several layers gets a thin node in each, so that it passes between the boxes. Then each
// layer is ordered by where its neighbours are, and each node moves as near to them as it can.

const [COLUMN_GAP, LANE_GAP, LAYER_GAP, MARGIN, SWEEPS] = [24, 10, 40, 20, 4];

/**
 * @typedef {object} Box
 * @property {number} width 0 for the thin node of an edge
 * @property {number} height
 * @property {number} layer
 * @property {number} x its centre
 * @property {number} y its top
 * @property {Box[]} above
 * @property {Box[]} below
 */

/** @type {(width: number, height: number, layer: number) => Box} */
const newBox = (width, height, layer) => ({ width, height, layer, x: 0, y: 0, above: [], below: [] });

/**
 * The position of each node in reverse postorder, in which only the edges of loops lead backwards.
 * @param {number[][]} successors
 */
function ranks(successors) {
  const [rank, visited] = [successors.map(() => 0), successors.map(() => -1)];
  let next = successors.length;
  for (const root of successors.keys()) {
    const path = visited[root] < 0 ? [root] : [];
    while (path.length) {
      const node = path[path.length - 1];
      const successor = successors[node].at(-1 - (visited[node] += 1));
      if (successor === undefined) rank[Number(path.pop())] = next -= 1;
      else if (visited[successor] < 0) path.push(successor);
    }
  }
  return rank;
}

/**
 * Moves the boxes of a layer towards the middle of their neighbours on one side.
 * @param {Box[]} layer
 * @param {"above" | "below"} side
 */
function settle(layer, side) {
  for (const box of layer) {
    if (box[side].length) box.x = box[side].reduce((sum, other) => sum + other.x, 0) / box[side].length;
  }
  layer.sort((first, second) => first.x - second.x);
  // Boxes that would overlap form a cluster, which sits where its members want to be on average.
  let offset = 0;
  /** @type {{ members: [Box, number][], sum: number }[]} */
  const clusters = [];
  const position = (/** @type {typeof clusters[0]} */ { sum, members }) => sum / members.length;
  layer.forEach((box, number) => {
    const left = layer[number - 1];
    if (left) offset += (left.width + box.width) / 2 + (left.width || box.width ? COLUMN_GAP : LANE_GAP);
    /** @type {typeof clusters[0]} */
    let cluster = { members: [[box, offset]], sum: box.x - offset };
    for (let last; (last = clusters.at(-1)) && position(last) > position(cluster); clusters.pop()) {
      for (const member of cluster.members) last.members.push(member);
      last.sum += cluster.sum;
      cluster = last;
    }
    clusters.push(cluster);
  });
  for (const cluster of clusters) for (const [box, within] of cluster.members) box.x = position(cluster) + within;
}

/**
 * Where the edge to or from `other` meets `box`: edges share its width, in the order of their other ends.
 * @param {Box} box
 * @param {"above" | "below"} side
 * @param {Box} other
 */
function port(box, side, other) {
  const before = box[side].filter((neighbour) => neighbour.x < other.x).length;
  return box.x + box.width * ((before + 1) / (box[side].length + 1) - 0.5);
}

/**
 * @param {{ width: number, height: number }[]} sizes
 * @param {number[][]} successors
 */
export function layOut(sizes, successors) {
  const rank = ranks(successors);
  const boxes = sizes.map(({ width, height }) => newBox(width, height, 0));
  const edges = successors.flatMap((targets, from) =>
    targets.map((to, choice) => {
      const isBack = rank[to] <= rank[from];
      return { from, choice, isBack, top: isBack ? to : from, bottom: isBack ? from : to };
    }),
  );
  for (const { top, bottom } of edges.toSorted((first, second) => rank[first.top] - rank[second.top])) {
    if (top !== bottom) boxes[bottom].layer = Math.max(boxes[bottom].layer, boxes[top].layer + 1);
  }
  /** @type {Box[][]} */
  const layers = [];
  for (const box of boxes) (layers[box.layer] ??= []).push(box);

  const chains = edges.map(({ top, bottom, isBack }) => {
    // The edge of a loop leaves by the bottom and enters by the top, so it passes beside both its ends.
    const [first, last] = isBack ? [0, 0] : [1, -1];
    const chain = isBack ? [] : [boxes[top]];
    for (let layer = boxes[top].layer + first; layer <= boxes[bottom].layer + last; layer++) {
      chain.push(newBox(0, 0, layer));
      layers[layer].push(chain[chain.length - 1]);
    }
    if (!isBack) chain.push(boxes[bottom]);
    chain.slice(1).forEach((lower, number) => {
      chain[number].below.push(lower);
      lower.above.push(chain[number]);
    });
    if (isBack) [chain[0].above, chain[chain.length - 1].below] = [[boxes[top]], [boxes[bottom]]];
    return chain;
  });
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const layer of layers) settle(layer, "above");
    for (const layer of layers.toReversed()) settle(layer, "below");
  }
  for (const layer of layers) settle(layer, "above");

  const left = layers.reduce((least, [box]) => Math.min(least, box.x - box.width / 2), Infinity) - MARGIN;
  let [width, height] = [0, LAYER_GAP];
  const floors = layers.map((layer) => {
    for (const box of layer) {
      [box.x, box.y] = [box.x - left, height];
      width = Math.max(width, box.x + box.width / 2 + MARGIN);
    }
    height += layer.reduce((tallest, box) => Math.max(tallest, box.height), 0) + LAYER_GAP;
    return height - LAYER_GAP;
  });

  /** @type {(x: number, y: number, toX: number, toY: number, lean?: number) => string} */
  const curve = (x, y, toX, toY, lean = 0) => {
    const bend = lean || (toY - y) / 2;
    return `L${x},${y} C${x},${y + bend} ${toX},${lean ? toY + bend : toY - bend} ${toX},${toY}`;
  };
  const paths = edges.map((edge, number) => {
    const [chain, top, bottom] = [chains[number], boxes[edge.top], boxes[edge.bottom]];
    const links = chain.slice(1).map((lower, link) => [chain[link], lower]);
    if (!edge.isBack) {
      const steps = links.map(([upper, lower]) =>
        curve(port(upper, "below", lower), floors[upper.layer], port(lower, "above", upper), lower.y),
      );
      return { ...edge, path: `M${port(top, "below", chain[1])},${top.y + top.height} ${steps.join(" ")}` };
    }
    /** @type {(box: Box, lane: Box) => number} */
    const corner = (box, lane) => box.x + Math.sign(lane.x - box.x) * (box.width / 2 - LANE_GAP);
    const [lowest, floor, turn] = [chain[chain.length - 1], floors[bottom.layer], LAYER_GAP * 0.6];
    const steps = [
      curve(corner(bottom, lowest), floor, lowest.x, floor, turn),
      ...links.reverse().map(([upper, lower]) => curve(lower.x, lower.y, upper.x, floors[upper.layer])),
      curve(chain[0].x, top.y, corner(top, chain[0]), top.y, -turn),
    ];
    return { ...edge, path: `M${corner(bottom, lowest)},${bottom.y + bottom.height} ${steps.join(" ")}` };
  });
  return { boxes, paths, width, height };
}
