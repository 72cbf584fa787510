/// The audit makes many small allocations, and is quicker with this than with glibc's allocator.
/// `Cargo.toml` turns its huge pages off, since with them a worker took more memory and sent later.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    convbench::main()
}
