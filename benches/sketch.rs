//! Turns a sketch on standard input into an export. The benchmarks write their jobs with it.

#[path = "../tests/suite/fixture.rs"]
mod fixture;

fn main() -> std::io::Result<()> {
    print!("{}", fixture::export(&std::io::read_to_string(std::io::stdin())?));
    Ok(())
}
