openapi: 3.1.0
info:
  title: crossdex host API
  version: "1"
  description: Durable agent sessions, in the shapes of DigitalOcean's hosted agent sessions. Other routes answer 501.
servers: [{ url: /v2/harness-runtime }, { url: /v2/agents }]
security: [{ token: [] }]
paths:
  /host:
    get:
      summary: The product, its version and its agents
      responses: &object
        "200": { description: Done, content: { application/json: { schema: { type: object } } } }
        default: &error { $ref: "#/components/responses/Error" }
  /host/config:
    get:
      summary: The config file's path, the providers in use, and why any change was not taken
      responses: *object
  /host/reload:
    post:
      summary: Reads the config file and the keys again. `keys` gives key variables, by name, in place of the host's own
      responses: *object
  /host/links:
    post:
      summary: A link that signs one browser in to the web page. Only for the host's own token
      responses: *object
  /agent:
    get:
      summary: The models of a session's agent, or of the default one
      parameters: [{ name: session_id, in: query, schema: &text { type: string } }]
      responses: *object
  /sessions:
    get:
      summary: List sessions, the most recent first
      parameters:
        - { name: page_size, in: query, schema: { type: integer, default: 50, maximum: 200 } }
        - { name: page_token, in: query, schema: *text }
        - { name: status, in: query, schema: *text }
        - { name: name, in: query, schema: *text, description: "Exact, in any letter case" }
        - { name: search, in: query, schema: *text, description: "Part of the name, title or first prompt" }
        - { name: words, in: query, schema: *text, description: "Starts of words that one message has. The newest sessions come first, each with a matching_line" }
        - { name: id_start, in: query, schema: *text }
        - { name: group, in: query, schema: { enum: [asking, stuck, ready, at_work, queued, merged, other, archived] } }
        - { name: folder, in: query, schema: *text, description: "Part of the name of its project's folder" }
        - { name: race_id, in: query, schema: *text }
        - { name: parent_session_id, in: query, schema: *text }
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                properties: { sessions: { type: array, items: &session { $ref: "#/components/schemas/Session" } }, next_page_token: *text }
        default: *error
    post:
      summary: Make a session, from a manifest in a fresh workspace, or from JSON in a folder of the host
      requestBody:
        content:
          application/x-yaml: { schema: { $ref: "#/components/schemas/Manifest" } }
          application/json:
            schema: &newSession
              type: object
              properties:
                name: *text
                agent: *text
                workspace: *text
                settings: { type: object, properties: { model: *text, effort: *text, approval_policy: {}, sandbox: { type: object } } }
                instructions: { type: object, properties: { base: *text, developer: *text } }
                like: { type: string, description: The session to take the rest from }
                on_gateway: { type: boolean, description: "settings.model is a model of the gateway, and none of the agent's own" }
                limits: &limits { $ref: "#/components/schemas/Limits" }
                worktree: { type: object, properties: { base: *text }, description: Give it a git worktree and branch of its own }
                may_edit: { type: boolean, description: It may write its workspace unasked }
                is_left_alone: { type: boolean, description: "It is sealed and has default limits, as every session of a job" }
                allow_hosts: { type: array, items: *text, description: "Seal it, and let it reach these, each as HOST or HOST:PORT" }
                permission: { enum: [allow, ask, deny], description: The answer to its approvals }
                session_id: { type: string, format: uuid, description: "If there is a session with this id already, that one is given back and none is made" }
                race_id: { type: string, format: uuid, description: The same for sessions that share one job }
                fork: { description: "With another `agent`, this hands the conversation over", type: object, required: [session_id], properties: { session_id: *text, before_run_id: *text, checkpoint_id: *text } }
                config_id: { type: string, format: uuid, description: "With only a name, it makes a session from a saved config" }
      responses: &wrapped
        "200": { description: The session, content: { application/json: { schema: { type: object, properties: { session: *session } } } } }
        default: *error
  /jobs:
    post:
      summary: "Start a job for each task, for each entrant. Each of the reply's `entrants` has the outcome started or refused"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [entrants]
              properties:
                prompt: { type: string, description: "The task, or with `tasks` what stands before each" }
                tasks: { type: array, items: { type: object, required: [label, prompt], properties: { label: { type: string }, prompt: { type: string } } } }
                images: { type: array, items: *text, description: Data URLs }
                retries: { type: integer, minimum: 0, maximum: 100 }
                review: { type: object, required: [agent], properties: { agent: { type: string }, model: { type: string } } }
                merge: { type: boolean, description: "Merge it when it is done, if the merged files pass the check" }
                after: { type: array, items: { type: string, format: uuid }, description: It waits for these and starts from their work }
                entrants: { type: array, minItems: 1, maxItems: 64, items: *newSession }
                name: { type: string, description: "The session's name. In a race each entrant's number is added" }
                title: *text
                check: &check { type: string, description: A shell command that the host runs in the workspace once the turn is done }
                id: { type: string, format: uuid, description: "With each entrant's session_id, it makes a repeat start nothing new" }
      responses: *object
  /sessions/import:
    post:
      summary: Make a session of a Codex thread, from its file and those that it was forked from
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [thread_id, files]
              properties:
                thread_id: { type: string, format: uuid }
                files: { type: array, items: { type: object, required: [name, text], properties: { name: *text, text: *text } } }
                session: { type: object, description: As for making a session }
      responses: *wrapped
  /sessions/{id}:
    parameters: &ofSession [&id { $ref: "#/components/parameters/Session" }]
    get: { summary: Show a session, responses: *wrapped }
    patch:
      summary: Retitle, archive or limit it. With `renames`, a title that cannot be its name is refused
      requestBody: { content: { application/json: { schema: { type: object, properties: { title: *text, archived: &flag { type: boolean }, renames: *flag, limits: *limits } } } } }
      responses: *wrapped
    delete:
      summary: Delete it, and its workspace if the host made that. Unmerged work in a worktree gets a 409
      parameters: [{ name: force, in: query, schema: *flag, description: Delete unmerged work too }]
      responses: &done { "204": { description: Done }, default: *error }
  /sessions/{id}/events: &events
    parameters: *ofSession
    get:
      summary: Its events, live or replayed
      parameters:
        - { name: cursor, in: query, schema: *text, description: Start after this event }
        - { name: replay_from, in: query, schema: *text, description: The same }
        - { name: Last-Event-ID, in: header, schema: *text, description: The same }
        - { name: replay_only, in: query, schema: *flag, description: Close at the end of the log }
        - { name: before, in: query, schema: *text, description: "With replay_only, the page just before this event" }
        - { name: limit, in: query, schema: { type: integer, default: 200, maximum: 5000 } }
        - { name: include_raw, in: query, schema: *flag }
      responses:
        "200": { description: Server-sent events, content: { text/event-stream: { schema: { $ref: "#/components/schemas/Event" } } } }
        default: *error
  /sessions/{id}/stream: *events
  /sessions/{id}/snapshot:
    parameters: *ofSession
    get:
      summary: Its turns, their `turn_count`, what is open, and the cursor after them
      parameters:
        - { name: turns, in: query, schema: &count { type: integer }, description: Only the last so many }
        - { name: items, in: query, schema: *count, description: Only the last so many }
        - { name: before, in: query, schema: *count, description: Only what is before this `position` }
        - { name: from, in: query, schema: *count, description: "Only from this `position` on, and then the first turns or items" }
        - { name: run_id, in: query, schema: *text, description: Only this turn }
      responses: *object
  /sessions/{id}/diff:
    parameters: *ofSession
    get:
      summary: "What a merge would do: `files`, each with path, old_path if it was renamed, added, removed, is_binary, its mode and id before and after, and patch; `conflicts`; `warnings`; the `tree` that the target would have; and the job's own `worktree_tree`"
      parameters:
        - { name: turn, in: query, schema: *text, description: "Only what one turn did: `last`, its number from 1, or its run_id" }
        - { name: into, in: query, schema: *text, description: For a merge into another branch }
        - { name: outline, in: query, schema: { type: boolean }, description: "Without patches, and with the `branches` that it could be merged into" }
        - { name: file, in: query, schema: { type: integer }, description: "Only the file at this place, from 0, of the diff with this `from` and `tree`" }
        - { name: from, in: query, schema: { type: string } }
        - { name: tree, in: query, schema: { type: string } }
      responses: *object
  /sessions/{id}/merge:
    parameters: *ofSession
    post:
      summary: Merge its worktree. The outcome is merged, nothing_to_merge or resolving, perhaps with `warnings`; a conflict or a failed check gets a 409
      requestBody: { content: { application/json: { schema: { type: object, properties: { into: *text, message: *text, body: *text, check: *text, force: *flag, resolve: *flag, as_it_is: *flag, squash: *flag, tree: *text } } } } }
      responses: *object
  /sessions/{id}/undo:
    parameters: *ofSession
    post:
      summary: Take back the last turns' files and conversation, or with `redo` the last undo. It gives `turns`, `files` and `warnings`; a clash gets a 409
      requestBody: { content: { application/json: { schema: { type: object, properties: { turns: *count, redo: *flag } } } } }
      responses: *object
  /sessions/{id}/push:
    parameters: *ofSession
    post:
      summary: Push its work, and with `pr` open a pull request. It gives `remote`, `branch`, `commit`, `pull_request` and `warnings`
      requestBody: { content: { application/json: { schema: { type: object, properties: { branch: *text, pr: *flag, squash: *flag, as_it_is: *flag } } } } }
      responses: *object
  /sessions/{id}/remove:
    parameters: *ofSession
    post:
      summary: Delete it, and get `warnings` and the `commit` that keeps its work. With `dry_run` it only refuses if a deletion would
      requestBody: { content: { application/json: { schema: { type: object, properties: { force: *flag, dry_run: *flag } } } } }
      responses: *object
  /sessions/{id}/check:
    parameters: *ofSession
    post:
      summary: Run a shell command, or else its job's check, under its sandbox. The verdict is kept in its record
      requestBody: { content: { application/json: { schema: { type: object, properties: { command: *text } } } } }
      responses: *object
  /sessions/{id}/look:
    parameters: *ofSession
    post:
      summary: Look at its worktree, and bring its state, its verdict and its changes up to date
      responses: *object
  /sessions/{id}/input:
    parameters: *ofSession
    post:
      summary: Start a run or join the open one, and get its run_id
      parameters: [{ name: Idempotency-Key, in: header, schema: { type: string, maxLength: 256 } }]
      requestBody: { content: { application/json: { schema: { type: object, properties: { text: *text, check: *check, images: { type: array, items: *text, description: Data URLs }, source_raw: &frame { type: string, contentEncoding: base64 } } } } } }
      responses: *object
  /sessions/{id}/cancel:
    parameters: *ofSession
    post:
      summary: Interrupt the open run and end its commands, or end a check; the outcome is acked or no_turn
      requestBody: { content: { application/json: { schema: { type: object, properties: { run_id: *text, keep_commands: *flag } } } } }
      responses: *object
  /sessions/{id}/request:
    parameters: *ofSession
    post:
      summary: Relay one request of Codex's protocol; an empty object means that it was declined
      requestBody: { content: { application/json: { schema: { type: object, required: [source_raw], properties: { source_raw: *frame } } } } }
      responses: *object
  /sessions/{id}/hitl/{approval}:
    parameters: [*id, { name: approval, in: path, required: true, schema: *text }]
    post:
      summary: Answer an approval; the first answer wins
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [outcome]
              properties:
                outcome: { enum: [HITL_OUTCOME_APPROVE, HITL_OUTCOME_REJECT, HITL_OUTCOME_DEFER] }
                reason: *text
                source_raw: *frame
                content: { description: "Answers to a form, which are never stored" }
      responses: *done
  /sessions/{id}/pause:
    parameters: *ofSession
    post: { summary: Stop the agent until the next input, responses: *done }
  /sessions/{id}/resume:
    parameters: *ofSession
    post: { summary: Start the agent of a paused session, responses: *done }
  /sessions/{id}/start:
    parameters: *ofSession
    post: { summary: Start the agent if it is not running, responses: *done }
  /sessions/{id}/roll-back:
    parameters: *ofSession
    post:
      summary: Forget a run and all later ones
      requestBody: { content: { application/json: { schema: { type: object, required: [before_run_id], properties: { before_run_id: *text } } } } }
      responses: *done
  /sessions/{id}/variables:
    parameters: *ofSession
    post: { summary: "How crossdex's own commands lend their variables to the background host; any other answers 409", responses: *done }
  /sessions/{id}/sandbox/exec:
    parameters: *ofSession
    post:
      summary: Run a command in the workspace, and get its exit_code, stdout and stderr
      parameters: [{ name: stream, in: query, schema: { enum: ["1"] }, description: "Answer in the server-sent events started, stdout, stderr, and exit or error" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [argv]
              properties: { argv: { type: array, items: *text }, workdir: *text, keep_stdin_open: *flag, timeout_seconds: { type: integer, default: 60, maximum: 3600 } }
      responses: *object
  /sessions/{id}/workspace/upload:
    parameters: *ofSession
    post:
      summary: Write a file, or unpack a tar
      parameters:
        - &path { name: path, in: query, schema: *text }
        - { name: is_archive, in: query, schema: *flag }
        - { name: X-Content-Sha256, in: header, schema: *text }
      requestBody: &octets { description: Bytes, content: { application/octet-stream: {} } }
      responses: *object
  /sessions/{id}/workspace/download:
    parameters: *ofSession
    get:
      summary: A file or a tar, then DOWSSHA1, its SHA-256 in hex and a line break
      parameters: [*path, { name: as_archive, in: query, schema: *flag }]
      responses: { "200": *octets, default: *error }
  /sessions/{id}/workspace/transfers:
    parameters: *ofSession
    post:
      summary: Begin a staged transfer
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [direction, path]
              properties: { direction: { enum: [upload, download] }, path: *text, is_archive: *flag, as_archive: *flag, size_bytes: { type: integer }, sha256: *text }
      responses: *object
  /sessions/{id}/workspace/transfers/{transfer}:
    parameters: &ofTransfer [*id, { name: transfer, in: path, required: true, schema: *text }]
    get: { summary: "Its status, and a download's download_url", responses: *object }
  /sessions/{id}/workspace/transfers/{transfer}/part-upload-urls:
    parameters: *ofTransfer
    post:
      summary: URLs to PUT parts to, without the token
      requestBody: { content: { application/json: { schema: { type: object, properties: { part_numbers: { type: array, items: { type: integer } } } } } } }
      responses: *object
  /sessions/{id}/workspace/transfers/{transfer}/commit:
    parameters: *ofTransfer
    post:
      summary: Put the uploaded parts in place
      requestBody: { content: { application/json: { schema: { type: object, properties: { sha256: *text } } } } }
      responses: *object
  /sessions/{id}/workspace/transfers/{transfer}/cancel:
    parameters: *ofTransfer
    post: { summary: Give it up, responses: *object }
  /sessions/{id}/sandbox/exec/{exec}/stdin:
    parameters: [*id, { name: exec, in: path, required: true, schema: { type: string } }]
    post:
      summary: "Give a streamed command its input. A piece that it has had is passed over, so it can be sent again"
      requestBody: { content: { application/json: { schema: { type: object, required: [offset], properties: { offset: { type: integer }, data: { type: string, contentEncoding: base64 }, eof: { type: boolean } } } } } }
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /sessions/{id}/port-forward/{port}:
    parameters: [*id, { name: port, in: path, required: true, schema: { type: string } }]
    get:
      summary: "One TCP connection into a sealed session's network, in binary frames"
      responses: { "101": { description: A WebSocket }, default: *error }
  /sessions/{id}/goal:
    parameters: *ofSession
    post:
      summary: "Set, change or clear its goal. A token_budget of 0 lifts that"
      requestBody: { content: { application/json: { schema: { type: object, properties: { objective: { type: string }, status: { enum: [active, paused, blocked, complete] }, token_budget: { type: integer }, clear: { type: boolean } } } } } }
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /sessions/{id}/queue:
    parameters: *ofSession
    post:
      summary: "Read or change its queue of input"
      requestBody: { content: { application/json: { schema: { type: object, required: [action], properties: { action: { enum: [list, add, update, delete, reorder, start] }, input: { type: object }, id: { type: string }, ids: { type: array, items: { type: string } } } } } } }
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /sessions/{id}/checkpoints:
    parameters: *ofSession
    get:
      summary: "Its checkpoints, the newest first"
      parameters: [{ $ref: "#/components/parameters/PageSize" }, { $ref: "#/components/parameters/PageToken" }]
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
    post:
      summary: "Make a checkpoint of its files and its conversation"
      requestBody: { content: { application/json: { schema: { type: object, properties: { label: { type: string } } } } } }
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /sessions/{id}/checkpoints/{checkpoint}:
    parameters: [*id, { name: checkpoint, in: path, required: true, schema: { type: string } }]
    get:
      summary: "Show a checkpoint"
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
    delete:
      summary: "Delete a checkpoint"
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /sessions/{id}/checkpoints/{checkpoint}/rollback:
    parameters: [*id, { name: checkpoint, in: path, required: true, schema: { type: string } }]
    post:
      summary: "Put its files and its conversation back"
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /sessions/{id}/fork:
    parameters: *ofSession
    post:
      summary: "Make sessions with copies of its files and its conversation"
      requestBody: { content: { application/json: { schema: { type: object, properties: { count: { type: integer, minimum: 1, maximum: 4 }, from_checkpoint_id: { type: string } } } } } }
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /sessions/policy/validate:
    post:
      summary: "Say how much of a manifest's permissions this host can enforce"
      requestBody: { content: { application/x-yaml: { schema: { $ref: "#/components/schemas/Manifest" } } } }
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /configs:
    get:
      summary: "List saved configs"
      parameters: [{ $ref: "#/components/parameters/PageSize" }, { $ref: "#/components/parameters/PageToken" }, { name: search, in: query, schema: { type: string } }]
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
    post:
      summary: "Save a manifest under a name"
      requestBody: { content: { application/json: { schema: { type: object, required: [name, manifest_yaml], properties: { name: { type: string }, manifest_yaml: { type: string } } } } } }
      responses: { "201": { $ref: "#/components/responses/Object" }, default: *error }
  /configs/{id}:
    parameters: *ofSession
    get:
      summary: "Show a config, without its secrets"
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
    delete:
      summary: "Delete it. One with sessions gets a 409"
      responses: *done
  /configs/{id}/clone:
    parameters: *ofSession
    post:
      summary: "Copy it. Each secret must be given anew"
      requestBody: { content: { application/json: { schema: { type: object, required: [name], properties: { name: { type: string }, secrets: { type: object, additionalProperties: { type: string } } } } } } }
      responses: { "201": { $ref: "#/components/responses/Object" }, default: *error }
  /configs/{id}/sessions:
    parameters: *ofSession
    get:
      summary: "The sessions that are from it"
      parameters: [{ $ref: "#/components/parameters/PageSize" }, { $ref: "#/components/parameters/PageToken" }, { name: status, in: query, schema: { type: string } }]
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /triggers:
    get:
      summary: "List triggers"
      parameters: [{ $ref: "#/components/parameters/PageSize" }, { $ref: "#/components/parameters/PageToken" }, { name: kind, in: query, schema: { type: string } }, { name: status, in: query, schema: { type: string } }]
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
    post:
      summary: "Add a trigger. Only this reply has its webhook_secret"
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Trigger" } } } }
      responses: { "201": { $ref: "#/components/responses/Object" }, default: *error }
  /triggers/reusable-sessions:
    get:
      summary: "The paused sessions"
      parameters: [{ $ref: "#/components/parameters/PageSize" }, { $ref: "#/components/parameters/PageToken" }]
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /triggers/by-session/{id}:
    parameters: *ofSession
    get:
      summary: "The trigger that has started or reuses a session"
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /triggers/{id}:
    parameters: *ofSession
    get:
      summary: "Show a trigger"
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
    patch:
      summary: "Change, pause or resume it"
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Trigger" } } } }
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
    delete:
      summary: "Delete it, and leave its sessions"
      responses: *done
  /triggers/{id}/rotate-secret:
    parameters: *ofSession
    post:
      summary: "Make a new secret"
      parameters: [{ name: grace_period_seconds, in: query, schema: { type: integer } }]
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /triggers/{id}/webhook:
    parameters: *ofSession
    post:
      summary: "A signed delivery. The reply has its execution_id, or is empty if it was passed over"
      security: []
      responses: { "202": { $ref: "#/components/responses/Object" }, default: *error }
  /triggers/{id}/executions:
    parameters: *ofSession
    get:
      summary: "Its executions, the newest first"
      parameters: [{ $ref: "#/components/parameters/PageSize" }, { $ref: "#/components/parameters/PageToken" }, { name: status, in: query, schema: { type: string } }]
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
    post:
      summary: "Run it now"
      requestBody: { content: { application/json: { schema: { type: object, properties: { payload: { type: string } } } } } }
      responses: { "202": { $ref: "#/components/responses/Object" }, default: *error }
  /triggers/{id}/executions/{execution}:
    parameters: [*id, { name: execution, in: path, required: true, schema: { type: string } }]
    get:
      summary: "An execution, with its payload and output_text"
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /triggers/{id}/executions/{execution}/cancel:
    parameters: [*id, { name: execution, in: path, required: true, schema: { type: string } }]
    post:
      summary: "Cancel it, and its jobs"
      parameters: [{ name: force, in: query, schema: { type: boolean } }]
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
  /webhook-providers:
    get:
      summary: "The senders whose signatures are known"
      responses: { "200": { $ref: "#/components/responses/Object" }, default: *error }
components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  parameters:
    Session: { name: id, in: path, required: true, schema: { type: string, format: uuid } }
    PageSize: { name: page_size, in: query, schema: { type: integer, default: 50, maximum: 200 } }
    PageToken: { name: page_token, in: query, schema: { type: string } }
  responses:
    Object: { description: Done, content: { application/json: { schema: { type: object } } } }
    Error:
      description: What went wrong, in both of DigitalOcean's shapes
      content:
        application/json:
          schema: { type: object, properties: { id: *text, message: *text, error: { type: object, properties: { code: { type: integer }, message: *text } } } }
  schemas:
    Session:
      type: object
      required: [session_id, name, agent_kind, status, created_at, last_event_at]
      properties:
        session_id: { type: string, format: uuid }
        name: *text
        agent: *text
        agent_kind: { enum: [AGENT_KIND_CODEX_CLI, AGENT_KIND_CUSTOM] }
        status: { enum: [SESSION_STATUS_READY, SESSION_STATUS_PAUSED] }
        pause_reason: { enum: [manual, idle] }
        activity: { enum: [idle, running, waiting_for_approval] }
        workspace: *text
        created_at: &time { type: string, format: date-time }
        last_event_at: *time
        idle_timeout_seconds: { type: integer }
        last_turn_status: { enum: [running, completed, failed, interrupted, null] }
        last_turn_error: { type: [string, "null"] }
        running_commands: { type: array, items: { type: object, properties: { item_id: *text, run_id: *text, command: *text } } }
        destination: { type: object, description: Where its conversation goes }
        cost_usd: { type: number, description: Absent if it is unknown }
        unpriced_requests: { type: integer }
        limits: *limits
        confinement:
          type: object
          description: What crossdex keeps from its programs. A seal's `own` and `of_the_host` each list hosts, folders and variables that it lets through
          properties: { kind: { enum: [veiled, sealed, open] }, is_read_only: { type: boolean }, own: { type: object }, of_the_host: { type: object } }
        is_left_alone: { type: boolean, description: "It is a job, and has a job's default limits" }
        has_price: { type: boolean, description: The cost of its model can be counted }
        limits_in_force: *limits
        limit_reached:
          type: object
          properties: { kind: { enum: [session_cost, turn_cost, daily_cost, token_daily_cost, turn_time, turn_steps, repeats] }, message: *text }
        worktree: { type: object, properties: { repository: *text, root: *text, branch: *text, base: *text, target: { type: [string, "null"] } } }
        check: { type: object, properties: { command: *text, exit_code: { type: integer }, output: *text, tree: *text, lacked_set_up: { type: boolean } } }
        checkpoint_warnings: { type: array, items: *text, description: "What the checkpoint of its last turn lacks, or why there is none" }
        state: { enum: [idle, paused, running, needs_approval, damaged, failed, interrupted, limit, queued, waiting, checking, reviewing, merging, unchecked, done, merged] }
        is_merged: { type: boolean, description: Its target has all its work }
        job:
          type: object
          properties:
            stage: { type: object, properties: { name: { type: string }, reason: { type: string }, until: *time } }
            plan: { type: object, description: "Its check, retries, review, merge and after" }
            task: { type: string, description: The label of its task }
            retries_used: { type: integer }
            changes: { type: object, description: "Its tree; the counts files, added and removed; and the first few tests that it changed and conflicts that it has" }
            review: { type: object, properties: { tree: { type: string }, verdict: { enum: [passed, objected, unclear] }, text: { type: string } } }
            seconds: { type: number, description: How long its turns have taken }
        origin: { enum: [fresh, like, fork, hand_over, import] }
        parent_session_id: *text
        has_started: { type: boolean, description: Its agent has been started at least once }
        abilities: { type: object, additionalProperties: { type: boolean }, description: What its agent can do }
        race_id: *text
        config_id: { type: string, format: uuid }
        expires_at: { type: string, format: date-time, description: The end of its max_lifetime }
        goal: { type: object, description: "Its objective, status, token_budget and tokens_used" }
        retrying: { type: string, description: Why the turn gets no answer from its model just now }
        matching_line: *text
        damage: { type: string, description: Why it can only be read and deleted }
        warnings: { type: array, items: *text, description: Only in the reply that makes it }
    Limits:
      type: object
      description: Each is a number or "none". Costs are in US dollars
      properties: { session_cost: &limit { type: [number, string, "null"] }, turn_cost: *limit, turn_seconds: *limit, turn_steps: *limit, repeats: *limit }
    Manifest:
      type: object
      properties:
        name: *text
        harness: *text
        agent: *text
        model: { type: [string, object], properties: { default: *text } }
        env: { type: object, additionalProperties: *text }
        secrets: { type: [object, array] }
        repos: { type: array, items: { type: [string, object], properties: { url: *text, ref: *text } } }
        idle_timeout: *text
        max_lifetime: { type: string }
        egress: { type: [string, object, array] }
        tools: { type: [array, object], description: "MCP servers, each with name, url, auth and tools" }
        skills: { type: array, items: { type: object, required: [name, description, instructions] } }
        budget: { type: object, properties: { maxCostUSD: { type: number }, maxSteps: { type: integer }, maxWallClockSeconds: { type: number } } }
        permissions: { type: object, properties: { default: { enum: [allow, ask, deny] } } }
    Trigger:
      type: object
      properties:
        name: { type: string }
        kind: { enum: [cron, webhook] }
        status: { enum: [active, paused], description: Only in a change }
        cron: { type: object, required: [cron_expr, timezone], properties: { cron_expr: { type: string }, timezone: { type: string } } }
        webhook: { type: object, properties: { provider: { enum: [github, gitlab, custom] }, when: { type: object, description: The value that each dotted path of a delivery must have } } }
        session_mode: { enum: [fresh, reuse] }
        prompt_template: { type: string }
        session_template: { type: string, description: "A manifest, for fresh" }
        bound_session_id: { type: string, format: uuid, description: For reuse }
        job: { type: object, description: "In place of those four, the request of POST /jobs. Only when it is added" }
        output: { type: object, properties: { mode: { enum: [none, slack] }, slack: { type: object, properties: { webhook_url: { type: string } } } } }
        daily_cost: { type: [number, string] }
        daily_runs: { type: [number, string] }
    Event:
      type: object
      required: [type, data]
      properties: { event_id: *text, session_id: *text, run_id: *text, seq: { type: integer }, timestamp: *time, type: *text, data: { type: object }, source_event_type: *text, source_raw: *frame }
