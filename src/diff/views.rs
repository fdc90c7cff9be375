//! A report for a terminal, for a pull request, and as JSON.

use anstyle::{AnsiColor, Style};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::{Change, Compared, Effect, Report, Verdict};
use crate::plan::normal::{Normal, legible};

/// Values longer than this together go on lines of their own.
const SHORT: usize = 44;
/// The words that are kept on each side of a change inside a long value.
const CONTEXT: usize = 24;

impl Effect {
    pub fn word(self) -> &'static str {
        ["none", "operational", "data"][self as usize]
    }
}

impl Verdict {
    pub fn word(self) -> &'static str {
        ["identical", "equivalent", "changed"][self as usize]
    }
}

pub(super) fn some_of(names: &[String], most: usize) -> String {
    if names.len() <= most {
        names.join(", ")
    } else {
        format!("{} and {} more", names[..most - 1].join(", "), names.len() - most + 1)
    }
}

impl Report<'_> {
    /// What follows the verdict.
    pub(super) fn summary(&self) -> String {
        let count = |effect| self.changes().filter(|change| change.effect == effect).count();
        let [none, operational, data] = [Effect::None, Effect::Operational, Effect::Data].map(count);
        let counts = [(data, "can change data"), (operational, "operational"), (none, "with no effect")];
        let counts: Vec<_> =
            counts.iter().filter(|it| it.0 > 0).map(|(count, words)| format!("{count} {words}")).collect();
        let total = none + operational + data;
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        match self.verdict() {
            Verdict::Identical => "the exports differ in nothing but noise".into(),
            _ if self.unchanged == 0 => format!("{total} edit{} ({})", plural(total), counts.join(", ")),
            _ => format!(
                "{total} edit{} ({}); {} object{} unchanged",
                plural(total),
                counts.join(", "),
                self.unchanged,
                plural(self.unchanged)
            ),
        }
    }
}

impl Change {
    /// Such as `Filter fil_active: Filter Condition`.
    pub fn heading(&self) -> String {
        let ports = match &self.ports[..] {
            [] => String::new(),
            [only] => format!("{only}: "),
            ports => {
                let (noun, names): (Vec<_>, Vec<_>) = ports
                    .iter()
                    .filter_map(|it| it.split_once(' '))
                    .map(|(noun, name)| (noun, name.to_owned()))
                    .unzip();
                format!("{} {}s ({}): ", names.len(), noun[0], some_of(&names, 3))
            }
        };
        let node = if self.node.is_empty() { String::new() } else { format!("{}: ", self.node) };
        legible(&format!("{node}{ports}{}", self.what))
    }

    /// Each value in pieces, with whether the other lacks the piece.
    pub(super) fn words(&self) -> [Option<Vec<(String, bool)>>; 2] {
        let values = self.values.each_ref().map(|value| value.as_deref().map(legible));
        let [Some(old), Some(new)] = &values else { return values.map(|value| value.map(|it| vec![(it, true)])) };
        let (old, new) = (split(old), split(new));
        let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_slices(&old, &new);
        [ChangeTag::Insert, ChangeTag::Delete].map(|other| {
            let words: Vec<_> = diff
                .iter_all_changes()
                .filter(|it| it.tag() != other)
                .map(|it| (it.value(), it.tag() != ChangeTag::Equal))
                .collect();
            let piece = |run: &[(&str, bool)]| {
                let join = |words: &[(&str, bool)]| words.iter().map(|it| it.0).collect::<String>();
                let is_long = !run[0].1 && run.len() > 3 * CONTEXT && run.len() < words.len();
                (
                    if is_long {
                        format!("{} … {}", join(&run[..CONTEXT]), join(&run[run.len() - CONTEXT..]))
                    } else {
                        join(run)
                    },
                    run[0].1,
                )
            };
            Some(words.chunk_by(|a, b| a.1 == b.1).map(piece).collect())
        })
    }

    fn is_short(&self) -> bool {
        self.values.iter().flatten().map(String::len).sum::<usize>() <= SHORT
    }

    /// Both values on one line, after the heading.
    fn inline(&self, show: impl Fn(usize, String) -> String) -> String {
        match [0, 1].map(|side| self.values[side].as_deref().map(|value| show(side, legible(value)))) {
            [None, None] => String::new(),
            [Some(only), None] | [None, Some(only)] if matches!(self.what.as_str(), "added" | "removed") => {
                format!(" ({only})")
            }
            [old, new] => format!(" {} -> {}", old.as_deref().unwrap_or("(none)"), new.as_deref().unwrap_or("(none)")),
        }
    }
}

/// Names and numbers, and each other character.
fn split(text: &str) -> Vec<&str> {
    let is_word = |it: char| it.is_alphanumeric() || "_$".contains(it);
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let end = if is_word(first) { rest.find(|it| !is_word(it)).unwrap_or(rest.len()) } else { first.len_utf8() };
        words.push(&rest[..end]);
        rest = &rest[end..];
    }
    words
}

impl Compared<'_> {
    /// The change, if all that happened is that the object came or went.
    fn only_change(&self) -> Option<&Change> {
        self.changes.first().filter(|_| self.plans.iter().any(Option::is_none))
    }
}

/// Without `colour`, changed words are marked `[-so-]` and `{+so+}`.
pub fn text(report: &Report, colour: bool) -> String {
    let paint = |style: Style, text: &str| if colour { format!("{style}{text}{style:#}") } else { text.into() };
    let [red, green, yellow] = [AnsiColor::Red, AnsiColor::Green, AnsiColor::Yellow].map(AnsiColor::on_default);
    let (bold, dim) = (Style::new().bold(), Style::new().dimmed());
    let tag = |effect: Effect| paint([dim, yellow, red.bold()][effect as usize], &format!("{:11}", effect.word()));
    let (mut out, mut brief) = (String::new(), String::new());
    for object in &report.objects {
        if let Some(change) = object.only_change() {
            brief += &format!("  {} {}: {}\n", tag(change.effect), legible(&object.title), change.heading());
            continue;
        }
        out += &format!("{}\n", paint(bold, &legible(&object.title)));
        for change in &object.changes {
            out += &format!("  {} {}", tag(change.effect), change.heading());
            if change.is_short() {
                out += &change.inline(|side, value| paint([red, green][side], &value));
            }
            for (side, words) in change.words().into_iter().enumerate().filter(|_| !change.is_short()) {
                let (style, (sign, open, close)) = ([red, green][side], [("-", "[-", "-]"), ("+", "{+", "+}")][side]);
                let piece = |(text, differs): &(String, bool)| match differs {
                    true if colour => paint(style.bold().underline(), text),
                    true if change.values.iter().all(Option::is_some) => format!("{open}{text}{close}"),
                    _ => text.clone(),
                };
                words.iter().for_each(|words| {
                    out += &format!("\n{:14}{} {}", "", paint(style, sign), words.iter().map(piece).collect::<String>())
                });
            }
            out += "\n";
            if !change.reach.is_empty() {
                out += &format!("{:14}{}\n", "", paint(dim, &format!("reaches {}", legible(&change.reach))));
            }
        }
        object.trial.iter().for_each(|trial| trial.text().lines().for_each(|line| out += &format!("  {line}\n")));
        out += "\n";
    }
    if !brief.is_empty() {
        out += &format!("{}\n{brief}\n", paint(bold, "whole objects"));
    }
    out + &format!("{}: {}\n", paint(bold, report.verdict().word()), report.summary())
}

pub fn markdown(report: &Report) -> String {
    // An entity is never markup, a link or a mention.
    let plain = |it: char| {
        if it.is_ascii_punctuation() && !",()'=/".contains(it) { format!("&#{};", u32::from(it)) } else { it.into() }
    };
    let keeps = |text: &str, at: usize, it: char| {
        let inside = text[..at].ends_with(char::is_alphanumeric)
            && text[at + it.len_utf8()..].starts_with(char::is_alphanumeric);
        it == '_' && inside || it == '.' && !text.contains("www.") || it == ':' && text[at + 1..].starts_with(' ')
    };
    let escape = |text: &str| {
        text.char_indices().map(|(at, it)| if keeps(text, at, it) { it.into() } else { plain(it) }).collect::<String>()
    };
    let mut out = format!("## offcenter diff: {}\n\n{}\n", report.verdict().word(), report.summary());
    for object in &report.objects {
        out += &format!(
            "\n### {}\n\n| Effect | Change | Before | After | Reaches |\n|---|---|---|---|---|\n",
            escape(&legible(&object.title))
        );
        for change in &object.changes {
            let (words, mut cells) = (change.words(), Vec::new());
            for (words, tag) in words.iter().zip(["del", "ins"]) {
                let piece = |(text, differs): &(String, bool)| {
                    if *differs { format!("<{tag}>{}</{tag}>", escape(text)) } else { escape(text) }
                };
                cells.push(
                    words
                        .as_ref()
                        .map(|words| format!("<code>{}</code>", words.iter().map(piece).collect::<String>()))
                        .unwrap_or_default(),
                );
            }
            let effect = if change.effect == Effect::Data { "**data**" } else { change.effect.word() };
            out += &format!(
                "| {effect} | {} | {} | {} |\n",
                escape(&change.heading()),
                cells.join(" | "),
                escape(&change.reach.replace('\n', " "))
            );
        }
        // Indented, it is code whatever it holds.
        object.trial.iter().for_each(|it| {
            out.extend(["\n".into()].into_iter().chain(it.text().lines().map(|line| format!("    {line}\n"))))
        });
    }
    out
}

pub fn json(report: &Report) -> Value {
    let change = |object: &Compared, change: &Change| {
        json!({
            "object": if change.node.is_empty() { object.title.clone() } else { format!("{}: {}", object.title, change.node) },
            "effect": change.effect.word(), "affects": change.affects,
            "message": change.heading() + &change.inline(|_, value| value),
            "in": object.title, "node": change.node, "ports": change.ports, "what": change.what,
            "before": change.values[0], "after": change.values[1],
        })
    };
    let changes = report.objects.iter().flat_map(|object| object.changes.iter().map(|it| change(object, it)));
    let mut json = json!({"version": 1, "verdict": report.verdict().word(), "changes": changes.collect::<Value>()});
    let trials: Vec<_> = report.objects.iter().filter_map(|it| Some(it.trial.as_ref()?.json(&it.title))).collect();
    if !trials.is_empty() {
        json["data"] = trials.into();
    }
    json
}

/// A plain diff of the plans' text. A secret is masked in both, so a change to one is named after it.
pub fn unified(report: &Report, plans: [&[Normal]; 2], names: [&str; 2]) -> String {
    let [old, new] = plans.map(|plans| plans.iter().map(Normal::to_string).collect::<String>());
    let mut out = TextDiff::from_lines(&old, &new).unified_diff().header(names[0], names[1]).to_string();
    for object in &report.objects {
        let secrets = object.changes.iter().filter(|change| change.what.ends_with("a secret changed"));
        secrets.for_each(|change| out += &format!("{}: {}\n", legible(&object.title), change.heading()));
        object.trial.iter().for_each(|trial| out += &format!("{}: {}", legible(&object.title), trial.text()));
    }
    out
}
