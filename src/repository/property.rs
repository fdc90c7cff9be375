//! The `NAME`/`VALUE` options of an object, with each override and where it came from.

use std::sync::Arc;

use super::{Choice, Import};
use crate::diagnostic::{Diagnostic, Result};
use crate::export::{Xml, mirror};

macro_rules! properties {
    ($($variant:ident $($name:literal)|+ = $default:literal,)*) => {
        /// An option that some code reads.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Property { $($variant),* }

        impl Property {
            /// Each name of each option, with the option's value where an export has none.
            pub(super) fn all() -> impl Iterator<Item = (Self, &'static str, &'static str)> {
                [$(Self::$variant),*].into_iter().flat_map(|it| it.names().iter().map(move |&name| (it, name, it.default())))
            }

            /// Its names in the versions of PowerCenter.
            fn names(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$($name),+]),* }
            }

            /// Its value where an export has none.
            fn default(self) -> &'static str {
                match self { $(Self::$variant => $default),* }
            }
        }
    };
}

properties! {
    SqlQuery "Sql Query" = "",
    UserDefinedJoin "User Defined Join" = "",
    SourceFilter "Source Filter" = "",
    SortedPorts "Number Of Sorted Ports" = "0",
    SelectDistinct "Select Distinct" = "NO",
    PreSql "Pre SQL" = "",
    PostSql "Post SQL" = "",
    SourceTableName "Source Table Name" = "",
    TargetTableName "Target Table Name" = "",
    OwnerName "Owner Name" = "",
    TableNamePrefix "Table Name Prefix" = "",
    Insert "Insert" = "YES",
    UpdateAsUpdate "Update as Update" = "YES",
    UpdateAsInsert "Update as Insert" = "NO",
    Delete "Delete" = "YES",
    Truncate "Truncate target table option" = "NO",
    UpdateOverride "Update Override" = "",
    LookupOverride "Lookup Sql Override" = "",
    LookupFilter "Lookup Source Filter" = "",
    LookupCaching "Lookup caching enabled" = "YES",
    ConnectionInformation "Connection Information" = "$Target",
    SourceConnection "$Source connection value" = "",
    TargetConnection "$Target connection value" = "",
    ConstraintOrdering "Constraint based load ordering" = "NO",
    OnSqlError "On Pre-Post SQL error" = "Stop",
    FilterCondition "Filter Condition" = "",
    Scope "Transformation Scope" = "All Input",
    SortedInput "Sorted Input" = "NO",
    Distinct "Distinct" = "NO",
    CaseSensitive "Case Sensitive" | "Case Sensitive String Comparison" = "YES",
    NullTreatedLow "Null Treated Low" = "NO",
    MergeOnly "Merge Only" = "NO",
    JoinCondition "Join Condition" = "",
    JoinType "Join Type" = "Normal Join",
    LookupCondition "Lookup condition" = "",
    LookupPolicy "Lookup policy on multiple match" = "Use Any Value",
    LookupSourceType "Source Type" = "Database",
    LookupTableName "Lookup table name" = "",
    NullOrdering "Null ordering" = "Null Is Highest Value",
    PersistentCache "Lookup cache persistent" = "NO",
    DynamicCache "Dynamic Lookup Cache" = "NO",
    SynchronizeDynamicCache "Synchronize Dynamic Cache" = "NO",
    InsertElseUpdate "Insert Else Update" = "NO",
    UpdateElseInsert "Update Else Insert" = "NO",
    OutputOldValue "Output Old Value On Update" = "NO",
    UpdateCacheCondition "Update Dynamic Cache Condition" = "",
    StartValue "Start Value" = "0",
    IncrementBy "Increment By" = "1",
    EndValue "End Value" = "9223372036854775807",
    CurrentValue "Current Value" = "1",
    Cycle "Cycle" = "NO",
    CachedValues "Number of Cached Values" = "0",
    Reset "Reset" = "NO",
    Restart "Restart" = "NO",
    TopOrBottom "Top/Bottom" = "Top",
    NumberOfRanks "Number of Ranks" = "1",
    UpdateStrategy "Update Strategy Expression" = "",
    ForwardRejectedRows "Forward Rejected Rows" = "YES",
    TransactionCondition "Transaction Control Condition" = "",
    ProcedureType "Stored Procedure Type" = "Normal",
    ProcedureName "Stored Procedure Name" = "",
    CallText "Call Text" = "",
    ExecutionOrder "Execution Order" = "1",
    OnProcedureError "On Stored Procedure error" = "Stop",
    IsActive "Is Active" = "NO",

    DatetimeFormat "Datetime Format" = "",
    ThousandSeparator "Thousand Separator" = "None",
    DecimalSeparator "Decimal Separator" = ".",
    LineEndings "Line Endings" = "System default",
    CodePageParameter "Codepage Parameter" = "",
    TruncateStringNull "File Reader Truncate String Null" = "NO",
    InputType "Input Type" = "File",
    CommandType "Command Type" = "Command Generating Data",
    Command "Command" = "",
    SourceFileType "Source filetype" | "Lookup source filetype" = "Direct",
    SourceDirectory "Source file directory" = "$PMSourceFileDir",
    SourceFile "Source filename" = "",
    LookupDirectory "Lookup source file directory" = "$PMLookupFileDir",
    LookupFile "Lookup source filename" = "",
    OutputType "Output Type" = "File",
    OutputDirectory "Output file directory" = "$PMTargetFileDir",
    OutputFile "Output filename" = "",
    RejectDirectory "Reject file directory" = "$PMBadFileDir",
    RejectFile "Reject filename" = "",
    Append "Append if Exists" = "NO",
    CreateDirectory "Create Target Directory" | "Create Directory if Not Exists" = "NO",
    HeaderOptions "Header Options" = "No Header",
    HeaderCommand "Header Command" = "",
    FooterCommand "Footer Command" = "",
    MergeType "Merge Type" = "No Merge",
    MergeDirectory "Merge File Directory" = "$PMTargetFileDir",
    MergeFile "Merge File Name" = "",
    MergeCommand "Merge Command" = "",
    RemoteFile "Remote Filename" = "",
    TransferMode "Transfer Mode" = "Binary",
    FileNameOverride "File Name Override" | "File Name" = "",
    Disposition "Disp" = "",
    RecordFormat "RECFM" = "FB",
    InsertOverride "Insert SQL override" | "SQL Query Override" = "",
    RecordFilter "Filter Overrides" = "",
    EmptyContentIsNull "Treat empty content as NULL" = "NO",
    ValidateSource "Validate XML Source" = "Do not validate",
    ValidateTarget "Validate target" = "NO",
    FormatOutput "Format output" = "NO",
    XmlDatetimeFormat "XML datetime format" = "Local Time",
    NullContent "Null content representation" = "No Tag",
    EmptyContent "Empty string content representation" = "Tag with Empty Content",
    NullAttribute "Null attribute representation" = "No Attribute",
    EmptyAttribute "Empty string attribute representation" = "Attribute Name with Empty String",
    DuplicateGroupRows "Duplicate Group Row Handling" = "Last Row",
    SchemaReference "DTD Reference" | "DTD/Schema Reference" = "",
    OnCommit "On Commit" = "Ignore Commit",
    TracingLevel "Tracing Level" = "Normal",
    RejectTruncated "Reject Truncated/Overflow rows" | "Reject truncated/overflowed rows" = "NO",

    ParameterFile "Parameter Filename" = "",
    SessionLogFile "Session Log File Name" = "",
    WorkflowLogFile "Workflow Log File Name" = "",
    TreatSourceRowsAs "Treat source rows as" = "Insert",
    HighPrecision "Enable high precision" = "NO",
    CommitType "Commit Type" = "Target",
    CommitInterval "Commit Interval" = "10000",
    CommitOnEndOfFile "Commit On End Of File" = "YES",
    RollbackOnErrors "Rollback Transactions on Errors" = "NO",
    TestLoad "Enable Test Load" = "NO",
    IncrementalAggregation "Incremental Aggregation" = "NO",
    ReinitializeAggregates "Reinitialize aggregate cache" = "NO",
    ConcurrentUniqueNames "Allow concurrent run with unique run instance name" = "NO",
    ConcurrentSameName "Allow concurrent run with same run instance name" = "NO",
    Pushdown "Pushdown Optimization" = "None",
    SessionDateFormat "DateTime Format String" = "MM/DD/YYYY HH24:MI:SS.US",
    StopOnErrors "Stop on errors" = "0",
    Pre85Timestamps "Pre 85 Timestamp Compatibility" = "NO",
    ErrorLogType "Error Log Type" = "None",
    ErrorLogDirectory "Error Log File Directory" = "$PMBadFileDir",
    ErrorLogFile "Error Log File Name" = "PMError.log",
    LogRowData "Log Row Data" = "YES",
    LogSourceRowData "Log Source Row Data" = "NO",
    DataColumnDelimiter "Data Column Delimiter" = "|",
    OverrideTracing "Override tracing" = "None",
    DynamicPartitioning "Dynamic Partitioning" = "Disabled",
    CustomProperties "Custom Properties" = "",
    RecoveryStrategy "Recovery Strategy" = "Fail task and continue workflow",
    OnPreSessionError "On Pre-session command task error" = "Stop",

    FailIfAnyCommandFails "Fail task if any command fails" | "Run if previous completed" = "NO",
    DecisionCondition "Decision Name" = "",
    EmailRecipients "Email User Name" = "",
    EmailSubject "Email Subject" = "",
    EmailText "Email Text" = "",
    ControlOption "Control Option" = "Fail me",
    TimerVariable "Variable" = "",
    WatchedFile "Filewatch name" = "",
    DeleteWatchedFile "Delete Filewatch file" = "NO",
    Event "User Defined Event" | "Event Name" = "",
    PastEvents "Enable Past Events" = "NO",
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    /// It may be empty, which is not the same as absent.
    pub value: String,
    pub partition: Option<String>,
    pub xml: Xml,
}

/// Settings in rising rank, the overridden and the unknown included.
#[derive(Clone, Debug, Default)]
pub struct Properties(pub Vec<Arc<Setting>>);

impl Properties {
    pub(super) fn import(import: Import, pairs: &[mirror::Pair]) -> Self {
        Self::import_for(None, import, pairs)
    }

    /// `partition` is that of the element that holds the pairs.
    pub(super) fn import_for(partition: Option<&str>, import: Import, pairs: &[mirror::Pair]) -> Self {
        let setting = |pair: &mirror::Pair| Setting {
            name: pair.name.into(),
            value: pair.value.into(),
            partition: partition.or(pair.partitionname).map(Into::into),
            xml: import.xml(pair.index),
        };
        Self(pairs.iter().map(setting).map(Arc::new).collect())
    }

    pub fn overlay(&mut self, overrides: &Self) {
        self.0.extend_from_slice(&overrides.0);
    }

    pub fn get(&self, property: Property) -> Option<&Setting> {
        let names = property.names();
        self.0.iter().rfind(|setting| names.iter().any(|name| name.eq_ignore_ascii_case(&setting.name))).map(|it| &**it)
    }

    /// The value in force, which may be empty.
    pub fn text(&self, property: Property) -> &str {
        self.get(property).map_or(property.default(), |setting| &setting.value)
    }

    /// The value in force, for an option that cannot be empty.
    pub fn word(&self, property: Property) -> &str {
        Some(self.text(property).trim()).filter(|word| !word.is_empty()).unwrap_or(property.default())
    }

    /// The setting, if it departs from the default.
    pub fn changed(&self, property: Property) -> Option<&Setting> {
        self.get(property).filter(|_| !self.word(property).eq_ignore_ascii_case(property.default()))
    }

    pub fn choice<T: Choice>(&self, property: Property) -> Result<T> {
        T::from_word(self.word(property)).ok_or_else(|| {
            let words: Vec<_> = T::WORDS.iter().map(|(word, _)| *word).collect();
            self.invalid(property, &format!("one of: {}", words.join(", ")))
        })
    }

    pub fn flag(&self, property: Property) -> Result<bool> {
        self.choice(property)
    }

    /// Says that the value in force is not what was `expected`.
    pub fn invalid(&self, property: Property, expected: &str) -> Diagnostic {
        let message = format!("{} is `{}`, which is not {expected}", property.names()[0], self.text(property));
        let place = self.get(property).map(|setting| setting.xml.place());
        Diagnostic { place, ..Diagnostic::new("invalid-setting", message) }
    }

    /// The names and values in force.
    pub fn pairs(&self) -> Vec<(String, String)> {
        let mut seen = hashbrown::HashSet::new();
        let in_force = self.0.iter().rev().filter(|setting| seen.insert((&setting.name, &setting.partition)));
        let mut pairs: Vec<_> = in_force.map(|setting| (setting.name.clone(), setting.value.clone())).collect();
        pairs.reverse();
        pairs
    }
}
