//! `offcenter lineage`: traces each target column to source columns.

use clap::ValueEnum;

use super::Status;
use super::output::{message, print};
use super::plan::Selection;
use crate::lineage::{self, Column, views};
use crate::plan::normal::{self, draw};
use crate::repository::ObjectKind;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Only what this can change, through any number of mappings: COLUMN, TABLE.COLUMN, INSTANCE.PORT or $$PARAMETER
    #[arg(long, value_name = "COLUMN")]
    from: Option<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Dot,
    /// One event for each mapping, a line each
    Openlineage,
}

/// The way to the selected object may lead through any other.
fn reached(selection: Selection, name: &str) -> anyhow::Result<(Vec<Column>, Status)> {
    let is_narrowed = selection.is_narrowed();
    let (selected, all, status) =
        selection.plans_and(|repository| is_narrowed.then(|| normal::everything(repository)))?;
    let Some(mut all) = all else { return Ok((lineage::reached_from(&selected, name)?, status)) };
    let has = |plans: &[normal::Normal], kind, folder: &str, name: &str| {
        plans.iter().any(|it| it.kind == kind && it.folder == folder && it.name == name)
    };
    // Of sessions that agree, the first is given.
    all.sort_by_key(|it| !has(&selected, it.kind, &it.folder, &it.name));
    let mut columns = lineage::reached_from(&all, name)?;
    columns.retain(|column| match &selected[..] {
        // A session may run a mapping of another folder.
        [only] if only.kind == ObjectKind::Mapping => {
            only.name == column.mapping
                && (only.folder == column.folder || !has(&all, only.kind, &column.folder, &only.name))
        }
        _ => column.session.as_ref().is_some_and(|it| has(&selected, ObjectKind::Session, &column.folder, it)),
    });
    Ok((columns, status))
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    let (columns, status) = match &arguments.from {
        Some(name) => reached(arguments.selection, name)?,
        None => arguments.selection.plans().map(|(plans, status)| (lineage::columns(&plans), status))?,
    };
    if columns.is_empty() {
        message(arguments.from.map_or("the exports hold no mapping with a target".into(), |name| {
            format!("{name} changes no target column")
        }));
    }
    print(match arguments.format {
        Format::Text => views::text(&columns),
        Format::Json => format!("{:#}\n", serde_json::json!({"version": 1, "columns": columns})),
        Format::Dot => draw::dot(&[views::picture(&columns)]),
        Format::Openlineage => views::open_lineage(&columns, &chrono::Utc::now().to_rfc3339()),
    })?;
    Ok(status)
}
