//! Pairs as many rows as can be paired, among rows that differ only in their numbers.
//!
//! Being within a tolerance is not transitive, so this is a maximum bipartite matching.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use super::cells::Row;
use super::layout::Layout;

#[derive(Default)]
pub struct Cluster {
    bytes: Vec<u8>,
    rows: Vec<(usize, Range<usize>)>,
}

#[derive(Clone, Copy)]
struct Point<'p> {
    side: usize,
    /// Its position in the cluster.
    at: usize,
    row: Row<'p>,
    numbers: &'p [f64],
}

fn are_same(rows: [Row<'_>; 2], layout: &Layout) -> bool {
    rows[0].text() == rows[1].text() || layout.differences(rows).next().is_none()
}

impl Cluster {
    pub fn push(&mut self, side: usize, row: &[u8]) {
        self.rows.push((side, self.bytes.len()..self.bytes.len() + row.len()));
        self.bytes.extend_from_slice(row);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.rows.clear();
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + 64 * self.rows.len()
    }

    fn row(&self, at: usize) -> (usize, Row<'_>) {
        (self.rows[at].0, Row(&self.bytes[self.rows[at].1.clone()]))
    }

    pub fn rows(&self) -> impl Iterator<Item = (usize, Row<'_>)> {
        (0..self.rows.len()).map(|at| self.row(at))
    }

    /// Counts the pairs, and gives the rows that are left.
    pub fn pair(&self, layout: &Layout, pairs: &mut u64) -> Vec<(usize, Row<'_>)> {
        if let [(a, _), (b, _)] = self.rows[..]
            && a != b
            && are_same([self.row(0).1, self.row(1).1], layout)
        {
            *pairs += 1;
            return Vec::new();
        }
        let numbers: Vec<f64> = self.rows().flat_map(|(_, row)| layout.numbers(row)).collect();
        let points = self.rows().zip(numbers.chunks(layout.dimensions)).enumerate();
        let mut points: Vec<_> = points.map(|(at, ((side, row), numbers))| Point { side, at, row, numbers }).collect();
        let mut unpaired = Vec::new();
        // Each part is cut at the gaps of one column after another, until no column has any.
        let mut parts = vec![(&mut points[..], 0, 0)];
        while let Some((part, dimension, uncut)) = parts.pop() {
            if part.len() <= 2 || uncut == layout.dimensions {
                unpaired.extend(match_up(part, layout));
                continue;
            }
            part.sort_by(|a, b| a.numbers[dimension].total_cmp(&b.numbers[dimension]));
            let (whole, next) = (part.len(), (dimension + 1) % layout.dimensions);
            for piece in part.chunk_by_mut(|a, b| layout.tolerance.is_near(a.numbers[dimension], b.numbers[dimension]))
            {
                let uncut = if piece.len() == whole { uncut + 1 } else { 1 };
                parts.push((piece, next, uncut));
            }
        }
        *pairs += (self.rows.len() - unpaired.len()) as u64 / 2;
        unpaired.into_iter().map(|at| self.row(at)).collect()
    }
}

/// Pairs greedily along the column with the widest spread, then follows augmenting paths. Gives what is left.
fn match_up(points: &mut [Point<'_>], layout: &Layout) -> Vec<usize> {
    match points {
        [a, b] if a.side != b.side && are_same([a.row, b.row], layout) => return Vec::new(),
        [_] | [_, _] => return points.iter().map(|it| it.at).collect(),
        _ => {}
    }
    let spread = |&dimension: &usize| {
        let values = points.iter().map(|it| it.numbers[dimension]);
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
        (high - low) / layout.tolerance.bound(low, high).max(f64::MIN_POSITIVE)
    };
    let axis = (0..layout.dimensions).max_by(|a, b| spread(a).total_cmp(&spread(b))).unwrap_or(0);
    points.sort_by(|a, b| a.side.cmp(&b.side).then(a.numbers[axis].total_cmp(&b.numbers[axis])));
    let (lefts, rights) = points.split_at(points.partition_point(|it| it.side == 0));
    let window = |left: usize| {
        let own = lefts[left].numbers[axis];
        let is_near = |it: &Point<'_>| layout.tolerance.is_near(it.numbers[axis], own);
        rights.partition_point(|it| it.numbers[axis] < own && !is_near(it))
            ..rights.partition_point(|it| it.numbers[axis] < own || is_near(it))
    };
    let fits = |left: usize, right: usize| {
        let mut numbers = lefts[left].numbers.iter().zip(rights[right].numbers);
        numbers.all(|(a, b)| layout.tolerance.is_near(*a, *b)) && are_same([lefts[left].row, rights[right].row], layout)
    };

    let mut free: BTreeSet<usize> = (0..rights.len()).collect();
    let mut partners: Vec<Option<usize>> =
        (0..lefts.len()).map(|left| free.extract_if(window(left), |&right| fits(left, right)).next()).collect();
    let mut owners = vec![None; rights.len()];
    partners.iter().enumerate().for_each(|(left, right)| right.iter().for_each(|&right| owners[right] = Some(left)));
    // What a failed search saw leads nowhere, so only a successful one gives it back.
    let (mut unseen, mut reached_from) = ((0..rights.len()).collect::<BTreeSet<_>>(), vec![0; rights.len()]);
    for start in 0..lefts.len() {
        if partners[start].is_some() || free.is_empty() || layout.dimensions == 1 {
            continue;
        }
        let (mut queue, mut seen, mut end) = (VecDeque::from([start]), Vec::new(), None);
        while let Some(left) = queue.pop_front().filter(|_| end.is_none()) {
            for right in unseen.extract_if(window(left), |&right| fits(left, right)) {
                reached_from[right] = left;
                seen.push(right);
                queue.extend(owners[right]);
                end = end.or(free.contains(&right).then_some(right));
            }
        }
        if let Some(end) = end {
            free.remove(&end);
            unseen.extend(seen);
        }
        while let Some(right) = end {
            owners[right] = Some(reached_from[right]);
            end = partners[reached_from[right]].replace(right);
        }
    }
    let alone = lefts.iter().zip(partners).filter(|(_, partner)| partner.is_none()).map(|(left, _)| left.at);
    alone.chain(free.into_iter().map(|right| rights[right].at)).collect()
}
