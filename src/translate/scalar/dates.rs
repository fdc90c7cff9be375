//! Makes a routine of each date format, since no engine reads and writes dates as PowerCenter does.

use super::library::{Body, Library};
use crate::value::date_format::{DateFormat, Field, Item, MONTHS, WEEKDAYS};

fn quoted(text: &str) -> String {
    // Each of these means something to one engine or to Jinja.
    let piece = |it: char| {
        if it.is_control() || "'\\{$".contains(it) { format!("' || chr({}) || '", it as u32) } else { it.into() }
    };
    format!("'{}'", text.chars().map(piece).collect::<String>())
}

fn names(all: &[&'static str], short: bool) -> Vec<&'static str> {
    all.iter().map(|name| if short { &name[..3] } else { *name }).collect()
}

fn number(field: Field) -> String {
    let part = |unit| format!("cast(extract({unit} from d) as bigint)");
    let whole = |sql: String| format!("cast(floor({sql}) as bigint)");
    match field {
        Field::Year(_) | Field::NearYear => part("year"),
        Field::Quarter => whole(format!("({} + 2) / 3.0", part("month"))),
        Field::Month => part("month"),
        Field::WeekOfYear => whole("(pc_day_of_year(d) + 6) / 7.0".into()),
        Field::WeekOfMonth => whole(format!("({} + 6) / 7.0", part("day"))),
        Field::DayOfYear => "pc_day_of_year(d)".into(),
        Field::Day => part("day"),
        Field::Weekday => "(pc_day_number(d) + 1) % 7 + 1".into(),
        Field::JulianDay => "pc_day_number(d)".into(),
        Field::Hour12 => format!("({} + 11) % 12 + 1", part("hour")),
        Field::Hour24 => part("hour"),
        Field::Minute => part("minute"),
        Field::Second => whole("extract(second from d)".into()),
        Field::SecondOfDay => whole("pc_time_of_day(d) / 1e6".into()),
        Field::Fraction(3) => whole("pc_time_of_day(d) % 1000000 / 1000".into()),
        Field::Fraction(6) => "pc_time_of_day(d) % 1000000".into(),
        Field::Fraction(_) => "pc_time_of_day(d) % 1000000 * 1000".into(),
    }
}

/// Runs of literal bytes as text, and each other item alone.
fn runs(items: &[Item]) -> impl Iterator<Item = (usize, Result<Item, String>)> {
    let mut place = 0;
    items.chunk_by(|a, b| matches!((a, b), (Item::Literal(_), Item::Literal(_)))).map(move |run| {
        let bytes: Vec<u8> =
            run.iter().filter_map(|it| if let Item::Literal(byte) = it { Some(*byte) } else { None }).collect();
        place += run.len();
        (place - run.len(), if bytes.is_empty() { Ok(run[0]) } else { Err(String::from_utf8_lossy(&bytes).into()) })
    })
}

fn writer(format: &DateFormat) -> String {
    let pick = |field, all: Vec<&str>| {
        let arms: String = all.iter().zip(1..).map(|(name, n)| format!(" when {n} then '{name}'")).collect();
        format!("case {}{arms} end", number(field))
    };
    let piece = |(_, item)| match item {
        Ok(Item::Number(field)) => format!("pc_digits({}, {})", number(field), Field::width(field)),
        Ok(Item::MonthName { short }) => pick(Field::Month, names(&MONTHS, short)),
        Ok(Item::DayName { short }) => pick(Field::Weekday, names(&WEEKDAYS, short)),
        Ok(half) => {
            let [am, pm] = if half == (Item::Half { dots: true }) { ["A.M.", "P.M."] } else { ["AM", "PM"] };
            format!("case when extract(hour from d) < 12 then '{am}' else '{pm}' end")
        }
        Err::<_, String>(text) => quoted(&text),
    };
    let pieces: Vec<String> =
        runs(format.items().0).map(piece).chain(format.items().0.is_empty().then(|| "''".into())).collect();
    format!("case when d is not null then\n    {}\nend", pieces.join("\n    || "))
}

/// A pattern with a group for each field, and the item of each group. `None` if no text can be read.
fn pattern(format: &DateFormat) -> Option<(String, Vec<Item>)> {
    let (items, required) = format.items();
    let (mut pattern, mut groups, mut open) = ("(?i)^".to_owned(), Vec::new(), 0);
    let is_number = |at: Option<usize>| matches!(at.and_then(|at| items.get(at)), Some(Item::Number(_)));
    for (place, item) in runs(items) {
        let follows_number = is_number(place.checked_sub(1));
        if place >= required && follows_number {
            (pattern, open) = (pattern + "(?:", open + 1);
        }
        pattern += &match item {
            Ok(Item::Number(Field::Quarter | Field::WeekOfYear | Field::WeekOfMonth | Field::Weekday)) => return None,
            Ok(Item::Number(field)) => {
                let is_full =
                    follows_number || is_number(Some(place + 1)) || matches!(field, Field::Year(_) | Field::NearYear);
                format!("([0-9]{{{}{}}})", if is_full { "" } else { "1," }, field.width())
            }
            Ok(Item::MonthName { short }) => format!("({})", names(&MONTHS, short).join("|")),
            Ok(Item::DayName { short }) => format!("({})", names(&WEEKDAYS, short).join("|")),
            Ok(_) => "([AP]M|[AP][.]M[.])".into(),
            Err(ref text) => {
                let separator = |it: char| it == ' ' || it.is_ascii_punctuation();
                text.chars()
                    .map(|it| if separator(it) { r"[ -/:-@\[-`\x7B-~]".into() } else { it.to_string() })
                    .collect()
            }
        };
        groups.extend(item.ok());
    }
    (!items.is_empty()).then(|| (pattern + &")?".repeat(open) + "$", groups))
}

/// The body of a routine over the text `s`, its pattern `p`, and perhaps `today`.
fn reader(groups: &[Item]) -> String {
    let this_year = "cast(extract(year from today) as bigint)";
    let mut parts = [this_year, "1", "1", "0", "0", "0", "0"].map(String::from);
    let (mut half, mut day_of_year, mut julian_day, mut checks) = (None, None, None, "pc_matches(s, p)".to_owned());
    for (item, group) in groups.iter().zip(1..) {
        let (n, text) = (format!("cast(pc_group(s, p, {group}) as bigint)"), format!("pc_group(s, p, {group})"));
        let Item::Number(field) = *item else {
            if let Item::MonthName { .. } = item {
                let all = names(&MONTHS, true).concat().to_uppercase();
                parts[1] = format!("cast((position(upper(left({text}, 3)) in '{all}') + 2) / 3 as bigint)");
            } else if let Item::Half { .. } = item {
                half = Some(format!("left({text}, 1)"));
            }
            continue;
        };
        match field {
            Field::Year(4) => parts[0] = n,
            Field::Year(width) => parts[0] = format!("{this_year} - {this_year} % {} + {n}", 10_u32.pow(width.into())),
            Field::NearYear => parts[0] = format!("pc_near_year({n}, today)"),
            Field::Month => parts[1] = n,
            Field::Day => parts[2] = n,
            Field::DayOfYear => day_of_year = Some(n),
            Field::JulianDay => julian_day = Some(n),
            Field::Hour12 => (checks, parts[3]) = (format!("{checks} and coalesce({n}, 1) between 1 and 12"), n),
            Field::Hour24 => parts[3] = n,
            Field::Minute => parts[4] = n,
            Field::Second => parts[5] = n,
            Field::SecondOfDay => {
                let whole = |by| format!("cast(floor({n} / {by}.0) as bigint)");
                [parts[3], parts[4], parts[5]] = [whole(3600), whole(60) + " % 60", format!("{n} % 60")];
            }
            _ => parts[6] = format!("pc_fraction({text})"),
        }
    }
    if let Some(half) = half {
        parts[3] = format!("pc_hour({}, {half})", parts[3]);
    }
    if julian_day.is_some() {
        parts[0] = "1970".into();
    }
    if julian_day.is_some() || day_of_year.is_some() {
        parts[1..3].fill("1".into());
    }
    let date = format!("pc_make_date_time(\n        {}\n    )", parts.join(",\n        "));
    let date = match (julian_day, day_of_year) {
        (Some(n), _) => format!("pc_add_to_date({date}, 'day', {n} - 2440588)"),
        (_, Some(n)) => format!("pc_on_day_of_year({date}, {n})"),
        _ => date,
    };
    format!("case when {checks} then\n    {date}\nend")
}

impl Library {
    /// Gives a routine a name after `format`, which is numbered only if another format has that name.
    fn name(&mut self, verb: &str, format: &str, parameters: &str, body: String) -> String {
        let stem =
            crate::translate::names::shortened(&format!("pc_{verb}_{}", crate::translate::names::word(format)), 56);
        for number in 1.. {
            let name = if number == 1 { stem.clone() } else { format!("{stem}_{number}") };
            match self.made.iter().find(|(signature, _)| signature.starts_with(&format!("{name}("))) {
                Some((_, Body::Common(known))) if *known != body => continue,
                _ => self.made.insert(format!("{name}{parameters}"), Body::Common(body)),
            };
            return name;
        }
        unreachable!("some number is free")
    }

    pub fn date_writer(&mut self, text: &str, format: &DateFormat) -> String {
        self.name("to_char", text, "(d timestamp) text", writer(format))
    }

    /// It takes the clock too, if the format needs today's date.
    pub fn date_reader(&mut self, text: &str, format: &DateFormat) -> String {
        let (today, passed) = if format.needs_today() { (", today timestamp", ", today") } else { ("", "") };
        let body = match pattern(format) {
            Some((pattern, groups)) => {
                let fields = self.name("fields", text, &format!("(s text, p text{today}) timestamp"), reader(&groups));
                format!("{fields}(s, '{pattern}'{passed})")
            }
            None => "cast(null as timestamp)".into(),
        };
        self.name("to_date", text, &format!("(s text{today}) timestamp"), body)
    }
}
