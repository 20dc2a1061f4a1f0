import os

import torch

kept = torch.ones(2**27 * 4 ** int(os.environ["REPROGRID_RELEASE"][0]) // 4, device="cuda")
