//! A PySpark project: a module for each mapping, `main.py` for the workflow, and the package `powercenter`.

mod files;
mod mapping;

use std::collections::{BTreeMap, HashSet};

use super::code::{self, Code, call, dictionary, string, strings};
use super::databases::Database;
use super::driver::Driver;
use super::lower::Session;
use super::{Translator, names, scaffold};
use crate::sql::Engine;

const RUNTIME: [(&str, &str); 5] = [
    ("session", include_str!("runtime/spark/session.py")),
    ("files", include_str!("runtime/spark/files.py")),
    ("mainframe", include_str!("runtime/spark/mainframe.py")),
    ("databases", include_str!("runtime/spark/databases.py")),
    ("sqlite", include_str!("runtime/spark/sqlite.py")),
];

pub fn project(job: &mut Translator<'_>, sessions: &[Session], driver: &Driver) -> BTreeMap<String, String> {
    let mut files = scaffold::files(driver, include_str!("runtime/spark/README.md"), "\"pyspark[sql]>=4.1\"");
    files.extend(RUNTIME.map(|(name, text)| (format!("powercenter/{name}.py"), text.into())));
    files
        .insert("mappings/__init__.py".into(), "\"\"\"A module for each mapping, as a session runs it.\"\"\"\n".into());
    let (mut taken, mut modules, mut all) = (HashSet::new(), Vec::new(), String::new());
    for session in sessions {
        let (name, text) = (names::unique(&names::plain(&session.mapping), &mut taken), mapping::module(job, session));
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
