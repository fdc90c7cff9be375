//! For each operator and function, the operands that might give it a value.

use chrono::{Datelike, TimeDelta};

use super::solver::{Guess, Solver, Wish};
use super::values::beside;
use crate::connect::database::converted;
use crate::expr::{Expr, Op};
use crate::value::date_format::DateFormat;
use crate::value::{Date, Type, Value};

const NULL: Wish = Wish::Is(Value::Null);
const PRESENT: Wish = Wish::Not(Value::Null);
/// The most arms of a condition that are tried.
const ARMS: usize = 12;

/// The truth that a wish asks of a value that is 0, 1 or NULL.
fn truth(wish: Wish) -> Option<bool> {
    match wish {
        Wish::Truth(truth) => Some(truth),
        Wish::Is(value) if !value.is_null() => Some(value.is_true()),
        Wish::Not(value) if !value.is_null() => Some(!value.is_true()),
        _ => None,
    }
}

impl<'a> Solver<'a> {
    fn text(&self, text: &str) -> Wish<'a> {
        Wish::Is(Value::String(self.context.arena.alloc_str(text)))
    }

    fn real(&self, value: Value<'a>) -> Option<f64> {
        if let Value::Double(n) = converted(value, Type::Double, self.context.arena)? { Some(n) } else { None }
    }

    fn shuffled<T>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<_> = items.into_iter().collect();
        self.random.shuffle(&mut items);
        items
    }

    pub fn guesses(&mut self, expr: &'a Expr, wish: Wish<'a>) -> Vec<Guess<'a>> {
        let count = expr.arguments.len();
        let each = |wish: Wish<'a>| (0..count).map(move |at| (at, wish));
        let name = match (&expr.op, truth(wish)) {
            (Op::And, Some(truth @ true)) | (Op::Or, Some(truth @ false)) => {
                return vec![each(Wish::Truth(truth)).collect()];
            }
            (Op::And | Op::Or, Some(truth)) => return self.shuffled(each(Wish::Truth(truth)).map(|it| vec![it])),
            (Op::And | Op::Or, None) => return vec![each(wish).collect()],
            (Op::If | Op::Decode, _) => return self.arms(expr, wish),
            (Op::Call(call), _) if !["ABORT", "ERROR"].contains(&call.name) => call.name,
            (Op::Running(_), _) => "",
            _ => return Vec::new(),
        };
        let values: Vec<_> = expr.arguments.iter().map(|it| self.value(it).unwrap_or_default()).collect();
        let mut guesses = self.inverse(name, expr, &values, wish).unwrap_or_default();
        let is_comparison = ["=", "<>", "<", "<=", ">", ">="].contains(&name) && truth(wish).is_some();
        if is_comparison && !values.iter().any(Value::is_null) {
            return guesses;
        }
        // Most other functions give what they are given, or something near it.
        for at in (0..count).filter(|&at| !matches!(expr.arguments[at].op, Op::Literal(_))).take(3) {
            let wishes = match wish {
                _ if is_comparison => vec![PRESENT],
                Wish::Sound => vec![Wish::Is(Value::Integer(1)), Wish::Not(values[at]), NULL],
                Wish::Is(_) if name == super::model::COERCE || name.starts_with("to ") => vec![wish],
                Wish::Is(_) | Wish::Truth(_) => vec![wish, Wish::Not(values[at])],
                Wish::Not(_) => vec![Wish::Not(values[at]), Wish::Is(Value::Integer(self.random.i64(1..999)))],
            };
            guesses.extend(wishes.into_iter().map(|wish| vec![(at, wish)]));
        }
        guesses
    }

    /// The arm that is taken now comes first.
    fn arms(&mut self, expr: &'a Expr, wish: Wish<'a>) -> Vec<Guess<'a>> {
        let (operands, first) = (&expr.arguments, usize::from(matches!(expr.op, Op::Decode)));
        let (value, last) = (self.value(&operands[0]).unwrap_or_default(), operands.len() - 1);
        let searches_vary = first == 0 || matches!(operands[0].op, Op::Literal(_));
        let test = |solver: &mut Self, at: usize, holds: bool| match solver.value(&operands[at]).unwrap_or_default() {
            _ if first == 0 => (at, Wish::Truth(holds)),
            _ if searches_vary && value == Value::Integer(1) => (at, Wish::Truth(holds)),
            _ if searches_vary => (at, if holds { Wish::Is(value) } else { Wish::Not(value) }),
            search => (0, if holds { Wish::Is(search) } else { Wish::Not(search) }),
        };
        let is_taken = |solver: &mut Self, at: usize| {
            solver.value(&operands[at]).is_ok_and(|it| if first == 0 { it.is_true() } else { it == value })
        };
        let taken = (first..last).step_by(2).find(|&at| is_taken(self, at)).unwrap_or(last);
        let mut others = self.shuffled((first..=last).step_by(2).filter(|&at| at != taken));
        // An arm that already has the value needs only to be taken.
        if let Wish::Is(wanted) = wish {
            others.sort_by_cached_key(|&at| self.value(&operands[last.min(at + 1)]).ok() != Some(wanted));
        }
        let guess = |at: usize| {
            let earlier = (first..at).step_by(2).filter(|_| searches_vary || at == last);
            let mut guess: Guess = earlier.map(|earlier| test(self, earlier, false)).collect();
            guess.extend((at < last).then(|| test(self, at, true)));
            guess.push((last.min(at + 1), wish));
            guess
        };
        [taken].into_iter().chain(others).take(ARMS).map(guess).collect()
    }

    fn comparison(&mut self, symbol: &str, values: &[Value<'a>], holds: bool) -> Vec<Guess<'a>> {
        let [less, equal, greater] = ['<', '=', '>'].map(|it| symbol.contains(it) == holds);
        let mut guesses = Vec::new();
        for (at, (below, above)) in [(less, greater), (greater, less)].into_iter().enumerate() {
            let (other, arena) = (values[1 - at], self.context.arena);
            let near = [
                below.then(|| beside(other, false, arena)),
                equal.then_some(Some(other)),
                above.then(|| beside(other, true, arena)),
            ];
            let mut wishes =
                self.shuffled(near.into_iter().flatten().flatten().filter(|it| !it.is_null()).map(Wish::Is));
            // The operand may hold only whole numbers, or whole days.
            let coarse = match other {
                Value::Double(n) => Some(Value::Double(n.floor())),
                Value::Decimal(n) => Some(Value::Decimal(n.floor())),
                Value::Date(date) => Some(Value::Date(date.date().into())),
                _ => None,
            };
            let coarse = coarse.filter(|coarse| *coarse != other && (below || above));
            wishes.extend(coarse.and_then(|it| beside(it, above, arena)).map(Wish::Is));
            if below && above {
                wishes.insert(0, Wish::Not(other));
            }
            guesses.extend(wishes.into_iter().map(|wish| vec![(at, wish)]));
        }
        // Always changing one side would undo the same other wish each time.
        if self.random.u8(..3) == 0 {
            guesses.sort_by_key(|guess: &Guess| guess[0].0 == 0);
        }
        // Each side may be too narrow for the other's value.
        let small = Wish::Is(Value::Integer(self.random.i64(1..10)));
        guesses.extend(equal.then(|| vec![(0, small), (1, small)]));
        guesses.extend((!holds).then(|| [vec![(0, NULL)], vec![(1, NULL)]]).into_iter().flatten());
        guesses
    }

    /// `date` in a format, or else in each of those that a session is likely to have.
    fn spelled(&mut self, date: Option<Date>, format: Option<&Value<'a>>) -> Vec<Guess<'a>> {
        let date =
            date.unwrap_or_else(|| Date::from(self.context.now.date()) - TimeDelta::days(self.random.i64(1..2000)));
        let formats = match format {
            Some(Value::String(format)) => vec![*format],
            _ => vec![
                "MM/DD/YYYY",
                "MM/DD/YYYY HH24:MI:SS",
                "YYYY-MM-DD",
                "YYYY-MM-DD HH24:MI:SS",
                "DD/MM/YYYY",
                "YYYYMMDD",
            ],
        };
        let spell = |format: DateFormat| {
            let mut text = Vec::new();
            format.write(&mut text, date);
            // A narrow column may hold it without the zeros in front of its parts.
            let text = String::from_utf8_lossy(&text);
            let short = text.trim_start_matches('0').replace("/0", "/").replace("-0", "-");
            [&*text, &short].map(|it| vec![(0, self.text(it))])
        };
        formats.into_iter().filter_map(|format| DateFormat::compile(format).ok()).flat_map(spell).collect()
    }

    /// Cuts `wanted` among the parts of a concatenation.
    fn parts(&mut self, expr: &'a Expr, values: &[Value<'a>], mut wanted: &'a str) -> Option<Guess<'a>> {
        let text = |at: usize| if let Some(Value::String(text)) = values.get(at) { *text } else { "" };
        let is_fixed = |at: usize| expr.arguments.get(at).is_some_and(|it| matches!(it.op, Op::Literal(_)));
        let mut guess = Vec::new();
        for (at, part) in expr.arguments.iter().enumerate() {
            let cut = match (&part.op, &part.arguments[..]) {
                (Op::Call(call), [_, _, length]) if call.name == "SUBSTR" => {
                    self.value(length).ok().and_then(|it| self.real(it))
                }
                _ => None,
            };
            let length = match cut {
                _ if is_fixed(at) => text(at).len(),
                _ if at + 1 == values.len() => wanted.len(),
                Some(length) => length as usize,
                None => wanted.find(text(at + 1)).filter(|_| is_fixed(at + 1)).unwrap_or(text(at).len()),
            };
            let own;
            (own, wanted) = wanted.split_at_checked(length.min(wanted.len()))?;
            guess.extend((!is_fixed(at)).then_some((at, Wish::Is(Value::String(own)))));
        }
        Some(guess)
    }

    fn inverse(&mut self, name: &str, expr: &'a Expr, values: &[Value<'a>], wish: Wish<'a>) -> Option<Vec<Guess<'a>>> {
        let only = |wish: Wish<'a>| vec![vec![(0, wish)]];
        let wanted = if let Wish::Is(value) = wish { value } else { Value::Null };
        let text = |at: usize| if let Some(Value::String(text)) = values.get(at) { *text } else { "" };
        let (first, second) = (self.real(*values.first()?), values.get(1).and_then(|&it| self.real(it)));
        let number = self.real(wanted).or(matches!(wish, Wish::Truth(true)).then_some(1.0));
        let reads_date = expr.ty == Type::Date && expr.arguments[0].ty == Type::String;
        Some(match (name, wanted) {
            ("=" | "<>" | "<" | "<=" | ">" | ">=", _) => self.comparison(name, values, truth(wish)?),
            ("NOT", _) => {
                vec![vec![(0, Wish::Truth(!truth(wish)?))], vec![(0, Wish::Is(Value::Integer((!truth(wish)?).into())))]]
            }
            ("ISNULL", _) => only(if truth(wish)? { NULL } else { PRESENT }),
            ("IS_SPACES", _) => only(self.text(if truth(wish)? { " " } else { "X" })),
            ("IS_NUMBER", _) if truth(wish)? => {
                [999, 9].map(|most| vec![(0, Wish::Is(Value::Integer(self.random.i64(1..=most))))]).into()
            }
            ("IS_NUMBER" | "IS_DATE", _) if !truth(wish)? => only(self.text("X")),
            ("IS_DATE", _) => self.spelled(None, values.get(1)),
            (_, Value::Date(date)) if reads_date => self.spelled(Some(date), values.get(1)),
            _ if reads_date && !matches!(wish, Wish::Is(_)) => self.spelled(None, values.get(1)),
            ("IN", _) if truth(wish)? => self.shuffled(values[1..].iter().map(|&it| vec![(0, Wish::Is(it))])),
            ("TO_CHAR", Value::String(wanted)) if values.len() == 2 => {
                let date = DateFormat::compile(text(1)).ok()?.read(wanted.as_bytes(), self.context.now)?;
                only(Wish::Is(Value::Date(date)))
            }
            ("||" | "CONCAT", Value::String(wanted)) => vec![self.parts(expr, values, wanted)?],
            ("SUBSTR", _) if !wanted.is_null() || matches!(wish, Wish::Not(_)) => {
                let fresh = Value::Integer(self.random.i64(1..10));
                let Value::String(wanted) =
                    converted(if wanted.is_null() { fresh } else { wanted }, Type::String, self.context.arena)?
                else {
                    return None;
                };
                let (old, start): (Vec<char>, _) = (text(0).chars().collect(), second? as i64);
                let start = if start < 0 {
                    old.len().saturating_sub(start.unsigned_abs() as usize)
                } else {
                    (start.clamp(1, 4000) - 1) as usize
                };
                let head: String =
                    old.iter().copied().chain(std::iter::repeat('0')).take(start).chain(wanted.chars()).collect();
                let tail: String = old.iter().skip(head.chars().count()).collect();
                let room = values.get(2).and_then(|&it| self.real(it)).map_or(0, |it| (it as usize).min(4000));
                let zeros = "0".repeat(room.saturating_sub(wanted.len()));
                let padded = format!("{}{zeros}{wanted}", &head[..head.len() - wanted.len()]);
                let rest: String = old.iter().skip(padded.chars().count()).collect();
                // Digits may be wished for their number alone, which zeros in front do not change.
                [format!("{head}{tail}"), format!("{padded}{rest}"), head]
                    .iter()
                    .map(|it| vec![(0, self.text(it))])
                    .collect()
            }
            ("RTRIM", Value::String(wanted)) => {
                only(self.text(&format!("{wanted:0$}", text(0).chars().count().min(4000))))
            }
            ("RPAD", Value::String(wanted)) => only(self.text(wanted.trim_end())),
            ("LENGTH", _) => only(self.text(
                &text(0).chars().chain(std::iter::repeat('1')).take((number? as usize).min(4000)).collect::<String>(),
            )),
            ("INSTR", _) => {
                only(self.text(&format!("{}{}A", "A".repeat((number? as usize).checked_sub(1)?.min(4000)), text(1))))
            }
            ("REG_MATCH", _) => ["1", "A", "a", "12345", "a@b.com", "2020-01-02", "123456789", "1234567890", "#"]
                .map(|it| vec![(0, self.text(it))])
                .into(),
            ("GET_DATE_PART", _) if let Value::Date(date) = values[0] => {
                let n = number? as u32;
                [date.with_year(n as i32), date.with_month(n), date.with_day(n)]
                    .into_iter()
                    .flatten()
                    .map(|it| vec![(0, Wish::Is(Value::Date(it)))])
                    .collect()
            }
            ("DATE_DIFF" | "DATE_COMPARE", _) if let [Value::Date(later), Value::Date(earlier), ..] = *values => {
                let days = match text(2).to_uppercase().as_bytes() {
                    [b'Y', ..] => 365.25,
                    [b'M', b'M' | b'O', ..] => 30.44,
                    _ => 1.0,
                };
                let span = TimeDelta::try_days((number? * days) as i64)?;
                let dates = [earlier.checked_add_signed(span)?, later.checked_sub_signed(span)?];
                dates.into_iter().enumerate().map(|(at, date)| vec![(at, Wish::Is(Value::Date(date)))]).collect()
            }
            ("+" | "-" | "*" | "/", _) if values.len() == 2 => {
                let (n, a, b) = (number?, first.unwrap_or(1.0), second.unwrap_or(1.0));
                let operands = match name {
                    "+" => [n - b, n - a],
                    "-" => [n + b, a - n],
                    "*" => [n / b, n / a],
                    _ => [n * b, a / n],
                };
                let [a, b, n, x, y] = [a, b, n, operands[0], operands[1]]
                    .map(|it| Wish::Is(Value::Double(if it.is_finite() { it } else { 0.0 })));
                let neutral = Wish::Is(Value::Integer(matches!(name, "*" | "/").into()));
                vec![vec![(0, x), (1, b)], vec![(1, y), (0, a)], vec![(0, n), (1, neutral)]]
            }
            _ => return None,
        })
    }
}
