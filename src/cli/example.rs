//! `offcenter example`: writes out one of the samples that the binary carries.

use std::path::PathBuf;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use serde::Serialize;
use serde_json::json;

use super::Status;
use super::output::{self, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The example; with none, they are listed
    #[arg(value_parser = PossibleValuesParser::new(EXAMPLES.iter().map(|it| it.name)))]
    name: Option<String>,
    /// The new root, which must be empty or absent [default: NAME]
    #[arg(long, value_name = "DIR", requires = "name")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Example {
    name: &'static str,
    shows: &'static str,
    /// The arguments that try it, once it is in `DIR`.
    #[serde(skip)]
    command: &'static str,
    #[serde(skip)]
    files: &'static [(&'static str, &'static [u8])],
}

macro_rules! example {
    ($name:literal, $shows:literal, $command:literal, [$($file:literal),*]) => {
        Example {
            name: $name,
            shows: $shows,
            command: $command,
            files: &[$(($file, include_bytes!(concat!("../../samples/", $name, "/", $file)))),*],
        }
    };
}

const EXAMPLES: &[Example] = &[
    example!(
        "split-by-group",
        "a CSV split into a file for each group",
        "run --root DIR",
        [
            "SrcFiles/Infa_eMail.csv",
            "m_Example_FF_Tricks_1.XML",
            "offcenter.toml",
            "s_m_Example_FF_Tricks_1.XML",
            "wf_Example_FF_Tricks.XML"
        ]
    ),
    example!(
        "files-per-department",
        "a table split into files, which are then loaded back",
        "run --root DIR",
        ["SrcFiles/EMP.csv", "offcenter.toml", "wf_departments.xml"]
    ),
    example!(
        "transaction-control",
        "commits and rollbacks",
        "run --root DIR",
        ["SrcFiles/EMP.csv", "offcenter.toml", "wf_transactions.xml"]
    ),
    example!(
        "slowly-changing-dimension",
        "a type 2 dimension, loaded on two days",
        "run --root DIR",
        ["SrcFiles/monday.csv", "SrcFiles/tuesday.csv", "days.par", "offcenter.toml", "wf_dim_customer.xml"]
    ),
    example!(
        "looping-workflows",
        "two workflows that start each other through pmcmd",
        "run --root DIR",
        [
            "SrcFiles/FF_CONTROL.csv",
            "SrcFiles/test_schema1_DEPT.csv",
            "SrcFiles/test_schema1_EMP.csv",
            "SrcFiles/test_schema1_MANUFACTURERS.csv",
            "SrcFiles/test_schema2_DEPT.csv",
            "SrcFiles/test_schema2_EMP.csv",
            "SrcFiles/test_schema2_MANUFACTURERS.csv",
            "SrcFiles/test_schema3_DEPT.csv",
            "SrcFiles/test_schema3_EMP.csv",
            "SrcFiles/test_schema3_MANUFACTURERS.csv",
            "offcenter.toml",
            "wf_loop.xml"
        ]
    ),
    example!(
        "before-and-after",
        "two versions of one mapping",
        "diff DIR/before.xml DIR/after.xml",
        ["SrcFiles/orders.csv", "after.xml", "before.xml"]
    ),
];

pub fn execute(Arguments { name, out, output }: Arguments) -> anyhow::Result<Status> {
    let Some(example) = EXAMPLES.iter().find(|it| Some(it.name) == name.as_deref()) else {
        let text: String = EXAMPLES.iter().map(|it| format!("{:<27}{}\n", it.name, it.shows)).collect();
        return output.report(&json!({"examples": EXAMPLES}), text).map(|()| Status::Success);
    };
    let out = out.unwrap_or(example.name.into());
    output::ensure_empty(&out)?;
    for (name, bytes) in example.files {
        let path = out.join(name);
        let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, bytes));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let files: Vec<_> = example.files.iter().map(|it| it.0).collect();
    output.report(
        &json!({"root": out, "files": files}),
        format_args!("wrote {} files in {}\n", files.len(), out.display()),
    )?;
    output::message(format_args!("try it with: offcenter {}", example.command.replace("DIR", &out.to_string_lossy())));
    Ok(Status::Success)
}
