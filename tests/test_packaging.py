import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {"src/biaslab": "biaslab", "models": "biaslab/models", "inference": "biaslab/inference"}


def test_every_source_file_reaches_the_wheel(tmp_path):
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    expected = set()
    for folder, package in SOURCES.items():
        left_out = shutil.ignore_patterns("__pycache__", "models", "inference")
        copy = shutil.copytree(ROOT / folder, tmp_path / folder, ignore=left_out)
        files = (file for file in copy.rglob("*") if file.is_file())
        expected |= {f"{package}/{file.relative_to(copy).as_posix()}" for file in files}

    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("biaslab/")} == expected
