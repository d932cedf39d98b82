//! A cloud's URL and project, from the variables and files that its own tools read.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use crossdex_gateway::{BaseUrl, Cloud};
use reqwest::header::HeaderValue;
use serde::Deserialize;

use crate::variables::variable;

pub(super) fn url_of(cloud: Cloud) -> Result<BaseUrl> {
    let url = match cloud {
        Cloud::Bedrock => format!(
            "https://bedrock-runtime.{}.amazonaws.com",
            name_in(&["AWS_REGION", "AWS_DEFAULT_REGION"])?
        ),
        Cloud::Vertex => {
            let project = name_in(&["GOOGLE_CLOUD_PROJECT"])?;
            let location = name_in(&["GOOGLE_CLOUD_LOCATION"])?;
            let host = match location.as_str() {
                "global" => "aiplatform.googleapis.com".to_owned(),
                "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
                _ => format!("{location}-aiplatform.googleapis.com"),
            };
            format!("https://{host}/v1/projects/{project}/locations/{location}")
        }
    };
    url.parse().map_err(|trouble| anyhow!("{url}: {trouble}"))
}

/// All that we read of Google's default credentials.
#[derive(Deserialize)]
struct GoogleLogin {
    quota_project_id: String,
}

/// The project whose quota Google's default credentials use, if they name one.
pub(super) fn quota_project() -> Option<HeaderValue> {
    let in_login = || {
        let file = variable("GOOGLE_APPLICATION_CREDENTIALS")
            .map(PathBuf::from)
            .or_else(|| {
                let usual = || Some(std::env::home_dir()?.join(".config/gcloud"));
                let folder = variable("CLOUDSDK_CONFIG")
                    .map(PathBuf::from)
                    .or_else(usual)?;
                Some(folder.join("application_default_credentials.json"))
            })?;
        let text = std::fs::read_to_string(file).ok()?;
        let login: GoogleLogin = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        Some(login.quota_project_id)
    };
    let project = variable("GOOGLE_CLOUD_QUOTA_PROJECT").or_else(in_login)?;
    HeaderValue::try_from(project.trim())
        .ok()
        .filter(|project| !project.is_empty())
}

/// There is no default, since the region decides where the conversation goes.
fn name_in(variables: &[&str]) -> Result<String> {
    let found = variables
        .iter()
        .find_map(|name| Some((name, variable(name)?)));
    let (name, value) = found
        .with_context(|| format!("{} is not set; export it, or pass --base-url", variables[0]))?;
    let value = value.trim().to_lowercase();
    ensure!(
        value
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
        "{name} may hold only letters, digits and dashes"
    );
    Ok(value)
}
