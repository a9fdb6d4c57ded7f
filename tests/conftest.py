import os
import pathlib

import google.auth
import pytest
from google.auth.credentials import AnonymousCredentials
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# For the processes that tests start: no search for credentials may ask a cloud's metadata server.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def anonymous_credentials():
    """Beam makes Google clients of its own, which would otherwise go looking for credentials."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(google.auth, "default", lambda *_, **__: (AnonymousCredentials(), None))
        yield


@pytest.fixture(scope="session")
def public_data():
    """Public data sets that sit beside the checkout; they are not part of the project."""
    folder = pathlib.Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
