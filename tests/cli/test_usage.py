"""Help, exit statuses, and input and output as shells and editors make them."""

import json
import os
import re
import select
import subprocess
from pathlib import Path

import pytest
from tiny import BOS, CONTEXT, PROGRAM, WIDTH, commas, refusal, result, run, write_model


def command_names():
    listing = run("--help").stdout.decode().split("--help:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def test_every_command_has_examples_and_every_flag_is_in_the_manual():
    assert re.fullmatch(rb"mlxcel-run \d+\.\d+\.\d+\n", run("--version").stdout)
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    assert {"generate", "score", "tokenize", "template"} <= set(command_names())
    for command in command_names():
        text = run(command, "--help").stdout.decode()
        assert f"mlxcel-run {command}" in text.split("Examples:")[1]
        flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)
        assert [flag for flag in flags if not re.search(flag + r"(?![\w-])", manual)] == []


def test_help_leads_with_the_common_flags():
    text = run("--help").stdout.decode()
    assert text.index("--prompt TEXT") < text.index("Commands") < text.index("--no-fuse")


def test_a_file_joins_the_prompt_and_standard_input_is_read_only_when_asked(model, tmp_path):
    def shown(*flags, stdin=b""):
        done = run("template", model, "-p", "When?", *flags, stdin=stdin)
        return done.stdout.decode().removeprefix("<s>user: ").split("<|")[0], done.stderr

    (tmp_path / "notes.txt").write_text("At nine.\n", "utf-16", newline="\r\n")
    assert shown("-f", tmp_path / "notes.txt") == ("At nine.\n\nWhen?", b"")
    assert shown("-f", "-", stdin=b"At nine.") == ("At nine.\n\nWhen?", b"")
    assert shown() == ("When?", b"")
    with (tmp_path / "notes.txt").open("rb") as script:
        done = subprocess.run(
            [PROGRAM, "template", model, "-p", "x"], stdin=script, capture_output=True
        )
        assert done.stderr.count(b"add '-f -'") == 1
        assert os.lseek(script.fileno(), 0, os.SEEK_CUR) == 0


def test_no_message_commands_the_terminal(model, tmp_path):
    (tmp_path / "own.jinja").write_text("{{ raise_exception('é\x1b[2J\x9b1m') }}")
    said = refusal(1, "template", model, "-p", "x", "--chat-template-file", tmp_path / "own.jinja")
    assert said.endswith("é\\x1b[2J\\x9b1m\n")


def test_bash_completes_commands_flags_and_choices():
    def complete(*words):
        script = run("--completions", "bash").stdout.decode()
        script += 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _mlxcel_run; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, "-", "mlxcel-run", *words]).split()

    assert complete("sc") == [b"score"]
    assert complete("score", "--log") == [b"--logits-out"]
    assert complete("generate", "--quantize", "") == [b"q8", b"q4"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generate -p x", "name a model"),
        ("genrate", "the nearest is 'generate'"),
        ("serve one two", "unexpected argument 'two'"),
        ("generate --colour", "unknown flag '--colour'\nSee"),
        ("generate --temperature=1", "the nearest is '--temp'"),
        ("-m m -ngl 99", "-ngl is llama.cpp's. Here the GPU is used if there is one"),
        ("serve m --ctx-size 9", "--ctx-size is llama.cpp's. Here use --context."),
        ("pull", "name a model"),
        ("-m m score", "'score' must come first"),
        ("generate --tmp 1", "the nearest is '--temp'"),
        ("generate -m m -p x --top-p 2", "--top-p: expected a number from 0 to 1, found '2'"),
        ("generate -m m -p x --temp nan", "--temp: expected a number"),
        ("generate -m m -p x -n 1.5", "--max-tokens: expected a whole number"),
        ("generate -m m -p x -n 99999999999", "from 0 to 2147483647"),
        ("generate -m m -p x --gpu-memory 3X", "expected a size"),
        ("generate -m m -p x --quantize q5", "one of q8|q4"),
        ("generate -m m -p x --device tpu", "expected auto, cpu"),
        ("generate -m m -p x --token-ids 1", "cannot be used together"),
        ("generate -m m -p x --prompt-lookup --draft-kind mtp", "cannot be used together"),
        ("generate -m m --token-ids 1,x", "found 'x'"),
        ("generate -m m -p", "-p needs a value"),
        ("-m m -p two words", "unexpected argument 'words'"),
        ("generate -m m", "standard input is empty"),
    ],
)
def test_wrong_usage_is_status_2(arguments, message):
    assert message in refusal(2, *arguments.split())


def test_bad_input_is_status_1(model, tmp_path):
    def generate(source, *flags):
        return refusal(1, "generate", "-m", source, *flags)

    assert "absent.txt" in generate(model, "-f", tmp_path / "absent.txt")
    assert "absent" in generate(tmp_path / "absent", "-p", "x")
    (tmp_path / "old.txt").write_text("a\ncafé au lait", encoding="cp1252")
    assert "is not UTF-8, on line 2" in generate(model, "-f", tmp_path / "old.txt")
    done = run("chat", "-m", model, "-n", 1, stdin=(tmp_path / "old.txt").read_bytes())
    assert (done.returncode, b"is not UTF-8, on line 2" in done.stderr) == (1, True)
    assert "token id 264 is outside" in generate(model, "--token-ids", "1,264")
    too_long = commas([1] * (CONTEXT + 1))
    assert f"maximum context length is {CONTEXT}" in generate(model, "--token-ids", too_long)
    assert "maximum context" in refusal(1, "score", "-m", model, "--token-ids", too_long)
    (tmp_path / "blank.jinja").touch()
    blank = ["--chat-template-file", tmp_path / "blank.jinja"]
    assert "blank.jinja is empty" in generate(model, "-p", "x", *blank)
    assert "JSON object" in generate(model, "-p", "x", "--chat-template-kwargs", "[1]")
    assert "parrot" in generate(write_model(tmp_path / "odd", model_type="parrot"), "-p", "x")
    assert "[64, 64]" in generate(write_model(tmp_path / "wide", intermediate_size=96), "-p", "x")

    weights = write_model(tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "model.safetensors" in generate(weights.parent, "-p", "x")

    broken = write_model(tmp_path / "nan", broken=True)
    assert "NaN" in generate(broken, "-p", "x")
    out = tmp_path / "logits.npy"
    assert "NaN" in refusal(1, "score", "-m", broken, "-p", "x", "--logits-out", out)
    assert not out.exists()

    toml = tmp_path / "model.toml"
    toml.write_text(f"[model]\nsource = '{model}'\n[run]\ntop_p = 3\n")
    assert "top_p: expected a number from 0 to 1" in generate(toml, "-p", "x")


def test_kv_memory_bounds_the_context_as_a_flag_and_as_a_key(model, tmp_path):
    def context(source, *flags):
        done = run("generate", "-m", source, "-p", "x", "-n", 1, "--threads", 1, *flags)
        assert done.returncode == 0, done.stderr
        return int(re.search(rb"context (\d+)", done.stderr)[1])

    page = 64 * 2 * WIDTH * 2  # Positions, of keys and values, in 16 bits.
    toml = tmp_path / "model.toml"
    toml.write_text(f"[model]\nsource = '{model}'\n[run]\nkv_memory = {3 * page}\n")
    assert context(toml) == context(model, "--kv-memory", 3 * page) == 64
    assert context(toml, "--kv-memory", "1GB") == CONTEXT
    assert "--kv-memory allows" in refusal(1, "score", "-m", toml, "-p", "x", "-c", CONTEXT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_are_read_as_people_save_them(model, tmp_path, encoding):
    text, file = "déjà\nvu", tmp_path / "my file.txt"
    file.write_text(text, encoding=encoding, newline="\r\n")
    assert result("score", model, "-f", file)["tokens"] == [BOS, *text.encode()]
    assert result("score", model, stdin=file.read_bytes())["tokens"] == [BOS, *text.encode()]

    def chat(lines):
        return run("chat", "-m", model, "--json", "-n", 2, "--threads", 1, stdin=lines).stdout

    assert chat(file.read_bytes()) == chat(text.encode()) != b""

    request = {"messages": [{"role": "user", "content": text}]}
    file.write_text(json.dumps(request, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    prompt = run("template", "-m", model, "--request", file).stdout.decode()
    assert prompt == f"<s>user: {text}<|im_end|>assistant:"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_models_files_are_read_as_people_save_them(model, tmp_path, encoding):
    folder = write_model(tmp_path / "saved")
    (folder / "own.jinja").write_text("{{ messages[0].content }} 😀", encoding)
    toml = "[model]\nsource = '.'\n[run]\nchat_template_file = 'own.jinja'\n"
    (folder / "model.toml").write_text(toml, encoding, newline="\r\n")
    for file in folder.glob("*.json"):
        file.write_text(file.read_text(), encoding)
    assert run("template", "-m", folder / "model.toml", "-p", "é").stdout.decode() == "é 😀"
    assert result("score", folder, "-p", "é") == result("score", model, "-p", "é")


def test_chat_answers_a_piped_line_before_the_next_has_come(model):
    command = [PROGRAM, "chat", "-m", model, "--json", "-n", "1", "--threads", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as chat:
        for line in b"a\n", b"b\n":  # Shorter than a byte-order mark.
            chat.stdin.write(line)
            chat.stdin.flush()
            assert select.select([chat.stdout], [], [], 600)[0]
            assert len(json.loads(chat.stdout.readline())["tokens"]) == 1
    assert chat.returncode == 0


def test_tokenize_changes_no_byte_and_flags_stay_text(model, tmp_path):
    (tmp_path / "text").write_bytes(data := b"\xef\xbb\xbfa\r\n")
    assert result("tokenize", model, "-f", tmp_path / "text") == [BOS, *data]
    for text in ["", "[a,b]", "--temp", "-1", "a=b", " x "]:
        assert result("tokenize", model, "-p", text) == [BOS, *text.encode()]
    assert run("tokenize", "-m", model, "-p", "\n").stdout == b'256\t"<s>"\n10\t"\\n"\n'


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(model):
    generate = ["generate", "-m", model, "-p", "x", "--ignore-eos", "--threads", 1]
    reader, writer = os.pipe()
    os.close(reader)
    done = run(*generate, stdout=writer)
    os.close(writer)
    assert (done.returncode, b"error" in done.stderr) == (0, False)
    with open("/dev/full", "wb") as full:
        done = run(*generate, stdout=full)
    assert (done.returncode, b"No space left" in done.stderr) == (1, True)
