"""Which distribution gives a module. Only well-known ones are here, and no package is ever guessed.

Anyone can publish a package called `utils`, so a module that is not listed is never installed unasked.
"""

import re

_NAMESAKES = """
accelerate addict ai_edge_litert aiofiles aiohttp albumentations altair annoy anyio appdirs arrow arviz
astropy astunparse async_timeout attrs audioread av awkward backoff beartype bitarray bitsandbytes blackjax
bokeh boltons boto3 botocore botorch bottleneck brax brotli cachetools captum cartopy catalyst catboost cattrs
cbor2 certifi cffi cftime chardet charset_normalizer chex click cloudpickle clu cma cmocean colorama colorcet
coloredlogs colorlog comet_ml configargparse contourpy coolname coremltools cryptography ctranslate2 cvxopt
cvxpy cycler cytoolz dacite dask dataclasses_json datasets decorator decord deepdiff deepspeed deepxde
deprecated diffrax diffusers dill diskcache distrax distributed distro docopt dotmap dpath duckdb e3nn
e3nn_jax easydict einops einx emcee emoji equinox et_xmlfile etils evaluate executing expecttest fairscale
fastai fastapi fastcore fastparquet fastprogress filelock fire flask flatbuffers flax frozendict fsspec ftfy
funcy fvcore gast gensim geopandas geopy gguf glom gpytorch gradio grain graphviz gym gymnasium h5netcdf h5py
hdbscan hjson httpx huggingface_hub humanfriendly humanize hyperopt hypothesis icecream idna igraph ijson
imageio imageio_ffmpeg imgaug immutabledict importlib_metadata importlib_resources imutils inflect inflection
iopath ipdb ipykernel ipywidgets isodate jax jaxlib jaxopt jaxtyping jieba jinja2 jiwer jmespath jmp joblib
jraph json5 jsonargparse jsonlines jsonpickle jsonschema keras keras_cv keras_hub keras_nlp kiwisolver kornia
lark librosa lightgbm lightning lightning_utilities linear_operator lineax llvmlite lmdb lmfit loguru lpips
lxml lz4 mako markdown markupsafe marshmallow matplotlib mctx mediapipe mediapy memory_profiler ml_collections
ml_dtypes mlflow mmengine mne monai more_itertools moviepy mpi4py mpmath msgpack msgspec mujoco
multipledispatch multiprocess munch natsort nest_asyncio networkx nibabel ninja nltk numba numexpr numpy
numpyro ogb omegaconf onnx onnx_ir onnxconverter_common onnxmltools onnxoptimizer onnxruntime
onnxruntime_extensions onnxscript onnxsim openpyxl openvino opt_einsum optax optimistix optimum optree optuna
ordered_set orjson packaging pandas pandera parameterized parse pathos pathspec patsy peft pendulum penzai
pint platformdirs plotly plotnine plyfile polars pooch portalocker prettytable psutil pyarrow pybind11
pycocotools pydantic pydantic_settings pydash pydicom pydot pydub pygame pygments pyinstrument pymc pynvml
pyparsing pyproj pyquaternion pyrsistent pytest pytorch_lightning pytz pyvista rapidfuzz rasterio ray rdkit
regex requests resampy rich rlax sacrebleu safetensors scipy seaborn segmentation_models_pytorch
sentence_transformers sentencepiece setproctitle setuptools shap shapely simplejson six skl2onnx skorch
sortedcontainers soundfile soxr spacy sparse sqlalchemy stable_baselines3 statsmodels structlog sympy tables
tabulate tenacity tensorboard tensordict tensorflow tensorflow_datasets tensorflow_hub tensorflow_probability
tensorly tensorstore termcolor texttable tf2onnx tf_keras tflite_runtime thop threadpoolctl tifffile tiktoken
timm tokenizers toml tomli tomli_w tomlkit toolz torch torch_geometric torch_optimizer torchao torchaudio
torchdata torchdiffeq torchinfo torchmetrics torchrl torchsde torchsummary torchtext torchvision torchviz tqdm
traitlets transformers treescope trimesh trl typeguard typer typing_extensions typing_inspect tyro tzdata
ujson ultralytics uncertainties unidecode urllib3 uvicorn wandb wcwidth webdataset wrapt xarray xgboost xlrd
xlsxwriter xmltodict xxhash yacs zarr zstandard
"""
_RENAMED = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "Cython": "cython",
    "IPython": "ipython",
    "Levenshtein": "levenshtein",
    "OpenGL": "pyopengl",
    "PIL": "pillow",
    "SimpleITK": "simpleitk",
    "absl": "absl-py",
    "attr": "attrs",
    "bayes_opt": "bayesian-optimization",
    "box": "python-box",
    "bs4": "beautifulsoup4",
    "cpuinfo": "py-cpuinfo",
    "cv2": "opencv-python-headless",  # the other builds need a display's libraries to be imported
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "functorch": "torch",
    "gin": "gin-config",
    "git": "gitpython",
    "google.protobuf": "protobuf",
    "grpc": "grpcio",
    "haiku": "dm-haiku",
    "hydra": "hydra-core",
    "ignite": "pytorch-ignite",
    "imblearn": "imbalanced-learn",
    "jwt": "pyjwt",
    "mpl_toolkits": "matplotlib",
    "netCDF4": "netcdf4",
    "open_clip": "open-clip-torch",
    "orbax.checkpoint": "orbax-checkpoint",
    "ot": "pot",
    "pkg_resources": "setuptools<76",
    "progressbar": "progressbar2",
    "pylab": "matplotlib",
    "pyro": "pyro-ppl",
    "pywt": "pywavelets",
    "ruamel.yaml": "ruamel-yaml",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "skopt": "scikit-optimize",
    "slugify": "python-slugify",
    "tensorboardX": "tensorboardx",
    "torch.utils.tensorboard": "tensorboard",
    "tree": "dm-tree",
    "umap": "umap-learn",
    "whisper": "openai-whisper",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}
_KNOWN = {name: name.replace("_", "-") for name in _NAMESAKES.split()} | _RENAMED
_DISTRIBUTIONS = {each.partition("<")[0].lower() for each in _KNOWN.values()}

# Another build of a package, which has the same module.
_FLAVOUR = re.compile(
    r"(?:-(?:cpu|gpu|cuda\w*|cu\d+|rocm|directml|openvino|intel|nightly|simd|binary|headless|contrib|python"
    r"|training|base))+$"
)


def distribution_of(module: str) -> str | None:
    """As a requirement. `module` may be dotted, and the longest part of it that is known decides."""
    parts = module.split(".")
    names = (".".join(parts[:count]) for count in range(len(parts), 0, -1))
    return next((_KNOWN[name] for name in names if name in _KNOWN), None)


def module_of(distribution: str) -> str:
    """The module that it gives; for one that is not known, its own name, which may be no module."""
    plain = _FLAVOUR.sub("", distribution)
    for name in (distribution, plain, f"{plain}-cpu", f"{plain}-python-headless"):
        if modules := [module for module, each in _KNOWN.items() if each.partition("<")[0] == name]:
            return modules[0].partition(".")[0]
    return {"tf": "tensorflow", "pytorch": "torch"}.get(plain) or re.sub(r"\W", "_", distribution)


def is_well_known(distribution: str) -> bool:
    return distribution in _DISTRIBUTIONS
