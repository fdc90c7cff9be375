//! Traced columns as text, as a graph and as OpenLineage events.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Column, Stored, Via};
use crate::plan::normal::draw::{Figure, Picture};
use crate::plan::normal::legible;

fn by_job(columns: &[Column]) -> impl Iterator<Item = &[Column]> {
    columns.chunk_by(|a, b| (&a.folder, &a.mapping, &a.session) == (&b.folder, &b.mapping, &b.session))
}

pub fn text(columns: &[Column]) -> String {
    let mut out = String::new();
    for job in by_job(columns) {
        let session = job[0].session.as_ref().map(|name| format!(", in session {name}")).unwrap_or_default();
        out += &(legible(&format!("mapping {}/{}{session}", job[0].folder, job[0].mapping)) + "\n");
        for column in job {
            out += &format!("  {}\n", legible(&column.target));
            let from = |via, generators: &[String]| {
                let columns = column.from.iter().filter(|it| it.via == via).map(|it| &it.column);
                let ports = column.through.iter().filter(|it| it.1 == via).map(|it| &it.0);
                columns.chain(ports).chain(generators).cloned().collect::<Vec<_>>()
            };
            let (value, condition) = (from(Via::Value, &column.generators), from(Via::Condition, &column.deciders));
            for (label, names) in [("value", value), ("condition", condition), ("fed by", column.fed_by.clone())] {
                if !names.is_empty() {
                    out += &format!("    {label:10} {}\n", legible(&names.join(", ")));
                }
            }
        }
        out += "\n";
    }
    out
}

/// A box for each column of a table or a file, so that one mapping's targets are the next one's sources.
pub fn picture(columns: &[Column]) -> Picture {
    let (mut picture, mut boxes, mut edges) = (Picture::default(), BTreeMap::new(), BTreeSet::new());
    let mut place = |it: &Stored| {
        *boxes.entry((it.folded.clone(), it.field.clone())).or_insert_with(|| {
            picture.boxes.push(Figure { kind: legible(&it.dataset), name: legible(&it.field), mark: "" });
            picture.boxes.len() - 1
        })
    };
    for column in columns {
        let to = place(&column.stored);
        let label = |via| if via == Via::Value { "" } else { "condition" }.to_owned();
        edges.extend(column.from.iter().map(|from| (place(&from.stored), to, label(from.via))));
    }
    Picture { edges: edges.into_iter().collect(), ..picture }
}

/// One job event for each mapping, a line each. `time` is in RFC 3339.
pub fn open_lineage(columns: &[Column], time: &str) -> String {
    const PRODUCER: &str = concat!("urn:offcenter:", env!("CARGO_PKG_VERSION"));
    const EVENT: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/JobEvent";
    const FACET: &str =
        "https://openlineage.io/spec/facets/1-2-0/ColumnLineageDatasetFacet.json#/$defs/ColumnLineageDatasetFacet";
    let namespace = |it: &Stored| if it.is_file { "file" } else { "database" };
    let event = |job: &[Column]| {
        let (mut inputs, mut outputs) = (BTreeSet::new(), BTreeMap::<_, BTreeMap<_, Vec<Value>>>::new());
        for Column { stored, from, .. } in job {
            let fields =
                outputs.entry((namespace(stored), &stored.dataset)).or_default().entry(&stored.field).or_default();
            for origin in from {
                let (it, kind) = (&origin.stored, if origin.via == Via::Value { "DIRECT" } else { "INDIRECT" });
                inputs.insert((namespace(it), &it.dataset));
                fields.push(json!({"namespace": namespace(it), "name": it.dataset, "field": it.field, "transformations": [{"type": kind}]}));
            }
        }
        let output = |((namespace, name), fields): (_, BTreeMap<&String, Vec<Value>>)| {
            let fields: serde_json::Map<_, _> =
                fields.into_iter().map(|(field, from)| (field.clone(), json!({"inputFields": from}))).collect();
            json!({"namespace": namespace, "name": name, "facets": {"columnLineage": {"_producer": PRODUCER, "_schemaURL": FACET, "fields": fields}}})
        };
        let event = json!({
            "eventTime": time, "producer": PRODUCER, "schemaURL": EVENT,
            "job": {"namespace": job[0].folder, "name": job[0].session.as_ref().unwrap_or(&job[0].mapping)},
            "inputs": inputs.iter().map(|(namespace, name)| json!({"namespace": namespace, "name": name})).collect::<Value>(),
            "outputs": outputs.into_iter().map(output).collect::<Value>(),
        });
        format!("{event}\n")
    };
    by_job(columns).map(event).collect()
}
