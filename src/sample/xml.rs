//! Spells rows as the document that an XML source would read them from.

use quick_xml::escape::escape;

use crate::connect::database::spell;
use crate::plan::{XmlStep, XmlViews};
use crate::value::Value;

#[derive(Default)]
struct Element<'v> {
    name: &'v str,
    /// The row that it belongs to, if it repeats, and which occurrence it is.
    place: (Option<usize>, usize),
    attributes: Vec<(&'v str, String)>,
    text: Option<String>,
    children: Vec<Element<'v>>,
}

impl<'v> Element<'v> {
    /// The element of `row` at a path. Those from `repeats` steps down are the row's own.
    fn at(&mut self, path: &'v [XmlStep], repeats: usize, row: usize) -> &mut Self {
        path.iter().enumerate().fold(self, |parent, (depth, step)| {
            let (row, mut found) = ((depth >= repeats).then_some(row), 0);
            for occurrence in 1..=step.pivot.unwrap_or(1).clamp(1, 1000) {
                let is_it = |it: &Self| it.name == step.name && it.place == (row, occurrence);
                // Those of earlier rows need not be searched.
                let recent = parent
                    .children
                    .iter()
                    .enumerate()
                    .rev()
                    .take_while(|it| row.is_none() || it.1.place.0.is_none_or(|it| Some(it) == row));
                found = recent.into_iter().find(|it| is_it(it.1)).map(|it| it.0).unwrap_or_else(|| {
                    parent.children.push(Self { name: &step.name, place: (row, occurrence), ..Self::default() });
                    parent.children.len() - 1
                });
            }
            &mut parent.children[found]
        })
    }

    fn write(&self, depth: usize, out: &mut String) {
        let margin = "  ".repeat(depth);
        *out += &format!("{margin}<{}", self.name);
        self.attributes.iter().for_each(|(name, value)| *out += &format!(" {name}=\"{}\"", escape(value)));
        *out += &format!(">{}", escape(self.text.as_deref().unwrap_or_default()));
        if !self.children.is_empty() {
            out.push('\n');
            self.children.iter().for_each(|child| child.write(depth + 1, out));
            *out += &margin;
        }
        *out += &format!("</{}>\n", self.name);
    }
}

pub fn document(views: &XmlViews, rows: &[Vec<Value<'_>>]) -> String {
    let repeats = |path: &[XmlStep]| {
        let above = views.groups.iter().filter(|(_, row)| row.len() > 1 && path.starts_with(row));
        above.map(|(_, row)| row.len() - 1).min().unwrap_or(usize::MAX)
    };
    let declarations: Vec<_> = views.namespaces.iter().map(|(prefix, uri)| (format!("xmlns:{prefix}"), uri)).collect();
    let mut document = Element::default();
    for (number, row) in rows.iter().enumerate() {
        for (column, value) in
            views.columns.iter().zip(row).filter(|(column, value)| !column.path.is_empty() && !value.is_null())
        {
            let mut text = Vec::new();
            match value {
                Value::Date(date) => {
                    text.extend(date.format(if column.datatype == "date" { "%F" } else { "%FT%T" }).to_string().bytes())
                }
                value => spell(&mut text, value),
            }
            let (element, text) =
                (document.at(&column.path, repeats(&column.path), number), String::from_utf8_lossy(&text).into());
            match &column.attribute {
                Some(name) if element.attributes.iter().all(|it| it.0 != name) => element.attributes.push((name, text)),
                Some(_) => {}
                None => _ = element.text.get_or_insert(text),
            }
        }
        views.groups.iter().for_each(|(_, path)| _ = document.at(path, repeats(path), number));
    }
    views.groups.iter().take(1).for_each(|(_, path)| _ = document.at(&path[..1], usize::MAX, 0));
    let mut out = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
    for root in document.children.iter_mut().take(1) {
        root.attributes.extend(declarations.iter().map(|(name, uri)| (name.trim_end_matches(':'), (*uri).clone())));
        root.write(0, &mut out);
    }
    out
}
