import os
from pathlib import Path

import pytest

# Test workers run side by side, so each keeps to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets, which the project may not redistribute."""
    folder = os.environ.get("MTLCVX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the public data sets: set MTLCVX_DATA to their folder")
    return Path(folder)
