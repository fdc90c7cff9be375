//! The files that both kinds of project have.

use std::collections::BTreeMap;

use super::driver::Driver;
use super::{names, python};

pub fn files(driver: &Driver, readme: &str, dependencies: &str) -> BTreeMap<String, String> {
    let project = format!(
        "[project]\nname = \"{}\"\nversion = \"1.0\"\nrequires-python = \">=3.11\"\ndependencies = [{dependencies}]\n\n[tool.ruff]\nline-length = 120\n",
        names::plain(&driver.name).trim_end_matches('_')
    );
    let package = "\"\"\"What this project needs of PowerCenter's behaviour.\"\"\"\n";
    let readme = format!("# {}\n\n{readme}", names::remark(&driver.name));
    [
        ("README.md", readme),
        ("pyproject.toml", project),
        (".gitignore", "__pycache__/\nlogs/\ntarget/\npowercenter_state.json\n".into()),
        ("powercenter/__init__.py", package.into()),
        ("powercenter/functions.py", python::FUNCTIONS.into()),
        ("powercenter/workflow.py", include_str!("runtime/workflow.py").into()),
    ]
    .map(|(name, text)| (name.into(), text))
    .into()
}
