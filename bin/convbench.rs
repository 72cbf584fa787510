/// glibc's allocator takes a fifth of the audit's time, and of a worker's time between two requests.
/// Huge pages are off, since clearing one would hold up a burst of requests.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    convbench::main()
}
