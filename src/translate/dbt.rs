//! A dbt project. Each target is a model, and so is a step that several of them read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;

use super::code::{Code, call};
use super::driver::{self, Driver};
use super::lower::{Input, Load, Pipeline, ROW_ORDER, Session};
use super::names::{self, quoted};
use super::relational::{Printed, StepId, Text};
use super::scalar::indented;
use super::{Translator, databases, python, spark};
use crate::connect::database;
use crate::plan::TableColumn;
use crate::value::PortType;

const RUNTIME: [(&str, &str); 7] = [
    ("powercenter/functions.py", python::FUNCTIONS),
    ("powercenter/workflow.py", driver::RUNTIME),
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

pub fn a_column_a_line(create: &str) -> String {
    let (head, columns) = create.split_once(" (").unwrap_or_default();
    let (mut text, mut depth) = (format!("{head} (\n    "), 0);
    for piece in columns.strip_suffix(')').unwrap_or(columns).split_inclusive(", ") {
        depth += piece.matches('(').count() as i32 - piece.matches(')').count() as i32;
        text += &if depth == 0 && piece.ends_with(", ") { format!("{}\n    ", piece.trim_end()) } else { piece.into() };
    }
    text + "\n)"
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
    let mut files = spark::common_files(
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
            let values = [
                ("given", &session.given),
                ("defaults", &session.arguments.open),
                ("fixed", &session.arguments.fixed),
                ("saved", &session.saved),
            ];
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

    fn model(&mut self, session: &Session, name: &str, config: &[String], body: &str, waits_for: &[String]) {
        let config = match config {
            [] => String::new(),
            _ => format!("{{{{\n    config(\n        {},\n    )\n}}}}\n\n", config.join(",\n        ")),
        };
        let waits: String = waits_for
            .iter()
            .map(|it| format!("ref('{it}')"))
            .filter(|it| !body.contains(it))
            .map(|it| format!("-- depends_on: {{{{ {it} }}}}\n"))
            .collect();
        self.files.insert(
            format!("models/{}/{name}.sql", session.key),
            format!("{config}{waits}{}{body}\n", if waits.is_empty() { "" } else { "\n" }),
        );
    }

    /// A model that stands for statements, so that they have a place among the others.
    fn statements(&mut self, session: &Session, part: &str, statements: &[String]) {
        if statements.is_empty() {
            return;
        }
        let name = self.job.model_name(&session.key, part);
        let text = self.files.entry(format!("macros/sessions/{}.sql", session.key)).or_default();
        _ = write!(
            text,
            "{}{{% macro {name}() %}}\n    {}\n{{% endmacro %}}\n",
            if text.is_empty() { "" } else { "\n" },
            nested(&statements.join("\n"))
        );
        let previous = std::mem::replace(&mut self.previous, vec![name.clone()]);
        self.model(session, &name, &[format!("post_hook=\"{{{{ {name}() }}}}\"")], "select 1 as done", &previous);
    }

    fn session(&mut self, session: &Session, is_driven: bool) {
        let refusals = session
            .refusals
            .iter()
            .map(|it| format!("{{{{ exceptions.raise_compiler_error({}) if execute }}}}", quoted(&it.message)));
        let fixed = (!session.arguments.fixed.is_empty()).then(|| format!("{{{{ check_fixed('{}') }}}}", session.key));
        self.statements(session, "check", &refusals.chain(fixed).collect::<Vec<_>>());
        let mut results = Vec::new();
        for pipeline in &session.pipelines {
            let truncates = pipeline.truncates.iter().map(|(_, table)| format!("DELETE FROM {table};"));
            self.statements(
                session,
                "pre_sql",
                &pipeline.before.iter().map(|it| format!("{};", it.1)).chain(truncates).collect::<Vec<_>>(),
            );
            results.extend(self.pipeline(session, pipeline).map(|name| format!("ref('{name}')")));
            let draws = pipeline.results.is_some() && session.saved.keys().any(|it| !it.contains("$$"));
            self.statements(session, "sequences", draws.then(|| "{{ advance_sequences() }}".into()).as_slice());
            self.statements(
                session,
                "post_sql",
                &pipeline.after.iter().map(|it| format!("{};", it.1)).collect::<Vec<_>>(),
            );
        }
        let has_values = session.is_counted
            || session.saved.keys().any(|it| it.contains("$$"))
            || is_driven && session.arguments.open.len() + session.given.len() > 0;
        let finish =
            has_values.then(|| format!("{{{{ finish_session('{}', [{}]) }}}}", session.key, results.join(", ")));
        self.statements(session, "finish", finish.as_slice());
        if !self.described.is_empty() {
            self.files.insert(
                format!("models/{}/models.yml", session.key),
                format!("models:\n{}", std::mem::take(&mut self.described)),
            );
        }
    }

    /// Gives the name of its model of results. No table is changed before all that reads one has been built.
    fn pipeline(&mut self, session: &Session, pipeline: &Pipeline) -> Option<String> {
        let mut models: BTreeMap<StepId, String> =
            pipeline.files.iter().map(|it| (it.step, it.model.clone())).collect();
        models.extend(pipeline.results.map(|step| (step, self.job.model_name(&session.key, "results"))));
        for load in &pipeline.loads {
            let is_alone = pipeline.loads.len() == 1 && load.instances.len() == 1;
            let name = if is_alone { load.instances[0].0.clone() } else { format!("load {}", load.definition.name) };
            models.insert(load.step, self.job.model_name(&session.key, &name));
        }
        // Each step is in the one model that reads it, or else in its own.
        let mut homes: HashMap<StepId, BTreeSet<StepId>> = HashMap::new();
        for step in pipeline.steps.iter().rev() {
            let loads = |home: &StepId| {
                pipeline.loads.iter().any(|it| it.step == *home && (pipeline.loads.len() > 1 || it.instances.len() > 1))
            };
            let is_target = pipeline.loads.iter().flat_map(|it| &it.instances).any(|it| it.0 == step.instance)
                || !step.instance.ends_with(" changes");
            let readers = homes.get(&step.id).cloned().unwrap_or_default();
            if !models.contains_key(&step.id) && (readers.len() > 1 || is_target && readers.iter().any(loads)) {
                models.insert(step.id, self.job.model_name(&session.key, &step.name));
            }
            let home =
                if models.contains_key(&step.id) { step.id } else { *readers.first().expect("a step has a reader") };
            homes.insert(step.id, [home].into());
            step.inputs.iter().for_each(|&input| _ = homes.entry(input).or_default().insert(home));
        }
        let (is_load, before) =
            (|step: &StepId| pipeline.loads.iter().any(|it| it.step == *step), self.previous.clone());
        self.previous = models.iter().filter(|it| !is_load(it.0)).map(|it| it.1.clone()).collect();
        for (&output, name) in models.iter().filter(|it| !is_load(it.0)) {
            let body = self.query(session, pipeline, output, &homes, &models);
            let hook = (pipeline.results == Some(output))
                .then(|| format!("post_hook=\"{{{{ take_results('{}', this) }}}}\"", session.key));
            self.model(session, name, hook.as_slice(), &body, &before);
        }
        for load in &pipeline.loads {
            let (name, body) = (&models[&load.step], self.query(session, pipeline, load.step, &homes, &models));
            let (waits_for, config) =
                (std::mem::replace(&mut self.previous, vec![name.clone()]), self.load(load, name));
            self.model(session, name, &config, &body, if waits_for.is_empty() { &before } else { &waits_for });
        }
        for file in &pipeline.files {
            _ = write!(
                self.described,
                "  - name: {}\n    description: {}\n    columns:\n",
                file.model,
                quoted(&format!("The rows of the file target {}.", names::remark(&file.instance)))
            );
            for it in &file.columns {
                let about = it
                    .sender
                    .as_ref()
                    .map_or("No link feeds it.".into(), |sender| format!("{}, from {sender}.", declared(it.ty)));
                self.described +=
                    &column(&it.name, if it.field.is_file_name { "The FileName port." } else { &about }, "", 6);
            }
        }
        pipeline.results.map(|step| models[&step].clone())
    }

    /// A table's only load is an incremental model. dbt lets no second model have the table, so several use hooks.
    fn load(&mut self, load: &Load, name: &str) -> Vec<String> {
        let (table, is_only) =
            (&self.job.databases.all[load.database].tables[load.table], self.loads[&(load.database, load.table)] == 1);
        let (source, own) = (&table.source, table.definition.name.to_lowercase());
        let list = |names: &[String]| {
            format!("[{}]", names.iter().map(|it| quoted(&it.to_lowercase())).collect::<Vec<_>>().join(", "))
        };
        let change = |it: &super::lower::Change| {
            format!(
                "\n                {{'label': '{}', 'action': '{}', 'by': {}, 'columns': {}}},",
                it.label,
                it.action,
                list(&it.keys),
                list(&it.columns)
            )
        };
        let changes: String = load.changes.iter().map(change).collect();
        let Load { has_rounds, is_ordered, is_strict, .. } = load;
        let meta = format!(
            "meta={{\n            'changes': [{changes}\n            ],\n            'has_rounds': {has_rounds}, 'is_ordered': {is_ordered}, 'strict': {is_strict},\n        }}"
        );
        let about = format!(
            "{} {}.",
            if is_only { "The table" } else { "The changes to the table" },
            names::remark(&table.definition.name)
        );
        _ = write!(self.described, "  - name: {name}\n    description: {}\n    columns:\n", quoted(&about));
        for it in &load.definition.columns {
            let Some(sender) = load.senders.get(&it.name.to_lowercase()) else { continue };
            self.described += &column(
                &it.name,
                &format!("{}, from {sender}.", declared(it.ty)),
                if is_only { key_tests(it, &load.definition.columns) } else { "" },
                6,
            );
        }
        match is_only {
            true => {
                let config = ["materialized='incremental'", "incremental_strategy='powercenter'", "full_refresh=false"]
                    .map(String::from);
                config
                    .into_iter()
                    .chain([format!("schema=var('schemas')['{source}']"), format!("alias={}", quoted(&own)), meta])
                    .collect()
            }
            false => vec![
                format!(
                    "post_hook={}",
                    quoted(&format!("{{{{ apply_changes(this, source('{source}', {})) }}}}", quoted(&own)))
                ),
                meta,
            ],
        }
    }

    /// A CTE for each step of one model. Those of a mapplet are a macro.
    fn query(
        &mut self,
        session: &Session,
        pipeline: &Pipeline,
        output: StepId,
        homes: &HashMap<StepId, BTreeSet<StepId>>,
        models: &BTreeMap<StepId, String>,
    ) -> String {
        let own: Vec<&Printed> = pipeline.steps.iter().filter(|it| homes[&it.id].contains(&output)).collect();
        let others = pipeline.steps.iter().filter(|it| {
            it.id != output && models.contains_key(&it.id) && own.iter().any(|own| own.inputs.contains(&it.id))
        });
        let mut parts: Vec<String> = others
            .map(|it| format!("{} as (\n    select * from {{{{ ref('{}') }}}}\n)", it.name, models[&it.id]))
            .collect();
        let mapplet = |step: &Printed| step.instance.split_once('.').map(|it| it.0.to_owned());
        for run in own.chunk_by(|a, b| mapplet(a) == mapplet(b)) {
            let steps = run.iter().map(|step| cte(step, pipeline));
            let Some(mapplet) = mapplet(run[0]) else {
                parts.extend(steps);
                continue;
            };
            let (name, about) = (self.job.model_name(&session.key, &mapplet), names::remark(&mapplet));
            let steps = steps.collect::<Vec<_>>().join(",\n\n");
            self.files.insert(
                format!("macros/mapplets/{name}.sql"),
                format!("{{# The mapplet instance {about}. #}}\n{{% macro {name}() -%}}\n{steps}\n{{%- endmacro %}}\n"),
            );
            parts.push(format!("{{{{ {name}() }}}}"));
        }
        format!("with\n\n{}\n\nselect * from {}", parts.join(",\n\n"), own[own.len() - 1].name)
    }
}

fn cte(step: &Printed, pipeline: &Pipeline) -> String {
    let (mut head, remark) = (step.name.clone(), step.remark.iter().map(|it| format!("-- {it}\n")).collect::<String>());
    let body = match &step.text {
        Text::Sql(text) => text.clone(),
        Text::Read(input, columns) => match &pipeline.inputs[*input] {
            Input::Query(_, text, _) => {
                let names: Vec<Code> = columns.iter().map(|it| (&it.0).into()).collect();
                head = Code::Group(format!("{head} ("), names, ")").lines(0).trim_end().replace(",\n)", "\n)");
                text.clone()
            }
            Input::Relation(relation, own) => {
                let items = own
                    .iter()
                    .zip(columns)
                    .filter(|(_, column)| column.1)
                    .map(|(own, (name, _))| if own == name { own.clone() } else { format!("{own} as {name}") });
                format!("{}\nfrom {relation}", super::relational::select_list(&items.collect::<Vec<_>>()))
            }
            Input::File(..) => unreachable!("only Spark reads one"),
        },
        Text::Python { .. } => unreachable!("only Spark runs Python"),
    };
    format!("{remark}{head} as (\n    {}\n)", nested(&body))
}
