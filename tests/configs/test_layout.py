"""Conventions of the files in configs/."""

import re

from mmsiou.utils.builtin_configs import CONFIG_DIRECTORY, list_builtin_configs
from mmsiou.utils.config import load_config


def test_no_config_selects_a_transform_by_index():
    sources = {path: path.read_text(encoding="utf-8") for path in CONFIG_DIRECTORY.rglob("*.py")}
    assert sources
    assert [path for path, text in sources.items() if re.search(r"pipeline\[-?\d", text)] == []


def test_every_method_has_a_readme_with_valid_links():
    directories = {path.parent for path in list_builtin_configs().values()} - {CONFIG_DIRECTORY}
    assert directories
    for directory in directories:
        links = re.findall(r"]\(([^)#]+)", (directory / "README.md").read_text(encoding="utf-8"))
        assert links
        assert [link for link in links if not (directory / link).is_file()] == []


def test_quick_start_config_has_the_best_search_settings_without_inheriting_them():
    cfg, search_cfg = load_config("retinanet-h_tiny_best_hrsc"), load_config("search_larger")
    assert "recipe_search" not in cfg.text  # which has the path and source of every base
    assert cfg.model == search_cfg.model
    assert cfg.train_dataloader.dataset.pipeline == search_cfg.train_dataloader.dataset.pipeline
    assert cfg.test_dataloader.dataset.pipeline == search_cfg.test_dataloader.dataset.pipeline
