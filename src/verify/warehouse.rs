//! What dbt needs besides the project: its files as tables, and its models' rows as those of files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use petgraph::graph::DiGraph;
use serde_json::{Value as Json, json};

use crate::connect::database::{Binding, Receiver, converted};
use crate::connect::flat_file::{Kept, TargetColumn};
use crate::diagnostic::{Diagnostic, Result};
use crate::engine::{self, Environment};
use crate::expr::Column;
use crate::plan::{self, Link, Node, Plan, Port, TableColumn, TableDefinition, TableTarget, Transformation};
use crate::settings::Settings;
use crate::state::Store;
use crate::translate::{FileOutput, Landing, Project};
use crate::value::{PortType, Type, Value};

const FILES: &str = "the files of a dbt project";

/// A plan that only copies what one source or Lookup reads into a table.
fn landing_plan(plan: &Plan, landing: &Landing) -> Plan {
    let mut source = plan.graph[landing.node].clone();
    let ports: Vec<usize> = match source.transformation.clone() {
        Transformation::Lookup(lookup) => {
            source.transformation = Transformation::Source(lookup.source);
            lookup.columns
        }
        _ => (0..source.ports.len()).collect(),
    };
    source.ports = ports.iter().map(|&port| Port { default: None, group: 0, ..source.ports[port].clone() }).collect();
    let place = |port: usize| ports.iter().position(|&it| it == port).expect("a field's port");
    let column = |(port, name, _): &(usize, String, String)| {
        let ty = PortType {
            datatype: source.ports[place(*port)].ty.holds(plan.language.high_precision),
            precision: 0,
            scale: 6,
        };
        TableColumn { name: name.clone(), ty, unbounded: true, nullable: true, key: false }
    };
    let table = TableDefinition {
        schema: None,
        name: landing.table.clone(),
        columns: landing.columns.iter().map(column).collect(),
    };
    let port = |it: &TableColumn| Port {
        name: it.name.clone(),
        ty: it.ty,
        input: true,
        output: false,
        group: 0,
        formula: None,
        default: None,
    };
    let (ports, fields) = (table.columns.iter().map(port).collect(), vec![plan::Field::default(); table.columns.len()]);
    let reject_file = plan::FileName { directory: "$PMBadFileDir".into(), name: "landing.bad".into() };
    let target =
        plan::Target { writer: plan::Writer::Table(TableTarget::inserting(FILES, table)), fields, reject_file };
    let mut graph = DiGraph::new();
    let to = graph.add_node(Node {
        name: "landing".into(),
        ports,
        transformation: Transformation::Target(target),
        ..source.clone()
    });
    let from = graph.add_node(source);
    for (to_port, (port, ..)) in landing.columns.iter().enumerate() {
        graph.add_edge(
            from,
            to,
            Link { from_port: place(*port), to_port, unstored: false, conversion: Default::default() },
        );
    }
    let options = plan::SessionOptions { treat_source_rows_as: Some(Default::default()), ..Default::default() };
    Plan { graph, load_order: vec![to], options, variables: Vec::new(), ..plan.clone() }
}

/// Reads each file as a run would, into the SQLite database `file`. Gives the tables as the worker wants them.
pub fn land(project: &Project, settings: &Settings, file: &Path) -> Result<Vec<Json>> {
    let mut settings = Settings { keep_rows: None, ..settings.clone() };
    settings.connections.insert(FILES.into(), format!("sqlite:{}", file.display()));
    let environment = Environment::new(settings.clone(), Store::open_existing(&settings.root)?, Arc::new(|_, _| {}));
    let land = |landing: &Landing| {
        let report = engine::run(&landing_plan(&project.survey.sessions[landing.session].plan, landing), &environment);
        let types: Vec<_> = landing.columns.iter().map(|it| &it.2).collect();
        report.failure.map_or(Ok(json!({"source": "files", "name": landing.table, "file": file, "types": types})), Err)
    };
    project.landings.iter().map(land).collect()
}

pub fn tables(project: &Project) -> Vec<Json> {
    let of = |database: &crate::translate::Database| {
        let file = database.binding.as_ref().and_then(Binding::file).map(Path::to_owned).unwrap_or_default();
        let table = |it: &crate::translate::Table| {
            let beside = it
                .definition
                .schema
                .as_ref()
                .map(|schema| crate::settings::match_case(&file.with_file_name(format!("{schema}.db"))));
            let file = beside.filter(|it| it.is_file()).unwrap_or(file.clone());
            json!({"source": it.source, "name": it.definition.name, "file": file, "is_written": it.is_written})
        };
        database.tables.iter().map(table).collect::<Vec<_>>()
    };
    project.databases.iter().flat_map(of).collect()
}

struct Speller<'s> {
    output: &'s FileOutput,
    kept: Kept,
}

impl Receiver for Speller<'_> {
    fn columns(&mut self, _: Vec<String>) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, values: &[Value<'_>]) -> Result<()> {
        let arena = bumpalo::Bump::new();
        let typed = values.iter().zip(&self.output.columns).map(|(&value, column)| {
            let ty = if column.like.ty == Type::Null { Type::String } else { column.like.ty };
            converted(value, ty, &arena).map(|value| Column::constant(arena.alloc(value)))
        });
        let typed: Option<Vec<_>> = typed.collect();
        self.kept.write(
            &[0],
            &typed.ok_or_else(|| {
                Diagnostic::new("database-error", format!("{} holds a value of another type", self.output.model))
            })?,
        )
    }
}

/// Spells a model's rows, which the worker has left in the SQLite database `file`, as its target's file would.
pub fn spell(output: &FileOutput, file: &Path, settings: &Arc<Settings>, path: PathBuf) -> Result<()> {
    let column = |it: &crate::translate::FileColumn| TargetColumn {
        name: it.name.clone(),
        ty: it.ty,
        field: plan::Field { is_file_name: false, ..it.field.clone() },
    };
    let mut speller = Speller {
        output,
        kept: Kept::create(path, &output.target, &output.columns.iter().map(column).collect::<Vec<_>>())?,
    };
    let table = TableDefinition { schema: None, name: output.model.clone(), columns: Vec::new() };
    Binding::new(FILES, &format!("sqlite:{}", file.display()), settings)?
        .open(false, Vec::new())?
        .read_table(&table, &mut speller)
}
