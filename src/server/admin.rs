//! Single requests outside the load, sent one at a time.

use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::base::conversation::Message;
use crate::base::error::{Error, Result};
use crate::dialect::{Answer, Codec, Lengths, RequestOptions, TurnRequest, Usage};
use crate::transport::{HttpClient, HttpConfig, Secrets, Target};

/// The conversation id of every test request starts with this.
pub(super) const PROBE_CONVERSATION_ID: &str = "convbench-probe";

pub struct AdminClient<'a> {
    pub config: &'a HttpConfig,
    pub options: RequestOptions,
    pub timeout: Duration,
    /// Shows a transcript, with `--debug`.
    pub note: &'a dyn Fn(&str),
}

impl AdminClient<'_> {
    /// Sends a turn, and returns the answer and its usage. A request that fails is an error.
    pub fn send(&self, turn: &TurnRequest) -> Result<(Answer, Usage)> {
        let mut exchange = with_client(self.config, &self.options, async |mut client, _| {
            client.exchange(turn, self.timeout, pending::<()>()).await
        })?;
        let secrets = Secrets::of(self.config);
        if let Some(debug_log) = exchange.debug_log {
            let transcript = debug_log.into_text(&secrets);
            (self.note)(&format!("--- {}\n{transcript}", turn.conversation_id));
        }
        if let Some(failure) = exchange.failure {
            let message = secrets.quote(&failure.message, 500);
            return Err(Error::server(format!("{}: {message}", failure.outcome.name())));
        }
        Ok((exchange.reply.take_answer(), exchange.reply.usage))
    }

    /// Sends a prompt in order to learn what was cached. It asks for a short answer, if
    /// `run_lengths` shows that the run limits its answers too.
    pub fn send_prompt(&self, prompt: &Message, run_lengths: Lengths) -> Result<Usage> {
        const ANSWER_TOKENS: u32 = 16;
        let codec = Codec::new(self.options.clone())?;
        let messages = std::slice::from_ref(prompt);
        // Each prompt is a conversation of its own, so that a router may send it to any replica.
        let conversation_id =
            format!("{PROBE_CONVERSATION_ID}-{:x}", xxh3_64(prompt.text().as_bytes()));
        let turn = TurnRequest {
            conversation_id: &conversation_id,
            history: &[codec.encode(messages)],
            question: &codec.question(messages),
            lengths: Lengths { min: None, max: run_lengths.max.map(|_| ANSWER_TOKENS) },
            ..TurnRequest::default()
        };
        let (_, usage) = self.send(&turn)?;
        Ok(usage)
    }
}

/// Runs `work` with a new client on a runtime of its own, and blocks until it is done.
pub(super) fn with_client<T>(
    config: &HttpConfig,
    options: &RequestOptions,
    work: impl AsyncFnOnce(HttpClient, &Codec) -> T,
) -> Result<T> {
    let codec = Rc::new(Codec::new(options.clone())?);
    let target = Rc::new(Target::new(config.clone(), &codec)?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Error::server(format!("cannot reach the network: {error}")))?;
    let client = HttpClient::new(target, codec.clone());
    let result = tokio::task::LocalSet::new().block_on(&runtime, work(client, &codec));
    // A look-up of the host's name can't be cancelled, and must not be waited for.
    runtime.shutdown_background();
    Ok(result)
}
