//! Kills, full disks, read-only directories, rival runs and closed pipes. `KILLS=N` tries more moments.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::databases::Scratch;
use crate::roots::{confined, read, root, spawn, tree, write};
use crate::support::{Finished, finish, offcenter};

const ROWS: usize = 2000;
const PARTS: usize = 40;

/// A round of 0 aborts the session.
const NUMBERED: &str = "source in\n  ROUND int, K int, COMMITS int, PART string\nsequence q\n\
    expression e < in, q\n  ROUND, K, COMMITS, PART, NEXTVAL\n  out OK int = IIF(ROUND = 0, ABORT('no'), 1)\n\
    filter f < e\n  @Filter Condition = OK\n\
    control t < f\n  @Transaction Control Condition = IIF(COMMITS, TC_COMMIT_AFTER, TC_CONTINUE_TRANSACTION)\n";
const FILES: &str = "target out < t\n  ROUND, K\ntarget log < t\n  ROUND, K, NEXTVAL\n  @session.Append if Exists = YES\n\
    target split < t\n  ROUND, K, filename PART\n";
const TABLES: &str = "target A < t\n  ROUND, K, NEXTVAL\n  @DATABASETYPE = Oracle\n\
    target B < t\n  ROUND, K\n  @DATABASETYPE = Oracle\n";

fn job(targets: &str) -> tempfile::TempDir {
    root(&format!("{NUMBERED}{targets}session\n  @Commit Type = User Defined\n"))
}

fn supply(root: &Path, round: usize) {
    let size = ROWS / PARTS;
    let row = |k: usize| format!("{round},{k},{},part{}.csv\n", u8::from(k % size == size - 1), k / size);
    write(root, "SrcFiles/in.csv", (0..ROWS).map(row).collect::<String>());
}

fn succeeds(root: &Path, round: usize, arguments: &[&str]) {
    supply(root, round);
    let run = offcenter(root, arguments);
    assert_eq!(run.status, 0, "{}", run.stderr);
}

/// The rounds in these rows, each with its count of rows. No row is missing or out of turn, and no number repeats.
fn rounds<'r>(rows: impl IntoIterator<Item = &'r str>) -> Vec<(usize, usize)> {
    let (mut rounds, mut numbers) = (Vec::<(usize, usize)>::new(), BTreeSet::new());
    for row in rows {
        let fields: Vec<usize> = row.split(',').map(|field| field.parse().expect(row)).collect();
        if rounds.last().is_none_or(|last| last.0 != fields[0]) {
            rounds.push((fields[0], 0));
        }
        let count = &mut rounds.last_mut().unwrap().1;
        assert_eq!(fields[1], std::mem::replace(count, *count + 1), "{row}");
        assert!(fields.get(2).is_none_or(|&number| numbers.insert(number)), "{row} repeats a number");
    }
    rounds
}

/// The rounds that the appended file holds. All the files are whole, and of the last of them.
fn published(root: &Path) -> Vec<usize> {
    let (appended, out) = (rounds(read(root, "TgtFiles/log.csv").lines()), read(root, "TgtFiles/out.csv"));
    assert!(appended.iter().all(|&(_, count)| count == ROWS), "{appended:?}");
    assert_eq!(rounds(out.lines()), appended[appended.len() - 1..]);
    let parts: String = (0..PARTS).map(|part| read(root, &format!("TgtFiles/part{part}.csv"))).collect();
    assert!(parts == out, "the parts are not those of round {}", appended[appended.len() - 1].0);
    appended.into_iter().map(|(round, _)| round).collect()
}

fn assert_tidy(root: &Path) {
    let lasting = [".offcenter", ".lock", "lock", "runs", "staging", "state.db", "state.db-wal", "state.db-shm"];
    let hidden =
        |path: &&std::path::PathBuf| path.strip_prefix(root).unwrap().iter().any(|it| it.as_encoded_bytes()[0] == b'.');
    let all = tree(root);
    let left: Vec<_> = all.iter().filter(hidden).filter(|it| !lasting.iter().any(|name| it.ends_with(name))).collect();
    assert!(left.is_empty(), "{left:?}");
}

fn is_publishing(root: &Path) -> bool {
    fs::read_dir(root.join(".offcenter/staging")).unwrap().flatten().any(|area| area.path().join("journal").exists())
}

/// Kills runs, and calls `check` once the next run, which writes nothing, has tidied up. Gives the last round.
fn kill_often(root: &Path, arguments: &[&str], check: impl Fn()) -> usize {
    let since = Instant::now();
    succeeds(root, 1, arguments);
    let (whole, mut random) = (since.elapsed(), fastrand::Rng::with_seed(7));
    let kills: usize = std::env::var("KILLS").map_or(6, |count| count.parse().unwrap());
    let (mut killed, mut publishing) = (0, 0);
    for round in 2..kills + 2 {
        supply(root, round);
        let mut run = spawn(root, arguments);
        if round % 3 == 0 {
            // Publishing is too brief for chance to find.
            while !is_publishing(root) && run.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_micros(50));
            }
        } else {
            std::thread::sleep(whole.mul_f64(random.f64()));
        }
        run.kill().unwrap();
        killed += usize::from(run.wait().unwrap().code().is_none());
        publishing += usize::from(is_publishing(root));
        assert!([0, ROWS].contains(&read(root, "TgtFiles/out.csv").lines().count()));
        write(root, "SrcFiles/in.csv", "0,0,0,\n");
        let next = offcenter(root, arguments);
        assert!(next.status == 1 && next.stderr.contains("abort"), "{}", next.stderr);
        check();
        assert_tidy(root);
    }
    println!("{killed} of {kills} runs were killed before their end, {publishing} while publishing");
    assert!(killed > 0);
    succeeds(root, kills + 2, arguments);
    kills + 2
}

#[test]
fn a_kill_leaves_the_old_files_or_the_new() {
    let root = job(FILES);
    let last = kill_often(root.path(), &["run"], || drop(published(root.path())));
    assert_eq!(published(root.path()).last(), Some(&last));
}

/// The two tables hold the same whole transactions.
fn committed(tables: [Vec<String>; 2]) -> Vec<(usize, usize)> {
    let [a, b] = tables.map(|rows| rounds(rows.iter().map(String::as_str)));
    assert!(a == b && a.iter().all(|(_, count)| count % (ROWS / PARTS) == 0), "{a:?} and {b:?}");
    a
}

fn csv_tables(root: &Path) -> Vec<(usize, usize)> {
    committed(["t/A.csv", "t/B.csv"].map(|name| read(root, name).lines().skip(1).map(String::from).collect()))
}

fn tables(database: &Scratch) -> Vec<(usize, usize)> {
    committed(["A", "B"].map(|table| database.rows(&format!("SELECT * FROM {table} ORDER BY 1, 2")).unwrap()))
}

fn kills_leave_whole_transactions(server: Option<&str>) {
    let root = job(TABLES);
    let database = Scratch::new(root.path(), server, &[]);
    let [connection, create] = database.arguments();
    let last = kill_often(root.path(), &["run", &connection, &create], || drop(tables(&database)));
    assert_eq!(tables(&database).last(), Some(&(last, ROWS)));
}

mod databases {
    use super::*;

    #[test]
    fn a_kill_leaves_whole_transactions_in_sqlite() {
        kills_leave_whole_transactions(None);
    }

    #[test]
    #[ignore = "needs a server"]
    fn a_kill_leaves_whole_transactions_in_postgres() {
        kills_leave_whole_transactions(Some(&std::env::var("POSTGRES_URL").unwrap()));
    }

    #[test]
    fn a_kill_leaves_whole_transactions_in_csv_files() {
        let root = job(TABLES);
        let last = kill_often(root.path(), &["run", "--connection=DB=csv:t"], || drop(csv_tables(root.path())));
        assert_eq!(csv_tables(root.path()).last(), Some(&(last, ROWS)));
    }
}

#[test]
fn a_killed_load_is_not_resumed_unasked() {
    let root = job(TABLES);
    let (root, run) =
        (root.path(), ["run", "--connection=DB=sqlite:d.db", "--source=in=SrcFiles/in.csv", "--resume", "--resend"]);
    assert!(Command::new("mkfifo").arg(root.join("pipe")).status().unwrap().success());
    let mut loading = spawn(root, &[run[0], run[1], "--source=in=pipe"]);
    let _opened = fs::File::options().write(true).open(root.join("pipe")).unwrap();
    loading.kill().unwrap();
    loading.wait().unwrap();
    assert_refused(&offcenter(root, &run[..4]), "s may have left rows");
    succeeds(root, 1, &run);
}

#[track_caller]
fn assert_refused(run: &Finished, cause: &str) {
    assert!([1, 2].contains(&run.status) && run.stderr.contains(cause), "{}: {}", run.status, run.stderr);
}

/// A limit on the size of files stands for the disk. Each size stops the run at another write.
#[test]
fn a_full_disk_leaves_the_old_output() {
    for (targets, connection) in [(FILES, "csv:t"), (TABLES, "csv:t"), (TABLES, "sqlite:main.db")] {
        let (root, connection) = (job(targets), format!("--connection=DB={connection}"));
        let (root, arguments) = (root.path(), ["run", &connection]);
        let database = Scratch::new(root, None, &[]);
        let whole_rounds = || match targets {
            FILES => published(root),
            _ => {
                let all = if connection.contains("csv") { csv_tables(root) } else { tables(&database) };
                all.into_iter().filter(|&(_, count)| count == ROWS).map(|(round, _)| round).collect()
            }
        };
        (1..=6).for_each(|round| succeeds(root, round, &arguments));
        for (round, blocks) in [(7, 0), (8, 70), (9, 200)] {
            supply(root, round);
            assert_refused(&confined(root, &format!("ulimit -f {blocks}"), &arguments), "error: ");
            assert_eq!(whole_rounds(), [1, 2, 3, 4, 5, 6]);
        }
        succeeds(root, 10, &arguments);
        assert_eq!(whole_rounds(), [1, 2, 3, 4, 5, 6, 10]);
        assert_tidy(root);
    }
}

#[test]
fn a_read_only_directory_is_named_and_nothing_changes() {
    let (root, elsewhere) = (job(FILES), tempfile::tempdir().unwrap());
    let (root, binary) = (root.path(), elsewhere.path().join("offcenter"));
    succeeds(root, 1, &["run"]);
    // No mode stops root, so the runs are then another user's, who may not be able to reach the build.
    let user = (root.metadata().unwrap().uid() == 0).then_some(65534);
    let built = env!("CARGO_BIN_EXE_offcenter");
    fs::hard_link(built, &binary).or_else(|_| fs::copy(built, &binary).map(drop)).unwrap();
    let set_mode = |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    set_mode(elsewhere.path(), 0o755);
    tree(root).iter().chain([&root.into()]).for_each(|path| std::os::unix::fs::chown(path, user, None).unwrap());
    let run = || {
        let mut command = Command::new(&binary);
        user.map(|user| command.uid(user));
        finish(command.arg("run"), root)
    };
    supply(root, 2);
    for directory in ["TgtFiles", ".offcenter/staging", ".offcenter/runs"] {
        set_mode(&root.join(directory), 0o555);
        let refused = run();
        set_mode(&root.join(directory), 0o755);
        assert_refused(&refused, "Permission denied");
        assert_refused(&refused, root.to_str().unwrap());
        assert_eq!(published(root), [1]);
    }
    assert_eq!((run().status, published(root)), (0, vec![1, 2]));
    assert_tidy(root);
}

/// They share no root, so only the lock on the target's directory keeps them apart.
#[test]
fn runs_on_one_target_take_turns() {
    let (shared, roots) = (tempfile::tempdir().unwrap(), [(); 4].map(|()| job(&FILES.replace(", NEXTVAL", ""))));
    let target = format!("--target-dir={}/TgtFiles", shared.path().display());
    roots.iter().zip(1..).for_each(|(root, round)| supply(root.path(), round));
    let runs = roots.each_ref().map(|root| spawn(root.path(), &["run", &target]));
    runs.into_iter().for_each(|mut run| assert!(run.wait().unwrap().success()));
    assert_eq!(BTreeSet::from_iter(published(shared.path())), [1, 2, 3, 4].into());
    assert_tidy(shared.path());
}

#[test]
fn a_closed_pipe_changes_neither_the_work_nor_the_status() {
    let root = root("");
    for (line, status) in [
        ("run", 0),
        ("run --format=json", 0),
        ("run --source=in=missing", 1),
        ("pmcmd startworkflow -wait wf", 0),
        ("check", 0),
        ("plan", 0),
        ("lineage", 0),
        ("runs", 0),
        ("state", 0),
        ("eval 1", 0),
        ("diff export.xml export.xml", 0),
        ("compare SrcFiles/in.csv TgtFiles/out.csv", 1),
        ("--help", 0),
    ] {
        let closed = std::io::pipe().unwrap().1;
        let mut command = Command::new(env!("CARGO_BIN_EXE_offcenter"));
        command.args(line.split(' ')).stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(finish(&mut command, root.path()).status, status, "{line}");
    }
    assert_eq!(read(root.path(), "TgtFiles/out.csv"), "1\n1\n1\n");
}
