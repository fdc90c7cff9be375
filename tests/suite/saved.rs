//! Each kind of input as people save it. It gives the clean file's rows, or is refused with the cause.

use crate::roots::{read, root, write};
use crate::support::offcenter;

const COLUMNS: &str = "  ID int(2), NAME string(4), AMOUNT double(8,2), DAY date(19)\n";
const ROWS: &str =
    "1,Zoë,1234.50,01/31/2024 08:00:00\n2,Anna,7.25,02/03/2024 00:00:00\n3,Omar,-9.99,12/25/2023 17:30:00\n";
const FIXED: &str =
    " 1Zoë 1234.5001/31/2024 08:00:00\n 2Anna    7.2502/03/2024 00:00:00\n 3Omar   -9.9912/25/2023 17:30:00\n";
const PARAMETERS: &str = "source in\n  ID int\nexpression e < in\n  ID\n  out NAME string = $$NAME\n\
    \x20 out AMOUNT double(8,2) = $$AMOUNT\n  out DAY date = $$DAY\ntarget out < e\n\
    parameter $$NAME string = Zoë\nparameter $$AMOUNT double = 1234.5\nparameter $$DAY date = 01/31/2024 08:00:00\n";

struct Input {
    kind: &'static str,
    sketch: String,
    path: &'static str,
    text: String,
    rows: String,
}

fn inputs() -> Vec<Input> {
    let headed = format!("ID,NAME,AMOUNT,DAY\n{ROWS}");
    let source = |settings: &str| format!("source in\n{COLUMNS}{settings}\ntarget out < in\n");
    let unset =
        PARAMETERS.lines().map(|it| if it.starts_with("parameter") { it.split(" = ").next().unwrap() } else { it });
    let (unset, preset) = (unset.collect::<Vec<_>>().join("\n"), PARAMETERS.to_owned());
    let first = &ROWS[..=ROWS.find('\n').unwrap()];
    let input = |kind, sketch: &str, path, text: &str, rows: &str| Input {
        kind,
        sketch: sketch.into(),
        path,
        text: text.into(),
        rows: rows.into(),
    };
    let parameters = "[Global]\n$$NAME=Zoë\n[F.WF:wf]\n$$AMOUNT=1234.50\n$$DAY=01/31/2024 08:00:00\n";
    let settings = "[param]\n'$$NAME' = 'Zoë'\n'$$AMOUNT' = 1234.50\n'$$DAY' = '01/31/2024 08:00:00'\n";
    vec![
        input("delimited", &source("  @SKIPROWS = 1"), "SrcFiles/in.csv", &headed, ROWS),
        input("fixed", &source("  @DELIMITED = NO\n  @PADBYTES = 1"), "SrcFiles/in.csv", FIXED, ROWS),
        input("table", &source("  @DATABASETYPE = Oracle"), "tables/in.csv", &headed, ROWS),
        input("list", &source("  @session.Source filetype = Indirect"), "SrcFiles/in.csv", "Zoë.csv\nrest.csv\n", ROWS),
        input("parameters", &format!("{unset}\nsession\n  @Parameter Filename = p\n"), "p", parameters, first),
        input("settings", &unset, "offcenter.toml", settings, first),
        input("export", &preset, "export.xml", &crate::fixture::export(&preset), first),
    ]
}

/// Runs with `bytes` for the input. Where the message gives `--set` options, they must then read the file.
fn fault(input: &Input, bytes: &[u8], refusal: Option<&str>) -> Option<String> {
    let root = root(&input.sketch);
    let (root, (first, rest)) = (root.path(), ROWS.split_at(ROWS.find('\n').unwrap()));
    write(root, "SrcFiles/Zoë.csv", first);
    write(root, "SrcFiles/rest.csv", rest);
    write(root, "TgtFiles/out.csv", "old");
    write(root, input.path, bytes);
    let mut arguments = vec!["run", "export.xml", "--connection=*=csv:tables"];
    let mut run = offcenter(root, &arguments);
    if let Some(refusal) = refusal {
        let message = run.stderr.clone();
        if run.status == 0 || !message.contains(refusal) || read(root, "TgtFiles/out.csv") != "old" {
            return Some(format!("no refusal with {refusal:?}: {message}{}", read(root, "TgtFiles/out.csv")));
        }
        let (_, remedy) = message.split_once("it reads with ")?;
        arguments.extend(remedy.split('\'').skip(1).step_by(2).flat_map(|setting| ["--set", setting]));
        run = offcenter(root, &arguments);
    }
    let rows = read(root, "TgtFiles/out.csv");
    (run.status != 0 || rows != input.rows).then(|| format!("{rows}{}", run.stderr))
}

fn wide(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn respelled(text: &str, pattern: &str, replacement: &str) -> String {
    regex::Regex::new(pattern).unwrap().replace_all(text, replacement).into()
}

const DAY: &str = r"(\d\d)/(\d\d)/(\d{4})";
const POINT: &str = r"(\d)\.(\d)";

/// A name, the change, and the kinds that it is made to: `*` or a kind, with `=` and a part of any refusal.
type Variation = (&'static str, fn(&str) -> Vec<u8>, &'static str);

const VARIATIONS: &[Variation] = &[
    ("clean", |text| text.into(), "*"),
    ("CRLF and a mark", |text| format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into(), "*"),
    ("CR", |text| text.replace('\n', "\r").into(), "* & settings=carriage return"),
    ("mixed ends, and no last", |text| text.trim_end().replacen('\n', "\r\n", 1).into(), "*"),
    ("empty lines", |text| format!("\n{}\n", text.replace('\n', "\n\n")).into(), "*"),
    ("lines of blanks", |text| text.replace('\n', "\n  \n").into(), "*"),
    ("UTF-16LE", |text| wide(&format!("\u{FEFF}{}", text.replace('\n', "\r\n")), u16::to_le_bytes), "*"),
    ("UTF-16BE", |text| wide(&format!("\u{FEFF}{text}"), u16::to_be_bytes), "*"),
    (
        "UTF-16 with no mark",
        |text| wide(&text.replace('ë', "e"), u16::to_le_bytes),
        "delimited=encoding=UTF-16 & fixed=encoding=UTF-16 & table=in UTF-8 & list=list-encoding & parameters=code-page \
         & settings=save it as UTF-8 & export=not a PowerCenter export",
    ),
    (
        "Windows-1252",
        |text| encoding_rs::WINDOWS_1252.encode(&text.replace("ë 1234", "ë  1234")).0.into(),
        "delimited=in.encoding=MS1252 & fixed=in.encoding=MS1252 & table=line 2 is not UTF-8 & list=in.list-encoding=MS1252 \
         & parameters=code-page = \"MS1252\" & settings=save it as UTF-8 & export=bytes that are not UTF-8",
    ),
    (
        "letter case",
        |text| respelled(text, "NAME([,='])", "name$1").replace("rest", "REST").replace("F.WF:wf", "f.wf:WF").into(),
        "delimited & table & list & parameters & settings",
    ),
    (
        "blanks around names",
        |text| respelled(text, r"(?m)(AMOUNT|^rest.csv|\[Global\])", " $1 ").replace("$ A", "$A").into(),
        "delimited & table & list & parameters",
    ),
    ("a name in quotes", |text| text.replace("rest.csv", "\"rest.csv\"").into(), "list"),
    ("a trailing comma", |text| text.replace('\n', ",\n").into(), "delimited & table"),
    (
        "a title",
        |text| format!("Sales by day\n\n{text}").into(),
        "delimited=skip-rows=3 & table=column names alone on its first line & list=in.csv names it & parameters \
         & settings=line 1 & export=not a PowerCenter export",
    ),
    ("semicolons", |text| text.replace(',', ";").into(), "delimited=delimiter=; & table=separated by ';'"),
    ("tabs", |text| text.replace(',', "\t").into(), "delimited=delimiter=tab & table=not by commas"),
    ("all in quotes", |text| respelled(text, "[^,\n]+", "\"$0\"").into(), "delimited=quote=double & table"),
    (
        "decimal commas",
        |text| respelled(text, POINT, "$1,$2").into(),
        "fixed=decimal-separator=, & parameters=$$AMOUNT is not a number & settings=line 3",
    ),
    (
        "decimal commas in quotes",
        |text| respelled(text, r"(-?\d+)\.(\d+)", "\"$1,$2\"").into(),
        "delimited=decimal-separator=, & table=AMOUNT is `1234,50`",
    ),
    (
        "a German spreadsheet",
        |text| {
            respelled(&respelled(&text.replace(',', ";"), POINT, "$1,$2"), DAY, "$2.$1.$3")
                .replace("1234", "1.234")
                .into()
        },
        "delimited=datetime-format=DD/MM/YYYY",
    ),
    (
        "the day first",
        |text| respelled(text, DAY, "$2/$1/$3").into(),
        "delimited=DD/MM/YYYY & fixed=DD/MM/YYYY & table=DAY is `31/01/2024 & parameters=not a date & settings=not a date \
         & export=not a date",
    ),
    ("ISO 8601", |text| respelled(text, DAY, "$3-$1-$2").into(), "* & delimited=YYYY-MM-DD & fixed=YYYY-MM-DD"),
    (
        "a short year and time",
        |text| text.replace("01/31/2024 08:00:00", "1/31/24 8:00").into(),
        "parameters & settings",
    ),
];

#[test]
fn every_input_against_every_variation() {
    let (inputs, mut faults, mut count) = (inputs(), Vec::new(), 0);
    for (name, change, kinds) in VARIATIONS {
        for input in &inputs {
            let entries =
                kinds.rsplit(" & ").map(|it| it.split_once('=').map_or((it, None), |(kind, why)| (kind, Some(why))));
            let Some((_, refusal)) = entries.into_iter().find(|(kind, _)| [input.kind, "*"].contains(kind)) else {
                continue;
            };
            count += 1;
            faults
                .extend(fault(input, &change(&input.text), refusal).map(|it| format!("{}, {name}: {it}", input.kind)));
        }
    }
    println!("{count} pairs");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_parameter_file_is_read_in_the_services_code_page() {
    let root = root(PARAMETERS);
    write(root.path(), "p", b"# \x80\r[Global]\r$$NAME=\x80 Zo\xEB\r");
    assert!(offcenter(root.path(), &["run", "--param-file=p"]).stderr.contains("line 3 of the parameter file"));
    write(root.path(), "offcenter.toml", "service.code-page = 'MS1252'");
    assert_eq!(offcenter(root.path(), &["run", "export.xml", "--param-file=p"]).status, 0);
    assert_eq!(read(root.path(), "TgtFiles/out.csv"), "1,€ Zoë,1234.50,01/31/2024 08:00:00\n");
}

#[test]
fn a_decimal_comma_is_not_taken_for_a_thousand_separator() {
    let root = root("source in\n  N double(9,2)\ntarget out < in\n");
    write(root.path(), "SrcFiles/in.csv", "12,50\n1,250\n1,23,456.5\n1,2345\n");
    let run =
        offcenter(root.path(), &["run", "--set=in.delimiter=;", "--set=in.thousand-separator=,", "--format=json"]);
    assert_eq!(run.json()["sessions"][0]["row_errors"], 2);
    assert_eq!(read(root.path(), "TgtFiles/out.csv"), "1250.00\n123456.50\n");
}
