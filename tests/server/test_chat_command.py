import fcntl
import json
import os
import re
import select
import subprocess
import termios

from product import CONTEXT, MODEL, PATIENCE, PROGRAM, run, wait_for


def test_commands_shape_the_conversation():
    lines = [
        "Hi",
        "More",
        "/clear",
        "/help",
        "/nonsense",
        "/sytem Be rude.",
        "Hi",
        "/clear",
        "/system Be \\",
        "brief.",
        "/system",
        "Hi",
    ]
    done = run("chat", "--json", "-n", 3, "--temp", 0, stdin="\n".join(lines))
    first, second, again, brief = map(json.loads, done.stdout.splitlines())
    assert (
        second["prompt_tokens"]
        > first["prompt_tokens"]
        == again["prompt_tokens"]
        > brief["prompt_tokens"]
    )
    assert again["tokens"] == first["tokens"]
    assert all(text in done.stderr for text in ["/clear  ", "no command /nonsense", "Be \nbrief."])


def replies(*lines, flags=("--temp", 0)):
    done = run("chat", "--json", "-n", 6, *flags, stdin="\n".join(lines))
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_saved_conversation_goes_on_where_it_stood(tmp_path):
    file = tmp_path / "my chat.json"
    _, wanted = replies("/system Be brief.", "Hi", f"/save {file}", f"/save {file}", "And?")
    (got,) = replies(f"/load '{file}'", "And?", f"/save {file}")
    assert (got["tokens"], got["prompt_tokens"]) == (wanted["tokens"], wanted["prompt_tokens"])
    assert len(json.loads(file.read_text())["messages"]) == 5

    before = file.read_bytes()
    assert "is not this conversation's" in run("chat", stdin=f"/save {file}").stderr
    assert file.read_bytes() == before
    file.write_text('{"messages": [{"content": 1}]}')
    assert "messages[0]" in run("chat", stdin=f"/load {file}").stderr


def test_retry_replaces_the_last_reply():
    first, again, later = replies(
        "Write a poem.", "/retry", "/usr/bin is?", flags=("--temp", 1.5, "--seed", 1)
    )
    assert again["prompt_tokens"] == first["prompt_tokens"] < later["prompt_tokens"]
    assert again["tokens"] != first["tokens"]
    assert "no reply to write again" in run("chat", stdin="/retry").stderr


class Terminal:
    def __init__(self, *flags, stderr=None):
        self.ours, theirs = os.openpty()
        self.settings = termios.tcgetattr(self.ours)
        self.process = subprocess.Popen(
            [PROGRAM, *MODEL, "-c", str(CONTEXT), *flags],
            stdin=theirs,
            stdout=theirs,
            stderr=stderr or theirs,
            env={key: value for key, value in os.environ.items() if key != "NO_COLOR"}
            | {"TERM": "xterm"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self.prompt = "" if stderr else "\n> "

    def type(self, keys, until):
        os.write(self.ours, keys.encode())
        seen = b""
        while until.encode() not in seen:
            assert select.select([self.ours], [], [], PATIENCE)[0], seen
            seen += os.read(self.ours, 4096)
        return seen.decode(errors="replace")

    def is_editing(self):
        """Whether every key, Ctrl-C too, goes to the program as it is typed."""
        assert self.process.poll() is None
        *_, modes, _, _, characters = termios.tcgetattr(self.ours)
        return not modes & termios.ICANON and characters[termios.VINTR] != b"\x03"

    def __enter__(self):
        self.opening = self.type("", until=self.prompt)
        return self

    def __exit__(self, failure, *_):
        self.process.kill() if failure else os.write(self.ours, b"\x04")
        assert self.process.wait(60) == 0 or failure
        assert termios.tcgetattr(self.ours) == self.settings or failure


def test_a_terminal_edits_recalls_and_interrupts(tmp_path):
    template = tmp_path / "count.jinja"
    template.write_text(
        "{% if messages | length > 1 %}"
        "{{ raise_exception(messages | map(attribute='role') | join(',')) }}{% endif %}"
        "{{ messages[0].content }}<think>"
    )
    with Terminal("--ignore-eos", "--chat-template-file", str(template)) as terminal:
        terminal.type("dropped", until="dropped")
        terminal.type("\x03", until="\n> ")
        terminal.type("ystem é\x01/s\n", until="\n> ")  # Ctrl-A goes to the start.
        terminal.type("/system\n", until="\né\r\n> ")
        terminal.type("\x1b[A\n", until="\né\r\n> ")  # Up recalls it.
    with Terminal("--ignore-eos", "--chat-template-file", str(template)) as terminal:
        terminal.type("Count.\n", until="\x1b[2m")  # Reasoning is dimmed.
        terminal.type("\x03", until="\n> ")
        assert "user,assistant,user" in terminal.type("Again.\n", until="starts again\r\n> ")


def test_a_paste_of_several_lines_is_one_message(tmp_path):
    lines = [f"línea {number}" for number in range(200)]
    with Terminal("--json", "-n", "1") as terminal:
        terminal.type(
            "See: \x1b[200~" + "\r".join(lines) + "\r\n\t!\x1b[201~ ok\n", until="finish_reason"
        )
        terminal.type(f"/save {tmp_path}/chat.json\n", until="saved 2 messages\r\n> ")
    sent = json.loads((tmp_path / "chat.json").read_text())["messages"][0]["content"]
    assert sent == "See: " + "\n".join(lines) + "\n\t! ok"


def test_a_first_compile_shows_its_progress(tmp_path, monkeypatch):
    monkeypatch.setenv("MLXCEL_CACHE_DIR", str(tmp_path))
    with Terminal() as terminal:
        assert re.search(r"\] +\d+%  \d+ of \d+ kernels", terminal.opening)
        assert "compiled:" not in terminal.opening


def test_ctrl_c_counts_however_soon_after_the_prompt():
    with Terminal() as terminal:
        for _ in range(200):
            assert terminal.is_editing()
            terminal.type("dropped\x03", until="\n> ")
            terminal.type("/system\n", until="default)\r\n> ")


def test_ctrl_c_held_down_keeps_the_conversation():
    with Terminal("--ignore-eos") as terminal:
        terminal.type("/system Be kind.\n", until="\n> ")
        for _ in range(5):
            terminal.type("Count.\n", until="\n")
            wait_for(lambda: not terminal.is_editing())
            while not terminal.is_editing():
                os.write(terminal.ours, b"\x03")
            terminal.type("\x03/system\n", until="Be kind.\r\n> ")


def test_a_redirected_prompt_leaves_the_terminal_as_it_is():
    with Terminal("--json", "-n", "1", stderr=subprocess.DEVNULL) as terminal:
        terminal.type("Hi\n", until="finish_reason")
