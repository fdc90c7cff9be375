//! A session's models, and the hooks and macros that go with them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;

use super::{Project, column, declared, key_tests, nested};
use crate::translate::code::Code;
use crate::translate::lower::{Input, Load, Pipeline, Session};
use crate::translate::names::{self, quoted};
use crate::translate::relational::{Printed, StepId, Text};

impl Project<'_, '_> {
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

    pub(super) fn session(&mut self, session: &Session, is_driven: bool) {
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
        let change = |it: &crate::translate::lower::Change| {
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
                format!("{}\nfrom {relation}", crate::translate::relational::select_list(&items.collect::<Vec<_>>()))
            }
            Input::File(..) => unreachable!("only Spark reads one"),
        },
        Text::Python { .. } => unreachable!("only Spark runs Python"),
    };
    format!("{remark}{head} as (\n    {}\n)", nested(&body))
}
