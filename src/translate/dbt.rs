//! A dbt project. Each target is a model, and so is a step that several of them read.

mod models;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;

use super::code::{Code, call};
use super::driver::Driver;
use super::lower::{ROW_ORDER, Session};
use super::names::{self, quoted};
use super::scalar::indented;
use super::{Translator, databases, scaffold};
use crate::connect::database;
use crate::plan::TableColumn;
use crate::sql::a_column_a_line;
use crate::value::PortType;

const RUNTIME: [(&str, &str); 5] = [
    ("powercenter/runner.py", include_str!("runtime/dbt/runner.py")),
    ("macros/powercenter/adapters.sql", include_str!("runtime/dbt/adapters.sql")),
    ("macros/powercenter/loads.sql", include_str!("runtime/dbt/loads.sql")),
    ("macros/powercenter/parameters.sql", include_str!("runtime/dbt/parameters.sql")),
    ("profiles.yml", include_str!("runtime/dbt/profiles.yml")),
];

struct Project<'p, 't> {
    job: &'p mut Translator<'t>,
    files: BTreeMap<String, String>,
    /// The models that the next ones must wait for.
    previous: Vec<String>,
    /// How many loads each table of each database has.
    loads: HashMap<(usize, usize), usize>,
    /// The YAML of the present session's models.
    described: String,
}

fn nested(text: &str) -> String {
    if databases::spans_lines(text) { text.into() } else { indented(text) }
}

fn declared(ty: PortType) -> String {
    format!("{}({}{})", ty.datatype, ty.precision, if ty.scale > 0 { format!(",{}", ty.scale) } else { String::new() })
}

/// A column's entry in YAML. dbt would take Jinja in a description for code.
fn column(name: &str, description: &str, tests: &str, depth: usize) -> String {
    let (indent, name) = (" ".repeat(depth), name.to_lowercase());
    let quote = if names::exact(&name, '"') == name { String::new() } else { format!("{indent}  quote: true\n") };
    let tests = if tests.is_empty() { String::new() } else { format!("{indent}  data_tests: [{tests}]\n") };
    format!(
        "{indent}- name: {}\n{quote}{indent}  description: {}\n{tests}",
        quoted(&names::remark(&name)),
        quoted(&names::remark(description))
    )
}

fn key_tests(column: &TableColumn, all: &[TableColumn]) -> &'static str {
    match all.iter().filter(|it| it.key).count() {
        _ if !column.key => "",
        1 => "not_null, unique",
        _ => "not_null",
    }
}

pub fn project(job: &mut Translator<'_>, sessions: &[Session], driver: &Driver) -> BTreeMap<String, String> {
    let mut files = scaffold::files(
        driver,
        include_str!("runtime/dbt/README.md"),
        "\"dbt-core>=1.10\", \"dbt-duckdb\", \"dbt-postgres\"",
    );
    files.extend(RUNTIME.map(|(name, text)| (name.into(), text.into())));
    let mut project = Project { job, files, previous: Vec::new(), loads: HashMap::new(), described: String::new() };
    for load in sessions.iter().flat_map(|it| &it.pipelines).flat_map(|it| &it.loads) {
        *project.loads.entry((load.database, load.table)).or_default() += 1;
    }
    sessions.iter().for_each(|session| project.session(session, !driver.is_plain));
    let start = call("runner.main", ["WORKFLOW", "Path(__file__).parent", "arguments"].map(Code::from));
    let own = [
        ("main.py", driver.main(&["from powercenter import runner".into()], "", start)),
        ("models/sources.yml", project.sources()),
        ("macros/powercenter/functions.sql", project.functions()),
        ("macros/prepare.sql", project.prepare(driver)),
        ("dbt_project.yml", project.settings(sessions, driver)),
    ];
    project.files.extend(own.into_iter().filter(|it| !it.1.is_empty()).map(|(name, text)| (name.into(), text)));
    project.files
}

impl Project<'_, '_> {
    fn settings(&self, sessions: &[Session], driver: &Driver) -> String {
        let name = names::plain(&driver.name);
        let mut text = format!(
            "name: {name}\nprofile: powercenter\n\nflags:\n  send_anonymous_usage_stats: false\n\non-run-start: \"{{{{ prepare() }}}}\"\n\n\
             models:\n  {name}:\n    +materialized: table\n    +pre-hook: \"{{{{ find_functions() }}}}\"\n"
        );
        sessions.iter().for_each(|it| _ = write!(text, "    {}:\n      +tags: {0}\n", it.key));
        let sources: BTreeSet<&str> = self
            .job
            .databases
            .all
            .iter()
            .flat_map(|it| &it.tables)
            .map(|it| it.source.as_str())
            .chain(["files"])
            .collect();
        text += "\nvars:\n  # Where each connection's tables are, and the tables that stand for files.\n  schemas:\n";
        sources.iter().for_each(|source| _ = writeln!(text, "    {source}: {source}"));
        text += "  # Values for a run, which outrank all below: {\"$$NAME\": value}.\n  parameters: {}\n  sessions:\n";
        for session in sessions {
            let values = session.values();
            _ = writeln!(
                text,
                "    {}:{}",
                session.key,
                if values.iter().all(|it| it.1.is_empty()) { " {}" } else { "" }
            );
            for (name, values) in values.into_iter().filter(|it| !it.1.is_empty()) {
                _ = writeln!(text, "      {name}:");
                values
                    .iter()
                    .for_each(|(name, value)| _ = writeln!(text, "        {}: {}", quoted(name), quoted(value)));
            }
        }
        text
    }

    fn sources(&self) -> String {
        let mut sources: BTreeMap<&str, String> = BTreeMap::new();
        for databases::Table { definition, source, .. } in self.job.databases.all.iter().flat_map(|it| &it.tables) {
            let (text, name) = (sources.entry(source).or_default(), definition.name.to_lowercase());
            _ = write!(
                text,
                "      - name: {}\n{}",
                quoted(&names::remark(&name)),
                if definition.columns.is_empty() { "" } else { "        columns:\n" }
            );
            text.extend(
                definition
                    .columns
                    .iter()
                    .map(|it| column(&it.name, &declared(it.ty), key_tests(it, &definition.columns), 10)),
            );
        }
        for landing in &self.job.landings {
            let (text, about) = (
                sources.entry("files").or_default(),
                names::remark(&format!(
                    "The rows of the file that {} reads in {}.",
                    landing.instance, self.job.survey.sessions[landing.session].path
                )),
            );
            _ = write!(
                text,
                "      - name: {}\n        description: {}\n        columns:\n",
                landing.table,
                quoted(&about)
            );
            *text += &column(ROW_ORDER, "bigint, which ascends with the rows of the file", "", 10);
            text.extend(landing.columns.iter().map(|(_, name, ty)| column(name, ty, "", 10)));
        }
        let source = |(name, tables)| {
            format!("  - name: {name}\n    schema: \"{{{{ var('schemas')['{name}'] }}}}\"\n    tables:\n{tables}")
        };
        if sources.is_empty() {
            String::new()
        } else {
            format!("sources:\n{}", sources.into_iter().map(source).collect::<String>())
        }
    }

    /// A macro for each function, which creates it in the database, so that models can nest them as SQL.
    fn functions(&self) -> String {
        let used: String = self.files.iter().filter(|it| it.0.ends_with(".sql")).map(|it| it.1.as_str()).collect();
        let engines = ["duckdb", "postgres"].map(|engine| (engine, self.job.scalars.library.routines(&used, engine)));
        let (mut text, mut macros) = (
            "{# PowerCenter's functions. #}\n\n{% macro create_functions() %}\n".to_owned(),
            BTreeMap::<&str, String>::new(),
        );
        for (engine, routines) in &engines {
            _ = writeln!(text, "    {{% if target.type == '{engine}' %}}");
            for routine in routines {
                _ = writeln!(text, "        {{{{ create_{}() }}}}", routine.name);
                let definition = indented(&indented(&routine.definition));
                _ = write!(
                    macros.entry(&routine.name).or_default(),
                    "    {{% if target.type == '{engine}' %}}\n        {definition};\n    {{% endif %}}\n"
                );
            }
            text += "    {% endif %}\n";
        }
        text + "{% endmacro %}\n"
            + &macros
                .iter()
                .map(|(name, body)| format!("\n{{% macro create_{name}() %}}\n{body}{{% endmacro %}}\n"))
                .collect::<String>()
    }

    fn prepare(&self, driver: &Driver) -> String {
        let mut text = "{# What a run starts with: the functions, the saved values, and each target's table if it is missing. #}\n{% macro prepare() %}\n".to_owned();
        if !driver.is_plain || !driver.refusals.is_empty() {
            text += "    {% if execute and flags.WHICH in ('run', 'build') and not var('driven', false) %}\n        \
                     {{ exceptions.raise_compiler_error('This workflow has tasks or conditions that only main.py runs.') }}\n    {% endif %}\n";
        }
        text += "    create schema if not exists {{ target.schema }};\n    {% if target.type == 'postgres' %}{{ find_functions() }};{% endif %}\n    \
                 {{ create_functions() }}\n    create table if not exists {{ state_table() }} (name text, value text);\n    \
                 {{ advance_sequences() }}\n";
        for table in self.job.databases.all.iter().flat_map(|it| &it.tables).filter(|it| it.is_target) {
            let declare = |it: &TableColumn| match database::declared(it) {
                plain if plain == "DECIMAL" || plain.starts_with("DECIMAL") && it.ty.precision > 38 => {
                    "{{ any_number() }}".into()
                }
                other => other.replace("BLOB", "BYTEA"),
            };
            let statement =
                a_column_a_line(&database::create_statement("", &table.definition.columns, declare, |it| {
                    names::exact(it, '"').replace('{', "{{ '{' }}")
                }));
            let (source, columns) = (&table.source, indented(statement.trim_start_matches("CREATE TABLE  ")));
            _ = writeln!(
                text,
                "    {{% call create_if_missing(source('{source}', {})) %}}{columns}{{% endcall %}}",
                quoted(&table.definition.name.to_lowercase())
            );
        }
        text + "{% endmacro %}\n"
    }
}
