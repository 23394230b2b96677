"""Drives the chat page in headless Chromium. For pictures of it, add --screenshots FOLDER."""

import json
from pathlib import Path

import pytest
from product import MODEL, PATIENCE, Server, wait_for
from selenium.webdriver import Keys
from test_guards import CANCELLED
from test_replies import TEMPLATE

from tests.cli.headless import find, start_chromium, texts
from tests.images.pictures import paint, saved

SMOL = MODEL[1]
TWIN = Path(__file__).parents[1] / "images/twins/idefics3/hf"
WIDTHS = {"desktop": (1366, 768), "phone": (375, 720)}
MARKDOWN = """Use a **dictionary**, as in `ages`:

```python
ages = {"Ada": 36, "Alan": 41, "Grace": 85, "Edsger": 72, "Barbara": 87}
```

| Name | Age |
|---|---|
| Ada | 36 |

- It is fast.
- It keeps [order](https://example.com/order)."""
HOSTILE = """Try <b>this</b> <img src=x onerror="document.title='run'"> now.

<script>document.title = 'run'</script>

[Click](javascript:alert(1)) ![cat](http://127.0.0.1:1/cat.png)"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """SmolLM2 as it is, as a parrot and as a parrot that thinks, and a model that reads images."""
    folder = tmp_path_factory.mktemp("models")
    (folder / "parrot.jinja").write_text(TEMPLATE)
    parrot = 'chat_template_file = "parrot.jinja"\nchat_template_kwargs = {enable_thinking = %s}'
    runs = {
        "parrot": (SMOL, parrot % "false"),
        "thinker": (SMOL, parrot % "true"),
        "endless": (SMOL, "ignore_eos = true"),
        "eyes": (TWIN, "max_tokens = 4"),
    }
    flags = [*MODEL, "--temp", 0, "--parallel", 8]
    for name, (source, run) in runs.items():
        file = folder / f"{name}.toml"
        file.write_text(f'[model]\nsource = "{source}"\n[run]\nalias = "{name}"\n{run}\n')
        flags += ["-m", file]
    with Server(model=flags, context=8192) as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as started:
        started.set_script_timeout(PATIENCE)
        yield started


class Page:
    def __init__(self, browser, server, screenshots):
        self.browser, self.screenshots = browser, screenshots
        browser.switch_to.new_window("tab")
        browser.get(f"http://127.0.0.1:{server.port}/")

    def one(self, selector):
        return find(self.browser, selector)[-1]

    def texts(self, selector):
        return texts(self.browser, selector)

    def choose(self, model):
        wait_for(lambda: find(self.browser, f'option[value="{model}"]'))[0].click()

    def begin(self, message):
        wait_for(lambda: find(self.browser, "option"))
        self.one("#prompt").send_keys(message.replace("\n", Keys.SHIFT + "\n" + Keys.NULL), "\n")

    def reply(self):
        wait_for(lambda: self.one(".assistant").get_attribute("aria-busy") == "false")
        return self.one(".answer").text

    def ask(self, message):
        self.begin(message)
        return self.reply()

    def check_layout(self, name):
        """Nothing is wider than the window, and the message field is in view."""
        for device, (width, height) in WIDTHS.items():
            metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
            for selector in "html", "main":
                pane = self.one(selector)
                assert pane.get_property("scrollWidth") <= pane.get_property("clientWidth")
            box = self.one("#composer").rect
            assert box["y"] + box["height"] <= height
            if self.screenshots:
                self.browser.save_screenshot(f"{self.screenshots}/{name}-{device}.png")
        self.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.fixture
def visit(chromium, pytestconfig):
    yield lambda server: Page(chromium, server, pytestconfig.getoption("screenshots"))
    # A script's error, or anything that the page's policy had to block.
    assert [line for line in chromium.get_log("browser") if line["source"] != "network"] == []


@pytest.fixture
def page(visit, models):
    return visit(models)


def test_a_conversation_is_the_models_own_and_survives_a_reload(page, models):
    page.check_layout("empty")
    first, second = "What is the capital of France?", "And of Italy?"
    messages = [{"role": "user", "content": first}]
    messages += [{"role": "assistant", "content": page.ask(first)}]
    messages += [{"role": "user", "content": second}]
    shown = page.ask(second)
    own = models.chat(messages, model=SMOL, max_tokens=None)
    assert "Paris" in messages[1]["content"] and shown == own.choices[0].message.content
    name, tokens, speed = page.one(".figures").text.split(" · ")
    assert (name, tokens) == ("SmolLM2-135M-Instruct", f"{own.usage.completion_tokens} tokens")
    assert float(speed.removesuffix(" tok/s")) > 0
    page.check_layout("conversation")

    page.browser.refresh()
    assert page.reply() == shown and page.texts(".user") == [first, second]
    page.one("#clear").click()
    assert page.texts("article") == [] and page.one("#welcome").is_displayed()


def test_markdown_is_drawn(page):
    page.choose("parrot")
    page.ask(MARKDOWN)
    assert page.texts(".answer strong") == ["dictionary"]
    assert page.texts(".answer pre") == [MARKDOWN.splitlines()[3]]
    assert page.texts(".answer td") == ["Ada", "36"]
    link = page.one(".answer li a")
    assert [link.get_attribute(name) for name in ("href", "rel")] == [
        "https://example.com/order",
        "noopener noreferrer",
    ]
    page.check_layout("markdown")


def test_tags_in_a_message_and_in_a_reply_stay_text(page):
    page.choose("parrot")
    shown = page.ask(HOSTILE)
    assert shown.splitlines() == [*HOSTILE.splitlines()[0:3:2], "Click cat"]
    assert page.texts(".user") == [HOSTILE]
    assert find(page.browser, "#turns :is(script, img, b, [href^=javascript])") == []
    assert page.browser.title == "mlxcel"
    page.check_layout("tags")


def test_the_policy_would_stop_a_handler_that_got_in(page):
    blocked = page.browser.execute_async_script("""
        document.onsecuritypolicyviolation = (event) => arguments[0](event.violatedDirective);
        document.querySelector("#turns").innerHTML =
            `<img src="data:," onerror="document.title = 'run'">`;""")
    assert (blocked, page.browser.title) == ("script-src-attr", "mlxcel")
    page.browser.get_log("browser")


def test_reasoning_is_folded(page):
    page.choose("thinker")
    assert page.ask("Two and two make four.</think>Four.") == "Four."
    assert page.texts("details") == ["Reasoning"]
    page.one("summary").click()
    assert page.texts(".thought") == ["Two and two make four."]
    page.check_layout("reasoning")


def test_a_reply_streams_stops_and_is_tried_again_by_another_model(page, models):
    before = models.metric(CANCELLED)
    page.choose("endless")
    page.begin("Tell me a long story.")
    wait_for(lambda: "tok/s" in page.one(".figures").text and page.one(".answer").text)
    page.check_layout("streaming")
    page.one("#stop").click()
    assert page.reply() and page.one(".figures").text.endswith("stopped")
    wait_for(lambda: models.metric(CANCELLED) == before + 1)

    page.choose("parrot")
    page.one(".retry").click()
    assert page.reply() == "Tell me a long story." and len(page.texts("article")) == 2


def test_an_image_goes_to_a_model_that_reads_it_and_a_refusal_is_shown(page, models, tmp_path):
    (tmp_path / "a.png").write_bytes(saved(paint(90, 60, 7)))
    (tmp_path / "a.txt").write_text("words")
    page.choose("parrot")
    assert not page.one("#attach").is_displayed()
    page.choose("eyes")
    assert page.one("#attach").is_displayed()
    page.one("#files").send_keys(f"{tmp_path}/a.png\n{tmp_path}/a.txt")
    url = wait_for(lambda: find(page.browser, "#attached img"))[0].get_attribute("src")
    assert page.texts("#notice") == ["a.txt is not a PNG, JPEG or WebP image."]
    page.check_layout("attached")

    before = models.metric("prompt_tokens_total")
    page.ask("Look.")
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Look."}]
    body = {"model": "eyes", "messages": [{"role": "user", "content": parts}]}
    assert models.metric("prompt_tokens_total") - before == models.json("/tokenize", body)["count"]

    page.choose("parrot")
    page.one(".retry").click()
    assert page.reply() == "" and "image" in page.one(".assistant .error").text
    assert page.ask("Good morning.") == "Good morning."  # What was refused is not sent again.
    page.check_layout("refusal")


def test_it_asks_for_the_key_until_it_is_right(visit):
    with Server("--parallel", 8, "--api-key", "sécret", "-n", 4) as locked:
        page = visit(locked)
        assert "sécret" not in locked.fetch("/", headers={}).text
        wait_for(page.one("#login").is_displayed)
        page.check_layout("key")
        page.one("#key").send_keys("wrong\n")
        wait_for(lambda: "refused" in page.one("#login-hint").text)
        page.one("#key").send_keys("sécret\n")
        assert page.ask("Hello") and "cut off" in page.one(".figures").text
        assert locked.fetch("/markdown", {"text": "a"}, headers={}).status == 401
    page.one(".retry").click()
    assert page.reply() == "" and page.texts(".assistant .error") == [
        "The server cannot be reached."
    ]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8080", 200),
        ("192.0.2.7", 200),
        ("[::1]:8080", 200),
        ("spark.local:8080", 200),
        ("rebound.example:8080", 403),
        ("127.0.0.1.rebound.example", 403),
    ],
)
def test_the_pages_own_origin_is_trusted_unless_any_site_could_have_it(server, host, status):
    """Only the headers name these hosts."""

    def status_from(origin):
        return server.fetch("/v1/models", headers={"Host": host, "Origin": origin}).status

    assert (status_from(f"http://{host}"), status_from("http://localhost:1")) == (status, 403)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "must be a string"),
        ("a" * 300_000, "262144"),
        ("|a" * 9000 + "\n" + "|-" * 9000 + "\n" + "a\n" * 9000, "to format"),
        (" -" * 65_000 + " a" + "\n" * 130_000, "to format"),
    ],
    ids=["none", "long", "wide table", "deep list"],
)
def test_markdown_has_limits(server, text, cause):
    refused = server.fetch("/markdown", {"text": text})
    assert refused.status == 400 and cause in json.loads(refused.text)["error"]["message"]
    longest = (MARKDOWN + "\n\n") * ((256 << 10) // (len(MARKDOWN) + 2))
    assert server.json("/markdown", {"text": longest})["html"].endswith("</ul>\n")
