//! A cloud's URL, from the variables that its own tools read.

use anyhow::{Context, Result, anyhow, ensure};
use crossdex_gateway::{BaseUrl, Cloud};

use crate::variables::variable;

pub(super) fn url_of(cloud: Cloud) -> Result<BaseUrl> {
    let url = match cloud {
        Cloud::Bedrock => format!(
            "https://bedrock-runtime.{}.amazonaws.com",
            name_in(&["AWS_REGION", "AWS_DEFAULT_REGION"])?
        ),
        Cloud::Vertex => {
            let (project, location) = (
                name_in(&["GOOGLE_CLOUD_PROJECT"])?,
                name_in(&["GOOGLE_CLOUD_LOCATION"])?,
            );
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
