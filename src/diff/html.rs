//! A report as one page that needs nothing else.

use html_escape::encode_text as escape;
use similar::{ChangeTag, TextDiff};

use super::{Change, Compared, Report};
use crate::plan::normal::draw::{Picture, svg};

pub fn html(report: &Report, names: [&str; 2]) -> String {
    use rayon::prelude::*;
    let (verdict, [old, new]) = (report.verdict().word(), names.map(escape));
    let sections: Vec<_> = report.objects.par_iter().map(section).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>offcenter diff: {verdict}</title>\n<style>\n{}</style>\n<header><h1 class=\"{verdict}\">{verdict}</h1>\
         <p>{}</p><p><code>{old}</code> → <code>{new}</code></p></header>\n<main>\n{}</main>\n<script>\n{}</script>\n</html>\n",
        include_str!("page.css"),
        report.summary(),
        sections.concat(),
        include_str!("page.js")
    )
}

/// The new graph, with what was removed from the old one put back.
fn section(object: &Compared) -> String {
    let mut picture = object.plans[1].as_ref().map(Picture::of).unwrap_or_default();
    let mut nodes: Vec<_> = object.partners.0[1].iter().enumerate().map(|(new, &old)| [old, Some(new)]).collect();
    if let Some(old) = object.plans[0].as_ref().map(Picture::of) {
        let mut places = Vec::new();
        for (index, figure) in old.boxes.into_iter().enumerate() {
            places.push(object.partners.0[0][index].unwrap_or(nodes.len()));
            if places[index] == nodes.len() {
                nodes.push([Some(index), None]);
                picture.boxes.push(figure);
            }
        }
        let edges = old.edges.into_iter().map(|(from, to, label)| (places[from], places[to], label));
        picture.edges.extend(edges.filter(|edge| nodes[edge.0][1].is_none() || nodes[edge.1][1].is_none()));
    }
    picture.title.clear();
    let mut panels = String::new();
    for (index, (figure, node)) in picture.boxes.iter_mut().zip(&nodes).enumerate() {
        let effect = object.changes.iter().filter(|change| change.nodes == *node).map(|change| change.effect).max();
        figure.mark = match node {
            [None, _] => "added",
            [_, None] => "removed",
            _ => effect.map_or("", |effect| effect.word()),
        };
        let text = |side: usize| {
            object.plans[side].as_ref().zip(node[side]).map(|(plan, node)| plan.node_text(&plan.nodes[node]))
        };
        panels += &format!(
            "<div class=\"panel\" data-panel=\"{index}\" hidden>{}</div>\n",
            sides([0, 1].map(|side| text(side).unwrap_or_default()))
        );
    }
    let rows: String =
        object.changes.iter().map(|change| row(change, nodes.iter().position(|node| *node == change.nodes))).collect();
    let graph = match nodes.is_empty() {
        true => String::new(),
        false => format!(
            "<div class=\"graph\">{}</div>\n<p class=\"hint\">Choose a box to see it before and after.</p>\n",
            svg(&[picture])
        ),
    };
    let trial = object.trial.as_ref().map(|it| format!("<pre>{}</pre>", escape(&it.text()))).unwrap_or_default();
    let open = if object.plans.iter().all(Option::is_some) { " open" } else { "" };
    let worst = object.changes.iter().map(|change| change.effect).max().map_or("", |effect| effect.word());
    let whole = object
        .changes
        .first()
        .filter(|_| open.is_empty())
        .map(|it| format!(": {}", escape(&it.what)))
        .unwrap_or_default();
    format!(
        "<details{open}><summary><span class=\"tag {worst}\">{worst}</span> {}{whole}</summary>\n{graph}{panels}<table>\n{rows}</table>{trial}</details>\n",
        escape(&object.title)
    )
}

fn sides(texts: [String; 2]) -> String {
    let diff = TextDiff::from_lines(&texts[0], &texts[1]);
    let side = |title: &str, other: ChangeTag, tag: &str| {
        let line = |change: similar::Change<&str>| marked(change.value(), change.tag() != ChangeTag::Equal, tag);
        format!(
            "<div><h3>{title}</h3><pre>{}</pre></div>",
            diff.iter_all_changes().filter(|it| it.tag() != other).map(line).collect::<String>()
        )
    };
    side("Before", ChangeTag::Insert, "del") + &side("After", ChangeTag::Delete, "ins")
}

fn marked(text: &str, differs: bool, tag: &str) -> String {
    if differs { format!("<{tag}>{}</{tag}>", escape(text)) } else { escape(text).into() }
}

fn row(change: &Change, node: Option<usize>) -> String {
    let mut body = escape(&change.heading()).into_owned();
    for (words, tag) in change.words().into_iter().zip(["del", "ins"]) {
        let words =
            words.map(|words| words.iter().map(|(text, differs)| marked(text, *differs, tag)).collect::<String>());
        words.iter().for_each(|words| body += &format!("<code class=\"{tag}\">{words}</code>"));
    }
    let (effect, node) = (change.effect.word(), node.map(|node| format!(" data-node=\"{node}\"")).unwrap_or_default());
    let reach = if change.reach.is_empty() { String::new() } else { format!("reaches {}", escape(&change.reach)) };
    format!(
        "<tr{node}><td><span class=\"tag {effect}\">{effect}</span></td><td>{body}</td><td class=\"reach\">{reach}</td></tr>\n"
    )
}
