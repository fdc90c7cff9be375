//! What each kind of node does. A `usize` here is the index of one of the node's ports.

use super::{Source, Target};
use crate::expr::{Conversion, Expr};
pub use crate::repository::{JoinType, MatchPolicy, TransformationScope};

#[derive(Clone, Debug)]
pub enum Transformation {
    /// Its ports are the fields, as outputs.
    Source(Source),
    /// Its ports are the columns, as inputs.
    Target(Target),
    SourceQualifier,
    /// A Source Qualifier on tables.
    Query(super::Query),
    /// A SQL or Stored Procedure transformation.
    Invocation(super::Invocation),
    /// Also a mapplet's Input and Output, and a transformation that the settings replace.
    Expression,
    Filter(Expr),
    Router(Router),
    Sorter(Sorter),
    Aggregator(Aggregator),
    Joiner(Joiner),
    Lookup(Lookup),
    Sequence(Sequence),
    Union(Union),
    Rank(Rank),
    Normalizer(Normalizer),
    UpdateStrategy {
        expression: Expr,
        forward_rejected_rows: bool,
    },
    /// Yields 0 to 4 for continue, commit before, commit after, rollback before and rollback after.
    TransactionControl(Expr),
    /// A transformation that cannot run. The plan's problems name it.
    Opaque,
}

#[derive(Clone, Debug)]
pub struct Router {
    /// Each output group's name and condition, by [`Port::group`](super::Port::group). The default group has none.
    pub groups: Vec<(String, Option<Expr>)>,
    /// Each output port, and the input port that it copies.
    pub copies: Vec<(usize, usize)>,
}

#[derive(Clone, Debug)]
pub struct Sorter {
    /// Each key, and whether it descends.
    pub keys: Vec<(usize, bool)>,
    pub distinct: bool,
    pub case_sensitive: bool,
    pub null_treated_low: bool,
    pub scope: TransformationScope,
}

#[derive(Clone, Debug)]
pub struct Aggregator {
    pub group_by: Vec<usize>,
    pub sorted_input: bool,
    pub scope: TransformationScope,
}

/// Detail ports are in group 0 and master ports in group 1.
#[derive(Clone, Debug)]
pub struct Joiner {
    /// Each is an equality, with the master port cached.
    pub condition: Vec<Comparison>,
    pub join_type: JoinType,
    pub case_sensitive: bool,
    pub sorted_input: bool,
    pub scope: TransformationScope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// `cached operator probe`. The two conversions bring both ports to one type.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub cached: (usize, Conversion),
    pub operator: Operator,
    pub probe: (usize, Conversion),
}

/// [`Op::Lookup`](crate::expr::Op::Lookup) cites an unconnected one, or a Stored Procedure, by its node's index.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub source: Source,
    /// The lookup ports, one for each field of the source.
    pub columns: Vec<usize>,
    pub condition: Vec<Comparison>,
    pub policy: MatchPolicy,
    pub returns: Option<usize>,
    pub case_sensitive: bool,
    /// Null ordering of a flat-file lookup, which lets NULL satisfy an inequality. `None` for a table.
    pub null_is_highest: Option<bool>,
    pub sorted_input: bool,
    /// A Lookup on a table without a cache, where NULL matches nothing.
    pub uncached: bool,
    /// An override that ends in `--` keeps its own order.
    pub source_order: bool,
    pub dynamic: Option<DynamicCache>,
}

#[derive(Clone, Debug)]
pub struct DynamicCache {
    pub new_lookup_row: usize,
    /// One for each of [`Lookup::columns`].
    pub associations: Vec<Association>,
    pub insert_else_update: bool,
    pub update_else_insert: bool,
    pub output_old_value_on_update: bool,
    /// Update Dynamic Cache Condition, over input ports and the cached row's lookup ports.
    pub update_condition: Expr,
}

#[derive(Clone, Debug)]
pub struct Association {
    /// The associated port or expression, over input ports. `None` is Sequence-ID.
    pub value: Option<super::Formula>,
    pub ignore_in_comparison: bool,
    pub ignore_null_inputs: bool,
}

#[derive(Clone, Debug)]
pub struct Sequence {
    /// Names the counter, which the instances of a reusable Sequence Generator share.
    pub counter: String,
    pub nextval: usize,
    pub currval: usize,
    pub current_value: i64,
    pub start_value: i64,
    pub increment_by: i64,
    pub end_value: i64,
    pub cycle: bool,
    pub reset: bool,
    pub cached_values: i64,
}

#[derive(Clone, Debug)]
pub struct Union {
    /// For each input group: each of its ports, and the output port that it feeds.
    pub groups: Vec<Vec<(usize, usize)>>,
}

#[derive(Clone, Debug)]
pub struct Rank {
    pub group_by: Vec<usize>,
    pub rank_port: usize,
    pub rank_index: usize,
    pub top: bool,
    pub number_of_ranks: u64,
    pub case_sensitive: bool,
    pub scope: TransformationScope,
}

/// A pipeline Normalizer.
#[derive(Clone, Debug)]
pub struct Normalizer {
    /// The rows that each input row gives.
    pub occurs: usize,
    /// Each output port, and where it takes its value from.
    pub outputs: Vec<(usize, Normalized)>,
    /// Neither Reset nor Restart is on, so a run's next keys are saved for the run after it.
    pub keeps_keys: bool,
}

#[derive(Clone, Debug)]
pub enum Normalized {
    /// The input port for each of the rows; `None` gives NULL.
    Column(Vec<Option<usize>>),
    /// The GCID for each of the rows; `None` gives NULL.
    ColumnId(Vec<Option<i64>>),
    /// A GK, with the value of the first input row.
    Key(i64),
}
