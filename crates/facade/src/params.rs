//! What the facade reads of a client's requests. A request that goes on to the agent goes whole.

use crossdex_session::lenient::member;
use crossdex_session::lenient_structs;
use serde_json::{Map, Value};

lenient_structs! {
    pub(crate) struct Initialize {
        client_info: ClientName,
        capabilities: Capabilities,
    }

    pub(crate) struct ClientName {
        name: String,
        version: String,
    }

    pub(crate) struct Capabilities {
        opt_out_notification_methods: Vec<Value>,
    }

    /// The members of any request that say who answers it.
    pub(crate) struct Addressee {
        thread_id: Option<String>,
        /// Such a thread lives inside the agent, and is no session.
        ephemeral: bool,
    }

    /// What a request that starts, resumes or forks a thread, or starts a turn, asks of the thread.
    pub(crate) struct ThreadOptions {
        cwd: Option<String>,
        runtime_workspace_roots: Vec<Value>,
        model: Option<String>,
        model_provider: Option<String>,
        effort: Option<String>,
        approval_policy: Option<Value>,
        approvals_reviewer: Option<String>,
        sandbox: Option<Value>,
        sandbox_policy: Option<Value>,
        permissions: Option<String>,
        base_instructions: Option<String>,
        developer_instructions: Option<String>,
        dynamic_tools: Vec<Value>,
        /// Keys of Codex's config file.
        config: Map<String, Value>,
    }

    /// Where a fork branches off. With neither, at the end.
    pub(crate) struct ForkPoint {
        before_turn_id: Option<String>,
        last_turn_id: Option<String>,
    }

    pub(crate) struct Rename {
        name: Option<String>,
    }

    pub(crate) struct Interrupt {
        turn_id: Option<String>,
    }

    /// The filters of `thread/list`.
    pub(crate) struct ThreadFilter {
        limit: Option<usize>,
        cursor: Option<String>,
        search_term: Option<String>,
        archived: bool,
        /// One folder, or a list of them.
        cwd: Value,
        source_kinds: Vec<Value>,
        included_thread_ids: Vec<Value>,
        excluded_thread_ids: Vec<Value>,
        section_id: Option<String>,
        parent_thread_id: Option<String>,
        ancestor_thread_id: Option<String>,
        attached_to_thread_id: Option<String>,
        project_id: Option<String>,
    }

    pub(crate) struct ReadThread {
        include_turns: bool,
    }

    /// Which page of a thread's turns or items is wanted.
    pub(crate) struct HistoryPage {
        cursor: Option<String>,
        limit: Option<usize>,
        sort_direction: String,
        items_view: String,
        turn_id: Option<Value>,
    }

    /// The first turn to forget.
    pub(crate) struct GoBack {
        before_turn_id: Option<String>,
    }

    pub(crate) struct ReadConfig {
        cwd: Option<String>,
    }

    pub(crate) struct ConfigEdit {
        key_path: String,
    }
}
