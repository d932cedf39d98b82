//! What every implementation of `Sessions` must do: the host itself, and the HTTP client in front
//! of one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::http::Request;
use crossdex_agent::{
    AgentSpec, Confiner, Launcher, ModelChoice, ModelWish, NoSeal, Protocol, Purpose, Role,
};
use crossdex_host::{Address, Host, Options, routes};
use crossdex_remote::{Link, Remote};
use crossdex_seal::{Confined, Support};
use crossdex_session::*;
use crossdex_store::Store;
use crossdex_testkit::{Postgres, assert_has, json};
use futures_util::TryStreamExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::process::Command;

use crate::rig::{Rig, TOKEN, on_newest};

/// Codex through `crossdex run`.
struct OnGateway(std::process::Command);

#[async_trait]
impl Launcher for OnGateway {
    async fn command(&self, _: Purpose<'_>) -> std::result::Result<Command, String> {
        let mut command = Command::new(self.0.get_program());
        command.args(self.0.get_args()).env_clear().envs(
            self.0
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        Ok(command)
    }

    async fn choose_model(
        &self,
        _: &SessionRecord,
        _: ModelWish<'_>,
    ) -> std::result::Result<ModelChoice, String> {
        let destination = Destination::OwnLogin {
            homes: Default::default(),
            server: None,
        };
        Ok(ModelChoice {
            model: None,
            destination,
            has_price: false,
            window: None,
        })
    }

    async fn gateway_models(&self) -> Vec<Model> {
        Vec::new()
    }

    fn check_installed(&self, _: Option<&Variables>) -> std::result::Result<(), String> {
        Ok(())
    }

    fn settings_changed_at(&self) -> Option<std::time::SystemTime> {
        None
    }

    fn takes_any_model(&self) -> bool {
        false
    }

    fn keep_thread(&self, _: &[ThreadFile], _: &SessionRecord) -> std::result::Result<(), String> {
        Err("it imports nothing".to_owned())
    }
}

#[async_trait]
impl Confiner for OnGateway {
    fn variables_of_a_command(&self, _: &SessionRecord, variables: Variables) -> Variables {
        variables
    }

    fn confinement(&self, _: Purpose<'_>) -> Confinement {
        Confinement::Veiled
    }

    async fn try_seal(&self, _: &SessionRecord) -> std::result::Result<Support, NoSeal> {
        Err(NoSeal::Refused("it seals nothing".to_owned()))
    }

    fn check_folder(&self, _: &Path) -> std::result::Result<(), String> {
        Ok(())
    }

    async fn confine(
        &self,
        command: Command,
        _: Purpose<'_>,
        _: Role,
        _: &[PathBuf],
    ) -> std::result::Result<Confined, String> {
        Ok(command.into())
    }

    fn keep_home(&self, _: &SessionRecord) -> std::result::Result<(), String> {
        Ok(())
    }

    fn leave_home(&self, _: &SessionRecord) -> std::result::Result<(), String> {
        Ok(())
    }
}

fn run<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime
        .block_on(async { tokio::time::timeout(Duration::from_secs(120), future).await })
        .unwrap()
}

async fn local_host(rig: &Rig, store: &str, home: &str) -> Arc<Host> {
    let command = rig.crossdex(&[
        "run",
        "--base-url",
        &rig.model.fake.url(),
        "--",
        "app-server",
    ]);
    let (name, aliases, launcher) = ("codex".to_owned(), Vec::new(), Box::new(OnGateway(command)));
    let options = Options {
        borrows_variables: false,
        limits: Default::default(),
        is_trusted: Box::new(|_| false),
        secrets: Arc::new(|_| Vec::new()),
        store: Store::open(&store.parse().unwrap()).await.unwrap(),
        name: home.to_owned(),
        home: home.to_owned(),
        most_agents: 4,
        workspace: rig.scratch.path("project"),
        agents: vec![AgentSpec {
            name,
            aliases,
            protocol: Protocol::Codex,
            launcher,

            login: None,
            skills_folder: None,
            auth_method: None,
            asking_meta: None,
        }],
        idle_timeout: Duration::from_secs(600),
        managed_workspaces: rig.scratch.path("home/workspaces"),
        environment: Default::default(),
    };
    let host = Host::open(options).await.unwrap();
    host.start_jobs();
    host
}

#[test]
#[ignore = "needs real programs"]
fn host_gives_up_a_body_that_stalls() {
    on_newest(|rig| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()
            .unwrap();
        runtime.block_on(async {
            let host =
                local_host(rig, rig.scratch.path("local.db").to_str().unwrap(), "home").await;
            let routes = TowerToHyperService::new(routes(host, Address::Scheme("http")).driving);
            for (route, words) in [
                ("input", "timeout"),
                ("workspace/upload?path=a", "cut short"),
            ] {
                let stalled = axum::body::Body::from_stream(futures_util::stream::pending::<
                    std::io::Result<Vec<u8>>,
                >());
                let request =
                    Request::post(format!("/v2/agents/sessions/{}/{route}", SessionId::nil()));
                let request = request
                    .extension(Caller {
                        name: "test".to_owned(),
                        scope: Scope::Full,
                    })
                    .body(stalled)
                    .unwrap();
                let reply = tokio::time::timeout(Duration::from_secs(121), routes.call(request))
                    .await
                    .unwrap()
                    .unwrap();
                let reply = axum::body::to_bytes(reply.into_body(), 1000).await.unwrap();
                assert_has(std::str::from_utf8(&reply).unwrap(), &[words]);
            }
        });
    });
}

#[test]
#[ignore = "needs real programs"]
fn host_keeps_the_contract() {
    on_newest(|rig| {
        run(async {
            let host = local_host(
                rig,
                rig.scratch.path("home/contract.db").to_str().unwrap(),
                "one",
            )
            .await;
            contract(&*host, &*host).await;
        });
    });
}

#[test]
#[ignore = "needs real programs"]
fn host_on_postgres_keeps_the_contract_for_its_own_sessions_and_another_nodes() {
    let Some(postgres) = Postgres::new() else {
        return;
    };
    on_newest(|rig| {
        run(async {
            let (one, other) = (
                local_host(rig, &postgres.url(), "one").await,
                local_host(rig, &postgres.url(), "other").await,
            );
            contract(&*one, &*one).await;
            contract(&*one, &*other).await;
        });
    });
}

#[test]
#[ignore = "needs real programs"]
fn http_client_keeps_the_contract() {
    on_newest(|rig| {
        let (client, url) = (
            reqwest::Client::builder().no_proxy().build().unwrap(),
            format!("http://127.0.0.1:{}", rig.port),
        );
        run(async {
            let link = |token: &str| Link {
                client: client.clone(),
                url: url.parse().unwrap(),
                token: token.into(),
                patience: Duration::ZERO,
            };
            assert!(matches!(
                Remote::connect(link("wrong")).await,
                Err(Error::Unauthorized(_))
            ));
            let remote = Remote::connect(link(TOKEN)).await.unwrap().unwrap();
            contract(&remote, &remote).await
        });
    });
}

fn saying(text: &str) -> Input {
    Input {
        text: text.to_owned(),
        key: Some(text.to_owned()),
        ..Input::default()
    }
}

async fn until(
    events: &mut EventStream,
    heard: &mut Vec<Event>,
    is_wanted: impl Fn(&Body) -> bool,
) -> Body {
    loop {
        let batch = events.try_next().await.unwrap().unwrap();
        let found = batch
            .iter()
            .map(|event| &event.body)
            .find(|body| is_wanted(body))
            .cloned();
        heard.extend(batch);
        if let Some(body) = found {
            return body;
        }
    }
}

async fn make_and_check_refusals(maker: &dyn Sessions, sessions: &dyn Sessions) -> SessionId {
    assert!(sessions.agent(None).await.unwrap().has_model("beta"));
    let named = || NewSession {
        name: Some("work".to_owned()),
        ..NewSession::default()
    };
    let id = maker.create(named()).await.unwrap().session_id;
    assert!(matches!(
        sessions.create(named()).await,
        Err(Error::Conflict(_))
    ));
    assert!(matches!(
        sessions.input(id, saying(" ")).await,
        Err(Error::Invalid(_))
    ));
    assert_eq!(sessions.cancel(id, None).await.unwrap(), Cancelled::NoTurn);

    id
}

async fn cancel_and_go_back(
    sessions: &dyn Sessions,
    id: SessionId,
    first: &String,
    live: &mut EventStream,
    heard: &mut Vec<Event>,
) {
    let second = sessions.input(id, saying("ASK second")).await.unwrap();
    until(live, heard, |body| {
        matches!(body, Body::ApprovalRequested { .. })
    })
    .await;
    assert_eq!(
        sessions.cancel(id, None).await.unwrap(),
        Cancelled::Acked {
            run_id: second.clone()
        }
    );
    sessions.roll_back(id, second).await.unwrap();
    let turns = sessions.snapshot(id).await.unwrap().turns;
    assert_eq!(
        turns
            .iter()
            .map(|turn| (&turn.id, turn.status))
            .collect::<Vec<_>>(),
        [(first, TurnStatus::Completed)]
    );
}

async fn check_relaying(sessions: &dyn Sessions, id: SessionId) {
    let relay = |method| {
        sessions.relay(
            id,
            rpc::request("mine", method, &json!({ "threadId": id })).into(),
        )
    };
    assert_has(
        &relay("thread/read").await.unwrap().unwrap().0,
        &["\"mine\"", &id.to_string()],
    );
    assert_eq!(relay("turn/start").await.unwrap(), None);
}

/// `maker` only creates the session.
async fn contract(maker: &dyn Sessions, sessions: &dyn Sessions) {
    let id = make_and_check_refusals(maker, sessions).await;
    let read = |start, follow| Read {
        start,
        follow,
        with_frames: true,
        may_join: false,
    };
    let (mut live, mut heard) = (
        sessions
            .events(id, read(Start::Beginning, true))
            .await
            .unwrap(),
        Vec::new(),
    );
    let first = sessions.input(id, saying("ASK first")).await.unwrap();
    assert_eq!(
        sessions.input(id, saying("ASK first")).await.unwrap(),
        first
    );
    until(&mut live, &mut heard, |body| {
        matches!(body, Body::ApprovalRequested { .. })
    })
    .await;
    let waiting = sessions.snapshot(id).await.unwrap();
    let (approval, yes) = (
        &waiting.open.approvals[0].hitl_id,
        Answer::from(Outcome::Approve),
    );
    sessions
        .answer(id, approval.clone(), yes.clone())
        .await
        .unwrap();
    assert!(matches!(
        sessions.answer(id, approval.clone(), yes).await,
        Err(Error::NotFound(_))
    ));
    until(&mut live, &mut heard, Body::ends_run).await;

    cancel_and_go_back(sessions, id, &first, &mut live, &mut heard).await;
    check_relaying(sessions, id).await;
    let with_odd_title = Update {
        title: Some("A \0 \u{1}0 title".to_owned()),
        ..Update::default()
    };
    sessions.update(id, with_odd_title).await.unwrap();
    sessions.pause(id).await.unwrap();
    assert_eq!(
        sessions.list(Query::default()).await.unwrap().sessions[0].status,
        Status::Paused
    );
    until(&mut live, &mut heard, |body| {
        matches!(body, Body::Paused { .. })
    })
    .await;
    let replay = async |start| {
        sessions
            .events(id, read(start, false))
            .await
            .unwrap()
            .try_concat()
            .await
            .unwrap()
    };
    assert_eq!(json!(replay(Start::Beginning).await), json!(heard));
    let place = heard
        .iter()
        .position(|event| event.event_id == waiting.cursor)
        .unwrap();
    assert_eq!(
        json!(replay(Start::After(waiting.cursor)).await),
        json!(heard[place + 1..])
    );

    sessions.resume(id).await.unwrap();
    sessions.destroy(id).await.unwrap();
    assert!(matches!(sessions.get(id).await, Err(Error::NotFound(_))));
}
