"""What folders and workers know a process by."""

import pickle
from dataclasses import replace

import pytest

import biaslab as bl
from biaslab._core.fingerprint import fingerprint
from biaslab.models.lookup import is_built_in, resolve

FINGERPRINTS = {
    "linear": "c58b9b95bbefb3b5",
    "nonlinear": "00f29482740d8c13",
    "noisy": "52086b723cbc9c1c",
    "mismeasured": "ef9b0437cb8e15d2",
    "selected": "c44d469cbcfd9b4f",
    "intersectional": "42bb8e3e50303aa4",
}


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_a_process_built_on_ours_keeps_its_fingerprint(name):
    """It covers the text of the model, so rewording even a docstring would orphan its folders."""
    process = bl.with_label_noise(replace(resolve(name), name="x", vetted=False))
    assert fingerprint(process.model) == FINGERPRINTS[name]


def test_only_a_built_in_process_is_pickled_as_its_name():
    noisy = resolve("linear+noise")
    assert pickle.loads(pickle.dumps(noisy)) is noisy is bl.with_label_noise("linear")
    copy = pickle.loads(pickle.dumps(replace(resolve("linear"), positive=("mu_gap",))))
    assert not is_built_in(copy)
    assert copy.positive == ("mu_gap",)
