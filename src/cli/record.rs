//! `convbench record`

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use tokio::sync::watch;

use super::arguments::own_flags;
use crate::base::error::{Error, Exit, Result};
use crate::base::text::counted;
use crate::load::raise_open_file_limit;
use crate::recorder::{LogCounts, LogFile, Proxy};
use crate::report::console;
use crate::transport::Address;

#[derive(Args)]
struct RecordFlags {
    /// The server that requests are passed on to
    #[arg(long, value_name = "URL")]
    upstream: String,

    /// The request log to write, or to add to
    #[arg(short, long, value_name = "FILE")]
    output_file: PathBuf,

    /// The address to listen on. Whoever can reach it can reach the upstream server
    #[arg(long, default_value = "127.0.0.1")]
    host: String,

    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 8001)]
    port: u16,
}

pub fn command() -> Command {
    RecordFlags::augment_args(Command::new("record"))
        .about("Save an application's traffic, as a proxy in front of its server")
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    raise_open_file_limit();
    let flags: RecordFlags = own_flags(matches);
    let upstream = Address::parse(&flags.upstream).map_err(|error| error.at("--upstream"))?;
    let proxy = Proxy::bind(&flags.host, flags.port, upstream.url().clone())?;
    let times_stopped = count_stops()?;
    let log = LogFile::open(&flags.output_file)?;
    let (to_log, captures) = crossbeam_channel::unbounded();
    let saving = std::thread::spawn(move || log.save_all(captures, console::note));

    let file = flags.output_file.display();
    console::result(&proxy.url()?)?;
    console::note(&format!(
        "Point your application at that URL. Its requests go on to {}, and are saved in {file}. \
         Ctrl-C stops.",
        upstream.masked()
    ));
    proxy.serve(to_log, times_stopped)?;

    let LogCounts { saved, lost } =
        saving.join().map_err(|_| Error::system("saving the log has failed"))?;
    console::note(&format!("Saved {} in {file}.", counted(saved, "request")));
    if lost > 0 {
        return Err(Error::system(format!("{} could not be saved", counted(lost, "request"))));
    }
    Ok(Exit::Success)
}

/// The first signal lets the requests in flight end, and a second does not.
fn count_stops() -> Result<watch::Receiver<u32>> {
    // Catching SIGXFSZ turns a limit on file size into a failed write, like a full disk.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])
        .map_err(|error| Error::system(format!("cannot handle signals: {error}")))?;
    let (sender, times_stopped) = watch::channel(0);
    std::thread::spawn(move || {
        for _ in signals.forever().filter(|&number| number != SIGXFSZ) {
            sender.send_modify(|times| *times += 1);
            match *sender.borrow() {
                1 => console::note(
                    "Stopping once the requests in flight have ended. Ctrl-C again cuts them off.",
                ),
                2 => {}
                // Only a disk that blocks keeps the process this long.
                _ => std::process::exit(Exit::Signal(SIGINT).code().into()),
            }
        }
    });
    Ok(times_stopped)
}
