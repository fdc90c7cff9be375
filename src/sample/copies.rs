//! The rows of a large sample: those that the search found, then round after round of renumbered copies.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use bumpalo::Bump;
use fastrand::Rng;

use super::datasets::Datasets;
use super::model::{Model, Place};
use super::probes::{self, Changes};
use super::rows::{Found, by_keys};
use super::series::{Renumbering, Series};
use super::solver::{Solver, Start};
use crate::value::{Owned, Type, Value};

/// Where only some of a dataset's rows can be copied, it may take so many times the usual rounds.
const EXTRA_ROUNDS: usize = 8;
/// The rows that are put in order between two resets of the arena.
const MERGED_AT_ONCE: usize = 4096;

/// A row of a dataset, by its place among the found ones, and a round. Round 0 is the row itself.
pub type Pick = (usize, usize);

pub struct Copies {
    pub model: Arc<Model>,
    found: Found,
    series: Vec<Series>,
    changes: Vec<Changes>,
    /// By dataset and found row: how many rows it can become, itself included.
    most: Vec<Vec<usize>>,
}

impl Copies {
    /// Prepares for `rows` in each dataset.
    pub fn new(model: Arc<Model>, datasets: &Datasets, found: Found, rows: usize) -> Self {
        let rounds = rows.div_ceil(found.sets.len()) * EXTRA_ROUNDS;
        let (series, changes) = probes::changes(&model, datasets, &found, rounds);
        let mut copies = Self { model, found, series, changes, most: Vec::new() };
        let mut most: Vec<_> = copies.changes.iter().map(|it| copies.keeping_keys(it, rounds)).collect();
        copies.keep_joins_small(&mut most);
        let of_rows = |rows: &[(usize, usize)]| rows.iter().map(|&(serial, hand)| most[serial][hand]).collect();
        copies.most = copies.found.dealt.iter().map(|it| of_rows(&it.rows)).collect();
        copies
    }

    /// For each hand of a set, the rows that it can become before a key would repeat.
    fn keeping_keys(&self, changes: &Changes, rounds: usize) -> Vec<usize> {
        let most = |((number, _), cells): (&(usize, String), &Vec<Option<Renumbering>>)| {
            let dealt = &self.found.dealt[*number];
            let last = |key: &Vec<usize>| key.iter().filter_map(|&at| Some(cells[at].as_ref()?.until)).max();
            let last = dealt.keys.iter().map(|key| last(key).unwrap_or(0)).min().unwrap_or(rounds);
            if dealt.is_counted { 1 } else { last + 1 }
        };
        self.model.hands.iter().zip(&changes.cells).map(most).collect()
    }

    /// Copies that repeat a join's key on two sides would all meet one another, so the lesser side gets none. With a key
    /// that never changes, it keeps one row that matches and one that does not.
    fn keep_joins_small(&self, most: &mut [Vec<usize>]) {
        let mut seen = HashSet::new();
        for ((set, changes), most) in self.found.sets.iter().zip(&self.changes).zip(most) {
            for (number, join) in self.model.joins.iter().enumerate() {
                for (at, side) in join.sides.iter().enumerate() {
                    let new = changes.new_keys[number][at] + 1;
                    let others = join.sides.iter().enumerate().filter(|it| it.0 != at).flat_map(|it| &it.1.hands);
                    if others.into_iter().all(|&hand| most[hand] <= new) {
                        continue;
                    }
                    let is_spare = new == 1 && !seen.insert(format!("{number} {at} {:?}", set.joins[number][at]));
                    side.hands.iter().for_each(|&hand| most[hand] = if is_spare { 0 } else { most[hand].min(new) });
                }
            }
        }
    }

    /// For each found row of a dataset, the rows that it becomes when `rows` are wanted in all.
    pub fn counts(&self, dataset: usize, rows: usize) -> Vec<usize> {
        let most = &self.most[dataset];
        let after = |rounds: usize| most.iter().map(|&it| it.min(rounds)).sum::<usize>();
        let bits = (0..usize::BITS - 1).rev().map(|bit| 1 << bit);
        let whole = bits.fold(0, |rounds, bit| if after(rounds | bit) <= rows { rounds | bit } else { rounds });
        let mut left = rows - after(whole);
        let count = |&most: &usize| {
            let more = usize::from(most > whole && left > 0);
            left -= more;
            most.min(whole) + more
        };
        most.iter().map(count).collect()
    }

    pub fn cell<'a>(&'a self, serial: usize, (hand, at): Place, ty: Type, round: usize, arena: &'a Bump) -> Value<'a> {
        match &self.changes[serial].cells[hand][at] {
            Some(way) if round > 0 => self.series[way.series].value(way, ty, round, arena),
            _ => self.found.sets[serial].cells[hand][at].get(),
        }
    }

    /// The set and the hand that a dataset's found row is from.
    pub fn origin(&self, dataset: usize, row: usize) -> (usize, usize) {
        self.found.dealt[dataset].rows[row]
    }

    /// A dataset's rows, in the order that it needs.
    pub fn picks<'c>(
        &'c self,
        datasets: &'c Datasets,
        number: usize,
        rows: usize,
    ) -> Box<dyn Iterator<Item = Pick> + 'c> {
        let counts = self.counts(number, rows);
        if let Some(order) = self.found.dealt[number].order {
            return Box::new(self.merged(datasets, number, order, counts));
        }
        let rounds = 0..counts.iter().copied().max().unwrap_or(0);
        let found = 0..counts.len();
        let all = rounds.flat_map(move |round| found.clone().map(move |row| (row, round)));
        Box::new(all.filter(move |&(row, round)| round < counts[row]))
    }

    /// The copies of one row are in order among themselves, so it takes only the next of each to sort them all.
    fn merged<'c>(
        &'c self,
        datasets: &'c Datasets,
        number: usize,
        order: usize,
        counts: Vec<usize>,
    ) -> impl Iterator<Item = Pick> + 'c {
        let (model, mut next) = (&*self.model, VecDeque::<(Vec<Owned>, Pick)>::new());
        let places = model.places_behind(&model.orders[order]);
        let mut pending: Vec<Pick> = (0..counts.len()).flat_map(|row| [(row, 0), (row, 1)]).collect();
        let some = move || {
            let (arena, mut picks) = (Bump::new(), Vec::new());
            let mut solver = Solver::new(model, datasets, Start { serial: 0, carried: &[] }, Rng::with_seed(0), &arena);
            while picks.len() < MERGED_AT_ONCE {
                for (row, round) in pending.drain(..).filter(|&(row, round)| round < counts[row]) {
                    let serial = self.origin(number, row).0;
                    for &(hand, at) in &places {
                        let ty = datasets.all[model.hands[hand].0].columns[at].ty.datatype;
                        solver.cells[hand][at] = self.cell(serial, (hand, at), ty, round, &arena);
                    }
                    solver.carried = self.found.sets[serial].carried.iter().map(Owned::get).collect();
                    solver.forget();
                    let key = solver.owned(&model.orders[order]);
                    next.insert(next.partition_point(|it| by_keys(&it.0, &key).is_le()), (key, (row, round)));
                }
                let Some((_, (row, round))) = next.pop_front() else { break };
                picks.push((row, round));
                pending.extend((round > 0).then_some((row, round + 1)));
            }
            (!picks.is_empty()).then_some(picks)
        };
        std::iter::from_fn(some).flatten()
    }
}
