//! Structs that mirror the XML, with the attributes that some code reads. The tree keeps all the others.

use serde::Deserialize;

/// Declares a struct: its attributes, then after `;` its children by tag. `index` finds its element in the document.
macro_rules! elements {
    ($($name:ident { $($attribute:ident: $ty:ty),* ; $($tag:literal $children:ident: $child:ident),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "UPPERCASE", bound(deserialize = "'de: 'd"))]
        pub struct $name<'d> {
            #[serde(rename = ".")]
            pub index: u32,
            $(pub $attribute: $ty,)*
            $(#[serde(rename = $tag)] pub $children: Vec<$child<'d>>,)*
        }
    )*};
}

elements! {
    Powermart { ; "<REPOSITORY>" repositories: Repository }
    Repository { name: &'d str; "<FOLDER>" folders: Folder }
    Folder {
        name: &'d str;
        "<SOURCE>" sources: Table, "<TARGET>" targets: Table, "<TRANSFORMATION>" transformations: Transformation,
        "<MAPPING>" mappings: Mapping, "<MAPPLET>" mapplets: Mapping, "<SHORTCUT>" shortcuts: Shortcut,
        "<EXPRMACRO>" macros: Macro, "<CONFIG>" configs: Config, "<SCHEDULER>" schedulers: Named,
        "<TASK>" tasks: Task, "<SESSION>" sessions: Session, "<WORKLET>" worklets: Workflow,
        "<WORKFLOW>" workflows: Workflow
    }
    Named { name: &'d str; }
    Partition { name: &'d str; "<ATTRIBUTE>" attributes: Pair }
    Pair { name: &'d str, value: &'d str, partitionname: Option<&'d str>, execorder: i64, reverseassignment: bool; }
    Shortcut {
        name: &'d str, objecttype: &'d str, refobjectname: &'d str, foldername: &'d str, dbdname: &'d str,
        referenceddbd: &'d str;
    }
    Macro { name: &'d str, expression: &'d str; "<MACROARGUMENT>" arguments: MacroArgument }
    MacroArgument { name: &'d str, datatype: &'d str, precision: u32, scale: u32, argorder: i64; }

    Table {
        name: &'d str, dbdname: &'d str, databasetype: &'d str, ownername: &'d str;
        "<FLATFILE>" flat_file: FlatFile, "<SOURCEFIELD>" source_fields: Field, "<TARGETFIELD>" target_fields: Field,
        "<TABLEATTRIBUTE>" attributes: Pair, "<GROUP>" groups: Group, "<XMLINFO>" xml_info: XmlInfo,
        "<METADATAEXTENSION>" extensions: Pair
    }
    XmlInfo { ; "<XMLTEXT>" texts: XmlText }
    XmlText { r#type: &'d str, text: &'d str; }
    Field {
        name: &'d str, datatype: &'d str, precision: u32, scale: i64, fieldnumber: i64, nullable: &'d str,
        keytype: &'d str, physicaloffset: u32, physicallength: u32, fieldproperty: i64,
        isfilenamefield: bool, picturetext: &'d str, occurs: u32, usage: &'d str, usage_flags: &'d str,
        group: &'d str, referencedfield: &'d str, referencedtable: &'d str;
        "<SOURCEFIELD>" fields: Field, "<FIELDATTRIBUTE>" attributes: Pair
    }
    FlatFile {
        delimited: Option<bool>, codepage: &'d str, delimiters: Option<&'d str>, multidelimitersasand: bool,
        consecdelimitersasone: bool, rowdelimiter: u32, quote_character: &'d str, escape_character: &'d str,
        keepescapechar: bool, skiprows: u32, null_character: &'d str, nullchartype: &'d str, repeatable: bool,
        linesequential: bool, striptrailingblanks: bool, padbytes: u32, shiftsensitivedata: bool;
    }

    Mapping {
        name: &'d str, isvalid: Option<bool>;
        "<TRANSFORMATION>" transformations: Transformation, "<INSTANCE>" instances: Instance,
        "<CONNECTOR>" connectors: Connector, "<TARGETLOADORDER>" load_order: LoadOrder,
        "<MAPPINGVARIABLE>" variables: Variable
    }
    Transformation {
        name: &'d str, r#type: &'d str, templatename: Option<&'d str>, isvsam_normalizer: bool;
        "<GROUP>" groups: Group, "<SOURCEFIELD>" fields: Field, "<TRANSFORMFIELD>" ports: Port,
        "<TABLEATTRIBUTE>" attributes: Pair, "<FIELDDEPENDENCY>" dependencies: Dependency, "<METADATAEXTENSION>" extensions: Pair,
        "<FLATFILE>" flat_file: FlatFile
    }
    Group { name: &'d str, r#type: &'d str, order: i64, expression: &'d str; }
    Port {
        name: &'d str, datatype: &'d str, precision: u32, scale: u32, porttype: &'d str, defaultvalue: &'d str,
        expression: &'d str, expressiontype: &'d str, group: &'d str, mappletgroup: &'d str, ref_field: &'d str,
        ref_source_field: &'d str, issortkey: bool, sortdirection: &'d str, picturetext: &'d str,
        sequence_generator_value: Option<i64>, ignore_in_comparison: bool, ignore_null_inputs: bool;
    }
    Dependency { inputfield: &'d str, outputfield: &'d str; }
    Instance {
        name: &'d str, r#type: &'d str, transformation_name: &'d str, transformation_type: &'d str,
        reusable: Option<bool>, dbdname: &'d str;
        "<TABLEATTRIBUTE>" attributes: Pair, "<ASSOCIATED_SOURCE_INSTANCE>" sources: Named
    }
    Connector {
        frominstance: &'d str, frominstancetype: &'d str, fromfield: &'d str, toinstance: &'d str,
        toinstancetype: &'d str, tofield: &'d str;
    }
    LoadOrder { order: i64, targetinstance: &'d str; }
    Variable {
        name: &'d str, datatype: &'d str, precision: u32, scale: u32, defaultvalue: &'d str, isparam: bool,
        isexpressionvariable: bool, aggfunction: &'d str, userdefined: Option<bool>, ispersistent: bool, isnull: bool;
    }

    Config { name: &'d str, refobjectname: &'d str; "<ATTRIBUTE>" attributes: Pair }
    Session {
        name: &'d str, mappingname: &'d str, isvalid: Option<bool>, sortorder: Option<&'d str>;
        "<ATTRIBUTE>" attributes: Pair, "<CONFIGREFERENCE>" config: Config,
        "<SESSTRANSFORMATIONINST>" instances: SessionInstance, "<SESSIONEXTENSION>" extensions: Extension,
        "<SESSIONCOMPONENT>" components: Component
    }
    SessionInstance {
        sinstancename: &'d str, transformationtype: &'d str;
        "<ATTRIBUTE>" attributes: Pair, "<FLATFILE>" flat_file: FlatFile, "<PARTITION>" partitions: Partition
    }
    Extension {
        sinstancename: &'d str, transformationtype: &'d str, subtype: &'d str;
        "<ATTRIBUTE>" attributes: Pair, "<CONNECTIONREFERENCE>" connections: Connection
    }
    Connection {
        cnxrefname: &'d str, connectionname: &'d str, connectiontype: &'d str, connectionsubtype: &'d str,
        variable: &'d str;
        "<ATTRIBUTE>" attributes: Pair
    }
    Component { r#type: &'d str, refobjectname: &'d str; "<TASK>" tasks: Task, "<VALUEPAIR>" pairs: Pair }

    Workflow {
        name: &'d str, isvalid: Option<bool>, isenabled: Option<bool>;
        "<ATTRIBUTE>" attributes: Pair, "<TASK>" tasks: Task, "<SESSION>" sessions: Session,
        "<WORKLET>" worklets: Workflow, "<TASKINSTANCE>" instances: TaskInstance, "<WORKFLOWLINK>" links: Link,
        "<WORKFLOWVARIABLE>" variables: Variable, "<WORKFLOWEVENT>" events: Named
    }
    Task { name: &'d str, r#type: &'d str; "<ATTRIBUTE>" attributes: Pair, "<VALUEPAIR>" pairs: Pair, "<TIMER>" timer: Timer }
    Timer { timertype: &'d str; "<RECURRING>" period: Period, "<STARTOPTIONS>" start: StartOptions }
    Period { days: &'d str, hours: &'d str, minutes: &'d str; }
    StartOptions { startdate: &'d str, starttime: &'d str; }
    TaskInstance {
        name: &'d str, taskname: &'d str, tasktype: &'d str, reusable: bool, isenabled: Option<bool>,
        treat_inputlink_as_and: Option<bool>, fail_parent_if_instance_fails: bool,
        fail_parent_if_instance_did_not_run: bool;
        "<VALUEPAIR>" pairs: Pair
    }
    Link { fromtask: &'d str, totask: &'d str, condition: &'d str; }
}

impl Field<'_> {
    /// Empty if it has none.
    pub fn attribute(&self, name: &str) -> &str {
        self.attributes.iter().find(|pair| pair.name == name).map_or("", |pair| pair.value)
    }

    /// CurrentlyProcessedFileName, which one bit of `FIELDPROPERTY` marks, or a target's FileName.
    pub fn is_file_name(&self) -> bool {
        self.isfilenamefield || self.fieldproperty & 4096 != 0
    }
}
