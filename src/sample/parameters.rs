//! Chooses values for a session's parameters, by trying likely ones on its plan.

use std::collections::BTreeSet;

use regex::Regex;

use super::datasets::{Datasets, live};
use super::{Session, model_of, rows};
use crate::expr::{Expr, Op};
use crate::plan::{FileSource, Plan, Source, Transformation, UNBOUND};
use crate::repository::same_name;
use crate::settings::{Layout, Parameters, Paths, Settings, secrets};
use crate::sql::{self, Engine};
use crate::value::date_format::DateFormat;
use crate::value::{Owned, Type};

/// The plans that are tried for one session.
const MOST_TRIALS: usize = 40;
/// A plan that is refused outweighs any number of rows that do not get through.
const REFUSED: usize = 1 << 20;

/// Stands in for a secret. It is too short to be masked as one.
const STAND_IN: &str = "Xy1";

/// The texts that name files, connections and tables.
fn names(plan: &Plan) -> Vec<String> {
    let mut names = vec![plan.options.log_file_name.clone()];
    let mut files: Vec<_> = plan.options.error_log.iter().map(|log| log.file.clone()).collect();
    for (_, node) in live(plan) {
        files.extend(node.transformation.needs().files.into_iter().map(|it| it.1));
        if let Transformation::Target(target) = &node.transformation {
            files.push(target.reject_file.clone());
        }
        if let Some(used) = node.transformation.database() {
            names.extend(used.tables.iter().flat_map(|table| table.schema.iter().chain([&table.name]).cloned()));
        }
    }
    names.extend(files.into_iter().flat_map(|file| [file.directory, file.name]));
    names
}

fn statements(plan: &Plan) -> Vec<(String, sql::Dialect)> {
    let uses = live(plan).filter_map(|(_, node)| node.transformation.database());
    uses.flat_map(|used| used.statements().map(|it| (it.clone(), used.connection.dialect)).collect::<Vec<_>>())
        .collect()
}

/// The strings in its expressions and its SQL.
fn literals(plan: &Plan) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    for (_, node) in live(plan) {
        let formulas = node.ports.iter().filter_map(|port| Some(&port.formula.as_ref()?.expr));
        let conditions: Vec<&Expr> = match &node.transformation {
            Transformation::Filter(condition) => vec![condition],
            Transformation::Router(router) => router.groups.iter().filter_map(|it| it.1.as_ref()).collect(),
            _ => Vec::new(),
        };
        for expr in conditions.into_iter().chain(formulas) {
            expr.walk(&mut |it| {
                found.extend(if let Op::Literal(Owned::String(text)) = &it.op { Some(text.clone()) } else { None })
            });
        }
    }
    found.extend(statements(plan).iter().flat_map(|(text, _)| text.split('\'').skip(1).step_by(2)).map(String::from));
    found
}

/// The settings, as `SESSION/INSTANCE.KEY`, without which a fixed-width file could not hold a string that the plan looks
/// for: the string starts with the null character. A real session sets that otherwise, but a mapping alone has none.
pub(super) fn repeating_nulls(plan: &Plan) -> Vec<String> {
    let literals = literals(plan);
    let is_hidden = |(_, node): &(_, &crate::plan::Node)| {
        let Transformation::Source(Source::File(FileSource { format, .. })) = &node.transformation else {
            return false;
        };
        let hides = |null: char| {
            literals.iter().any(|it| it.strip_prefix(null).is_some_and(|rest| rest.starts_with(char::is_alphanumeric)))
        };
        format.layout == Layout::Fixed
            && !format.repeat_null_character
            && format.null_character.filter(|&it| it != ' ').is_some_and(hides)
    };
    live(plan)
        .filter(is_hidden)
        .map(|(_, node)| format!("{}/{}.repeat-null-character", plan.session, node.name))
        .collect()
}

fn cost(plan: &Plan, settings: &Settings) -> usize {
    let is_refused = |(text, dialect): &&(String, _)| {
        sql::rewrite(text, *dialect, Engine::Sqlite, settings.clock(), &mut ()).is_err()
    };
    let refused = plan.problems.len() + statements(plan).iter().filter(is_refused).count();
    if refused > 0 {
        return refused * REFUSED;
    }
    let mut datasets = Datasets::of(&[plan], false, settings);
    rows::obstacles(&model_of(&[plan], &mut datasets, true, settings), &datasets)
}

/// What to try for a string, likeliest first.
fn candidates(plan: &Plan, name: &str, settings: &Settings) -> Vec<String> {
    let literals = literals(plan);
    let is_format = |text: &&str| ["YY", "RR"].iter().any(|year| text.to_uppercase().contains(year));
    let formats = literals.iter().map(String::as_str).filter(is_format).chain(["YYYY-MM-DD", "MM/DD/YYYY", "YYYY"]);
    let date = |format: DateFormat| {
        let mut text = Vec::new();
        format.write(&mut text, crate::value::Date::from(settings.clock().date()) - chrono::Days::new(30));
        String::from_utf8_lossy(&text).into_owned()
    };
    let mut all: Vec<String> = formats.filter_map(|format| DateFormat::compile(format).ok()).map(date).collect();
    all.extend(["1", " ", &word(name), "1 = 1", "'1'", "0", "Y", "N"].map(String::from));
    all.extend(literals.iter().filter(|it| it.len() < 30 && !it.contains(['\'', '\n', '\r'])).take(6).cloned());
    let mut seen = BTreeSet::new();
    all.retain(|it| seen.insert(it.clone()));
    all
}

/// A value that can be the name of a file, a schema or a table.
fn word(name: &str) -> String {
    super::datasets::file_name(name.rsplit('$').next().unwrap_or(name))
}

/// What fits where `mark` stands in SQL, if that is not a value: a name, a condition, or a clause that can be left out.
fn by_context(sql: &str, mark: &str, name: &str) -> Option<String> {
    static CONTEXTS: std::sync::LazyLock<[Regex; 3]> = std::sync::LazyLock::new(|| {
        let end = r"\s*(?:$|\)|\x01|(?:AND|OR|ORDER|GROUP|UNION)\b)";
        [
            r"\b(?:FROM|JOIN|INTO|UPDATE|TABLE)\s+\x00|\x00[.\w]|[.\w]\x00".to_owned(),
            format!(r"\b(?:WHERE|AND|OR|ON)[\s(]+\x00{end}"),
            format!(r"[\w')\x01]\s+\x00{end}"),
        ]
        .map(|it| Regex::new(&format!("(?i){it}")).expect("a valid pattern"))
    });
    static OTHERS: std::sync::LazyLock<Regex> =
        std::sync::LazyLock::new(|| Regex::new(r"'[^']*'|zq[0-9]+q").expect("a valid pattern"));
    let code = sql::code(sql).replace(mark, "\0");
    let code =
        OTHERS.replace_all(&code, |found: &regex::Captures| if found[0].starts_with('\'') { "''" } else { "\x01" });
    let values = [word(name), "1 = 1".into(), " ".into()];
    CONTEXTS.iter().zip(values).find(|(context, _)| context.is_match(&code)).map(|it| it.1)
}

impl Session<'_> {
    /// Gives a value to each name that needs one. `known` are those of other sessions, which are tried first.
    pub(super) fn choose_parameters(&mut self, known: &[(String, String)], settings: &Settings) {
        let mut plan = self.bind(settings);
        let declared = |name: &str| {
            self.call.mapping.into_iter().flat_map(|it| &it.variables).find(|it| same_name(&it.name, name))
        };
        let is_open =
            |name: &String| settings.parameters.get(name).is_none() && name.len() > 2 && !Paths::is_variable(name);
        let texts = names(&plan).into_iter().chain(statements(&plan).into_iter().map(|it| sql::code(&it.0)));
        let problems = plan.problems.iter().filter(|it| it.code == UNBOUND).map(|it| it.message.clone());
        let mentioned = texts.chain(problems).flat_map(|text| Parameters::mentioned(&text));
        let mut open: Vec<String> = Vec::new();
        for name in plan.parameter_names.iter().cloned().chain(mentioned).filter(is_open) {
            open.extend(open.iter().all(|it| !same_name(it, &name)).then_some(name));
        }
        let types: Vec<_> =
            open.iter().map(|name| declared(name).map(|it| (it.ty.datatype, it.is_parameter))).collect();

        // A mark shows where a name is pasted, and so what it stands for.
        let is_unset = |name: &str| plan.parameters.get(name).is_none() || secrets::is_secret_name(name);
        let unset: Vec<_> = open.iter().zip(&types).filter(|(name, _)| is_unset(name)).collect();
        let mark = |number: usize| format!("zq{number}q");
        self.parameters = unset.iter().enumerate().map(|(number, it)| (it.0.clone(), mark(number))).collect();
        let marked = self.bind(settings);
        let (pasted, sql) = (names(&marked), statements(&marked));
        // No run sees a real secret: a mask would not know it again once an expression had changed it.
        let masked = |name: &String| {
            let value = plan.parameters.get(name).filter(|_| !is_unset(name))?;
            Some((name.clone(), secrets::mask(value))).filter(|it| it.1 != value)
        };
        self.parameters = open.iter().filter_map(masked).collect();
        for (number, (name, ty)) in unset.into_iter().enumerate() {
            let is_name = pasted.iter().any(|text| text.contains(&mark(number)));
            let is_secret = secrets::is_secret_name(name);
            let text = is_secret
                .then(|| STAND_IN.into())
                .or_else(|| is_name.then(|| word(name)))
                .or_else(|| sql.iter().find_map(|it| by_context(&it.0, &mark(number), name)));
            let value = match ty {
                Some((Type::Date, true)) => {
                    Some((settings.clock() - chrono::Days::new(30)).format("%m/%d/%Y 00:00:00").to_string())
                }
                Some((Type::String, _)) | None => text.or(Some("1".into())),
                // A variable that counts or holds a time is meant to start from nothing.
                Some((ty, false)) if !is_secret || *ty == Type::Date => None,
                _ => Some("1".into()),
            };
            let shared = known.iter().find(|it| same_name(&it.0, name)).map(|it| it.1.clone());
            self.parameters.extend(shared.or(value).map(|value| (name.clone(), value)));
        }

        plan = self.bind(settings);
        let (mut best, mut trials) = (if open.is_empty() { 0 } else { cost(&plan, settings) }, 0);
        for (name, ty) in open.iter().zip(&types) {
            let values = match ty {
                Some((Type::String, _)) | None => candidates(&plan, name, settings),
                Some((Type::Date, _)) => vec![settings.clock().format("%m/%d/%Y 00:00:00").to_string()],
                _ => vec![
                    "0".into(),
                    "1".into(),
                    settings.clock().format("%Y").to_string(),
                    settings.clock().format("%Y%m%d").to_string(),
                ],
            };
            for value in values.into_iter().take((MOST_TRIALS / open.len()).max(8)) {
                // A trial that is refused costs little.
                if best == 0 || trials >= MOST_TRIALS && best < REFUSED {
                    return;
                }
                let before = self.parameters.clone();
                self.parameters.retain(|it| it.0 != *name);
                self.parameters.push((name.clone(), value));
                let tried = self.bind(settings);
                trials += 1;
                match cost(&tried, settings) {
                    cost if cost < best => (best, plan) = (cost, tried),
                    _ => self.parameters = before,
                }
            }
        }
    }
}
