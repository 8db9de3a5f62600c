"""Record what torchvision gives for the cases in the vision tests, which do not have it.

Run it where torchvision is installed: python tools/record_torchvision.py
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import torchvision.models.feature_extraction
import torchvision.transforms.v2

TESTS = Path(__file__).parent.parent / "tests"
sys.path.insert(0, str(TESTS))

from support.vision_cases import CASES, OTHER_CASES, outcome  # noqa: E402
from support.vision_model_cases import FAMILIES, MODEL_CASES, description, model_outcome, node_names  # noqa: E402
from support.vision_op_cases import OP_CASES, op_outcome  # noqa: E402

warnings.filterwarnings("ignore", "Anti-alias option")
recorded = {name: case(torchvision, torch) for name, case in OTHER_CASES.items()}
recorded |= {f"ops-{name}": op_outcome(name, torchvision, torch) for name in OP_CASES}
recorded |= {f"model-{name}": model_outcome(make, torchvision, torch) for name, make in MODEL_CASES.items()}
recorded["node_names"] = node_names(torchvision, torch)
for name in torchvision.models.list_models(torchvision.models, FAMILIES):
    recorded[f"described-{name}"] = description(name, torchvision, torch)
draws = []
for name, (_, kinds) in CASES.items():
    for kind in kinds:
        recorded[f"{name}-{kind}"], draw = outcome(name, kind, torchvision.transforms, torch)
        draws.append((f"{name}-{kind}", draw))
np.savez_compressed(TESTS / "vision" / "torchvision.npz", draws=np.array(draws, "U40, f4"), **recorded)
