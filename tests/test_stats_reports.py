"""Statistics as text and as a page."""

import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import eqreg

NAMES = [first + second for first in "abcdefgh" for second in "stuvwxyz"]


def lines(stats):
    shown = str(stats).splitlines()
    assert len(shown) <= 24
    return [" ".join(line.split()) for line in shown]


class Page(HTMLParser):
    def __init__(self, stats):
        super().__init__()
        self.source, self.tags, self.text = stats.to_html(), [], ""
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def images(self):
        pillow = pytest.importorskip("PIL.Image")
        files = (base64.b64decode(a["src"].split(",")[1]) for tag, a in self.tags if tag == "img")
        return [np.asarray(pillow.open(io.BytesIO(file)).convert("RGB")) for file in files]


def test_the_worst_come_first_and_identical_arrays_are_only_counted():
    a = dict.fromkeys(["same", "near", "far", "broken"], np.ones(4))
    b = a | {"near": np.full(4, 1.001), "far": np.array([1, 1, 3.0, 1])}
    b["broken"] = np.array([1, np.nan, 1, 1])
    assert lines(eqreg.stats(a, b, atol=0.01)) == [
        "4 pairs of arrays or floats: 2 outside the tolerance, 1 within it, 1 identical",
        "",
        "rel_l2 max_abs atol_needed mismatches count",
        "broken 0 0 0 1 4 1 NaN or inf",
        "far 0.577 2 2 1 4 largest gap at [2]",
        "near 0.000999 0.001 0.001 0 4 largest gap at [0]",
    ]


def test_a_rollout_is_one_line_that_says_where_the_error_starts_and_how_far_it_grows():
    a = [{"obs": np.zeros(2)} for _ in range(1500)]
    b = [{"obs": np.full(2, 0.0 if step < 12 else 4.5e-10)} for step in range(1500)]
    b[1400]["obs"][0], b[1450]["obs"][1] = 15.8, np.inf
    stats = eqreg.stats(a, b)
    assert lines(stats)[3].startswith("[*].obs (1,500 times)")
    for shown in (lines(stats), lines(stats.sorted_by("max_abs"))):
        assert shown[3].endswith(
            "starts at [12] with 4.5e-10, grows to 15.8 at [1400], NaN or inf from [1450]"
        )


def test_a_series_says_where_it_leaves_the_tolerance():
    assert lines(eqreg.stats([0.0] * 3, [0.5, 2.0, 3.0], atol=1))[3].endswith("fails from [1]")


def test_layers_are_taken_in_the_order_of_their_numbers():
    a = {f"h.{n}.w": np.zeros(1) for n in (1, 10, 2)}
    b = {f"h.{n}.w": np.full(1, n - 1.0) for n in (1, 10, 2)}
    assert lines(eqreg.stats(a, b))[3].endswith("starts at [2] with 1, grows to 9 at [10]")


def test_what_fails_or_has_no_row_is_not_pushed_off_the_screen():
    a = dict.fromkeys(NAMES, np.zeros(2)) | {"big": np.full(2, 1e9), "env": "v4", "only": 1}
    b = dict.fromkeys(NAMES, np.full(2, 0.1)) | {"big": np.full(2, 1e9 + 2), "env": "v5"}
    stats = eqreg.stats(a, b, atol=1)
    assert lines(stats)[3].startswith("big")
    assert lines(stats)[-2:] == ["env 'v4' != 'v5'", "only only on the left: 1"]
    assert "'v4' != 'v5'" in Page(stats).text


def test_nothing_to_measure():
    assert lines(eqreg.stats("a", "a")) == ["no arrays or unequal floats"]
    assert "no arrays" in Page(eqreg.stats("a", "a")).text


def test_the_page_needs_nothing_else_and_data_stay_text():
    text = '</code></pre><script src="x">é\ud800&amp;'
    a = {text: [np.zeros((3, 3))] * 3, "note": text}
    page = Page(eqreg.stats(a, {text: [np.eye(3)] * 3, "note": ""}))
    assert page.source.isascii()
    assert page.text.count("<script") >= 3
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe", "a"}
    assert all(a["src"].startswith("data:image/png") for _, a in page.tags if "src" in a)
    assert not re.search(r"https?:|url\(|@import", page.source)


def test_one_bad_value_shows_in_a_small_page():
    a = np.zeros((2048, 2048), "f4")
    b = a.copy()
    b[1536, 512], b[0, -1] = 1e-30, np.nan
    page = Page(eqreg.stats(a, b))
    [image] = page.images()
    marked = np.argwhere((image != image[-1, -1]).any(-1)) / image.shape[:2]
    eqreg.assert_close(marked, np.array([[0, 1], [0.75, 0.25]]), atol=0.02)
    assert len(np.unique(image.reshape(-1, 3), axis=0)) == 3
    assert len(page.source) < 10_000


def test_images_show_left_right_and_difference():
    a = np.zeros((24, 32, 3), "u1")
    a[..., 2] = 255
    b = a.copy()
    b[4:8, 10:20] = (255, 0, 0)
    left, right, difference = Page(eqreg.stats(a, b)).images()
    eqreg.assert_equal((left, right), (a, b))
    eqreg.assert_equal((difference != difference[0, 0]).any(-1), (a != b).any(-1))


@pytest.mark.parametrize("extreme", [5e-324, 1.0, 1.7e308, np.inf])
def test_a_curve_stays_in_its_frame_and_keeps_a_lone_peak(extreme):
    a = [np.full(1, -extreme if step == 777 else 0) * 1.0 for step in range(1000)]
    page = Page(eqreg.stats(a, [-each for each in a]))
    [frame] = [attributes for tag, attributes in page.tags if tag == "svg"]
    curve = next(attributes for tag, attributes in page.tags if tag == "polyline")
    points = np.array([point.split(",") for point in curve["points"].split()], float)
    assert len(points) < 300
    assert ((points >= 0) & (points <= [int(frame["width"]), int(frame["height"])])).all()
    marks = [attributes for _, attributes in page.tags if attributes.get("class") == "nonfinite"]
    assert len(set(points[:, 1])) + len(marks) == 2
