//! `offcenter audit`: writes an inventory and its findings as a page, a workbook and JSON.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Status;
use super::inputs::{self, Inputs};
use super::output::{Output, message};
use crate::audit::{self, Audit, page, workbook};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Where index.html, audit.xlsx and audit.json go
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Exits 1 if there is a finding of this severity or a higher one
    #[arg(long, value_name = "SEVERITY", value_parser = ["high", "medium", "low"])]
    fail_on: Option<String>,
    #[command(flatten)]
    output: Output,
}

fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let written = File::create(path).map_err(anyhow::Error::from).and_then(|file| {
        let mut file = BufWriter::with_capacity(1 << 18, file);
        fill(&mut file)?;
        Ok(file.flush()?)
    });
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn summary(audit: &Audit) -> String {
    let totals = audit.totals().map(|(label, count)| format!("{count:7}  {}\n", label.to_lowercase()));
    let rules = audit.rules.iter().filter(|it| it.findings > 0);
    totals.into_iter().chain(rules.map(|it| format!("{:14}  {}\n", it.findings, it.rule.code))).collect()
}

pub fn execute(Arguments { inputs, out, fail_on, output }: Arguments) -> anyhow::Result<Status> {
    let settings = inputs.settings()?;
    let (repository, unreadable) = inputs::load(&settings);
    if repository.documents.is_empty() && !unreadable.is_empty() {
        return Ok(Status::Unreadable);
    }
    let (audit, graphs) = &*Box::leak(Box::new(audit::audit(repository, unreadable, &settings)));
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    let texts = || {
        let json = serde_json::to_string(audit)?;
        write(&out.join("audit.json"), |file| Ok(writeln!(file, "{json}")?))?;
        write(&out.join("index.html"), |file| Ok(page::write(file, &json, graphs)?))
    };
    let sheets = || write(&out.join("audit.xlsx"), |file| Ok(file.write_all(&workbook::workbook(audit)?)?));
    let (texts, sheets) = rayon::join(texts, sheets);
    texts.and(sheets)?;
    output.report(audit, summary(audit))?;
    message(format_args!("open {}", out.join("index.html").display()));
    let fails = |least: String| {
        let tolerated = ["low", "medium", "high"].into_iter().take_while(|it| *it != least).collect::<Vec<_>>();
        audit.findings.iter().any(|it| !tolerated.contains(&it.severity.word()))
    };
    Ok(match audit.unreadable.is_empty() {
        false => Status::Unreadable,
        true if fail_on.is_some_and(fails) => Status::Failure,
        true => Status::Success,
    })
}
