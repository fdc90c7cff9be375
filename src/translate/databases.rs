//! The databases that a translation reaches, and an export's SQL as each must be given it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::{Platform, names, python};
use crate::connect::database::{self, Binding};
use crate::diagnostic::Result;
use crate::expr::Op;
use crate::plan::{self, Connection, TableDefinition};
use crate::settings::Settings;
use crate::sql::{self, Catalog, Dialect, Engine, Kind, Rewritten};
use crate::value::{Date, Type};

/// Rewriting needs a time for SYSDATE. This one is then replaced by a parameter.
static STAND_IN: LazyLock<Date> = LazyLock::new(|| "1111-11-11T11:11:11.111".parse().expect("a date"));

pub struct Table {
    /// The columns are those that the export describes, if any.
    pub definition: TableDefinition,
    /// It is created if it is missing.
    pub is_target: bool,
    /// A target or some SQL changes it.
    pub is_written: bool,
    /// The dbt source that it is in.
    pub source: String,
}

/// What one or more connections are bound to.
pub struct Database {
    pub connections: Vec<String>,
    pub binding: Option<Binding>,
    /// What its SQL is rewritten for. `None` leaves that as written.
    pub engine: Option<Engine>,
    pub tables: Vec<Table>,
    /// The schemas that are files of their own beside a SQLite database.
    pub attached: BTreeSet<String>,
    open: Option<database::Database>,
    platform: Platform,
}

pub struct Databases {
    pub all: Vec<Database>,
    /// The code that SQL for SQLite gives its function `pc`, and that code in Python.
    pub functions: BTreeMap<String, String>,
    platform: Platform,
    settings: Arc<Settings>,
}

fn kind_of(ty: Type) -> Kind {
    match ty {
        Type::Date => Kind::Date,
        Type::String => Kind::Text,
        ty if ty.is_integer() => Kind::Integer,
        ty if ty.is_number() => Kind::Number,
        _ => Kind::Unknown,
    }
}

impl Database {
    /// A table named with a schema and without is one table, as it is in an embedded database.
    pub fn note(&mut self, definition: &TableDefinition, is_target: bool) -> usize {
        let same = |a: &String, b: &String| a.eq_ignore_ascii_case(b);
        let named = |it: &&Table| same(&it.definition.name, &definition.name);
        let agrees =
            |it: &Table| it.definition.schema.as_ref().zip(definition.schema.as_ref()).is_none_or(|(a, b)| same(a, b));
        let Some(place) = self.tables.iter().position(|it| named(&it) && agrees(it)) else {
            let schema = definition.schema.as_ref().filter(|_| self.tables.iter().any(|it| named(&it)));
            let source = names::plain(&format!("{} {}", self.connections[0], schema.map_or("", |it| it)));
            self.tables.push(Table { definition: definition.clone(), is_target, is_written: is_target, source });
            return self.tables.len() - 1;
        };
        let known = &mut self.tables[place];
        known.definition.schema = known.definition.schema.take().or(definition.schema.clone());
        if is_target && !known.is_target || known.definition.columns.is_empty() {
            known.definition.columns.clone_from(&definition.columns);
        }
        known.is_target |= is_target;
        place
    }
}

impl Catalog for Database {
    fn table(&mut self, schema: Option<&str>, name: &str, written: bool) -> Result<(String, Vec<(String, Kind)>)> {
        let asked = TableDefinition { schema: schema.map(Into::into), name: name.into(), columns: Vec::new() };
        let place = self.note(&asked, false);
        self.tables[place].is_written |= written;
        let found = self.open.as_mut().map(|open| open.describe(&asked, false)).transpose()?;
        let definition = &self.tables[place].definition;
        let declared = || definition.columns.iter().map(|it| (it.name.clone(), kind_of(it.ty.datatype))).collect();
        let spelled = match (self.platform, self.engine, &found) {
            (Platform::Dbt, ..) => format!("pctable{place}x"),
            (_, Some(Engine::Sqlite), Some((spelled, _))) => {
                self.attached.extend(schema.filter(|_| *spelled != sql::quoted(name)).map(str::to_lowercase));
                spelled.clone()
            }
            (_, Some(Engine::Sqlite), None) => sql::quoted(name),
            (_, Some(Engine::Postgres), Some((spelled, _))) => spelled.clone(),
            _ => asked.spelled(),
        };
        Ok((spelled, found.map(|it| it.1).filter(|columns| !columns.is_empty()).unwrap_or_else(declared)))
    }
}

impl Databases {
    pub fn new(platform: Platform, settings: Arc<Settings>) -> Self {
        Self { all: Vec::new(), functions: BTreeMap::new(), platform, settings }
    }

    /// One that is bound is asked for its columns, as a run would ask it.
    pub fn of(&mut self, connection: &Connection) -> Result<usize> {
        let name = &connection.name;
        if let Some(known) =
            self.all.iter().position(|it| it.connections.iter().any(|it| it.eq_ignore_ascii_case(name)))
        {
            return Ok(known);
        }
        let url = self.settings.connection(name)?.filter(|url| !url.starts_with("odbc:"));
        let binding = url.map(|url| Binding::new(name, &url, &self.settings)).transpose()?;
        let is_same = |it: &Database| it.binding.as_ref().zip(binding.as_ref()).is_some_and(|(a, b)| a.is_same(b));
        if let Some(known) = self.all.iter().position(is_same) {
            self.all[known].connections.push(name.clone());
            return Ok(known);
        }
        let options = self.settings.database(name);
        if !options.environment_sql.trim().is_empty() || self.platform == Platform::Dbt && options.as_written {
            return super::refuse(format!("environment-sql or as-written, on the connection {name},"));
        }
        let open = match &binding {
            // The first run creates it.
            Some(binding) if binding.is_embedded() => binding.open(false, Vec::new()).ok(),
            Some(binding) => Some(binding.open(false, Vec::new())?),
            None => None,
        };
        let engine = if self.platform == Platform::Dbt {
            Some(Engine::Postgres)
        } else {
            binding.as_ref().and_then(Binding::rewrites_for)
        };
        let (tables, attached, platform) = (Vec::new(), BTreeSet::new(), self.platform);
        self.all.push(Database { connections: vec![name.clone()], binding, engine, tables, attached, open, platform });
        Ok(self.all.len() - 1)
    }

    /// How SQL names a table.
    pub fn spell(&mut self, database: usize, table: &TableDefinition) -> Result<String> {
        let schema =
            table.schema.as_deref().filter(|it| self.all[database].engine.is_none() || !it.eq_ignore_ascii_case("dbo"));
        let (spelled, _) = self.all[database].table(schema, &table.name, true)?;
        Ok(self.with_sources(database, &spelled))
    }

    fn with_sources(&self, database: usize, text: &str) -> String {
        static TABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"pctable(\d+)x").expect("a valid pattern"));
        let source = |found: &regex::Captures| {
            let table = &self.all[database].tables[found[1].parse::<usize>().expect("digits")];
            format!("{{{{ source('{}', {}) }}}}", table.source, names::quoted(&table.definition.name.to_lowercase()))
        };
        TABLE.replace_all(text, source).into_owned()
    }

    /// The statements that do what `text` does, with `session`'s parameters in them.
    pub fn rewrite(&mut self, connection: &Connection, text: &str, session: &str) -> Result<Rewritten> {
        super::check_secret(text, "SQL")?;
        let (database, dialect) = (self.of(connection)?, connection.dialect);
        let engine = self.all[database].engine;
        let rewritten = sql::rewrite_fully(
            text,
            &[],
            dialect,
            engine.unwrap_or(Engine::Postgres),
            *STAND_IN,
            &mut self.all[database],
        );
        let mut rewritten = match engine {
            Some(_) => rewritten?,
            None => {
                Rewritten { statements: vec![text.into()], results: rewritten.map(|it| it.results).unwrap_or_default() }
            }
        };
        for statement in &mut rewritten.statements {
            if engine == Some(Engine::Sqlite) {
                self.note_functions(statement)?;
            }
            *statement = self.with_sources(
                database,
                &self.with_parameters(
                    &sql::laid_out(statement),
                    dialect == Dialect::Oracle && engine.is_some(),
                    session,
                ),
            );
        }
        Ok(rewritten)
    }

    fn with_parameters(&self, text: &str, empty_is_null: bool, session: &str) -> String {
        let hole = |name: &str, form: &str| match self.platform {
            Platform::Spark => format!("{{{name}:{form}}}"),
            Platform::Dbt => format!("{{{{ pasted('{session}', {}, '{form}') }}}}", names::quoted(name)),
        };
        sql::replace_pieces(text, |piece, is_literal| {
            let clocks = [("'%F 00:00:00'", "today"), ("'%F %T'", "second"), ("'%F %T%.f'", "moment")];
            if let Some((_, form)) = clocks.iter().find(|(format, _)| STAND_IN.format(format).to_string() == piece) {
                return format!("'{}'", hole(super::scalar::CLOCK, form));
            }
            let piece = match self.platform {
                // DuckDB's plain numeric has three decimals.
                Platform::Dbt if !is_literal => {
                    piece.replace('{', "{{ '{' }}").replace("AS numeric)", "AS {{ any_number() }})")
                }
                Platform::Dbt => piece.replace('{', "{{ '{' }}"),
                Platform::Spark => piece.into(),
            };
            let pasted = plan::marked(&piece, |name| hole(name, if is_literal { "text" } else { "number" }));
            if empty_is_null && plan::marked(&piece, |_| String::new()) == "''" && pasted != piece {
                format!("NULLIF({pasted}, '')")
            } else {
                pasted
            }
        })
    }

    fn note_functions(&mut self, statement: &str) -> Result<()> {
        static CODE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\bpc\('((?:[^']|'')*)'").expect("a valid pattern"));
        for found in CODE.captures_iter(statement) {
            let code = found[1].replace("''", "'");
            let (expr, argument) = (database::compile_function(&code)?, |port: usize| {
                format!("{}({})", ["date", "number", "text"][port % 3], port / 3)
            });
            let text = python::expression(&expr, &mut |it| {
                Ok(if let Op::Port(port) = it.op { Some(format!("given.{}", argument(port))) } else { None })
            })?;
            self.functions.insert(code, text);
        }
        Ok(())
    }
}

/// Whether a literal holds a line break, after which no indentation may be added. Only an export's own SQL can have one.
pub fn spans_lines(text: &str) -> bool {
    let mut spans = false;
    sql::replace_pieces(&text.replace("\\'", ""), |piece, is_literal| {
        spans |= is_literal && piece.contains('\n');
        String::new()
    });
    spans
}
