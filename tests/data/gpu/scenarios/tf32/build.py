import numpy as np

random = np.random.default_rng(0)
x, weight = (random.standard_normal(shape, np.float32) for shape in [(8, 256, 16, 16), (256, 256, 1, 1)])
np.save("weight.npy", weight)
np.savez("inputs.npz", x=x)
np.savez("expected.npz", y=np.einsum("nchw,oc->nohw", x.astype(float), weight[:, :, 0, 0], optimize=True))
