//! The start values of a session's parameters and variables.

use hashbrown::HashMap;

use super::outline::{Defined, Outline};
use super::{MappingVariable, SessionCall, Start};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{Language, Parameter};
use crate::repository::{Class, Property, Variable, same_name};
use crate::settings::{Parameters, Paths, Settings};
use crate::value::date_format::DateFormat;
use crate::value::{Date, Decimal, Owned, PortType, Type, Value, number};

/// The code of a problem that giving a parameter its value would solve.
pub const UNBOUND: &str = "unbound-parameter";

/// Each may end in one of the times. They come before the session's format, since values are saved in the first.
const DAYS: [&str; 3] = ["MM/DD/YYYY", "MM/DD/RR", "YYYY-MM-DD"];
const TIMES: [&str; 2] = [" HH24:MI:SS.NS", "\"T\"HH24:MI:SS.NS"];

fn read_date(field: &[u8], language: &Language, today: Date) -> Option<Date> {
    let usual = DAYS.iter().flat_map(|day| TIMES.map(|time| format!("{day}{time}")));
    // It would take the 13th of a month, when the 12th had been read as December.
    let day_first = language.date_format.to_uppercase().replace(['/', '-', '.', ' '], "/").starts_with("DD/MM/");
    let mut formats = usual.chain((!day_first).then(|| language.date_format.clone()));
    formats.find_map(|format| DateFormat::compile(&format).ok()?.with_optional_time().read(field, today))
}

/// Reads a parameter's or a variable's value as its declared type.
pub fn parse_value(variable: &Variable, text: &str, language: &Language, today: Date) -> Result<Owned> {
    let field = text.trim().as_bytes();
    let (value, expected) = match variable.ty.holds(language.high_precision) {
        Type::String | Type::Null => return Ok(Owned::String(text.into())),
        Type::Binary => return Ok(Owned::Binary(text.into())),
        Type::Double => (number::read_double(field).map(Value::Double), "a number"),
        Type::Decimal => (number::read_decimal(field).map(Value::Decimal), "a number"),
        Type::SmallInteger | Type::Integer | Type::Bigint => {
            (number::read_integer(field).map(Value::Integer), "a whole number")
        }
        Type::Date => (read_date(field, language, today).map(Value::Date), "a date such as 01/31/2024 08:00:00"),
    };
    let bad = || Diagnostic::new("bad-parameter", format!("the value of {} is not {expected}", variable.name));
    value.map(Owned::Plain).ok_or_else(|| bad().at(&variable.xml.place()))
}

/// What a parameter or variable holds when nothing gives it a value.
pub fn initial_value(ty: PortType, language: &Language) -> Owned {
    Owned::Plain(match ty.holds(language.high_precision) {
        Type::String | Type::Null => return Owned::String(String::new()),
        Type::Binary => return Owned::Binary(Vec::new()),
        Type::Double => Value::Double(0.0),
        Type::Decimal => Value::Decimal(Decimal::ZERO),
        Type::SmallInteger | Type::Integer | Type::Bigint => Value::Integer(0),
        Type::Date => Value::Date(chrono::NaiveDate::from_ymd_opt(1753, 1, 1).expect("a valid date").into()),
    })
}

/// The values that are known before any mapping's declarations: the given ones, then the built-ins.
pub(super) fn given(call: &SessionCall, outline: &Outline, settings: &Settings, start: &Start) -> Parameters {
    let mut values = Parameters::default();
    for (name, value) in [
        ("$PMSessionErrorThreshold", "0"),
        ("$PMWorkflowName", ""),
        ("$PMWorkflowRunId", "1"),
        ("$PMWorkflowRunInstanceName", ""),
    ] {
        values.set(name, value);
    }
    values.set("$PMIntegrationServiceName", "offcenter");
    values.set("$PMRepositoryUserName", "offcenter");
    values.overlay(&start.parameters);
    values.overlay(&settings.parameters);
    values.set("$PMFolderName", &call.folder);
    values.set("$PMSessionName", &call.name);
    values.set("$PMSessionRunMode", "Normal");
    values.set("$$$SessStartTime", start.session_time.format("%m/%d/%Y %H:%M:%S").to_string());
    if let Some(workflow) = &start.workflow {
        values.set("$PMWorkflowName", workflow);
    }
    if let Some(mapping) = call.mapping {
        values.set("$PMMappingName", &mapping.header.name);
        values.set("$PMRepositoryServiceName", &mapping.header.repository);
    }
    for part in &outline.parts {
        if let Defined::Table(table) = part.definition {
            let renamed = if part.instance.class == Class::Source {
                Property::SourceTableName
            } else {
                Property::TargetTableName
            };
            let name = part.properties.changed(renamed).map_or(&table.header.name, |setting| &setting.value);
            values.set(&format!("$PM{}@TableName", part.name), name);
        }
    }
    values
}

pub(super) struct Values {
    /// Those that have a value, as text.
    pub text: Parameters,
    /// Those, and every declared one with its type's default.
    pub padded: Parameters,
    /// By lower-case name; a mapplet's are `mapplet.$$name`.
    declared: HashMap<String, Parameter>,
    pub variables: Vec<MappingVariable>,
    /// Those declared, and those that a setting mentions.
    pub names: std::cell::RefCell<Vec<String>>,
    /// `None` unless the plan is for a translation.
    pub arguments: Option<std::cell::RefCell<super::Arguments>>,
    pub times: [(&'static str, Date); 2],
}

impl Values {
    pub fn new(
        given: Parameters,
        outline: &Outline,
        start: &Start,
        language: &Language,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let times = [("SESSSTARTTIME", start.session_time), ("WORKFLOWSTARTTIME", start.workflow_time)];
        let mut values = Self {
            padded: given.clone(),
            text: given,
            declared: HashMap::new(),
            variables: Vec::new(),
            names: Default::default(),
            arguments: None,
            times,
        };
        for (index, body) in outline.bodies.iter().enumerate() {
            for variable in &body.mapping.variables {
                let name = qualified(outline, index, &variable.name);
                if !values.declared.contains_key(&name.to_lowercase()) {
                    problems.extend(values.declare(name, variable, start, language).err());
                }
            }
        }
        values
    }

    fn declare(&mut self, name: String, variable: &Variable, start: &Start, language: &Language) -> Result<()> {
        self.names.get_mut().push(name.clone());
        let given = self.text.get(&name).map(str::to_owned);
        let parse = |text: &str| parse_value(variable, text, language, start.session_time);
        let saved = start
            .saved
            .get(&name)
            .filter(|_| given.is_none() && !variable.is_parameter)
            .filter(|text| !text.is_empty() || parse(text).is_ok())
            .map(str::to_owned);
        let from_row = if saved.is_some() { start.saved.is_from_row(&name) } else { self.text.is_from_row(&name) };
        if from_row && variable.is_expression {
            let message = format!("{name} is an expression variable, and a value from a row is never run as code");
            return Err(Diagnostic::new("bad-parameter", message).at(&variable.xml.place()));
        }
        let remedy = saved.as_ref().map(|_| "it is a saved value; change it with `offcenter state`".to_owned());
        let text = given.or(saved).or_else(|| Some(variable.default.clone()).filter(|default| !default.is_empty()));
        let parsed = text.as_deref().map(parse).transpose().map_err(|problem| Diagnostic { remedy, ..problem });
        let value = parsed.clone().ok().flatten().unwrap_or_else(|| initial_value(variable.ty, language));
        self.padded.set_marked(&name, text.clone().unwrap_or_else(|| as_text(value.get())), from_row);
        text.iter().for_each(|text| self.text.set_marked(&name, text, from_row));
        let key = name.to_lowercase();
        let parameter = if variable.is_expression {
            Parameter::Code(text)
        } else if variable.is_parameter {
            Parameter::Value(variable.ty.holds(language.high_precision), value)
        } else {
            self.variables.push(MappingVariable {
                name,
                ty: variable.ty,
                start: value.clone(),
                aggregation: variable.aggregation,
            });
            Parameter::Variable(self.variables.len() - 1, variable.ty, value)
        };
        self.declared.insert(key, parameter);
        parsed.map(drop)
    }

    /// What `name` means in an expression of one of the outline's bodies.
    pub fn parameter(&self, outline: &Outline, body: usize, name: &str, settings: &Settings) -> Option<Parameter> {
        if let Some(&(_, time)) = self.times.iter().find(|(known, _)| same_name(known, name)) {
            return Some(Parameter::Value(Type::Date, Owned::Plain(Value::Date(time))));
        }
        let declared = |body| self.declared.get(&qualified(outline, body, name).to_lowercase());
        if let Some(parameter) = declared(body).or_else(|| declared(0)) {
            if matches!(parameter, Parameter::Code(_)) {
                self.fix(outline, body, name);
            }
            return Some(parameter.clone());
        }
        let directory = || {
            let path = Paths::new(settings).place(name).filter(|path| !path.ends_with(name))?;
            Some(path.to_string_lossy().into_owned())
        };
        let text = self.text.get(name).map(str::to_owned).or_else(directory)?;
        self.names.borrow_mut().extend(name.starts_with("$$").then(|| name.into()));
        Some(Parameter::Value(Type::String, Owned::String(text)))
    }

    /// Pastes parameters into SQL, where a value from a row stays data.
    pub fn paste_sql(&self, outline: &Outline, body: usize, text: &str) -> Result<String> {
        let text = &self.open_sql(outline, body, text);
        self.names.borrow_mut().extend(Parameters::mentioned(text).filter(|name| name.starts_with("$$")));
        if !text.contains('$') || body == 0 {
            return crate::sql::paste(text, &self.padded);
        }
        let mut own = self.padded.clone();
        for variable in &outline.bodies[body].mapping.variables {
            let name = qualified(outline, body, &variable.name);
            let value = self.padded.get(&name).unwrap_or_default();
            own.set_marked(&variable.name, value, self.padded.is_from_row(&name));
        }
        crate::sql::paste(text, &own)
    }

    /// [`Values::expand`] for a path. A value from a row stays one name, and so cannot leave its directory.
    pub fn expand_path(&self, outline: &Outline, body: usize, text: &str) -> String {
        let confined = self.padded.expand_with(&self.open_path(outline, body, text), |_, found| {
            let (_, value) = found.filter(|(name, _)| self.padded.is_from_row(name))?;
            Some(value.replace(['/', '\\', '$', ':'], "_").replace("..", "__"))
        });
        self.expand(outline, body, &confined)
    }

    /// Pastes parameters into a setting of one of the outline's bodies.
    pub fn expand(&self, outline: &Outline, body: usize, text: &str) -> String {
        self.fix(outline, body, text);
        self.names.borrow_mut().extend(Parameters::mentioned(text).filter(|name| name.starts_with("$$")));
        if !text.contains('$') || body == 0 {
            return self.padded.expand(text);
        }
        let mut own = Parameters::default();
        for variable in &outline.bodies[body].mapping.variables {
            own.set(&variable.name, self.padded.get(&qualified(outline, body, &variable.name)).unwrap_or_default());
        }
        self.padded.expand(&own.expand(text))
    }
}

pub(super) fn qualified(outline: &Outline, body: usize, name: &str) -> String {
    if body == 0 { name.into() } else { format!("{}.{name}", outline.bodies[body].mapping.header.name) }
}

/// As a parameter file would give it.
pub fn as_text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Integer(n) => n.to_string(),
        Value::Double(n) => n.to_string(),
        Value::Decimal(n) => n.to_string(),
        Value::String(text) => text.into(),
        Value::Binary(bytes) => String::from_utf8_lossy(bytes).into(),
        Value::Date(date) => date.format("%m/%d/%Y %H:%M:%S%.f").to_string(),
    }
}

/// Whether a problem stays however a run is given its values.
pub fn is_obstacle(problem: &Diagnostic) -> bool {
    problem.code != UNBOUND
}
