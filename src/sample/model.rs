//! What happens to one row of each dataset, as expressions over their columns.
//!
//! It only guides the search for rows, so it may be wrong: a group has one row, and no row meets any but those made with it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::connect::database::converted;
use crate::expr::{self, Call, Column, Context, Expr, Kernel, Language, Op, Outcome, RowError, Scope};
use crate::repository::same_name;
use crate::value::{Date, Owned, PortType, Type, Value};

/// The index of a term, which [`Op::Port`] cites.
pub type Id = usize;

/// One of [`Model::hands`], and a column of its dataset.
pub type Place = (usize, usize);

type Ports = Vec<(String, Id)>;

pub enum Term {
    /// One of [`Model::hands`], and a column of its dataset.
    Column(usize, usize),
    /// What a variable port held after the row before: one of [`Model::carried`].
    Carried(usize),
    /// The row's number.
    Serial,
    Formula(Expr),
}

/// Where each row of one side meets all the rows of the others that have its key.
pub struct Join {
    pub matched: Id,
    /// First those that give the fewest columns.
    pub sides: Vec<Side>,
}

pub struct Side {
    pub hands: Vec<usize>,
    pub key: Vec<Id>,
}

#[derive(Default)]
pub struct Model {
    pub terms: Vec<(Type, Term)>,
    /// True where a row reaches a target.
    pub targets: Vec<Id>,
    /// True where a row takes one way through a Filter, a Router, a Joiner, a Lookup or a query.
    pub paths: Vec<Id>,
    /// True where a row takes one branch of an expression.
    pub branches: Vec<Id>,
    /// What most rows should make true.
    pub habits: Vec<Id>,
    /// Strings that are read as numbers.
    pub numerals: Vec<Id>,
    /// The second must raise no error where the first is true.
    pub checks: Vec<(Id, Id)>,
    /// Values that rows should share in groups.
    pub groups: Vec<Vec<Id>>,
    /// Values that the rows behind them must be sorted by.
    pub orders: Vec<Vec<Id>>,
    /// Datasets, each with columns whose values must not repeat. With none, it must have one row.
    pub unique: Vec<(usize, Vec<usize>)>,
    /// Values that a join, a Lookup, a query or an update compares for equality.
    pub pairs: Vec<[Id; 2]>,
    pub joins: Vec<Join>,
    /// Datasets, each with the columns that an uncached Lookup searches it by.
    pub searched: Vec<(usize, Vec<usize>)>,
    /// The datasets that queries only count or sum up.
    pub summed: Vec<usize>,
    /// Each target's name, what is true where a row reaches it, and its ports.
    pub outputs: Vec<(String, Id, Ports)>,
    /// Each row that is made at a time: its dataset, and the instance that it is for, if instances do not share.
    pub hands: Vec<(usize, String)>,
    /// Each instance that reads a dataset gets a row of its own, as a header and a trailer must.
    pub is_split: bool,
    /// The instance whose terms are being added.
    pub reader: String,
    /// The values that `?1`, `?2` and so on stand for.
    pub bound: Vec<Id>,
    /// For each variable port that is read before it is set: its first value, where it is set, and to what.
    pub carried: Vec<(Owned, Id, Id)>,
    pub now: Date,
    columns: HashMap<(usize, usize), Id>,
}

/// Converts as a database's driver does, then cuts.
struct Coercion(Type, Option<usize>);

impl Kernel for Coercion {
    fn row<'a>(&'a self, arguments: &[Value<'a>], context: &Context<'a>) -> Outcome<'a> {
        let value = converted(arguments[0], self.0, context.arena).ok_or_else(|| RowError::skip("another type"))?;
        Ok(self.1.map_or(value, |length| expr::cut(value, length)))
    }

    fn column<'a>(
        &'a self,
        arguments: &[Column<'a>],
        rows: &[u32],
        out: &mut [Value<'a>],
        context: &Context<'a>,
        errors: &mut Vec<(u32, Box<RowError>)>,
    ) {
        for &row in rows {
            match self.row(&[*arguments[0].at(row)], context) {
                Ok(value) => out[row as usize] = value,
                Err(error) => errors.push((row, error)),
            }
        }
    }
}

pub const COERCE: &str = "coerce";

pub fn coerced(expr: Expr, ty: Type, cut: Option<usize>) -> Expr {
    if expr.ty == ty && cut.is_none() {
        return expr;
    }
    let fallible = expr.ty == Type::String && ty != Type::String;
    Expr::call(ty, Call { fallible, ..Call::of(COERCE, Arc::new(Coercion(ty, cut))) }, vec![expr])
}

/// `A0`, `A1` and so on.
struct Arguments<'m>(&'m Model, &'m [Id]);

impl Scope for Arguments<'_> {
    fn port(&self, name: &str) -> Option<(usize, PortType)> {
        let &id = self.1.get(name.strip_prefix('A')?.parse::<usize>().ok()?)?;
        let datatype = self.0.ty(id);
        Some((
            id,
            PortType { datatype, precision: if datatype == Type::Decimal { 28 } else { u32::MAX >> 1 }, scale: 0 },
        ))
    }
}

impl Model {
    pub fn ty(&self, id: Id) -> Type {
        self.terms[id].0
    }

    pub fn cite(&self, id: Id) -> Expr {
        Expr { ty: self.ty(id), op: Op::Port(id), arguments: Vec::new() }
    }

    pub fn push(&mut self, ty: Type, term: Term) -> Id {
        self.terms.push((ty, term));
        self.terms.len() - 1
    }

    pub fn add(&mut self, expr: Expr) -> Id {
        if let Op::Port(id) = expr.op
            && self.ty(id) == expr.ty
        {
            id
        } else {
            self.push(expr.ty, Term::Formula(expr))
        }
    }

    pub fn literal(&mut self, ty: Type, value: Value<'_>) -> Id {
        self.add(Expr::literal(ty, value))
    }

    pub fn number(&mut self, n: i64) -> Id {
        self.literal(Type::Integer, Value::Integer(n))
    }

    pub fn hand(&mut self, dataset: usize) -> usize {
        let hand = (dataset, if self.is_split { self.reader.to_lowercase() } else { String::new() });
        self.hands.iter().position(|it| *it == hand).unwrap_or_else(|| {
            self.hands.push(hand);
            self.hands.len() - 1
        })
    }

    /// The number of a hand's row in a set, among all the rows of its dataset.
    pub fn serial(&self, hand: usize, set: usize) -> usize {
        let among = |hands: &[(usize, String)]| hands.iter().filter(|it| it.0 == self.hands[hand].0).count();
        set * among(&self.hands) + among(&self.hands[..hand])
    }

    pub fn column(&mut self, dataset: usize, column: usize, ty: Type) -> Id {
        let hand = self.hand(dataset);
        let known = self.columns.get(&(hand, column)).copied();
        let id = known.unwrap_or_else(|| self.push(ty, Term::Column(hand, column)));
        *self.columns.entry((hand, column)).or_insert(id)
    }

    pub fn coerce(&mut self, id: Id, ty: Type) -> Id {
        self.add(coerced(self.cite(id), ty, None))
    }

    /// An expression whose `A0`, `A1` and so on are `arguments`. `None` if their types do not fit it.
    pub fn apply(&mut self, text: &str, arguments: &[Id]) -> Option<Id> {
        let language = Language { high_precision: true, ..Language::default() };
        let expr = expr::compile(text, &Arguments(self, arguments), &language).ok()?;
        Some(self.add(expr))
    }

    /// A string is read as the type of the other side.
    pub fn compare(&mut self, mut left: Id, symbol: &str, mut right: Id) -> Option<Id> {
        let read = |ty: Type| if ty.is_number() { Type::Double } else { ty };
        match (self.ty(left), self.ty(right)) {
            (Type::String, other) if other != Type::Null => left = self.coerce(left, read(other)),
            (other, Type::String) if other != Type::Null => right = self.coerce(right, read(other)),
            _ => {}
        }
        self.apply(&format!("A0 {symbol} A1"), &[left, right])
    }

    fn logic(&mut self, op: Op, operands: impl IntoIterator<Item = Id>) -> Id {
        let arguments = operands.into_iter().map(|id| self.cite(id)).collect();
        self.add(Expr { ty: Type::Integer, op, arguments })
    }

    pub fn all(&mut self, operands: impl IntoIterator<Item = Id>) -> Id {
        self.logic(Op::And, operands)
    }

    pub fn any(&mut self, operands: impl IntoIterator<Item = Id>) -> Id {
        self.logic(Op::Or, operands)
    }

    /// `arms` is condition, result, ..., default.
    pub fn choose(&mut self, ty: Type, arms: &[Id]) -> Id {
        let is_result = |at: usize| at % 2 == 1 || at + 1 == arms.len();
        let arm =
            |(at, &id): (usize, &Id)| if is_result(at) { coerced(self.cite(id), ty, None) } else { self.cite(id) };
        self.add(Expr { ty, op: Op::If, arguments: arms.iter().enumerate().map(arm).collect() })
    }

    /// True where `id` is false or NULL.
    pub fn fails(&mut self, id: Id) -> Id {
        let arms = [id, self.number(0), self.number(1)];
        self.choose(Type::Integer, &arms)
    }

    /// Asks for rows on both sides of a condition, among those that `guard` lets in.
    pub fn fork(&mut self, guard: Id, condition: Id) -> [Id; 2] {
        let other = self.fails(condition);
        [self.all([guard, condition]), self.all([guard, other])]
    }

    /// Asks for rows on which two targets of one name get different things.
    pub fn contrast(&mut self) {
        let outputs = std::mem::take(&mut self.outputs);
        for (at, (name, reached, ports)) in outputs.iter().enumerate() {
            let Some((_, other, others)) = outputs[..at].iter().find(|it| same_name(&it.0, name)) else { continue };
            let ways = [self.fork(*reached, *other)[1], self.fork(*other, *reached)[1]];
            self.paths.splice(..0, [ways; 3].concat());
            for (port, id) in ports {
                let pair = others.iter().find(|it| same_name(&it.0, port)).and_then(|it| self.compare(*id, "<>", it.1));
                let differs = pair.map(|differs| self.all([*reached, *other, differs]));
                self.branches.extend(differs);
            }
        }
    }

    /// Each string in a formula, with each dataset and column that it meets there.
    pub fn constants(&self) -> Vec<((usize, usize), String)> {
        let mut found = std::collections::BTreeSet::new();
        for (_, term) in &self.terms {
            let Term::Formula(formula) = term else { continue };
            formula.walk(&mut |expr| {
                for argument in &expr.arguments {
                    let Op::Literal(Owned::String(text)) = &argument.op else { continue };
                    let mut ids = Vec::new();
                    expr.walk(&mut |it| ids.extend(if let Op::Port(id) = it.op { Some(id) } else { None }));
                    found.extend(self.columns_behind(&ids).into_iter().map(|column| (column, text.clone())));
                }
            });
        }
        found.into_iter().collect()
    }

    /// The datasets and columns that `ids` are computed from.
    pub fn columns_behind(&self, ids: &[Id]) -> Vec<(usize, usize)> {
        self.places_behind(ids).into_iter().map(|(hand, column)| (self.hands[hand].0, column)).collect()
    }

    pub fn places_behind(&self, ids: &[Id]) -> Vec<Place> {
        self.trace(ids, |expr, ids| {
            expr.walk(&mut |it| ids.extend(if let Op::Port(id) = it.op { Some(id) } else { None }))
        })
    }

    /// The cells that a term takes its value from, without those that only choose among values.
    pub fn sources(&self, id: Id) -> Vec<Place> {
        fn cited(expr: &Expr, ids: &mut Vec<Id>) {
            ids.extend(if let Op::Port(id) = expr.op { Some(id) } else { None });
            let is_result = |at: usize| match expr.op {
                Op::If => at % 2 == 1 || at + 1 == expr.arguments.len(),
                Op::Decode => at > 0 && at.is_multiple_of(2) || at + 1 == expr.arguments.len(),
                _ => true,
            };
            expr.arguments.iter().enumerate().filter(|it| is_result(it.0)).for_each(|it| cited(it.1, ids));
        }
        self.trace(&[id], cited)
    }

    /// `cited` adds the terms of a formula that are to be followed.
    fn trace(&self, ids: &[Id], cited: impl Fn(&Expr, &mut Vec<Id>)) -> Vec<Place> {
        let (mut pending, mut seen, mut found) = (ids.to_vec(), std::collections::HashSet::new(), Vec::new());
        while let Some(id) = pending.pop() {
            match &self.terms[id].1 {
                _ if !seen.insert(id) => {}
                &Term::Column(hand, column) => found.push((hand, column)),
                Term::Formula(expr) => cited(expr, &mut pending),
                Term::Serial | Term::Carried(_) => {}
            }
        }
        found
    }

    /// For each term, whether it is computed from one of `places`. A formula cites only terms before it.
    pub fn dependents(&self, places: &[Place]) -> Vec<bool> {
        let mut depends: Vec<bool> = Vec::with_capacity(self.terms.len());
        for (_, term) in &self.terms {
            depends.push(match term {
                &Term::Column(hand, column) => places.contains(&(hand, column)),
                Term::Formula(expr) => expr.any(&|it| matches!(it.op, Op::Port(id) if depends[id])),
                Term::Serial | Term::Carried(_) => false,
            });
        }
        depends
    }
}
