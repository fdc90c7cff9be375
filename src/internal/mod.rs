//! What the project's own tests reach past the command line. It may change in any release.

pub mod audit {
    pub use crate::audit::rules::RULES;
}

pub mod connect {
    pub use crate::connect::command::{Shell, Use};
    pub use crate::connect::database::{Binding, Database, spell};
}

pub mod diff {
    pub use crate::diff::{Effect, Verdict, compare, untraced};
}

pub mod engine {
    pub use crate::engine::Report;
}

pub mod expr {
    pub use crate::expr::functions::FAMILIES;
    pub use crate::expr::*;
}

pub mod lineage {
    pub use crate::lineage::*;
}

pub mod plan {
    pub use crate::plan::normal::Subject;
    pub use crate::plan::{
        FileTarget, Job, Node, Normalized, Plan, Source, Start, Target, Transformation, Writer, bind, select,
    };
}

pub mod repository {
    pub use crate::repository::vocabulary::{COMPILED, LAYOUT, NOISE};
    pub use crate::repository::{Mapping, ObjectKind, Repository, Session, Workflow, same_name};
}

pub mod sample {
    pub use crate::sample::{Home, Options, Sample};
}

pub mod settings {
    pub use crate::settings::{
        Commands, DatabaseOptions, FileSetting, Header, Layout, Parameters, Paths, Settings, parse_now,
    };
}

pub mod sql {
    pub use crate::sql::{Dialect, canonical, paste, split};
}

pub mod value {
    pub use crate::value::{Date, Owned, PortType, Type, Value};
}
