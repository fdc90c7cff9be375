//! Makes the rows of every dataset, one of each at a time, so that together they take every way through a model.

use std::cmp::Ordering;
use std::collections::{HashSet, VecDeque};

use bumpalo::Bump;
use fastrand::Rng;

use super::datasets::{Dataset, Datasets};
use super::model::{Id, Join, Model};
use super::solver::{Solver, Start, Wish};
use super::values;
use crate::value::{Owned, Value};

/// With no number asked for, there are at least so many rows, and more while some way is left to take.
const USUAL: usize = 20;
const MOST_UNASKED: usize = 100;
/// How many rows must fail a check before it is given up.
const ATTEMPTS: usize = 4;
const BRANCHES_A_ROW: usize = 12;
const TARGETS_A_ROW: usize = 6;
/// Past so many evaluations, the ways that are left are given up, and rows aim only at targets.
const MOST_EFFORT: usize = 3_000_000;
/// The rows that are all NULL and all at their boundaries, as far as the job bears it.
const ALL_NULL: usize = 3;
const ALL_FULL: usize = 4;

/// How hard the data is on a job, hardest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Temper {
    /// With NULLs, boundary values, and keys that miss.
    Varied,
    /// The same, with one row in each table that a query counts or sums.
    Counted,
    /// Only ordinary rows that reach targets.
    Plain,
    /// One such row.
    Single,
}

struct Maker<'m> {
    model: &'m Model,
    datasets: &'m Datasets,
    random: Rng,
    /// The checks that some row has been able to pass.
    checks: Vec<(Id, Id)>,
    /// The targets that some row has reached.
    targets: Vec<Id>,
    effort: usize,
}

/// What one row of each dataset is made for.
#[derive(Clone)]
struct Aim<'a> {
    start: Start<'a>,
    varied: bool,
    must: Option<Id>,
    may: Vec<(Id, Wish<'a>)>,
}

/// The variable ports' values after a row.
fn carried(solver: &mut Solver, model: &Model, before: &[Owned]) -> Vec<Owned> {
    let next = |(&(_, guard, id), before): (&(Owned, Id, Id), &Owned)| match solver.term(id) {
        Ok(value) if solver.holds(guard) => value.into(),
        _ => before.clone(),
    };
    model.carried.iter().zip(before).map(next).collect()
}

fn first_values(model: &Model) -> Vec<Owned> {
    model.carried.iter().map(|it| it.0.clone()).collect()
}

fn faults(solver: &mut Solver, checks: &[(Id, Id)]) -> Vec<(Id, Id)> {
    checks.iter().copied().filter(|&(guard, term)| solver.term(term).is_err() && solver.holds(guard)).collect()
}

impl<'m> Maker<'m> {
    fn new(model: &'m Model, datasets: &'m Datasets, seed: u64) -> Self {
        Self {
            model,
            datasets,
            random: Rng::with_seed(seed),
            checks: model.checks.clone(),
            targets: Vec::new(),
            effort: 0,
        }
    }

    /// The rows, and the checks that they fail.
    fn attempt<'a>(&mut self, aim: &Aim<'a>, arena: &'a Bump) -> (Solver<'a>, Vec<(Id, Id)>)
    where
        'm: 'a,
    {
        let (model, random, serial) = (self.model, &mut self.random, aim.start.serial);
        let mut solver = Solver::new(model, self.datasets, aim.start, random.fork(), arena);
        for (hand, cells) in model.hands.iter().zip(&mut solver.cells).filter(|_| aim.varied) {
            for (column, cell) in self.datasets.all[hand.0].columns.iter().zip(cells) {
                let is_null = serial == ALL_NULL || serial % 5 == 3 && random.u8(..3) == 0;
                if is_null && column.nullable && !column.key {
                    *cell = Value::Null;
                } else if serial == ALL_FULL || serial % 5 == 4 && random.u8(..3) == 0 {
                    *cell = values::boundary(column, *cell, arena);
                }
            }
        }
        for &numeral in &model.numerals {
            let is_numeral = |text: &str| text.trim().parse::<u32>().is_ok();
            if matches!(solver.term(numeral), Ok(Value::String(text)) if !is_numeral(text)) {
                _ = [99, 9]
                    .into_iter()
                    .any(|most| solver.wish(numeral, Wish::Is(Value::Integer(random.i64(1..=most)))));
            }
        }
        let mut targets = self.targets.clone();
        random.shuffle(&mut targets);
        targets.truncate(if aim.varied { TARGETS_A_ROW } else { usize::MAX });
        let is_bare = aim.varied && [ALL_NULL, ALL_FULL].contains(&serial);
        targets.retain(|_| !is_bare && (!aim.varied || serial < 2 || random.bool()));
        let habits = model.habits.iter().filter(|_| !aim.varied || serial < 2 || !is_bare && random.u8(..4) > 0);
        let habits: Vec<_> = habits.map(|&id| (id, Wish::Truth(true))).collect();
        // Keys are matched both before and after the values that they are made from are settled.
        let reach = targets.iter().map(|&id| (id, Wish::Truth(true)));
        for (id, wish) in habits.iter().copied().chain(reach).chain(aim.may.iter().copied()) {
            solver.wish(id, wish);
        }
        let mut failed = Vec::new();
        for round in 0..3 {
            for (_, term) in faults(&mut solver, &self.checks) {
                solver.wish(term, Wish::Sound);
            }
            habits.iter().filter(|_| round == 0).for_each(|&(id, wish)| _ = solver.wish(id, wish));
            aim.must.into_iter().for_each(|id| _ = solver.wish(id, Wish::Truth(true)));
            failed = faults(&mut solver, &self.checks);
            if failed.is_empty() {
                break;
            }
        }
        self.effort += solver.effort;
        (solver, failed)
    }

    /// Finds the checks that no row passes, and leaves them out. Gives their number and that of the targets out of reach.
    fn calibrate(&mut self) -> usize {
        let (mut hopeless, mut missed) = (self.checks.clone(), self.model.targets.clone());
        for serial in 0..ATTEMPTS + 2 * missed.len() {
            let must = missed.get(serial % missed.len().max(1)).copied();
            let (arena, carried) = (Bump::new(), first_values(self.model));
            let aim = Aim { start: Start { serial, carried: &carried }, varied: false, must, may: Vec::new() };
            let (mut solver, failed) = self.attempt(&aim, &arena);
            let failed: HashSet<_> = failed.into_iter().collect();
            hopeless.retain(|check| failed.contains(check));
            self.targets.extend(missed.extract_if(.., |&mut target| solver.holds(target)));
            if hopeless.is_empty() && missed.is_empty() || serial >= ATTEMPTS && self.effort > MOST_EFFORT / 2 {
                break;
            }
        }
        self.checks.retain(|check| !hopeless.contains(check));
        hopeless.len() + missed.len()
    }
}

/// How many errors cannot be avoided, and how many targets cannot be reached.
pub fn obstacles(model: &Model, datasets: &Datasets) -> usize {
    Maker::new(model, datasets, 0).calibrate()
}

/// Rows that were made to meet.
pub struct Set {
    /// By hand and column.
    pub cells: Vec<Vec<Owned>>,
    /// What the variable ports held before it.
    pub carried: Vec<Owned>,
    /// The values of each of the model's orders.
    orders: Vec<Vec<Owned>>,
    /// By join and side: whether it matched, and its key.
    pub joins: Vec<Vec<(bool, Vec<Owned>)>>,
}

/// What a dataset got, and by which rules.
#[derive(Default)]
pub struct Dealt {
    /// The set and the hand of each row.
    pub rows: Vec<(usize, usize)>,
    /// Columns whose values must not repeat.
    pub keys: Vec<Vec<usize>>,
    /// One of the model's orders.
    pub order: Option<usize>,
    /// More rows would change a count or a sum.
    pub is_counted: bool,
}

pub struct Found {
    pub sets: Vec<Set>,
    /// By dataset.
    pub dealt: Vec<Dealt>,
}

/// NULL sorts last.
pub fn by_keys(a: &[Owned], b: &[Owned]) -> Ordering {
    let compare =
        |(a, b): (&Owned, &Owned)| a.get().compare(&b.get()).unwrap_or(a.get().is_null().cmp(&b.get().is_null()));
    a.iter().zip(b).map(compare).find(|it| it.is_ne()).unwrap_or(Ordering::Equal)
}

pub fn fill(model: &Model, datasets: &mut Datasets, rows: Option<usize>, temper: Temper, seed: u64) -> Found {
    let mut maker = Maker::new(model, datasets, seed);
    maker.calibrate();
    maker.effort = 0;
    let (varied, rows) = (temper < Temper::Plain, if temper == Temper::Single { Some(1) } else { rows });
    let mut ways: VecDeque<Id> = model.targets.iter().chain(model.paths.iter().filter(|_| varied)).copied().collect();
    let mut branches: VecDeque<Id> = model.branches.iter().copied().filter(|_| varied).collect();
    let (mut made, mut groups) = (Vec::<Set>::new(), Vec::<(Id, Owned)>::new());
    let (mut reached, mut missed) = (Vec::new(), VecDeque::from(model.targets.clone()));
    let (mut state, mut arena) = (first_values(model), Bump::new());
    while made.len() < rows.unwrap_or(if ways.is_empty() && branches.is_empty() { USUAL } else { MOST_UNASKED }) {
        arena.reset();
        if maker.effort > MOST_EFFORT {
            ways.retain(|id| maker.targets.contains(id));
            missed.retain(|id| maker.targets.contains(id));
            branches.clear();
        }
        let (serial, previous, before) = (made.len(), std::mem::take(&mut groups), std::mem::take(&mut state));
        let is_bare = varied && [ALL_NULL, ALL_FULL].contains(&serial);
        let must = (!is_bare).then(|| {
            ways.pop_front().or_else(|| branches.pop_front()).or_else(|| maker.random.choice(&reached).copied())
        });
        let plain = Aim { start: Start { serial, carried: &before }, varied, must: must.flatten(), may: Vec::new() };
        let mut full = plain.clone();
        let taken = if serial > ALL_FULL { branches.len().min(BRANCHES_A_ROW) } else { 0 };
        full.may.extend(branches.iter().take(taken).map(|&id| (id, Wish::Truth(true))));
        branches.rotate_left(taken);
        full.may.extend(
            previous.iter().filter(|_| serial % 3 > 0 && !is_bare).map(|(id, value)| (*id, Wish::Is(value.get()))),
        );
        let easy = Aim { varied: false, must: maker.random.choice(&reached).copied(), ..plain.clone() };
        // What the last row left in a variable port may open the way to a target that no row has reached.
        missed.rotate_left(missed.len().min(1));
        let late = missed.front().filter(|_| serial > ALL_FULL && serial < MOST_UNASKED && !model.carried.is_empty());
        let late = late.map(|&target| Aim { must: Some(target), ..easy.clone() });
        let last = Aim { must: None, ..easy.clone() };
        let aims = [&full, &full, &plain, &plain, &easy, &easy, &last];
        let (mut chosen, step) = (None, if maker.effort > MOST_EFFORT { 3 } else { 1 });
        for aim in late.iter().chain(aims.into_iter().step_by(step)) {
            let (mut solver, failed) = maker.attempt(aim, &arena);
            let is_good = failed.is_empty() && aim.must.is_none_or(|id| solver.holds(id));
            chosen = Some(solver);
            if is_good {
                break;
            }
        }
        let mut solver = chosen.expect("at least one attempt");
        reached.extend(missed.iter().filter(|&&id| solver.holds(id)));
        [&mut ways, &mut branches, &mut missed].into_iter().for_each(|left| left.retain(|&id| !solver.holds(id)));
        state = carried(&mut solver, model, &before);
        let mut value = |&id: &Id| Owned::from(solver.term(id).unwrap_or_default());
        groups = model.groups.iter().flatten().map(|id| (*id, value(id))).collect();
        let orders = model.orders.iter().map(|order| solver.owned(order)).collect();
        let mut met =
            |join: &Join| join.sides.iter().map(|it| (solver.holds(join.matched), solver.owned(&it.key))).collect();
        let joins = model.joins.iter().map(&mut met).collect();
        let cells = solver.cells.iter().map(|row| row.iter().map(|&it| it.into()).collect()).collect();
        made.push(Set { cells, carried: before.clone(), orders, joins });
    }
    Found { dealt: deal(model, datasets, &made, temper, rows.filter(|_| temper != Temper::Single)), sets: made }
}

/// Gives each dataset its rows, in the order that it needs and with no key twice.
fn deal(model: &Model, datasets: &mut Datasets, made: &[Set], temper: Temper, limit: Option<usize>) -> Vec<Dealt> {
    let sorted: Vec<_> = model.orders.iter().map(|order| model.columns_behind(order)).collect();
    let deal = |(number, dataset): (usize, &mut Dataset)| {
        if !dataset.is_read {
            return Dealt::default();
        }
        let key: Vec<usize> = (0..dataset.columns.len()).filter(|&at| dataset.columns[at].key).collect();
        let unique = model.unique.iter().filter(|it| it.0 == number).map(|it| it.1.clone());
        let keys: Vec<_> = unique.chain((!key.is_empty()).then_some(key)).collect();
        let hands: Vec<usize> = (0..model.hands.len()).filter(|&hand| model.hands[hand].0 == number).collect();
        let is_counted = temper > Temper::Varied && model.summed.contains(&number);
        let most = if is_counted { hands.len() } else { limit.unwrap_or(usize::MAX) };
        let rows = (0..made.len()).flat_map(|serial| hands.iter().map(move |&hand| (serial, hand)));
        let mut seen = vec![HashSet::new(); keys.len()];
        let is_new = |&(serial, hand): &(usize, usize)| {
            let text = |key: &[usize]| {
                format!("{:?}", key.iter().map(|&at| &made[serial].cells[hand][at]).collect::<Vec<_>>())
            };
            keys.iter().zip(&mut seen).all(|(key, seen)| seen.insert(text(key)))
        };
        let has_home = !matches!(&dataset.home, super::Home::File { files, .. } if files.is_empty());
        let mut rows: Vec<_> = rows.filter(is_new).take(if has_home { most } else { 0 }).collect();
        // The longest order is likeliest to imply the others.
        let orders = (0..sorted.len()).filter(|&order| sorted[order].iter().any(|it| it.0 == number));
        let order = orders.rev().max_by_key(|&order| model.orders[order].len());
        if let Some(order) = order {
            rows.sort_by(|a, b| by_keys(&made[a.0].orders[order], &made[b.0].orders[order]));
        }
        dataset.rows = rows.iter().map(|&(serial, hand)| (serial, made[serial].cells[hand].clone())).collect();
        Dealt { rows, keys, order, is_counted }
    };
    datasets.all.iter_mut().enumerate().map(deal).collect()
}
