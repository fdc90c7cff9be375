//! Graphs as DOT, Mermaid and SVG.

use html_escape::encode_quoted_attribute as escape;
use layout::core::base::Orientation;
use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::Point;
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;

use super::{Normal, legible, masked};

/// Straightening the edges of a larger graph takes too long.
const MOST_TO_STRAIGHTEN: usize = 150;
const LONGEST_LABEL: usize = 48;

#[derive(Default)]
pub struct Picture {
    pub title: String,
    pub boxes: Vec<Figure>,
    /// From, to and label.
    pub edges: Vec<(usize, usize, String)>,
}

pub struct Figure {
    pub kind: String,
    pub name: String,
    /// Its class in an SVG.
    pub mark: &'static str,
}

impl Picture {
    pub fn of(plan: &Normal) -> Self {
        let mut picture = Self { title: legible(&plan.title()), ..Self::default() };
        for (index, node) in plan.nodes.iter().enumerate() {
            picture.boxes.push(Figure { kind: legible(&node.kind), name: legible(&node.name), mark: "" });
            for input in node.inputs() {
                let condition = node.after.iter().find(|it| it.0 == input).and_then(|it| it.1.get("condition"));
                let label = condition.filter(|it| !it.stock).map(|it| legible(&masked("", it)));
                picture.edges.push((input, index, label.unwrap_or_default()));
            }
            picture.edges.extend(plan.called(node).into_iter().map(|lookup| (lookup, index, "called".into())));
        }
        picture
    }

    /// The drawing, with its width and height. Each box has its index as `data-node`.
    fn layout(&self) -> (String, f64, f64) {
        let mut graph = VisualGraph::new(Orientation::LeftToRight);
        let mut handles = Vec::new();
        for figure in &self.boxes {
            let size = Point::new(figure.name.chars().count().max(figure.kind.len()) as f64 * 7.9 + 24.0, 46.0);
            let element = Element::create(ShapeKind::new_box(""), StyleAttr::simple(), Orientation::TopToBottom, size);
            handles.push(graph.add_node(element));
        }
        for (from, to, label) in self.edges.iter().filter(|edge| edge.0 != edge.1) {
            let cut = if label.chars().count() > LONGEST_LABEL { "…" } else { "" };
            let label = label.chars().take(LONGEST_LABEL).collect::<String>() + cut;
            graph.add_edge(Arrow::simple(&label), handles[*from], handles[*to]);
        }
        let mut canvas = Canvas::default();
        if !handles.is_empty() {
            graph.do_it(false, handles.len() > MOST_TO_STRAIGHTEN, false, &mut canvas);
        }
        for (index, (figure, &handle)) in self.boxes.iter().zip(&handles).enumerate() {
            let (corner, end) = graph.pos(handle).bbox(false);
            let (Point { x, y }, width) = (corner, end.x - corner.x);
            canvas.include(end);
            canvas.svg += &format!(
                "<g class=\"node {}\" data-node=\"{index}\" transform=\"translate({x:.0} {y:.0})\"><rect width=\"{width:.0}\" \
                 height=\"46\" rx=\"6\"/><text class=\"kind\" x=\"12\" y=\"18\">{}</text><text x=\"12\" y=\"35\">{}</text></g>\n",
                figure.mark,
                escape(&figure.kind),
                escape(&figure.name)
            );
        }
        (canvas.svg, canvas.width + 20.0, canvas.height + 20.0)
    }
}

/// Keeps the edges and their labels; the boxes are drawn afterwards.
#[derive(Default)]
struct Canvas {
    svg: String,
    width: f64,
    height: f64,
}

impl Canvas {
    fn include(&mut self, point: Point) {
        (self.width, self.height) = (self.width.max(point.x), self.height.max(point.y));
    }
}

impl RenderBackend for Canvas {
    fn draw_rect(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>, _: Option<ClipHandle>) {}

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, at: Point, text: &str, _: &StyleAttr) {
        if !text.is_empty() {
            self.include(at);
            self.svg += &format!("<text class=\"label\" x=\"{:.0}\" y=\"{:.0}\">{}</text>\n", at.x, at.y, escape(text));
        }
    }

    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        _: (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        self.svg += "<path class=\"edge\" d=\"";
        for (index, &(a, b)) in path.iter().enumerate() {
            let (first, second) = [("M", "C"), ("", ""), ("S", "")][index.min(2)];
            self.svg += &format!("{first}{:.0} {:.0} {second}{:.0} {:.0} ", a.x, a.y, b.x, b.y);
            self.include(b);
        }
        self.svg += "\"/>\n";
    }

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}

/// The pictures one above another.
pub fn svg(pictures: &[Picture]) -> String {
    let (mut body, mut width, mut height) = (String::new(), 0f64, 0f64);
    for picture in pictures {
        let (drawing, own_width, own_height) = picture.layout();
        let (title, gap) = (escape(&picture.title), if picture.title.is_empty() { 0.0 } else { 30.0 });
        body += &format!(
            "<g transform=\"translate(0 {:.0})\"><text x=\"12\" y=\"-6\">{title}</text>\n{drawing}</g>\n",
            height + gap
        );
        (width, height) = (width.max(own_width).max(title.len() as f64 * 8.0 + 24.0), height + own_height + gap);
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">\n\
         <style>text{{font:13px monospace;fill:#1f2328}}.kind,.label{{font-size:11px;fill:#59636e}}\
         .label{{text-anchor:middle}}rect{{fill:#f6f8fa;stroke:#8c959f}}\
         .edge{{fill:none;stroke:#8c959f;stroke-width:1.4;marker-end:url(#head)}}</style>\n\
         <marker id=\"head\" markerWidth=\"7\" markerHeight=\"6\" refX=\"7\" refY=\"3\" orient=\"auto\">\
         <path d=\"M0 0L7 3L0 6z\" fill=\"#8c959f\"/></marker>\n{body}</svg>\n"
    )
}

pub fn dot(pictures: &[Picture]) -> String {
    let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let mut out = "digraph plan {\n  rankdir=LR;\n  node [shape=box, style=rounded];\n".to_owned();
    for (id, picture) in pictures.iter().enumerate() {
        out += &format!("  subgraph cluster_{id} {{\n    label=\"{}\";\n", quoted(&picture.title));
        for (index, Figure { kind, name, .. }) in picture.boxes.iter().enumerate() {
            out += &format!("    n{id}_{index} [label=\"{}\\n{}\"];\n", quoted(kind), quoted(name));
        }
        for (from, to, label) in &picture.edges {
            out += &format!("    n{id}_{from} -> n{id}_{to} [label=\"{}\"];\n", quoted(label));
        }
        out += "  }\n";
    }
    out + "}\n"
}

pub fn mermaid(pictures: &[Picture]) -> String {
    let plain =
        |it: char| if it.is_alphanumeric() || " _./".contains(it) { it.into() } else { format!("#{};", u32::from(it)) };
    let quoted = |text: &str| text.chars().map(plain).collect::<String>();
    let mut out = "flowchart LR\n".to_owned();
    for (id, picture) in pictures.iter().enumerate() {
        out += &format!("  subgraph p{id}[\"{}\"]\n", quoted(&picture.title));
        for (index, Figure { kind, name, .. }) in picture.boxes.iter().enumerate() {
            out += &format!("    n{id}_{index}[\"{}<br>{}\"]\n", quoted(kind), quoted(name));
        }
        for (from, to, label) in &picture.edges {
            let label = if label.is_empty() { String::new() } else { format!("|\"{}\"|", quoted(label)) };
            out += &format!("    n{id}_{from} -->{label} n{id}_{to}\n");
        }
        out += "  end\n";
    }
    out
}
