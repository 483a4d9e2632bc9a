from pathlib import Path

import pytest
from PIL import Image
from samples import make_square, write_rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("data_classes=boat", "write ('boat',), with the comma"),
        ("data_classes=None train_dataloader.dataset.metainfo.classes=boat", "with the comma"),
        (
            "data_classes=None train_dataloader.dataset.metainfo.classes=[ship,barge]",
            "set num_classes=2",
        ),
        ("train_dataloader.dataset.split=empty data_classes=[ship]", "has no images with objects"),
        ("train_dataloader.dataset.split=untiled", "tile them first with `mmsiou prepare`"),
        ("train_dataloader.dataset.split=uint16", "has more than 8 bits"),
        ("train_dataloader.dataset.pipeline.4.type=Flop", "Flop is not in the"),
        ("optim_wrapper.optimizer.momentum=0.9", "unexpected keyword argument 'momentum'"),
        ("model.bbox_head.stacked_conv=2", "unexpected keyword argument 'stacked_conv'"),
    ],
)
def test_invalid_setting_is_reported_before_training(run, user_config, options, message):
    for split, image_mode in dict(empty="L", untiled="L", uint16="I;16").items():
        labels = [] if split == "empty" else [[*make_square(900, 900, 30), "ship"]]
        write_rows(Path(split, "annfiles"), a=labels)
        Path(split, "images").mkdir()
        Image.new(image_mode, (4000, 1000), 200).save(f"{split}/images/a.png")
    status, output = run("train", user_config, "--cfg-options", *options.split())
    assert status == 1
    assert message in output.splitlines()[-1]
    assert "Epoch(train)" not in output
