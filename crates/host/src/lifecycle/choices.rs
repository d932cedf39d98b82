//! Giving a new session what was asked for, or refusing it.

use crossdex_session::{Destination, NewSession, Permission, Result, Session, Settings};

use super::{Lifecycle, invalid};
use crate::sessions::supervisor::check_cost_can_be_kept;

/// They are part of the session's record.
const LONGEST_INSTRUCTIONS: usize = 256 << 10;

impl Lifecycle {
    /// Gives the session the settings and instructions that were asked for, or refuses them.
    pub(super) async fn with_choices(
        &self,
        mut session: Session,
        spec: &NewSession,
    ) -> Result<Session> {
        spec.limits.check()?;
        session.session_id = spec.session_id.unwrap_or(session.session_id);
        session.limits = session.limits.overlaid(spec.limits);
        session.permission = spec.permission.or(session.permission);
        session.race_id = spec.race_id;
        session.ephemeral = spec.ephemeral;
        session.may_edit |= spec.may_edit && !session.is_codex();
        if spec.may_edit && session.is_codex() {
            session.settings = session.settings.overlaid(Settings {
                sandbox: Settings::sandbox_named("workspace-write"),
                ..Settings::default()
            });
        }
        let asked = spec.settings.clone().beyond(&session.settings);
        check_choices(&session, &asked, spec)?;
        let picked = if spec.on_gateway {
            spec.settings.model.as_deref()
        } else {
            asked.model.as_deref()
        };
        if spec.on_gateway && picked.is_none() {
            return invalid("`on_gateway` needs a model in `settings`");
        }
        if spec.on_gateway && !session.is_codex() && !session.is_on_gateway() {
            session.destination = Some(Destination::some_gateway());
        }
        self.choose_model(&mut session, picked).await?;
        session.settings = session.settings.overlaid(Settings {
            model: None,
            model_provider: None,
            ..asked
        });
        if !spec.instructions.is_empty() {
            session.instructions = spec.instructions.clone();
        }
        Ok(session)
    }

    async fn choose_model(&self, session: &mut Session, picked: Option<&str>) -> Result<()> {
        let known = self.agents.find(Some(&session.agent))?;
        let mut aimed = known.spec.launcher.aim(session, None, picked).await;
        if let Ok(Some(aim)) = &aimed {
            check_cost_can_be_kept(&self.node.limits.borrow(), session, aim)?;
        }
        if !session.is_codex() && !session.is_on_gateway() {
            // Such an agent has models of its own.
            aimed = Ok(None);
        }
        match (aimed, picked) {
            (Err(reason), Some(_)) => return invalid(reason),
            (Ok(Some(aim)), _) => {
                session.settings.model = aim
                    .model
                    .or(picked.map(str::to_owned))
                    .or(session.settings.model.take());
                // Whose login it is depends on the variables that the session is yet to be lent.
                if matches!(aim.destination, Destination::Gateway { .. })
                    || (session.is_on_own_login() && session.destination.is_none())
                {
                    session.destination = Some(aim.destination);
                }
            }
            (Ok(None), Some(model)) => {
                let described = known.describe(&self.workspace).await;
                if described.problem.is_none() && !described.has_model(model) {
                    let some: Vec<_> = described
                        .models
                        .iter()
                        .take(8)
                        .map(|model| model.id.as_str())
                        .collect();
                    return invalid(format!(
                        "{} has no model {model:.100}{}; it has {}",
                        session.agent,
                        crossdex_session::did_you_mean(
                            model,
                            described.models.iter().map(|model| model.id.as_str())
                        ),
                        some.join(", ")
                    ));
                }
                session.settings.model = Some(model.to_owned());
            }
            // Its first input will say what is wrong.
            (Err(_) | Ok(None), None) => {}
        }
        Ok(())
    }
}

/// For Codex. Under a read-only sandbox, whatever changes anything needs an approval.
pub(super) fn policies_for(permission: Permission) -> Settings {
    let sandbox = if permission == Permission::Allow {
        "workspace-write"
    } else {
        "read-only"
    };
    Settings {
        sandbox: Settings::sandbox_named(sandbox),
        approval_policy: Some("on-request".into()),
        approvals_reviewer: Some("user".to_owned()),
        ..Settings::default()
    }
}

fn check_choices(session: &Session, asked: &Settings, spec: &NewSession) -> Result<()> {
    let agent = &session.agent;
    if !session.is_codex() && asked.has_policies() {
        return invalid(format!(
            "{agent} takes no sandbox or approval policy; its own settings say when it asks"
        ));
    }
    if !session.is_codex() && !spec.instructions.is_empty() {
        return invalid(format!(
            "{agent} takes no instructions from a client; put them in the first message"
        ));
    }
    if asked
        .sandbox
        .as_ref()
        .is_some_and(|policy| asked.sandbox_mode().is_none() && policy["type"] != "externalSandbox")
    {
        return invalid(
            r#"a sandbox is {"type": KIND}, with a kind of readOnly, workspaceWrite or dangerFullAccess"#,
        );
    }
    if asked
        .model_provider
        .as_ref()
        .is_some_and(|provider| provider != Settings::GATEWAY && provider != agent)
    {
        return invalid(
            "the host chooses the provider by the model; give the model as provider/model",
        );
    }
    if [&spec.instructions.base, &spec.instructions.developer]
        .into_iter()
        .flatten()
        .any(|text| text.len() > LONGEST_INSTRUCTIONS)
    {
        return invalid(format!(
            "instructions may be at most {} KiB long",
            LONGEST_INSTRUCTIONS >> 10
        ));
    }
    Ok(())
}
