//! Databases. The ignored tests need a server whose `public` schema they may empty; `.ci/steps/60-databases.sh` makes one.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use offcenter::internal::connect::{Binding, Database, spell};
use offcenter::internal::settings::{DatabaseOptions, Settings, parse_now};
use offcenter::internal::sql::Dialect;
use offcenter::internal::value::Value;

use crate::support::offcenter;

/// A new SQLite file, or the emptied server.
pub struct Scratch {
    url: String,
    /// The same database, but never through ODBC.
    native: String,
}

fn server() -> String {
    std::env::var("POSTGRES_URL").expect("POSTGRES_URL names a server")
}

fn rows(database: &mut Database, query: &str, dialect: Dialect) -> Result<Vec<String>, String> {
    let mut rows = Vec::new();
    let shown = |value: &Value<'_>| {
        let mut text = Vec::new();
        spell(&mut text, value);
        let text = if value.is_null() { "NULL".into() } else { String::from_utf8(text).unwrap() };
        // One database pads a fraction and the other does not.
        if text.contains('.') { text.parse::<f64>().map_or(text, |number| number.to_string()) } else { text }
    };
    let mut receive = |values: &[Value<'_>]| {
        rows.push(values.iter().map(shown).collect::<Vec<_>>().join(","));
        Ok(())
    };
    database.query(query, dialect, &mut receive).map_err(|problem| problem.to_string())?;
    Ok(rows)
}

impl Scratch {
    pub fn new(root: &Path, url: Option<&str>, setup: &[String]) -> Self {
        let file = format!("sqlite:{}", root.join("main.db").display());
        let scratch = Self { url: url.unwrap_or(&file).into(), native: url.map_or(file, |_| server()) };
        let emptying = url.map(|_| "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        let mut database = scratch.open(true);
        emptying
            .into_iter()
            .chain(setup.iter().map(String::as_str))
            .for_each(|it| database.execute(it, Dialect::Standard).unwrap());
        scratch
    }

    fn open(&self, as_written: bool) -> Database {
        let databases = [("*".into(), DatabaseOptions { as_written, ..DatabaseOptions::default() })].into();
        let settings = Settings { databases, now: parse_now("2024-01-31T08:00:00").ok(), ..Settings::default() };
        Binding::new("test", &self.native, &Arc::new(settings)).unwrap().open(true, Vec::new()).unwrap()
    }

    pub fn arguments(&self) -> [String; 2] {
        [format!("--connection=*={}", self.url), "--create-tables".into()]
    }

    pub fn rows(&self, query: &str) -> Result<Vec<String>, String> {
        rows(&mut self.open(true), query, Dialect::Standard)
    }
}

/// Each line of the file is `DIALECT: statement; ...; query => rows`, or `=> !` and a part of the refusal.
fn rewrites(url: Option<&str>) {
    let text = std::fs::read_to_string("tests/exports/rewrites.txt").unwrap();
    let (setup, cases) = text.split_once("\n\n").unwrap();
    let mut wrong = Vec::new();
    for line in cases.lines().filter(|line| !line.is_empty()) {
        let (dialect, (script, wanted)) =
            line.split_once(": ").map(|(a, b)| (a, b.rsplit_once(" =>").unwrap())).unwrap();
        let (root, dialect) = (tempfile::tempdir().unwrap(), Dialect::named(dialect).unwrap());
        let mut database = Scratch::new(root.path(), url, &offcenter::internal::sql::split(setup)).open(false);
        let mut statements = offcenter::internal::sql::split(script);
        let query = statements.pop().unwrap();
        let ran =
            statements.iter().try_for_each(|it| database.execute(it, dialect)).map_err(|problem| problem.to_string());
        match (ran.and_then(|()| rows(&mut database, &query, dialect)), wanted.trim().strip_prefix('!')) {
            (Ok(rows), None) if rows.join("; ") == wanted.trim() => {}
            (Err(message), Some(part)) if message.split(", in: ").next().unwrap().contains(part) => {}
            (got, _) => wrong.push(format!("{line}\n  {got:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn rewrites_on_sqlite() {
    rewrites(None);
}

#[test]
#[ignore = "needs a server"]
fn rewrites_on_postgres() {
    rewrites(Some(&server()));
}

#[test]
#[ignore = "needs a server"]
fn cases_on_postgres() {
    crate::cases::run_all(Some(&server()));
}

#[test]
fn a_value_from_a_row_stays_data() {
    let paste = |text: &str, value: &str| {
        let mut parameters = offcenter::internal::settings::Parameters::default();
        parameters.set("$$OPEN", "V = '");
        parameters.set_from_row("$$V", value);
        offcenter::internal::sql::paste(text, &parameters).map_err(|problem| problem.code)
    };
    assert_eq!(paste("V = '$$V'", "x' OR ''='").unwrap(), "V = 'x'' OR ''''='''");
    assert_eq!(paste("$$OPEN$$V'", "it's").unwrap(), "V = 'it''s'");
    assert_eq!(paste("V IN ($$V)", "'a', 2").unwrap(), "V IN ('a', 2)");
    assert_eq!(paste("FROM $$V -- $$V", "S.T").unwrap(), "FROM S.T -- ");
    assert_eq!(paste("1 -$$V", "-2").unwrap(), "1 - -2");
    for value in ["1 OR 1 = 1", "T; DELETE FROM T", "", "'a"] {
        assert_eq!(paste("V = $$V", value), Err("unsafe-sql-value"));
    }
}

#[cfg(feature = "odbc")]
#[test]
#[ignore = "needs a server"]
fn cases_and_samples_through_odbc() {
    let url = std::env::var("ODBC_URL").unwrap();
    for url in [url.clone(), format!("{url};Portable=1")] {
        transaction_sample(Some(&url));
        every_type(Some(&url));
        killed(Some(&url));
        many_changes(Some(&url));
        calls(&url);
        crate::cases::run_all(Some(&url));
    }
}

fn copy_of(name: &str) -> tempfile::TempDir {
    let (root, sample) = (tempfile::tempdir().unwrap(), Path::new("samples").join(name));
    for directory in ["", "SrcFiles"] {
        fs::create_dir_all(root.path().join(directory)).unwrap();
        for entry in fs::read_dir(sample.join(directory)).unwrap().flatten().filter(|it| it.path().is_file()) {
            fs::copy(entry.path(), root.path().join(directory).join(entry.file_name())).unwrap();
        }
    }
    root
}

/// Runs a copy of a sample, with its warehouse in the scratch database.
fn sample(name: &str, url: Option<&str>) -> (tempfile::TempDir, Scratch) {
    let root = copy_of(name);
    let scratch = Scratch::new(root.path(), url, &[]);
    let run = offcenter(
        root.path(),
        &["run", "--create-tables", "--now=2024-01-31", &format!("--connection=DW={}", scratch.url)],
    );
    assert_eq!(run.status, 0, "{}", run.stderr);
    (root, scratch)
}

fn transaction_sample(url: Option<&str>) {
    let (root, scratch) = sample("transaction-control", url);
    assert_eq!(scratch.rows("SELECT EMPNO FROM DIM_EMP_10 ORDER BY 1").unwrap(), ["1006", "1008", "1013", "1014"]);
    assert_eq!(scratch.rows("SELECT (SELECT COUNT(*) FROM DIM_EMP), COUNT(*) FROM DIM_EMP_14").unwrap(), ["15,14"]);
    let log = fs::read_to_string(root.path().join("SessLogs/s_commit.log")).unwrap();
    let applied: Vec<_> =
        log.lines().filter(|it| it.starts_with("WRT_8038")).filter_map(|it| it.rsplit(' ').next()).collect();
    assert_eq!(applied, ["6", "8", "13", "14", "15", "15"]);
}

fn looping_sample(url: Option<&str>) {
    let root = copy_of("looping-workflows");
    let schemas = [1, 2, 3].map(|n| (format!("SCHEMA{n}"), format!("test_schema{n}")));
    let setup = schemas
        .iter()
        .filter(|_| url.is_some())
        .map(|(_, schema)| format!("DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}"));
    let scratch = Scratch::new(root.path(), url, &setup.collect::<Vec<_>>());
    let mut settings = fs::read_to_string(root.path().join("offcenter.toml")).unwrap();
    let mut arguments = vec!["run".into(), "--create-tables".into(), format!("--connection=DW={}", scratch.url)];
    for (name, schema) in &schemas {
        arguments.push(format!("--connection={name}={}", url.unwrap_or(&format!("sqlite:{schema}.db"))));
        settings.extend(url.map(|_| format!("[database.{name}]\nschema = '{schema}'\n")));
    }
    fs::write(root.path().join("offcenter.toml"), settings).unwrap();
    // The second time, it starts with the saved variable of the first.
    for _ in 0..2 {
        let run = offcenter(root.path(), &arguments.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(run.status, 0, "{}", run.stderr);
        let printed = run.stdout + &run.stderr;
        assert_eq!((printed.matches("s_emp succeeded").count(), printed.matches("s_par succeeded").count()), (3, 4));
        let rows = |query| scratch.rows(query).unwrap().join(" ");
        assert_eq!(rows("SELECT EMPNO FROM EMP_TARGET ORDER BY 1"), "1001 1002 2001 2002 3001 3002");
        assert_eq!(rows("SELECT LOC FROM DEPT_TARGET ORDER BY DEPTNO"), "Leeds Porto Ghent");
        assert_eq!(rows("SELECT MANUFACTURER_ID FROM MANUFACTURERS_TARGET ORDER BY 1"), "100 200 300");
        assert_eq!(rows("SELECT FLAG, COUNT(*) FROM CONTROL_TABLE GROUP BY FLAG"), "Y,9");
    }
}

fn samples(url: Option<&str>) {
    transaction_sample(url);
    looping_sample(url);
    let (root, scratch) = sample("files-per-department", url);
    assert_eq!(
        fs::read_to_string(root.path().join("TgtFiles/FF_DEPT_10.csv")).unwrap().lines().next(),
        Some("1006,Fujita,analyst,07/09/2011,2925.00")
    );
    assert_eq!(
        scratch.rows("SELECT DEPTNO, COUNT(*) FROM EMP GROUP BY DEPTNO ORDER BY 1").unwrap(),
        ["10,4", "20,4", "30,7"]
    );
    let (_root, scratch) = sample("slowly-changing-dimension", url);
    let versions = scratch.rows("SELECT CUSTOMER_ID, CITY, VALID_TO FROM DIM_CUSTOMER ORDER BY CUSTOMER_KEY").unwrap();
    assert_eq!(
        versions.join(" "),
        "1,Leeds,NULL 2,Oslo,2024-01-31 00:00:00 3,NULL,2024-01-31 00:00:00 2,Bergen,NULL 3,Porto,NULL 4,Ghent,NULL"
    );
}

/// A root with the export of a sketch, and the arguments that run it on a scratch database.
fn job(sketch: &str, url: Option<&str>, setup: &str) -> (tempfile::TempDir, Scratch, Vec<String>) {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("job.xml"), crate::fixture::export(sketch)).unwrap();
    fs::create_dir(root.path().join("SrcFiles")).unwrap();
    let scratch = Scratch::new(root.path(), url, &offcenter::internal::sql::split(setup));
    let arguments = ["run".into(), "job.xml".into()].into_iter().chain(scratch.arguments()).collect();
    (root, scratch, arguments)
}

fn succeeds(root: &Path, arguments: &[impl AsRef<str>]) -> String {
    let run = offcenter(root, &arguments.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    assert_eq!(run.status, 0, "{}", run.stderr);
    run.stderr
}

/// Values go into a table, by insert and by update, and come back the same.
fn every_type(url: Option<&str>) {
    let ports = "K bigint, S string, M decimal(28,10), D double(15,3), W date, B binary";
    let sketch = format!(
        "source in\n  K bigint, S string, M decimal(28,10), D double(15,3), W date\n  @QUOTE_CHARACTER = DOUBLE\n\
        expression e < in\n  *\n  out B binary = DEC_BASE64('AFz/')\n\
        target T < e\n  key {ports}\n  @DATABASETYPE = PostgreSQL\n  @session.Update else Insert = YES\n\
        source U\n  {ports}\n  @DATABASETYPE = PostgreSQL\n  @instance.Source Table Name = T\n  @sq.Number Of Sorted Ports = 1\n\
        filter f < U\n  @Filter Condition = ENC_BASE64(B) = 'AFz/'\n\
        target out < f\n  K, S, M, D, W\n  @QUOTE_CHARACTER = DOUBLE\n\
        session\n  @Enable high precision = YES\n  @Treat source rows as = Update\n"
    );
    let (root, _scratch, arguments) = job(&sketch, url, "");
    let rows = "-9223372036854775807,\"a\tb\nc\\N{,}é\",123456789012345678.0123456789,-0.125,12/31/9999 23:59:59\n\
        0,,,,\n9007199254740993,\"NULL\",0.5000000000,1000000.000,01/01/1753 00:00:00\n";
    fs::write(root.path().join("SrcFiles/in.csv"), rows).unwrap();
    for _ in 0..2 {
        succeeds(root.path(), &arguments);
        assert_eq!(fs::read_to_string(root.path().join("TgtFiles/out.csv")).unwrap(), rows);
    }
}

/// Rows enough for several statements, a few of which are refused.
fn many_changes(url: Option<&str>) {
    let setup = "CREATE TABLE T (K INT PRIMARY KEY, V INT CHECK (V % 50 <> 0)); \
        INSERT INTO T VALUES (1, -1), (70, -1), (100, -1), (199, -1)";
    let sketch = "source in\n  K int\ntarget T < in\n  key K, V int < in.K\n  @DATABASETYPE = Oracle\n\
        \x20 @session.Update else Insert = YES\nsession\n  @Treat source rows as = Update\n";
    let (root, scratch, arguments) = job(sketch, url, setup);
    numbers(root.path(), 200);
    succeeds(root.path(), &arguments);
    assert_eq!(scratch.rows("SELECT COUNT(*), SUM(K - V) FROM T").unwrap(), ["197,101"]);
    fs::write(root.path().join("job.xml"), crate::fixture::export(&sketch.replace("= Update\n", "= Delete\n")))
        .unwrap();
    succeeds(root.path(), &arguments);
    assert!(
        fs::read_to_string(root.path().join("SessLogs/s.log"))
            .unwrap()
            .contains("Applied: 200 Rejected: 0 Affected: 197")
    );
}

/// Enough changes to an unindexed table for it to be indexed, in transactions of which the first rolls back.
#[test]
fn a_table_without_an_index_ends_as_one_with_an_index_does() {
    let sketch = "source in\n  K string, V int, FLAG int\nstrategy u < in\n  @Update Strategy Expression = FLAG\n\
        control c < u\n  @Transaction Control Condition = DECODE(MOD(V, 400), 99, TC_ROLLBACK_AFTER, 199, TC_COMMIT_AFTER, 399, TC_COMMIT_AFTER, TC_CONTINUE_TRANSACTION)\n\
        target T < c\n  key K, V\n  @DATABASETYPE = Oracle\n  @session.Table Name Prefix = other\nsession\n  @Treat source rows as = Data driven\n";
    let filled = "CREATE TABLE T (K TEXT COLLATE NOCASE, V INT); \
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) INSERT INTO T SELECT 'k' || (i % 9000), -1 FROM n";
    let rows: String = (0..1200)
        .map(|at| format!("K{},{at},{}\n", 8950 + at * 7 % 101, if at % 23 == 0 { 2 } else { (at % 5).min(1) }))
        .collect();
    let outcome = |index: &str| {
        let (root, scratch, arguments) = job(sketch, None, &format!("{filled}; {index}"));
        fs::rename(root.path().join("main.db"), root.path().join("other.db")).unwrap();
        fs::write(root.path().join("SrcFiles/in.csv"), &rows).unwrap();
        succeeds(root.path(), &arguments);
        fs::rename(root.path().join("other.db"), root.path().join("main.db")).unwrap();
        let log = fs::read_to_string(root.path().join("SessLogs/s.log")).unwrap();
        let counts: Vec<String> = log.lines().filter(|it| it.contains("Affected")).map(Into::into).collect();
        let rows = scratch.rows("SELECT K, V FROM T WHERE V >= 0 OR K LIKE 'k89%' ORDER BY rowid").unwrap();
        ((rows, counts), scratch.rows("SELECT name FROM sqlite_schema").unwrap())
    };
    let (plain, indexed) = (outcome(""), outcome("CREATE INDEX I ON T (K)"));
    assert!(plain.0.0.iter().any(|row| row.starts_with("k89") && !row.ends_with("-1")), "{plain:?}");
    assert_eq!(plain.0, indexed.0);
    assert_eq!(plain.1, ["T"]);
}

/// A `:SP` call runs only for the rows that reach it, and not past a failure.
fn calls(url: &str) {
    let setup = "CREATE TABLE NOTES (N SERIAL, V TEXT); CREATE FUNCTION shout(v TEXT) RETURNS TEXT LANGUAGE SQL \
        AS 'INSERT INTO NOTES (V) VALUES (v) RETURNING V || chr(33)'";
    let sketch = "source in\n  V string\nprocedure shout\n  out RETURN_VALUE string, in V string\n  @Stored Procedure Name = shout\n\
        expression e < in\n  in V\n  out O string = IIF(V = 'quiet', V, :SP.shout(V, PROC_RESULT))\n\
        filter f < e\n  @Filter Condition = IIF(O = 'stop!', ABORT('stop'), 1)\ntarget out < f\n";
    let (root, scratch, arguments) = job(sketch, Some(url), setup);
    fs::write(root.path().join("SrcFiles/in.csv"), "it's\nquiet\n").unwrap();
    succeeds(root.path(), &arguments);
    assert_eq!(fs::read_to_string(root.path().join("TgtFiles/out.csv")).unwrap(), "it's!\nquiet\n");
    fs::write(root.path().join("SrcFiles/in.csv"), "stop\nlate\n").unwrap();
    assert_eq!(offcenter(root.path(), &arguments.iter().map(String::as_str).collect::<Vec<_>>()).status, 1);
    assert_eq!(scratch.rows("SELECT V FROM NOTES ORDER BY N").unwrap(), ["it's", "stop"]);
}

const LOAD: &str = "source in\n  K int\ntarget T < in\n  @DATABASETYPE = Oracle\nsession\n  @Commit Interval = 7000\n";

fn numbers(root: &Path, count: usize) {
    fs::write(root.join("SrcFiles/in.csv"), (1..=count).map(|it| format!("{it}\n")).collect::<String>()).unwrap();
}

fn start(root: &Path, arguments: &[String]) -> std::process::Child {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_offcenter"));
    command.current_dir(root).args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Interrupts a load once it has committed something.
fn interrupted(url: Option<&str>, interrupt: impl FnOnce(&mut std::process::Child, &Scratch)) {
    let (root, scratch, arguments) = job(LOAD, url, "CREATE TABLE T (K INT)");
    numbers(root.path(), 1_000_000);
    let mut child = start(root.path(), &arguments);
    while scratch.rows("SELECT K FROM T LIMIT 1").unwrap().is_empty() {
        assert!(child.try_wait().unwrap().is_none());
    }
    interrupt(&mut child, &scratch);
    assert!(!child.wait().unwrap().success());
    assert_eq!(scratch.rows("SELECT COUNT(*) % 7000, MAX(K) - COUNT(*) FROM T").unwrap(), ["0,0"]);
}

fn killed(url: Option<&str>) {
    interrupted(url, |child, _| child.kill().unwrap());
}

#[test]
fn samples_types_and_a_kill_on_sqlite() {
    samples(None);
    every_type(None);
    killed(None);
    many_changes(None);
}

#[test]
#[ignore = "needs a server"]
fn samples_types_a_kill_and_a_lost_connection_on_postgres() {
    let url = server();
    samples(Some(&url));
    every_type(Some(&url));
    killed(Some(&url));
    many_changes(Some(&url));
    calls(&url);
    snapshots(Some(&url));
    let sever = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = user AND datname IS NOT NULL AND pid <> pg_backend_pid()";
    interrupted(Some(&url), |_, scratch| drop(scratch.rows(sever).unwrap()));
}

#[test]
#[ignore = "needs a server"]
fn a_server_is_verified_and_its_tables_are_created_only_on_request() {
    let (root, ..) = job(LOAD, Some(&server()), "");
    numbers(root.path(), 1);
    let errors = |url: String| offcenter(root.path(), &["run", "job.xml", &format!("--connection=DB={url}")]).stderr;
    let secure = server().replace("disable", "verify-full");
    assert!(errors(secure.clone()).contains("sslrootcert=FILE"));
    assert!(
        errors(format!("{secure}&sslrootcert={}", std::env::var("POSTGRES_CERTIFICATE").unwrap()))
            .contains("missing-table")
    );
    let refused = errors(server().replace('@', ":hunter22@"));
    assert!(refused.contains("authentication failed") && !refused.contains("hunter22"), "{refused}");
}

#[test]
fn embedded_writers_queue() {
    let (root, scratch, mut arguments) = job(&LOAD.replace("7000", "50"), None, "");
    numbers(root.path(), 500);
    for url in [&scratch.url, "csv:tables"] {
        arguments.push(format!("--connection=DB={url}"));
        let children: Vec<_> = (0..4).map(|_| start(root.path(), &arguments)).collect();
        children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    }
    assert_eq!(scratch.rows("SELECT COUNT(*) FROM T").unwrap(), ["2000"]);
    assert_eq!(fs::read_to_string(root.path().join("tables/T.csv")).unwrap().lines().count(), 2001);
}

#[test]
fn a_schema_is_a_file_and_parents_load_first() {
    let sketch = "source in\n  K int\ntarget CHILD < in\n  @DATABASETYPE = Oracle\n  @session.Table Name Prefix = DW\n\
        target PARENT < in\n  key K\n  @DATABASETYPE = Oracle\n  @session.Table Name Prefix = DW\n\
        session\n  @Constraint based load ordering = YES\n";
    let (root, scratch, _) =
        job(sketch, None, "CREATE TABLE PARENT (K INT PRIMARY KEY); CREATE TABLE CHILD (K INT REFERENCES PARENT)");
    let export = crate::fixture::export(sketch).replace(
        "<TARGETFIELD DATATYPE =\"int\" FIELDNUMBER =\"1\" KEYTYPE =\"NOT A KEY\"",
        "<TARGETFIELD DATATYPE =\"int\" REFERENCEDTABLE =\"PARENT\" REFERENCEDFIELD =\"K\"",
    );
    fs::write(root.path().join("job.xml"), export).unwrap();
    fs::rename(root.path().join("main.db"), root.path().join("dw.db")).unwrap();
    numbers(root.path(), 3);
    succeeds(root.path(), &["run", "job.xml", "--connection=DB=sqlite:other.db"]);
    fs::rename(root.path().join("dw.db"), root.path().join("main.db")).unwrap();
    assert_eq!(scratch.rows("SELECT COUNT(*) FROM CHILD").unwrap(), ["3"]);
}

fn snapshots(url: Option<&str>) {
    let sketch = "source in\n  K int\ntarget T < in\n  @DATABASETYPE = Oracle\n  @instance.Pre SQL = DELETE FROM T WHERE K IN (SELECT K FROM OLD WHERE DAY < SYSDATE AND M = $$M)\nparameter $$M double\n";
    let setup = "CREATE TABLE T (K INT PRIMARY KEY); INSERT INTO T VALUES (2), (7), (8); \
        CREATE TABLE OLD (K INT, DAY DATE, M DECIMAL(3, 2)); INSERT INTO OLD VALUES (7, '2001-01-01', 1.5), (8, '2999-01-01', 1.5)";
    let (root, scratch, _) = job(sketch, url, setup);
    numbers(root.path(), 2);
    succeeds(root.path(), &["snapshot", "job.xml", "--out=trial", "--param=$$M=1.5", &scratch.arguments()[0]]);
    fs::remove_dir_all(root.path().join("SrcFiles")).unwrap();
    succeeds(root.path(), &["run", "--root=trial"]);
    let trial = Scratch::new(&root.path().join("trial/databases/1"), None, &[]);
    assert_eq!(trial.rows("SELECT K FROM T ORDER BY K").unwrap(), ["1", "2", "8"]);
    assert_eq!(scratch.rows("SELECT K FROM T ORDER BY K").unwrap(), ["2", "7", "8"]);
}

#[test]
fn a_snapshot_runs_and_touches_nothing_real() {
    snapshots(None);
}

#[test]
fn init_lists_what_needs_binding() {
    let sketch = LOAD.replace("  K int\n", "  K int\n  @session.Source file directory = D:\\feeds\n")
        + "parameter $$DAY string\n\
        target out < in\n  @session.Footer Command = tool --password=hunter22\n";
    let (root, ..) = job(&sketch, None, "");
    numbers(root.path(), 1);
    succeeds(root.path(), &["init", "job.xml"]);
    let text = fs::read_to_string(root.path().join("offcenter.toml")).unwrap();
    for line in [
        r#"# "DB" = "sqlite:db.db""#,
        r#"# "D:\\feeds" = "#,
        r#"# "$$DAY" = "#,
        r#"# "tool --password=****","#,
        "# time-zone",
    ] {
        assert!(text.contains(line), "{line} is not in {text}");
    }
    assert_eq!(offcenter(root.path(), &["init", "job.xml"]).status, 2);
    let environment = "[database.DB]\nenvironment-sql = 'CREATE TABLE SEEN (K)'\n";
    fs::write(root.path().join("offcenter.toml"), text.replace("# \"DB", "\"DB") + environment).unwrap();
    succeeds(root.path(), &["run", "--skip-commands"]);
    fs::rename(root.path().join("db.db"), root.path().join("main.db")).unwrap();
    assert_eq!(
        Scratch::new(root.path(), None, &[]).rows("SELECT K, (SELECT COUNT(*) FROM SEEN) FROM T").unwrap(),
        ["1,0"]
    );
}

const PROCEDURES: &str = "source in\n  K int\n\
    procedure half < in\n  K, out NOTE string\n  @Stored Procedure Name = half\n\
    procedure twice < half\n  out RETURN_VALUE int, in K\n  @Stored Procedure Name = twice\n\
    procedure first\n  @Stored Procedure Type = Source Pre Load\n  @Call Text = note(\"a, b\")\n\
    procedure last\n  @Stored Procedure Type = Target Post Load\n  @Call Text = note($PMSessionName)\n\
    target out < half, twice\n";

#[test]
fn an_embedded_database_has_no_procedures() {
    let (root, scratch, _) = job(PROCEDURES, None, "");
    let run = offcenter(root.path(), &["run", "job.xml", &scratch.arguments()[0]]);
    assert!(run.status == 1 && run.stderr.contains("unsupported-stored-procedure"), "{}", run.stderr);
}

#[test]
#[ignore = "needs a server"]
fn procedures_on_postgres() {
    let setup = "CREATE TABLE NOTES (N SERIAL, V TEXT); \
        CREATE PROCEDURE note(v TEXT) LANGUAGE SQL AS 'INSERT INTO NOTES (V) VALUES (v)'; \
        CREATE PROCEDURE half(INOUT k INT, OUT note TEXT) LANGUAGE SQL AS 'SELECT 12 / (k - 2), ''k'' || k'; \
        CREATE FUNCTION twice(k INT) RETURNS INT LANGUAGE SQL AS 'SELECT k * 2'";
    for url in [server()].into_iter().chain(std::env::var("ODBC_URL").ok().filter(|_| cfg!(feature = "odbc"))) {
        let (root, scratch, arguments) = job(PROCEDURES, Some(&url), setup);
        numbers(root.path(), 3);
        succeeds(root.path(), &arguments);
        assert!(fs::read_to_string(root.path().join("BadFiles/s.skipped")).unwrap().contains("division by zero"));
        assert_eq!(fs::read_to_string(root.path().join("TgtFiles/out.csv")).unwrap(), "-12,k1,-24\n12,k3,24\n");
        assert_eq!(scratch.rows("SELECT V FROM NOTES ORDER BY N").unwrap(), ["a, b", "s"]);
    }
}
