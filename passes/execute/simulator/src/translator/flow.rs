//! The shape of an optimised region: its loops, how often each block runs, and their layout.
//!
//! Baseline blocks stop counting at different times, so their counts cannot be compared. The
//! chances of their edges stay true, and frequencies are worked out from those (Wu and Larus, 1994).

use smallvec::SmallVec;

use super::region::{End, Region};

/// Loops deeper than this are not told apart, which keeps the work linear.
const MAX_DEPTH: u8 = 8;

/// The most iterations that a loop is believed to have.
const MAX_TRIPS: f32 = 1000.0;

pub(super) struct Flow {
    /// The blocks in reverse postorder, and each block's place in that.
    pub order: Vec<usize>,
    rank: Vec<usize>,
    /// Each with the chance of its edge.
    pub predecessors: Vec<SmallVec<[(usize, f32); 2]>>,
    /// The blocks at which control is taken to come in.
    pub is_start: Vec<bool>,
    /// For a loop's head, the loop's blocks in reverse postorder.
    pub loops: Vec<Vec<usize>>,
    /// How often each block runs for each start.
    pub frequency: Vec<f32>,
}

impl Flow {
    /// Also makes entries of the starts and of the loops, by which running code changes tier.
    pub fn new(region: &mut Region, roots: &[usize]) -> Flow {
        let count = region.blocks.len();
        let mut flow = Flow {
            order: Vec::with_capacity(count),
            rank: vec![0; count],
            predecessors: vec![SmallVec::new(); count],
            is_start: vec![false; count],
            loops: vec![Vec::new(); count],
            frequency: vec![0.0; count],
        };
        for (index, block) in region.blocks.iter().enumerate() {
            for (successor, chance) in block.successors() {
                flow.predecessors[successor].push((index, chance));
            }
        }
        flow.search(region, roots);
        flow.find_loops();
        flow.find_frequencies();
        for (index, block) in region.blocks.iter_mut().enumerate() {
            let is_loop = !flow.loops[index].is_empty() && block.call == 0;
            block.is_entry |= flow.is_start[index] || is_loop && !matches!(block.end, End::Hub);
        }
        flow
    }

    /// Whether the edge closes a cycle. Every cycle has such an edge.
    pub fn goes_back(&self, from: usize, to: usize) -> bool {
        self.rank[to] <= self.rank[from]
    }

    /// How often a block is reached other than from within its loop.
    pub fn inflow(&self, block: usize) -> f32 {
        let forward = self.predecessors[block].iter();
        let forward = forward.filter(|&&(before, _)| !self.goes_back(before, block));
        let inflow: f32 = forward
            .map(|&(before, chance)| self.frequency[before] * chance)
            .sum();
        inflow + f32::from(self.is_start[block])
    }

    /// Numbers the blocks by a depth-first search.
    fn search(&mut self, region: &Region, roots: &[usize]) {
        let mut is_seen = vec![false; region.blocks.len()];
        let mut roots = roots.to_vec();
        roots.sort_by_key(|&root| !self.predecessors[root].is_empty());
        for root in roots {
            if is_seen[root] {
                continue;
            }
            let start = self.start_for(root, region, &is_seen);
            (self.is_start[start], is_seen[start]) = (true, true);
            let mut stack = vec![(start, region.blocks[start].successors().rev())];
            while let Some((block, successors)) = stack.last_mut() {
                match successors.find(|&(next, _)| !is_seen[next]) {
                    Some((next, _)) => {
                        is_seen[next] = true;
                        stack.push((next, region.blocks[next].successors().rev()));
                    }
                    None => {
                        self.order.push(*block);
                        stack.pop();
                    }
                }
            }
        }
        self.order.reverse();
        for (rank, &block) in self.order.iter().enumerate() {
            self.rank[block] = rank;
        }
    }

    /// The lowest block that leads to `root`. That itself is probably in an inner loop, and a search
    /// from there would take that for the outermost.
    fn start_for(&self, root: usize, region: &Region, is_seen: &[bool]) -> usize {
        let (mut before, mut is_found, mut searched) = (vec![root], is_seen.to_vec(), 0);
        while let Some(&block) = before.get(searched) {
            searched += 1;
            for &(earlier, _) in &self.predecessors[block] {
                if !std::mem::replace(&mut is_found[earlier], true) {
                    before.push(earlier);
                }
            }
        }
        before.retain(|&index| {
            let block = &region.blocks[index];
            block.call == 0 && !matches!(block.end, End::Hub | End::Case)
        });
        let lowest = before.into_iter().min_by_key(|&it| region.blocks[it].pc);
        lowest.unwrap_or(root)
    }

    /// A loop is a head with the later blocks from which it can be reached again.
    fn find_loops(&mut self) {
        let (mut latest_head, mut depth) = (vec![None; self.rank.len()], vec![0; self.rank.len()]);
        for &head in &self.order {
            if !(self.predecessors[head].iter()).any(|&(before, _)| self.goes_back(before, head)) {
                continue;
            }
            let (mut body, mut searched) = (vec![head], 0);
            latest_head[head] = Some(head);
            while let Some(&block) = body.get(searched).filter(|_| depth[head] < MAX_DEPTH) {
                searched += 1;
                for &(before, _) in &self.predecessors[block] {
                    if self.goes_back(before, head)
                        && latest_head[before].replace(head) != Some(head)
                    {
                        body.push(before);
                    }
                }
            }
            body.iter().for_each(|&block| depth[block] += 1);
            body.sort_by_key(|&block| self.rank[block]);
            self.loops[head] = body;
        }
    }

    /// Finds the trips of each loop from the innermost out, and then multiplies them in.
    fn find_frequencies(&mut self) {
        let mut trips = vec![1.0; self.rank.len()];
        let starts = std::mem::replace(&mut self.is_start, vec![false; self.rank.len()]);
        for &head in self.order.iter().rev() {
            let [_, rest @ ..] = &self.loops[head][..] else {
                continue;
            };
            self.frequency[head] = 1.0;
            for &block in rest {
                self.frequency[block] = (self.inflow(block) * trips[block]).min(1e30);
            }
            let returning = self.predecessors[head].iter();
            let again: f32 = returning
                .map(|&(last, chance)| self.frequency[last] * chance)
                .sum();
            trips[head] = 1.0 / (1.0 - again).max(1.0 / MAX_TRIPS);
            (self.loops[head].iter()).for_each(|&block| self.frequency[block] = 0.0);
        }
        self.is_start = starts;
        for &block in &self.order {
            self.frequency[block] = (self.inflow(block) * trips[block]).clamp(1e-30, 1e30);
        }
    }

    /// The blocks in chains along the most frequent edges (Pettis and Hansen, 1990). Each but a
    /// start comes after one of its predecessors.
    pub fn layout(&self, region: &Region) -> Vec<usize> {
        let mut edges = Vec::new();
        for (from, block) in region.blocks.iter().enumerate() {
            for (to, chance) in block.successors() {
                let weight = self.frequency[from] * chance;
                if !self.goes_back(from, to)
                    && !matches!(block.end, End::Switch(_) | End::Hub)
                    && weight >= self.inflow(to) / 4.0
                {
                    edges.push((weight, from, to));
                }
            }
        }
        edges.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut next, mut follows) = (vec![None; self.rank.len()], vec![false; self.rank.len()]);
        for (_, from, to) in edges {
            if next[from].is_none() && !follows[to] {
                (next[from], follows[to]) = (Some(to), true);
            }
        }
        let heads = self.order.iter().filter(|&&block| !follows[block]);
        let chain = |&head| std::iter::successors(Some(head), |&block: &usize| next[block]);
        heads.flat_map(chain).collect()
    }
}
