"""Under default options, a real object equals its twin and its used copy, and no changed one."""

import copy
import enum
import operator
import pickle
import types
from contextlib import suppress

import numpy as np
import pytest

import eqreg
from tests.census import CENSUS
from tests.support import verdict

SPECIMENS = [
    (library, *((each, "") if isinstance(each, str) else each))
    for library, (_, listed) in CENSUS.items()
    for each in listed
]
IDS = [code for _, code, _ in SPECIMENS]
MAX_DEPTH = 5
NOT_STATE = (type, types.ModuleType, types.FunctionType, types.MethodType, enum.Enum)
# A plugin for these knows their classes, and has declared the rest of their state storage.
REGISTERED = (
    *("torch.Tensor", "torch.nn.modules.", "torch.optim.", "numpy.ndarray", "h5py.", "xarray."),
    *("pandas.", "scipy.sparse.", "flax.linen.linear.", "transformers.models.llama.modeling"),
    *("transformers.generation.configuration", "transformers.tokenization_utils_tokenizers."),
)


def imported(library):
    pytest.importorskip(library)
    namespace = {"__name__": __name__}
    exec(CENSUS[library][0], namespace)
    return namespace


def members(value):
    """Give each attribute, slot and item with a function that sets it."""
    if type(value) is list or isinstance(value, dict):
        kind = list if type(value) is list else dict
        for key in range(len(value)) if kind is list else list(dict.keys(value)):
            yield (
                key,
                kind.__getitem__(value, key),
                lambda x, key=key: kind.__setitem__(value, key, x),
            )
    stored = getattr(value, "__dict__", {})
    for name, item in list(stored.items()):
        yield name, item, lambda x, name=name: stored.__setitem__(name, x)
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with suppress(AttributeError):
                    yield name, slot.__get__(value), lambda x, slot=slot: slot.__set__(value, x)


def changed(piece):
    """Give another value in place of a piece of state, or None if it is to be opened."""
    if isinstance(piece, bool):
        return not piece
    if isinstance(piece, (int, float)) and not isinstance(piece, enum.Enum):
        return piece + 1 if np.isfinite(piece) else 0.0
    if isinstance(piece, str):
        return piece + "x"
    if hasattr(piece, "reshape") and hasattr(piece, "dtype") and np.prod(piece.shape):
        return piece == 0
    return "set" if piece is None or (type(piece) in (tuple, set) and not piece) else None


def changes(value, shared, path=(), seen=None):
    """Change each piece of state in turn, yield its path, and put it back."""
    seen = {} if seen is None else seen
    if id(value) in seen or id(value) in shared or isinstance(value, NOT_STATE):
        return
    seen[id(value)] = value
    name = f"{type(value).__module__}.{type(value).__name__}"
    if name.startswith(REGISTERED) and not isinstance(value, dict):
        return
    for key, piece, put in members(value):
        if (other := changed(piece)) is not None:
            put(other)
            try:
                yield (*path, key)
            finally:
                put(piece)
        elif len(path) < MAX_DEPTH:
            yield from changes(piece, shared, (*path, key), seen)


def reachable(value, depth=0, found=None):
    found = {} if found is None else found
    if id(value) not in found and depth <= MAX_DEPTH + 1 and not isinstance(value, NOT_STATE):
        found[id(value)] = value
        for _, piece, _ in members(value):
            reachable(piece, depth + 1, found)
    return found


def is_equal(a, b, **options):
    try:
        return eqreg.equal(a, b, **options)
    except eqreg.ComparisonError:
        return False


def read_everything(value):
    """Do what a debugger or a logger might. Whatever the object refuses is left out."""
    # SortedDict's deprecated iloc leaves a cache that nothing declares, which counts as state.
    names = [name for name in dir(type(value)) if not name.startswith(("_", "iloc"))]
    readers = [repr, str, hash, len, copy.copy, pickle.dumps, lambda x: x == x]  # noqa: PLR0124
    for read in [*readers, *map(operator.attrgetter, names)]:
        with suppress(Exception):
            read(value)


def own_eq_objects(a, b):
    with suppress(Exception):
        return type(a).__eq__ is not object.__eq__ and (a == b) is False
    return False


def test_the_census_is_broad():
    assert len(SPECIMENS) >= 60


@pytest.mark.parametrize(("library", "code", "use"), SPECIMENS, ids=IDS)
def test_a_twin_a_used_copy_and_a_change(library, code, use):
    namespace = imported(library)
    a, twin, other = (eval(code, namespace | {"n": n}) for n in (1, 1, 2))
    eqreg.assert_equal(a, twin)
    exec(use, namespace | {"x": twin})
    read_everything(twin)
    eqreg.assert_equal(a, twin)
    assert not verdict(a, other)


@pytest.mark.parametrize(("library", "code", "use"), SPECIMENS, ids=IDS)
def test_a_generated_change_passes_only_as_storage(library, code, use):
    """The defaults see whatever the class's own ``==`` sees, and `check_private` sees the rest."""
    namespace = imported(library) | {"n": 1}
    a, b = eval(code, namespace), eval(code, namespace)
    has_eq = not own_eq_objects(a, b)
    # What the twins share, such as a class's defaults, would change on both sides.
    unseen = [
        path
        for path in changes(b, reachable(a))
        if is_equal(a, b, check_private=True)
        or (has_eq and is_equal(a, b) and own_eq_objects(a, b))
    ]
    assert unseen == []


@pytest.mark.parametrize("code", ["llama(['eager', 'sdpa'][n - 1])", "tokenizer(n)"])
def test_models_and_tokenizers_of_transformers_have_fingerprints_and_snapshots(code, tmp_path):
    namespace = imported("transformers")
    a, used, other = (eval(code, namespace | {"n": n}) for n in (1, 1, 2))
    exec(SPECIMENS[IDS.index(code)][2], namespace | {"x": used})
    assert eqreg.fingerprint(a) == eqreg.fingerprint(used) != eqreg.fingerprint(other)
    eqreg.save(a, tmp_path / "a.eqreg")
    stored = eqreg.load(tmp_path / "a.eqreg")
    eqreg.assert_equal(stored, used)
    assert not verdict(stored, other)


def test_no_tolerance_reaches_a_config():
    config = imported("transformers")["t"].LlamaConfig
    assert not verdict(config(rms_norm_eps=1e-5), config(rms_norm_eps=1e-6), atol=1e-4)


def test_a_unigram_tokenizer_equals_its_copy():
    names = imported("transformers")
    scores = np.random.default_rng(0).uniform(-14, -2, 200).astype("f4").tolist()
    pieces = names["tokenizers"].models.Unigram([(str(score), score) for score in scores], 0)
    backend = names["tokenizers"].Tokenizer(pieces)
    tokenizer = names["t"].PreTrainedTokenizerFast(tokenizer_object=backend)
    tokenizer._tokenizer = backend  # The constructor has made a copy already.
    eqreg.assert_equal(tokenizer, copy.deepcopy(tokenizer))


def estimators():
    """Pick every eighth of scikit-learn's that can be made with no argument."""
    try:
        from sklearn.utils import all_estimators
    except ImportError:
        return []
    found = all_estimators(["classifier", "regressor", "transformer"])
    return [cls for name, cls in found if is_simple(cls)][::8]


def is_simple(cls):
    from sklearn.utils import get_tags

    with suppress(TypeError, AttributeError):  # It needs another estimator.
        tags = get_tags(cls())
        takes_table = tags.input_tags.two_d_array and not tags.input_tags.pairwise
        return takes_table and tags.requires_fit and tags.target_tags.single_output
    return False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", estimators())
def test_an_estimator(cls):
    def fitted(seed, width):
        rows, model = np.random.default_rng(seed).random((40, width)), cls()
        small = {"random_state": 0, "n_estimators": 2, "max_iter": 5, "n_components": 1}
        model.set_params(**{name: small[name] for name in small.keys() & model.get_params()})
        return model.fit(rows, (rows[:, 0] > 0.5).astype(int))

    def output(model):
        method = next(x for x in ("predict_proba", "predict", "transform") if hasattr(model, x))
        return getattr(model, method)(np.random.default_rng(2).random((20, 3)))

    a, twin, other = fitted(0, 3), fitted(0, 3), fitted(1, 3)
    eqreg.assert_equal(a, twin)
    eqreg.assert_equal(a, copy.deepcopy(a))
    seen = output(twin)
    eqreg.assert_equal(a, twin)
    # Some learn only the number of features.
    assert not verdict(a, fitted(1, 4) if eqreg.equal(seen, output(other)) else other)
