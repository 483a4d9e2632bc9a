"""Selects the transforms of a pipeline by name. Configs import it, so it needs no dependency."""

from collections.abc import Sequence

from ..errors import InputError


def get_transform(pipeline: Sequence[dict], name: str) -> dict:
    """Return the config of the one transform called `name` in `pipeline`.

    Args:
        pipeline: A list of transform configs, such as `_base_.train_pipeline`.
        name: The transform's class name, without a scope: 'Resize' selects `type='Resize'` and
            `type='mmdet.Resize'`, but not `type='mmdet.RandomChoiceResize'`.

    Returns:
        The pipeline's element itself, so that updating it edits the pipeline.

    Raises:
        InputError: If no transform has that name, or several do.

    Example:
        In a config, `_base_` must come before the import::

            _base_ = "configs/retinanet_h/retinanet-h_r50_siou-sc_dota.py"

            from mmsiou import get_transform

            train_pipeline = _base_.train_pipeline
            get_transform(train_pipeline, "Resize").update(scale=(512, 512))
            train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
    """
    names = [get_transform_name(transform) for transform in pipeline]
    if (match_count := names.count(name)) != 1:
        raise InputError(
            f"name={name!r} matches {match_count} transforms of the pipeline "
            f"[{', '.join(names)}]. Use a name that occurs exactly once."
        )
    return pipeline[names.index(name)]


def get_transform_name(transform: dict) -> str:
    """Return the `type` of a transform's config without its scope: 'Resize' for 'mmdet.Resize'."""
    return str(transform["type"]).rpartition(".")[2]
