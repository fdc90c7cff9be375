//! A PySpark project: a module for each mapping, `main.py` for the workflow, and the package `powercenter`.

use std::collections::{BTreeMap, HashSet};

use super::code::{self, Code, call, dictionary, flag, list, query, string, strings};
use super::databases::Database;
use super::driver::{self, Driver};
use super::lower::{FileOutput, Input, Location, Pipeline, Session};
use super::relational::{Printed, Text};
use super::{Translator, names, python};
use crate::connect::{CodePage, database, flat_file};
use crate::plan::{self, Field, Storage, Structure};
use crate::settings::{FileFormat, Header, Layout};
use crate::sql::{self, Engine};
use crate::value::{PortType, Type};

const RUNTIME: [(&str, &str); 7] = [
    ("functions", python::FUNCTIONS),
    ("workflow", driver::RUNTIME),
    ("session", include_str!("runtime/spark/session.py")),
    ("files", include_str!("runtime/spark/files.py")),
    ("mainframe", include_str!("runtime/spark/mainframe.py")),
    ("databases", include_str!("runtime/spark/databases.py")),
    ("sqlite", include_str!("runtime/spark/sqlite.py")),
];

/// The files that both kinds of project have.
pub fn common_files(driver: &Driver, readme: &str, dependencies: &str) -> BTreeMap<String, String> {
    let project = format!(
        "[project]\nname = \"{}\"\nversion = \"1.0\"\nrequires-python = \">=3.11\"\ndependencies = [{dependencies}]\n\n[tool.ruff]\nline-length = 120\n",
        names::plain(&driver.name).trim_end_matches('_')
    );
    let package = "\"\"\"What this project needs of PowerCenter's behaviour.\"\"\"\n";
    let readme = format!("# {}\n\n{readme}", names::remark(&driver.name));
    [
        ("README.md", readme),
        ("pyproject.toml", project),
        (".gitignore", "__pycache__/\nlogs/\ntarget/\npowercenter_state.json\n".into()),
        ("powercenter/__init__.py", package.into()),
    ]
    .map(|(name, text)| (name.into(), text))
    .into()
}

pub fn project(job: &mut Translator<'_>, sessions: &[Session], driver: &Driver) -> BTreeMap<String, String> {
    let mut files = common_files(driver, include_str!("runtime/spark/README.md"), "\"pyspark[sql]>=4.1\"");
    files.extend(RUNTIME.map(|(name, text)| (format!("powercenter/{name}.py"), text.into())));
    files
        .insert("mappings/__init__.py".into(), "\"\"\"A module for each mapping, as a session runs it.\"\"\"\n".into());
    let (mut taken, mut modules, mut all) = (HashSet::new(), Vec::new(), String::new());
    for session in sessions {
        let (name, text) = (
            names::unique(&names::plain(&session.mapping), &mut taken),
            Module { job, session, functions: String::new() }.text(),
        );
        all += &text;
        files.insert(format!("mappings/{name}.py"), text);
        modules.push((&session.key, name));
    }
    let routines = job.scalars.library.routines(&all, "spark");
    files.insert(
        "routines.sql".into(),
        "-- PowerCenter's functions.\n\n".to_owned()
            + &routines.iter().map(|it| format!("{};\n\n", it.definition)).collect::<String>(),
    );

    let connections = job.databases.all.iter().map(|it| (&it.connections[0], connection(job, it)));
    let definitions = [
        dictionary(modules.iter().map(|(key, name)| (key, name.into()))).after("SESSIONS = ").lines(0),
        dictionary(connections).after("CONNECTIONS: dict[str, Connection] = ").lines(0),
    ];
    let mut imports = vec![code::import("mappings", modules.iter().map(|it| it.1.as_str()))];
    imports.retain(|_| !modules.is_empty());
    imports.extend(["from powercenter import session".into(), "from powercenter.databases import Connection".into()]);
    let start = call(
        "session.main",
        ["WORKFLOW", "SESSIONS", "CONNECTIONS", "Path(__file__).parent", "arguments"].map(Code::from),
    );
    files.insert("main.py".into(), driver.main(&imports, &definitions.concat(), start));
    files
}

/// Only a file's name is written down, since a server's URL may hold a password.
fn connection(job: &Translator<'_>, database: &Database) -> Code {
    let file = database.binding.as_ref().and_then(|it| it.file());
    let engine = match database.engine {
        _ if database.binding.as_ref().is_some_and(|it| it.is_embedded()) => "sqlite",
        Some(Engine::Postgres) => "postgres",
        _ => "original",
    };
    let url = file.map_or(String::new(), |file| format!("sqlite:{}", job.relative(file).display()));
    let schema = job.runner.environment.settings.database(&database.connections[0]).schema.filter(|_| file.is_none());
    let functions = job
        .databases
        .functions
        .iter()
        .filter(|_| engine == "sqlite")
        .map(|(code, text)| (code, code::parsed(&format!("lambda given: {text}"))));
    let options = [
        string(&url).named("url"),
        string(&schema.unwrap_or_default()).named("schema"),
        strings(&database.attached).named("attached"),
        dictionary(functions).named("functions"),
    ];
    call(
        "Connection",
        [strings(&database.connections), string(engine)].into_iter().chain(options.into_iter().flatten()),
    )
}

fn path(path: &std::path::Path) -> Code {
    string(&plan::marked(&path.to_string_lossy(), |name| format!("{{{name}:name}}")))
}

fn field(name: &str, ty: PortType, field: &Field, format: &FileFormat, place: usize) -> Code {
    let signed = |signed| if signed { "signed " } else { "" };
    let kind = match (field.storage, ty.datatype) {
        _ if field.is_file_name => "file".into(),
        (Storage::Zoned { signed: true, leading_sign: true }, _) => "leading zoned".into(),
        (Storage::Zoned { signed: it, .. }, _) => format!("{}zoned", signed(it)),
        (Storage::Packed { signed: it }, _) => format!("{}packed", signed(it)),
        (Storage::Binary { signed: it }, _) => format!("{}binary", signed(it)),
        (_, Type::String) => "text".into(),
        (_, Type::Date) => "date".into(),
        _ => "number".to_owned(),
    };
    let (at, width) = if format.layout == Layout::Fixed { (field.offset, field.width) } else { (place, 0) };
    let scale = if field.storage == Storage::Text { 0 } else { ty.scale as usize };
    let numbers =
        [("at", at), ("width", width), ("scale", scale)].into_iter().filter_map(|(name, n)| Code::from(n).named(name));
    call("Field", [string(name)].into_iter().chain((kind != "text").then(|| string(&kind))).chain(numbers))
}

/// A Lookup's file is read by a step of its cache.
fn file_instance(step: &Printed) -> &str {
    step.instance.trim_end_matches(" cache")
}

struct Module<'m, 't> {
    job: &'m mut Translator<'t>,
    session: &'m Session,
    /// Those of its recurrences.
    functions: String,
}

impl Module<'_, '_> {
    fn text(mut self) -> String {
        let session = self.session;
        let mut body = String::new();
        if !session.refusals.is_empty() {
            body +=
                &call("raise NotImplementedError", [strings(session.refusals.iter().map(|it| &it.message))]).lines(1);
        }
        body += &session.pipelines.iter().map(|it| self.pipeline(it)).collect::<Vec<_>>().join("\n");
        let values = [
            ("given", &session.given),
            ("defaults", &session.arguments.open),
            ("fixed", &session.arguments.fixed),
            ("saved", &session.saved),
        ];
        let parameters = call(
            "PARAMETERS = Parameters",
            values.into_iter().filter_map(|(name, values)| code::texts(values).named(name)),
        )
        .lines(0);
        let steps = session.pipelines.iter().flat_map(|it| it.steps.iter().map(move |step| (it, step)));
        let sources = steps.filter_map(|(pipeline, step)| match step.text {
            Text::Read(input, _) if matches!(pipeline.inputs[input], Input::File(..)) => Some(file_instance(step)),
            _ => None,
        });
        let targets = session.pipelines.iter().flat_map(|it| &it.files).map(|it| it.instance.as_str());
        let files = [("SOURCES = ", sources.collect::<Vec<_>>()), ("TARGETS = ", targets.collect())];
        let files =
            files.into_iter().filter(|it| !it.1.is_empty()).map(|(name, all)| strings(all).after(name).lines(0));
        let parameters = files.collect::<String>() + &parameters;
        let used = |module: &str, names: &[&str]| {
            let names: Vec<_> = names
                .iter()
                .copied()
                .filter(|name| [" ", "[", "("].iter().any(|it| body.contains(&format!("{it}{name}("))))
                .collect();
            (!names.is_empty()).then(|| format!("from powercenter.{module} import {}\n", names.join(", ")))
        };
        let imports = [
            (!self.functions.is_empty()).then(|| "from pyspark.sql import Row\n\n".to_owned()),
            (self.functions.contains("pc.") || body.contains("\": pc.date("))
                .then(|| "from powercenter import functions as pc\n".into()),
            used("databases", &["Change"]),
            used("files", &["Delimited", "Field", "Fixed", "Source", "Target"]),
            Some(format!(
                "from powercenter.session import Parameters, {}Session\n",
                if self.functions.is_empty() { "" } else { "Ports, " }
            )),
        ];
        let [mapping, name] = [&session.mapping, &session.name].map(|it| names::remark(it));
        let title = if mapping == name {
            format!("The mapping {mapping}.")
        } else {
            format!("The mapping {mapping}, as the session {name} runs it.")
        };
        format!(
            "\"\"\"{title}\"\"\"\n\n{}\n{parameters}\n\n{}def run(session: Session) -> None:\n{body}",
            imports.into_iter().flatten().collect::<String>(),
            self.functions
        )
    }

    fn database(&self, number: usize) -> Code {
        string(&self.job.databases.all[number].connections[0])
    }

    fn pipeline(&mut self, pipeline: &Pipeline) -> String {
        let name = |step| string(&pipeline.steps.iter().find(|it| it.id == step).expect("an output").name);
        let may_fail = flag("may_fail", self.session.continues_on_sql_error);
        let execute = |this: &Self, (database, text): &(usize, String)| {
            call("session.execute", [this.database(*database), query(text)].into_iter().chain(may_fail.clone()))
                .lines(1)
        };
        let mut text = String::new();
        for load in &pipeline.loads {
            let engine = self.job.databases.all[load.database].engine;
            let spell = |name: &str| {
                sql::quoted(&if engine == Some(Engine::Postgres) { name.to_lowercase() } else { name.into() })
            };
            let statement =
                database::create_statement(&load.spelled, &load.definition.columns, database::declared, spell);
            text += &call(
                "session.create",
                [self.database(load.database), string(&load.spelled), query(&super::dbt::a_column_a_line(&statement))],
            )
            .lines(1);
        }
        text.extend(pipeline.before.iter().map(|it| execute(self, it)));
        text.extend(pipeline.truncates.iter().map(|(database, table)| {
            call("session.execute", [self.database(*database), string(&format!("DELETE FROM {table}"))]).lines(1)
        }));
        text.extend(pipeline.steps.iter().map(|step| self.step(step, pipeline)).collect::<Vec<_>>());
        text.extend(pipeline.results.map(|step| call("session.take_results", [name(step)]).lines(1)));
        text.extend(pipeline.files.iter().map(|file| self.write_file(name(file.step), file).lines(1)));
        for load in &pipeline.loads {
            let change = |it: &super::lower::Change| {
                call(
                    "Change",
                    [string(&it.label), string(it.action), strings(&it.columns)]
                        .into_iter()
                        .chain(strings(&it.keys).named("keys")),
                )
            };
            let arguments = [
                name(load.step),
                self.database(load.database),
                string(&load.spelled),
                list(load.changes.iter().map(change)),
            ];
            text += &call("session.load", arguments.into_iter().chain(flag("strict", load.is_strict))).lines(1);
        }
        text.extend((!pipeline.loads.is_empty()).then_some("    session.commit()\n"));
        text + &pipeline.after.iter().map(|it| execute(self, it)).collect::<String>()
    }

    fn step(&mut self, step: &Printed, pipeline: &Pipeline) -> String {
        let readers = pipeline.steps.iter().flat_map(|it| &it.inputs).filter(|&&input| input == step.id).count();
        let (name, shared) = (string(&step.name), flag("shared", readers > 1));
        let code = match &step.text {
            Text::Sql(text) => call("session.step", [name, query(text)].into_iter().chain(shared)),
            Text::Read(input, columns) => match &pipeline.inputs[*input] {
                Input::Query(database, text, loose) => call(
                    "session.query",
                    [name, self.database(*database), query(text), strings(columns.iter().map(|it| &it.0))]
                        .into_iter()
                        .chain(strings(loose.iter().map(|&place| &columns[place].0)).named("strings"))
                        .chain(shared),
                ),
                Input::File(location, source, fields) => {
                    let source_code = match location {
                        Location::File(file) => call("Source", [path(file)]),
                        Location::List(file) => call("Source", [path(file), "is_list=True".into()]),
                        Location::Matches(directory, pattern) => {
                            call("Source", [path(directory), string(pattern).after("pattern=")])
                        }
                    };
                    let place = |field: usize| source.fields[..field].iter().filter(|it| !it.is_file_name).count();
                    let own = fields.iter().zip(&columns[1..]).filter(|(_, column)| column.1);
                    let own = own
                        .map(|(&(at, ty), (name, _))| field(name, ty, &source.fields[at], &source.format, place(at)));
                    let (layout, order) = (
                        self.layout(&source.format, &source.fields, &source.structure, None),
                        call("Field", [string(&columns[0].0)]),
                    );
                    let instance = string(file_instance(step));
                    call(
                        "session.read_file",
                        [name, instance, source_code, layout, list([order].into_iter().chain(own))],
                    )
                }
                Input::Relation(..) => unreachable!("only dbt reads one"),
            },
            Text::Python { position, start, body, columns, failed } => {
                let function = format!("advance_{}", step.name);
                let body: String = body.iter().map(|(port, value)| code::parsed(value).after(port).lines(1)).collect();
                self.functions += &format!("def {function}(row: Row, ports: Ports) -> None:\n{body}\n\n");
                let added: String = columns.iter().map(|(name, ty)| format!("{name} {ty}, ")).collect();
                let (source, start) = (
                    pipeline.steps.iter().find(|it| it.id == step.inputs[0]).expect("an input"),
                    Code::Group("{".into(), start.iter().map(Code::from).collect(), "}"),
                );
                call(
                    "session.recurrence",
                    [
                        name,
                        string(&source.name),
                        string(position),
                        start,
                        function.into(),
                        string(&format!("{added}{failed} boolean")),
                    ],
                )
            }
        };
        step.remark.iter().map(|remark| format!("    # {remark}\n")).collect::<String>() + &code.lines(1)
    }

    /// `as_needed` is `None` for a source, and says of a target whether it quotes as RFC 4180 does.
    fn layout(&self, format: &FileFormat, fields: &[Field], structure: &Structure, as_needed: Option<bool>) -> Code {
        let (service, is_mainframe) =
            (&self.job.runner.environment.settings.service, *structure == Structure::Mainframe);
        let (code_page, line_end) =
            (CodePage::named(&format.code_page).expect("checked"), flat_file::line_end(format, service));
        let character = |name: &str, it: Option<char>| it.and_then(|it| string(&it.to_string()).named(name));
        let stored = || fields.iter().filter(|it| !it.is_file_name);
        let has_lines = as_needed.is_some() || !stored().any(|it| it.storage.is_binary());
        let common = [
            (code_page.standard_name() != "UTF-8").then(|| string(code_page.standard_name()).after("encoding=")),
            Code::from(format.skip_rows).named("skip_rows").filter(|_| as_needed.is_none()),
            (line_end != "\n" || !has_lines).then(|| string(if has_lines { &line_end } else { "" }).after("line_end=")),
            flag("nul_ends_text", as_needed.is_none() && (format.truncate_string_null || is_mainframe)),
        ];
        if format.layout == Layout::Fixed {
            let own = [
                Code::from(stored().map(|it| it.offset + it.width).max().unwrap_or(0)).named("width"),
                (format.pad_bytes != 1).then(|| format!("bytes_between={}", format.pad_bytes).into()),
                flag("line_sequential", format.line_sequential),
                character("null", flat_file::null_character(format, &code_page)),
                flag("repeats_null", format.repeat_null_character),
                flag("strips_blanks", format.strip_trailing_blanks),
                flag("is_mainframe", is_mainframe),
            ];
            return call("Fixed", own.into_iter().chain(common).flatten());
        }
        let all =
            as_needed.map_or_else(|| flat_file::source_delimiters(format, &code_page), |_| format.delimiters.clone());
        let delimiters = if format.delimiters_as_and { vec![all] } else { all.chars().map(String::from).collect() };
        let own = [
            (delimiters != [","]).then(|| strings(delimiters).after("delimiters=")),
            flag("several_as_one", format.consecutive_delimiters_as_one && as_needed.is_none()),
            character("quote", format.quote),
            character("escape", if as_needed == Some(true) { Some('"') } else { format.escape }),
            flag("keeps_escape", format.keep_escape && format.escape.is_some()),
            flag("has_one_column", as_needed.is_none() && stored().count() == 1),
            flag("quotes_as_needed", as_needed == Some(true)),
        ];
        call("Delimited", own.into_iter().chain(common).flatten())
    }

    fn write_file(&self, step: Code, file: &FileOutput) -> Code {
        let (target, fields): (_, Vec<Field>) =
            (&file.target, file.columns.iter().map(|it| it.field.clone()).collect());
        let options = [
            string(&file.header).named("header").filter(|_| target.header == Header::Names),
            flag("appends", target.append),
            string(file.order.as_deref().unwrap_or_default()).named("order"),
            flag("is_named", file.is_named),
        ];
        let columns = list(file.columns.iter().map(|it| field(&it.name, it.ty, &it.field, &target.format, 0)));
        let described = call("Target", [path(&file.path), columns].into_iter().chain(options.into_iter().flatten()));
        call(
            "session.write_file",
            [
                step,
                string(&file.instance),
                described,
                self.layout(&target.format, &fields, &target.structure, Some(target.table_as_csv)),
            ],
        )
    }
}
