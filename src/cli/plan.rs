//! `offcenter plan`: prints normalized plans.

use clap::ValueEnum;

use super::Status;
use super::inputs::{self, Inputs};
use super::output::print;
use crate::plan::normal::draw::{self, Picture};
use crate::plan::normal::{self, Normal, Subject};
use crate::repository::{ObjectKind, Repository};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// How to print the plans
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Dot,
    Mermaid,
    Svg,
}

/// The exports, and at most one object in them.
#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    inputs: Inputs,
    /// Only this workflow, with its sessions and worklets: NAME or FOLDER/NAME
    #[arg(long, value_name = "NAME", group = "object")]
    workflow: Option<String>,
    /// Only this session
    #[arg(long, value_name = "NAME", group = "object")]
    session: Option<String>,
    /// Only this mapping
    #[arg(long, value_name = "NAME", group = "object")]
    mapping: Option<String>,
}

impl Selection {
    pub fn is_narrowed(&self) -> bool {
        [&self.workflow, &self.session, &self.mapping].iter().any(|it| it.is_some())
    }

    /// The plans, and whether every export could be read.
    pub fn plans(self) -> anyhow::Result<(Vec<Normal<'static>>, Status)> {
        self.plans_and(|_| ()).map(|(plans, (), status)| (plans, status))
    }

    /// Also what `more` makes of all the exports.
    pub fn plans_and<T>(
        self,
        more: impl FnOnce(&'static Repository) -> T,
    ) -> anyhow::Result<(Vec<Normal<'static>>, T, Status)> {
        let (repository, unreadable) = inputs::load(&self.inputs.settings()?);
        let names = [
            (ObjectKind::Workflow, self.workflow),
            (ObjectKind::Session, self.session),
            (ObjectKind::Mapping, self.mapping),
        ];
        let plans = match names.into_iter().find_map(|(kind, name)| Some((kind, name?))) {
            Some((kind, name)) => Subject::named(repository, &name, Some(kind))?.plans(repository),
            None => normal::everything(repository),
        };
        Ok((plans, more(repository), if unreadable.is_empty() { Status::Success } else { Status::Unreadable }))
    }
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Status> {
    let (plans, status) = arguments.selection.plans()?;
    let pictures = || plans.iter().filter(|plan| !plan.nodes.is_empty()).map(Picture::of).collect::<Vec<_>>();
    print(match arguments.format {
        Format::Text => plans.iter().map(Normal::to_string).collect(),
        Format::Json => format!("{:#}\n", normal::json(&plans)),
        Format::Dot => draw::dot(&pictures()),
        Format::Mermaid => draw::mermaid(&pictures()),
        Format::Svg => draw::svg(&pictures()),
    })?;
    Ok(status)
}
