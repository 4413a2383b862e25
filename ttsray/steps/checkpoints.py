"""Look into a model's files without torch, to refuse a wrong one before any worker starts."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from ttsray.core.errors import UsageError
from ttsray.core.model_files import MissingModelFile, ModelFile, ModelFinder, within
from ttsray.nets.shapes import Shapes

_OLD_FORMAT_HEADERS = 3  # before torch 1.6, a file began with this many small pickles
_ITEM_BYTES = {"HalfStorage": 2, "BFloat16Storage": 2, "FloatStorage": 4, "DoubleStorage": 8, "LongStorage": 8}
_Json = TypeVar("_Json", bound=BaseModel)


def find_saved_model(model: str, finder: ModelFinder, schema: type[BaseModel], wanted: str) -> dict[str, ModelFile]:
    """The ``config`` and the ``weights`` in a folder or a hub repository. ``wanted`` says what it should hold."""
    advice = f"speech.model takes a folder or hub repository with {wanted}."
    try:
        config = finder.file(within(model, "config.json"))
    except MissingModelFile as error:
        raise MissingModelFile(f"{error} {advice}") from error
    read_config(schema, config, wanted)  # before a large download
    if weights := finder.first([within(model, name) for name in ("model.safetensors", "pytorch_model.bin")]):
        return {"config": config, "weights": weights}
    place = model if finder.folder is None or not finder.by_name else f"--models {finder.folder}"
    raise MissingModelFile(f"{place} has no model.safetensors or pytorch_model.bin. {advice}")


def read_config(schema: type[_Json], file: ModelFile, wanted: str) -> _Json:
    try:
        return schema.model_validate_json(file.path().read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        problem, setting = first["msg"], ".".join(map(str, first["loc"]))
        if setting:
            value = "" if first["type"] == "missing" else f", not {first['input']!r}"
            problem = f"{setting}: {problem}{value}"
        raise UsageError(
            f"{file.reference} does not describe {wanted} ({problem}). Choose another speech.model."
        ) from error


class Checkpoint:
    """The names and shapes of the tensors in ``.safetensors`` files, or in ones written by ``torch.save``."""

    def __init__(self, *files: ModelFile) -> None:
        self.reference = " with ".join(file.reference for file in files)
        self.by_file = {file: _shapes(file) for file in files}
        self.shapes = {name: shape for shapes in self.by_file.values() for name, shape in shapes.items()}

    def locate(self, wanted: Shapes, spellings: Callable[[str], list[str]], model: str) -> dict[str, str]:
        """The file's name for each tensor wanted, out of its ``spellings``. ``model`` says what the file should be."""
        names = {}
        for name, shape in wanted.items():
            stored = next((spelling for spelling in spellings(name) if spelling in self.shapes), None)
            if stored is None:
                raise UsageError(f"{self.reference} has no tensor {spellings(name)[0]}. It must be {model}.")
            if self.shapes[stored] != shape:
                raise UsageError(
                    f"In {self.reference}, {stored} has the shape {list(self.shapes[stored])} instead of "
                    f"{list(shape)}. The file must be {model}."
                )
            names[name] = stored
        return names


def _shapes(file: ModelFile) -> Shapes:
    path = file.path()
    try:
        return _safetensors_shapes(path) if path.suffix.lower() == ".safetensors" else _torch_shapes(path)
    except (SafetensorError, pickle.UnpicklingError, zipfile.BadZipFile, EOFError, ValueError) as error:
        raise UsageError(
            f"{file.reference} is not a readable weights file ({error}). "
            f"If it is an unfinished download or a Git LFS pointer, fetch it again."
        ) from error


def _safetensors_shapes(path: Path) -> Shapes:
    with safe_open(path, "numpy") as file:
        names = file.keys()
        return {name: tuple(file.get_slice(name).get_shape()) for name in names}


class _ShapeReader(pickle.Unpickler):
    """Reads each tensor as its shape. It imports and calls nothing that the file names."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.storage_bytes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, *rest: tuple(shape)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda shape, *rest: shape
        if module == "torch" and name.endswith("Storage"):
            return name
        raise pickle.UnpicklingError(f"it holds the object {module}.{name}, and only plain tensors are loaded")

    def persistent_load(self, pid: Any) -> None:
        _, kind, key, _, count, *_ = pid
        self.storage_bytes[key] = count * _ITEM_BYTES.get(kind, 1)


def _torch_shapes(path: Path) -> Shapes:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            member = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
            if member is None:
                raise ValueError("it is a zip archive of something else")
            with archive.open(member) as pickled:
                state = _ShapeReader(pickled).load()
    else:
        with path.open("rb") as file:
            for _ in range(_OLD_FORMAT_HEADERS):
                _ShapeReader(file).load()
            reader = _ShapeReader(file)
            state = reader.load()
        if sum(reader.storage_bytes.values()) > path.stat().st_size:
            raise ValueError("it ends before its tensors do")
    if not isinstance(state, Mapping):
        raise ValueError("it holds no named tensors")
    return {name: shape for name, shape in state.get("model_state", state).items() if isinstance(shape, tuple)}
