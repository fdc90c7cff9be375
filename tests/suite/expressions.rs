//! The function reference, and the parts of the language that need ports or several rows.

use std::collections::HashMap;
use std::fmt::Write;

use bumpalo::Bump;
use offcenter::internal::expr::FAMILIES;
use offcenter::internal::expr::*;
use offcenter::internal::value::{Date, PortType, Type, Value};

const X: [Value; 4] = [Value::Integer(4), Value::Null, Value::Integer(1), Value::Integer(7)];

fn port(datatype: Type, precision: u32, scale: u32) -> PortType {
    PortType { datatype, precision, scale }
}

struct Names;

impl Scope for Names {
    fn port(&self, name: &str) -> Option<(usize, PortType)> {
        ["X", "ï»¿X", "$s_load.Rows"].contains(&name).then_some((0, port(Type::Integer, 10, 0)))
    }

    fn parameter(&self, name: &str) -> Option<Parameter> {
        Some(match name {
            "$$V" => Parameter::Variable(0, port(Type::Integer, 10, 0), Value::Integer(5).into()),
            "$$SUM" => Parameter::Code(Some("X + $$ONE".into())),
            "$$ONE" => Parameter::Code(Some("1".into())),
            "$$LOOP" => Parameter::Code(Some("$$LOOP$$LOOP".into())),
            "$$UNSET" => Parameter::Code(None),
            _ => return None,
        })
    }

    fn lookup(&self, _name: &str) -> Option<(usize, Vec<PortType>, PortType)> {
        Some((0, vec![port(Type::String, 4, 0)], port(Type::String, 4, 0)))
    }

    fn user_function(&self, name: &str) -> Option<UserFunction> {
        let body = if name == "twice" { "s || S".to_owned() } else { format!(":UDF.{name}(s)") };
        Some(UserFunction { parameters: vec![("s".into(), port(Type::String, 2, 0))], body })
    }

    fn allows_aggregates(&self) -> bool {
        true
    }
}

/// Feeds the rows of `X`. Its one lookup gives back its argument.
struct Rows<'a> {
    row: usize,
    context: Context<'a>,
    states: HashMap<*const Running, Box<dyn RunningState>>,
}

impl<'a> Row<'a> for Rows<'a> {
    fn port(&mut self, _index: usize) -> offcenter::internal::expr::Cell<'a> {
        Ok(self.context.arena.alloc(X[self.row]))
    }

    fn lookup(&mut self, _index: usize, arguments: &[Value<'a>]) -> Outcome<'a> {
        Ok(arguments[0])
    }

    fn running(&mut self, site: &'a Running, arguments: &[Value<'a>]) -> Outcome<'a> {
        self.states.entry(site).or_insert_with(|| site.start()).next(arguments, RowType::Insert, &self.context)
    }
}

fn as_literal(outcome: Outcome) -> String {
    match outcome {
        Err(_) => "error".into(),
        Ok(Value::Null) => "NULL".into(),
        Ok(Value::Integer(n)) => n.to_string(),
        Ok(Value::Double(n)) => n.to_string(),
        Ok(Value::Decimal(n)) => n.to_string(),
        Ok(Value::String(text)) => format!("'{text}'"),
        Ok(Value::Date(date)) => date.format("'%m/%d/%Y %H:%M:%S%.6f'").to_string(),
        Ok(Value::Binary(bytes)) => format!("{bytes:?}"),
    }
}

/// One result for a constant or an aggregate, else one for each row; or the code of a diagnostic.
fn results(text: &str, language: &Language) -> String {
    let expr = match compile(text, &Names, language) {
        Ok(expr) => expr,
        Err(problem) => return problem.code.into(),
    };
    let arena = Bump::new();
    let context = Context { arena: &arena, now: Date::default() };
    let mut rows = Rows { row: 0, context, states: HashMap::new() };
    let mut on_row = |expr, row| {
        rows.row = row;
        evaluate(expr, &mut rows, &context)
    };
    if let Op::Aggregate(aggregate) = &expr.op {
        let mut state = aggregate.start();
        for row in 0..X.len() {
            if expr.arguments.get(1).is_none_or(|filter| on_row(filter, row).unwrap().is_true()) {
                aggregate.update(&mut state, &on_row(&expr.arguments[0], row).unwrap());
            }
        }
        return as_literal(aggregate.finish(&state, &context));
    }
    let count = if expr.any(&|node| matches!(node.op, Op::Port(_) | Op::Running(_))) { X.len() } else { 1 };
    let outcomes: Vec<_> = (0..count).map(|row| on_row(&expr, row)).collect();
    let may_fail = expr.any(&|node| matches!(&node.op, Op::Call(Call { fallible: true, .. }) | Op::Hole(_)));
    assert!(may_fail || outcomes.iter().all(Result::is_ok), "{text} is not marked fallible");
    outcomes.into_iter().map(as_literal).collect::<Vec<_>>().join("; ")
}

#[test]
fn every_example_holds() {
    for (text, expected) in FAMILIES.iter().flat_map(|family| family.functions).flat_map(|each| each.examples) {
        assert_eq!(results(text, &Language::default()), *expected, "{text}");
    }
}

#[test]
fn the_function_reference_is_current() {
    let mut page = "# Functions\n\n\
        <!-- Generated from src/expr/functions by `OFFCENTER_WRITE_DOCS=1 cargo test function_reference`. -->\n\n\
        A NULL argument gives NULL unless the entry says otherwise. [Expressions](expressions.md) has the operators, date\n\
        formats and units. Examples that need rows see four, in which X is 4, NULL, 1 and 7; `$$V` starts at 5.\n"
        .to_owned();
    for family in FAMILIES {
        write!(page, "\n## {}\n", family.title).unwrap();
        for function in family.functions {
            write!(page, "\n### {}\n\n`{}`\n\n{}\n", function.name, function.signature(), function.doc).unwrap();
            if !function.examples.is_empty() {
                let lines: Vec<_> =
                    function.examples.iter().map(|(text, result)| format!("{text}  -- {result}")).collect();
                write!(page, "\n```\n{}\n```\n", lines.join("\n")).unwrap();
            }
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");
    if std::env::var_os("OFFCENTER_WRITE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "stale: run again with OFFCENTER_WRITE_DOCS=1");
}

#[test]
fn names_and_varying_arguments() {
    for (text, expected) in [
        ("ï»¿X + $s_load.Rows", "8; NULL; 2; 14"),
        ("$$SUM * 2", "6; NULL; 3; 9"),
        ("'$$ONE$$ONE'", "'11'"),
        ("$$LOOP", "expression-limit"),
        ("IIF(1, 2, $$UNSET)", "2"),
        ("'a$$UNSET'", "error"),
        ("1 $$UNSET", "error"),
        (":SP.next_key(1, PROC_RESULT)", "error"),
        (":LKP.same(X / 2)", "'2.00'; NULL; '0.50'; '3.50'"),
        (":LKP.same(1, 2)", "expression-argument"),
        (":UDF.twice('abc')", "'abab'"),
        (":UDF.forever('a')", "expression-limit"),
        ("SUM(MAX(MIN(X)))", "expression-aggregate"),
        ("SETVARIABLE(X, 1)", "expression-argument"),
        ("REG_MATCH('4', IIF(X = 7, '(', X || ''))", "1; 0; 0; error"),
        ("TO_CHAR(TO_DATE('07/04/2019'), DECODE(X, 4, 'MM', 1, 'DD', 7, 'Z'))", "'07'; NULL; '04'; error"),
        ("IN(4, 9, X)", "1; 0; 0; 0"),
        ("LTRIM('147', X)", "'147'; NULL; '47'; '147'"),
        ("REPLACECHR(1, '147', X, '_')", "'1_7'; '147'; '_47'; '14_'"),
        ("SUM(X * TO_INTEGER(300000000))", "error"),
    ] {
        assert_eq!(results(text, &Language::default()), expected, "{text}");
    }
    let mut language = Language::default();
    language.service.null_as_zero_in_aggregates = true;
    assert_eq!(results("AVG(X)", &language), "3");
}

/// These run on a test thread, whose stack is as small as a worker's.
#[test]
fn long_and_deep_expressions() {
    let repeated = |piece: &str, count| piece.repeat(count);
    let nested = |open: &str, core: &str, count| format!("{}{core}{}", open.repeat(count), ")".repeat(count));
    let arms: String = (0..1000).map(|n| format!("{n}, {}, ", n * 2)).collect();
    for (text, expected) in [
        (format!("LENGTH(''{})", repeated(" || 'ab'", 5000)), "10000"),
        (format!("X{}", repeated(" + 3 - 1", 5000)), "10004; NULL; 10001; 10007"),
        (format!("{} X = 7", repeated("X = 1 OR ", 5000)), "0; NULL; 1; 1"),
        (format!("DECODE(999, {arms} 0)"), "1998"),
        (nested("IIF(0, 0, ", "1", 250), "1"),
        (nested("ABS(", "1", 250), "1"),
        (nested("(1 + ", "1", 120), "121"),
        (nested("ABS(", "1", 257), "expression-limit"),
        (repeated("- ", 100_000), "expression-limit"),
        (nested(":UDF.twice(", "'a'", 40), "expression-limit"),
    ] {
        assert_eq!(results(&text, &Language::default()), expected, "{}", &text[..40]);
    }
}

#[test]
fn links_convert() {
    let (double, text) = (port(Type::Double, 15, 0), |length| port(Type::String, length, 0));
    let (decimal, string) = (|precision, scale| port(Type::Decimal, precision, scale), Value::String);
    let eighth = Value::Decimal("0.125".parse().unwrap());
    for (high_precision, from, to, value, expected) in [
        (false, double, text(6), Value::Double(640.0), "'640.00'"),
        (false, decimal(9, 2), text(30), Value::Double(-19.99), "'-19.989999999999998'"),
        (false, port(Type::Bigint, 19, 0), text(3), Value::Integer(6400), "'640'"),
        (false, text(9), text(2), string("ñandú"), "'ña'"),
        (false, text(9), double, string("25e-2x"), "0.25"),
        (false, text(9), decimal(3, 0), string("2500.5e-2"), "2500.5"),
        (false, text(9), port(Type::Integer, 10, 0), string("n/a"), "0"),
        (false, double, port(Type::SmallInteger, 5, 0), Value::Double(32767.5), "error"),
        (false, text(10), port(Type::Date, 29, 9), string("7/4/2019"), "'07/04/2019 00:00:00.000000'"),
        (true, double, decimal(4, 2), Value::Double(2.675), "2.68"),
        (true, double, decimal(4, 2), Value::Double(99.995), "error"),
        (true, decimal(9, 3), decimal(4, 1), eighth, "0.125"),
        (true, decimal(9, 5), text(20), eighth, "'0.12500'"),
    ] {
        let conversion = convert_between(from, to, &Language { high_precision, ..Language::default() }).unwrap();
        let context = Context { arena: &Bump::new(), now: Date::default() };
        let converted = conversion.call.as_ref().map_or(Ok(value), |call| call.kernel.row(&[value], &context));
        let stored = converted.map(|value| conversion.cut.map_or(value, |length| cut(value, length)));
        assert_eq!(as_literal(stored), expected, "{value:?} to {to:?}");
    }
    assert_eq!(convert(Type::Date, double, &Language::default()).unwrap_err().code, "expression-type");
}

#[test]
fn a_column_holds_only_the_selected_rows_and_lists_its_errors() {
    for (text, constant, expected) in [
        ("MOD(X, X)", Value::Integer(0), "error; NULL; -1; error"),
        ("X - X", Value::Integer(1), "3; NULL; -1; 6"),
        ("IN(X, X)", Value::Integer(7), "0; NULL; -1; 1"),
    ] {
        let expr = compile(text, &Names, &Language::default()).unwrap();
        let Op::Call(call) = &expr.op else { panic!("{text} is not a call") };
        let flag = Value::Integer(1);
        let columns = [Column::new(&X), Column::constant(&constant), Column::constant(&flag)];
        let arena = Bump::new();
        let (mut out, mut errors) = ([Value::Integer(-1); 4], Vec::new());
        let context = Context { arena: &arena, now: Date::default() };
        call.kernel.column(&columns[..expr.arguments.len()], &[0, 1, 3], &mut out, &context, &mut errors);
        let mut outcomes = out.map(Ok);
        errors.into_iter().for_each(|(row, error)| outcomes[row as usize] = Err(error));
        assert_eq!(outcomes.map(as_literal).join("; "), expected, "{text}");
    }
}
