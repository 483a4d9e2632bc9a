from html.parser import HTMLParser

import pytest
from PIL import Image
from samples import make_square, write_rows

from mmsiou.utils.builtin_configs import find_config


class ParsedPage(HTMLParser):
    """The start tags and the text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def explain(run, tmp_path):
    """Runs `mmsiou explain`, checks its exit status, and returns the parsed report."""

    def write_report(config, *options):
        status, output = run("explain", config, "--work-dir", tmp_path, *options)
        assert status == 0, output
        return ParsedPage(tmp_path / "explain.html")

    return write_report


def test_names_are_escaped_and_images_are_optional(explain, tmp_path):
    class_name, image_name = "<script>$x^$&amp;船", '<img src=x onerror="a">'
    labels = [[*make_square(40, 40, 30), class_name]] * 3 + [
        [*make_square(100, 100, 4), class_name]
    ]
    write_rows(tmp_path / "train/annfiles", **{image_name: labels})
    config_path = tmp_path / "custom.py"
    config_path.write_text(
        f"_base_ = {find_config('demo')!r}\ndata_root = {str(tmp_path)!r}\n"
        f"train_dataloader = dict(dataset=dict(metainfo=dict(classes=({class_name!r},))))"
    )
    page = explain(config_path)
    assert class_name in page.text
    assert image_name in page.text
    assert "script" not in page.tags
    assert "no examples" in page.text
    assert page.tags.count("img") == 1  # the histogram
    assert "smallest anchor" in page.text.partition("Advice")[2]

    (tmp_path / "train/images").mkdir()
    Image.new("RGB", (256, 200)).save(tmp_path / "train/images" / f"{image_name}.png")
    assert explain(config_path).tags.count("img") == 1 + 6  # one crop for each metric


@pytest.mark.parametrize(
    ("config", "is_two_stage", "has_lam_sweep"),
    [("fr-o_tiny_siou-sc_hrsc", True, True), ("retinanet-h_tiny_siou-sc_atss_hrsc", False, False)],
)
def test_an_rpn_and_atss_are_explained_on_hrsc(
    explain, real_data, config, is_two_stage, has_lam_sweep
):
    options = f"data_root={real_data / 'hrsc'}", "train_dataloader.dataset.indices=9"
    page = explain(config, "--cfg-options", *options)
    assert ("Only the first stage" in page.text) == is_two_stage
    assert ("Effect of λ" in page.text) == has_lam_sweep
    assert page.tags.count("img") == 1 + 4 * 6
