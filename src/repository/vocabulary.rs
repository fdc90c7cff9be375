//! What each attribute and option of an export is called, and what a change to it can do. Whatever is not here is
//! unknown, and a change to it always counts.

use std::sync::LazyLock;

use hashbrown::HashMap;

use super::Property;
use super::facts::{Code, Weight};

/// Attributes that say nothing, as `NAME` or `ELEMENT.NAME`. `docs/diff.md` explains the list.
#[rustfmt::skip]
pub const NOISE: &[&str] = &[
    // They vary between exports of one object.
    "CREATION_DATE", "REPOSITORY_VERSION", "VERSIONNUMBER", "OBJECTVERSION", "COMPONENTVERSION", "INSTANCEID", "STAGE",
    "PIPELINE", "CRCVALUE", "REPOSITORY.NAME", "REPOSITORY.VERSION", "REPOSITORY.CODEPAGE", "REPOSITORY.DATABASETYPE",
    "FOLDER.GROUP", "FOLDER.OWNER", "FOLDER.PERMISSIONS", "FOLDER.UUID",
    // They repeat what the object that they cite says of itself.
    "FROMINSTANCETYPE", "TOINSTANCETYPE", "TRANSFORMATION_TYPE", "TRANSFORMATIONTYPE", "TRANSFORMATIONNAME",
    "DSQINSTNAME", "DSQINSTTYPE", "REF_INSTANCETYPE", "INSTANCE.TYPE", "TASKTYPE", "REUSABLE", "CONFIGREFERENCE.TYPE",
];

/// Where a field lies in a record, which says nothing outside a fixed-width or mainframe file.
pub const LAYOUT: &[&str] = &["PHYSICALOFFSET", "PHYSICALLENGTH", "OFFSET", "LENGTH"];

/// What a Java transformation compiles to. Its source is compared instead.
pub const COMPILED: &[&str] = &["Byte_Code", "Byte_Code_Len", "Byte_Codes_Inner_Classes", "CRC"];

/// Attributes that become a plan's names, links and order, and so are not facts.
#[rustfmt::skip]
const STRUCTURE: &[&str] = &[
    "NAME", "FIELDNUMBER", "EXECORDER", "TRANSFORMATION_NAME", "INSTANCE.DBDNAME", "FROMINSTANCE", "FROMFIELD",
    "TOINSTANCE", "TOFIELD", "FROMTASK", "TOTASK", "TASKNAME", "SINSTANCENAME", "MAPPINGNAME", "TARGETINSTANCE",
    "INPUTFIELD", "OUTPUTFIELD", "MAPPLETGROUP", "CNXREFNAME", "SESSIONCOMPONENT.TYPE", "TASK.TYPE",
];

/// `NAME>label=stock value`. The label and the stock value may be left out.
#[rustfmt::skip]
const ATTRIBUTES: &[(Weight, Code, &[&str])] = &[
    (Weight::Note, Code::Text, &[
        "DESCRIPTION>description", "BUSINESSNAME>business name", "SHARED>shared=NOTSHARED", "ISDEFAULT>default=YES",
        "REFERENCEDDBD>referenced database", "REFERENCEDTABLE>referenced table", "REFERENCEDFIELD>referenced column",
        "HIDDEN>hidden=NO", "REFOBJECTNAME>object", "SCHEDULERNAME>scheduler=Scheduler",
        "COMMENTS>comments", "FOLDERNAME>folder", "REPOSITORYNAME>repository", "OBJECTTYPE>kind", "OBJECTSUBTYPE>subtype",
        "REFERENCETYPE>reach=LOCAL",
    ]),
    (Weight::Operational, Code::Text, &[
        "DBDNAME>database", "ISVALID>valid=YES", "SERVERNAME>Integration Service", "SERVER_DOMAINNAME>domain",
        "CONNECTIONNAME>name", "CONNECTIONTYPE>type", "CONNECTIONSUBTYPE>subtype", "CONNECTIONNUMBER>number=1",
        "VARIABLE>variable", "ISREPARTITIONPOINT>partition point=NO", "PARTITIONTYPE>partition type=PASS THROUGH",
        "ISRUNNABLESERVICE>runnable service=NO", "ISSERVICE>service=NO", "SUSPEND_ON_ERROR>suspend on error=NO",
        "REUSABLE_SCHEDULER>reusable scheduler=NO", "TASKS_MUST_RUN_ON_SERVER>tasks must run on service=NO",
        "FAIL_PARENT_IF_INSTANCE_FAILS>fail parent if it fails=NO", "WORKFLOW.ISENABLED>enabled=YES",
        "FAIL_PARENT_IF_INSTANCE_DID_NOT_RUN>fail parent if it does not run=NO", "SCHEDULETYPE>type=ONDEMAND",
        "STARTDATE>date", "STARTTIME>time", "ENDTYPE>type", "RUNFOREVER>forever", "DAYS>days", "HOURS>hours",
        "MINUTES>minutes", "TIMERTYPE>type", "TARGETLOADORDER.ORDER>load group=1", "CONSTRAINT>constraint",
        "TABLEOPTIONS>creation options", "SESSIONEXTENSION.NAME>driver name", "SESSIONEXTENSION.TYPE>driver role",
    ]),
    (Weight::Data, Code::Text, &[
        "DATATYPE>datatype", "PRECISION>precision", "SCALE>scale=0", "PORTTYPE>port type", "PICTURETEXT>format",
        "EXPRESSIONTYPE>role=GENERAL", "GROUP>group", "OUTPUTGROUP>output group", "REF_SOURCE_FIELD>column",
        "ISSORTKEY>sort key=NO", "SORTDIRECTION>direction=ASCENDING", "SEQUENCE_GENERATOR_VALUE>next key",
        "IGNORE_IN_COMPARISON>ignore in comparison=NO", "IGNORE_NULL_INPUTS>ignore null inputs=NO",
        "DATABASETYPE>database type", "OWNERNAME>owner", "KEYTYPE>key=NOT A KEY", "NULLABLE>nullable=NULL",
        "FIELDPROPERTY>field property=0", "FIELDTYPE>field type=ELEMITEM", "LEVEL>level=0", "OCCURS>occurs=0",
        "PHYSICALOFFSET>physical offset", "PHYSICALLENGTH>physical length", "OFFSET>offset", "LENGTH>length",
        "ISFILENAMEFIELD>names the file=NO", "DEFAULTVALUE>default", "ISPARAM>constant=NO", "USERDEFINED>user defined=YES",
        "ISEXPRESSIONVARIABLE>is expression=NO", "AGGFUNCTION>aggregation=MAX", "ISNULL>starts as NULL=NO",
        "ISPERSISTENT>persistent=NO", "SORTORDER>sort order=Binary", "ISENABLED>enabled=YES", "SUBTYPE>driver",
        "TREAT_INPUTLINK_AS_AND>needs all links=YES", "GROUP.ORDER>position", "TYPE>type", "VALUE>value",
        "REVERSEASSIGNMENT>afterwards=NO", "TEMPLATENAME>template", "TEMPLATEID>template number",
        "DELIMITED>delimited=YES", "DELIMITERS>delimiters=,", "CODEPAGE>code page", "QUOTE_CHARACTER>quote=NONE",
        "SKIPROWS>skipped rows=0", "ROWDELIMITER>row delimiter=0", "ESCAPE_CHARACTER>escape character",
        "KEEPESCAPECHAR>keep escape character=NO", "MULTIDELIMITERSASAND>delimiters as one string=NO",
        "CONSECDELIMITERSASONE>consecutive delimiters as one=NO", "NULLCHARTYPE>null character type=ASCII",
        "NULL_CHARACTER>null character", "REPEATABLE>repeat null character=NO", "PADBYTES>bytes between records=0",
        "LINESEQUENTIAL>line sequential=NO", "STRIPTRAILINGBLANKS>strip trailing blanks=NO",
        "SHIFTSENSITIVEDATA>shift-sensitive=NO", "XMLTEXT.TEXT>document",
    ]),
    (Weight::Data, Code::Expression, &[
        "EXPRESSION>expression", "GROUP.EXPRESSION>condition", "CONDITION>condition", "REF_FIELD>copies",
        "TRANSFORMFIELD.DEFAULTVALUE>default",
    ]),
];

/// As above. An option that some code reads has its stock value from [`Property`], and changes data unless it is here.
#[rustfmt::skip]
const OPTIONS: &[(Weight, Code, &[&str])] = &[
    (Weight::Data, Code::Expression, &[
        "Filter Condition", "Join Condition", "Lookup condition", "Update Strategy Expression", "Decision Name>condition",
        "Transaction Control Condition", "Update Dynamic Cache Condition=TRUE",
    ]),
    (Weight::Data, Code::Sql, &[
        "Sql Query", "User Defined Join", "Source Filter", "Pre SQL", "Post SQL", "Lookup Sql Override",
        "Lookup Source Filter", "Update Override",
    ]),
    (Weight::Data, Code::Text, &[
        "Update else Insert=NO", "Subsecond Precision=6",
        "Null ordering in master=Null Is Highest Value", "Master Sort Order=Auto",
        "Null ordering in detail=Null Is Highest Value", "Re-cache from lookup source=NO", "Recache if Stale=NO",
        "Lookup cache initialize=NO", "Add Currently Processed Flat File Name Port=NO", "Is Current Value Shared=NO",
        "Cache File Name Prefix", "Number of Partitions=1", "Multiplication Factor=Auto", "Base Table Name",
        "Search Specification", "Sort Specification", "Source TimeStamp", "Form Name", "Merge Command",
        "Assignment Condition", "Java Classpath", "Partitioning=Order records for individual partitions",
    ]),
    (Weight::Operational, Code::Text, &[
        "Connection Information", "$Source connection value", "$Target connection value", "Target load type",
        "Output file directory", "Output filename", "Reject file directory", "Reject filename", "Merge File Directory",
        "Merge File Name", "Create Target Directory", "Create Directory if Not Exists", "Commit Interval",
        "Email User Name", "Email Subject", "Email Text", "Tracing Level=Normal", "Override tracing=None",
        "Is Partitionable=NO", "Output is deterministic=NO", "Output is repeatable=Never", "Lookup source is static=NO",
        "Lookup cache directory name=$PMCacheDir", "Cache Directory=$PMCacheDir", "Work Directory=$PMTempDir",
        "Lookup Data Cache Size=Auto", "Lookup Index Cache Size=Auto", "Joiner Data Cache Size=Auto",
        "Joiner Index Cache Size=Auto", "Aggregator Data Cache Size=Auto", "Aggregator Index Cache Size=Auto",
        "Rank Data Cache Size=Auto", "Rank Index Cache Size=Auto", "Sorter Cache Size=Auto", "DTM buffer size=Auto",
        "Pre-build lookup cache=Auto", "Cache LOOKUP() function=YES", "Default buffer block size=Auto",
        "Line Sequential buffer length=1024", "Maximum Memory Allowed For Auto Memory Attributes=512MB",
        "Maximum Percentage of Total Memory Allowed For Auto Memory Attributes=5", "Optimization Level=Medium",
        "Additional Concurrent Pipelines for Lookup Cache Creation=Auto", "Log Options=0", "Enable Recovery=NO",
        "Save session log by=Session runs", "Save session log for these runs=0", "Session Log File Max Size=0",
        "Session Log File Max Time Period=0", "Maximum Partial Session Log Files=1", "Session Log File Name",
        "Writer Commit Statistics Log Frequency=1", "Writer Commit Statistics Log Interval=0", "Is Enabled=NO",
        "Error Log File Name=PMError.log", "Error Log File Directory=$PMBadFileDir\\", "Log Row Data=YES",
        "Log Source Row Data=NO", "Data Column Delimiter=|", "Write Backward Compatible Session Log File=NO",
        "Session Log File directory=$PMSessionLogDir\\", "Recovery Strategy=Fail task and continue workflow",
        "Collect performance data=NO", "Write performance data to repository=NO", "Session retry on deadlock=NO",
        "Allow Temporary View for Pushdown=NO", "Allow Temporary Sequence for Pushdown=NO", "Allow Concurrent Run=NO",
        "Allow Pushdown for User Incompatible Connections=NO", "Concurrent read partitioning=Optimize throughput",
        "Write Backward Compatible Workflow Log File=NO", "Workflow Log File Name", "Save Workflow log by=By runs",
        "Workflow Log File Directory=$PMWorkflowLogDir\\", "Save workflow log for these runs=0", "Service Timeout=0",
        "Is Service Visible=NO", "Is Service Protected=NO", "Fail task after wait time=0", "Enable HA recovery=NO",
        "Automatically recover terminated tasks=NO", "Service Level Name=Default", "Expected Service Time=1",
        "Allow concurrent run with unique run instance name=NO", "Allow concurrent run with same run instance name=NO",
        "Maximum number of concurrent runs=0", "Maximum number of concurrent runs per Hub=1000",
        "Fail task if any command fails", "Error Log Table Name Prefix", "Error Log DB Connection", "Service Name",
        "Assigned Web Services Hubs",
        // The headings of the property sheets.
        "General Options", "Performance", "Advanced", "Error handling", "Partitioning Options", "Session on Grid",
    ]),
];

/// Elements whose attributes are listed under a heading.
#[rustfmt::skip]
pub(super) const HEADINGS: &[(&str, &str)] = &[
    ("FLATFILE", "file"), ("CONNECTIONREFERENCE", "connection"), ("SCHEDULER", "schedule"), ("SCHEDULEINFO", ""),
    ("SCHEDULEOPTIONS", "repeat"), ("STARTOPTIONS", "start"), ("ENDOPTIONS", "end"), ("RECURRING", "every"),
    ("TIMER", "timer"), ("METADATAEXTENSION", "extension"), ("SOURCEFIELD", "field"), ("PARTITION", "partition"),
    ("CONFIGREFERENCE", "configuration"), ("SHORTCUT", "shortcut"), ("MACROARGUMENT", "argument"),
    ("WORKFLOWEVENT", "event"), ("SESSTRANSFORMATIONGROUP", "partitioned group"), ("GROUP", "group"),
];

#[derive(Clone, Copy)]
pub(super) struct Term {
    pub label: &'static str,
    pub weight: Weight,
    pub code: Code,
    pub stock: &'static str,
}

fn terms(table: &'static [(Weight, Code, &[&str])]) -> impl Iterator<Item = (&'static str, Term)> {
    table.iter().flat_map(|&(weight, code, entries)| {
        entries.iter().map(move |entry| {
            let (names, stock) = entry.split_once('=').unwrap_or((entry, ""));
            let (name, label) = names.split_once('>').unwrap_or((names, names));
            (name, Term { label, weight, code, stock })
        })
    })
}

type Names = HashMap<&'static str, Option<Term>>;

/// The attributes of one kind of element.
pub(super) struct Attributes(&'static Names);

impl Attributes {
    pub fn of(element: &str) -> Self {
        static KNOWN: LazyLock<(Names, HashMap<&str, Names>)> = LazyLock::new(|| {
            let silent = NOISE.iter().chain(STRUCTURE).map(|&name| (name, None));
            let mut all: Vec<_> = silent.chain(terms(ATTRIBUTES).map(|(name, term)| (name, Some(term)))).collect();
            // The first mention of a name holds.
            all.reverse();
            let common: Names = all.iter().filter(|it| !it.0.contains('.')).copied().collect();
            let mut own = HashMap::new();
            for ((element, name), term) in all.iter().filter_map(|it| Some((it.0.split_once('.')?, it.1))) {
                own.entry(element).or_insert_with(|| common.clone()).insert(name, term);
            }
            (common, own)
        });
        Self(KNOWN.1.get(element).unwrap_or(&KNOWN.0))
    }

    /// `None` if it is unknown, and `Some(None)` if it is no fact.
    pub fn term(&self, name: &str) -> Option<Option<Term>> {
        self.0.get(name).copied()
    }
}

pub(super) fn option(name: &str) -> Option<Term> {
    static KNOWN: LazyLock<HashMap<String, Term>> = LazyLock::new(|| {
        let mut known = HashMap::new();
        for (property, label, stock) in Property::all() {
            // What the absence of these two means depends on the mapping.
            let varies = matches!(property, Property::TreatSourceRowsAs | Property::LookupSourceType);
            let stock = if varies { "" } else { stock };
            known.insert(label.to_lowercase(), Term { label, weight: Weight::Data, code: Code::Text, stock });
        }
        for (name, term) in terms(OPTIONS) {
            let read = known.get(&name.to_lowercase()).filter(|_| term.stock.is_empty());
            known.insert(name.to_lowercase(), Term { stock: read.map_or(term.stock, |it| it.stock), ..term });
        }
        known
    });
    KNOWN.get(super::folded(&[name]).as_str()).copied()
}
