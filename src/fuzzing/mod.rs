//! The project's own parsers, each behind a function that takes any bytes and panics where a promise is broken.
//!
//! The targets in `fuzz/` and the property tests call them. They are no part of the API.

mod files;

use std::sync::Arc;

pub use files::{cobol, delimited, fixed_width};

use crate::connect::command::{Command, Shell, Use};
use crate::expr::{self, Context, Language, Parameter, Scope, UserFunction, syntax};
use crate::settings::{ParameterFile, Parameters, Paths, Position, Service, Settings, decode_octal, secrets};
use crate::value::date_format::DateFormat;
use crate::value::{Date, Decimal, PortType, Type, Value, number};
use crate::workflow::pmcmd::Request;

const PORTS: [(&str, Type); 6] = [
    ("S", Type::String),
    ("N", Type::Integer),
    ("B", Type::Bigint),
    ("X", Type::Double),
    ("M", Type::Decimal),
    ("D", Type::Date),
];

fn today() -> Date {
    "2024-02-29T13:05:09.123456789".parse().expect("a date")
}

fn shell(settings: Settings, parameters: Parameters) -> Shell {
    Shell { paths: Arc::new(Paths::new(&settings)), settings: Arc::new(settings), parameters }
}

struct Names;

impl Scope for Names {
    fn port(&self, name: &str) -> Option<(usize, PortType)> {
        let index = PORTS.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some((index, PortType { datatype: PORTS[index].1, precision: 20, scale: 0 }))
    }

    fn parameter(&self, name: &str) -> Option<Parameter> {
        (name == "$$CODE").then(|| Parameter::Code(Some("N + 1".into())))
    }

    fn user_function(&self, name: &str) -> Option<UserFunction> {
        let parameters = vec![("S".into(), self.port("S")?.1)];
        (name == "TWICE").then(|| UserFunction { parameters, body: "S || S".into() })
    }
}

/// Its canonical spelling parses and is its own, and its value has the type that it was given.
pub fn expression(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    assert_eq!(syntax::rename(&text, |name| Some(name.into())), text);
    if syntax::parse(&text).is_err() {
        return;
    }
    let canonical = |text: &str| syntax::canonical(text, &|name| Some(name.into()));
    let once = canonical(&text);
    assert!(syntax::parse(&once).is_ok(), "{once}");
    assert_eq!(canonical(&once), once);

    for high_precision in [false, true] {
        let language = Language { high_precision, ..Language::default() };
        let Ok(compiled) = expr::compile(&text, &Names, &language) else { continue };
        let amount = if high_precision { Value::Decimal(Decimal::new(-1250, 2)) } else { Value::Double(-12.5) };
        let (name, most) = (Value::String("Zoë, 42 €"), Value::Integer(i64::MAX));
        let row = [name, Value::Integer(7), most, Value::Double(0.1), amount, Value::Date(today())];
        let arena = bumpalo::Bump::new();
        let fits = match expr::evaluate_alone(&compiled, &row, &Context { arena: &arena, now: today() }) {
            Err(_) | Ok(Value::Null) => true,
            Ok(Value::Integer(n)) => compiled.ty.is_integer() && compiled.ty.range().contains(&n),
            Ok(Value::Double(n)) => compiled.ty == Type::Double && n.is_finite(),
            Ok(Value::Decimal(_)) => compiled.ty == Type::Decimal,
            Ok(Value::String(text)) => compiled.ty == Type::String && str::from_utf8(text.as_bytes()).is_ok(),
            Ok(Value::Date(date)) => compiled.ty == Type::Date && is_in_range(date),
            Ok(Value::Binary(_)) => compiled.ty == Type::Binary,
        };
        assert!(fits, "{text} does not give a valid {}", compiled.ty);
    }
}

fn is_in_range(date: Date) -> bool {
    (1..=9999).contains(&chrono::Datelike::year(&date))
}

/// A date format on the first line, and a date or a number on the second. What is read is in range, and what is
/// written is text.
pub fn format_string(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (format, field) = text.split_once('\n').unwrap_or((&text, ""));
    let field = field.trim_end_matches('\n');
    decode_octal(format);
    if let (Some(ours), Ok(theirs)) = (number::read_double(field.as_bytes()), field.parse::<f64>()) {
        assert_eq!(ours, theirs, "{field}");
    }
    if let (Some(ours), Ok(theirs)) = (number::read_integer(field.as_bytes()), field.parse::<i64>()) {
        assert_eq!(ours, theirs, "{field}");
    }
    number::read_decimal(field.as_bytes());

    let Ok(strict) = DateFormat::compile(format) else { return };
    let lenient = strict.clone().with_optional_time();
    let dates = [&strict, &lenient].map(|format| format.read(field.as_bytes(), today()));
    assert!(dates[0].is_none() || dates[0] == dates[1], "{dates:?}");
    for date in dates.into_iter().flatten().chain([today()]) {
        assert!(is_in_range(date), "{date}");
        let mut written = Vec::new();
        strict.write(&mut written, date);
        assert!(str::from_utf8(&written).is_ok());
        assert!(strict.read(&written, today()).is_none_or(is_in_range));
    }
}

/// Its values are the same with Windows' line ends, and in UTF-16.
pub fn parameter_file(data: &[u8]) {
    secrets::forget();
    let worklets = ["wl".to_owned()];
    let position = Position { folder: "F", workflow: Some("wf"), worklets: &worklets, session: Some("s") };
    let service = Service { name: Some("IS.ND:node".into()), ..Service::default() };
    let values = |bytes: &[u8]| {
        let file = ParameterFile::decode(bytes, &service, "p".as_ref());
        file.map(|file| file.values(&position)).map_err(|problem| problem.code)
    };
    let found = values(data);
    if let (Ok(found), Ok(text)) = (&found, str::from_utf8(data)) {
        found.expand(text);
        let saved = format!("\u{FEFF}{}", text.strip_prefix('\u{FEFF}').unwrap_or(text).replace('\n', "\r\n"));
        let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(values(&wide).as_ref(), Ok(found));
    }
}

/// A Command task's line. It never becomes a shell's unless commands are allowed, and then holds no text from a row.
pub fn pmcmd(data: &[u8]) {
    const FROM_ROW: &str = "\u{FDD0}'; x";
    secrets::forget();
    let text = String::from_utf8_lossy(data).replace('\u{FDD0}', "");
    let mut parameters = Parameters::default();
    parameters.set("$$WF", "wf");
    parameters.set_from_row("$$ROW", FROM_ROW);
    let mut settings = Settings::default();
    match shell(settings.clone(), parameters.clone()).command(&text, Use::Task) {
        Ok(Command::Pmcmd(arguments)) => assert!(!Request::parse(&arguments).is_ok_and(|request| request.trusted)),
        Ok(Command::Script(_) | Command::Skipped) => panic!("{text} was not refused"),
        Ok(Command::Listing(_)) | Err(_) => {}
    }
    settings.commands.allow_all = true;
    if let Ok(Command::Script(script)) = shell(settings, parameters).command(&text, Use::Task) {
        assert!(!script.text.contains('\u{FDD0}'), "{}", script.text);
    }
}
