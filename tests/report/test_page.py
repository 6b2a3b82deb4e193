import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import stream_clf as sc

MARKUP = [
    "<script>window.ran = true</script>",
    '"><img src=x onerror="window.ran = true">',
    "</style></title>&amp; $x^$ 猫",
]
QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture
def opened(browser, tmp_path):
    """Writes a report and opens it, checking that it asks for nothing and runs nothing."""

    def open_report(model, evaluation):
        path, requests = tmp_path / "report.html", []
        sc.report.write_report(path, model, evaluation)
        # The page's own policy would hide markup that had got through.
        page = browser.new_page(bypass_csp=True, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("window.ran === undefined && document.scripts.length === 0")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 200)")
        for width in (380, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    return open_report


def titles(page):
    return set(page.locator("h2").all_inner_texts())


@pytest.mark.parametrize("n_classes", [2, 20, 103])
@pytest.mark.slow
def test_the_page_shows_the_figures_and_keeps_names_as_text(opened, n_classes):
    random = np.random.default_rng(0)
    y = np.arange(20 * n_classes) % n_classes
    X = pd.DataFrame(random.normal(size=(n_classes, 3))[y] + random.normal(size=(len(y), 3)))
    X.columns = MARKUP
    y = np.array([*MARKUP, *(f"class {k}" for k in range(100))])[y]
    model = (sc.LogisticRegression if n_classes == 2 else sc.GaussianNB)().fit(X, y)
    evaluation = sc.evaluate(model, X, y)
    page = opened(model, evaluation)
    assert page.locator(".value").first.inner_text() == f"{evaluation.accuracy:.4f}"
    classes = page.locator("section", has=page.get_by_role("heading", name="Classes", exact=True))
    assert classes.locator("tbody th").all_inner_texts() == model.classes_.tolist()
    assert set(page.locator(".features li span:first-child").all_text_contents()) == set(MARKUP)
    assert titles(page) > {"ROC curve", "Precision and recall", "Calibration", "Confusion matrix"}
    assert ("Learning curve" in titles(page)) == (n_classes == 2)


@pytest.mark.slow
def test_undefined_figures_give_their_reason(opened):
    page = opened(None, sc.evaluate_scores([1, 1, 1], [-1.0, 2.0, 3.0]))
    assert "one class" in page.locator(".notes li", has_text="ROC AUC").inner_text()
    assert titles(page) == {"Confusion matrix", "Classes"}


@pytest.mark.slow
def test_a_calibrated_multilabel_model(opened):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X + X[:, ::-1] ** 2 > 1
    model = sc.calibrate(sc.LogisticRegression().fit(X, y), X, y)
    page = opened(model, sc.evaluate(model, X, y))
    assert page.locator("h1").inner_text() == "LogisticRegression, calibrated"
    assert page.locator(".figure dt").all_inner_texts()[:2] == ["Micro F1", "Macro F1"]
    assert "Top features" in titles(page)
