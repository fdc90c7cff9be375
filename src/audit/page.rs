//! The audit as one page that needs nothing else. Its script puts the data in as text, never as markup.

use std::io::{self, Write};

use super::Graphs;

const SCRIPTS: [&str; 5] = [
    include_str!("page/elements.js"),
    include_str!("page/graph.js"),
    include_str!("page/objects.js"),
    include_str!("page/lists.js"),
    include_str!("page/main.js"),
];

/// `audit` is its JSON. Each graph is an element of its own, which is parsed only when it is opened.
pub fn write(out: &mut impl Write, audit: &str, graphs: &Graphs) -> io::Result<()> {
    write!(out, "{}<style>\n{}</style>\n", include_str!("page/page.html"), include_str!("page/page.css"))?;
    let mut data =
        |id: &str, json: &str| writeln!(out, "<script type=\"application/json\" id=\"data-{id}\">{json}</script>");
    data("audit", &audit.replace('<', "\\u003c"))?;
    for (kind, graphs) in [("mapping", &graphs.mappings), ("workflow", &graphs.workflows)] {
        graphs.iter().enumerate().try_for_each(|(number, json)| data(&format!("{kind}-{number}"), json))?;
    }
    write!(out, "<script>\n'use strict';\n{}</script>\n</html>\n", SCRIPTS.join("\n"))
}
