//! Finds the cells of the found rows that can be renumbered, by trying that on the model: each row must still go its way.

use std::collections::{BTreeMap, HashSet};

use bumpalo::Bump;
use fastrand::Rng;
use petgraph::unionfind::UnionFind;

use super::datasets::Datasets;
use super::model::{Id, Model, Place};
use super::rows::{Found, Set, by_keys};
use super::series::{Renumbering, Series, stem, text_of};
use super::solver::{Solver, Start};
use super::values;
use crate::plan::TableColumn;
use crate::value::{Owned, Type, Value};

/// What becomes of one set of rows.
pub struct Changes {
    /// By hand and column.
    pub cells: Vec<Vec<Option<Renumbering>>>,
    /// By join and side: the last round in which its key is new.
    pub new_keys: Vec<Vec<usize>>,
}

/// Columns that are matched with one another, and what depends on them.
#[derive(Default)]
struct Family {
    places: Vec<Place>,
    /// Any value is renumbered, and not only one that holds its row's number.
    is_key: bool,
    conditions: Vec<Id>,
    checks: Vec<(Id, Id)>,
    orders: Vec<usize>,
    /// Each join, side and term of its key.
    joins: Vec<(usize, usize, Id)>,
    /// The variable ports that remember one of the columns.
    carried: Vec<usize>,
}

/// Equal cells of a family in one set, which change together, and the variable ports that hold the same.
struct Alike {
    places: Vec<Place>,
    carried: Vec<usize>,
}

struct Prober<'a> {
    model: &'a Model,
    datasets: &'a Datasets,
    series: &'a [Series],
    set: &'a Set,
    solver: Solver<'a>,
    accepted: Vec<(Alike, Renumbering)>,
}

/// The families that may change. One that is no key, and that something tests, stays as the search left it.
fn families(model: &Model, datasets: &Datasets, found: &Found) -> Vec<Family> {
    let width = datasets.all.iter().map(|it| it.columns.len()).max().unwrap_or(0);
    let column = |(hand, at): Place| model.hands[hand].0 * width + at;
    let (mut linked, mut keys) = (UnionFind::new(datasets.all.len() * width), HashSet::new());
    for pair in &model.pairs {
        let sides = pair.map(|id| model.sources(id));
        for &place in sides.iter().flatten().filter(|_| sides.iter().all(|side| !side.is_empty())) {
            linked.union(column(place), column(sides[0][0]));
            keys.insert(column(place));
        }
    }
    for (number, dealt) in found.dealt.iter().enumerate() {
        keys.extend(dealt.keys.iter().flatten().map(|at| number * width + at));
    }
    let mut all = BTreeMap::<_, Family>::new();
    for (hand, (number, _)) in model.hands.iter().enumerate() {
        for place in (0..datasets.all[*number].columns.len()).map(|at| (hand, at)) {
            let family = all.entry(linked.find(column(place))).or_default();
            family.places.push(place);
            family.is_key |= keys.contains(&column(place));
        }
    }
    let grouped = model.groups.iter().chain(&model.orders).flatten().flat_map(|&id| model.sources(id));
    let grouped: HashSet<_> = grouped.collect();
    let remembered: Vec<_> = model.carried.iter().map(|it| model.sources(it.2)).collect();
    let conditions = [&model.targets[..], &model.paths, &model.habits].concat();
    let watch = |mut family: Family| {
        let depends = model.dependents(&family.places);
        family.conditions.extend(conditions.iter().filter(|&&id| depends[id]));
        family.checks.extend(model.checks.iter().filter(|it| depends[it.0] || depends[it.1]));
        family.orders.extend((0..model.orders.len()).filter(|&at| model.orders[at].iter().any(|&id| depends[id])));
        for (number, join) in model.joins.iter().enumerate() {
            for (at, side) in join.sides.iter().enumerate() {
                family.joins.extend(side.key.iter().filter(|&&id| depends[id]).map(|&id| (number, at, id)));
            }
        }
        let is_own = |place: &Place| family.places.contains(place);
        family.carried.extend((0..remembered.len()).filter(|&at| remembered[at].iter().any(is_own)));
        let is_tested = !family.conditions.is_empty() || !family.checks.is_empty();
        (family.is_key || !is_tested || family.places.iter().any(|it| grouped.contains(it))).then_some(family)
    };
    all.into_values().filter_map(watch).collect()
}

fn column_at<'d>(model: &Model, datasets: &'d Datasets, (hand, at): Place) -> &'d TableColumn {
    &datasets.all[model.hands[hand].0].columns[at]
}

impl Family {
    fn series(&self, model: &Model, datasets: &Datasets, sets: &[Set], rounds: usize) -> Series {
        let cells = || {
            let each = sets.iter().enumerate().flat_map(|set| self.places.iter().map(move |&place| (set, place)));
            each.map(|((serial, set), place)| (serial, place, set.cells[place.0][place.1].get()))
        };
        let changes = |&(serial, place, value): &(usize, Place, Value)| {
            let column = column_at(model, datasets, place);
            let is_numbered = (column.ty.datatype == Type::String || values::is_code(column))
                && stem(&text_of(value)).1.parse() == Ok(model.serial(place.0, serial) + 1);
            !value.is_null() && (self.is_key || is_numbered)
        };
        let columns: Vec<_> = self.places.iter().map(|&place| column_at(model, datasets, place)).collect();
        let (found, changing) = (cells().map(|it| it.2), cells().filter(changes).map(|it| it.2));
        Series::new(&columns, found, changing, rounds, !self.orders.is_empty(), model.now)
    }

    fn alike(&self, set: &Set) -> impl Iterator<Item = Alike> {
        let mut by_text = BTreeMap::<_, Vec<Place>>::new();
        for &(hand, at) in self.places.iter().filter(|it| !set.cells[it.0][it.1].get().is_null()) {
            by_text.entry(text_of(set.cells[hand][at].get())).or_default().push((hand, at));
        }
        by_text.into_iter().map(|(text, places)| {
            let carried = self.carried.iter().copied().filter(|&at| text_of(set.carried[at].get()) == text);
            Alike { places, carried: carried.collect() }
        })
    }
}

impl<'a> Prober<'a> {
    /// Gives the solver the accepted cells as they are in a round. Round 0 is the set as it was found.
    fn show(&mut self, round: usize) {
        let (set, arena) = (self.set, self.solver.context.arena);
        for (alike, way) in &self.accepted {
            let value = |found: &'a Owned, ty| match round {
                0 => found.get(),
                _ => self.series[way.series].value(way, ty, round, arena),
            };
            for &(hand, at) in &alike.places {
                let ty = column_at(self.model, self.datasets, (hand, at)).ty.datatype;
                self.solver.cells[hand][at] = value(&set.cells[hand][at], ty);
            }
            for &at in &alike.carried {
                self.solver.carried[at] = value(&set.carried[at], self.model.ty(self.model.carried[at].2));
            }
        }
        self.solver.forget();
    }

    fn course(&mut self, family: &Family) -> Vec<bool> {
        let solver = &mut self.solver;
        let mut course: Vec<_> = family.conditions.iter().map(|&id| solver.holds(id)).collect();
        course.extend(family.checks.iter().map(|&(guard, id)| solver.term(id).is_err() && solver.holds(guard)));
        course
    }

    /// Tries the last accepted cells in the first rounds, and then in ever later ones. Gives the last in which the rows
    /// kept their course and their order, and for each of the family's join keys the last in which it was new.
    fn probe(&mut self, family: &Family, course: &[bool]) -> (usize, Vec<usize>) {
        let way = self.accepted.last().expect("the cells to try").1.clone();
        let (mut good, mut new_keys, mut earlier) = (0, vec![0; family.joins.len()], Vec::<Vec<Owned>>::new());
        while good < way.until {
            let round = if good < 4 { good + 1 } else { way.until.min(good * 2) };
            self.show(round);
            let orders: Vec<_> = family.orders.iter().map(|&at| self.solver.owned(&self.model.orders[at])).collect();
            if self.course(family) != course || earlier.iter().zip(&orders).any(|(a, b)| by_keys(a, b).is_gt()) {
                break;
            }
            // A key that is cut from the cell may have lost the number.
            for (last, &(.., id)) in new_keys.iter_mut().zip(&family.joins).filter(|it| *it.0 == good) {
                let key = self.solver.term(id).unwrap_or_default();
                *last = if self.series[way.series].is_in(&way, round, key) { round } else { good };
            }
            (good, earlier) = (round, orders);
        }
        self.show(0);
        (good, new_keys)
    }

    fn renumber(&mut self, number: usize, family: &Family, rounds: usize, changes: &mut Changes) {
        let is_watched =
            [family.conditions.len(), family.checks.len(), family.orders.len(), family.joins.len()] != [0; 4];
        let course = self.course(family);
        for mut alike in family.alike(self.set) {
            let columns: Vec<_> = alike.places.iter().map(|&it| column_at(self.model, self.datasets, it)).collect();
            let value = self.set.cells[alike.places[0].0][alike.places[0].1].get();
            let mut best: Option<(Renumbering, Vec<usize>)> = None;
            for mut way in self.series[number].ways(number, value, &columns, rounds) {
                let (most, mut new_keys) = (way.until, Vec::new());
                if is_watched {
                    self.accepted.push((alike, way.clone()));
                    (way.until, new_keys) = self.probe(family, &course);
                    alike = self.accepted.pop().expect("just pushed").0;
                }
                let is_whole = way.until == most;
                if way.until > best.as_ref().map_or(0, |it| it.0.until) {
                    best = Some((way, new_keys));
                }
                if is_whole {
                    break;
                }
            }
            let Some((way, new_keys)) = best else { continue };
            alike.places.iter().for_each(|&(hand, at)| changes.cells[hand][at] = Some(way.clone()));
            for (&(join, side, _), last) in family.joins.iter().zip(new_keys) {
                changes.new_keys[join][side] = changes.new_keys[join][side].max(last);
            }
            self.accepted.extend(is_watched.then_some((alike, way)));
        }
    }
}

/// The series, and the changes of each set in the rounds from 1 to `rounds`.
pub fn changes(model: &Model, datasets: &Datasets, found: &Found, rounds: usize) -> (Vec<Series>, Vec<Changes>) {
    let families = families(model, datasets, found);
    let series: Vec<_> = families.iter().map(|it| it.series(model, datasets, &found.sets, rounds)).collect();
    let of_set = |(serial, set): (usize, &Set)| {
        let arena = Bump::new();
        let mut solver =
            Solver::new(model, datasets, Start { serial, carried: &set.carried }, Rng::with_seed(0), &arena);
        solver.cells = set.cells.iter().map(|row| row.iter().map(Owned::get).collect()).collect();
        let mut prober = Prober { model, datasets, series: &series, set, solver, accepted: Vec::new() };
        let mut changes = Changes {
            cells: set.cells.iter().map(|row| vec![None; row.len()]).collect(),
            new_keys: model.joins.iter().map(|join| vec![0; join.sides.len()]).collect(),
        };
        families.iter().enumerate().for_each(|(number, it)| prober.renumber(number, it, rounds, &mut changes));
        changes
    };
    let changes = found.sets.iter().enumerate().map(of_set).collect();
    (series, changes)
}
