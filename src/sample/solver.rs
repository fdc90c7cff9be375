//! Changes one row of each dataset until a term of the model has the value that is wished for.
//!
//! A wish goes backwards through an expression to the columns. Each step is a guess, which is kept if the real
//! function then gives the right value, and undone if not.

use bumpalo::Bump;
use fastrand::Rng;

use super::datasets::Datasets;
use super::model::{Id, Model, Term};
use super::values;
use crate::connect::database::converted;
use crate::expr::{self, Cell, Context, Expr, Op, Outcome, RowError, RowType, Running};
use crate::value::{Owned, Value};

/// The operations that one wish may try to change.
const FUEL: usize = 600;

#[derive(Clone, Copy, Debug)]
pub enum Wish<'a> {
    Is(Value<'a>),
    /// Neither this nor NULL.
    Not(Value<'a>),
    /// For `false`, NULL will do.
    Truth(bool),
    /// Any value, but no error.
    Sound,
}

/// Wishes for some operands, by their places, which together may fulfil a wish for the whole.
pub type Guess<'a> = Vec<(usize, Wish<'a>)>;

/// What the rows before have left.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub serial: usize,
    pub carried: &'a [Owned],
}

pub struct Solver<'a> {
    model: &'a Model,
    datasets: &'a Datasets,
    pub context: Context<'a>,
    pub random: Rng,
    serial: usize,
    pub carried: Vec<Value<'a>>,
    /// By hand and column.
    pub cells: Vec<Vec<Value<'a>>>,
    /// The cells that were changed, each with the value before.
    undo: Vec<(usize, usize, Value<'a>)>,
    /// Each term's value, and the version of the cells that it was computed from.
    known: Vec<(usize, Cell<'a>)>,
    version: usize,
    fuel: usize,
    /// The terms that were evaluated, as a measure of time that is the same on any machine.
    pub effort: usize,
    /// No cell that a wish has set may be changed.
    careful: bool,
}

impl<'a> expr::Row<'a> for Solver<'a> {
    fn port(&mut self, id: usize) -> Cell<'a> {
        if self.known[id].0 != self.version {
            self.effort += 1;
            let value = match &self.model.terms[id].1 {
                &Term::Column(dataset, column) => Ok(self.cells[dataset][column]),
                Term::Serial => Ok(Value::Integer(self.serial as i64 + 1)),
                &Term::Carried(number) => Ok(self.carried[number]),
                Term::Formula(expr) => self.value(expr),
            };
            self.known[id] = (self.version, value.map(|value| &*self.context.arena.alloc(value)));
        }
        self.known[id].1.clone()
    }

    fn lookup(&mut self, _: usize, _: &[Value<'a>]) -> Outcome<'a> {
        Err(RowError::abort("the model has no calls of lookups"))
    }

    fn running(&mut self, site: &'a Running, arguments: &[Value<'a>]) -> Outcome<'a> {
        site.start().next(arguments, RowType::Insert, &self.context)
    }
}

impl<'a> Solver<'a> {
    pub fn new(model: &'a Model, datasets: &'a Datasets, start: Start<'a>, mut random: Rng, arena: &'a Bump) -> Self {
        let row = |(hand, &(number, _)): (usize, &(usize, String))| {
            let dataset = &datasets.all[number];
            let serial = model.serial(hand, start.serial);
            let value = |(at, column)| match dataset.redefines(at) {
                true => Value::Null,
                false => values::ordinary(column, serial, model.now, &mut random, arena),
            };
            dataset.columns.iter().enumerate().map(value).collect()
        };
        let cells = model.hands.iter().enumerate().map(row).collect();
        let (context, known) = (Context { arena, now: model.now }, vec![(0, Ok(&Value::Null)); model.terms.len()]);
        Self {
            model,
            datasets,
            context,
            random,
            serial: start.serial,
            carried: start.carried.iter().map(Owned::get).collect(),
            cells,
            undo: Vec::new(),
            known,
            version: 1,
            fuel: 0,
            effort: 0,
            careful: false,
        }
    }

    pub fn value(&mut self, expr: &'a Expr) -> Outcome<'a> {
        let context = self.context;
        expr::evaluate(expr, self, &context)
    }

    pub fn term(&mut self, id: Id) -> Outcome<'a> {
        expr::Row::port(self, id).copied()
    }

    /// NULL for a term that fails.
    pub fn owned(&mut self, ids: &[Id]) -> Vec<Owned> {
        ids.iter().map(|&id| self.term(id).unwrap_or_default().into()).collect()
    }

    /// To be called once `cells` or `carried` have been changed from outside.
    pub fn forget(&mut self) {
        self.version += 1;
    }

    pub fn holds(&mut self, id: Id) -> bool {
        self.term(id).is_ok_and(|value| value.is_true())
    }

    fn fulfils(&self, value: Outcome<'a>, wish: Wish<'a>, ty: crate::value::Type) -> bool {
        let same = |value: Value<'a>, other: Value<'a>| match (value, converted(other, ty, self.context.arena)) {
            // Blanks around a number change nothing.
            (Value::String(text), Some(Value::String(number))) if !matches!(other, Value::String(_)) => {
                text.trim() == number
            }
            (value, other) => other == Some(value),
        };
        value.is_ok_and(|value| match wish {
            Wish::Is(wanted) => same(value, wanted),
            Wish::Not(unwanted) => !value.is_null() && !same(value, unwanted),
            Wish::Truth(truth) => value.is_true() == truth,
            Wish::Sound => true,
        })
    }

    /// Whether the term ends as wished. If not, nothing has changed.
    pub fn wish(&mut self, id: Id, wish: Wish<'a>) -> bool {
        self.gently(|solver| {
            solver.fuel = FUEL;
            solver.wish_term(id, wish)
        })
    }

    /// Tries first without spoiling what earlier wishes did.
    fn gently(&mut self, attempt: impl Fn(&mut Self) -> bool) -> bool {
        let was_careful = std::mem::replace(&mut self.careful, true);
        let done = attempt(self);
        self.careful = was_careful;
        done || !was_careful && attempt(self)
    }

    fn wish_term(&mut self, id: Id, wish: Wish<'a>) -> bool {
        let (ty, term) = &self.model.terms[id];
        let value = self.term(id);
        if self.fulfils(value, wish, *ty) {
            return true;
        }
        match term {
            Term::Formula(expr) => self.change(expr, wish),
            Term::Serial | Term::Carried(_) => false,
            &Term::Column(hand, at) if self.careful && self.undo.iter().any(|it| (it.0, it.1) == (hand, at)) => false,
            &Term::Column(hand, at) => {
                let dataset = self.model.hands[hand].0;
                let (column, arena) = (&self.datasets.all[dataset].columns[at], self.context.arena);
                let wanted = match wish {
                    Wish::Is(value) => value,
                    Wish::Truth(truth) => Value::Integer(truth.into()),
                    // Far from the numbers of the rows, so that it matches none of them.
                    _ => values::ordinary(
                        column,
                        self.serial + self.random.usize(500..900),
                        self.model.now,
                        &mut self.random,
                        arena,
                    ),
                };
                let fitted =
                    values::fitted(column, wanted, arena).filter(|value| self.datasets.all[dataset].can_hold(value));
                let Some(value) = fitted.filter(|&value| self.fulfils(Ok(value), wish, *ty)) else { return false };

                self.undo.push((hand, at, std::mem::replace(&mut self.cells[hand][at], value)));
                self.version += 1;
                true
            }
        }
    }

    fn wish_expr(&mut self, expr: &'a Expr, wish: Wish<'a>) -> bool {
        if let Op::Port(id) = expr.op {
            return self.wish_term(id, wish);
        }
        let value = self.value(expr);
        self.fulfils(value, wish, expr.ty) || self.change(expr, wish)
    }

    fn change(&mut self, expr: &'a Expr, wish: Wish<'a>) -> bool {
        if let Op::Port(id) = expr.op {
            return self.wish_term(id, wish);
        }
        if self.fuel == 0 {
            return false;
        }
        self.fuel -= 1;
        let start = self.undo.len();
        // An operand that fails hides what the whole would be.
        if matches!(expr.op, Op::Call(_) | Op::Running(_)) {
            expr.arguments.iter().for_each(|operand| _ = self.wish_expr(operand, Wish::Sound));
        }
        for guess in [Vec::new()].into_iter().chain(self.guesses(expr, wish)) {
            let mark = self.undo.len();
            let is_constant = |&(at, _): &(usize, Wish)| matches!(expr.arguments[at].op, Op::Literal(_));
            let possible =
                guess.iter().filter(|it| is_constant(it)).all(|&(at, wish)| self.wish_expr(&expr.arguments[at], wish));
            if !possible {
                continue;
            }
            // A later wish may spoil an earlier one, which then gets another turn.
            for _ in 0..guess.len().clamp(1, 3) {
                let granted = guess.iter().all(|&(at, wish)| match guess.len() {
                    1 => self.wish_expr(&expr.arguments[at], wish),
                    _ => self.gently(|solver| solver.wish_expr(&expr.arguments[at], wish)),
                });
                let value = self.value(expr);
                if self.fulfils(value, wish, expr.ty) {
                    return true;
                } else if !granted {
                    break;
                }
            }
            self.undo_to(mark);
        }
        self.undo_to(start);
        false
    }

    fn undo_to(&mut self, mark: usize) {
        while self.undo.len() > mark
            && let Some((dataset, at, value)) = self.undo.pop()
        {
            self.cells[dataset][at] = value;
            self.version += 1;
        }
    }
}
