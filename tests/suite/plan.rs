//! What a bound plan holds.

use offcenter::Diagnostic;
use offcenter::internal::expr::Op;
use offcenter::internal::plan::{
    self, FileTarget, Job, Node, Normalized, Plan, Source, Start, Target, Transformation, Writer,
};
use offcenter::internal::repository::Repository;
use offcenter::internal::settings::{Header, Layout, Settings};
use offcenter::internal::value::Type;

use crate::check::{ORDERS, edit};

fn try_bind(export: &str, settings: &str) -> Result<Plan, Diagnostic> {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("export"), export).unwrap();
    std::fs::write(root.path().join("offcenter.toml"), settings).unwrap();
    let settings = Settings::load(root.path())?;
    let (repository, unreadable) = Repository::load(&[root.path().into()]);
    assert_eq!(unreadable, []);
    let call = match plan::select(&repository, &settings)? {
        Job::Workflow(tasks) => tasks.sessions().next().unwrap().clone(),
        Job::Session(call) => *call,
    };
    Ok(plan::bind(&repository, &call, &settings, &Start::at(settings.clock())))
}

fn bind(export: &str, settings: &str) -> Plan {
    let plan = try_bind(export, settings).unwrap();
    assert_eq!(plan.problems, []);
    plan
}

fn node<'p>(plan: &'p Plan, name: &str) -> &'p Node {
    plan.graph.node_weights().find(|node| node.name == name).unwrap()
}

fn target(plan: &Plan) -> (&FileTarget, Vec<usize>) {
    match &plan.graph[plan.load_order[0]].transformation {
        Transformation::Target(Target { writer: Writer::File(file), fields, .. }) => {
            (file, fields.iter().map(|field| field.width).collect())
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_layer_overrides_the_one_below_attribute_by_attribute() {
    let layers = [
        ("mapping = 'm_orders'", "$PMTargetFileDir", "orders.out", 0),
        ("session = 'sales/s_orders'", r"$PMTargetFileDir\daily", "totals.csv", 3),
        ("param.'$$k' = 7", r"$PMTargetFileDir\daily", "totals_7.csv", 3),
        (
            "now = '2024-01-31T15:00:00'\nset.'load/orders'.name = 't_%Y_%l.csv'",
            r"$PMTargetFileDir\daily",
            "t_2024_03.csv",
            3,
        ),
    ];
    for (settings, directory, name, stop_on_errors) in layers {
        let plan = bind(ORDERS, settings);
        let file = &target(&plan).0.file;
        assert_eq!((&*file.directory, &*file.name, plan.options.stop_on_errors), (directory, name, stop_on_errors));
    }
}

#[test]
fn a_source_comes_through_its_shortcut_in_column_order() {
    let plan = bind(ORDERS, "");
    let source = node(&plan, "orders");
    let Transformation::Source(Source::File(file)) = &source.transformation else { panic!("{source:?}") };
    assert_eq!(source.ports.iter().map(|port| &*port.name).collect::<Vec<_>>(), ["N", "ITEM"]);
    assert_eq!((&*file.format.delimiters, file.format.quote, file.format.skip_rows), ("\t,", Some('"'), 1));
}

#[test]
fn a_mapplet_has_its_interface_types_and_its_own_parameters() {
    for (settings, added) in [("param.'$$K' = 100", "5"), ("param.'$$K' = 100\nparam.'mp_add.$$K' = 1", "1")] {
        let plan = bind(ORDERS, settings);
        for instance in ["first", "second"] {
            assert_eq!(node(&plan, &format!("{instance}.IN")).ports[0].ty.datatype, Type::Decimal);
            let mut literals = Vec::new();
            node(&plan, &format!("{instance}.add")).ports[1].formula.as_ref().unwrap().expr.walk(&mut |expr| {
                if let Op::Literal(value) = &expr.op {
                    literals.push(format!("{:?}", value.get()));
                }
            });
            assert!(
                literals == [format!("Integer({added})")] || literals == [format!("Double({added}.0)")],
                "{literals:?}"
            );
        }
    }
}

#[test]
fn only_a_computed_port_linked_straight_to_a_target_is_unstored() {
    let plan = bind(ORDERS, "");
    let unstored = plan.graph.raw_edges().iter().filter(|edge| edge.weight.unstored);
    assert_eq!(unstored.map(|edge| &*plan.graph[edge.source()].name).collect::<Vec<_>>(), ["label"]);
}

#[test]
fn a_table_sent_to_a_file_is_csv_or_has_room_for_sign_and_point() {
    let table = edit(ORDERS, r#""totals" DATABASETYPE ="Flat File""#, r#""totals" DATABASETYPE ="Oracle""#);
    let table = edit(&table, r#"<FLATFILE DELIMITED ="YES" DELIMITERS ="|"/>"#, "");
    let csv = bind(&table, "mapping = 'm_orders'\ntarget.orders = 'out.csv'");
    assert_eq!((target(&csv).0.table_as_csv, &target(&csv).0.header), (true, &Header::Names));

    let fixed = "mapping = 'm_orders'\ntarget.orders = 'out'\nset.orders.layout = 'fixed'";
    for (datatype, width) in [("number(p,s)", 11), ("number", 16), ("integer", 10), ("date", 19)] {
        let column = edit(&table, r#""TOTAL" DATATYPE ="number""#, &format!(r#""TOTAL" DATATYPE ="{datatype}""#));
        let plan = try_bind(&column, fixed).unwrap();
        let (file, widths) = target(&plan);
        assert_eq!((file.table_as_csv, file.format.layout, widths), (false, Layout::Fixed, vec![30, width]));
    }
}

#[test]
fn a_normalizer_repeats_single_columns_and_pads_short_ones() {
    let port = |name: &str, role: &str, column: &str| {
        format!(r#"<TRANSFORMFIELD NAME="{name}" DATATYPE="integer" PORTTYPE="{role}" REF_SOURCE_FIELD="{column}"/>"#)
    };
    let inputs = ["A", "B", "B", "C", "C", "C"].iter().enumerate().map(|(n, it)| port(&format!("in{n}"), "INPUT", it));
    let outputs = ["A", "B", "C"].map(|column| port(column, "OUTPUT", column));
    let ports: String = inputs.chain(outputs).chain([port("GCID_B", "GENERATED COLUMN ID/OUTPUT", "B")]).collect();
    let normalizer = format!(
        r#"<TRANSFORMATION NAME="nrm" TYPE="Normalizer">{ports}<SOURCEFIELD NAME="A" OCCURS="0"/>
           <SOURCEFIELD NAME="B" OCCURS="2"/><SOURCEFIELD NAME="C" OCCURS="3"/></TRANSFORMATION>
           <INSTANCE NAME="nrm" TYPE="TRANSFORMATION" TRANSFORMATION_NAME="nrm"/>"#
    );
    let plan = bind(&edit(ORDERS, "<!-- mapping -->", &normalizer), "");
    let Node { transformation: Transformation::Normalizer(normalizer), live: false, .. } = node(&plan, "nrm") else {
        panic!()
    };
    let rows = normalizer.outputs.iter().map(|(_, output)| match output {
        Normalized::Column(ports) => ports.iter().map(|port| port.map_or(-1, |port| port as i64)).collect(),
        Normalized::ColumnId(ids) => ids.iter().map(|id| id.unwrap_or(-1)).collect(),
        Normalized::Key(key) => vec![*key],
    });
    assert_eq!(rows.collect::<Vec<Vec<_>>>(), [[0, 0, 0], [1, 2, -1], [3, 4, 5], [1, 2, -1]]);
}

#[test]
fn a_choice_that_is_not_clear_is_refused_with_the_choices() {
    let two = edit(ORDERS, "</WORKFLOW>", r#"</WORKFLOW><WORKFLOW NAME="wf_other"/>"#);
    for (settings, code) in [("", "ambiguous-name"), ("workflow = 'Common/wf_orders'", "missing-object")] {
        let problem = try_bind(&two, settings).unwrap_err();
        assert_eq!(problem.code, code);
        assert!(problem.remedy.unwrap().ends_with("--workflow Sales/wf_orders\n    --workflow Sales/wf_other"));
    }
    assert_eq!(bind(&two, "workflow = 'wf_orders'").session, "load");
}
