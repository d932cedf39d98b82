//! `crossdex doctor`: checks the set-up, then tries a model. Each finding that is not good comes
//! with its cure.

mod jobs;
mod probes;
mod seal;

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crossdex_gateway::{CatalogModel, Gateway, Route, Routing};
use crossdex_session::Version;
use crossdex_setup::codex::{Program, TESTED_VERSIONS};
use crossdex_setup::config::Config;
use crossdex_setup::providers::{ProviderArguments, Wanted, fallbacks, preflight, selection};

use self::probes::{Finding, Probes};
use crate::cli::DoctorArguments;
use crate::output::{print, table};

#[derive(Default)]
struct Report(Vec<(&'static str, Finding)>);

impl Report {
    /// `None` after a failure, on which the later checks depend.
    fn require<T>(
        &mut self,
        check: &'static str,
        outcome: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        let finding = outcome.as_ref().map_or_else(
            |error| Finding::Failure(format!("{error:#}")),
            |value| Finding::Good(describe(value)),
        );
        self.0.push((check, finding));
        outcome.ok()
    }
}

/// Runs the command.
pub async fn doctor(arguments: DoctorArguments) -> Result<ExitCode> {
    let flags = ProviderArguments {
        model: arguments.model.or(arguments.provider.model.clone()),
        ..arguments.provider
    };
    let mut report = Report::default();
    report.0.push(("codex", codex_version().await));
    let mut lessons = None;
    let ready = set_up(&flags, &mut report).await;
    if let Some((gateway, model, route)) = &ready
        && !arguments.jobs
    {
        let probes = Probes {
            gateway,
            model,
            route,
        };
        probes.run(&mut report.0).await;
        lessons = config_lines(route);
    }
    if let Ok(config) = Config::load(flags.config.as_deref()) {
        let findings = seal::findings(&flags, &config).await;
        let findings =
            findings.unwrap_or_else(|error| vec![Finding::Warning(format!("{error:#}"))]);
        report
            .0
            .extend(findings.into_iter().map(|finding| ("seal", finding)));
    }
    let rows = report.0.iter().map(|(check, finding)| {
        let (result, words) = match finding {
            Finding::Good(words) => ("ok", words),
            Finding::Skipped(words) => ("skipped", words),
            Finding::Warning(words) => ("warning", words),
            Finding::Failure(words) => ("FAILED", words),
        };
        vec![(*check).to_owned(), result.to_owned(), words.clone()]
    });
    print(&table(&["CHECK", "RESULT", "DETAIL"], rows))?;
    lessons
        .map(|lines| {
            print(&format!(
                "\nAdd this to the config file, to skip the refused requests:\n\n{lines}"
            ))
        })
        .transpose()?;
    let has_failed = report
        .0
        .iter()
        .any(|(_, finding)| matches!(finding, Finding::Failure(_)));
    match ready {
        _ if has_failed => Ok(ExitCode::FAILURE),
        Some((_, model, route)) if arguments.jobs => jobs::run(&flags, &model, &route).await,
        _ => Ok(ExitCode::SUCCESS),
    }
}

async fn codex_version() -> Finding {
    let codex = match Program::codex() {
        Ok(codex) if codex.arguments.is_empty() => codex,
        Ok(_) => {
            return Finding::Warning(
                "not installed, so it runs through npx; `npm install -g @openai/codex` starts faster".to_owned(),
            );
        }
        Err(error) => return Finding::Failure(format!("{error:#}")),
    };
    let output = tokio::time::timeout(
        Duration::from_secs(30),
        codex.command().arg("--version").kill_on_drop(true).output(),
    )
    .await;
    let output = output
        .ok()
        .and_then(Result::ok)
        .filter(|output| output.status.success());
    let said = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
    let newest = TESTED_VERSIONS.lines().next();
    let cure = format!(
        "`npm install -g @openai/codex@{}`",
        newest.unwrap_or("latest")
    );
    match said
        .as_deref()
        .and_then(|said| said.split_whitespace().last())
    {
        Some(version) if TESTED_VERSIONS.lines().any(|tested| tested == version) => {
            Finding::Good(version.to_owned())
        }
        Some(version) => match Version::parse(version).map(Version::check_is_supported) {
            Some(Err(refusal)) => Finding::Failure(refusal),
            _ => Finding::Warning(format!(
                "{version} is not a tested version; if it misbehaves, run {cure}"
            )),
        },
        None => Finding::Failure(format!(
            "{} gives no version; run {cure}",
            codex.path.display()
        )),
    }
}

/// What would otherwise show only when it is needed, as a fallback is in an outage.
fn loose_ends(config: &Config, routing: &Routing) -> impl Iterator<Item = String> {
    let is_used = |name: &str| {
        routing.providers().any(|used| {
            used.name
                .as_ref()
                .is_some_and(|used| used.eq_ignore_ascii_case(name))
        })
    };
    let left_out = config.providers.keys().filter(move |name| !is_used(name));
    let dangling = config
        .models
        .keys()
        .chain(config.named_models())
        .filter(|name| routing.is_dangling(name));
    left_out
        .map(|name| format!("the provider {name} is left out"))
        .chain(dangling.map(|name| format!("no provider lists {name}; check its spelling")))
}

async fn set_up(
    flags: &ProviderArguments,
    report: &mut Report,
) -> Option<(Arc<Gateway>, CatalogModel, Route)> {
    let mut config = report.require("config", Config::load(flags.config.as_deref()), |_| {
        "read".to_owned()
    })?;
    let gateway = super::first_run::for_listing(flags, &mut config)
        .await
        .and_then(|()| selection::unchecked_settings(flags, &config, Wanted::ForRun))
        .and_then(|settings| {
            if let Err(error) = fallbacks::check(&settings, &config) {
                report
                    .0
                    .push(("config", Finding::Failure(error.to_string())));
            }
            Ok(Gateway::new(settings)?)
        });
    let gateway = report.require("key", gateway, |gateway| {
        let routing = gateway.routing();
        let provider = routing.backends[0].provider();
        let source = provider.key.as_ref().map(|_| {
            provider
                .key_variable
                .as_deref()
                .unwrap_or("its command or the stored keys")
        });
        source.map_or("none is sent".to_owned(), |source| format!("from {source}"))
    })?;
    let routing = gateway.routing();
    report.require(
        "listing",
        preflight::check_providers(&routing).await,
        |()| {
            let models = routing.models();
            let offered = models.iter().filter(|model| model.is_offered);
            let names: HashSet<_> = offered
                .map(|model| model.id.trim_end_matches(":latest"))
                .collect();
            format!("{} models are offered", names.len())
        },
    )?;
    if flags.provider.is_none() && flags.base_url.is_none() {
        report
            .0
            .extend(loose_ends(&config, &routing).map(|words| ("config", Finding::Warning(words))));
    }
    let model = report.require(
        "model",
        preflight::choose_model(&routing, None, None).await,
        |model| {
            let route = routing.route(&model.id);
            format!(
                "{} at {}, on the {} wire",
                model.id,
                route.backend.provider().base_url,
                model
                    .facts
                    .wire
                    .unwrap_or(route.backend.provider().wire)
                    .name()
            )
        },
    )?;
    let warning = preflight::window_warning(&routing, &model);
    report.0.push((
        "window",
        warning.map_or_else(
            || Finding::Good(format!("{} tokens", model.window())),
            Finding::Warning,
        ),
    ));
    let toolset = model.facts.toolset.unwrap_or_default().name();
    report
        .0
        .push(("toolset", Finding::Good(toolset.to_owned())));
    let route = routing.route(&model.id);
    Some((gateway, model, route))
}

fn config_lines(route: &Route) -> Option<String> {
    let lines = crossdex_gateway::config_lines(&route.backend.learned(&route.id));
    let table = route.backend.provider().config_key(&route.id);
    (!lines.is_empty()).then(|| format!("{table}\n{}", lines.join("\n")))
}
