//! Getting the server ready: launching it, waiting for it, and probing it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::KeptServer;
use crate::base::error::Result;
use crate::base::warning::{Warning, WarningCode};
use crate::cli::flags::RunFlags;
use crate::dialect::{Adaptation, Codec, Lengths, RequestOptions};
use crate::load::Signals;
use crate::records::{RunFolder, SERVER_LOG_FILE};
use crate::report::console;
use crate::server::{AdminClient, Launched, Probe, ServerInfo};
use crate::transport::{HttpConfig, Secrets};

const READY_TIMEOUT: Duration = Duration::from_secs(30);
/// A large model takes minutes to load, and a launched server that dies is noticed at once.
const READY_TIMEOUT_AFTER_LAUNCH: Duration = Duration::from_secs(600);

pub struct Contact<'a> {
    flags: &'a RunFlags,
    pub access: HttpConfig,
    pub options: RequestOptions,
    pub launched: Option<Arc<Launched>>,
    /// Made early only to hold a launched server's log.
    pub folder: Option<PathBuf>,
    pub warnings: Vec<Warning>,
    is_open: bool,
}

impl<'a> Contact<'a> {
    pub fn new(flags: &'a RunFlags, access: HttpConfig, options: RequestOptions) -> Self {
        Self {
            flags,
            access,
            options,
            launched: None,
            folder: None,
            warnings: Vec::new(),
            is_open: false,
        }
    }

    pub fn note(&self, text: &str) {
        if !self.flags.output.quiet {
            console::note(text);
        }
    }

    pub fn admin(&self) -> AdminClient<'_> {
        super::admin(self.flags, &self.access, &self.options)
    }

    /// Call before anything else talks to the server. A second call does nothing.
    pub fn open(&mut self, signals: &Signals, kept: &mut KeptServer) -> Result<()> {
        if std::mem::replace(&mut self.is_open, true) {
            return Ok(());
        }
        if let Some(proxy) = &self.access.proxy {
            self.note(&format!("Using the proxy {}", proxy.url));
        }
        let Some(command) = &self.flags.server.launch else { return Ok(()) };
        *kept = kept
            .take()
            .filter(|(earlier, server)| earlier == command && server.check_running().is_ok());
        if let Some((_, server)) = kept {
            self.launched = Some(server.clone());
            return Ok(());
        }
        if self.with_probe(|probe| probe.is_answering())? {
            self.warnings.push(Warning::new(
                WarningCode::AddressInUse,
                "Something answered at --url before --launch ran, so the figures may be another \
                 server's. Unless that is a router for the launched one, stop it or use another \
                 port.",
            ));
        }
        let output = &self.flags.output;
        let log = self
            .folder
            .insert(RunFolder::make(output.out_dir.as_deref(), output.name.as_deref())?)
            .join(SERVER_LOG_FILE);
        signals.stop_on_exit(self.launched.insert(Arc::new(Launched::start(
            command,
            &log,
            Secrets::of(&self.access),
        )?)));
        *kept = self.launched.clone().map(|server| (command.clone(), server));
        self.note(&format!("Launched the server; its log is {}", log.display()));
        Ok(())
    }

    /// Waits for the server, in order to learn its models.
    pub fn ask_models(&mut self) -> Result<ServerInfo> {
        self.with_probe(|probe| probe.wait())?;
        if self.flags.server.served_model_name.is_none() {
            self.with_probe(|probe| probe.check_key())?;
        }
        self.describe()
    }

    pub fn describe(&self) -> Result<ServerInfo> {
        ServerInfo::fetch(&self.access, &Codec::new(self.options.clone())?)
    }

    /// `like` says which lengths the run's requests have.
    pub fn probe(&mut self, like: Lengths) -> Result<()> {
        let server = &self.flags.server;
        if server.no_test_connection {
            return if server.launch.is_some() || server.ready_timeout.is_some() {
                self.with_probe(|probe| probe.wait())
            } else {
                Ok(())
            };
        }
        self.with_probe(|probe| {
            probe.run(like, Duration::from_secs_f64(server.request_timeout_sec))
        })?;
        let adaptations = &self.options.adaptations;
        let has_no_limit =
            adaptations.iter().any(|adaptation| adaptation.field() == "max_completion_tokens");
        let in_effect = adaptations.iter().filter(|adaptation| {
            !(has_no_limit && **adaptation == Adaptation::UseMaxCompletionTokens)
        });
        self.warnings.extend(
            in_effect
                .map(|adaptation| Warning::new(WarningCode::FieldRefused, explain(adaptation))),
        );
        Ok(())
    }

    fn with_probe<T>(&mut self, work: impl FnOnce(&mut Probe) -> Result<T>) -> Result<T> {
        let (server, quiet) = (&self.flags.server, self.flags.output.quiet);
        let default =
            if server.launch.is_some() { READY_TIMEOUT_AFTER_LAUNCH } else { READY_TIMEOUT };
        work(&mut Probe {
            access: &mut self.access,
            options: &mut self.options,
            ready_timeout: server.ready_timeout.map_or(default, Duration::from_secs_f64),
            launched: self.launched.as_deref(),
            cancel: &crate::CancelToken::new(),
            note: &|text| {
                if !quiet || server.debug {
                    console::note(text);
                }
            },
        })
    }
}

fn explain(adaptation: &Adaptation) -> String {
    let field = adaptation.field();
    let consequence = match (adaptation, field) {
        (Adaptation::UseMaxCompletionTokens, _) => {
            return "The server refuses max_tokens, so max_completion_tokens is sent in its place."
                .into();
        }
        (_, "min_tokens" | "ignore_eos") => "Answers may be shorter than planned.",
        (_, "max_completion_tokens") => {
            "It refuses max_tokens too, so answers have no limit on their length."
        }
        (_, "temperature" | "seed") => "Answers may differ from run to run.",
        (_, "stream_options") => "The server may then send no token counts.",
        _ => "The server's own default applies.",
    };
    format!("The server refuses {field}, so requests go without it. {consequence}")
}
