//! An expression in SQL: its value, and apart from that the rows on which it fails.

mod dates;
mod decimals;
mod effects;
mod library;
mod sizes;
mod sql;

pub use effects::{Lowered, choose, decode};
pub use library::Library;
pub use sizes::of_type as size_of_type;
pub use sql::{Form, Size, Sql, indented};

use super::{Platform, refuse};
use crate::diagnostic::Result;
use crate::expr::{ARGUMENT, Call, Conversion, Expr, Op};
use crate::value::date_format::DateFormat;
use crate::value::{Type, Value};

/// The clock's name among a translation's parameters.
pub const CLOCK: &str = "SESSSTARTTIME";
/// How parameters spell a date.
pub const PARAMETER_DATE: &str = "MM/DD/YYYY HH24:MI:SS.US";

/// The most text that one expression may become. A template repeats its arguments, so nested calls multiply.
const LONGEST: usize = 4 << 20;

/// What an expression's surroundings supply.
pub trait Surroundings {
    fn scalars(&mut self) -> &mut Scalars;

    /// A port, a lookup, an aggregate or a running function. `certain` says that every row evaluates it.
    fn leaf(&mut self, expr: &Expr, certain: bool) -> Result<Lowered>;
}

pub struct Scalars {
    pub platform: Platform,
    pub library: Library,
    /// Whose parameters these are.
    pub session: String,
    /// A call on constants keeps its check, though it is known to pass.
    pub checks_constants: bool,
}

fn text_of(expr: &Expr) -> Option<String> {
    if let Op::Literal(value) = &expr.op { Some(crate::plan::as_text(value.get())) } else { None }
}

impl Scalars {
    pub fn new(platform: Platform) -> Self {
        Self { platform, library: Library::default(), session: String::new(), checks_constants: false }
    }

    /// A parameter comes as text.
    pub fn parameter(&mut self, name: &str, ty: Type) -> Result<Sql> {
        let text = match self.platform {
            Platform::Spark => format!("{{{name}}}"),
            Platform::Dbt => format!("{{{{ parameter('{}', {}) }}}}", self.session, super::names::quoted(name)),
        };
        let text = Sql { never_null: true, ..Sql::atom(text, Type::String) };
        let template = match ty {
            Type::String | Type::Null => return Ok(text),
            Type::Double => "cast(#1 as double precision)",
            Type::Date => "cast(#1 as timestamp)",
            Type::Decimal | Type::Binary => return refuse(format!("the {ty} parameter {name}")),
            _ => "pc_read_bigint(#1)",
        };
        let text = match (self.platform, ty) {
            (Platform::Spark, Type::Date) => Sql::atom(format!("{{{name}:date}}"), ty),
            (Platform::Dbt, Type::Date) => Sql::atom(text.text.replacen("parameter", "date_parameter", 1), ty),
            _ => text,
        };
        Ok(Sql {
            never_null: true,
            size: sizes::of_type(ty, Size::default()),
            ..self.platform.sql(ty, template, &[&text])
        })
    }

    pub fn write_date(&mut self, date: &Sql, format: &str) -> Result<Sql> {
        let compiled = DateFormat::compile(format).or_else(|why| refuse(format!("a format in which {why}")))?;
        let mut longest = Vec::new();
        compiled.write(&mut longest, "2021-09-22T00:00:00".parse().expect("a Wednesday in September"));
        let template = format!("{}(#1)", self.library.date_writer(format, &compiled));
        Ok(self.platform.sql(Type::String, &template, &[date]).sized(Size::whole(longest.len() as u32)))
    }

    pub fn read_date(&mut self, text: &Sql, format: &str, optional_time: bool) -> Result<Sql> {
        let compiled = DateFormat::compile(format).or_else(|why| refuse(format!("a format in which {why}")))?;
        let compiled = if optional_time { compiled.with_optional_time() } else { compiled };
        let (name, clock) = (self.library.date_reader(format, &compiled), self.parameter(CLOCK, Type::Date)?);
        let template = format!("{name}(#1{})", if compiled.needs_today() { ", #2" } else { "" });
        Ok(self.platform.sql(Type::Date, &template, &[text, &clock]))
    }

    /// As a parameter file would give it.
    pub fn as_parameter(&mut self, value: &Sql) -> Result<Sql> {
        Ok(match value.ty {
            Type::Date => self.platform.sql(
                Type::String,
                "replace(#1, '.000000', '')",
                &[&self.write_date(value, PARAMETER_DATE)?],
            ),
            Type::Double => self.platform.sql(Type::String, "pc_unrounded(#1)", &[value]),
            _ => self.platform.sql(Type::String, "cast(#1 as text)", &[value]),
        })
    }

    pub fn cut(&self, value: Sql, length: usize) -> Sql {
        let length = length.min(i32::MAX as usize) as u32;
        if value.size.within(length) {
            return value;
        }
        let cut = self.platform.sql(value.ty, &format!("left(#1, {length})"), &[&value]);
        Sql { never_null: value.never_null, ..cut.sized(Size::whole(length)) }
    }

    /// `value` on its way into a port of type `to`.
    pub fn convert(&mut self, mut value: Lowered, conversion: &Conversion, to: Type) -> Result<Lowered> {
        if let Some(call) = conversion.call.as_ref().filter(|_| !value.sql.is_null()) {
            let stand_in = Expr { ty: value.sql.ty, op: Op::Port(0), arguments: Vec::new() };
            value = self.call(call, &[stand_in], vec![value], false)?;
        }
        if value.sql.ty == Type::Null {
            value.sql = Sql::null(to);
        }
        value.sql.ty = to;
        if let Some(length) = conversion.cut {
            value.sql = self.cut(value.sql, length);
        }
        Ok(value)
    }

    /// `passes` says that the call is known not to fail.
    fn call(&mut self, call: &Call, exprs: &[Expr], lowered: Vec<Lowered>, passes: bool) -> Result<Lowered> {
        let platform = self.platform;
        let mut arguments: Vec<Sql> = lowered.iter().map(|it| it.sql.clone()).collect();
        let own = match (call.name, &arguments[..]) {
            (ARGUMENT, _) => self.parameter(&text_of(&call.constants[0]).unwrap_or_default(), call.gives)?.into(),
            ("||", parts) => self.concatenate(parts).into(),
            ("chain", [first, rest @ ..]) => {
                let mut steps = call.constants.iter().zip(rest);
                steps.try_fold(Lowered::from(first.clone()), |left, (step, right)| {
                    let next = lower(&mut Given(self, &[left.sql.clone(), right.clone()]), step)?;
                    Ok(next.after([left]))
                })?
            }
            ("=", [test, number]) if test.is_test && matches!(number.text.as_str(), "0" | "1") => {
                platform.test(if number.text == "1" { "?1" } else { "not ?1" }, &[test]).into()
            }
            ("to double", [test, _]) if test.is_test => Sql { ty: Type::Double, is_loose: true, ..test.clone() }.into(),
            ("cut", [text]) if text.ty == Type::String => self
                .cut(text.clone(), text_of(&call.constants[0]).and_then(|it| it.parse().ok()).unwrap_or(usize::MAX))
                .into(),
            _ => {
                for constant in &call.constants {
                    arguments.push(lower(&mut Given(self, &[]), constant)?.sql);
                }
                match platform.decimal_call(call, &arguments) {
                    Some((sql, fails)) => Lowered { fails, ..sql.into() },
                    None => self.by_rule(
                        call,
                        &exprs.iter().chain(&call.constants).collect::<Vec<_>>(),
                        &arguments,
                        passes,
                    )?,
                }
            }
        };
        if !decimals::is_exact(&own.sql) {
            return refuse(format!("{} in high precision, whose result may pass 28 digits", call.name));
        } else if own.sql.text.len() > LONGEST {
            return refuse("an expression nested so deeply");
        }
        Ok(own.after(lowered))
    }

    fn concatenate(&self, parts: &[Sql]) -> Sql {
        let size =
            Size { digits: parts.iter().try_fold(0_u32, |sum, part| sum.checked_add(part.size.digits?)), scale: None };
        let never_null = parts.iter().any(|part| part.never_null);
        let joined = match never_null {
            true => {
                let list: Vec<_> = parts.iter().map(|part| part.text.as_str()).collect();
                Sql::atom(format!("concat_ws('', {})", list.join(", ")), Type::String)
            }
            false => parts[1..]
                .iter()
                .fold(parts[0].clone(), |a, b| self.platform.sql(Type::String, "pc_concat(#1, #2)", &[&a, b])),
        };
        Sql { never_null, ..joined.sized(size) }
    }

    fn by_rule(&mut self, call: &Call, exprs: &[&Expr], arguments: &[Sql], passes: bool) -> Result<Lowered> {
        let platform = self.platform;
        let Some((rule, list)) = library::rule(call, exprs) else {
            let types: Vec<_> =
                exprs.iter().take(exprs.len() - call.constants.len()).map(|it| it.ty.to_string()).collect();
            let precision = if call.gives == Type::Decimal { " in high precision" } else { "" };
            return refuse(format!("{}({}){precision}", call.name, types.join(", ")));
        };
        let size = sizes::of_call(call, arguments);
        let may_fail = call.fallible && !passes && !rule.past.is_some_and(|digits| size.within(digits));
        let template = rule
            .safe
            .as_ref()
            .filter(|_| !may_fail)
            .or(rule.sql.as_ref())
            .or(rule.test.as_ref())
            .expect("a rule with SQL");
        let mut date = None;
        if let Some((_, hole)) = template.split_once('%').filter(|(_, hole)| hole.starts_with(['w', 'r', 'o'])) {
            let format = text_of(exprs[usize::from(hole.as_bytes()[1] - b'1')]);
            let Some(format) = format else {
                return refuse(format!("{} with a format that is not constant", call.name));
            };
            date = Some(match hole.starts_with('w') {
                true => self.write_date(&arguments[0], &format)?,
                false => self.read_date(&arguments[0], &format, hole.starts_with('o'))?,
            });
        }
        let clock = self.parameter(CLOCK, Type::Date)?;
        let argument = |key: &str| match key {
            "?" => Sql::connect(
                "and",
                arguments.iter().filter(|it| !it.never_null).map(|it| platform.test("!1 is not null", &[it])),
            ),
            "c" => clock.clone(),
            "z" => arguments[arguments.len() - 1].clone(),
            _ => match key.parse::<usize>().map(|number| &arguments[number - 1]) {
                // Some functions cannot tell which type a bare NULL has.
                Ok(null) if null.is_null() && null.ty != Type::Null => platform.typed(null),
                Ok(argument) => argument.clone(),
                Err(_) => date.clone().expect("a hole for a date"),
            },
        };
        let item = |(item, place): (&Sql, i64)| {
            platform.fill(rule.each.as_deref().unwrap_or("#x"), item.ty, |key| match key {
                "x" => item.clone(),
                "n" => Sql::integer(place),
                _ => argument(key),
            })
        };
        let items = arguments[list].iter().zip(1..).map(item);
        let list = match &rule.fold {
            Some(fold) => items.reduce(|a, b| platform.sql(a.ty, fold, &[&a, &b])).unwrap_or(Sql::null(Type::String)),
            None => Sql::atom(
                items.map(|it| it.text).collect::<Vec<_>>().join(rule.join.as_deref().unwrap_or(", ")),
                Type::Null,
            ),
        };
        let mut sql = platform.fill(template, call.gives, |key| if key == "*" { list.clone() } else { argument(key) });
        sql = match &date {
            _ if rule.test.is_some() => Sql { never_null: call.name == "ISNULL", ..sql.testing() },
            Some(_) => sql,
            None if sql.is_null() => Sql::null(call.gives),
            None => {
                // What only passes numbers on has no firmer type than they have.
                let is_loose =
                    call.gives.is_number() && arguments.iter().all(|it| it.is_loose) && !template.contains(['!', '_']);
                Sql { is_loose, ..sql.sized(sizes::of_type(call.gives, size)) }
            }
        };
        let condition = |template: &str| {
            let template = if template == "null" { "#0 is null and #?" } else { template };
            let filled =
                platform.fill(template, Type::Integer, |key| if key == "0" { sql.clone() } else { argument(key) });
            Sql { text: filled.text.trim_end_matches(" and true").into(), ..filled.testing() }
        };
        let aborts = rule.aborts.as_ref().filter(|_| may_fail).map(|message| {
            let message = platform.fill(message, Type::String, argument);
            let message =
                if message.never_null { message } else { platform.sql(Type::String, "coalesce(#1, '')", &[&message]) };
            rule.when.as_ref().map_or(message.clone(), |when| {
                Sql::case(None, &[(condition(when), message)], &Sql::null(Type::String))
            })
        });
        Ok(Lowered { fails: rule.fails.as_deref().filter(|_| may_fail).map(condition), aborts, sets: Vec::new(), sql })
    }
}

/// Surroundings that have only ports, with these values.
pub struct Given<'g>(pub &'g mut Scalars, pub &'g [Sql]);

impl Surroundings for Given<'_> {
    fn scalars(&mut self) -> &mut Scalars {
        self.0
    }

    fn leaf(&mut self, expr: &Expr, _: bool) -> Result<Lowered> {
        if let Op::Port(port) = expr.op {
            Ok(self.1[port].clone().into())
        } else {
            refuse("a function of several rows in this place")
        }
    }
}

pub fn lower(around: &mut dyn Surroundings, expr: &Expr) -> Result<Lowered> {
    lower_within(around, expr, true)
}

pub fn lower_within(around: &mut dyn Surroundings, expr: &Expr, certain: bool) -> Result<Lowered> {
    let platform = around.scalars().platform;
    let mut operands = |always: usize| -> Result<Vec<Lowered>> {
        expr.arguments
            .iter()
            .enumerate()
            .map(|(place, it)| lower_within(around, it, certain && place < always))
            .collect()
    };
    if let Some(text) = text_of(expr).filter(|_| expr.ty == Type::String) {
        super::check_secret(&text, "a literal")?;
    }
    let mut lowered = match &expr.op {
        Op::Literal(value) => match platform.literal(value.get(), expr.ty) {
            Some(sql) => sql.into(),
            None if matches!(value.get(), Value::Date(_)) => return refuse("a date with nanoseconds"),
            None => return refuse("a Binary value, or a NUL character"),
        },
        Op::Call(call) => {
            let operands = operands(usize::MAX)?;
            let constant = call.fallible.then(|| expr.constant()).flatten();
            if constant
                .as_ref()
                .is_some_and(|it| expr.ty == Type::Date && platform.literal(it.get(), expr.ty).is_none())
            {
                return refuse("a date with nanoseconds");
            }
            let passes = constant.is_some() && !around.scalars().checks_constants;
            around.scalars().call(call, &expr.arguments, operands, passes)?
        }
        Op::And | Op::Or => effects::logic(platform, matches!(expr.op, Op::Or), operands(1)?),
        Op::If => effects::choose(operands(1)?),
        Op::Decode => effects::decode(platform, operands(2)?),
        Op::Hole(code) => return refuse(code),
        _ => around.leaf(expr, certain)?,
    };
    lowered.sql.ty = if expr.ty == Type::Null { lowered.sql.ty } else { expr.ty };
    Ok(lowered)
}
