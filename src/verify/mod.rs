//! Runs a job natively and as a translation, each in a copy of one root, and compares all that they write.

mod outputs;
mod warehouse;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use outputs::Compared;
use serde_json::json;
pub use worker::{Worker, python};

use crate::diagnostic::{Diagnostic, Result};
use crate::engine::Environment;
use crate::plan::Job;
use crate::repository::Repository;
use crate::settings::Settings;
use crate::state::{Store, copy_tree};
use crate::translate::{self, Platform, Project};
use crate::workflow::{Order, Runner};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Same,
    /// Both runs stop at the job's own ABORT, and leave the same rows.
    BothAbort,
    /// The translation stops with an error where the native run does not.
    Fails,
    Differs,
    Refused,
    /// There is nothing to compare with.
    NativeFails,
}

#[derive(serde::Serialize)]
pub struct Verification {
    pub verdict: Verdict,
    /// The refusals, or why a run failed.
    pub causes: Vec<String>,
    pub outputs: Vec<Compared>,
}

pub struct Verifier {
    pub platform: Platform,
    pub master: Option<String>,
    /// The URL of a PostgreSQL server for dbt, in which schemas are made and dropped. Else it is DuckDB.
    pub warehouse: Option<String>,
    /// Where the translation's rows are kept.
    pub out: Option<PathBuf>,
    /// A job that is refused is run natively even so, to learn whether it runs at all.
    pub tries_refused: bool,
    pub worker: Option<Worker>,
}

/// The directories of one verification.
struct Scratch {
    /// Each run has this root in turn, since a path can end up in a row.
    root: PathBuf,
    native: PathBuf,
    project: PathBuf,
    /// The rows of the file targets: the native run's, and the translation's.
    kept: [PathBuf; 2],
}

fn concluded(verdict: Verdict, causes: impl IntoIterator<Item = impl ToString>) -> Result<Verification> {
    Ok(Verification { verdict, causes: causes.into_iter().map(|it| it.to_string()).collect(), outputs: Vec::new() })
}

fn runner(repository: &'static Repository, settings: Settings) -> Result<Runner> {
    let store = Store::open(&settings.root)?;
    Ok(Runner::new(repository, Environment::new(settings, store, Arc::new(|_, _| {}))))
}

impl Verifier {
    /// `base` is a root that binds nothing outside itself, and is left as it is. Of `given`, what decides results counts.
    pub fn verify(
        &mut self,
        repository: &'static Repository,
        job: &Job<'static>,
        base: &Path,
        given: &Settings,
    ) -> Result<Verification> {
        let directory = tempfile::tempdir()
            .map_err(|error| Diagnostic::io("create a directory in", &std::env::temp_dir(), &error))?;
        let path = |name: &str| directory.path().join(name);
        let scratch = Scratch {
            root: path("root"),
            native: path("native"),
            project: path("project"),
            kept: [path("native rows"), path("rows")],
        };
        copy_tree(base, &scratch.root)?;
        // It is gone by the time that anyone reads a message.
        let inside = format!("{}{}", scratch.root.display(), std::path::MAIN_SEPARATOR);
        let Settings { file_settings, replacements, parameters, threads, memory_limit, .. } = given.clone();
        let mut settings =
            Settings { file_settings, replacements, threads, memory_limit, ..Settings::load(&scratch.root)? };
        settings.parameters.overlay(&parameters);
        settings.now =
            Some(given.now.or(settings.now).unwrap_or_else(|| chrono::SubsecRound::trunc_subsecs(settings.clock(), 0)));

        let project = translate::translate(&runner(repository, settings.clone())?, job, self.platform)?;
        if !project.refusals.is_empty() && !self.tries_refused {
            return concluded(Verdict::Refused, project.refusals);
        }
        scratch
            .kept
            .iter()
            .try_for_each(|it| std::fs::create_dir(it).map_err(|error| Diagnostic::io("create", it, &error)))?;
        let native = Settings { keep_rows: Some(scratch.kept[0].clone()), ..settings.clone() };
        let failures: Vec<Diagnostic> = match runner(repository, native)?.run(job, Order::default(), |_, _| {}) {
            Ok(outcome) => {
                outcome.sessions.into_iter().filter_map(|it| it.report.failure).chain(outcome.failures).collect()
            }
            Err(problems)
                if project.refusals.is_empty()
                    || project.survey.sessions.iter().any(|it| !it.plan.problems.is_empty()) =>
            {
                return concluded(Verdict::NativeFails, problems);
            }
            Err(_) => Vec::new(),
        };
        if failures.iter().any(|it| !["aborted", "task-failed"].contains(&it.code)) {
            return concluded(Verdict::NativeFails, failures.iter().map(|it| it.to_string().replace(&inside, "")));
        } else if !project.refusals.is_empty() {
            return concluded(Verdict::Refused, project.refusals);
        }
        // After the native run, whose commands may have written the lists of its files.
        let landed = warehouse::land(&project, &settings, &path("files.db"))?;
        std::fs::rename(&scratch.root, &scratch.native)
            .map_err(|error| Diagnostic::io("rename", &scratch.root, &error))?;
        copy_tree(base, &scratch.root)?;
        let failure = self.run(&project, &scratch, &settings, landed)?.map(|cause| cause.replace(&inside, ""));
        let is_abort =
            |cause: &String| failures.iter().any(|it| it.code == "task-failed") || cause.contains("aborted: ");
        if let Some(cause) = failure.as_ref().filter(|cause| failures.is_empty() || !is_abort(cause)) {
            return concluded(Verdict::Fails, [cause]);
        }
        let outputs = self.compare(&project, &scratch, &Arc::new(settings))?;
        let verdict = match failure {
            _ if outputs.iter().any(|it| !it.same) => Verdict::Differs,
            Some(_) => Verdict::BothAbort,
            None if failures.is_empty() => Verdict::Same,
            None => Verdict::Differs,
        };
        Ok(Verification {
            outputs,
            ..concluded(
                verdict,
                failures.iter().map(|it| format!("the native run: {}", it.message.replace(&inside, ""))),
            )?
        })
    }

    fn run(
        &mut self,
        project: &Project,
        scratch: &Scratch,
        settings: &Settings,
        landed: Vec<serde_json::Value>,
    ) -> Result<Option<String>> {
        project.write(&scratch.project)?;
        let mut arguments = vec![
            format!("--root={}", scratch.root.display()),
            "--skip-commands".into(),
            format!("--now={}", settings.clock()),
        ];
        // Secrets are not written into a project.
        let bound = project.survey.sessions.iter().flat_map(|it| it.plan.parameters.iter());
        let secrets =
            bound.chain(settings.parameters.iter()).filter(|(name, _)| crate::settings::secrets::is_secret_name(name));
        arguments.extend(secrets.map(|(name, value)| format!("--param={name}={value}")));
        let mut request = json!({"project": scratch.project});
        if self.platform == Platform::Spark {
            arguments.extend([
                format!("--keep-rows={}", scratch.kept[1].display()),
                format!("--master={}", self.master.as_deref().unwrap_or("local[*]")),
            ]);
            // These suit a trial, and change no result.
            let quick = [
                "spark.ui.enabled=false",
                "spark.sql.shuffle.partitions=4",
                "spark.sql.codegen.wholeStage=false",
                "spark.log.level=OFF",
            ];
            let local = self.master.is_none().then_some("spark.driver.host=127.0.0.1");
            arguments.extend(quick.into_iter().chain(local).map(|it| format!("--conf={it}")));
        } else {
            let models: Vec<_> = project
                .sessions
                .iter()
                .flat_map(|it| &it.pipelines)
                .flat_map(|it| &it.files)
                .map(|it| &it.model)
                .collect();
            request["tables"] = [warehouse::tables(project), landed].concat().into();
            (request["models"], request["kept"], request["warehouse"]) =
                (json!(models), json!(scratch.project.join("models.db")), json!(self.warehouse));
        }
        request["arguments"] = arguments.into();
        let worker = match &mut self.worker {
            Some(worker) => worker,
            idle => idle.insert(Worker::start(self.platform, self.warehouse.is_some())?),
        };
        worker.run(&request)
    }
}
