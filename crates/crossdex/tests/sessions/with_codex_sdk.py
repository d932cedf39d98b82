"""OpenAI's Python SDK, with crossdex as its Codex. The last line is the ephemeral thread's id."""

import os

from openai_codex import Codex, CodexConfig

config = CodexConfig(codex_bin=os.environ["CODEX_PATH"], config_overrides=('model="beta"',))
with Codex(config) as codex:
    thread = codex.thread_start()
    print(thread.run("ENV please").final_response)
with Codex(config) as codex:
    print(codex.thread_resume(thread.id).run("again").final_response)
    aside = codex.thread_start(ephemeral=True)
    print(aside.run("aside").final_response)
    assert [listed.id for listed in codex.thread_list().data] == [thread.id]
print(aside.id)
