"""Drives the page of `profile --html` in headless Chromium."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest
from headless import find, start_chromium, texts
from selenium.webdriver import Chrome, Keys
from selenium.webdriver.remote.webelement import WebElement
from tiny import compiled, result, write_model

SHORT = ["--prompt-tokens", 8, "-n", 6]
MARKUP = "<img src=x onerror=alert(1)><!--<script>&lt"


@pytest.fixture(scope="module")
def chromium() -> Iterator[Chrome]:
    with start_chromium() as started:
        yield started


@pytest.fixture
def browser(chromium: Chrome) -> Iterator[Chrome]:
    yield chromium
    assert chromium.get_log("browser") == []


def show(browser: Chrome, model: Path, folder: Path, *flags: object) -> dict:
    profile = result("profile", model, *SHORT, "--html", folder / "page.html", *flags)
    browser.get((folder / "page.html").as_uri())
    return profile


def row_of(browser: Chrome, kernel: str) -> WebElement:
    return find(browser, "#kernels tbody tr")[texts(browser, "#kernels .name").index(kernel)]


def tab(browser: Chrome, title: str) -> str:
    find(browser, "#tabs button")[texts(browser, "#tabs button").index(title)].click()
    return texts(browser, "#view")[0]


@pytest.mark.parametrize("mode", [[], ["--prefill"]])
def test_the_rows_are_the_kernels_by_time_to_win(
    browser: Chrome, model: Path, tmp_path: Path, mode: list[str]
) -> None:
    floors = show(browser, model, tmp_path, *mode)["floors"]
    assert texts(browser, "#kernels .name") == [kernel["name"] for kernel in floors]
    shown = [text.replace(",", "").split() for text in texts(browser, "#kernels .lead")]
    for (figure, unit), kernel in zip(shown, floors, strict=True):
        scale = {"µs": 1, "ms": 1000}[unit]
        to_win = max(0, kernel["microseconds"] - kernel["floor_microseconds"]) / scale
        assert float(figure) == pytest.approx(to_win, rel=0.01, abs=0.01)
    assert texts(browser, "#worst h3")[0].endswith(floors[0]["name"])
    assert ("prompt" if mode else "token") in texts(browser, "h1")[0]


def test_a_click_leads_to_ops_ir_and_source(browser: Chrome, model: Path, tmp_path: Path) -> None:
    show(browser, model, tmp_path, "--dump-ir", tmp_path)
    assert "× mlp_gate_proj, × mlp_up_proj" in row_of(browser, "mlp_norm_matvec").text
    row_of(browser, "mlp_norm_matvec").click()
    assert "%silu = silu(%mlp_gate_proj_out)" in tab(browser, "Ops")
    ir = tab(browser, "Fused IR")
    assert ir.startswith("dec.kernel @mlp_norm_matvec ")
    assert ir.count("dec.matmul %mlp_") == 2
    assert (tmp_path / "kernels/mlp_norm_matvec.cpp").read_text().startswith(tab(browser, "Source"))
    assert "batch = " in texts(browser, "#facts")[0]

    find(browser, "#detail form button")[0].click()
    row_of(browser, "self_attn_attention").send_keys(Keys.ENTER)
    assert "struct QueryHook" in tab(browser, "Source")


def test_the_timeline_and_a_layers_graphs(browser: Chrome, model: Path, tmp_path: Path) -> None:
    stages = show(browser, model, tmp_path)["kernels"]
    assert len(find(browser, "#overview rect:not(.shown)")) == sum(row["count"] for row in stages)
    find(browser, "#scroll")[0].send_keys(Keys.HOME)
    assert texts(browser, "#timeline .name")[0] == "embed_tokens_gather"
    find(browser, "#scroll")[0].send_keys(Keys.END)
    assert texts(browser, "#timeline .name")[-1] == stages[-1]["name"]

    before = texts(browser, "#before text")
    assert (before.count("rms_norm"), sum(text.startswith("×") for text in before)) == (2, 7)
    kernels = texts(browser, "#after .titled text:first-of-type")
    assert kernels[:2] == ["self_attn_norm_matvec", "self_attn_attention"]
    assert len(kernels) == 5
    find(browser, "#after .titled")[1].click()
    assert texts(browser, "#detail-name") == ["self_attn_attention"]


def test_it_follows_the_colour_scheme(browser: Chrome, model: Path, tmp_path: Path) -> None:
    show(browser, model, tmp_path)

    def red_of(scheme: str, style: str) -> int:
        feature = {"name": "prefers-color-scheme", "value": scheme}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        colour = find(browser, "body")[0].value_of_css_property(style)
        return int(colour.split("(")[1].split(",")[0])

    assert red_of("dark", "background-color") < 64 < 192 < red_of("dark", "color")
    assert red_of("light", "color") < 64 < 192 < red_of("light", "background-color")


def test_markup_in_any_name_stays_text(browser: Chrome, tmp_path: Path) -> None:
    model, closing = write_model(tmp_path / MARKUP), "</script>" + MARKUP
    earlier = show(browser, model, tmp_path, "--dump-ir", tmp_path)
    assert texts(browser, "#setting strong") == [MARKUP]
    assert not find(browser, "img")

    earlier["kernels"].append({"name": closing, "count": 1, "microseconds": 1e6})
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    final = tmp_path / "final.mlir"
    final.write_text(final.read_text().replace('from "layers.0.', f'from "{closing}.'))
    bundle = compiled(final, tmp_path / "edited.mlxcel")
    show(browser, bundle, tmp_path, "--against", tmp_path / "earlier.json")
    assert texts(browser, "#changes .name")[:2] == ["token", closing]
    assert texts(browser, "#changes tbody tr")[1].endswith("gone")
    assert closing + ".self_attn" in texts(browser, "#timeline .scope")
    row_of(browser, "self_attn_attention").click()
    assert closing in tab(browser, "Ops")
    assert "<!  <script>" in tab(browser, "Source")  # A comment keeps only harmless signs.
    assert not find(browser, "img")
