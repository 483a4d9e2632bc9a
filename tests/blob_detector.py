"""A detector of red shapes. It makes no mistakes, so any in a test are those of the plumbing."""

import cv2
import numpy as np
import torch
from mmdet.models import BaseDetector
from mmengine.registry import MODELS
from mmengine.structures import InstanceData


@MODELS.register_module()
class BlobDetector(BaseDetector):
    def __init__(self, test_cfg, **kwargs):
        super().__init__(**kwargs)
        self.test_cfg, self.level = test_cfg, torch.nn.Parameter(torch.tensor(150.0))

    def predict(self, images, samples):
        for image, sample in zip(images, samples, strict=True):
            marks = ((image[2] > self.level) & (image[0] < self.level)).numpy().astype(np.uint8)
            boxes = []
            for outline in cv2.findContours(marks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
                (x, y), (w, h), angle = cv2.minAreaRect(outline)
                boxes.append([x + 0.5, y + 0.5, w + 0.5, h + 0.5, np.radians(angle)])
            boxes = torch.tensor(boxes).float().reshape(-1, 5)
            boxes[:, :4] /= sample.scale_factor[0]
            # A piece scores more than the whole, which is the hard case for a merge.
            scores = 1 - boxes[:, 2:4].prod(1) / 50_000
            found = InstanceData(bboxes=boxes, scores=scores, labels=torch.zeros(len(boxes)).long())
            sample.pred_instances = found[scores > self.test_cfg.score_thr]
        return samples

    loss = _forward = extract_feat = None
