import shutil
import subprocess
import sys
from pathlib import Path

import recio


def test_importing_an_unbuilt_checkout_says_what_to_run(tmp_path):
    built_files = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(Path(recio.__file__).parent, tmp_path / "recio", ignore=built_files)
    # Without the site module, an editable install's import hook cannot come before the checkout.
    code = f"import sys; sys.path += {sys.path!r}; import recio"

    result = subprocess.run([sys.executable, "-S", "-c", code], cwd=tmp_path, capture_output=True, text=True)

    assert result.stderr.splitlines()[-1].startswith("ImportError")
    assert f"Run `pip install -e .` in {tmp_path}" in result.stderr
