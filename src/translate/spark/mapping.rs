//! A session as a Python module, with a call for each step.

use super::files::{field, layout, path, write_file};
use crate::connect::database;
use crate::settings::Service;
use crate::sql::{self, Engine};
use crate::translate::code::{self, Code, call, flag, list, query, string, strings};
use crate::translate::lower::{self, Input, Location, Pipeline, Session};
use crate::translate::relational::{Printed, Text};
use crate::translate::{Translator, names};

pub fn module(job: &Translator<'_>, session: &Session) -> String {
    Module { job, session, functions: String::new() }.text()
}

/// A Lookup's file is read by a step of its cache.
fn file_instance(step: &Printed) -> &str {
    step.instance.trim_end_matches(" cache")
}

struct Module<'m, 't> {
    job: &'m Translator<'t>,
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
        let values = session.values();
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

    fn service(&self) -> &Service {
        &self.job.runner.environment.settings.service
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
                [self.database(load.database), string(&load.spelled), query(&sql::a_column_a_line(&statement))],
            )
            .lines(1);
        }
        text.extend(pipeline.before.iter().map(|it| execute(self, it)));
        text.extend(pipeline.truncates.iter().map(|(database, table)| {
            call("session.execute", [self.database(*database), string(&format!("DELETE FROM {table}"))]).lines(1)
        }));
        text.extend(pipeline.steps.iter().map(|step| self.step(step, pipeline)).collect::<Vec<_>>());
        text.extend(pipeline.results.map(|step| call("session.take_results", [name(step)]).lines(1)));
        text.extend(pipeline.files.iter().map(|file| write_file(self.service(), name(file.step), file).lines(1)));
        for load in &pipeline.loads {
            let change = |it: &lower::Change| {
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
                        layout(self.service(), &source.format, &source.fields, &source.structure, None),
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
}
